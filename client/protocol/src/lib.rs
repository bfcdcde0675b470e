//! What can be asked of a Filbert cluster, and what it answers.
//!
//! A [`Request`] earns a [`Reply`] or an [`Error`], and a [`Subscription`] earns [`Event`]s. These
//! types know nothing of bytes; [`wire`] gives them their form in the Hazelcast Open Binary Client
//! Protocol 2.x. Nothing here does I/O.
//!
//! This crate is shared by `filbert` and `filbert-client`, and changes with them. Applications
//! depend on one of those.

#[cfg(feature = "member")]
pub mod codec;
mod data;
mod error;
mod event;
mod load;
mod moment;
mod partition;
mod query;
mod reply;
mod request;
mod setting;
mod status;
mod structure;
mod view;
pub mod wire;

pub use data::{Data, Packed, Plain};
pub use error::{Error, ErrorKind, Result};
pub use event::{Change, Event, Purpose, Subscription};
pub use load::{Load, MemberLoad, Move};
pub use moment::Moment;
pub use partition::PartitionId;
pub use query::{
    Aggregator, Anchors, Comparison, Condition, Fold, Found, IndexKind, IndexSpec, ObjectReader, ObjectWriter, Paging,
    Projection, Query, Schema, SchemaId, Select, Syntax, type_id,
};
pub use reply::*;
pub use request::*;
pub use setting::{Setting, Source};
pub use status::{
    CatalogStatus, ClientCounts, JournalStatus, KeeperStatus, MemberId, MemberStatus, MemoryStatus, PartitionCounts,
    PartitionStatus, Status, Traffic,
};
pub use structure::{Kind, Structure};
pub use view::{MemberInfo, Owners, Versioned};

/// The name of a structure.
pub type Name = smol_str::SmolStr;
