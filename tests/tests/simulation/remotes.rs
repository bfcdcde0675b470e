//! One catalog in several clusters.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use anyhow::{Context, Result, ensure};
use filbert::{Catalog, Remote, RemoteDirection, RemoteStatus};
use filbert_tests::sim::{Blueprint, World};
use futures_util::TryStreamExt;

use crate::{
    keepers::{fill, get, on, put, status_when},
    seconds,
    sites::fill_with_noise,
};

struct Federation {
    world: World,
    /// The members of each cluster.
    clusters: Vec<Range<usize>>,
}

impl Federation {
    fn start(seed: u64, sizes: &[usize]) -> Result<Self> {
        let mut world = World::new(seed, Blueprint::of_clusters(sizes));
        world.members().for_each(|member| world.set(member, "name", &format!("m{member}")));
        world.start_all();
        world.until_ready()?;
        let starts = |cluster| sizes[..cluster].iter().sum::<usize>();
        Ok(Self { world, clusters: (0..sizes.len()).map(|cluster| starts(cluster)..starts(cluster + 1)).collect() })
    }

    fn first(&self, cluster: usize) -> usize {
        self.clusters[cluster].start
    }

    /// The remote is named after the cluster that it leads to.
    fn link(&mut self, from: usize, to: usize, choose: impl FnOnce(Remote) -> Remote) -> Result<()> {
        let addresses = self.clusters[to].clone().map(|member| self.world.address(member));
        let remote = choose(Remote::new(&format!("to-{to}"), addresses, "c"));
        Ok(self.world.errand(self.first(from), async |client| client.add_remote(remote).await)??)
    }

    fn unlink(&mut self, cluster: usize) -> Result<()> {
        for RemoteStatus { name, .. } in self.remotes(self.first(cluster))? {
            assert!(self.world.errand(self.first(cluster), async move |client| client.remove_remote(&name).await)??);
        }
        Ok(())
    }

    fn remotes(&mut self, member: usize) -> Result<Vec<RemoteStatus>> {
        Ok(self.world.errand(member, async |client| client.remotes().await)??)
    }

    fn split(&mut self, cluster: usize) {
        self.world.split(&Vec::from_iter(self.clusters[cluster].clone()));
    }

    /// Waits until every remote is in step and every keeper has converged, twice running.
    fn settle(&mut self) -> Result<()> {
        let wait = async |client: filbert::Client| {
            let mut troubles = Vec::new();
            for waited in 0..60 {
                let remotes = client.remotes().await?.into_iter().filter(|remote| !remote.in_step);
                troubles = remotes.map(|remote| format!("{remote:?}")).collect();
                troubles.extend(client.catalog::<String>("c").status().await?.waiting_for);
                if troubles.is_empty() {
                    return Ok(waited);
                }
                tokio::time::sleep(seconds(1)).await;
            }
            anyhow::bail!("it never settled: {troubles:?}")
        };
        let mut calm = 0;
        for _ in 0..10 {
            self.world.run_for(seconds(1))?;
            let waits = self.world.running().into_iter().map(|member| self.world.errand(member, wait)?);
            calm = if waits.sum::<Result<u32>>()? == 0 { calm + 1 } else { 0 };
            if calm == 2 {
                return Ok(());
            }
        }
        anyhow::bail!("the clusters keep falling out of step")
    }

    /// A cluster's records and conflicts, which must be the same on all its members that run.
    fn contents(&mut self, cluster: usize) -> Result<(BTreeMap<String, String>, Vec<String>)> {
        let read = async |catalog: Catalog<String>| {
            let conflicts =
                catalog.conflicts().map_ok(|it| format!("{}={}", it.id, it.record.as_deref().unwrap_or("-")));
            Ok((catalog.iter().try_collect().await?, conflicts.try_collect().await?))
        };
        let members = self.world.running().into_iter().filter(|member| self.clusters[cluster].contains(member));
        let members = Vec::from_iter(members);
        let mut copies = members.into_iter().map(|it| on(&mut self.world, it, read)).collect::<Result<Vec<_>>>()?;
        copies.dedup();
        ensure!(copies.len() == 1, "{copies:?}");
        Ok(copies.remove(0))
    }

