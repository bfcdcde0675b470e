//! The structures that are one number or one value.

use std::{collections::BTreeMap, time::Duration};

use filbert_protocol::{CounterOp, Data, Error, IdsOp, Kind, LongOp, Name, ReferenceOp, Reply, Structure};
use serde::{Deserialize, Serialize};

use super::Plan;

/// An id begins with the milliseconds since the start of 2018, as in Hazelcast, so that ids go on rising
/// even if their partition is lost.
const ID_EPOCH: Duration = Duration::from_secs(1_514_764_800);
const ID_BITS_EACH_MILLISECOND: u32 = 22;
const MAX_IDS: u32 = 100_000;

#[derive(Default)]
pub(super) struct Atomics {
    all: BTreeMap<Structure, Content>,
    pub bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Number(i64),
    Value(Data),
}

/// The new content.
pub(crate) type Effect = Option<Content>;

pub(super) fn size(effect: &Effect) -> usize {
    if let Some(Content::Value(value)) = effect { value.size() } else { 0 }
}

impl Atomics {
    pub(super) fn plan_long(&self, name: &Name, op: &LongOp) -> Plan<Effect> {
        let now = self.number(Kind::Long, name);
        match *op {
            LongOp::Get => Plan::read(Reply::Long(now)),
            LongOp::AddAndGet { delta } => store(Reply::Long(now.wrapping_add(delta)), now.wrapping_add(delta)),
            LongOp::GetAndAdd { delta } => store(Reply::Long(now), now.wrapping_add(delta)),
            LongOp::Swap { value } => store(Reply::Long(now), value),
            LongOp::CompareAndSet { expected, value } if expected == now => store(Reply::Flag(true), value),
            LongOp::CompareAndSet { .. } => Plan::read(Reply::Flag(false)),
        }
    }

    pub(super) fn plan_counter(&self, name: &Name, op: &CounterOp) -> Plan<Effect> {
        let now = self.number(Kind::Counter, name);
        match *op {
            CounterOp::Get => Plan::read(Reply::CounterValue(now)),
            CounterOp::Add { delta, before } => {
                let sum = now.wrapping_add(delta);
                store(Reply::CounterValue(if before { now } else { sum }), sum)
            }
        }
    }

    pub(super) fn plan_ids(&self, name: &Name, &IdsOp::Take { count }: &IdsOp, wall: Duration) -> Plan<Effect> {
        if !(1..=MAX_IDS).contains(&count) {
            return Plan::fail(Error::invalid(format!("a batch has from 1 to {MAX_IDS} ids")));
        }
        let by_the_clock = (wall.saturating_sub(ID_EPOCH).as_millis() as i64) << ID_BITS_EACH_MILLISECOND;
        let first = self.number(Kind::IdGenerator, name).max(by_the_clock);
        store(Reply::Ids(first, count), first.saturating_add(count.into()))
    }

    pub(super) fn plan_reference(&self, name: &Name, op: &ReferenceOp) -> Plan<Effect> {
        let now = match self.all.get(&Structure::new(Kind::Reference, name)) {
            Some(Content::Value(value)) => Some(value),
            _ => None,
        };
        let given = |value: &Option<Data>| value.clone().filter(|value| !value.is_null());
        let store = |reply, value| Plan::write(reply, [given(value).map(Content::Value)]);
        match op {
            ReferenceOp::Get => Plan::read(Reply::Value(now.cloned())),
            ReferenceOp::Contains { value } => Plan::read(Reply::Flag(given(value).as_ref() == now)),
            ReferenceOp::Set { value, answer_old } => store(Reply::Value(now.filter(|_| *answer_old).cloned()), value),
            ReferenceOp::CompareAndSet { expected, value } if given(expected).as_ref() == now => {
                store(Reply::Flag(true), value)
            }
            ReferenceOp::CompareAndSet { .. } => Plan::read(Reply::Flag(false)),
        }
    }

    pub(super) fn apply(&mut self, structure: &Structure, effect: &Effect) {
        let old = match effect {
            Some(content) => self.all.insert(structure.clone(), content.clone()),
            None => self.all.remove(structure),
        };
        self.bytes = self.bytes + size(effect) - size(&old);
    }

    pub(super) fn count(&self) -> usize {
        self.all.len()
    }

    pub(super) fn has(&self, structure: &Structure) -> bool {
        self.all.contains_key(structure)
    }

    pub(super) fn structures(&self) -> impl Iterator<Item = &Structure> {
        self.all.keys()
    }

    pub(super) fn snapshot(&self) -> impl Iterator<Item = (Structure, Effect)> {
        self.all.iter().map(|(structure, content)| (structure.clone(), Some(content.clone())))
    }

    pub(super) fn number(&self, kind: Kind, name: &Name) -> i64 {
        if let Some(Content::Number(number)) = self.all.get(&Structure::new(kind, name)) { *number } else { 0 }
    }
}

fn store(reply: Reply, number: i64) -> Plan<Effect> {
    Plan::write(reply, [Some(Content::Number(number))])
}
