use std::collections::BTreeSet;

use anyhow::Result;
use filbert_tests::sim::{Blueprint, World};

use crate::seconds;

fn clusters(world: &World) -> BTreeSet<String> {
    world.members().filter_map(|member| world.status(member)?.cluster_id).collect()
}

#[test]
fn members_started_together_while_discovery_is_empty_found_one_cluster() -> Result<()> {
    let mut world = World::new(1, Blueprint { by_dns: true, ..Blueprint::of(3, false) });
    world.set_dns(false);
    (0..3).for_each(|member| world.start(member));
    world.run_for(seconds(10))?;
    assert_eq!(clusters(&world).len(), 0);
    world.set_dns(true);
    world.until_safe()?;
    assert_eq!(clusters(&world).len(), 1);
    world.finish().map(drop)
}

#[test]
fn nothing_is_founded_until_every_founder_agrees() -> Result<()> {
    let mut world = World::new(2, Blueprint::of(3, true));
    world.cut(1, 2);
    (0..3).for_each(|member| world.start(member));
    world.run_for(seconds(10))?;
    assert_eq!(clusters(&world).len(), 0);
    world.heal();
    world.finish().map(drop)
}

#[test]
fn a_wiped_founder_that_is_cut_off_founds_no_second_cluster() -> Result<()> {
    let mut world = World::started(3, Blueprint::of(3, true))?;
    let cluster = clusters(&world);
    world.crash(0);
    world.wipe(0);
    world.split(&[0]);
    world.start(0);
    world.run_for(seconds(10))?;
    assert_eq!(clusters(&world), cluster);
    world.heal();
    assert_eq!(world.finish()?.losses, 0);
    Ok(())
}

#[test]
fn a_whole_cluster_returns_at_new_addresses() -> Result<()> {
    let mut world = World::started(4, Blueprint::of(3, true))?;
    let cluster = clusters(&world);
    (0..3).for_each(|member| world.crash(member));
    (0..3).for_each(|member| world.readdress(member));
    (0..3).for_each(|member| world.start(member));
    world.finish()?;
    assert_eq!(clusters(&world), cluster);
    Ok(())
}

#[test]
fn enough_new_members_found_nothing_while_another_of_their_name_is_silent() -> Result<()> {
    let mut world = World::started(8, Blueprint { by_dns: true, founders: 1, ..Blueprint::of(3, false) })?;
    let cluster = clusters(&world);
    world.split(&[0]);
    (1..3).for_each(|member| world.start(member));
    world.run_for(seconds(10))?;
    assert_eq!(clusters(&world), cluster);
    world.heal();
    world.finish().map(drop)
}

#[test]
fn members_known_only_by_one_dns_name_change_addresses_in_turn_and_then_together() -> Result<()> {
    let mut world = World::started(9, Blueprint { by_dns: true, ..Blueprint::of(3, true) })?;
    let cluster = clusters(&world);
    for moving in [&[0][..], &[1], &[2], &[0, 1, 2]] {
        moving.iter().for_each(|&member| world.crash(member));
        moving.iter().for_each(|&member| world.readdress(member));
        moving.iter().for_each(|&member| world.start(member));
        world.until_safe()?;
    }
    assert_eq!(clusters(&world), cluster);
    world.finish().map(drop)
}
