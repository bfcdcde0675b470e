//! Catalogs over wide-area links: catching up, a heal between two clusters, and what an idle link carries.

mod couchdb;
mod link;

use std::{
    fmt,
    ops::Range,
    path::PathBuf,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use filbert::{Client, Options, Remote};
use filbert_tests::process::{Cluster, Lab, Member};
use futures_util::{StreamExt, TryStreamExt, stream};
use link::Link;
use serde::Serialize;
use tokio::{runtime::Runtime, time::sleep};

const CATALOG: &str = "measured";
const RECORD_BYTES: usize = 1000;
const ID_BYTES: usize = 24;
const ROUND_TRIP: Duration = Duration::from_millis(200);
const CUT_EVERY: Duration = Duration::from_secs(10);
const DIFFERING: u64 = 1000;
const IDLE_FOR: Duration = Duration::from_secs(30);
const DEADLINE: Duration = Duration::from_secs(1800);

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// How long the records of each catch-up need on the link, in seconds; 0 leaves those rows out
    #[arg(long, default_value_t = 60)]
    seconds: u64,
    /// How many records the two clusters have in common; 0 leaves the heal out
    #[arg(long, default_value_t = 1_000_000)]
    records: u64,
    /// Also heal beside CouchDB, whose `bin` and `etc` are in this directory
    #[arg(long, value_name = "DIR")]
    couchdb: Option<PathBuf>,
}

#[derive(Serialize)]
pub(crate) struct Report {
    catch_ups: Vec<CatchUp>,
    heal: Option<Heal>,
    beside_couchdb: Option<couchdb::Heals>,
}

#[derive(Clone, Copy, Serialize)]
struct CatchUp {
    /// Otherwise a remote.
    is_edge: bool,
    megabits: f64,
    is_cut: bool,
    /// The time that it took, over the time that the ids and records need on the link.
    ratio: f64,
}

#[derive(Serialize)]
struct Heal {
    records: u64,
    /// The bytes on the link, over those of the ids and records that differ.
    bytes_ratio: f64,
    round_trips: f64,
    idle_bytes_a_second: f64,
}

pub(crate) fn run(lab: &Lab, flags: &Flags) -> Result<Report> {
    let runtime = Runtime::new()?;
    let beside_couchdb = flags.couchdb.as_ref().map(|it| couchdb::run(lab, &runtime, it)).transpose()?;
    runtime.block_on(async {
        let mut rows = Vec::new();
        for is_edge in [false, true].into_iter().filter(|_| flags.seconds > 0) {
            for (megabits, is_cut) in [(2.0, false), (2.0, true), (10.0, false), (10.0, true)] {
                rows.push(Sites::prepare(lab, CatchUp { is_edge, megabits, is_cut, ratio: 0.0 }, flags.seconds).await?);
            }
        }
        // Each waits for its own link, so they can run side by side.
        rows.iter_mut().for_each(|sites| sites.behind.start());
        let catch_ups = futures_util::future::try_join_all(rows.into_iter().map(Sites::catch_up)).await?;
        let heal = if flags.records > 0 { Some(heal(lab, flags.records).await?) } else { None };
        Ok(Report { catch_ups, heal, beside_couchdb })
    })
}

/// A member that has records, and one that lacks them and is stopped.
struct Sites {
    row: CatchUp,
    _ahead: Member,
    behind: Member,
    link: Arc<Link>,
    records: u64,
}

impl Sites {
    async fn prepare(lab: &Lab, row: CatchUp, seconds: u64) -> Result<Self> {
        let mut ahead = Member::new(lab);
        let mut behind = Member::new(lab);
        let link = Link::to(ahead.address(), row.megabits, ROUND_TRIP).await?;
        ahead.flags = ["--advertise", &link.address].map(String::from).into();
        if row.is_edge {
            // Nothing listens at its address, so it is as if behind NAT, and all goes over the one link.
            let flags = ["--join", &link.address, "--set", "lite=true", "--advertise", "127.0.0.1:1"];
            behind.flags = flags.map(String::from).into();
        }
        ahead.start();
        ahead.wait_ready();
        let source = connect(&ahead).await?;
        write(&source, 0..1, RECORD_BYTES).await?;
        behind.start();
        behind.wait_ready();
        let target = connect(&behind).await?;
        if !row.is_edge {
            target.add_remote(Remote::new("ahead", [&link.address], CATALOG)).await?;
        }
        until_it_has(&target, 1).await?;
        behind.kill();
        let records = (row.megabits * 1e6 / 8.0) as u64 * seconds / (RECORD_BYTES + ID_BYTES) as u64;
        write(&source, 1..records + 1, RECORD_BYTES).await?;
        Ok(Self { row, _ahead: ahead, behind, link, records })
    }

