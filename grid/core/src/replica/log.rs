use std::collections::VecDeque;

use super::message::Write;
use crate::cluster::Sequence;

/// A primary's latest writes, kept until no follower can need them again.
#[derive(Default)]
pub(super) struct Log {
    /// With consecutive sequences, each beside its size.
    writes: VecDeque<(Write, usize)>,
    bytes: usize,
}

impl Log {
    pub(super) fn push(&mut self, write: Write) {
        let size = size_of::<Write>() + write.effects.iter().map(|effect| effect.size()).sum::<usize>();
        self.bytes += size;
        self.writes.push_back((write, size));
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the write after `sequence` is here.
    pub(super) fn continues(&self, sequence: Sequence) -> bool {
        self.writes.front().is_some_and(|(first, _)| first.position.sequence <= sequence.next())
    }

    pub(super) fn after(&self, sequence: Sequence) -> impl Iterator<Item = &Write> {
        self.writes.iter().map(|(write, _)| write).skip_while(move |write| write.position.sequence <= sequence)
    }

    pub(super) fn forget_through(&mut self, sequence: Sequence) {
        while let Some((_, size)) = self.writes.pop_front_if(|(write, _)| write.position.sequence <= sequence) {
            self.bytes -= size;
        }
    }
}
