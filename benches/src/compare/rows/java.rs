//! The same clusters, from Hazelcast's own client. Each has a driver process of its own, and Filbert's has the jar.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{GET, Rate, sides};
use crate::compare::{
    Bench, Peers, Table,
    pipeline::MAP,
    servers::{self, Cluster, Process, System},
    table::{Side, Unit},
};

const WARM_UP: Duration = Duration::from_secs(6);

/// As applications call it. The echo shows what any server must spend on this client's traffic.
pub(super) fn measure_blocking(bench: &Bench, pair: &[Cluster; 2], table: &mut Table) -> Result<()> {
    let echo = Cluster::of_echoes(3)?;
    let clusters = [&pair[0], &pair[1], &echo];
    let mut drivers = clusters.iter().map(|cluster| driver(bench, cluster)).collect::<Result<Vec<_>>>()?;
    warm_up(&mut drivers, &["put 64", "get 64", "put 64"])?;
    for (operation, name) in [
        ("get 64", "get, 64 threads"),
        ("put 64", "put, 64 threads"),
        ("get 1", "get, one caller"),
        ("put 1", "put, one caller"),
    ] {
        let runs: [_; 3] =
            bench.rates(|at| Rate::of(clusters[at], || run(&mut drivers[at], operation, bench.length)))?;
        let system = |at: usize| clusters[at].system.name();
        table.add(format!("Java {name}"), Unit::PerSecond, [0, 1].map(|at| Rate::side(system(at), &runs[at])));
        for peer in [1, 2] {
            let cpu = [0, peer].map(|at| Side::of(system(at), runs[at].iter().map(Rate::cpu_each)));
            table.add(format!("Java {name}: servers' CPU"), Unit::Seconds, cpu);
        }
    }
    Ok(())
}

pub(super) fn measure_async(bench: &Bench, pair: &[Cluster; 2], table: &mut Table) -> Result<()> {
    let mut drivers = [driver(bench, &pair[0])?, driver(bench, &pair[1])?];
    warm_up(&mut drivers, &["putAsync 1", "getAsync 1", "executeOnKey 1"])?;
    for (operation, name) in [("getAsync 1", "getAsync"), ("putAsync 1", "setAsync"), ("executeOnKey 1", "submitToKey")]
    {
        let runs = bench.rates(|at| Rate::of(&pair[at], || run(&mut drivers[at], operation, bench.length)))?;
        table.add(format!("Java {name}, 256 in flight"), Unit::PerSecond, sides(pair, &runs));
    }
    Ok(())
}

/// Starts `Driver.java`.
pub(super) fn driver(bench: &Bench, cluster: &Cluster) -> Result<Process> {
    let Peers { classpath, jar, .. } = &bench.peers;
    let classpath = if cluster.system == System::Filbert { &format!("{classpath}:{jar}") } else { classpath };
    let mut command = servers::java(&bench.peers, Some(1));
    command.args(["-cp", classpath, "Driver", &cluster.addresses(), MAP]);
    command.args([GET.keys, GET.value_bytes, GET.in_flight].map(|number| number.to_string()));
    Process::spawn(command.args(cluster.login().into_iter().flat_map(<[_; 2]>::from)))
}

pub(super) fn warm_up(drivers: &mut [Process], operations: &[&str]) -> Result<()> {
    operations.iter().try_for_each(|it| drivers.iter_mut().try_for_each(|driver| run(driver, it, WARM_UP).map(drop)))
}

pub(super) fn run(driver: &mut Process, operation: &str, length: Duration) -> Result<(u64, f64)> {
    let answer = driver.ask(&format!("{operation} {}", length.as_millis()), "done")?;
    let (operations, seconds) = answer.split_once(' ').context("the Java driver's answer is malformed")?;
    Ok((operations.parse()?, seconds.parse()?))
}
