//! What a partition keeps of a transaction that it has prepared or decided.

use serde::{Deserialize, Serialize};

use super::{Data, MemberId, PartitionId, Ttl};

/// Names a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TransactionId {
    /// It is drawn at random.
    pub number: u64,
    /// The member that runs it.
    pub coordinator: MemberId,
}

/// One try at committing a transaction. The primary of the deciding partition names it, and only that primary can commit it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Attempt {
    /// Whose attempt it is.
    pub transaction: TransactionId,
    /// The partition that keeps the decision.
    pub decider: PartitionId,
    /// That primary's epoch.
    pub epoch: u32,
    /// That primary's count of attempts.
    pub serial: u64,
}

/// One change that a transaction makes to a structure. It cannot fail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant's line explains its fields")]
pub enum Mutation {
    /// Sets a map's entry, or adds a value to a multimap's key.
    Put { key: Data, value: Data, ttl: Ttl },
    /// Removes a map's entry, a set's item, or the first such item of a queue or list.
    Remove { key: Data },
    /// Removes one value of a multimap's key.
    RemoveValue { key: Data, value: Data },
    /// Adds an item to a set, or appends it to a queue or list.
    Add { key: Data },
}

impl Mutation {
    /// The key or item that it changes.
    pub fn key(&self) -> &Data {
        let (Self::Put { key, .. } | Self::Remove { key } | Self::RemoveValue { key, .. } | Self::Add { key }) = self;
        key
    }

    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        let value = if let Self::Put { value, .. } | Self::RemoveValue { value, .. } = self { value.size() } else { 0 };
        size_of::<Self>() + self.key().size() + value
    }
}
