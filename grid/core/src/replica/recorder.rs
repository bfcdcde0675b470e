//! Turns the changes to one copy into the journal's [`Record`]s, and knows which writes still wait for the disk.
//!
//! The journal is *current* when it has the copy as it is now, under today's policy. Each write is then recorded on top.
//! It stops being current when the policy changes or the copy is replaced, and a new base makes it current again.
//!
//! Records are numbered as they are made, and the driver says how many have been synced. A `sync` write waits for its
//! own record or, if the journal is not current, for the end of the next base.

use std::{collections::VecDeque, sync::Arc};

use filbert_protocol::Moment;

use super::{
    Conditions, Output,
    record::{Base, Record, Write},
    timeline::Timeline,
};
use crate::{
    cluster::{DiskState, Fidelity, Position, Sequence},
    settings::persistence::{Mode, Policy, PolicyId},
    structures::{Durable, Effect},
};

#[derive(Default)]
pub struct Recorder {
    policy: Arc<Policy>,
    /// The policy under which the journal has the copy as it is now. `None` if it has only an older state.
    journaled_under: Option<PolicyId>,
    recorded: RecordNumber,
    /// Never beyond `recorded`.
    saved: RecordNumber,
    /// The oldest first.
    waiting: VecDeque<WaitingWrite>,
    unfinished_base: Option<UnfinishedBase>,
    /// The timeline that was last recorded.
    timeline: Option<Timeline>,
    /// Whether [`Record::TouchesSkipped`] has been recorded since the last base began.
    has_skipped_touches: bool,
}

/// Counts a partition's records since the member started. A base is named by the number of its first record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct RecordNumber(u64);

/// A write that may not be acknowledged until it is on disk.
struct WaitingWrite {
    /// The sequence of the write before it.
    previous: Sequence,
    /// The last record that must be saved. `None` stands for the end of a base that has yet to be made.
    needs: Option<RecordNumber>,
}

#[derive(Clone, Copy)]
struct UnfinishedBase {
    began: RecordNumber,
    policy: Option<PolicyId>,
}

impl Recorder {
    pub(super) fn new(journaled_under: Option<PolicyId>) -> Self {
        Self { journaled_under, ..Self::default() }
    }

    pub(super) fn policy(&self) -> &Arc<Policy> {
        &self.policy
    }

    pub(super) fn journaled_under(&self) -> Option<PolicyId> {
        self.journaled_under
    }

    /// Whether the next write can be recorded on top of what the journal has.
    pub(super) fn is_current(&self) -> bool {
        self.journaled_under == Some(self.policy.id())
    }

    /// Whether nothing persists, and no write waits for the disk.
    #[inline]
    pub fn is_idle(&self) -> bool {
        self.policy.is_empty() && self.waiting.is_empty()
    }

    /// No write after this one may be acknowledged yet. `None` if no write waits for the disk.
    #[inline]
    pub fn commit_limit(&self) -> Option<Sequence> {
        self.waiting.front().map(|write| write.previous)
    }

    /// The strictest mode among these effects.
    pub(super) fn mode_of(&self, effects: &[Effect]) -> Mode {
        effects.iter().map(|effect| effect.mode(&self.policy)).max().unwrap_or_default()
    }

    pub(super) fn set_policy(&mut self, policy: &Arc<Policy>) {
        if policy.id() != self.policy.id() {
            self.policy = policy.clone();
            self.unfinished_base = None;
            self.review_waiting();
        }
    }

    /// Records that from here on the journal lacks some of the copy.
    pub(super) fn lapse(&mut self, out: &mut Vec<Output>) {
        self.unfinished_base = None;
        if self.journaled_under.take_if(|policy| *policy != PolicyId::default()).is_some() {
            self.record(Record::Lapse, out);
            out.push(Output::FlushWanted);
        }
    }

    /// Records the write that has taken the copy from `previous` to `position`.
    pub(super) fn on_write(
        &mut self,
        previous: Sequence,
        position: Position,
        durable: Durable,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        // Renewals never stop coming. They would use up the disk's reserve, and then hold up every other write.
        if durable.is_renewal && conditions.disk != DiskState::Sound {
            // A lease begins again at a restart anyway. An idle timer does not, unless the journal knows of the hole.
            if durable.effects.iter().any(|effect| matches!(effect, Effect::Map(..))) {
                self.note_skipped_touches(out);
            }
            return;
        }
        if self.is_current() || self.unfinished_base.is_some() {
            self.note_timeline(conditions.timeline, out);
            self.record(Record::Write(Write { position, effects: durable.effects }, conditions.now.0), out);
        }
        // An `async` write waits too while the disk lags, which bounds the backlog.
        if durable.mode == Mode::Sync || conditions.disk_lags {
            self.wait_for_disk(previous, out);
        }
    }

