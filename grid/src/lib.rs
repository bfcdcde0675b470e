//! A clustered in-memory data grid, to embed in a service.
//!
//! [`Grid::start`] makes this process a member of a cluster. The grid gives the same typed handles
//! as the remote SDK does: [`Map`], [`Set`], [`Topic`] and [`Lock`], which are linearizable per key,
//! and [`Catalog`], which stays writable on a member that is cut off and heals when it returns.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use filbert::{Config, Grid};
//!
//! let grid = Grid::start(Config::new().listen("127.0.0.1:0")).await?;
//! let stock = grid.map::<String, u32>("stock");
//! stock.set("hazelnuts", &40).await?;
//! assert_eq!(stock.get("hazelnuts").await?, Some(40));
//! grid.shutdown().await;
//! # Ok(()) }
//! ```
//!
//! To use a cluster without being a member, replace `Grid::start` with [`connect`], or depend on
//! `filbert-client` alone. `docs/architecture.md` in the repository is the guide to the code.

mod control;
mod data;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod gateway;
#[cfg(test)]
mod golden;
mod link;
mod member;
mod services;
pub mod store;

#[doc(hidden)]
pub use filbert_catalog::{ids_in_page, records_in_page};
pub use filbert_client::{
    AtomicLong, AtomicReference, Catalog, CatalogChange, CatalogEvent, CatalogStatus, Changes, Client, ClientCounts,
    Conflict, CountDownLatch, Counter, Dispute, Document, EntryView, Error, ErrorKind, Events, Expect, FencedGuard,
    FencedLock, FencingToken, IdGenerator, Imported, ItemEvent, Iter, JournalStatus, Keep, KeeperStatus, KeyGuard,
    List, Listing, Load, Lock, LockGuard, Map, MapEvent, Matching, MemberId, MemberLoad, MemberStatus, MemoryStatus,
    Move, MultiMap, Options, PartitionCounts, PartitionStatus, Permits, Queue, Receipt, ReliableTopic, Remote,
    RemoteDirection, RemoteStatus, Resolution, Resolved, Result, Revert, Reverted, Revision, Ringbuffer, Row, Rows,
    Rule, Semaphore, Set, Setting, Settings, Source, SqlColumn, SqlType, Statement, Status, Tls, Topic, Traffic,
    TransactedList, TransactedMap, TransactedMultiMap, TransactedQueue, TransactedSet, Transaction, Value, Verified,
    Write, Written, connect, query,
};
pub use filbert_core::{settings::parse_duration, structures::page::items_in_page};
pub use filbert_io as env;
pub use gateway::security::{Certificates, PeerCertificate, hash_password};
pub use member::{CodeError, Config, Entry, Grid, HttpAccess, MapStore, StartError};

/// What `filbert-sql` needs of a member. It may change in any release.
#[doc(hidden)]
pub mod sql {
    pub use crate::services::sql::{Engine, Outcome, Scan, Signature, Tables};
}
