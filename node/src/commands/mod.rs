//! The commands. Each declares its own flags beside the function that runs it.
//!
//! A doc comment on a flag or a subcommand is its text in `--help`. Several commands share [`operands`] and [`events`].

pub(crate) mod backup;
pub(crate) mod bench;
pub(crate) mod catalog;
pub(crate) mod cluster;
pub(crate) mod config;
pub(crate) mod copy;
pub(crate) mod demo;
pub(crate) mod dev;
mod events;
mod operands;
pub(crate) mod remote;
pub(crate) mod serve;
pub(crate) mod sql;
pub(crate) mod structures;
pub(crate) mod user;
