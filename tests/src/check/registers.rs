//! Each key of a map and each item of a set is linearizable.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use porcupine_rs::Model;

use super::{
    history::{Access, Call, Harm, Heard, Log, Outcome, Register, Saw, Value},
    linearizable, operation,
};

#[derive(Clone)]
struct OneRegister;

#[derive(Clone, Copy, Debug)]
enum Op {
    Access(Access, Saw),
    /// Some partitions were emptied, and this register's may be one of them.
    Loss,
    Recovery,
}

impl Model for OneRegister {
    /// What the register may hold. After a recovery that is anything, until someone looks.
    type State = Option<BTreeSet<Option<Value>>>;
    type Op = Op;
    type Metadata = ();

    fn init() -> Self::State {
        Some([None].into())
    }

    fn step(state: &Self::State, op: &Op) -> (bool, Self::State) {
        let (access, saw) = match *op {
            Op::Loss => return (true, state.as_ref().map(|values| values | &[None].into())),
            Op::Recovery => return (true, None),
            Op::Access(access, saw) => (access, saw),
        };
        let before: BTreeSet<_> = match (state, access, saw) {
            (Some(values), ..) => values.clone(),
            (None, _, Saw::Value(value)) => [value].into(),
            (None, Access::CompareAndSet(old, _), Saw::Match(true)) => [Some(old)].into(),
            (None, Access::Set(_) | Access::SetLocked(_) | Access::Delete | Access::Clear, _) => [None].into(),
            (None, ..) => return (true, None),
        };
        let fits = |before: &Option<Value>| match (access, saw) {
            (_, Saw::Value(seen)) => seen == *before,
            (Access::CompareAndSet(old, _), Saw::Match(matched)) => matched == (*before == Some(old)),
            _ => true,
        };
        let after = |before: Option<Value>| match access {
            Access::Set(value) | Access::SetLocked(value) | Access::Put(value) => Some(value),
            Access::PutIfAbsent(value) => before.or(Some(value)),
            Access::CompareAndSet(old, new) if before == Some(old) => Some(new),
            Access::Get | Access::Query | Access::CompareAndSet(..) => before,
            Access::Remove | Access::Delete | Access::Clear => None,
        };
        let after: BTreeSet<_> = before.into_iter().filter(fits).map(after).collect();
        (!after.is_empty(), Some(after))
    }
}

impl Access {
    fn is_unconditional(self) -> bool {
        matches!(self, Self::Set(_) | Self::SetLocked(_) | Self::Put(_))
    }

    pub(super) fn value(self) -> Option<Value> {
        match self {
            Self::Set(value)
            | Self::SetLocked(value)
            | Self::Put(value)
            | Self::PutIfAbsent(value)
            | Self::CompareAndSet(_, value) => Some(value),
            Self::Get | Self::Query | Self::Remove | Self::Delete | Self::Clear => None,
        }
    }
}

pub(super) fn check(log: &Log) -> Result<()> {
    let seen = seen_values(log);
    let read = BTreeSet::from_iter(read_values(log));
    let mut mismatches = mismatches(log);
    let mut histories = BTreeMap::<Register, Vec<_>>::new();
    for &Call { asked: (register, access), at, outcome } in &log.accesses {
        let written = access.value().filter(|_| !matches!(register, Register::Item(_)));
        let history = histories.entry(register).or_default();
        match outcome {
            Outcome::Done(saw, returned) => history.push(operation(Op::Access(access, saw), at, Some(returned))),
            // Each open write doubles the search. One that nobody read can explain nothing but a failed
            // compare-and-set, and the earliest of them can explain whatever a later one could.
            Outcome::Unknown if access.is_unconditional() && written.is_some_and(|value| !read.contains(&value)) => {
                if let Some(unexplained @ 1..) = mismatches.get_mut(&register) {
                    *unexplained -= 1;
                    history.push(operation(Op::Access(access, Saw::Nothing), at, None));
                }
            }
            Outcome::Unknown if !matches!(access, Access::Get | Access::Query) => {
                history.push(operation(Op::Access(access, Saw::Nothing), at, None))
            }
            Outcome::Unknown => {}
            Outcome::NotApplied => {
                let applied = written.is_some_and(|value| seen.contains(&value));
                ensure!(!applied, "{access:?} of {register:?} at {at} was called not applied, but its value was seen");
            }
        }
    }
    for (register, mut history) in histories {
        history.extend(log.losses.iter().filter_map(|loss| {
            let op = match loss.harm {
                Harm::Empties => Op::Loss,
                Harm::SparesRegisters | Harm::RevertsAllButRegisters => return None,
                Harm::Reverts => Op::Recovery,
            };
            Some(operation(op, loss.since, Some(loss.until)))
        }));
        linearizable::<OneRegister>(&format!("{register:?}"), &history)?;
    }
    Ok(())
}

/// How often a compare-and-set of each register failed.
fn mismatches(log: &Log) -> BTreeMap<Register, usize> {
    let mut counts = BTreeMap::new();
    for call in log.accesses.iter().filter(|call| matches!(call.outcome, Outcome::Done(Saw::Match(false), _))) {
        *counts.entry(call.asked.0).or_default() += 1;
    }
    counts
}

fn read_values(log: &Log) -> impl Iterator<Item = Value> {
    log.accesses.iter().filter_map(|call| match call.outcome {
        Outcome::Done(Saw::Value(value), _) => value,
        _ => None,
    })
}

fn seen_values(log: &Log) -> BTreeSet<Value> {
    let heard = log.streams.iter().flat_map(|stream| &stream.heard).filter_map(|(_, heard)| match heard {
        Heard::Change { new, .. } => *new,
        _ => None,
    });
    read_values(log).chain(heard).collect()
}
