//! Takes the replicas' records to the journal, and tells them when those are on disk.

use std::{io, pin::pin, sync::Arc, time::Duration};

use crossbeam_utils::atomic::AtomicCell;
use filbert_core::{
    cluster::{Command, DiskState, Extent, Fidelity, SessionId},
    replica::{contents::Contents, record::Recovery},
};
use filbert_io::{DataDir, Host};
use filbert_protocol::{JournalStatus, PartitionId, codec::Malformed};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::Partitions;
use crate::data::journal::{Journal, Replay, Written};

/// With this much unwritten, writes wait for the disk even if their mode does not ask for that.
const MAX_BACKLOG: usize = 8 << 20;
/// A disk that takes nothing for this long loses its partitions to their other copies.
const FAILING_AFTER: Duration = Duration::from_secs(5);
const REPORT_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(100);

/// The journal of a member with a data directory.
pub(crate) struct Saving {
    pub(super) journal: Journal,
    /// The garbage that is put up with at any size, and the room that is kept set aside.
    pub(super) slack: u64,
    pub(super) state: AtomicCell<DiskState>,
    pub(super) usage: Mutex<Usage>,
    pub(super) flush_wanted: Notify,
    pub(super) base_wanted: Notify,
    flushed: Notify,
    /// What was read at the start, until the replicas have it.
    found: Mutex<Option<Vec<Contents>>>,
    damaged: u32,
    /// Whether the directory has never had a journal.
    pub(super) is_new: bool,
}

#[derive(Clone, Default)]
pub(super) struct Usage {
    pub(super) bytes: u64,
    /// None until something persists.
    pub(super) segments: usize,
    pub(super) flushes: u64,
    extent: Option<Extent>,
    trouble: Option<String>,
}

impl Replay for Recovery {
    fn record(&mut self, partition: PartitionId, bytes: &[u8]) -> Result<(), Malformed> {
        Recovery::record(self, partition, bytes)
    }

    fn gap(&mut self, partition: PartitionId) {
        Recovery::gap(self, partition);
    }
}

impl Saving {
    /// Reads the journal, which is `known` to have got so far.
    pub(crate) async fn open(
        host: &Host,
        directory: Arc<dyn DataDir>,
        slack: u64,
        (known, is_wanted): (Option<Extent>, bool),
    ) -> io::Result<Self> {
        let (began, recovery) = (host.now(), Recovery::new(host.now(), host.boot()));
        let (journal, recovery) = Journal::open(host, directory, (known, slack), recovery).await?;
        let found = recovery.map(|recovery| Vec::from_iter(recovery.into_contents()));
        let is_damaged = |(_, copy): &(_, &Contents)| copy.holding().fidelity == Fidelity::Damaged;
        let damaged = PartitionId::all().zip(found.iter().flatten()).filter(is_damaged);
        let damaged = Vec::from_iter(damaged.map(|(partition, _)| u16::from(partition)));
        if !damaged.is_empty() {
            tracing::error!(partitions = ?damaged, "the journal is damaged; these must come from other members");
        }
        found.iter().for_each(|_| tracing::info!(took = ?(host.now() - began), "read the journal"));
        let (state, usage, flush_wanted, base_wanted, flushed) = Default::default();
        let (damaged, has_files, found) = (damaged.len() as u32, found.is_some(), Mutex::new(found));
        let is_new = !has_files && known.is_none();
        let saving = Self { journal, slack, state, usage, flush_wanted, base_wanted, flushed, found, damaged, is_new };
        // What was read is synced before anything depends on it. An empty journal can later show that nothing is lost.
        if has_files || is_wanted {
            saving.note(&saving.journal.flush().await?);
        }
        Ok(saving)
    }

    pub(super) fn take_found(&self) -> Option<Vec<Contents>> {
        self.found.lock().take()
    }

    /// Tries until it succeeds.
    async fn flush(&self, host: &Host) -> Written {
        let began = host.now();
        loop {
            let mut flush = pin!(self.journal.flush());
            let result = match timeout(FAILING_AFTER, &mut flush).await {
                Ok(result) => result,
                Err(_) => {
                    self.report(DiskState::Failing, Some("the disk does not answer".into()));
                    flush.await
                }
            };
            match result {
                Ok(written) => return written,
                Err(error) => {
                    let state = if host.now() - began < FAILING_AFTER { DiskState::Full } else { DiskState::Failing };
                    self.report(state, Some(error.to_string()));
                    sleep(RETRY_AFTER).await;
                }
            }
        }
    }

