//! A keeper that has never had the whole catalog does not pass for one that has.

use anyhow::Result;
use filbert::{Client, ErrorKind};
use filbert_protocol::{CatalogOp, MapOp, PartitionId, Request, Thread};
use filbert_tests::sim::{Blueprint, World};
use futures_util::TryStreamExt;

use crate::{
    keepers::{agreed, converged, crash_all, fill, get, keepers, on, put, status_when, stop},
    seconds,
};

const RECORDS: u32 = 600;
const THROTTLE: [(&str, &str); 2] =
    [("replication.follower.throttled", "true"), ("replication.follower.throttled.rate", "5KB")];

fn id(number: u32) -> String {
    format!("doi:10.5555/{number:033}")
}

/// Three whole keepers, and a fourth that has just joined and will take a minute to fill.
fn with_a_slow_newcomer(seed: u64) -> Result<World> {
    let mut world = World::started(seed, Blueprint { founders: 3, ..Blueprint::of(4, true) })?;
    world.set_load(false);
    fill(&mut world, 0, 0..RECORDS, 'a', 500)?;
    converged(&mut world)?;
    world.configure(0, &THROTTLE)?;
    world.start(3);
    world.until("it has joined", seconds(10), |world| world.status(3).is_some_and(|status| status.connected))?;
    Ok(world)
}

fn let_it_fill(world: &mut World) -> Result<()> {
    world.configure(0, &[("replication.follower.throttled", "false")])?;
    world.until_safe()
}

async fn count(client: &Client) -> filbert::Result<usize> {
    Ok(client.catalog::<String>("c").iter().try_collect::<Vec<_>>().await?.len())
}

/// As a stock client's `delete` does it.
async fn delete(client: &Client, id: &str) -> filbert::Result<()> {
    let delete = MapOp::Delete { key: id.into(), by: Thread { client: Default::default(), id: 0 } };
    client.backend().call(Request::Map("catalog:c".into(), delete)).await.map(drop)
}

#[test]
fn it_asks_its_peers_for_an_id_and_refuses_to_list_count_or_back_up() -> Result<()> {
    let mut world = with_a_slow_newcomer(1)?;
    world.errand(3, async |client| {
        let (catalog, as_map) = (client.catalog::<String>("c"), client.map::<String, String>("catalog:c"));
        for number in (0..RECORDS).step_by(20) {
            assert_eq!(catalog.get(&id(number)).await, Ok(Some("a".repeat(500))));
        }
        assert_eq!(catalog.get("never written").await, Ok(None));
        let dump = CatalogOp::Dump { partition: PartitionId::of_text(""), after: None };
        let dump = client.backend().call(Request::Catalog("c".into(), dump));
        let refusals = tokio::join!(count(&client), as_map.size(), dump);
        for refusal in [refusals.0.unwrap_err(), refusals.1.unwrap_err(), refusals.2.unwrap_err()] {
            assert_eq!(refusal.kind(), ErrorKind::Unavailable);
            assert!(refusal.to_string().contains("still filling"), "{refusal}");
        }
        assert!(catalog.status().await.unwrap().filling);
    })?;
    assert!(!world.is_ready(3) && world.members().all(|member| !world.status(member).unwrap().safe));

    let_it_fill(&mut world)?;
    assert_eq!(world.errand(3, async |client| count(&client).await)??, RECORDS as usize);
    world.finish().map(drop)
}

#[test]
fn a_keeper_that_returns_lists_nothing_until_it_has_what_it_missed() -> Result<()> {
    let mut world = keepers(7, 3)?;
    put(&mut world, 0, "first", "record")?;
    converged(&mut world)?;
    stop(&mut world, 2)?;
    fill(&mut world, 0, 0..RECORDS, 'a', 500)?;
    world.configure(0, &THROTTLE)?;
    world.start(2);
    world.until("it is ready", seconds(10), |world| world.is_ready(2))?;
    let refusal = world.errand(2, async |client| count(&client).await)?.unwrap_err();
    assert!(refusal.to_string().contains("still catching up"), "{refusal}");
    assert!(get(&mut world, 2, "doi:10.5555/000000000000000000000000000000599")?.is_some());
    let_it_fill(&mut world)?;
    world.finish().map(drop)
}

#[test]
fn whole_keepers_can_be_listed_while_a_broken_link_holds_up_their_merge() -> Result<()> {
    let mut world = keepers(9, 3)?;
    fill(&mut world, 0, 0..50, 'a', 10)?;
    converged(&mut world)?;
    (0..3).for_each(|member| world.split(&[member]));
    world.run_for(seconds(10))?;
    for member in 0..3 {
        let first = 100 * (member as u32 + 1);
        fill(&mut world, member, first..first + 50, 'b', 10)?;
    }
    crash_all(&mut world);
    world.heal();
    world.cut(1, 2);
    (0..3).for_each(|member| world.start(member));
    for _ in 0..10 {
        world.run_for(seconds(2))?;
        for member in 0..3 {
            assert!(world.errand(member, async |client| count(&client).await)?? >= 100);
        }
    }
    world.heal();
    assert_eq!(agreed(&mut world)?.0.len(), 200);
    world.finish().map(drop)
}

