#![expect(missing_docs, reason = "each variant's line explains its fields")]

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Cursor, Data, FencingToken, MemberId, Name, PartitionId};

/// One operation on one named structure, or on the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    Map(Name, MapOp),
    Set(Name, SetOp),
    Topic(Name, TopicOp),
    Lock(Name, LockOp),
    Catalog(Name, CatalogOp),
    Admin(AdminOp),
}

/// How long an entry lives; `None` is for ever.
pub type Ttl = Option<Duration>;

/// An operation on a map.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum MapOp {
    /// Answers the key's value.
    Get { key: Data },
    /// Answers whether the key has a value.
    ContainsKey { key: Data },
    /// Stores a value and answers the previous one.
    Put { key: Data, value: Data, ttl: Ttl },
    /// Stores a value.
    Set { key: Data, value: Data, ttl: Ttl },
    /// Stores a value unless there is one, which it then answers.
    PutIfAbsent { key: Data, value: Data, ttl: Ttl },
    /// Stores a value only if there is one, and answers that.
    Replace { key: Data, value: Data },
    /// Stores a value only over the expected one, and answers whether it did.
    CompareAndSet { key: Data, expected: Data, value: Data },
    /// Gives an entry a new lifetime, and answers whether there was one.
    SetTtl { key: Data, ttl: Ttl },
    /// Removes an entry and answers its value.
    Remove { key: Data },
    /// Removes an entry and answers whether there was one.
    Delete { key: Data },
    /// Removes an entry only if it has the expected value, and answers whether it did.
    CompareAndRemove { key: Data, expected: Data },
    /// Answers the entries of those keys that have one.
    GetAll { keys: Vec<Data> },
    /// Stores the entries.
    PutAll { entries: Vec<(Data, Data)> },
    /// Answers about `limit` entries of one partition, from the cursor on.
    Scan { partition: PartitionId, cursor: Cursor, limit: u32 },
    /// Answers whether any key has this value.
    ContainsValue { value: Data },
    /// Answers every key.
    Keys,
    /// Answers every value.
    Values,
    /// Answers every entry.
    Entries,
    /// Counts the entries.
    Size,
    /// Answers whether there is no entry.
    IsEmpty,
    /// Removes every entry.
    Clear,
}

/// An operation on a set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SetOp {
    /// Adds an item, and answers whether it was new.
    Add { item: Data },
    /// Removes an item, and answers whether it was there.
    Remove { item: Data },
    /// Answers whether the item is there.
    Contains { item: Data },
    /// Adds the items, and answers whether any was new.
    AddAll { items: Vec<Data> },
    /// Removes the items, and answers whether any was there.
    RemoveAll { items: Vec<Data> },
    /// Removes all but these items, and answers whether there was any to remove.
    RetainAll { items: Vec<Data> },
    /// Answers whether all the items are there.
    ContainsAll { items: Vec<Data> },
    /// Answers about `limit` items of one partition, from the cursor on.
    Scan { partition: PartitionId, cursor: Cursor, limit: u32 },
    /// Answers every item.
    Items,
    /// Counts the items.
    Size,
    /// Answers whether there is no item.
    IsEmpty,
    /// Removes every item.
    Clear,
}

/// An operation on a topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TopicOp {
    /// Sends a message to the current subscribers.
    Publish { message: Data },
    /// Sends several, in order.
    PublishAll { messages: Vec<Data> },
}

/// Names one attempt to hold a lock, so that a repeated request is not taken for a rival's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder(pub Uuid);

/// An operation on a lock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LockOp {
    /// Takes the lock for `lease`, waiting up to `wait` for it. Answers the token, if it did.
    Acquire { holder: Holder, lease: Duration, wait: Duration },
    /// Starts the lease afresh, and answers whether the hold with this token still lasted.
    Renew { holder: Holder, token: Option<FencingToken>, lease: Duration },
    /// Frees the lock, and answers whether the hold with this token still lasted. Without a token,
    /// here and above, any hold of this holder will do.
    Release { holder: Holder, token: Option<FencingToken> },
    /// Answers the current holder's token, if there is one.
    Inspect,
}

