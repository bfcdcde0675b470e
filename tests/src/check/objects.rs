//! Each structure that is neither a map nor a set is linearizable as a whole, and a multimap by key.
//!
//! One model serves them all: a row of numbers. The check ends at the first loss.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use porcupine_rs::Model;

use super::{
    history::{Call, Log, Outcome, Time, Value},
    linearizable, operation,
};

pub(super) const PERMITS: Value = 2;
/// How long a primary may hold a write that is never committed.
const UNCOMMITTED_FOR: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Object {
    Queue,
    List,
    MultiMap,
    Ringbuffer,
    Long,
    Counter,
    Reference,
    Ids,
    Latch,
    FencedLock,
    Semaphore,
    /// One partition of a map that refuses writes at its limit.
    RefusingMap,
    /// The same of one that evicts. Its row also has the entries that may have been evicted since the last look.
    EvictingMap,
}

/// Each says what it sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Deed {
    /// The row.
    Look,
    /// Nothing.
    Push(Value),
    /// The first number, which goes.
    Pop,
    /// The row, sorted, which goes.
    Empty,
    /// The number that was there.
    Swap(Value),
    /// The sum.
    Add(Value),
    /// A number above all earlier ones.
    Draw,
    /// One if the number was zero, and is now this.
    Arm(Value),
    /// Nothing.
    CountDown,
    /// One if this holder got in, of whom there may be so many.
    Enter(Value, Value),
    /// Nothing. An unknown one stands for the end of the holder's tenancy.
    Leave(Value),
    /// One if there was room for this number, among so many.
    Admit(Value, Value),
    /// The number, if it was there. It goes.
    Remove(Value),
    /// Some of the row, and no more than there is room for, sorted. The rest goes.
    Survivors(Value),
}

pub(super) type Seen = Vec<Value>;

#[derive(Clone)]
struct Row;

impl Model for Row {
    type State = Vec<Value>;
    /// With `None`, the outcome is unknown.
    type Op = (Deed, Option<Seen>);
    type Metadata = ();

    fn init() -> Self::State {
        Vec::new()
    }

    fn step(row: &Self::State, (deed, seen): &Self::Op) -> (bool, Self::State) {
        let (first, number) = (Vec::from_iter(row.first().copied()), row.first().copied().unwrap_or(0));
        let nonzero = |number: Value| Vec::from_iter((number > 0).then_some(number));
        let (due, after) = match *deed {
            Deed::Look => (row.clone(), row.clone()),
            Deed::Push(value) => (Vec::new(), [row, &[value][..]].concat()),
            Deed::Pop => (first, row.iter().skip(1).copied().collect()),
            Deed::Empty => (sorted(row.clone()), Vec::new()),
            Deed::Swap(value) => (first, vec![value]),
            Deed::Add(delta) => (vec![number + delta], vec![number + delta]),
            Deed::Draw => return (seen.as_ref().is_none_or(|seen| *seen > first), seen.clone().unwrap_or(first)),
            Deed::Arm(count) if number == 0 => (vec![1], vec![count]),
            Deed::Arm(_) => (Vec::new(), first),
            Deed::CountDown => (Vec::new(), nonzero(number.saturating_sub(1))),
            Deed::Enter(holder, most) | Deed::Admit(holder, most) if (row.len() as Value) < most => {
                (vec![1], sorted([row, &[holder][..]].concat()))
            }
            Deed::Enter(..) | Deed::Admit(..) => (Vec::new(), row.clone()),
            Deed::Leave(holder) => (Vec::new(), row.iter().copied().filter(|&other| other != holder).collect()),
            Deed::Remove(number) => row.iter().partition(|&&other| other == number),
            Deed::Survivors(room) => {
                let seen = seen.as_ref().unwrap_or(row);
                let survivors = Vec::from_iter(row.iter().copied().filter(|number| seen.contains(number)));
                return (survivors.len() == seen.len() && seen.len() <= room as usize, survivors);
            }
        };
        (seen.as_ref().is_none_or(|seen| *seen == due), after)
    }
}

pub(super) fn sorted(mut values: Vec<Value>) -> Vec<Value> {
    values.sort_unstable();
    values
}

pub(super) fn check(log: &Log) -> Result<()> {
    let end = log.losses.iter().map(|loss| loss.since).min().unwrap_or(Time(i64::MAX));
    let open_admissions =
        log.deeds.iter().filter(|call| matches!((call.asked.1, &call.outcome), (Deed::Admit(..), Outcome::Unknown)));
    let doubts = Vec::from_iter(open_admissions.map(|call| call.at..call.at.plus(UNCOMMITTED_FOR)));
    let mut histories = BTreeMap::<Object, Vec<_>>::new();
    for Call { asked: (object, deed), at, outcome } in log.deeds.iter().filter(|call| call.at < end) {
        let history = histories.entry(*object).or_default();
        match (deed, outcome) {
            // A refusal is not checked: a caller whose outcome is unknown may hold a place for nobody.
            (Deed::Enter(..), Outcome::Done(seen, _)) if seen.is_empty() => {}
            // Nor is a full map's, while a write that may yet be undone has the last place.
            (Deed::Admit(..), Outcome::Done(seen, returned))
                if seen.is_empty() && doubts.iter().any(|doubt| doubt.contains(returned)) => {}
            (_, Outcome::Done(seen, returned)) if *returned < end => {
                history.push(operation((*deed, Some(seen.clone())), *at, Some(*returned)));
            }
            (Deed::Look | Deed::Survivors(_) | Deed::Draw | Deed::Enter(..), _) => {}
            (Deed::Leave(_), _) | (_, Outcome::Done(..) | Outcome::Unknown) => {
                history.push(operation((*deed, None), *at, None))
            }
            (_, Outcome::NotApplied) => {}
        }
    }
    histories.iter().try_for_each(|(object, history)| linearizable::<Row>(&format!("{object:?}"), history))
}
