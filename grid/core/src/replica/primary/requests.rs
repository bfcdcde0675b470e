//! Runs requests: plans each, answers it at once if it can, and otherwise once its write is committed.

use std::{sync::Arc, time::Duration};

use filbert_protocol::{Error, ErrorKind, ParkOp, ParticipantOp, Reply, Request, Result, Ticket, UpkeepOp};
use futures_channel::oneshot;

use super::{Deferred, Primary};
use crate::{
    replica::{Conditions, Executed, Inspected, Output, Responder, contents::Contents, replies::Completion},
    structures::{EXPIRY_BATCH, Effect, Plan, Structures},
};

/// One attempt at a request.
#[derive(Clone, Copy)]
pub(in crate::replica) struct Asked<'a> {
    pub request: &'a Request,
    pub ticket: Option<&'a Ticket>,
    /// How long it may wait, if it is blocked.
    pub wait: Duration,
}

/// What a plan's reply is to the partition's [`Replies`](crate::replica::replies::Replies).
#[derive(Clone, Copy)]
pub(super) enum Memo<'a> {
    None,
    /// It is to be kept for this ticket, even if nothing changes. A repeat could otherwise take effect after later writes.
    Keep(&'a Ticket),
    /// It has been kept, and this is a repeat.
    Repeat,
}

impl Primary {
    pub(in crate::replica) fn execute(
        &mut self,
        contents: &mut Contents,
        asked @ Asked { request, ticket, wait }: Asked<'_>,
        responder: impl FnOnce() -> Box<dyn Responder>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Executed {
        self.has_had_request = true;
        if contents.structures.has_expired(conditions.now) {
            let effects = contents.structures.expired_before(request, conditions.now);
            self.expire(contents, effects, conditions, out);
        }
        contents.structures.note_use(request, &self.settings, conditions.now);
        let (plan, mut memo) = match self.plan_once(contents, request, ticket, conditions, out) {
            Ok(planned) => planned,
            Err(refusal) => return Executed::Now(Err(refusal)),
        };
        if self.settings.meters {
            self.meter.count(request, &plan.reply);
        }
        let wait = Self::wait_for(&plan, request, wait);
        if plan.blocked && !wait.is_zero() {
            return self.enqueue(Asked { wait, ..asked }, responder, conditions.now, out);
        }
        // This only tells the router to try again with a wait.
        if matches!(plan.reply, Ok(Reply::KeyIsLocked)) {
            return Executed::Now(plan.reply);
        }
        // A request that had no room to wait will come again.
        if plan.blocked && !request.wait().is_zero() && ticket.is_some_and(|it| it.in_doubt_since.is_none()) {
            memo = Memo::None;
        }
        if let (Request::Upkeep(_, UpkeepOp::Destroy { structure }), Memo::None | Memo::Keep(_)) = (request, memo) {
            self.dismiss_waiters_of(structure, out);
        }
        let unblocks = !self.waiters.is_empty() && (!plan.effects.is_empty() || frees_keys(request));
        // A read is answered at once if all that it saw is committed.
        let is_read = plan.effects.is_empty() && matches!(memo, Memo::None) && !unblocks;
        if is_read && self.committed == contents.position.sequence && self.may_read_alone(conditions) {
            return Executed::Now(plan.reply);
        }
        if self.followers.is_empty() && !unblocks && contents.recorder.is_idle() && !matches!(memo, Memo::Repeat) {
            // With nobody to wait for, a write is committed as it is applied, and nothing is ever deferred.
            debug_assert!(self.deferred.is_empty(), "a reply would overtake earlier ones");
            debug_assert_eq!(self.committed, contents.position.sequence, "a reply would leave before a commit");
            let events = self.apply(contents, &plan.effects, memo.completion(&plan.reply), conditions);
            self.committed = contents.position.sequence;
            self.publish(events, out);
            return Executed::Now(plan.reply);
        }
        self.carry_out(contents, request, (plan, memo), responder(), conditions, out);
        if unblocks {
            self.serve_waiters(contents, request.structure(), conditions, out);
        }
        Executed::Later
    }

    pub(in crate::replica) fn inspect<T>(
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
        if !self.may_read_alone(conditions) {
            self.write(contents, [].into(), None, conditions, out);
        }
        let after = contents.position.sequence;
        let commit = (self.committed < after).then(|| {
            let (responder, commit) = oneshot::channel();
            let reply = Some((Box::new(responder) as _, Ok(Reply::Done)));
            self.defer(Deferred { after, reply, wrote: false, events: Some(Vec::new()) });
            self.commit(contents, out);
            commit
        });
        Ok((read(&mut contents.structures), commit))
    }

    /// Plans a request, unless its ticket shows it to be a repeat, or to have overtaken an earlier write.
    #[inline]
    pub(super) fn plan_once<'a>(
        &mut self,
        contents: &Contents,
        request: &Request,
        ticket: Option<&'a Ticket>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Result<(Plan<Effect>, Memo<'a>)> {
        let Some(ticket) = ticket else { return Ok((self.plan(contents, request, conditions, out)?, Memo::None)) };
        self.check_serving(conditions)?;
        if let Some(reply) = contents.replies.find(ticket) {
            return Ok((reply.map_or_else(Plan::fail, Plan::read), Memo::Repeat));
        }
        let has_come = |serial| contents.replies.has(ticket.caller, serial) || self.waiters.have(ticket.caller, serial);
        if !ticket.after.into_iter().flatten().all(has_come) {
            return Err(Error::unavailable("an earlier write of the same caller has not arrived"));
        }
        if !contents.replies.has_room_for(ticket) {
            return Err(self.overloaded());
        }
        let plan = match self.plan(contents, request, conditions, out) {
            Err(refusal) if refusal.kind() != ErrorKind::Unavailable => Plan::fail(refusal),
            plan => plan?,
        };
        let memo = if matches!(plan.reply, Ok(Reply::KeyIsLocked)) { Memo::None } else { Memo::Keep(ticket) };
        Ok((plan, memo))
    }

