//! Callers that count, pass items on and overwrite keys, so that a write which is applied twice, never or out of turn
//! shows in the totals. Unlike a [`History`](super::History), it can be checked after millions of calls.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use filbert::{Client, Error, ErrorKind};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::Instant;

const COUNTERS: usize = 8;
const QUEUES: usize = 4;
/// How many puts to one key are under way at once.
const BURST: u64 = 4;

/// What any number of callers have been told.
#[derive(Clone, Default)]
pub struct Tally(Arc<Mutex<Book>>);

#[derive(Default)]
struct Book {
    rounds: u64,
    added: [i64; COUNTERS],
    /// For each item, how often it has been put, less how often it has been taken. Those at zero are left out.
    items: BTreeMap<u64, i64>,
    disorder: Vec<String>,
    failures: Vec<Failure>,
    longest_wait: Duration,
}

/// An error that reached a caller.
#[derive(Clone, Debug)]
pub struct Failure {
    /// What it was told.
    pub error: Error,
    /// After how long.
    pub waited: Duration,
}

impl Tally {
    /// Does one of each thing. No two tasks may have the same number as `caller`.
    pub async fn round(&self, client: &Client, caller: u32) {
        let round = {
            let mut book = self.0.lock();
            book.rounds += 1;
            book.rounds
        };
        let (counter, queue) = (round as usize % COUNTERS, client.queue::<u64>(&queue_name(round as usize % QUEUES)));
        if self.call(client.atomic_long(&counter_name(counter)).add(1)).await.is_some() {
            self.0.lock().added[counter] += 1;
        }
        if self.call(queue.put(&round)).await.is_some() {
            self.0.lock().count(round, 1);
        }
        if let Some(Some(item)) = self.call(queue.poll(Duration::ZERO)).await {
            self.0.lock().count(item, -1);
        }

        let (map, values) = (client.map::<u32, u64>("tally"), round * BURST..(round + 1) * BURST);
        let replaced = join_all(values.clone().map(|value| self.call(map.put(&caller, &value)))).await;
        if let Some(replaced) = replaced.into_iter().collect::<Option<Vec<_>>>()
            && !replaced[1..].iter().zip(values.clone()).all(|(&old, value)| old == Some(value))
        {
            self.0.lock().disorder.push(format!("the puts of {values:?} replaced {replaced:?}"));
        }
    }

    /// How many rounds have begun.
    pub fn rounds(&self) -> u64 {
        self.0.lock().rounds
    }

    /// Every error so far.
    pub fn failures(&self) -> Vec<Failure> {
        self.0.lock().failures.clone()
    }

    /// The longest that a call has taken since this was last asked.
    pub fn take_longest_wait(&self) -> Duration {
        std::mem::take(&mut self.0.lock().longest_wait)
    }

    /// Compares the totals with the cluster's, once the callers have stopped. They may be off by no more than the
    /// number of writes whose outcome is unknown.
    pub async fn check(&self, client: &Client) -> Result<()> {
        let mut counts = [0; COUNTERS];
        for (counter, count) in counts.iter_mut().enumerate() {
            *count = client.atomic_long(&counter_name(counter)).get().await?;
        }
        for queue in 0..QUEUES {
            let left = client.queue::<u64>(&queue_name(queue)).drain(u32::MAX).await?;
            left.into_iter().for_each(|item| self.0.lock().count(item, -1));
        }
        let Book { added, items, disorder, failures, .. } = &*self.0.lock();
        let unknown = failures.iter().filter(|it| it.error.kind() == ErrorKind::OutcomeUnknown).count() as i64;
        let is_right = |(count, added): (&i64, &i64)| (0..=unknown).contains(&(count - added));
        ensure!(counts.iter().zip(added).all(is_right), "the counters are {counts:?}, and {added:?} were added");
        let is_near = items.len() as i64 <= unknown && items.values().all(|balance| balance.abs() == 1);
        ensure!(is_near, "these items were put so many times more than taken: {items:?}");
        ensure!(disorder.is_empty(), "one caller's writes were applied out of order: {disorder:?}");
        Ok(())
    }

    async fn call<T>(&self, call: impl IntoFuture<Output = filbert::Result<T>>) -> Option<T> {
        let began = Instant::now();
        let result = call.await;
        let (mut book, waited) = (self.0.lock(), began.elapsed());
        book.longest_wait = book.longest_wait.max(waited);
        result.map_err(|error| book.failures.push(Failure { error, waited })).ok()
    }
}

impl Book {
    fn count(&mut self, item: u64, times: i64) {
        let balance = self.items.remove(&item).unwrap_or(0) + times;
        self.items.extend((balance != 0).then_some((item, balance)));
    }
}

/// Each is in a group of its own, and so in a partition of its own.
fn counter_name(counter: usize) -> String {
    format!("tally@counter-{counter}")
}

fn queue_name(queue: usize) -> String {
    format!("tally-{queue}")
}
