//! The same clusters, from Hazelcast's own client. Each has a driver process of its own, and Filbert's has the jar.

use std::time::Duration;

use anyhow::{Context, Result};

use super::{GET, Rate, sides};
use crate::compare::{
    Bench, Peers, Table,
    pipeline::MAP,
    servers::{self, Cluster, Process},
    table::Unit,
};

const WARM_UP: Duration = Duration::from_secs(8);

pub(super) fn measure(bench: &Bench, pair: &[Cluster; 2], table: &mut Table) -> Result<()> {
    let start = |cluster: &Cluster, classpath: &str| {
        let mut command = servers::java(&bench.peers, Some(1));
        command.args(["-cp", classpath, "Driver", &cluster.addresses(), MAP]);
        Process::spawn(command.args([GET.keys, GET.value_bytes, GET.in_flight].map(|number| number.to_string())))
    };
    let Peers { classpath, jar, .. } = &bench.peers;
    let mut drivers = [start(&pair[0], &format!("{classpath}:{jar}"))?, start(&pair[1], classpath)?];
    for operation in ["put", "get", "executeOnKey"] {
        drivers.iter_mut().try_for_each(|driver| run(driver, operation, WARM_UP).map(drop))?;
    }
    for (operation, target) in [("get", 1.5), ("put", 1.5), ("executeOnKey", 0.5)] {
        let runs = bench.alternate(|at| Rate::of(&pair[at], || run(&mut drivers[at], operation, bench.length)))?;
        table.add(format!("{operation}, from the Java client"), Unit::PerSecond, target, sides(pair, &runs));
    }
    Ok(())
}

pub(super) fn run(driver: &mut Process, operation: &str, length: Duration) -> Result<(u64, f64)> {
    let answer = driver.ask(&format!("{operation} {}", length.as_millis()), "done")?;
    let (operations, seconds) = answer.split_once(' ').context("the Java driver's answer is malformed")?;
    Ok((operations.parse()?, seconds.parse()?))
}
