//! Tenancies, with the fenced locks and the permits that are held through them.
//!
//! A tenancy is a client's lease in one group of structures, which Hazelcast calls a CP session. All three are one
//! state, because the end of a tenancy frees all that it holds in the same write. A tenancy also keeps *receipts*, the
//! replies to its latest writes, so that a repeated request takes nothing twice.

mod fenced_lock;
mod semaphore;
mod stored_reply;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use filbert_protocol::{Error, ErrorKind, Kind, Moment, Name, Ownership, Reply, TenancyId, TenancyOp, Tenant};
use semaphore::Semaphore;
use serde::{Deserialize, Serialize};
use stored_reply::StoredReply;
use uuid::Uuid;

use super::{Context, Effects, Events, Footprint, Plan, Stored, Structure, StructureId, structure::copied};
use crate::settings::persistence::{Mode, Policy};

/// How long a lock or permit outlives a holder that has died. Hazelcast's is a minute.
const LEASE: Duration = Duration::from_secs(30);
const RENEW_EVERY: Duration = Duration::from_secs(5);
/// How many of its latest requests a tenancy can repeat without harm. No connection has more unanswered.
const RECEIPTS: usize = 1 << 15;

#[derive(Default)]
pub(super) struct Tenancies {
    tenancies: BTreeMap<TenancyId, Tenancy>,
    /// Has exactly one row for each tenancy.
    deadlines: BTreeSet<(Moment, TenancyId)>,
    locks: BTreeMap<Name, Ownership>,
    semaphores: BTreeMap<Name, Semaphore>,
}

#[derive(Default)]
struct Tenancy {
    deadline: Moment,
    locks: BTreeSet<Name>,
    permits: BTreeMap<Name, i32>,
    receipts: BTreeMap<Uuid, StoredReply>,
    /// Their invocations, the oldest first.
    invocations: VecDeque<Uuid>,
    /// The tenancy has ended, but its client may not know that yet. So it keeps what it holds until its deadline.
    is_revoked: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    /// Begins or renews a tenancy.
    Lease(TenancyId, Duration),
    End(TenancyId),
    Receipt(TenancyId, Uuid, StoredReply),
    Lock(Name, Option<Ownership>),
    Semaphore(Name, Option<Semaphore>),
    /// Sets how many of a semaphore's permits a tenancy holds.
    Permits(TenancyId, Name, i32),
    Revoke(TenancyId),
}

impl From<Effect> for super::Effect {
    fn from(effect: Effect) -> Self {
        Self::Tenancy((), effect)
    }
}

impl Effect {
    /// `None` if the effect concerns a tenancy itself, and so any structure of the group.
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
            Self::Permits(..) | Self::Semaphore(..) => None,
            Self::Lease(..) | Self::End(_) | Self::Receipt(..) | Self::Revoke(_) => None,
        }
    }
}

impl Tenancies {
    pub(super) fn plan_tenancy(&self, op: &TenancyOp, context: Context) -> Plan<Effect> {
        let unique = context.token.0 as i64;
        match *op {
            TenancyOp::Open { .. } => {
                let id = TenancyId(unique);
                Plan::write(Reply::Tenancy(id, LEASE, RENEW_EVERY), [Effect::Lease(id, LEASE)])
            }
            TenancyOp::Renew { tenancy } if self.live(tenancy).is_none() => Plan::fail(ended(tenancy)),
            TenancyOp::Renew { tenancy } => Plan::write(Reply::Done, [Effect::Lease(tenancy, LEASE)]),
            TenancyOp::Close { tenancy } => {
                let end = self.tenancies.contains_key(&tenancy).then_some(Effect::End(tenancy));
                Plan::write(Reply::Flag(self.live(tenancy).is_some()), end)
            }
            // The next token is unique only if a write uses it up, so this ends a tenancy that never existed.
            TenancyOp::NewThreadId => Plan::write(Reply::Long(unique), [Effect::End(TenancyId(unique))]),
        }
    }

    fn live(&self, id: TenancyId) -> Option<&Tenancy> {
        self.tenancies.get(&id).filter(|tenancy| !tenancy.is_revoked)
    }

    /// The names of a tenancy's locks, and of the semaphores of which it has permits.
    pub(super) fn held_by(&self, id: TenancyId) -> impl Iterator<Item = &Name> {
        self.tenancies.get(&id).into_iter().flat_map(|tenancy| tenancy.locks.iter().chain(tenancy.permits.keys()))
    }

    /// The effects with which a copy from disk takes up its tenancies again. Renewals are not stored, so each gets a new
    /// lease. A tenancy that holds nothing is ended, since it may have held something that does not persist.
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
        // Callers without a session share one tenancy, which holds only their receipts.
        let unused = (by.tenancy == TenancyId::NONE).then(Tenancy::default);
        let Some(tenancy) = self.live(by.tenancy).or(unused.as_ref()) else { return Plan::fail(ended(by.tenancy)) };
        if let Some(reply) = tenancy.receipts.get(&by.invocation) {
            return Plan::read(reply.reply());
        }
        let mut plan = plan(tenancy);
        if let (Ok(reply), false) = (&plan.reply, plan.effects.is_empty()) {
            // Clients count their requests as renewals. The lease comes first, since the journal may lack the tenancy.
            plan.effects.insert(0, Effect::Lease(by.tenancy, LEASE));
            let reply = StoredReply::of(reply).expect("a tenant's write answers a flag, a count or a token");
            plan.effects.push(Effect::Receipt(by.tenancy, by.invocation, reply));
        }
        plan
    }

    fn change(&mut self, id: TenancyId, change: impl FnOnce(&mut Tenancy)) {
        self.tenancies.entry(id).and_modify(change);
    }
}

