//! Writes Raft's changes to the control file, in order and in the background.
//!
//! Raft's core handles one thing at a time. If it waited for the disk, one slow write would hold up the heartbeats
//! that renew every member's lease. So the core queues its changes here, and is called back when they are synced.
//! Changes that wait together share one transaction.
//!
//! After a write has failed, no later one is attempted, because that would leave a hole in the log. Raft must then
//! be started again from what the file holds.

use std::{io, sync::Arc, time::Duration};

use filbert_io::database::{Database, DiskError};
use openraft::{storage::IOFlushed, type_config::TypeConfigExt};
use parking_lot::Mutex;
use redb::{Durability, WriteTransaction};
use tokio::{
    sync::{mpsc, watch},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use super::Types;

/// Raft waits for the disk only when it is this many changes ahead.
const MAX_QUEUED: usize = 1024;

pub(super) trait Change: FnOnce(&WriteTransaction) -> Result<(), DiskError> + Send + 'static {}

impl<F: FnOnce(&WriteTransaction) -> Result<(), DiskError> + Send + 'static> Change for F {}

struct Write {
    change: Box<dyn Change>,
    needs_sync: bool,
    done: IOFlushed<Types>,
}

#[derive(Clone)]
pub(super) struct Writer {
    queue: mpsc::Sender<Write>,
    /// Holds the first error. The channel closes when the writer's task ends.
    outcome: watch::Receiver<Result<(), DiskError>>,
    closing: CancellationToken,
    pace: Arc<Mutex<Pace>>,
}

#[derive(Default)]
struct Pace {
    /// When the commit that is under way began.
    began: Option<Instant>,
    /// How long the last two that were synced took.
    last: [Duration; 2],
}

impl Writer {
    pub(super) fn start(database: Database) -> Self {
        let (queue, writes) = mpsc::channel(MAX_QUEUED);
        let (report, outcome) = watch::channel(Ok(()));
        let closing = CancellationToken::new();
        // Like Raft's own tasks, this one must outlast the member's, which stop before Raft is shut down.
        let pace = Arc::<Mutex<Pace>>::default();
        tokio::spawn(run(database, writes, report, closing.clone(), pace.clone()));
        Self { queue, outcome, closing, pace }
    }

    pub(super) fn present_commit(&self) -> Duration {
        self.pace.lock().began.map(|began| began.elapsed()).unwrap_or_default()
    }

    pub(super) fn delay(&self) -> Duration {
        let [one, other] = self.pace.lock().last;
        one.min(other).max(self.present_commit())
    }

    /// Queues a change, and tells `done` when it has been synced.
    pub(super) async fn queue(&self, change: impl Change, done: IOFlushed<Types>) {
        self.send(Write { change: Box::new(change), needs_sync: true, done }).await;
    }

    /// Queues a change that a crash may undo until a later one is synced.
    pub(super) async fn queue_unsynced(&self, change: impl Change) {
        self.send(Write { change: Box::new(change), needs_sync: false, done: IOFlushed::noop() }).await;
    }

    /// Queues a change, and waits until it has been synced.
    pub(super) async fn write(&self, change: impl Change) -> io::Result<()> {
        let (done, result) = Types::oneshot();
        self.queue(change, IOFlushed::signal(done)).await;
        result.await.unwrap_or_else(|_| Err(closed()))
    }

    /// Waits until every change that was queued before has been synced.
    pub(super) async fn sync(&self) -> io::Result<()> {
        self.write(|_| Ok(())).await
    }

    /// Waits until a write has failed, or the writer has been closed.
    pub(super) async fn failed(&self) -> io::Error {
        let mut outcome = self.outcome.clone();
        let error = outcome.wait_for(Result::is_err).await.ok().and_then(|outcome| outcome.clone().err());
        error.map_or_else(closed, io::Error::from)
    }

    /// Finishes the queued changes, and refuses all later ones.
    pub(super) async fn close(&self) {
        self.closing.cancel();
        let mut outcome = self.outcome.clone();
        while outcome.changed().await.is_ok() {}
    }

    async fn send(&self, write: Write) {
        if let Err(refused) = self.queue.send(write).await {
            refused.0.done.io_completed(Err(closed()));
        }
    }
}

async fn run(
    database: Database,
    mut writes: mpsc::Receiver<Write>,
    report: watch::Sender<Result<(), DiskError>>,
    closing: CancellationToken,
    pace: Arc<Mutex<Pace>>,
) {
    let mut outcome = Ok(());
    loop {
        let mut batch = Vec::new();
        if closing.run_until_cancelled(writes.recv_many(&mut batch, MAX_QUEUED)).await.is_none() {
            writes.close();
            writes.recv_many(&mut batch, MAX_QUEUED).await;
        }
        if batch.is_empty() {
            return;
        }
        let needs_sync = batch.iter().any(|write| write.needs_sync);
        let (changes, callbacks): (Vec<_>, Vec<_>) = batch.into_iter().map(|write| (write.change, write.done)).unzip();
        if outcome.is_ok() {
            let commit = database.write(move |transaction| {
                if !needs_sync {
                    transaction.set_durability(Durability::None)?;
                }
                changes.into_iter().try_for_each(|change| change(transaction))
            });
            let began = *pace.lock().began.insert(Instant::now());
            outcome = commit.await.inspect_err(|error| _ = report.send(Err(error.clone())));
            let mut pace = pace.lock();
            *pace = Pace { began: None, last: if needs_sync { [pace.last[1], began.elapsed()] } else { pace.last } };
        }
        for done in callbacks {
            done.io_completed(outcome.clone().map_err(io::Error::from));
        }
    }
}

fn closed() -> io::Error {
    io::Error::other("the control log is closed")
}
