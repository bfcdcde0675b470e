//! Tenancies, with the fenced locks and the permits that are held through them.
//!
//! They are one state because the end of a tenancy frees all that it holds, in the same write.

mod fenced_lock;
mod semaphore;
mod stored_reply;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use filbert_protocol::{Error, ErrorKind, Moment, Name, Ownership, Reply, TenancyId, TenancyOp, Tenant};
use semaphore::Semaphore;
use serde::{Deserialize, Serialize};
use stored_reply::StoredReply;
use uuid::Uuid;

use super::{Context, Plan};

/// How long a lock or permit outlives a holder that has died. Hazelcast's is a minute.
const LEASE: Duration = Duration::from_secs(30);
const RENEW_EVERY: Duration = Duration::from_secs(5);
/// How many of its latest requests a tenancy can repeat without harm.
const RECEIPTS: usize = 256;

#[derive(Default)]
pub(super) struct Tenancies {
    tenancies: BTreeMap<TenancyId, Tenancy>,
    /// One for each tenancy.
    deadlines: BTreeSet<(Moment, TenancyId)>,
    locks: BTreeMap<Name, Ownership>,
    semaphores: BTreeMap<Name, Semaphore>,
}

#[derive(Default)]
struct Tenancy {
    deadline: Moment,
    locks: BTreeSet<Name>,
    permits: BTreeMap<Name, i32>,
    receipts: VecDeque<(Uuid, StoredReply)>,
    /// It has ended for its client, who may not know that yet. So nobody else gets what it holds until its deadline.
    is_revoked: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    /// Begins or renews one.
    Lease(TenancyId, Duration),
    End(TenancyId),
    Receipt(TenancyId, Uuid, StoredReply),
    Lock(Name, Option<Ownership>),
    Semaphore(Name, Option<Semaphore>),
    /// How many it now holds.
    Permits(TenancyId, Name, i32),
    Revoke(TenancyId),
}

impl Effect {
    /// `None` if it concerns a tenancy, and so any structure of the group.
    pub fn name(&self) -> Option<&Name> {
        match self {
            Self::Lock(name, _) | Self::Semaphore(name, _) | Self::Permits(_, name, _) => Some(name),
            Self::Lease(..) | Self::End(_) | Self::Receipt(..) | Self::Revoke(_) => None,
        }
    }

    /// The tenancy that holds the lock or some permits afterwards.
    pub fn holder(&self) -> Option<TenancyId> {
        match self {
            Self::Lock(_, hold) => hold.map(|hold| hold.tenancy),
            Self::Permits(id, _, 1..) => Some(*id),
            _ => None,
        }
    }
}

impl Tenancies {
    pub(super) fn plan(&self, op: &TenancyOp, context: Context) -> Plan<Effect> {
        let unique = context.token.0 as i64;
        match *op {
            TenancyOp::Open { .. } => {
                let id = TenancyId(unique);
                Plan::write(Reply::Tenancy(id, LEASE, RENEW_EVERY), [Effect::Lease(id, LEASE)])
            }
            TenancyOp::Renew { tenancy } if self.lasting(tenancy).is_none() => Plan::fail(ended(tenancy)),
            TenancyOp::Renew { tenancy } => Plan::write(Reply::Done, [Effect::Lease(tenancy, LEASE)]),
            TenancyOp::Close { tenancy } => {
                let end = self.tenancies.contains_key(&tenancy).then_some(Effect::End(tenancy));
                Plan::write(Reply::Flag(self.lasting(tenancy).is_some()), end)
            }
            // Only a write uses its number up. This one ends a tenancy that never was.
            TenancyOp::NewThreadId => Plan::write(Reply::Long(unique), [Effect::End(TenancyId(unique))]),
        }
    }

    fn lasting(&self, id: TenancyId) -> Option<&Tenancy> {
        self.tenancies.get(&id).filter(|tenancy| !tenancy.is_revoked)
    }

    /// The names of its locks, and of the semaphores of which it has permits.
    pub(super) fn held_by(&self, id: TenancyId) -> impl Iterator<Item = &Name> {
        self.tenancies.get(&id).into_iter().flat_map(|tenancy| tenancy.locks.iter().chain(tenancy.permits.keys()))
    }

    /// For a copy from disk, which has no renewals. One that holds nothing there may have held what does not persist.
    pub(super) fn resumption(&self, may_be_stale: bool) -> Vec<Effect> {
        let mut effects = Vec::new();
        for &id in self.tenancies.keys() {
            if self.held_by(id).next().is_none() {
                effects.push(Effect::End(id));
            } else {
                effects.push(Effect::Lease(id, LEASE));
                effects.extend(may_be_stale.then_some(Effect::Revoke(id)));
            }
        }
        effects
    }

