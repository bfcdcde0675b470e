//! A large store that is empty is copied straight from the other keepers, and the merge does the rest.

use anyhow::Result;
use filbert_tests::sim::{Blueprint, World};

use crate::{
    keepers::{agreed, converged, crash_all, fill, on, put, puts, start_all, status_when},
    seconds,
};

const RECORDS: u32 = 9000;

/// Three keepers that have many records and a tombstone, and so many more that have not started.
fn before_newcomers(seed: u64, newcomers: usize) -> Result<World> {
    let mut world = World::started(seed, Blueprint { founders: 3, ..Blueprint::of(3 + newcomers, true) })?;
    world.set_load(false);
    fill(&mut world, 0, 0..RECORDS, 'a', 10)?;
    put(&mut world, 0, "deleted", "record")?;
    on(&mut world, 0, async |catalog| catalog.remove("deleted").await)?;
    converged(&mut world)?;
    Ok(world)
}

#[test]
fn one_newcomer_is_sent_each_record_once_and_no_list_of_ids() -> Result<()> {
    let mut world = before_newcomers(1, 1)?;
    let before = puts(&converged(&mut world)?);
    world.start(3);
    let statuses = converged(&mut world)?;
    assert_eq!((statuses[3].records, statuses[3].tombstones), (RECORDS.into(), 1));
    assert_eq!(puts(&statuses) - before, u64::from(RECORDS));
    assert!(statuses.iter().all(|status| status.ids_walked == 0), "{statuses:?}");
    Ok(())
}

#[test]
fn two_newcomers_share_their_puts() -> Result<()> {
    let mut world = before_newcomers(2, 2)?;
    world.start_all();
    converged(&mut world)?;
    crash_all(&mut world);
    for member in [3, 4] {
        world.wipe(member);
        world.start(member);
    }
    world.run_for(seconds(2))?;
    start_all(&mut world);
    let statuses = converged(&mut world)?;
    assert!(statuses.iter().all(|status| status.records == u64::from(RECORDS)), "{statuses:?}");
    // Five keepers do not meet at one moment. What is put before the last has come is another merge's, and is put again.
    assert!((RECORDS..RECORDS * 5 / 4).contains(&(puts(&statuses) as u32)), "{} puts", puts(&statuses));
    Ok(())
}

#[test]
fn a_copy_that_is_cut_short_amid_writes_loses_nothing() -> Result<()> {
    for victim in [0, 3] {
        let mut world = before_newcomers(3, 1)?;
        world.limit_rate(3, 40_000);
        world.start(3);
        world.until("it has joined", seconds(30), |world| world.status(3).is_some_and(|status| status.connected))?;
        let status = status_when(&mut world, 3, |status| status.records > 500)?;
        assert!(status.filling && status.waiting_for.as_ref().unwrap().contains("copying"), "{status:?}");
        fill(&mut world, 1, 0..100, 'b', 10)?;
        world.crash(victim);
        fill(&mut world, 1, 100..200, 'b', 10)?;
        world.heal();
        world.start(victim);
        let (records, conflicts) = agreed(&mut world)?;
        let edited = records.values().filter(|record| record.starts_with('b')).count();
        assert_eq!((records.len(), edited, conflicts), (RECORDS as usize, 200, Vec::new()));
    }
    Ok(())
}
