//! Members die, stall and leave under a client that keeps writing.

use filbert_tests::process::{Cluster, wait_until};

use crate::{lab, writers::Writers};

#[test]
fn killing_each_member_in_turn_loses_no_acknowledged_write() {
    let mut cluster = Cluster::start(&lab(), 3);
    // It is told of one member, which it must then do without.
    let mut writers = Writers::start(&cluster.members[0].address());
    let leader = cluster.leader();
    for victim in (leader..leader + 3).map(|index| index % 3) {
        cluster.members[victim].kill();
        writers.wait_for_progress();
        cluster.wait_safe();
        writers.assert_watch_works();
        cluster.start_missing();
    }
    writers.assert_watch_works();
    assert_eq!(writers.finish(), []);
}

#[test]
fn a_stalled_leader_is_replaced_and_then_rejoins() {
    let mut cluster = Cluster::start(&lab(), 3);
    let mut writers = Writers::start(&cluster.addresses());
    let leader = cluster.leader();
    cluster.members[leader].process().pause();
    let witness = &cluster.members[(leader + 1) % 3];
    wait_until("its session to expire", || witness.status(), |status| status.connected && status.members.len() == 2);
    writers.wait_for_progress();

    cluster.members[leader].process().resume();
    cluster.wait_safe();
    writers.assert_watch_works();
    assert_eq!(writers.finish(), []);
}

#[test]
fn a_rolling_restart_gives_the_client_no_error() {
    let mut cluster = Cluster::start(&lab(), 3);
    let mut writers = Writers::start(&cluster.addresses());
    let leader = cluster.leader();
    for leaver in (leader..leader + 3).map(|index| index % 3) {
        let outcome = cluster.members[leaver].terminate();
        assert!(outcome.status.success() && outcome.stderr.contains("left the cluster"), "{outcome:#?}");
        writers.wait_for_progress();
        cluster.start_missing();
    }
    writers.assert_watch_works();
    assert_eq!(writers.finish(), []);
}
