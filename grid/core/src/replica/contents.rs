//! A copy's data, with its trail in the journal. Every change to the one is told to the other.

use std::{sync::Arc, time::Duration};

use super::{
    Conditions, Output, Terms,
    message::{Chunk, Write},
    record::Base,
    timeline::EarlierBoot,
    trail::{Ticket, Trail},
};
use crate::{
    cluster::{DiskState, Epoch, Fidelity, Holding, Position, Sequence},
    settings::persistence::{Mode, Policy, PolicyId},
    structures::{Durable, Effect, Snapshot, Structures},
};

pub struct Contents {
    pub structures: Structures,
    /// Of the last write that it reflects.
    pub position: Position,
    /// Only an exact copy is written to.
    fidelity: Fidelity,
    pub trail: Trail,
    /// Only a copy from disk has one, and only if it has entries with timers.
    pub earlier_boot: Option<EarlierBoot>,
}

/// A whole copy on its way. An in-sync backup may be promoted at any time, so what it holds is replaced
/// only once this is complete.
pub struct Incoming {
    pub structures: Structures,
    pub position: Position,
    pub(super) next_chunk: u32,
    /// `None` if the journal is not getting it as it comes.
    base: Option<Ticket>,
}

/// Says that a copy starts from the follower's own items, as they were at this holding, less some.
pub struct Reuse {
    pub of: Holding,
    pub removals: Arc<[Effect]>,
}

impl Default for Contents {
    fn default() -> Self {
        Self::stored(Structures::default(), (Position::default(), Fidelity::Exact), Some(PolicyId::default()))
    }
}

