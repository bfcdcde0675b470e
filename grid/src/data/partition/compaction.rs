//! Records copies afresh: one that the journal has fallen behind, and all of them once the journal is mostly garbage.
//!
//! A compaction begins a new segment, records a base of every partition in it, and then removes the older segments.
//! Writes go on meanwhile and share its batches, so it adds only a little to each batch.

use std::{io, sync::Arc, time::Duration};

use filbert_core::{
    cluster::DiskState,
    structures::{Effect, PART_BYTES, Parts},
};
use filbert_io::TimeSlice;
use filbert_protocol::PartitionId;
use futures_util::FutureExt;
use tokio::time::timeout;

use super::{persistence::Persistence, replicas::Replicas};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// How much a compaction adds to each batch, so that it delays a write by little. Under heavy load it adds
/// as much as the writes do, or it might never end.
const BATCH_SHARE: usize = 2 << 20;

#[derive(Clone, Copy, Default)]
struct Sizes {
    journal: u64,
    /// An estimate of the data that is still needed. It leaves much out.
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
    replicas: &'a Replicas,
    persistence: &'a Persistence,
    /// The bytes that it has added to the next batch.
    in_batch: usize,
    /// The bytes that it has recorded since this compaction began.
    kept: u64,
}

pub(super) async fn keep_compacting(replicas: Arc<Replicas>, persistence: Arc<Persistence>) {
    let mut compactor = Compactor { replicas: &replicas, persistence: &persistence, in_batch: 0, kept: 0 };
    let mut last = Sizes::default();
    loop {
        let _ = timeout(LOOK_EVERY, persistence.base_wanted.notified()).await;
        compactor.record_wanted_bases().await;
        let usage = persistence.usage();
        if usage.segments < 2 && usage.bytes <= persistence.slack || persistence.disk_state() != DiskState::Sound {
            continue;
        }
        let sizes = Sizes { journal: usage.bytes, live: compactor.live_bytes().await };
        // A second segment is what an unfinished compaction leaves.
        if usage.segments > 1 || sizes.call_for_compaction(last, persistence.slack) {
            match compactor.compact().await {
                Ok(()) => last = Sizes { journal: compactor.kept, ..sizes },
                Err(error) => tracing::warn!(%error, "cannot compact the journal"),
            }
        }
    }
}

impl Compactor<'_> {
    async fn live_bytes(&self) -> u64 {
        let mut slice = TimeSlice::begin(&self.replicas.host);
        let mut bytes = 0;
        for partition in PartitionId::all() {
            bytes += self.replicas.lock(partition).contents.stored_size() as u64;
            slice.end_if_long().await;
        }
        bytes
    }

    /// Records the copies that the journal has fallen behind. Writes may be waiting for these.
    async fn record_wanted_bases(&mut self) {
        for partition in PartitionId::all() {
            if self.replicas.lock(partition).contents.wants_base() {
                self.record_base(partition).await;
            }
        }
    }

    async fn compact(&mut self) -> io::Result<()> {
        let Persistence { journal, base_wanted, .. } = self.persistence;
        journal.roll().await?;
        self.kept = 0;
        for partition in PartitionId::all() {
            self.record_base(partition).await;
            if base_wanted.notified().now_or_never().is_some() {
                self.record_wanted_bases().await;
            }
        }
        // The first of these may have been under way before the last base was recorded.
        self.wait_for_batches(2).await;
        journal.remove_older().await?;
        self.wait_for_batches(1).await;
        Ok(())
    }

    /// A base is begun again if the copy is replaced meanwhile.
    async fn record_base(&mut self, partition: PartitionId) {
        let Self { replicas, persistence, .. } = *self;
        let mut slice = TimeSlice::begin(&replicas.host);
        loop {
            let (base, effects) =
                replicas.drive(partition, |replica, conditions, out| replica.contents.begin_base(conditions, out));
            let mut effects = Parts::of(effects);
            loop {
                persistence.flush_until(|| persistence.disk_state() == DiskState::Sound).await;
                let part = effects.next(PART_BYTES);
                let is_last = effects.have_ended();
                let bytes = size_of::<Effect>() + part.iter().map(Effect::size).sum::<usize>();
                let goes_on =
                    replicas.drive(partition, |replica, _, out| replica.contents.extend_base(base, part, is_last, out));
                self.in_batch += bytes;
                self.kept += bytes as u64;
                if self.in_batch > BATCH_SHARE.max(persistence.journal.backlog() / 2) {
                    self.wait_for_batches(1).await;
                }
                slice.end_if_long().await;
                match goes_on {
                    true if is_last => return,
                    true => {}
                    false => break,
                }
            }
        }
    }

    async fn wait_for_batches(&mut self, count: u64) {
        let enough = self.persistence.usage().flushes + count;
        self.persistence.flush_until(|| self.persistence.usage().flushes >= enough).await;
        self.in_batch = 0;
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
