//! Bounds the queries that one member has under way.

use std::sync::Arc;

use filbert_io::{Budget, Charge, Host};
use filbert_protocol::{Error, Result};
use tokio::sync::{Semaphore, SemaphorePermit};

/// For each thread: how many queries run at once, until they turn out to have long results.
const RUNNING: usize = 16;
/// How many a member has in all, with those that wait.
const MAX_QUERIES: usize = 16_384;

pub(crate) struct QueryLanes {
    all: Arc<Budget>,
    running: Semaphore,
    /// The turns that searches take for the threads, whichever member has asked for them.
    pub(super) slices: Semaphore,
}

impl QueryLanes {
    pub(crate) fn new(host: &Host) -> Self {
        let [running, slices] = [RUNNING, 2].map(|each| Semaphore::new(each * host.threads()));
        Self { all: Budget::new(MAX_QUERIES), running, slices }
    }

    /// Counts a query until the charge is dropped.
    pub(super) fn admit(&self) -> Result<Charge> {
        let charge = self.all.charge(1);
        if self.all.is_spent() {
            Err(Error::unavailable("this member has too many queries waiting"))
        } else {
            Ok(charge)
        }
    }

    pub(super) async fn turn_to_run(&self) -> SemaphorePermit<'_> {
        self.running.acquire().await.expect("it is never closed")
    }
}
