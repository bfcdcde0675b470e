//! A lock has one holder at a time, for no less than its lease, and its tokens only rise.
//!
//! A refusal is not checked: a request whose outcome is unknown may hold the lock for nobody.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use filbert::FencingToken;
use porcupine_rs::Model;

use super::{
    history::{Hold, Log, Outcome, Time},
    linearizable, operation,
};

/// The members' clocks may run a little fast.
const SURE_SHARE_OF_LEASE: f64 = 0.95;

#[derive(Clone)]
struct OneLock;

#[derive(Clone, Copy, Debug)]
enum Op {
    Grant(FencingToken),
    Unlock(FencingToken),
    UnlockRefused(FencingToken),
    /// The hold ends without its holder hearing so: by its lease, a loss, or an unanswered unlock.
    End(FencingToken),
}

impl Model for OneLock {
    /// The latest token, and whether its hold lasts.
    type State = (Option<FencingToken>, bool);
    type Op = Op;
    type Metadata = ();

    fn init() -> Self::State {
        (None, false)
    }

    fn step(&state @ (latest, held): &Self::State, op: &Op) -> (bool, Self::State) {
        match *op {
            Op::Grant(token) => (!held && Some(token) > latest, (Some(token), true)),
            Op::Unlock(token) | Op::End(token) => (state == (Some(token), true), (latest, false)),
            Op::UnlockRefused(token) => (state != (Some(token), true), state),
        }
    }
}

pub(super) fn check(log: &Log) -> Result<()> {
    let mut by_lock = BTreeMap::<u32, Vec<Hold>>::new();
    log.holds.iter().for_each(|hold| by_lock.entry(hold.lock).or_default().push(*hold));
    for (lock, mut holds) in by_lock {
        holds.sort_by_key(|hold| hold.token);
        for pair in holds.windows(2) {
            let rises = pair[0].token < pair[1].token && pair[0].asked < pair[1].granted;
            ensure!(rises, "the tokens of lock {lock} do not rise: {pair:?}");
        }
        // A recovery may bring back a hold that had ended, so only the tokens are promised across it.
        let recovery = log.losses.iter().filter(|loss| loss.harm.reverts()).map(|loss| loss.since).min();
        let holds = holds.iter().filter(|hold| recovery.is_none_or(|recovery| hold.granted < recovery));
        linearizable::<OneLock>(
            &format!("lock {lock}"),
            &Vec::from_iter(holds.flat_map(|hold| operations(hold, log))),
        )?;
    }
    Ok(())
}

fn operations(hold: &Hold, log: &Log) -> Vec<porcupine_rs::Operation<OneLock>> {
    let mut operations = vec![operation(Op::Grant(hold.token), hold.asked, Some(hold.granted))];
    let lease_end = hold.asked.plus(hold.lease.mul_f64(SURE_SHARE_OF_LEASE));
    let mut may_end: Time = log
        .losses
        .iter()
        .filter(|loss| loss.until > hold.asked)
        .map(|loss| loss.since.max(hold.asked))
        .fold(lease_end, Time::min);
    match hold.unlock.map(|unlock| (unlock.at, unlock.outcome)) {
        Some((at, Outcome::Done(true, returned))) => {
            operations.push(operation(Op::Unlock(hold.token), at, Some(returned)));
            return operations;
        }
        Some((at, Outcome::Done(false, returned))) => {
            operations.push(operation(Op::UnlockRefused(hold.token), at, Some(returned)))
        }
        Some((at, Outcome::Unknown)) => may_end = may_end.min(at),
        Some((_, Outcome::NotApplied)) | None => {}
    }
    operations.push(operation(Op::End(hold.token), may_end, None));
    operations
}
