//! One of three members is away for longer than its lease, under the checkers.

use filbert::Status;
use filbert_tests::process::{Cluster, Lab, wait_until};

use crate::{load::Load, pinned, runtime, scribes::Scribes, side_by_side};

#[derive(Clone, Copy, Debug)]
enum Victim {
    Follower,
    Leader,
}

const VICTIMS: [Victim; 2] = [Victim::Follower, Victim::Leader];

#[test]
fn a_killed_member_breaks_no_promise() {
    side_by_side(VICTIMS, |lab: &Lab, victim| {
        let kill = |cluster: &mut Cluster, member: usize| cluster.members[member].kill();
        outage(Cluster::start(lab, 3), victim, kill, |cluster, _| cluster.start_missing());
    });
}

#[test]
fn a_member_stopped_past_its_lease_breaks_no_promise() {
    side_by_side(VICTIMS, |lab: &Lab, victim| {
        let pause = |cluster: &mut Cluster, member: usize| cluster.members[member].process().pause();
        outage(Cluster::start(lab, 3), victim, pause, |cluster, member| cluster.members[member].process().resume());
    });
}

#[test]
fn a_member_split_from_the_others_breaks_no_promise() {
    side_by_side(VICTIMS, |lab: &Lab, victim| {
        let (cluster, proxies) = Cluster::splittable(lab);
        let heal = |cluster: &mut Cluster, member: usize| {
            assert!(!cluster.members[member].status().connected, "it claims a lease that the others have ended");
            proxies.heal();
        };
        outage(cluster, victim, |_, member| proxies.isolate(member), heal);
    });
}

fn outage(
    mut cluster: Cluster,
    victim: Victim,
    begin: impl FnOnce(&mut Cluster, usize),
    end: impl FnOnce(&mut Cluster, usize),
) {
    let runtime = runtime();
    // The client that stays with the victim is the one that could be given a stale answer.
    let pinned = Vec::from_iter(cluster.members.iter().map(|member| pinned(&runtime, &member.address())));
    let roaming = runtime.block_on(filbert::connect(cluster.addresses())).unwrap();
    let load = Load::start(&runtime, &[&pinned[..], std::slice::from_ref(&roaming)].concat());
    let scribes = Scribes::start(&runtime, &load.history, &pinned);

    let victim = match victim {
        Victim::Follower => (cluster.leader() + 1) % 3,
        Victim::Leader => cluster.leader(),
    };
    let status = |member: usize| runtime.block_on(pinned[member % 3].status()).unwrap();
    let id = status(victim).member;
    begin(&mut cluster, victim);
    let replaced = |status: &Status| status.connected && status.members.iter().all(|member| member.id != id);
    wait_until("its session to expire", || status(victim + 1), replaced);
    load.wait_for_progress();

    end(&mut cluster, victim);
    cluster.wait_safe();
    scribes.finish(&cluster);
    load.finish(&roaming);
}
