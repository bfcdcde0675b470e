//! Tracks pieces of work, so that a caller can wait for those that have begun without waiting for later ones.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
};

use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct InFlight {
    next_number: AtomicU64,
    unfinished: watch::Sender<BTreeSet<u64>>,
}

/// One piece of work, which is finished when this is dropped.
pub(crate) struct InFlightGuard {
    unfinished: watch::Sender<BTreeSet<u64>>,
    number: u64,
}

impl InFlight {
    pub(crate) fn begin(&self) -> InFlightGuard {
        let mut number = 0;
        self.unfinished.send_modify(|unfinished| {
            number = self.next_number.fetch_add(1, SeqCst);
            unfinished.insert(number);
        });
        InFlightGuard { unfinished: self.unfinished.clone(), number }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.unfinished.borrow().is_empty()
    }

    /// Stands for the unfinished work that began first.
    pub(crate) fn oldest(&self) -> Option<u64> {
        self.unfinished.borrow().first().copied()
    }

    /// Waits for all the work that has begun by now.
    pub(crate) async fn drain(&self) {
        let next = self.next_number.load(SeqCst);
        let is_drained = |unfinished: &BTreeSet<u64>| unfinished.first().is_none_or(|&oldest| oldest >= next);
        let _ = self.unfinished.subscribe().wait_for(is_drained).await;
    }
}

impl Drop for InFlightGuard {
    fn drop(&mut self) {
        self.unfinished.send_modify(|unfinished| _ = unfinished.remove(&self.number));
    }
}
