//! The typed events of maps and collections, decoded from the protocol's [`Change`]s.

use filbert_protocol::{Change, Result};

use super::streams::foreign_event;
use crate::{Value, encoding::decode};

/// A change to a [`Map`](crate::Map) or a [`MultiMap`](crate::MultiMap).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's line explains its fields")]
pub enum MapEvent<K, V> {
    /// A key got its first value.
    Added { key: K, value: V },
    /// A key's `old` value was replaced.
    Updated { key: K, old: V, value: V },
    /// An entry was removed.
    Removed { key: K, old: V },
    /// An entry's time ran out.
    Expired { key: K, old: V },
    /// An entry was removed as a cache would remove it.
    Evicted { key: K, old: V },
    /// This many entries went in a `clear`. One comes from each partition that had any.
    Cleared { count: u32 },
}

impl<K: Value, V: Value> MapEvent<K, V> {
    pub(super) fn read(change: Change) -> Result<Self> {
        Ok(match change {
            Change::Added { key, value } => Self::Added { key: decode(&key)?, value: decode(&value)? },
            Change::Updated { key, old, value } => {
                Self::Updated { key: decode(&key)?, old: decode(&old)?, value: decode(&value)? }
            }
            Change::Removed { key, old } | Change::Deleted { key, old } => {
                Self::Removed { key: decode(&key)?, old: decode(&old)? }
            }
            Change::Expired { key, old } => Self::Expired { key: decode(&key)?, old: decode(&old)? },
            Change::Evicted { key, old } => Self::Evicted { key: decode(&key)?, old: decode(&old)? },
            Change::Cleared { count } => Self::Cleared { count },
            _ => return Err(foreign_event()),
        })
    }
}

/// A change to a [`Set`](crate::Set), a [`Queue`](crate::Queue) or a [`List`](crate::List).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ItemEvent<T> {
    /// The item was added.
    Added(T),
    /// The item was removed.
    Removed(T),
}

impl<T: Value> ItemEvent<T> {
    pub(super) fn read(change: Change) -> Result<Self> {
        match change {
            Change::ItemAdded { item } => decode(&item).map(Self::Added),
            Change::ItemRemoved { item } => decode(&item).map(Self::Removed),
            _ => Err(foreign_event()),
        }
    }
}
