//! Runs the journal of a member that has a data directory, and keeps track of how its disk is doing.
//!
//! Replicas append their records without waiting. One task writes them in batches: at once if a write waits for that
//! or much has gathered, and otherwise at each flush interval. A batch that fails is tried until it succeeds. Meanwhile the [`DiskState`]
//! makes the replicas refuse persistent writes, and in the end give their partitions up.
//!
//! Only a compaction gives room back, and it first needs room for all that it keeps. So the disk counts as full as soon as
//! no more than that is free. Removals go on then, and so does compaction.

use std::{io, pin::pin, sync::Arc, time::Duration};

use bytesize::ByteSize;
use crossbeam_utils::atomic::AtomicCell;
use filbert_core::{
    cluster::{Command, DiskState, Extent, Fidelity, SessionId},
    replica::{
        contents::Contents,
        record::{Record, Recovery},
    },
};
use filbert_io::{DataDir, Host};
use filbert_protocol::{JournalStatus, PartitionId, codec::Malformed};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use crate::{
    control::Cluster,
    data::journal::{Journal, Replay, Written},
};

/// With this much unwritten, writes wait for the disk even if their mode does not ask for that.
const MAX_BACKLOG: usize = 8 << 20;
/// A batch is begun each time that this much more is unwritten, so that a disk which keeps up is never that far behind.
const BATCH_BYTES: usize = 1 << 20;
/// A disk that takes nothing for this long loses its partitions to their other copies.
const FAILING_AFTER: Duration = Duration::from_secs(5);
const REPORT_EVERY: Duration = Duration::from_secs(1);
const RETRY_AFTER: Duration = Duration::from_millis(100);

pub(crate) struct Persistence {
    host: Host,
    pub(super) journal: Journal,
    /// `journal.slack`: the garbage that is tolerated at any size, and the disk space that is kept in reserve.
    pub(super) slack: u64,
    disk_state: AtomicCell<DiskState>,
    usage: Mutex<Usage>,
    pub(super) flush_wanted: Notify,
    pub(super) base_wanted: Notify,
    flushed: Notify,
    /// The copies that were read at the start, until the replicas take them. A mutex only makes them `Sync`.
    recovered: Mutex<Vec<Contents>>,
    /// How many of those were damaged.
    damaged: u32,
    /// Whether the directory has never had a journal.
    pub(super) is_new: bool,
}

/// The journal as of its last batch.
#[derive(Clone, Default)]
pub(super) struct Usage {
    pub(super) bytes: u64,
    /// Zero until something persists.
    pub(super) segments: usize,
    pub(super) flushes: u64,
    /// What is free on the disk, and what is left of the reserve besides.
    pub(super) free: u64,
    pub(super) reserve_left: u64,
    /// How much of the journal a compaction would not have to write again, when that was last estimated.
    garbage: u64,
    extent: Option<Extent>,
    /// Why the disk is not sound.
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

impl Persistence {
    /// Reads the journal, which is `known` to have got so far. With `persists`, one is begun if there is none.
    pub(crate) async fn open(
        host: &Host,
        directory: Arc<dyn DataDir>,
        slack: u64,
        known: Option<Extent>,
        persists: bool,
    ) -> io::Result<Self> {
        let began = host.now();
        let (journal, recovery) =
            Journal::open(host, directory, known, slack, Recovery::new(began, host.boot())).await?;
        let has_files = recovery.is_some();
        let recovered = Vec::from_iter(recovery.into_iter().flat_map(Recovery::into_contents));
        let is_damaged = |(_, copy): &(_, &Contents)| copy.holding().fidelity == Fidelity::Damaged;
        let damaged = PartitionId::all().zip(&recovered).filter(is_damaged);
        let damaged = Vec::from_iter(damaged.map(|(partition, _)| u16::from(partition)));
        if !damaged.is_empty() {
            tracing::error!(partitions = ?damaged, "the journal is damaged; these must come from other members");
        }
        if has_files {
            tracing::info!(took = ?(host.now() - began), "read the journal");
        }
        let persistence = Self {
            host: host.clone(),
            journal,
            slack,
            disk_state: AtomicCell::default(),
            usage: Mutex::default(),
            flush_wanted: Notify::new(),
            base_wanted: Notify::new(),
            flushed: Notify::new(),
            recovered: Mutex::new(recovered),
            damaged: damaged.len() as u32,
            is_new: !has_files && known.is_none(),
        };
        // What was read is synced before anything depends on it. An empty journal can later show that nothing is lost.
        if has_files || persists {
            persistence.on_written(&persistence.journal.flush().await?);
        }
        Ok(persistence)
    }

    /// A copy of each partition, or none at all if there was no journal.
    pub(super) fn take_recovered(&mut self) -> Vec<Contents> {
        std::mem::take(self.recovered.get_mut())
    }

    #[inline]
    pub(super) fn disk_state(&self) -> DiskState {
        self.disk_state.load()
    }

    /// Whether so much is unwritten that every persistent write must wait for the disk.
    #[inline]
    pub(super) fn lags(&self) -> bool {
        self.journal.backlog() > MAX_BACKLOG
    }

    pub(super) fn append(&self, partition: PartitionId, record: &Record) {
        let before = self.journal.backlog();
        if self.journal.append(partition, record) / BATCH_BYTES > before / BATCH_BYTES {
            self.flush_wanted.notify_one();
        }
    }

