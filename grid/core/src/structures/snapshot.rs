//! The whole state as effects: for another copy, for the journal, and for a backup.

use std::collections::VecDeque;

use filbert_protocol::{Kind, Moment, Name, Structure};

use super::{Effect, Structures, map};

/// A whole copy, made as it is read.
pub type Snapshot = Box<dyn Iterator<Item = Effect> + Send>;

/// Of a part for the journal or a backup.
pub const PART_BYTES: usize = 512 << 10;

impl Structures {
    /// The effects that make an empty copy equal to this one, as it is now.
    pub fn snapshot(&self, now: Moment) -> Snapshot {
        Box::new(self.items().into_effects(now).chain(self.all_but_items(now)))
    }

    /// Counts of events come last, since the other effects add to them.
    pub(crate) fn all_but_items(&self, now: Moment) -> Snapshot {
        let mut holds = Vec::from_iter(self.locks.snapshot(now).map(|(name, effect)| Effect::Lock(name, effect)));
        holds.extend(self.key_locks.snapshot(now).map(|(of, effect)| Effect::KeyLock(of, effect)));
        holds.extend(self.tenancies.snapshot(now).into_iter().map(Effect::Tenancy));
        let counts = self.event_counts.clone().into_iter().map(|(source, count)| Effect::EventCount(source, count));
        Box::new(self.wholes().chain(holds).chain(counts))
    }

    /// Like a snapshot, but nothing is held, since the holders will be gone when it is restored.
    pub fn backup(&self, now: Moment) -> Snapshot {
        let semaphores = Vec::from_iter(self.tenancies.unheld().map(Effect::Tenancy));
        Box::new(self.items().into_effects(now).chain(self.wholes()).chain(semaphores))
    }

    fn wholes(&self) -> impl Iterator<Item = Effect> + use<> {
        // These are small, and are copied at once.
        let mut small = Vec::from_iter(self.atomics.snapshot().map(|(of, effect)| Effect::Atomic(of, effect)));
        small.extend(self.latches.snapshot().map(|(name, effect)| Effect::Latch(name, effect)));
        small.extend(self.tombstones.iter().cloned().map(Effect::Tombstone));
        self.sequences.snapshot().map(|(of, effect)| Effect::Sequence(of, effect)).chain(small)
    }

    /// Whether a user has stored anything under one of these names. Locks and the like end with their holders.
    pub fn has_data(&self, counts: impl Fn(&Name) -> bool) -> bool {
        self.size(|name| *name != Structure::DIRECTORY && counts(name)) > 0
            || self.atomics.structures().any(|atomic| atomic.kind != Kind::IdGenerator && counts(&atomic.name))
    }

    /// About how many bytes the collections with these names have.
    pub fn size(&self, counts: impl Fn(&Name) -> bool) -> usize {
        let keyed = self.maps.entries().chain(self.sets.entries()).filter(|(name, _)| counts(name));
        let multimaps = self
            .multimaps
            .pairs
            .iter()
            .map(|(name, pairs)| (name, estimate(pairs.iter().map(|(key, value)| key.size() + value.size()))));
        let others = multimaps.chain(self.sequences.sizes()).filter(|(name, _)| counts(name));
        keyed.map(|(_, entries)| entries.size()).chain(others.map(|(_, size)| size)).sum()
    }
}

/// A snapshot, cut into parts as it is read.
pub struct Parts {
    /// What comes before the rest.
    ahead: VecDeque<Effect>,
    rest: Snapshot,
}

impl Parts {
    pub fn of(rest: Snapshot) -> Self {
        Self { ahead: VecDeque::new(), rest }
    }

    /// As many effects as fit, and at least one. A run that is too large by itself is broken up.
    pub fn next(&mut self, most_bytes: usize) -> Vec<Effect> {
        let (mut part, mut bytes) = (Vec::new(), 0);
        while let Some(effect) = self.ahead.pop_front().or_else(|| self.rest.next()) {
            match &effect {
                Effect::Map(name, map::Effect::Load(run)) if effect.size() > most_bytes => {
                    self.ahead.extend(map::Effect::puts(run).map(|put| Effect::Map(name.clone(), put)));
                }
                _ if bytes > 0 && bytes + effect.size() > most_bytes => {
                    self.ahead.push_front(effect);
                    break;
                }
                _ => {
                    bytes += effect.size();
                    part.push(effect);
                }
            }
        }
        part
    }

    /// Whether [`next`](Self::next) has given the last.
    pub fn have_ended(&self) -> bool {
        self.ahead.is_empty()
    }
}

/// The sum of some sizes, judged by the first few.
pub(super) fn estimate(sizes: impl ExactSizeIterator<Item = usize>) -> usize {
    let (count, sampled) = (sizes.len(), sizes.len().clamp(1, 8));
    sizes.take(sampled).sum::<usize>() * count / sampled
}

#[cfg(test)]
impl Structures {
    /// A snapshot with each item on its own. Equal copies may cut their runs differently.
    pub(crate) fn singly(&self, now: Moment) -> Vec<Effect> {
        self.items().iter().map(|item| item.addition(now)).chain(self.all_but_items(now)).collect()
    }
}
