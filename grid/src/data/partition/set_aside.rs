//! Saves the copies whose writes the cluster has gone on without, before they are replaced.
//!
//! A partition goes on without a member's disk if an operator accepts the loss or removes the member. Should that disk
//! return, it has the only copy of some acknowledged writes. They cannot be merged into a partition that has moved on,
//! so the member writes such copies to `set-aside-N.backup` in its data directory. An operator can restore that file
//! into a spare cluster.
//!
//! Until the file is on disk those replicas get no role, so nothing clears or replaces them. A crash between the file
//! and the replacement leaves a second file with the same copies, which is the safe way to err.

use std::{
    collections::BTreeMap,
    io,
    sync::Arc,
    time::{Duration, SystemTime},
};

use filbert_core::{
    backup::{self, Label},
    cluster::{ClusterState, Position},
    replica::contents::Contents,
    structures::{PART_BYTES, Parts, page},
};
use filbert_io::DataDir;
use filbert_protocol::{Data, PartitionId};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::sleep};

use super::replicas::Replicas;
use crate::data::journal::Journal;

/// The file has this name until it is whole and synced.
const DRAFT: &str = "set-aside.new";
/// How often a failed write is tried again, and how often the member looks whether an operator has removed a file.
const RECHECK_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct SetAside {
    /// The copies that have been set aside since the member started.
    saved: Mutex<BTreeMap<PartitionId, Position>>,
    /// The numbers of the files in the data directory.
    files: Mutex<Vec<u64>>,
    /// Why the last attempt to write a file failed.
    trouble: Mutex<Option<String>>,
    /// Notified when a replica is kept from its role.
    pub(super) wanted: Notify,
    /// Notified when such replicas may have their roles.
    pub(super) done: Notify,
}

/// One partition's copy, on its way to the file.
struct Export {
    partition: PartitionId,
    parts: Parts,
}

impl SetAside {
    /// Whether this copy must be set aside before anything may change it.
    pub(super) fn is_due(&self, state: &ClusterState, partition: PartitionId, contents: &Contents) -> bool {
        state.has_given_up(partition, contents.position)
            && self.saved.lock().get(&partition) != Some(&contents.position)
            && contents.has_persistent_data()
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::from_iter(self.files.lock().iter().map(|&number| advice(number)));
        warnings.extend(self.trouble.lock().clone());
        warnings
    }

    pub(super) async fn keep_saving(self: Arc<Self>, replicas: Arc<Replicas>) {
        let Some(persistence) = &replicas.persistence else { return };
        let mut is_wanted = false;
        loop {
            if is_wanted {
                let trouble = self.save(&replicas, &persistence.journal).await.err().map(|error| {
                    format!(
                        "this member has writes that the cluster went on without, and cannot set them aside: {error}; \
                         it keeps those copies as they are until it can"
                    )
                });
                is_wanted = trouble.is_some();
                if let (None, Some(trouble)) = (std::mem::replace(&mut *self.trouble.lock(), trouble.clone()), trouble)
                {
                    tracing::error!("{trouble}");
                }
            }
            let listed = persistence.journal.in_directory(file_numbers).await;
            let must_recheck = is_wanted || !listed.as_ref().is_ok_and(Vec::is_empty);
            if let Ok(numbers) = listed {
                *self.files.lock() = numbers;
            }
            tokio::select! {
                biased;
                () = self.wanted.notified(), if !is_wanted => is_wanted = true,
                () = sleep(RECHECK_EVERY), if must_recheck => {}
            }
        }
    }

    /// Writes every copy that is due to one new file.
    async fn save(&self, replicas: &Replicas, journal: &Journal) -> io::Result<()> {
        let state = replicas.cluster.state();
        let read = SystemTime::UNIX_EPOCH + replicas.host.wall();
        let mut positions = Vec::new();
        let mut exports = Vec::new();
        let mut estimate = 0;
        for (partition, replica) in replicas.each() {
            if self.is_due(&state, partition, &replica.contents) {
                positions.push((partition, replica.contents.position));
                exports.push(Export { partition, parts: Parts::of(replica.contents.backup(replicas.host.now())) });
                estimate += replica.contents.stored_size() as u64;
            }
        }
        if exports.is_empty() {
            return Ok(());
        }
        // Without their schemas, Compact values could not be read in the spare cluster.
        let definitions = replicas.cluster.definitions.export().await.map_err(io::Error::other)?;
        let job = move |directory: &dyn DataDir| {
            let number = file_numbers(directory)?.last().map_or(1, |last| last.saturating_add(1));
            write_draft(directory, estimate, exports, &definitions, read)
                .and_then(|()| directory.rename(DRAFT, &file_name(number)))
                // What was written may take the last room on the disk, which the control log needs.
                .inspect_err(|_| _ = directory.remove(DRAFT))?;
            Ok(number)
        };
        let number = journal.in_directory(job).await?;
        tracing::error!(partitions = positions.len(), "{}", advice(number));
        self.saved.lock().extend(positions);
        self.done.notify_one();
        Ok(())
    }
}

fn write_draft(
    directory: &dyn DataDir,
    estimate: u64,
    exports: Vec<Export>,
    definitions: &[Data],
    read: SystemTime,
) -> io::Result<()> {
    let file = directory.file(DRAFT)?;
    // A disk that lacks the room is found at once, and not by filling it at every attempt.
    file.resize(estimate)?;
    let header = backup::header();
    file.write(0, &header)?;
    let mut length = header.len() as u64;
    let mut add = |label: Label, page: &[u8]| {
        let frame = backup::frame(&label, page, length)?;
        file.write(length, &frame)?;
        length += frame.len() as u64;
        io::Result::Ok(())
    };
    add(Label::Partial, &[])?;
    for Export { partition, mut parts } in exports {
        for part in std::iter::repeat_with(|| parts.next(PART_BYTES)).take_while(|part| !part.is_empty()) {
            add(Label::Partition { number: partition, read }, page::encode(part).as_bytes())?;
        }
    }
    definitions.iter().try_for_each(|page| add(Label::Definition, page.as_bytes()))?;
    add(Label::End, &[])?;
    file.resize(length)?;
    file.sync()
}

fn file_name(number: u64) -> String {
    format!("set-aside-{number}.backup")
}

/// The numbers of the files that are there, in order.
fn file_numbers(directory: &dyn DataDir) -> io::Result<Vec<u64>> {
    let number = |name: &String| name.strip_prefix("set-aside-")?.strip_suffix(".backup")?.parse::<u64>().ok();
    let mut numbers = Vec::from_iter(directory.list()?.iter().filter_map(number));
    numbers.sort_unstable();
    Ok(numbers)
}

fn advice(number: u64) -> String {
    format!(
        "{} in this member's data directory has writes that the cluster went on without; \
         `filbert restore` it into an empty cluster to read them, and then remove it",
        file_name(number)
    )
}
