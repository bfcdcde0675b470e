//! How far the journal has followed one copy, and which writes wait for it.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use filbert_protocol::Moment;

use super::{
    Conditions, Output,
    message::Write,
    record::{Base, Record},
    timeline::Timeline,
};
use crate::{
    cluster::{DiskState, Fidelity, Position, Sequence},
    settings::persistence::{Mode, Policy, PolicyId},
    structures::{Durable, Effect},
};

pub struct Trail {
    policy: Arc<Policy>,
    /// The policy by which the journal has the copy as it is now. `None` if it has only an older state.
    filed: Option<PolicyId>,
    recorded: Ticket,
    saved: Ticket,
    /// For each write that waits, the last record that it needs and the sequence before its own. `None`
    /// is the end of a base that has yet to be made.
    awaited: VecDeque<(Option<Ticket>, Sequence)>,
    unfinished: Option<Unfinished>,
    /// The last that was recorded in this run.
    timeline: Option<Timeline>,
}

/// Counts a partition's records in this run. That of its first record also names a base.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(u64);

#[derive(Clone, Copy)]
struct Unfinished {
    began: Ticket,
    policy: Option<PolicyId>,
}

impl Trail {
    pub fn new(filed: Option<PolicyId>) -> Self {
        let (policy, recorded, saved, awaited, unfinished) = Default::default();
        Self { policy, filed, recorded, saved, awaited, unfinished, timeline: None }
    }

    pub fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    pub(super) fn filed(&self) -> Option<PolicyId> {
        self.filed
    }

    /// Whether the next write can be recorded on top of what the journal has.
    pub fn is_current(&self) -> bool {
        self.filed == Some(self.policy.id())
    }

    /// Whether no write can have to wait.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.policy.is_empty() && self.awaited.is_empty()
    }

    /// The sequence before the first write that waits.
    #[inline]
    pub fn holds_back(&self) -> Option<Sequence> {
        self.awaited.front().map(|&(_, before)| before)
    }

    pub fn mode_of(&self, effects: &[Effect]) -> Mode {
        effects.iter().map(|effect| effect.mode(&self.policy)).max().unwrap_or_default()
    }

    pub(super) fn set_policy(&mut self, policy: &Arc<Policy>) {
        if policy.id() != self.policy.id() {
            (self.policy, self.unfinished) = (policy.clone(), None);
            self.settle();
        }
    }

    /// From here on the journal lacks some of the copy.
    pub(super) fn lapse(&mut self, out: &mut Vec<Output>) {
        self.unfinished = None;
        if self.filed.take_if(|filed| *filed != PolicyId::default()).is_some() {
            self.record(Record::Lapse, out);
            out.push(Output::Flush);
        }
    }

    pub(super) fn on_write(
        &mut self,
        position: Position,
        durable: Durable,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        // There is no end to renewals, so they would use up the room that is set aside, and then hold up all else.
        if durable.is_renewal && conditions.disk != DiskState::Sound {
            return;
        }
        if self.is_current() || self.unfinished.is_some() {
            self.note_timeline(conditions.timeline, out);
            self.record(Record::Write(Write { position, effects: durable.effects }, conditions.now.0), out);
        }
        // To wait is also what bounds the backlog of writes that need not.
        if durable.mode == Mode::Sync || conditions.disk_lags {
            self.wait(Sequence(position.sequence.0.saturating_sub(1)), out);
        }
    }

    #[inline]
    pub(super) fn note_timeline(&mut self, timeline: Timeline, out: &mut Vec<Output>) {
        if self.timeline.replace(timeline) != Some(timeline) {
            self.record(Record::Timeline(timeline), out);
        }
    }

    /// The copy's timers have been moved from a timeline that stood at `then`. A base that was begun has the old ones.
    pub(super) fn resume(&mut self, then: Moment, conditions: Conditions, out: &mut Vec<Output>) {
        let Conditions { now, timeline, .. } = conditions;
        (self.unfinished, self.timeline) = (None, Some(timeline));
        self.record(Record::Resume { then: then.0, now: now.0, timeline }, out);
    }

    /// Nothing after `before` is acknowledged until the copy is on disk as it is now.
    pub fn wait(&mut self, before: Sequence, out: &mut Vec<Output>) {
        self.awaited.push_back((self.is_current().then_some(self.recorded), before));
        self.on_saved(0);
        out.push(Output::Flush);
    }

    /// The copy has been replaced, so its writes no longer matter.
    pub(super) fn forget_writes(&mut self) {
        self.awaited.clear();
    }

    pub fn on_saved(&mut self, records: u64) {
        self.saved.0 += records;
        while self.awaited.pop_front_if(|(needs, _)| needs.is_some_and(|needs| needs <= self.saved)).is_some() {}
    }

    /// What a base is if it is made of an exact copy.
    pub(super) fn base_at(&self, position: Position, removals: Option<Arc<[Effect]>>) -> Base {
        Base {
            position: if self.policy.is_empty() { Position::default() } else { position },
            fidelity: if self.policy.is_total() { Fidelity::Complete } else { Fidelity::Partial },
            policy: Some(self.policy.id()),
            removals: removals.map(|removals| self.persistent(&removals)),
        }
    }

    pub fn begin_base(&mut self, base: Base, out: &mut Vec<Output>) -> Ticket {
        let policy = base.policy;
        self.record(Record::Begin(Box::new(base)), out);
        // Each base says it again, since the records before it may be removed.
        self.timeline = None;
        self.unfinished.insert(Unfinished { began: self.recorded, policy }).began
    }

    /// Says whether the base is still the one that is being made.
    pub fn extend_base(&mut self, base: Ticket, part: Arc<[Effect]>, at: Duration, out: &mut Vec<Output>) -> bool {
        let goes_on = self.unfinished.is_some_and(|unfinished| unfinished.began == base);
        if goes_on && !part.is_empty() {
            self.record(Record::Part(part, at), out);
        }
        goes_on
    }

    /// Likewise.
    pub(super) fn end_base(&mut self, base: Ticket, out: &mut Vec<Output>) -> bool {
        let Some(Unfinished { policy, .. }) = self.unfinished.take_if(|it| it.began == base) else { return false };
        self.record(Record::End, out);
        self.filed = policy;
        self.settle();
        out.extend((!self.awaited.is_empty()).then_some(Output::Flush));
        true
    }

    /// Makes the journal current, for a copy that is empty.
    pub fn restart(&mut self, out: &mut Vec<Output>) {
        self.unfinished = None;
        if !self.is_current() {
            let base = self.begin_base(self.base_at(Position::default(), None), out);
            self.end_base(base, out);
        }
    }

    pub fn persistent(&self, effects: &Arc<[Effect]>) -> Arc<[Effect]> {
        if effects.iter().all(|effect| effect.mode(&self.policy) != Mode::None) {
            return effects.clone();
        }
        effects.iter().filter_map(|effect| effect.clone().stored(&self.policy)).collect()
    }

    fn record(&mut self, record: Record, out: &mut Vec<Output>) {
        self.recorded.0 += 1;
        out.push(Output::Record(record));
    }

    /// Once the journal is current, the writes that waited for a base need only what has been recorded.
    fn settle(&mut self) {
        if self.is_current() {
            let waiting_for_a_base = self.awaited.iter_mut().filter(|(needs, _)| needs.is_none());
            waiting_for_a_base.for_each(|(needs, _)| *needs = Some(self.recorded));
        }
        self.on_saved(0);
    }
}
