//! One cluster's catalogs with no quorum, over thin and long links, and at the edge.

use std::time::Duration;

use anyhow::Result;
use filbert::{ErrorKind, Receipt};
use filbert_protocol::{Reply, Request, Schema, SchemaOp};
use filbert_tests::sim::{Blueprint, World};
use futures_util::TryStreamExt;

use crate::{
    keepers::{agreed, converged, crash_all, fill, get, keepers, on, put, puts, status_when, stop},
    seconds,
};

/// Three members, and then so many that are lite, which have not started.
fn core_and_edges(seed: u64, edges: usize) -> Result<World> {
    let mut blueprint = Blueprint { founders: 3, ..Blueprint::of(3 + edges, true) };
    blueprint.roles[3..].iter_mut().for_each(|role| role.lite = true);
    let mut world = World::started(seed, blueprint)?;
    world.set_load(false);
    Ok(world)
}

fn receipt(world: &mut World, member: usize, id: &'static str) -> Result<Receipt> {
    on(world, member, async move |catalog| catalog.put(id, "record").await)
}

/// Writes records that cannot be compressed, with ids from `noise-0` on.
pub(crate) fn fill_with_noise(world: &mut World, member: usize, count: u64, bytes: usize) -> Result<()> {
    let record = move |number| {
        let mut record = vec![0; bytes];
        fastrand::Rng::with_seed(number).fill(&mut record);
        (format!("noise-{number}"), record)
    };
    world.errand(member, async move |client| client.catalog("c").put_all((0..count).map(record)).await)??;
    Ok(())
}

#[test]
fn two_members_of_five_share_their_writes_and_schemas_and_make_new_catalogs() -> Result<()> {
    let mut world = keepers(1, 5)?;
    put(&mut world, 0, "first", "record")?;
    converged(&mut world)?;
    (0..3).for_each(|member| world.crash(member));
    world.run_for(seconds(5))?;
    assert_eq!(receipt(&mut world, 3, "second")?, Receipt::Shared);
    assert_eq!(status_when(&mut world, 4, |status| status.converged)?.records, 2);

    let schema = Schema::new("Point", vec![("x".into(), 9)]);
    let (stored, id) = (SchemaOp::Store { schema: schema.clone() }, schema.id());
    let made = world.errand(3, async |client| {
        client.backend().call(Request::Schema(stored)).await?;
        client.catalog::<u8>("new").put("x", &1).await
    })?;
    assert_eq!(made?, Receipt::Shared);
    let (fetched, records) = world.errand(4, async move |client| {
        let fetched = client.backend().call(Request::Schema(SchemaOp::Fetch { id })).await;
        (fetched, client.catalog::<u8>("new").iter().try_collect::<Vec<_>>().await)
    })?;
    assert_eq!((fetched?, records?), (Reply::Schema(Some(schema.into())), vec![("x".into(), 1)]));

    (0..3).for_each(|member| world.start(member));
    world.until_safe()?;
    assert_eq!(world.errand(0, async |client| client.catalogs().await)??, ["c", "new"]);
    world.finish().map(drop)
}

#[test]
fn records_go_round_a_broken_link_once_each() -> Result<()> {
    let mut world = keepers(2, 3)?;
    put(&mut world, 0, "first", "record")?;
    converged(&mut world)?;
    world.cut(1, 2);
    fill(&mut world, 1, 0..30, 'b', 10)?;
    fill(&mut world, 2, 30..60, 'c', 10)?;
    let has_all = |member| status_when(&mut world, member, |status| status.converged && status.records == 61);
    let statuses = (0..3).map(has_all).collect::<Result<Vec<_>>>()?;
    assert!(puts(&statuses) <= 60, "{statuses:?}");
    world.run_for(seconds(3))?;
    assert!(world.status(0).unwrap().warnings.iter().any(|warning| warning.contains("by way of")));
    assert_eq!([receipt(&mut world, 1, "x")?, receipt(&mut world, 2, "y")?], [Receipt::Shared; 2]);
    world.heal();
    world.finish().map(drop)
}