    /// Writes the plan's effects, and replies once everything so far is committed.
    pub(super) fn carry_out(
        &mut self,
        contents: &mut Contents,
        request: &Request,
        (plan, memo): (Plan<Effect>, Memo<'_>),
        responder: Box<dyn Responder>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        let changes = !plan.effects.is_empty();
        let completion = memo.completion(&plan.reply);
        let mut events = Some(Vec::new());
        if changes || completion.is_some() || !self.may_read_alone(conditions) {
            // A lone effect is the usual case, and this way it needs one allocation.
            let effects = plan.effects.into_inner().map_or_else(|many| many.into_vec().into(), Arc::from);
            events = self.write(contents, effects, completion, conditions, out).or(events.filter(|_| !changes));
        }
        self.defer(Deferred {
            after: contents.position.sequence,
            reply: Some((responder, plan.reply)),
            wrote: changes && !request.is_read() || matches!(memo, Memo::Repeat),
            events,
        });
        self.commit(contents, out);
    }

    /// How long a blocked request waits. The time that the router has `granted` for a locked or parked key does not make
    /// it wait longer than it asked to for anything else.
    #[inline]
    pub(super) fn wait_for(plan: &Plan<Effect>, request: &Request, granted: Duration) -> Duration {
        if granted.is_zero() || matches!(plan.reply, Ok(Reply::KeyIsLocked)) {
            granted
        } else {
            granted.min(request.wait())
        }
    }

    /// Without a read lease, only an empty write shows that no backup has been promoted. One that was would refuse it.
    #[inline]
    fn may_read_alone(&self, conditions: Conditions) -> bool {
        conditions.has_read_lease || self.followers.is_empty()
    }
}

/// Whether a request may let waiters in, even if it writes nothing.
fn frees_keys(request: &Request) -> bool {
    use ParticipantOp::{Commit, Finish, Release};
    match request {
        Request::Participant(_, op) => matches!(**op, Release { .. } | Commit { .. } | Finish { .. }),
        _ => matches!(request, Request::Park(_, ParkOp::Commit { .. })),
    }
}

impl Memo<'_> {
    #[inline]
    fn completion(self, reply: &Result<Reply>) -> Option<Completion> {
        if let Self::Keep(ticket) = self { Some(Completion::new(ticket, reply)) } else { None }
    }
}
