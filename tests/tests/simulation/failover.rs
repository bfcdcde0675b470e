//! Faults that callers must not notice, but for a short pause.

use std::time::Duration;

use anyhow::Result;
use filbert::ErrorKind;
use filbert_protocol::PartitionId;
use filbert_tests::{
    check::workload::Feature,
    sim::{Blueprint, World},
};
use futures_util::{TryStreamExt, future::try_join_all};
use tokio::time::sleep;

use crate::{
    keepers::{get, keepers, on, put},
    seconds,
};

fn tallied(seed: u64, blueprint: Blueprint) -> Result<World> {
    let mut world = World::started(seed, Blueprint { features: vec![Feature::Tally], ..blueprint })?;
    world.run_for(seconds(1))?;
    Ok(world)
}

/// The longest wait of a caller over the next while, in which none may be given an error.
fn longest_wait(world: &mut World, time: Duration) -> Result<Duration> {
    world.tally().take_longest_wait();
    let rounds = world.tally().rounds();
    world.run_for(time)?;
    assert!(world.tally().failures().is_empty(), "{:?}", world.tally().failures());
    assert!(world.tally().rounds() > rounds + 10, "the callers are stuck");
    Ok(world.tally().take_longest_wait())
}

fn warns_of(world: &World, member: usize, text: &str) -> bool {
    world.status(member).is_some_and(|status| status.warnings.iter().any(|warning| warning.contains(text)))
}

#[test]
fn no_crash_pause_split_or_broken_connection_reaches_a_caller() -> Result<()> {
    let faults: [fn(&mut World, usize); 4] = [
        World::crash,
        |world, member| world.set_paused(member, true),
        |world, member| world.split(&[member]),
        |world, _| world.break_connections(None),
    ];
    let mut world = tallied(1, Blueprint::of(3, true))?;
    for (fault, offset) in faults.into_iter().flat_map(|fault| [(fault, 0), (fault, 1)]) {
        let victim = (world.leader().unwrap() + offset) % 3;
        fault(&mut world, victim);
        longest_wait(&mut world, seconds(6))?;
        world.heal();
        world.stopped().into_iter().for_each(|member| world.start(member));
        world.until_safe()?;
    }
    assert_eq!(world.finish()?.losses, 0);
    Ok(())
}

#[test]
fn short_pauses_cause_no_failover() -> Result<()> {
    let mut world = tallied(2, Blueprint::of(3, true))?;
    let table = |world: &mut World| world.errand(0, async |client| client.partitions().await);
    let before = table(&mut world)??;
    for member in (0..12).map(|turn| turn % 3) {
        world.set_paused(member, true);
        world.run_for(Duration::from_millis(400))?;
        world.set_paused(member, false);
        world.run_for(Duration::from_millis(700))?;
    }
    assert_eq!(table(&mut world)??, before);
    Ok(())
}

#[test]
fn copies_are_placed_round_a_broken_link() -> Result<()> {
    let mut world = tallied(3, Blueprint::of(3, true))?;
    let leader = world.leader().unwrap();
    world.cut((leader + 1) % 3, (leader + 2) % 3);
    world.until("it is warned of", seconds(20), |world| warns_of(world, leader, "cannot reach each other"))?;
    world.run_for(seconds(10))?;
    let slowest = world.errand(leader, async |client| {
        let (map, began) = (client.map::<u32, u32>("m"), tokio::time::Instant::now());
        try_join_all((0..1000).map(|key| map.set(&key, &key).into_future())).await.map(|_| began.elapsed())
    })??;
    assert!(slowest < seconds(1), "a write took {slowest:?}");
    world.heal();
    world.until("the warning ends", seconds(60), |world| !warns_of(world, leader, "cannot reach each other"))
}

