//! The memory that all of a member's clients hold: their requests, and the replies and events that they have not read.
//!
//! As the budget for requests and replies runs out, buffers are kept small, a connection with unread replies is not read,
//! and long requests and long results take turns. Clients that have stopped reading are then cut off. Events cannot wait, so
//! when their budget is spent the subscribers that are furthest behind go at once.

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
use filbert_protocol::Moment;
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
/// How many long results are gathered at once, and how many long requests are read while the budget is tight.
const TURNS: usize = 2;

pub(crate) struct Buffers {
    /// For requests and replies.
    pub(crate) calls: Arc<Budget>,
    pub(crate) events: Arc<Budget>,
    pub(crate) long_requests: Semaphore,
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
            long_requests: Semaphore::new(TURNS),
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

    /// A turn at gathering a long result, if one is free now.
    pub(crate) fn try_long_result(&self) -> Option<SemaphorePermit<'_>> {
        self.long_results.try_acquire().ok().filter(|_| !self.calls.is_tight())
    }

    /// Waits for such a turn.
    pub(crate) async fn long_result(&self) -> SemaphorePermit<'_> {
        let turn = self.long_results.acquire().await.expect("it is never closed");
        while self.calls.is_tight() {
            sleep(LOOK_FOR_ROOM_EVERY).await;
        }
        turn
    }

    /// The longest result that there is memory for, even if every turn gathers one.
    pub(crate) fn longest_result(&self) -> usize {
        self.partitions.memory().free().saturating_add(self.calls.limit()) / TURNS
    }

    /// Cuts off subscribers until there is room for another event.
    pub(crate) fn make_room_for_events(&self) {
        if self.events.is_spent() {
            let mut behind =
                Vec::from_iter(self.readers.lock().values().map(|it| (it.events.load(Relaxed), it.clone())));
            behind.retain(|(bytes, _)| *bytes > 0);
            behind.sort_by_key(|(bytes, _)| Reverse(*bytes));
            behind.iter().take_while(|_| self.events.is_spent()).for_each(|(_, reader)| self.cut_off(reader));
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
            [&self.calls, &self.events].iter().for_each(|budget| budget.set_limit(limit));
            host.tick(LOOK_EVERY).await;
            let now = host.now();
            tight_since = self.calls.is_tight().then(|| tight_since.unwrap_or(now));
            if let Some(since) = tight_since {
                self.cut_off_stalled(since, now);
            }
        }
    }

    /// Those with the most unread go first, until the budget is no longer tight.
    fn cut_off_stalled(&self, watched_since: Moment, now: Moment) {
        let mut stalled = Vec::from_iter(self.readers.lock().values().cloned());
        stalled.retain(|reader| now - reader.last_progress(now).max(watched_since) >= STALLED_AFTER);
        stalled.sort_by_cached_key(|reader| Reverse(reader.outbox.backlog()));
        let mut surplus = self.calls.used().saturating_sub(self.calls.limit() / 2);
        for reader in stalled {
            if surplus == 0 {
                return;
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
