//! Stores a stream of records in bounded memory.
//!
//! A thread reads batches ahead, and a few are in flight at once. A member may apply those in any
//! order, so a batch waits for every earlier one with which it shares an id.

use std::collections::{HashSet, VecDeque};

use anyhow::{Context, Result};
use filbert::Receipt;
use indicatif::ProgressBar;
use serde::Serialize;
use tokio::{
    sync::mpsc,
    task::{JoinHandle, spawn_blocking},
};

use super::{Input, InputFlags, Record, VersionFlags, input::Findings};
use crate::ui::output::{Output, counted, progress_bar};

const BATCH_RECORDS: usize = 1000;
const BATCH_BYTES: usize = 900 << 10;
/// Enough for the member's disk to commit one batch while the next ones travel.
const IN_FLIGHT: usize = 4;

/// What has been acknowledged.
#[derive(Default, Serialize)]
pub(crate) struct Stored {
    pub(crate) imported: u64,
    /// The records that were left out because the catalog has a higher version.
    pub(crate) outdated: u64,
    /// The imported records that the catalog already had.
    pub(crate) unchanged: u64,
    /// The weakest receipt of any batch. A map gives none.
    pub(crate) receipt: Option<Receipt>,
}

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    stored: &'a Stored,
    #[serde(flatten)]
    findings: &'a Findings,
}

struct Pipeline {
    /// The oldest first.
    pending: VecDeque<PendingBatch>,
    stored: Stored,
    bar: ProgressBar,
}

struct PendingBatch {
    ids: HashSet<String>,
    task: JoinHandle<Result<Stored>>,
}

/// Runs an `import` command: checks the input, stores it through `put`, and prints the report.
pub(crate) async fn import<F>(
    input_flags: InputFlags,
    version_flags: VersionFlags,
    put: impl FnMut(Vec<Record>) -> F,
    output: Output,
) -> Result<()>
where
    F: Future<Output = Result<Stored>> + Send + 'static,
{
    let input = spawn_blocking(|| Input::open(input_flags, version_flags)).await??;
    let findings = &input.findings;
    let stored = store(input.records()?, input.findings.records, put).await?;
    input.warn_of_findings();
    let mut text = format!("imported {}", counted(stored.imported, "record"));
    text.extend(stored.receipt.map(|receipt| format!(" ({receipt})")));
    text.extend((findings.records == 0).then_some(" (the input is empty)"));
    let notes = [
        (stored.unchanged, format!("{} unchanged", indicatif::HumanCount(stored.unchanged))),
        (findings.duplicates, format!("{} repeated an id", counted(findings.duplicates, "row"))),
        (findings.skipped, format!("left out {}", counted(findings.skipped, "bad row"))),
        (findings.unversioned, format!("{} had no version", counted(findings.unversioned, "row"))),
        (stored.outdated, format!("left out {} that the catalog has gone past", counted(stored.outdated, "record"))),
    ];
    text.extend(notes.into_iter().filter(|(count, _)| *count > 0).map(|(_, note)| format!("; {note}")));
    output.result(&Report { stored: &stored, findings }, text)
}

/// Gives `put` the records in order, up to the first error.
pub(crate) async fn store<F>(
    records: impl Iterator<Item = Result<Record>> + Send + 'static,
    total: u64,
    mut put: impl FnMut(Vec<Record>) -> F,
) -> Result<Stored>
where
    F: Future<Output = Result<Stored>> + Send + 'static,
{
    let (sender, mut batches) = mpsc::channel(1);
    let reader = spawn_blocking(move || read_ahead(records, &sender));
    let mut pipeline =
        Pipeline { pending: VecDeque::new(), stored: Stored::default(), bar: progress_bar(Some(total), "records") };
    let run = async {
        while let Some(batch) = batches.recv().await {
            let ids: HashSet<_> = batch.iter().map(|record| record.id.clone()).collect();
            let overlapping = pipeline.pending.iter().rposition(|pending| !pending.ids.is_disjoint(&ids));
            pipeline
                .await_oldest(overlapping.map_or(usize::from(pipeline.pending.len() == IN_FLIGHT), |last| last + 1))
                .await?;
            pipeline.pending.push_back(PendingBatch { ids, task: tokio::spawn(put(batch)) });
        }
        pipeline.await_oldest(pipeline.pending.len()).await?;
        reader.await?
    };
    run.await.with_context(|| {
        let done = indicatif::HumanCount(pipeline.bar.position());
        let total = counted(total, "record");
        format!("stored the first {done} of {total} and perhaps more, and it is safe to import again")
    })?;
    Ok(pipeline.stored)
}

fn read_ahead(records: impl Iterator<Item = Result<Record>>, batches: &mpsc::Sender<Vec<Record>>) -> Result<()> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    for record in records {
        let Record { id, json, .. } = batch.push_mut(record?);
        bytes += id.len() + json.get().len();
        if batch.len() == BATCH_RECORDS || bytes >= BATCH_BYTES {
            batches.blocking_send(std::mem::take(&mut batch))?;
            bytes = 0;
        }
    }
    if batch.is_empty() { Ok(()) } else { Ok(batches.blocking_send(batch)?) }
}

impl Pipeline {
    /// Waits for this many of the oldest batches.
    async fn await_oldest(&mut self, batches: usize) -> Result<()> {
        for pending in self.pending.drain(..batches) {
            let Stored { imported, outdated, unchanged, receipt } = pending.task.await??;
            self.stored.receipt = self.stored.receipt.into_iter().chain(receipt).min();
            self.stored.imported += imported;
            self.stored.outdated += outdated;
            self.stored.unchanged += unchanged;
            self.bar.inc(imported + outdated);
        }
        Ok(())
    }
}
