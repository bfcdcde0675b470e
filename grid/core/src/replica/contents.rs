//! A copy's data and position, which outlast any one role of its replica.
//!
//! The data changes in four ways: a write is applied, the copy is cleared, a whole copy from the primary replaces it,
//! or it is revived after its partition was lost. Each change is also told to the recorder, so that the journal
//! follows.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use filbert_protocol::{Moment, Name};

use super::{
    Conditions, MemberState, Output,
    message::{Chunk, Write},
    record::Base,
    recorder::{RecordNumber, Recorder},
    replies::Replies,
    timeline::EarlierBoot,
};
use crate::{
    cluster::{DiskState, Epoch, Fidelity, Holding, Position, Sequence},
    settings::persistence::{Mode, Policy, PolicyId},
    structures::{Durable, Effect, NumberedEvent, Snapshot, Structures},
};

pub struct Contents {
    pub structures: Structures,
    /// The position of the last write that the structures reflect.
    pub position: Position,
    pub replies: Replies,
    /// The events of applied writes that no primary is known to have published. If this copy takes over, it does.
    pub(super) unpublished: VecDeque<(Sequence, Vec<NumberedEvent>)>,
    /// A follower applies writes only to an exact copy.
    fidelity: Fidelity,
    pub recorder: Recorder,
    /// `Some` only for a copy from disk whose entries have timers that were set before this boot.
    pub earlier_boot: Option<EarlierBoot>,
    /// True only for a copy from a disk that was too full to record the reads of its max-idle entries.
    pub(super) lacks_touches: bool,
}

/// A whole copy on its way from the primary. An in-sync backup may be promoted at any time, so what it holds is
/// replaced only once this is complete.
pub(super) struct IncomingCopy {
    pub(super) structures: Structures,
    pub(super) position: Position,
    pub(super) next_chunk: u32,
    /// By how much it will be larger than the present copy. The member counts that from the start.
    pub(super) reserved: usize,
    /// The base in which the journal gets each chunk as it comes, if there is one.
    base: Option<RecordNumber>,
}

/// Says that an incoming copy starts from the follower's own items, less some.
pub struct Reuse {
    /// What the follower held when the two compared their items.
    pub of: Holding,
    pub removals: Arc<[Effect]>,
}

/// A base that is being recorded a part at a time.
#[derive(Clone, Copy)]
pub struct OpenBase {
    began: RecordNumber,
    /// When its snapshot was taken. The timers in its parts count from then.
    taken: Moment,
}

impl Default for Contents {
    fn default() -> Self {
        Self::stored(Structures::default(), Holding::NONE, Some(PolicyId::default()))
    }
}

impl Contents {
    /// A copy that the journal has under the policy `journaled_under`. With `None`, writes cannot be added to it there.
    pub(super) fn stored(structures: Structures, holding: Holding, journaled_under: Option<PolicyId>) -> Self {
        let Holding { position, fidelity } = holding;
        Self {
            structures,
            position,
            replies: Replies::default(),
            unpublished: VecDeque::new(),
            fidelity,
            recorder: Recorder::new(journaled_under),
            earlier_boot: None,
            lacks_touches: false,
        }
    }

    /// What an empty journal holds. Unlike no copy at all, it says that nothing has been lost.
    pub fn never_stored() -> Self {
        Self { fidelity: Fidelity::Partial, ..Self::default() }
    }

    pub fn holding(&self) -> Holding {
        Holding { position: self.position, fidelity: self.fidelity }
    }

    pub(super) fn is_exact(&self) -> bool {
        self.fidelity == Fidelity::Exact
    }

    /// Every write up to this one that must be on disk is there.
    #[inline]
    pub(super) fn saved(&self) -> Sequence {
        self.recorder.commit_limit().unwrap_or(self.position.sequence)
    }

    /// Applies a write that the primary has sent.
    pub(super) fn apply(&mut self, write: Write, conditions: Conditions, out: &mut Vec<Output>) {
        debug_assert!(self.is_exact(), "a write was applied to a copy from disk");
        debug_assert_eq!(write.position.sequence, self.position.sequence.next(), "a write was skipped or repeated");
        let durable = self.durable_part(&write.effects);
        let mut events = conditions.has_subscribers.then(Vec::new);
        write.effects.iter().for_each(|effect| self.structures.apply(effect, conditions.now, events.as_mut()));
        self.note_published(write.published);
        self.unpublished.extend(events.filter(|events| !events.is_empty()).map(|it| (write.position.sequence, it)));
        if let Some(completion) = write.completion {
            self.replies.insert(completion, conditions.replies_crowd);
        }
        let previous = std::mem::replace(&mut self.position, write.position).sequence;
        if let Some(durable) = durable {
            self.recorder.on_write(previous, write.position, durable, conditions, out);
        }
    }

