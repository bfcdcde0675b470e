//! Samples the memory that the partitions do not count, and tells operators of members whose memory is full.

use std::{collections::BTreeSet, mem::replace, sync::Arc, time::Duration};

use bytesize::ByteSize;
use filbert_core::memory::{Memory, Pressure};
use filbert_io::{Budget, memory_resident};
use filbert_protocol::MemoryStatus;
use tokio::time::sleep;

use super::{maintenance::TICK, replicas::Replicas};

/// The pressure is sampled, so that the writes which change it have nobody to notify.
const SAMPLE_EVERY: Duration = Duration::from_secs(1);
const REMIND_EVERY: Duration = Duration::from_secs(60);
/// After the process has grown or shrunk by this much between samples, or the data has changed, they are taken more often.
const NOTABLE_CHANGE: usize = 256 << 10;
/// How many are then taken at that pace. Writers pause, and a fast one adds 50 MB in one slow tick.
const QUICK_SAMPLES: u32 = 200;
const CONSEQUENCE: &str = "it takes no new copies, and writes to its partitions must evict or are refused";

/// What a member has in memory outside its partitions.
pub(crate) struct OtherMemory {
    /// Its limit is kept at what `memory.max` leaves for it.
    pub(crate) catalogs: Arc<Budget>,
    /// Whether all of the process's memory is the member's.
    pub(crate) owns_process: bool,
}

pub(super) async fn keep_sampling(replicas: Arc<Replicas>, OtherMemory { catalogs, owns_process }: OtherMemory) {
    let Replicas { host, memory, .. } = &*replicas;
    let (mut last, mut last_data, mut quick_samples) = (0, (0, 0), 0);
    loop {
        host.tick(if quick_samples > 0 { TICK / 10 } else { TICK }).await;
        let resident = (owns_process && memory.wants_resident_size(last)).then(memory_resident).flatten();
        let resident = resident.and_then(|bytes| usize::try_from(bytes).ok());
        let MemoryStatus { stored, evicted, .. } = memory.status();
        let is_written = replace(&mut last_data, (stored, evicted)) != (stored, evicted);
        let is_changing =
            resident.is_some_and(|now| now.abs_diff(replace(&mut last, now)) > NOTABLE_CHANGE || is_written);
        quick_samples = if is_changing { QUICK_SAMPLES } else { quick_samples.saturating_sub(1) };
        let in_catalogs = catalogs.used();
        memory.note_sample(in_catalogs, resident);
        catalogs.set_limit(in_catalogs.saturating_add(memory.free()));
    }
}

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
    let [stored, max] = [status.stored + status.overhead, status.max?].map(|bytes| ByteSize(bytes).display().si());
    let is_full = memory.pressure() == Pressure::Full;
    is_full.then(|| format!("this member uses {stored}, and its `memory.max` is {max}: {CONSEQUENCE}"))
}
