//! Each live setting changes what a running cluster does, within a second.

use anyhow::Result;
use filbert::{Client, ErrorKind, Source};
use filbert_protocol::{CatalogOp, Cursor, MapOp, PartitionId, Reply, Request, RingOp};
use filbert_tests::sim::{Blueprint, World};
use tokio::time::sleep;

use crate::seconds;

fn world(seed: u64, founders: usize) -> Result<World> {
    let mut world = World::started(seed, Blueprint { founders, ..Blueprint::of(founders + 1, true) })?;
    world.set_load(false);
    Ok(world)
}

/// The client's connection stays open throughout.
async fn set(client: &Client, key: &str, value: &str) -> filbert::Result<()> {
    client.settings().set(key, value).await?;
    sleep(seconds(1)).await;
    Ok(())
}

#[test]
fn live_values_outlast_a_restart_reach_a_joiner_and_yield_to_a_members_own() -> Result<()> {
    let mut world = world(1, 3)?;
    world.configure(0, &[("backups", "2"), ("structure.orders.persistence", "sync"), ("fetch.max-bytes", "1KB")])?;
    let second = world.status(1).unwrap().member;
    world.errand(0, async move |client| client.settings().of_member(second).set("fetch.max-bytes", "2KB").await)??;
    world.run_for(seconds(1))?;
    world.errand(0, async |client| client.map::<u8, u8>("orders").set(&1, &2).await)??;
    (0..3).for_each(|member| world.crash(member));
    (0..4).for_each(|member| world.start(member));
    world.until_safe()?;

    for (member, value, source) in [(1, "2KB", Source::Member), (3, "1KB", Source::Cluster)] {
        let setting = world.errand(member, async |client| client.settings().get("fetch.max-bytes").await)??;
        assert_eq!((&*setting.value, setting.source), (value, source));
    }
    assert_eq!(world.errand(3, async |client| client.map::<u8, u8>("orders").get(&1).await)?, Ok(Some(2)));
    assert_eq!(world.status(3).unwrap().members.iter().map(|member| member.backups).sum::<u32>(), 2 * 271);
    Ok(())
}

#[test]
fn a_change_is_checked_whole() -> Result<()> {
    world(2, 1)?.errand(0, async |client| {
        let settings = client.settings();
        let refusal = async |changes: &[_]| settings.change(changes.iter().copied()).await.unwrap_err().to_string();
        assert!(refusal(&[("min-copies", Some("3"))]).await.contains("1 backups never make that many"));
        assert!(refusal(&[("backups", Some("2")), ("ttl", Some("soon"))]).await.contains("`ttl` must be"));
        assert!(refusal(&[("lite", Some("true"))]).await.contains("only at a start"));
        let together = [("min-copies", Some("3")), ("backups", Some("2"))];
        settings.check(together).await?;
        assert!(settings.list().await?.iter().all(|setting| setting.source != Source::Cluster));
        settings.change(together).await?;
        sleep(seconds(1)).await;
        assert_eq!(client.map::<u8, u8>("m").set(&1, &1).await.unwrap_err().kind(), ErrorKind::Unavailable);
        settings.change([("min-copies", None)]).await?;
        Ok(client.map::<u8, u8>("m").set(&1, &1).await?)
    })?
}

#[test]
fn lifetimes_and_capacities_follow_their_patterns() -> Result<()> {
    world(3, 3)?.errand(0, async |client| {
        set(&client, "ttl", "10s").await?;
        set(&client, "structure.kept*.ttl", "0s").await?;
        set(&client, "structure.idle.max-idle", "3s").await?;
        let [brief, kept, idle] = ["brief", "kept-1", "idle"].map(|name| client.map::<u8, u8>(name));
        for map in [&brief, &kept, &idle] {
            map.put_all([(1, 1), (2, 2)]).await?;
        }
        brief.set_ttl(&2, None).await?;
        for (wait, sizes) in [(5, [2, 2, 0]), (6, [1, 2, 0])] {
            sleep(seconds(wait)).await;
            assert_eq!([brief.size().await?, kept.size().await?, idle.size().await?], sizes);
        }

        set(&client, "structure.small.capacity", "1").await?;
        let (queue, ring) = (client.queue::<u8>("small"), client.ringbuffer::<u8>("small"));
        assert_eq!([queue.offer(&1, seconds(0)).await?, queue.offer(&2, seconds(0)).await?], [true, false]);
        assert_eq!([ring.add(&1).await?, ring.add(&2).await?, ring.head().await?], [0, 1, 1]);
        let (offered, raised) =
            tokio::join!(queue.offer(&3, seconds(60)), set(&client, "structure.small.capacity", "2"));
        assert_eq!((offered, raised), (Ok(true), Ok(())));
        Ok(())
    })?
}

