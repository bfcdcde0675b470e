//! The same clusters, under other loads. The target of each is to be ahead.

use anyhow::Result;
use filbert_node::bench::{Distribution, Operation, Workload};

use super::{GET, MIX, PUT, connect, map_of, sides};
use crate::compare::{
    Bench, Table,
    pipeline::{KeyLocks, Shape, Work},
    servers::Cluster,
    table::Unit,
};

pub(super) fn measure(bench: &Bench, pair: &[Cluster; 2], table: &mut Table) -> Result<()> {
    let sized =
        |value_bytes, keys, in_flight| [GET, PUT].map(|workload| Workload { value_bytes, keys, in_flight, ..workload });
    let ([get_1k, put_1k], [get_100k, put_100k]) = (sized(1000, 100_000, 256), sized(100_000, 1000, 64));
    let mut row = |name: &str, workload: Workload| {
        // Java has yet to compile some of this.
        bench.load(&pair[1], &workload, bench.length * 2)?;
        table.add(name, Unit::PerSecond, 1.0, bench.throughput(pair, &workload)?);
        anyhow::Ok(())
    };
    row("90/10 mix", MIX)?;
    row("90/10 mix, Zipfian", Workload { distribution: Distribution::Zipfian, ..MIX })?;
    row("90/10 mix, 64 in flight", Workload { in_flight: 64, ..MIX })?;
    row("90/10 mix, 1 in flight", Workload { in_flight: 1, ..MIX })?;
    row("get, batches of 100, 8 in flight", Workload { batch: 100, in_flight: 8, ..GET })?;
    row("put, batches of 100, 8 in flight", Workload { batch: 100, in_flight: 8, ..PUT })?;
    for (size, get, put) in [("1 KB", get_1k, put_1k), ("100 KB, 64 in flight", get_100k, put_100k)] {
        pair.iter().try_for_each(|cluster| bench.fill(cluster, &get))?;
        row(&format!("get, {size}"), get)?;
        row(&format!("put, {size}"), put)?;
        for cluster in pair {
            bench.runtime.block_on(async { connect(&cluster.addresses(), &map_of(&get)).await?.clear().await })?;
        }
    }
    row("topic, to ten subscribers", Workload { operation: Operation::Topic, ..GET })?;

    let locks = Workload { operation: Operation::Lock, ..GET };
    let owners = bench.runtime.block_on(KeyLocks::owners(&pair[1].members[0].address, locks.keys))?;
    let shape = Shape { connections: 1, depth: locks.in_flight as usize / owners.len() };
    let theirs = |length| bench.pipe(&pair[1], (&KeyLocks::default(), &owners, shape), Work::Put(length));
    theirs(bench.length * 4)?;
    let runs = bench.alternate(|system| match system {
        0 => Ok(bench.load(&pair[0], &locks, bench.length)?.0),
        _ => theirs(bench.length),
    })?;
    table.add("try-lock and unlock", Unit::PerSecond, 1.0, sides(pair, &runs));
    Ok(())
}
