#![expect(missing_docs, reason = "each variant's line explains its fields")]

mod catalog;
mod cluster;
mod coordination;
mod limits;
mod lock;
mod map;
mod sequence;
mod set;

use std::time::Duration;

pub use catalog::*;
pub use cluster::*;
pub use coordination::*;
pub use limits::check_name;
pub use lock::*;
pub use map::*;
pub use sequence::*;
use serde::{Deserialize, Serialize};
pub use set::*;

use crate::{Data, Kind, Name, PartitionId, Structure};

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
}

impl Request {
    /// The structure that it concerns, if that has a [`Kind`].
    #[inline]
    pub fn structure(&self) -> Option<(Kind, &Name)> {
        Some(match self {
            Self::Map(name, _) | Self::Query(name, _) => (Kind::Map, name),
            Self::MultiMap(name, _) => (Kind::MultiMap, name),
            Self::KeyLock(structure, _) => (structure.kind, &structure.name),
            Self::Set(name, _) => (Kind::Set, name),
            Self::Topic(name, _) => (Kind::Topic, name),
            Self::Queue(name, _) => (Kind::Queue, name),
            Self::List(name, _) => (Kind::List, name),
            Self::Ring(name, _) => (Kind::Ringbuffer, name),
            Self::Lock(name, _) => (Kind::Lock, name),
            Self::Counter(name, _) => (Kind::Counter, name),
            Self::Ids(name, _) => (Kind::IdGenerator, name),
            Self::Long(name, _) => (Kind::Long, name),
            Self::Reference(name, _) => (Kind::Reference, name),
            Self::FencedLock(name, _) => (Kind::FencedLock, name),
            Self::Semaphore(name, _) => (Kind::Semaphore, name),
            Self::Latch(name, _) => (Kind::Latch, name),
            Self::Catalog(name, _) => (Kind::Catalog, name),
            Self::Tenancy(..)
            | Self::Directory(_)
            | Self::Schema(_)
            | Self::Admin(_)
            | Self::Upkeep(..)
            | Self::Backup(_) => {
                return None;
            }
        })
    }

    /// The one partition that serves this request. Others span partitions, or concern none.
    #[inline]
    pub fn partition(&self) -> Option<PartitionId> {
        match self {
            _ if self.is_local() => None,
            Self::Map(_, op) => op.partition(),
            Self::MultiMap(_, op) => op.partition(),
            Self::KeyLock(_, op) => Some(PartitionId::of(op.key())),
            Self::Set(_, op) => op.partition(),
            Self::Tenancy(group, _) => Some(PartitionId::of_name(group)),
            Self::Upkeep(partition, _)
            | Self::Backup(BackupOp::Read { partition, .. } | BackupOp::Write { partition, .. }) => Some(*partition),
            Self::Query(..) => None,
            _ => self.structure().map(|(_, name)| PartitionId::of_name(name)),
        }
    }

    /// Whether the member that receives it answers from what it has itself.
    #[inline]
    pub fn is_local(&self) -> bool {
        match self.structure() {
            Some((Kind::Map, name)) => Structure::catalog_behind(name).is_some(),
            Some((kind, _)) => kind == Kind::Catalog,
            None => matches!(self, Self::Admin(_)),
        }
    }

    /// Whether the request concerns a whole structure that is spread out, and not some of its keys.
    pub fn spans_every_partition(&self) -> bool {
        use {MapOp as M, MultiMapOp as Mm, SetOp as S};
        matches!(
            self,
            Self::Map(_, M::ContainsValue { .. } | M::Size | M::IsEmpty | M::Clear | M::EvictAll)
                | Self::MultiMap(
                    _,
                    Mm::ContainsValue { .. } | Mm::Keys | Mm::Values | Mm::Entries | Mm::Size | Mm::Clear
                )
                | Self::Set(_, S::RetainAll { .. } | S::Items | S::Size | S::IsEmpty | S::Clear)
                | Self::Directory(DirectoryOp::List | DirectoryOp::Locks { .. } | DirectoryOp::Destroy { .. })
                | Self::Admin(AdminOp::Meters)
                | Self::Catalog(_, CatalogOp::Keepers)
        )
    }

