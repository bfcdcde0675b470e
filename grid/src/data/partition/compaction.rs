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
use tokio::time::{sleep, timeout};

use super::{persistence::Persistence, replicas::Replicas};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// How often it looks while the disk is short of room.
const HURRY: Duration = Duration::from_millis(200);
/// How much a compaction adds to each batch, so that it delays a write by little. Under heavy load it adds
/// as much as the writes do, or it might never end.
const BATCH_SHARE: usize = 2 << 20;
/// About what the base of an empty partition takes, with its share of a batch.
const EMPTY_BASE: u64 = 64;

#[derive(Clone, Copy, Default)]
struct Sizes {
    journal: u64,
    /// An estimate of the data that is still needed. It leaves some out.
    live: u64,
}

impl Sizes {
    /// What a compaction would keep. What the `last` one kept shows how far the estimate is off, unless much has gone since.
    fn needed(self, last: Self) -> u64 {
        let left_out = if self.live < last.live / 2 { 0 } else { last.journal.saturating_sub(last.live) };
        self.journal.min(self.live + left_out)
    }

    /// With little `free`, it pays to compact sooner, while there is room for the writes that come meanwhile.
    fn call_for_compaction(self, last: Self, slack: u64, free: u64) -> bool {
        let needed = self.needed(last);
        let garbage = self.journal - needed;
        garbage > needed.saturating_add(slack)
            || free / 2 < needed.saturating_add(slack) && garbage > (needed + slack) / 8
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
    let mut is_short = false;
    loop {
        let _ = timeout(if is_short { HURRY } else { LOOK_EVERY }, persistence.base_wanted.notified()).await;
        compactor.record_wanted_bases().await;
        let usage = persistence.usage();
        is_short = usage.segments > 0 && usage.free / 2 < usage.bytes.saturating_add(persistence.slack);
        if usage.segments < 2 && usage.bytes <= persistence.slack && !is_short {
            continue;
        }
        let sizes = Sizes { journal: usage.bytes, live: compactor.live_bytes(0).await };
        let needed = sizes.needed(last);
        persistence.keep_room_for(needed);
        // A second segment is what an unfinished compaction leaves.
        if (usage.segments > 1 || sizes.call_for_compaction(last, persistence.slack, usage.free))
            && compactor.has_room_for(needed)
        {
            match compactor.compact(needed).await {
                Ok(()) => last = Sizes { journal: compactor.kept, ..sizes },
                Err(error) => tracing::warn!(%error, "cannot compact the journal"),
            }
        }
    }
}

impl Compactor<'_> {
    /// Of the partitions from this one on.
    async fn live_bytes(&self, first: usize) -> u64 {
        let mut slice = TimeSlice::begin(&self.replicas.host);
        let mut bytes = 0;
        for partition in PartitionId::all().skip(first) {
            bytes += self.stored_size(partition);
            slice.end_if_long().await;
        }
        bytes
    }

    fn stored_size(&self, partition: PartitionId) -> u64 {
        self.replicas.lock(partition).contents.stored_size() as u64 + EMPTY_BASE
    }

    /// On a full disk it may use half of what is left of the reserve. The rest is for removals.
    fn has_room_for(&self, bytes: u64) -> bool {
        let usage = self.persistence.usage();
        match self.persistence.disk_state() {
            DiskState::Sound => true,
            DiskState::Full => {
                bytes + self.persistence.journal.backlog() as u64 <= usage.free.saturating_add(usage.reserve_left / 2)
            }
            DiskState::Failing => false,
        }
    }

    /// Records the copies that the journal has fallen behind. Writes may be waiting for these.
    async fn record_wanted_bases(&mut self) {
        for partition in PartitionId::all() {
            while self.replicas.lock(partition).contents.wants_base()
                && self.has_room_for(self.stored_size(partition))
                && !self.record_base(partition).await
            {}
        }
    }

    async fn compact(&mut self, needed: u64) -> io::Result<()> {
        let Persistence { journal, base_wanted, .. } = self.persistence;
        journal.roll().await?;
        self.kept = 0;
        for partition in PartitionId::all() {
            let mut rest = needed.saturating_sub(self.kept);
            self.persistence.keep_room_for(rest);
            while !(self.has_room_for(rest) && self.record_base(partition).await) {
                // Something else has taken the room. It goes on once that, or enough data, has been removed.
                sleep(HURRY).await;
                self.record_wanted_bases().await;
                rest = self.live_bytes(partition.index()).await;
            }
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

    /// `false` if the copy was replaced meanwhile, or the room ran out. The base must then be begun again.
    async fn record_base(&mut self, partition: PartitionId) -> bool {
        let Self { replicas, persistence, .. } = *self;
        let mut slice = TimeSlice::begin(&replicas.host);
        let (base, effects) =
            replicas.drive(partition, |replica, conditions, out| replica.contents.begin_base(conditions, out));
        let mut effects = Parts::of(effects);
        loop {
            let part = effects.next(PART_BYTES);
            let is_last = effects.have_ended();
            let bytes = EMPTY_BASE as usize + part.iter().map(Effect::stored_size).sum::<usize>();
            let goes_on = self.has_room_for(bytes as u64)
                && replicas.drive(partition, |replica, _, out| replica.contents.extend_base(base, part, is_last, out));
            if !goes_on {
                return false;
            }
            self.in_batch += bytes;
            self.kept += bytes as u64;
            if self.in_batch > BATCH_SHARE.max(persistence.journal.backlog() / 2) {
                self.wait_for_batches(1).await;
            }
            slice.end_if_long().await;
            if is_last {
                return true;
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
        let is_due = |now: Sizes, last| now.call_for_compaction(last, 10, u64::MAX);
        assert!(is_due(sizes(211, 100), Sizes::default()));
        assert!(!is_due(sizes(210, 100), Sizes::default()));
        assert!(!is_due(sizes(900, 100), sizes(800, 100)));
        assert!(is_due(sizes(900, 5), sizes(800, 100)));
    }

    #[test]
    fn a_disk_that_is_short_of_room_is_compacted_sooner_but_not_for_nothing() {
        let is_due = |journal, free| Sizes { journal, live: 100 }.call_for_compaction(Sizes::default(), 10, free);
        assert_eq!([is_due(150, 300), is_due(150, 200), is_due(105, 100)], [false, true, false]);
    }
}
