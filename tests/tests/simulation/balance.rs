//! Reports of load, and the moves that follow from them.

use std::time::Duration;

use anyhow::Result;
use filbert::{Client, MemberId, MemberLoad};
use filbert_protocol::PartitionId;
use filbert_tests::sim::{Blueprint, World};
use futures_util::future::try_join_all;
use tokio::time::{Instant, interval, sleep};

use crate::seconds;

fn world(seed: u64, settings: &[(&'static str, &str)]) -> Result<World> {
    let settings = settings.iter().map(|&(key, value)| (key, value.into())).collect();
    let mut world = World::started(seed, Blueprint { settings, ..Blueprint::of(3, false) })?;
    world.set_load(false);
    world.run_for(seconds(2))?;
    Ok(world)
}

async fn primaries(client: &Client) -> filbert::Result<Vec<Option<MemberId>>> {
    Ok(client.partitions().await?.into_iter().map(|row| row.primary).collect())
}

/// A hundred keys in as many partitions, of which seventy are one member's.
async fn lopsided_keys(client: &Client) -> filbert::Result<Vec<String>> {
    let primaries = primaries(client).await?;
    let key_in = |at: usize| (0..).map(|key: u32| key.to_string()).find(|key| PartitionId::of_text(key).index() == at);
    let (hot, others): (Vec<_>, Vec<_>) = (0..PartitionId::COUNT).partition(|&at| primaries[at] == primaries[0]);
    Ok(hot[..70].iter().chain(&others[..30]).filter_map(|&at| key_in(at)).collect())
}

/// Uses each key twice a second, and fails at the first error or wrong value.
async fn work(client: &Client, keys: &[String], time: Duration) -> filbert::Result<()> {
    let (map, began) = (&client.map::<String, u32>("busy"), Instant::now());
    let work_on = async |(index, key): (usize, &String)| {
        sleep(Duration::from_millis(index as u64 * 10)).await;
        let (mut round, mut ticks) = (0, interval(seconds(1)));
        while ticks.tick().await - began < time {
            round += 1;
            map.set(key, &round).await?;
            assert_eq!(map.get(key).await?, Some(round));
        }
        Ok::<_, filbert::Error>(())
    };
    try_join_all(keys.iter().enumerate().map(work_on)).await.map(drop)
}

/// The reports while the keys are in use, after this long.
async fn load_after(client: &Client, keys: &[String], time: Duration) -> filbert::Result<Vec<MemberLoad>> {
    let look = async {
        sleep(time).await;
        client.load().await
    };
    tokio::try_join!(work(client, keys, time + seconds(1)), look).map(|((), load)| load)
}

/// In percent of the mean.
fn shares(load: &[MemberLoad]) -> Vec<u64> {
    let all: u64 = load.iter().map(|member| member.total.operations).sum();
    load.iter().map(|member| member.total.operations * 100 * load.len() as u64 / all).collect()
}

#[test]
fn seventy_percent_on_one_member_is_evened_out_with_no_error_and_then_nothing_moves_for_ten_minutes() -> Result<()> {
    let mut world = world(1, &[("load.min-rate", "1"), ("balance.enabled", "false")])?;
    let keys = world.errand(0, async |client| lopsided_keys(&client).await)??;
    let (before, used) = (world.errand(0, async |client| primaries(&client).await)??, keys.clone());
    world.errand(0, async move |client| {
        let load = load_after(&client, &used, seconds(15)).await?;
        assert!(shares(&load).iter().any(|&share| share >= 200), "{:?}", shares(&load));
        assert!(!client.plan_rebalance().await?.is_empty() && primaries(&client).await? == before);
        client.settings().set("balance.enabled", "true").await?;
        let shares = shares(&load_after(&client, &used, seconds(90)).await?);
        assert!(shares.iter().all(|share| (80..=120).contains(share)), "{shares:?}");
        Ok::<_, filbert::Error>(())
    })??;
    let settled = world.errand(0, async |client| primaries(&client).await)??;
    for _ in 0..6 {
        let (keys, settled) = (keys.clone(), settled.clone());
        world.errand(0, async move |client| {
            let watch = async {
                for _ in 0..100 {
                    sleep(seconds(1)).await;
                    assert!(primaries(&client).await? == settled);
                }
                Ok::<_, filbert::Error>(())
            };
            tokio::try_join!(work(&client, &keys, seconds(100)), watch)
        })??;
    }
    world.finish().map(drop)
}

#[test]
fn a_report_follows_its_settings_loses_what_has_cooled_and_goes_with_its_session() -> Result<()> {
    let mut world = world(2, &[("balance.enabled", "false")])?;
    world.errand(0, async |client| {
        let keys = lopsided_keys(&client).await?;
        let most_hot = async |keys| {
            let load = load_after(&client, keys, seconds(4)).await?;
            Ok::<_, filbert::Error>(load.iter().map(|member| member.hot.len()).max())
        };
        assert_eq!(most_hot(&keys).await?, Some(0));
        client.settings().set("load.min-throughput", "10B").await?;
        assert_eq!(most_hot(&keys).await?, Some(10));
        client.settings().set("load.top-k", "3").await?;
        assert_eq!((most_hot(&keys).await?, most_hot(&[]).await?), (Some(3), Some(0)));

        let subscribers = async || {
            let load = load_after(&client, &[], seconds(3)).await?;
            Ok::<u64, filbert::Error>(load.iter().map(|member| member.total.subscribers).sum())
        };
        let before = subscribers().await?;
        let topic = client.topic::<u8>("news");
        let _subscribers = (topic.subscribe().await?, topic.subscribe().await?);
        assert_eq!(subscribers().await?, before + 2);
        Ok::<_, filbert::Error>(())
    })??;
    world.crash(2);
    world.until_safe()?;
    assert_eq!(world.errand(0, async |client| load_after(&client, &[], seconds(2)).await)??.len(), 2);
    world.configure(0, &[("load.metering", "false")])?;
    assert_eq!(world.errand(0, async |client| load_after(&client, &[], seconds(5)).await)??, []);
    Ok(())
}
