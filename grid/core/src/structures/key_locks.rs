//! The locks on single keys of maps and multimaps. A key need not have an entry to be locked.
//!
//! A lock belongs to one thread of one client, which may take it several times over. Stock clients never renew these
//! locks, so one without a lease lasts until it is released or its client has gone.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use filbert_protocol::{Data, Error, ErrorKind, KeyLockOp, Kind, Moment, Name, Reply, Thread, Ttl};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Amount, Effects, Events, Footprint, Plan, Stored, Structure, StructureId, footprint, structure::copied};
use crate::settings::persistence::{Mode, Policy};

#[derive(Default)]
pub(super) struct KeyLocks {
    /// A structure is removed when its last key is freed.
    held: BTreeMap<StructureId, Keys>,
    /// Has exactly one row for each lock that has a lease.
    deadlines: BTreeSet<(Moment, StructureId, Data)>,
    bytes: usize,
}

type Keys = BTreeMap<Data, KeyLock>;

#[derive(Clone, Copy)]
pub(super) struct KeyLock {
    hold: Hold,
    deadline: Option<Moment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    by: Thread,
    /// How many times the thread has taken the lock.
    depth: u32,
    /// The number that the client gave its last request, by which a repeat is known. Zero is no number.
    reference: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Hold(Data, Hold, Ttl),
    Free(Data),
}

impl KeyLock {
    pub(super) fn client(self) -> Uuid {
        self.hold.by.client
    }

    fn time_left(self, now: Moment) -> Ttl {
        self.deadline.map(|deadline| deadline - now)
    }
}

impl Effect {
    fn key(&self) -> &Data {
        let (Self::Hold(key, ..) | Self::Free(key)) = self;
        key
    }
}

/// The locked keys of one structure.
#[derive(Clone, Copy, Default)]
pub(super) struct LockedKeys<'a>(Option<&'a Keys>);

impl<'a> LockedKeys<'a> {
    /// Whether another thread than this writer holds the key.
    #[inline]
    pub(super) fn excludes(self, key: &Data, writer: &Thread) -> bool {
        self.get(key).is_some_and(|lock| lock.hold.by != *writer)
    }

    pub(super) fn has(self, key: &Data) -> bool {
        self.get(key).is_some()
    }

    pub(super) fn keys(self) -> impl Iterator<Item = &'a Data> {
        self.0.into_iter().flat_map(Keys::keys)
    }

    #[inline]
    fn get(self, key: &Data) -> Option<KeyLock> {
        self.0?.get(key).copied()
    }
}

impl KeyLocks {
    #[inline]
    pub(super) fn of(&self, kind: Kind, name: &Name) -> LockedKeys<'_> {
        LockedKeys(if self.held.is_empty() { None } else { self.held.get(&StructureId::new(kind, name)) })
    }

    pub(super) fn plan(&self, structure: &StructureId, op: &KeyLockOp, now: Moment) -> Plan<Effect> {
        let key = op.key();
        let held = LockedKeys(self.held.get(structure)).get(key);
        let is_repeat = |hold: Hold, reference: i64| reference != 0 && hold.reference == reference;
        let free = || Effect::Free(key.clone());
        match (op, held) {
            (KeyLockOp::Lock { by, .. }, Some(KeyLock { hold, .. })) if hold.by != *by => {
                Plan::blocked(Reply::Flag(false))
            }
            (KeyLockOp::Lock { reference, .. }, Some(KeyLock { hold, .. })) if is_repeat(hold, *reference) => {
                Plan::read(Reply::Flag(true))
            }
            (&KeyLockOp::Lock { by, lease, reference, .. }, _) => {
                let depth = held.map_or(1, |lock| lock.hold.depth.saturating_add(1));
                Plan::write(Reply::Flag(true), [Effect::Hold(key.clone(), Hold { by, depth, reference }, lease)])
            }
            (&KeyLockOp::Unlock { by, reference, .. }, Some(lock @ KeyLock { hold, .. })) if hold.by == by => {
                let shallower = Hold { depth: hold.depth.saturating_sub(1), reference, by };
                let effect = match shallower.depth {
                    0 => free(),
                    _ => Effect::Hold(key.clone(), shallower, lock.time_left(now)),
                };
                Plan::write(Reply::Done, (!is_repeat(hold, reference)).then_some(effect))
            }
            (KeyLockOp::Unlock { .. }, _) => {
                Plan::fail(Error::new(ErrorKind::NotHolder, "the caller does not hold the key's lock"))
            }
            (KeyLockOp::ForceUnlock { .. }, _) => Plan::write(Reply::Done, held.map(|_| free())),
            (KeyLockOp::IsLocked { .. }, _) => Plan::read(Reply::Flag(held.is_some())),
        }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (&StructureId, &Data, KeyLock)> {
        self.held.iter().flat_map(|(id, keys)| keys.iter().map(move |(key, lock)| (id, key, *lock)))
    }
}

