//! Earlier versions, reverts, and catalogs that are dropped.

use std::time::SystemTime;

use anyhow::Result;
use filbert::{Catalog, ErrorKind, Reverted};
use filbert_tests::sim::World;
use futures_util::TryStreamExt;

use crate::{
    keepers::{converged, crash_all, cut_off, described, fill, keepers, on, put, remove, start_all, stop},
    seconds,
};

fn history(world: &mut World, member: usize, id: &'static str) -> Result<Vec<String>> {
    on(world, member, async move |it| it.history(id).map_ok(|it| it.record.unwrap_or("-".into())).try_collect().await)
}

/// A time a second after the last write to `id`, and a second before whatever comes next.
fn pause_after(world: &mut World, id: &'static str) -> Result<SystemTime> {
    let written = on(world, 0, async move |catalog| catalog.read(id).await)?.written.unwrap();
    converged(world)?;
    world.run_for(seconds(2))?;
    Ok(written + seconds(1))
}

fn revert(world: &mut World, member: usize, to: SystemTime) -> Result<[u64; 3]> {
    let Reverted { restored, deleted, skipped, .. } = on(world, member, async move |it| it.revert(to).run().await)?;
    Ok([restored, deleted, skipped])
}

fn catalogs(world: &mut World, member: usize) -> Result<bool> {
    Ok(world.errand(member, async |client| client.catalogs().await)??.contains(&"c".into()))
}

#[test]
fn a_revert_on_a_keeper_that_is_cut_off_reaches_all_and_can_itself_be_reverted() -> Result<()> {
    let mut world = keepers(1, 3)?;
    ["deleted", "same", "edited"].into_iter().try_for_each(|id| put(&mut world, 0, id, "good"))?;
    let before = pause_after(&mut world, "edited")?;
    remove(&mut world, 0, "deleted")?;
    ["bad", "worse"].into_iter().try_for_each(|text| put(&mut world, 0, "edited", text))?;
    put(&mut world, 0, "added", "bad")?;
    let after = pause_after(&mut world, "added")?;
    assert_eq!(history(&mut world, 2, "edited")?, ["worse", "bad", "good"]);

    cut_off(&mut world, 2)?;
    let preview = on(&mut world, 2, async move |catalog| catalog.revert(before).preview().await)?;
    assert_eq!((preview.some_deleted, preview.restored, preview.receipt), (vec!["added".into()], 2, None));
    assert_eq!([revert(&mut world, 2, before)?, revert(&mut world, 2, before)?], [[2, 1, 0], [0, 0, 0]]);
    world.heal();
    assert_eq!(described(&mut world)?, "deleted=good edited=good same=good; lost: ");
    assert_eq!(revert(&mut world, 1, after)?, [2, 1, 0]);
    assert_eq!(described(&mut world)?, "added=bad edited=worse same=good; lost: ");

    on(&mut world, 0, async |catalog: Catalog<String>| {
        let versions: Vec<_> = catalog.history("edited").try_collect().await?;
        let bad = versions.iter().find(|it| it.record.as_deref() == Some("bad")).unwrap();
        catalog.revert_to_revision("edited", &bad.revision).run().await
    })?;
    assert_eq!(described(&mut world)?, "added=bad edited=bad same=good; lost: ");
    Ok(())
}

#[test]
fn a_revert_goes_by_when_a_record_was_written_and_not_by_when_it_arrived() -> Result<()> {
    let mut world = keepers(2, 3)?;
    put(&mut world, 0, "first", "good")?;
    converged(&mut world)?;
    stop(&mut world, 2)?;
    on(&mut world, 0, async |catalog| catalog.put_versioned([("timeless".into(), 1, "good".into())]).await)?;
    put(&mut world, 0, "missed", "good")?;
    let before = pause_after(&mut world, "missed")?;
    put(&mut world, 0, "added", "bad")?;
    world.start(2);
    converged(&mut world)?;
    assert_eq!(revert(&mut world, 2, before)?, [0, 1, 1]);
    assert_eq!(described(&mut world)?, "first=good missed=good timeless=good; lost: ");
    Ok(())
}

