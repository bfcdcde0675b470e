//! One member's copy of one partition, in whichever role the table gives it.
//!
//! A [`Replica`] is a plain state machine. The table, a message, a request or the time goes in, and [`Output`]s come
//! out. As primary it orders writes, and replies once every in-sync backup has them. As follower it applies what the
//! primary sends.
//!
//! What persists is also told to the journal, as if that were one more follower: see [`record`].

pub mod contents;
pub mod difference;
mod follower;
mod log;
pub mod message;
mod meter;
mod output;
mod primary;
pub mod record;
#[cfg(test)]
mod tests;
pub mod timeline;
mod trail;

use std::{sync::Arc, time::Duration};

use contents::{Contents, Reuse};
use filbert_protocol::{Error, ErrorKind, Load, MemberId, Moment, PartitionId, Request, Structure};
use follower::Follower;
use message::{Chunk, Message};
pub use output::{Executed, Inspected, Mark, Output, Responder};
use primary::Primary;
use timeline::Timeline;

use crate::{
    cluster::{Amendment, Assignment, DiskState, Position, Seat, SessionId},
    memory::Pressure,
    settings::{Settings, persistence::Policy},
    structures::{Items, Snapshot, Structures},
};

/// What is true of the member at one step.
#[derive(Clone, Copy)]
pub struct Conditions {
    pub now: Moment,
    pub wall: Duration,
    pub timeline: Timeline,
    /// Whether the replica's session has a lease at `now`.
    pub leased: bool,
    /// Whether the member has no room for more unacknowledged writes.
    pub congested: bool,
    /// Whether anyone listens to events.
    pub heard: bool,
    pub disk: DiskState,
    /// Whether so much is on its way to the disk that every persistent write must wait for it.
    pub disk_lags: bool,
    pub memory: Pressure,
}

/// What the cluster's state says of the member, besides the table.
#[derive(Default)]
pub struct Terms {
    pub session: Option<SessionId>,
    pub is_leaving: bool,
    /// The cluster's, and the one that this member's journal follows. With no data directory, that is the empty one.
    pub policy: Arc<Policy>,
    pub journal_policy: Arc<Policy>,
    /// Whether a loss has been accepted since the last table, so that a copy which is revived may be stale.
    pub has_accepted_loss: bool,
    /// The earliest that the origin of this member's timeline may be, if a revival needs that and it is known.
    pub origin: Option<u64>,
    pub settings: Arc<Settings>,
}

/// A whole copy to send to a follower.
pub struct Copy {
    pub seat: Seat,
    pub position: Position,
    pub taken: Moment,
    pub items: Items,
    pub rest: Snapshot,
    /// It has an older copy, of which much may still be right.
    pub follower_has_some: bool,
    /// Then writes wait for it.
    pub is_in_sync: bool,
}

pub struct Replica {
    partition: PartitionId,
    pub contents: Contents,
    role: Role,
    /// The cluster has no use for this copy, and does not count on it.
    is_unwanted: bool,
    session: Option<SessionId>,
    /// Who serves the partition, or why nobody does.
    primary: Result<MemberId, Vacancy>,
}

enum Role {
    Unseated,
    Follower(Follower),
    Primary(Primary),
}

#[derive(Clone, Copy)]
enum Vacancy {
    Unassigned,
    Lost,
}

impl Replica {
    pub fn new(partition: PartitionId, contents: Contents) -> Self {
        Self {
            partition,
            contents,
            role: Role::Unseated,
            is_unwanted: false,
            session: None,
            primary: Err(Vacancy::Unassigned),
        }
    }

    /// The session under which this replica has its role.
    pub fn session(&self) -> Option<SessionId> {
        self.session
    }

