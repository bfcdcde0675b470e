//! Writes that did not see each other, and deletes that are forgotten.

use anyhow::Result;
use filbert::{Catalog, Keep};
use filbert_tests::sim::{Blueprint, World};

use crate::keepers::{
    agreed, converged, crash_all, cut_off, described, get, keepers, on, put, remove, start_all, stop,
};

fn purge(world: &mut World, member: usize) -> Result<u64> {
    on(world, member, async |catalog| catalog.purge().await)
}

#[test]
fn the_loser_is_kept_everywhere_until_it_is_resolved() -> Result<()> {
    let mut world = keepers(1, 3)?;
    ["both", "deleted", "once", "same"].into_iter().try_for_each(|id| put(&mut world, 0, id, "base"))?;
    converged(&mut world)?;
    cut_off(&mut world, 2)?;
    put(&mut world, 2, "both", "first")?;
    remove(&mut world, 2, "deleted")?;
    put(&mut world, 2, "same", "agreed")?;
    for (id, text) in [("both", "second"), ("deleted", "edited"), ("once", "edited"), ("same", "agreed")] {
        put(&mut world, 0, id, text)?;
    }
    world.heal();
    assert_eq!(
        described(&mut world)?,
        "both=second deleted=edited once=edited same=agreed; lost: both=first deleted=-"
    );

    on(&mut world, 1, async |catalog| {
        catalog.resolve(&catalog.conflicts_of("both").next().await.unwrap()?, Keep::Loser).await?;
        catalog.resolve(&catalog.conflicts_of("deleted").next().await.unwrap()?, Keep::Current).await
    })?;
    assert_eq!(described(&mut world)?, "both=first deleted=edited once=edited same=agreed; lost: ");
    Ok(())
}

#[test]
fn own_versions_outrank_the_clock_and_equal_ones_conflict() -> Result<()> {
    let import = |records: [(&str, i64, &str); 2]| {
        let records = records.map(|(id, version, text)| (id.to_owned(), version, text.to_owned()));
        async move |catalog: Catalog<String>| Ok(catalog.put_versioned(records).await?.outdated)
    };
    let mut world = keepers(2, 3)?;
    put(&mut world, 0, "other", "record")?;
    cut_off(&mut world, 2)?;
    on(&mut world, 2, import([("a", 9, "nine"), ("b", 1, "ours")]))?;
    on(&mut world, 0, import([("a", 8, "eight"), ("b", 1, "theirs")]))?;
    world.heal();
    let (records, conflicts) = agreed(&mut world)?;
    assert_eq!(
        (&*records["a"], conflicts),
        ("nine", vec![if records["b"] == "ours" { "b=theirs" } else { "b=ours" }.into()])
    );
    assert_eq!(on(&mut world, 1, import([("a", 8, "eight"), ("b", 2, "two")]))?, 1);
    Ok(())
}

fn give(world: &mut World, member: usize, id: &'static str, version: i64, text: &'static str) -> Result<u64> {
    on(world, member, async move |catalog| {
        Ok(catalog.put_versioned([(id.into(), version, text.into())]).await?.outdated)
    })
}

fn import(world: &mut World, member: usize, ids: &'static [&str]) -> Result<u64> {
    let records = ids.iter().map(|&id| (id.to_owned(), "harvested".to_owned()));
    on(world, member, async |catalog| Ok(catalog.import(records).await?.unchanged))
}

#[test]
fn two_edits_of_one_version_conflict_whichever_number_is_higher() -> Result<()> {
    let mut world = keepers(6, 3)?;
    ["behind", "edited", "withdrawn"].into_iter().try_for_each(|id| give(&mut world, 0, id, 1, "one").map(drop))?;
    converged(&mut world)?;
    cut_off(&mut world, 2)?;
    for id in ["behind", "edited", "withdrawn"] {
        give(&mut world, 0, id, 2, "two")?;
        give(&mut world, 0, id, 3, "three")?;
    }
    give(&mut world, 2, "edited", 2, "embargoed")?;
    remove(&mut world, 2, "withdrawn")?;
    world.heal();
    assert_eq!(described(&mut world)?, "behind=three edited=three withdrawn=three; lost: edited=embargoed withdrawn=-");
    world.finish().map(drop)
}

#[test]
fn a_mistaken_version_is_taken_back_for_good() -> Result<()> {
    let mut world = keepers(7, 3)?;
    give(&mut world, 0, "x", 2206, "mistyped")?;
    converged(&mut world)?;
    let reset = |world: &mut World| on(world, 1, async |catalog| catalog.reset_version("x").await);
    stop(&mut world, 2)?;
    assert!(reset(&mut world).unwrap_err().to_string().contains("is absent"));
    world.start(2);
    converged(&mut world)?;
    assert_eq!([reset(&mut world)?, reset(&mut world)?], [true, false]);
    assert_eq!(described(&mut world)?, "x=mistyped; lost: ");
    assert_eq!(give(&mut world, 2, "x", 2026, "corrected")?, 0);
    assert_eq!(described(&mut world)?, "x=corrected; lost: ");
    world.finish().map(drop)
}

