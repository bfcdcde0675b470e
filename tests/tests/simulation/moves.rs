//! A primary that stops hearing the leader while its partitions move. What it has proposed commits
//! without its knowing, and it keeps its lease for a while. The window is short, so each story is
//! told at several moments, with a write to every partition.

use std::{ops::Range, time::Duration};

use anyhow::{Result, ensure};
use filbert::Client;
use filbert_tests::sim::{Blueprint, World};
use futures_util::future::join_all;
use tokio::time::timeout;

use crate::seconds;

const KEYS: Range<u32> = 0..800;
const HASTE: Duration = Duration::from_millis(400);
const MOMENTS: [u64; 4] = [100, 400, 700, 1000];

/// The world, the deaf primary, and another member.
fn deafen(moment: u64, backups: u8, start_moves: fn(&mut World, usize)) -> Result<(World, usize, usize)> {
    let settings = vec![("session.lease", "4s".into()), ("backups", backups.to_string())];
    let blueprint = Blueprint { founders: 4, settings, ..Blueprint::of(5, true) };
    let mut world = World::started(moment, blueprint)?;
    world.set_load(false);
    let leader = world.leader().unwrap();
    let [primary, other, spare] = [1, 2, 3].map(|offset| (leader + offset) % 4);
    [leader, other, 4].into_iter().for_each(|member| world.delay(primary, member, Duration::from_millis(50)));
    start_moves(&mut world, spare);
    world
        .until("partitions move", seconds(15), |world| world.status(leader).is_some_and(|s| s.partitions.moving > 0))?;
    world.run_for(Duration::from_millis(moment))?;
    world.cut_one_way(leader, primary);
    world.run_for(HASTE)?;
    Ok((world, primary, other))
}

/// The keys whose writes were acknowledged in haste.
async fn write(client: Client) -> Vec<u32> {
    let map = client.map::<u32, bool>("moving");
    let set = async |key| matches!(timeout(HASTE, map.set(&key, &true)).await, Ok(Ok(()))).then_some(key);
    join_all(KEYS.map(set)).await.into_iter().flatten().collect()
}

/// Those of the keys that are read in haste, and found absent.
async fn absent(client: Client, keys: Vec<u32>) -> Vec<u32> {
    let map = client.map::<u32, bool>("moving");
    let get = async |key| (timeout(HASTE, map.get(&key)).await == Ok(Ok(None))).then_some(key);
    join_all(keys.into_iter().map(get)).await.into_iter().flatten().collect()
}

#[test]
fn a_primary_that_has_offered_to_hand_over_gives_no_stale_read() -> Result<()> {
    for moment in MOMENTS {
        // With backups, the new primary would wait for the old one, which is to be one of them.
        let (mut world, primary, other) = deafen(moment, 0, |world, _| world.start(4))?;
        let written = world.errand(other, write)?;
        ensure!(!written.is_empty(), "no write was acknowledged");
        let stale = world.errand(primary, async |client| absent(client, written).await)?;
        ensure!(stale.is_empty(), "stale reads of {stale:?}, {moment} ms into the moves");
    }
    Ok(())
}

#[test]
fn a_copy_that_is_admitted_behind_the_primarys_back_has_every_acknowledged_write() -> Result<()> {
    for moment in MOMENTS {
        let (mut world, primary, other) = deafen(moment, 1, World::crash)?;
        world.split(&[primary]);
        let written = world.errand(primary, write)?;
        world.run_for(seconds(6))?;
        world.heal();
        world.until_safe()?;
        let lost = world.errand(other, async |client| absent(client, written).await)?;
        ensure!(lost.is_empty(), "lost the writes to {lost:?}, {moment} ms into the moves");
    }
    Ok(())
}
