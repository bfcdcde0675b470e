//! A catalog as an archive uses it: in its own tables, undoing a bad import, searching, and following the changes.

use std::{
    fmt,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Result, ensure};
use filbert::{Catalog, query::field};
use filbert_tests::process::{Federation, Lab, split_and_heal_tables};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::keepers::{Keepers, records};

/// How many records an indexed query finds, and how many changes a page has.
const FOUND: u64 = 100;
const SAMPLES: u64 = 301;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// Of each site's table
    #[arg(long, default_value_t = 143_000, value_parser = clap::value_parser!(u64).range(1000..))]
    rows: u64,
    /// Of the bad import, and of the smaller catalog that is searched. The larger has ten times as many
    #[arg(long, default_value_t = 100_000, value_parser = clap::value_parser!(u64).range(1000..))]
    records: u64,
}

#[derive(Serialize)]
pub(crate) struct Report {
    federation: Federation,
    import_seconds: f64,
    revert_seconds: f64,
    small: Reads,
    large: Reads,
}

/// Medians, in milliseconds.
#[derive(Serialize)]
struct Reads {
    records: u64,
    query: f64,
    changes: f64,
}

pub(crate) fn run(lab: &Lab, &Flags { rows, records }: &Flags) -> Result<Report> {
    let federation = split_and_heal_tables(lab, rows);
    eprintln!("{federation:?}");
    let runtime = Runtime::new()?;
    let [import_seconds, revert_seconds] = undo_an_import(Keepers::start(lab, &runtime, 3)?, records)?;
    let measure = |records| runtime.block_on(time_reads(Keepers::start(lab, &runtime, 1)?.catalog_of(0), records));
    Ok(Report { federation, import_seconds, revert_seconds, small: measure(records)?, large: measure(records * 10)? })
}

/// Half of the bad import replaces good records, and half is new. It is undone at another keeper than it came in by.
fn undo_an_import(mut keepers: Keepers<'_>, records: u64) -> Result<[f64; 2]> {
    keepers.records = records;
    keepers.write(0, 0..records, 0)?;
    keepers.converge()?;
    let before = SystemTime::now();
    keepers.records = records / 2 + records;
    keepers.write(0, records / 2..keepers.records, 1)?;
    keepers.converge()?;
    let import = before.elapsed()?;

    let began = Instant::now();
    let reverted = keepers.runtime.block_on(keepers.catalog(1).revert(before).run())?;
    keepers.records = records;
    keepers.converge()?;
    let revert = began.elapsed();
    ensure!((reverted.restored + reverted.deleted, reverted.skipped) == (records, 0), "{reverted:?}");
    for keeper in 0..keepers.len() {
        let is_good = async |(id, record): (String, String)| {
            let number = id.rsplit('.').next().and_then(|digits| digits.parse().ok());
            number.is_some_and(|number| number < records && record == records::record(number, 0, keepers.record_bytes))
        };
        ensure!(
            keepers.runtime.block_on(keepers.catalog(keeper).iter().try_all(is_good))?,
            "keeper {keeper} has a bad record"
        );
    }
    Ok([import, revert].map(|time| time.as_secs_f64()))
}

async fn time_reads(catalog: Catalog<Value>, records: u64) -> Result<Reads> {
    let groups = records / FOUND;
    let record =
        |number| (records::id(number), json!({ "group": number % groups, "text": records::record(number, 0, 80) }));
    let batches = stream::iter((0..records).map(record)).chunks(records::BATCH);
    batches.map(|batch| catalog.put_all(batch)).buffered(records::IN_FLIGHT).try_for_each(async |_| Ok(())).await?;
    catalog.add_hash_index("group").await?;
    let cursors = catalog.changes(None).iter().map_ok(|change| change.cursor).try_chunks((records / SAMPLES) as usize);
    let cursors: Vec<_> = cursors.map_ok(|mut chunk| chunk.swap_remove(0)).try_collect().await?;

    let query = median(async |sample| {
        let group = (sample * 7919 % groups) as i64;
        Ok(catalog.range(..).filter(&field("group").eq(group)).iter().try_collect::<Vec<_>>().await?.len())
    });
    let changes = median(async |sample| {
        let since = &cursors[(sample * 7919 % (SAMPLES * 3 / 4)) as usize];
        Ok(catalog.changes(Some(since)).page(FOUND as u32, Duration::ZERO).await?.len())
    });
    Ok(Reads { records, query: query.await?, changes: changes.await? })
}

async fn median(read: impl AsyncFn(u64) -> Result<usize>) -> Result<f64> {
    let mut times = Vec::new();
    for sample in 0..SAMPLES {
        let began = Instant::now();
        let found = read(sample).await?;
        times.push(began.elapsed());
        ensure!(found as u64 == FOUND, "a read found {found} records");
    }
    times.sort_unstable();
    Ok(times[times.len() / 2].as_secs_f64() * 1000.0)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { federation, import_seconds, revert_seconds, small, large } = self;
        let Federation { copy_out, copy_in, adoption, heal, edited, conflicts, puts } = federation;
        writeln!(f, "adoption: {adoption:.2} s; COPY out {copy_out:.2} s, in {copy_in:.2} s")?;
        writeln!(f, "  {:.1} times COPY out, {:.1} times COPY in", adoption / copy_out, adoption / copy_in)?;
        writeln!(f, "heal: {heal:.1} s for {edited} ids, with {conflicts} losers kept and {puts} puts")?;
        writeln!(f, "a bad import: {import_seconds:.1} s to load, {revert_seconds:.1} s to undo on three keepers")?;
        for Reads { records, query, changes } in [small, large] {
            writeln!(f, "at {records} records: an indexed query {query:.2} ms, a page of changes {changes:.2} ms")?;
        }
        write!(
            f,
            "  {:.2} and {:.2} times as long at the larger",
            large.query / small.query,
            large.changes / small.changes
        )
    }
}

impl crate::Report for Report {
    fn verdict(&self) -> Result<()> {
        // The tables and the records were compared during the run, and speed is no promise.
        Ok(())
    }
}
