//! The memory that an entry takes on one member, beside Valkey. Each run has new servers.

use std::{mem::replace, thread::sleep, time::Duration};

use anyhow::Result;

use super::{ENTRIES, single};
use crate::compare::{
    Bench, Table,
    pipeline::Work,
    servers::{Cluster, System},
    table::{Side, Unit},
};

const SIZES: [(&str, u32); 2] = [("1M", ENTRIES), ("10M", 10 * ENTRIES)];
const SYSTEMS: [System; 2] = [System::Filbert, System::Valkey];
/// For allocators to give back what they no longer use.
pub(super) const REST: Duration = Duration::from_millis(1500);

pub(super) fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let sizes = &SIZES[..if bench.quick { 1 } else { 2 }];
    let runs: [_; 2] = bench.alternate(|system| grow(bench, SYSTEMS[system], sizes))?;
    for (size, (name, _)) in sizes.iter().enumerate() {
        let side = |at: usize| Side::of(SYSTEMS[at].name(), runs[at].iter().map(|run| run[size]));
        table.add(format!("memory for each of {name} entries"), Unit::Bytes, [0, 1].map(side));
    }
    Ok(())
}

/// The bytes for each entry, at each size.
fn grow(bench: &Bench, system: System, sizes: &[(&str, u32)]) -> Result<Vec<f64>> {
    let server = Cluster::start(system, 1, &bench.peers)?;
    let (empty, mut stored) = (server.resident_bytes()?, 0);
    let stage = |&(_, size): &(&str, u32)| {
        single::drive(bench, &server, replace(&mut stored, size)..size, single::PIPELINED, Work::Fill)?;
        sleep(REST);
        Ok((server.resident_bytes()? - empty) / f64::from(size))
    };
    sizes.iter().map(stage).collect()
}
