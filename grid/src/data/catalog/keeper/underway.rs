use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
};

use tokio::sync::watch;

/// The changes that have begun, and have not yet been passed on or marked as unshared.
#[derive(Default)]
pub(super) struct Underway {
    begun: AtomicU64,
    open: watch::Sender<BTreeSet<u64>>,
}

/// Ends its change when dropped.
pub(super) struct Ticket(watch::Sender<BTreeSet<u64>>, u64);

impl Underway {
    pub(super) fn begin(&self) -> Ticket {
        let mut number = 0;
        self.open.send_modify(|open| {
            number = self.begun.fetch_add(1, SeqCst);
            open.insert(number);
        });
        Ticket(self.open.clone(), number)
    }

    /// Waits for those that have begun by now.
    pub(super) async fn drain(&self) {
        let next = self.begun.load(SeqCst);
        let _ = self.open.subscribe().wait_for(|open| open.first().is_none_or(|&oldest| oldest >= next)).await;
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.send_modify(|open| _ = open.remove(&self.1));
    }
}
