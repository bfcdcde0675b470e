//! A primary's steps in a transaction, and what transactions mean for other requests.

use filbert_protocol::{
    Attempt, Claim, Data, Error, KeyLockOp, Kind, Locking, MapOp, Name, ParkOp, Part, ParticipantOp, QueueOp, Reply,
    Request, Result, Structure, Thread, TransactionId,
};

use super::{Primary, claims::Holder};
use crate::{
    replica::{Conditions, Output, contents::Contents},
    structures::{Effect, Keys, Plan, Reach, Structures},
};

impl Primary {
    /// What becomes of a request that a transaction is in the way of. `None` if none is.
    pub(super) fn plan_around_transactions(
        &mut self,
        contents: &Contents,
        request: &Request,
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Option<Result<Plan<Effect>>> {
        let reach @ Reach { kind, name, keys, writes } = Reach::of(request)?;
        let writer = match request {
            Request::KeyLock(_, KeyLockOp::Lock { by, .. }) => Some(by),
            Request::Park(_, ParkOp::Park { locking: Locking::Wait(by) | Locking::Try(by, _), .. }) => Some(by),
            _ => request.describe().writer,
        };
        // As with a key's lock, the transaction's own thread is not held up. The SDK's calls have no thread.
        let excludes = |holder: Holder| writer.is_none_or(|by| by.id == 0 || *by != holder.by);
        let is_claimed = |key: &Data| self.claims.holder(&Structure::new(kind, name), key).is_some_and(excludes);
        let is_held = contents.structures.is_held(reach);
        if is_held || writes && keys.any(is_claimed) {
            // A batch waits in no key's line, so its caller's later writes could pass it. A refusal holds them back.
            let has_line = !writes || matches!(keys, Keys::One(_)) || matches!(kind, Kind::Queue | Kind::List);
            return Some(match has_line {
                true if is_held => Ok(Plan::blocked(Reply::KeyIsLocked)),
                true => Ok(as_if_locked(request)),
                false => Err(Error::unavailable(format!("a transaction holds a key of `{name}`"))),
            });
        }
        let Request::Queue(queue, op @ (QueueOp::Poll { .. } | QueueOp::Peek)) = request else { return None };
        self.claims.reserved(queue).next()?;
        let plan = match (contents.structures.first_unreserved(queue, self.claims.reserved(queue)), op) {
            (first, QueueOp::Peek) => Plan::read(Reply::Value(first.map(|(_, item)| item))),
            (Some((at, item)), _) => Plan::write(Reply::Value(Some(item)), [Structures::removal_from_queue(queue, at)]),
            (None, _) => Plan::blocked(Reply::Value(None)),
        };
        Some(self.admit_plan(contents, request, plan, conditions, out))
    }

    pub(super) fn plan_step(
        &mut self,
        contents: &Contents,
        (request, op): (&Request, &ParticipantOp),
        conditions: Conditions,
        out: &mut Vec<Output>,
    ) -> Result<Plan<Effect>> {
        let (structures, now) = (&contents.structures, conditions.now);
        if let ParticipantOp::Finish { .. } | ParticipantOp::Commit { decision: Some(_), .. } = op {
            self.exports.take_snapshots(structures, now);
        }
        let (plan, ends) = match *op {
            ParticipantOp::Claim { .. } | ParticipantOp::Reserve { .. } | ParticipantOp::Open { .. }
                if self.claims.is_full() =>
            {
                return Err(self.overloaded());
            }
            ParticipantOp::Read { ref structure, ref key } => {
                (Plan::read(Reply::Values(structures.contents_of(structure, key))), None)
            }
            ParticipantOp::Claim { transaction, by, ref structure, ref key, .. } => {
                (self.claim(structures, Holder { transaction, by }, structure, key, conditions), None)
            }
            ParticipantOp::Reserve { transaction, ref queue, place, .. } => {
                (self.reserve(structures, transaction, queue, place, conditions), None)
            }
            ParticipantOp::Open { transaction } => {
                (grant(self.claims.begin_attempt(transaction, now), Vec::new()), None)
            }
            ParticipantOp::Renew { transaction } => {
                self.claims.renew(transaction, now);
                (Plan::read(Reply::Done), None)
            }
            ParticipantOp::Release { transaction } => (Plan::read(Reply::Done), Some(transaction)),
            ParticipantOp::Prepare { is_first: true, .. } if self.exports.pause_commits(now) => {
                return Err(Error::unavailable("a backup is beginning"));
            }
            ParticipantOp::Prepare { attempt, by, ref parts, .. } => {
                let obstacle =
                    self.obstacle_to(contents, Holder { transaction: attempt.transaction, by }, parts, conditions);
                (
                    obstacle.unwrap_or_else(|| Plan::write(Reply::Flag(true), Structures::preparation(attempt, parts))),
                    None,
                )
            }
            ParticipantOp::Commit { decision: Some(ref decision), .. }
                if !self.claims.may_commit(&decision.attempt) =>
            {
                (Plan::read(Reply::Flag(false)), None)
            }
            ParticipantOp::Commit { transaction, by, ref parts, ref decision } => {
                match self.obstacle_to(contents, Holder { transaction, by }, parts, conditions) {
                    Some(obstacle) => (obstacle, None),
                    None => {
                        let own = structures.commitment(parts, self.context(contents, conditions));
                        let effects = own.into_iter().chain(decision.iter().flat_map(Structures::decision));
                        (Plan::write(Reply::Flag(true), effects), Some(transaction))
                    }
                }
            }
            ParticipantOp::Finish { attempt, commits } => {
                let effects = structures.finishing(attempt, commits, self.context(contents, conditions));
                (Plan::write(Reply::Done, effects), commits.then_some(attempt.transaction))
            }
            ParticipantOp::Resolve { attempt } if self.claims.may_commit(&attempt) => {
                return Err(Error::unavailable("the transaction is still being committed"));
            }
            ParticipantOp::Resolve { attempt } => (Plan::read(Reply::Flag(structures.has_decided(&attempt))), None),
            ParticipantOp::Forget { ref attempts } => {
                (Plan::write(Reply::Done, attempts.iter().flat_map(|&it| structures.forgetting(it))), None)
            }
        };
        // A step that is refused here keeps its claims, so that it can be tried again.
        let plan = self.admit_plan(contents, request, plan, conditions, out)?;
        ends.into_iter().for_each(|transaction| self.claims.release(transaction));
        Ok(plan)
    }

    fn claim(
        &mut self,
        structures: &Structures,
        claimant: Holder,
        structure: &Structure,
        key: &Data,
        conditions: Conditions,
    ) -> Plan<Effect> {
        let rival = self.rival(claimant, structure, key);
        let reach = Reach { kind: structure.kind, name: &structure.name, keys: Keys::One(key), writes: false };
        if rival.is_some()
            || structures.is_held(reach)
            || self.is_taken(structures, &claimant.by, structure, key, conditions)
        {
            return Plan::blocked(Reply::ClaimedBy(rival));
        }
        grant(self.claims.claim(claimant, structure, key, conditions.now), structures.contents_of(structure, key))
    }

    fn reserve(
        &mut self,
        structures: &Structures,
        transaction: TransactionId,
        queue: &Name,
        place: Option<u32>,
        conditions: Conditions,
    ) -> Plan<Effect> {
        if structures.is_held(Reach { kind: Kind::Queue, name: queue, keys: Keys::All, writes: false }) {
            return Plan::blocked(Reply::KeyIsLocked);
        }
        // The step may be a repeat, whose first answer was lost.
        place.inspect(|&place| self.claims.reservations(transaction, queue, conditions.now).truncate(place as usize));
        let Some((_, item)) = structures.first_unreserved(queue, self.claims.reserved(queue)) else {
            return Plan::blocked(Reply::Value(None));
        };
        place.inspect(|_| self.claims.reservations(transaction, queue, conditions.now).push(item.clone()));
        Plan::read(Reply::Value(Some(item)))
    }

    /// The plan that waits or fails, unless these parts may be committed now.
    fn obstacle_to(
        &self,
        contents: &Contents,
        holder: Holder,
        parts: &[Part],
        conditions: Conditions,
    ) -> Option<Plan<Effect>> {
        let structures = &contents.structures;
        if parts.iter().any(|part| structures.holds_up(part)) {
            return Some(Plan::blocked(Reply::KeyIsLocked));
        }
        let check = |part @ Part { structure, mutations, .. }: &Part| {
            let is_lost = |key| {
                self.rival(holder, structure, key).is_some()
                    || self.is_taken(structures, &holder.by, structure, key, conditions)
            };
            // Items are appended without a claim.
            if !matches!(structure.kind, Kind::Queue | Kind::List) && mutations.iter().any(|it| is_lost(it.key())) {
                return Err(Error::conflict(format!("a key of {structure} went to another caller during a failover")));
            }
            structures.check(part, self.context(contents, conditions))
        };
        parts.iter().try_for_each(check).err().map(Plan::fail)
    }

    /// The other transaction that has claimed a key.
    fn rival(&self, own: Holder, structure: &Structure, key: &Data) -> Option<TransactionId> {
        self.claims.holder(structure, key).map(|it| it.transaction).filter(|&it| it != own.transaction)
    }

    /// Whether another thread has locked a key, or a job has parked it.
    fn is_taken(
        &self,
        structures: &Structures,
        by: &Thread,
        id: &Structure,
        key: &Data,
        conditions: Conditions,
    ) -> bool {
        structures.is_locked_against(id, key, by)
            || id.kind == Kind::Map && self.parked.job(&id.name, key, conditions.now).is_some()
    }
}

fn grant(attempt: Attempt, contents: Vec<Data>) -> Plan<Effect> {
    Plan::read(Reply::Claim(Box::new(Claim { attempt, contents })))
}

/// A claim can last long, so a request with a wait of its own gives up as it would at a key's lock.
fn as_if_locked(request: &Request) -> Plan<Effect> {
    match request {
        Request::Map(_, MapOp::Evict { .. }) => Plan::read(Reply::Flag(false)),
        Request::Map(_, MapOp::TryPut { .. } | MapOp::TryRemove { .. })
        | Request::KeyLock(..)
        | Request::Park(_, ParkOp::Park { locking: Locking::Try(..), .. }) => Plan::blocked(Reply::Flag(false)),
        _ => Plan::blocked(Reply::KeyIsLocked),
    }
}