impl Contents {
    pub fn stored(structures: Structures, (position, fidelity): (Position, Fidelity), by: Option<PolicyId>) -> Self {
        Self { structures, position, fidelity, trail: Trail::new(by), earlier_boot: None }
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

    /// Of the writes up to here, all that must be on disk are.
    #[inline]
    pub fn saved(&self) -> Sequence {
        self.trail.holds_back().unwrap_or(self.position.sequence)
    }

    pub fn apply(&mut self, write: &Write, conditions: Conditions, out: &mut Vec<Output>) {
        let durable = self.durable_part(&write.effects);
        write.effects.iter().for_each(|effect| self.structures.apply(effect, conditions.now, None));
        self.position = write.position;
        if let Some(durable) = durable {
            self.trail.on_write(write.position, durable, conditions, out);
        }
    }

    /// What the journal gets of a write that is about to be applied.
    #[inline]
    pub(super) fn durable_part(&self, write: &Arc<[Effect]>) -> Option<Durable> {
        let policy = self.trail.policy();
        if policy.is_empty() { None } else { self.structures.durable_part(write, policy) }
    }

    /// Whether the journal may have deadlines that were set in this boot.
    pub fn has_stored_timers(&self) -> bool {
        self.is_exact() && !self.trail.policy().is_empty() && self.structures.has_timers()
    }

    /// Tells the journal of a step of the wall clock, though no write comes.
    pub(super) fn follow_timeline(&mut self, conditions: Conditions, out: &mut Vec<Output>) {
        if self.has_stored_timers() && conditions.disk == DiskState::Sound {
            self.trail.note_timeline(conditions.timeline, out);
        }
    }

    pub fn clear(&mut self, out: &mut Vec<Output>) {
        (self.structures, self.position, self.fidelity) = (Structures::default(), Position::default(), Fidelity::Exact);
        self.earlier_boot = None;
        self.trail.forget_writes();
        self.trail.set_policy(&Arc::default());
        self.trail.restart(out);
    }

    /// A copy from disk stays there as it is, whatever the policy, until it is replaced or revived.
    pub fn follow(&mut self, policy: &Arc<Policy>, out: &mut Vec<Output>) {
        let has_changed = policy.id() != self.trail.policy().id();
        self.trail.set_policy(policy);
        if has_changed && self.wants_base() {
            self.fall_behind(out);
        }
    }

    /// Makes this copy the truth of a partition that was lost. No other copy can pass for its equal, since
    /// its position is now in the new epoch.
    pub(super) fn revive(&mut self, epoch: Epoch, terms: &Terms, conditions: Conditions, out: &mut Vec<Output>) {
        if self.is_exact() {
            // It is stale, and was chosen for what persists. A cache or a lock is better empty than old.
            let effects = self.persistent_snapshot(terms.policy.clone(), conditions);
            self.structures = Structures::default();
            effects.for_each(|effect| self.structures.apply(&effect, conditions.now, None));
        }
        if let Some(earlier) = self.earlier_boot.take() {
            let wall = terms.origin.map(|origin| conditions.now.0.saturating_add(Duration::from_millis(origin)));
            let then = earlier.reading_at(wall);
            self.structures.move_timers(then, conditions.now);
            self.trail.resume(then, conditions, out);
        }
        let may_be_stale = terms.has_accepted_loss || matches!(self.fidelity, Fidelity::Damaged | Fidelity::Exact);
        self.structures.resume_tenancies(may_be_stale, conditions.now);
        (self.position.epoch, self.fidelity) = (epoch, Fidelity::Exact);
        if self.wants_base() {
            self.fall_behind(out);
        }
    }

    fn fall_behind(&mut self, out: &mut Vec<Output>) {
        if self.position == Position::default() {
            return self.trail.restart(out);
        }
        self.trail.lapse(out);
        out.push(Output::BaseWanted);
    }

    pub fn wants_base(&self) -> bool {
        self.is_exact() && !self.trail.is_current()
    }

    /// Begins to record the copy afresh. The caller hands the effects back a part at a time, with the time that is
    /// returned here.
    pub fn begin_base(&mut self, conditions: Conditions, out: &mut Vec<Output>) -> ((Ticket, Duration), Snapshot) {
        let Self { position, fidelity, .. } = *self;
        let (timeline, at) =
            self.earlier_boot.map_or((conditions.timeline, conditions.now), |it| (it.timeline, it.last));
        let (base, effects): (_, Snapshot) = match self.is_exact() {
            true => {
                (self.trail.base_at(position, None), self.persistent_snapshot(self.trail.policy().clone(), conditions))
            }
            false => {
                let base = Base { position, fidelity, policy: self.trail.filed(), removals: None };
                let items = self.structures.items().into_effects(at);
                (base, Box::new(items.chain(self.structures.all_but_items(conditions.now))))
            }
        };
        let base = self.trail.begin_base(base, out);
        self.trail.note_timeline(timeline, out);
        ((base, at.0), effects)
    }

    fn persistent_snapshot(&self, policy: Arc<Policy>, conditions: Conditions) -> Snapshot {
        if policy.is_empty() {
            return Box::new(std::iter::empty());
        }
        Box::new(self.structures.snapshot(conditions.now).filter_map(move |effect| effect.stored(&policy)))
    }

    /// About how many bytes a base would have.
    pub fn stored_size(&self) -> usize {
        self.structures.size(|name| !self.is_exact() || self.trail.policy().mode_of(name) != Mode::None)
    }

    /// `None` if what is to be reused has changed.
    pub fn begin_copy(&mut self, position: Position, reuse: Option<Reuse>, out: &mut Vec<Output>) -> Option<Incoming> {
        let removals = match reuse {
            Some(reuse) if reuse.of != self.holding() => return None,
            reuse => reuse.map(|reuse| reuse.removals),
        };
        let structures = removals.as_ref().map(|removals| self.structures.items_less(removals)).unwrap_or_default();
        let is_recorded = !self.trail.policy().is_empty() && (removals.is_none() || self.trail.is_current());
        // While it wants a base, its writes are taken to belong to the unfinished one.
        let is_recorded = is_recorded && !self.wants_base();
        let base = is_recorded.then(|| self.trail.begin_base(self.trail.base_at(position, removals), out));
        Some(Incoming { structures, position, next_chunk: 0, base })
    }

    pub(super) fn extend_copy(
        &mut self,
        copy: &mut Incoming,
        chunk: Chunk,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        chunk.effects.iter().for_each(|effect| copy.structures.apply(effect, conditions.now, None));
        copy.next_chunk = chunk.index.wrapping_add(1);
        if let Some(base) = copy.base {
            self.trail.note_timeline(conditions.timeline, out);
            self.trail.extend_base(base, self.trail.persistent(&chunk.effects.into()), conditions.now.0, out);
        }
    }

    pub fn install(&mut self, copy: Incoming, out: &mut Vec<Output>) {
        // A straggler from a copy that was given up would undo later writes.
        if self.is_exact() && copy.position <= self.position {
            return;
        }
        (self.structures, self.position, self.fidelity) = (copy.structures, copy.position, Fidelity::Exact);
        self.earlier_boot = None;
        self.trail.forget_writes();
        if !copy.base.is_some_and(|base| self.trail.end_base(base, out)) {
            self.fall_behind(out);
        }
        if !self.trail.policy().is_empty() {
            self.trail.wait(Sequence::default(), out);
        }
    }

    /// Says whether the base is still wanted.
    pub fn extend_base(
        &mut self,
        (base, at): (Ticket, Duration),
        (part, is_last): (Vec<Effect>, bool),
        out: &mut Vec<Output>,
    ) -> bool {
        self.trail.extend_base(base, part.into(), at, out) && (!is_last || self.trail.end_base(base, out))
    }
}