/// An operation on the local store of the member that receives it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CatalogOp {
    /// Answers the record.
    Get { id: String },
    /// Stores each record, or deletes the id where there is none, and answers a receipt.
    Write { changes: Vec<(String, Option<Data>)> },
    /// Answers up to `limit` records in the order of their ids. An empty answer is the end.
    Scan { after: Option<String>, limit: u32 },
    /// Answers how far this keeper has merged.
    Status,
    /// Stores each record under its own version, unless the store has gone past that.
    Give { records: Vec<(String, Data)>, versions: Vec<i64> },
    /// Answers up to `limit` conflicts of one id or of all, in order. An empty answer is the end.
    Conflicts { of: Option<String>, after_id: Option<String>, after_key: Option<String>, limit: u32 },
    /// Dismisses a conflict, and with `restore` makes its content the id's. Answers a receipt.
    Resolve { id: String, key: String, restore: bool },
    /// One step of a check of every record against its hash.
    Verify { cursor: Option<String> },
    /// One step of dropping, on every keeper, the tombstones that all of them hold.
    Purge { cursor: Option<String> },
    /// Answers every id of a partition, with bytes that stand for its version.
    Versions { partition: PartitionId },
}

/// An operation on the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AdminOp {
    /// Answers the cluster's health as this member sees it.
    Status,
    /// Restarts every lost partition empty, and counts them.
    AcceptLoss,
    /// Retires a member that will not return.
    RemoveMember { member: MemberId },
    /// Refounds the cluster from the members that this one reaches.
    Recover,
}

impl Request {
    /// The one partition that serves this request. Others span partitions, or concern none.
    #[inline]
    pub fn partition(&self) -> Option<PartitionId> {
        match self {
            Self::Map(_, MapOp::Scan { partition, .. }) | Self::Set(_, SetOp::Scan { partition, .. }) => {
                Some(*partition)
            }
            Self::Map(_, MapOp::GetAll { keys }) => shared_partition(keys.iter()),
            Self::Map(_, MapOp::PutAll { entries }) => shared_partition(entries.iter().map(|(key, _)| key)),
            Self::Map(_, op) => op.key().map(PartitionId::of),
            Self::Set(_, op) => op.item().map(PartitionId::of),
            Self::Topic(name, _) | Self::Lock(name, _) => Some(PartitionId::of_name(name)),
            Self::Catalog(..) | Self::Admin(_) => None,
        }
    }

    /// Whether the request concerns a whole map or set, and not some of its keys.
    pub fn spans_every_partition(&self) -> bool {
        use {MapOp as M, SetOp as S};
        matches!(
            self,
            Self::Map(_, M::ContainsValue { .. } | M::Keys | M::Values | M::Entries | M::Size | M::IsEmpty | M::Clear)
                | Self::Set(_, S::RetainAll { .. } | S::Items | S::Size | S::IsEmpty | S::Clear)
        )
    }

    /// Whether the request changes nothing, so that its outcome is never in doubt.
    pub fn is_read(&self) -> bool {
        use {MapOp as M, SetOp as S};
        match self {
            Self::Map(_, op) => matches!(
                op,
                M::Get { .. }
                    | M::ContainsKey { .. }
                    | M::GetAll { .. }
                    | M::Scan { .. }
                    | M::ContainsValue { .. }
                    | M::Keys
                    | M::Values
                    | M::Entries
                    | M::Size
                    | M::IsEmpty
            ),
            Self::Set(_, op) => matches!(
                op,
                S::Contains { .. } | S::ContainsAll { .. } | S::Scan { .. } | S::Items | S::Size | S::IsEmpty
            ),
            Self::Topic(..) => false,
            Self::Lock(_, op) => matches!(op, LockOp::Inspect),
            Self::Catalog(_, op) => !matches!(
                op,
                CatalogOp::Write { .. } | CatalogOp::Give { .. } | CatalogOp::Resolve { .. } | CatalogOp::Purge { .. }
            ),
            Self::Admin(op) => matches!(op, AdminOp::Status),
        }
    }

    /// Whether sending the request twice does no harm.
    pub fn is_repeatable(&self) -> bool {
        self.is_read() || matches!(self, Self::Lock(_, LockOp::Acquire { .. } | LockOp::Renew { .. }))
    }

