//! A map's own limits, and the choice of entries to evict.
//!
//! Each partition enforces an equal share of a limit, so no write has to ask the others. As in Redis, the entry to evict is
//! the least used of a small sample.

use filbert_protocol::{Data, MapOp, Name, PartitionId};

use super::{Map, Maps};
use crate::{
    memory::Eviction,
    settings::Settings,
    structures::{
        Amount,
        keyed::{Entry, Place},
    },
};

/// How many entries are compared to find one to evict.
const SAMPLE: usize = 8;

impl Settings {
    #[inline]
    pub(in crate::structures) fn limits_maps(&self) -> bool {
        self.max_entries.may_differ_from(0) || self.max_bytes.may_differ_from(0)
    }

    /// What one partition may hold of a map.
    fn share_of(&self, name: &str) -> Amount {
        let share = |all: u64| if all == 0 { usize::MAX } else { all.div_ceil(PartitionId::COUNT as u64) as usize };
        Amount { entries: share(self.max_entries.of(name).into()), bytes: share(self.max_bytes.of(name)) }
    }
}

impl Maps {
    pub(in crate::structures) fn note_use(&mut self, name: &Name, op: &MapOp, eviction: Eviction) {
        let Some(Map { entries, usage, .. }) = self.maps.get_mut(name) else { return };
        let note = |key: &Data| usage.note(Place::of(key.packed()), eviction, entries.len());
        match op {
            MapOp::GetAll { keys } => keys.iter().for_each(note),
            MapOp::PutAll { entries } => entries.iter().map(|(key, _)| key).for_each(note),
            op => op.key().into_iter().for_each(note),
        }
    }

    /// By how much the map would be past its own limits after this growth. A map may always have one entry.
    pub(in crate::structures) fn excess(&self, name: &Name, growth: Amount, settings: &Settings) -> Amount {
        let now = self.get(name).map_or(Amount::NONE, |map| Amount { entries: map.len(), bytes: map.size() });
        Some(now + growth).filter(|then| then.entries > 1).unwrap_or_default().less(settings.share_of(name))
    }

    pub(in crate::structures) fn len_of(&self, name: &Name) -> usize {
        self.get(name).map_or(0, |map| map.len())
    }

    /// The maps that may lose entries, the largest first.
    pub(in crate::structures) fn evictable(&self, settings: &Settings) -> Vec<&Name> {
        let mut maps = Vec::from_iter(self.entries().filter(|(name, _)| settings.eviction.of(name) != Eviction::None));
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
