//! The writes that partitions have gone on without.
//!
//! A lost partition may go on from a copy that is not the newest: an operator accepts the loss, or removes a
//! holder whose disk seemed to be gone. If that disk comes back after all, it has the only copy of some writes.
//! The cluster remembers which positions those can be, so that such a copy is not simply overwritten.
//!
//! The record errs in one direction only. It may cover a copy that has nothing of its own, and never forgets one
//! that has.

use std::collections::BTreeMap;

use filbert_protocol::PartitionId;
use serde::{Deserialize, Serialize};

use super::{ClusterState, Epoch, Position};

/// For each partition. Beyond this, the two oldest ranges are merged with all that lies between them.
const MAX_RANGES: usize = 8;

/// Each partition's ranges are in order, and do not overlap.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct GivenUp(BTreeMap<PartitionId, Vec<Range>>);

/// The positions between the copy that a partition went on from and the epoch in which it did so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Range {
    pub(super) after: Position,
    pub(super) before: Epoch,
}

impl GivenUp {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn record(&mut self, partition: PartitionId, mut new: Range) {
        let ranges = self.0.entry(partition).or_default();
        while let Some(overlapping) = ranges.pop_if(|last| new.after.epoch < last.before) {
            new = new.merged_with(overlapping);
        }
        ranges.push(new);
        if ranges.len() > MAX_RANGES {
            let oldest = ranges.remove(0);
            ranges[0] = ranges[0].merged_with(oldest);
        }
    }

    fn contains(&self, partition: PartitionId, position: Position) -> bool {
        let mut ranges = self.0.get(&partition).into_iter().flatten();
        ranges.any(|range| range.after < position && position.epoch < range.before)
    }
}

impl Range {
    fn merged_with(self, other: Self) -> Self {
        Self { after: self.after.min(other.after), before: self.before.max(other.before) }
    }
}

impl ClusterState {
    /// Whether a copy at this position has writes that the partition went on without. Only partitions that
    /// persist are tracked.
    pub fn has_given_up(&self, partition: PartitionId, position: Position) -> bool {
        self.given_up.contains(partition, position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Sequence;

    fn at(epoch: u32, sequence: u64) -> Position {
        Position { epoch: Epoch(epoch), sequence: Sequence(sequence) }
    }

    #[test]
    fn a_range_leaves_out_the_copy_that_was_kept_and_the_new_epoch() {
        let partition = PartitionId::of_text("any");
        let mut given_up = GivenUp::default();
        given_up.record(partition, Range { after: at(2, 5), before: Epoch(4) });
        given_up.record(partition, Range { after: at(4, 9), before: Epoch(5) });
        let positions = [at(1, 9), at(2, 5), at(2, 6), at(3, 1), at(4, 9), at(4, 10), at(5, 0)];
        let covered = positions.map(|position| given_up.contains(partition, position));
        assert_eq!(covered, [false, false, true, true, false, true, false]);

        given_up.record(partition, Range { after: at(2, 7), before: Epoch(6) });
        assert_eq!(given_up.0[&partition], [Range { after: at(2, 5), before: Epoch(6) }]);
    }

    #[test]
    fn many_ranges_are_merged_and_none_is_forgotten() {
        let partition = PartitionId::of_text("any");
        let mut given_up = GivenUp::default();
        for epoch in 1..=100 {
            given_up.record(partition, Range { after: at(epoch, 5), before: Epoch(epoch + 1) });
        }
        assert_eq!(given_up.0[&partition].len(), MAX_RANGES);
        assert!((1..=100).all(|epoch| given_up.contains(partition, at(epoch, 6))));
        assert!(!given_up.contains(partition, at(100, 5)));
    }
}
