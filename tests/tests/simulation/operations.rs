//! What operators do, and what they are told.

use anyhow::Result;
use filbert::{ErrorKind, MemberId};
use filbert_tests::sim::{Blueprint, Role, World};

use crate::seconds;

fn with(key: &'static str, value: &str, blueprint: Blueprint) -> Blueprint {
    Blueprint { settings: vec![(key, value.into())], ..blueprint }
}

fn id(world: &World, member: usize) -> MemberId {
    world.status(member).unwrap().member
}

fn lost(world: &World, member: usize) -> u32 {
    world.status(member).map_or(0, |status| status.partitions.lost)
}

fn size(world: &mut World, member: usize) -> Result<Result<u64, ErrorKind>> {
    world.errand(member, async |client| client.map::<u32, u32>("unread").size().await.map_err(|error| error.kind()))
}

fn fill(world: &mut World) -> Result<()> {
    Ok(world.errand(0, async |client| client.map("unread").put_all((0..1000_u32).map(|key| (key, key))).await)??)
}

#[test]
fn a_rolling_restart_loses_nothing_and_no_client_sees_an_error() -> Result<()> {
    for durable in [true, false] {
        let mut world = World::started(1, Blueprint::of(3, durable))?;
        fill(&mut world)?;
        for member in 0..3 {
            world.ask_to_leave(member);
            world.until("it has left", seconds(10), |world| !world.running().contains(&member))?;
            world.start(member);
            world.until("it is ready", seconds(10), |world| world.is_ready(member))?;
        }
        assert_eq!(size(&mut world, 0)?, Ok(1000));
        assert_eq!(world.history().log().errors, []);
        assert_eq!(world.finish()?.losses, 0);
    }
    Ok(())
}

#[test]
fn a_partition_whose_only_copy_is_cut_off_says_so_and_comes_back_whole() -> Result<()> {
    let mut world = World::started(2, with("backups", "0", Blueprint::of(3, false)))?;
    fill(&mut world)?;
    world.split(&[2]);
    world.until("partitions are lost", seconds(10), |world| lost(world, 0) > 0)?;
    assert_eq!(size(&mut world, 0)?, Err(ErrorKind::PartitionLost));
    world.heal();
    world.until_safe()?;
    assert_eq!(size(&mut world, 0)?, Ok(1000));
    assert_eq!(world.finish()?.losses, 0);
    Ok(())
}

#[test]
fn a_loss_lasts_until_it_is_accepted_and_then_the_old_copy_is_void() -> Result<()> {
    let mut world = World::started(3, with("backups", "0", Blueprint::of(3, false)))?;
    fill(&mut world)?;
    world.split(&[2]);
    world.until("partitions are lost", seconds(10), |world| lost(world, 0) > 0)?;
    world.run_for(seconds(10))?;
    let gone = lost(&world, 0);
    assert_eq!(world.errand(0, async |client| client.accept_loss().await)?, Ok(gone.into()));
    let left = size(&mut world, 0)?;
    assert!(left.is_ok_and(|left| (500..800).contains(&left)), "{left:?}");
    world.heal();
    assert_eq!(world.finish()?.losses, u64::from(gone));
    assert_eq!(size(&mut world, 2)?, left);
    Ok(())
}

#[test]
fn a_cache_resets_its_lost_partitions_by_itself() -> Result<()> {
    let settings = vec![("backups", "0".into()), ("on-partition-loss", "reset".into())];
    let mut world = World::started(4, Blueprint { settings, ..Blueprint::of(3, false) })?;
    world.crash(2);
    assert!(world.finish()?.losses > 0);
    Ok(())
}

#[test]
fn each_number_of_backups_survives_as_many_crashes_at_once() -> Result<()> {
    for backups in 1..=3 {
        let mut world = World::started(5, with("backups", &backups.to_string(), Blueprint::of(5, true)))?;
        fill(&mut world)?;
        (0..backups).for_each(|member| world.crash(member));
        world.run_for(seconds(1))?;
        (0..backups).for_each(|member| world.start(member));
        assert_eq!(world.finish()?.losses, 0);
        assert_eq!(size(&mut world, 0)?, Ok(1000));
    }
    Ok(())
}

#[test]
fn the_loss_of_a_whole_zone_loses_nothing() -> Result<()> {
    let roles = [0, 0, 1, 1, 2].map(|zone| Role { zone: Some(zone), ..Role::default() }).to_vec();
    let mut world = World::started(6, Blueprint { roles, ..Blueprint::of(5, false) })?;
    fill(&mut world)?;
    (0..2).for_each(|member| world.crash(member));
    assert_eq!(world.finish()?.losses, 0);
    assert_eq!(size(&mut world, 2)?, Ok(1000));
    Ok(())
}

#[test]
fn a_lite_member_serves_its_callers_and_holds_nothing() -> Result<()> {
    let mut blueprint = Blueprint::of(3, false);
    blueprint.roles[0].lite = true;
    let mut world = World::started(7, blueprint)?;
    fill(&mut world)?;
    let status = world.status(0).unwrap();
    let lite = status.members.iter().find(|member| member.id == status.member).unwrap();
    assert_eq!((lite.lite, lite.primaries, lite.backups), (true, 0, 0));
    world.finish().map(drop)
}