impl Structure for Tenancies {
    type Key = ();
    type Effect = Effect;

    fn apply(&mut self, (): &(), effect: &Effect, now: Moment, _: Events<'_>) {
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
            Effect::Receipt(id, invocation, reply) => self.change(*id, |Tenancy { receipts, invocations, .. }| {
                invocations.extend(receipts.insert(*invocation, *reply).is_none().then_some(*invocation));
                if invocations.len() > RECEIPTS {
                    invocations.pop_front().map(|oldest| receipts.remove(&oldest));
                }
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

    fn snapshot(&self, now: Moment) -> Effects<Self> {
        let mut effects = Vec::new();
        for (&id, Tenancy { deadline, permits, receipts, invocations, is_revoked, .. }) in &self.tenancies {
            effects.push(Effect::Lease(id, *deadline - now));
            effects.extend(is_revoked.then_some(Effect::Revoke(id)));
            effects.extend(permits.iter().map(|(name, held)| Effect::Permits(id, name.clone(), *held)));
            effects.extend(invocations.iter().map(|of| Effect::Receipt(id, *of, receipts[of])));
        }
        effects.extend(self.locks.iter().map(|(name, hold)| Effect::Lock(name.clone(), Some(*hold))));
        effects.extend(self.semaphores.iter().map(|(name, it)| Effect::Semaphore(name.clone(), Some(*it))));
        Box::new(effects.into_iter().map(|effect| ((), effect)))
    }

    /// Only the semaphores, as they would be if every tenancy ended.
    fn backup(&self, _: Moment) -> Effects<Self> {
        copied(self.semaphores.iter().map(|(name, semaphore)| {
            let held = self.tenancies.values().filter_map(|tenancy| tenancy.permits.get(name));
            let free = held.fold(semaphore.free, |free, &held| free.saturating_add(held));
            ((), Effect::Semaphore(name.clone(), Some(Semaphore { free })))
        }))
    }

    fn items_in((): &(), effect: &Effect) -> Option<(Kind, u64)> {
        matches!(effect, Effect::Semaphore(..)).then_some((Kind::Semaphore, 1))
    }

    fn destroy(&self, StructureId { kind, name }: &StructureId) -> Vec<Effect> {
        let name = name.clone();
        vec![if *kind == Kind::Semaphore { Effect::Semaphore(name, None) } else { Effect::Lock(name, None) }]
    }

    fn stored(&self) -> impl Iterator<Item = Stored<'_>> {
        std::iter::empty()
    }

    fn footprint(&self) -> Footprint {
        Footprint { structures: self.tenancies.len() + self.locks.len() + self.semaphores.len(), bytes: 0 }
    }

    fn effect_size(_: &Effect) -> usize {
        0
    }

    fn creates(&self, (): &(), effect: &Effect) -> bool {
        match effect {
            Effect::Lease(id, _) => !self.tenancies.contains_key(id),
            Effect::Lock(name, hold) => hold.is_some() && !self.locks.contains_key(name),
            Effect::Semaphore(name, semaphore) => semaphore.is_some() && !self.semaphores.contains_key(name),
            Effect::End(_) | Effect::Receipt(..) | Effect::Permits(..) | Effect::Revoke(_) => false,
        }
    }

    fn name_of<'a>((): &'a (), effect: &'a Effect) -> Option<&'a Name> {
        effect.name()
    }

    fn mode_in(&self, write: &[super::Effect], (): &(), effect: &Effect, policy: &Policy) -> Option<Mode> {
        Some(match effect {
            Effect::End(id) => policy.sync_if_any_persists(self.held_by(*id)),
            Effect::Lease(..) | Effect::Receipt(..) => {
                policy.sync_if_any_persists(write.iter().filter_map(super::Effect::name))
            }
            Effect::Lock(..) | Effect::Semaphore(..) | Effect::Permits(..) | Effect::Revoke(_) => {
                policy.sync_if_any_persists(effect.name())
            }
        })
    }

    fn next_deadline(&self) -> Option<Moment> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }

    fn expired(&self, now: Moment) -> impl Iterator<Item = ((), Effect)> {
        self.deadlines.iter().take_while(move |(deadline, _)| *deadline <= now).map(|&(_, id)| ((), Effect::End(id)))
    }

    fn age(effect: &mut Effect, age: Duration) {
        if let Effect::Lease(_, lease) = effect {
            *lease = lease.saturating_sub(age);
        }
    }
}

fn ended(TenancyId(id): TenancyId) -> Error {
    Error::new(ErrorKind::TenancyEnded, format!("tenancy {id} has ended, and has lost all that it held"))
}
