use std::{
    fs,
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    thread,
    time::Duration,
};

use filbert_tests::process::{Cluster, Member, wait_until};

use crate::{lab, sample, with_client};

#[test]
fn a_backup_under_load_is_consistent_and_fits_a_cluster_of_another_size() {
    let lab = lab();
    let (cluster, file) = (Cluster::start(&lab, 3), lab.path("backup"));
    let (address, (is_taken, rounds)) = (cluster.members[0].address(), (AtomicBool::new(false), AtomicU32::new(0)));
    with_client(&address, sample::fill);
    cluster.wait_converged("catalog");
    // The list has several pages, and is always a run of consecutive numbers.
    let rotate = async |client: filbert::Client| {
        let (list, _held) = (client.list::<(u32, String)>("window"), client.semaphore("semaphore").acquire(3).await?);
        while !is_taken.load(Relaxed) {
            list.push(&(rounds.load(Relaxed), ".".repeat(50_000))).await?;
            if rounds.fetch_add(1, Relaxed) >= 40 {
                list.remove(0).await?;
            }
        }
        Ok(())
    };
    let taken = thread::scope(|threads| {
        threads.spawn(|| with_client(&address, rotate));
        wait_until("the list to fill", || rounds.load(Relaxed), |&rounds| rounds > 50);
        let taken = cluster.members[0].run(&["backup", &file]);
        is_taken.store(true, Relaxed);
        taken
    });
    assert!(taken.success().ends_with("every partition, and 1 catalog\n"));
    drop(cluster);

    let other = Cluster::start(&lab, 2);
    let member = &other.members[0];
    member.run(&["map", "put", "stray", "k", "v"]).success();
    let bytes = fs::read(&file).unwrap();
    let short = lab.file("short", &bytes[..bytes.len() - 1]);
    member.run(&["restore", "--force", &short]).fails_with("damaged or cut short");
    member.run(&["restore", &file]).fails_with("such as Map `stray`; pass --force");
    assert_eq!(member.run(&["map", "size", "stray"]).success(), "1\n");
    for _ in 0..2 {
        member.run(&["restore", "--force", &file]).success();
    }
    other.wait_converged("catalog");
    with_client(&other.members[1].address(), sample::check);
    assert_eq!(member.run(&["map", "size", "stray"]).success(), "0\n");
    let window = with_client(&member.address(), async |client| client.list::<(u32, String)>("window").to_vec().await);
    assert!(matches!(window.len(), 40 | 41) && window.windows(2).all(|pair| pair[0].0 + 1 == pair[1].0));
}

#[test]
fn a_copy_keeps_lifetimes_and_leaves_other_entries() {
    let lab = lab();
    let (from, to) = (Member::alone(&lab), Member::alone(&lab));
    with_client(&from.address(), async |client| {
        client.map::<u8, u8>("timed").set(&1, &1).ttl(Duration::from_secs(600)).await?;
        sample::fill(client).await
    });
    to.run(&["map", "put", "map", "own", "entry"]).success();
    let copied = to.run(&["copy", "map", "timed", "--from", &from.address()]).success();
    assert_eq!(copied, "map: copied 301 values, and verified 301\ntimed: copied 1 value, and verified 1\n");
    assert_eq!(to.run(&["map", "size", "map"]).success(), "302\n");
    let view = with_client(&to.address(), async |client| client.map::<u8, u8>("timed").view(&1).await);
    assert!(view.unwrap().ttl.is_some_and(|left| left < Duration::from_secs(600)));
    to.run(&["copy", "map", "--to", &to.address()]).fails_with("the same cluster");
    to.run(&["copy", "map", "--to", &from.address(), "--to-cluster-name", "other"]).fails_with("the destination");
}
