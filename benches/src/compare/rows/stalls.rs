//! The longest that a steady trickle of gets waits, while one member does bulk work on another map.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use filbert::Map;
use filbert_node::bench::{KeyText, Values, Workload};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::{
    runtime::Builder,
    sync::oneshot,
    time::{Instant, sleep, timeout_at},
};

use super::{ENTRIES, GET, PATIENCE, connect, single::REST};
use crate::compare::{
    Bench, Table,
    servers::{Cluster, System},
    table::{Side, Unit},
};

const LIMIT: Duration = Duration::from_millis(10);
const TRICKLE: Workload = Workload { keys: 10_000, rate: Some(2000), ..GET };
const LARGE: Workload = Workload { keys: 10 * ENTRIES, ..GET };
/// Long enough to store a million entries that all expire at its end.
const LIFETIME: Duration = Duration::from_secs(5);

type Entries = Map<String, Vec<u8>>;

pub(super) fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let [runs] = bench.alternate(|_| stalls(bench))?;
    let causes = ["growth to 10M entries", "a scan of 10M", "a clear of 10M", "the expiry of 1M at once"];
    for (index, cause) in causes.into_iter().enumerate() {
        let sides = [Side::of("Filbert", runs.iter().map(|run| run[index])), Side::of("limit", [LIMIT.as_secs_f64()])];
        table.add(format!("longest wait during {cause}"), Unit::Seconds, 1.0, sides);
    }
    let [runs] = bench.alternate(|_| reuse(bench))?;
    let sides = [("Filbert", 1), ("before", 0)].map(|(name, at)| Side::of(name, runs.iter().map(|run| run[at])));
    table.add("memory once 750,000 of 1M entries give way to another map's", Unit::Bytes, 0.8, sides);
    Ok(())
}

fn stalls(bench: &Bench) -> Result<[f64; 4]> {
    let member = Cluster::start(System::Filbert, 1, &bench.peers)?;
    let address = &member.addresses();
    bench.fill(&member, &TRICKLE)?;
    let large = async || anyhow::Ok(filbert::connect(address).await?.map::<String, Vec<u8>>("large"));
    let growth = longest_wait(bench, address, async { connect(address, "large").await?.fill(&LARGE).await })?;
    let scan = longest_wait(bench, address, async {
        let count = large().await?.iter().try_fold(0, async |count, _| Ok(count + 1)).await?;
        ensure!(count == LARGE.keys, "a scan gave {count} entries");
        Ok(())
    })?;
    let clear = longest_wait(bench, address, async {
        large().await?.clear().await?;
        sleep(REST).await;
        Ok(())
    })?;
    let due = Instant::now() + LIFETIME;
    bench.runtime.block_on(async {
        let (map, value) = (large().await?, Values::new(GET.value_bytes).make(0).to_vec());
        let set = |key| map.set(&*KeyText::of(key), &value).ttl(due - Instant::now()).into_future();
        stream::iter(0..ENTRIES).map(set).buffer_unordered(256).try_collect::<()>().await?;
        ensure!(Instant::now() < due, "the entries began to expire before all were stored");
        Ok(())
    })?;
    let expiry = longest_wait(bench, address, async { timeout_at(due + PATIENCE, emptied(&large().await?)).await? })?;
    Ok([growth, scan, clear, expiry])
}

async fn emptied(map: &Entries) -> Result<()> {
    while map.size().await? > 0 {
        sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

/// In seconds. The trickle has a thread and a connection of its own.
fn longest_wait(bench: &Bench, address: &str, work: impl Future<Output = Result<()>>) -> Result<f64> {
    let ((begin, begun), (end, ended)) = (oneshot::channel::<()>(), oneshot::channel::<()>());
    thread::scope(|threads| {
        let trickle = threads.spawn(|| {
            Builder::new_current_thread().enable_all().build()?.block_on(async {
                let load = connect(address, &super::map_of(&TRICKLE)).await?;
                let until_ended = async {
                    drop(begin);
                    let _ = ended.await;
                };
                load.run_until(&TRICKLE, until_ended).await
            })
        });
        let _ = begun.blocking_recv();
        let worked = bench.runtime.block_on(work);
        drop(end);
        worked.and(trickle.join().expect("the trickle panicked")).map(|measured| measured.max_us / 1e6)
    })
}

/// The member's memory with a million entries, and after deletes have made room for others.
fn reuse(bench: &Bench) -> Result<[f64; 2]> {
    let member = Cluster::start(System::Filbert, 1, &bench.peers)?;
    bench.fill(&member, &GET)?;
    thread::sleep(REST);
    let before = member.resident_bytes()?;
    bench.runtime.block_on(async {
        let map: &Entries = &filbert::connect(member.addresses()).await?.map(&super::map_of(&GET));
        let remove = async |key| map.remove(&*KeyText::of(key)).await.map(drop);
        let removals = stream::iter((0..ENTRIES).filter(|key| key % 4 > 0)).map(remove);
        removals.buffer_unordered(256).try_collect::<()>().await?;
        connect(&member.addresses(), "other").await?.fill(&Workload { keys: ENTRIES / 4 * 3, ..GET }).await
    })?;
    thread::sleep(REST);
    Ok([before, member.resident_bytes()?])
}
