//! The memory that all of a member's clients hold: their requests, and the replies and events that they have not read.
//!
//! As the budget for requests and replies runs out, buffers are kept small, a connection with unread replies is not read,
//! and long requests and long results take turns. Clients that have stopped reading are then cut off. Events cannot wait, so
//! when there is no room for them the subscribers that are furthest behind go at once.
//!
//! Both borrow from the part of `memory.max` that holds no data. So one slow client, or one burst, does no harm while there is any.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    ops::RangeInclusive,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use filbert_io::{Budget, Host, Outbox};
use filbert_protocol::{Error, Moment, Result};
use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::sleep,
};

use super::clients::Clients;
use crate::data::partition::Partitions;

/// Each budget is an eighth of `memory.max`, within these bounds.
const BUDGET_BYTES: RangeInclusive<usize> = 16 << 20..=1 << 30;
const LOOK_EVERY: Duration = Duration::from_millis(100);
const LOOK_FOR_ROOM_EVERY: Duration = Duration::from_millis(5);
/// A client has stopped reading if it takes less than so much in this time.
const PROGRESS_BYTES: u64 = 64 << 10;
const STALLED_AFTER: Duration = Duration::from_secs(2);
/// How many long results are gathered at once, and how many long requests are read while memory is short.
const TURNS: usize = 2;
/// Requests and results of up to this length have turns of their own, so that they do not wait for a slow client's long one.
pub(crate) const MODEST: usize = 2 << 20;
const MODEST_REQUESTS: usize = 8;

pub(crate) struct Buffers {
    /// For requests and replies.
    pub(crate) calls: Arc<Budget>,
    pub(crate) events: Arc<Budget>,
    /// For requests that wait for other callers.
    pub(crate) waiters: Arc<Budget>,
    pub(crate) modest_requests: Semaphore,
    pub(crate) long_requests: Semaphore,
    modest_results: Semaphore,
    long_results: Semaphore,
    readers: Mutex<BTreeMap<u64, Arc<Reader>>>,
    partitions: Arc<Partitions>,
    clients: Clients,
}

/// One client's connection.
pub(crate) struct Reader {
    pub(crate) outbox: Arc<Outbox>,
    /// The size of the events that are kept for it.
    pub(crate) events: AtomicUsize,
    /// How much it had read, and when it had last read more.
    progress: Mutex<(u64, Moment)>,
}

/// Keeps a connection among the readers until it is dropped.
pub(crate) struct Enrolment {
    buffers: Arc<Buffers>,
    number: u64,
    pub(crate) reader: Arc<Reader>,
}

impl Buffers {
    pub(crate) fn start(host: &Host, partitions: Arc<Partitions>, clients: Clients) -> Arc<Self> {
        let buffers = Arc::new(Self {
            calls: Budget::new(*BUDGET_BYTES.start()),
            events: Budget::new(*BUDGET_BYTES.start()),
            waiters: Budget::new(*BUDGET_BYTES.start()),
            modest_requests: Semaphore::new(MODEST_REQUESTS),
            long_requests: Semaphore::new(TURNS),
            modest_results: Semaphore::new(1),
            long_results: Semaphore::new(TURNS),
            readers: Mutex::default(),
            partitions,
            clients,
        });
        host.spawn(buffers.clone().keep_watching(host.clone()));
        buffers
    }

    pub(crate) fn enrol(self: &Arc<Self>, outbox: Arc<Outbox>) -> Enrolment {
        let reader = Arc::new(Reader { outbox, events: 0.into(), progress: Mutex::default() });
        let mut readers = self.readers.lock();
        let number = readers.last_key_value().map_or(0, |(last, _)| last + 1);
        readers.insert(number, reader.clone());
        Enrolment { buffers: self.clone(), number, reader }
    }

    /// Whether long requests and results must take turns for memory.
    pub(crate) fn are_short(&self) -> bool {
        let spare = || self.partitions.memory().free().saturating_sub(self.events.used());
        self.calls.is_tight() && self.calls.used() > self.calls.limit() / 2 + spare() / 4
    }

