//! How recently or how often a map's keys were used, roughly.
//!
//! Like an index it is the primary's own, so a read stays a read, and a map that never evicts pays nothing.
//! A key shares its cell with others, which can only make it seem more used than it is.

use crate::{memory::Eviction, structures::keyed::Place};

const CELLS_PER_ENTRY: usize = 4;

#[derive(Default)]
pub(super) struct Usage {
    /// By place, a power of two of them.
    cells: Vec<u8>,
    uses_since_ageing: usize,
}

impl Usage {
    /// The entry with the least goes first.
    pub(super) fn of(&self, place: Place) -> u8 {
        self.cells.get(self.cell_of(place)).copied().unwrap_or(0)
    }

    pub(super) fn note(&mut self, place: Place, eviction: Eviction, entries: usize) {
        let wanted = (entries.max(16) * CELLS_PER_ENTRY).next_power_of_two();
        if !(wanted..=wanted * 4).contains(&self.cells.len()) {
            let old = |cell: usize| self.cells.get(cell * self.cells.len() / wanted).copied().unwrap_or(0);
            self.cells = (0..wanted).map(old).collect();
        }
        let cell = self.cell_of(place);
        self.uses_since_ageing += 1;
        if eviction == Eviction::Lfu {
            self.cells[cell] = self.cells[cell].saturating_add(1);
            self.age_every(entries.max(16) * 10, |count| count / 2);
        } else {
            self.cells[cell] = u8::MAX;
            self.age_every(entries / 16, |recency| recency.saturating_sub(1));
        }
    }

    fn age_every(&mut self, uses: usize, age: impl Fn(u8) -> u8) {
        if self.uses_since_ageing > uses {
            self.uses_since_ageing = 0;
            self.cells.iter_mut().for_each(|cell| *cell = age(*cell));
        }
    }

    fn cell_of(&self, Place(place): Place) -> usize {
        (u64::from(place) * self.cells.len() as u64 / (u64::from(Place::LAST.0) + 1)) as usize
    }
}
