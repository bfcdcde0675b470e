//! How much memory the structures take. Collections count their contents, and the rest is reckoned by the piece.

use filbert_protocol::Data;

use super::Structures;

/// For a structure's name, and its place in the tables.
pub(super) const STRUCTURE: usize = 384;
/// For an event count, a deadline or the like.
pub(super) const NOTE: usize = 128;

/// With what an allocator adds to it, on average.
#[inline]
pub(super) fn allocated(bytes: usize) -> usize {
    bytes + bytes / 8
}

/// For one item of a tree.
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
    pub(super) fn reckon_footprint(&mut self) {
        let contents = self.maps.bytes() + self.sets.bytes + self.multimaps.bytes + self.sequences.bytes;
        let notes = self.event_counts.len() + self.tombstones.len();
        self.footprint = contents + self.atomics.bytes + self.key_locks.bytes + self.count() * STRUCTURE + notes * NOTE;
    }

    /// How many structures have something here. A lock that is held counts as one, and so does a tenancy.
    #[inline]
    pub fn count(&self) -> usize {
        let collections = self.maps.count() + self.sets.count() + self.multimaps.count() + self.sequences.count();
        collections + self.atomics.count() + self.latches.count() + self.locks.count() + self.tenancies.count()
    }
}
