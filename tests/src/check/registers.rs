//! Each key of a map and each item of a set is linearizable.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use porcupine_rs::Model;

use super::{
    history::{Access, Call, Heard, Log, Outcome, Register, Saw, Value},
    linearizable, operation,
};

#[derive(Clone)]
struct OneRegister;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum State {
    Holds(Option<Value>),
    /// After a recovery, until someone looks.
    Anything,
}

#[derive(Clone, Copy, Debug)]
enum Op {
    Access(Access, Saw),
    Loss(State),
}

impl Model for OneRegister {
    type State = State;
    type Op = Op;
    type Metadata = ();

    fn init() -> State {
        State::Holds(None)
    }

    fn step(state: &State, op: &Op) -> (bool, State) {
        let (access, saw) = match *op {
            Op::Loss(state) => return (true, state),
            Op::Access(access, saw) => (access, saw),
        };
        let before = match (*state, access, saw) {
            (State::Holds(value), ..) | (State::Anything, _, Saw::Value(value)) => value,
            (State::Anything, Access::CompareAndSet(old, _), Saw::Match(true)) => Some(old),
            (State::Anything, Access::Set(_), _) => None,
            (State::Anything, ..) => return (true, State::Anything),
        };
        let fits = match (access, saw) {
            (_, Saw::Value(seen)) => seen == before,
            (Access::CompareAndSet(old, _), Saw::Match(matched)) => matched == (before == Some(old)),
            _ => true,
        };
        let after = match access {
            Access::Set(value) | Access::Put(value) => Some(value),
            Access::PutIfAbsent(value) => before.or(Some(value)),
            Access::CompareAndSet(old, new) if before == Some(old) => Some(new),
            Access::Get | Access::CompareAndSet(..) => before,
            Access::Remove => None,
        };
        (fits, State::Holds(after))
    }
}

impl Access {
    pub(super) fn value(self) -> Option<Value> {
        match self {
            Self::Set(value) | Self::Put(value) | Self::PutIfAbsent(value) | Self::CompareAndSet(_, value) => {
                Some(value)
            }
            Self::Get | Self::Remove => None,
        }
    }
}

pub(super) fn check(log: &Log) -> Result<()> {
    let seen = seen_values(log);
    let mut histories = BTreeMap::<Register, Vec<_>>::new();
    for &Call { asked: (register, access), at, outcome } in &log.accesses {
        let written = access.value().filter(|_| matches!(register, Register::Key(_)));
        let history = histories.entry(register).or_default();
        match outcome {
            Outcome::Done(saw, returned) => history.push(operation(Op::Access(access, saw), at, Some(returned))),
            Outcome::Unknown if access != Access::Get => {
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
        let losses = log
            .losses
            .iter()
            .map(|loss| (if loss.by_recovery { State::Anything } else { State::Holds(None) }, loss.since));
        history.extend(losses.map(|(state, since)| operation(Op::Loss(state), since, None)));
        linearizable::<OneRegister>(&format!("{register:?}"), &history)?;
    }
    Ok(())
}

fn seen_values(log: &Log) -> BTreeSet<Value> {
    let read = log.accesses.iter().filter_map(|call| match call.outcome {
        Outcome::Done(Saw::Value(value), _) => value,
        _ => None,
    });
    let heard = log.streams.iter().flat_map(|stream| &stream.heard).filter_map(|(_, heard)| match heard {
        Heard::Change { new, .. } => *new,
        _ => None,
    });
    read.chain(heard).collect()
}