    /// Takes the role that the table gives. Any number of its versions may have been skipped.
    pub fn assign(&mut self, table: &Assignment, terms: &Terms, conditions: Conditions, out: &mut Vec<Output>) {
        let vacancy = if table.is_lost() { Vacancy::Lost } else { Vacancy::Unassigned };
        self.primary = table.primary.map(|primary| primary.session.member).ok_or(vacancy);
        self.session = terms.session;
        let seat = terms.session.and_then(|session| table.seat_of(session));
        // A member that leaves or is cut off keeps its copies, to offer them when it returns.
        let is_offered = |session| table.holding_of(session).is_some();
        self.is_unwanted =
            !(seat.is_some() || terms.is_leaving || table.is_lost() || terms.session.is_none_or(is_offered));
        match &mut self.role {
            Role::Primary(primary) if primary.epoch == table.epoch && seat.is_some() => {
                self.contents.follow(&terms.journal_policy, out);
                primary.follow_settings(&mut self.contents, &terms.settings, conditions, out);
                return primary.follow_table(&self.contents, table, conditions, out);
            }
            Role::Follower(follower) if follower.epoch == table.epoch && Some(follower.seat) == seat => {
                follower.is_in_sync = table.backups.contains(&follower.seat);
                return self.contents.follow(&terms.journal_policy, out);
            }
            _ => self.abandon(&Error::unavailable("the partition has a new primary"), out),
        }
        self.role = Role::Unseated;
        let Some((seat, primary)) = seat.zip(table.primary) else { return };
        if self.contents.position.epoch < table.origin {
            self.contents.clear(out);
        }
        self.contents.follow(&terms.journal_policy, out);
        self.role = if seat == primary {
            if self.contents.position.epoch < table.revival {
                self.contents.revive(table.epoch, terms, conditions, out);
            }
            Role::Primary(Primary::take_office(
                self.partition,
                &mut self.contents,
                (table, &terms.settings),
                conditions,
                out,
            ))
        } else {
            let follower = Follower::new(table.epoch, seat, primary.session.member, table.backups.contains(&seat));
            follower.report(&self.contents, None, conditions, out);
            Role::Follower(follower)
        };
    }

    /// Gives up the role that another member id had. The copy stays on offer: it may be the last.
    pub fn unseat(&mut self, out: &mut Vec<Output>) {
        self.abandon(&Error::unavailable("this member has a new id"), out);
        (self.role, self.session) = (Role::Unseated, None);
    }

