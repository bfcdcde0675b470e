//! The load generator behind `filbert bench` and the project's benchmarks. It uses only the SDK, so it drives Hazelcast
//! too.
//!
//! A [`Workload`] says what to ask for. A [`Load`] runs it with many concurrent callers, checks every value that comes
//! back, and returns what it [`Measured`].

mod callers;
mod entries;
mod load;
mod recorder;
mod workload;

pub use entries::{KeyText, Keys, Values};
pub use load::Load;
pub use recorder::Measured;
pub use workload::{Distribution, Operation, Workload};
