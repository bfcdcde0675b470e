//! Three members with one synchronous backup, from the SDK.

use std::time::Duration;

use anyhow::Result;
use filbert_node::bench::{Measured, Workload};

use super::{GET, MIX, PUT};
use crate::compare::{
    Bench, Table,
    servers::{Cluster, System},
    table::{Side, Unit},
};

/// Java's compiler shares two cores with the load, so it needs a while.
pub(super) const WARM_UP: Duration = Duration::from_secs(30);

/// Filbert, with a user and its roles, and Hazelcast.
pub(super) fn pair(bench: &Bench) -> Result<[Cluster; 2]> {
    let ours = Cluster::guarded(System::Filbert, &bench.peers)?.started(3, &bench.peers)?;
    Ok([ours, Cluster::start(System::Hazelcast(Some(2)), 3, &bench.peers)?])
}

/// The same, filled.
pub(super) fn warmed_up(bench: &Bench) -> Result<[Cluster; 2]> {
    let pair = pair(bench)?;
    for (cluster, warm_up) in pair.iter().zip([bench.length, WARM_UP]) {
        bench.fill(cluster, &GET)?;
        for workload in [MIX, PUT, GET] {
            bench.load(cluster, &workload, warm_up / 3)?;
        }
    }
    Ok(pair)
}

pub(super) fn measure(bench: &Bench, pair: &[Cluster; 2], table: &mut Table) -> Result<()> {
    for (name, workload) in [("get", GET), ("put", PUT)] {
        table.add(format!("{name}, 3 members, 256 in flight"), Unit::PerSecond, bench.throughput(pair, &workload)?);
    }
    Ok(())
}

pub(super) fn measure_latency(bench: &Bench, pair: &[Cluster; 2], table: &mut Table) -> Result<()> {
    for (name, workload) in [("get", GET), ("put", PUT)] {
        let top = bench.load(&pair[1], &workload, bench.length * 2)?.0.per_second();
        let half = Workload { rate: Some((top / 2.0) as u32), ..workload };
        let runs = latencies(bench, pair, &half)?;
        let name_at_half = |quantile| format!("{name}, {quantile} at half of Hazelcast's top rate");
        table.add(name_at_half("p99"), Unit::Seconds, quantile(pair, &runs, |run| run.p99_us));
        table.add(name_at_half("p99.9"), Unit::Seconds, quantile(pair, &runs, |run| run.p999_us));

        let runs = latencies(bench, pair, &Workload { in_flight: 1, ..workload })?;
        table.add(format!("{name}, one caller, median"), Unit::Seconds, quantile(pair, &runs, |run| run.p50_us));
    }
    Ok(())
}

fn latencies(bench: &Bench, pair: &[Cluster; 2], workload: &Workload) -> Result<[Vec<Measured>; 2]> {
    bench.alternate(|system| Ok(bench.load(&pair[system], workload, bench.length)?.1))
}

fn quantile(pair: &[Cluster; 2], runs: &[Vec<Measured>; 2], micros: fn(&Measured) -> f64) -> [Side; 2] {
    [0, 1].map(|system| Side::of(pair[system].system.name(), runs[system].iter().map(|run| micros(run) / 1e6)))
}
