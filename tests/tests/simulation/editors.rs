//! Writes on a condition, and conflicts that are resolved many at once.

use anyhow::Result;
use filbert::{Dispute, ErrorKind, Expect, Resolution, Rule};
use filbert_tests::sim::{Blueprint, World};

use crate::{
    keepers::{converged, cut_off, described, keepers, on, put, remove},
    seconds,
};

#[test]
fn across_a_split_both_editors_succeed_and_the_loser_is_kept() -> Result<()> {
    let mut world = keepers(1, 3)?;
    let base = on(&mut world, 0, async |catalog| catalog.put_if("a", "base", Expect::absent()).await)?.revision;
    converged(&mut world)?;
    let edit = |world: &mut World, member, text: &'static str| {
        let expected = Expect::revision(&base);
        on(world, member, async move |catalog| Ok(catalog.put_if("a", text, expected).await.err().map(|it| it.kind())))
    };
    cut_off(&mut world, 2)?;
    assert_eq!(edit(&mut world, 2, "alone")?, None);
    assert_eq!(
        [edit(&mut world, 0, "first")?, edit(&mut world, 1, "second")?],
        [None, Some(ErrorKind::PreconditionFailed)]
    );
    world.heal();
    assert_eq!(described(&mut world)?, "a=first; lost: a=alone");
    Ok(())
}

#[test]
fn conflicts_are_resolved_by_a_rule_or_a_callback_under_a_prefix() -> Result<()> {
    let mut world = World::new(2, Blueprint::of(3, true));
    world.members().for_each(|member| world.set(member, "name", &format!("m{member}")));
    world.start_all();
    world.until_ready()?;
    let ids = ["current/a", "merged/a", "newest/a", "site/a", "site/deleted"];
    ids.into_iter().try_for_each(|id| put(&mut world, 0, id, "base"))?;
    converged(&mut world)?;
    cut_off(&mut world, 2)?;
    ids.into_iter().try_for_each(|id| put(&mut world, 2, id, "early"))?;
    remove(&mut world, 2, "site/deleted")?;
    world.run_for(seconds(1))?;
    ids.into_iter().try_for_each(|id| put(&mut world, 0, id, "late"))?;
    world.heal();
    converged(&mut world)?;

    let counts = on(&mut world, 1, async |catalog| {
        let merge = |it: &Dispute<String>| Resolution::Write(it.losers[0].record.clone().map(|text| text + "+late"));
        let all = [
            catalog.resolve_all("site/", &Rule::Site("nowhere".into())).await?,
            catalog.resolve_all("site/", &Rule::Site("m2".into())).await?,
            catalog.resolve_all("newest/", &Rule::Newest).await?,
            catalog.resolve_with("merged/", merge).await?,
        ];
        let stale = catalog.dispute("current/a").await?.unwrap();
        catalog.put("current/a", "again").await?;
        assert_eq!(catalog.settle(&stale, Resolution::Loser(0)).await?, None);
        Ok(all.map(|it| (it.resolved, it.left)))
    })?;
    assert_eq!(counts, [(0, 2), (2, 0), (1, 0), (1, 0)]);
    assert_eq!(
        described(&mut world)?,
        "current/a=again merged/a=early+late newest/a=late site/a=early; lost: current/a=early"
    );
    Ok(())
}
