//! The line for a partition's locks.

use filbert_protocol::{Error, LockOp, Request};

use super::Primary;
use crate::{
    env::Moment,
    partition::{
        Output, Responder,
        replica::{Conditions, Contents},
    },
};

/// A request that waits for another caller, as for a lock.
pub(super) struct Waiter {
    pub(super) request: Request,
    pub(super) responder: Box<dyn Responder>,
    pub(super) since: Moment,
    pub(super) deadline: Moment,
}

impl Primary {
    pub(super) fn serve_waiters(&mut self, contents: &mut Contents, conditions: Conditions, out: &mut Vec<Output>) {
        for mut waiter in std::mem::take(&mut self.waiters).into_iter().filter(|waiter| !waiter.responder.is_gone()) {
            // Or each waiter that has died would hold up the line for a whole lease.
            if conditions.now - waiter.since >= LockOp::LONG_WAIT {
                waiter.request.make_provisional();
            }
            match self.plan(contents, &waiter.request, conditions) {
                Ok(plan) if plan.blocked && conditions.now < waiter.deadline => self.waiters.push_back(waiter),
                Ok(plan) => self.carry_out(contents, plan, waiter.responder, conditions, out),
                Err(refusal) => out.push(Output::Respond(waiter.responder, Err(refusal))),
            }
        }
    }

    pub(super) fn dismiss_waiters(&mut self, why: &Error, out: &mut Vec<Output>) {
        out.extend(self.waiters.drain(..).map(|waiter| Output::Respond(waiter.responder, Err(why.clone()))));
    }
}
