//! A stale or second copy of a member's directory never becomes the truth.

use std::collections::BTreeMap;

use anyhow::Result;
use filbert::{ErrorKind, Status};
use filbert_tests::sim::{Blueprint, DiskFault, World};
use futures_util::TryStreamExt;

use crate::seconds;

const MAP: &str = "orders";
const KEYS: u32 = 600;

/// A cluster in which everything is `sync`, with the map's first values in it.
fn world(seed: u64, mut blueprint: Blueprint) -> Result<World> {
    blueprint.settings.extend([("persistence", "sync".into()), ("journal.slack", "1MiB".into())]);
    let mut world = World::started(seed, blueprint)?;
    world.set_load(false);
    fill(&mut world, 0, "old")?;
    Ok(world)
}

fn fill(world: &mut World, member: usize, value: &'static str) -> Result<()> {
    let entries = (0..KEYS).map(move |key| (key, value.to_owned()));
    Ok(world.errand(member, async move |client| client.map::<u32, String>(MAP).put_all(entries).await)??)
}

/// How many entries have this value.
fn count(world: &mut World, member: usize, value: &str) -> Result<Result<u32, ErrorKind>> {
    let read = async |client: filbert::Client| client.map(MAP).iter().try_collect::<BTreeMap<u32, String>>().await;
    let entries = world.errand(member, read)?.map_err(|error| error.kind());
    Ok(entries.map(|entries| entries.values().filter(|found| *found == value).count() as u32))
}

fn until_status(world: &mut World, member: usize, what: &str, wanted: impl Fn(&Status) -> bool) -> Result<()> {
    world.until(what, seconds(30), |world| world.status(member).is_some_and(|it| it.connected && wanted(&it)))
}

fn crash_all(world: &mut World) {
    world.running().into_iter().for_each(|member| world.crash(member));
}

/// Commits some entries of the control log.
fn change_a_setting(world: &mut World, member: usize) -> Result<()> {
    ["3", "4", "5"].into_iter().try_for_each(|value| world.configure(member, &[("load.top-k", value)]))
}

#[test]
fn a_snapshot_from_the_latest_run_does_not_win_by_coming_first() -> Result<()> {
    let mut world = world(1, Blueprint::of(3, true))?;
    let restore = world.back_up(0);
    fill(&mut world, 0, "new")?;
    crash_all(&mut world);
    restore(&mut world);
    (0..2).for_each(|member| world.start(member));
    until_status(&mut world, 1, "two are back", |it| it.partitions.restored > 0 && it.members.len() == 2)?;
    assert_eq!(count(&mut world, 0, "new")?, Err(ErrorKind::Unavailable));
    world.start(2);
    world.until_safe()?;
    assert_eq!(count(&mut world, 0, "new")?, Ok(KEYS));
    assert_eq!(world.finish()?.losses, 0);
    Ok(())
}

#[test]
fn nor_does_it_if_the_other_holder_died_a_moment_sooner() -> Result<()> {
    let mut world = world(2, Blueprint::with_two_hosts([3, 4]))?;
    let restore = world.back_up(3);
    fill(&mut world, 0, "new")?;
    world.crash(4);
    world.run_for(seconds(1) / 2)?;
    world.crash(3);
    restore(&mut world);
    world.start(3);
    world.run_for(seconds(10))?;
    world.start(4);
    world.until_safe()?;
    assert_eq!(count(&mut world, 0, "new")?, Ok(KEYS));
    assert_eq!(world.finish()?.losses, 0);
    Ok(())
}

#[test]
fn the_others_remember_that_the_only_holders_journal_was_longer() -> Result<()> {
    let mut world = world(3, Blueprint::with_two_hosts([3, 4]))?;
    let restore = world.back_up(3);
    fill(&mut world, 0, "new")?;
    world.crash(4);
    until_status(&mut world, 0, "one host is left", |it| it.safe && it.members.len() == 4)?;
    world.run_for(seconds(3))?;
    crash_all(&mut world);
    restore(&mut world);
    (0..4).for_each(|member| world.start(member));
    // To start it once more hides nothing.
    for _ in 0..2 {
        world.run_for(seconds(10))?;
        assert_eq!(count(&mut world, 0, "new")?, Err(ErrorKind::PartitionLost));
        world.crash(3);
        world.start(3);
    }
    world.start(4);
    world.run_for(seconds(10))?;
    assert_eq!(world.errand(0, async |client| client.accept_loss().await)?, Ok(271));
    world.until_safe()?;
    assert_eq!(count(&mut world, 0, "new")?, Ok(KEYS));
    world.finish().map(drop)
}

