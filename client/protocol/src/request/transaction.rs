//! Transactions: what a client asks of their coordinator, and what the coordinator asks of the partitions.

use std::{slice, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Access, Description, Family, Payload, Route};
use crate::{Attempt, Data, Kind, Mutation, Name, PartitionId, Structure, Thread, TransactionId, Ttl};

/// The beginning or end of a transaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TransactionOp {
    /// Makes this member the coordinator of a new transaction, and answers its id. Every commit has the same
    /// guarantees, whatever `durability` and `phases` a Hazelcast client asks for.
    Begin { timeout: Duration, durability: i32, phases: i32, by: Thread },
    /// Applies all its writes, or none.
    Commit { id: TransactionId },
    /// Ends it with no effect, and fails unless all that it has read is still so.
    Verify { id: TransactionId },
    /// Ends it with no effect. It may have ended already.
    RollBack { id: TransactionId },
}

/// An operation within a transaction. It sees the transaction's own writes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TransactedOp {
    /// Answers a map's value.
    Get {
        key: Data,
    },
    /// The same, and keeps other writers from the key until the transaction ends.
    GetForUpdate {
        key: Data,
    },
    ContainsKey {
        key: Data,
    },
    /// Answers the old value.
    Put {
        key: Data,
        value: Data,
        ttl: Ttl,
    },
    Set {
        key: Data,
        value: Data,
    },
    /// Answers the value that was there, if it wrote nothing.
    PutIfAbsent {
        key: Data,
        value: Data,
    },
    /// Writes only over a value, and answers that.
    Replace {
        key: Data,
        value: Data,
    },
    CompareAndSet {
        key: Data,
        expected: Data,
        value: Data,
    },
    /// Answers the old value.
    Remove {
        key: Data,
    },
    Delete {
        key: Data,
    },
    CompareAndRemove {
        key: Data,
        expected: Data,
    },
    ContainsValue {
        value: Data,
    },
    IsEmpty,
    Keys {
        filter: Option<Data>,
    },
    Values {
        filter: Option<Data>,
    },
    /// Adds a value to a multimap's key, and answers whether it is new.
    PutValue {
        key: Data,
        value: Data,
    },
    GetValues {
        key: Data,
    },
    CountValues {
        key: Data,
    },
    /// Removes all of a key's values, and answers them.
    RemoveValues {
        key: Data,
    },
    RemoveValue {
        key: Data,
        value: Data,
    },
    AddToSet {
        item: Data,
    },
    RemoveFromSet {
        item: Data,
    },
    IsInSet {
        item: Data,
    },
    AddToList {
        item: Data,
    },
    RemoveFromList {
        item: Data,
    },
    Offer {
        item: Data,
        wait: Duration,
    },
    /// Takes the first item of a queue that no other transaction has taken.
    Poll {
        wait: Duration,
    },
    Peek {
        wait: Duration,
    },
    MapSize,
    MultiMapSize,
    SetSize,
    ListSize,
    QueueSize,
}

/// A coordinator's step at one partition. No client message carries it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ParticipantOp {
    /// Answers the [contents](Part::reads) of a key.
    Read { structure: Structure, key: Data },
    /// The same as a [`Claim`], and holds up other writers of the key. If the wait runs out, it answers who is in the way.
    Claim { transaction: TransactionId, by: Thread, structure: Structure, key: Data, wait: Duration },
    /// Answers the first item of a queue that is not reserved. With a `place`, it becomes that one of the transaction's own
    /// reservations.
    Reserve { transaction: TransactionId, queue: Name, place: Option<u32>, wait: Duration },
    /// Ends any earlier attempt, and answers a new one as a [`Claim`].
    Open { transaction: TransactionId },
    /// Keeps the transaction's claims, reservations and attempt for another lease.
    Renew { transaction: TransactionId },
    /// Gives them up.
    Release { transaction: TransactionId },
    /// Checks the parts, and holds their keys on every copy until `Finish`. A backup can put off an attempt's first step.
    Prepare { attempt: Attempt, by: Thread, parts: Vec<Part>, is_first: bool },
    /// Checks the parts and applies them, with the decision for any other partitions in the same write. Answers `false` if
    /// the decision's attempt has ended.
    Commit { transaction: TransactionId, by: Thread, parts: Vec<Part>, decision: Option<Decision> },
    /// Applies what was prepared, or drops it.
    Finish { attempt: Attempt, commits: bool },
    /// Asks the decider whether an attempt has committed. It is refused while the attempt may yet do so.
    Resolve { attempt: Attempt },
    /// Drops the decisions of attempts that every partition has finished.
    Forget { attempts: Vec<Attempt> },
}