#[test]
fn history_is_bounded_by_age_and_size_and_a_revert_beyond_it_is_refused() -> Result<()> {
    for limit in [("history.max-age", "5s"), ("history.max-bytes", "300kB")] {
        let mut world = keepers(3, 1)?;
        world.configure(0, &[limit])?;
        put(&mut world, 0, "a", "old")?;
        let before = pause_after(&mut world, "a")?;
        put(&mut world, 0, "a", "new")?;
        assert_eq!(history(&mut world, 0, "a")?, ["new", "old"]);
        ['a', 'b', 'c'].into_iter().try_for_each(|text| fill(&mut world, 0, 0..500, text, 1000))?;
        world.run_for(seconds(15))?;
        assert_eq!(history(&mut world, 0, "a")?, ["new"], "{limit:?}");
        assert!(converged(&mut world)?[0].history_bytes <= 300_000);
        let refusal = revert(&mut world, 0, before).unwrap_err().downcast::<filbert::Error>()?;
        assert_eq!(refusal.kind(), ErrorKind::Overwritten);
    }
    Ok(())
}

#[test]
fn a_catalog_that_is_dropped_without_a_quorum_stays_dropped_and_can_be_made_anew() -> Result<()> {
    let mut world = keepers(4, 3)?;
    put(&mut world, 0, "old", "record")?;
    converged(&mut world)?;
    stop(&mut world, 2)?;
    world.crash(1);
    on(&mut world, 0, async |catalog| catalog.drop_catalog().await)?;
    assert!(!catalogs(&mut world, 0)?);
    world.crash(0);
    [1, 2].into_iter().for_each(|member| world.start(member));
    world.run_for(seconds(5))?;
    world.start(0);
    assert_eq!(described(&mut world)?, "; lost: ");
    assert_eq!([catalogs(&mut world, 1)?, catalogs(&mut world, 2)?], [false; 2]);
    assert_eq!(history(&mut world, 2, "old")?, [""; 0]);

    put(&mut world, 2, "new", "record")?;
    assert_eq!(described(&mut world)?, "new=record; lost: ");
    assert!(catalogs(&mut world, 0)?);
    Ok(())
}

#[test]
fn a_record_without_a_time_that_may_have_come_after_a_drop_is_kept() -> Result<()> {
    for (age, expected) in [("30days", "new=record; lost: "), ("1s", "; lost: new=record")] {
        let mut world = keepers(5, 3)?;
        world.configure(0, &[("history.max-age", age)])?;
        put(&mut world, 0, "old", "record")?;
        converged(&mut world)?;
        cut_off(&mut world, 2)?;
        on(&mut world, 0, async |catalog| catalog.drop_catalog().await)?;
        world.run_for(seconds(1))?;
        on(&mut world, 2, async |catalog| catalog.put_versioned([("new".into(), 7, "record".into())]).await)?;
        world.run_for(seconds(5))?;
        world.heal();
        converged(&mut world)?;
        assert_eq!(described(&mut world)?, expected);
    }
    Ok(())
}

#[test]
fn a_stamp_in_the_future_does_not_make_a_drop_lose_later_writes() -> Result<()> {
    let mut world = keepers(6, 3)?;
    // Members remember each other's clocks until they stop.
    let restart_with_skew = |world: &mut World, seconds| {
        crash_all(world);
        (0..3).for_each(|member| world.skew_wall_clock(member, seconds));
        start_all(world);
        converged(world)
    };
    restart_with_skew(&mut world, 3600)?;
    put(&mut world, 0, "early", "record")?;
    converged(&mut world)?;
    restart_with_skew(&mut world, 0)?;
    cut_off(&mut world, 2)?;
    on(&mut world, 0, async |catalog| catalog.drop_catalog().await)?;
    world.run_for(seconds(1))?;
    put(&mut world, 2, "new", "record")?;
    world.run_for(seconds(1))?;
    world.heal();
    converged(&mut world)?;
    assert_eq!(described(&mut world)?, "; lost: early=record new=record");
    Ok(())
}