    fn described(&mut self, cluster: usize) -> Result<String> {
        let (records, conflicts) = self.contents(cluster)?;
        let records = records.iter().map(|(id, record)| format!("{id}={record}"));
        Ok(Vec::from_iter(records.chain(conflicts.iter().map(|conflict| format!("({conflict})")))).join(" "))
    }

    fn put(&mut self, cluster: usize, id: &'static str, text: &'static str) -> Result<()> {
        let member = self.first(cluster);
        put(&mut self.world, member, id, text)
    }

    fn remove(&mut self, cluster: usize, id: &'static str) -> Result<()> {
        let member = self.first(cluster);
        on(&mut self.world, member, async move |catalog| catalog.remove(id).await.map(drop))
    }

    fn purge(&mut self, cluster: usize) -> Result<Result<u64, String>> {
        let member = self.first(cluster);
        on(&mut self.world, member, async |catalog| Ok(catalog.purge().await.map_err(|error| error.to_string())))
    }
}

#[test]
fn two_clusters_merge_keep_their_conflicts_and_outlast_their_speakers() -> Result<()> {
    let mut it = Federation::start(1, &[3, 3])?;
    it.put(0, "x", "earlier")?;
    it.put(1, "x", "later")?;
    it.put(1, "gone", "soon")?;
    it.link(0, 1, |remote| remote)?;
    it.settle()?;
    it.remove(0, "gone")?;
    it.settle()?;
    assert_eq!([it.described(0)?, it.described(1)?], ["x=later (x=earlier)"; 2]);
    let lost = on(&mut it.world, 5, async |catalog| catalog.conflicts().try_collect::<Vec<_>>().await)?;
    assert_eq!(lost[0].site.as_deref(), Some("m0"));

    // Both ends of the session die, and then a second member on each side, which leaves neither a quorum.
    for cluster in [0, 1] {
        let speaker = it.remotes(it.first(cluster))?[0].speaker;
        let mut members = Vec::from_iter(it.clusters[cluster].clone());
        members.sort_by_key(|&member| it.world.status(member).map(|status| status.member) != speaker);
        members[..2].iter().for_each(|&member| it.world.crash(member));
    }
    let [ours, theirs] = it.world.running()[..] else { unreachable!() };
    put(&mut it.world, ours, "y", "with no quorum")?;
    status_when(&mut it.world, theirs, |status| status.records == 2)?;
    status_when(&mut it.world, ours, |status| status.unshared == 0)?;

    it.world.running().into_iter().for_each(|member| it.world.crash(member));
    it.world.start_all();
    it.put(1, "z", "after a restart")?;
    it.settle()?;
    assert_eq!(it.contents(0)?.0.len(), 3);
    Ok(())
}

#[test]
fn prefixes_and_directions_decide_what_crosses() -> Result<()> {
    let mut it = Federation::start(2, &[1, 1, 1])?;
    for (cluster, id) in [(0, "a/hub"), (0, "b/hub"), (0, "c/hub"), (1, "a/puller"), (2, "b/pusher"), (2, "c/pusher")] {
        it.put(cluster, id, "1")?;
    }
    it.put(0, "a/both", "earlier")?;
    it.put(1, "a/both", "later")?;
    it.link(1, 0, |remote| remote.prefix("a/").prefix("c/").direction(RemoteDirection::Pull))?;
    it.link(2, 0, |remote| remote.prefix("b/").direction(RemoteDirection::Push))?;
    it.settle()?;
    assert_eq!(it.described(0)?, "a/both=earlier a/hub=1 b/hub=1 b/pusher=1 c/hub=1");
    assert_eq!(it.described(1)?, "a/both=later a/hub=1 a/puller=1 c/hub=1 (a/both=earlier)");
    assert_eq!(it.described(2)?, "b/pusher=1 c/pusher=1");

    // The hub never hears of the puller's delete, so its tombstone must stay.
    it.remove(1, "a/hub")?;
    it.remove(1, "a/puller")?;
    it.remove(0, "b/hub")?;
    it.remove(0, "c/hub")?;
    it.settle()?;
    assert_eq!([it.purge(0)?, it.purge(1)?], [Ok(2), Ok(2)]);
    it.world.crash(1);
    it.world.start(1);
    it.settle()?;
    assert_eq!(it.described(1)?, "a/both=later (a/both=earlier)");
    assert_eq!(it.described(0)?, "a/both=earlier a/hub=1 b/pusher=1");
    Ok(())
}