#[test]
fn a_directory_from_an_earlier_run_is_not_waited_for_under_its_old_id() -> Result<()> {
    let mut world = world(4, Blueprint::of(3, true))?;
    let restore = world.back_up(0);
    world.crash(0);
    world.start(0);
    world.until_safe()?;
    fill(&mut world, 0, "new")?;
    crash_all(&mut world);
    restore(&mut world);
    (0..3).for_each(|member| world.start(member));
    world.until_safe()?;
    assert_eq!(count(&mut world, 0, "new")?, Ok(KEYS));
    assert_eq!(world.finish()?.losses, 0);
    Ok(())
}

#[test]
fn a_removed_members_journal_rescues_what_was_lost() -> Result<()> {
    let mut world = world(5, Blueprint::with_two_hosts([3, 4]))?;
    let removed = world.status(3).unwrap().member;
    (3..5).for_each(|member| world.crash(member));
    until_status(&mut world, 0, "all is lost", |it| it.partitions.lost == 271)?;
    world.errand(0, async move |client| client.remove_member(removed).await)??;
    world.start(3);
    until_status(&mut world, 3, "it has joined anew", |it| it.member != removed)?;
    world.errand(0, async |client| client.accept_loss().await)??;
    world.until_safe()?;
    assert_eq!(count(&mut world, 0, "old")?, Ok(KEYS));
    world.finish().map(drop)
}

#[test]
fn a_copy_that_is_ahead_of_the_revived_one_is_set_aside_before_it_is_replaced() -> Result<()> {
    let warns = |status: &Status, text: &str| status.warnings.iter().any(|warning| warning.contains(text));
    let mut world = world(10, Blueprint::with_two_hosts([3, 4]))?;
    world.crash(4);
    until_status(&mut world, 0, "one host is left", |it| it.safe && it.members.len() == 4)?;
    fill(&mut world, 0, "new")?;
    world.crash(3);
    world.start(4);
    until_status(&mut world, 4, "the stale copies are on offer", |it| it.partitions.lost == 271)?;
    assert_eq!(world.errand(0, async |client| client.accept_loss().await)?, Ok(271));
    world.until_safe()?;

    // The newer disk returns, and is full by the time that its member hears what has happened.
    world.split(&[3]);
    world.start(3);
    world.run_for(seconds(2))?;
    world.heal();
    world.fail_disk(3, DiskFault::NoRoom);
    until_status(&mut world, 3, "it has no room for the file", |it| warns(it, "cannot set them aside"))?;
    world.run_for(seconds(5))?;
    world.crash(3);
    world.heal();

    // There is something to set aside only if the full disk's copies were left alone.
    for _ in 0..2 {
        world.start(3);
        world.until_safe()?;
        world.run_for(seconds(2))?;
        let status = world.status(3).unwrap();
        assert!(warns(&status, "set-aside-1.backup") && !warns(&status, "set-aside-2.backup"), "{status:?}");
        assert_eq!(count(&mut world, 3, "old")?, Ok(KEYS));
        crash_all(&mut world);
        [0, 1, 2, 4].into_iter().for_each(|member| world.start(member));
    }
    world.start(3);
    world.until_safe()?;
    assert!(!warns(&world.status(4).unwrap(), "set-aside"), "an ordinary restart sets nothing aside");
    world.finish().map(drop)
}

/// Two members, of which the one that is returned first has the only vote, and has forgotten committed entries.
fn with_a_forgetful_voter(seed: u64) -> Result<(World, usize, usize)> {
    let mut world = world(seed, Blueprint::of(2, true))?;
    let voter = world.leader().unwrap();
    let restore = world.back_up(voter);
    change_a_setting(&mut world, voter)?;
    fill(&mut world, voter, "new")?;
    world.run_for(seconds(3))?;
    world.crash(voter);
    restore(&mut world);
    Ok((world, voter, 1 - voter))
}

