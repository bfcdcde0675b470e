//! What a member that leaves asks of its copies.

use std::sync::atomic::Ordering::Relaxed;

use filbert_protocol::PartitionId;

use super::Partitions;
use crate::{cluster::Copies, persistence::Mode};

impl Copies for Partitions {
    fn chunks_sent(&self) -> u64 {
        self.chunks_sent.load(Relaxed)
    }

    fn has_data(&self, partition: PartitionId) -> bool {
        self.replicas[partition.index()].lock().structures().has_data(|_| true)
    }
}

impl Partitions {
    /// Whether the copy has data that would end with the process.
    pub(crate) fn has_data_only_in_memory(&self, partition: PartitionId) -> bool {
        let replica = self.replicas[partition.index()].lock();
        let policy = replica.contents.trail.policy();
        replica.structures().has_data(|name| self.saving.is_none() || policy.mode_of(name) == Mode::None)
    }
}
