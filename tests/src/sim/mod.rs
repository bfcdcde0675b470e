//! The simulator: real members and the real SDK, on one thread, with all chance drawn from a seed.
//!
//! A [`World`] is a cluster under turmoil, with a simulated network, disk and machine
//! for each member, and clients that run the checked workload throughout. A test tells a story in
//! it by hand, or has [`run`] draw one from the seed.

mod clients;
mod disk;
mod faults;
mod keeper;
mod machine;
mod member;
mod nemesis;
mod net;
mod verdict;
mod world;

pub use disk::DiskFault;
pub use member::Role;
pub use nemesis::run;
pub use verdict::Report;
pub use world::{Blueprint, World};
