use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Thread, shared_partition};
use crate::{Cursor, Data, IndexSpec, Paging, PartitionId};

/// How long an entry lives. In a request `None` is the map's default, and elsewhere it is for ever.
pub type Ttl = Option<Duration>;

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
    /// Stores a value only if there is one, and answers that.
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
    /// The same, with keys alone.
    ScanKeys { partition: PartitionId, cursor: Cursor, limit: u32 },
    /// Answers whether any key has this value.
    ContainsValue { value: Data },
    /// Counts the entries.
    Size,
    /// Answers whether there is no entry.
    IsEmpty,
    /// Removes every entry that is not locked.
    Clear,
    /// The same, but listeners are told that they were evicted.
    EvictAll,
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
    /// Answers one value made of them all.
    Aggregate { aggregator: Data, filter: Option<Data> },
    /// Answers a part of each.
    Project { projection: Data, filter: Option<Data> },
    /// Answers a part of each that is among the next `limit` or so entries of one partition.
    Scan { partition: PartitionId, cursor: Cursor, limit: u32, projection: Data, filter: Data },
    /// Removes those that are not locked.
    Remove { filter: Data },
    /// Builds an index, for later queries to use.
    AddIndex { index: IndexSpec },
    /// Builds several.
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
    /// Its key, if it has exactly one.
    #[inline]
    pub fn key(&self) -> Option<&Data> {
        match self {
            Self::Get { key } | Self::ContainsKey { key } | Self::View { key } | Self::SetTtl { key, .. } => Some(key),
            _ => self.guarded().map(|(key, _)| key),
        }
    }

    /// The key and the writer, if the key's lock has a say.
    #[inline]
    pub fn guarded(&self) -> Option<(&Data, &Thread)> {
        match self {
            Self::Put { key, by, .. }
            | Self::Set { key, by, .. }
            | Self::PutIfAbsent { key, by, .. }
            | Self::TryPut { key, by, .. }
            | Self::Replace { key, by, .. }
            | Self::CompareAndSet { key, by, .. }
            | Self::Remove { key, by }
            | Self::Delete { key, by }
            | Self::TryRemove { key, by, .. }
            | Self::CompareAndRemove { key, by, .. }
            | Self::Evict { key, by } => Some((key, by)),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn partition(&self) -> Option<PartitionId> {
        match self {
            Self::Scan { partition, .. } | Self::ScanKeys { partition, .. } => Some(*partition),
            Self::GetAll { keys } => shared_partition(keys.iter()),
            Self::PutAll { entries } => shared_partition(entries.iter().map(|(key, _)| key)),
            _ => self.key().map(PartitionId::of),
        }
    }

    pub(super) fn is_read(&self) -> bool {
        use MapOp::*;
        matches!(self, Get { .. } | ContainsKey { .. } | View { .. } | GetAll { .. } | Scan { .. } | ScanKeys { .. })
            || matches!(self, ContainsValue { .. } | Size | IsEmpty)
    }
}

impl MultiMapOp {
    /// The key and the writer, if the key's lock has a say.
    pub fn guarded(&self) -> Option<(&Data, &Thread)> {
        match self {
            Self::Put { key, by, .. } | Self::Remove { key, by, .. } | Self::RemoveKey { key, by } => Some((key, by)),
            _ => None,
        }
    }

    pub(super) fn partition(&self) -> Option<PartitionId> {
        match self {
            Self::Get { key } | Self::Count { key } | Self::ContainsKey { key } | Self::ContainsEntry { key, .. } => {
                Some(PartitionId::of(key))
            }
            Self::PutAll { entries } => shared_partition(entries.iter().map(|(key, _)| key)),
            _ => self.guarded().map(|(key, _)| PartitionId::of(key)),
        }
    }

    pub(super) fn is_read(&self) -> bool {
        self.guarded().is_none() && !matches!(self, Self::PutAll { .. } | Self::Clear)
    }
}
