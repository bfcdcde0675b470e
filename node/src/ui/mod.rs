//! How a command deals with the person or script that runs it.
//!
//! Results go to standard output ([`output`]). A [`failure`] is one line on standard error, with an exit code. A
//! destructive command asks for [`consent`] first, and a long one catches [`signals`].

pub(crate) mod consent;
pub(crate) mod failure;
pub(crate) mod logging;
pub(crate) mod output;
pub(crate) mod signals;
