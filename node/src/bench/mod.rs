//! `filbert bench`: the load generator. It uses only the SDK, so it drives Hazelcast too.

mod callers;
mod entries;
mod load;
mod tally;
mod workload;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
pub use entries::{KeyText, Keys, Values};
use indicatif::HumanCount;
pub use load::Load;
pub use tally::Measured;
pub use workload::{Distribution, Operation, Workload};

use crate::{args::Target, output::Output, signals::Signals};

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
    let duration = humantime::parse_duration(text).ok().filter(|duration| duration.as_secs() <= 86_400);
    duration.ok_or("it must be like 500ms or 30s, and at most 24h")
}

pub(crate) async fn run(flags: Flags, target: Target, output: Output) -> Result<()> {
    ensure!(!flags.duration.is_zero(), "--duration must be above zero");
    // A name of its own, so that it touches nobody's data.
    let name = format!("filbert-bench-{:08x}", fastrand::u32(..));
    let load = Load::connect(&target.options(), target.addresses(), &name).await?;
    let mut signals = Signals::catch()?;
    let measure = async {
        output.say(flags.workload)?;
        load.fill(&flags.workload).await.context("cannot store the entries")?;
        load.run(&flags.workload, flags.warm_up).await?;
        load.run(&flags.workload, flags.duration).await
    };
    let measured = tokio::select! {
        measured = measure => measured,
        signal = signals.next() => Err(anyhow::anyhow!("stopped by {signal}")),
    };
    let cleared = load.clear().await;
    let measured = match (measured, cleared) {
        (Ok(measured), Ok(())) => measured,
        (Err(error), Ok(())) => return Err(error),
        (Ok(_), Err(error)) => bail!("cannot clear map `{name}`: {error}"),
        (Err(error), Err(_)) => bail!("{error:#}; map `{name}` was not cleared"),
    };
    output.result(&measured, describe(&measured, &flags.workload))
}

fn describe(measured: &Measured, workload: &Workload) -> String {
    let Measured { seconds, operations, per_second, p50_us, p99_us, p999_us, max_us, .. } = *measured;
    let (operations, rate) = (HumanCount(operations), HumanCount(per_second as u64));
    let mut text = format!(
        "{operations} operations in {seconds:.1} s: {rate} a second\n\
         latency: median {p50_us:.0} µs, p99 {p99_us:.0} µs, p99.9 {p999_us:.0} µs, longest {max_us:.0} µs"
    );
    if workload.rate.is_some_and(|offered| per_second < 0.95 * f64::from(offered)) {
        text += "\nwarning: the offered rate was not reached, so the latency is mostly time spent in line";
    }
    text
}
