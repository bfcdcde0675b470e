//! How recently or how often a map's keys were used.
//!
//! Like an index, this table is the primary's own, so a read stays a read, and a map that never evicts pays nothing. It
//! is a set-associative cache: a key has a cell in one bucket or counts as unused, and a new key takes the cell of the
//! least used one there. Keys never share a cell, since a key that shared with a hot one could never be evicted.

use crate::{memory::Eviction, structures::keyed::Place};

const TAG_BITS: u32 = 24;

#[derive(Default)]
pub(super) struct Usage {
    /// Chosen by the high bits of a tag. Their number is a power of two.
    buckets: Vec<[Cell; 4]>,
    uses_since_ageing: usize,
}

#[derive(Clone, Copy, Default)]
struct Cell {
    tag: Tag,
    /// Zero in a free cell.
    used: u8,
}

/// The high bits of a place, big-endian.
type Tag = [u8; 3];

impl Usage {
    /// How much a key is used. The entry with the lowest score is evicted first.
    pub(super) fn of(&self, place: Place) -> u8 {
        let tag = tag_of(place);
        self.buckets.get(self.bucket_of(tag)).into_iter().flatten().find(|it| it.tag == tag).map_or(0, |it| it.used)
    }

    pub(super) fn note(&mut self, place: Place, eviction: Eviction, entries: usize) {
        let wanted = (entries.max(16) * 3 / 8).next_power_of_two();
        if !(wanted..=wanted * 4).contains(&self.buckets.len()) {
            let old = std::mem::replace(&mut self.buckets, vec![Default::default(); wanted]);
            old.into_iter().flatten().filter(|it| it.used > 0).for_each(|it| *self.cell(it.tag) = it);
        }
        self.uses_since_ageing += 1;
        let used = &mut self.cell(tag_of(place)).used;
        if eviction == Eviction::Lfu {
            *used = used.saturating_add(1);
            self.age_every(entries.max(16) * 10, |count| count / 2);
        } else {
            *used = u8::MAX;
            self.age_every(entries / 16, |recency| recency.saturating_sub(1));
        }
    }

    fn cell(&mut self, tag: Tag) -> &mut Cell {
        let bucket = self.bucket_of(tag);
        let cells = self.buckets[bucket].iter_mut();
        let cell = cells.min_by_key(|it| (it.tag != tag, it.used)).expect("a bucket has cells");
        if cell.tag != tag {
            *cell = Cell { tag, used: 0 };
        }
        cell
    }

    fn age_every(&mut self, uses: usize, age: impl Fn(u8) -> u8) {
        if self.uses_since_ageing > uses {
            self.uses_since_ageing = 0;
            self.buckets.iter_mut().flatten().for_each(|cell| cell.used = age(cell.used));
        }
    }

    fn bucket_of(&self, [a, b, c]: Tag) -> usize {
        ((u64::from(u32::from_be_bytes([0, a, b, c])) * self.buckets.len() as u64) >> TAG_BITS) as usize
    }
}

fn tag_of(Place(place): Place) -> Tag {
    let [a, b, c, _] = (place << Place::LAST.0.leading_zeros()).to_be_bytes();
    [a, b, c]
}
