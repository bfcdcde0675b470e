//! Clusters too large for one machine: real members with no data, on a simulated network and clock.
//!
//! Their own work takes no simulated time, so the times are those of the protocol alone.

mod world;

use std::{fmt, time::Duration};

use anyhow::{Result, ensure};
use filbert::{Config, Grid, Status};
use serde::Serialize;
use tokio::{
    runtime::Builder,
    time::{Instant, sleep},
};
use world::World;

const FOUNDERS: u16 = 3;
const PATIENCE: Duration = Duration::from_secs(120);
/// How long the members get to finish their dialling, and then how long their traffic is counted.
const IDLE: Duration = Duration::from_secs(4);

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The sizes to try
    #[arg(long, value_delimiter = ',', default_value = "10,100,250", value_parser = clap::value_parser!(u16).range(4..))]
    members: Vec<u16>,
}

#[derive(Serialize)]
pub(crate) struct Report(Vec<Figures>);

#[derive(Serialize)]
struct Figures {
    members: u16,
    /// Until `safe`: from a start of all at once, and from the crash of one.
    start_seconds: f64,
    crash_seconds: f64,
    /// Bytes a second that an idle member sends: the median, and the most.
    idle_traffic: [u64; 2],
    /// The least and the most that any member has.
    primaries: [u32; 2],
    copies: [u32; 2],
}

pub(crate) fn run(flags: &Flags) -> Result<Report> {
    let simulate =
        |&size| Builder::new_current_thread().enable_time().start_paused(true).build()?.block_on(measure(size));
    flags.members.iter().map(simulate).collect::<Result<_>>().map(Report)
}

async fn measure(members: u16) -> Result<Figures> {
    let (world, address) = (World::new(), |number: u16| format!("10.0.{}.{}:5701", number / 256, number % 256));
    let (mut hosts, mut grids) = (Vec::new(), Vec::new());
    let began = Instant::now();
    for number in 1..=members {
        let (host, seams) = world.add_host(number.into());
        let config = Config::new().listen(address(number)).join((1..=FOUNDERS).map(address));
        grids.push(Grid::start(config.insecure().on_current_runtime().seams(seams)).await?);
        hosts.push(host);
    }
    until_safe(&grids).await?;
    let start_seconds = began.elapsed().as_secs_f64();

    sleep(IDLE).await;
    let before = Vec::from_iter(hosts.iter().map(|host| host.bytes_sent()));
    sleep(IDLE).await;
    let mut rates =
        Vec::from_iter(hosts.iter().zip(before).map(|(host, had)| (host.bytes_sent() - had) / IDLE.as_secs()));
    rates.sort_unstable();
    let status = until_safe(&grids).await?;
    let range = |count: fn(&filbert::MemberStatus) -> u32| {
        status.members.iter().map(count).fold([u32::MAX, 0], |[least, most], it| [least.min(it), most.max(it)])
    };

    let crashed = Instant::now();
    grids.pop();
    until_safe(&grids).await?;
    Ok(Figures {
        members,
        start_seconds,
        crash_seconds: crashed.elapsed().as_secs_f64(),
        idle_traffic: [rates[rates.len() / 2], rates[rates.len() - 1]],
        primaries: range(|member| member.primaries),
        copies: range(|member| member.primaries + member.backups),
    })
}

async fn until_safe(grids: &[Grid]) -> Result<Status> {
    let began = Instant::now();
    loop {
        let status = grids[0].status().await?;
        if status.safe && status.members.len() == grids.len() {
            return Ok(status);
        }
        let Status { members, partitions, .. } = status;
        ensure!(
            began.elapsed() < PATIENCE,
            "{} of {} members have joined, with {partitions:?}",
            members.len(),
            grids.len()
        );
        sleep(Duration::from_millis(100)).await;
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "| members | `safe` after a start | after a crash | an idle member sends | the busiest |")?;
        write!(f, " primaries each | copies each |\n| --- | --- | --- | --- | --- | --- | --- |")?;
        for Figures { members, start_seconds, crash_seconds, idle_traffic, primaries, copies } in &self.0 {
            let [median, most] = idle_traffic.map(|bytes| bytes as f64 / 1e3);
            let [primaries, copies] = [primaries, copies].map(|[least, most]| format!("{least} to {most}"));
            write!(
                f,
                "\n| {members} | {start_seconds:.1} s | {crash_seconds:.1} s | {median:.1} kB/s | {most:.1} kB/s |"
            )?;
            write!(f, " {primaries} | {copies} |")?;
        }
        Ok(())
    }
}

impl crate::Report for Report {
    fn verdict(&self) -> Result<()> {
        let is_even = |&Figures { primaries: [least, most], .. }: &Figures| most - least <= 1;
        ensure!(self.0.iter().all(is_even), "some member leads two partitions more than another");
        Ok(())
    }
}
