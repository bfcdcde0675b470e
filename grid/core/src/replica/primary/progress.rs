//! What a primary knows of one follower.
//!
//! A follower begins in [`Phase::Probing`]. Its answer shows whether the log can bring it up to date, or whether it
//! first needs a whole copy. It is then sent the log, and from there on every write. If its answers stop it is probed, what it missed is
//! sent again, and in the end the primary asks to have it evicted.

use std::time::Duration;

use filbert_protocol::Moment;

use crate::{
    cluster::{DiskState, Position, Seat, Sequence},
    memory::Pressure,
    replica::{
        Conditions, Output,
        log::Log,
        message::{Ack, Message, Probe, Write},
    },
};

/// A follower that owes an answer is probed this often.
const PROBE_AFTER: Duration = Duration::from_millis(200);
/// How often an idle follower is asked how full it is, where maps may evict.
const ASK_ROOM_EVERY: Duration = Duration::from_secs(2);
/// A follower that has its session but does not answer this primary is given up after this long.
/// One that has died has lost its session sooner.
const EVICT_AFTER: Duration = Duration::from_secs(5);

/// A follower that is catching up has no more than this on its way, and is not waited for until that is all it lacks.
const WINDOW_BYTES: usize = 4 << 20;
/// A member that leaves waits this long for another to have room for its copy.
const AWAIT_ROOM_FOR: Duration = Duration::from_secs(1);

pub(super) struct Progress {
    pub seat: Seat,
    /// Whether the table lists it as a backup.
    pub is_in_sync: bool,
    pub phase: Phase,
    pub disk: DiskState,
    pub memory: Pressure,
    /// Since when its member has had no room for the copy that it needs.
    pub lacks_room_since: Option<Moment>,
    pub is_leaving: bool,
    /// Since when it has owed an answer without giving one.
    owing_since: Moment,
    last_probed: Moment,
    resends: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    /// Its position is not known.
    Probing,
    /// The log cannot bring it up to date.
    AwaitingCopy {
        /// Whether it has an older copy, to compare with.
        has_data: bool,
    },
    /// It is being sent a snapshot that was taken at this position.
    Copying { at: Position },
    /// It is being sent the log, at its own pace.
    CatchingUp { acknowledged: Sequence, sent: Sequence },
    /// It is sent every write. This lasts as long as its seat, so the primary waits for it from
    /// before its admission is proposed until its removal is committed.
    Replicating { acknowledged: Sequence },
}

impl Progress {
    pub(super) fn new(seat: Seat, now: Moment) -> Self {
        Self {
            seat,
            is_in_sync: false,
            phase: Phase::Probing,
            disk: DiskState::Sound,
            memory: Pressure::Low,
            lacks_room_since: None,
            is_leaving: false,
            owing_since: now,
            last_probed: now,
            resends: 0,
        }
    }

    /// No write after this one may be committed yet. `None` if the follower is not waited for.
    pub(super) fn commit_limit(&self) -> Option<Sequence> {
        match self.phase {
            Phase::Replicating { acknowledged } => Some(acknowledged),
            _ => self.is_in_sync.then(Sequence::default),
        }
    }

    /// The log must be kept from the write after this one.
    pub(super) fn needs_log_after(&self) -> Option<Sequence> {
        match self.phase {
            Phase::Copying { at } => Some(at.sequence),
            Phase::CatchingUp { acknowledged, .. } => Some(acknowledged),
            _ => self.commit_limit(),
        }
    }

    pub(super) fn send(&mut self, write: &Write, now: Moment, out: &mut Vec<Output>) {
        if let Phase::Replicating { acknowledged } = self.phase {
            if acknowledged.next() == write.position.sequence {
                self.owing_since = now;
            }
            out.push(self.message(write));
        }
    }

    pub(super) fn replicate_from(&mut self, acknowledged: Sequence, log: &Log, now: Moment, out: &mut Vec<Output>) {
        self.phase = Phase::CatchingUp { acknowledged, sent: acknowledged };
        self.owing_since = now;
        self.resends = self.resends.wrapping_add(1);
        self.send_from_log(log, out);
    }

