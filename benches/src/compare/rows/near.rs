//! One thread's hits in a near cache: the SDK's in front of Filbert, and the Java client's in front of Hazelcast.

use std::time::Instant;

use anyhow::{Result, ensure};
use filbert_node::bench::{KeyText, Workload};

use super::{GET, connect, java};
use crate::compare::{
    Bench, Table,
    servers::Cluster,
    table::{Side, Unit},
};

// As `Driver.java` has them.
const MAP: &str = "near";
const KEYS: u32 = 5000;

pub(super) fn measure(bench: &Bench, pair: &[Cluster; 2], table: &mut Table) -> Result<()> {
    for cluster in pair {
        bench.runtime.block_on(async { connect(cluster, MAP).await?.fill(&Workload { keys: KEYS, ..GET }).await })?;
    }
    let client = bench.runtime.block_on(pair[0].options().connect(pair[0].addresses()))?;
    let near = bench.runtime.block_on(client.map::<String, Vec<u8>>(MAP).near_cached(64 << 20))?;
    let texts = Vec::from_iter((0..KEYS).map(|key| KeyText::of(key).to_string()));
    let ours = async || {
        let (began, mut gets) = (Instant::now(), 0);
        while began.elapsed() < bench.length {
            for text in &texts {
                let length = near.get(text).await?.map(|value| value.len());
                ensure!(length == Some(GET.value_bytes as usize), "a value was never stored");
            }
            gets += u64::from(KEYS);
            // The connections share this thread, and must go on with their pings.
            tokio::task::yield_now().await;
        }
        Ok((gets, began.elapsed().as_secs_f64()))
    };
    let mut theirs = [java::driver(bench, &pair[1])?];
    java::warm_up(&mut theirs, &["nearGet 1"])?;
    bench.runtime.block_on(ours())?;
    let runs: [_; 2] = bench.alternate(|system| match system {
        0 => bench.runtime.block_on(ours()),
        _ => java::run(&mut theirs[0], "nearGet 1", bench.length),
    })?;
    let side = |at: usize| Side::of(pair[at].system.name(), runs[at].iter().map(|&(gets, time)| time / gets as f64));
    table.add("a hit in a near cache", Unit::Seconds, [0, 1].map(side));
    Ok(())
}
