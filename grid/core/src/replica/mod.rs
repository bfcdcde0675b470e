//! One member's copy of one partition, in whichever role the table gives it.
//!
//! A [`Replica`] is a plain state machine. The table, a message, a request or the time goes in, and [`Output`]s come
//! out. As primary it orders writes, and replies once every in-sync backup has them. As follower it applies what the
//! primary sends. What persists is also sent to the journal, as if that were one more follower: see [`record`].
//!
//! These invariants hold whatever peers, clients and disks send, and most are asserted where they are kept:
//!
//! - A primary commits only what it has applied and, where a write must be on disk, saved.
//! - Replies and events leave in the order of their writes, and never before those are committed.
//! - A primary writes only in its own epoch, and its log has no holes.
//! - A write with a ticket is applied once, and after the one that it names.
//! - A follower applies a write only to an exact copy, and only if it is the next in sequence.
//! - The journal confirms no more records than it was given.
//!
//! That epochs only rise is the table's promise. It is not asserted here, because a member whose cluster was put back
//! to an older state sees them fall, and must then go on.

pub mod contents;
pub mod difference;
mod follower;
mod log;
pub mod message;
mod meter;
mod output;
mod primary;
pub mod record;
mod recorder;
pub mod replies;
#[cfg(test)]
mod tests;
pub mod timeline;
mod visit;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use contents::{Contents, Reuse};
use filbert_protocol::{Error, ErrorKind, Load, MemberId, Moment, Name, PartitionId, Request, Structure, Ticket};
use follower::Follower;
use message::{Chunk, Message};
pub use output::{EventOrigin, Executed, Inspected, Output, Responder, Watermark};
pub use primary::CLAIM_LEASE;
use primary::{Asked, Primary};
use replies::Replies;
use timeline::Timeline;
pub use visit::Visit;

use crate::{
    amount::Amount,
    cluster::{Amendment, Assignment, DiskState, Epoch, Position, Seat, SessionId},
    memory::Pressure,
    quota::Quotas,
    settings::{Settings, persistence::Policy},
    structures::{Items, Snapshot, Structures},
};

pub struct Replica {
    partition: PartitionId,
    pub contents: Contents,
    state: State,
    /// The cluster has no use for this copy, so the next sweep clears it.
    is_unwanted: bool,
    session: Option<SessionId>,
    /// Who serves the partition, or why nobody does.
    primary: Result<MemberId, NoPrimary>,
}

/// Each role owns the state that only it needs.
#[expect(clippy::large_enum_variant, reason = "there are 271, and a box would cost each request a cache miss")]
enum State {
    Unseated,
    Follower(Follower),
    Primary(Primary),
}

/// What a replica is to its partition, and in which epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Unseated,
    Joining(Epoch),
    Backup(Epoch),
    Primary(Epoch),
}

#[derive(Clone, Copy)]
enum NoPrimary {
    Unassigned,
    /// Its holders have it on their disks, and are away.
    Awaited,
    Lost,
}

/// What is true of the member at one step of a replica.
#[derive(Clone, Copy)]
pub struct Conditions {
    pub now: Moment,
    pub wall: Duration,
    pub timeline: Timeline,
    /// Whether the replica's session has a lease at `now`.
    pub leased: bool,
    /// Whether it has a [read lease](crate::cluster::lease) too. Without that a backup may have been promoted.
    pub has_read_lease: bool,
    /// Whether the [`Replies`] of all the member's partitions hold too much.
    pub replies_crowd: bool,
    /// Whether the member has no room for more unacknowledged writes.
    pub congested: bool,
    /// Whether anyone subscribes to any events. If not, events are only counted.
    pub has_subscribers: bool,
    pub disk: DiskState,
    /// Whether so much is on its way to the disk that every persistent write must wait for it.
    pub disk_lags: bool,
    pub memory: Pressure,
    /// How many bytes new copies of partitions may add to the member.
    pub room_for_copies: usize,
}

/// What the cluster's state says of the member, besides the table.
#[derive(Clone, Default)]
pub struct MemberState {
    /// With no session a replica takes no role, and keeps its copy as it is.
    pub session: Option<SessionId>,
    /// How often the cluster has been recovered.
    pub generation: u32,
    /// The sessions that are leaving, perhaps with this one.
    pub leavers: Vec<SessionId>,
    /// The lost partitions that only wait for members with disks.
    pub awaited: BTreeSet<PartitionId>,
    /// What the cluster persists.
    pub policy: Arc<Policy>,
    /// What this member's journal keeps. That is the cluster's policy, or nothing if there is no data directory.
    pub journal_policy: Arc<Policy>,
    /// Whether a loss has been accepted since the last table, so that a copy which is revived may be stale.
    pub has_accepted_loss: bool,
    /// The earliest that the origin of this member's timeline may be, if a revival needs that and it is known.
    pub timeline_origin: Option<u64>,
    pub settings: Arc<Settings>,
    pub quotas: Arc<Quotas>,
}

