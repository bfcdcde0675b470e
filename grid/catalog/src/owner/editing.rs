//! The locks with which an owner lets conditional writes to one id take turns. Safety does not rest on them: two
//! writes that both go ahead end as a conflict.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use crate::{record::Id, signal::Signal};

/// A holder that has not given a lock back by then has probably gone.
const LEASE: Duration = Duration::from_secs(8);
const WAIT: Duration = Duration::from_secs(1);
const MAX_HELD: usize = 4096;

#[derive(Default)]
pub(super) struct EditLocks {
    held: Mutex<BTreeMap<Id, Hold>>,
    freed: Signal,
}

struct Hold {
    token: u64,
    until: Instant,
}

impl EditLocks {
    /// Waits a little for the lock, and says whether it was taken.
    pub(super) async fn take(&self, id: &Id, token: u64) -> bool {
        let deadline = Instant::now() + WAIT;
        loop {
            let freed = self.freed.listen();
            if self.try_take(id, token) {
                return true;
            }
            if timeout_at(deadline, freed).await.is_err() {
                return false;
            }
        }
    }

    pub(super) fn give_back(&self, id: &Id, token: u64) {
        let mut held = self.held.lock();
        if held.get(id).is_some_and(|hold| hold.token == token) {
            held.remove(id);
            self.freed.notify();
        }
    }

    fn try_take(&self, id: &Id, token: u64) -> bool {
        let now = Instant::now();
        let mut held = self.held.lock();
        if held.len() >= MAX_HELD {
            held.retain(|_, hold| hold.until > now);
        }
        let is_free = held.get(id).map_or(held.len() < MAX_HELD, |hold| hold.until <= now);
        if is_free {
            held.insert(id.clone(), Hold { token, until: now + LEASE });
        }
        is_free
    }
}
