//! What a merge costs, beside a rebroadcast of every record and a walk of the whole id list.
//!
//! Each keeper is a process with its own directory. Before a keeper returns, the others are
//! restarted, so that no record is left in a record map and each one that differs needs its put.

mod crowd;
mod plot;
mod report;

use std::{collections::BTreeMap, path::PathBuf, time::Instant};

use anyhow::{Result, ensure};
use filbert::CatalogStatus;
use filbert_tests::process::Lab;
use futures_util::{StreamExt, TryStreamExt};
use report::{Cost, Costs, Memory, Mix, Rejoin, Size};
use tokio::runtime::Runtime;

use crate::keepers::{Keepers, records};

/// The difference that is measured several times, for its time's range.
const TIMED: u64 = 1000;
const TIMED_RUNS: usize = 5;

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The catalog's sizes; the first is also used for an empty keeper, and for five and twelve
    #[arg(long, value_delimiter = ',', default_value = "143000,1000000", value_name = "N,...")]
    #[arg(value_parser = clap::value_parser!(u64).range(20_000..))]
    records: Vec<u64>,
    /// Draw the cost against the difference in this SVG file
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

pub(crate) fn run(lab: &Lab, flags: &Flags) -> Result<Costs> {
    let (runtime, mut costs) = (Runtime::new()?, Costs::default());
    for &records in &flags.records {
        let mut keepers = Keepers::start(lab, &runtime, 3)?;
        keepers.write(0, 0..records, 0)?;
        keepers.records = records;
        keepers.converge()?;
        let memory = Memory { on_disk: keepers.bytes_on_disk(1)?, peak_in_load: keepers.peak_memory(1)? };
        let mut size = Size { records, memory, restart: restart(&mut keepers)?, ..Size::default() };
        size.walk = walk(&keepers)?;
        size.rebroadcast = rebroadcast(&mut keepers)?;
        if costs.sizes.is_empty() {
            costs.fill = fill(&mut keepers)?;
        }
        for ids in [0, 1, 10, 100, TIMED, 10_000] {
            let runs = (0..if ids == TIMED { TIMED_RUNS } else { 1 }).map(|_| rejoin(&mut keepers, ids, Mix::Thirds));
            size.rejoins.push(Rejoin::median(runs.collect::<Result<_>>()?));
        }
        size.rejoins.push(rejoin(&mut keepers, TIMED, Mix::Stale)?);
        size.rejoins.push(rejoin(&mut keepers, records / 2, Mix::Thirds)?);
        if costs.sizes.is_empty() {
            keepers.grow_to(5)?;
            costs.five_keepers = rejoin(&mut keepers, TIMED, Mix::Stale)?;
            drop(keepers);
            costs.crowds = [crowd::merge(lab, &runtime, records, true)?, crowd::merge(lab, &runtime, records, false)?];
        }
        costs.sizes.push(size);
    }
    flags.plot.iter().try_for_each(|path| std::fs::write(path, plot::draw(&costs)))?;
    Ok(costs)
}

/// The last keeper returns to the others, with this many ids differing.
fn rejoin(keepers: &mut Keepers<'_>, ids: u64, mix: Mix) -> Result<Rejoin> {
    let (last, had) = (keepers.len() - 1, keepers.records);
    let added = if mix == Mix::Thirds { ids / 3 } else { 0 };
    keepers.stop([last]);
    keepers.write(0, had..had + added, 0)?;
    // Spread over the whole catalog, as real changes are.
    let (stale, edition) = (ids - 2 * added, fastrand::u64(1..));
    keepers.write(0, (0..stale).map(|index| index * (had / stale)), edition)?;
    keepers.records += added;
    keepers.converge()?;
    keepers.stop(0..last);

    keepers.launch([last])?;
    keepers.write(last, had + added..had + 2 * added, 0)?;
    keepers.stop([last]);

    keepers.launch(0..last)?;
    let before = keepers.converge()?;
    keepers.records += added;
    let cost = time_return(keepers, last, &before)?;
    keepers.check((0..stale).map(|index| index * (had / stale)).take(1000), edition)?;
    eprintln!("n = {had}, d = {ids}: {cost:?}");
    Ok(Rejoin { ids, mix, cost, peak_memory: keepers.peak_memory(last)?, ..Rejoin::default() })
}

/// From a keeper's start until all have converged. It begins to merge before it has a session.
fn time_return(keepers: &mut Keepers<'_>, keeper: usize, before: &[CatalogStatus]) -> Result<Cost> {
    let began = Instant::now();
    keepers.launch([keeper])?;
    let after = keepers.converge()?;
    Ok(Cost::between(before, &after, began.elapsed()))
}

fn restart(keepers: &mut Keepers<'_>) -> Result<Cost> {
    keepers.kill_all();
    let began = Instant::now();
    keepers.launch(0..keepers.len())?;
    Ok(Cost::between(&[], &keepers.converge()?, began.elapsed()))
}

fn fill(keepers: &mut Keepers<'_>) -> Result<Cost> {
    keepers.wipe(2)?;
    keepers.stop(0..2);
    keepers.launch(0..2)?;
    let before = keepers.converge()?;
    time_return(keepers, 2, &before)
}

/// Fetches one keeper's whole list and compares it with another's. That finds a difference, and
/// heals nothing. Only the other keeper's ids and versions are counted as bytes.
fn walk(keepers: &Keepers<'_>) -> Result<Cost> {
    let (began, list) = (Instant::now(), |keeper| keepers.catalog(keeper).versions().try_collect::<BTreeMap<_, _>>());
    let (theirs, ours) = keepers.runtime.block_on(futures_util::future::try_join(list(0), list(2)))?;
    ensure!(theirs == ours && ours.len() as u64 == keepers.records, "the lists of converged keepers differ");
    let bytes = theirs.iter().map(|(id, version)| (id.len() + version.len()) as u64).sum();
    let seconds = began.elapsed().as_secs_f64();
    Ok(Cost { finding_bytes: bytes, traffic_bytes: bytes, seconds, ids_walked: 2 * keepers.records, puts: 0 })
}

/// One keeper puts every record again, and so sends it to all.
fn rebroadcast(keepers: &mut Keepers<'_>) -> Result<Cost> {
    let (before, began, catalog) = (keepers.converge()?, Instant::now(), keepers.catalog(0));
    let batches = catalog.iter().chunks(records::BATCH).map(|batch| batch.into_iter().collect::<Result<Vec<_>, _>>());
    let puts = batches.map_ok(async |batch| {
        let puts = batch.len() as u64;
        catalog.put_all(batch).await.map(|_| puts)
    });
    let puts = keepers.runtime.block_on(puts.try_buffered(records::IN_FLIGHT).try_collect::<Vec<_>>())?;
    let after = keepers.converge()?;
    Ok(Cost { puts: puts.iter().sum(), ..Cost::between(&before, &after, began.elapsed()) })
}
