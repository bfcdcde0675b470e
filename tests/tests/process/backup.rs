use std::{
    fs,
    os::unix::fs::PermissionsExt,
    sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed},
    thread,
    time::Duration,
};

use filbert::ErrorKind;
use filbert_tests::process::{Cluster, DEADLINE, Member, wait_until};
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::{lab, ready, sample, with_client, words};

#[test]
fn a_backup_has_all_of_a_transaction_or_none() {
    let lab = lab();
    let (cluster, is_taken, commits) = (Cluster::start(&lab, 3), AtomicBool::new(false), AtomicU32::new(0));
    let member = &cluster.members[0];
    // Each commit raises sixteen keys together.
    let raise = async |client: filbert::Client, keys: std::ops::Range<u32>| {
        while !is_taken.load(Relaxed) {
            let round = commits.fetch_add(1, Relaxed);
            let set_all = async |transaction: filbert::Transaction| {
                for key in keys.clone() {
                    transaction.map::<u32, u32>("rounds").set(&key, &round).await?;
                }
                Ok::<_, filbert::Error>(())
            };
            client.transact(set_all).await?;
        }
        Ok(())
    };
    let (address, files) = (member.address(), ["a", "b", "c"].map(|name| lab.path(name)));
    let taken = thread::scope(|threads| {
        for keys in [0..16, 16..32] {
            threads.spawn(|| with_client(&address, async |client| raise(client, keys).await));
        }
        wait_until("commits to begin", || commits.load(Relaxed), |&commits| commits > 10);
        let taken = files.each_ref().map(|file| member.run(&["backup", file]));
        is_taken.store(true, Relaxed);
        taken
    });
    for (file, taken) in files.iter().zip(taken) {
        taken.success();
        member.run(&["restore", "--force", file]).success();
        let keys = Vec::from_iter(0..32);
        let rounds = with_client(&address, async |client| client.map::<u32, u32>("rounds").get_all(&keys).await);
        assert!(rounds.chunks(16).all(|group| group.iter().all(|round| *round == group[0])), "{rounds:?}");
        assert!(rounds.iter().any(Option::is_some));
    }
}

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

fn restore(member: &Member, file: &str) -> Value {
    member.run(&["restore", file, "--force", "--json"]).json()
}

fn setting(member: &Member, key: &str) -> String {
    with_client(&member.address(), async |client| client.settings().get(key).await).value
}

fn configure(member: &Member, settings: &[(&str, &str)]) {
    let changes = settings.iter().map(|&(key, value)| (key, Some(value)));
    with_client(&member.address(), async |client| client.settings().change(changes).await);
}

#[test]
fn live_settings_come_back_but_do_not_weaken_a_chosen_persistence() {
    let lab = lab();
    let (old, file) = (ready(&lab, &["--set", "persistence=none"]), lab.path("backup"));
    old.run(&words("map put orders 1 paid")).success();
    configure(&old, &[("persistence", "sync"), ("structure.audit.persistence", "async"), ("min-copies", "2")]);
    old.run(&["backup", &file]).success();

    let mut new = ready(&lab, &["--set", "persistence=none", "--set", "structure.audit.persistence=sync"]);
    new.run(&["restore", &file]).fails_with("this would change 2 live settings, ");
    let settings = &restore(&new, &file)["settings"];
    assert_eq!(settings["changed"], json!({ "persistence": "sync", "min-copies": "2" }));
    let why = "the backup's `async` is weaker than `sync`";
    assert_eq!(settings["left_out"], json!({ "structure.audit.persistence": why }));
    new.terminate().success();
    new.start();
    new.wait_ready();
    assert_eq!(new.run(&words("map get orders 1")).success(), "paid\n");
    assert_eq!(setting(&new, "structure.audit.persistence"), "sync");
}

#[test]
fn tokens_pass_those_that_were_given_after_the_backup() {
    let lab = lab();
    let (mut old, file) = (Member::alone(&lab), lab.path("backup"));
    let tokens = |member: &Member| {
        with_client(&member.address(), async |client| {
            let (lock, fenced) = (client.lock("job").lock().await?, client.fenced_lock("job").lock().await?);
            let tokens = [lock.token().0, fenced.token().0, client.id_generator("ids").take(1).await?.start as u64];
            lock.unlock().await?;
            fenced.unlock().await.map(|()| tokens)
        })
    };
    tokens(&old);
    old.run(&["backup", &file]).success();
    // Each partition gets a new primary.
    old.terminate().success();
    old.start();
    old.wait_ready();
    let last = tokens(&old);
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/1/backup");
    for (member, file) in [(&Member::alone(&lab), &*file), (&Member::alone(&lab), fixture), (&old, &*file)] {
        restore(member, file);
        let next = tokens(member);
        assert!(next.iter().zip(last).all(|(next, last)| *next > last), "{next:?} after {last:?}");
    }
}

