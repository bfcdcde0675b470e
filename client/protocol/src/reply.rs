//! Replies: the few shapes of answer that all operations share, and the structs within them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    CatalogStatus, Claim, Cursor, Data, FencingToken, Found, KeeperStatus, MemberId, MemberLoad, Move, Ownership,
    Parked, PartitionStatus, Receipt, RecordPage, RemoteStatus, Reverted, Schema, Setting, SqlPage, Status, Structure,
    TenancyId, TransactionId, Ttl, Written,
};

/// The answer to a [`Request`](crate::Request). Each operation has one shape of answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    /// The operation is done, and has nothing to return.
    Done,
    /// Yes or no.
    Flag(bool),
    /// How many.
    Count(u64),
    /// An index or a count that may be negative.
    Int(i32),
    /// A number, or a sequence.
    Long(i64),
    /// A counter's count.
    CounterValue(i64),
    /// The first of some consecutive ids, and how many there are.
    Ids(i64, u32),
    /// A value, if there is one.
    Value(Option<Data>),
    /// Keys, values or items.
    Values(Vec<Data>),
    /// Keys with their values.
    Entries(Vec<(Data, Data)>),
    /// Some entries of a partition, and where the rest begin.
    EntryPage(Option<Cursor>, Vec<(Data, Data)>),
    /// Some items of a partition, and where the rest begin.
    ItemPage(Option<Cursor>, Vec<Data>),
    /// What a query found in some entries of a partition, and where the rest begin.
    ProjectedPage(Option<Cursor>, Vec<Option<Data>>),
    /// Some items of a ringbuffer, and the sequence after them.
    RingItems(Vec<Data>, i64),
    /// An entry in full, if there is one.
    View(Option<Box<EntryView>>),
    /// What a query found.
    Found(Box<Found>),
    /// Nothing was done, because another thread holds the key's lock, or it is parked. No client is sent this: its
    /// member waits for the key instead.
    KeyIsLocked,
    /// A new tenancy, how long it lasts, and how often to renew it.
    Tenancy(TenancyId, Duration, Duration),
    /// Who holds a fenced lock.
    Ownership(Option<Ownership>),
    /// The structures in the directory.
    Structures(Vec<Structure>),
    /// A schema, if it is known.
    Schema(Option<Box<Schema>>),
    /// The members that have something.
    Members(Vec<MemberId>),
    /// A lock holder's token, if there is one.
    Token(Option<FencingToken>),
    /// How far a catalog write has got.
    Receipt(Receipt),
    /// Catalog ids with their records.
    Records(Vec<(String, Data)>),
    /// What became of records with their own versions.
    Imported(Imported),
    /// The losers of conflicts.
    Conflicts(Vec<StoredConflict>),
    /// One step of a pass over a whole catalog.
    Sweep(Sweep),
    /// How far a keeper has merged.
    CatalogStatus(Box<CatalogStatus>),
    /// The cluster's health.
    Status(Box<Status>),
    /// Settings, with the values in force.
    Settings(Vec<Setting>),
    /// The members' load.
    Load(Vec<MemberLoad>),
    /// Changes of primary.
    Moves(Vec<Move>),
    /// The partition table.
    Partitions(Vec<PartitionStatus>),
    /// Each keeper of a catalog.
    Keepers(Vec<KeeperStatus>),
    /// Locks that are held.
    Locks(Vec<HeldLock>),
    /// The remotes of all catalogs.
    Remotes(Vec<RemoteStatus>),
    /// Some of a catalog's records, with their revisions.
    RecordPage(Box<RecordPage>),
    /// A write to one id of a catalog.
    Written(Written),
    /// One step of a revert.
    Reverted(Box<Reverted>),
    /// The entry of a key that is now parked. No client is sent this.
    Parked(Box<Parked>),
    /// A cache's configuration, if the cache exists.
    CacheConfig(Option<Data>),
    /// The oldest and the newest sequence.
    Span(i64, i64),
    /// A new transaction.
    Transaction(TransactionId),
    /// A partition has granted a transaction's claim. No client is sent this.
    Claim(Box<Claim>),
    /// It has not, because of this other transaction or of something else. No client is sent this.
    ClaimedBy(Option<TransactionId>),
    /// What a SQL statement has given.
    Sql(Box<SqlPage>),
}