    /// Plans a tenant's request, unless its tenancy is over or it is a repeat.
    fn once(&self, by: Tenant, plan: impl FnOnce(&Tenancy) -> Plan<Effect>) -> Plan<Effect> {
        let Some(tenancy) = self.lasting(by.tenancy) else { return Plan::fail(ended(by.tenancy)) };
        if let Some((_, reply)) = tenancy.receipts.iter().rfind(|(invocation, _)| *invocation == by.invocation) {
            return Plan::read(reply.reply());
        }
        let mut plan = plan(tenancy);
        if let (Ok(reply), false) = (&plan.reply, plan.effects.is_empty()) {
            // Clients count their requests as renewals. It comes first, since the journal may not have the tenancy yet.
            plan.effects.insert(0, Effect::Lease(by.tenancy, LEASE));
            let reply = StoredReply::of(reply).expect("a tenant's write answers a flag, a count or a token");
            plan.effects.push(Effect::Receipt(by.tenancy, by.invocation, reply));
        }
        plan
    }

    pub(super) fn apply(&mut self, effect: &Effect, now: Moment) {
        match effect {
            &Effect::Lease(id, lease) => {
                let deadline = &mut self.tenancies.entry(id).or_default().deadline;
                self.deadlines.remove(&(std::mem::replace(deadline, now + lease), id));
                self.deadlines.insert((now + lease, id));
            }
            &Effect::End(id) => {
                let Some(Tenancy { deadline, locks, permits, .. }) = self.tenancies.remove(&id) else { return };
                self.deadlines.remove(&(deadline, id));
                locks.iter().for_each(|name| _ = self.locks.remove(name));
                for (name, held) in permits {
                    self.semaphores.entry(name).and_modify(|it| it.free = it.free.saturating_add(held));
                }
            }
            Effect::Receipt(id, invocation, reply) => self.change(*id, |Tenancy { receipts, .. }| {
                receipts.drain(..receipts.len().saturating_sub(RECEIPTS - 1));
                receipts.push_back((*invocation, *reply));
            }),
            Effect::Lock(name, hold) => {
                if let Some(old) = self.locks.remove(name) {
                    self.change(old.tenancy, |tenancy| _ = tenancy.locks.remove(name));
                }
                if let Some(hold) = hold {
                    self.locks.insert(name.clone(), *hold);
                    self.change(hold.tenancy, |tenancy| _ = tenancy.locks.insert(name.clone()));
                }
            }
            Effect::Revoke(id) => self.change(*id, |tenancy| tenancy.is_revoked = true),
            Effect::Semaphore(name, Some(semaphore)) => _ = self.semaphores.insert(name.clone(), *semaphore),
            Effect::Semaphore(name, None) => _ = self.semaphores.remove(name),
            Effect::Permits(id, name, 0) => self.change(*id, |tenancy| _ = tenancy.permits.remove(name)),
            Effect::Permits(id, name, held) => self.change(*id, |it| _ = it.permits.insert(name.clone(), *held)),
        }
    }

    fn change(&mut self, id: TenancyId, change: impl FnOnce(&mut Tenancy)) {
        self.tenancies.entry(id).and_modify(change);
    }

    pub(super) fn count(&self) -> usize {
        self.tenancies.len() + self.locks.len() + self.semaphores.len()
    }

    /// Whether the effect would add to the [`count`](Self::count).
    pub(super) fn is_new(&self, effect: &Effect) -> bool {
        match effect {
            Effect::Lease(id, _) => !self.tenancies.contains_key(id),
            Effect::Lock(name, Some(_)) => !self.locks.contains_key(name),
            Effect::Semaphore(name, Some(_)) => !self.semaphores.contains_key(name),
            _ => false,
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Moment> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }

    pub(super) fn expired(&self, now: Moment) -> impl Iterator<Item = Effect> {
        self.deadlines.iter().take_while(move |(deadline, _)| *deadline <= now).map(|&(_, id)| Effect::End(id))
    }

    /// The semaphores as they would be if every tenancy ended.
    pub(super) fn unheld(&self) -> impl Iterator<Item = Effect> {
        self.semaphores.iter().map(|(name, &(mut semaphore))| {
            let held = self.tenancies.values().filter_map(|tenancy| tenancy.permits.get(name));
            semaphore.free = held.fold(semaphore.free, |free, &held| free.saturating_add(held));
            Effect::Semaphore(name.clone(), Some(semaphore))
        })
    }

    pub(super) fn snapshot(&self, now: Moment) -> Vec<Effect> {
        let mut effects = Vec::new();
        for (&id, Tenancy { deadline, permits, receipts, is_revoked, .. }) in &self.tenancies {
            effects.push(Effect::Lease(id, *deadline - now));
            effects.extend(is_revoked.then_some(Effect::Revoke(id)));
            effects.extend(permits.iter().map(|(name, held)| Effect::Permits(id, name.clone(), *held)));
            effects.extend(receipts.iter().map(|(of, reply)| Effect::Receipt(id, *of, *reply)));
        }
        effects.extend(self.locks.iter().map(|(name, hold)| Effect::Lock(name.clone(), Some(*hold))));
        effects.extend(self.semaphores.iter().map(|(name, it)| Effect::Semaphore(name.clone(), Some(*it))));
        effects
    }
}

fn ended(TenancyId(id): TenancyId) -> Error {
    Error::new(ErrorKind::TenancyEnded, format!("tenancy {id} has ended, and has lost all that it held"))
}
