//! One member beside Valkey, both from the bare driver. Each run has new servers.

use std::{thread::sleep, time::Duration};

use anyhow::Result;

use super::{ENTRIES, Rate};
use crate::compare::{
    Bench, Table,
    pipeline::{Dialect, Keys, Maps, Resp, Shape, Share, Work},
    servers::{Cluster, System},
    table::{Side, Unit},
};

const SHAPE: Shape = Shape { connections: 8, depth: 32 };
const SIZES: [(&str, u32); 2] = [("1M", ENTRIES), ("10M", 10 * ENTRIES)];
const SYSTEMS: [System; 2] = [System::Filbert, System::Valkey];
/// For allocators to give back what they no longer use.
pub(super) const REST: Duration = Duration::from_millis(1500);

/// One server at one size.
struct Stage {
    bytes_each: f64,
    /// Of gets, and of puts.
    rates: [Rate; 2],
}

pub(super) fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let sizes = &SIZES[..if bench.quick { 1 } else { 2 }];
    let runs: [Vec<Vec<Stage>>; 2] = bench.alternate(|system| match SYSTEMS[system] {
        System::Filbert => grow(bench, System::Filbert, &Maps::new(), sizes),
        system => grow(bench, system, &Resp::valkey(), sizes),
    })?;
    let rates = |system: usize, size: usize, operation: usize| {
        Rate::side(SYSTEMS[system], &Vec::from_iter(runs[system].iter().map(|run| run[size].rates[operation])))
    };
    for (operation, name) in ["get", "put"].into_iter().enumerate() {
        let sides = [0, 1].map(|system| rates(system, 0, operation));
        table.add(format!("{name}, 1 member, 8 × 32 in flight"), Unit::PerSecond, 1.0, sides);
        if sizes.len() > 1 {
            let sides = [rates(0, 1, operation), rates(0, 0, operation).named("at 1M")];
            table.add(format!("{name}, the same with 10M entries"), Unit::PerSecond, 0.75, sides);
        }
    }
    for (size, (name, _)) in sizes.iter().enumerate() {
        let side = |at: usize| Side::of(SYSTEMS[at].name(), runs[at].iter().map(|run| run[size].bytes_each));
        table.add(format!("memory for each of {name} entries"), Unit::Bytes, 1.0, [0, 1].map(side));
    }
    Ok(())
}

fn grow(bench: &Bench, system: System, dialect: &impl Dialect, sizes: &[(&str, u32)]) -> Result<Vec<Stage>> {
    let server = Cluster::start(system, 1, &bench.peers)?;
    let run = |keys, work| {
        let share = Share { address: server.addresses(), keys: Keys::Range(keys) };
        bench.pipe(&server, (dialect, &[share], SHAPE), work)
    };
    let (empty, mut stored, mut stages) = (server.resident_bytes()?, 0, Vec::new());
    for &(_, size) in sizes {
        run(std::mem::replace(&mut stored, size)..size, Work::Fill)?;
        sleep(REST);
        let bytes_each = (server.resident_bytes()? - empty) / f64::from(size);
        let rates = [run(0..size, Work::Get(bench.length))?, run(0..size, Work::Put(bench.length))?];
        stages.push(Stage { bytes_each, rates });
    }
    Ok(stages)
}