    #[inline]
    pub(super) fn note_published(&mut self, published: Sequence) {
        while self.unpublished.pop_front_if(|(sequence, _)| *sequence <= published).is_some() {}
    }

    /// What the journal gets of a write that is about to be applied.
    #[inline]
    pub(super) fn durable_part(&self, write: &Arc<[Effect]>) -> Option<Durable> {
        let policy = self.recorder.policy();
        if policy.is_empty() { None } else { self.structures.durable_part(write, policy) }
    }

    /// Whether the journal may have deadlines that were set in this boot.
    pub fn has_stored_timers(&self) -> bool {
        self.is_exact() && !self.recorder.policy().is_empty() && self.structures.has_timers()
    }

    /// Tells the journal of a step of the wall clock, even if no write comes.
    pub(super) fn follow_timeline(&mut self, conditions: Conditions, out: &mut Vec<Output>) {
        if self.has_stored_timers() && conditions.disk == DiskState::Sound {
            self.recorder.note_timeline(conditions.timeline, out);
        }
    }

    pub(super) fn clear(&mut self, out: &mut Vec<Output>) {
        self.replace(Structures::default(), Position::default());
        self.recorder.set_policy(&Arc::default());
        self.recorder.record_empty(out);
    }

    fn replace(&mut self, structures: Structures, position: Position) {
        self.structures = structures;
        self.position = position;
        self.replies = Replies::default();
        self.unpublished.clear();
        self.fidelity = Fidelity::Exact;
        self.earlier_boot = None;
        self.lacks_touches = false;
        self.recorder.forget_writes();
    }

    /// Takes in what persists now. A copy from disk stays there as it is until it is replaced or revived.
    pub(super) fn follow_policy(&mut self, policy: &Arc<Policy>, out: &mut Vec<Output>) {
        let has_changed = policy.id() != self.recorder.policy().id();
        self.recorder.set_policy(policy);
        if has_changed && self.wants_base() {
            self.request_base(out);
        }
    }

    /// Makes this copy the truth of a partition that was lost. No other copy can pass for its equal, since
    /// its position is now in the new epoch.
    pub(super) fn revive(&mut self, epoch: Epoch, member: &MemberState, conditions: Conditions, out: &mut Vec<Output>) {
        if self.is_exact() {
            // The copy is stale, and was chosen for what persists. A cache or a lock is better empty than old.
            let effects = self.persistent_snapshot(member.policy.clone(), conditions);
            self.structures = Structures::default();
            effects.for_each(|effect| self.structures.apply(&effect, conditions.now, None));
        }
        if let Some(earlier) = self.earlier_boot.take() {
            let origin = member.timeline_origin.map(Duration::from_millis);
            let then = earlier.reading_at(origin.map(|origin| conditions.now.0.saturating_add(origin)));
            self.structures.move_timers(then, conditions.now);
            self.recorder.resume(then, conditions, out);
        }
        let may_be_stale = member.has_accepted_loss || matches!(self.fidelity, Fidelity::Damaged | Fidelity::Exact);
        self.structures.resume_tenancies(may_be_stale, conditions.now);
        self.position.epoch = epoch;
        self.unpublished.clear();
        if std::mem::take(&mut self.lacks_touches) {
            // The token is of the new epoch, so a follower's entries with the old timers will count as different.
            self.structures.restart_idle_timers(self.position.token(), conditions.now);
        }
        self.fidelity = Fidelity::Exact;
        if self.wants_base() {
            self.request_base(out);
        }
    }

    /// The journal lacks some of the copy. An empty copy is recorded at once, and any other by the driver.
    fn request_base(&mut self, out: &mut Vec<Output>) {
        if self.position == Position::default() {
            return self.recorder.record_empty(out);
        }
        self.recorder.lapse(out);
        out.push(Output::BaseWanted);
    }

    /// Whether the copy must be recorded afresh before the journal can take its writes.
    pub fn wants_base(&self) -> bool {
        self.is_exact() && !self.recorder.is_current()
    }

