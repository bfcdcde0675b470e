//! One empty member. Hazelcast has Java's default heap, and looks for no other member.

use std::{thread::sleep, time::Instant};

use anyhow::Result;

use super::memory::REST;
use crate::compare::{
    Bench, Table,
    servers::{Cluster, System},
    table::{Side, Unit},
};

const SYSTEMS: [System; 2] = [System::Filbert, System::Hazelcast(None)];

pub(super) fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let runs: [_; 2] = bench.alternate(|system| {
        let began = Instant::now();
        let member = Cluster::alone(SYSTEMS[system], &bench.peers)?;
        let seconds = began.elapsed().as_secs_f64();
        sleep(REST * 2);
        Ok([seconds, member.resident_bytes()?, member.members[0].process.bytes("RssAnon")?])
    })?;
    let sides = |figure: usize| [0, 1].map(|at| Side::of(SYSTEMS[at].name(), runs[at].iter().map(|run| run[figure])));
    table.add("start to ready", Unit::Seconds, sides(0));
    table.add("idle memory", Unit::Bytes, sides(1));
    table.add("idle memory, less code and other mapped files", Unit::Bytes, sides(2));
    Ok(())
}
