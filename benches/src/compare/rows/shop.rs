//! Transactions and SQL on three members, from the blocking calls of Hazelcast's own client (`Shop.java`).

use std::time::Duration;

use anyhow::{Result, ensure};
use filbert::{Client, Options};
use futures_util::TryStreamExt;
use serde_json::{Value, json};

use super::{ENTRIES, PATIENCE, Rate, cluster::WARM_UP, java, sides};
use crate::compare::{
    Bench, Peers, Table,
    servers::{self, Cluster, Process, System},
    table::{Side, Unit},
};

const SHOPS: i32 = 100;
const STREAMED_ROWS: i32 = 10_000_000;

/// Filbert and Hazelcast, each with a driver.
struct Pair {
    clusters: [Cluster; 2],
    drivers: [Process; 2],
}

pub(super) fn measure_transactions(bench: &Bench, table: &mut Table) -> Result<()> {
    let mut pair = Pair::start(&bench.peers)?;
    pair.run_on_both("transfer 64", WARM_UP)?;
    for (threads, name) in [(64, "64 threads"), (1, "one caller")] {
        let sides = pair.measure(bench, &format!("transfer {threads}"))?;
        table.add(format!("two-key transactions, {name}"), Unit::PerSecond, sides);
    }
    pair.run_on_both("audit 1", Duration::ZERO)
}

pub(super) fn measure_sql(bench: &Bench, table: &mut Table) -> Result<()> {
    let classpath = format!("{}:{}", bench.peers.classpath, bench.peers.sql_jar);
    let mut pair = Pair::start(&Peers { classpath, ..bench.peers.clone() })?;
    pair.clusters.iter().try_for_each(|cluster| bench.runtime.block_on(add_orders(cluster)))?;
    pair.run_on_both("map 1", Duration::ZERO)?;
    for (operation, name) in [
        ("filter 1", "filter of 1M entries"),
        ("group 1", "GROUP BY of 1M entries"),
        ("join 1", "join of 1M entries with 100"),
        ("lookup 16", "look-up by key, 16 threads"),
    ] {
        pair.run_on_both(operation, WARM_UP / 3)?;
        table.add(format!("SQL {name}"), Unit::PerSecond, pair.measure(bench, operation)?);
    }
    drop(pair);
    let cluster = Cluster::start(System::Filbert, 3, &bench.peers)?;
    table.add("memory while a SELECT streams 10M rows", Unit::Bytes, bench.runtime.block_on(stream(&cluster))?);
    Ok(())
}

impl Pair {
    fn start(peers: &Peers) -> Result<Self> {
        let start = |system| Cluster::start(system, 3, peers);
        let clusters = [start(System::Filbert)?, start(System::Hazelcast(Some(2)))?];
        let driver =
            |cluster: &Cluster| Process::spawn(servers::java(peers, Some(1)).args(["Shop", &cluster.addresses()]));
        Ok(Self { drivers: [driver(&clusters[0])?, driver(&clusters[1])?], clusters })
    }

    fn run_on_both(&mut self, operation: &str, length: Duration) -> Result<()> {
        self.drivers.iter_mut().try_for_each(|driver| java::run(driver, operation, length).map(drop))
    }

    fn measure(&mut self, bench: &Bench, operation: &str) -> Result<[Side; 2]> {
        let Self { clusters, drivers } = self;
        let runs =
            bench.rates(|at| Rate::of(&clusters[at], || java::run(&mut drivers[at], operation, bench.length)))?;
        Ok(sides(clusters, &runs))
    }
}

async fn connect(cluster: &Cluster) -> Result<Client> {
    Ok(Options::new().timeout(PATIENCE).connect(cluster.addresses()).await?)
}

async fn add_orders(cluster: &Cluster) -> Result<()> {
    let client = connect(cluster).await?;
    let order = |number| (number, json!({ "shop": number % SHOPS, "amount": number % 1000, "note": "n".repeat(50) }));
    client.map::<i32, Value>("orders").put_all((0..ENTRIES as i32).map(order)).await?;
    let shop = |number| (number, json!({ "region": format!("region {}", number % 10) }));
    Ok(client.map::<i32, Value>("shops").put_all((0..SHOPS).map(shop)).await?)
}

/// The members' highest resident size during the statement, and that before it.
async fn stream(cluster: &Cluster) -> Result<[Side; 2]> {
    let client = connect(cluster).await?;
    client.map::<i32, String>("notes").put_all((0..STREAMED_ROWS).map(|key| (key, format!("{key:050}")))).await?;
    let before = cluster.resident_bytes()?;
    let (mut rows, mut count, mut highest) = (client.sql("SELECT * FROM notes").run().await?, 0, before);
    while rows.try_next().await?.is_some() {
        count += 1;
        if count % 50_000 == 1 {
            highest = highest.max(cluster.resident_bytes()?);
        }
    }
    ensure!(count == STREAMED_ROWS, "the statement gave {count} rows");
    Ok([Side::of("Filbert", [highest]), Side::of("before", [before])])
}
