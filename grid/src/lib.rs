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

mod admission;
mod catalog;
mod cluster;
mod codec;
mod config;
mod database;
mod door;
#[doc(hidden)]
pub mod env;
mod error;
mod events;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(test)]
mod golden;
mod grid;
mod journal;
mod leaving;
mod link;
mod load;
mod member;
mod memory;
mod metrics;
mod partition;
mod persistence;
mod reconcile;
mod route;
mod security;
mod server;
mod settings;
pub mod store;
mod structures;
mod throttle;

pub use config::Config;
pub use error::StartError;
pub use filbert_client::{
    AtomicLong, AtomicReference, Catalog, CatalogEvent, CatalogStatus, Client, ClientCounts, Conflict, CountDownLatch,
    Counter, EntryView, Error, ErrorKind, Events, FencedGuard, FencedLock, FencingToken, IdGenerator, Imported,
    ItemEvent, Iter, JournalStatus, Keep, KeeperStatus, KeyGuard, List, Load, Lock, LockGuard, Map, MapEvent, Matching,
    MemberId, MemberLoad, MemberStatus, MemoryStatus, Move, MultiMap, Options, PartitionCounts, PartitionStatus,
    Permits, Queue, Receipt, ReliableTopic, Result, Ringbuffer, Semaphore, Set, Setting, Settings, Source, Status, Tls,
    Topic, Traffic, Value, Verified, Write, connect, query,
};
pub use grid::Grid;
pub use security::{Certificates, hash_password};
#[doc(hidden)]
pub use {
    catalog::ids_in_page,
    security::{Certified, Doorway},
    settings::parse_duration,
    structures::page::items_in_page,
};
