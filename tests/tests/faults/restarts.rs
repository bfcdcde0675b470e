//! What is in a data directory comes back, however badly its member stopped or restarts.

use std::{collections::BTreeMap, sync::Arc};

use filbert::{Catalog, Receipt};
use filbert_tests::process::{Cluster, Lab, Member, wait_until};
use futures_util::{TryStreamExt, future::join_all};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

use crate::{lab, pinned, runtime, side_by_side};

const NAME: &str = "kept";

type Records = BTreeMap<String, String>;

#[test]
fn a_full_restart_in_which_two_members_cannot_meet_discards_nothing() {
    let ((mut cluster, proxies), runtime) = (Cluster::splittable(&lab()), runtime());
    let mut all = batch("common", 100);
    runtime.block_on(copy(&runtime, &cluster.members[0]).put_all(all.clone())).unwrap();
    wait_for_exports(&runtime, &cluster, &all);

    // Each member gets records that no other has, and one of them a delete.
    (0..3).for_each(|member| proxies.isolate(member));
    let mut own = Vec::new();
    for (index, member) in cluster.members.iter().enumerate() {
        wait_until("its lease to end", || member.status(), |status| !status.connected);
        own.push(batch(&format!("only-{index}"), 50));
        assert_eq!(runtime.block_on(copy(&runtime, member).put_all(own[index].clone())).unwrap(), Receipt::Local);
    }
    let (deleted, _) = all.pop_first().unwrap();
    runtime.block_on(copy(&runtime, &cluster.members[2]).remove(&deleted)).unwrap();
    cluster.members.iter_mut().for_each(Member::kill);

    proxies.heal();
    proxies.cut(1, 2);
    cluster.members.iter_mut().for_each(Member::start);
    let connected = || cluster.members.iter().filter(|member| member.status().connected).count();
    wait_until("a majority to have sessions", connected, |&count| count >= 2);
    for (index, member) in cluster.members.iter().enumerate() {
        let late = batch(&format!("late-{index}"), 10);
        runtime.block_on(copy(&runtime, member).put_all(late.clone())).unwrap();
        own[index].extend(late);
    }
    for (member, own) in cluster.members.iter().zip(&own) {
        assert_holds(&read(&runtime, member), all.iter().chain(own));
    }

    proxies.heal();
    cluster.start_missing();
    all.extend(own.into_iter().flatten());
    wait_for_exports(&runtime, &cluster, &all);
}

#[derive(Debug)]
enum Company {
    /// Nobody could heal it of a record that its disk had lost.
    Alone,
    OneOfThree,
}

#[test]
fn a_member_killed_during_an_import_restarts_with_all_that_it_acknowledged() {
    side_by_side([Company::Alone, Company::OneOfThree], |lab: &Lab, company| {
        let mut cluster = match company {
            Company::Alone => Cluster { members: vec![Member::alone(lab)] },
            Company::OneOfThree => Cluster::start(lab, 3),
        };
        let (runtime, acknowledged) = (runtime(), Arc::<Mutex<Records>>::default());
        let id = cluster.members[0].status().member;
        for round in 0..4 {
            let member = &mut cluster.members[0];
            let target = acknowledged.lock().len() + fastrand::usize(200..600);
            let importing = runtime.spawn(import(copy(&runtime, member), round, acknowledged.clone()));
            wait_until("the import to be under way", || acknowledged.lock().len(), |&count| count >= target);
            assert!(!importing.is_finished(), "the import ended before the kill");
            member.kill();
            // Its retries would put back what the restart had lost.
            importing.abort();
            let _cancelled = runtime.block_on(importing);

            member.start();
            assert_holds(&read(&runtime, member), acknowledged.lock().iter());
            member.wait_ready();
            assert_eq!(member.status().member, id, "it came back as another member");
        }
        cluster.wait_safe();
        cluster.wait_converged(NAME);
        let kept = read(&runtime, &cluster.members[0]);
        assert_holds(&kept, acknowledged.lock().iter());
        wait_for_exports(&runtime, &cluster, &kept);
    });
}

/// Keeps several batches in flight, as `filbert catalog import` does, and notes each receipt.
async fn import(catalog: Catalog<String>, round: u32, acknowledged: Arc<Mutex<Records>>) {
    let (catalog, acknowledged) = (&catalog, &acknowledged);
    let lane = |lane: u32| async move {
        for number in 0_u32.. {
            let records = batch(&format!("{round}-{lane}-{number}"), 50);
            let Ok(_receipt) = catalog.put_all(records.clone()).await else { return };
            acknowledged.lock().extend(records);
        }
    };
    join_all((0..4).map(lane)).await;
}

fn batch(prefix: &str, size: usize) -> Records {
    (0..size).map(|index| (format!("{prefix}/{index}"), format!("record {index} of {prefix}"))).collect()
}

fn copy(runtime: &Runtime, member: &Member) -> Catalog<String> {
    pinned(runtime, &member.address()).catalog(NAME)
}

fn read(runtime: &Runtime, member: &Member) -> Records {
    runtime.block_on(copy(runtime, member).iter().try_collect()).unwrap()
}

#[track_caller]
fn assert_holds<'a>(found: &Records, expected: impl Iterator<Item = (&'a String, &'a String)>) {
    for (id, record) in expected {
        assert_eq!(found.get(id), Some(record), "`{id}` was acknowledged");
    }
}

/// Waits until every member holds just these records, and asserts that their exports are equal.
#[track_caller]
fn wait_for_exports(runtime: &Runtime, cluster: &Cluster, expected: &Records) {
    cluster.wait_converged(NAME);
    for member in &cluster.members {
        let first_difference = || {
            let found = read(runtime, member);
            found.keys().chain(expected.keys()).find(|&id| found.get(id) != expected.get(id)).cloned()
        };
        wait_until("a copy to have no id that differs", first_difference, Option::is_none);
    }
    let exports =
        Vec::from_iter(cluster.members.iter().map(|member| member.run(&["catalog", "export", NAME]).success()));
    assert!(exports.iter().all(|export| *export == exports[0]), "the exports differ");
    assert_eq!(exports[0].lines().count(), expected.len());
}
