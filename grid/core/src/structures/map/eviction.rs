//! The choice of entries to evict. As in Redis, each is the least used of a small sample.

use filbert_protocol::{Data, Moment, Name, Payload};

use super::{Map, Maps};
use crate::{
    memory::Eviction,
    quota::Part,
    settings::Settings,
    structures::{
        Amount,
        keyed::{Entry, Place},
    },
};

/// How many entries are compared to find one to evict.
const SAMPLE: usize = 8;

impl Maps {
    pub(in crate::structures) fn note_use(
        &mut self,
        name: &Name,
        payload: Payload<'_>,
        eviction: Eviction,
        now: Moment,
    ) {
        let Some(Map { entries, usage, last_used, .. }) = self.maps.get_mut(name) else { return };
        let note = |key: &Data| {
            *last_used = now;
            usage.note(Place::of(key.packed()), eviction, entries.len());
        };
        match payload {
            Payload::Keys(keys) => keys.iter().for_each(note),
            Payload::Entries(entries) => entries.iter().map(|(key, _)| key).for_each(note),
            payload => payload.key().into_iter().for_each(note),
        }
    }

    /// How much this partition has of a map, and when that was last used.
    pub(in crate::structures) fn part(&self, name: &Name) -> Part {
        let part = |Map { entries, last_used, .. }: &Map| Part {
            amount: Amount { entries: entries.len(), bytes: entries.size() },
            last_used: *last_used,
        };
        self.maps.get(name).map(part).unwrap_or_default()
    }

    /// The maps that may lose entries, the largest first.
    pub(in crate::structures) fn evictable(&self, settings: &Settings) -> Vec<&Name> {
        let mut maps = Vec::from_iter(self.entries().filter(|(name, _)| settings.eviction_of(name) != Eviction::None));
        maps.sort_by_key(|(_, entries)| std::cmp::Reverse(entries.size()));
        maps.into_iter().map(|(name, _)| name).collect()
    }

    /// Every entry in the order of eviction: the least used of each sample, and then the others. Neighbours make
    /// a fair sample, since their places are hashes.
    pub(in crate::structures) fn victims(&self, name: &Name, seed: u64) -> impl Iterator<Item = Entry<'_>> + use<'_> {
        self.maps.get(name).into_iter().flat_map(move |Map { entries, usage, .. }| {
            let mut unseen = entries.around(seed);
            let mut passed_over = Vec::new();
            std::iter::from_fn(move || {
                let sampled = passed_over.len();
                passed_over.extend(unseen.by_ref().take(SAMPLE));
                passed_over[sampled..].sort_by_key(|&(place, _)| std::cmp::Reverse(usage.of(place)));
                passed_over.pop().map(|(_, entry)| entry)
            })
        })
    }
}