    /// Whether the request changes nothing that a caller sees, so that its outcome is never in doubt.
    pub fn is_read(&self) -> bool {
        match self {
            Self::Map(_, op) => op.is_read(),
            Self::Query(_, op) => {
                !matches!(op, QueryOp::Remove { .. } | QueryOp::AddIndex { .. } | QueryOp::AddIndexes { .. })
            }
            Self::MultiMap(_, op) => op.is_read(),
            Self::Set(_, op) => op.is_read(),
            Self::Queue(_, op) => op.is_read(),
            Self::List(_, op) => op.is_read(),
            Self::Ring(_, op) => op.is_read(),
            Self::Catalog(_, op) => op.is_read(),
            Self::KeyLock(_, KeyLockOp::IsLocked { .. })
            | Self::Lock(_, LockOp::Inspect)
            | Self::Counter(_, CounterOp::Get)
            | Self::Long(_, LongOp::Get)
            | Self::Reference(_, ReferenceOp::Get | ReferenceOp::Contains { .. })
            | Self::FencedLock(_, FencedLockOp::Inspect)
            | Self::Semaphore(_, SemaphoreOp::Available)
            | Self::Latch(_, LatchOp::Await { .. } | LatchOp::Count | LatchOp::Round)
            | Self::Directory(DirectoryOp::List | DirectoryOp::Locks { .. })
            | Self::Schema(SchemaOp::Fetch { .. })
            | Self::Admin(AdminOp::Status | AdminOp::Settings { .. } | AdminOp::Load | AdminOp::Partitions)
            | Self::Admin(AdminOp::Meters | AdminOp::Catalogs | AdminOp::Rebalance { is_dry_run: true })
            | Self::Backup(BackupOp::Read { .. } | BackupOp::Definitions)
            | Self::Backup(BackupOp::Settings | BackupOp::Epoch | BackupOp::Clocks)
            | Self::Upkeep(_, UpkeepOp::List | UpkeepOp::Locks { .. }) => true,
            _ => false,
        }
    }

    /// Whether sending the request twice does no harm.
    pub fn is_repeatable(&self) -> bool {
        match self {
            Self::KeyLock(_, KeyLockOp::Lock { reference, .. }) => *reference != 0,
            Self::Semaphore(_, op) => !matches!(op, SemaphoreOp::Init { .. }),
            Self::Lock(_, LockOp::Acquire { .. } | LockOp::Renew { .. })
            | Self::Latch(_, LatchOp::CountDown { .. })
            | Self::Query(_, QueryOp::AddIndex { .. } | QueryOp::AddIndexes { .. })
            | Self::Directory(DirectoryOp::Create { .. } | DirectoryOp::CreateAll { .. })
            | Self::Tenancy(_, TenancyOp::Open { .. } | TenancyOp::Renew { .. } | TenancyOp::NumberThread)
            | Self::Backup(BackupOp::Define { .. } | BackupOp::RaiseEpochs { .. })
            | Self::Catalog(_, CatalogOp::Load { .. })
            | Self::FencedLock(..)
            | Self::Ids(..)
            | Self::Schema(_) => true,
            _ => self.is_read(),
        }
    }

    /// What a request that is still waiting becomes after [`LockOp::LONG_WAIT`].
    pub fn make_provisional(&mut self) {
        if let Self::Lock(_, LockOp::Acquire { lease, .. }) = self {
            *lease = LockOp::PROVISIONAL_LEASE.min(*lease);
        }
    }

    /// How long the request asks to wait for another caller.
    #[inline]
    pub fn wait(&self) -> Duration {
        match self {
            Self::Lock(_, LockOp::Acquire { wait, .. }) => (*wait).min(LockOp::MAX_WAIT),
            Self::Map(_, MapOp::TryPut { wait, .. } | MapOp::TryRemove { wait, .. })
            | Self::KeyLock(_, KeyLockOp::Lock { wait, .. })
            | Self::Queue(_, QueueOp::Offer { wait, .. } | QueueOp::Poll { wait })
            | Self::FencedLock(_, FencedLockOp::Lock { wait, .. })
            | Self::Latch(_, LatchOp::Await { wait, .. }) => (*wait).min(FOREVER),
            Self::Semaphore(_, SemaphoreOp::Acquire { wait_millis, .. }) => {
                u64::try_from(*wait_millis).map_or(FOREVER, Duration::from_millis)
            }
            Self::Ring(_, RingOp::Read { .. } | RingOp::ReadMany { least: 1.., .. }) => FOREVER,
            _ => Duration::ZERO,
        }
    }
}

/// Clients that know the table send each partition its own part of a batch.
fn shared_partition<'a>(keys: impl Iterator<Item = &'a Data>) -> Option<PartitionId> {
    let mut partitions = keys.map(PartitionId::of);
    partitions.next().filter(|&first| partitions.all(|other| other == first))
}
