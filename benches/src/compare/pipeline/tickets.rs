//! Tickets for a caller that waits for all of one round's replies before it begins the next.

use filbert_protocol::{CallerId, PartitionId, Serial, Ticket};

pub(super) struct Tickets {
    caller: CallerId,
    round: u64,
    lines: Vec<Line>,
}

/// The caller's writes to one partition.
#[derive(Clone, Default)]
struct Line {
    round: u64,
    /// The last number of the rounds before that one.
    finished: u64,
    /// The latest write in that round.
    last: Option<Serial>,
}

impl Tickets {
    pub(super) fn new() -> Self {
        Self { caller: CallerId(fastrand::u64(..)), round: 0, lines: vec![Line::default(); PartitionId::COUNT] }
    }

    pub(super) fn next(&mut self, partition: PartitionId, begins_round: bool) -> Ticket {
        self.round += u64::from(begins_round);
        let line = &mut self.lines[partition.index()];
        if line.round != self.round {
            *line = Line { round: self.round, finished: line.last.map_or(0, |last| last.number), last: None };
        }
        let slot = line.last.map_or(0, |last| last.slot + 1);
        let serial = Serial { slot, number: line.finished + u64::from(slot) + 1 };
        let after = [line.last.replace(serial), None];
        Ticket { caller: self.caller, serial, after, finished: line.finished, in_doubt_since: None }
    }
}
