//! The copy that orders a partition's writes.
//!
//! A write is applied here at once and sent to the followers. It is *committed* when every counted
//! follower has it, on disk if it must be, and so has this copy. Until then its reply and events are held, and so is the reply to anything that
//! may have seen it.
//!
//! A new primary begins with an empty write. Committing that brings its backups to exactly its own
//! state, so whatever the last primary left half done is settled before anything is answered.

mod admit;
mod backup;
mod expiry;
mod exports;
mod waiters;

use std::{collections::VecDeque, fmt::Display, sync::Arc, time::Duration};

use backup::{Backup, Stream};
use exports::Exports;
use filbert_protocol::{Error, Load, MemberId, Moment, PartitionId, Reply, Request, Result, Structure, UpkeepOp};
use futures_channel::oneshot;
use waiters::Waiters;

use super::{
    Conditions, Executed, Inspected, Mark, Output, Responder,
    contents::Contents,
    log::Log,
    message::{Probe, Standing, Write},
    meter::Meter,
};
use crate::{
    cluster::{Amendment, Assignment, DiskState, Epoch, Position, Seat, Sequence},
    memory::{Eviction, Pressure},
    settings::Settings,
    structures::{EXPIRY_BATCH, Effect, Numbered, Plan, Structures},
};

const MAX_LOG_BYTES: usize = 32 << 20;
const MAX_HELD: usize = 16_384;

pub(super) struct Primary {
    partition: PartitionId,
    pub epoch: Epoch,
    settings: Arc<Settings>,
    /// Since when events have been counted without a break.
    origin: Epoch,
    /// Where this copy stood when it took office.
    inherited: Position,
    committed: Sequence,
    log: Log,
    backups: Vec<Backup>,
    /// In the order of `after`.
    held: VecDeque<Held>,
    waiters: Waiters,
    /// It has been asked to hand over. That is final: its word may be on its way to the leader.
    stopped: bool,
    /// It has stopped because its disk is failing.
    resigns: bool,
    exports: Exports,
    /// Whether a request has come since a copy last looked.
    asked: bool,
    /// Whether the partition has fewer in-sync copies than it should.
    is_short: bool,
    meter: Meter,
}

/// What may leave once a write is committed.
struct Held {
    after: Sequence,
    reply: Option<(Box<dyn Responder>, Result<Reply>)>,
    /// Whether the reply is to a request that changed something.
    wrote: bool,
    events: Made,
}

/// A write's events, or `None` if nobody was listening, so that they were only counted.
type Made = Option<Vec<Numbered>>;

impl Primary {
    pub(super) fn take_office(
        partition: PartitionId,
        contents: &mut Contents,
        (assignment, settings): (&Assignment, &Arc<Settings>),
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Self {
        let mut primary = Self {
            partition,
            epoch: assignment.epoch,
            settings: settings.clone(),
            origin: assignment.origin.max(assignment.revival),
            inherited: contents.position,
            committed: Sequence::default(),
            log: Log::default(),
            backups: Vec::new(),
            held: VecDeque::new(),
            waiters: Waiters::default(),
            stopped: false,
            resigns: false,
            exports: Exports::default(),
            asked: false,
            is_short: false,
            meter: Meter::default(),
        };
        primary.write(contents, [].into(), conditions, out);
        primary.follow_table(contents, assignment, conditions, out);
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
            // A queue may have more room now.
            self.serve_waiters(contents, None, conditions, out);
        }
    }

    /// Takes in a change of seats within this epoch.
    pub(super) fn follow_table(
        &mut self,
        contents: &Contents,
        table: &Assignment,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        self.is_short = table.in_sync().count() < table.target.len();
        let seats = || table.backups.iter().chain(&table.joining);
        // Only now does this primary stop waiting for a copy: the table can no longer promote it.
        self.backups.retain(|backup| seats().any(|seat| *seat == backup.seat));
        for &seat in seats() {
            let known = self.backups.iter().position(|backup| backup.seat == seat);
            let index = known.unwrap_or_else(|| {
                let mut backup = Backup::new(seat, conditions.now);
                backup.probe(contents.position, conditions.now, out);
                self.backups.push(backup);
                self.backups.len() - 1
            });
            self.backups[index].in_sync = table.backups.contains(&seat);
        }
        if table.successor.is_some() && !self.stopped {
            self.stopped = true;
            self.dismiss_waiters(&self.moving(), out);
        }
        self.commit(contents, out);
    }

