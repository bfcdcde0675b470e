//! The part of the state in which two copies can be compared piece by piece.
//!
//! The entries of maps and the items of sets and multimaps have no order, and each can be added or
//! removed alone. The items of sequences are compared in [blocks](super::SequenceItems). All else is small, and is copied whole.

use filbert_protocol::{Data, Moment, Name, Packed};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    Effect, SequenceItems, Structure, Structures,
    keyed::{Entry, Keyed},
    map,
    multimap::{self, MultiMap, MultiMaps},
    set,
};

/// The items as they were at one moment. They share memory with the live state, so taking them costs little.
pub struct Items {
    maps: Vec<(Name, Keyed)>,
    sets: Vec<(Name, Keyed)>,
    multimaps: MultiMaps,
    /// [`iter`](Self::iter) leaves these out.
    pub sequences: SequenceItems,
}

/// An entry of a map, an item of a set, or a pair of a multimap.
#[derive(Clone, Copy)]
pub struct Item<'a> {
    name: &'a Name,
    content: Content<'a>,
}

#[derive(Clone, Copy)]
enum Content<'a> {
    Map(Entry<'a>),
    Set(Entry<'a>),
    MultiMap(&'a Data, &'a Data),
}

impl Structures {
    pub fn items(&self) -> Items {
        let share = |(name, entries): (&Name, &Keyed)| (name.clone(), entries.clone());
        let maps = self.maps.entries().map(share).collect();
        let sets = self.sets.entries().map(share).collect();
        Items { maps, sets, multimaps: self.multimaps.clone(), sequences: self.sequences.items() }
    }

    pub fn has_timers(&self) -> bool {
        self.maps.next_deadline().is_some()
    }

    /// Moves the entries' timers from a clock that reads `then` to one that reads `now`.
    pub(crate) fn move_timers(&mut self, then: Moment, now: Moment) {
        for item in self.items().iter().filter(|item| item.has_timers()) {
            self.apply(&item.addition(then), now, None);
        }
    }

    /// A copy that has only the items, less those that these effects remove. It has a sequence only if they name it.
    pub(crate) fn items_less(&self, removals: &[Effect]) -> Self {
        let mut kept = Self {
            maps: self.maps.share(),
            sets: self.sets.clone(),
            multimaps: self.multimaps.clone(),
            sequences: self.sequences.share(removals),
            ..Self::default()
        };
        removals.iter().for_each(|removal| kept.apply(removal, Moment::default(), None));
        kept.event_counts = Default::default();
        kept.update_footprint();
        kept
    }
}

impl Items {
    pub fn iter(&self) -> impl Iterator<Item = Item<'_>> {
        let maps = self
            .maps
            .iter()
            .flat_map(|(name, map)| map.iter().map(|entry| Item { name, content: Content::Map(entry) }));
        let sets = self
            .sets
            .iter()
            .flat_map(|(name, set)| set.iter().map(|entry| Item { name, content: Content::Set(entry) }));
        let pairs = (self.multimaps.all.iter()).flat_map(|(name, MultiMap { pairs, .. })| {
            pairs.iter().map(|(key, value)| Item { name, content: Content::MultiMap(key, value) })
        });
        maps.chain(sets).chain(pairs)
    }

    /// The effects that add all the items, in runs where possible. `now` is when the items were taken.
    pub fn into_effects(self, now: Moment) -> impl Iterator<Item = Effect> + Send {
        let maps = self.maps.into_iter().flat_map(move |(name, entries)| {
            let effects = entries.snapshot_in_runs(move |entry| map::Effect::copy_of(entry, now), map::Effect::Load);
            effects.map(move |effect| Effect::Map(name.clone(), effect))
        });
        let sets = (self.sets.into_iter()).flat_map(move |(name, set)| {
            set.snapshot(move |entry| Item { name: &name, content: Content::Set(entry) }.addition(now))
        });
        let pairs = self.multimaps.all.into_iter().flat_map(move |(name, MultiMap { pairs, .. })| {
            pairs
                .into_iter()
                .map(move |(key, value)| Item { name: &name, content: Content::MultiMap(&key, &value) }.addition(now))
        });
        maps.chain(sets).chain(pairs).chain(self.sequences.into_effects())
    }
}

impl Item<'_> {
    /// A hash that is the same on two copies if their items are. The seed must be a secret, or a client could choose
    /// values that collide.
    pub fn digest(self, seed: u64) -> [u8; 32] {
        let hash = |packed: Packed<'_>, seed: u64| xxh3_64_with_seed(packed.body, seed ^ u64::from(packed.header));
        let (kind, key, value, version, timers) = match self.content {
            Content::Map(entry) => (0, entry.row().key, entry.row().value, entry.version(), entry.timers()),
            Content::Set(entry) => (1, entry.row().key, entry.row().value, 0, None),
            Content::MultiMap(key, value) => (2, key.packed(), value.packed(), 0, None),
        };
        let key = hash(key, xxh3_64_with_seed(self.name.as_bytes(), seed));
        let timers = timers.map(|timers| timers.token().0);
        let words = [key, hash(value, key), kind << 32 | u64::from(version), timers.unwrap_or(0)].map(u64::to_le_bytes);
        std::array::from_fn(|at| words[at / 8][at % 8])
    }

    pub fn has_timers(self) -> bool {
        matches!(self.content, Content::Map(entry) if entry.timers().is_some())
    }

    pub(crate) fn addition(self, now: Moment) -> Effect {
        match (self.name.clone(), self.content) {
            (name, Content::Map(entry)) => Effect::Map(name, map::Effect::copy_of(entry, now)),
            (name, Content::Set(entry)) => Effect::Set(name, set::Effect::Add(entry.key())),
            (name, Content::MultiMap(key, value)) => {
                Effect::MultiMap(name, multimap::Effect::Put(key.clone(), value.clone()))
            }
        }
    }

    pub(crate) fn removal(self) -> Effect {
        match (self.name.clone(), self.content) {
            (name, Content::Map(entry)) => {
                Effect::Map(name, map::Effect::Remove { key: entry.key(), cause: map::Cause::Removed })
            }
            (name, Content::Set(entry)) => Effect::Set(name, set::Effect::Remove(entry.key())),
            (name, Content::MultiMap(key, value)) => {
                Effect::MultiMap(name, multimap::Effect::Remove(key.clone(), value.clone()))
            }
        }
    }
}
