//! The whole state as effects: for another copy, for the journal, and for a backup.
//!
//! A snapshot is taken at once under the partition's lock, since it shares the large collections with the live state.
//! It is then read at leisure, in [`Parts`] of a bounded size.

use std::collections::VecDeque;

use filbert_protocol::{Moment, Name, codec};

use super::{Effect, StructureId, Structures, map};

/// A whole copy, made as it is read.
pub type Snapshot = Box<dyn Iterator<Item = Effect> + Send>;

/// The size of a part for the journal or a backup.
pub const PART_BYTES: usize = 512 << 10;

impl Structures {
    /// The effects that make an empty copy equal to this one, as it is now.
    pub fn snapshot(&self, now: Moment) -> Snapshot {
        Box::new(self.items().into_effects(now).chain(self.all_but_items(now)))
    }

    /// The rest of a snapshot, after its [`Items`](super::Items).
    pub(crate) fn all_but_items(&self, now: Moment) -> Snapshot {
        // The counts of events come last, since the other effects add to them.
        let counts = self.event_counts.clone().into_effects();
        Box::new(self.snapshot_of_each(now).chain(self.tombstone_effects()).chain(counts))
    }

    /// Like a snapshot, but no lock or permit is held, since the holders will be gone when it is restored.
    pub fn backup(&self, now: Moment) -> Snapshot {
        Box::new(self.items().into_effects(now).chain(self.backup_of_each(now)).chain(self.tombstone_effects()))
    }

    fn tombstone_effects(&self) -> impl Iterator<Item = Effect> + use<> {
        self.tombstones.clone().into_iter().map(Effect::Tombstone)
    }

    /// Whether a user has stored anything under a name that `includes` accepts. Locks and the like do not count.
    pub fn has_data(&self, includes: impl Fn(&Name) -> bool) -> bool {
        self.stored().any(|stored| *stored.name != StructureId::DIRECTORY && includes(stored.name))
    }

    /// About how many bytes are stored under the names that `includes` accepts.
    pub fn size(&self, includes: impl Fn(&Name) -> bool) -> usize {
        self.stored().filter(|stored| includes(stored.name)).map(|stored| stored.bytes).sum()
    }
}

impl Effect {
    /// About how many bytes it has once it is encoded.
    pub fn stored_size(&self) -> usize {
        if self.size() > 4096 { self.size() } else { codec::size(self) }
    }
}

/// A snapshot, cut into parts as it is read.
pub struct Parts {
    /// Effects that were read from `rest` but did not fit in the last part.
    ahead: VecDeque<Effect>,
    rest: Snapshot,
}

impl Parts {
    pub fn of(rest: Snapshot) -> Self {
        Self { ahead: VecDeque::new(), rest }
    }

    /// As many effects as fit, and at least one. A run that is too large by itself is broken up.
    pub fn next(&mut self, most_bytes: usize) -> Vec<Effect> {
        let mut part = Vec::new();
        let mut bytes = 0;
        while let Some(effect) = self.ahead.pop_front().or_else(|| self.rest.next()) {
            let size = effect.size();
            if let Effect::Map(name, map::Effect::Load(run)) = &effect
                && size > most_bytes
            {
                self.ahead.extend(map::Effect::puts(run).map(|put| Effect::Map(name.clone(), put)));
            } else if bytes > 0 && bytes + size > most_bytes {
                self.ahead.push_front(effect);
                break;
            } else {
                bytes += size;
                part.push(effect);
            }
        }
        part
    }

    /// Whether [`next`](Self::next) has given the last part.
    pub fn have_ended(&self) -> bool {
        self.ahead.is_empty()
    }
}

#[cfg(test)]
impl Structures {
    /// A snapshot with each item on its own. Equal copies may cut their runs differently.
    pub(crate) fn singly(&self, now: Moment) -> Vec<Effect> {
        let (items, sequences) = (self.items(), self.items().sequences.into_effects());
        items.iter().map(|item| item.addition(now)).chain(sequences).chain(self.all_but_items(now)).collect()
    }
}
