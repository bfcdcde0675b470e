//! The same clusters, under other loads.

use anyhow::Result;
use filbert_node::bench::{Distribution, Operation, Workload};

use super::{GET, MIX, PUT, connect, map_of, sides};
use crate::compare::{
    Bench, Table,
    pipeline::{self, KeyLocks, Shape, Work},
    servers::Cluster,
    table::Unit,
};

pub(super) fn measure_values(bench: &Bench, pair: &[Cluster; 2], table: &mut Table) -> Result<()> {
    for (size, value_bytes, keys, in_flight) in
        [("1 KB", 1000, 100_000, 256), ("100 KB, 64 in flight", 100_000, 1000, 64)]
    {
        let [get, put] = [GET, PUT].map(|workload| Workload { value_bytes, keys, in_flight, ..workload });
        pair.iter().try_for_each(|cluster| bench.fill(cluster, &get))?;
        add_row(bench, pair, table, &format!("get, {size}"), get)?;
        add_row(bench, pair, table, &format!("put, {size}"), put)?;
        for cluster in pair {
            bench.runtime.block_on(async { connect(cluster, &map_of(&get)).await?.clear().await })?;
        }
    }
    Ok(())
}

fn add_row(bench: &Bench, pair: &[Cluster; 2], table: &mut Table, name: &str, workload: Workload) -> Result<()> {
    // Java has yet to compile some of this.
    bench.load(&pair[1], &workload, bench.length * 2)?;
    table.add(name, Unit::PerSecond, bench.throughput(pair, &workload)?);
    Ok(())
}

pub(super) fn measure(bench: &Bench, pair: &[Cluster; 2], table: &mut Table) -> Result<()> {
    let mut row = |name: &str, workload: Workload| add_row(bench, pair, table, name, workload);
    row("90/10 mix", MIX)?;
    row("90/10 mix, Zipfian", Workload { distribution: Distribution::Zipfian, ..MIX })?;
    row("90/10 mix, 64 in flight", Workload { in_flight: 64, ..MIX })?;
    row("90/10 mix, 1 in flight", Workload { in_flight: 1, ..MIX })?;
    row("get, batches of 100, 8 in flight", Workload { batch: 100, in_flight: 8, ..GET })?;
    row("put, batches of 100, 8 in flight", Workload { batch: 100, in_flight: 8, ..PUT })?;
    row("topic, to ten subscribers", Workload { operation: Operation::Topic, ..GET })?;

    // Both get Hazelcast's key locks, from the bare driver.
    let owners = |cluster: &Cluster| bench.runtime.block_on(pipeline::owners(cluster, GET.keys));
    let (owners, shape) = ([owners(&pair[0])?, owners(&pair[1])?], Shape { connections: 1, depth: 85 });
    let lock =
        |at: usize, length| bench.pipe(&pair[at], (&KeyLocks::of(&pair[at]), &owners[at], shape), Work::Put(length));
    lock(1, bench.length * 4)?;
    table.add("try-lock and unlock of a key", Unit::PerSecond, sides(pair, &bench.rates(|at| lock(at, bench.length))?));
    Ok(())
}
