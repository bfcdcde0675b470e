//! A member that leaves does not take the only copy of anything with it.

use anyhow::Result;
use filbert_protocol::PartitionId;
use filbert_tests::sim::{Blueprint, World};

use crate::{keepers::stop, seconds};

fn size(world: &mut World) -> Result<u64> {
    Ok(world.errand(0, async |client| client.map::<u32, String>("m").size().await)??)
}

fn without_backups(seed: u64) -> Result<World> {
    let mut world =
        World::started(seed, Blueprint { settings: vec![("backups", "0".into())], ..Blueprint::of(3, false) })?;
    world.set_load(false);
    Ok(world)
}

#[test]
fn it_waits_for_a_hand_over_that_is_slow() -> Result<()> {
    let mut world = without_backups(1)?;
    let leaver = world.status(2).unwrap().member;
    world.errand(0, async move |client| {
        let table = client.partitions().await?;
        let is_its = |key: &String| table[PartitionId::of_text(key).index()].primary == Some(leaver);
        // One entry is one step of a copy, so these take five seconds each, and all are in one partition.
        let first = (0..).map(|key: u32| key.to_string()).find(is_its).unwrap();
        let beside = |key: &String| PartitionId::of_text(key) == PartitionId::of_text(&first);
        let keys = (0..).map(|key: u32| key.to_string()).filter(beside).take(12);
        client.map::<String, String>("m").put_all(keys.map(|key| (key, "x".repeat(10_000)))).await
    })??;
    world.configure(0, &[("replication.leader.throttled", "true"), ("replication.leader.throttled.rate", "2KB")])?;
    let began = world.elapsed();
    world.ask_to_leave(2);
    world.until("it has left", seconds(400), |world| !world.running().contains(&2))?;
    assert!(world.elapsed() - began > seconds(45), "it had nothing to hand over");
    assert_eq!(size(&mut world)?, 12);
    assert_eq!(world.finish()?.losses, 0);
    Ok(())
}

#[test]
fn it_waits_for_room_elsewhere() -> Result<()> {
    let mut world = without_backups(2)?;
    world.configure(0, &[("memory.max", "2MB")])?;
    let entries = (0..450).map(|key| (key, "x".repeat(10_000)));
    world.errand(0, async |client| client.map::<u32, String>("m").put_all(entries).await)??;
    world.ask_to_leave(2);
    world.run_for(seconds(45))?;
    assert!(world.running().contains(&2));
    world.configure(0, &[("memory.max", "none")])?;
    stop(&mut world, 2)?;
    assert_eq!(size(&mut world)?, 450);
    assert_eq!(world.finish()?.losses, 0);
    Ok(())
}
