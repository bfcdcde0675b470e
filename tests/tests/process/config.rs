use std::time::{Duration, Instant};

use filbert::{Setting, Source};
use filbert_tests::process::{Member, wait_until};

use crate::lab;

#[test]
fn each_layer_shows_through_when_the_one_above_is_unset() {
    let (lab, key) = (lab(), "fetch.max-bytes");
    let mut process = lab.spawn_with(&["serve", "--listen", "127.0.0.1:0", "--set", "backups=2"], |command| {
        command.env("FILBERT_FETCH_MAX_BYTES", "1KB").env("FILBERT_BACKUPS", "3");
    });
    let ready = process.wait_for_line("ready ");
    let [_, address, _, id] = Vec::from_iter(ready.split_whitespace())[..] else { panic!("{ready}") };
    let config = |args: &[&str]| lab.run(&[&["--connect", address, "config"], args].concat());
    assert_eq!(config(&["get", "backups"]).success(), "2 (start)\n");

    config(&["set", key, "2KB", "structure.cart*.ttl", "1h"]).success();
    config(&["set", key, "3KB", "--member", id]).success();
    assert_eq!(config(&["unset", key, "--member", id, "--dry-run"]).success(), "the change would be taken\n");
    assert_eq!(config(&["get", "structure.carts.ttl"]).success(), "1h (cluster, for `cart*`)\n");
    for (value, source, layer) in [("3KB", Source::Member, &["--member", id][..]), ("2KB", Source::Cluster, &[])] {
        let setting: Setting = config(&["get", key, "--json"]).json();
        assert_eq!((&*setting.value, setting.source), (value, source));
        config(&[&["unset", key], layer].concat()).success();
    }
    assert!(config(&["list"]).success().lines().any(|line| line.split_whitespace().take(3).eq([key, "1KB", "start"])));
    config(&["set", "backup", "1"]).fails_with("did you mean `backups`?");
    config(&["set", "backups", "1", "ttl"]).fails_with("ttl");
}

#[test]
fn a_refused_login_waits_though_the_delay_was_zero_at_the_start() {
    let lab = lab();
    let mut member = Member::new(&lab);
    member.flags = ["--set", "auth.failure-delay=0s"].map(String::from).into();
    member.start();
    member.wait_ready();
    member.run(&["config", "set", "auth.failure-delay", "700ms"]).success();
    let refusal = || {
        let began = Instant::now();
        member.run(&["--cluster-name", "other", "status"]).fails_with("");
        began.elapsed()
    };
    wait_until("a slow refusal", refusal, |&took| took >= Duration::from_millis(700));
}

#[test]
fn a_member_starts_from_a_translation_of_hazelcasts_file() {
    let lab = lab();
    let theirs =
        lab.file("hazelcast.yaml", "hazelcast:\n  jet: {enabled: true}\n  map:\n    a.b*: {max-idle-seconds: 60}\n");
    let ours = lab.run(&["config", "from-hazelcast", &theirs]).success();
    assert!(ours.contains("#   jet.enabled: a member runs no Java"), "{ours}");
    let member = crate::ready(&lab, &["--config", &lab.file("filbert.toml", ours)]);
    assert_eq!(member.run(&["config", "get", "structure.a.bc.max-idle"]).success(), "60s (start, for `a.b*`)\n");
}

#[test]
fn a_translation_gives_each_structure_what_hazelcast_would() {
    let lab = lab();
    let theirs = "hazelcast:
      map: {default: {time-to-live-seconds: 9}, 'cache*': {time-to-live-seconds: 1}, cache-keep: {}, 'a@eu': {}}
      queue: {jobs: {max-size: 2}}
      ringbuffer: {jobs: {capacity: 3}}";
    let ours = lab.run(&["config", "from-hazelcast", &lab.file("hazelcast.yaml", theirs)]).success();
    let member = crate::ready(&lab, &["--config", &lab.file("filbert.toml", ours)]);
    for (key, expected) in [
        ("cache-a@eu.ttl", "1s"),
        ("cache-keep@eu.ttl", "0s"),
        ("a@eu.ttl", "9s"),
        ("replicated:cache-a.ttl", "0s"),
        ("jobs@eu.capacity", "2"),
        ("ringbuffer:jobs@eu.capacity", "3"),
    ] {
        let setting: Setting = member.run(&["config", "get", &format!("structure.{key}"), "--json"]).json();
        assert_eq!(setting.value, expected, "{key}");
    }
    let oldest = crate::with_client(&member.address(), async |client| {
        let ring = client.ringbuffer::<i32>("jobs@eu");
        for item in 0..5 {
            ring.add(&item).await?;
        }
        ring.head().await
    });
    assert_eq!(oldest, 2);
}
