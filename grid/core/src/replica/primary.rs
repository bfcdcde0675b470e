//! The copy that orders a partition's writes.
//!
//! A write is applied here at once, and sent to the followers. It is *committed* when this copy and every follower that
//! is waited for have it, on disk if it must be. Until then its reply and its events are deferred, and so is the reply
//! to any request that may have seen it.
//!
//! A new primary begins with an empty write. Committing that brings its backups to exactly its own state, so whatever
//! the last primary left half done is settled before anything is answered. It then publishes the events that the last
//! one may not have.

mod admit;
mod claims;
mod expiry;
mod exports;
mod limits;
mod parking;
mod progress;
mod requests;
mod transactions;
mod waiters;

use std::{collections::VecDeque, fmt::Display, sync::Arc};

pub use claims::CLAIM_LEASE;
use claims::Claims;
use exports::Exports;
use filbert_protocol::{Error, Load, MemberId, Moment, PartitionId, Reply, Result, Structure};
use limits::MapLimits;
use parking::ParkedKeys;
use progress::{Phase, Progress};
pub(super) use requests::Asked;
use waiters::Waiters;

use super::{
    Conditions, EventOrigin, MemberState, OutgoingCopy, Output, Responder, Watermark,
    contents::Contents,
    log::{Log, rewind},
    message::{Ack, Message, Write},
    meter::Meter,
    replies::Completion,
    visit::End,
};
use crate::{
    cluster::{Amendment, Assignment, DiskState, Epoch, Position, Seat, Sequence, SessionId},
    memory::{Eviction, Pressure},
    settings::Settings,
    structures::{Depth, Effect, NumberedEvent, Region},
};

/// Writes are refused while the log holds this much. For a follower that is catching up it [may hold more](Primary::max_log).
const MAX_LOG_BYTES: usize = 32 << 20;
/// Requests are refused while so many wait for a commit.
const MAX_DEFERRED: usize = 16_384;

pub(super) struct Primary {
    partition: PartitionId,
    pub epoch: Epoch,
    settings: Arc<Settings>,
    event_origin: EventOrigin,
    /// Where this copy stood when it became the primary.
    inherited: Position,
    /// It only rises, and is never beyond what this copy has applied and saved.
    committed: Sequence,
    /// What was committed when the followers were last told so in a message of its own.
    told_published: Sequence,
    log: Log,
    /// How much of the log is committed, and is kept only for followers that are catching up.
    committed_bytes: usize,
    followers: Vec<Progress>,
    /// In the order of their writes.
    deferred: VecDeque<Deferred>,
    waiters: Waiters,
    parked: ParkedKeys,
    claims: Claims,
    /// It serves no more in this epoch. That is final, since its hand-over may already be on its way to the leader.
    is_stopped: bool,
    /// It has stopped because its disk is failing, and not because it was asked to hand over.
    is_resigning: bool,
    /// Its member is leaving the cluster.
    is_leaving: bool,
    /// It has stopped in order to leave, though the member that was to take its copy has no room.
    leaves_early: bool,
    limits: MapLimits,
    /// How many counts of events it kept when it last forgot the others.
    event_counts_kept: usize,
    exports: Exports,
    /// Whether a request has come since [`Self::copy_should_yield`] was last called.
    has_had_request: bool,
    /// Whether the partition has fewer in-sync copies than it should.
    is_under_replicated: bool,
    meter: Meter,
}

/// A reply and events that may leave once a write is committed.
struct Deferred {
    /// The sequence of that write.
    after: Sequence,
    reply: Option<(Box<dyn Responder>, Result<Reply>)>,
    /// Whether the reply is to a request that changed something.
    wrote: bool,
    events: WriteEvents,
}

/// A write's events, or `None` if nobody subscribed, so that they were only counted.
type WriteEvents = Option<Vec<NumberedEvent>>;

