//! How a member that is killed comes back with its disk and without.

use std::{
    fmt, fs,
    path::PathBuf,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use filbert::{Options, Status};
use filbert_node::bench::{Load, Operation, Workload};
use filbert_tests::process::{Cluster, Lab};
use serde::Serialize;
use tokio::runtime::{Builder, Runtime};

use crate::{
    Report,
    runs::{loopback_bytes, median, spread},
};

const VALUE_BYTES: u32 = 1000;
const WAYS: [Way; 2] = [Way::Disk, Way::Peers];

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// How many entries of 1 KB there are
    #[arg(long, default_value_t = 1_000_000, value_parser = clap::value_parser!(u32).range(100..))]
    entries: u32,
    /// How many times to measure each figure
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
}

/// Where a returning member finds its data.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Way {
    /// And not in the page cache.
    Disk,
    /// Its journal is removed.
    Peers,
}

/// Each figure has a value for each run.
#[derive(Default, Serialize)]
pub(crate) struct Figures {
    /// By way: the seconds until it listens and until the cluster is safe, and the traffic as a part of its share.
    returns: [[Vec<f64>; 3]; 2],
}

pub(crate) fn run(lab: &Lab, flags: &Flags) -> Result<Figures> {
    let (runtime, mut figures) = (Builder::new_current_thread().enable_all().build()?, Figures::default());
    let all =
        Workload { operation: Operation::Get, keys: flags.entries, value_bytes: VALUE_BYTES, ..Workload::DEFAULT };
    let mut cluster = Cluster::start_with(lab, 3, &["persistence=sync", "rebalance.delay=1h"]);
    let options = Options::new().timeout(Duration::from_secs(60));
    let load = runtime.block_on(Load::connect(&options, &cluster.addresses(), "entries"))?;
    runtime.block_on(load.fill(&all))?;
    for way in (0..flags.runs).flat_map(|_| 0..WAYS.len()) {
        let miss = || runtime.block_on(load.fill(&Workload { keys: all.keys / 100, ..all }));
        let (listening, safe, bytes) = come_back(&runtime, &mut cluster, WAYS[way], miss)?;
        let share = f64::from(all.keys) * f64::from(VALUE_BYTES + 16) * 2.0 / 3.0;
        figures.returns[way].iter_mut().zip([listening, safe, bytes / share]).for_each(|(runs, it)| runs.push(it));
    }
    // Every value is checked as it is read.
    runtime.block_on(load.run(&all, Duration::from_secs(2)))?;
    Ok(figures)
}

fn come_back(
    runtime: &Runtime,
    cluster: &mut Cluster,
    way: Way,
    miss: impl Fn() -> Result<()>,
) -> Result<(f64, f64, f64)> {
    let client = runtime.block_on(Options::new().route_to_owners(false).connect(cluster.members[0].address()))?;
    let wait = |is_done: fn(Status) -> bool| {
        let began = Instant::now();
        while !is_done(runtime.block_on(client.status())?) {
            ensure!(began.elapsed() < Duration::from_secs(300), "the cluster does not settle");
            sleep(Duration::from_millis(20));
        }
        Ok(())
    };
    let member = &mut cluster.members[2];
    member.kill();
    wait(|status| status.members.len() == 2)?;
    miss()?;
    let files = fs::read_dir(&member.data_dir)?.map(|file| Ok(file?.path())).collect::<Result<Vec<PathBuf>>>()?;
    for journal in files.iter().filter(|path| path.to_string_lossy().contains("/journal-")) {
        match way {
            Way::Disk => forget_cached(&fs::File::open(journal)?)?,
            Way::Peers => fs::remove_file(journal)?,
        }
    }
    let (began, before) = (Instant::now(), loopback_bytes()?);
    member.start();
    let listening = began.elapsed().as_secs_f64();
    wait(|status| status.safe && status.members.len() == 3)?;
    Ok((listening, began.elapsed().as_secs_f64(), loopback_bytes()? - before))
}

#[cfg(target_os = "linux")]
fn forget_cached(file: &fs::File) -> Result<()> {
    Ok(rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed)?)
}

#[cfg(not(target_os = "linux"))]
fn forget_cached(_: &fs::File) -> Result<()> {
    anyhow::bail!("this benchmark needs Linux")
}

impl fmt::Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| it returns with | seconds to start | seconds until `safe` | traffic, % of its share |")?;
        write!(f, "| --- | --- | --- | --- |")?;
        let names = ["its journal", "no journal"];
        names.iter().zip(&self.returns).try_for_each(|(name, [listening, safe, part])| {
            write!(
                f,
                "\n| {name} | {} | {} | {} |",
                spread(listening, 1.0, 2),
                spread(safe, 1.0, 2),
                spread(part, 100.0, 2)
            )
        })
    }
}

impl Report for Figures {
    fn verdict(&self) -> Result<()> {
        ensure!(median(&self.returns[0][2]) < 0.03, "a member that missed 1% of the writes got over 3% of its share");
        Ok(())
    }
}