impl Reply {
    /// About how many bytes of user data it holds.
    #[inline]
    pub fn size(&self) -> usize {
        let of_values = |values: &[Data]| values.iter().map(Data::size_in_list).sum();
        let of_entries = |all: &[(Data, Data)]| all.iter().map(|it| it.0.size_in_list() + it.1.size_in_list()).sum();
        let of_parts = |parts: &[Option<Data>]| parts.iter().flatten().map(Data::size_in_list).sum();
        match self {
            Self::Value(Some(value)) => value.size(),
            Self::Values(values) | Self::ItemPage(_, values) | Self::RingItems(values, _) => of_values(values),
            Self::Entries(entries) | Self::EntryPage(_, entries) => of_entries(entries),
            Self::ProjectedPage(_, parts) => of_parts(parts),
            Self::Records(records) => records.iter().map(|(id, record)| id.len() + record.size_in_list()).sum(),
            Self::RecordPage(page) => {
                page.records.iter().map(|it| it.id.len() + it.record.as_ref().map_or(0, Data::size_in_list)).sum()
            }
            Self::Sql(page) => page.rows.iter().map(|row| of_parts(row)).sum(),
            Self::View(Some(view)) => view.value.size(),
            Self::Found(found) => match &**found {
                Found::Values(values) | Found::ValuePage(values, _) => of_values(values),
                Found::Entries(entries) | Found::EntryPage(entries, _) => of_entries(entries),
                Found::Projected(parts) => of_parts(parts),
                Found::Aggregate(value) => value.as_ref().map_or(0, Data::size),
            },
            _ => 0,
        }
    }

    /// Whether this is the reply that a waiting request gets when its wait runs out.
    pub fn is_timed_out_wait(&self) -> bool {
        match self {
            Self::RingItems(items, _) => items.is_empty(),
            _ => matches!(self, Self::Flag(false) | Self::Value(None) | Self::Token(None)),
        }
    }
}

/// An entry of a map, with what is known of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EntryView {
    /// Its key.
    pub key: Data,
    /// Its value.
    pub value: Data,
    /// How often it has been overwritten.
    pub version: u32,
    /// How long it lives after a write.
    pub ttl: Ttl,
    /// How long it lives unread.
    pub max_idle: Ttl,
    /// When it expires if left alone, as a time since 1970.
    pub expires: Option<Duration>,
}

/// A held lock, as a listing has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HeldLock {
    /// The lock, or the map or multimap whose key is locked.
    pub structure: Structure,
    /// The bytes of that key.
    pub key: Option<Vec<u8>>,
    /// The holder's token. The lock of a key has none.
    pub token: Option<FencingToken>,
}

/// What became of imported records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Imported {
    /// The weakest receipt of those that were not outdated.
    pub receipt: Receipt,
    /// How many were not stored, because the keeper had already gone past them.
    pub outdated: u64,
    /// How many without a version were left alone, because the keeper had them already.
    #[serde(default)]
    pub unchanged: u64,
}

impl Imported {
    #[doc(hidden)]
    pub fn new(receipt: Receipt, outdated: u64) -> Self {
        Self { receipt, outdated, unchanged: 0 }
    }

    #[doc(hidden)]
    pub fn total(parts: &[Self]) -> Self {
        Self {
            receipt: parts.iter().map(|part| part.receipt).min().unwrap_or(Receipt::Shared),
            outdated: parts.iter().map(|part| part.outdated).sum(),
            unchanged: parts.iter().map(|part| part.unchanged).sum(),
        }
    }
}

/// The loser of a conflict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredConflict {
    /// The id that it lost.
    pub id: String,
    /// Tells it from that id's other conflicts.
    pub key: String,
    /// The user's own version.
    pub version: Option<i64>,
    /// Its stamp's time, in microseconds since 1970. Near zero if no clock was read for it.
    pub time: u64,
    /// The record that lost, or `None` if the loser was a delete.
    pub record: Option<Data>,
    /// The name of the member at which it was written.
    #[serde(default)]
    pub site: Option<String>,
}

/// What one step of a pass over a whole catalog did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sweep {
    /// The cursor of the next step, if there is one.
    pub next: Option<String>,
    /// The records checked, or the tombstones purged.
    pub count: u64,
    /// The ids that failed their check.
    pub damaged: Vec<String>,
}
