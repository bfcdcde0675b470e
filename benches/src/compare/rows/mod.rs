//! The rows, a file for each group.

mod cluster;
mod embedded;
mod failover;
mod java;
mod join;
mod memory;
mod near;
mod olric;
mod once;
mod persistence;
mod query;
mod reuse;
mod shop;
mod single;
mod stalls;
mod start;
mod workloads;

use std::time::Duration;

use anyhow::Result;
use filbert_node::bench::{Load, Measured, Operation, Workload};

use super::{
    Bench, Group, Table,
    pipeline::{self, Dialect, MAP, Shape, Share, Work},
    servers::Cluster,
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
    use Group::{Java, JavaAsync, Latency, Near, Values, Workloads};
    let mut pair = None;
    for group in groups {
        // These follow one another, and share Hazelcast's long warm-up.
        let shares_pair = matches!(group, Java | JavaAsync | Group::Cluster | Latency | Values | Workloads | Near);
        pair = shares_pair.then(|| pair.take().map_or_else(|| cluster::warmed_up(bench), Ok)).transpose()?;
        let pair = || pair.as_ref().expect("it was just started");
        match group {
            Group::Cluster => cluster::measure(bench, pair(), table),
            Group::Latency => cluster::measure_latency(bench, pair(), table),
            Group::Java => java::measure_blocking(bench, pair(), table),
            Group::JavaAsync => java::measure_async(bench, pair(), table),
            Group::Values => workloads::measure_values(bench, pair(), table),
            Group::Workloads => workloads::measure(bench, pair(), table),
            Group::Near => near::measure(bench, pair(), table),
            Group::Persistence => persistence::measure(bench, table),
            Group::Once => once::measure(bench, table),
            Group::Memory => memory::measure(bench, table),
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

/// What was done in some time, and how much processor time the servers took for it.
#[derive(Clone, Copy)]
struct Rate {
    operations: f64,
    seconds: f64,
    cpu_seconds: f64,
}

impl Rate {
    /// Of a turn that returns its operations and its seconds.
    fn of(cluster: &Cluster, turn: impl FnOnce() -> Result<(u64, f64)>) -> Result<Self> {
        let before = cluster.cpu()?;
        let (operations, seconds) = turn()?;
        Ok(Self { operations: operations as f64, seconds, cpu_seconds: cluster.cpu()? - before })
    }

    fn sum(turns: &[Self]) -> Self {
        let sum = |figure: fn(&Self) -> f64| turns.iter().map(figure).sum();
        Self {
            operations: sum(|it| it.operations),
            seconds: sum(|it| it.seconds),
            cpu_seconds: sum(|it| it.cpu_seconds),
        }
    }

    fn per_second(&self) -> f64 {
        self.operations / self.seconds
    }

    fn cpu_each(&self) -> f64 {
        self.cpu_seconds / self.operations
    }

    fn side(name: &'static str, runs: &[Self]) -> Side {
        Side::of(name, runs.iter().map(Self::per_second)).with_cpu(runs.iter().map(Self::cpu_each))
    }
}

async fn connect(cluster: &Cluster, name: &str) -> Result<Load> {
    Load::connect(&cluster.options().timeout(PATIENCE), &cluster.addresses(), name).await
}

/// The name of the map that holds values of this workload's size.
fn map_of(workload: &Workload) -> String {
    if workload.value_bytes == GET.value_bytes { MAP.into() } else { format!("{MAP}-{}", workload.value_bytes) }
}

impl Bench {
    /// Each run is made of several short turns, so that the machine's changes of speed fall on all systems alike.
    fn rates<const N: usize>(&self, turn: impl FnMut(usize) -> Result<Rate>) -> Result<[Vec<Rate>; N]> {
        let turns = Self::take_turns(self.runs * self.turns, turn)?;
        Ok(turns.map(|turns| turns.chunks(self.turns as usize).map(Rate::sum).collect()))
    }

    fn fill(&self, cluster: &Cluster, workload: &Workload) -> Result<()> {
        self.runtime.block_on(async { connect(cluster, &map_of(workload)).await?.fill(workload).await })
    }

    /// One run of `filbert bench`.
    fn load(&self, cluster: &Cluster, workload: &Workload, length: Duration) -> Result<(Rate, Measured)> {
        let load = self.runtime.block_on(connect(cluster, &map_of(workload)))?;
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
        let runs = self.rates(|system| Ok(self.load(&pair[system], workload, self.length)?.0))?;
        Ok(sides(pair, &runs))
    }
}

fn sides(pair: &[Cluster; 2], runs: &[Vec<Rate>; 2]) -> [Side; 2] {
    [0, 1].map(|system| Rate::side(pair[system].system.name(), &runs[system]))
}
