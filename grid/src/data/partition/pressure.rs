//! Tells operators of members that have no room.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bytesize::ByteSize;
use filbert_core::memory::Pressure;
use tokio::time::sleep;

use super::Partitions;

const LOOK_EVERY: Duration = Duration::from_secs(1);
const REMIND_EVERY: Duration = Duration::from_secs(60);
const CONSEQUENCE: &str = "it takes no new copies, and writes to its partitions must evict or are refused";

impl Partitions {
    pub(crate) fn memory_warnings(&self) -> impl Iterator<Item = String> {
        let full_followers = |replica: &parking_lot::Mutex<filbert_core::replica::Replica>| {
            Vec::from_iter(replica.lock().full_followers())
        };
        let others = BTreeSet::from_iter(self.replicas.iter().flat_map(full_followers));
        let others = others.into_iter().map(|member| format!("member {member} is at its `memory.max`: {CONSEQUENCE}"));
        self.own_warning().into_iter().chain(others)
    }

    pub(super) async fn announce_pressure(self: Arc<Self>) {
        loop {
            let warning = self.own_warning().inspect(|warning| tracing::warn!("{warning}"));
            sleep(if warning.is_some() { REMIND_EVERY } else { LOOK_EVERY }).await;
        }
    }

    fn own_warning(&self) -> Option<String> {
        let status = self.memory.status();
        let [stored, max] = [status.stored, status.max?].map(|bytes| ByteSize(bytes).display().si());
        let is_full = self.memory.pressure() == Pressure::Full;
        is_full.then(|| format!("this member stores {stored}, and its `memory.max` is {max}: {CONSEQUENCE}"))
    }
}
