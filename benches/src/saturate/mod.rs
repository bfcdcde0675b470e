//! All the load that the machine can carry, which must not be mistaken for a failure.

mod caller;
mod cpu;
mod lookout;
pub(crate) mod overload;
mod report;

use std::{
    thread::{self, available_parallelism},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use caller::Tally;
use filbert::Options;
use filbert_tests::process::Cluster;
use lookout::Sightings;
use report::Saturation;
use tokio::runtime::Runtime;

/// What the leader logs when it ends a session, and what a member logs when it finds out.
const EXPIRY_LINES: [&str; 2] = ["leases ran out", "session has expired"];

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// How long to run; fractions are allowed
    #[arg(long, default_value = "10", value_parser = minutes)]
    minutes: Duration,
    /// How many operations are in flight at once
    #[arg(long, default_value_t = 512, value_parser = clap::value_parser!(u32).range(1..))]
    callers: u32,
    /// Run a busy loop on every core besides
    #[arg(long)]
    busy: bool,
}

fn minutes(text: &str) -> Result<Duration, &'static str> {
    let minutes = text.parse().ok().filter(|minutes: &f64| *minutes > 0.0 && *minutes <= 1e6);
    minutes.map(|minutes| Duration::from_secs_f64(minutes * 60.0)).ok_or("it must be above 0 and at most a million")
}

pub(crate) fn run(mut cluster: Cluster, flags: &Flags) -> Result<Saturation> {
    let runtime = Runtime::new()?;
    let client = runtime.block_on(filbert::connect(cluster.addresses()))?;
    let (began, cpu_before) = (Instant::now(), cpu::used());
    let end = began + flags.minutes;
    let cores = available_parallelism()?.get();
    for _ in 0..if flags.busy { cores } else { 0 } {
        thread::spawn(move || while Instant::now() < end {});
    }
    let (tally, sightings) = runtime.block_on(async {
        let mut lookouts = Vec::new();
        for member in &cluster.members {
            let pinned = Options::new().route_to_owners(false).connect(member.address()).await?;
            lookouts.push(tokio::spawn(lookout::watch(pinned, end)));
        }
        let call = |caller| tokio::spawn(caller::run(client.map("load"), caller, end));
        let (mut tally, mut sightings) = (Tally::new(), Sightings::default());
        for caller in Vec::from_iter((0..flags.callers).map(call)) {
            tally.add(caller.await?).context("cannot sum the latencies")?;
        }
        for lookout in lookouts {
            sightings.add(&lookout.await?);
        }
        anyhow::Ok((tally, sightings))
    })?;
    let seconds = began.elapsed().as_secs_f64();

    // All at once, so that none lives to log the death of another.
    cluster.members.iter_mut().for_each(|member| member.process().kill());
    let logs: String = cluster.members.iter_mut().map(|member| member.finish().stderr).collect();
    let expiries = logs.lines().filter(|line| EXPIRY_LINES.iter().any(|expiry| line.contains(expiry)));
    let cpu = cpu::used().zip(cpu_before).map(|(after, before)| (after - before).as_secs_f64());
    let milliseconds = |quantile| tally.microseconds.value_at_quantile(quantile) as f64 / 1e3;
    Ok(Saturation {
        seconds,
        callers: flags.callers,
        operations: tally.microseconds.len(),
        operations_per_second: tally.microseconds.len() as f64 / seconds,
        p50_ms: milliseconds(0.5),
        p99_ms: milliseconds(0.99),
        max_ms: milliseconds(1.0),
        cores,
        cpu_percent: cpu.map(|cpu| 100.0 * cpu / seconds / cores as f64),
        errors: tally.errors,
        an_error: tally.an_error,
        wrong_values: tally.wrong_values,
        sightings,
        expiries_logged: expiries.map(String::from).collect(),
    })
}
