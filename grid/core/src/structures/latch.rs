//! Count-down latches.
//!
//! Each count that a latch is given begins a round. A count-down names its round and its invocation, so one that is
//! repeated, or that arrives after its round, changes nothing.

use std::collections::{BTreeMap, BTreeSet};

use filbert_protocol::{Error, Kind, LatchOp, Moment, Name, Reply};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Context, Effects, Events, Footprint, KeyLocks, Plan, Planner, Stored, Structure, StructureId, structure::copied,
};

#[derive(Default)]
pub(super) struct Latches(BTreeMap<Name, Latch>);

#[derive(Default)]
struct Latch {
    round: i32,
    /// The count with which the round began, or zero once the round is over.
    from: u32,
    /// The invocations that have counted down, so that a repeat does not count again.
    counted: BTreeSet<Uuid>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Effect {
    Begin { round: i32, from: u32 },
    CountDown(Uuid),
    Drop,
}

impl Planner<LatchOp> for Latches {
    fn plan(&self, name: &Name, op: &LatchOp, _: Context, _: &KeyLocks) -> Plan<Effect> {
        let unused = Latch::default();
        let latch = self.0.get(name).unwrap_or(&unused);
        let left = (latch.from as usize).saturating_sub(latch.counted.len());
        match *op {
            LatchOp::TrySetCount { .. } if left > 0 => Plan::read(Reply::Flag(false)),
            LatchOp::TrySetCount { count: ..=0 } => Plan::fail(Error::invalid("a latch's count must be positive")),
            LatchOp::TrySetCount { count } => Plan::write(
                Reply::Flag(true),
                [Effect::Begin { round: latch.round.wrapping_add(1), from: count as u32 }],
            ),
            LatchOp::Await { .. } if left > 0 => Plan::blocked(Reply::Flag(false)),
            LatchOp::Await { .. } => Plan::read(Reply::Flag(true)),
            LatchOp::CountDown { round, .. } if round > latch.round => {
                Plan::fail(Error::invalid(format!("round {round} has not begun")))
            }
            LatchOp::CountDown { invocation, round } => {
                let counts = round == latch.round && left > 0 && !latch.counted.contains(&invocation);
                let effect = if left > 1 { Effect::CountDown(invocation) } else { Effect::Begin { round, from: 0 } };
                Plan::write(Reply::Done, counts.then_some(effect))
            }
            LatchOp::Count => Plan::read(Reply::Int(left as i32)),
            LatchOp::Round => Plan::read(Reply::Int(latch.round)),
        }
    }
}

impl Structure for Latches {
    type Key = Name;
    type Effect = Effect;

    fn apply(&mut self, name: &Name, effect: &Effect, _: Moment, _: Events<'_>) {
        match *effect {
            Effect::Begin { round, from } => _ = self.0.insert(name.clone(), Latch { round, from, ..Latch::default() }),
            Effect::CountDown(invocation) => _ = self.0.entry(name.clone()).or_default().counted.insert(invocation),
            Effect::Drop => _ = self.0.remove(name),
        }
    }

    fn snapshot(&self, _: Moment) -> Effects<Self> {
        copied(self.0.iter().flat_map(|(name, &Latch { round, from, ref counted })| {
            let count_downs = counted.iter().copied().map(Effect::CountDown);
            [Effect::Begin { round, from }].into_iter().chain(count_downs).map(|effect| (name.clone(), effect))
        }))
    }

    fn items_in(_: &Name, _: &Effect) -> Option<(Kind, u64)> {
        Some((Kind::Latch, 1))
    }

    fn destroy(&self, _: &StructureId) -> Vec<Effect> {
        vec![Effect::Drop]
    }

    /// A latch only coordinates the clients that are there now.
    fn stored(&self) -> impl Iterator<Item = Stored<'_>> {
        std::iter::empty()
    }

    fn footprint(&self) -> Footprint {
        Footprint { structures: self.0.len(), bytes: 0 }
    }

    fn effect_size(_: &Effect) -> usize {
        0
    }

    fn creates(&self, name: &Name, effect: &Effect) -> bool {
        matches!(effect, Effect::Begin { .. }) && !self.0.contains_key(name)
    }
}
