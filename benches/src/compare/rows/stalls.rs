//! The longest that a steady trickle of gets waits, while one member does bulk work on another map.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use filbert::Map;
use filbert_node::bench::{KeyText, Load, Values, Workload};
use futures_util::{FutureExt, StreamExt, TryStreamExt, stream};
use tokio::{
    runtime::Builder,
    sync::oneshot,
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::{ENTRIES, GET, PATIENCE, connect, memory::REST};
use crate::compare::{
    Bench, Table,
    pipeline::{self, Keys, MAP, Maps, Shape, Share, Work},
    servers::{Cluster, System, wait_for_quiet},
    table::{Side, Unit},
};

const TRICKLE: Workload = Workload { keys: 10_000, rate: Some(2000), ..GET };
const TRICKLE_MAP: &str = "bench-trickle";
const LARGE: u32 = 10 * ENTRIES;
/// Long enough to store a million entries that all expire at its end.
const LIFETIME: Duration = Duration::from_secs(10);

pub(super) fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let [runs] = bench.alternate(|_| stalls(bench))?;
    let causes = ["growth to 10M entries", "a scan of 10M", "a clear of 10M", "the expiry of 1M at once"];
    for (index, cause) in causes.into_iter().enumerate() {
        let side = |name, at: usize| Side::of(name, runs.iter().map(|run| run[index][at]));
        table.add(format!("longest wait during {cause}"), Unit::Seconds, [side("Filbert", 0), side("idle", 1)]);
    }
    Ok(())
}

fn stalls(bench: &Bench) -> Result<[[f64; 2]; 4]> {
    let member = Cluster::guarded(System::Filbert, &bench.peers)?.started(1, &bench.peers)?;
    let address = &member.addresses();
    bench.runtime.block_on(async { connect(&member, TRICKLE_MAP).await?.fill(&TRICKLE).await })?;
    let large = async || anyhow::Ok(member.options().connect(address).await?.map::<String, Vec<u8>>(MAP));
    let growth = beside_idle(bench, &member, async {
        // One connection, so that the trickle waits for the member and not for a free core.
        let (keys, shape) = (Keys::Range(0..LARGE), Shape { connections: 1, depth: 256 });
        pipeline::run(&Maps::of(&member), &[Share { address: address.clone(), keys }], shape, Work::Fill)
            .await
            .map(drop)
    })?;
    let scan = beside_idle(bench, &member, async {
        let count = large().await?.iter().try_fold(0, async |count, _| Ok(count + 1)).await?;
        ensure!(count == LARGE, "a scan gave {count} entries");
        Ok(())
    })?;
    let clear = beside_idle(bench, &member, async {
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
        sleep_until(due - Duration::from_millis(200)).await;
        Ok(())
    })?;
    let expiry = beside_idle(bench, &member, async { timeout_at(due + PATIENCE, emptied(&large().await?)).await? })?;
    Ok([growth, scan, clear, expiry])
}

async fn emptied(map: &Map<String, Vec<u8>>) -> Result<()> {
    while map.size().await? > 0 {
        sleep(Duration::from_millis(500)).await;
    }
    Ok(())
}

/// The longest wait during the work, and then in as long a time with none. That one shows the machine's own pauses.
fn beside_idle(bench: &Bench, member: &Cluster, work: impl Future<Output = Result<()>>) -> Result<[f64; 2]> {
    let began = Instant::now();
    let busy = longest_wait(bench, member, work)?;
    let length = began.elapsed();
    wait_for_quiet()?;
    Ok([busy, longest_wait(bench, member, async { sleep(length).map(Ok).await })?])
}

/// In seconds. The trickle has a thread and a connection of its own.
fn longest_wait(bench: &Bench, member: &Cluster, work: impl Future<Output = Result<()>>) -> Result<f64> {
    let (options, address) = (member.options(), member.addresses());
    let ((begin, begun), (end, ended)) = (oneshot::channel::<()>(), oneshot::channel::<()>());
    thread::scope(|threads| {
        let trickle = threads.spawn(|| {
            Builder::new_current_thread().enable_all().build()?.block_on(async {
                let load = Load::connect(&options, &address, TRICKLE_MAP).await?;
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
