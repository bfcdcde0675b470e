//! The longest that a steady trickle of gets waits, while one member does bulk work on another map.

use std::{thread, time::Duration};

use anyhow::{Result, ensure};
use filbert::Map;
use filbert_node::bench::{KeyText, Values, Workload};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::{
    runtime::Builder,
    sync::oneshot,
    time::{Instant, sleep, sleep_until, timeout_at},
};

use super::{ENTRIES, GET, PATIENCE, connect, single::REST};
use crate::compare::{
    Bench, Table,
    pipeline::{self, Keys, MAP, Maps, Shape, Share, Work},
    servers::{Cluster, System},
    table::Side,
};

const LIMIT: Duration = Duration::from_millis(10);
const TRICKLE: Workload = Workload { keys: 10_000, rate: Some(2000), ..GET };
const TRICKLE_MAP: &str = "trickle";
const LARGE: u32 = 10 * ENTRIES;
/// Long enough to store a million entries that all expire at its end.
const LIFETIME: Duration = Duration::from_secs(10);

pub(super) fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let [runs] = bench.alternate(|_| stalls(bench))?;
    let causes = ["growth to 10M entries", "a scan of 10M", "a clear of 10M", "the expiry of 1M at once"];
    for (index, cause) in causes.into_iter().enumerate() {
        let waits = Side::of("Filbert", runs.iter().map(|run| run[index]));
        table.add_limit(format!("longest wait during {cause}"), waits, LIMIT);
    }
    Ok(())
}

fn stalls(bench: &Bench) -> Result<[f64; 4]> {
    let member = Cluster::start(System::Filbert, 1, &bench.peers)?;
    let address = &member.addresses();
    bench.runtime.block_on(async { connect(address, TRICKLE_MAP).await?.fill(&TRICKLE).await })?;
    let large = async || anyhow::Ok(filbert::connect(address).await?.map::<String, Vec<u8>>(MAP));
    let growth = longest_wait(bench, address, async {
        // One connection, so that the trickle waits for the member and not for a free core.
        let (keys, shape) = (Keys::Range(0..LARGE), Shape { connections: 1, depth: 256 });
        pipeline::run(&Maps::new(), &[Share { address: address.clone(), keys }], shape, Work::Fill).await.map(drop)
    })?;
    let scan = longest_wait(bench, address, async {
        let count = large().await?.iter().try_fold(0, async |count, _| Ok(count + 1)).await?;
        ensure!(count == LARGE, "a scan gave {count} entries");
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
        sleep_until(due - Duration::from_millis(200)).await;
        Ok(())
    })?;
    let expiry = longest_wait(bench, address, async { timeout_at(due + PATIENCE, emptied(&large().await?)).await? })?;
    Ok([growth, scan, clear, expiry])
}

async fn emptied(map: &Map<String, Vec<u8>>) -> Result<()> {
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
                let load = connect(address, TRICKLE_MAP).await?;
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