    /// Begins to record the copy afresh. The caller hands the snapshot back a part at a time, to
    /// [`extend_base`](Self::extend_base).
    pub fn begin_base(&mut self, conditions: Conditions, out: &mut Vec<Output>) -> (OpenBase, Snapshot) {
        let Self { position, fidelity, .. } = *self;
        let timeline = self.earlier_boot.map_or(conditions.timeline, |earlier| earlier.timeline);
        let taken = self.timer_clock(conditions.now);
        let (base, effects): (_, Snapshot) = if self.is_exact() {
            let effects = self.persistent_snapshot(self.recorder.policy().clone(), conditions);
            (self.recorder.base_at(position, None), effects)
        } else {
            let base = Base { position, fidelity, policy: self.recorder.journaled_under(), removals: None };
            let items = self.structures.items().into_effects(taken);
            (base, Box::new(items.chain(self.structures.all_but_items(conditions.now))))
        };
        let began = self.recorder.begin_base(base, out);
        self.recorder.note_timeline(timeline, out);
        if self.lacks_touches {
            self.recorder.note_skipped_touches(out);
        }
        (OpenBase { began, taken }, effects)
    }

    /// Records one part. `false` means that the copy has been replaced meanwhile, so the base must be begun again.
    pub fn extend_base(&mut self, base: OpenBase, part: Vec<Effect>, is_last: bool, out: &mut Vec<Output>) -> bool {
        self.recorder.extend_base(base.began, part.into(), base.taken, out)
            && (!is_last || self.recorder.end_base(base.began, out))
    }

    /// The latest known reading of the clock by which the entries' timers run.
    fn timer_clock(&self, now: Moment) -> Moment {
        self.earlier_boot.map_or(now, |earlier| earlier.last)
    }

    fn persistent_snapshot(&self, policy: Arc<Policy>, conditions: Conditions) -> Snapshot {
        if policy.is_empty() {
            return Box::new(std::iter::empty());
        }
        Box::new(self.structures.snapshot(conditions.now).filter_map(move |effect| effect.stored(&policy)))
    }

    /// About how many bytes a base would have.
    pub fn stored_size(&self) -> usize {
        self.structures.size(|name| self.persists(name))
    }

    pub fn has_persistent_data(&self) -> bool {
        self.structures.has_data(|name| self.persists(name))
    }

    /// All that a copy from disk has is persistent, whatever the policy is now.
    fn persists(&self, name: &Name) -> bool {
        !self.is_exact() || self.recorder.policy().mode_of(name) != Mode::None
    }

    /// The copy as a backup has it. Timers of an earlier boot stand where the journal last saw them.
    pub fn backup(&self, now: Moment) -> Snapshot {
        self.structures.backup(self.timer_clock(now))
    }

    /// `None` if the items that are to be reused have changed since they were compared.
    pub(super) fn begin_incoming(
        &mut self,
        &Chunk { position, footprint, .. }: &Chunk,
        reuse: Option<Reuse>,
        out: &mut Vec<Output>,
    ) -> Option<IncomingCopy> {
        let removals = match reuse {
            Some(reuse) if reuse.of != self.holding() => return None,
            reuse => reuse.map(|reuse| reuse.removals),
        };
        let structures = removals.as_ref().map(|removals| self.structures.items_less(removals)).unwrap_or_default();
        let is_recorded = !self.recorder.policy().is_empty() && (removals.is_none() || self.recorder.is_current());
        // While the present copy wants a base, its writes would be taken to belong to the incoming copy's base.
        let is_recorded = is_recorded && !self.wants_base();
        let base = is_recorded.then(|| self.recorder.begin_base(self.recorder.base_at(position, removals), out));
        // No copy is so large, and the sum of all must not overflow.
        let reserved = footprint.min(usize::MAX >> 16).saturating_sub(self.structures.footprint());
        Some(IncomingCopy { structures, position, next_chunk: 0, reserved, base })
    }

    pub(super) fn extend_incoming(
        &mut self,
        copy: &mut IncomingCopy,
        chunk: Chunk,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        chunk.effects.iter().for_each(|effect| copy.structures.apply(effect, conditions.now, None));
        copy.next_chunk = chunk.index.wrapping_add(1);
        if let Some(base) = copy.base {
            self.recorder.note_timeline(conditions.timeline, out);
            self.recorder.extend_base(base, self.recorder.persistent(&chunk.effects.into()), conditions.now, out);
        }
    }

    /// Replaces this copy with one that has arrived whole.
    pub(super) fn install(&mut self, copy: IncomingCopy, replies: Replies, out: &mut Vec<Output>) {
        // A late chunk of a copy that the primary has given up would undo later writes.
        if self.is_exact() && copy.position <= self.position {
            return;
        }
        self.replace(copy.structures, copy.position);
        self.replies = replies;
        if !copy.base.is_some_and(|base| self.recorder.end_base(base, out)) {
            self.request_base(out);
        }
        if !self.recorder.policy().is_empty() {
            self.recorder.wait_for_disk(Sequence::default(), out);
        }
    }
}
