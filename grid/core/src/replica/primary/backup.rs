//! What a primary knows of one follower.

use std::time::Duration;

use filbert_protocol::Moment;

use crate::{
    cluster::{DiskState, Position, Seat, Sequence},
    memory::Pressure,
    replica::{
        Conditions, Output,
        log::Log,
        message::{Message, Probe, Standing, Write},
    },
};

const PROBE_AFTER: Duration = Duration::from_millis(200);
const ASK_ROOM_EVERY: Duration = Duration::from_secs(2);
/// A follower that has its session but does not answer this primary is given up after this long.
/// One that has died has lost its session sooner.
const EVICT_AFTER: Duration = Duration::from_secs(5);

pub(super) struct Backup {
    pub seat: Seat,
    /// As the table has it.
    pub in_sync: bool,
    pub stream: Stream,
    /// Whether it held anything when it was found to need a copy.
    pub(super) has_some: bool,
    pub disk: DiskState,
    pub memory: Pressure,
    /// Since when it has owed an answer without giving one.
    owing_since: Moment,
    probed: Moment,
    resends: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stream {
    /// Its position is not known.
    Probing,
    /// The log cannot bring it up to date.
    AwaitingCopy,
    Copying {
        at: Position,
    },
    /// It is sent every write. This lasts as long as its seat, so the primary waits for it from
    /// before its admission is proposed until its removal is committed.
    Flowing {
        acknowledged: Sequence,
    },
}

impl Backup {
    pub(super) fn new(seat: Seat, now: Moment) -> Self {
        Self {
            seat,
            in_sync: false,
            stream: Stream::Probing,
            has_some: false,
            disk: DiskState::Sound,
            memory: Pressure::Low,
            owing_since: now,
            probed: now,
            resends: 0,
        }
    }

    /// No write after this is committed. `None` if the follower is not waited for.
    pub(super) fn holds_back(&self) -> Option<Sequence> {
        match self.stream {
            Stream::Flowing { acknowledged } => Some(acknowledged),
            _ => self.in_sync.then(Sequence::default),
        }
    }

    pub(super) fn needs_log_after(&self) -> Option<Sequence> {
        match self.stream {
            Stream::Copying { at } => Some(at.sequence),
            _ => self.holds_back(),
        }
    }

    pub(super) fn send(&mut self, write: &Write, now: Moment, out: &mut Vec<Output>) {
        if let Stream::Flowing { acknowledged } = self.stream {
            if acknowledged.next() == write.position.sequence {
                self.owing_since = now;
            }
            out.push(Output::Send(self.seat.session.member, Message::Write(write.clone())));
        }
    }

    pub(super) fn flow_from(&mut self, acknowledged: Sequence, log: &Log, now: Moment, out: &mut Vec<Output>) {
        (self.stream, self.owing_since) = (Stream::Flowing { acknowledged }, now);
        self.resend(acknowledged, log, out);
    }

    pub(super) fn on_acknowledged(
        &mut self,
        Standing { position, saved, .. }: Standing,
        probe: Option<Probe>,
        log: &Log,
        now: Moment,
        out: &mut Vec<Output>,
    ) {
        let Stream::Flowing { acknowledged } = &mut self.stream else { return };
        if saved > *acknowledged {
            (*acknowledged, self.owing_since) = (saved, now);
        }
        let acknowledged = *acknowledged;
        if probe.is_some_and(|probe| probe.resends == self.resends && position.sequence < probe.sent) {
            self.resend(acknowledged, log, out);
        }
    }

    fn resend(&mut self, after: Sequence, log: &Log, out: &mut Vec<Output>) {
        self.resends = self.resends.wrapping_add(1);
        out.extend(log.after(after).map(|write| Output::Send(self.seat.session.member, Message::Write(write.clone()))));
    }

    pub(super) fn probe(&mut self, last: Position, now: Moment, out: &mut Vec<Output>) {
        self.probed = now;
        let probe = Probe { sent: last.sequence, resends: self.resends };
        out.push(Output::Send(self.seat.session.member, Message::Probe(last.epoch, probe)));
    }

    pub(super) fn tick(&mut self, last: Position, may_evict: bool, conditions: Conditions, out: &mut Vec<Output>) {
        let now = conditions.now;
        let is_overdue = self.owes(last.sequence) && now - self.owing_since >= PROBE_AFTER;
        // Nothing else would tell that it has room again.
        let is_full = self.disk != DiskState::Sound || self.memory == Pressure::Full;
        // Nor that an idle one has become full, and only its primary can evict for it.
        let is_due = may_evict && now - self.probed >= ASK_ROOM_EVERY;
        if (is_overdue || is_full) && now - self.probed >= PROBE_AFTER || is_due {
            self.probe(last, now, out);
        }
        // While this primary is cut off, or is the one that keeps the follower waiting, the silence
        // is not the follower's.
        if !self.owes(last.sequence) || !conditions.leased && now - self.owing_since > PROBE_AFTER * 2 {
            self.owing_since = now;
        }
    }

    pub(super) fn is_stalled(&self, last: Sequence, now: Moment) -> bool {
        let is_silent = self.owes(last) && now - self.owing_since >= EVICT_AFTER;
        self.holds_back().is_some() && (is_silent || self.disk == DiskState::Failing)
    }

    fn owes(&self, last: Sequence) -> bool {
        match self.stream {
            Stream::Probing => true,
            Stream::AwaitingCopy | Stream::Copying { .. } => false,
            Stream::Flowing { acknowledged } => acknowledged < last,
        }
    }
}