#[test]
fn a_page_is_at_most_what_is_asked_for_and_what_is_allowed_but_never_empty() -> Result<()> {
    world(4, 1)?.errand(0, async |client| {
        let (partition, value) = (PartitionId::of_text("0"), ".".repeat(1000));
        let keys = (0..).map(|key: u32| key.to_string()).filter(|key| PartitionId::of_text(key) == partition).take(9);
        for key in keys {
            client.map::<String, String>("m").set(&key, &value).await?;
            client.catalog::<String>("c").put(&key, &value).await?;
            client.ringbuffer::<String>("r").add(&value).await?;
        }
        let requests = [
            Request::Map("m".into(), MapOp::Scan { partition, cursor: Cursor::START, limit: 6 }),
            Request::Catalog("c".into(), CatalogOp::Scan { after: None, limit: 6 }),
            Request::Ring("r".into(), RingOp::ReadMany { from: 0, least: 1, most: 6, filter: None }),
        ];
        for (limit, expected) in [("1MB", 6), ("3500B", 3), ("1B", 1)] {
            set(&client, "fetch.max-bytes", limit).await?;
            for request in &requests {
                let length = match client.backend().call(request.clone()).await? {
                    Reply::EntryPage(_, entries) => entries.len(),
                    Reply::Records(records) => records.len(),
                    Reply::RingItems(items, _) => items.len(),
                    other => panic!("{other:?}"),
                };
                assert_eq!(length, expected, "{request:?} within {limit}");
            }
        }
        let all = futures_util::TryStreamExt::try_collect::<Vec<_>>(client.catalog::<String>("c").iter()).await?;
        assert_eq!(all.len(), 9);
        Ok(())
    })?
}

#[test]
fn a_maps_limit_can_be_set_and_lowered() -> Result<()> {
    world(5, 3)?.errand(0, async |client| {
        let map = client.map::<u32, u32>("small");
        map.put_all((0..5000).map(|key| (key, key))).await?;
        set(&client, "structure.small.max-entries", "542").await?;
        assert_eq!((map.set(&5000, &0).await.unwrap_err().kind(), map.size().await?), (ErrorKind::Full, 5000));
        set(&client, "structure.small.eviction", "lfu").await?;
        map.set(&5000, &0).await?;
        tokio::time::sleep(seconds(1)).await;
        assert_eq!((map.get(&5000).await?, map.size().await?), (Some(0), 542));
        Ok(())
    })?
}

#[test]
fn a_member_that_is_started_without_an_exemption_expires_nothing_that_the_others_keep() -> Result<()> {
    let settings = vec![("structure.shop-*.ttl", "1s".into()), ("structure.shop-orders.ttl", "0s".into())];
    let mut world = World::started(9, Blueprint { settings, ..Blueprint::of(3, true) })?;
    world.set_load(false);
    world.crash(2);
    world.forget(2, "structure.shop-orders.ttl");
    world.start(2);
    world.until_safe()?;
    let sizes = world.errand(0, async |client| {
        let maps = ["shop-orders", "shop-carts"].map(|name| client.map::<u32, u32>(name));
        for map in &maps {
            map.put_all((0..300).map(|key| (key, key))).await.unwrap();
        }
        sleep(seconds(4)).await;
        (maps[0].size().await, maps[1].size().await)
    })?;
    assert_eq!(sizes, (Ok(300), Ok(0)));
    assert!(world.status(2).unwrap().warnings.iter().any(|it| it.contains("start both with the same settings")));
    world.finish().map(drop)
}
