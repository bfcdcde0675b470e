//! The rules of a Filbert member, as plain state machines with no I/O, tasks or clock.
//!
//! Each takes a message and the time, and returns what is to be done. The `filbert` crate drives them.
//! Start with [`replica`], which orders and replicates one partition's writes to its [`structures`], and with
//! [`cluster`], the state that the members agree on.
//!
//! This crate is a part of `filbert`, and may change in any release.

#![allow(missing_docs, reason = "what is public here is so only for the member's other crates")]

pub mod amount;
pub mod backup;
pub mod cluster;
pub mod features;
pub mod memory;
pub mod quota;
pub mod reconcile;
pub mod replica;
pub mod settings;
pub mod structures;