    fn note(&self, Written { shortage, bytes, segments, extent, .. }: &Written) {
        let state = if shortage.is_some() { DiskState::Full } else { DiskState::Sound };
        self.report(state, shortage.as_ref().map(io::Error::to_string));
        let usage = &mut *self.usage.lock();
        (usage.bytes, usage.segments, usage.flushes) = (*bytes, *segments, usage.flushes + 1);
        usage.extent = *extent;
    }

    fn report(&self, state: DiskState, trouble: Option<String>) {
        match (self.state.swap(state), &trouble) {
            (DiskState::Sound, Some(why)) => tracing::error!("persistent writes are refused: {why}"),
            (DiskState::Full | DiskState::Failing, None) => tracing::info!("the disk takes writes again"),
            _ => {}
        }
        self.usage.lock().trouble = trouble;
    }
}

impl Partitions {
    pub(super) async fn keep_flushing(self: Arc<Self>) {
        let Some(saving) = &self.saving else { return };
        let mut settings = self.cluster.watch_settings();
        loop {
            let interval = settings.borrow_and_update().flush_interval;
            let is_asked = tokio::select! {
                biased;
                asked = timeout(interval, saving.flush_wanted.notified()) => asked.is_ok(),
                Ok(()) = settings.changed() => true,
            };
            // A quiet moment is for sealing the last batch, and for seeing whether there is room again.
            if saving.journal.backlog() > 0 || !is_asked && saving.usage.lock().segments > 0 {
                let written = saving.flush(&self.host).await;
                saving.note(&written);
                for (partition, records) in written.records {
                    self.drive(partition, |replica, conditions, out| replica.on_saved(records, conditions, out));
                }
            }
            saving.flushed.notify_waiters();
        }
    }

    /// Tells the control file how far the journal has got, and the cluster how the disk is.
    pub(super) async fn keep_reporting(self: Arc<Self>) {
        let Some(saving) = &self.saving else { return };
        loop {
            let (state, disk, extent) = (self.cluster.state(), saving.state.load(), saving.usage.lock().extent);
            let is_news = |session: &SessionId| state.session_of(session.member).is_some_and(|it| it.disk != disk);
            if let Some(session) = self.cluster.session_in(&state).filter(is_news) {
                let _ = self.cluster.propose(Command::Disk(session, disk)).await;
            }
            if let Some(extent) = extent.filter(|_| disk == DiskState::Sound) {
                self.cluster.note_journal(extent).await;
            }
            sleep(REPORT_EVERY).await;
        }
    }

    /// Has batches written, one after another, until `is_done`.
    pub(super) async fn flush_until(&self, is_done: impl Fn() -> bool) {
        let Some(saving) = &self.saving else { return };
        loop {
            let flushed = saving.flushed.notified();
            if is_done() {
                return;
            }
            if saving.journal.backlog() > 0 {
                saving.flush_wanted.notify_one();
            }
            flushed.await;
        }
    }

    #[inline]
    pub(super) fn disk_lags(&self) -> bool {
        self.saving.as_ref().is_some_and(|saving| saving.journal.backlog() > MAX_BACKLOG)
    }

    /// Writes what is left and seals it, once the member's tasks have ended.
    pub(crate) async fn finish_journal(&self) -> io::Result<()> {
        let Some(Saving { journal, usage, .. }) = &self.saving else { return Ok(()) };
        let mut is_due = journal.backlog() > 0 || usage.lock().segments > 0;
        while is_due {
            let Written { records, extent, .. } = journal.flush().await?;
            is_due = !records.is_empty() || journal.backlog() > 0;
            if let Some(extent) = extent.filter(|_| !is_due) {
                self.cluster.note_journal(extent).await;
            }
        }
        Ok(())
    }

    pub(crate) fn journal_status(&self) -> Option<JournalStatus> {
        let (saving, mut status) = (self.saving.as_ref()?, JournalStatus::default());
        let Usage { bytes, segments, trouble, .. } = saving.usage.lock().clone();
        (status.bytes, status.damaged, status.trouble) = (bytes, saving.damaged, trouble);
        status.behind = self.replicas.iter().filter(|replica| replica.lock().contents.wants_base()).count() as u32;
        (segments > 0 || status.trouble.is_some()).then_some(status)
    }
}
