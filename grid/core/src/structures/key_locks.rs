//! The locks on single keys of maps and multimaps. A key need not have an entry to be locked.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use filbert_protocol::{Data, Error, ErrorKind, KeyLockOp, Kind, Moment, Name, Reply, Structure, Thread, Ttl};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Plan, footprint};

#[derive(Default)]
pub(super) struct KeyLocks {
    /// None of these is empty.
    held: BTreeMap<Structure, Keys>,
    /// One for each hold that has a lease.
    deadlines: BTreeSet<(Moment, Structure, Data)>,
    pub bytes: usize,
}

type Keys = BTreeMap<Data, (Hold, Option<Moment>)>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    by: Thread,
    depth: u32,
    /// Of the last request.
    reference: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Hold(Data, Hold, Ttl),
    Free(Data),
}

impl Effect {
    pub fn key(&self) -> &Data {
        let (Self::Hold(key, ..) | Self::Free(key)) = self;
        key
    }
}

/// The locked keys of one structure.
#[derive(Clone, Copy, Default)]
pub(super) struct Held<'a>(Option<&'a Keys>);

impl<'a> Held<'a> {
    #[inline]
    pub(super) fn bars(self, key: &Data, writer: &Thread) -> bool {
        self.get(key).is_some_and(|(hold, _)| hold.by != *writer)
    }

    pub(super) fn has(self, key: &Data) -> bool {
        self.get(key).is_some()
    }

    pub(super) fn keys(self) -> impl Iterator<Item = &'a Data> {
        self.0.into_iter().flat_map(Keys::keys)
    }

    #[inline]
    fn get(self, key: &Data) -> Option<(Hold, Option<Moment>)> {
        self.0?.get(key).copied()
    }
}

impl KeyLocks {
    #[inline]
    pub(super) fn of(&self, kind: Kind, name: &Name) -> Held<'_> {
        Held(if self.held.is_empty() { None } else { self.held.get(&Structure::new(kind, name)) })
    }

    pub(super) fn plan(&self, structure: &Structure, op: &KeyLockOp, now: Moment) -> Plan<Effect> {
        let (key, held) = (op.key(), Held(self.held.get(structure)).get(op.key()));
        let is_repeat = |hold: Hold, reference: i64| reference != 0 && hold.reference == reference;
        let free = || Effect::Free(key.clone());
        match (op, held) {
            (KeyLockOp::Lock { by, .. }, Some((hold, _))) if hold.by != *by => Plan::blocked(Reply::Flag(false)),
            (KeyLockOp::Lock { reference, .. }, Some((hold, _))) if is_repeat(hold, *reference) => {
                Plan::read(Reply::Flag(true))
            }
            (&KeyLockOp::Lock { by, lease, reference, .. }, _) => {
                let depth = held.map_or(1, |(hold, _)| hold.depth.saturating_add(1));
                Plan::write(Reply::Flag(true), [Effect::Hold(key.clone(), Hold { by, depth, reference }, lease)])
            }
            (&KeyLockOp::Unlock { by, reference, .. }, Some((hold, deadline))) if hold.by == by => {
                let shallower = Hold { depth: hold.depth.saturating_sub(1), reference, by };
                let effect = match shallower.depth {
                    0 => free(),
                    _ => Effect::Hold(key.clone(), shallower, deadline.map(|deadline| deadline - now)),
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

    pub(super) fn apply(&mut self, structure: &Structure, effect: &Effect, now: Moment) {
        let (keys, key) = (self.held.entry(structure.clone()).or_default(), effect.key());
        let (old, weight) = (keys.remove(key), footprint::of(key) + footprint::NOTE);
        self.bytes -= old.map_or(0, |_| weight);
        if let Some((_, Some(deadline))) = old {
            self.deadlines.remove(&(deadline, structure.clone(), key.clone()));
        }
        if let Effect::Hold(_, hold, lease) = effect {
            let deadline = lease.map(|lease: Duration| now + lease);
            self.bytes += weight;
            keys.insert(key.clone(), (*hold, deadline));
            self.deadlines.extend(deadline.map(|deadline| (deadline, structure.clone(), key.clone())));
        } else if keys.is_empty() {
            self.held.remove(structure);
        }
    }

    /// The clients that hold any lock, perhaps several times over.
    pub(super) fn clients(&self) -> impl Iterator<Item = Uuid> {
        self.all().map(|(_, _, (hold, _))| hold.by.client)
    }

    /// The effects that free the locks for which `goes` says so.
    pub(super) fn free(&self, goes: impl Fn(&Structure, Uuid) -> bool) -> impl Iterator<Item = (Structure, Effect)> {
        let going = self.all().filter(move |(structure, _, (hold, _))| goes(structure, hold.by.client));
        going.map(|(structure, key, _)| (structure.clone(), Effect::Free(key.clone())))
    }

    pub(super) fn next_deadline(&self) -> Option<Moment> {
        self.deadlines.first().map(|&(deadline, ..)| deadline)
    }

    pub(super) fn expired(&self, now: Moment) -> impl Iterator<Item = (Structure, Effect)> {
        let due = self.deadlines.iter().take_while(move |(deadline, ..)| *deadline <= now);
        due.map(|(_, structure, key)| (structure.clone(), Effect::Free(key.clone())))
    }

    pub(super) fn snapshot(&self, now: Moment) -> impl Iterator<Item = (Structure, Effect)> {
        self.all().map(move |(structure, key, (hold, deadline))| {
            (structure.clone(), Effect::Hold(key.clone(), hold, deadline.map(|deadline| deadline - now)))
        })
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (&Structure, &Data, (Hold, Option<Moment>))> {
        self.held.iter().flat_map(|(structure, keys)| keys.iter().map(move |(key, held)| (structure, key, *held)))
    }
}