#[test]
fn an_import_on_a_keeper_that_is_cut_off_undoes_no_edit_or_delete() -> Result<()> {
    let mut world = keepers(8, 3)?;
    import(&mut world, 2, &["deleted", "edited"])?;
    converged(&mut world)?;
    cut_off(&mut world, 2)?;
    import(&mut world, 0, &["new-deleted", "new-edited"])?;
    ["edited", "new-edited"].into_iter().try_for_each(|id| put(&mut world, 0, id, "corrected"))?;
    ["deleted", "new-deleted"].into_iter().try_for_each(|id| remove(&mut world, 0, id))?;
    assert_eq!(import(&mut world, 2, &["deleted", "edited", "new-deleted", "new-edited"])?, 2);
    world.heal();
    assert_eq!(
        described(&mut world)?,
        "edited=corrected new-edited=corrected; lost: new-deleted=harvested new-edited=harvested"
    );
    world.finish().map(drop)
}

#[test]
fn a_purge_waits_for_an_absent_keeper_and_then_leaves_nothing_to_merge() -> Result<()> {
    let mut world = keepers(3, 3)?;
    ["kept", "gone"].into_iter().try_for_each(|id| put(&mut world, 0, id, "old"))?;
    converged(&mut world)?;
    stop(&mut world, 2)?;
    remove(&mut world, 0, "gone")?;
    let refusal = purge(&mut world, 0).unwrap_err().to_string();
    assert!(refusal.contains("is absent and may lack a tombstone"), "{refusal}");

    world.start(2);
    converged(&mut world)?;
    assert_eq!([purge(&mut world, 1)?, purge(&mut world, 0)?], [1, 0]);
    stop(&mut world, 1)?;
    world.start(1);
    assert!(converged(&mut world)?.iter().all(|status| status.tombstones == 0));
    assert_eq!(described(&mut world)?, "kept=old; lost: ");
    Ok(())
}

#[test]
fn a_directory_restored_from_before_a_purge_brings_no_deleted_record_back() -> Result<()> {
    let mut world = keepers(4, 3)?;
    ["kept", "gone"].into_iter().try_for_each(|id| put(&mut world, 0, id, "old"))?;
    let old = converged(&mut world).map(|_| world.status(2).unwrap().member)?;
    stop(&mut world, 2)?;
    let restore = world.back_up(2);
    world.start(2);
    remove(&mut world, 0, "gone")?;
    converged(&mut world)?;
    assert_eq!(purge(&mut world, 0)?, 1);

    stop(&mut world, 2)?;
    restore(&mut world);
    world.errand(0, async move |client| client.remove_member(old).await.and(client.admit_member(old).await))??;
    world.start(2);
    converged(&mut world)?;
    assert_eq!(described(&mut world)?, "kept=old; lost: gone=old");
    Ok(())
}

#[test]
fn nor_does_one_that_is_restored_after_a_power_cut_just_after_the_purge() -> Result<()> {
    for seed in 0..4 {
        let mut world = keepers(seed, 3)?;
        ["kept", "gone"].into_iter().try_for_each(|id| put(&mut world, 0, id, "old"))?;
        converged(&mut world)?;
        let restore = world.back_up(2);
        remove(&mut world, 0, "gone")?;
        converged(&mut world)?;
        assert_eq!(purge(&mut world, 0)?, 1);
        crash_all(&mut world);
        restore(&mut world);
        start_all(&mut world);
        world.run_for(crate::seconds(10))?;
        assert_eq!([get(&mut world, 0, "gone")?, get(&mut world, 1, "gone")?], [None, None], "with seed {seed}");
    }
    Ok(())
}

#[test]
fn nor_does_a_member_in_memory_that_was_cut_off_and_forgotten() -> Result<()> {
    let mut world = World::started(5, Blueprint::of(4, false))?;
    put(&mut world, 3, "gone", "old")?;
    converged(&mut world)?;
    cut_off(&mut world, 3)?;
    remove(&mut world, 0, "gone")?;
    assert_eq!(purge(&mut world, 0)?, 1);
    put(&mut world, 3, "new", "written alone")?;
    assert_eq!(get(&mut world, 3, "gone")?.as_deref(), Some("old"));
    world.heal();
    converged(&mut world)?;
    assert_eq!(described(&mut world)?, "new=written alone; lost: gone=old");
    Ok(())
}
