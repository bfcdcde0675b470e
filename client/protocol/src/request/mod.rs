//! Requests: every operation that a client or an embedded caller can ask for.
//!
//! Each kind of structure has an enum of operations, and beside it the one function that gives each operation its
//! [`Description`]. Everything that routes, authorizes, limits or retries a request reads that description.

#![expect(missing_docs, reason = "each variant's line explains its fields")]
#![deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]

mod cache;
mod catalog;
mod cluster;
mod coordination;
mod description;
mod limits;
mod lock;
mod map;
mod sequence;
mod set;
mod sql;
#[cfg(test)]
mod tests;
mod transaction;
mod work;

use std::time::Duration;

pub use cache::*;
pub use catalog::*;
pub use cluster::*;
pub use coordination::*;
pub use description::*;
pub use limits::{Payload, check_key, check_name};
pub use lock::*;
pub use map::*;
pub use sequence::*;
use serde::{Deserialize, Serialize};
pub use set::*;
pub use sql::*;
pub use transaction::*;
pub use work::*;

use crate::{Kind, Name, PartitionId, Structure, TransactionId};

/// The longest wait that the wire can carry.
pub const FOREVER: Duration = Duration::from_millis(i64::MAX as u64);

/// One operation on one named structure, or on the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    Map(Name, MapOp),
    Query(Name, QueryOp),
    MultiMap(Name, MultiMapOp),
    KeyLock(Structure, KeyLockOp),
    Set(Name, SetOp),
    Topic(Name, TopicOp),
    Queue(Name, QueueOp),
    List(Name, ListOp),
    Ring(Name, RingOp),
    Lock(Name, LockOp),
    Counter(Name, CounterOp),
    Ids(Name, IdsOp),
    Long(Name, LongOp),
    Reference(Name, ReferenceOp),
    FencedLock(Name, FencedLockOp),
    Semaphore(Name, SemaphoreOp),
    Latch(Name, LatchOp),
    /// The name is `@group`.
    Tenancy(Name, TenancyOp),
    Catalog(Name, CatalogOp),
    Directory(DirectoryOp),
    Schema(SchemaOp),
    Admin(AdminOp),
    Upkeep(PartitionId, UpkeepOp),
    Backup(BackupOp),
    Estimator(Name, EstimatorOp),
    Work(Name, WorkOp),
    Park(Name, ParkOp),
    Cache(Name, CacheOp),
    Executor(Name, ExecutorOp),
    EventJournal(Name, EventJournalOp),
    Configure(ConfigureOp),
    Transaction(TransactionOp),
    Transacted(Name, TransactionId, TransactedOp),
    Participant(PartitionId, Box<ParticipantOp>),
    Sql(SqlOp),
}

