//! Ten times as much is written as `memory.max` holds.

use filbert::{Client, ErrorKind};
use filbert_tests::process::{Cluster, Member, wait_until};
use futures_util::{StreamExt, stream};

use crate::{abuse::beside_a_bystander, lab, ready, started, with_client};

const MAX: &str = "memory.max=200MiB";
/// The journal's buffers are not counted against the limit.
const NO_JOURNAL: &str = "persistence=none";
/// In MiB, without the code: the limit, the 32 that the process is allowed beyond it, and what comes between two samples.
const MOST_RESIDENT: u64 = 250;

/// Sets these keys to values of 100 bytes to 20 KB, which are 10 KB on average. Gives those that were taken.
async fn flood(client: &Client, keys: std::ops::Range<u32>) -> Vec<u32> {
    let map = &client.map::<u32, Vec<u8>>("flood");
    let set = async |key| match map.set(&key, &value_of(key)).await {
        Err(error) if error.kind() == ErrorKind::Full => None,
        other => other.map(|()| Some(key)).unwrap(),
    };
    stream::iter(keys).map(set).buffer_unordered(64).filter_map(std::future::ready).collect().await
}

fn value_of(key: u32) -> Vec<u8> {
    key.to_le_bytes().repeat(25 + key as usize * 7919 % 4975)
}

#[test]
fn a_full_member_refuses_more_keeps_what_it_took_and_reuses_what_is_removed() {
    beside_a_bystander(ready(&lab(), &["--set", MAX, "--set", NO_JOURNAL]), MOST_RESIDENT, |member, _| {
        let taken = with_client(&member.address(), async |client| Ok(flood(&client, 0..210_000).await));
        assert!((16_000..21_000).contains(&taken.len()), "{}", taken.len());
        assert!(member.status().warnings.iter().any(|warning| warning.contains("its `memory.max` is")));
        with_client(&member.address(), async |client| {
            for key in &taken {
                assert!(client.map::<u32, Vec<u8>>("flood").remove(key).await? == Some(value_of(*key)));
            }
            assert_eq!(flood(&client, 0..10_000).await.len(), 10_000);
            Ok(())
        });
    });
}

#[test]
fn a_cache_takes_every_write_with_its_backups_in_step() {
    let lab = lab();
    let mut cluster = Cluster::start_with(&lab, 3, &[MAX, NO_JOURNAL, "structure.flood.eviction=lru"]);
    let size = |member: &Member| member.run(&["map", "size", "flood", "--json"]).json::<u64>();
    // Each member has two thirds of it.
    let taken = with_client(&cluster.addresses(), async |client| Ok(flood(&client, 0..315_000).await));
    assert_eq!(taken.len(), 315_000);
    for member in &mut cluster.members {
        let peak = member.process().peak_without_code() >> 20;
        eprintln!("a member's peak was {peak} MiB");
        assert!(peak < MOST_RESIDENT && member.status().memory.evicted > 50_000);
    }
    // With room to spare, so that the new copies evict nothing.
    cluster.members[0].run(&["config", "set", "memory.max", "1GB"]).success();
    let max = || Vec::from_iter(cluster.members.iter().map(|member| member.status().memory.max));
    wait_until("the new limit", max, |all| all.iter().all(|&max| max == Some(1_000_000_000)));
    let before = size(&cluster.members[0]);
    cluster.members[2].kill();
    cluster.wait_safe();
    assert!(before > 20_000 && size(&cluster.members[0]) == before);
}

#[test]
fn a_member_with_no_room_for_its_share_says_so_and_takes_it_once_it_has() {
    let lab = lab();
    let first = ready(&lab, &[]);
    with_client(&first.address(), async |client| Ok(flood(&client, 0..5000).await));
    let small = started(&lab, &["--join", &first.address(), "--set", "memory.max=20MB"]);
    wait_until("a warning", || first.status(), |it| it.warnings.iter().any(|it| it.contains("is at its `memory.max`")));
    let status = small.status();
    assert!(!status.safe && status.memory.stored < 25_000_000, "{status:?}");
    first.run(&["config", "set", "memory.max", "none"]).success();
    wait_until("the copies", || small.status(), |status| status.safe);
}

#[test]
fn a_member_with_a_lower_limit_has_its_backups_evicted_too() {
    let cluster = Cluster::start_with(&lab(), 3, &["structure.flood.eviction=lru"]);
    let small = &cluster.members[0];
    with_client(&small.address(), async |client| Ok(flood(&client, 0..6000).await));
    // It has 40 MB, and half of that is its own to evict.
    small.run(&["config", "set", "memory.max", "15MB", "--member", &small.status().member.to_string()]).success();
    wait_until("room", || small.status().memory, |memory| memory.stored < 15_000_000);
    assert!(small.status().memory.stored > 10_000_000);
}

#[test]
fn an_import_that_fails_halfway_says_so_and_can_be_repeated_in_bounded_memory() {
    let lab = lab();
    let member = ready(&lab, &["--set", "memory.max=20MB"]);
    // No larger than it must be, since the tests' binary reads CSV fifteen times slower than a release.
    let rows: String = (0..6000).map(|id| format!("{id},{}\n", "x".repeat(5000))).collect();
    let file = lab.file("large.csv", format!("key,value\n{rows}"));
    member
        .run(&["map", "import", "m", &file])
        .fails_with("of 6,000 records and perhaps more, and it is safe to import again");
    member.run(&["config", "set", "memory.max", "1GB"]).success();
    let (import, mut peak) = (member.spawn(&["map", "import", "m", &file]), 0);
    filbert_tests::process::wait_for("the import", || {
        peak = peak.max(import.peak_without_code());
        if import.printed().is_empty() { Err(import.log()) } else { Ok(()) }
    });
    assert!(peak < 15_000_000, "it took {peak} bytes for a file of 30 MB");
    assert_eq!(member.run(&["map", "size", "m"]).success(), "6000\n");
}
