//! The handles, through an embedded peer and through the SDK alike, on a real cluster of three.

mod bulk;
mod catalogs;
mod code;
mod collections;
mod coordination;
mod decoders;
mod embedding;
mod near_cache;
mod queries;
mod stores;
mod structures;
mod transactions;
mod waiting;

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use filbert::{Client, Config, Grid};
use filbert_io::{Seams, Tcp};

/// Fails a test that would otherwise wait for ever.
async fn in_time<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it took over a minute")
}

async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    in_time(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

fn config() -> Config {
    Config::new().listen("127.0.0.1:0")
}

/// Also returns what stays alive for as long as any part of a member with that configuration is in memory.
fn traced_config() -> (Config, Weak<Tcp>) {
    let network = Arc::new(Tcp);
    let trace = Arc::downgrade(&network);
    (config().seams(Seams { network: Some(network), ..Seams::default() }), trace)
}

async fn cluster(size: usize) -> Vec<Grid> {
    cluster_of(size, config()).await
}

async fn cluster_of(size: usize, config: Config) -> Vec<Grid> {
    let mut grids = vec![Grid::start(config.clone()).await.unwrap()];
    for _ in 1..size {
        grids.push(Grid::start(config.clone().join([grids[0].address()])).await.unwrap());
    }
    for grid in &grids {
        eventually(async || grid.status().await.is_ok_and(|status| status.safe && status.members.len() == size)).await;
    }
    grids
}

/// Runs a test once with an embedded peer acting and the SDK looking on, and once the other way. Whatever
/// it has done, the members' memory must be freed when they stop.
async fn both_ways(test: impl AsyncFn(&str, Client, Client)) {
    let (config, trace) = traced_config();
    let grids = cluster_of(3, config).await;
    let (embedded, remote) = (grids[0].client(), filbert::connect(grids[1].address()).await.unwrap());
    in_time(test("embedded", embedded.clone(), remote.clone())).await;
    in_time(test("remote", remote, embedded)).await;
    drop(grids);
    eventually(async || trace.strong_count() == 0).await;
}
