//! The types of this crate that are written to disk. **Their bincode form is frozen.**
//!
//! | type | where it is stored |
//! | --- | --- |
//! | [`Data`], [`Name`], [`Kind`], [`Structure`], [`PartitionId`], [`Ttl`], [`DelayedWrite`] | the journal and backups |
//! | [`FencingToken`], [`Holder`], [`Thread`], [`TenancyId`], [`Ownership`], [`TransactionId`], [`Attempt`], [`Mutation`] | the journal |
//! | [`MemberId`], [`Name`], [`PartitionId`] | the control log |
//! | [`Schema`], [`IndexSpec`], [`IndexKind`] | the control log and backups |
//!
//! bincode has no field tags, so a struct here can never change and an enum can only grow at its end. The
//! golden files of the journal's records and of the control plane's calls, in `grid/golden`, pin the bytes of
//! each. Nothing here contains a type from outside this module, and nothing outside it may be stored. A change
//! to a request, a reply or a status document therefore cannot change a file's format.

mod data;
mod delayed_write;
mod document;
mod index;
mod lock;
mod member;
mod partition;
mod schema;
mod structure;
mod transaction;

use std::time::Duration;

pub use data::{Data, Packed, Plain};
pub use delayed_write::DelayedWrite;
pub use index::{IndexKind, IndexSpec};
pub use lock::{FencingToken, Holder, Ownership, TenancyId, Thread};
pub use member::MemberId;
pub use partition::PartitionId;
pub use schema::{Schema, SchemaId};
pub use structure::{Kind, Structure};
pub use transaction::{Attempt, Mutation, TransactionId};

/// The name of a structure.
pub type Name = smol_str::SmolStr;

/// How long an entry lives. In a request `None` is the map's default, and elsewhere it is for ever.
pub type Ttl = Option<Duration>;
