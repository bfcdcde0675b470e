//! The requests that are blocked until another caller writes, as a take from an empty queue is.
//!
//! Each structure has a line of them, and a map one for each key. After a write to the structure its waiters are planned again, in order. Only the
//! primary knows of them, so a change of primary fails them, and their callers try again.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use filbert_protocol::{
    CallerId, Data, Error, ErrorKind, Kind, LockOp, Moment, Name, Request, Serial, Structure, Ticket,
};

use super::{Asked, Primary};
use crate::{
    replica::{Conditions, Executed, Output, Responder, contents::Contents},
    structures::Plan,
};

const MAX_WAITERS: usize = 16_384;

#[derive(Default)]
pub(super) struct Waiters {
    /// No line is empty, and each is in the order of arrival.
    lines: BTreeMap<Line, VecDeque<Waiter>>,
    len: usize,
    /// Those that have tickets.
    serials: BTreeSet<(CallerId, Serial)>,
    /// Some waiters were not tried after a write, because one ahead of them was still blocked.
    has_skipped: bool,
}

/// What some waiters wait for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    structure: Option<Structure>,
    key: Option<Data>,
}

/// A request that waits for another caller, as for a lock or an item.
struct Waiter {
    request: Request,
    ticket: Option<Ticket>,
    responder: Box<dyn Responder>,
    since: Moment,
    deadline: Moment,
}

impl Waiters {
    pub(super) fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn have(&self, caller: CallerId, serial: Serial) -> bool {
        self.serials.contains(&(caller, serial))
    }

    fn forget(&mut self, waiter: &Waiter) {
        waiter.ticket.inspect(|ticket| _ = self.serials.remove(&(ticket.caller, ticket.serial)));
    }

    /// Whether all waiters should be tried, even though nothing has been written.
    pub(super) fn are_due(&mut self, now: Moment) -> bool {
        let is_over = |waiter: &Waiter| waiter.deadline <= now || waiter.responder.is_gone();
        std::mem::take(&mut self.has_skipped) || self.lines.values().flatten().any(is_over)
    }

    fn lines_of(&self, structure: Structure) -> Vec<Line> {
        let first = Line { structure: Some(structure), key: None };
        self.lines
            .range(&first..)
            .map(|(line, _)| line)
            .take_while(|it| it.structure == first.structure)
            .cloned()
            .collect()
    }

    fn take(&mut self, line: &Line) -> VecDeque<Waiter> {
        let waiters = self.lines.remove(line).unwrap_or_default();
        self.len -= waiters.len();
        waiters
    }
}

impl Primary {
    pub(super) fn enqueue(
        &mut self,
        Asked { request, ticket, wait }: Asked<'_>,
        responder: impl FnOnce() -> Box<dyn Responder>,
        now: Moment,
        out: &mut Vec<Output>,
    ) -> Executed {
        let mut responder = responder();
        if self.waiters.len() < MAX_WAITERS && responder.may_wait() {
            let structure = request.structure().map(|(kind, name)| Structure::new(kind, name));
            let line = Line { structure, key: request.describe().payload.key().cloned() };
            self.waiters.lines.entry(line).or_default().push_back(Waiter {
                request: request.clone(),
                // A write to a locked key stays behind the one before it. Other waiters are served as they came.
                ticket: ticket
                    .map(|&it| Ticket { after: if request.wait().is_zero() { it.after } else { [None; 2] }, ..it }),
                responder,
                since: now,
                deadline: now + wait,
            });
            self.waiters.len += 1;
            self.waiters.serials.extend(ticket.map(|ticket| (ticket.caller, ticket.serial)));
        } else {
            out.push(Output::Respond(responder, Err(self.overloaded())));
        }
        Executed::Later
    }

