//! Members come back with their data. Every crash drops what was not synced.

use std::{collections::BTreeMap, ops::Range};

use anyhow::Result;
use filbert::{ErrorKind, Status};
use filbert_protocol::{KeyLockOp, Kind, Reply, Request, Structure};
use filbert_tests::sim::{Blueprint, DiskFault, World};
use futures_util::TryStreamExt;

use crate::seconds;

const MAP: &str = "kept";
const VALUE_BYTES: usize = 1000;

type Entries = BTreeMap<u32, String>;

fn world(seed: u64, members: usize, settings: &[(&'static str, &str)]) -> Result<World> {
    let mut blueprint = if members == 5 { Blueprint::with_two_hosts([3, 4]) } else { Blueprint::of(members, true) };
    blueprint.settings = vec![("journal.slack", "64KiB".into())];
    blueprint.settings.extend(settings.iter().map(|&(key, value)| (key, value.into())));
    let mut world = World::started(seed, blueprint)?;
    world.set_load(false);
    Ok(world)
}

fn entries(keys: Range<u32>, tag: &str) -> Entries {
    keys.map(|key| (key, format!("{:.<VALUE_BYTES$}", format!("{tag}-{key}")))).collect()
}

fn put(world: &mut World, member: usize, entries: &Entries) -> Result<()> {
    let entries = entries.clone();
    Ok(world.errand(member, async |client| client.map::<u32, String>(MAP).put_all(entries).await)??)
}

#[track_caller]
fn assert_holds(world: &mut World, member: usize, expected: &Entries) {
    let read = world.errand(member, async |client| client.map(MAP).iter().try_collect::<Entries>().await);
    let read = read.unwrap().unwrap();
    assert!(read == *expected, "it has {} entries for {}, or other values", read.len(), expected.len());
}

fn restart_all(world: &mut World) -> Result<()> {
    world.running().into_iter().for_each(|member| world.crash(member));
    world.members().for_each(|member| world.start(member));
    world.until_safe()
}

fn status(world: &mut World, member: usize, what: &str, wanted: impl Fn(&Status) -> bool) -> Result<Status> {
    world.until(what, seconds(30), |world| world.status(member).is_some_and(|it| it.connected && wanted(&it)))?;
    Ok(world.status(member).unwrap())
}

#[test]
fn a_returning_member_gets_only_what_changed_whether_from_disk_or_from_memory() -> Result<()> {
    for persistence in ["async", "none"] {
        let (mut world, mut all) = (world(1, 3, &[("persistence", persistence)])?, entries(0..20_000, "old"));
        put(&mut world, 0, &all)?;
        world.run_for(seconds(1))?;
        if persistence == "none" {
            world.split(&[2])
        } else {
            world.crash(2)
        }
        status(&mut world, 0, "the others have its copies", |status| status.safe && status.members.len() == 2)?;
        all.extend(entries(0..100, "new"));
        put(&mut world, 0, &entries(0..100, "new"))?;
        for key in 100..150 {
            all.remove(&key);
            world.errand(0, async move |client| client.map::<u32, String>(MAP).remove(&key).await)??;
        }
        let before = world.bytes_sent();
        if persistence == "none" {
            world.heal()
        } else {
            world.start(2)
        }
        world.until_safe()?;
        let (sent, share) = (world.bytes_sent() - before, all.len() * VALUE_BYTES * 2 / 3);
        assert!(sent < share as u64 / 20, "{sent} bytes were sent for a share of {share}");
        // It now serves what it was a backup of, too.
        world.crash(0);
        world.until_safe()?;
        assert_holds(&mut world, 2, &all);
    }
    Ok(())
}

#[test]
fn a_full_restart_names_whom_it_waits_for_and_can_go_on_without_them() -> Result<()> {
    let (mut world, all) =
        (world(2, 3, &[("persistence", "none"), ("structure.kept.persistence", "sync")])?, entries(0..600, "a"));
    put(&mut world, 0, &all)?;
    world.errand(0, async |client| {
        client.map::<u32, String>(MAP).set(&9000, "brief").ttl(seconds(30)).await?;
        client.map::<u8, u8>("volatile").set(&1, &1).await
    })??;
    let absent = world.status(2).unwrap().member;
    (0..3).for_each(|member| world.crash(member));
    world.run_for(seconds(30))?;
    (0..2).for_each(|member| world.start(member));
    let waiting = status(&mut world, 0, "both are back", |it| it.partitions.restored > 0)?;
    let address = &waiting.absent.iter().find(|member| member.id == absent).unwrap().address;
    assert!(waiting.warnings.iter().any(|it| it.contains(&format!("lost until {address} returns"))), "{waiting:?}");

    world.errand(0, async |client| client.accept_loss().await)??;
    world.until_safe()?;
    assert_holds(&mut world, 0, &all);
    assert_eq!(world.errand(0, async |client| client.map::<u8, u8>("volatile").get(&1).await)?, Ok(None));
    world.start(2);
    world.until_safe()?;
    assert_holds(&mut world, 2, &all);
    Ok(())
}

#[test]
fn a_stale_copy_does_not_serve_while_the_newer_one_is_away() -> Result<()> {
    let mut world = world(3, 5, &[("persistence", "sync"), ("rebalance.delay", "1h")])?;
    put(&mut world, 0, &entries(0..600, "old"))?;
    world.crash(3);
    status(&mut world, 0, "it is awaited", |status| status.absent.iter().any(|member| member.awaited))?;
    put(&mut world, 0, &entries(0..600, "new"))?;
    world.run_for(seconds(10))?;
    let later = world.status(0).unwrap();
    assert!(!later.safe && later.partitions.under_replicated == 271, "{later:?}");

    world.crash(4);
    world.start(3);
    status(&mut world, 3, "its old copies are on offer", |it| it.members.len() == 4 && it.partitions.lost > 0)?;
    world.run_for(seconds(5))?;
    let size = world.errand(3, async |client| client.map::<u32, String>(MAP).size().await)?;
    assert_eq!(size.unwrap_err().kind(), ErrorKind::Unavailable);
    world.start(4);
    world.until_safe()?;
    assert_holds(&mut world, 3, &entries(0..600, "new"));
    Ok(())
}

#[test]
fn damage_is_reported_and_mended_from_a_peer_and_never_passes_for_the_truth() -> Result<()> {
    for members in [2, 1] {
        let (mut world, all) = (world(4, members, &[("persistence", "sync")])?, entries(0..600, "a"));
        put(&mut world, 0, &all)?;
        world.run_for(seconds(1))?;
        world.members().for_each(|member| world.crash(member));
        world.rot(0, "a-77.");
        world.members().for_each(|member| world.start(member));
        let found = status(&mut world, 0, "it has read its journal", |status| status.partitions.restored > 0)?;
        assert_eq!(found.journal.unwrap().damaged, 1);
        if members == 2 {
            world.until_safe()?;
            world.ask_to_leave(1);
            world.until("it has left", seconds(20), |world| world.running() == [0])?;
            restart_all(&mut world)?;
            assert_holds(&mut world, 0, &all);
            continue;
        }
        // A compaction does not make it sound.
        for _ in 0..40 {
            world.errand(0, async |client| client.map::<u8, String>("churn").set(&1, &".".repeat(50_000)).await)??;
        }
        world.until("it is compacted", seconds(10), |world| world.journal_bytes(0) < 1_500_000)?;
        world.crash(0);
        world.start(0);
        status(&mut world, 0, "it waits again", |it| it.partitions.restored == 540 && it.partitions.lost == 1)?;
        assert_eq!(world.errand(0, async |client| client.accept_loss().await)?, Ok(1));
        world.until_safe()?;
    }
    Ok(())
}

#[test]
fn a_full_disk_refuses_writes_serves_reads_and_loses_nothing() -> Result<()> {
    let (mut world, mut all) = (world(5, 2, &[("persistence", "sync")])?, Entries::new());
    world.fail_disk(1, DiskFault::NoRoom);
    let refusal = (0..100).find_map(|key| {
        let entry = entries(key..key + 1, "a");
        put(&mut world, 0, &entry).map(|()| all.extend(entry)).err()
    });
    let refusal = refusal.unwrap().downcast::<filbert::Error>()?;
    assert!(refusal.kind() == ErrorKind::Unavailable && refusal.to_string().contains("is full"), "{refusal}");
    assert!(world.status(1).unwrap().journal.unwrap().trouble.is_some());
    assert_holds(&mut world, 0, &all);
    world.heal();
    all.extend(entries(1000..1600, "b"));
    put(&mut world, 0, &entries(1000..1600, "b"))?;
    restart_all(&mut world)?;
    assert_holds(&mut world, 0, &all);
    Ok(())
}

#[test]
fn a_member_waits_to_leave_until_a_failing_disk_has_room() -> Result<()> {
    let (mut world, kept) = (world(5, 2, &[("persistence", "sync")])?, entries(0..1000, "a"));
    // These writes overrun the reserve, so the member gives up its copies, and the other has the only ones.
    world.fail_disk(0, DiskFault::NoRoom);
    put(&mut world, 1, &kept)?;
    let leads_all = |it: &Status| it.members.iter().any(|member| member.id == it.member && member.primaries == 271);
    status(&mut world, 1, "it leads every partition", leads_all)?;

    world.ask_to_leave(1);
    world.run_for(seconds(60))?;
    assert!(world.running().contains(&1), "it has left with the only copies");
    world.heal();
    world.until_left(1)?;
    assert_holds(&mut world, 0, &kept);
    Ok(())
}

#[test]
fn the_journal_stays_in_proportion_to_what_is_live() -> Result<()> {
    let mut world = world(6, 1, &[("persistence", "async")])?;
    for round in 0..12 {
        put(&mut world, 0, &entries(0..1000, &round.to_string()))?;
        world.run_for(seconds(1))?;
        assert!(world.journal_bytes(0) < 5_000_000, "{} bytes for one million", world.journal_bytes(0));
    }
    restart_all(&mut world)?;
    assert_holds(&mut world, 0, &entries(0..1000, "11"));
    world.errand(0, async |client| client.map::<u32, String>(MAP).clear().await)??;
    world.until("it has shrunk", seconds(10), |world| world.journal_bytes(0) < 150_000)
}

#[test]
fn persistence_is_switched_on_by_a_rolling_restart() -> Result<()> {
    let mut world = world(7, 3, &[("persistence", "none")])?;
    let all = entries(0..600, "a");
    put(&mut world, 0, &all)?;
    world.set_load(true);
    assert_eq!(world.journal_bytes(2), 0);
    for member in 0..3 {
        world.ask_to_leave(member);
        world.until("it has left", seconds(20), |world| !world.running().contains(&member))?;
        world.set(member, "persistence", "sync");
        world.start(member);
        world.until_safe()?;
    }
    status(&mut world, 0, "all is written", |it| it.warnings.is_empty())?;
    world.finish()?;
    restart_all(&mut world)?;
    assert_holds(&mut world, 0, &all);
    Ok(())
}

#[test]
fn a_directory_keeps_data_by_default_and_a_mistyped_start_wipes_nothing() -> Result<()> {
    let (mut world, all) = (world(8, 1, &[])?, entries(0..300, "a"));
    put(&mut world, 0, &all)?;
    world.run_for(seconds(1))?;
    world.set(0, "persistence", "none");
    for _ in 0..2 {
        restart_all(&mut world)?;
        assert_holds(&mut world, 0, &all);
        world.run_for(seconds(2))?;
    }
    status(&mut world, 0, "it says so", |it| it.warnings.iter().any(|it| it.contains("is not in force")))?;
    assert_eq!(world.errand(0, async |client| client.settings().get("persistence").await)??.value, "async");
    world.configure(0, &[("persistence", "none")])?;
    world.run_for(seconds(2))?;
    restart_all(&mut world)?;
    assert_holds(&mut world, 0, &Entries::new());
    Ok(())
}

#[test]
fn a_directory_that_never_had_a_journal_starts_with_persistence_on() -> Result<()> {
    let (mut world, all) = (world(9, 3, &[("persistence", "none")])?, entries(0..300, "a"));
    world.members().for_each(|member| world.set(member, "persistence", "sync"));
    restart_all(&mut world)?;
    put(&mut world, 0, &all)?;
    restart_all(&mut world)?;
    assert_holds(&mut world, 0, &all);
    Ok(())
}

#[test]
fn members_without_a_directory_hold_partitions_and_take_nothing_off_the_disks() -> Result<()> {
    let mut blueprint = Blueprint { founders: 3, ..Blueprint::of(6, true) };
    blueprint.roles.iter_mut().skip(3).for_each(|role| role.durable = false);
    blueprint.settings = vec![("journal.slack", "64KiB".into())];
    let (mut world, all) = (World::started(10, blueprint)?, entries(0..600, "a"));
    world.set_load(false);
    put(&mut world, 0, &all)?;
    (3..6).for_each(|member| world.start(member));
    world.until_safe()?;
    assert!(world.status(0).unwrap().members.iter().all(|member| member.primaries > 40));
    world.run_for(seconds(2))?;
    restart_all(&mut world)?;
    assert_holds(&mut world, 0, &all);
    Ok(())
}

#[test]
fn a_disk_that_members_without_one_went_on_from_comes_back_as_a_reported_loss() -> Result<()> {
    let mut blueprint = Blueprint::with_two_hosts([3, 4]);
    blueprint.roles[4].durable = false;
    blueprint.settings = vec![("journal.slack", "64KiB".into())];
    let (mut world, old) = (World::started(11, blueprint)?, entries(0..600, "old"));
    world.set_load(false);
    put(&mut world, 0, &old)?;
    world.run_for(seconds(1))?;
    world.crash(3);
    world.until_safe()?;
    put(&mut world, 0, &entries(0..600, "new"))?;
    world.crash(4);
    world.start(4);
    status(&mut world, 4, "the disk is waited for", |status| status.partitions.lost == 271)?;
    world.start(3);
    world.until_safe()?;
    assert_eq!(world.status(0).unwrap().partitions.losses_accepted, 271);
    assert_holds(&mut world, 0, &old);
    Ok(())
}

#[test]
fn one_wrong_wall_clock_expires_nothing_early_and_nothing_stays_long() -> Result<()> {
    // Who restarts, whether the machines boot, and how far off the first one's clock is before and after.
    let stories: [(&[usize], _, _); 4] = [
        (&[0], true, [0, 3600]),
        (&[0, 1, 2], false, [0, 3600]),
        (&[0, 1, 2], true, [0, 3600]),
        (&[0, 1, 2], true, [-3600, 0]),
    ];
    for (restarted, boots, [before, after]) in stories {
        let mut world = world(12, 3, &[("persistence", "sync"), ("structure.kept.ttl", "40s")])?;
        world.skew_wall_clock(0, before);
        let (all, written) = (entries(0..300, "a"), world.elapsed());
        put(&mut world, 0, &all)?;
        world.run_for(seconds(2))?;
        restarted.iter().for_each(|&member| world.crash(member));
        restarted.iter().filter(|_| boots).for_each(|&member| world.reboot(member));
        world.skew_wall_clock(0, after);
        world.run_for(seconds(10))?;
        restarted.iter().for_each(|&member| world.start(member));
        world.until_safe()?;
        world.run_for((written + seconds(36)).saturating_sub(world.elapsed()))?;
        assert_holds(&mut world, 0, &all);
        world.run_for(seconds(8))?;
        assert_holds(&mut world, 0, &Entries::new());
    }
    Ok(())
}

#[test]
fn locks_and_permits_stay_with_their_holders_through_a_crash_just_after_they_were_taken() -> Result<()> {
    let mut world = world(13, 1, &[("journal.flush-interval", "1m")])?;
    let held = world.errand(0, async |client| {
        client.semaphore("s").init(3).await?;
        let permits = client.semaphore("s").acquire(2).await?;
        let (fenced, own) = (client.fenced_lock("f").lock().await?, client.lock("l").lock().await?);
        let tokens = [fenced.token(), own.token()].map(Some);
        tokio::spawn(async move {
            let _guards = (permits, fenced, own);
            tokio::time::sleep(seconds(60)).await;
        });
        anyhow::Ok((tokens, 1))
    })??;
    restart_all(&mut world)?;
    world.run_for(seconds(35))?;
    let found = world.errand(0, async |client| {
        let tokens = [client.fenced_lock("f").holder().await?, client.lock("l").holder().await?];
        anyhow::Ok((tokens, client.semaphore("s").available().await?))
    })??;
    assert_eq!(found, held);
    Ok(())
}

#[test]
fn a_keys_lock_outlasts_a_crash_right_after_it_was_taken() -> Result<()> {
    let mut world = world(12, 1, &[("journal.flush-interval", "1m")])?;
    let lock = |client_thread| {
        let by = filbert_protocol::Thread { client: Default::default(), id: client_thread };
        let lock = KeyLockOp::Lock { key: "k".into(), by, lease: None, wait: seconds(0), reference: 1 };
        let request = Request::KeyLock(Structure::new(Kind::Map, &"m".into()), lock);
        async move |client: filbert::Client| client.backend().call(request).await
    };
    assert_eq!(world.errand(0, lock(1))?, Ok(Reply::Flag(true)));
    restart_all(&mut world)?;
    assert_eq!(world.errand(0, lock(2))?, Ok(Reply::Flag(false)));
    Ok(())
}
