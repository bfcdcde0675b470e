//! The connections that have not yet said who they are.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

/// For TLS and a proof or a login, together.
const DEADLINE: Duration = Duration::from_secs(5);

/// When it is full the oldest goes, not the newest. Someone who means to get in needs only a moment, so
/// connections that sit idle cannot keep them out.
pub(crate) struct Lobby {
    room: usize,
    /// The last number given, and those who wait by theirs.
    waiting: Mutex<(u64, BTreeMap<u64, DropGuard>)>,
}

/// One connection's place, until it is dropped.
pub(crate) struct Place {
    lobby: Arc<Lobby>,
    number: u64,
    is_lost: CancellationToken,
    entered: tokio::time::Instant,
}

impl Lobby {
    pub(crate) fn new(room: usize) -> Arc<Self> {
        Arc::new(Self { room, waiting: Mutex::default() })
    }

    pub(crate) fn enter(self: &Arc<Self>) -> Place {
        let ((last, waiting), is_lost) = (&mut *self.waiting.lock(), CancellationToken::new());
        if waiting.len() >= self.room {
            waiting.pop_first();
        }
        *last += 1;
        waiting.insert(*last, is_lost.clone().drop_guard());
        Place { lobby: self.clone(), number: *last, is_lost, entered: tokio::time::Instant::now() }
    }

    /// Frees a file descriptor.
    pub(crate) fn turn_out_oldest(&self) {
        self.waiting.lock().1.pop_first();
    }
}

impl Place {
    /// Runs a step of getting in, unless the time or the place runs out first.
    pub(crate) async fn within<T>(&self, step: impl Future<Output = T>) -> std::io::Result<T> {
        let done = timeout(DEADLINE.saturating_sub(self.entered.elapsed()), self.keeping(step)).await;
        done.map_err(|_| std::io::Error::new(std::io::ErrorKind::TimedOut, "it did not log in in time"))?
    }

    /// The same, with no deadline.
    pub(crate) async fn keeping<T>(&self, step: impl Future<Output = T>) -> std::io::Result<T> {
        self.is_lost.run_until_cancelled(step).await.ok_or_else(|| std::io::Error::other("too many wait to log in"))
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.lobby.waiting.lock().1.remove(&self.number);
    }
}
