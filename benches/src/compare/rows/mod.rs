//! The rows, a file for each group.

mod cluster;
mod embedded;
mod failover;
mod java;
mod join;
mod olric;
mod query;
mod reuse;
mod shop;
mod single;
mod stalls;
mod start;
mod workloads;

use std::time::Duration;

use anyhow::Result;
use filbert::Options;
use filbert_node::bench::{Load, Measured, Operation, Workload};

use super::{
    Bench, Group, Table,
    pipeline::{self, Dialect, MAP, Shape, Share, Work},
    servers::{Cluster, System},
    table::Side,
};

const ENTRIES: u32 = 1_000_000;
const GET: Workload = Workload { operation: Operation::Get, keys: ENTRIES, ..Workload::DEFAULT };
const PUT: Workload = Workload { operation: Operation::Put, ..GET };
const MIX: Workload = Workload { operation: Operation::Mix, ..GET };

/// Long enough for a new client to reach every member.
const SETTLE: Duration = Duration::from_millis(200);
/// A collection of a large heap must not end a run.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn measure(bench: &Bench, groups: &[Group], table: &mut Table) -> Result<()> {
    let mut pair = None;
    for group in groups {
        // These follow one another, and share Hazelcast's long warm-up.
        let shares_pair = matches!(group, Group::Cluster | Group::Java | Group::Workloads);
        pair = shares_pair.then(|| pair.take().map_or_else(|| cluster::warmed_up(bench), Ok)).transpose()?;
        let pair = || pair.as_ref().expect("it was just started");
        match group {
            Group::Cluster => cluster::measure(bench, pair(), table),
            Group::Java => java::measure(bench, pair(), table),
            Group::Workloads => workloads::measure(bench, pair(), table),
            Group::Query => query::measure(bench, table),
            Group::Transactions => shop::measure_transactions(bench, table),
            Group::Sql => shop::measure_sql(bench, table),
            Group::Olric => olric::measure(bench, table),
            Group::Single => single::measure(bench, table),
            Group::Embedded => embedded::measure(bench, table),
            Group::Start => start::measure(bench, table),
            Group::Stalls => stalls::measure(bench, table),
            Group::Reuse => reuse::measure(bench, table),
            Group::Failover => failover::measure(bench, table),
            Group::Join => join::measure(bench, table),
        }?;
    }
    Ok(())
}

/// One timed run's throughput, and the servers' processor time for each operation.
#[derive(Clone, Copy)]
struct Rate {
    per_second: f64,
    cpu: f64,
}

impl Rate {
    /// Of a run that returns its operations and its seconds.
    fn of(cluster: &Cluster, run: impl FnOnce() -> Result<(u64, f64)>) -> Result<Self> {
        let before = cluster.cpu()?;
        let (operations, seconds) = run()?;
        Ok(Self { per_second: operations as f64 / seconds, cpu: (cluster.cpu()? - before) / operations as f64 })
    }

    fn side(system: System, runs: &[Self]) -> Side {
        Side::of(system.name(), runs.iter().map(|run| run.per_second)).with_cpu(runs.iter().map(|run| run.cpu))
    }
}

async fn connect(addresses: &str, name: &str) -> Result<Load> {
    Load::connect(&Options::new().timeout(PATIENCE), addresses, name).await
}

/// The name of the map that holds values of this workload's size.
fn map_of(workload: &Workload) -> String {
    if workload.value_bytes == GET.value_bytes { MAP.into() } else { format!("{MAP}-{}", workload.value_bytes) }
}

impl Bench {
    fn fill(&self, cluster: &Cluster, workload: &Workload) -> Result<()> {
        self.runtime.block_on(async { connect(&cluster.addresses(), &map_of(workload)).await?.fill(workload).await })
    }

    /// One run of `filbert bench`.
    fn load(&self, cluster: &Cluster, workload: &Workload, length: Duration) -> Result<(Rate, Measured)> {
        let load = self.runtime.block_on(connect(&cluster.addresses(), &map_of(workload)))?;
        let mut measured = self.runtime.block_on(load.run(workload, SETTLE))?;
        let rate = Rate::of(cluster, || {
            measured = self.runtime.block_on(load.run(workload, length))?;
            Ok((measured.operations, measured.seconds))
        })?;
        Ok((rate, measured))
    }

    /// One run of the bare driver.
    fn pipe(&self, cluster: &Cluster, how: (&impl Dialect, &[Share], Shape), work: Work) -> Result<Rate> {
        Rate::of(cluster, || self.runtime.block_on(pipeline::run(how.0, how.1, how.2, work)))
    }

    fn throughput(&self, pair: &[Cluster; 2], workload: &Workload) -> Result<[Side; 2]> {
        let runs = self.alternate(|system| Ok(self.load(&pair[system], workload, self.length)?.0))?;
        Ok(sides(pair, &runs))
    }
}

fn sides(pair: &[Cluster; 2], runs: &[Vec<Rate>; 2]) -> [Side; 2] {
    [0, 1].map(|system| Rate::side(pair[system].system, &runs[system]))
}
