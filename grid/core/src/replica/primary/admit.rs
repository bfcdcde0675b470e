//! Decides whether a request may go ahead: the lease, the number of copies, and room in the log, in memory and on disk.
//!
//! No data is changed here, so a refusal means "not applied".

use filbert_protocol::{BackupOp, Error, Request, Result};

use super::{MAX_DEFERRED, MAX_LOG_BYTES, Primary, no_lease, progress::Progress};
use crate::{
    cluster::{DiskState, Position},
    memory::Pressure,
    replica::{Conditions, Output, contents::Contents},
    settings::persistence::Mode,
    structures::{Context, Effect, Plan},
};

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
    pub(super) fn plan(
        &mut self,
        contents: &Contents,
        request: &Request,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Result<Plan<Effect>> {
        self.check_serving(conditions)?;
        if let &Request::Backup(BackupOp::Read { export, page, .. }) = request {
            return self.exports.read(export, page, &contents.structures, conditions.now).map(Plan::read);
        }
        let context = self.context(contents, conditions);
        let mut plan = contents.structures.plan(request, context);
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
        if conditions.congested || self.log.bytes() >= MAX_LOG_BYTES {
            return Err(self.overloaded());
        }
        let evictions = if let Request::Backup(_) = request {
            contents.structures.check_room_to_restore(&plan.effects, self.pressure(conditions))?;
            Vec::new()
        } else {
            contents.structures.room_for(&plan.effects, self.pressure(conditions), context)?
        };
        let evicted = evictions.len();
        if evicted > 0 {
            plan.effects.insert_many(0, evictions);
        }
        if !contents.recorder.is_idle() && !request.is_read() && !request.describe().may_use_disk_reserve {
            self.check_disks(contents.recorder.mode_of(&plan.effects), conditions)?;
        }
        out.extend((evicted > 0).then_some(Output::Evicted(evicted)));
        Ok(plan)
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

    /// Refuses a persistent write if the disk of any copy that it would wait for has no room.
    pub(super) fn check_disks(&self, mode: Mode, conditions: Conditions) -> Result<()> {
        let is_full = |follower: &&Progress| follower.disk != DiskState::Sound && follower.commit_limit().is_some();
        match self.followers.iter().find(is_full) {
            _ if mode == Mode::None => Ok(()),
            Some(follower) => Err(self.disk_trouble(format_args!("member {}", follower.seat.session.member))),
            None if conditions.disk == DiskState::Sound => Ok(()),
            None => Err(self.disk_trouble("its primary")),
        }
    }
}
