//! Cloned directories, damaged files, and a first member that has forgotten its cluster.

use std::{fs, path::Path};

use filbert_tests::process::{Cluster, Member, wait_until};

use crate::lab;

fn replace_in(path: &Path, old: &str, new: &str) {
    let mut bytes = fs::read(path).unwrap();
    let places = Vec::from_iter((0..bytes.len()).filter(|&place| bytes[place..].starts_with(old.as_bytes())));
    assert!(!places.is_empty());
    places.into_iter().for_each(|place| bytes[place..][..new.len()].copy_from_slice(new.as_bytes()));
    fs::write(path, bytes).unwrap();
}

#[test]
fn a_clone_of_a_live_member_gets_a_new_id_and_both_can_restart() {
    let lab = lab();
    let mut cluster = Cluster::start_with(&lab, 3, &["journal.slack=64KiB"]);
    cluster.members[0].run(&["map", "put", "m", "key", "kept"]).success();
    let (original, mut clone) = (&mut cluster.members[2], Member::new(&lab));
    let id = original.status().member;
    fs::create_dir_all(&clone.data_dir).unwrap();
    original.process().pause();
    for file in fs::read_dir(&original.data_dir).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), Path::new(&clone.data_dir).join(file.file_name())).unwrap();
    }
    original.process().resume();
    clone.flags = original.flags.clone();
    cluster.members.push(clone);
    cluster.start_missing();
    for restarting in [3, 2] {
        cluster.members[restarting].kill();
        cluster.start_missing();
    }
    assert_eq!(cluster.members[2].status().member, id);
    assert_ne!(cluster.members[3].status().member, id);
    assert_eq!(cluster.members[3].run(&["map", "get", "m", "key"]).success(), "kept\n");
}

#[test]
fn a_wiped_first_member_is_found_even_by_one_that_never_had_it_on_its_list() {
    let lab = lab();
    let mut cluster = Cluster { members: vec![Member::alone(&lab), Member::new(&lab), Member::new(&lab)] };
    for joiner in 1..3 {
        cluster.members[joiner].flags = vec!["--join".into(), cluster.members[joiner - 1].address()];
    }
    cluster.start_missing();
    cluster.members[0].run(&["map", "put", "m", "key", "kept"]).success();
    for leaving in [1, 0] {
        cluster.members[leaving].terminate().success();
    }
    let first = &mut cluster.members[0];
    fs::remove_dir_all(&first.data_dir).unwrap();
    first.start();
    first.wait_ready();
    assert_eq!(first.run(&["map", "get", "m", "key"]).success(), "kept\n");
}

#[test]
fn a_damaged_shortened_or_missing_file_is_refused_by_name() {
    let lab = lab();
    let mut member = Member::alone(&lab);
    member.run(&["config", "set", "structure.orders*.max-entries", "1000"]).success();
    member.run(&["catalog", "put", "c", "id", "1"]).success();
    member.kill();
    let serve = || lab.run(&["serve", "--listen", &member.address(), "--data-dir", &member.data_dir]);
    let [control, catalogs] = ["control.redb", "catalogs.redb"].map(|name| Path::new(&member.data_dir).join(name));
    for path in [&control, &catalogs] {
        let sound = fs::read(path).unwrap();
        for length in [0, 6000] {
            fs::write(path, &sound[..length]).unwrap();
            serve().fails_with(&format!("{}: it is damaged", path.file_name().unwrap().display()));
        }
        fs::write(path, sound).unwrap();
    }
    fs::remove_file(&catalogs).unwrap();
    serve().fails_with("catalogs.redb is missing");
    replace_in(&control, "orders*", "ordess*");
    serve().fails_with("control.redb: it is damaged");
}

#[test]
fn a_damaged_id_is_found_at_the_start_and_healed() {
    let mut cluster = Cluster::start(&lab(), 2);
    cluster.members[0].run(&["catalog", "put", "c", "fragile-id", "1"]).success();
    cluster.wait_converged("c");
    cluster.members[1].terminate().success();
    replace_in(&Path::new(&cluster.members[1].data_dir).join("catalogs.redb"), "fragile-id", "fragile-it");
    cluster.start_missing();
    let member = &cluster.members[1];
    let export = || member.run(&["catalog", "export", "c"]).stdout;
    wait_until("the id to be healed", export, |lines| lines.contains("fragile-id"));
    for member in &cluster.members {
        assert!(!member.run(&["catalog", "export", "c"]).success().contains("fragile-it"));
    }
}
