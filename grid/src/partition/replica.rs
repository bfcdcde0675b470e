//! One member's copy of one partition, in whichever role the table gives it.

use std::time::Duration;

use filbert_protocol::{Error, ErrorKind, MemberId, PartitionId, Request, Structure};

use super::{
    Executed, Inspected, Output, Responder,
    follower::Follower,
    message::{Chunk, Message, Position, Write},
    primary::Primary,
};
use crate::{
    cluster::{Amendment, Assignment, Seat, SessionId},
    env::Moment,
    events::Mark,
    structures::{Snapshot, Structures},
};

/// What is true of the member at one step.
#[derive(Clone, Copy)]
pub(super) struct Conditions {
    pub(super) now: Moment,
    pub(super) wall: Duration,
    /// Whether the replica's session has a lease at `now`.
    pub(super) leased: bool,
    /// Whether the member has no room for more unacknowledged writes.
    pub(super) congested: bool,
    pub(super) min_copies: usize,
    /// Whether anyone listens to events.
    pub(super) heard: bool,
}

/// The data, and the last write that it reflects.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) structures: Structures,
    pub(super) position: Position,
}

impl Contents {
    pub(super) fn apply(&mut self, write: &Write, now: Moment) {
        write.effects.iter().for_each(|effect| self.structures.apply(effect, now, None));
        self.position = write.position;
    }
}

/// A whole copy to send to a follower.
pub(super) struct Copy {
    pub(super) seat: Seat,
    pub(super) position: Position,
    pub(super) effects: Snapshot,
    /// It has an older copy, of which much may still be right.
    pub(super) follower_has_some: bool,
}

pub(super) struct Replica {
    partition: PartitionId,
    contents: Contents,
    role: Role,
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
    pub(super) fn new(partition: PartitionId) -> Self {
        Self {
            partition,
            contents: Contents::default(),
            role: Role::Unseated,
            session: None,
            primary: Err(Vacancy::Unassigned),
        }
    }

    /// The session under which this replica has its role.
    pub(super) fn session(&self) -> Option<SessionId> {
        self.session
    }

    /// Takes the role that the table gives. Any number of its versions may have been skipped.
    pub(super) fn assign(
        &mut self,
        table: &Assignment,
        (member, session): (MemberId, Option<SessionId>),
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        let vacancy = if table.is_lost() { Vacancy::Lost } else { Vacancy::Unassigned };
        self.primary = table.primary.map(|primary| primary.session.member).ok_or(vacancy);
        self.session = session;
        let seat = session.and_then(|session| table.seat_of(session));
        match &mut self.role {
            Role::Primary(primary) if primary.epoch == table.epoch && seat.is_some() => {
                return primary.follow_table(&self.contents, table, conditions, out);
            }
            Role::Follower(follower) if follower.epoch == table.epoch && Some(follower.seat) == seat => return,
            _ => self.abandon(&Error::unavailable("the partition has a new primary"), out),
        }
        // A holder of a lost partition keeps its copy, for when it has a session again.
        let holds = seat.is_some() || table.holders.iter().any(|holder| holder.member == member);
        if !holds || self.contents.position.epoch < table.origin {
            self.contents = Contents::default();
        }
        self.role = match (seat, table.primary) {
            (Some(seat), Some(primary)) if seat == primary => {
                Role::Primary(Primary::take_office(self.partition, &mut self.contents, table, conditions, out))
            }
            (Some(seat), Some(primary)) => {
                let follower = Follower::new(table.epoch, seat, primary.session.member);
                follower.report(&self.contents, None, out);
                Role::Follower(follower)
            }
            _ => Role::Unseated,
        };
    }

    pub(super) fn execute(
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

    pub(super) fn inspect<T>(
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
                let message = format!("every copy of partition {partition} is gone; see `filbert status`");
                Error::new(ErrorKind::PartitionLost, message)
            }
            Err(_) => Error::unavailable(format!(
                "partition {partition} has no primary; this member may not have joined a cluster"
            )),
        }
    }

    /// A message of another epoch is dropped. If it is the table here that is behind, the sender
    /// tries again.
    pub(super) fn receive(&mut self, from: MemberId, message: Message, conditions: Conditions, out: &mut Vec<Output>) {
        match (&mut self.role, message) {
            (Role::Follower(follower), Message::Write(write)) => {
                follower.on_write(&mut self.contents, &write, conditions.now, out);
            }
            (Role::Follower(follower), Message::Probe(epoch, probe)) if epoch == follower.epoch => {
                follower.report(&self.contents, Some(probe), out);
            }
            (Role::Primary(primary), Message::Holds { epoch, seat, position, probe })
                if epoch == primary.epoch && seat.session.member == from =>
            {
                primary.on_holds(&self.contents, (seat, position, probe), conditions, out);
            }
            _ => {}
        }
    }

    pub(super) fn install(&mut self, chunk: Chunk, now: Moment) -> bool {
        match &mut self.role {
            Role::Follower(follower) => follower.on_chunk(&mut self.contents, chunk, now),
            _ => false,
        }
    }

    pub(super) fn tick(&mut self, conditions: Conditions, out: &mut Vec<Output>) {
        if let Role::Primary(primary) = &mut self.role {
            primary.tick(&mut self.contents, conditions, out);
        }
    }

    /// Does a little of the work that a clear or a wave of expiries left. `false` once that is done.
    pub(super) fn sweep(&mut self, conditions: Conditions, out: &mut Vec<Output>) -> bool {
        let has_scrap = self.contents.structures.free_some();
        match &mut self.role {
            Role::Primary(primary) => primary.sweep(&mut self.contents, conditions, out) || has_scrap,
            _ => has_scrap,
        }
    }

    pub(super) fn begin_copy(&mut self, now: Moment) -> Option<Copy> {
        let Role::Primary(primary) = &mut self.role else { return None };
        let (seat, follower_has_some) = primary.begin_copy(&self.contents)?;
        Some(Copy { seat, position: self.contents.position, effects: self.snapshot(now), follower_has_some })
    }

    pub(super) fn copy_should_yield(&mut self, seat: Seat, conditions: Conditions) -> bool {
        if let Role::Primary(primary) = &mut self.role { primary.copy_should_yield(seat, conditions) } else { false }
    }

    pub(super) fn structures(&self) -> &Structures {
        &self.contents.structures
    }

    pub(super) fn snapshot(&self, now: Moment) -> Snapshot {
        self.contents.structures.snapshot(now)
    }

    pub(super) fn end_copy(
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

    pub(super) fn amendments(&self, now: Moment) -> impl Iterator<Item = Amendment> {
        self.as_primary().into_iter().flat_map(move |primary| primary.amendments(&self.contents, now))
    }

    pub(super) fn marks(&self, sources: &[Structure]) -> Option<Vec<Mark>> {
        let primary = self.as_primary()?;
        sources.iter().map(|source| primary.mark(&self.contents, source)).collect()
    }

    pub(super) fn abandon(&mut self, why: &Error, out: &mut Vec<Output>) {
        if let Role::Primary(primary) = &mut self.role {
            primary.abandon(why, out);
        }
    }

    pub(super) fn unacknowledged_bytes(&self) -> usize {
        self.as_primary().map_or(0, Primary::unacknowledged_bytes)
    }

    pub(super) fn is_primary(&self) -> bool {
        self.as_primary().is_some()
    }

    fn as_primary(&self) -> Option<&Primary> {
        if let Role::Primary(primary) = &self.role { Some(primary) } else { None }
    }
}
