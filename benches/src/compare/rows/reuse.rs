//! Whether the memory of deleted entries serves for new ones, in another map.

use std::thread;

use anyhow::Result;
use filbert_node::bench::{KeyText, Workload};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{ENTRIES, GET, connect, memory::REST};
use crate::compare::{
    Bench, Table,
    pipeline::MAP,
    servers::{Cluster, System},
    table::{Side, Unit},
};

pub(super) fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let [runs] = bench.alternate(|_| reuse(bench))?;
    let sides = [("Filbert", 1), ("before", 0)].map(|(name, at)| Side::of(name, runs.iter().map(|run| run[at])));
    // Without reuse it would be 0.57.
    table.add("memory once 750,000 of 1M entries give way to new ones", Unit::Bytes, sides);
    Ok(())
}

/// The member's memory with a million entries, and after deletes have made room for others.
fn reuse(bench: &Bench) -> Result<[f64; 2]> {
    let member = Cluster::start(System::Filbert, 1, &bench.peers)?;
    bench.fill(&member, &GET)?;
    thread::sleep(REST);
    let before = member.resident_bytes()?;
    bench.runtime.block_on(async {
        let map = filbert::connect(member.addresses()).await?.map::<String, Vec<u8>>(MAP);
        let remove = async |key| map.remove(&*KeyText::of(key)).await.map(drop);
        let removals = stream::iter((0..ENTRIES).filter(|key| key % 4 > 0)).map(remove);
        removals.buffer_unordered(256).try_collect::<()>().await?;
        connect(&member, "other").await?.fill(&Workload { keys: ENTRIES / 4 * 3, ..GET }).await
    })?;
    thread::sleep(REST);
    Ok([before, member.resident_bytes()?])
}
