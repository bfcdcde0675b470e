//! A second member joins one that has data, under a throttle.

use std::time::Duration;

use anyhow::Result;
use filbert_tests::sim::{Blueprint, World};
use tokio::time::sleep;

use crate::seconds;

const LEADER: [&str; 2] = ["replication.leader.throttled", "replication.leader.throttled.rate"];
const FOLLOWER: [&str; 2] = ["replication.follower.throttled", "replication.follower.throttled.rate"];

fn world(seed: u64, is_catalog: bool) -> Result<World> {
    let mut world = World::started(seed, Blueprint { founders: 1, ..Blueprint::of(2, true) })?;
    world.set_load(false);
    let entries = (0..if is_catalog { 5000 } else { 20_000 }).map(|key: u32| (key.to_string(), ".".repeat(1000)));
    world.errand(0, async move |client| match is_catalog {
        true => client.catalog("data").put_all(entries).await.map(drop),
        false => client.map("data").put_all(entries).await,
    })??;
    Ok(world)
}

/// Of all traffic, in kilobytes a second.
#[track_caller]
fn assert_rate(world: &mut World, kilobytes: u64) {
    world.run_for(seconds(1)).unwrap();
    let before = world.bytes_sent();
    world.run_for(seconds(4)).unwrap();
    let found = (world.bytes_sent() - before) / 4000;
    assert!(found.abs_diff(kilobytes) <= kilobytes * 15 / 100, "{found} kB a second, for {kilobytes}");
}

#[test]
fn a_copy_keeps_to_either_members_rate_and_follows_a_change() -> Result<()> {
    for [switch, rate] in [LEADER, FOLLOWER] {
        let mut world = world(1, false)?;
        world.configure(0, &[(switch, "true"), (rate, "500KB")])?;
        world.start(1);
        world.run_for(seconds(1))?;
        assert_rate(&mut world, 500);
        world.configure(0, &[(rate, "2MB")])?;
        assert_rate(&mut world, 2000);
        world.configure(0, &[(rate, "1KB")])?;
        world.configure(0, &[(switch, "false")])?;
        world.until("it is safe", seconds(10), World::is_safe)?;
    }
    Ok(())
}

#[test]
fn a_structures_own_switch_overrides_the_members_either_way() -> Result<()> {
    for (member, structure) in [("true", "false"), ("false", "true")] {
        let mut world = world(2, false)?;
        let own = "structure.data.replication.leader.throttled";
        world.configure(0, &[(LEADER[0], member), (own, structure), (LEADER[1], "100KB")])?;
        world.start(1);
        world.run_for(seconds(10))?;
        assert_eq!(world.is_safe(), structure == "false");
    }
    Ok(())
}

#[test]
fn smaller_batches_take_more_round_trips_and_a_larger_entry_still_goes() -> Result<()> {
    let mut times = Vec::new();
    for batch in ["512KiB", "1B"] {
        let mut world = world(3, false)?;
        world.configure(0, &[("replica.fetch.max-bytes", batch)])?;
        let began = world.elapsed();
        world.start(1);
        world.until("it is safe", seconds(300), World::is_safe)?;
        times.push(world.elapsed() - began);
    }
    assert!(times[1] > times[0] * 5, "{times:?}");
    Ok(())
}

#[test]
fn a_throttled_batch_goes_as_often_as_its_wait_says() -> Result<()> {
    for (wait, is_steady) in [("50ms", true), ("2s", false)] {
        let mut world = world(4, false)?;
        world.configure(0, &[(LEADER[0], "true"), (LEADER[1], "40KB"), ("replica.fetch.max-wait", wait)])?;
        world.start(1);
        world.run_for(seconds(3))?;
        let mut largest = 0;
        for _ in 0..20 {
            let before = world.bytes_sent();
            world.run_for(Duration::from_millis(200))?;
            largest = largest.max(world.bytes_sent() - before);
        }
        assert_eq!(largest < 30_000, is_steady, "{largest} bytes at once");
    }
    Ok(())
}

#[test]
fn writes_outrun_a_copy_that_is_too_slow_and_the_status_says_so() -> Result<()> {
    let mut world = World::started(5, Blueprint { founders: 1, ..Blueprint::of(2, true) })?;
    world.set_load(false);
    let large = || vec![0_u8; 1 << 20];
    world.errand(0, async move |client| client.map::<u8, Vec<u8>>("hot").set(&1, &large()).await)??;
    world.configure(0, &[("structure.hot.replication.leader.throttled", "true"), (LEADER[1], "10KB")])?;
    world.start(1);
    world.run_for(seconds(3))?;
    world.errand(0, async move |client| {
        for _ in 0..40 {
            client.map::<u8, Vec<u8>>("hot").set(&1, &large()).await?;
            sleep(Duration::from_millis(50)).await;
        }
        Ok::<_, filbert::Error>(())
    })??;
    assert!(world.status(0).unwrap().warnings.iter().any(|warning| warning.contains("a throttle is too low")));
    Ok(())
}

#[test]
fn a_catalog_heals_in_bulk_at_either_members_rate() -> Result<()> {
    for [switch, rate] in [LEADER, FOLLOWER] {
        let mut world = world(6, true)?;
        world.configure(0, &[(switch, "true"), (rate, "250KB")])?;
        world.start(1);
        let records = |world: &mut World, wait| {
            world.run_for(seconds(wait))?;
            anyhow::Ok(world.errand(1, async |client| client.catalog::<String>("data").status().await)??.records)
        };
        let (early, later) = (records(&mut world, 4)?, records(&mut world, 8)?);
        assert!((1500..2200).contains(&(later - early)), "{early} records, and {later} eight seconds later");
        world.configure(0, &[(switch, "false")])?;
        assert_eq!(records(&mut world, 5)?, 5000);
    }
    Ok(())
}
