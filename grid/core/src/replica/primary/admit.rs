//! Decides whether a request may go ahead: the lease, the number of copies, and room in the log, in memory and on disk.
//!
//! No data is changed here, so a refusal means "not applied".

use filbert_protocol::{Error, Part, ParticipantOp, Reply, Request, Result, UpkeepOp};

use super::{MAX_DEFERRED, MAX_LOG_BYTES, Primary, no_lease, progress::Progress};
use crate::{
    amount::Amount,
    cluster::{DiskState, Position},
    memory::Pressure,
    replica::{Conditions, Output, contents::Contents},
    settings::persistence::Mode,
    structures::{Context, Effect, Plan},
};

/// A write travels as one message, which must fit a link.
const MAX_WRITE_BYTES: usize = 120 << 20;

impl Primary {
    #[inline]
    pub(super) fn check_serving(&self, conditions: Conditions) -> Result<()> {
        if !conditions.leased {
            return Err(no_lease());
        }
        if self.is_stopped {
            return Err(self.handing_over());
        }
        if self.deferred.len() >= MAX_DEFERRED { Err(self.overloaded()) } else { Ok(()) }
    }

    /// The caller must carry out a plan that has effects, since its evictions have been counted.
    #[inline]
    pub(super) fn plan(
        &mut self,
        contents: &Contents,
        request: &Request,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Result<Plan<Effect>> {
        self.check_serving(conditions)?;
        if (!self.claims.is_empty() || contents.structures.has_prepared())
            && let Some(plan) = self.plan_around_transactions(contents, request, conditions, out)
        {
            return plan;
        }
        match request {
            _ if self.parked.hold_up(request, conditions.now) => Ok(Plan::blocked(Reply::KeyIsLocked)),
            Request::Park(map, op) => self.plan_parking(contents, (request, map, op), conditions, out),
            Request::Participant(_, op) => self.plan_step(contents, (request, op), conditions, out),
            _ => self.admit(contents, request, conditions, out),
        }
    }

    /// Plans a request that no job holds up, and finds room for its effects.
    pub(super) fn admit(
        &mut self,
        contents: &Contents,
        request: &Request,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Result<Plan<Effect>> {
        if let Request::Backup(op) = request
            && let Some(answer) = self.exports.answer(op, &contents.structures, conditions.now)
        {
            return answer.map(Plan::read);
        }
        let plan = contents.structures.plan(request, self.context(contents, conditions));
        self.admit_plan(contents, request, plan, conditions, out)
    }

    /// Finds room for a plan's effects.
    #[inline]
    pub(super) fn admit_plan(
        &mut self,
        contents: &Contents,
        request: &Request,
        mut plan: Plan<Effect>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Result<Plan<Effect>> {
        if plan.effects.is_empty() {
            return Ok(plan);
        }
        if self.copies() < self.settings.min_copies as usize {
            let partition = self.partition;
            let copies = self.copies();
            return Err(Error::unavailable(format!(
                "partition {partition} has {copies} copies, fewer than `min-copies`"
            )));
        }
        if conditions.congested
            || self.unacknowledged_bytes() >= MAX_LOG_BYTES
            || self.log.bytes() >= Self::max_log(contents, conditions)
        {
            return Err(self.overloaded());
        }
        if plan.effects.len() > 1 && plan.effects.iter().map(Effect::size).sum::<usize>() > MAX_WRITE_BYTES {
            return Err(Error::invalid("this changes too much of one partition at once; do it in smaller batches"));
        }
        if !contents.recorder.is_idle() && !request.is_read() && !request.describe().may_use_disk_reserve {
            let destroys = matches!(request, Request::Upkeep(_, UpkeepOp::Destroy { .. }));
            let removes = destroys || plan.effects.iter().all(Effect::is_removal);
            self.check_disks(contents.recorder.mode_of(&plan.effects), removes, conditions)?;
        }
        let evictions = match request {
            Request::Participant(_, op) => self.make_room_for_step(contents, (request, op), conditions, out)?,
            _ => self.make_room(contents, request, &plan.effects, conditions, out)?,
        };
        let evicted = evictions.len();
        if evicted > 0 {
            plan.effects.insert_many(0, evictions);
        }
        out.extend((evicted > 0).then_some(Output::Evicted(evicted)));
        if self.has_event_journals() && !matches!(request, Request::Backup(_)) {
            let entries = contents.structures.journal_entries(&plan.effects, self.context(contents, conditions));
            plan.effects.extend(entries);
        }
        Ok(plan)
    }

    #[inline]
    pub(super) fn has_event_journals(&self) -> bool {
        self.settings.journal_capacity.may_differ_from(0)
    }

    /// The evictions that must come before a write, or why it is refused.
    #[inline]
    fn make_room(
        &mut self,
        contents: &Contents,
        request: &Request,
        write: &[Effect],
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Result<Vec<Effect>> {
        let (structures, pressure) = (&contents.structures, self.pressure(conditions));
        if let Request::Backup(_) = request {
            self.limits.note_restore(conditions.now);
            return structures.check_room_to_restore(write, pressure).map(|()| Vec::new());
        }
        let excess = match self.settings.limits_maps() {
            true => self.limits.admit((request, write), structures, &self.settings, conditions.now, out)?,
            false => Amount::NONE,
        };
        let evictions = structures.room_for(write, excess, pressure, self.context(contents, conditions));
        evictions.inspect_err(|_| self.limits.recount(write, structures, &self.settings))
    }

    /// Room is found when parts are checked, for each structure by itself. What has been prepared is never refused.
    fn make_room_for_step(
        &mut self,
        contents: &Contents,
        (request, op): (&Request, &ParticipantOp),
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Result<Vec<Effect>> {
        let (ParticipantOp::Prepare { parts, .. } | ParticipantOp::Commit { parts, .. }) = op else {
            return Ok(Vec::new());
        };
        let mut evictions = Vec::new();
        for Part { structure, mutations, .. } in parts.iter().filter(|part| !part.mutations.is_empty()) {
            let write = contents.structures.effects_of(structure, mutations, self.context(contents, conditions));
            evictions.extend(self.make_room(contents, request, &write, conditions, out)?);
            // It is counted again once it is prepared or applied.
            self.limits.recount(&write, &contents.structures, &self.settings);
        }
        Ok(evictions)
    }

    /// The memory pressure of the fullest member that has a copy.
    #[inline]
    pub(super) fn pressure(&self, conditions: Conditions) -> Pressure {
        let followers = self.followers.iter().filter(|follower| follower.commit_limit().is_some());
        followers.map(|follower| follower.memory).fold(conditions.memory, Ord::max)
    }

    #[inline]
    pub(super) fn context(&self, contents: &Contents, conditions: Conditions) -> Context<'_> {
        let next = Position { epoch: self.epoch, sequence: contents.position.sequence.next() };
        Context { now: conditions.now, wall: conditions.wall, token: next.token(), settings: &self.settings }
    }

    /// Refuses a persistent write if the disk of any copy that it would wait for has no room. A full disk has room for one
    /// that only `removes`.
    pub(super) fn check_disks(&self, mode: Mode, removes: bool, conditions: Conditions) -> Result<()> {
        let takes_it = |disk| disk == DiskState::Sound || disk == DiskState::Full && removes;
        let is_full = |follower: &&Progress| !takes_it(follower.disk) && follower.commit_limit().is_some();
        match self.followers.iter().find(is_full) {
            _ if mode == Mode::None => Ok(()),
            Some(follower) => Err(self.disk_trouble(format_args!("member {}", follower.seat.session.member))),
            None if takes_it(conditions.disk) => Ok(()),
            None => Err(self.disk_trouble("its primary")),
        }
    }
}
