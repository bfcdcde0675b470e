//! How much memory the structures take. Collections count their contents, and all else has a fixed cost for each piece.

use std::ops::Add;

use filbert_protocol::Data;

use super::Structures;

/// The cost of a structure's name, and of its place in the tables.
pub(super) const STRUCTURE: usize = 384;
/// The cost of a small row in a table, such as an event count or a deadline.
pub(super) const ROW: usize = 128;

/// What a snapshot takes for each item, besides the item and the name of its structure.
pub(super) const STORED_ITEM: usize = 12;

/// What some structures take.
#[derive(Clone, Copy, Default)]
pub(super) struct Footprint {
    /// How many there are. Each costs [`STRUCTURE`].
    pub structures: usize,
    /// What their contents take besides.
    pub bytes: usize,
}

/// A size with what an allocator adds to it, on average.
#[inline]
pub(super) fn allocated(bytes: usize) -> usize {
    bytes + bytes / 8
}

/// The cost of so many items in a tree, which have so many bytes together.
pub(super) fn of_items(count: usize, bytes: usize) -> usize {
    count * 2 * size_of::<Data>() + allocated(bytes)
}

impl Structures {
    /// In bytes.
    #[inline]
    pub fn footprint(&self) -> usize {
        self.footprint
    }

    #[inline]
    pub(super) fn update_footprint(&mut self) {
        let Footprint { structures, bytes } = self.footprint_of_all();
        self.footprint = bytes + structures * STRUCTURE + (self.event_counts.len() + self.tombstones.len()) * ROW;
    }

    /// How many structures have something here. A lock that is held counts as one, and so does a tenancy.
    #[inline]
    pub fn count(&self) -> usize {
        self.footprint_of_all().structures
    }
}

impl Add for Footprint {
    type Output = Self;

    #[inline]
    fn add(self, other: Self) -> Self {
        Self { structures: self.structures + other.structures, bytes: self.bytes + other.bytes }
    }
}
