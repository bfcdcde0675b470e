//! Leased locks. A lock whose lease has run out is still held until a write frees it, so the
//! order of holders never depends on a clock.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use filbert_protocol::{FencingToken, Holder, LockOp, Moment, Name, Reply};
use serde::{Deserialize, Serialize};

use super::Plan;

#[derive(Default)]
pub struct Locks {
    held: BTreeMap<Name, Hold>,
    /// One for each hold.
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
        // A delayed repeat of a request can give a holder the lock anew. That is not its old hold.
        let lasting =
            |holder, token: Option<_>| token_of(holder).filter(|&held| token.is_none_or(|token| token == held));
        match *op {
            // A holder that asks again did not get the first answer.
            LockOp::Acquire { holder, lease, .. } => match token_of(holder).or(hold.is_none().then_some(next_token)) {
                Some(token) => Plan::write(Reply::Token(Some(token)), [Effect::Hold { holder, token, lease }]),
                None => Plan::blocked(Reply::Token(None)),
            },
            LockOp::Renew { holder, token, lease } => {
                let renewal = lasting(holder, token).map(|token| Effect::Hold { holder, token, lease });
                Plan::write(Reply::Flag(renewal.is_some()), renewal)
            }
            LockOp::Release { holder, token } => {
                let release = lasting(holder, token).map(|_| Effect::Free);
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

    pub fn tokens(&self) -> impl Iterator<Item = (&Name, FencingToken)> {
        self.held.iter().map(|(name, hold)| (name, hold.token))
    }

    pub(super) fn token_of(&self, name: &Name) -> Option<FencingToken> {
        self.held.get(name).map(|hold| hold.token)
    }

    pub fn count(&self) -> usize {
        self.held.len()
    }

    pub fn has(&self, name: &Name) -> bool {
        self.held.contains_key(name)
    }

    pub(super) fn next_deadline(&self) -> Option<Moment> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }

    pub fn expired(&self, now: Moment) -> impl Iterator<Item = (Name, Effect)> {
        let due = self.deadlines.iter().take_while(move |(deadline, _)| *deadline <= now);
        due.map(|(_, name)| (name.clone(), Effect::Free))
    }

    pub fn snapshot(&self, now: Moment) -> impl Iterator<Item = (Name, Effect)> {
        self.held.iter().map(move |(name, &Hold { holder, token, deadline })| {
            (name.clone(), Effect::Hold { holder, token, lease: deadline - now })
        })
    }
}
