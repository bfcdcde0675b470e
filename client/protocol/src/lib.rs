//! What can be asked of a Filbert cluster, and what it answers.
//!
//! A [`Request`] earns a [`Reply`] or an [`Error`], and a [`Subscription`] earns [`Event`]s. These
//! types know nothing of bytes; [`wire`] gives them their form in the Hazelcast Open Binary Client
//! Protocol 2.x. Nothing here does I/O.
//!
//! This crate is shared by `filbert` and `filbert-client`, and changes with them. Applications
//! depend on one of those.

mod data;
mod error;
mod event;
mod partition;
mod query;
mod reply;
mod request;
mod status;
mod view;
pub mod wire;

pub use data::{Data, Packed, Plain};
pub use error::{Error, ErrorKind, Result};
pub use event::{Change, Event, Source, SourceKind, Subscription};
pub use partition::PartitionId;
pub use query::{
    Aggregator, Anchors, Comparison, Condition, Fold, Found, IndexKind, IndexSpec, ObjectReader, ObjectWriter, Paging,
    Projection, Query, Schema, SchemaId, Select, Syntax, type_id,
};
pub use reply::{Cursor, FencingToken, Imported, Receipt, Reply, StoredConflict, Sweep};
pub use request::{AdminOp, CatalogOp, Holder, LockOp, MapOp, Request, SetOp, TopicOp, Ttl};
pub use status::{CatalogStatus, MemberId, MemberStatus, PartitionCounts, Status};
pub use view::{MemberInfo, Owners, Versioned};

/// The name of a map, set, topic, lock or catalog.
pub type Name = smol_str::SmolStr;