impl Request {
    /// All the properties of the request. The methods below are short for its common uses.
    #[inline(always)]
    pub fn describe(&self) -> Description<'_> {
        match self {
            Self::Map(name, op) => op.describe().on(Kind::Map, name),
            Self::Query(name, op) => op.describe().on(Kind::Map, name),
            Self::MultiMap(name, op) => op.describe().on(Kind::MultiMap, name),
            Self::KeyLock(structure, op) => op.describe().on(structure.kind, &structure.name),
            Self::Set(name, op) => op.describe().on(Kind::Set, name),
            Self::Topic(name, op) => op.describe(name).on(Kind::Topic, name),
            Self::Queue(name, op) => op.describe(name).on(Kind::Queue, name),
            Self::List(name, op) => op.describe(name).on(Kind::List, name),
            Self::Ring(name, op) => op.describe(name).on(Kind::Ringbuffer, name),
            Self::Lock(name, op) => op.describe(name).on(Kind::Lock, name),
            Self::Counter(name, op) => op.describe(name).on(Kind::Counter, name),
            Self::Ids(name, op) => op.describe(name).on(Kind::IdGenerator, name),
            Self::Long(name, op) => op.describe(name).on(Kind::Long, name),
            Self::Reference(name, op) => op.describe(name).on(Kind::Reference, name),
            Self::FencedLock(name, op) => op.describe(name).on(Kind::FencedLock, name),
            Self::Semaphore(name, op) => op.describe(name).on(Kind::Semaphore, name),
            Self::Latch(name, op) => op.describe(name).on(Kind::Latch, name),
            Self::Tenancy(group, op) => op.describe(group),
            Self::Catalog(name, op) => op.describe().on(Kind::Catalog, name),
            Self::Directory(op) => op.describe(),
            Self::Schema(op) => op.describe(),
            Self::Admin(op) => op.describe(),
            Self::Upkeep(partition, op) => op.describe(*partition),
            Self::Backup(op) => op.describe(),
            Self::Estimator(name, op) => op.describe(name).on(Kind::Estimator, name),
            Self::Work(name, op) => op.describe().on(Kind::Map, name),
            Self::Park(name, op) => op.describe().on(Kind::Map, name),
            Self::Cache(name, op) => op.describe().on(Kind::Map, name),
            Self::Executor(name, op) => op.describe().on(Kind::Executor, name),
            Self::EventJournal(name, op) => op.describe().on(Kind::Map, name),
            Self::Configure(op) => op.describe(),
            Self::Sql(op) => op.describe(),
            Self::Transaction(op) => op.describe(),
            Self::Transacted(name, _, op) => op.describe(name),
            Self::Participant(partition, op) => op.describe(*partition),
        }
    }

    /// The kind and name of the structure that the request concerns.
    #[inline]
    pub fn structure(&self) -> Option<(Kind, &Name)> {
        self.describe().structure
    }

    /// The one partition that serves the request. `None` if it spans partitions, or concerns none.
    pub fn partition(&self) -> Option<PartitionId> {
        let description = self.describe();
        match description.route {
            Route::Key(key) | Route::Work(key) => Some(PartitionId::of(key)),
            Route::Name(name) => Some(PartitionId::of_name(name)),
            Route::Partition(partition) => Some(partition),
            Route::Batch(_) => description.payload.shared_partition(),
            Route::EveryPartition(_) | Route::Service(_) => None,
        }
    }

    /// The family whose service runs the request.
    #[inline]
    pub fn family(&self) -> Family {
        match self.describe().route {
            Route::Service(family) => family,
            Route::Work(_) => Family::Work,
            Route::Key(_) | Route::Name(_) | Route::Partition(_) | Route::Batch(_) | Route::EveryPartition(_) => {
                Family::Data
            }
        }
    }

    /// Whether the answer depends on which member is asked, so that a client should always ask the same one.
    #[inline]
    pub fn is_local(&self) -> bool {
        matches!(self.family(), Family::Catalog | Family::Administration)
    }

    /// The transaction that the request belongs to. Only its coordinator can serve it.
    #[inline]
    pub fn transaction(&self) -> Option<TransactionId> {
        if let Self::Transacted(_, id, _)
        | Self::Transaction(
            TransactionOp::Commit { id } | TransactionOp::Verify { id } | TransactionOp::RollBack { id },
        ) = self
        {
            Some(*id)
        } else {
            None
        }
    }

    /// Whether the request changes nothing that a caller sees, so that its outcome is never in doubt.
    #[inline]
    pub fn is_read(&self) -> bool {
        self.describe().retry == RetryPolicy::Read
    }

    /// How long the request asks to wait for another caller.
    #[inline]
    pub fn wait(&self) -> Duration {
        self.describe().wait
    }

    /// Shortens the lease that a lock's waiter asks for, once it has waited for [`LockOp::LONG_WAIT`].
    pub fn make_provisional(&mut self) {
        if let Self::Lock(_, LockOp::Acquire { lease, .. }) = self {
            *lease = LockOp::PROVISIONAL_LEASE.min(*lease);
        }
    }
}
