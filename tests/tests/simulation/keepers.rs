//! What the stories of catalogs have in common. They use the catalog `c`, of strings.

use std::collections::BTreeMap;

use anyhow::Result;
use filbert::{Catalog, CatalogStatus};
use filbert_tests::sim::{Blueprint, World};
use futures_util::TryStreamExt;

use crate::seconds;

/// Durable keepers, with no other load.
pub(crate) fn keepers(seed: u64, members: usize) -> Result<World> {
    let mut world = World::started(seed, Blueprint::of(members, true))?;
    world.set_load(false);
    Ok(world)
}

pub(crate) fn on<T: 'static>(
    world: &mut World,
    member: usize,
    errand: impl AsyncFnOnce(Catalog<String>) -> filbert::Result<T> + 'static,
) -> Result<T> {
    Ok(world.errand(member, async move |client| errand(client.catalog("c")).await)??)
}

pub(crate) fn put(world: &mut World, member: usize, id: &'static str, text: &'static str) -> Result<()> {
    on(world, member, async move |catalog| catalog.put(id, text).await.map(drop))
}

pub(crate) fn get(world: &mut World, member: usize, id: &'static str) -> Result<Option<String>> {
    on(world, member, async move |catalog| catalog.get(id).await)
}

/// Writes records of `bytes` each, with ids as long as a DOI.
pub(crate) fn fill(
    world: &mut World,
    member: usize,
    ids: std::ops::Range<u32>,
    text: char,
    bytes: usize,
) -> Result<()> {
    let records = ids.map(move |number| (format!("doi:10.5555/{number:033}"), text.to_string().repeat(bytes)));
    on(world, member, async |catalog| catalog.put_all(records).await.map(drop))
}

pub(crate) fn status_when(
    world: &mut World,
    member: usize,
    wanted: impl Fn(&CatalogStatus) -> bool + 'static,
) -> Result<CatalogStatus> {
    on(world, member, async move |catalog| {
        loop {
            match catalog.status().await {
                Ok(status) if wanted(&status) => return Ok(status),
                _ => tokio::time::sleep(seconds(1) / 20).await,
            }
        }
    })
}

/// Waits until all that run are one cluster and have converged, and returns their statuses.
pub(crate) fn converged(world: &mut World) -> Result<Vec<CatalogStatus>> {
    let running = world.running();
    let has_joined =
        |world: &World, member| world.status(member).is_some_and(|s| s.connected && s.members.len() == running.len());
    world.until("all have joined", seconds(30), |world| running.iter().all(|&member| has_joined(world, member)))?;
    running.iter().map(|&member| status_when(world, member, |status| status.converged)).collect()
}

/// The records and the conflicts, which must be the same on all that run.
pub(crate) fn agreed(world: &mut World) -> Result<(BTreeMap<String, String>, Vec<String>)> {
    converged(world)?;
    let read = async |catalog: Catalog<String>| {
        let conflicts =
            catalog.conflicts().map_ok(|lost| format!("{}={}", lost.id, lost.record.as_deref().unwrap_or("-")));
        Ok((catalog.iter().try_collect().await?, conflicts.try_collect().await?))
    };
    let mut copies = world.running().into_iter().map(|member| on(world, member, read)).collect::<Result<Vec<_>>>()?;
    copies.dedup();
    assert_eq!(copies.len(), 1, "{copies:?}");
    Ok(copies.remove(0))
}

/// What all that run agree on, in one line.
pub(crate) fn described(world: &mut World) -> Result<String> {
    let (records, conflicts) = agreed(world)?;
    let records = Vec::from_iter(records.iter().map(|(id, text)| format!("{id}={text}")));
    Ok(format!("{}; lost: {}", records.join(" "), conflicts.join(" ")))
}

pub(crate) fn remove(world: &mut World, member: usize, id: &'static str) -> Result<()> {
    on(world, member, async move |catalog| catalog.remove(id).await.map(drop))
}

pub(crate) fn puts(statuses: &[CatalogStatus]) -> u64 {
    statuses.iter().map(|status| status.heal_puts).sum()
}

pub(crate) fn cut_off(world: &mut World, member: usize) -> Result<()> {
    world.split(&[member]);
    let other = (member + 1) % world.members().len();
    let expired = |world: &mut World| {
        world.status(other).is_some_and(|status| status.safe && status.members.len() < world.members().len())
    };
    world.until("the others go on without it", seconds(10), expired)
}

pub(crate) fn crash_all(world: &mut World) {
    world.running().into_iter().for_each(|member| world.crash(member));
}

pub(crate) fn start_all(world: &mut World) {
    let running = world.running();
    world.members().filter(|member| !running.contains(member)).for_each(|member| world.start(member));
}

pub(crate) fn stop(world: &mut World, member: usize) -> Result<()> {
    world.ask_to_leave(member);
    world.until("it has left", seconds(30), |world| !world.running().contains(&member))
}
