//! Whom work is done for, and the order of that caller's writes.
//!
//! A job may have to begin again, so its place in a primary's line does not keep it ahead of its caller's next write
//! to the same key. Those wait here instead.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use filbert_client::internal::Sequencer;
use filbert_protocol::{Data, Name, Request};
use futures_channel::oneshot;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::data::router::Timeouts;
use crate::services::transactions::Owner;

/// One client's connection, or this process.
pub(crate) struct Origin {
    /// Nil for this process.
    pub(super) client: Uuid,
    /// Numbers its other writes, which a job's first step must follow.
    pub(super) sequencer: Arc<Sequencer>,
    pub(super) timeouts: Timeouts,
    /// Cancelled when the connection closes.
    pub(crate) gone: CancellationToken,
    pub(super) transactions: Owner,
    lines: Mutex<Lines>,
    has_lines: AtomicBool,
}

#[derive(Default)]
struct Lines {
    /// The number of each line's last write, and word of its end.
    last: BTreeMap<Line, (u64, oneshot::Receiver<()>)>,
    writes: u64,
}

/// A map, a key, and a thread. Threads do not wait for each other, since one may hold the lock that another waits for.
type Line = (Name, Data, i64);

/// A write's place in its line, until this is dropped.
pub(super) struct Place {
    origin: Arc<Origin>,
    line: Line,
    number: u64,
    before: Option<oneshot::Receiver<()>>,
    _ends: oneshot::Sender<()>,
}

impl Origin {
    pub(crate) fn new(client: Uuid, sequencer: Arc<Sequencer>, timeouts: Timeouts) -> Arc<Self> {
        let gone = CancellationToken::new();
        let transactions = Owner::until(gone.clone());
        Arc::new(Self {
            client,
            sequencer,
            timeouts,
            gone,
            transactions,
            lines: Mutex::default(),
            has_lines: false.into(),
        })
    }

    pub(in crate::services) fn client(&self) -> Uuid {
        self.client
    }

    /// Whether the request must wait behind a job on its key.
    #[inline]
    pub(super) fn has_earlier_write(&self, request: &Request) -> bool {
        self.has_lines.load(Relaxed) && line_of(request).is_some_and(|line| self.lines.lock().last.contains_key(&line))
    }

    /// `None` unless the request writes to one key.
    pub(super) fn join(self: &Arc<Self>, request: &Request) -> Option<Place> {
        let line = line_of(request)?;
        let (_ends, end) = oneshot::channel();
        let lines = &mut *self.lines.lock();
        lines.writes += 1;
        let before = lines.last.insert(line.clone(), (lines.writes, end)).map(|(_, end)| end);
        self.has_lines.store(true, Relaxed);
        Some(Place { origin: self.clone(), line, number: lines.writes, before, _ends })
    }
}

fn line_of(request: &Request) -> Option<Line> {
    let description = request.describe();
    let key = description.payload.key().filter(|_| !request.is_read())?;
    Some((description.structure?.1.clone(), key.clone(), description.writer.map_or(0, |thread| thread.id)))
}

impl Place {
    pub(super) async fn until_first(&mut self) {
        if let Some(before) = self.before.take() {
            let _ = before.await;
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let last = &mut self.origin.lines.lock().last;
        if last.get(&self.line).is_some_and(|&(number, _)| number == self.number) {
            last.remove(&self.line);
            self.origin.has_lines.store(!last.is_empty(), Relaxed);
        }
    }
}
