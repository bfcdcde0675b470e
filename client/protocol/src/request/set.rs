use serde::{Deserialize, Serialize};

use crate::{Cursor, Data, PartitionId};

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

impl SetOp {
    pub(super) fn partition(&self) -> Option<PartitionId> {
        match self {
            Self::Add { item } | Self::Remove { item } | Self::Contains { item } => Some(PartitionId::of(item)),
            Self::Scan { partition, .. } => Some(*partition),
            _ => None,
        }
    }

    pub(super) fn is_read(&self) -> bool {
        use SetOp::*;
        matches!(self, Contains { .. } | ContainsAll { .. } | Scan { .. } | Items | Size | IsEmpty)
    }
}