    /// A turn at gathering a long result, if one is free now.
    pub(crate) fn try_long_result(&self) -> Option<SemaphorePermit<'_>> {
        self.long_results.try_acquire().ok().filter(|_| !self.are_short())
    }

    /// Gathers a result of unknown length. `gather` gives `None` if there are more than so many bytes, and is then called again
    /// when there is room.
    pub(crate) async fn gather_in_turn<T, F>(&self, gather: impl Fn(usize) -> F) -> Result<T>
    where
        F: Future<Output = Result<Option<T>>>,
    {
        let mut turn = self.try_long_result();
        if turn.is_none() {
            let modest_turn = self.modest_results.acquire().await;
            if let Some(result) = gather(MODEST).await? {
                return Ok(result);
            }
            drop(modest_turn);
            turn = self.long_results.acquire().await.ok();
            while self.are_short() {
                sleep(LOOK_FOR_ROOM_EVERY).await;
            }
        }
        let result = gather(usize::MAX).await;
        drop(turn);
        result?.ok_or_else(|| Error::invalid("the result is too long"))
    }

    /// The longest result that there is memory for, even if every turn gathers one.
    pub(crate) fn longest_result(&self) -> usize {
        self.partitions.memory().free().saturating_add(self.calls.limit()) / TURNS
    }

    /// Cuts off subscribers until there is room for another event.
    pub(crate) fn make_room_for_events(&self) {
        let lacks_room = || self.events.used() > self.events.limit().saturating_add(self.partitions.memory().free());
        if lacks_room() {
            let mut behind =
                Vec::from_iter(self.readers.lock().values().map(|it| (it.events.load(Relaxed), it.clone())));
            behind.retain(|(bytes, _)| *bytes > 0);
            behind.sort_by_key(|(bytes, _)| Reverse(*bytes));
            behind.iter().take_while(|_| lacks_room()).for_each(|(_, reader)| self.cut_off(reader));
        }
    }

    pub(crate) fn cut_off(&self, reader: &Reader) {
        if !reader.outbox.is_closed() {
            reader.outbox.close();
            self.clients.count_cut_off();
        }
    }

    async fn keep_watching(self: Arc<Self>, host: Host) {
        let mut tight_since = None;
        loop {
            let limit = self.partitions.memory().share(8, BUDGET_BYTES);
            [&self.calls, &self.events, &self.waiters].iter().for_each(|budget| budget.set_limit(limit));
            host.tick(LOOK_EVERY).await;
            let now = host.now();
            tight_since = (self.calls.is_tight() || self.events.is_spent()).then(|| tight_since.unwrap_or(now));
            if let Some(since) = tight_since {
                self.cut_off_stalled(since, now);
            }
        }
    }

    /// Those with the most unread go first, until the budgets are no longer tight.
    fn cut_off_stalled(&self, watched_since: Moment, now: Moment) {
        let mut stalled = Vec::from_iter(self.readers.lock().values().cloned());
        stalled.retain(|reader| now - reader.last_progress(now).max(watched_since) >= STALLED_AFTER);
        stalled.sort_by_cached_key(|reader| Reverse(reader.outbox.backlog()));
        let mut surplus = self.calls.used().saturating_sub(self.calls.limit() / 2);
        for reader in stalled {
            if surplus == 0 && !(self.events.is_spent() && reader.events.load(Relaxed) > 0) {
                continue;
            }
            surplus = surplus.saturating_sub(reader.outbox.backlog());
            self.cut_off(&reader);
        }
    }
}

impl Reader {
    fn last_progress(&self, now: Moment) -> Moment {
        let (written, mut progress) = (self.outbox.written(), self.progress.lock());
        if written >= progress.0 + PROGRESS_BYTES || (self.outbox.backlog() as u64) < PROGRESS_BYTES {
            *progress = (written, now);
        }
        progress.1
    }
}

impl Drop for Enrolment {
    fn drop(&mut self) {
        self.buffers.readers.lock().remove(&self.number);
        self.reader.outbox.close();
    }
}