#[test]
fn edges_that_can_only_dial_out_are_full_members() -> Result<()> {
    let mut world = core_and_edges(3, 2)?;
    fill(&mut world, 0, 0..30, 'a', 10)?;
    for edge in [3, 4] {
        world.put_behind_nat(edge);
        world.start(edge);
    }
    world.until_safe()?;
    assert_eq!([receipt(&mut world, 3, "x")?, receipt(&mut world, 4, "y")?], [Receipt::Shared; 2]);
    assert_eq!(agreed(&mut world)?.0.len(), 32);
    world.errand(3, async |client| client.map::<u8, u8>("m").set(&1, &1).await)??;
    on(&mut world, 4, async |catalog| catalog.remove("x").await)?;
    assert_eq!(on(&mut world, 0, async |catalog| catalog.purge().await)?, 1);
    assert!(converged(&mut world)?.iter().all(|status| (status.records, status.tombstones) == (31, 0)));
    world.finish().map(drop)
}

#[test]
fn edges_get_no_vote_from_a_rolling_restart() -> Result<()> {
    let mut world = core_and_edges(4, 4)?;
    (3..7).for_each(|edge| world.start(edge));
    world.until_safe()?;
    for member in 0..3 {
        stop(&mut world, member)?;
        world.run_for(seconds(4))?;
        world.start(member);
        world.until_safe()?;
    }
    assert!(world.status(0).unwrap().members.iter().all(|member| member.voter != member.lite));
    world.split(&[3, 4, 5, 6]);
    world.run_for(seconds(10))?;
    assert_eq!([receipt(&mut world, 0, "x")?, receipt(&mut world, 3, "y")?], [Receipt::Shared; 2]);
    world.errand(0, async |client| client.map::<u8, u8>("m").set(&1, &1).await)??;
    world.heal();
    world.finish().map(drop)
}

/// How long a member takes to get 4 MB at 250 kB/s and 200 ms, if its connections break every five seconds.
fn catch_up_over_a_thin_link(is_lite: bool) -> Result<Duration> {
    let mut world = core_and_edges(5, 1)?;
    world.set(3, "lite", if is_lite { "true" } else { "false" });
    world.start(3);
    world.until_safe()?;
    put(&mut world, 0, "first", "record")?;
    converged(&mut world)?;
    world.crash(3);
    world.until_safe()?;
    fill_with_noise(&mut world, 0, 4000, 1000)?;
    world.limit_rate(3, 250_000);
    (0..3).for_each(|member| world.delay(member, 3, seconds(1) / 10));
    let began = world.elapsed();
    world.start(3);
    loop {
        let status = on(&mut world, 3, async |catalog| catalog.status().await)?;
        if status.records == 4001 || world.elapsed() - began > seconds(120) {
            break;
        }
        assert!(status.converged || status.waiting_for.is_some());
        world.run_for(seconds(5))?;
        world.break_connections(Some(3));
    }
    let took = world.elapsed() - began;
    world.heal();
    world.finish().map(|_| took)
}

#[test]
fn a_thin_link_that_keeps_breaking_is_kept_busy() -> Result<()> {
    // The bytes need 16 s, and the time is looked at only every five.
    let [edge, member] = [catch_up_over_a_thin_link(true)?, catch_up_over_a_thin_link(false)?];
    assert!(edge < seconds(33) && member < seconds(60), "{edge:?} {member:?}");
    Ok(())
}

#[test]
fn a_large_record_holds_up_no_small_one() -> Result<()> {
    let mut world = core_and_edges(6, 1)?;
    world.start(3);
    world.until_safe()?;
    put(&mut world, 0, "first", "record")?;
    converged(&mut world)?;
    world.limit_rate(3, 100_000);
    fill_with_noise(&mut world, 0, 1, 3_000_000)?;
    put(&mut world, 0, "small", "record")?;
    world.run_for(seconds(3))?;
    assert_eq!(on(&mut world, 3, async |catalog| catalog.status().await)?.records, 2);
    status_when(&mut world, 3, |status| status.records == 3)?;
    world.heal();
    world.finish().map(drop)
}

#[test]
fn members_far_apart_keep_their_leases() -> Result<()> {
    for one_way in [125, 300].map(Duration::from_millis) {
        let mut world = World::new(7, Blueprint::of(3, true));
        [(0, 1), (0, 2), (1, 2)].into_iter().for_each(|(one, other)| world.delay(one, other, one_way));
        world.start_all();
        world.until("the cluster is safe", seconds(90), World::is_safe)?;
        for _ in 0..100 {
            world.run_for(seconds(1) / 5)?;
            assert!(world.is_safe(), "{one_way:?}: {:?}", world.status(0));
        }
        world.errand(1, async |client| client.map::<u8, u8>("m").set(&1, &1).await)??;
        put(&mut world, 1, "first", "record")?;
        converged(&mut world)?;
        assert_eq!(receipt(&mut world, 1, "x")?, Receipt::Shared);
        world.crash(world.leader().unwrap());
        world.until("the others go on", seconds(60), World::is_safe)?;
        world.heal();
    }
    Ok(())
}

