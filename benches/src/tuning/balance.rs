//! Reports and moves under a skewed load, with the default settings.

use std::{
    cell::RefCell,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use filbert::{Client, MemberId, Options};
use filbert_node::bench::{Distribution, Load, Workload};
use filbert_protocol::PartitionId;
use filbert_tests::process::{Cluster, Lab};
use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::Row;

const SECOND: Duration = Duration::from_secs(1);
/// Three times `balance.patience`.
const QUIET: Duration = Duration::from_secs(30);

pub(super) async fn run(lab: &Lab) -> Result<Vec<Row>> {
    let cluster = Cluster::start_with(lab, 3, &["balance.enabled=false", "persistence=none"]);
    let (client, mut rows) = (filbert::connect(cluster.addresses()).await?, Vec::new());
    let load = Load::connect(&Options::new(), &cluster.addresses(), "entries").await?;
    load.fill(&Workload::DEFAULT).await?;
    for (rate, name) in [(Some(50_000), "50k operations a second"), (None, "the top rate")] {
        let workload = Workload { distribution: Distribution::Zipfian, rate, ..Workload::DEFAULT };
        let traffic = RefCell::new(None);
        load.run_until(&workload, async { _ = traffic.replace(Some(report_traffic(&client).await)) }).await?;
        rows.push(traffic_row(&format!("Zipfian keys at {name}"), traffic.take().expect("it ended the run")?));
    }

    let first = primaries(&client).await?;
    let is_hot = |key: &String| first[PartitionId::of_text(key).index()] == first[0];
    let (hot, others): (Vec<_>, Vec<_>) = (0..100_000).map(|key: u32| key.to_string()).partition(is_hot);
    let map = &client.map::<String, String>("lopsided");
    map.put_all(hot.iter().chain(&others).map(|key| (key.clone(), key.clone()))).await?;
    let call = async |seed| -> Result<()> {
        let mut rng = fastrand::Rng::with_seed(seed);
        loop {
            let keys = if rng.u8(..10) < 7 { &hot } else { &others };
            let key = &keys[rng.usize(..keys.len())];
            match rng.u8(..10) {
                0 => map.set(key, key).await?,
                _ => ensure!(map.get(key).await?.as_ref() == Some(key), "a wrong value"),
            }
        }
    };
    tokio::select! {
        failure = try_join_all((0..256).map(call)) => drop::<Vec<()>>(failure?),
        more = watch_balancing(&client) => rows.extend(more?),
    }
    Ok(rows)
}

async fn watch_balancing(client: &Client) -> Result<[Row; 2]> {
    let (traffic, before) = (report_traffic(client).await?, shares(client).await?);
    client.settings().set("balance.enabled", "true").await?;
    let (began, mut table, mut moves, mut last_move) = (Instant::now(), primaries(client).await?, 0, Instant::now());
    while last_move.elapsed() < QUIET {
        ensure!(began.elapsed() < QUIET * 10, "the partitions keep moving");
        sleep(SECOND).await;
        let old = std::mem::replace(&mut table, primaries(client).await?);
        if let moved @ 1.. = old.iter().zip(&table).filter(|(old, new)| old != new).count() {
            (moves, last_move) = (moves + moved, Instant::now());
        }
    }
    let (after, seconds) = (shares(client).await?, (last_move - began).as_secs());
    let balancing = Row {
        name: "the members' percent of the mean, before and after balancing, with no client error".into(),
        figure: format!("{before:?}, then {after:?}: {moves} moves in {seconds} s"),
        is_wrong: after.iter().any(|share| !(80..=120).contains(share)),
    };
    Ok([traffic_row("70% on one member at the top rate", traffic), balancing])
}

/// The bytes of all members' reports each second: as they are by default, and with every partition in them.
async fn report_traffic(client: &Client) -> Result<[u64; 2]> {
    let mut traffic = [0; 2];
    for (bytes, values) in traffic.iter_mut().zip([[None, None], [Some("0"), Some("271")]]).rev() {
        client.settings().change(["load.min-rate", "load.top-k"].into_iter().zip(values)).await?;
        sleep(SECOND * 2).await;
        for _ in 0..3 {
            sleep(SECOND).await;
            *bytes += client.load().await?.iter().map(|member| member.report_bytes).sum::<u64>();
        }
    }
    Ok(traffic.map(|bytes| bytes / 3))
}

fn traffic_row(load: &str, [top, all]: [u64; 2]) -> Row {
    let figure = format!("{top} B/s, {:.1} times below the {all} of every partition", all as f64 / top as f64);
    Row { name: format!("reports, with {load}"), figure, is_wrong: false }
}

async fn primaries(client: &Client) -> Result<Vec<Option<MemberId>>> {
    Ok(client.partitions().await?.into_iter().map(|row| row.primary).collect())
}

/// The highest first.
async fn shares(client: &Client) -> Result<Vec<u64>> {
    let mut rates = Vec::from_iter(client.load().await?.iter().map(|member| member.total.operations));
    rates.sort_by(|a, b| b.cmp(a));
    let mean = rates.iter().sum::<u64>() / rates.len().max(1) as u64;
    Ok(rates.iter().map(|rate| rate * 100 / mean.max(1)).collect())
}