#[test]
fn a_purge_waits_for_every_remote_and_one_that_was_removed_brings_nothing_back() -> Result<()> {
    let mut it = Federation::start(3, &[3, 1])?;
    ["kept", "first", "second"].into_iter().try_for_each(|id| it.put(0, id, "old"))?;
    it.link(1, 0, |remote| remote)?;
    it.settle()?;
    it.remove(0, "first")?;
    assert_eq!(it.purge(0)?, Ok(1));
    // The laptop still has the tombstone, and shows it at its next comparison.
    it.world.crash(3);
    it.world.start(3);
    it.settle()?;
    assert_eq!(status_when(&mut it.world, 0, |status| status.converged)?.tombstones, 0);

    it.split(1);
    it.remove(0, "second")?;
    it.world.run_for(seconds(40))?;
    assert!(it.purge(0)?.unwrap_err().contains("is out of reach"));
    assert!(it.remotes(3)?[0].last_in_step.is_some() && it.remotes(3)?[0].trouble.is_some());
    it.unlink(0)?;
    assert_eq!(it.purge(0)?, Ok(1));
    it.put(1, "new", "offline")?;
    it.world.heal();
    it.settle()?;
    assert_eq!([it.described(0)?, it.described(1)?], ["kept=old new=offline (second=old)"; 2]);
    Ok(())
}

#[test]
fn nor_does_one_that_came_back_meanwhile_on_narrower_terms() -> Result<()> {
    let terms: [fn(Remote) -> Remote; 2] = [|it| it.prefix("a/"), |it| it.direction(RemoteDirection::Push)];
    for (narrow, is_back_first) in terms.into_iter().zip([true, false]) {
        let mut it = Federation::start(6, &[1, 1])?;
        ["a/kept", "b/gone"].into_iter().try_for_each(|id| it.put(0, id, "old"))?;
        it.link(0, 1, |remote| remote)?;
        for is_narrow in [is_back_first, !is_back_first] {
            it.world.run_for(seconds(5))?;
            it.unlink(0)?;
            if is_narrow {
                it.link(0, 1, narrow)?;
                it.world.run_for(seconds(5))?;
            }
            if it.described(0)?.contains("b/gone") {
                it.remove(0, "b/gone")?;
                assert_eq!(it.purge(0)?, Ok(1));
            }
        }
        it.unlink(0)?;
        it.link(0, 1, |remote| remote)?;
        it.settle()?;
        assert_eq!([it.described(0)?, it.described(1)?], ["a/kept=old (b/gone=old)"; 2]);
    }
    Ok(())
}

#[test]
fn nor_does_one_whose_disk_goes_back_to_before_a_purge() -> Result<()> {
    let mut it = Federation::start(4, &[1, 1])?;
    ["kept", "gone"].into_iter().try_for_each(|id| it.put(0, id, "old"))?;
    it.link(1, 0, |remote| remote)?;
    it.settle()?;
    it.world.crash(1);
    let restore = it.world.back_up(1);
    it.world.start(1);
    it.remove(0, "gone")?;
    it.settle()?;
    assert_eq!(it.purge(0)?, Ok(1));
    it.world.crash(1);
    restore(&mut it.world);
    it.world.start(1);
    it.settle()?;
    assert_eq!([it.described(0)?, it.described(1)?], ["kept=old (gone=old)"; 2]);
    Ok(())
}

#[test]
fn a_side_whose_offers_are_all_declined_still_comes_into_step() -> Result<()> {
    let mut it = Federation::start(7, &[1, 1])?;
    (0..2).try_for_each(|member| crate::keepers::fill(&mut it.world, member, 0..900, 'a', 1))?;
    it.put(0, "extra", "record")?;
    it.link(0, 1, |remote| remote)?;
    it.settle()
}

