//! `filbert demo`: a real cluster that loses its quorum, splits, merges, and heals only what is missing.
//!
//! The members run in this process and talk over TCP on loopback ([`cluster`], [`network`]). Both sides of a split
//! make [`changes`], from which the demo works out the [`expected`] records by itself. So the verdict at the end does
//! not rest on what the members say of themselves.

mod changes;
mod cluster;
mod expected;
mod network;
mod records;
mod summary;

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use changes::Plan;
use cluster::{Cluster, wait_for};
use expected::Expected;
use filbert::{CatalogStatus, Grid};
use summary::{Summary, size};

use crate::{
    commands::catalog,
    records::{Fields, Input, InputFlags, Record, VersionFlags, store},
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

struct Dataset {
    records: Box<dyn Iterator<Item = Result<Record>> + Send>,
    count: u64,
}

pub(crate) async fn run(flags: Flags, output: Output) -> Result<()> {
    let input = match flags.input {
        Some(path) => {
            let input_flags = InputFlags {
                path,
                fields: Fields { id: flags.id_field, ..Fields::default() },
                ..InputFlags::default()
            };
            let input = Input::open(input_flags, VersionFlags::default())?;
            // The demo edits and compares records as JSON.
            let records = input.records()?.map(|record| Ok(Record { original: None, ..record? }));
            Dataset { records: Box::new(records), count: input.findings.records }
        }
        None => {
            let generated = (0..flags.records).map(records::generate);
            let records = generated.map(|(id, json)| Ok(Record { id, key: None, json, original: None, version: None }));
            Dataset { records: Box::new(records), count: flags.records }
        }
    };
    // These are dropped in reverse order, so the directory is removed after the members stop, even on a signal.
    let mut signals = Signals::catch()?;
    let directory = tempfile::tempdir().context("cannot make a temporary directory")?;
    let demo = Demo { cluster: Cluster::start(directory.path()).await?, expected: Expected::default(), output };
    tokio::select! {
        verdict = demo.run(input) => verdict,
        signal = signals.next() => Err(anyhow!("stopped by {signal}")),
    }
}

struct Demo {
    cluster: Cluster,
    expected: Expected,
    output: Output,
}

impl Demo {
    async fn run(mut self, input: Dataset) -> Result<()> {
        self.output.say("Starting six members, of which five vote.")?;
        self.cluster.lose_quorum().await?;
        let addresses = Vec::from_iter(self.cluster.members.iter().map(Grid::address)).join(", ");
        self.output.say(format_args!("Stopped three of the voters. The sites at {addresses} go on with no quorum."))?;
        self.load(input).await?;
        let plan = self.split().await?;
        let missing_ids = plan.distinct_ids();
        let conflicts = plan.contested_ids();

        let before = self.cluster.catalog_statuses().await?;
        let bytes_before = self.cluster.switch.bytes();
        let heal_seconds = self.heal(&before).await?.as_secs_f64();
        let heal_bytes = self.cluster.switch.bytes() - bytes_before;
        let compared = self.expected.compare(&mut self.cluster.catalogs().map(|catalog| catalog.iter())).await;
        // The puts are counted last, so that a late one cannot be left out.
        let after = self.cluster.catalog_statuses().await?;
        let heal_puts = puts(&after) - puts(&before);

        let records = self.expected.records();
        let identical = compared.is_ok();
        if identical {
            let each = counted(records, "record");
            self.output.say(format_args!("Compared the three stores: the same {each} in each, all as expected."))?;
        }

        let summary = Summary {
            records,
            missing_ids,
            conflicts: after[0].conflicts,
            heal_puts,
            heal_bytes,
            heal_seconds,
            rebroadcast_puts: records,
            rebroadcast_bytes: self.expected.bytes(),
            identical,
        };
        self.output.result(&summary, &summary)?;
        ensure!(!self.cluster.has_quorum().await?, "the cluster had a quorum after all");
        compared.context("the stores do not match")?;
        ensure!(
            after.iter().all(|status| status.conflicts == conflicts),
            "not every member kept the {conflicts} conflicts"
        );
        // A write that lost is kept as a record of its own, and so takes a put too.
        ensure!(
            heal_puts <= missing_ids + conflicts,
            "the heal made {heal_puts} puts for {missing_ids} missing or stale ids and {conflicts} conflicts"
        );
        Ok(())
    }

    async fn load(&mut self, input: Dataset) -> Result<()> {
        let began = Instant::now();
        let first = self.cluster.members[0].catalog(cluster::CATALOG);
        let put = |batch: Vec<Record>| {
            batch.iter().for_each(|record| self.expected.note(&record.id, Some(&record.json)));
            catalog::put(first.clone(), batch)
        };
        store(input.records, input.count, put).await?;
        let records = self.expected.records();
        ensure!(records > 0, "the input has no records");
        let loaded = async || {
            let complete = self.cluster.catalog_statuses().await?.iter().all(|catalog| catalog.records == records);
            Ok(complete && self.cluster.are_merged(3).await?)
        };
        wait_for("every member to have every record", loaded).await?;
        let records = counted(records, "record");
        let bytes = size(self.expected.bytes());
        let seconds = began.elapsed();
        self.output.say(format_args!("Loaded {records} ({bytes}) onto each in {:.1} s.", seconds.as_secs_f64()))
    }

    /// Cuts one member off, changes the catalog on both sides, and returns those changes.
    async fn split(&mut self) -> Result<Plan> {
        self.cluster.switch.cut();
        wait_for("both sides to notice the cut", async || self.cluster.are_merged(2).await).await?;
        self.output.say("Cut the links to member 3. Both sides go on writing:")?;

        let plan = Plan::new(&self.expected);
        let [majority, _, alone] = self.cluster.catalogs();
        for [ours, theirs] in [&plan.sides, &plan.overwrites] {
            ours.make(&majority, "member 1", &mut self.expected).await?;
            theirs.make(&alone, "member 3", &mut self.expected).await?;
        }
        wait_for("members 1 and 2 to settle", async || self.cluster.are_merged(2).await).await?;
        let [ours, theirs] = &plan.sides;
        let contested = counted(plan.contested_ids(), "id");
        self.output.say(format_args!("  members 1 and 2  {ours}\n  member 3         {theirs}"))?;
        self.output.say(format_args!(
            "  both sides       {contested} of those again; the later wins, and the other is kept"
        ))?;
        Ok(plan)
    }

    /// Returns how long it took from the reconnection until all three had converged.
    async fn heal(&self, before: &[CatalogStatus]) -> Result<Duration> {
        self.output.say("Reconnected. Members 1/2/3 are merging:")?;
        self.cluster.switch.reconnect();
        let began = Instant::now();
        let mut shown = String::new();
        let mut next_report = Duration::ZERO;
        let healed = async || {
            let done = self.cluster.are_merged(3).await?;
            let now = self.cluster.catalog_statuses().await?;
            let line = describe(before, &now);
            let elapsed = began.elapsed();
            if done || line != shown && elapsed >= next_report {
                let ending = if done { "  converged" } else { "" };
                self.output.say(format_args!("  {:5.2} s  {line}{ending}", elapsed.as_secs_f64()))?;
                shown = line;
                next_report = elapsed + REPORT_EVERY.max(elapsed / 4);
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
