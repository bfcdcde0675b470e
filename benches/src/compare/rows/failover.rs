//! How long the official Java client waits when one of three members fails. Each run has a new cluster.

use std::time::Instant;

use anyhow::Result;
use rustix::process::Signal;

use crate::compare::{
    Bench, Table,
    servers::{self, Cluster, Process, System},
    table::{Side, Unit},
};

const SYSTEMS: [System; 2] = [System::Filbert, System::Hazelcast(None)];

pub(super) fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    // The member that founds a cluster leads it, in both systems.
    let faults = [
        ("the newest member is killed", 2, Signal::KILL),
        ("the oldest member is killed", 0, Signal::KILL),
        ("the newest member goes silent", 2, Signal::STOP),
    ];
    for (name, victim, signal) in faults {
        let runs: [_; 2] = bench.alternate(|system| outage(bench, SYSTEMS[system], victim, signal))?;
        let sides = [0, 1].map(|system| Side::of(SYSTEMS[system].name(), runs[system].iter().copied()));
        table.add(format!("{name}: the Java client's wait"), Unit::Seconds, sides);
    }
    Ok(())
}

fn outage(bench: &Bench, system: System, victim: usize, signal: Signal) -> Result<f64> {
    let mut cluster = Cluster::start(system, 3, &bench.peers)?;
    let mut probe = Process::spawn(servers::java(&bench.peers, None).args(["Probe", &cluster.addresses()]))?;
    for _warm_up in 0..3 {
        probe.ask("", "done")?;
    }
    cluster.wait_safe()?;
    let struck = Instant::now();
    cluster.members[victim].process.signal(signal)?;
    probe.ask("", "done").map(|_| struck.elapsed().as_secs_f64())
}