impl Structure for KeyLocks {
    type Key = StructureId;
    type Effect = Effect;

    fn apply(&mut self, id: &StructureId, effect: &Effect, now: Moment, _: Events<'_>) {
        let keys = self.held.entry(id.clone()).or_default();
        let key = effect.key();
        let bytes = footprint::of_items(1, key.size()) + footprint::ROW;
        if let Some(old) = keys.remove(key) {
            self.bytes -= bytes;
            if let Some(deadline) = old.deadline {
                self.deadlines.remove(&(deadline, id.clone(), key.clone()));
            }
        }
        if let Effect::Hold(_, hold, lease) = *effect {
            let deadline = lease.map(|lease| now + lease);
            self.bytes += bytes;
            keys.insert(key.clone(), KeyLock { hold, deadline });
            self.deadlines.extend(deadline.map(|deadline| (deadline, id.clone(), key.clone())));
        } else if keys.is_empty() {
            self.held.remove(id);
        }
    }

    fn snapshot(&self, now: Moment) -> Effects<Self> {
        copied(
            self.all().map(|(id, key, lock)| (id.clone(), Effect::Hold(key.clone(), lock.hold, lock.time_left(now)))),
        )
    }

    fn backup(&self, _: Moment) -> Effects<Self> {
        copied([])
    }

    fn items_in(_: &StructureId, _: &Effect) -> Option<(Kind, u64)> {
        None
    }

    /// Frees the keys of the map or multimap that is being destroyed.
    fn destroy(&self, id: &StructureId) -> Vec<Effect> {
        self.of(id.kind, &id.name).keys().cloned().map(Effect::Free).collect()
    }

    fn stored(&self) -> impl Iterator<Item = Stored<'_>> {
        std::iter::empty()
    }

    fn footprint(&self) -> Footprint {
        Footprint { structures: 0, bytes: self.bytes }
    }

    fn effect_size(effect: &Effect) -> usize {
        effect.key().size()
    }

    fn creates(&self, _: &StructureId, _: &Effect) -> bool {
        false
    }

    fn growth(&self, id: &StructureId, effect: &Effect) -> Amount {
        match effect {
            Effect::Hold(key, ..) if !self.of(id.kind, &id.name).has(key) => {
                Amount::bytes(footprint::of_items(1, key.size()))
            }
            Effect::Hold(..) | Effect::Free(_) => Amount::NONE,
        }
    }

    fn mode_in(&self, _: &[super::Effect], id: &StructureId, effect: &Effect, policy: &Policy) -> Option<Mode> {
        matches!(effect, Effect::Hold(..)).then(|| policy.sync_if_any_persists([&id.name]))
    }

    fn next_deadline(&self) -> Option<Moment> {
        self.deadlines.first().map(|&(deadline, ..)| deadline)
    }

    fn expired(&self, now: Moment) -> impl Iterator<Item = (StructureId, Effect)> {
        let due = self.deadlines.iter().take_while(move |(deadline, ..)| *deadline <= now);
        due.map(|(_, id, key)| (id.clone(), Effect::Free(key.clone())))
    }

    fn age(effect: &mut Effect, age: Duration) {
        if let Effect::Hold(.., Some(lease)) = effect {
            *lease = lease.saturating_sub(age);
        }
    }
}
