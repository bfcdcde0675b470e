//! The exit code of a member that is told to stop.

use filbert_tests::process::{Cluster, Member, Port, wait_until};

use crate::{lab, ready, words};

#[test]
fn the_last_member_fails_if_data_ends_with_it() {
    let lab = lab();
    for (write, lost) in [("catalog put c a 1", "records of catalog `c`"), ("map put m a 1", "data in 1 partition")] {
        let port = Port::reserve();
        let mut member = lab.spawn(&["serve", "--listen", &port.address()]);
        member.wait_for_line("ready ");
        lab.run(&words(&format!("--connect {} {write}", port.address()))).success();
        member.terminate();
        let outcome = member.finish().with_code(1);
        assert!(outcome.stderr.contains(&format!("error: stopped with what may be the only copy of {lost}")));
    }
}

#[test]
fn but_not_if_it_has_everything_on_disk() {
    let mut member = ready(&lab(), &["--set", "persistence=async"]);
    for write in ["catalog put c a 1", "map put m a 1"] {
        member.run(&words(write)).success();
    }
    member.terminate().success();
}

#[test]
fn a_member_that_is_cut_off_says_that_it_has_unshared_records() {
    let mut cluster = Cluster::start(&lab(), 2);
    let leader = cluster.leader();
    cluster.members[leader].kill();
    let alone: &mut Member = &mut cluster.members[1 - leader];
    wait_until("its lease to lapse", || alone.status(), |status| !status.connected);
    assert_eq!(alone.run(&words("catalog put c a 1")).success(), "local\n");
    let outcome = alone.terminate().with_code(1);
    assert!(outcome.stderr.contains("records of catalog `c`, which stay on its disk"), "{}", outcome.stderr);
}