    #[inline]
    pub(super) fn note_timeline(&mut self, timeline: Timeline, out: &mut Vec<Output>) {
        if self.timeline.replace(timeline) != Some(timeline) {
            self.record(Record::Timeline(timeline), out);
        }
    }

    pub(super) fn note_skipped_touches(&mut self, out: &mut Vec<Output>) {
        if !std::mem::replace(&mut self.has_skipped_touches, true) {
            self.record(Record::TouchesSkipped, out);
        }
    }

    /// Records that the copy's timers have been moved from a timeline that stood at `then`. An unfinished base has the
    /// old timers, and is given up.
    pub(super) fn resume(&mut self, then: Moment, conditions: Conditions, out: &mut Vec<Output>) {
        let Conditions { now, timeline, .. } = conditions;
        self.unfinished_base = None;
        self.timeline = Some(timeline);
        self.record(Record::Resume { then: then.0, now: now.0, timeline }, out);
    }

    /// No write after `previous` is acknowledged until the copy is on disk as it is now.
    pub(super) fn wait_for_disk(&mut self, previous: Sequence, out: &mut Vec<Output>) {
        self.waiting.push_back(WaitingWrite { previous, needs: self.is_current().then_some(self.recorded) });
        self.release_saved();
        out.push(Output::FlushWanted);
    }

    /// The copy has been replaced, so its writes no longer matter.
    pub(super) fn forget_writes(&mut self) {
        self.waiting.clear();
    }

    pub(super) fn on_saved(&mut self, records: u64) {
        self.saved.0 += records;
        assert!(self.saved <= self.recorded, "the journal has saved records that it was never given");
        self.release_saved();
    }

    fn release_saved(&mut self) {
        while self.waiting.pop_front_if(|write| write.needs.is_some_and(|needs| needs <= self.saved)).is_some() {}
    }

    /// Describes a base that is made of an exact copy.
    pub(super) fn base_at(&self, position: Position, removals: Option<Arc<[Effect]>>) -> Base {
        Base {
            position: if self.policy.is_empty() { Position::default() } else { position },
            fidelity: if self.policy.is_total() { Fidelity::Complete } else { Fidelity::Partial },
            policy: Some(self.policy.id()),
            removals: removals.map(|removals| self.persistent(&removals)),
        }
    }

    pub(super) fn begin_base(&mut self, base: Base, out: &mut Vec<Output>) -> RecordNumber {
        let policy = base.policy;
        self.record(Record::Begin(Box::new(base)), out);
        // Each base states its timeline again, since the records before it may be removed.
        self.timeline = None;
        self.has_skipped_touches = false;
        self.unfinished_base.insert(UnfinishedBase { began: self.recorded, policy }).began
    }

    /// Does nothing, and returns `false`, if the base has been given up.
    pub(super) fn extend_base(
        &mut self,
        began: RecordNumber,
        part: Arc<[Effect]>,
        taken: Moment,
        out: &mut Vec<Output>,
    ) -> bool {
        let goes_on = self.unfinished_base.is_some_and(|base| base.began == began);
        if goes_on && !part.is_empty() {
            self.record(Record::Part(part, taken.0), out);
        }
        goes_on
    }

    /// Does nothing, and returns `false`, if the base has been given up.
    pub(super) fn end_base(&mut self, began: RecordNumber, out: &mut Vec<Output>) -> bool {
        let Some(base) = self.unfinished_base.take_if(|base| base.began == began) else { return false };
        self.record(Record::End, out);
        self.journaled_under = base.policy;
        self.review_waiting();
        out.extend((!self.waiting.is_empty()).then_some(Output::FlushWanted));
        true
    }

    /// Makes the journal current, for a copy that is empty.
    pub(super) fn record_empty(&mut self, out: &mut Vec<Output>) {
        self.unfinished_base = None;
        if !self.is_current() {
            let base = self.begin_base(self.base_at(Position::default(), None), out);
            self.end_base(base, out);
        }
    }

    /// What the journal gets of these effects of a whole copy.
    pub(super) fn persistent(&self, effects: &Arc<[Effect]>) -> Arc<[Effect]> {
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
    fn review_waiting(&mut self) {
        if self.is_current() {
            self.waiting.iter_mut().for_each(|write| _ = write.needs.get_or_insert(self.recorded));
        }
        self.release_saved();
    }
}