    pub fn execute(
        &mut self,
        asked: (&Request, Duration),
        responder: impl FnOnce() -> Box<dyn Responder>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Executed {
        match (&mut self.role, self.primary) {
            (Role::Primary(primary), _) => primary.execute(&mut self.contents, asked, responder, conditions, out),
            (_, Ok(primary)) => Executed::Elsewhere(primary),
            (_, Err(_)) => Executed::Now(Err(self.refusal(conditions))),
        }
    }

    pub fn inspect<T>(
        &mut self,
        read: impl FnOnce(&mut Structures) -> T,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Inspected<T> {
        match &mut self.role {
            Role::Primary(primary) => primary.inspect(&mut self.contents, read, conditions, out),
            _ => Err(self.refusal(conditions)),
        }
    }

    /// Why this copy does not serve.
    fn refusal(&self, conditions: Conditions) -> Error {
        let partition = self.partition;
        match self.primary {
            Ok(_) => Error::unavailable(format!("partition {partition} is moving to a new primary")),
            Err(Vacancy::Lost) if conditions.leased => {
                let message =
                    format!("partition {partition} is lost, or waits for a member's disk; see `filbert status`");
                Error::new(ErrorKind::PartitionLost, message)
            }
            Err(_) => Error::unavailable(format!(
                "partition {partition} has no primary; this member may not have joined a cluster"
            )),
        }
    }

    /// A message of another epoch is dropped. If it is the table here that is behind, the sender
    /// tries again.
    pub fn receive(&mut self, from: MemberId, message: Message, conditions: Conditions, out: &mut Vec<Output>) {
        match (&mut self.role, message) {
            (Role::Follower(follower), Message::Write(write)) => {
                follower.on_write(&mut self.contents, &write, conditions, out);
            }
            (Role::Follower(follower), Message::Probe(epoch, probe)) if epoch == follower.epoch => {
                follower.report(&self.contents, Some(probe), conditions, out);
            }
            (Role::Primary(primary), Message::Holds { epoch, seat, standing, probe })
                if epoch == primary.epoch && seat.session.member == from =>
            {
                primary.on_holds(&self.contents, (seat, standing, probe), conditions, out);
            }
            _ => {}
        }
    }

    pub fn install(&mut self, chunk: (Chunk, Option<Reuse>), conditions: Conditions, out: &mut Vec<Output>) -> bool {
        match &mut self.role {
            Role::Follower(follower) => follower.on_chunk(&mut self.contents, chunk, conditions, out),
            _ => false,
        }
    }

    /// So many more of its records are on disk.
    pub fn on_saved(&mut self, records: u64, conditions: Conditions, out: &mut Vec<Output>) {
        let before = self.contents.trail.holds_back();
        self.contents.trail.on_saved(records);
        match &mut self.role {
            _ if before == self.contents.trail.holds_back() => {}
            Role::Primary(primary) => primary.commit(&self.contents, out),
            Role::Follower(follower) => follower.report(&self.contents, None, conditions, out),
            Role::Unseated => {}
        }
    }

    pub fn tick(&mut self, conditions: Conditions, out: &mut Vec<Output>) {
        if let Role::Primary(primary) = &mut self.role {
            primary.tick(&mut self.contents, conditions, out);
        }
    }

    /// Does a little of the work that a clear or a wave of expiries left. `false` once that is done.
    pub fn sweep(&mut self, conditions: Conditions, out: &mut Vec<Output>) -> bool {
        // Only under the lease: a later session may have been opened with this copy on offer.
        if conditions.leased && std::mem::take(&mut self.is_unwanted) {
            self.contents.clear(out);
        }
        self.contents.follow_timeline(conditions, out);
        let has_scrap = self.contents.structures.free_some();
        match &mut self.role {
            Role::Primary(primary) => primary.sweep(&mut self.contents, conditions, out) || has_scrap,
            _ => has_scrap,
        }
    }

    pub fn begin_copy(&mut self, only_in_sync: bool, now: Moment) -> Option<Copy> {
        let Role::Primary(primary) = &mut self.role else { return None };
        let (seat, follower_has_some, is_in_sync) = primary.begin_copy(&self.contents, only_in_sync)?;
        let Contents { structures, position, .. } = &self.contents;
        let (items, rest) = (structures.items(), structures.all_but_items(now));
        Some(Copy { seat, position: *position, taken: now, items, rest, follower_has_some, is_in_sync })
    }

    pub fn copy_should_yield(&mut self, seat: Seat, conditions: Conditions) -> bool {
        if let Role::Primary(primary) = &mut self.role { primary.copy_should_yield(seat, conditions) } else { false }
    }

    pub fn copy_is_outrun(&self, conditions: Conditions) -> bool {
        self.as_primary().is_some_and(|primary| primary.copy_is_outrun(conditions))
    }

    pub fn structures(&self) -> &Structures {
        &self.contents.structures
    }

    pub fn end_copy(
        &mut self,
        (seat, at): (Seat, Position),
        done: bool,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        if let Role::Primary(primary) = &mut self.role
            && primary.epoch == at.epoch
        {
            primary.end_copy(&self.contents, seat, done, conditions, out);
        }
    }

    pub fn amendments(&self, now: Moment) -> impl Iterator<Item = Amendment> {
        self.as_primary().into_iter().flat_map(move |primary| primary.amendments(&self.contents, now))
    }

    pub fn marks(&self, sources: &[Structure]) -> Option<Vec<Mark>> {
        let primary = self.as_primary()?;
        sources.iter().map(|source| primary.mark(&self.contents, source)).collect()
    }

    pub fn abandon(&mut self, why: &Error, out: &mut Vec<Output>) {
        if let Role::Primary(primary) = &mut self.role {
            primary.abandon(why, out);
        }
    }

    pub fn unacknowledged_bytes(&self) -> usize {
        self.as_primary().map_or(0, Primary::unacknowledged_bytes)
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        let incoming = if let Role::Follower(follower) = &self.role { follower.footprint() } else { 0 };
        self.contents.structures.footprint() + incoming
    }

    /// `None` unless it is the primary.
    pub fn read_meter(&mut self) -> Option<Load> {
        let Role::Primary(primary) = &mut self.role else { return None };
        let mut load = primary.read_meter();
        load.memory = self.contents.structures.footprint() as u64;
        Some(load)
    }

    pub fn full_followers(&self) -> impl Iterator<Item = MemberId> {
        self.as_primary().into_iter().flat_map(Primary::full_followers)
    }

    pub fn is_primary(&self) -> bool {
        self.as_primary().is_some()
    }

    fn as_primary(&self) -> Option<&Primary> {
        if let Role::Primary(primary) = &self.role { Some(primary) } else { None }
    }
}
