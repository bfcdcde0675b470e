//! Stores a stream of records in bounded memory.
//!
//! A thread reads batches ahead, and a few are in flight at once. A member may apply those in any
//! order, so a batch waits for every earlier one with which it shares an id.

use std::{
    collections::{HashSet, VecDeque},
    path::Path,
};

use anyhow::{Result, anyhow};
use filbert::{Catalog, Receipt};
use indicatif::ProgressBar;
use serde_json::json;
use tokio::{
    sync::mpsc,
    task::{JoinHandle, spawn_blocking},
};

use super::{
    Entry, Json,
    lines::{Fields, Line, Lines},
};
use crate::output::{Output, counted, progress};

const BATCH_RECORDS: usize = 1000;
const BATCH_BYTES: usize = 900 << 10;
/// Enough for the member's disk to commit one batch while the next ones travel.
const IN_FLIGHT: usize = 4;

pub(super) async fn run(catalog: &Catalog<Json>, file: &Path, fields: Fields, output: Output) -> Result<()> {
    let (lines, total) = open_checked(file, fields).await.map_err(|error| anyhow!("{error:#}; nothing was stored"))?;
    let Tally { read, outdated, receipt } = store(catalog, lines, total, |_| {}).await?;
    let (imported, receipt) = (read - outdated, (read > outdated).then_some(receipt));
    let mut text = format!("imported {}", counted(imported, "record"));
    text.extend(receipt.map(|receipt| format!(" ({receipt})")));
    text.extend((read == 0).then_some(" (the input is empty)"));
    text.extend(
        (outdated > 0).then(|| format!("; left out {} that the catalog has gone past", counted(outdated, "record"))),
    );
    output.result(&json!({ "imported": imported, "outdated": outdated, "receipt": receipt }), text)
}

/// The input, and how many records it has if it can be read twice. Those are then all well formed.
pub(crate) async fn open_checked(
    file: &Path,
    fields: Fields,
) -> Result<(impl Iterator<Item = Result<Line>> + Send + use<>, Option<u64>)> {
    let file = file.to_owned();
    spawn_blocking(move || {
        let mut lines = Lines::open(&file, fields)?;
        let total = lines.check()?;
        Ok((lines, total))
    })
    .await?
}

/// What has been acknowledged.
pub(crate) struct Tally {
    read: u64,
    /// Those of them with a version that the catalog had gone past.
    outdated: u64,
    /// The weakest.
    receipt: Receipt,
}

/// Stores entries up to the first error, showing each to `inspect` in order.
pub(crate) async fn store(
    catalog: &Catalog<Json>,
    entries: impl Iterator<Item = Result<Line>> + Send + 'static,
    total: Option<u64>,
    mut inspect: impl FnMut(&Entry),
) -> Result<Tally> {
    let (sender, mut batches) = mpsc::channel(1);
    let reading = spawn_blocking(move || read_ahead(entries, &sender));
    let mut pipeline = Pipeline {
        flights: VecDeque::new(),
        tally: Tally { read: 0, outdated: 0, receipt: Receipt::Shared },
        bar: progress(total),
    };
    while let Some(batch) = batches.recv().await {
        batch.iter().for_each(|(entry, _)| inspect(entry));
        pipeline.send(catalog.clone(), batch).await?;
    }
    pipeline.land(pipeline.flights.len()).await?;
    reading.await?.map_err(|error| match pipeline.tally.read {
        0 => anyhow!("{error:#}; nothing was stored"),
        stored => anyhow!("{error:#}; stored only the {} before it", counted(stored, "record")),
    })?;
    Ok(pipeline.tally)
}

fn read_ahead(mut entries: impl Iterator<Item = Result<Line>>, batches: &mpsc::Sender<Vec<Line>>) -> Result<()> {
    loop {
        let (mut batch, mut bytes, mut end) = (Vec::new(), 0, None);
        while end.is_none() && batch.len() < BATCH_RECORDS && bytes < BATCH_BYTES {
            match entries.next().transpose() {
                Ok(Some(((id, record), version))) => {
                    bytes += id.len() + record.get().len();
                    batch.push(((id, record), version));
                }
                last => end = Some(last.map(drop)),
            }
        }
        if !batch.is_empty() {
            batches.blocking_send(batch)?;
        }
        if let Some(end) = end {
            return end;
        }
    }
}

struct Pipeline {
    /// The oldest first.
    flights: VecDeque<Flight>,
    tally: Tally,
    bar: ProgressBar,
}

struct Flight {
    ids: HashSet<String>,
    records: u64,
    landing: JoinHandle<filbert::Result<(Receipt, u64)>>,
}

impl Pipeline {
    async fn send(&mut self, catalog: Catalog<Json>, batch: Vec<Line>) -> Result<()> {
        let ids: HashSet<_> = batch.iter().map(|((id, _), _)| id.clone()).collect();
        let overlapping = self.flights.iter().rposition(|flight| !flight.ids.is_disjoint(&ids));
        self.land(overlapping.map_or(usize::from(self.flights.len() == IN_FLIGHT), |last| last + 1)).await?;
        let records = batch.len() as u64;
        let landing = tokio::spawn(put(catalog, batch));
        self.flights.push_back(Flight { ids, records, landing });
        Ok(())
    }

    /// Waits for this many of the oldest batches.
    async fn land(&mut self, batches: usize) -> Result<()> {
        for flight in self.flights.drain(..batches) {
            let (receipt, outdated) = flight.landing.await?.map_err(|error| {
                anyhow!(
                    "{error}; stored at least {}, and it is safe to import again",
                    counted(self.tally.read, "record")
                )
            })?;
            self.tally.receipt = self.tally.receipt.min(receipt);
            self.tally.read += flight.records;
            self.tally.outdated += outdated;
            self.bar.set_position(self.tally.read);
        }
        Ok(())
    }
}

/// With how many were outdated. Every line of an input has a version, or none has.
async fn put(catalog: Catalog<Json>, batch: Vec<Line>) -> filbert::Result<(Receipt, u64)> {
    if batch.iter().all(|(_, version)| version.is_none()) {
        return Ok((catalog.put_all(batch.into_iter().map(|(entry, _)| entry)).await?, 0));
    }
    let records = batch.into_iter().map(|((id, record), version)| (id, version.unwrap_or_default(), record));
    catalog.put_versioned(records).await.map(|imported| (imported.receipt, imported.outdated))
}