#[test]
fn an_only_voter_that_has_forgotten_committed_entries_fetches_them_before_it_leads() -> Result<()> {
    let (mut world, voter, other) = with_a_forgetful_voter(6)?;
    world.start(voter);
    let id = world.status(other).unwrap().member;
    world.until_safe()?;
    let settings = world.errand(voter, async |client| client.settings().list().await)??;
    assert!(settings.iter().any(|it| it.key == "load.top-k" && it.value == "5"), "{settings:?}");
    assert_eq!(world.status(other).unwrap().member, id);
    assert_eq!(count(&mut world, voter, "new")?, Ok(KEYS));
    world.finish().map(drop)
}

#[test]
fn if_it_has_led_already_the_member_that_knows_better_rejoins_with_its_data() -> Result<()> {
    let (mut world, voter, other) = with_a_forgetful_voter(7)?;
    let old = world.status(other).unwrap().member;
    world.crash(other);
    world.start(voter);
    until_status(&mut world, voter, "it waits for the other's disk", |it| it.partitions.lost == 271)?;
    world.start(other);
    let has_joined_anew = |it: &Status| it.member != old && it.members.len() == 2 && it.absent.is_empty();
    until_status(&mut world, other, "it has joined anew, and its old id is gone", has_joined_anew)?;
    // The voter's journal is known to be short, and the other is no holder under its new id.
    assert_eq!(world.errand(voter, async |client| client.accept_loss().await)?, Ok(271));
    world.until_safe()?;
    assert_eq!(count(&mut world, voter, "new")?, Ok(KEYS));
    world.finish().map(drop)
}

#[test]
fn a_snapshot_from_when_the_first_member_was_alone_does_not_serve_beside_the_others() -> Result<()> {
    let mut world = world(8, Blueprint { founders: 1, ..Blueprint::of(4, true) })?;
    let restore = world.back_up(0);
    (1..4).for_each(|member| world.start(member));
    world.until_safe()?;
    fill(&mut world, 1, "new")?;
    world.crash(0);
    world.until_safe()?;
    restore(&mut world);
    world.start(0);
    assert_eq!(count(&mut world, 0, "new")?, Ok(KEYS));
    assert_eq!(world.finish()?.losses, 0);
    Ok(())
}

#[test]
fn a_first_member_that_has_forgotten_its_cluster_joins_it_again() -> Result<()> {
    for (durable, away) in [(false, 0), (false, 10), (true, 0), (true, 10)] {
        let mut world = World::started(9, Blueprint { founders: 1, ..Blueprint::of(3, durable) })?;
        (1..3).for_each(|member| world.start(member));
        world.until_safe()?;
        let cluster = world.status(1).unwrap().cluster_id;
        world.crash(0);
        world.wipe(0);
        world.run_for(seconds(away))?;
        world.start(0);
        world.until("it is ready", seconds(20), |world| world.is_ready(0))?;
        assert_eq!(world.status(0).unwrap().cluster_id, cluster);
        assert_eq!(world.finish()?.losses, 0);
    }
    Ok(())
}

#[test]
fn a_member_that_restarts_beside_a_clone_goes_back_to_the_original() -> Result<()> {
    const CLONE: usize = 3;
    for (seed, is_leader) in (20..26).zip([true, false].into_iter().cycle()) {
        let mut world = world(seed, Blueprint { founders: 3, ..Blueprint::of(4, true) })?;
        world.run_for(seconds(5))?;
        let leader = world.leader().unwrap();
        let (original, restarted) = (if is_leader { leader } else { (leader + 1) % 3 }, (leader + 2) % 3);
        let id = world.status(original).unwrap().member;
        world.clone_directory(original, CLONE);
        world.cut(CLONE, original);
        world.crash(restarted);
        // The clone gets to speak first.
        world.cut(restarted, original);
        world.start(CLONE);
        world.run_for(seconds(3))?;
        world.start(restarted);
        world.run_for(seconds(1))?;
        world.heal();
        world.cut(CLONE, original);

        until_status(&mut world, restarted, "the three are safe", |it| it.safe && it.members.len() == 3)?;
        assert_eq!(count(&mut world, restarted, "old")?, Ok(KEYS));
        assert_eq!(world.status(original).unwrap().member, id);
        assert!(!world.is_ready(CLONE));
        world.crash(CLONE);
        world.wipe(CLONE);
    }
    Ok(())
}
