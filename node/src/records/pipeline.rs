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

use super::{Input, Reading, Record, Versioning, input::Findings};
use crate::ui::output::{Output, counted, progress_in};

const BATCH_RECORDS: usize = 1000;
const BATCH_BYTES: usize = 900 << 10;
/// Enough for the member's disk to commit one batch while the next ones travel.
const IN_FLIGHT: usize = 4;

/// What has been acknowledged.
#[derive(Default, Serialize)]
pub(crate) struct Stored {
    pub(crate) imported: u64,
    /// Those with a version that the catalog had gone past.
    pub(crate) outdated: u64,
    /// Those among the imported that the catalog had already, and left alone.
    pub(crate) unchanged: u64,
    /// The weakest that a catalog gave.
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
    flights: VecDeque<Flight>,
    stored: Stored,
    bar: ProgressBar,
}

struct Flight {
    ids: HashSet<String>,
    landing: JoinHandle<Result<Stored>>,
}

/// A whole `import` command.
pub(crate) async fn import<F>(
    reading: Reading,
    versioning: Versioning,
    put: impl FnMut(Vec<Record>) -> F,
    output: Output,
) -> Result<()>
where
    F: Future<Output = Result<Stored>> + Send + 'static,
{
    let input = spawn_blocking(|| Input::open(reading, versioning)).await??;
    let (findings, stored) = (&input.findings, store(input.records()?, input.findings.records, put).await?);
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
    let reading = spawn_blocking(move || read_ahead(records, &sender));
    let mut pipeline =
        Pipeline { flights: VecDeque::new(), stored: Stored::default(), bar: progress_in(Some(total), "records") };
    let run = async {
        while let Some(batch) = batches.recv().await {
            let ids: HashSet<_> = batch.iter().map(|record| record.id.clone()).collect();
            let overlapping = pipeline.flights.iter().rposition(|flight| !flight.ids.is_disjoint(&ids));
            pipeline
                .land(overlapping.map_or(usize::from(pipeline.flights.len() == IN_FLIGHT), |last| last + 1))
                .await?;
            pipeline.flights.push_back(Flight { ids, landing: tokio::spawn(put(batch)) });
        }
        pipeline.land(pipeline.flights.len()).await?;
        reading.await?
    };
    run.await.with_context(|| {
        let (done, total) = (indicatif::HumanCount(pipeline.bar.position()), counted(total, "record"));
        format!("stored the first {done} of {total} and perhaps more, and it is safe to import again")
    })?;
    Ok(pipeline.stored)
}

fn read_ahead(records: impl Iterator<Item = Result<Record>>, batches: &mpsc::Sender<Vec<Record>>) -> Result<()> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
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
    async fn land(&mut self, batches: usize) -> Result<()> {
        for flight in self.flights.drain(..batches) {
            let Stored { imported, outdated, unchanged, receipt } = flight.landing.await??;
            self.stored.receipt = self.stored.receipt.into_iter().chain(receipt).min();
            self.stored.imported += imported;
            self.stored.outdated += outdated;
            self.stored.unchanged += unchanged;
            self.bar.inc(imported + outdated);
        }
        Ok(())
    }
}