    /// A request that is blocked gets in line for up to `wait`.
    pub(super) fn execute(
        &mut self,
        contents: &mut Contents,
        (request, wait): (&Request, Duration),
        responder: impl FnOnce() -> Box<dyn Responder>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Executed {
        self.asked = true;
        if contents.structures.has_expired(conditions.now) {
            let effects = contents.structures.expired_before(request, conditions.now);
            self.expire(contents, effects, conditions, out);
        }
        contents.structures.note_use(request, &self.settings);
        let plan = match self.plan(contents, request, conditions, out) {
            Ok(plan) => plan,
            Err(refusal) => return Executed::Now(Err(refusal)),
        };
        if self.settings.meters {
            self.meter.count(request, &plan.reply);
        }
        if plan.blocked && !wait.is_zero() {
            return self.enqueue((request, wait), responder, conditions.now, out);
        }
        if let Request::Upkeep(_, UpkeepOp::Destroy { structure }) = request {
            self.dismiss_waiters_of(structure, out);
        }
        // That a key is locked only tells the router to wait for it, so it need not be committed.
        if plan.effects.is_empty()
            && (self.committed == contents.position.sequence || matches!(plan.reply, Ok(Reply::KeyIsLocked)))
        {
            return Executed::Now(plan.reply);
        }
        let unblocks = !self.waiters.is_empty() && !plan.effects.is_empty();
        if self.backups.is_empty() && !unblocks && contents.trail.is_idle() {
            // With nobody to wait for, a write is committed as it is applied, and nothing is ever held.
            let events = self.apply(contents, &plan.effects, conditions);
            self.committed = contents.position.sequence;
            self.publish(events, out);
            return Executed::Now(plan.reply);
        }
        self.carry_out(contents, (request, plan), responder(), conditions, out);
        if unblocks {
            self.serve_waiters(contents, request.structure(), conditions, out);
        }
        Executed::Later
    }

    pub(super) fn inspect<T>(
        &mut self,
        contents: &mut Contents,
        read: impl FnOnce(&mut Structures) -> T,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Inspected<T> {
        if contents.structures.has_expired(conditions.now) {
            let effects = contents.structures.expired(conditions.now, EXPIRY_BATCH);
            self.expire(contents, effects, conditions, out);
        }
        self.check_serving(conditions)?;
        self.meter.count_search();
        let after = contents.position.sequence;
        let commit = (self.committed < after).then(|| {
            let (responder, commit) = oneshot::channel();
            let reply = Some((Box::new(responder) as _, Ok(Reply::Done)));
            self.held.push_back(Held { after, reply, wrote: false, events: Some(Vec::new()) });
            commit
        });
        Ok((read(&mut contents.structures), commit))
    }

    fn carry_out(
        &mut self,
        contents: &mut Contents,
        (request, plan): (&Request, Plan<Effect>),
        responder: Box<dyn Responder>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        let writes = !plan.effects.is_empty();
        // A lone effect is the usual case, and this way it needs one allocation.
        let effects = || plan.effects.into_inner().map_or_else(|many| many.into_vec().into(), Arc::from);
        let events = if writes { self.write(contents, effects(), conditions, out) } else { Some(Vec::new()) };
        self.held.push_back(Held {
            after: contents.position.sequence,
            reply: Some((responder, plan.reply)),
            wrote: writes && !request.is_read(),
            events,
        });
        self.commit(contents, out);
    }

    fn write(
        &mut self,
        contents: &mut Contents,
        effects: Arc<[Effect]>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Made {
        let durable = contents.durable_part(&effects);
        let events = self.apply(contents, &effects, conditions);
        let write = Write { position: contents.position, effects };
        self.backups.iter_mut().for_each(|backup| backup.send(&write, conditions.now, out));
        if let Some(durable) = durable {
            contents.trail.on_write(write.position, durable, conditions, out);
        }
        self.log.push(write);
        events
    }

    fn apply(&self, contents: &mut Contents, effects: &[Effect], conditions: Conditions) -> Made {
        let mut events = conditions.heard.then(|| Vec::with_capacity(effects.len()));
        effects.iter().for_each(|effect| contents.structures.apply(effect, conditions.now, events.as_mut()));
        contents.position = Position { epoch: self.epoch, sequence: contents.position.sequence.next() };
        events
    }

    fn publish(&self, events: Made, out: &mut Vec<Output>) {
        if let Some(events) = events.filter(|events| !events.is_empty()) {
            out.push(Output::Publish(self.origin, events));
        }
    }

    /// Lets go of whatever waited for writes that every counted follower now has.
    pub(super) fn commit(&mut self, contents: &Contents, out: &mut Vec<Output>) {
        let (last, saved) = (contents.position.sequence, contents.saved());
        self.committed = self.committed.max(self.backups.iter().filter_map(Backup::holds_back).fold(saved, Ord::min));
        let too_few = self.copies() < self.settings.min_copies as usize;
        while let Some(held) = self.held.pop_front_if(|held| held.after <= self.committed) {
            self.publish(held.events, out);
            out.extend(held.reply.map(|(responder, reply)| match held.wrote && too_few {
                true => {
                    Output::Respond(responder, Err(Error::outcome_unknown("the write has fewer than `min-copies`")))
                }
                false => Output::Respond(responder, reply),
            }));
        }
        self.log.forget_through(self.backups.iter().filter_map(Backup::needs_log_after).fold(saved, Ord::min));
        if self.stopped && self.committed == last {
            out.push(Output::Chore);
        }
    }

    pub(super) fn on_holds(
        &mut self,
        contents: &Contents,
        (seat, standing, probe): (Seat, Standing, Option<Probe>),
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        let Some(backup) = self.backups.iter_mut().find(|backup| backup.seat == seat) else { return };
        let Standing { position, saved, is_exact, disk, memory } = standing;
        let ours = position == self.inherited || position.epoch == self.epoch && position <= contents.position;
        let can_follow = is_exact && (position == contents.position || ours && self.log.continues(position.sequence));
        (backup.disk, backup.memory) = (disk, memory);
        match backup.stream {
            Stream::Flowing { .. } if ours && is_exact => {
                backup.on_acknowledged(standing, probe, &self.log, conditions.now, out)
            }
            // It will say more when that has changed.
            Stream::Probing if saved < position.sequence => {}
            Stream::Probing if disk != DiskState::Sound && !(backup.in_sync && can_follow) => {}
            Stream::Probing if memory == Pressure::Full && !backup.in_sync && !can_follow => {}
            Stream::Probing if can_follow => backup.flow_from(position.sequence, &self.log, conditions.now, out),
            Stream::Probing => {
                (backup.stream, backup.has_some) = (Stream::AwaitingCopy, position != Position::default())
            }
            _ => {}
        }
        out.extend((backup.in_sync && backup.stream == Stream::AwaitingCopy).then_some(Output::Alignment));
        if !backup.in_sync || backup.stream == Stream::AwaitingCopy {
            out.push(Output::Chore);
        }
        self.commit(contents, out);
    }

    /// A follower that needs a whole copy, whether it has an older one, and whether it is in sync. The log is
    /// kept from here on until [`Self::end_copy`].
    pub(super) fn begin_copy(&mut self, contents: &Contents, only_in_sync: bool) -> Option<(Seat, bool, bool)> {
        let is_due = |backup: &&mut Backup| backup.stream == Stream::AwaitingCopy && (backup.in_sync || !only_in_sync);
        let backup = self.backups.iter_mut().find(is_due)?;
        backup.stream = Stream::Copying { at: contents.position };
        Some((backup.seat, backup.has_some, backup.in_sync))
    }

    /// Whether so much log is kept for a slow copy that writes would soon be refused.
    pub(super) fn copy_is_outrun(&self, conditions: Conditions) -> bool {
        self.log.bytes() > if conditions.congested { MAX_LOG_BYTES / 8 } else { MAX_LOG_BYTES / 2 }
    }

    /// Whether the copy for this seat competes with requests, and can wait. One that restores a lost backup
    /// cannot, nor one for which so much log is kept that writes may soon be refused.
    pub(super) fn copy_should_yield(&mut self, seat: Seat, conditions: Conditions) -> bool {
        let is_a_move = !self.is_short && self.backups.iter().any(|backup| backup.seat == seat && !backup.in_sync);
        std::mem::take(&mut self.asked) && is_a_move && !conditions.congested && self.log.bytes() < MAX_LOG_BYTES / 8
    }

    pub(super) fn end_copy(
        &mut self,
        contents: &Contents,
        seat: Seat,
        done: bool,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        let Some(backup) = self.backups.iter_mut().find(|backup| backup.seat == seat) else { return };
        match backup.stream {
            Stream::Copying { at } if done => backup.flow_from(at.sequence, &self.log, conditions.now, out),
            Stream::Copying { .. } => backup.stream = Stream::Probing,
            _ => {}
        }
        out.push(Output::Chore);
        self.commit(contents, out);
    }

    pub(super) fn tick(&mut self, contents: &mut Contents, conditions: Conditions, out: &mut Vec<Output>) {
        if !conditions.leased {
            // Tell the callers now, so that they can try whoever takes over.
            self.abandon(&no_lease(), out);
        }
        if conditions.disk == DiskState::Failing && !contents.trail.is_idle() {
            self.give_way(contents, out);
        }
        self.exports.expire(conditions.now);
        // Entries are the sweep's, so that a wave of them takes only one thread.
        let effects = contents.structures.lapsed(conditions.now);
        self.expire(contents, effects, conditions, out);
        if self.waiters.are_due(conditions.now) {
            self.serve_waiters(contents, None, conditions, out);
        }
        let may_evict = self.settings.eviction.may_differ_from(Eviction::None);
        self.backups.iter_mut().for_each(|backup| backup.tick(contents.position, may_evict, conditions, out));
    }

    /// A backup can serve where this copy cannot. With none, whoever waits for the disk is told why.
    fn give_way(&mut self, contents: &Contents, out: &mut Vec<Output>) {
        if self.copies() > 1 {
            (self.stopped, self.resigns) = (true, true);
        }
        if self.resigns || contents.trail.holds_back().is_some() {
            self.abandon(&self.disk_trouble("its primary"), out);
        }
    }

    /// What this primary wants changed in the table. It says so until the table agrees.
    pub(super) fn amendments(&self, contents: &Contents, now: Moment) -> impl Iterator<Item = Amendment> {
        let (epoch, last) = (self.epoch, contents.position.sequence);
        let seats = self.backups.iter().filter_map(move |backup| match backup.seat {
            seat if backup.is_stalled(last, now) => Some(Amendment::Evict { epoch, seat }),
            seat if !backup.in_sync && backup.holds_back() >= Some(self.committed) => {
                Some(Amendment::Admit { epoch, seat })
            }
            _ => None,
        });
        let hand_over = (self.stopped && self.committed == last).then_some(Amendment::HandOver { epoch });
        seats.chain(self.resigns.then_some(Amendment::Resign { epoch }).or(hand_over))
    }

    /// `None` while an event that is counted may yet be undone, and cannot be told from the rest:
    /// until the opening write is committed, and any that nobody heard.
    pub(super) fn mark(&self, contents: &Contents, source: &Structure) -> Option<Mark> {
        let of_source = |events: &Vec<Numbered>| events.iter().filter(|event| event.source == *source).count();
        let held = self.held.iter().map(|held| held.events.as_ref().map(of_source)).sum::<Option<usize>>()?;
        let count = contents.structures.event_count(source) - held as u64;
        (self.committed > self.inherited.sequence).then_some(Mark { origin: self.origin, count })
    }

    /// Answers everyone who waits, without their replies. `why` is for those who changed nothing.
    pub(super) fn abandon(&mut self, why: &Error, out: &mut Vec<Output>) {
        self.dismiss_waiters(why, out);
        for held in &mut self.held {
            let error = match held.wrote {
                true => Error::outcome_unknown(format!("the write was not confirmed, because {why}")),
                false => why.clone(),
            };
            out.extend(held.reply.take().map(|(responder, _)| Output::Respond(responder, Err(error))));
        }
    }

    /// What has been metered since the last reading, with the requests that wait as its subscribers.
    pub(super) fn read_meter(&mut self) -> Load {
        let mut load = self.meter.read();
        load.subscribers = self.waiters.len() as u64;
        load
    }

    pub(super) fn full_followers(&self) -> impl Iterator<Item = MemberId> {
        self.backups.iter().filter(|backup| backup.memory == Pressure::Full).map(|backup| backup.seat.session.member)
    }

    pub(super) fn unacknowledged_bytes(&self) -> usize {
        self.log.bytes()
    }

    fn copies(&self) -> usize {
        1 + self.backups.iter().filter(|backup| backup.in_sync).count()
    }

    fn moving(&self) -> Error {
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
