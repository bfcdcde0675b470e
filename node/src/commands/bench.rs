//! `filbert bench`: runs the [load generator](crate::bench) against a cluster, and removes its data afterwards.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use indicatif::HumanCount;

use crate::{
    bench::{Load, Measured, Workload},
    target::Target,
    ui::{output::Output, signals::Signals},
};

#[derive(Debug, clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    workload: Workload,
    /// How long to measure
    #[arg(long, default_value = "10s", value_parser = duration)]
    duration: Duration,
    /// How long to run before measuring
    #[arg(long, default_value = "1s", value_parser = duration, value_name = "DURATION")]
    warm_up: Duration,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let duration = filbert::parse_duration(text).ok().filter(|duration| duration.as_secs() <= 86_400);
    duration.ok_or("it must be like 500ms or 30s, and at most 24h")
}

pub(crate) async fn run(flags: Flags, target: Target, output: Output) -> Result<()> {
    ensure!(!flags.duration.is_zero(), "--duration must be above zero");
    // The name is random, so that the run touches nobody's data.
    let name = format!("filbert-bench-{:08x}", fastrand::u32(..));
    let load = Load::connect(&target.options()?, target.addresses(), &name).await?;
    let mut signals = Signals::catch()?;
    output.say(format_args!("{}, as `{name}`", flags.workload))?;
    let work = async {
        let measured = measure(&load, &flags).await;
        (measured, load.clear().await)
    };
    let mut stopped_by = None;
    let stop_at_once = async {
        stopped_by = Some(signals.next().await);
        load.stop();
        signals.next().await
    };
    let (measured, cleared) = tokio::select! {
        ended = work => ended,
        signal = stop_at_once => bail!("stopped by {signal} before map `{name}` was cleared"),
    };
    match (stopped_by.map_or(measured, |signal| Err(anyhow!("stopped by {signal}"))), cleared) {
        (Ok(measured), Ok(())) => output.result(&measured, describe(&measured, &flags.workload)),
        (Err(error), Ok(())) => Err(error),
        (Ok(_), Err(why)) => bail!("cannot clear map `{name}`: {why}"),
        (Err(error), Err(why)) => bail!("{error:#}; and map `{name}` was not cleared: {why}"),
    }
}

async fn measure(load: &Load, Flags { workload, duration, warm_up }: &Flags) -> Result<Measured> {
    load.fill(workload).await.context("cannot store the entries")?;
    load.run(workload, *warm_up).await?;
    load.run(workload, *duration).await
}

fn describe(measured: &Measured, workload: &Workload) -> String {
    let Measured { seconds, operations, per_second, p50_us, p99_us, p999_us, max_us, .. } = *measured;
    let operations = HumanCount(operations);
    let rate = HumanCount(per_second as u64);
    let mut text = format!(
        "{operations} operations in {seconds:.1} s: {rate} a second\n\
         latency: median {p50_us:.0} µs, p99 {p99_us:.0} µs, p99.9 {p999_us:.0} µs, longest {max_us:.0} µs"
    );
    if workload.rate.is_some_and(|offered| per_second < 0.95 * f64::from(offered)) {
        text += "\nwarning: the offered rate was not reached, so the latency is mostly time spent in line";
    }
    text
}