    async fn catch_up(self) -> Result<CatchUp> {
        let began = Instant::now();
        let target = connect(&self.behind).await?;
        let cut = async {
            loop {
                sleep(CUT_EVERY).await;
                self.link.cut();
            }
        };
        tokio::select! {
            () = cut, if self.row.is_cut => {}
            arrived = until_it_has(&target, self.records + 1) => arrived?,
        }
        let needed = (self.records * (RECORD_BYTES + ID_BYTES) as u64 * 8) as f64 / (self.row.megabits * 1e6);
        Ok(CatchUp { ratio: began.elapsed().as_secs_f64() / needed, ..self.row })
    }
}

async fn heal(lab: &Lab, records: u64) -> Result<Heal> {
    let clusters = [(); 2].map(|()| Cluster::start(lab, 3));
    let near = connect(&clusters[0].members[0]).await?;
    let far = connect(&clusters[1].members[0]).await?;
    let link = Link::to(clusters[1].members[0].address(), 10_000.0, Duration::ZERO).await?;
    let remote = Remote::new("far", [&link.address], CATALOG);
    write(&near, 0..records, 50).await?;
    near.add_remote(remote.clone()).await?;

    // The same heal at two round trips, of which the difference gives their number.
    let mut held = records;
    let mut times = Vec::new();
    let mut bytes = 0;
    for round_trip in [0, 0, 1].map(Duration::from_secs) {
        until_it_has(&far, held).await?;
        until(async || Ok(near.remotes().await?[0].in_step)).await?;
        clusters.iter().for_each(|cluster| drop(cluster.wait_converged(CATALOG)));
        near.remove_remote("far").await?;
        sleep(Duration::from_secs(1)).await;
        write(&near, held..held + DIFFERING / 2, RECORD_BYTES).await?;
        write(&far, held + DIFFERING / 2..held + DIFFERING, RECORD_BYTES).await?;
        held += DIFFERING;
        *link.round_trip.lock() = round_trip;
        link.bytes.store(0, Relaxed);
        let began = Instant::now();
        near.add_remote(remote.clone()).await?;
        tokio::try_join!(until_it_has(&near, held), until_it_has(&far, held))?;
        times.push(began.elapsed().as_secs_f64());
        until(async || Ok(near.remotes().await?[0].in_step)).await?;
        bytes = bytes.max(link.bytes.load(Relaxed));
    }
    sleep(Duration::from_secs(3)).await;
    link.bytes.store(0, Relaxed);
    sleep(IDLE_FOR).await;
    Ok(Heal {
        records,
        bytes_ratio: bytes as f64 / (DIFFERING * (RECORD_BYTES + ID_BYTES) as u64) as f64,
        round_trips: times[2] - times[1],
        idle_bytes_a_second: link.bytes.load(Relaxed) as f64 / IDLE_FOR.as_secs_f64(),
    })
}

async fn connect(member: &Member) -> Result<Client> {
    Ok(Options::new().route_to_owners(false).timeout(Duration::from_secs(60)).connect(member.address()).await?)
}

/// The records are random bytes, so compression gains nothing.
async fn write(client: &Client, numbers: Range<u64>, bytes: usize) -> Result<()> {
    let catalog = client.catalog::<Vec<u8>>(CATALOG);
    let record = |number| {
        let mut rng = fastrand::Rng::with_seed(number);
        (id(number), (0..bytes).map(|_| rng.u8(..)).collect())
    };
    let batches = stream::iter(numbers.map(record)).chunks(900_000 / (bytes + ID_BYTES));
    Ok(batches.map(|batch| catalog.put_all(batch)).buffered(4).try_for_each(async |_| Ok(())).await?)
}

fn id(number: u64) -> String {
    format!("doi:10.5/{:015x}", fastrand::Rng::with_seed(!number).u64(..1 << 60))
}

async fn until_it_has(client: &Client, records: u64) -> Result<()> {
    until(async || Ok(client.catalog::<Vec<u8>>(CATALOG).status().await?.records == records)).await
}

async fn until(mut is_done: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let began = Instant::now();
    while !is_done().await? {
        ensure!(began.elapsed() < DEADLINE, "gave up waiting");
        sleep(Duration::from_millis(50)).await;
    }
    Ok(())
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for CatchUp { is_edge, megabits, is_cut, ratio } in &self.catch_ups {
            let who = if *is_edge { "an edge" } else { "a remote" };
            let cuts = if *is_cut { ", cut every 10 s" } else { "" };
            writeln!(f, "{who} at {megabits} Mbit/s{cuts}: {ratio:.2} times what the records need")?;
        }
        if let Some(Heal { records, bytes_ratio, round_trips, idle_bytes_a_second }) = &self.heal {
            writeln!(f, "{DIFFERING} of {records} ids differ: {bytes_ratio:.2} times their bytes")?;
            writeln!(f, "from the first dial until both have all: {round_trips:.1} round trips")?;
            writeln!(f, "idle: {idle_bytes_a_second:.0} bytes a second")?;
        }
        self.beside_couchdb.iter().try_for_each(|heals| heals.fmt(f))
    }
}

impl crate::Report for Report {
    /// A record that never arrives has failed the run already.
    fn verdict(&self) -> Result<()> {
        Ok(())
    }
}
