//! What can be asked of a Filbert cluster, and what it answers.
//!
//! A [`Request`] gets a [`Reply`] or an [`Error`], and a [`Subscription`] gets [`Event`]s. These
//! types know nothing of bytes; [`wire`] gives them their form in the Hazelcast Open Binary Client
//! Protocol 2.x. Nothing here does I/O.
//!
//! Start with [`Request::describe`], which says how each request is routed, authorized and retried.
//!
//! Requests, replies and events also pass between members in bincode, so a change to one is a change to the
//! peer protocol, and fails a golden test in `grid`. The few types that reach a disk are in `stored/`.
//!
//! This crate is shared by `filbert` and `filbert-client`, and changes with them. Applications
//! depend on one of those.

#[cfg(feature = "member")]
pub mod codec;
mod cursor;
mod error;
mod event;
mod job;
mod load;
mod moment;
mod query;
mod record;
mod remote;
mod reply;
mod request;
mod scatter;
mod section;
mod setting;
mod sql;
mod status;
mod stored;
mod ticket;
mod view;
pub mod wire;

pub use cursor::Cursor;
pub use error::{Error, ErrorKind, Exception, Result, SqlFailure};
pub use event::{Change, Event, Purpose, Subscription};
pub use job::{Backing, Function, Job, Occasion, Outcome, Output, Task};
pub use load::{Load, MemberLoad, Move};
pub use moment::Moment;
pub use query::{
    Aggregator, Anchors, Comparison, Condition, Fold, Found, ObjectReader, ObjectWriter, Paging, Projection, Query,
    Select, Syntax, java, type_id,
};
pub use record::{IdRange, Precondition, Receipt, RecordPage, RevertTo, Reverted, Settlement, StoredRecord, Written};
pub use remote::{Remote, RemoteDirection, RemoteStatus};
pub use reply::*;
pub use request::*;
pub use scatter::Gather;
pub use section::Section;
pub use setting::{Setting, Source};
pub use sql::{Cells, SqlColumn, SqlCursor, SqlPage, SqlStatement, SqlType};
pub use status::{
    CatalogStatus, ClientCounts, JournalStatus, KeeperStatus, MemberStatus, MemoryStatus, PartitionCounts,
    PartitionStatus, Status, Traffic,
};
pub use stored::*;
pub use ticket::{CallerId, Serial, Ticket};
pub use view::{MemberInfo, Owners, VERSIONS_PER_REVISION, Versioned};