#[test]
fn a_slow_start_does_not_slow_elections_for_good() -> Result<()> {
    let mut world = World::new(8, Blueprint::of(3, true));
    [(0, 1), (0, 2), (1, 2)].into_iter().for_each(|(one, other)| world.delay(one, other, seconds(1) / 3));
    world.start_all();
    world.run_for(seconds(8))?;
    world.heal();
    world.run_for(seconds(10))?;
    world.until_safe()?;
    world.crash(world.leader().unwrap());
    let leads = |world: &mut World| world.leader().is_some_and(|leader| world.running().contains(&leader));
    world.until("another leads", seconds(3), leads)
}

#[test]
fn unshared_writes_are_counted_across_restarts_and_conflicts_name_their_site() -> Result<()> {
    let mut world = World::new(8, Blueprint::of(3, true));
    world.set(2, "name", "field-station");
    world.start_all();
    world.until_safe()?;
    put(&mut world, 0, "x", "base")?;
    converged(&mut world)?;
    crash_all(&mut world);
    world.start(2);
    ["x", "y", "z"].into_iter().try_for_each(|id| put(&mut world, 2, id, "offline"))?;
    world.crash(2);
    world.start(2);
    assert_eq!(on(&mut world, 2, async |catalog| catalog.status().await)?.unshared, 3);
    assert_eq!(get(&mut world, 2, "y")?.as_deref(), Some("offline"));

    world.split(&[2]);
    (0..2).for_each(|member| world.start(member));
    put(&mut world, 0, "x", "later")?;
    world.heal();
    world.until_safe()?;
    assert!(converged(&mut world)?.iter().all(|status| status.unshared == 0));
    let lost = on(&mut world, 1, async |catalog| catalog.conflicts().try_collect::<Vec<_>>().await)?;
    assert_eq!(Vec::from_iter(lost.iter().map(|conflict| conflict.site.as_deref())), [Some("field-station")]);
    assert!(world.status(0).unwrap().members.iter().any(|member| member.name.as_deref() == Some("field-station")));
    world.finish().map(drop)
}

#[test]
fn a_new_keeper_is_not_whole_on_the_word_of_one_that_is_cut_off_with_it() -> Result<()> {
    let mut world = core_and_edges(9, 2)?;
    world.start(3);
    world.until_safe()?;
    put(&mut world, 0, "old", "record")?;
    converged(&mut world)?;
    world.split(&[3, 4]);
    world.run_for(seconds(10))?;
    put(&mut world, 0, "new", "record")?;
    world.start(4);
    status_when(&mut world, 4, |status| status.records == 1)?;
    world.run_for(seconds(3))?;
    let read = on(&mut world, 4, async |catalog| Ok(catalog.get("new").await.map_err(|error| error.kind())))?;
    assert_eq!(read, Err(ErrorKind::Unavailable));
    world.heal();
    world.finish().map(drop)
}

#[test]
fn idle_catalogs_cost_no_traffic() -> Result<()> {
    let mut world = keepers(10, 4)?;
    let idle_bytes = |world: &mut World| {
        world.run_for(seconds(3))?;
        let before = world.bytes_sent();
        world.run_for(seconds(5)).map(|()| world.bytes_sent() - before)
    };
    let without = idle_bytes(&mut world)?;
    for number in 0..20 {
        world.errand(0, async move |client| client.catalog::<u8>(&format!("c{number}")).put("x", &1).await)??;
    }
    let with = idle_bytes(&mut world)?;
    assert!(with < without * 11 / 10, "{with} bytes, against {without}");
    Ok(())
}

#[test]
fn a_slow_upload_is_not_taken_for_a_dead_connection() -> Result<()> {
    let mut world = keepers(11, 1)?;
    world.limit_rate(0, 100_000);
    fill_with_noise(&mut world, 0, 1, 800_000)?;
    world.heal();
    assert_eq!(converged(&mut world)?[0].records, 1);
    Ok(())
}