#[test]
fn a_backup_that_lacks_lost_data_does_not_replace_the_file_that_has_it() {
    let lab = lab();
    let (mut member, file) = (ready(&lab, &["--set", "persistence=none"]), lab.path("nightly"));
    for line in ["map put carts ada 1", "map put carts bob 2", "map put carts eve 3"] {
        member.run(&words(line)).success();
    }
    member.run(&["backup", &file]).success();
    member.run(&words("map rm carts eve")).success();
    member.run(&["backup", &file]).success();
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    let good = fs::read(&file).unwrap();

    member.kill();
    member.start();
    member.wait_ready();
    member.run(&["backup", &file]).with_code(7).fails_with("the cluster is empty");
    member.run(&words("catalog put datasets a 1")).success();
    member.run(&["backup", &file]).with_code(7).fails_with("Map `carts` is gone");
    member.run(&words("map put carts ada 1")).success();
    member.run(&["backup", &file]).with_code(7).fails_with("Map `carts` has gone from 2 items to 1");
    assert!(fs::read(&file).unwrap() == good);
    member.run(&["backup", &file, "--force"]).success();
    member.run(&["backup", &file]).success();
    assert!(fs::read(&file).unwrap() != good);
}

#[test]
fn every_entry_comes_back_whatever_the_limits_and_records_that_do_not_are_counted() {
    let lab = lab();
    let flags = "--set structure.a*.max-entries=1000 --set structure.also.eviction=lru";
    let (member, file) = (ready(&lab, &words(flags)), lab.path("backup"));
    let sizes = || {
        ["a", "also", "users"].map(|name| member.run(&["map", "size", name]).success().trim().parse::<u32>().unwrap())
    };
    with_client(&member.address(), async |client| {
        client.map::<u32, u32>("a").put_all((0..100).map(|key| (key, key))).await?;
        client.map::<u32, u32>("also").put_all((0..100).map(|key| (key, key))).await?;
        client.map::<u32, u32>("users").put_all((0..9000).map(|key| (key, key))).await
    });
    ["kept", "edited", "deleted"].iter().for_each(|id| _ = member.run(&["catalog", "put", "c", id, "1"]).success());
    member.run(&["backup", &file]).success();

    member.run(&words("catalog put c edited 2")).success();
    member.run(&words("catalog remove c deleted")).success();
    configure(&member, &[("structure.users.max-entries", "1"), ("structure.users.eviction", "lru")]);
    let report = restore(&member, &file);
    assert_eq!(sizes(), [100, 100, 9000]);
    assert_eq!(setting(&member, "structure.users.max-entries"), "0");
    assert_eq!((&report["records_left_out"], &report["left_out_by_catalog"]), (&json!(2), &json!({ "c": 2 })));
    assert!(member.run(&["restore", &file, "--force"]).success().contains("left out 2 records of catalog `c`"));

    let smaller = ready(&lab, &["--set", "max-entries=1"]);
    restore(&smaller, &file);
    assert_eq!(smaller.run(&words("map size users")).success(), "9000\n");
}

#[test]
fn a_restore_is_a_gap_for_every_subscriber() {
    let lab = lab();
    let (cluster, file) = (Cluster::start(&lab, 2), lab.path("backup"));
    let member = &cluster.members[0];
    member.run(&words("map put carts ada 1")).success();
    member.run(&["backup", &file]).success();
    with_client(&member.address(), async |client| {
        // These have never had an event, and some are at the other member.
        let mut queues = Vec::new();
        for number in 0..8 {
            queues.push(client.queue::<u8>(&format!("queue-{number}")).watch().await?);
        }
        let restoring = member.spawn(&["restore", &file, "--force"]);
        for queue in &mut queues {
            assert_eq!(timeout(DEADLINE, queue.next()).await.unwrap().unwrap().unwrap_err().kind(), ErrorKind::Gap);
        }
        restoring.finish().success();
        Ok(())
    });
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

#[test]
fn a_new_cluster_with_a_few_records_does_not_replace_the_backup_of_a_catalog() {
    let lab = lab();
    let (old, new, file) = (Member::alone(&lab), Member::alone(&lab), lab.path("nightly"));
    let records = lab.file("all.jsonl", String::from_iter((0..500).map(|id| format!("{{\"id\":{id}}}\n"))));
    old.run(&["catalog", "import", "c", &records]).success();
    old.run(&["backup", &file]).success();
    new.run(&["catalog", "put", "c", "1", "1"]).success();
    new.run(&["backup", &file]).with_code(7).fails_with("has gone from 500 items to 1");
}
