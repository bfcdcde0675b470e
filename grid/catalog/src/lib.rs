//! Catalogs: records by id, of which every member keeps a full durable copy.
//!
//! Each member is a [`Keeper`] of every catalog, and reads and writes its own copy, in a [`store`], even while it is
//! cut off. It is also the *owner* of some of the catalog's partitions. For those it holds the four parts that tie
//! the copies together: the identifier set, the record map, the missing set and the `missing-{id}` locks.
//!
//! Keepers that all reach each other form a group, with no quorum, and choose the owners among themselves (`topology`).
//! A keeper learns of the others only through [`Peers`]. Each time that its group changes, the member calls
//! [`begin_round`], and the keeper *merges* with each owner:
//!
//! 1. they find where the keeper's store and the identifier set differ;
//! 2. the keeper offers what only it has, and the others hear that they lack it;
//! 3. it takes what the record map has, and publishes the rest to the missing set;
//! 4. keepers that hold a wanted id try its lock, and the winner puts the record;
//! 5. every keeper that asked saves it.
//!
//! So a merge costs one put for each id that differs, however many keepers lack it or hold it.
//!
//! Two keepers that share no group, as in two clusters, keep in step as a [`Pair`].
//!
//! To read the code from the bottom up, take `version` (which write wins), `ledger` (a keeper's accounts in its
//! store), `exchange` (an owner's four parts), `owner`, `keeper` and `merge`.
//!
//! This crate is a part of `filbert`, and may change in any release.

#![allow(missing_docs, reason = "but for `store`, what is public here is so only for the member's other crates")]

mod clock;
mod comparisons;
mod conflict;
mod context;
mod exchange;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod in_flight;
mod keeper;
mod leases;
mod ledger;
mod merge;
mod message;
mod metadata;
mod owner;
mod peers;
mod record;
mod round;
mod seal;
mod signal;
#[warn(missing_docs)]
pub mod store;
mod stores;
#[cfg(test)]
mod tests;
mod topology;
mod user_store;
mod version;
mod wants;

pub use context::Context;
pub use keeper::{
    Keeper, Place, Writes,
    pair::{Doubts, OpenPair, Pair, Terms, Wire},
};
pub use ledger::{ContentChange, Scope, Watcher};
pub use merge::begin_round;
pub use message::{
    Answer, Call, Vouch,
    pair::{Response, Step},
};
pub use metadata::{Dropped, Metadata, Purge};
pub use peers::{Direction, Peers, Reach, Roster, View};
pub use record::{check_name, ids_in_page, records_in_page};
pub use signal::Signal;
pub use stores::Stores;
pub use topology::{Group, Node, Topology, fingerprint};
pub use user_store::UserStore;
pub use version::Site;
