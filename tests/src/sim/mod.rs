//! The simulator: real members and the real SDK, on one thread, with all chance drawn from a seed.
//!
//! A [`World`] is a cluster under turmoil, with a simulated network, disk and machine
//! for each member, and clients that run the checked workload throughout. A test tells a story in
//! it by hand, or reads a [`Story`] from text, or has [`run`] draw one from a seed.

mod blueprint;
mod clients;
mod disk;
mod faults;
mod indexer;
mod inventory;
mod keeper;
mod leaks;
mod machine;
mod member;
mod nemesis;
mod net;
mod operator;
mod room;
mod stores;
mod story;
mod verdict;
mod world;

pub use blueprint::{Blueprint, Role};
pub use disk::DiskFault;
pub use nemesis::{draw, run};
pub use story::{Step, Story};
pub use verdict::Report;
pub use world::World;
