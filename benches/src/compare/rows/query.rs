//! An equality query on a hash index, over a million JSON entries on three members. Each finds ten.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use filbert::{Map, query::field};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};

use super::{
    ENTRIES, PATIENCE, Rate,
    cluster::{self, WARM_UP},
    sides,
};
use crate::compare::{Bench, Table, servers::Cluster, table::Unit};

const ORDERS_EACH: u32 = 10;
const CUSTOMERS: u32 = ENTRIES / ORDERS_EACH;

#[derive(Serialize, Deserialize)]
struct Order {
    number: u32,
    customer: String,
    note: String,
}

pub(super) fn measure(bench: &Bench, table: &mut Table) -> Result<()> {
    let pair = cluster::pair(bench)?;
    let mut maps = Vec::new();
    for (cluster, warm_up) in pair.iter().zip([bench.length, WARM_UP]) {
        maps.push(bench.runtime.block_on(async {
            let orders = fill(cluster).await?;
            ask(&orders, 16, warm_up).await.map(|_| orders)
        })?);
    }
    for (callers, name) in [(16, "16 in flight"), (1, "one caller")] {
        let run = |system: usize| bench.runtime.block_on(ask(&maps[system], callers, bench.length));
        let runs = bench.rates(|system| Rate::of(&pair[system], || run(system)))?;
        table.add(format!("indexed query of 1M entries, {name}"), Unit::PerSecond, sides(&pair, &runs));
    }
    Ok(())
}

fn customer(number: u32) -> String {
    format!("customer-{}", number % CUSTOMERS)
}

async fn fill(cluster: &Cluster) -> Result<Map<u32, Order>> {
    let orders = cluster.options().timeout(PATIENCE).connect(cluster.addresses()).await?.map("bench-orders");
    orders.add_hash_index("customer").await?;
    let order = |number| (number, Order { number, customer: customer(number), note: "n".repeat(50) });
    orders.put_all((0..ENTRIES).map(order)).await?;
    Ok(orders)
}

/// How many queries were answered, and in how many seconds.
async fn ask(orders: &Map<u32, Order>, callers: u64, length: Duration) -> Result<(u64, f64)> {
    let began = Instant::now();
    let caller = async || {
        let mut answered = 0;
        while began.elapsed() < length {
            let wanted = customer(fastrand::u32(..CUSTOMERS));
            let found = orders.matching(&field("customer").eq(&wanted)).values().await?;
            let is_right = found.len() == ORDERS_EACH as usize && found.iter().all(|it| customer(it.number) == wanted);
            ensure!(is_right, "a query for {wanted} found the wrong orders");
            answered += 1;
        }
        Ok(answered)
    };
    let answered = try_join_all((0..callers).map(|_| caller())).await?;
    Ok((answered.into_iter().sum::<u64>(), began.elapsed().as_secs_f64()))
}
