//! Whether a request may go ahead. Nothing is changed here, so a refusal means "not applied".

use filbert_protocol::{BackupOp, Error, Request, Result};

use super::{MAX_HELD, MAX_LOG_BYTES, Primary, backup::Backup, no_lease};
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
        if self.stopped {
            return Err(self.moving());
        }
        if self.held.len() >= MAX_HELD { Err(self.overloaded()) } else { Ok(()) }
    }

    /// A plan that has effects must be carried out.
    pub(super) fn plan(
        &mut self,
        contents: &Contents,
        request: &Request,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Result<Plan<Effect>> {
        self.check_serving(conditions)?;
        if let &Request::Backup(BackupOp::Read { export, page, .. }) = request {
            return self.exports.read((export, page), &contents.structures, conditions.now).map(Plan::read);
        }
        let context = self.context(contents, conditions);
        let mut plan = contents.structures.plan(request, context);
        if plan.effects.is_empty() {
            return Ok(plan);
        }
        if self.copies() < self.settings.min_copies as usize {
            let (partition, copies) = (self.partition, self.copies());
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
        if !contents.trail.is_idle() && !request.is_read() && !request.describe().may_use_disk_reserve {
            self.check_disks(contents.trail.mode_of(&plan.effects), conditions)?;
        }
        out.extend((evicted > 0).then_some(Output::Evicted(evicted)));
        Ok(plan)
    }

    /// Of the fullest member that has a copy.
    #[inline]
    pub(super) fn pressure(&self, conditions: Conditions) -> Pressure {
        let followers = self.backups.iter().filter(|backup| backup.holds_back().is_some());
        followers.map(|backup| backup.memory).fold(conditions.memory, Ord::max)
    }

    #[inline]
    pub(super) fn context(&self, contents: &Contents, conditions: Conditions) -> Context<'_> {
        let next = Position { epoch: self.epoch, sequence: contents.position.sequence.next() };
        Context { now: conditions.now, wall: conditions.wall, token: next.token(), settings: &self.settings }
    }

    pub(super) fn check_disks(&self, mode: Mode, conditions: Conditions) -> Result<()> {
        let is_full = |backup: &&Backup| backup.disk != DiskState::Sound && backup.holds_back().is_some();
        match self.backups.iter().find(is_full) {
            _ if mode == Mode::None => Ok(()),
            Some(backup) => Err(self.disk_trouble(format_args!("member {}", backup.seat.session.member))),
            None if conditions.disk == DiskState::Sound => Ok(()),
            None => Err(self.disk_trouble("its primary")),
        }
    }
}
