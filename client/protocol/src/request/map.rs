//! Operations on maps and multimaps, whose keys are spread over all partitions, and queries over a map.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Cost, Description, FOREVER, Family, Merge, Payload, Route};
use crate::{Cursor, Data, IndexSpec, Paging, PartitionId, Query, Select, Thread, Ttl};

/// An operation on a map. One with `by` waits while another thread holds its key's lock.
///
/// An entry expires `ttl` after it is written, or `max_idle` after it was last read or written.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MapOp {
    /// Answers the key's value.
    Get { key: Data },
    /// Answers whether the key has a value.
    ContainsKey { key: Data },
    /// Answers the entry with its version and lifetime.
    View { key: Data },
    /// Stores a value and answers the previous one.
    Put { key: Data, value: Data, by: Thread, ttl: Ttl, max_idle: Ttl },
    /// Stores a value.
    Set { key: Data, value: Data, by: Thread, ttl: Ttl, max_idle: Ttl },
    /// Stores a value unless there is one, which it then answers.
    PutIfAbsent { key: Data, value: Data, by: Thread, ttl: Ttl, max_idle: Ttl },
    /// Stores a value unless the key stays locked for all of `wait`, and answers whether it did.
    TryPut { key: Data, value: Data, by: Thread, wait: Duration },
    /// Stores a value only if there is one already, and answers the previous one.
    Replace { key: Data, value: Data, by: Thread },
    /// Stores a value only over the expected one, and answers whether it did.
    CompareAndSet { key: Data, expected: Data, value: Data, by: Thread },
    /// Gives an entry a new lifetime, and answers whether there was one.
    SetTtl { key: Data, ttl: Ttl },
    /// Removes an entry and answers its value.
    Remove { key: Data, by: Thread },
    /// Removes an entry and answers whether there was one.
    Delete { key: Data, by: Thread },
    /// Removes an entry unless the key stays locked for all of `wait`, and answers whether it did.
    TryRemove { key: Data, by: Thread, wait: Duration },
    /// Removes an entry only if it has the expected value, and answers whether it did.
    CompareAndRemove { key: Data, expected: Data, by: Thread },
    /// Removes an entry, as a cache would, unless another thread has locked it. Answers whether it did.
    Evict { key: Data, by: Thread },
    /// Answers the entries of those keys that have one.
    GetAll { keys: Vec<Data> },
    /// Stores the entries, locked or not.
    PutAll { entries: Vec<(Data, Data)> },
    /// Answers about `limit` entries of one partition, from the cursor on.
    Scan { partition: PartitionId, cursor: Cursor, limit: u32 },
    /// Like `Scan`, but answers only the keys.
    ScanKeys { partition: PartitionId, cursor: Cursor, limit: u32 },
    /// Answers whether any key has this value.
    ContainsValue { value: Data },
    /// Counts the entries.
    Size,
    /// Answers whether there is no entry.
    IsEmpty,
    /// Removes every entry that is not locked.
    Clear,
    /// Like `Clear`, but listeners are told that the entries were evicted.
    EvictAll,
    /// Like `Set`, but the map's store is not told.
    SetTransient { key: Data, value: Data, by: Thread, ttl: Ttl, max_idle: Ttl },
}

/// An operation on one partition's part of the journal of a map's changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum EventJournalOp {
    /// Answers the sequences of the oldest and the newest event.
    Span { partition: PartitionId },
    /// Answers up to `most` events from a sequence on, or from the oldest, once there are `least`. A `predicate` or
    /// a `projection` is refused.
    Read { partition: PartitionId, from: i64, least: u32, most: u32, predicate: Option<Data>, projection: Option<Data> },
}

