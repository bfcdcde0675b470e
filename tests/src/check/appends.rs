//! Transactions that read lists and append to them, and the check that they are strictly serializable.
//!
//! The method is that of Elle (Kingsbury and Alvaro, VLDB 2020). Each appended number is unique, so a list's last state
//! gives the order of its writes, and each read names the write that it saw. That makes a graph of which transaction must
//! come before which, and the graph must have no cycle.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use filbert::{Client, ErrorKind, Transaction};
use parking_lot::Mutex;

const NAME: &str = "appends";
/// How many lists are in use at once, and after how many transactions the oldest gives way to a new one.
const KEYS: u32 = 5;
const LIFETIME: u64 = 40;

/// The transactions of any number of callers.
#[derive(Clone, Default)]
pub struct Appends(Arc<Mutex<Book>>);

#[derive(Default)]
struct Book {
    /// Gives each number that is appended, and each moment.
    counter: u64,
    begun: u64,
    /// The last run of each transaction that committed or may have, by the moment of its call.
    runs: BTreeMap<u64, Run>,
}

#[derive(Clone, Debug)]
struct Run {
    /// It has no end if its outcome is unknown.
    during: Range<u64>,
    /// Each list as the transaction first found it.
    reads: BTreeMap<u32, Vec<u64>>,
    appends: Vec<(u32, u64)>,
}

impl Appends {
    /// Runs one random transaction.
    pub async fn step(&self, client: &Client, rng: &mut Rng) {
        let oldest = {
            let mut book = self.0.lock();
            book.begun += 1;
            (book.begun / LIFETIME) as u32
        };
        let plan = Vec::from_iter((0..rng.u32(1..=4)).map(|_| (oldest + rng.u32(..KEYS), rng.bool())));
        let (this, called) = (self.clone(), self.next());
        let result = client.transact(move |transaction| this.clone().run(transaction, plan.clone(), called)).await;
        let returned = self.next();
        match result {
            Ok(()) => _ = self.0.lock().runs.entry(called).and_modify(|run| run.during.end = returned),
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {}
            Err(_) => _ = self.0.lock().runs.remove(&called),
        }
    }

    async fn run(self, transaction: Transaction, plan: Vec<(u32, bool)>, called: u64) -> filbert::Result<()> {
        let map = transaction.map::<u32, Vec<u64>>(NAME);
        let mut run = Run { during: called..u64::MAX, reads: BTreeMap::new(), appends: Vec::new() };
        for (key, appends) in plan {
            let mut list = map.get(&key).await?.unwrap_or_default();
            run.reads.entry(key).or_insert_with(|| list.clone());
            if appends {
                list.push(self.next());
                run.appends.extend(list.last().map(|&number| (key, number)));
                map.set(&key, &list).await?;
            }
        }
        // Before the commit, since its caller may be killed and never hear.
        self.0.lock().runs.insert(called, run);
        Ok(())
    }

    fn next(&self) -> u64 {
        let mut book = self.0.lock();
        book.counter += 1;
        book.counter
    }

    /// Checks the history against the lists as they are, once the callers have stopped.
    pub async fn check(&self, client: &Client) -> Result<()> {
        let keys = Vec::from_iter(0..(self.0.lock().begun / LIFETIME) as u32 + KEYS);
        let lists = client.map::<u32, Vec<u64>>(NAME).get_all(&keys).await?;
        let runs = Vec::from_iter(self.0.lock().runs.values().cloned());
        check(&runs, &keys.into_iter().zip(lists.into_iter().map(Option::unwrap_or_default)).collect())
    }
}

