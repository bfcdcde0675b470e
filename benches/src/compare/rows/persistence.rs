//! What each mode of persistence costs puts on three members, and one member's `sync` beside Valkey's.

use anyhow::Result;
use filbert_node::bench::{Operation, Workload};

use super::{PUT, Rate, single};
use crate::compare::{
    Bench, Table,
    servers::{Cluster, System},
    table::Unit,
};

const MODES: [&str; 3] = ["none", "async", "sync"];
/// Few enough that every run takes in some compactions.
const KEYS: u32 = 200_000;

pub(super) fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let filbert = |mode| {
        Cluster::guarded(System::Filbert, &bench.peers)?
            .with_flags(&["--set", &format!("persistence={mode}")])
            .on_disk()
    };
    for (size, value_bytes) in [("100 B", 100), ("1 KB", 1000)] {
        let clusters = MODES.iter().map(|mode| filbert(mode)?.started(3, &bench.peers)).collect::<Result<Vec<_>>>()?;
        let workload = Workload { keys: KEYS, value_bytes, ..PUT };
        clusters.iter().try_for_each(|cluster| bench.fill(cluster, &workload))?;
        // Without a pause, in which a compaction could catch up untimed.
        let length = bench.length * bench.turns;
        let runs: [_; 3] = bench.alternate(|mode| Ok(bench.load(&clusters[mode], &workload, length)?.0))?;
        // Every value is checked as it is read.
        let read = Workload { operation: Operation::Get, ..workload };
        clusters.iter().try_for_each(|cluster| bench.load(cluster, &read, bench.length / 2).map(drop))?;
        for mode in [1, 2] {
            let sides = [Rate::side("Filbert", &runs[mode]), Rate::side("`none`", &runs[0])];
            table.add(format!("put of {size} with `{}`", MODES[mode]), Unit::PerSecond, sides);
        }
    }
    let ours = filbert(&"sync")?.with_flags(&["--threads", "1"]);
    let theirs =
        Cluster::new(System::Valkey).with_flags(&["--appendonly", "yes", "--appendfsync", "always"]).on_disk()?;
    let pair = [single::filled(bench, ours)?, single::filled(bench, theirs)?];
    for (shape, name) in single::SHAPES {
        let runs: [_; 2] = bench.rates(|at| single::put(bench, &pair[at], shape))?;
        table.add(format!("put with `sync`, 1 member, {name}"), Unit::PerSecond, super::sides(&pair, &runs));
    }
    Ok(())
}
