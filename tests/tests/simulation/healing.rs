//! Heals that do not go smoothly.

use anyhow::Result;
use filbert_tests::sim::DiskFault;

use crate::{
    keepers::{agreed, converged, crash_all, cut_off, fill, get, keepers, on, put, start_all, status_when, stop},
    seconds,
};

/// A keeper hears of ids that only one other has, and that one dies before it puts them. With
/// `stale`, the rest hold an older version. Returns what the keeper then reads for such an id.
fn lose_the_only_holder(stale: bool) -> Result<filbert::Result<Option<String>>> {
    let mut world = keepers(1, 5)?;
    put(&mut world, 0, "other", "record")?;
    let leader = world.leader().unwrap();
    let [holder, asker] = [1, 2].map(|offset| (leader + offset) % 5);
    fill(&mut world, leader, 0..if stale { 1000 } else { 0 }, 's', 1)?;
    converged(&mut world)?;
    stop(&mut world, holder)?;
    world.split(&[holder]);
    // It offers all its ids at once, and then takes a minute over their puts.
    world.set(holder, "replication.leader.throttled", "true");
    world.set(holder, "replication.leader.throttled.rate", "1KB");
    world.start(holder);
    fill(&mut world, holder, 0..1000, 'n', 1)?;
    world.heal();
    status_when(&mut world, asker, |status| status.healed > 0)?;
    world.crash(holder);
    world.forget(holder, "replication.leader.throttled");

    let listed = status_when(&mut world, asker, |status| !status.unreachable.is_empty())?;
    assert!(!listed.converged);
    let id = listed.unreachable[0].clone();
    let meanwhile = on(&mut world, asker, async move |catalog| Ok(catalog.get(&listed.unreachable[0]).await))?;
    world.start(holder);
    let (records, conflicts) = agreed(&mut world)?;
    assert_eq!((&*records[&id], conflicts.len()), ("n", 0));
    Ok(meanwhile)
}

#[test]
fn an_id_with_no_reachable_holder_is_listed_and_heals_when_one_returns() -> Result<()> {
    assert_eq!(lose_the_only_holder(false)?.unwrap_err().kind(), filbert::ErrorKind::Unavailable);
    Ok(())
}

#[test]
fn a_stale_holder_answers_but_only_the_newest_version_clears_the_want() -> Result<()> {
    assert_eq!(lose_the_only_holder(true)??.as_deref(), Some("s"));
    Ok(())
}

#[test]
fn a_holder_that_dies_between_its_locks_and_its_puts_only_delays_the_heal() -> Result<()> {
    let mut world = keepers(3, 4)?;
    stop(&mut world, 3)?;
    fill(&mut world, 0, 0..1500, 'a', 8000)?;
    converged(&mut world)?;
    crash_all(&mut world);
    // One claim wins more locks than one put can answer, so at its first put it holds others.
    (1..4).for_each(|other| world.delay(0, other, seconds(1) / 100));
    start_all(&mut world);
    let before = status_when(&mut world, 0, |status| status.heal_puts > 0)?.heal_puts;
    world.crash(0);
    let statuses = converged(&mut world)?;
    assert!(before < 1500 && statuses.iter().all(|status| status.records == 1500), "{before} {statuses:?}");
    Ok(())
}

#[test]
fn a_record_that_rots_is_healed_after_the_next_start_though_nobody_reads_it() -> Result<()> {
    let mut world = keepers(4, 3)?;
    fill(&mut world, 0, 0..50, 'a', 10)?;
    put(&mut world, 0, "x", "checked by the start")?;
    put(&mut world, 0, "y", "checked by a read")?;
    converged(&mut world)?;
    stop(&mut world, 1)?;
    world.rot(1, "checked by");
    world.start(1);
    converged(&mut world)?;
    assert_eq!(get(&mut world, 1, "y")?.as_deref(), Some("checked by a read"));
    status_when(&mut world, 1, |status| status.healed == 2)?;
    let found = on(&mut world, 1, async |catalog| catalog.verify().await)?;
    assert_eq!((found.records, found.damaged), (52, vec![]));
    assert_eq!(converged(&mut world)?[1].damaged, 0);
    cut_off(&mut world, 1)?;
    assert_eq!(get(&mut world, 1, "x")?.as_deref(), Some("checked by the start"));
    Ok(())
}

#[test]
fn damage_to_the_only_copy_is_listed_and_holds_nothing_else_up() -> Result<()> {
    let mut world = keepers(5, 3)?;
    crash_all(&mut world);
    world.start(0);
    fill(&mut world, 0, 0..50, 'a', 10)?;
    ["x", "y", "z"].into_iter().try_for_each(|id| put(&mut world, 0, id, "the only copy"))?;
    stop(&mut world, 0)?;
    world.rot(0, "the only copy");
    start_all(&mut world);
    let status = status_when(&mut world, 0, |status| status.unreachable.len() == 3)?;
    assert_eq!((status.damaged, status.converged), (3, false));
    assert!(get(&mut world, 0, "x").unwrap_err().to_string().contains("`x` is damaged"));
    assert_eq!(status_when(&mut world, 1, |status| status.converged)?.records, 50);
    ["x", "y", "z"].into_iter().try_for_each(|id| put(&mut world, 1, id, "again"))?;
    assert_eq!(agreed(&mut world)?.0.len(), 53);
    Ok(())
}

#[test]
fn keepers_heal_each_other_through_an_owner_whose_store_is_failing() -> Result<()> {
    let mut world = keepers(6, 3)?;
    fill(&mut world, 0, 0..100, 'a', 10)?;
    converged(&mut world)?;
    cut_off(&mut world, 2)?;
    fill(&mut world, 2, 100..200, 'b', 10)?;
    world.heal();
    world.fail_disk(1, DiskFault::FailsAfter(0));
    status_when(&mut world, 0, |status| status.records == 200)?;
    world.heal();
    assert_eq!(agreed(&mut world)?.0.len(), 200);
    Ok(())
}