    /// The bytes of user data that it carries.
    pub fn size(&self) -> usize {
        let total = |data: &[Data]| data.iter().map(Data::size).sum::<usize>();
        match self {
            Self::Map(_, MapOp::PutAll { entries }) => {
                entries.iter().map(|(key, value)| key.size() + value.size()).sum()
            }
            Self::Map(_, MapOp::GetAll { keys }) => total(keys),
            Self::Map(_, op) => op.key().into_iter().chain(op.values()).map(Data::size).sum(),
            Self::Set(_, SetOp::AddAll { items } | SetOp::RemoveAll { items })
            | Self::Set(_, SetOp::RetainAll { items } | SetOp::ContainsAll { items })
            | Self::Topic(_, TopicOp::PublishAll { messages: items }) => total(items),
            Self::Set(_, op) => op.item().map_or(0, Data::size),
            Self::Topic(_, TopicOp::Publish { message }) => message.size(),
            Self::Catalog(_, CatalogOp::Write { changes }) => {
                changes.iter().map(|(id, record)| id.len() + total(record.as_slice())).sum()
            }
            Self::Catalog(_, CatalogOp::Give { records, .. }) => {
                records.iter().map(|(id, record)| id.len() + record.size()).sum()
            }
            Self::Lock(..) | Self::Catalog(..) | Self::Admin(_) => 0,
        }
    }

    /// What a request that is still waiting becomes after [`LockOp::LONG_WAIT`].
    pub fn make_provisional(&mut self) {
        if let Self::Lock(_, LockOp::Acquire { lease, .. }) = self {
            *lease = LockOp::PROVISIONAL_LEASE.min(*lease);
        }
    }

    /// How long the request may rightly wait for another caller.
    #[inline]
    pub fn wait(&self) -> Duration {
        match self {
            Self::Lock(_, LockOp::Acquire { wait, .. }) => (*wait).min(LockOp::MAX_WAIT),
            _ => Duration::ZERO,
        }
    }
}

/// Clients that know the table send each partition its own part of a batch.
fn shared_partition<'a>(keys: impl Iterator<Item = &'a Data>) -> Option<PartitionId> {
    let mut partitions = keys.map(PartitionId::of);
    partitions.next().filter(|&first| partitions.all(|other| other == first))
}

impl MapOp {
    /// Its key, if it has exactly one.
    #[inline]
    pub fn key(&self) -> Option<&Data> {
        match self {
            Self::Get { key }
            | Self::ContainsKey { key }
            | Self::Put { key, .. }
            | Self::Set { key, .. }
            | Self::PutIfAbsent { key, .. }
            | Self::Replace { key, .. }
            | Self::CompareAndSet { key, .. }
            | Self::SetTtl { key, .. }
            | Self::Remove { key }
            | Self::Delete { key }
            | Self::CompareAndRemove { key, .. } => Some(key),
            _ => None,
        }
    }

    fn values(&self) -> impl Iterator<Item = &Data> {
        let values = match self {
            Self::CompareAndSet { expected, value, .. } => [Some(expected), Some(value)],
            Self::Put { value, .. }
            | Self::Set { value, .. }
            | Self::PutIfAbsent { value, .. }
            | Self::Replace { value, .. }
            | Self::CompareAndRemove { expected: value, .. }
            | Self::ContainsValue { value } => [Some(value), None],
            _ => [None, None],
        };
        values.into_iter().flatten()
    }
}

impl SetOp {
    fn item(&self) -> Option<&Data> {
        match self {
            Self::Add { item } | Self::Remove { item } | Self::Contains { item } => Some(item),
            _ => None,
        }
    }
}

impl LockOp {
    /// The longest that one request waits, so that a vanished caller's place in line is given up.
    pub const MAX_WAIT: Duration = Duration::from_secs(60);
    /// A caller that has waited this long may have died. Its grant is provisional.
    pub const LONG_WAIT: Duration = Duration::from_secs(1);
    /// How long a provisional grant lasts, unless it is renewed.
    pub const PROVISIONAL_LEASE: Duration = Duration::from_secs(1);
}
