//! Structures whose items have an order. Each lives whole in the partition of its name.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Description, FOREVER, Payload, Route};
use crate::{Data, Name};

/// An operation on a topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum TopicOp {
    /// Sends a message to the current subscribers.
    Publish { message: Data },
    /// Sends several messages, in order.
    PublishAll { messages: Vec<Data> },
}

/// An operation on a queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum QueueOp {
    /// Appends an item, waiting up to `wait` for room, and answers whether it did.
    Offer { item: Data, wait: Duration },
    /// Takes the first item, waiting up to `wait` for one.
    Poll { wait: Duration },
    /// Answers the first item.
    Peek,
    /// Takes up to `limit` items, or all if that is negative.
    Drain { limit: i32 },
    /// Answers how many more items fit.
    RemainingCapacity,
    /// Sets how many items fit. Those that are there stay.
    SetCapacity { capacity: u32 },
    /// Appends the items if there is room for them all, and otherwise fails.
    AddAll { items: Vec<Data> },
    /// Removes the first such item, and answers whether there was one.
    Remove { item: Data },
    /// Removes every such item, and answers whether there was any.
    RemoveAll { items: Vec<Data> },
    /// Removes all but these items, and answers whether there was any to remove.
    RetainAll { items: Vec<Data> },
    /// Answers whether the item is there.
    Contains { item: Data },
    /// Answers whether all the items are there.
    ContainsAll { items: Vec<Data> },
    /// Answers every item, in order.
    Items,
    /// Counts the items.
    Size,
    /// Answers whether there is no item.
    IsEmpty,
    /// Removes every item.
    Clear,
}

/// An operation on a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ListOp {
    /// Appends an item.
    Add { item: Data },
    /// Answers the item at an index.
    Get { index: i32 },
    /// Replaces the item at an index, and answers it.
    Set { index: i32, item: Data },
    /// Puts an item before the one at an index.
    Insert { index: i32, item: Data },
    /// Puts several items before the one at an index, and answers whether there was any.
    InsertAll { index: i32, items: Vec<Data> },
    /// Removes the item at an index, and answers it.
    RemoveAt { index: i32 },
    /// Answers the index of the first such item, or -1.
    IndexOf { item: Data },
    /// Answers the index of the last such item, or -1.
    LastIndexOf { item: Data },
    /// Answers the items from one index up to another. A `to` of -1 is the end.
    Slice { from: i32, to: i32 },
    /// Appends the items, and answers whether there was any.
    AddAll { items: Vec<Data> },
    /// Removes the first such item, and answers whether there was one.
    Remove { item: Data },
    /// Removes every such item, and answers whether there was any.
    RemoveAll { items: Vec<Data> },
    /// Removes all but these items, and answers whether there was any to remove.
    RetainAll { items: Vec<Data> },
    /// Answers whether the item is there.
    Contains { item: Data },
    /// Answers whether all the items are there.
    ContainsAll { items: Vec<Data> },
    /// Answers every item, in order.
    Items,
    /// Counts the items.
    Size,
    /// Answers whether there is no item.
    IsEmpty,
    /// Removes every item.
    Clear,
}

/// An operation on a ringbuffer, which keeps its latest items and numbers them from zero.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RingOp {
    /// Appends an item, and answers its sequence. See `AddAll` for `overflow`.
    Add { item: Data, overflow: i32 },
    /// Appends items, and answers the last one's sequence. If they are more than its remaining capacity, an `overflow`
    /// other than zero has it add none and answer -1.
    AddAll { items: Vec<Data>, overflow: i32 },
    /// Answers an item, waiting for it if it is the next.
    Read { sequence: i64 },
    /// Answers up to `most` items from a sequence on, or from the oldest, once there are `least`.
    /// A `filter` would be Java code, and is refused.
    ReadMany { from: i64, least: u32, most: u32, filter: Option<Data> },
    /// Answers the oldest item's sequence.
    Head,
    /// Answers the newest item's sequence, which is -1 at first.
    Tail,
    /// Counts the items.
    Size,
    /// Answers how many items it keeps.
    Capacity,
    /// Sets how many items it keeps.
    SetCapacity { capacity: u32 },
    /// Answers how many items fit beside those whose TTL has yet to run out. With no TTL that is the capacity.
    RemainingCapacity,
}

impl TopicOp {
    #[inline(always)]
    pub(super) fn describe<'a>(&self, name: &'a Name) -> Description<'a> {
        let write = Description::write(Route::Name(name));
        match self {
            Self::Publish { .. } => write,
            Self::PublishAll { messages } => write.carrying(Payload::Items(messages.len())),
        }
    }
}

impl QueueOp {
    #[inline(always)]
    pub(super) fn describe<'a>(&self, name: &'a Name) -> Description<'a> {
        let read = Description::read(Route::Name(name));
        let write = Description::write(Route::Name(name));
        match self {
            Self::Offer { wait, .. } | Self::Poll { wait } => write.waiting(*wait),
            Self::Drain { .. } | Self::Remove { .. } | Self::Clear => write,
            Self::AddAll { items } | Self::RemoveAll { items } | Self::RetainAll { items } => {
                write.carrying(Payload::Items(items.len()))
            }
            Self::SetCapacity { .. } => write.admin_only(),
            Self::Peek | Self::Contains { .. } | Self::Items => read,
            Self::Size | Self::IsEmpty | Self::RemainingCapacity => read,
            Self::ContainsAll { items } => read.carrying(Payload::Items(items.len())),
        }
    }
}

impl ListOp {
    #[inline(always)]
    pub(super) fn describe<'a>(&self, name: &'a Name) -> Description<'a> {
        let read = Description::read(Route::Name(name));
        let write = Description::write(Route::Name(name));
        match self {
            Self::Add { .. } | Self::Set { .. } | Self::Insert { .. } => write,
            Self::RemoveAt { .. } | Self::Remove { .. } | Self::Clear => write,
            Self::InsertAll { items, .. }
            | Self::AddAll { items }
            | Self::RemoveAll { items }
            | Self::RetainAll { items } => write.carrying(Payload::Items(items.len())),
            Self::Get { .. } | Self::IndexOf { .. } | Self::LastIndexOf { .. } | Self::Slice { .. } => read,
            Self::Contains { .. } | Self::Items | Self::Size | Self::IsEmpty => read,
            Self::ContainsAll { items } => read.carrying(Payload::Items(items.len())),
        }
    }
}

impl RingOp {
    #[inline(always)]
    pub(super) fn describe<'a>(&self, name: &'a Name) -> Description<'a> {
        let read = Description::read(Route::Name(name));
        let write = Description::write(Route::Name(name));
        match self {
            Self::Add { .. } => write,
            Self::AddAll { items, .. } => write.carrying(Payload::Items(items.len())),
            Self::SetCapacity { .. } => write.admin_only(),
            Self::Read { .. } | Self::ReadMany { least: 1.., .. } => read.waiting(FOREVER),
            Self::ReadMany { least: 0, .. } | Self::Head | Self::Tail | Self::Size => read,
            Self::Capacity | Self::RemainingCapacity => read,
        }
    }
}
