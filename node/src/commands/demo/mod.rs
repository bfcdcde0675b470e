//! `filbert demo`: a real cluster that splits, merges, and heals only what is missing.
//!
//! Three members run in this process and talk over TCP on loopback ([`trio`], [`network`]). Both
//! sides of a split make [`changes`], which the demo notes in a [`ledger`] of its own. So the verdict
//! at the end does not rest on what the members say of themselves.

mod changes;
mod ledger;
mod network;
mod records;
mod summary;
mod trio;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use changes::Plan;
use filbert::{CatalogStatus, Grid};
use ledger::Ledger;
use summary::{Summary, size};
use trio::{Trio, wait_for};

use crate::{
    commands::catalog,
    records::{Fields, Input, Reading, Record, Versioning, store},
    ui::{
        output::{Output, counted},
        signals::Signals,
    },
};

/// The least time between two lines about the heal.
const REPORT_EVERY: Duration = Duration::from_millis(100);

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    /// Load this file or folder, as `catalog import` reads it, instead of generated records
    #[arg(long, value_name = "FILE")]
    input: Option<PathBuf>,
    /// The field of --input that holds each record's id [default: id]
    #[arg(long, value_name = "NAME", requires = "input")]
    id_field: Option<String>,
    /// How many records to generate
    #[arg(long, value_name = "N", default_value_t = 143_000, conflicts_with = "input")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    records: u64,
}

/// The records to load, and how many there are.
type Load = (Box<dyn Iterator<Item = Result<Record>> + Send>, u64);

pub(crate) async fn run(flags: Flags, output: Output) -> Result<()> {
    let input: Load = match flags.input {
        Some(path) => {
            let reading =
                Reading { path, fields: Fields { id: flags.id_field, ..Fields::default() }, ..Reading::default() };
            let input = Input::open(reading, Versioning::default())?;
            // The demo edits and compares records as JSON.
            let records = input.records()?.map(|record| Ok(Record { original: None, ..record? }));
            (Box::new(records), input.findings.records)
        }
        None => {
            let generated = (0..flags.records).map(records::generate);
            (
                Box::new(generated.map(|(id, json)| Ok(Record { id, json, original: None, version: None }))),
                flags.records,
            )
        }
    };
    // In this order, so that the directory is removed on a signal too, and after the members stop.
    let mut signals = Signals::catch()?;
    let directory = tempfile::tempdir().context("cannot make a temporary directory")?;
    let demo = Demo { trio: Trio::start(directory.path()).await?, ledger: Ledger::default(), output };
    tokio::select! {
        verdict = demo.play(input) => verdict,
        signal = signals.next() => Err(anyhow!("stopped by {signal}")),
    }
}

struct Demo {
    trio: Trio,
    ledger: Ledger,
    output: Output,
}

impl Demo {
    async fn play(mut self, input: Load) -> Result<()> {
        let addresses = Vec::from_iter(self.trio.members.iter().map(Grid::address)).join(", ");
        self.output.say(format_args!("Starting three members at {addresses}."))?;
        wait_for("the cluster to form", async || self.trio.are_settled(3).await).await?;
        self.load(input).await?;
        let plan = self.split().await?;
        let (missing_ids, conflicts) = (plan.distinct_ids(), plan.contested_ids());

        let (before, bytes_before) = (self.trio.catalog_statuses().await?, self.trio.switch.bytes());
        let heal_seconds = self.heal(&before).await?.as_secs_f64();
        let heal_bytes = self.trio.switch.bytes() - bytes_before;
        let compared = self.ledger.compare(&mut self.trio.catalogs().map(|catalog| catalog.iter())).await;
        // Counted last, so that a put that came late cannot be left out.
        let after = self.trio.catalog_statuses().await?;
        let heal_puts = puts(&after) - puts(&before);

        let (records, identical) = (self.ledger.records(), compared.is_ok());
        if identical {
            let each = counted(records, "record");
            self.output.say(format_args!("Compared the three stores: the same {each} in each, all as expected."))?;
        }
        let (rebroadcast_puts, rebroadcast_bytes) = (records, self.ledger.bytes());
        let summary = Summary {
            records,
            missing_ids,
            conflicts: after[0].conflicts,
            heal_puts,
            heal_bytes,
            heal_seconds,
            rebroadcast_puts,
            rebroadcast_bytes,
            identical,
        };
        self.output.result(&summary, &summary)?;
        compared.context("the stores do not match")?;
        ensure!(
            after.iter().all(|status| status.conflicts == conflicts),
            "not every member kept the {conflicts} conflicts"
        );
        ensure!(heal_puts <= missing_ids, "the heal made {heal_puts} puts for {missing_ids} missing or stale ids");
        Ok(())
    }

