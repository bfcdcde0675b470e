//! A merge costs what differs. Each story restarts all its members first, which empties the record
//! maps and sets the counts to zero.

use anyhow::Result;
use filbert_tests::{
    check::check_merge_cost,
    sim::{Blueprint, World},
};

use crate::keepers::{converged, crash_all, fill, keepers, puts, start_all};

const RECORD_BYTES: usize = 1000;

#[test]
fn the_cost_follows_the_difference_from_none_to_half_the_catalog() -> Result<()> {
    let mut world = keepers(1, 3)?;
    fill(&mut world, 0, 0..6000, 'a', 10)?;
    converged(&mut world)?;
    for (ids, text) in [(0, 'b'), (1, 'c'), (100, 'd'), (3000, 'e')] {
        crash_all(&mut world);
        world.start(2);
        // Half are new, and half make the others' stale.
        fill(&mut world, 2, 6000 - ids / 2..6000 - ids / 2 + ids, text, RECORD_BYTES)?;
        world.crash(2);
        start_all(&mut world);
        let statuses = converged(&mut world)?;
        check_merge_cost(&statuses, ids.into(), u64::from(ids) * RECORD_BYTES as u64)?;
        assert_eq!(puts(&statuses), u64::from(ids));
        assert!(ids > 100 || statuses.iter().all(|status| status.ids_walked == 0), "{statuses:?}");
    }
    Ok(())
}

#[test]
fn four_holders_make_one_put_between_them_for_each_id() -> Result<()> {
    let mut world = keepers(2, 5)?;
    world.crash(4);
    world.until_safe()?;
    fill(&mut world, 0, 0..300, 'a', RECORD_BYTES)?;
    converged(&mut world)?;
    crash_all(&mut world);
    start_all(&mut world);
    let statuses = converged(&mut world)?;
    assert_eq!((puts(&statuses), statuses[4].records), (300, 300));
    check_merge_cost(&statuses, 300, 300 * RECORD_BYTES as u64)
}

#[test]
fn members_that_import_the_same_records_separately_need_no_put() -> Result<()> {
    let mut world = keepers(3, 3)?;
    crash_all(&mut world);
    for member in 0..3 {
        world.start(member);
        fill(&mut world, member, 0..500, 'a', 10)?;
        world.crash(member);
    }
    start_all(&mut world);
    let statuses = converged(&mut world)?;
    assert!(
        statuses.iter().all(|status| (status.records, status.conflicts, status.heal_puts) == (500, 0, 0)),
        "{statuses:?}"
    );
    // They hold the same stamps and histories now, so there is nothing left to find.
    crash_all(&mut world);
    start_all(&mut world);
    check_merge_cost(&converged(&mut world)?, 0, 0)
}

/// The most reports that one owner read at once, when five empty keepers met a full one.
fn peak_reports(setting: (&'static str, &str)) -> Result<u64> {
    let blueprint = Blueprint { settings: vec![(setting.0, setting.1.into())], ..Blueprint::of(6, true) };
    let mut world = World::new(4, blueprint);
    world.start(0);
    fill(&mut world, 0, 0..16_000, 'a', 1)?;
    start_all(&mut world);
    converged(&mut world)?;
    let statuses = converged(&mut world)?;
    assert!(statuses.iter().all(|status| status.records == 16_000), "{statuses:?}");
    Ok(statuses.iter().map(|status| status.peak_reports).max().unwrap_or(0))
}

#[test]
fn keepers_that_merge_at_once_take_turns_with_their_reports() -> Result<()> {
    assert_eq!(peak_reports(("merge.max-report-leases", "1"))?, 1);
    assert!(peak_reports(("merge.report-leases", "off"))? > 1);
    Ok(())
}

#[test]
fn one_members_report_leases_can_be_changed_while_it_runs() -> Result<()> {
    for (key, value, takes_turns) in [("merge.max-report-leases", "1", true), ("merge.report-leases", "off", false)] {
        let at_start = ("merge.max-report-leases", if takes_turns { "5" } else { "1" }.into());
        let mut world = World::new(5, Blueprint { settings: vec![at_start], founders: 1, ..Blueprint::of(6, true) });
        world.start(0);
        world.until_safe()?;
        fill(&mut world, 0, 0..16_000, 'a', 1)?;
        let first = world.status(0).unwrap().member;
        world.errand(0, async move |client| client.settings().of_member(first).set(key, value).await)??;
        (1..6).for_each(|member| world.start(member));
        world.until_safe()?;
        let peak = converged(&mut world)?[0].peak_reports;
        assert_eq!(peak == 1, takes_turns, "{peak} at once, with {key}={value}");
    }
    Ok(())
}