#[test]
fn a_near_cache_lets_go_of_what_lies_beyond_a_broken_link() -> Result<()> {
    let mut world = World::started(3, Blueprint::of(3, false))?;
    world.set_load(false);
    let leader = world.leader().unwrap();
    let set_all = |world: &mut World, value| {
        world.errand(leader, async move |client| {
            client.map::<u32, u32>("m").put_all((0..50).map(|key| (key, value))).await
        })
    };
    set_all(&mut world, 1)??;
    let (old_hits, counted) = tokio::sync::watch::channel(0);
    world.errand((leader + 1) % 3, async move |client| {
        let near = client.map::<u32, u32>("m").near_cached(1 << 20).await.unwrap();
        tokio::time::sleep(seconds(1)).await;
        for key in 0..50 {
            near.get(&key).await.unwrap();
        }
        tokio::spawn(async move {
            let is_old_hit = |key: &u32| futures_util::FutureExt::now_or_never(near.get(key)) == Some(Ok(Some(1)));
            while old_hits.send((0..50).filter(is_old_hit).count()).is_ok() {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        });
    })?;
    world.run_for(seconds(1))?;
    assert_eq!(*counted.borrow(), 50);
    world.cut((leader + 1) % 3, (leader + 2) % 3);
    world.until("it has let go", seconds(4), |_| *counted.borrow() == 0)
}

#[test]
fn a_leader_is_elected_on_slow_disks_and_they_are_warned_of() -> Result<()> {
    let settings = vec![("persistence", "none".into())];
    let mut world = World::started(4, Blueprint { settings, ..Blueprint::of(3, true) })?;
    world.set_load(false);
    let old = world.leader().unwrap();
    world.members().for_each(|member| world.slow_disk(member, Duration::from_millis(1100)));
    world.crash(old);
    world.until("another leads", seconds(60), |world| world.leader().is_some())?;
    world.until("it is warned of", seconds(10), |world| world.members().any(|it| warns_of(world, it, "to sync")))
}

#[test]
fn a_member_whose_disk_hangs_holds_up_no_other() -> Result<()> {
    for offset in [0, 1] {
        let mut world = tallied(5, Blueprint::of(3, true))?;
        let victim = (world.leader().unwrap() + offset) % 3;
        world.slow_disk(victim, seconds(40));
        world.run_for(seconds(15))?;
        let other = (victim + 1) % 3;
        world.configure(other, &[("balance.patience", "20s")])?;
        world.errand(other, async |client| client.map("m").put_all((0..1000_u32).map(|key| (key, key))).await)??;
        world.heal();
        world.run_for(seconds(40))?;
    }
    Ok(())
}

#[test]
fn two_members_and_a_witness_fail_over_and_the_witness_holds_nothing() -> Result<()> {
    const WITNESS: usize = 2;
    let mut world = World::new(6, Blueprint::of(3, true));
    world.set(WITNESS, "witness", "true");
    world.members().for_each(|member| world.start(member));
    world.until_safe()?;
    world.errand(0, async |client| client.map("m").put_all((0..500_u32).map(|key| (key, key))).await)??;
    put(&mut world, 0, "id", "kept")?;
    for (victim, survivor) in [(0, 1), (1, 0)] {
        world.crash(victim);
        world.errand(survivor, async |client| client.atomic_long("n").add(1).await)??;
        assert_eq!(world.errand(survivor, async |client| client.map::<u32, u32>("m").size().await)??, 500);
        assert_eq!(get(&mut world, survivor, "id")?.as_deref(), Some("kept"));
        world.start(victim);
        world.until_safe()?;
    }
    let status = world.status(WITNESS).unwrap();
    let own = status.members.iter().find(|member| member.id == status.member).unwrap();
    assert_eq!((own.voter, own.primaries, own.backups), (true, 0, 0));
    let refusal = world.errand(WITNESS, async |client| client.catalog::<String>("c").get("id").await)?.unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::Unsupported);
    // A client that began at the witness moves on.
    world.routed_errand(WITNESS, async |client| client.catalog::<String>("c").put("other", "").await)??;
    // The checks at the end ask each running member for its catalogs.
    crate::keepers::stop(&mut world, WITNESS)?;
    assert_eq!(world.finish()?.losses, 0);
    Ok(())
}