/// A whole copy to send to a follower.
pub struct OutgoingCopy {
    pub seat: Seat,
    pub position: Position,
    pub footprint: usize,
    /// When the snapshot was taken. Its timers count from then.
    pub taken: Moment,
    pub items: Items,
    /// Everything but the items.
    pub rest: Snapshot,
    pub replies: Replies,
    /// The follower has an older copy, of which much may still be right.
    pub follower_has_data: bool,
    /// The follower is an in-sync backup, so writes wait until the copy has arrived.
    pub is_in_sync: bool,
}

impl Replica {
    pub fn new(partition: PartitionId, contents: Contents) -> Self {
        Self {
            partition,
            contents,
            state: State::Unseated,
            is_unwanted: false,
            session: None,
            primary: Err(NoPrimary::Unassigned),
        }
    }

    /// The session under which this replica has its role.
    pub fn session(&self) -> Option<SessionId> {
        self.session
    }

    pub fn role(&self) -> Role {
        match &self.state {
            State::Unseated => Role::Unseated,
            State::Follower(follower) if follower.is_in_sync => Role::Backup(follower.epoch),
            State::Follower(follower) => Role::Joining(follower.epoch),
            State::Primary(primary) => Role::Primary(primary.epoch),
        }
    }

    /// Takes the role that the table gives. Any number of the table's versions may have been skipped.
    pub fn assign(&mut self, table: &Assignment, member: &MemberState, conditions: Conditions, out: &mut Vec<Output>) {
        let no_primary = match table.is_lost() {
            true if member.awaited.contains(&self.partition) => NoPrimary::Awaited,
            true => NoPrimary::Lost,
            false => NoPrimary::Unassigned,
        };
        self.primary = table.primary.map(|primary| primary.session.member).ok_or(no_primary);
        self.session = member.session;
        let seat = member.session.and_then(|session| table.seat_of(session));
        // A member that leaves or is cut off keeps its copies, to offer them when it returns.
        let is_offered = |session| table.holding_of(session).is_some();
        let keeps_it = |session| is_offered(session) || member.leavers.contains(&session);
        self.is_unwanted = !(seat.is_some() || table.is_lost() || member.session.is_none_or(keeps_it));
        match &mut self.state {
            State::Primary(primary) if primary.epoch == table.epoch && seat.is_some() => {
                self.contents.follow_policy(&member.journal_policy, out);
                primary.follow_settings(&mut self.contents, &member.settings, conditions, out);
                return primary.follow_table(&self.contents, table, &member.leavers, conditions, out);
            }
            State::Follower(follower) if follower.epoch == table.epoch && Some(follower.seat) == seat => {
                follower.is_in_sync = table.backups.contains(&follower.seat);
                return self.contents.follow_policy(&member.journal_policy, out);
            }
            _ => self.fail_pending(&Error::unavailable("the partition has a new primary"), out),
        }
        match std::mem::replace(&mut self.state, State::Unseated) {
            State::Primary(primary) => self.contents.unpublished.extend(primary.into_unpublished()),
            // A primary that stays in sync has handed over, which it does only once all is published.
            State::Follower(follower) if table.backups.iter().any(|it| it.session.member == follower.primary) => {
                self.contents.unpublished.clear();
            }
            State::Follower(_) | State::Unseated => {}
        }
        let Some((seat, primary)) = seat.zip(table.primary) else { return };
        if self.contents.position.epoch < table.origin {
            self.contents.clear(out);
            if table.origin > Epoch(1) {
                self.contents.replies.restart_at(primary.since);
            }
        }
        self.contents.follow_policy(&member.journal_policy, out);
        self.state = if seat == primary {
            if self.contents.position.epoch < table.revival {
                self.contents.revive(table.epoch, member, conditions, out);
                self.contents.replies.restart_at(primary.since);
            }
            State::Primary(Primary::new(self.partition, &mut self.contents, table, member, conditions, out))
        } else {
            let follower = Follower::new(table.epoch, seat, primary.session.member, table.backups.contains(&seat));
            follower.report(&self.contents, None, conditions, out);
            State::Follower(follower)
        };
    }

