//! The comparisons of many partitions with another store, made in step so that they share their round trips. It is a
//! plain state machine.

use std::collections::VecDeque;

use filbert_core::reconcile::{Comparison, Difference, IdHash, Prefix, Request, Sketch, Step, report::Slice};
use filbert_protocol::PartitionId;

use crate::message::Position;

/// About how many entries one part of a report covers, on the side that has more.
const ENTRIES_PER_PART: usize = 8192;

/// A sketch for each partition.
pub(crate) trait Sketches {
    fn sketch(&self, partition: PartitionId) -> &Sketch;
}

pub(crate) struct Comparisons {
    open: Vec<OpenComparison>,
    unreported: VecDeque<UnreportedSlice>,
}

/// A partition whose comparison needs more of the other side's cells.
struct OpenComparison {
    partition: PartitionId,
    comparison: Comparison,
    request: Request,
}

/// A slice of a partition whose difference is too large for its sketch.
struct UnreportedSlice {
    partition: PartitionId,
    slice: Slice,
    estimated_entries: usize,
}

impl Comparisons {
    pub(crate) fn begin(partitions: impl Iterator<Item = PartitionId>, ours: &dyn Sketches) -> Self {
        let begin = |partition| {
            let (comparison, request) = Comparison::begin(ours.sketch(partition));
            OpenComparison { partition, comparison, request }
        };
        Self { open: partitions.map(begin).collect(), unreported: VecDeque::new() }
    }

    pub(crate) fn are_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub(crate) fn requests(&self) -> Vec<(PartitionId, Request)> {
        self.open.iter().map(|open| (open.partition, open.request)).collect()
    }

    /// Takes in the answers to the requests, and returns the differences that they show. `None` if they do not fit.
    pub(crate) fn advance(
        &mut self,
        prefixes: Vec<Prefix>,
        ours: &dyn Sketches,
    ) -> Option<Vec<(PartitionId, Difference)>> {
        if prefixes.len() != self.open.len() {
            return None;
        }
        let mut found = Vec::new();
        for (mut asked, prefix) in std::mem::take(&mut self.open).into_iter().zip(prefixes) {
            match asked.comparison.advance(ours.sketch(asked.partition), prefix) {
                Step::Ask(request) => self.open.push(OpenComparison { request, ..asked }),
                Step::Found(difference) => found.push((asked.partition, difference)),
                Step::TooLarge(entries) => self.unreported.extend(slices(asked.partition, entries)),
            }
        }
        self.unreported.make_contiguous().sort_by_key(UnreportedSlice::start);
        Some(found)
    }

    /// All below this has been compared. `None` if everything has.
    pub(crate) fn frontier(&self) -> Option<Position> {
        let open = self.open.iter().map(|open| Position { partition: open.partition, hash: IdHash(0) });
        open.chain(self.unreported.front().map(UnreportedSlice::start)).min()
    }

    pub(crate) fn need_a_report(&self) -> bool {
        !self.unreported.is_empty()
    }

    /// The slices for the next part of the report, and whether that is the last part.
    pub(crate) fn next_part(&self) -> (Vec<(PartitionId, Slice)>, bool) {
        let mut part = Vec::new();
        let mut entries = 0;
        for &UnreportedSlice { partition, slice, estimated_entries } in &self.unreported {
            entries += estimated_entries;
            if entries > ENTRIES_PER_PART && !part.is_empty() {
                return (part, false);
            }
            part.push((partition, slice));
        }
        (part, true)
    }

    pub(crate) fn note_reported(&mut self, slices: usize) {
        self.unreported.drain(..slices);
    }
}

impl UnreportedSlice {
    fn start(&self) -> Position {
        Position { partition: self.partition, hash: self.slice.first }
    }
}

fn slices(partition: PartitionId, entries: usize) -> impl Iterator<Item = UnreportedSlice> {
    // The other side says how many entries it has, and no partition has as many as this limit allows for.
    let count = entries.div_ceil(ENTRIES_PER_PART).clamp(1, 1024);
    Slice::cut(count).map(move |slice| UnreportedSlice { partition, slice, estimated_entries: entries / count })
}
