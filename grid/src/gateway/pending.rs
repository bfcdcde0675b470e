//! The connections that have not yet said who they are.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::{CancellationToken, DropGuard};

/// For TLS and a proof or a login, together.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(5);

/// A bounded set. When it is full the oldest connection goes, not the newest: someone who means to get in needs only
/// a moment, so connections that sit idle cannot keep them out.
pub(crate) struct PendingConnections {
    capacity: usize,
    slots: Mutex<Slots>,
}

#[derive(Default)]
struct Slots {
    last_number: u64,
    /// To drop a guard ends its connection.
    by_number: BTreeMap<u64, DropGuard>,
}

/// One connection's place among them, until it is dropped.
pub(super) struct PendingSlot {
    owner: Arc<PendingConnections>,
    number: u64,
    evicted: CancellationToken,
    deadline: Instant,
}

impl PendingConnections {
    pub(crate) fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity, slots: Mutex::default() })
    }

    pub(super) fn enter(self: &Arc<Self>) -> PendingSlot {
        let Slots { last_number, by_number } = &mut *self.slots.lock();
        if by_number.len() >= self.capacity {
            by_number.pop_first();
        }
        *last_number += 1;
        let evicted = CancellationToken::new();
        by_number.insert(*last_number, evicted.clone().drop_guard());
        PendingSlot { owner: self.clone(), number: *last_number, evicted, deadline: Instant::now() + LOGIN_TIMEOUT }
    }

    /// Frees a file descriptor.
    pub(super) fn evict_oldest(&self) {
        self.slots.lock().by_number.pop_first();
    }
}

impl PendingSlot {
    /// Runs a step of logging in, unless the time runs out or the connection is evicted first.
    pub(super) async fn within<T>(&self, step: impl Future<Output = T>) -> io::Result<T> {
        let done = timeout_at(self.deadline, self.unless_evicted(step)).await;
        done.map_err(|_| io::Error::new(io::ErrorKind::TimedOut, "it did not log in in time"))?
    }

    pub(super) async fn unless_evicted<T>(&self, step: impl Future<Output = T>) -> io::Result<T> {
        self.evicted.run_until_cancelled(step).await.ok_or_else(|| io::Error::other("too many wait to log in"))
    }
}

impl Drop for PendingSlot {
    fn drop(&mut self) {
        self.owner.slots.lock().by_number.remove(&self.number);
    }
}
