//! Locks that are leases, which their holders renew.
//!
//! A lock whose lease has run out is still held until a write frees it, so the order of holders never depends on a
//! clock. The owner of a catalog's partition uses [`Locks`] too, on its own and without replication.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use filbert_protocol::{FencingToken, Holder, Kind, LockOp, Moment, Name, Reply};
use serde::{Deserialize, Serialize};

use super::{
    Context, Effects, Events, Footprint, KeyLocks, Plan, Planner, Stored, Structure, StructureId, structure::copied,
};
use crate::settings::persistence::{Mode, Policy};

#[derive(Default)]
pub struct Locks {
    held: BTreeMap<Name, Hold>,
    /// Has exactly one row for each hold.
    deadlines: BTreeSet<(Moment, Name)>,
}

#[derive(Clone, Copy)]
struct Hold {
    holder: Holder,
    token: FencingToken,
    deadline: Moment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Hold { holder: Holder, token: FencingToken, lease: Duration },
    Free,
}

impl Locks {
    /// A new holder gets `next_token`.
    pub fn plan(&self, name: &Name, op: &LockOp, next_token: FencingToken) -> Plan<Effect> {
        let hold = self.held.get(name);
        let token_of = |holder: Holder| hold.filter(|hold| hold.holder == holder).map(|hold| hold.token);
        // A delayed repeat of an `Acquire` can give a holder the lock anew. The token tells that hold from its old one.
        let held_token =
            |holder, token: Option<_>| token_of(holder).filter(|&held| token.is_none_or(|token| token == held));
        match *op {
            // A holder that asks again did not get the first answer.
            LockOp::Acquire { holder, lease, .. } => match token_of(holder).or(hold.is_none().then_some(next_token)) {
                Some(token) => Plan::write(Reply::Token(Some(token)), [Effect::Hold { holder, token, lease }]),
                None => Plan::blocked(Reply::Token(None)),
            },
            LockOp::Renew { holder, token, lease } => {
                let renewal = held_token(holder, token).map(|token| Effect::Hold { holder, token, lease });
                Plan::write(Reply::Flag(renewal.is_some()), renewal)
            }
            LockOp::Release { holder, token } => {
                let release = held_token(holder, token).map(|_| Effect::Free);
                Plan::write(Reply::Flag(release.is_some()), release)
            }
            LockOp::Inspect => Plan::read(Reply::Token(hold.map(|hold| hold.token))),
        }
    }

    pub fn apply(&mut self, name: &Name, effect: &Effect, now: Moment) {
        if let Some(old) = self.held.remove(name) {
            self.deadlines.remove(&(old.deadline, name.clone()));
        }
        if let Effect::Hold { holder, token, lease } = *effect {
            self.held.insert(name.clone(), Hold { holder, token, deadline: now + lease });
            self.deadlines.insert((now + lease, name.clone()));
        }
    }

    pub(super) fn tokens(&self) -> impl Iterator<Item = (&Name, FencingToken)> {
        self.held.iter().map(|(name, hold)| (name, hold.token))
    }

    /// The effects that free the locks whose leases have run out.
    pub fn expired(&self, now: Moment) -> impl Iterator<Item = (Name, Effect)> {
        let due = self.deadlines.iter().take_while(move |(deadline, _)| *deadline <= now);
        due.map(|(_, name)| (name.clone(), Effect::Free))
    }
}

impl Planner<LockOp> for Locks {
    fn plan(&self, name: &Name, op: &LockOp, context: Context, _: &KeyLocks) -> Plan<Effect> {
        Locks::plan(self, name, op, context.token)
    }
}

impl Structure for Locks {
    type Key = Name;
    type Effect = Effect;

    fn apply(&mut self, name: &Name, effect: &Effect, now: Moment, _: Events<'_>) {
        Locks::apply(self, name, effect, now);
    }

    fn snapshot(&self, now: Moment) -> Effects<Self> {
        copied(self.held.iter().map(|(name, &Hold { holder, token, deadline })| {
            (name.clone(), Effect::Hold { holder, token, lease: deadline - now })
        }))
    }

    fn backup(&self, _: Moment) -> Effects<Self> {
        copied([])
    }

    fn items_in(_: &Name, _: &Effect) -> Option<(Kind, u64)> {
        None
    }

    /// A lock ends only with its lease, or when it is released.
    fn destroy(&self, _: &StructureId) -> Vec<Effect> {
        Vec::new()
    }

    fn stored(&self) -> impl Iterator<Item = Stored<'_>> {
        std::iter::empty()
    }

    fn footprint(&self) -> Footprint {
        Footprint { structures: self.held.len(), bytes: 0 }
    }

    fn effect_size(_: &Effect) -> usize {
        0
    }

    fn creates(&self, name: &Name, effect: &Effect) -> bool {
        matches!(effect, Effect::Hold { .. }) && !self.held.contains_key(name)
    }

    fn mode_in(&self, _: &[super::Effect], name: &Name, effect: &Effect, policy: &Policy) -> Option<Mode> {
        match effect {
            Effect::Hold { .. } if self.is_renewal(name, effect) => Some(policy.mode_of(name).min(Mode::Async)),
            Effect::Hold { .. } => Some(policy.sync_if_any_persists([name])),
            Effect::Free => None,
        }
    }

    fn is_renewal(&self, name: &Name, effect: &Effect) -> bool {
        matches!(effect, Effect::Hold { token, .. } if self.held.get(name).is_some_and(|hold| hold.token == *token))
    }

    fn next_deadline(&self) -> Option<Moment> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }

    fn expired(&self, now: Moment) -> impl Iterator<Item = (Name, Effect)> {
        Locks::expired(self, now)
    }

    fn age(effect: &mut Effect, age: Duration) {
        if let Effect::Hold { lease, .. } = effect {
            *lease = lease.saturating_sub(age);
        }
    }
}
