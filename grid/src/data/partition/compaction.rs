//! Records copies afresh: one that the journal has fallen behind, and all of them once it is mostly garbage.

use std::{io, sync::Arc, time::Duration};

use filbert_core::{
    cluster::DiskState,
    structures::{Effect, PART_BYTES, Parts},
};
use filbert_io::TimeSlice;
use filbert_protocol::PartitionId;
use futures_util::FutureExt;
use tokio::time::timeout;

use super::{Partitions, saving::Saving};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// How much a compaction adds to each batch, so that it delays a write by little. Under heavy load it adds
/// as much as the writes do, or it might never end.
const BATCH_SHARE: usize = 2 << 20;

/// The journal's size, and that of the data in it. The second is an estimate, and leaves much out.
#[derive(Clone, Copy, Default)]
struct Sizes {
    journal: u64,
    live: u64,
}

impl Sizes {
    /// What the `last` compaction kept shows how far the estimate is off, unless much has gone since.
    fn call_for_compaction(self, last: Self, slack: u64) -> bool {
        let needed = if self.live < last.live / 2 { self.live } else { self.live.max(last.journal) };
        self.journal > needed.saturating_mul(2).saturating_add(slack)
    }
}

struct Compactor<'a> {
    partitions: &'a Partitions,
    saving: &'a Saving,
    /// What it has added to the next batch.
    added: usize,
    /// And to this compaction.
    kept: u64,
}

impl Partitions {
    pub(super) async fn keep_compacting(self: Arc<Self>) {
        let Some(saving) = &self.saving else { return };
        let (mut compactor, mut last) = (Compactor { partitions: &self, saving, added: 0, kept: 0 }, Sizes::default());
        loop {
            let _ = timeout(LOOK_EVERY, saving.base_wanted.notified()).await;
            compactor.catch_up().await;
            let usage = saving.usage.lock().clone();
            if usage.segments < 2 && usage.bytes <= saving.slack || saving.state.load() != DiskState::Sound {
                continue;
            }
            let sizes = Sizes { journal: usage.bytes, live: compactor.live_bytes().await };
            if usage.segments > 1 || sizes.call_for_compaction(last, saving.slack) {
                match compactor.compact().await {
                    Ok(()) => last = Sizes { journal: compactor.kept, ..sizes },
                    Err(error) => tracing::warn!(%error, "cannot compact the journal"),
                }
            }
        }
    }
}

impl Compactor<'_> {
    async fn live_bytes(&self) -> u64 {
        let (mut turn, mut bytes) = (TimeSlice::begin(&self.partitions.host), 0);
        for replica in &self.partitions.replicas {
            bytes += replica.lock().contents.stored_size() as u64;
            turn.end_if_long().await;
        }
        bytes
    }

    /// Writes may be waiting for these.
    async fn catch_up(&mut self) {
        for partition in PartitionId::all() {
            if self.partitions.replicas[partition.index()].lock().contents.wants_base() {
                self.record(partition).await;
            }
        }
    }

    async fn compact(&mut self) -> io::Result<()> {
        let Saving { journal, base_wanted, .. } = self.saving;
        journal.roll().await?;
        self.kept = 0;
        for partition in PartitionId::all() {
            self.record(partition).await;
            if base_wanted.notified().now_or_never().is_some() {
                self.catch_up().await;
            }
        }
        // One batch may have been under way already.
        self.wait_for_batches(2).await;
        journal.remove_older().await?;
        self.wait_for_batches(1).await;
        Ok(())
    }

    /// A base is begun again if the copy is replaced meanwhile.
    async fn record(&mut self, partition: PartitionId) {
        let (partitions, mut turn) = (self.partitions, TimeSlice::begin(&self.partitions.host));
        loop {
            let ((base, at), effects) =
                partitions.drive(partition, |replica, conditions, out| replica.contents.begin_base(conditions, out));
            let mut effects = Parts::of(effects);
            loop {
                partitions.flush_until(|| self.saving.state.load() == DiskState::Sound).await;
                let (part, is_last) = (effects.next(PART_BYTES), effects.have_ended());
                let bytes = size_of::<Effect>() + part.iter().map(Effect::size).sum::<usize>();
                let goes_on = partitions
                    .drive(partition, |replica, _, out| replica.contents.extend_base((base, at), (part, is_last), out));
                (self.added, self.kept) = (self.added + bytes, self.kept + bytes as u64);
                if self.added > BATCH_SHARE.max(self.saving.journal.backlog() / 2) {
                    self.wait_for_batches(1).await;
                }
                turn.end_if_long().await;
                match goes_on {
                    true if is_last => return,
                    true => {}
                    false => break,
                }
            }
        }
    }

    async fn wait_for_batches(&mut self, count: u64) {
        let flushes = || self.saving.usage.lock().flushes;
        let enough = flushes() + count;
        self.partitions.flush_until(|| flushes() >= enough).await;
        self.added = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_poor_estimate_causes_no_loop_and_does_not_keep_what_has_gone() {
        let sizes = |journal, live| Sizes { journal, live };
        assert!(sizes(211, 100).call_for_compaction(Sizes::default(), 10));
        assert!(!sizes(210, 100).call_for_compaction(Sizes::default(), 10));
        assert!(!sizes(900, 100).call_for_compaction(sizes(800, 100), 10));
        assert!(sizes(900, 5).call_for_compaction(sizes(800, 100), 10));
    }
}
