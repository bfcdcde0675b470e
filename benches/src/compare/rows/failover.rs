//! How long the official Java client waits when one of three members fails. Each run has a new cluster.

use std::{
    sync::mpsc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::Result;
use rustix::process::Signal;

use crate::compare::{
    Bench, Table,
    servers::{self, Cluster, Process, System},
    table::{Side, Unit},
};

const SYSTEMS: [System; 2] = [System::Filbert, System::Hazelcast(None)];

/// For how long a run has the machine to itself after its fault. A client that waits longer is idle until a timeout,
/// so the next run begins beside it.
const ALONE_FOR: Duration = Duration::from_secs(8);

pub(super) fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    // The member that founds a cluster leads it, in both systems.
    let faults = [
        ("the newest member is killed", 2, Signal::KILL),
        ("the oldest member is killed", 0, Signal::KILL),
        ("the newest member goes silent", 2, Signal::STOP),
    ];
    for (name, victim, signal) in faults {
        let runs: [_; 2] = bench.alternate(|system| outage(bench, SYSTEMS[system], victim, signal))?;
        let [ours, theirs] = runs
            .map(|runs| runs.into_iter().map(|run| run.join().expect("a run panicked")).collect::<Result<Vec<f64>>>());
        let sides = [Side::of(SYSTEMS[0].name(), ours?), Side::of(SYSTEMS[1].name(), theirs?)];
        table.add(format!("{name}: the Java client's wait"), Unit::Seconds, sides);
    }
    Ok(())
}

/// The thread gives the seconds from the fault until the client has written to every partition.
fn outage(bench: &Bench, system: System, victim: usize, signal: Signal) -> Result<JoinHandle<Result<f64>>> {
    let mut cluster = Cluster::start(system, 3, &bench.peers)?;
    let mut probe = Process::spawn(servers::java(&bench.peers, None).args(["Probe", &cluster.addresses()]))?;
    for _warm_up in 0..3 {
        probe.ask("", "done")?;
    }
    cluster.wait_safe()?;
    let (running, ended) = mpsc::sync_channel::<()>(0);
    let run = thread::spawn(move || {
        let (_running, cluster, struck) = (running, cluster, Instant::now());
        cluster.members[victim].process.signal(signal)?;
        probe.ask("", "done").map(|_| struck.elapsed().as_secs_f64())
    });
    let _ = ended.recv_timeout(ALONE_FOR);
    Ok(run)
}
