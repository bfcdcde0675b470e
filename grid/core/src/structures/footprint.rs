//! How much memory the structures take. Collections count their contents, and all else has a fixed cost for each piece.

use std::ops::Add;

use filbert_protocol::Data;

use super::Structures;

/// The cost of a structure's name, and of its place in the tables.
pub(super) const STRUCTURE: usize = 384;
/// The cost of a small row in a table, such as an event count or a deadline.
pub(super) const ROW: usize = 128;

/// What some structures take.
#[derive(Clone, Copy, Default)]
pub(super) struct Footprint {
    /// How many there are. Each costs [`STRUCTURE`].
    pub structures: usize,
    /// What their contents take besides.
    pub bytes: usize,
}

/// A quantity of data, in the two units that limits have. Only maps count entries.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Amount {
    pub entries: usize,
    pub bytes: usize,
}

/// A size with what an allocator adds to it, on average.
#[inline]
pub(super) fn allocated(bytes: usize) -> usize {
    bytes + bytes / 8
}

/// The cost of one item in a tree.
pub(super) fn of(data: &Data) -> usize {
    2 * size_of::<Data>() + allocated(data.size())
}

impl Structures {
    /// In bytes, without the indexes.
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

impl Amount {
    pub(super) const NONE: Self = Self::bytes(0);

    pub(super) const fn bytes(bytes: usize) -> Self {
        Self { entries: 0, bytes }
    }

    pub(super) fn less(self, other: Self) -> Self {
        Self { entries: self.entries.saturating_sub(other.entries), bytes: self.bytes.saturating_sub(other.bytes) }
    }

    pub(super) fn at_most(self, other: Self) -> Self {
        Self { entries: self.entries.min(other.entries), bytes: self.bytes.min(other.bytes) }
    }
}

impl Add for Amount {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { entries: self.entries + other.entries, bytes: self.bytes + other.bytes }
    }
}