    async fn load(&mut self, (entries, total): Load) -> Result<()> {
        let (began, first) = (Instant::now(), self.trio.members[0].catalog(trio::CATALOG));
        let put = |batch: Vec<Record>| {
            batch.iter().for_each(|record| self.ledger.note(&record.id, Some(&record.json)));
            catalog::put(first.clone(), batch)
        };
        store(entries, total, put).await?;
        let records = self.ledger.records();
        ensure!(records > 0, "the input has no records");
        let loaded = async || {
            let complete = self.trio.catalog_statuses().await?.iter().all(|catalog| catalog.records == records);
            Ok(complete && self.trio.are_settled(3).await?)
        };
        wait_for("every member to have every record", loaded).await?;
        let (records, bytes, seconds) = (counted(records, "record"), size(self.ledger.bytes()), began.elapsed());
        self.output.say(format_args!("Loaded {records} ({bytes}) onto each in {:.1} s.", seconds.as_secs_f64()))
    }

    /// Returns what the two sides changed.
    async fn split(&mut self) -> Result<Plan> {
        self.trio.switch.cut();
        wait_for("both sides to notice the cut", async || self.trio.are_merged(2).await).await?;
        self.output.say("Cut the links to member 3. Its session has expired, and both sides go on writing:")?;

        let (plan, [majority, _, alone]) = (Plan::new(&self.ledger), self.trio.catalogs());
        for [ours, theirs] in [&plan.sides, &plan.replies] {
            ours.make(&majority, "member 1", &mut self.ledger).await?;
            theirs.make(&alone, "member 3", &mut self.ledger).await?;
        }
        wait_for("members 1 and 2 to settle", async || self.trio.are_settled(2).await).await?;
        let ([ours, theirs], contested) = (&plan.sides, counted(plan.contested_ids(), "id"));
        self.output.say(format_args!("  members 1 and 2  {ours}\n  member 3         {theirs}"))?;
        self.output.say(format_args!(
            "  both sides       {contested} of those again; the later wins, and the other is kept"
        ))?;
        Ok(plan)
    }

    /// Returns how long it took from the reconnection until all three had converged.
    async fn heal(&self, before: &[CatalogStatus]) -> Result<Duration> {
        self.output.say("Reconnected. Members 1/2/3 are merging:")?;
        self.trio.switch.reconnect();
        let (began, mut shown, mut next_report) = (Instant::now(), String::new(), Duration::ZERO);
        let healed = async || {
            let (done, now) = (self.trio.are_merged(3).await?, self.trio.catalog_statuses().await?);
            let (line, elapsed) = (describe(before, &now), began.elapsed());
            if done || line != shown && elapsed >= next_report {
                let ending = if done { "  converged" } else { "" };
                self.output.say(format_args!("  {:5.2} s  {line}{ending}", elapsed.as_secs_f64()))?;
                (shown, next_report) = (line, elapsed + REPORT_EVERY.max(elapsed / 4));
            }
            Ok(done)
        };
        wait_for("the heal", healed).await?;
        Ok(began.elapsed())
    }
}

fn puts(statuses: &[CatalogStatus]) -> u64 {
    statuses.iter().map(|status| status.heal_puts).sum()
}

fn describe(before: &[CatalogStatus], now: &[CatalogStatus]) -> String {
    let missing = Vec::from_iter(now.iter().map(|now| now.missing.to_string()));
    let healed = Vec::from_iter(now.iter().zip(before).map(|(now, before)| (now.healed - before.healed).to_string()));
    format!("missing {:11}  healed {:11}  puts {}", missing.join("/"), healed.join("/"), puts(now) - puts(before))
}
