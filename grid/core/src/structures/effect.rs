use std::time::Duration;

use filbert_protocol::{Moment, Name, Structure};
use serde::{Deserialize, Serialize};

use super::{atomics, key_locks, latch, lock, map, multimap, sequence, set, tenancy, topic};
use crate::settings::persistence::{Mode, Policy};

/// A change that needs no further decision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Map(Name, map::Effect),
    MultiMap(Name, multimap::Effect),
    KeyLock(Structure, key_locks::Effect),
    Set(Name, set::Effect),
    Topic(Name, topic::Effect),
    Sequence(Structure, sequence::Effect),
    Lock(Name, lock::Effect),
    Atomic(Structure, atomics::Effect),
    Latch(Name, latch::Effect),
    Tenancy(tenancy::Effect),
    /// The name of a structure in a group may not be used again.
    Tombstone(Structure),
    /// Only an event: a clear has been through every partition.
    AllCleared {
        structure: Structure,
        count: u32,
        evicted: bool,
    },
    /// Ends a copy: how many events the structure has really given.
    EventCount(Structure, u64),
    /// Empties the partition, for a backup to be restored to it.
    Wipe,
}

impl Effect {
    /// About how many bytes it holds.
    pub fn size(&self) -> usize {
        size_of::<Self>()
            + match self {
                Self::Map(_, effect) => effect.size(),
                Self::MultiMap(_, effect) => effect.size(),
                Self::KeyLock(_, effect) => effect.key().size(),
                Self::Set(_, effect) => effect.size(),
                Self::Topic(_, effect) => effect.size(),
                Self::Sequence(_, effect) => effect.size(),
                Self::Atomic(_, effect) => atomics::size(effect),
                _ => 0,
            }
            + self.name().map_or(0, Name::len)
    }

    /// An effect of a snapshot that was taken this long ago, with that much less of its time left.
    pub fn aged(mut self, age: Duration) -> Self {
        match &mut self {
            Self::Map(_, map::Effect::Put { timers: Some(timers), .. }) => **timers = timers.left(Moment(age)),
            Self::Lock(_, lock::Effect::Hold { lease, .. })
            | Self::KeyLock(_, key_locks::Effect::Hold(.., Some(lease)))
            | Self::Tenancy(tenancy::Effect::Lease(_, lease)) => *lease = lease.saturating_sub(age),
            _ => {}
        }
        self
    }

    /// When it must reach the disk, by its name alone. See [`durability`](super::durability) for the rest.
    pub fn mode(&self, policy: &Policy) -> Mode {
        match self {
            Self::Topic(..) | Self::AllCleared { .. } | Self::EventCount(..) => Mode::None,
            Self::Wipe => policy.strongest(),
            _ => self.name().map_or(Mode::None, |name| policy.mode_of(name)),
        }
    }

    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::Map(name, _)
            | Self::MultiMap(name, _)
            | Self::Set(name, _)
            | Self::Topic(name, _)
            | Self::Lock(name, _)
            | Self::Latch(name, _) => Some(name),
            Self::KeyLock(structure, _)
            | Self::Sequence(structure, _)
            | Self::Atomic(structure, _)
            | Self::Tombstone(structure)
            | Self::AllCleared { structure, .. }
            | Self::EventCount(structure, _) => Some(&structure.name),
            Self::Tenancy(effect) => effect.name(),
            Self::Wipe => None,
        }
    }
}
