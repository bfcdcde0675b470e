//! The Rust SDK of the Filbert data grid.
//!
//! [`connect`] gives a [`Client`], and a client gives typed handles: [`Map`], [`Queue`], [`Topic`],
//! [`Lock`], [`Catalog`] and more. All are cheap to clone and need no pool. The client sends each key to
//! its owner, pipelines concurrent calls, and reconnects and re-subscribes by itself.
//!
//! ```no_run
//! # async fn example() -> filbert_client::Result<()> {
//! let client = filbert_client::connect("127.0.0.1:5701").await?;
//! let stock = client.map::<String, u32>("stock");
//! stock.set("hazelnuts", &40).await?;
//! assert_eq!(stock.get("hazelnuts").await?, Some(40));
//! # Ok(()) }
//! ```
//!
//! # Keys and values
//!
//! Strings, booleans, numbers and bytes (`Vec<u8>` or `Bytes`) are stored as Hazelcast's clients
//! store them, and any other serde type as JSON, so that other languages can read them. Unsigned
//! numbers are stored as the next wider signed type. Two keys are equal when their bytes are.
//!
//! # Errors
//!
//! What is safe to repeat is retried until the timeout. After that, [`ErrorKind`] says whether a
//! write was not applied or its outcome is unknown. Dropping a call's future leaves it unknown too.

mod client;
mod document;
mod encoding;
mod handles;
#[doc(hidden)]
pub mod internal;
pub mod query;
mod remote;

pub use client::Client;
pub use document::Document;
pub use encoding::Value;
pub use filbert_protocol::{
    CatalogStatus, ClientCounts, Error, ErrorKind, FencingToken, Imported, JournalStatus, KeeperStatus, Load, MemberId,
    MemberLoad, MemberStatus, MemoryStatus, Move, PartitionCounts, PartitionStatus, Receipt, Remote, RemoteDirection,
    RemoteStatus, Result, Reverted, Setting, Source, SqlColumn, SqlType, Status, Traffic, Written,
};
pub use handles::{
    AtomicLong, AtomicReference, Catalog, CatalogChange, CatalogEvent, Changes, Conflict, CountDownLatch, Counter,
    Dispute, EntryView, Events, Expect, FencedGuard, FencedLock, IdGenerator, ItemEvent, Iter, Keep, KeyGuard, List,
    Listing, Lock, LockGuard, Map, MapEvent, Matching, MultiMap, Permits, Queue, ReliableTopic, Resolution, Resolved,
    Revert, Revision, Ringbuffer, Row, Rows, Rule, Semaphore, Set, Settings, Statement, Topic, TransactedList,
    TransactedMap, TransactedMultiMap, TransactedQueue, TransactedSet, Transaction, Verified, Write,
};
pub use remote::{Options, Tls};

/// Connects to the cluster named `dev`, through one of these comma-separated `host:port` addresses.
/// [`Options`] has the other choices.
///
/// # Errors
/// No member answered in time, or they belong to another cluster.
pub async fn connect(addresses: impl AsRef<str>) -> Result<Client> {
    Options::new().connect(addresses).await
}
