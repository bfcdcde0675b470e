//! A primary's latest writes, kept so that they can be sent again to a follower that missed them.

use std::collections::VecDeque;

use super::{message::Write, replies::Completion};
use crate::{cluster::Sequence, structures::Region};

#[derive(Default)]
pub(super) struct Log {
    /// Their sequences are consecutive.
    entries: VecDeque<Entry>,
    /// The sizes of all writes that have ever been pushed, and of those that have been forgotten.
    pushed: u64,
    forgotten: u64,
}

struct Entry {
    write: Write,
    /// The sizes of all writes up to this one.
    end: u64,
}

impl Log {
    pub(super) fn push(&mut self, write: Write) {
        let follows = |last: &Entry| last.write.position.sequence.next() == write.position.sequence;
        debug_assert!(self.entries.back().is_none_or(follows), "the log has a hole");
        let bytes = size_of::<Write>() + write.effects.iter().map(|effect| effect.size()).sum::<usize>();
        self.pushed += (bytes + write.completion.as_ref().map_or(0, Completion::size)) as u64;
        self.entries.push_back(Entry { write, end: self.pushed });
    }

    #[inline]
    pub(super) fn bytes(&self) -> usize {
        (self.pushed - self.forgotten) as usize
    }

    /// The size of the writes up to this one.
    pub(super) fn bytes_through(&self, sequence: Sequence) -> usize {
        self.count_through(sequence).checked_sub(1).map_or(0, |last| (self.entries[last].end - self.forgotten) as usize)
    }

    fn count_through(&self, sequence: Sequence) -> usize {
        self.entries.partition_point(|entry| entry.write.position.sequence <= sequence)
    }

    /// Whether the write after `sequence` is here.
    pub(super) fn continues(&self, sequence: Sequence) -> bool {
        self.entries.front().is_some_and(|first| first.write.position.sequence <= sequence.next())
    }

    pub(super) fn after(&self, sequence: Sequence) -> impl Iterator<Item = &Write> {
        self.entries.range(self.count_through(sequence)..).map(|entry| &entry.write)
    }

    pub(super) fn forget_through(&mut self, sequence: Sequence) {
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.write.position.sequence <= sequence) {
            self.forgotten = entry.end;
        }
        rewind(&mut self.entries);
    }

    #[inline]
    pub(super) fn first(&self) -> Option<&Write> {
        self.entries.front().map(|entry| &entry.write)
    }

    #[inline]
    pub(super) fn locate_end(&self) -> Region {
        Region::behind(&self.entries)
    }
}

/// An empty queue goes back to the start of its buffer. A short one then stays in a few lines of the cache.
#[inline]
pub(super) fn rewind<T>(queue: &mut VecDeque<T>) {
    if queue.is_empty() {
        queue.clear();
        queue.shrink_to(256);
    }
}