fn check(runs: &[Run], lists: &BTreeMap<u32, Vec<u64>>) -> Result<()> {
    let list = |key: &u32| lists.get(key).map_or(&[][..], Vec::as_slice);
    let is_applied = |(key, number): &(u32, u64)| list(key).contains(number);
    let runs = Vec::from_iter(runs.iter().filter(|it| it.during.end < u64::MAX || it.appends.iter().any(is_applied)));
    let mut writers = BTreeMap::new();
    for (at, run) in runs.iter().enumerate() {
        ensure!(run.appends.iter().all(is_applied), "an append was lost: {run:?} in {lists:?}");
        ensure!(
            run.reads.iter().all(|(key, seen)| list(key).starts_with(seen)),
            "{run:?} read what is not in {lists:?}"
        );
        writers.extend(run.appends.iter().map(|&(_, number)| (number, at)));
    }
    let mut unclaimed = writers.clone();
    if let Some(number) = lists.values().flatten().find(|number| unclaimed.remove(number).is_none()) {
        bail!("{number} was appended twice, or by a run that did not commit");
    }

    // Every append follows a read of its list, so the reads also give the order of the writes.
    let mut after = vec![BTreeSet::new(); runs.len()];
    for (at, run) in runs.iter().enumerate() {
        for (key, seen) in &run.reads {
            seen.last().inspect(|number| _ = after[writers[number]].insert(at));
            after[at].extend(list(key).get(seen.len()).map(|number| writers[number]));
        }
        // A transaction that began after another had ended comes after it. Those that began later still follow from these.
        let later = || runs.iter().enumerate().filter(|(_, other)| other.during.start > run.during.end);
        let first_end = later().map(|(_, other)| other.during.end).min().unwrap_or(0);
        after[at].extend(later().filter(|(_, other)| other.during.start < first_end).map(|(other, _)| other));
    }
    after.iter_mut().enumerate().for_each(|(at, later)| _ = later.remove(&at));
    let tangled = Vec::from_iter(left_by_sorting(&after).into_iter().take(6).map(|at| runs[at]));
    ensure!(tangled.is_empty(), "the transactions are not serializable: a cycle begins among {tangled:?}");
    Ok(())
}

/// The nodes that a topological sort cannot place. There are none unless the graph has a cycle.
fn left_by_sorting(after: &[BTreeSet<usize>]) -> Vec<usize> {
    let mut before = vec![0; after.len()];
    after.iter().flatten().for_each(|&later| before[later] += 1);
    let mut ready = Vec::from_iter((0..after.len()).filter(|&at| before[at] == 0));
    while let Some(at) = ready.pop() {
        for &later in &after[at] {
            before[later] -= 1;
            ready.extend((before[later] == 0).then_some(later));
        }
    }
    (0..after.len()).filter(|&at| before[at] > 0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(during: Range<u64>, reads: &[(u32, &[u64])], appends: &[(u32, u64)]) -> Run {
        Run { during, reads: reads.iter().map(|&(key, seen)| (key, seen.into())).collect(), appends: appends.into() }
    }

    fn verdict(runs: &[Run], lists: &[(u32, &[u64])]) -> String {
        let lists = lists.iter().map(|&(key, list)| (key, list.into())).collect();
        check(runs, &lists).map_or_else(|error| error.to_string(), |()| "clean".into())
    }

    #[test]
    fn each_anomaly_is_found() {
        let both = run(0..9, &[(0, &[]), (1, &[])], &[(0, 1), (1, 2)]);
        let lists = [(0, &[1][..]), (1, &[2])];
        assert_eq!(verdict(&[both.clone(), run(1..8, &[(0, &[1]), (1, &[2])], &[])], &lists), "clean");

        let fractured = run(1..8, &[(0, &[1]), (1, &[])], &[]);
        assert!(verdict(&[both.clone(), fractured], &lists).contains("not serializable"));
        let stale = run(10..11, &[(0, &[])], &[]);
        assert!(verdict(&[both.clone(), stale], &lists).contains("not serializable"));
        let skewed = [(0, 1), (1, 2)].map(|append| run(0..9, &[(0, &[]), (1, &[])], &[append]));
        assert!(verdict(&skewed, &lists).contains("not serializable"));

        let unknown = Run { during: 0..u64::MAX, ..both };
        assert_eq!(verdict(std::slice::from_ref(&unknown), &[]), "clean");
        assert!(verdict(&[unknown], &lists[..1]).contains("was lost"));
        assert!(verdict(&[], &lists).contains("did not commit"));
    }
}
