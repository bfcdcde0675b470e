//! What the tests share: the [`check`]ers, the [`sim`]ulator, and a harness for real processes.

pub mod check;
pub mod process;
pub mod proxy;
pub mod sim;