#[test]
fn its_writes_and_deletes_replace_records_that_it_has_not_been_given() -> Result<()> {
    let mut world = with_a_slow_newcomer(2)?;
    world.errand(3, async |client| {
        let as_map = client.map::<String, String>("catalog:c");
        for number in 0..10 {
            delete(&client, &id(number)).await?;
            as_map.remove(&id(number + 10)).await?;
            as_map.set(&id(number + 20), "b").await?;
        }
        Ok::<_, filbert::Error>(())
    })??;
    let_it_fill(&mut world)?;
    let (records, conflicts) = agreed(&mut world)?;
    assert_eq!((records.len(), conflicts.len()), (RECORDS as usize - 20, 0));
    assert!((20..30).all(|number| records[&id(number)] == "b"));
    world.finish().map(drop)
}

#[test]
fn an_edit_of_what_it_has_read_descends_from_that_even_if_it_is_cut_off_in_between() -> Result<()> {
    let give = |world: &mut World, member, version, text: &'static str| {
        on(world, member, async move |catalog| catalog.put_versioned([("x".into(), version, text.into())]).await)
    };
    let mut world = World::started(8, Blueprint { founders: 3, ..Blueprint::of(4, true) })?;
    world.set_load(false);
    fill(&mut world, 0, 0..RECORDS, 'a', 500)?;
    give(&mut world, 0, 1, "base")?;
    world.configure(0, &THROTTLE)?;
    world.start(3);
    assert_eq!(get(&mut world, 3, "x")?.as_deref(), Some("base"));
    world.split(&[3]);
    give(&mut world, 3, 3, "ours")?;
    give(&mut world, 0, 2, "theirs")?;
    world.heal();
    let_it_fill(&mut world)?;
    assert_eq!(agreed(&mut world)?.1, ["x=theirs"]);
    world.finish().map(drop)
}

#[test]
fn it_still_knows_after_a_restart_with_nobody_to_ask() -> Result<()> {
    let mut world = with_a_slow_newcomer(3)?;
    status_when(&mut world, 3, |status| status.records > 0)?;
    crash_all(&mut world);
    world.start(3);
    let refusal = get(&mut world, 3, "never written").unwrap_err().to_string();
    assert!(refusal.contains("does not have the whole of catalog `c`"), "{refusal}");
    put(&mut world, 3, "alone", "written")?;
    assert_eq!(get(&mut world, 3, "alone")?.as_deref(), Some("written"));

    // A keeper that has been whole answers for itself, also of a catalog that nobody has made.
    world.crash(3);
    world.start(0);
    assert_eq!(get(&mut world, 0, "never written")?, None);
    assert_eq!(world.errand(0, async |client| client.catalog::<u8>("other").get("x").await)?, Ok(None));

    (1..4).for_each(|member| world.start(member));
    world.until("all have joined", seconds(20), |world| world.status(0).is_some_and(|it| it.connected))?;
    let_it_fill(&mut world)?;
    world.finish().map(drop)
}

#[test]
fn a_member_that_has_never_joined_calls_nothing_absent() -> Result<()> {
    let mut world = World::started(4, Blueprint { founders: 3, ..Blueprint::of(4, true) })?;
    put(&mut world, 0, "x", "there")?;
    world.split(&[3]);
    world.start(3);
    assert!(get(&mut world, 3, "x").is_err());
    world.errand(3, async |client| delete(&client, "x").await)??;
    assert!(get(&mut world, 3, "y").is_err());
    world.heal();
    assert_eq!(agreed(&mut world)?.0.len(), 0, "its delete has left a tombstone");
    world.finish().map(drop)
}

#[test]
fn new_disks_in_turn_lose_nothing_if_each_waits_until_the_cluster_is_safe() -> Result<()> {
    let mut world = keepers(5, 3)?;
    fill(&mut world, 0, 0..200, 'a', 500)?;
    converged(&mut world)?;
    world.configure(0, &[THROTTLE[0], ("replication.follower.throttled.rate", "20KB")])?;
    for member in 0..3 {
        world.crash(member);
        world.wipe(member);
        world.start(member);
        let is_safe = |world: &mut World| {
            world.members().all(|it| world.status(it).is_some_and(|it| it.safe && it.members.len() == 3))
        };
        world.until("all say that it is safe", seconds(60), is_safe)?;
    }
    assert_eq!(agreed(&mut world)?.0.len(), 200);
    world.finish().map(drop)
}

#[test]
fn keepers_that_are_all_new_wait_for_an_absent_one() -> Result<()> {
    let mut world = World::started(6, Blueprint { founders: 1, ..Blueprint::of(3, true) })?;
    world.set_load(false);
    fill(&mut world, 0, 0..RECORDS, 'a', 500)?;
    world.configure(0, &THROTTLE)?;
    let only_whole = world.status(0).unwrap().member;
    (1..3).for_each(|member| world.start(member));
    let all_vote = |status: filbert::Status| status.members.iter().filter(|it| it.voter).count() == 3;
    world.until("all three vote", seconds(20), |world| world.status(1).is_some_and(all_vote))?;
    world.run_for(seconds(2))?;
    world.crash(0);
    world.run_for(seconds(15))?;
    let refusal = on(&mut world, 1, async |catalog| catalog.iter().try_collect::<Vec<_>>().await).unwrap_err();
    assert!(refusal.to_string().contains(&format!("start member {only_whole}")), "{refusal}");

    world.start(0);
    world.until("it is back", seconds(20), |world| world.status(0).is_some_and(|it| it.connected))?;
    let_it_fill(&mut world)?;
    assert_eq!(agreed(&mut world)?.0.len(), RECORDS as usize);
    world.finish().map(drop)
}
