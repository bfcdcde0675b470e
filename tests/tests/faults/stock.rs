//! What Hazelcast's own clients depend on while members fail, seen on a bare connection.

use std::{collections::BTreeSet, iter};

use filbert_protocol::{
    Kind, PartitionId, Reply, Request, SemaphoreOp, Structure, Subscription, TenancyOp, Tenant,
    wire::{Call, Push},
};
use filbert_tests::process::{Cluster, Member, wait_until};

use crate::{
    lab,
    raw::{Raw, bytes_of},
    ready, with_client,
};

fn watching_the_view(member: &Member) -> Raw {
    let mut raw = Raw::stock(&member.address());
    raw.send(&bytes_of(&Call::WatchView));
    raw
}

/// As a client that means to ask every member for the events of its own partitions.
fn listening(member: &Member) -> Raw {
    let mut raw = Raw::stock(&member.address());
    let wanted = Subscription { local_only: true, ..Subscription::to(Structure::new(Kind::Map, &"m".into())) };
    raw.send(&bytes_of(&Call::Subscribe(wanted)));
    raw.receive().unwrap().registration().unwrap();
    raw
}

fn assert_hears_every_key(listener: &mut Raw, cluster: &Cluster) {
    const KEYS: usize = 60;
    with_client(&cluster.addresses(), async |client| client.map("m").put_all((0..KEYS as u32).map(|n| (n, n))).await);
    let key = |push| if let Push::Event(event) = push { event.change.key() } else { None };
    let heard = BTreeSet::from_iter(iter::from_fn(|| listener.next_push()).filter_map(key).take(KEYS));
    assert_eq!(heard.len(), KEYS);
}

#[test]
fn a_member_that_is_cut_off_lets_go_of_the_clients_that_follow_its_view() {
    let lab = lab();
    let (cluster, proxies) = Cluster::splittable(&lab);
    let mut watcher = watching_the_view(&cluster.members[0]);
    assert!(watcher.next_push().is_some());
    proxies.isolate(0);
    // A connection that stays open fails the test at the deadline.
    while watcher.next_push().is_some() {}
    assert!(!cluster.members[0].status().connected);
}

#[test]
fn a_partition_table_is_whole_even_while_partitions_are_lost() {
    let mut cluster = Cluster::start_with(&lab(), 3, &["backups=0"]);
    let mut watcher = watching_the_view(&cluster.members[0]);
    cluster.members[2].kill();
    wait_until("the loss", || cluster.members[0].status().partitions.lost, |&lost| lost > 0);
    let tables = iter::from_fn(|| watcher.next_push());
    for table in tables.filter_map(|push| if let Push::Owners(owners) = push { Some(owners.value) } else { None }) {
        assert_eq!(table.iter().map(|(_, partitions)| partitions.len()).sum::<usize>(), PartitionId::COUNT);
        if table.len() == 2 {
            return;
        }
    }
    panic!("the connection was closed");
}

#[test]
fn a_listener_that_reaches_one_member_hears_the_keys_of_all() {
    let cluster = Cluster::start(&lab(), 3);
    let mut listener = listening(&cluster.members[0]);
    assert_hears_every_key(&mut listener, &cluster);
}

#[test]
fn a_listener_is_accepted_during_an_outage_and_works_after_it() {
    let mut cluster = Cluster::start_with(&lab(), 3, &["persistence=sync"]);
    cluster.members.iter_mut().for_each(Member::kill);
    cluster.members[0].start();
    let mut listener = listening(&cluster.members[0]);
    cluster.start_missing();
    assert_hears_every_key(&mut listener, &cluster);
}

#[test]
fn a_burst_of_acquires_that_is_sent_again_counts_once() {
    let member = ready(&lab(), &[]);
    let semaphore = |op| Request::Semaphore("uploads@default".into(), op);
    let mut raw = Raw::stock(&member.address());
    let opened = raw.ask(Request::Tenancy("default".into(), TenancyOp::Open { client: "test".into() }));
    let Ok(Reply::Tenancy(tenancy, ..)) = opened else { panic!("{opened:?}") };
    raw.ask(semaphore(SemaphoreOp::Init { permits: 10_000 })).unwrap();
    for mut connection in [raw, Raw::stock(&member.address())] {
        for invocation in 1..=1000 {
            let by = Tenant { tenancy, thread: 1, invocation: uuid::Uuid::from_u128(invocation) };
            let acquired = connection.ask(semaphore(SemaphoreOp::Acquire { by, permits: 1, wait_millis: 0 }));
            assert_eq!(acquired, Ok(Reply::Flag(true)));
        }
        assert_eq!(connection.ask(semaphore(SemaphoreOp::Available)), Ok(Reply::Int(9000)));
    }
}