/// An operation on the entries of a map that a predicate admits. With no `filter` that is all of them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum QueryOp {
    /// Answers their keys.
    Keys { filter: Option<Data> },
    /// Answers their values.
    Values { filter: Option<Data> },
    /// Answers the entries.
    Entries { filter: Option<Data> },
    /// Answers one page of the keys, in order.
    KeyPage { paging: Box<Paging> },
    /// Answers one page of the values.
    ValuePage { paging: Box<Paging> },
    /// Answers one page of the entries.
    EntryPage { paging: Box<Paging> },
    /// Answers one value that aggregates them all.
    Aggregate { aggregator: Data, filter: Option<Data> },
    /// Answers a projection of each.
    Project { projection: Data, filter: Option<Data> },
    /// Answers a projection of each match among the next `limit` or so entries of one partition.
    Scan { partition: PartitionId, cursor: Cursor, limit: u32, projection: Data, filter: Data },
    /// Removes those that are not locked.
    Remove { filter: Data },
    /// Builds an index, for later queries to use.
    AddIndex { index: IndexSpec },
    /// Builds several indexes.
    AddIndexes { indexes: Vec<IndexSpec> },
}

/// An operation on a multimap, in which each key has a set of values.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MultiMapOp {
    /// Adds a value, and answers whether it was new.
    Put { key: Data, value: Data, by: Thread },
    /// Adds values to several keys, locked or not.
    PutAll { entries: Vec<(Data, Vec<Data>)> },
    /// Answers the key's values.
    Get { key: Data },
    /// Counts the key's values.
    Count { key: Data },
    /// Removes one value, and answers whether it was there.
    Remove { key: Data, value: Data, by: Thread },
    /// Removes the key's values, and answers them.
    RemoveKey { key: Data, by: Thread },
    /// The same, with no answer.
    DeleteKey { key: Data, by: Thread },
    /// Answers whether the key has any value.
    ContainsKey { key: Data },
    /// Answers whether the key has this value.
    ContainsEntry { key: Data, value: Data },
    /// Answers whether any key has this value.
    ContainsValue { value: Data },
    /// Answers every key, once.
    Keys,
    /// Answers every key's values.
    Values,
    /// Answers every key with each of its values.
    Entries,
    /// Counts the values.
    Size,
    /// Removes every key that is not locked.
    Clear,
}

impl MapOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        let write = |key| Description::write(Route::Key(key)).carrying(Payload::Key(key));
        match self {
            Self::Get { key } | Self::ContainsKey { key } | Self::View { key } => {
                Description::read(Route::Key(key)).carrying(Payload::Key(key))
            }
            Self::Put { key, by, .. }
            | Self::Set { key, by, .. }
            | Self::SetTransient { key, by, .. }
            | Self::PutIfAbsent { key, by, .. }
            | Self::Replace { key, by, .. }
            | Self::CompareAndSet { key, by, .. }
            | Self::Remove { key, by }
            | Self::Delete { key, by }
            | Self::CompareAndRemove { key, by, .. }
            | Self::Evict { key, by } => write(key).by(by),
            Self::TryPut { key, by, wait, .. } | Self::TryRemove { key, by, wait } => write(key).by(by).waiting(*wait),
            Self::SetTtl { key, .. } => write(key),
            Self::GetAll { keys } => Description::read(Route::Batch(Merge::Entries)).carrying(Payload::Keys(keys)),
            Self::PutAll { entries } => {
                Description::write(Route::Batch(Merge::Done)).carrying(Payload::Entries(entries))
            }
            Self::Scan { partition, .. } | Self::ScanKeys { partition, .. } => {
                Description::read(Route::Partition(*partition))
            }
            Self::ContainsValue { .. } => Description::read(Route::EveryPartition(Merge::Any)),
            Self::Size => Description::read(Route::EveryPartition(Merge::Sum)),
            Self::IsEmpty => Description::read(Route::EveryPartition(Merge::All)),
            Self::Clear | Self::EvictAll => Description::write(Route::EveryPartition(Merge::Sum)),
        }
    }

    /// The operation's key, if it has exactly one.
    #[inline]
    pub fn key(&self) -> Option<&Data> {
        self.describe().payload.key()
    }

    /// That key, or the first of a batch.
    #[inline]
    pub fn first_key(&self) -> Option<&Data> {
        match self.describe().payload {
            Payload::Keys(keys) => keys.first(),
            Payload::Entries(entries) => entries.first().map(|(key, _)| key),
            Payload::Key(key) => Some(key),
            Payload::None
            | Payload::MultiEntries(_)
            | Payload::Structures(_)
            | Payload::Items(_)
            | Payload::Name(_) => None,
        }
    }

    /// The key and its writer, if another thread's lock on the key holds the operation up.
    #[inline]
    pub fn guarded(&self) -> Option<(&Data, &Thread)> {
        self.describe().guarded()
    }
}

