use serde::{Deserialize, Serialize};

use crate::{Data, MemberId, Name, PartitionId};

/// A structure that gives events.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Source {
    /// Which kind of structure.
    pub kind: SourceKind,
    /// Its name.
    pub name: Name,
}

/// The kinds of structure that give events.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[expect(missing_docs, reason = "named after the structures")]
pub enum SourceKind {
    Map,
    Set,
    Topic,
    Catalog,
}

/// Which events a subscriber wants.
#[derive(Clone, Debug, PartialEq)]
pub struct Subscription {
    /// The structure to follow.
    pub source: Source,
    /// Only this key of a map.
    pub key: Option<Data>,
    /// The [`Change::bit`]s to pass.
    pub changes: i32,
    /// Whether events carry values, or only keys.
    pub values: bool,
    /// Only the partitions that this member leads; the subscriber asks every member.
    pub local_only: bool,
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
    /// An entry's time ran out.
    Expired { key: Data, old: Data },
    /// A partition's entries were all removed.
    Cleared { count: u32 },
    /// A set gained an item.
    ItemAdded { item: Data },
    /// A set lost an item.
    ItemRemoved { item: Data },
    /// A message was published, at this many milliseconds since 1970.
    Published { message: Data, time: u64 },
    /// A keeper's copy of a catalog has another record for this id, or none.
    Stored { id: String, record: Option<Data> },
}

impl Subscription {
    /// Everything that happens to a structure, anywhere in the cluster.
    pub fn to(source: Source) -> Self {
        Self { source, key: None, changes: -1, values: true, local_only: false }
    }

    /// Whether the subscriber wants this change.
    pub fn admits(&self, change: &Change) -> bool {
        let other_key = self.key.as_ref().zip(change.key()).is_some_and(|(wanted, key)| wanted != key);
        self.changes & change.bit() != 0 && !other_key
    }
}

impl Change {
    pub(crate) const ADDED: i32 = 1;
    pub(crate) const REMOVED: i32 = 2;
    pub(crate) const UPDATED: i32 = 4;
    pub(crate) const EXPIRED: i32 = 16;
    pub(crate) const CLEARED: i32 = 64;

    /// The bit that selects this kind of change.
    pub fn bit(&self) -> i32 {
        match self {
            Self::Added { .. } | Self::ItemAdded { .. } | Self::Published { .. } => Self::ADDED,
            Self::Removed { .. } | Self::ItemRemoved { .. } => Self::REMOVED,
            Self::Updated { .. } | Self::Stored { .. } => Self::UPDATED,
            Self::Expired { .. } => Self::EXPIRED,
            Self::Cleared { .. } => Self::CLEARED,
        }
    }

    /// The bytes of user data that it carries.
    pub fn size(&self) -> usize {
        match self {
            Self::Updated { key, old, value } => key.size() + old.size() + value.size(),
            Self::Added { key, value } | Self::Removed { key, old: value } | Self::Expired { key, old: value } => {
                key.size() + value.size()
            }
            Self::ItemAdded { item } | Self::ItemRemoved { item } | Self::Published { message: item, .. } => {
                item.size()
            }
            Self::Stored { id, record } => id.len() + record.as_ref().map_or(0, Data::size),
            Self::Cleared { .. } => 0,
        }
    }

    pub(crate) fn key(&self) -> Option<&Data> {
        match self {
            Self::Added { key, .. }
            | Self::Updated { key, .. }
            | Self::Removed { key, .. }
            | Self::Expired { key, .. } => Some(key),
            _ => None,
        }
    }
}
