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

use super::{Entry, Json, lines::Lines};
use crate::output::{Output, counted, progress};

const BATCH_RECORDS: usize = 1000;
const BATCH_BYTES: usize = 900 << 10;
/// Enough for the member's disk to commit one batch while the next ones travel.
const IN_FLIGHT: usize = 4;

pub(super) async fn run(catalog: &Catalog<Json>, file: &Path, id_field: &str, output: Output) -> Result<()> {
    let (lines, total) =
        open_checked(file, id_field).await.map_err(|error| anyhow!("{error:#}; nothing was stored"))?;
    let (records, receipt) = store(catalog, lines, total, |_| {}).await?;
    let receipt = (records > 0).then_some(receipt);
    let remark = receipt.map_or("the input is empty".into(), |receipt| receipt.to_string());
    let text = format!("imported {} ({remark})", counted(records, "record"));
    output.result(&json!({ "imported": records, "receipt": receipt }), text)
}

/// The input, and how many records it has if it can be read twice. Those are then all well formed.
pub(crate) async fn open_checked(
    file: &Path,
    id_field: &str,
) -> Result<(impl Iterator<Item = Result<Entry>> + Send + use<>, Option<u64>)> {
    let (file, id_field) = (file.to_owned(), id_field.to_owned());
    spawn_blocking(move || {
        let mut lines = Lines::open(&file, &id_field)?;
        let total = lines.check()?;
        Ok((lines, total))
    })
    .await?
}

/// Stores entries up to the first error, showing each to `inspect` in order. Returns how many
/// there were, and the weakest of their receipts.
pub(crate) async fn store(
    catalog: &Catalog<Json>,
    entries: impl Iterator<Item = Result<Entry>> + Send + 'static,
    total: Option<u64>,
    mut inspect: impl FnMut(&Entry),
) -> Result<(u64, Receipt)> {
    let (sender, mut batches) = mpsc::channel(1);
    let reading = spawn_blocking(move || read_ahead(entries, &sender));
    let mut pipeline = Pipeline { flights: VecDeque::new(), stored: 0, receipt: Receipt::Shared, bar: progress(total) };
    while let Some(batch) = batches.recv().await {
        batch.iter().for_each(&mut inspect);
        pipeline.send(catalog.clone(), batch).await?;
    }
    pipeline.land(pipeline.flights.len()).await?;
    reading.await?.map_err(|error| match pipeline.stored {
        0 => anyhow!("{error:#}; nothing was stored"),
        stored => anyhow!("{error:#}; stored only the {} before it", counted(stored, "record")),
    })?;
    Ok((pipeline.stored, pipeline.receipt))
}

fn read_ahead(mut entries: impl Iterator<Item = Result<Entry>>, batches: &mpsc::Sender<Vec<Entry>>) -> Result<()> {
    loop {
        let (mut batch, mut bytes, mut end) = (Vec::new(), 0, None);
        while end.is_none() && batch.len() < BATCH_RECORDS && bytes < BATCH_BYTES {
            match entries.next().transpose() {
                Ok(Some((id, record))) => {
                    bytes += id.len() + record.get().len();
                    batch.push((id, record));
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
    /// Every record before this one has been acknowledged.
    stored: u64,
    receipt: Receipt,
    bar: ProgressBar,
}

struct Flight {
    ids: HashSet<String>,
    records: u64,
    receipt: JoinHandle<filbert::Result<Receipt>>,
}

impl Pipeline {
    async fn send(&mut self, catalog: Catalog<Json>, batch: Vec<Entry>) -> Result<()> {
        let ids: HashSet<_> = batch.iter().map(|(id, _)| id.clone()).collect();
        let overlapping = self.flights.iter().rposition(|flight| !flight.ids.is_disjoint(&ids));
        self.land(overlapping.map_or(usize::from(self.flights.len() == IN_FLIGHT), |last| last + 1)).await?;
        let records = batch.len() as u64;
        let receipt = tokio::spawn(async move { catalog.put_all(batch).await });
        self.flights.push_back(Flight { ids, records, receipt });
        Ok(())
    }

    /// Waits for this many of the oldest batches.
    async fn land(&mut self, batches: usize) -> Result<()> {
        for flight in self.flights.drain(..batches) {
            let receipt = flight.receipt.await?.map_err(|error| {
                anyhow!("{error}; stored at least {}, and it is safe to import again", counted(self.stored, "record"))
            })?;
            self.receipt = self.receipt.min(receipt);
            self.stored += flight.records;
            self.bar.set_position(self.stored);
        }
        Ok(())
    }
}
