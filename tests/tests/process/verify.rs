//! Damage to a real file.

use std::fs;

use filbert_tests::process::{Cluster, Member};

use crate::lab;

fn rot(member: &Member, text: &str) {
    let path = format!("{}/catalogs.redb", member.data_dir);
    let mut bytes = fs::read(&path).unwrap();
    let places = Vec::from_iter((0..bytes.len()).filter(|&place| bytes[place..].starts_with(text.as_bytes())));
    assert!(!places.is_empty());
    places.into_iter().for_each(|place| bytes[place] ^= 1);
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_rotted_record_is_found_at_the_start_and_verify_fails_unless_another_member_has_healed_it() {
    let mut cluster = Cluster::start(&lab(), 2);
    cluster.members[0].run(&["catalog", "put", "c", "sound", "1"]).success();
    cluster.members[0].run(&["catalog", "put", "c", "rots", "a fragile record"]).success();
    assert_eq!(cluster.members[1].run(&["catalog", "verify", "c"]).success(), "checked 2 records; none is damaged\n");
    cluster.members[1].terminate().success();
    rot(&cluster.members[1], "a fragile record");
    cluster.start_missing();
    cluster.members[1].process().wait_for_log("a record is damaged on disk");
    cluster.wait_converged("c");
    assert_eq!(cluster.members[1].run(&["catalog", "verify", "c"]).success(), "checked 2 records; none is damaged\n");

    cluster.members[0].terminate().success();
    let last = &mut cluster.members[1];
    assert_eq!(last.run(&["catalog", "get", "c", "rots"]).success(), "a fragile record");
    last.kill();
    rot(last, "a fragile record");
    last.start();
    let failed = last.run(&["catalog", "verify", "c"]);
    assert!(!failed.status.success() && failed.stderr.starts_with("error: 1 record not healed"), "{failed:?}");
    assert_eq!(last.catalog_status("c").damaged, 1);
}
