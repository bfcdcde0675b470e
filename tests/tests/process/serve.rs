//! How `filbert serve` starts and stops.

use std::time::{Duration, Instant};

use filbert::Status;
use filbert_tests::process::{Cluster, Member, Port};

use crate::lab;

#[test]
fn a_lone_member_exits_within_seconds_and_returns_as_itself() {
    let mut member = Member::alone(&lab());
    let before = member.status();
    member.run(&["catalog", "put", "c", "a", "1"]).success();

    let began = Instant::now();
    let outcome = member.terminate();
    assert!(began.elapsed() < Duration::from_secs(5), "it took {:?}", began.elapsed());
    assert!(outcome.stderr.contains("no other member can take over"), "{outcome:#?}");
    let ready = format!("ready {} member {}", member.address(), before.member);
    assert_eq!(outcome.success(), format!("{ready}\n"));

    member.start();
    assert_eq!(member.wait_ready(), ready);
    assert_eq!(member.status().cluster_id, before.cluster_id);
    assert_eq!(member.run(&["catalog", "get", "c", "a"]).success(), "1\n");
}

#[test]
fn a_member_that_has_not_joined_keeps_catalogs_and_stops_on_ctrl_c() {
    let (mut member, nobody) = (Member::new(&lab()), Port::reserve());
    member.flags = vec!["--join".into(), nobody.address()];
    member.start();
    assert_eq!(member.run(&["catalog", "put", "c", "a", "1"]).success(), "local\n");
    assert!(!member.status().connected);
    member.process().interrupt();
    assert_eq!(member.finish().success(), "");
}

#[test]
fn a_second_signal_cuts_the_hand_over_short() {
    let mut cluster = Cluster::start(&lab(), 3);
    let [leaver, heirs @ ..] = &mut cluster.members[..] else { unreachable!() };
    heirs.iter_mut().for_each(|heir| heir.process().pause());
    leaver.process().terminate();
    leaver.process().wait_for_log("leaving on SIGTERM");
    let outcome = leaver.terminate();
    assert_eq!(outcome.status.code(), Some(1));
    assert!(outcome.stderr.contains("error: stopped by SIGTERM before the hand-over was done\n"), "{outcome:#?}");
}

#[test]
fn flags_override_the_config_file() {
    let (lab, port) = (lab(), Port::reserve());
    let address = port.address();
    let settings = "cluster-name = 'orchard'\nzone = 'north'\n[session]\nlease = '3s'";
    let file = lab.file("filbert.toml", format!("listen = '{address}'\n{settings}"));
    for (flags, name, zone) in
        [(&[][..], "orchard", "north"), (&["--cluster-name", "grove", "--set", "zone=south"], "grove", "south")]
    {
        let mut process = lab.spawn(&[&["serve", "--config", &file], flags].concat());
        process.wait_for_line(&format!("ready {address} "));
        let status: Status = lab.run(&["status", "--json", "--connect", &address, "--cluster-name", name]).json();
        assert_eq!((status.members[0].zone.as_deref(), status.members[0].durable), (Some(zone), false));
    }
}
