//! What a member that leaves asks of its copies.

use std::sync::atomic::Ordering::Relaxed;

use filbert_core::settings::persistence::{Mode, Policy};
use filbert_protocol::PartitionId;

use super::Partitions;
use crate::control::Copies;

impl Copies for Partitions {
    fn chunks_sent(&self) -> u64 {
        self.chunks_sent.load(Relaxed)
    }

    fn has_data(&self, partition: PartitionId) -> bool {
        self.replicas[partition.index()].lock().structures().has_data(|_| true)
    }
}

impl Partitions {
    /// Whether the copy has data that does not persist.
    pub(crate) fn has_data_outside(&self, partition: PartitionId, policy: &Policy) -> bool {
        self.replicas[partition.index()].lock().structures().has_data(|name| policy.mode_of(name) == Mode::None)
    }
}
