//! What the random workload is too short or too impatient to show of the structures.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use filbert::{Client, query::this};
use filbert_tests::sim::{Blueprint, World};
use parking_lot::Mutex;
use tokio::time::sleep;

use crate::seconds;

const HOUR: Duration = seconds(3600);
const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// Three members that hold the data, and a fourth through which clients come.
fn world(seed: u64) -> Result<World> {
    let mut blueprint = Blueprint::of(4, true);
    blueprint.roles[3].lite = true;
    let mut world = World::started(seed, blueprint)?;
    world.set_load(false);
    Ok(world)
}

fn replace_each(world: &mut World, stop: fn(&mut World, usize)) -> Result<()> {
    (0..3).try_for_each(|member| {
        stop(world, member);
        world.until("it has stopped", seconds(10), |world| !world.running().contains(&member))?;
        world.run_for(seconds(5))?;
        world.start(member);
        world.until_safe()
    })
}

/// Takes one of each kind of hold, and keeps them for as long as its client can.
async fn hold(client: Client) -> filbert::Result<()> {
    client.semaphore("held").init(1).await?;
    let key = client.map::<u8, u8>("held").lock_key(&0, HOUR, Duration::ZERO).await?;
    let holds = (key, client.fenced_lock("held").lock().await?, client.semaphore("held").acquire(1).await?);
    tokio::spawn(async move {
        sleep(HOUR).await;
        drop(holds);
    });
    Ok(())
}

/// Of the key, the lock and the permit.
async fn are_held(client: Client) -> filbert::Result<[bool; 3]> {
    let key = client.map::<u8, u8>("held").lock_key(&0, Duration::from_millis(1), Duration::ZERO).await?;
    let (lock, permits) = (client.fenced_lock("held").holder().await?, client.semaphore("held").available().await?);
    Ok([key.is_none(), lock.is_some(), permits == 0])
}

#[test]
fn holds_indexes_and_idle_entries_outlast_every_member_that_had_them() -> Result<()> {
    let mut world = world(1)?;
    world.errand(3, hold)??;
    world.errand(3, async |client| {
        let map = client.map::<u32, u32>("entries");
        map.add_sorted_index("this").await?;
        map.put_all((0..2000).map(|key| (key, key % 100))).await?;
        for key in [5000, 5001] {
            map.set(&key, &0).max_idle(seconds(10)).await?;
        }
        tokio::spawn(async move {
            loop {
                let _ = map.get(&5000).await;
                sleep(seconds(1)).await;
            }
        });
        Ok::<_, filbert::Error>(())
    })??;
    replace_each(&mut world, World::crash)?;
    world.run_for(seconds(20))?;
    assert_eq!(world.errand(3, are_held)?, Ok([true; 3]));
    let zeros =
        world.errand(3, async |client| client.map::<u32, u32>("entries").matching(&this().lt(1)).keys().await)??;
    assert_eq!((zeros.len(), zeros.contains(&5000), zeros.contains(&5001)), (21, true, false));
    world.finish().map(drop)
}

#[test]
fn a_client_that_has_gone_silent_loses_its_holds_and_one_that_is_connected_does_not() -> Result<()> {
    let mut world = world(2)?;
    world.errand(3, hold)??;
    let holder = world.last_errand();
    world.run_for(seconds(80))?;
    assert_eq!(world.errand(0, are_held)?, Ok([true; 3]));
    world.cut_off(&holder);
    world.run_for(seconds(31))?;
    assert_eq!(world.errand(0, are_held)?, Ok([true, false, false]));
    // Its member gives up on the connection after two minutes, and the grace is another.
    world.run_for(seconds(160))?;
    assert_eq!(world.errand(0, are_held)?, Ok([false; 3]));
    Ok(())
}

#[test]
fn a_blocked_take_follows_its_queue_through_a_rolling_restart() -> Result<()> {
    let (mut world, taken) = (world(3)?, Arc::new(Mutex::new(Vec::new())));
    let takers = taken.clone();
    world.errand(3, async move |client| {
        for (queue, taken) in NAMES.map(|name| (client.queue::<u8>(name), takers.clone())) {
            tokio::spawn(async move {
                let item = queue.take().await;
                taken.lock().push(item);
            });
        }
    })?;
    replace_each(&mut world, World::ask_to_leave)?;
    assert_eq!(*taken.lock(), []);
    for name in NAMES {
        world.errand(0, async move |client| client.queue::<u8>(name).put(&7).await)??;
    }
    world.until("each taker has an answer", seconds(1), |_| taken.lock().len() == NAMES.len())?;
    assert_eq!(*taken.lock(), NAMES.map(|_| Ok(7)));
    world.finish().map(drop)
}
