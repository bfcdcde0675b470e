//! Tells operators of members whose memory is full: in the status, and in this member's log.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use bytesize::ByteSize;
use filbert_core::memory::{Memory, Pressure};
use tokio::time::sleep;

use super::replicas::Replicas;

/// The pressure is sampled, so that the writes which change it have nobody to notify.
const SAMPLE_EVERY: Duration = Duration::from_secs(1);
const REMIND_EVERY: Duration = Duration::from_secs(60);
const CONSEQUENCE: &str = "it takes no new copies, and writes to its partitions must evict or are refused";

/// A warning if this member is full, and one for each full member that follows it.
pub(super) fn warnings(replicas: &Replicas) -> impl Iterator<Item = String> {
    let mut others = BTreeSet::new();
    replicas.each().for_each(|(_, replica)| others.extend(replica.full_followers()));
    let others = others.into_iter().map(|member| format!("member {member} is at its `memory.max`: {CONSEQUENCE}"));
    own_warning(&replicas.memory).into_iter().chain(others)
}

pub(super) async fn keep_warning(replicas: Arc<Replicas>) {
    loop {
        let warning = own_warning(&replicas.memory).inspect(|warning| tracing::warn!("{warning}"));
        sleep(if warning.is_some() { REMIND_EVERY } else { SAMPLE_EVERY }).await;
    }
}

fn own_warning(memory: &Memory) -> Option<String> {
    let status = memory.status();
    let [stored, max] = [status.stored, status.max?].map(|bytes| ByteSize(bytes).display().si());
    let is_full = memory.pressure() == Pressure::Full;
    is_full.then(|| format!("this member stores {stored}, and its `memory.max` is {max}: {CONSEQUENCE}"))
}
