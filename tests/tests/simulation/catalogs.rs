use anyhow::{Result, ensure};
use filbert::{ErrorKind, Receipt};
use filbert_tests::sim::{Blueprint, Report, World};

use crate::{
    keepers::{agreed, converged, cut_off, keepers, on, put},
    seconds,
};

fn records(prefix: &str, count: u64) -> Vec<(String, u64)> {
    (0..count).map(|number| (format!("{prefix}-{number}"), number)).collect()
}

fn heal_puts(world: &mut World, catalog: &'static str, records: u64) -> Result<u64> {
    let mut puts = 0;
    for member in world.running() {
        puts += world.errand(member, async move |client| {
            loop {
                match client.catalog::<u64>(catalog).status().await {
                    Ok(status) if status.converged && status.records == records => return status.heal_puts,
                    _ => tokio::time::sleep(seconds(1) / 10).await,
                }
            }
        })?;
    }
    Ok(puts)
}

fn split_and_heal(seed: u64) -> Result<Report> {
    let mut world = World::started(seed, Blueprint::of(3, true))?;
    let shared = world.errand(0, async |client| client.catalog("c").put_all(records("before", 500)).await)??;
    ensure!(shared == Receipt::Shared && heal_puts(&mut world, "c", 500)? == 0);
    // The workload makes a catalog too, which only its maker has at first.
    world.run_for(seconds(1))?;
    world.until_safe()?;

    cut_off(&mut world, 2)?;
    let majority = world.errand(0, async |client| {
        client.catalog::<u64>("c").remove("before-0").await?;
        client.catalog("c").put_all(records("majority", 40)).await
    })??;
    // Until its links have timed out, it would forward a write and not know the outcome.
    world.run_for(seconds(3))?;
    let (minority, map_write) = world.errand(2, async |client| {
        let receipt =
            client.catalog("c").put_all([records("minority", 30), vec![("before-1".into(), 99)]].concat()).await;
        (receipt, client.map::<u8, u8>("m").set(&1, &1).await)
    })?;
    assert_eq!((majority, minority?), (Receipt::Shared, Receipt::Local));
    assert_eq!(map_write.unwrap_err().kind(), ErrorKind::Unavailable);

    world.heal();
    world.until_safe()?;
    let puts = heal_puts(&mut world, "c", 569)?;
    assert!((31..=72).contains(&puts), "{puts} puts for 72 ids, of which 31 were only on the member cut off");
    for member in 0..3 {
        let read = world.errand(member, async |client| {
            let catalog = client.catalog::<u64>("c");
            (catalog.get("before-0").await, catalog.get("before-1").await)
        })?;
        assert_eq!(read, (Ok(None), Ok(Some(99))));
    }
    world.finish()
}

#[test]
fn three_members_split_and_heal_with_the_same_trace_twice() -> Result<()> {
    let first = split_and_heal(7)?;
    assert_eq!(first, split_and_heal(7)?);
    assert_ne!(first.trace, split_and_heal(8)?.trace);
    Ok(())
}

#[test]
fn a_rolling_restart_without_directories_waits_for_the_records() -> Result<()> {
    let mut world = World::started(4, Blueprint::of(3, false))?;
    world.errand(0, async |client| client.catalog("c").put_all(records("r", 2000)).await)??;
    for member in 0..3 {
        // Slow links make a merge outlast everything else that a restart waits for.
        [(0, 1), (0, 2), (1, 2)].into_iter().for_each(|(one, other)| world.delay(one, other, seconds(1) / 25));
        world.ask_to_leave(member);
        world.until("it has left", seconds(60), |world| !world.running().contains(&member))?;
        world.start(member);
        world.until("it is ready", seconds(60), |world| world.is_ready(member))?;
        let status = world.errand(member, async |client| client.catalog::<u64>("c").status().await)??;
        assert_eq!(status.records, 2000);
    }
    world.heal();
    world.finish().map(drop)
}

#[test]
fn a_clock_that_is_far_behind_stops_nobody_else() -> Result<()> {
    let mut world = World::started(5, Blueprint::of(3, true))?;
    world.skew_wall_clock(2, -86_400);
    world.errand(0, async |client| client.catalog("c").put_all(records("r", 60)).await)??;
    world.run_for(seconds(5))?;
    assert_eq!(world.errand(1, async |client| client.catalog::<u64>("c").status().await)??.records, 60);
    Ok(())
}

const YEAR: i64 = 365 * 86_400;

#[test]
fn a_clock_that_goes_far_ahead_is_overruled_by_the_others_even_in_a_split() -> Result<()> {
    let mut world = keepers(3, 3)?;
    put(&mut world, 0, "x", "base")?;
    converged(&mut world)?;
    world.skew_wall_clock(2, YEAR);
    cut_off(&mut world, 2)?;
    put(&mut world, 2, "x", "earlier")?;
    world.run_for(seconds(10))?;
    put(&mut world, 0, "x", "later")?;
    world.heal();
    let (records, conflicts) = agreed(&mut world)?;
    assert_eq!((&*records["x"], conflicts), ("later", vec!["x=earlier".into()]));
    world.finish().map(drop)
}

#[test]
fn stamps_from_the_future_keep_no_keepers_apart_and_their_deletes_beat_no_later_write() -> Result<()> {
    let mut world = keepers(4, 3)?;
    ["edited", "deleted", "gone"].into_iter().try_for_each(|id| put(&mut world, 0, id, "base"))?;
    converged(&mut world)?;
    cut_off(&mut world, 2)?;
    // After a restart on its own, it has no other clock to go by.
    world.crash(2);
    world.skew_wall_clock(2, YEAR);
    world.start(2);
    put(&mut world, 2, "edited", "a year ahead")?;
    on(&mut world, 2, async |catalog| catalog.remove("deleted").await.and(catalog.remove("gone").await))?;
    put(&mut world, 0, "deleted", "written later")?;
    world.skew_wall_clock(2, 0);
    world.heal();
    converged(&mut world)?;
    put(&mut world, 1, "edited", "last")?;
    let (records, conflicts) = agreed(&mut world)?;
    assert_eq!(Vec::from_iter(records.values()), ["written later", "last"]);
    assert_eq!(conflicts, ["deleted=-"]);
    world.finish().map(drop)
}