    pub(super) fn on_ack(&mut self, ack: &Ack, log: &Log, now: Moment, out: &mut Vec<Output>) {
        let (Phase::CatchingUp { acknowledged, .. } | Phase::Replicating { acknowledged }) = &mut self.phase else {
            return;
        };
        if ack.saved > *acknowledged {
            *acknowledged = ack.saved;
            self.owing_since = now;
        }
        let acknowledged = *acknowledged;
        if ack.probe.is_some_and(|probe| probe.resends == self.resends && ack.position.sequence < probe.sent) {
            self.resends = self.resends.wrapping_add(1);
            match &mut self.phase {
                Phase::CatchingUp { sent, .. } => *sent = acknowledged,
                _ => out.extend(log.after(acknowledged).map(|write| self.message(write))),
            }
        }
        self.send_from_log(log, out);
    }

    /// Fills the window of a follower that is catching up.
    #[inline]
    fn send_from_log(&mut self, log: &Log, out: &mut Vec<Output>) {
        let Phase::CatchingUp { acknowledged, mut sent } = self.phase else { return };
        let window_end = log.bytes_through(acknowledged) + WINDOW_BYTES;
        for write in log.after(sent) {
            if log.bytes_through(sent) >= window_end {
                self.phase = Phase::CatchingUp { acknowledged, sent };
                return;
            }
            out.push(self.message(write));
            sent = write.position.sequence;
        }
        self.phase = Phase::Replicating { acknowledged };
    }

    #[inline]
    fn message(&self, write: &Write) -> Output {
        Output::Send(self.seat.session.member, Message::Write(write.clone()))
    }

    pub(super) fn has_long_lacked_room(&self, now: Moment) -> bool {
        self.lacks_room_since.is_some_and(|since| now - since >= AWAIT_ROOM_FOR)
    }

    pub(super) fn probe(&mut self, last: Position, now: Moment, out: &mut Vec<Output>) {
        self.last_probed = now;
        let sent = if let Phase::CatchingUp { sent, .. } = self.phase { sent } else { last.sequence };
        let probe = Probe { sent, resends: self.resends };
        out.push(Output::Send(self.seat.session.member, Message::Probe(last.epoch, probe)));
    }

    pub(super) fn tick(&mut self, last: Position, may_evict: bool, conditions: Conditions, out: &mut Vec<Output>) {
        let now = conditions.now;
        let is_overdue = self.owes(last.sequence) && now - self.owing_since >= PROBE_AFTER;
        // A full follower gets no writes to answer, so only a probe can show that it has room again.
        let is_full = self.disk != DiskState::Sound || self.memory == Pressure::Full;
        // Only a probe shows that an idle follower has become full, and only its primary can evict for it.
        let is_due = may_evict && now - self.last_probed >= ASK_ROOM_EVERY;
        if (is_overdue || is_full) && now - self.last_probed >= PROBE_AFTER || is_due {
            self.probe(last, now, out);
        }
        // Silence does not count against the follower while it owes nothing, or while this primary is cut off.
        if !self.owes(last.sequence) || !conditions.leased && now - self.owing_since > PROBE_AFTER * 2 {
            self.owing_since = now;
        }
    }

    /// Whether it holds up commits, or keeps the log growing, for so long that it should be evicted.
    pub(super) fn is_stalled(&self, last: Sequence, now: Moment) -> bool {
        let is_silent = self.owes(last) && now - self.owing_since >= EVICT_AFTER;
        let holds_up = self.commit_limit().is_some() || matches!(self.phase, Phase::CatchingUp { .. });
        holds_up && (is_silent || self.disk == DiskState::Failing)
    }

    /// Whether an answer is due from it.
    fn owes(&self, last: Sequence) -> bool {
        match self.phase {
            Phase::Probing | Phase::CatchingUp { .. } => true,
            Phase::AwaitingCopy { .. } | Phase::Copying { .. } => false,
            Phase::Replicating { acknowledged } => acknowledged < last,
        }
    }
}
