//! Operations on sets. Unlike Hazelcast, Filbert spreads the items of a set over all partitions.

use serde::{Deserialize, Serialize};

use super::{Description, Merge, Payload, Route};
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
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        match self {
            Self::Add { item } | Self::Remove { item } => Description::write(Route::Key(item)),
            Self::Contains { item } => Description::read(Route::Key(item)),
            Self::AddAll { items } | Self::RemoveAll { items } => {
                Description::write(Route::Batch(Merge::Any)).carrying(Payload::Items(items.len()))
            }
            Self::RetainAll { items } => {
                Description::write(Route::EveryPartition(Merge::Any)).carrying(Payload::Items(items.len()))
            }
            Self::ContainsAll { items } => {
                Description::read(Route::Batch(Merge::All)).carrying(Payload::Items(items.len()))
            }
            Self::Scan { partition, .. } => Description::read(Route::Partition(*partition)),
            Self::Items => Description::read(Route::EveryPartition(Merge::Values)),
            Self::Size => Description::read(Route::EveryPartition(Merge::Sum)),
            Self::IsEmpty => Description::read(Route::EveryPartition(Merge::All)),
            Self::Clear => Description::write(Route::EveryPartition(Merge::Done)),
        }
    }
}
