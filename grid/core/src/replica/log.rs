//! A primary's latest writes, kept so that they can be sent again to a follower that missed them.

use std::collections::VecDeque;

use super::{message::Write, replies::Completion};
use crate::{cluster::Sequence, structures::Region};

#[derive(Default)]
pub(super) struct Log {
    /// Their sequences are consecutive.
    entries: VecDeque<Entry>,
    bytes: usize,
}

struct Entry {
    write: Write,
    bytes: usize,
}

impl Log {
    pub(super) fn push(&mut self, write: Write) {
        let follows = |last: &Entry| last.write.position.sequence.next() == write.position.sequence;
        debug_assert!(self.entries.back().is_none_or(follows), "the log has a hole");
        let bytes = size_of::<Write>() + write.effects.iter().map(|effect| effect.size()).sum::<usize>();
        let bytes = bytes + write.completion.as_ref().map_or(0, Completion::size);
        self.bytes += bytes;
        self.entries.push_back(Entry { write, bytes });
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the write after `sequence` is here.
    pub(super) fn continues(&self, sequence: Sequence) -> bool {
        self.entries.front().is_some_and(|first| first.write.position.sequence <= sequence.next())
    }

    pub(super) fn after(&self, sequence: Sequence) -> impl Iterator<Item = &Write> {
        self.entries.iter().map(|entry| &entry.write).skip_while(move |write| write.position.sequence <= sequence)
    }

    pub(super) fn forget_through(&mut self, sequence: Sequence) {
        while let Some(entry) = self.entries.pop_front_if(|entry| entry.write.position.sequence <= sequence) {
            self.bytes -= entry.bytes;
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
    }
}