    pub(super) fn usage(&self) -> Usage {
        self.usage.lock().clone()
    }

    /// Writes one batch, and tries until that succeeds.
    async fn flush(&self) -> Written {
        let began = self.host.now();
        loop {
            let mut flush = pin!(self.journal.flush());
            let result = match timeout(FAILING_AFTER, &mut flush).await {
                Ok(result) => result,
                Err(_) => {
                    self.set_disk_state(DiskState::Failing, Some("the disk does not answer".into()));
                    flush.await
                }
            };
            match result {
                Ok(written) => return written,
                Err(error) => {
                    let state =
                        if self.host.now() - began < FAILING_AFTER { DiskState::Full } else { DiskState::Failing };
                    self.set_disk_state(state, Some(error.to_string()));
                    sleep(RETRY_AFTER).await;
                }
            }
        }
    }

    fn on_written(&self, &Written { ref shortage, bytes, segments, free, reserve_left, extent, .. }: &Written) {
        let needed = {
            let usage = &mut *self.usage.lock();
            // A journal that has shrunk has just been compacted.
            let garbage = if bytes < usage.bytes { 0 } else { usage.garbage };
            let (flushes, trouble) = (usage.flushes + 1, usage.trouble.take());
            *usage = Usage { bytes, segments, flushes, free, reserve_left, garbage, extent, trouble };
            bytes.saturating_sub(garbage)
        };
        let cramped = || format!("the {} that are free are kept for compaction", ByteSize(free).display().si());
        let trouble = shortage.as_ref().map(io::Error::to_string).or_else(|| (free < needed).then(cramped));
        self.set_disk_state(if trouble.is_some() { DiskState::Full } else { DiskState::Sound }, trouble);
    }

    /// Says how much a compaction has yet to write. All that is appended from now on is taken to add to that.
    pub(super) fn keep_room_for(&self, bytes: u64) {
        let usage = &mut *self.usage.lock();
        usage.garbage = usage.bytes.saturating_sub(bytes);
    }

    fn set_disk_state(&self, state: DiskState, trouble: Option<String>) {
        match (self.disk_state.swap(state), &trouble) {
            (DiskState::Sound, Some(why)) => {
                tracing::error!("persistent writes are refused: {why}");
                self.base_wanted.notify_one();
            }
            (DiskState::Full | DiskState::Failing, None) => tracing::info!("the disk takes writes again"),
            _ => {}
        }
        self.usage.lock().trouble = trouble;
    }

    /// After each batch, `on_saved` is told how many records each partition had in it.
    pub(super) async fn keep_flushing(self: Arc<Self>, cluster: Arc<Cluster>, on_saved: impl Fn(PartitionId, u64)) {
        let mut settings = cluster.watch_settings();
        loop {
            let interval = settings.borrow_and_update().flush_interval;
            let is_asked = tokio::select! {
                biased;
                asked = timeout(interval, self.flush_wanted.notified()) => asked.is_ok(),
                Ok(()) = settings.changed() => true,
            };
            // When idle, an empty batch seals the last one, and shows whether a full disk has room again.
            if self.journal.backlog() > 0 || !is_asked && self.usage.lock().segments > 0 {
                let written = self.flush().await;
                self.on_written(&written);
                for (partition, records) in written.records {
                    on_saved(partition, records);
                }
            }
            self.flushed.notify_waiters();
        }
    }

    /// Tells the control file how far the journal has got, and the cluster how the disk is.
    pub(super) async fn keep_reporting(self: Arc<Self>, cluster: Arc<Cluster>) {
        loop {
            let state = cluster.state();
            let disk = self.disk_state();
            let extent = self.usage().extent;
            let is_news = |session: &SessionId| state.session_of(session.member).is_some_and(|it| it.disk != disk);
            if let Some(session) = cluster.session_in(&state).filter(is_news) {
                let _ = cluster.propose(Command::Disk(session, disk)).await;
            }
            if let Some(extent) = extent.filter(|_| disk == DiskState::Sound) {
                cluster.note_journal(extent).await;
            }
            sleep(REPORT_EVERY).await;
        }
    }

    /// Has batches written, one after another, until `is_done`.
    pub(super) async fn flush_until(&self, is_done: impl Fn() -> bool) {
        loop {
            let flushed = self.flushed.notified();
            if is_done() {
                return;
            }
            if self.journal.backlog() > 0 {
                self.flush_wanted.notify_one();
            }
            flushed.await;
        }
    }

    /// Writes what is left and seals it, once the member's tasks have ended.
    pub(super) async fn finish(&self, cluster: &Arc<Cluster>) -> io::Result<()> {
        let Self { journal, usage, .. } = self;
        let mut is_due = journal.backlog() > 0 || usage.lock().segments > 0;
        while is_due {
            let Written { records, extent, .. } = journal.flush().await?;
            is_due = !records.is_empty() || journal.backlog() > 0;
            if let Some(extent) = extent.filter(|_| !is_due) {
                cluster.note_journal(extent).await;
            }
        }
        Ok(())
    }

    /// `None` if the journal has never been needed.
    pub(super) fn status(&self) -> Option<JournalStatus> {
        let usage = self.usage();
        let mut status = JournalStatus::default();
        status.bytes = usage.bytes;
        status.damaged = self.damaged;
        status.trouble = usage.trouble;
        (usage.segments > 0 || status.trouble.is_some()).then_some(status)
    }
}
