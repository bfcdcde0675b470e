use std::collections::BTreeMap;

use filbert_core::replica::Mark;
use filbert_protocol::{PartitionId, Structure};

/// How far one structure's subscribers have been told, of an event or of a gap.
#[derive(Default)]
pub(super) struct Progress(BTreeMap<PartitionId, Mark>);

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Arrival {
    /// An event that is not new came late, and was already reported as a gap.
    pub(super) is_new: bool,
    pub(super) after_gap: bool,
}

impl Progress {
    pub(super) fn on_event(&mut self, partition: PartitionId, mark: Mark) -> Arrival {
        let previous = Mark { count: mark.count.saturating_sub(1), ..mark };
        let told = self.0.entry(partition).or_insert(previous);
        let arrival = Arrival { is_new: mark > *told, after_gap: previous > *told };
        *told = mark.max(*told);
        arrival
    }

    /// Takes word that all events up to `mark` were sent, and says whether any failed to come.
    pub(super) fn on_mark(&mut self, source: &Structure, partition: PartitionId, mark: Mark) -> bool {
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

pub(super) fn spans(source: &Structure, partition: PartitionId) -> bool {
    source.kind.is_spread() || PartitionId::of_name(&source.name) == partition
}

#[cfg(test)]
mod tests {
    use filbert_core::cluster::Epoch;
    use filbert_protocol::Kind;

    use super::*;

    #[test]
    fn a_skip_a_mark_ahead_and_a_new_origin_are_gaps() {
        let source = Structure { kind: Kind::Topic, name: "t".into() };
        let (mut progress, partition) = (Progress::default(), PartitionId::of_name("t"));
        let mark = |origin, count| Mark { origin: Epoch(origin), count };
        assert!(!progress.on_mark(&source, partition, mark(1, 4)) && progress.has_begun(&source));
        assert_eq!(progress.on_event(partition, mark(1, 5)), Arrival { is_new: true, after_gap: false });
        assert_eq!(progress.on_event(partition, mark(1, 7)), Arrival { is_new: true, after_gap: true });
        assert_eq!(progress.on_event(partition, mark(1, 6)), Arrival { is_new: false, after_gap: false });
        assert!(!progress.on_mark(&source, partition, mark(1, 6)));
        assert!(progress.on_mark(&source, partition, mark(1, 8)));
        assert!(progress.on_mark(&source, partition, mark(2, 0)));
    }
}
