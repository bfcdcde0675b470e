//! What the tests share: the [`check`]ers, the [`sim`]ulator, a harness for real processes, and the ways into
//! the [`decoders`].

pub mod check;
pub mod decoders;
pub mod process;
pub mod proxy;
pub mod sim;

/// The README's examples compile.
#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../../docs/queries.md")]
#[doc = include_str!("../../docs/workers.md")]
struct Queries;

#[cfg(doctest)]
#[doc = include_str!("../../docs/stores.md")]
struct Stores;

#[cfg(doctest)]
#[doc = include_str!("../../docs/transactions.md")]
struct Transactions;

#[cfg(doctest)]
#[doc = include_str!("../../docs/sites.md")]
struct Sites;
