//! A map's own limits, and which of its entries go to make room.

use std::ops::Add;

use filbert_protocol::{Data, MapOp, Name, PartitionId};

use super::{Effect, Map, Maps};
use crate::{
    memory::Eviction,
    settings::Settings,
    structures::keyed::{Entry, Place},
};

/// Of this many entries, the least used goes.
const SAMPLE: usize = 8;

/// Some of a map.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::structures) struct Amount {
    pub entries: usize,
    pub bytes: usize,
}

impl Amount {
    pub(in crate::structures) const NONE: Self = Self { entries: 0, bytes: 0 };

    pub(in crate::structures) fn less(self, other: Self) -> Self {
        Self { entries: self.entries.saturating_sub(other.entries), bytes: self.bytes.saturating_sub(other.bytes) }
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { entries: self.entries + other.entries, bytes: self.bytes + other.bytes }
    }
}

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

    /// How much larger the effect would make the map.
    pub(in crate::structures) fn growth(&self, name: &Name, effect: &Effect) -> Amount {
        match effect {
            Effect::Put { key, value, .. } => {
                let old = self.get(name).and_then(|map| map.get(key)).map(Entry::size);
                Amount {
                    entries: old.is_none().into(),
                    bytes: Entry::size_for(key, value).saturating_sub(old.unwrap_or(0)),
                }
            }
            Effect::Load(run) => Amount { entries: run.entries().count(), bytes: run.size() },
            _ => Amount::NONE,
        }
    }

    /// By how much the map would then be past its own limits. It may always have one entry.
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

    /// Every entry in the order of going: the least used of each sample, and then the others. Neighbours make
    /// a fair sample, since their places are hashes.
    pub(in crate::structures) fn victims(&self, name: &Name, dice: u64) -> impl Iterator<Item = Entry<'_>> + use<'_> {
        self.maps.get(name).into_iter().flat_map(move |Map { entries, usage, .. }| {
            let (mut unseen, mut passed_over) = (entries.around(dice), Vec::new());
            std::iter::from_fn(move || {
                let sampled = passed_over.len();
                passed_over.extend(unseen.by_ref().take(SAMPLE));
                passed_over[sampled..].sort_by_key(|&(place, _)| std::cmp::Reverse(usage.of(place)));
                passed_over.pop().map(|(_, entry)| entry)
            })
        })
    }
}