impl EventJournalOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        match *self {
            Self::Read { partition, least: 1.., .. } => Description::read(Route::Partition(partition)).waiting(FOREVER),
            Self::Read { partition, .. } | Self::Span { partition } => Description::read(Route::Partition(partition)),
        }
    }
}

impl QueryOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        let route = Route::Service(Family::Query);
        let description = match self {
            Self::Keys { .. }
            | Self::Values { .. }
            | Self::Entries { .. }
            | Self::KeyPage { .. }
            | Self::ValuePage { .. }
            | Self::EntryPage { .. }
            | Self::Aggregate { .. }
            | Self::Project { .. }
            | Self::Scan { .. } => Description::read(route),
            Self::Remove { .. } => Description::write(route),
            Self::AddIndex { .. } => Description::write(route).idempotent().needing_leader(),
            Self::AddIndexes { .. } => Description::write(route).idempotent(),
        };
        Description { cost: Cost::Query, ..description }
    }

    /// What the operation searches for. `None` if it only builds indexes.
    pub fn query(&self) -> Option<Query> {
        let all = |select, filter: Option<&Data>| Query { filter: filter.cloned(), select, paging: None };
        let page = |select, paging: &Paging| Query { filter: None, select, paging: Some(paging.clone().into()) };
        Some(match self {
            Self::Keys { filter } => all(Select::Keys, filter.as_ref()),
            Self::Values { filter } => all(Select::Values, filter.as_ref()),
            Self::Entries { filter } => all(Select::Entries, filter.as_ref()),
            Self::KeyPage { paging } => page(Select::Keys, paging),
            Self::ValuePage { paging } => page(Select::Values, paging),
            Self::EntryPage { paging } => page(Select::Entries, paging),
            Self::Aggregate { aggregator, filter } => all(Select::Aggregate(aggregator.clone()), filter.as_ref()),
            Self::Project { projection, filter } => all(Select::Project(projection.clone()), filter.as_ref()),
            Self::Scan { projection, filter, .. } => all(Select::Project(projection.clone()), Some(filter)),
            Self::Remove { filter } => all(Select::Entries, Some(filter)),
            Self::AddIndex { .. } | Self::AddIndexes { .. } => return None,
        })
    }
}

impl MultiMapOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        match self {
            Self::Get { key } | Self::Count { key } | Self::ContainsKey { key } | Self::ContainsEntry { key, .. } => {
                Description::read(Route::Key(key))
            }
            Self::Put { key, by, .. }
            | Self::Remove { key, by, .. }
            | Self::RemoveKey { key, by }
            | Self::DeleteKey { key, by } => Description::write(Route::Key(key)).carrying(Payload::Key(key)).by(by),
            Self::PutAll { entries } => {
                Description::write(Route::Batch(Merge::Done)).carrying(Payload::MultiEntries(entries))
            }
            Self::ContainsValue { .. } => Description::read(Route::EveryPartition(Merge::Any)),
            Self::Keys | Self::Values => Description::read(Route::EveryPartition(Merge::Values)),
            Self::Entries => Description::read(Route::EveryPartition(Merge::Entries)),
            Self::Size => Description::read(Route::EveryPartition(Merge::Sum)),
            Self::Clear => Description::write(Route::EveryPartition(Merge::Sum)),
        }
    }

    /// The key and its writer, if another thread's lock on the key holds the operation up.
    pub fn guarded(&self) -> Option<(&Data, &Thread)> {
        self.describe().guarded()
    }
}
