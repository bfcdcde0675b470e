//! Finds the events of one structure that did not arrive, by their numbers and by the primaries' watermarks.

use std::collections::BTreeMap;

use filbert_core::replica::Watermark;
use filbert_protocol::{PartitionId, Structure};

/// For each partition, the last event that the subscribers have been told of, either as an event or as part of a gap.
#[derive(Default)]
pub(super) struct GapDetector(BTreeMap<PartitionId, Watermark>);

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Arrival {
    /// An event that is not new came late, and was already reported as a gap.
    pub(super) is_new: bool,
    pub(super) after_gap: bool,
}

impl GapDetector {
    pub(super) fn on_event(&mut self, partition: PartitionId, mark: Watermark) -> Arrival {
        let previous = Watermark { count: mark.count.saturating_sub(1), ..mark };
        let told = self.0.entry(partition).or_insert(previous);
        let arrival = Arrival { is_new: mark > *told, after_gap: previous > *told };
        *told = mark.max(*told);
        arrival
    }

    /// Takes a primary's word that all events up to `mark` were sent, and says whether any failed to come.
    pub(super) fn on_watermark(&mut self, source: &Structure, partition: PartitionId, mark: Watermark) -> bool {
        if !spans(source, partition) {
            return false;
        }
        let told = self.0.entry(partition).or_insert(mark);
        std::mem::replace(told, mark.max(*told)) < mark
    }

    /// Whether there is a starting point in every partition.
    pub(super) fn has_begun(&self, source: &Structure) -> bool {
        self.0.len() >= if source.kind.is_spread() { PartitionId::COUNT } else { 1 }
    }
}

/// Whether the structure has any part in this partition.
pub(super) fn spans(source: &Structure, partition: PartitionId) -> bool {
    source.kind.is_spread() || PartitionId::of_name(&source.name) == partition
}

#[cfg(test)]
mod tests {
    use filbert_core::{cluster::Epoch, replica::EventOrigin};
    use filbert_protocol::Kind;

    use super::*;

    #[test]
    fn a_skip_a_mark_ahead_and_a_new_origin_are_gaps() {
        let source = Structure { kind: Kind::Topic, name: "t".into() };
        let (mut gaps, partition) = (GapDetector::default(), PartitionId::of_name("t"));
        let mark = |epoch, count| Watermark { origin: EventOrigin { generation: 0, epoch: Epoch(epoch) }, count };
        assert!(!gaps.on_watermark(&source, partition, mark(1, 4)) && gaps.has_begun(&source));
        assert_eq!(gaps.on_event(partition, mark(1, 5)), Arrival { is_new: true, after_gap: false });
        assert_eq!(gaps.on_event(partition, mark(1, 7)), Arrival { is_new: true, after_gap: true });
        assert_eq!(gaps.on_event(partition, mark(1, 6)), Arrival { is_new: false, after_gap: false });
        assert!(!gaps.on_watermark(&source, partition, mark(1, 6)));
        assert!(gaps.on_watermark(&source, partition, mark(1, 8)));
        assert!(gaps.on_watermark(&source, partition, mark(2, 0)));
        // A recovered cluster knows nothing of that second origin.
        let recovered = Watermark { origin: EventOrigin { generation: 1, epoch: Epoch(1) }, count: 5 };
        assert_eq!(gaps.on_event(partition, recovered), Arrival { is_new: true, after_gap: true });
    }
}
