//! Subscriptions, and the events that they receive. Each event is one committed [`Change`] to one structure.

use serde::{Deserialize, Serialize};

use crate::{Data, MemberId, PartitionId, Structure};

/// Which events a subscriber wants.
#[derive(Clone, Debug, PartialEq)]
pub struct Subscription {
    /// The structure to follow.
    pub source: Structure,
    /// Only this key of a map.
    pub key: Option<Data>,
    /// Only entries that this predicate admits.
    pub filter: Option<Data>,
    /// The [`Change::bit`]s to pass.
    pub changes: i32,
    /// Whether events carry values, or only keys.
    pub values: bool,
    /// Only the partitions that this member leads; the subscriber asks every member.
    pub local_only: bool,
    /// What the subscriber does with the events.
    pub purpose: Purpose,
}

/// What events are for, which decides how a subscriber hears of clears and gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Our SDK's streams: each partition's part of a clear comes in its place, and so do gaps.
    Stream,
    /// A stock client's listener: one event for a whole clear, and no way to hear of a gap.
    Listener,
    /// A near cache, which is emptied at a clear or a gap.
    NearCache,
}

/// A committed change, and where it happened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Events of one partition arrive in order.
    pub partition: PartitionId,
    /// The primary that committed it.
    pub member: MemberId,
    /// What happened.
    pub change: Change,
}

/// What happened to a structure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant's line explains its fields")]
pub enum Change {
    /// A key got its first value.
    Added { key: Data, value: Data },
    /// A key got another value.
    Updated { key: Data, old: Data, value: Data },
    /// An entry was removed.
    Removed { key: Data, old: Data },
    /// An entry was removed by a call that does not ask for its value. Stock clients' listeners do not get the value.
    Deleted { key: Data, old: Data },
    /// An entry's time ran out.
    Expired { key: Data, old: Data },
    /// An entry was removed as a cache would remove it.
    Evicted { key: Data, old: Data },
    /// A partition's entries were all removed, or all that were not locked.
    Cleared { count: u32 },
    /// A clear has been through every partition.
    AllCleared { count: u32, evicted: bool },
    /// A set, queue or list gained an item.
    ItemAdded { item: Data },
    /// A set, queue or list lost an item.
    ItemRemoved { item: Data },
    /// A message was published, at this many milliseconds since 1970.
    Published { message: Data, time: u64 },
    /// A keeper's copy of a catalog has another record for this id, or none.
    Stored { id: String, record: Option<Data>, had_one: bool, content_type: Option<String> },
}

impl Subscription {
    /// Everything that happens to a structure, anywhere in the cluster.
    pub fn to(source: Structure) -> Self {
        Self { source, key: None, filter: None, changes: -1, values: true, local_only: false, purpose: Purpose::Stream }
    }

    /// Whether the subscriber wants this change.
    pub fn admits(&self, change: &Change) -> bool {
        let fits = match change {
            Change::Cleared { .. } => self.purpose != Purpose::Listener,
            Change::AllCleared { .. } => self.purpose == Purpose::Listener,
            _ => self.key.as_ref().is_none_or(|wanted| change.key().as_ref() == Some(wanted)),
        };
        fits && self.changes & change.bit() != 0
    }
}

#[expect(missing_docs, reason = "the bits are named after the changes that they select")]
impl Change {
    pub const ADDED: i32 = 1;
    pub const REMOVED: i32 = 2;
    pub const UPDATED: i32 = 4;
    pub const EVICTED: i32 = 8;
    pub const EXPIRED: i32 = 16;
    pub(crate) const ALL_EVICTED: i32 = 32;
    pub(crate) const CLEARED: i32 = 64;

    /// The bit that selects this kind of change.
    pub fn bit(&self) -> i32 {
        match self {
            Self::Added { .. } | Self::ItemAdded { .. } | Self::Published { .. } => Self::ADDED,
            Self::Removed { .. }
            | Self::Deleted { .. }
            | Self::ItemRemoved { .. }
            | Self::Stored { record: None, .. } => Self::REMOVED,
            Self::Stored { had_one: false, .. } => Self::ADDED,
            Self::Updated { .. } | Self::Stored { .. } => Self::UPDATED,
            Self::Evicted { .. } => Self::EVICTED,
            Self::Expired { .. } => Self::EXPIRED,
            Self::AllCleared { evicted: true, .. } => Self::ALL_EVICTED,
            Self::Cleared { .. } | Self::AllCleared { .. } => Self::CLEARED,
        }
    }

    /// The bytes of user data that it carries.
    pub fn size(&self) -> usize {
        let id = if let Self::Stored { id, .. } = self { id.len() } else { 0 };
        id + self.parts().into_iter().flatten().map(Data::size).sum::<usize>()
    }

    /// The key of the entry that changed.
    pub fn key(&self) -> Option<Data> {
        if let Self::Stored { id, .. } = self { Some(id.as_str().into()) } else { self.parts()[0].cloned() }
    }

    /// The key, the new value or item, and the old value, as far as it has them.
    pub fn parts(&self) -> [Option<&Data>; 3] {
        match self {
            Self::Added { key, value } => [Some(key), Some(value), None],
            Self::Updated { key, old, value } => [Some(key), Some(value), Some(old)],
            Self::Removed { key, old }
            | Self::Deleted { key, old }
            | Self::Expired { key, old }
            | Self::Evicted { key, old } => [Some(key), None, Some(old)],
            Self::ItemAdded { item } | Self::ItemRemoved { item } | Self::Published { message: item, .. } => {
                [None, Some(item), None]
            }
            Self::Stored { record, .. } => [None, record.as_ref(), None],
            Self::Cleared { .. } | Self::AllCleared { .. } => [None; 3],
        }
    }
}
