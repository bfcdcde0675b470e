//! The line of requests that wait for another caller's write.

use std::{collections::VecDeque, time::Duration};

use filbert_protocol::{Error, ErrorKind, Kind, LockOp, Name, Request, Structure};

use super::Primary;
use crate::{
    env::Moment,
    partition::{Executed, Output, Responder, contents::Contents, replica::Conditions},
};

const MAX_WAITERS: usize = 16_384;

/// A request that waits for another caller, as for a lock or an item.
pub(super) struct Waiter {
    request: Request,
    pub(super) responder: Box<dyn Responder>,
    since: Moment,
    pub(super) deadline: Moment,
}

impl Primary {
    pub(super) fn enqueue(
        &mut self,
        (request, wait): (&Request, Duration),
        responder: impl FnOnce() -> Box<dyn Responder>,
        now: Moment,
        out: &mut Vec<Output>,
    ) -> Executed {
        let mut responder = responder();
        if self.waiters.len() < MAX_WAITERS && responder.may_wait() {
            self.waiters.push_back(Waiter { request: request.clone(), responder, since: now, deadline: now + wait });
        } else {
            out.push(Output::Respond(responder, Err(self.overloaded())));
        }
        Executed::Later
    }

    /// As in Hazelcast, those who wait for a queue or a ringbuffer hear that it is destroyed.
    pub(super) fn dismiss_waiters_of(&mut self, destroyed: &Structure, out: &mut Vec<Output>) {
        let Structure { kind: kind @ (Kind::Queue | Kind::Ringbuffer), name } = destroyed else { return };
        let (dismissed, others): (VecDeque<_>, _) =
            self.waiters.drain(..).partition(|waiter| waiter.request.structure() == Some((*kind, name)));
        self.waiters = others;
        let why = Error::new(ErrorKind::Destroyed, format!("{destroyed} has been destroyed"));
        out.extend(dismissed.into_iter().map(|waiter| Output::Respond(waiter.responder, Err(why.clone()))));
    }

    /// Tries those who wait for the structure that has `changed`, or everyone. One's write can let in
    /// another who is ahead of it, as a take does an offer, so it goes round until nobody writes.
    pub(super) fn serve_waiters(
        &mut self,
        contents: &mut Contents,
        changed: Option<(Kind, &Name)>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        let mut tried_at = None;
        while tried_at.replace(contents.position) != Some(contents.position) {
            for _ in 0..self.waiters.len() {
                let Some(waiter) = self.waiters.pop_front() else { return };
                if changed.is_some_and(|changed| waiter.request.structure() != Some(changed)) {
                    self.waiters.push_back(waiter);
                } else if !waiter.responder.is_gone() {
                    self.try_waiter(contents, waiter, conditions, out);
                }
            }
        }
    }

    fn try_waiter(
        &mut self,
        contents: &mut Contents,
        mut waiter: Waiter,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        // Or each waiter that has died would hold up the line for a whole lease.
        if conditions.now - waiter.since >= LockOp::LONG_WAIT {
            waiter.request.make_provisional();
        }
        match self.plan(contents, &waiter.request, conditions) {
            Ok(plan) if plan.blocked && conditions.now < waiter.deadline => self.waiters.push_back(waiter),
            Ok(plan) => self.carry_out(contents, (&waiter.request, plan), waiter.responder, conditions, out),
            Err(refusal) => out.push(Output::Respond(waiter.responder, Err(refusal))),
        }
    }

    pub(super) fn dismiss_waiters(&mut self, why: &Error, out: &mut Vec<Output>) {
        out.extend(self.waiters.drain(..).map(|waiter| Output::Respond(waiter.responder, Err(why.clone()))));
    }
}