    /// As in Hazelcast, those who wait for a queue, a ringbuffer or a key hear that its structure is destroyed.
    pub(super) fn dismiss_waiters_of(&mut self, destroyed: &Structure, out: &mut Vec<Output>) {
        let Structure { kind: Kind::Queue | Kind::Ringbuffer | Kind::Map | Kind::MultiMap, .. } = destroyed else {
            return;
        };
        let lines = self.waiters.lines_of(destroyed.clone());
        let dismissed = Vec::from_iter(lines.iter().flat_map(|line| self.waiters.take(line)));
        dismissed.iter().for_each(|waiter| self.waiters.forget(waiter));
        let why = Error::new(ErrorKind::Destroyed, format!("{destroyed} has been destroyed"));
        out.extend(dismissed.into_iter().map(|waiter| Output::Respond(waiter.responder, Err(why.clone()))));
    }

    /// Tries the waiters of the structure that has `changed`, or with `None` all of them. A waiter's write can unblock
    /// one that is ahead of it, as a take does an offer, so each line is gone through until nobody writes.
    pub(super) fn serve_waiters(
        &mut self,
        contents: &mut Contents,
        changed: Option<(Kind, &Name)>,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) {
        let lines = match changed {
            Some((kind, name)) => self.waiters.lines_of(Structure::new(kind, name)),
            None => self.waiters.lines.keys().cloned().collect(),
        };
        // Where all waiters want the same thing, the first that stays blocked ends the round. To try them all at every
        // write would take quadratic time.
        let is_strict = matches!(changed, Some((Kind::Queue | Kind::Lock | Kind::FencedLock, _)));
        for name in lines {
            let mut line = self.waiters.take(&name);
            let parkable = changed.filter(|(kind, _)| *kind == Kind::Map).zip(name.key.as_ref());
            let is_parked = |primary: &Self| {
                parkable.is_some_and(|((_, map), key)| primary.parked.job(map, key, conditions.now).is_some())
            };
            let mut tried_at = None;
            while tried_at.replace(contents.position) != Some(contents.position) {
                for _ in 0..line.len() {
                    match line.pop_front().and_then(|waiter| self.try_waiter(contents, waiter, conditions, out)) {
                        Some(blocked) if is_strict || is_parked(self) => {
                            self.waiters.has_skipped |= !line.is_empty();
                            line.push_front(blocked);
                            break;
                        }
                        blocked => line.extend(blocked),
                    }
                }
            }
            self.waiters.len += line.len();
            self.waiters.lines.extend((!line.is_empty()).then_some((name, line)));
        }
    }

    /// Returns the waiter if it is still blocked.
    fn try_waiter(
        &mut self,
        contents: &mut Contents,
        mut waiter: Waiter,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Option<Waiter> {
        if waiter.responder.is_gone() {
            self.waiters.forget(&waiter);
            return None;
        }
        // The caller may have died while it waited. It gets only a short lease, or it would hold up the line for a
        // whole one.
        if conditions.now - waiter.since >= LockOp::LONG_WAIT {
            waiter.request.make_provisional();
        }
        let ticket = waiter.ticket;
        let planned = self.plan_once(contents, &waiter.request, ticket.as_ref(), conditions, out);
        if let Ok((plan @ Plan { blocked: true, .. }, _)) = &planned {
            waiter.deadline = waiter.since + Self::wait_for(plan, &waiter.request, waiter.deadline - waiter.since);
            if conditions.now < waiter.deadline {
                return Some(waiter);
            }
        }
        self.waiters.forget(&waiter);
        match planned {
            Ok(planned) => self.carry_out(contents, &waiter.request, planned, waiter.responder, conditions, out),
            Err(refusal) => out.push(Output::Respond(waiter.responder, Err(refusal))),
        }
        None
    }

    pub(super) fn dismiss_waiters(&mut self, why: &Error, out: &mut Vec<Output>) {
        let all = std::mem::take(&mut self.waiters).lines.into_values().flatten();
        out.extend(all.map(|waiter| Output::Respond(waiter.responder, Err(why.clone()))));
    }
}
