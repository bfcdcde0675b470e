//! Many times the load that saturates a cluster, and what a quiet client makes of it.

use std::{
    fmt, thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use filbert::Options;
use filbert_tests::process::Cluster;
use serde::Serialize;
use tokio::runtime::{Builder, Runtime};

use super::{
    caller::{self, Tally},
    lookout::{self, Sightings},
};
use crate::Report;

/// How many clients, and how many operations each has in flight. The first saturates the cluster.
const LOADS: [(u32, u32); 5] = [(1, 256), (10, 256), (1, 2560), (80, 32), (100, 256)];

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// How long each load lasts
    #[arg(long, default_value_t = 10)]
    seconds: u64,
}

#[derive(Serialize)]
pub(crate) struct Overload(Vec<Row>);

#[derive(Serialize)]
struct Row {
    clients: u32,
    in_flight: u32,
    operations_per_second: f64,
    quiet_p99_ms: f64,
    errors: u64,
    wrong_values: u64,
    sightings: Sightings,
}

pub(crate) fn run(cluster: &Cluster, flags: &Flags) -> Result<Overload> {
    let runtime = Runtime::new()?;
    let measure = |load| runtime.block_on(measure(cluster, load, Duration::from_secs(flags.seconds)));
    LOADS.into_iter().map(measure).collect::<Result<_>>().map(Overload)
}

async fn measure(cluster: &Cluster, (clients, in_flight): (u32, u32), time: Duration) -> Result<Row> {
    let (addresses, name) = (cluster.addresses(), format!("load-{clients}-{in_flight}"));
    let mut maps = Vec::new();
    for _ in 0..clients {
        maps.push(filbert::connect(&addresses).await?.map(&name));
    }
    let began = Instant::now();
    let end = began + time;
    // It has a thread of its own, or it would measure the queue of this process.
    let quiet = thread::spawn(move || {
        let caller =
            async { anyhow::Ok(caller::run(filbert::connect(&addresses).await?.map(&name), u32::MAX, end).await) };
        Builder::new_current_thread().enable_all().build()?.block_on(caller)
    });
    let mut lookouts = Vec::new();
    for member in &cluster.members {
        let pinned = Options::new().route_to_owners(false).connect(member.address()).await?;
        lookouts.push(tokio::spawn(lookout::watch(pinned, end)));
    }
    let call = |(caller, map): (u32, &filbert::Map<u64, String>)| tokio::spawn(caller::run(map.clone(), caller, end));
    let (mut tally, mut sightings) = (Tally::new(), Sightings::default());
    for caller in Vec::from_iter((0..clients * in_flight).zip(maps.iter().cycle()).map(call)) {
        tally.add(caller.await?).context("cannot sum the latencies")?;
    }
    let operations_per_second = tally.microseconds.len() as f64 / began.elapsed().as_secs_f64();
    for lookout in lookouts {
        sightings.add(&lookout.await?);
    }
    let quiet = quiet.join().expect("it does not panic")?;
    maps[0].clear().await?;
    Ok(Row {
        clients,
        in_flight,
        operations_per_second,
        quiet_p99_ms: quiet.microseconds.value_at_quantile(0.99) as f64 / 1e3,
        errors: tally.errors + quiet.errors,
        wrong_values: tally.wrong_values + quiet.wrong_values,
        sightings,
    })
}

impl Report for Overload {
    fn verdict(&self) -> Result<()> {
        for Row { clients, in_flight, errors, wrong_values, sightings, .. } in &self.0 {
            let faults = [*errors, *wrong_values, sightings.polls_without_lease, sightings.sessions_ended];
            ensure!(
                faults == [0; 4],
                "{clients} x {in_flight}: errors, wrong values, lapses and failovers: {faults:?}"
            );
        }
        Ok(())
    }
}

impl fmt::Display for Overload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| clients | in flight at each | operations a second | of the first row | a quiet client's p99 |")?;
        write!(f, "| --- | --- | --- | --- | --- |")?;
        for Row { clients, in_flight, operations_per_second: rate, quiet_p99_ms, .. } in &self.0 {
            let share = rate / self.0[0].operations_per_second;
            write!(f, "\n| {clients} | {in_flight} | {rate:.0} | {share:.2} | {quiet_p99_ms:.1} ms |")?;
        }
        Ok(())
    }
}