impl Primary {
    /// Begins an epoch with the empty write.
    pub(super) fn new(
        partition: PartitionId,
        contents: &mut Contents,
        table: &Assignment,
        member: &MemberState,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Self {
        let mut primary = Self {
            partition,
            epoch: table.epoch,
            settings: member.settings.clone(),
            event_origin: EventOrigin { generation: member.generation, epoch: table.origin.max(table.revival) },
            inherited: contents.position,
            committed: Sequence::default(),
            told_published: Sequence::default(),
            log: Log::default(),
            committed_bytes: 0,
            followers: Vec::new(),
            deferred: VecDeque::new(),
            waiters: Waiters::default(),
            parked: ParkedKeys::default(),
            claims: Claims::new(partition, table.epoch),
            is_stopped: false,
            is_resigning: false,
            is_leaving: false,
            leaves_early: false,
            limits: MapLimits::new(member.quotas.clone()),
            event_counts_kept: 0,
            exports: Exports::default(),
            has_had_request: false,
            is_under_replicated: false,
            meter: Meter::default(),
        };
        primary.limits.recount_all(&contents.structures, &member.settings);
        primary.write(contents, [].into(), None, conditions, out);
        // The old cluster may have gone on without this copy. Its last events would look as if nothing came after them.
        if table.was_recovered_since(primary.inherited) {
            contents.unpublished.clear();
        }
        let held_back = Vec::from_iter(contents.unpublished.drain(..).flat_map(|(_, events)| events));
        primary.defer(Deferred {
            after: contents.position.sequence,
            reply: None,
            wrote: false,
            events: Some(held_back),
        });
        primary.follow_table(contents, table, &member.leavers, conditions, out);
        primary
    }

    pub(super) fn follow_settings(
        &mut self,
        contents: &mut Contents,
        settings: &Arc<Settings>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        if !Arc::ptr_eq(&std::mem::replace(&mut self.settings, settings.clone()), settings) {
            self.limits.recount_all(&contents.structures, settings);
            // A queue may have more room now.
            self.serve_waiters(contents, None, conditions, out);
        }
    }

    /// Takes in a change of seats within this epoch.
    pub(super) fn follow_table(
        &mut self,
        contents: &Contents,
        table: &Assignment,
        leavers: &[SessionId],
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        self.is_leaving = table.primary.is_some_and(|seat| leavers.contains(&seat.session));
        self.is_under_replicated = table.in_sync().count() < table.target.len();
        let seats = || table.backups.iter().chain(&table.joining);
        // Only now may this primary stop waiting for a follower, since the table can no longer promote it.
        self.followers.retain(|follower| seats().any(|seat| *seat == follower.seat));
        for &seat in seats() {
            let known = self.followers.iter().position(|follower| follower.seat == seat);
            let index = known.unwrap_or_else(|| {
                let mut follower = Progress::new(seat, conditions.now);
                follower.probe(contents.position, conditions.now, out);
                self.followers.push(follower);
                self.followers.len() - 1
            });
            self.followers[index].is_in_sync = table.backups.contains(&seat);
            self.followers[index].is_leaving = leavers.contains(&seat.session);
        }
        if table.successor.is_some() && !self.is_stopped {
            self.is_stopped = true;
            self.dismiss_waiters(&self.handing_over(), out);
        }
        self.commit(contents, out);
    }

    fn defer(&mut self, deferred: Deferred) {
        debug_assert!(self.deferred.back().is_none_or(|last| last.after <= deferred.after), "replies are out of order");
        self.deferred.push_back(deferred);
    }

    /// Applies a write, and sends it to the followers and the journal.
    fn write(
        &mut self,
        contents: &mut Contents,
        effects: Arc<[Effect]>,
        completion: Option<Completion>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> WriteEvents {
        let previous = contents.position.sequence;
        let durable = contents.durable_part(&effects);
        let events = self.apply(contents, &effects, completion.clone(), conditions);
        let write = Write { position: contents.position, effects, completion, published: self.committed };
        self.followers.iter_mut().for_each(|follower| follower.send(&write, conditions.now, out));
        if let Some(durable) = durable {
            contents.recorder.on_write(previous, write.position, durable, conditions, out);
        }
        self.log.push(write);
        events
    }

    fn apply(
        &mut self,
        contents: &mut Contents,
        effects: &[Effect],
        completion: Option<Completion>,
        conditions: Conditions,
    ) -> WriteEvents {
        if let Some(completion) = completion {
            contents.replies.insert(completion, conditions.replies_crowd);
        }
        let mut events = conditions.has_subscribers.then(|| Vec::with_capacity(effects.len()));
        effects.iter().for_each(|effect| contents.structures.apply(effect, conditions.now, events.as_mut()));
        if self.settings.limits_maps() {
            self.limits.recount(effects, &contents.structures, &self.settings);
        }
        contents.position = Position { epoch: self.epoch, sequence: contents.position.sequence.next() };
        events
    }

    fn publish(&self, events: WriteEvents, out: &mut Vec<Output>) {
        if let Some(events) = events.filter(|events| !events.is_empty()) {
            out.push(Output::Publish(self.event_origin, events));
        }
    }

    /// Commits the writes that every copy which is waited for now has, and releases their replies and events.
    pub(super) fn commit(&mut self, contents: &Contents, out: &mut Vec<Output>) {
        let last = contents.position.sequence;
        let saved = contents.saved();
        self.committed =
            self.committed.max(self.followers.iter().filter_map(Progress::commit_limit).fold(saved, Ord::min));
        debug_assert!(self.committed <= saved && saved <= last, "a write is committed before it is applied and saved");
        debug_assert_eq!(contents.position.epoch, self.epoch, "the primary's copy is of another epoch");
        let too_few = self.copies() < self.settings.min_copies as usize;
        while let Some(deferred) = self.deferred.pop_front_if(|deferred| deferred.after <= self.committed) {
            self.publish(deferred.events, out);
            let Some((responder, mut reply)) = deferred.reply else { continue };
            if deferred.wrote && too_few {
                reply = Err(Error::outcome_unknown("the write has fewer than `min-copies`"));
            }
            out.push(Output::Respond(responder, reply));
        }
        rewind(&mut self.deferred);
        let needed_after = self.followers.iter().filter_map(Progress::needs_log_after).fold(saved, Ord::min);
        self.log.forget_through(needed_after);
        self.committed_bytes = if needed_after < self.committed { self.log.bytes_through(self.committed) } else { 0 };
        if self.is_stopped && self.committed == last {
            self.tell_published(out);
            out.push(Output::AmendmentWanted);
        }
    }

    /// No next write tells the followers this, and the one that takes over would publish the last events again.
    fn tell_published(&mut self, out: &mut Vec<Output>) {
        if std::mem::replace(&mut self.told_published, self.committed) < self.committed {
            let published = Message::Published(Position { epoch: self.epoch, sequence: self.committed });
            out.extend(self.followers.iter().map(|it| Output::Send(it.seat.session.member, published.clone())));
        }
    }

    pub(super) fn on_ack(&mut self, contents: &Contents, ack: &Ack, conditions: Conditions, out: &mut Vec<Output>) {
        let Ack { seat, position, saved, is_exact, disk, memory, .. } = *ack;
        let Some(follower) = self.followers.iter_mut().find(|follower| follower.seat == seat) else { return };
        // Whether the follower's copy is a state that this copy has had too.
        let is_ancestor = position == self.inherited || position.epoch == self.epoch && position <= contents.position;
        let log_suffices =
            is_exact && (position == contents.position || is_ancestor && self.log.continues(position.sequence));
        follower.disk = disk;
        follower.memory = memory;
        let needs_room = !follower.is_in_sync && !log_suffices && follower.phase == Phase::Probing;
        let lacks_room = needs_room && contents.structures.footprint() >= ack.room;
        follower.lacks_room_since = lacks_room.then(|| follower.lacks_room_since.unwrap_or(conditions.now));
        match follower.phase {
            Phase::CatchingUp { .. } | Phase::Replicating { .. } if is_ancestor && is_exact => {
                follower.on_ack(ack, &self.log, conditions.now, out)
            }
            // A follower that waits for its disk, or has no room, is left until it says otherwise.
            Phase::Probing if saved < position.sequence || lacks_room => {}
            Phase::Probing if disk != DiskState::Sound && !(needs_room || follower.is_in_sync && log_suffices) => {}
            Phase::Probing if log_suffices => {
                follower.replicate_from(position.sequence, &self.log, conditions.now, out)
            }
            Phase::Probing => follower.phase = Phase::AwaitingCopy { has_data: position != Position::default() },
            _ => {}
        }
        if let Phase::AwaitingCopy { .. } = follower.phase {
            out.push(Output::CopyWanted { is_in_sync: follower.is_in_sync });
        } else if !follower.is_in_sync {
            // The follower may have caught up, and can then be admitted.
            out.push(Output::AmendmentWanted);
        }
        self.commit(contents, out);
    }

    /// Takes a snapshot for a follower that needs one. The log is kept from here on, until [`Self::end_copy`].
    pub(super) fn begin_copy(&mut self, contents: &Contents, only_in_sync: bool, now: Moment) -> Option<OutgoingCopy> {
        self.followers.iter_mut().filter(|follower| follower.is_in_sync || !only_in_sync).find_map(|follower| {
            let Phase::AwaitingCopy { has_data } = follower.phase else { return None };
            follower.phase = Phase::Copying { at: contents.position };
            Some(OutgoingCopy {
                seat: follower.seat,
                position: contents.position,
                footprint: contents.structures.footprint(),
                taken: now,
                items: contents.structures.items(),
                rest: contents.structures.all_but_items(now),
                replies: contents.replies.clone(),
                follower_has_data: has_data,
                is_in_sync: follower.is_in_sync,
            })
        })
    }

    /// A large partition takes long to copy, and must take writes meanwhile. Its log mostly shares their data with it.
    fn max_log(contents: &Contents, conditions: Conditions) -> usize {
        MAX_LOG_BYTES + if conditions.memory == Pressure::Low { contents.structures.footprint() / 2 } else { 0 }
    }

    pub(super) fn copy_is_outrun(&self, contents: &Contents, conditions: Conditions) -> bool {
        self.log.bytes() > Self::max_log(contents, conditions) / 2
    }

    /// Whether the copy for this seat competes with requests, and can wait. A copy cannot wait if it replaces a lost
    /// backup, or if so much log is kept for it that writes may soon be refused.
    pub(super) fn copy_should_yield(&mut self, seat: Seat, conditions: Conditions) -> bool {
        let is_a_move = !self.is_under_replicated
            && self.followers.iter().any(|follower| follower.seat == seat && !follower.is_in_sync);
        std::mem::take(&mut self.has_had_request)
            && is_a_move
            && !conditions.congested
            && self.log.bytes() < MAX_LOG_BYTES / 8
    }

    pub(super) fn end_copy(
        &mut self,
        contents: &Contents,
        seat: Seat,
        arrived: bool,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        let Some(follower) = self.followers.iter_mut().find(|follower| follower.seat == seat) else { return };
        match follower.phase {
            Phase::Copying { at } if arrived => {
                assert!(at == contents.position || self.log.continues(at.sequence), "the log was not kept for a copy");
                follower.replicate_from(at.sequence, &self.log, conditions.now, out);
            }
            Phase::Copying { .. } => follower.phase = Phase::Probing,
            _ => {}
        }
        out.push(Output::AmendmentWanted);
        self.commit(contents, out);
    }

    pub(super) fn tick(&mut self, contents: &mut Contents, conditions: Conditions, out: &mut Vec<Output>) {
        if !conditions.leased {
            // Tell the callers now, so that they can try whoever takes over.
            self.fail_pending(&no_lease(), out);
        }
        if conditions.disk == DiskState::Failing && !contents.recorder.is_idle() {
            self.on_failing_disk(contents, out);
        }
        if self.is_leaving && !self.is_stopped && self.may_let_leavers_go(conditions.now) {
            (self.is_stopped, self.leaves_early) = (true, true);
            self.dismiss_waiters(&self.handing_over(), out);
        }
        self.exports.expire(conditions.now);
        if conditions.has_subscribers {
            self.tell_published(out);
        }
        // Only locks and leases expire here. Entries are left to the sweep, so that a wave of them takes one thread.
        let effects = contents.structures.lapsed(conditions.now);
        self.expire(contents, effects, conditions, out);
        let has_lapsed = self.parked.drop_lapsed(conditions.now) | self.claims.drop_lapsed(conditions.now);
        if has_lapsed || self.waiters.are_due(conditions.now) {
            self.serve_waiters(contents, None, conditions, out);
        }
        let may_evict = self.settings.eviction.may_differ_from(Eviction::None);
        self.followers.iter_mut().for_each(|follower| follower.tick(contents.position, may_evict, conditions, out));
    }

    /// Whether the copies of leaving members wait for room that is not coming, while a member that stays has one.
    fn may_let_leavers_go(&self, now: Moment) -> bool {
        let one_stays = !self.is_leaving || self.followers.iter().any(|it| it.is_in_sync && !it.is_leaving);
        one_stays && self.followers.iter().any(|follower| follower.has_long_lacked_room(now))
    }

    /// Resigns if there is a backup to take over. Otherwise, the requests that wait for the disk are told why.
    fn on_failing_disk(&mut self, contents: &Contents, out: &mut Vec<Output>) {
        if self.copies() > 1 {
            self.is_stopped = true;
            self.is_resigning = true;
        }
        if self.is_resigning || contents.recorder.commit_limit().is_some() {
            self.fail_pending(&self.disk_trouble("its primary"), out);
        }
    }

    /// What this primary wants changed in the table. It says so until the table agrees.
    pub(super) fn amendments(&self, contents: &Contents, now: Moment) -> impl Iterator<Item = Amendment> {
        let epoch = self.epoch;
        let last = contents.position.sequence;
        let seats = self.followers.iter().filter_map(move |follower| match follower.seat {
            seat if follower.is_stalled(last, now) => Some(Amendment::Evict { epoch, seat }),
            seat if follower.is_leaving && self.may_let_leavers_go(now) => Some(Amendment::Evict { epoch, seat }),
            seat if !follower.is_in_sync && follower.commit_limit() >= Some(self.committed) => {
                Some(Amendment::Admit { epoch, seat })
            }
            _ => None,
        });
        let hand_over = if self.leaves_early { Amendment::Resign { epoch } } else { Amendment::HandOver { epoch } };
        let hand_over = (self.is_stopped && self.committed == last).then_some(hand_over);
        seats.chain(self.is_resigning.then_some(Amendment::Resign { epoch }).or(hand_over))
    }

    /// How many of the source's events are committed. That is unknown, and this is `None`, until the epoch's first write
    /// is committed, and while any write whose events were only counted is not.
    pub(super) fn watermark(&self, contents: &Contents, source: &Structure) -> Option<Watermark> {
        let of_source = |events: &Vec<NumberedEvent>| events.iter().filter(|event| event.source == *source).count();
        let unpublished =
            self.deferred.iter().map(|deferred| deferred.events.as_ref().map(of_source)).sum::<Option<usize>>()?;
        let count = contents.structures.event_count(source).saturating_sub(unpublished as u64);
        (self.committed > self.inherited.sequence).then_some(Watermark { origin: self.event_origin, count })
    }

    /// Gives an error to every request that waits: `why` if it changed nothing, and "outcome unknown" if it did.
    pub(super) fn fail_pending(&mut self, why: &Error, out: &mut Vec<Output>) {
        self.dismiss_waiters(why, out);
        for deferred in &mut self.deferred {
            let error = match deferred.wrote {
                true => Error::outcome_unknown(format!("the write was not confirmed, because {why}")),
                false => why.clone(),
            };
            out.extend(deferred.reply.take().map(|(responder, _)| Output::Respond(responder, Err(error))));
        }
    }

    /// The events of the writes that were not committed in this epoch.
    pub(super) fn into_unpublished(self) -> impl Iterator<Item = (Sequence, Vec<NumberedEvent>)> {
        self.deferred.into_iter().filter_map(|it| Some((it.after, it.events.filter(|events| !events.is_empty())?)))
    }

    /// What has been metered since the last reading, with the requests that wait as its subscribers.
    pub(super) fn read_meter(&mut self) -> Load {
        let mut load = self.meter.read();
        load.subscribers = self.waiters.len() as u64;
        load
    }

    pub(super) fn full_followers(&self) -> impl Iterator<Item = MemberId> {
        self.followers
            .iter()
            .filter(|it| it.memory == Pressure::Full || it.lacks_room_since.is_some() && it.disk == DiskState::Sound)
            .map(|follower| follower.seat.session.member)
    }

    #[inline]
    pub(super) fn unacknowledged_bytes(&self) -> usize {
        self.log.bytes() - self.committed_bytes
    }

    /// Adds what a step at this end of the queues will touch, and says whether there is more at the next depth.
    #[inline]
    pub(super) fn locate(&self, end: End, depth: Depth, regions: &mut impl Extend<Region>) -> bool {
        match (end, depth) {
            (End::Back, _) => {
                regions.extend([Region::of(&self.followers), self.log.locate_end(), Region::behind(&self.deferred)]);
            }
            (End::Front, Depth::Leaf) => {
                let fronts = [self.log.first().map(Region::whole), self.deferred.front().map(Region::whole)];
                regions.extend(fronts.into_iter().flatten().chain([Region::of(&self.followers)]));
                return true;
            }
            (End::Front, _) => {
                regions.extend(self.log.first().map(|write| Region::shared(&write.effects)));
                if let Some(Deferred { reply: Some((responder, Ok(reply))), .. }) = self.deferred.front() {
                    regions.extend(Region::of_reply(reply).into_iter().chain([Region::whole(&**responder)]));
                }
            }
        }
        false
    }

    /// How many in-sync copies there are, with this one.
    fn copies(&self) -> usize {
        1 + self.followers.iter().filter(|follower| follower.is_in_sync).count()
    }

    fn handing_over(&self) -> Error {
        Error::unavailable(format!("partition {} is being handed over", self.partition))
    }

    fn disk_trouble(&self, whose: impl Display) -> Error {
        let partition = self.partition;
        Error::unavailable(format!(
            "partition {partition}: the disk of {whose} is full or failing; see `filbert status`"
        ))
    }

    fn overloaded(&self) -> Error {
        Error::unavailable(format!("partition {} has too much waiting", self.partition))
    }
}

fn no_lease() -> Error {
    Error::unavailable("the primary has no lease; it may be cut off from a quorum")
}