/// What a transaction has done to one structure in one partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub structure: Structure,
    /// Keys with the contents that they must still have: a map's value, a multimap's values, or each copy of an item.
    pub reads: Vec<(Data, Vec<Data>)>,
    pub mutations: Vec<Mutation>,
}

/// That an attempt commits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub attempt: Attempt,
    /// The partitions that have prepared it.
    pub participants: Vec<PartitionId>,
    /// The structures that it writes there. The decision persists if any of them does.
    pub structures: Vec<Structure>,
}

/// A partition's grant to a transaction.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// The attempt to make, should this partition be the one that decides.
    pub attempt: Attempt,
    pub contents: Vec<Data>,
}

impl TransactionOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        let write = Description::write(Route::Service(Family::Work)).access(Access::Anyone);
        match self {
            Self::Begin { .. } | Self::Verify { .. } | Self::RollBack { .. } => write.idempotent(),
            Self::Commit { .. } => write,
        }
    }
}

impl TransactedOp {
    #[inline(always)]
    pub(super) fn describe<'a>(&'a self, name: &'a Name) -> Description<'a> {
        let route = Route::Service(Family::Work);
        let (read, write) = (Description::read(route), Description::write(route));
        // As a batch, since the order of a transaction's operations is no business of other writes to the key.
        let with = |key| Payload::Keys(slice::from_ref(key));
        let (kind, description) = match self {
            Self::Get { key } | Self::ContainsKey { key } => (Kind::Map, read.carrying(with(key))),
            Self::GetForUpdate { key }
            | Self::Put { key, .. }
            | Self::Set { key, .. }
            | Self::PutIfAbsent { key, .. }
            | Self::Replace { key, .. }
            | Self::CompareAndSet { key, .. }
            | Self::Remove { key }
            | Self::Delete { key }
            | Self::CompareAndRemove { key, .. } => (Kind::Map, write.carrying(with(key))),
            Self::ContainsValue { .. } | Self::IsEmpty | Self::MapSize | Self::Keys { .. } | Self::Values { .. } => {
                (Kind::Map, read.fanning_out())
            }
            Self::GetValues { key } | Self::CountValues { key } => (Kind::MultiMap, read.carrying(with(key))),
            Self::PutValue { key, .. } | Self::RemoveValues { key } | Self::RemoveValue { key, .. } => {
                (Kind::MultiMap, write.carrying(with(key)))
            }
            Self::MultiMapSize => (Kind::MultiMap, read.fanning_out()),
            Self::AddToSet { .. } | Self::RemoveFromSet { .. } => (Kind::Set, write),
            Self::IsInSet { .. } => (Kind::Set, read),
            Self::SetSize => (Kind::Set, read.fanning_out()),
            Self::AddToList { .. } | Self::RemoveFromList { .. } => (Kind::List, write),
            Self::ListSize => (Kind::List, read),
            Self::Offer { wait, .. } | Self::Poll { wait } => (Kind::Queue, write.waiting(*wait)),
            Self::Peek { wait } => (Kind::Queue, read.waiting(*wait)),
            Self::QueueSize => (Kind::Queue, read),
        };
        Description { structure: Some((kind, name)), ..description }
    }
}

impl ParticipantOp {
    /// What only the primary remembers needs no ticket and no write, so it is described as a read.
    pub(super) fn describe(&self, partition: PartitionId) -> Description<'_> {
        let route = Route::Partition(partition);
        let (read, write) = (Description::read(route), Description::write(route));
        match self {
            Self::Read { structure, key } => read.carrying(Payload::Key(key)).on(structure.kind, &structure.name),
            Self::Claim { structure, key, wait, .. } => {
                read.carrying(Payload::Key(key)).waiting(*wait).on(structure.kind, &structure.name)
            }
            Self::Reserve { queue, wait, .. } => read.waiting(*wait).on(Kind::Queue, queue),
            Self::Open { .. } | Self::Renew { .. } | Self::Release { .. } | Self::Resolve { .. } => read,
            Self::Prepare { .. } | Self::Commit { .. } => write,
            // A full disk must not keep keys held.
            Self::Finish { .. } | Self::Forget { .. } => write.idempotent().using_disk_reserve(),
        }
    }
}