#[test]
fn recovery_refounds_from_the_survivors_with_what_they_hold() -> Result<()> {
    let mut world = World::started(8, with("backups", "3", Blueprint::of(5, true)))?;
    fill(&mut world)?;
    let refused = world.errand(0, async |client| client.recover().await)?;
    assert_eq!(refused.unwrap_err().kind(), ErrorKind::Invalid, "it has a quorum");
    let before = world.status(0).unwrap().cluster_id;
    (2..5).for_each(|member| world.crash(member));
    world.run_for(seconds(10))?;
    assert!(!world.status(0).unwrap().connected);

    world.errand(0, async |client| client.recover().await)??;
    world.until_safe()?;
    assert_ne!(world.status(1).unwrap().cluster_id, before);
    assert_eq!(size(&mut world, 1)?, Ok(1000));
    // One of the dead turns out not to be.
    world.start(4);
    assert_eq!(world.finish()?.losses, 0);
    Ok(())
}

#[test]
fn a_removed_member_stays_out_until_it_is_admitted_and_then_has_a_new_id() -> Result<()> {
    let mut world = World::started(9, Blueprint::of(3, true))?;
    let old = id(&world, 2);
    let remove = async move |client: filbert::Client| client.remove_member(old).await.map_err(|error| error.kind());
    assert_eq!(world.errand(0, remove)?, Err(ErrorKind::Invalid), "it is live");
    world.crash(2);
    world.until_safe()?;
    assert_eq!(world.errand(0, remove)?, Ok(()));
    world.until("it is forgotten", seconds(10), |world| {
        world.status(0).is_some_and(|status| status.absent.is_empty())
    })?;
    world.start(2);
    world.run_for(seconds(10))?;
    let kept_out = world.status(2).unwrap();
    assert!(!kept_out.connected && kept_out.warnings.iter().any(|it| it.contains("member admit")), "{kept_out:?}");
    world.errand(0, async move |client| client.admit_member(old).await)??;
    world.finish()?;
    assert_ne!(id(&world, 2), old);
    Ok(())
}

#[test]
fn a_restored_directory_gets_a_new_id_and_keeps_its_catalogs() -> Result<()> {
    let mut world = World::started(10, Blueprint::of(3, true))?;
    let old = id(&world, 2);
    world.split(&[2]);
    world.errand(2, async |client| client.catalog::<u64>("c").put("only in the backup", &1).await)??;
    world.errand(0, async |client| client.catalog::<u64>("c").put("only elsewhere", &2).await)??;
    world.crash(2);
    let restore = world.back_up(2);
    world.heal();
    world.start(2);
    world.until_safe()?;
    world.crash(2);
    restore(&mut world);
    world.split(&[2]);
    world.start(2);
    let read = async |client: filbert::Client| client.catalog::<u64>("c").get("only in the backup").await;
    assert_eq!(world.errand(2, read)?, Ok(Some(1)));
    world.heal();
    world.finish()?;
    assert_ne!(id(&world, 2), old);
    assert_eq!(world.errand(2, async |client| client.catalog::<u64>("c").status().await)??.records, 2);
    Ok(())
}

#[test]
fn a_leader_that_can_send_but_not_receive_is_replaced() -> Result<()> {
    let mut world = World::started(11, Blueprint::of(3, true))?;
    let leader = world.leader().unwrap();
    world.members().filter(|&other| other != leader).for_each(|other| world.cut_one_way(other, leader));
    let other = (leader + 1) % 3;
    let taken_over =
        |world: &mut World| world.status(other).is_some_and(|status| status.connected && status.members.len() == 2);
    world.until("the others take over", seconds(7), taken_over)?;
    world.heal();
    world.finish().map(drop)
}

#[test]
fn two_of_three_voters_that_return_from_a_full_crash_can_lose_either_to_the_third() -> Result<()> {
    let mut world = World::started(12, Blueprint::of(3, true))?;
    (0..3).for_each(|member| world.crash(member));
    (0..2).for_each(|member| world.start(member));
    world.until("both are ready", seconds(20), |world| world.is_ready(0) && world.is_ready(1))?;
    world.run_for(seconds(5))?;
    world.crash(world.leader().unwrap());
    world.start(2);
    world.until("the third is ready", seconds(20), |world| world.is_ready(2))
}

#[test]
fn a_guard_keeps_its_lock_through_the_crash_of_each_member() -> Result<()> {
    let mut world = World::started(13, Blueprint::of(4, true))?;
    // The holder's task outlives its errand, on the operator's host.
    let token = world.errand(3, async |client| {
        let guard = client.lock("kept").lock().await.unwrap();
        let token = guard.token();
        tokio::spawn(async move { guard.lost().await });
        token
    })?;
    for member in 0..3 {
        world.crash(member);
        world.run_for(seconds(6))?;
        world.start(member);
        world.until_safe()?;
    }
    assert_eq!(world.errand(0, async |client| client.lock("kept").holder().await)?, Ok(Some(token)));
    world.crash(3);
    world.run_for(seconds(10))?;
    assert_eq!(world.errand(0, async |client| client.lock("kept").holder().await)?, Ok(None));
    Ok(())
}