#[test]
fn a_heal_costs_what_differs_and_each_record_crosses_once() -> Result<()> {
    let mut it = Federation::start(5, &[1, 1])?;
    fill(&mut it.world, 0, 0..20_000, 'a', 1)?;
    it.link(1, 0, |remote| remote)?;
    it.settle()?;
    it.unlink(1)?;
    fill_with_noise(&mut it.world, 0, 500, 1000)?;
    let idle_bytes = {
        let before = it.world.bytes_sent();
        it.world.run_for(seconds(5)).map(|()| it.world.bytes_sent() - before)?
    };
    it.world.delay(0, 1, seconds(1) / 5);
    let (before, began) = (it.world.bytes_sent(), it.world.elapsed());
    it.link(1, 0, |remote| remote)?;
    status_when(&mut it.world, 1, |status| status.records == 20_500)?;
    let (bytes, took) = (it.world.bytes_sent() - before - idle_bytes, it.world.elapsed() - began);
    assert!(bytes < 750_000 && took < Duration::from_millis(400) * 12, "{bytes} bytes in {took:?}");
    assert_eq!(get(&mut it.world, 1, "absent")?, None);
    Ok(())
}

/// Four clusters in a chain, a star or a ring, under faults. Each id is written once, and then perhaps deleted by a member
/// that has read it. Two contested ids are written by every cluster.
fn survive(seed: u64) -> Result<()> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut it = Federation::start(seed, &[3, 1, 2, 1])?;
    let shapes: [&[(usize, usize)]; 3] =
        [&[(1, 0), (1, 2), (3, 2)], &[(1, 0), (2, 0), (3, 0)], &[(0, 1), (1, 2), (2, 3), (3, 0)]];
    shapes[seed as usize % 3].iter().try_for_each(|&(from, to)| it.link(from, to, |remote| remote))?;
    let (mut kept, mut contested) = (BTreeMap::new(), Vec::new());
    for step in 0..40 {
        let running = it.world.running();
        let (member, other) = (rng.choice(&running).copied().context("none runs")?, rng.usize(it.world.members()));
        match rng.u32(..16) {
            0 if running.len() > 3 => it.world.crash(member),
            1 => it.world.start_all(),
            2 => it.split(rng.usize(..4)),
            3 if member != other => it.world.cut_one_way(member, other),
            4 if member != other => it.world.delay(member, other, Duration::from_millis(rng.u64(20..400))),
            5 => it.world.break_connections(Some(member)),
            6 => it.world.limit_rate(member, 50_000),
            7 => it.world.heal(),
            8 | 9 => _ = on(&mut it.world, member, async |catalog| catalog.purge().await),
            10 | 11 if let Some(id) = rng.choice(kept.keys()).cloned() => {
                let read = String::clone(&id);
                if let Ok(Some(_)) = on(&mut it.world, member, async move |catalog| catalog.get(&read).await) {
                    kept.remove(&id);
                    on(&mut it.world, member, async move |catalog| catalog.remove(&id).await)?;
                }
            }
            _ => {
                let record = (format!("id-{step}"), format!("by m{member}"));
                kept.extend([record.clone()]);
                on(&mut it.world, member, async |catalog| catalog.put_all([record]).await)?;
            }
        }
        it.world.run_for(Duration::from_millis(rng.u64(..1500)))?;
    }
    it.world.start_all();
    (0..4).for_each(|cluster| it.split(cluster));
    for (cluster, text) in ["w", "x", "y", "z"].into_iter().enumerate() {
        it.put(cluster, "contested", text)?;
        contested.push(format!("contested={text}"));
    }
    kept.insert("contested".into(), "z".into());
    contested.pop();
    it.world.heal();
    it.settle()?;
    for cluster in 0..4 {
        let (records, mut conflicts) = it.contents(cluster)?;
        conflicts.sort();
        ensure!(
            (&records, &conflicts) == (&kept, &contested),
            "cluster {cluster}: {records:?} {conflicts:?}, not {kept:?}"
        );
    }
    Ok(())
}

/// `FEDERATIONS=N` tells so many stories instead.
#[test]
fn chains_stars_and_rings_lose_nothing_and_bring_nothing_back() -> Result<()> {
    let count = std::env::var("FEDERATIONS").map_or(Ok(3), |count| count.parse())?;
    (0..count).try_for_each(|seed| survive(seed).with_context(|| format!("seed {seed}")))
}
