//! The promises, kept by real processes that are killed, stopped, split, replaced and flooded.
//!
//! Each test needs the machine to itself, so `cargo test --workspace` leaves them out. Add `--test faults`.

mod abuse;
mod discovery;
mod load;
mod locks;
mod memory;
mod outages;
mod power;
mod restarts;
mod rolling;
mod scribes;

use std::thread;

use filbert::{Client, Options};
use filbert_tests::{
    process::{Cluster, DEADLINE, Lab, Member, raw, ready, started, with_client, with_options},
    proxy::Proxies,
};
use tokio::runtime::{self, Runtime};

fn lab() -> Lab {
    Lab::exclusive(env!("CARGO_BIN_EXE_filbert-node"))
}

/// Runs a story once for each case, all at the same time, since the stories mostly wait for leases.
fn side_by_side<C: std::fmt::Debug + Send>(cases: impl IntoIterator<Item = C>, story: impl Fn(&Lab, C) + Sync) {
    let (lab, story) = (&lab(), &story);
    thread::scope(|scope| {
        for case in cases {
            thread::Builder::new().name(format!("{case:?}")).spawn_scoped(scope, move || story(lab, case)).unwrap();
        }
    });
}

/// For the clients of one story.
fn runtime() -> Runtime {
    runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

/// Fails a test that would otherwise wait for ever.
#[track_caller]
fn in_time<T>(runtime: &Runtime, what: &str, future: impl IntoFuture<Output = T>) -> T {
    let finished = runtime.block_on(async { tokio::time::timeout(DEADLINE, future).await });
    finished.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// A client that talks to this address and to no other, whatever becomes of it.
fn pinned(runtime: &Runtime, address: &str) -> Client {
    runtime.block_on(Options::new().route_to_owners(false).connect(address)).unwrap()
}

/// Three members that have not started, and reach each other only through proxies that are not open.
fn behind_proxies(lab: &Lab) -> (Cluster, Proxies) {
    let mut members = Vec::from_iter((0..3).map(|_| Member::new(lab)));
    let proxies = Proxies::new(members.iter().map(Member::address));
    for (index, member) in members.iter_mut().enumerate() {
        member.flags = vec!["--advertise".into(), proxies.address(index), "--join".into(), proxies.addresses()];
    }
    (Cluster { members }, proxies)
}

/// A safe cluster of three that can be split.
fn splittable(lab: &Lab) -> (Cluster, Proxies) {
    let (mut cluster, proxies) = behind_proxies(lab);
    (0..3).for_each(|member| proxies.open(member));
    cluster.start_missing();
    (cluster, proxies)
}