    /// Gives up the role that the member had under an earlier id. The copy is kept, since it may be the last.
    pub fn unseat(&mut self, out: &mut Vec<Output>) {
        self.fail_pending(&Error::unavailable("this member has a new id"), out);
        self.state = State::Unseated;
        self.session = None;
    }

    /// Runs a request, if this is the primary. A request that is blocked waits for up to `wait`. `responder` is called
    /// only if the reply is not ready at once.
    pub fn execute(
        &mut self,
        request: &Request,
        ticket: Option<&Ticket>,
        wait: Duration,
        responder: impl FnOnce() -> Box<dyn Responder>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Executed {
        match (&mut self.state, self.primary) {
            (State::Primary(primary), _) => {
                primary.execute(&mut self.contents, Asked { request, ticket, wait }, responder, conditions, out)
            }
            (_, Ok(primary)) => Executed::Elsewhere(primary),
            (_, Err(_)) => Executed::Now(Err(self.refusal(conditions))),
        }
    }

    /// Reads the structures directly, as a query does, if this is the primary.
    pub fn inspect<T>(
        &mut self,
        read: impl FnOnce(&mut Structures) -> T,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Inspected<T> {
        match &mut self.state {
            State::Primary(primary) => primary.inspect(&mut self.contents, read, conditions, out),
            _ => Err(self.refusal(conditions)),
        }
    }

    /// Why this copy does not serve.
    fn refusal(&self, conditions: Conditions) -> Error {
        let partition = self.partition;
        match self.primary {
            Ok(_) => Error::unavailable(format!("partition {partition} is moving to a new primary")),
            Err(NoPrimary::Lost) if conditions.leased => {
                Error::new(ErrorKind::PartitionLost, format!("partition {partition} is lost; see `filbert status`"))
            }
            Err(NoPrimary::Awaited) if conditions.leased => {
                Error::unavailable(format!("partition {partition} waits for a member's disk; see `filbert status`"))
            }
            Err(_) => Error::unavailable(format!(
                "partition {partition} has no primary; this member may not have joined a cluster"
            )),
        }
    }

    /// A message of another epoch is dropped. If it is this member's table that is behind, the sender tries again.
    pub fn receive(&mut self, from: MemberId, message: Message, conditions: Conditions, out: &mut Vec<Output>) {
        match (&mut self.state, message) {
            (State::Follower(follower), Message::Write(write)) => {
                follower.on_write(&mut self.contents, write, conditions, out);
            }
            (State::Follower(follower), Message::Probe(epoch, probe)) if epoch == follower.epoch => {
                follower.report(&self.contents, Some(probe), conditions, out);
            }
            (State::Follower(follower), Message::Published(position)) if position.epoch == follower.epoch => {
                self.contents.note_published(position.sequence);
            }
            (State::Primary(primary), Message::Ack(ack))
                if ack.epoch == primary.epoch && ack.seat.session.member == from =>
            {
                primary.on_ack(&self.contents, &ack, conditions, out);
            }
            _ => {}
        }
    }

    /// Takes one chunk of a whole copy, and says whether it was accepted.
    pub fn receive_chunk(
        &mut self,
        chunk: Chunk,
        reuse: Option<Reuse>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> bool {
        match &mut self.state {
            State::Follower(follower) => follower.on_chunk(&mut self.contents, chunk, reuse, conditions, out),
            _ => false,
        }
    }

    /// The journal has synced so many more of this partition's records.
    pub fn on_saved(&mut self, records: u64, conditions: Conditions, out: &mut Vec<Output>) {
        let before = self.contents.recorder.commit_limit();
        self.contents.recorder.on_saved(records);
        match &mut self.state {
            _ if before == self.contents.recorder.commit_limit() => {}
            State::Primary(primary) => primary.commit(&self.contents, out),
            State::Follower(follower) => follower.report(&self.contents, None, conditions, out),
            State::Unseated => {}
        }
    }

    pub fn tick(&mut self, conditions: Conditions, out: &mut Vec<Output>) {
        if let State::Primary(primary) = &mut self.state {
            primary.tick(&mut self.contents, conditions, out);
        }
    }

    /// Does a little of the work that a clear or a wave of expiries left, and says whether there is more.
    pub fn sweep(&mut self, conditions: Conditions, out: &mut Vec<Output>) -> bool {
        // Without the lease, a later session may already have offered this copy to the cluster.
        if conditions.leased && std::mem::take(&mut self.is_unwanted) {
            self.contents.clear(out);
        }
        self.contents.follow_timeline(conditions, out);
        self.contents.replies.sweep(conditions.now, conditions.replies_crowd);
        let has_more_to_free = self.contents.structures.free_some();
        match &mut self.state {
            State::Primary(primary) => primary.sweep(&mut self.contents, conditions, out) || has_more_to_free,
            _ => has_more_to_free,
        }
    }

    /// Evicts up to about so much of a map, if this is the primary, and returns how much that was.
    pub fn trim(&mut self, map: &Name, amount: Amount, conditions: Conditions, out: &mut Vec<Output>) -> Amount {
        let State::Primary(primary) = &mut self.state else { return Amount::NONE };
        primary.trim(&mut self.contents, map, amount, conditions, out)
    }

    /// Frees the counts of events that are not needed. `followed` gives the structures that have subscribers anywhere.
    pub fn forget_event_counts(
        &mut self,
        followed: impl FnOnce() -> Vec<Structure>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        if let State::Primary(primary) = &mut self.state {
            primary.forget_event_counts(&mut self.contents, followed, conditions, out);
        }
    }

    /// A snapshot for the next follower that needs a whole copy. The caller must [end](Self::end_copy) it.
    pub fn begin_copy(&mut self, only_in_sync: bool, now: Moment) -> Option<OutgoingCopy> {
        let State::Primary(primary) = &mut self.state else { return None };
        primary.begin_copy(&self.contents, only_in_sync, now)
    }

    /// Whether the copy for this seat should pause, to leave the processor to requests.
    pub fn copy_should_yield(&mut self, seat: Seat, conditions: Conditions) -> bool {
        if let State::Primary(primary) = &mut self.state { primary.copy_should_yield(seat, conditions) } else { false }
    }

    /// Whether so much log is kept for a slow copy that writes would soon be refused.
    pub fn copy_is_outrun(&self, conditions: Conditions) -> bool {
        self.as_primary().is_some_and(|primary| primary.copy_is_outrun(&self.contents, conditions))
    }

    /// The copy that was begun for `seat` in `epoch` has arrived, or has been given up.
    pub fn end_copy(&mut self, seat: Seat, epoch: Epoch, arrived: bool, conditions: Conditions, out: &mut Vec<Output>) {
        if let State::Primary(primary) = &mut self.state
            && primary.epoch == epoch
        {
            primary.end_copy(&self.contents, seat, arrived, conditions, out);
        }
    }

    pub fn structures(&self) -> &Structures {
        &self.contents.structures
    }

    /// What this replica, as primary, wants changed in the table.
    pub fn amendments(&self, now: Moment) -> impl Iterator<Item = Amendment> {
        self.as_primary().into_iter().flat_map(move |primary| primary.amendments(&self.contents, now))
    }

    /// How far each source's events have been published. `None` unless this is the primary, and is sure of them all.
    pub fn watermarks(&self, sources: &[Structure]) -> Option<Vec<Watermark>> {
        let primary = self.as_primary()?;
        sources.iter().map(|source| primary.watermark(&self.contents, source)).collect()
    }

    /// Gives an error to every request that still waits for its reply.
    pub fn fail_pending(&mut self, why: &Error, out: &mut Vec<Output>) {
        if let State::Primary(primary) = &mut self.state {
            primary.fail_pending(why, out);
        }
    }

    pub fn unacknowledged_bytes(&self) -> usize {
        self.as_primary().map_or(0, Primary::unacknowledged_bytes)
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        let incoming = if let State::Follower(follower) = &self.state { follower.incoming_footprint() } else { 0 };
        self.contents.structures.footprint() + incoming
    }

    /// The load since the last reading. `None` unless this is the primary.
    pub fn read_meter(&mut self) -> Option<Load> {
        let State::Primary(primary) = &mut self.state else { return None };
        let mut load = primary.read_meter();
        load.memory = self.contents.structures.footprint() as u64;
        Some(load)
    }

    /// The followers that last said that their member's memory is full, or has no room for their copy.
    pub fn full_followers(&self) -> impl Iterator<Item = MemberId> {
        self.as_primary().into_iter().flat_map(Primary::full_followers)
    }

    pub fn is_primary(&self) -> bool {
        self.as_primary().is_some()
    }

    fn as_primary(&self) -> Option<&Primary> {
        if let State::Primary(primary) = &self.state { Some(primary) } else { None }
    }
}
