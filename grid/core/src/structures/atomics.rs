//! The structures that are one number or one value: counters, id generators, atomic longs and atomic references.
//!
//! They share one table and one effect, which replaces the whole content.

use std::{collections::BTreeMap, time::Duration};

use filbert_protocol::{CounterOp, Data, Error, IdsOp, Kind, LongOp, Moment, Name, ReferenceOp, Reply};
use serde::{Deserialize, Serialize};

use super::{
    Context, Effects, Events, Footprint, KeyLocks, Plan, Planner, Stored, Structure, StructureId, structure::copied,
};

/// An id begins with the milliseconds since the start of 2018, as in Hazelcast, so that ids go on rising
/// even if their partition is lost.
const ID_EPOCH: Duration = Duration::from_secs(1_514_764_800);
const ID_BITS_EACH_MILLISECOND: u32 = 22;
const MAX_IDS: u32 = 100_000;

#[derive(Default)]
pub(super) struct Atomics {
    all: BTreeMap<StructureId, Content>,
    /// The sum of the values' sizes.
    bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Content {
    Number(i64),
    Value(Data),
}

/// The new content, or `None` to remove the structure.
pub(crate) type Effect = Option<Content>;

impl Planner<LongOp> for Atomics {
    fn plan(&self, name: &Name, op: &LongOp, _: Context, _: &KeyLocks) -> Plan<Effect> {
        let current = self.number(Kind::Long, name);
        match *op {
            LongOp::Get => Plan::read(Reply::Long(current)),
            LongOp::AddAndGet { delta } => store(Reply::Long(current.wrapping_add(delta)), current.wrapping_add(delta)),
            LongOp::GetAndAdd { delta } => store(Reply::Long(current), current.wrapping_add(delta)),
            LongOp::Swap { value } => store(Reply::Long(current), value),
            LongOp::CompareAndSet { expected, value } if expected == current => store(Reply::Flag(true), value),
            LongOp::CompareAndSet { .. } => Plan::read(Reply::Flag(false)),
            LongOp::Apply { .. } | LongOp::Alter { .. } => needs_worker(),
        }
    }
}

impl Planner<CounterOp> for Atomics {
    fn plan(&self, name: &Name, op: &CounterOp, _: Context, _: &KeyLocks) -> Plan<Effect> {
        let current = self.number(Kind::Counter, name);
        match *op {
            CounterOp::Get => Plan::read(Reply::CounterValue(current)),
            CounterOp::Add { delta, before } => {
                let sum = current.wrapping_add(delta);
                store(Reply::CounterValue(if before { current } else { sum }), sum)
            }
        }
    }
}

impl Planner<IdsOp> for Atomics {
    fn plan(&self, name: &Name, &IdsOp::Take { count }: &IdsOp, context: Context, _: &KeyLocks) -> Plan<Effect> {
        if !(1..=MAX_IDS).contains(&count) {
            return Plan::fail(Error::invalid(format!("a batch has from 1 to {MAX_IDS} ids")));
        }
        let by_the_clock = (context.wall.saturating_sub(ID_EPOCH).as_millis() as i64) << ID_BITS_EACH_MILLISECOND;
        let first = self.number(Kind::IdGenerator, name).max(by_the_clock);
        store(Reply::Ids(first, count), first.saturating_add(count.into()))
    }
}

impl Planner<ReferenceOp> for Atomics {
    fn plan(&self, name: &Name, op: &ReferenceOp, _: Context, _: &KeyLocks) -> Plan<Effect> {
        let current = match self.all.get(&StructureId::new(Kind::Reference, name)) {
            Some(Content::Value(value)) => Some(value),
            _ => None,
        };
        let given = |value: &Option<Data>| value.clone().filter(|value| !value.is_null());
        let store = |reply, value| Plan::write(reply, [given(value).map(Content::Value)]);
        match op {
            ReferenceOp::Get => Plan::read(Reply::Value(current.cloned())),
            ReferenceOp::Contains { value } => Plan::read(Reply::Flag(given(value).as_ref() == current)),
            ReferenceOp::Set { value, answer_old } => {
                store(Reply::Value(current.filter(|_| *answer_old).cloned()), value)
            }
            ReferenceOp::CompareAndSet { expected, value } if given(expected).as_ref() == current => {
                store(Reply::Flag(true), value)
            }
            ReferenceOp::CompareAndSet { .. } => Plan::read(Reply::Flag(false)),
            ReferenceOp::Apply { .. } => needs_worker(),
        }
    }
}

impl Structure for Atomics {
    type Key = StructureId;
    type Effect = Effect;

    fn apply(&mut self, id: &StructureId, effect: &Effect, _: Moment, _: Events<'_>) {
        let old = match effect {
            Some(content) => self.all.insert(id.clone(), content.clone()),
            None => self.all.remove(id),
        };
        self.bytes = self.bytes + Self::effect_size(effect) - Self::effect_size(&old);
    }

    fn snapshot(&self, _: Moment) -> Effects<Self> {
        copied(self.all.iter().map(|(id, content)| (id.clone(), Some(content.clone()))))
    }

    fn items_in(id: &StructureId, _: &Effect) -> Option<(Kind, u64)> {
        (id.kind != Kind::IdGenerator).then_some((id.kind, 1))
    }

    /// An id generator keeps its number, so that no id comes twice.
    fn destroy(&self, id: &StructureId) -> Vec<Effect> {
        if id.kind == Kind::IdGenerator { Vec::new() } else { vec![None] }
    }

    fn stored(&self) -> impl Iterator<Item = Stored<'_>> {
        let of_users = self.all.iter().filter(|(id, _)| id.kind != Kind::IdGenerator);
        of_users.map(|(id, content)| Stored { kind: id.kind, name: &id.name, bytes: content.size() })
    }

    fn footprint(&self) -> Footprint {
        Footprint { structures: self.all.len(), bytes: self.bytes }
    }

    fn effect_size(effect: &Effect) -> usize {
        effect.as_ref().map_or(0, Content::size)
    }

    fn creates(&self, id: &StructureId, effect: &Effect) -> bool {
        effect.is_some() && !self.all.contains_key(id)
    }
}

impl Content {
    fn size(&self) -> usize {
        if let Self::Value(value) = self { value.size() } else { 0 }
    }
}

impl Atomics {
    /// Zero for a structure that has never been written.
    pub(super) fn number(&self, kind: Kind, name: &Name) -> i64 {
        if let Some(Content::Number(number)) = self.all.get(&StructureId::new(kind, name)) { *number } else { 0 }
    }
}

fn store(reply: Reply, number: i64) -> Plan<Effect> {
    Plan::write(reply, [Some(Content::Number(number))])
}

/// The member's service turns a function into a read and a conditional write, so none should come here.
fn needs_worker() -> Plan<Effect> {
    Plan::fail(Error::invalid("a partition runs no functions"))
}
