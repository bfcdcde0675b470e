use std::collections::{BTreeMap, BTreeSet};

use filbert_protocol::{Error, LatchOp, Name, Reply};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Plan;

#[derive(Default)]
pub(super) struct Latches(BTreeMap<Name, Latch>);

#[derive(Default)]
struct Latch {
    round: i32,
    /// What the round began with, or zero once it is over.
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

impl Latches {
    pub(super) fn plan(&self, name: &Name, op: &LatchOp) -> Plan<Effect> {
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

    pub(super) fn apply(&mut self, name: &Name, effect: &Effect) {
        match *effect {
            Effect::Begin { round, from } => _ = self.0.insert(name.clone(), Latch { round, from, ..Latch::default() }),
            Effect::CountDown(invocation) => _ = self.0.entry(name.clone()).or_default().counted.insert(invocation),
            Effect::Drop => _ = self.0.remove(name),
        }
    }

    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    pub(super) fn has(&self, name: &Name) -> bool {
        self.0.contains_key(name)
    }

    pub(super) fn snapshot(&self) -> impl Iterator<Item = (Name, Effect)> {
        self.0.iter().flat_map(|(name, &Latch { round, from, ref counted })| {
            let effects =
                [Effect::Begin { round, from }].into_iter().chain(counted.iter().copied().map(Effect::CountDown));
            effects.map(|effect| (name.clone(), effect))
        })
    }
}
