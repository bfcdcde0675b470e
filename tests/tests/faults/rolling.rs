//! Each member is replaced as soon as the last is ready, with no wait for `safe` in between.

use std::collections::BTreeMap;

use filbert::{Client, Config, Grid};
use filbert_tests::process::{Cluster, Lab, Port, wait_until};
use futures_util::TryStreamExt;
use tokio::runtime::Runtime;

use crate::{in_time, load::Load, runtime, side_by_side};

/// Several for each partition. Nothing reads them meanwhile, so no read can repair one.
const UNREAD_KEYS: u64 = 2000;

#[derive(Debug)]
enum Members {
    DurableProcesses,
    MemoryOnlyEmbeddedPeers,
}

#[test]
fn a_rolling_restart_loses_nothing_and_gives_no_error() {
    side_by_side([Members::DurableProcesses, Members::MemoryOnlyEmbeddedPeers], |lab, members| match members {
        Members::DurableProcesses => roll_processes(lab),
        Members::MemoryOnlyEmbeddedPeers => roll_embedded_peers(),
    });
}

fn roll_processes(lab: &Lab) {
    let (mut cluster, runtime) = (Cluster::start(lab, 3), runtime());
    let leader = cluster.leader();
    roll(&runtime, &cluster.addresses(), |_| {
        for leaver in (leader..leader + 3).map(|index| index % 3) {
            let member = &mut cluster.members[leaver];
            let outcome = member.terminate();
            assert!(outcome.status.success() && outcome.stderr.contains("left the cluster"), "{outcome:#?}");
            member.start();
            member.wait_ready();
        }
    });
}

fn roll_embedded_peers() {
    let runtime = runtime();
    let ports = [(); 3].map(|()| Port::reserve());
    let addresses = ports.each_ref().map(Port::address);
    let start = |address: &String| runtime.block_on(Grid::start(Config::new().listen(address).join(&addresses)));
    let founders = addresses.each_ref().map(|address| start(address).unwrap());
    for grid in &founders {
        let status = || runtime.block_on(grid.status()).unwrap();
        wait_until("the cluster to be safe", status, |status| status.safe && status.members.len() == 3);
    }
    let mut successors = Vec::new();
    roll(&runtime, &addresses.join(","), |load| {
        // As a service does, each stops its own work before its peer.
        let workers = founders.each_ref().map(|grid| load.worker(grid.client()));
        for ((grid, worker), address) in founders.into_iter().zip(workers).zip(&addresses) {
            worker.stop(&runtime);
            in_time(&runtime, "a peer to leave", grid.shutdown());
            let successor = start(address).unwrap();
            in_time(&runtime, "its successor to be ready", successor.ready());
            successors.push(successor);
        }
    });
}

fn roll(runtime: &Runtime, addresses: &str, replace_each_member: impl FnOnce(&Load)) {
    let clients: [Client; 2] = [(); 2].map(|()| runtime.block_on(filbert::connect(addresses)).unwrap());
    let unread = clients[0].map::<u64, u64>("unread");
    let written = BTreeMap::from_iter((0..UNREAD_KEYS).map(|key| (key, key * 7)));
    runtime.block_on(unread.put_all(written.clone())).unwrap();

    let load = Load::start(runtime, &clients);
    replace_each_member(&load);
    assert_eq!(load.finish(&clients[0]).errors, []);
    let found: BTreeMap<_, _> = runtime.block_on(unread.iter().try_collect()).unwrap();
    assert!(found == written, "{} of {UNREAD_KEYS} unread keys are left, or a value has changed", found.len());
}