#[test]
fn members_that_were_stopped_one_by_one_start_in_any_order() -> Result<()> {
    for order in [[0, 1, 2], [1, 0, 2], [2, 1, 0]] {
        let mut world = keepers(7, 3)?;
        world.errand(0, async |client| client.map("m").put_all((0..500_u32).map(|key| (key, key))).await)??;
        for member in 0..3 {
            crate::keepers::stop(&mut world, member)?;
        }
        for member in order {
            world.start(member);
            world.run_for(seconds(3))?;
        }
        world.until_safe()?;
        assert_eq!(world.errand(0, async |client| client.map::<u32, u32>("m").size().await)??, 500);
    }
    Ok(())
}

#[test]
fn a_catalog_id_with_one_writer_gets_no_conflict_when_it_moves_between_keepers() -> Result<()> {
    let mut world = keepers(8, 3)?;
    put(&mut world, 0, "first", "")?;
    world.until_safe()?;
    [0, 1].into_iter().for_each(|member| world.delay(member, 2, Duration::from_millis(150)));
    for (member, text) in [(0, "a"), (2, "b"), (1, "c"), (2, "d")] {
        let records = (0..20).map(move |id| (id.to_string(), text.to_string()));
        on(&mut world, member, async |catalog| catalog.put_all(records).await)?;
    }
    world.run_for(seconds(3))?;
    assert_eq!(on(&mut world, 0, async |catalog| catalog.conflicts().try_collect::<Vec<_>>().await)?.len(), 0);
    assert_eq!(get(&mut world, 0, "7")?.as_deref(), Some("d"));
    Ok(())
}

#[test]
fn writes_to_a_catalog_that_are_sent_together_are_applied_in_order() -> Result<()> {
    let mut world = keepers(9, 3)?;
    let texts = Vec::from_iter((0..25).map(|number| number.to_string()));
    on(&mut world, 0, async move |catalog| try_join_all(texts.iter().map(|text| catalog.put("id", text))).await)?;
    assert_eq!(get(&mut world, 0, "id")?.as_deref(), Some("24"));
    Ok(())
}

#[test]
fn writes_that_wait_for_a_keys_lock_stay_in_order_while_others_pass_them() -> Result<()> {
    let mut world = keepers(10, 3)?;
    let last = world.errand(0, async |client| {
        let map = client.map::<String, u32>("m");
        let beside = |other: &String| PartitionId::of_text(other) == PartitionId::of_text("k");
        let other = (0_u32..).map(|number| number.to_string()).find(beside).unwrap();
        let guard = map.lock_key("k", seconds(10), seconds(1)).await?.unwrap();
        let later = async {
            sleep(Duration::from_millis(500)).await;
            tokio::try_join!(biased; map.set(&other, &2).into_future(), map.set("k", &3).into_future())
        };
        // The first write has just been sent again by then.
        let unlock = async {
            sleep(Duration::from_millis(1300)).await;
            guard.unlock().await
        };
        tokio::try_join!(biased; map.set("k", &1).into_future(), later, unlock)?;
        map.get("k").await
    })??;
    assert_eq!(last, Some(3));
    Ok(())
}

#[test]
fn a_distant_leader_that_gives_up_its_vote_is_succeeded() -> Result<()> {
    let mut world = World::new(11, Blueprint { founders: 1, ..Blueprint::of(2, true) });
    world.set(0, "lite", "true");
    world.delay(0, 1, Duration::from_millis(200));
    world.start(0);
    world.run_for(seconds(2))?;
    world.start(1);
    world.run_for(seconds(30))?;
    world.until("the new voter leads", seconds(20), |world| world.leader() == Some(1))
}
