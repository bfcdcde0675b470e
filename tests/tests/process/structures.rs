//! The commands for each structure, and for the cluster's layout.

use std::{io::Write, process::Stdio};

use filbert_tests::process::{Cluster, Member, wait_until};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::{Value, json};

use crate::{lab, words};

#[test]
fn each_structure_is_written_and_read() {
    let member = Member::alone(&lab());
    let script = [
        (r#"map put people ada {"age":36} --type json"#, ""),
        (r#"map put people 7 {"age":9} --type json --key-type i32 --ttl 1h"#, ""),
        ("map index people age --sorted", ""),
        ("map query people age>30", "KEY  VALUE\nada  {\"age\":36}\n"),
        ("map query people age>1 --count", "2\n"),
        ("map query people age<30 --json", "[{\"key\":7,\"value\":{\"age\":9}}]\n"),
        ("map rm people 7 --key-type i32 --json", "{\"removed\":true}\n"),
        ("map ls people", "ada = {\"age\":36}\n"),
        ("multimap put tags a x", ""),
        ("multimap get tags a", "x\n"),
        ("set add seen \x1b[2J", ""),
        ("set contains seen b", "false\n"),
        ("set list seen", "\\u{1b}[2J\n"),
        ("list push steps one", ""),
        ("list push steps two", ""),
        ("list remove steps 0", "one\n"),
        ("list get steps", "two\n"),
        ("queue capacity jobs 1", ""),
        ("queue put jobs shell", ""),
        ("queue peek jobs", "shell\n"),
        ("ringbuffer add log first", "0\n"),
        ("ringbuffer follow log --count 1 --json", "\"first\"\n"),
        ("counter add hits -2", "-2\n"),
        ("atomic-long add n 5", "5\n"),
        ("atomic-reference set r v", ""),
        ("atomic-reference get r", "v\n"),
        ("semaphore init s 3", ""),
        ("semaphore available s", "3\n"),
        ("latch set l 1", ""),
        ("latch count-down l", ""),
        ("latch wait l 1s", ""),
        ("catalog put c a 1", "local\n"),
        ("catalog list --json", "[\"c\"]\n"),
        ("structure destroy multimap tags --force", ""),
        ("list clear steps --force", ""),
        ("list size steps", "0\n"),
    ];
    for (line, expected) in script {
        assert_eq!(member.run(&words(line)).success(), expected, "{line}");
    }
    member.run(&words("queue put jobs more")).with_code(7).fails_with("queue `jobs` is full");
    member.run(&words("queue take jobs")).success();
    member.run(&words("queue take jobs --wait 10ms")).with_code(3).fails_with("queue `jobs` is empty");
    member.run(&words("structure destroy multimap tags --force")).with_code(3).fails_with("no multimap `tags`");
    member.run(&words("map put m k x --type i64")).fails_with("`x` is no i64");
    member.run(&words("map put m k")).with_code(2).fails_with("give a <VALUE>");
    let listed = || member.run(&words("structure list --json")).json::<Vec<Value>>();
    let listed =
        wait_until("the catalog", listed, |all| all.contains(&json!({ "kind": "catalog", "name": "c", "size": 1 })));
    assert!(listed.contains(&json!({ "kind": "map", "name": "people", "size": 1 })), "{listed:?}");
}

#[test]
fn changes_and_messages_are_followed() {
    let member = Member::alone(&lab());
    let cases: [(&str, &[&str], &str); 6] = [
        (
            "map watch m --count 3",
            &["map put m k 1", "map put m k 2", "map rm m k"],
            "added k 1\nupdated k 2 (was 1)\nremoved k (was 2)\n",
        ),
        (
            "map watch m --where this=b --count 1 --json",
            &["map put m 1 a", "map put m 2 b"],
            "{\"event\":\"added\",\"key\":\"2\",\"value\":\"b\"}\n",
        ),
        ("set watch s --count 1", &["set add s x"], "added x\n"),
        ("catalog watch c --count 2", &["catalog put c a 1", "catalog rm c a"], "put a 1\nremoved a\n"),
        ("topic subscribe t --count 1", &["topic publish t hello"], "hello\n"),
        ("topic subscribe t --reliable --count 1", &["topic publish t kept --reliable"], "kept\n"),
    ];
    for (follow, changes, expected) in cases {
        let mut follower = member.spawn(&words(follow));
        follower.wait_for_log("following");
        changes.iter().for_each(|line| drop(member.run(&words(line)).success()));
        assert_eq!(follower.finish().success(), expected);
    }
}

#[test]
fn what_cannot_be_undone_is_asked_about() {
    let lab = lab();
    let (member, backup) = (Member::alone(&lab), lab.path("backup"));
    member.run(&words("map put m k v")).success();
    member.run(&words("catalog put c k 1")).success();
    member.run(&["backup", &backup]).success();
    let lines = [
        "map clear m",
        "structure destroy map m",
        "catalog purge c",
        "cluster recover",
        "cluster accept-loss",
        "member remove 00000000000000aa",
    ];
    for args in lines.into_iter().map(words).chain([vec!["restore", &backup]]) {
        member.run(&args).with_code(7).fails_with("pass --force to go ahead");
    }
    for (answer, code, left) in [("\n", 7, "1\n"), ("y\n", 0, "0\n")] {
        let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY;
        let terminal = rustix::fs::open(ptsname(&keyboard, []).unwrap(), flags, rustix::fs::Mode::empty()).unwrap();
        let mut asking =
            lab.spawn_with(&["map", "clear", "m", "--connect", &member.address()], |it| _ = it.stdin(terminal));
        asking.wait_for_log("This would empty map `m`, which has 1 item. Go ahead? [y/N]");
        let mut keyboard = std::fs::File::from(keyboard);
        keyboard.write_all(answer.as_bytes()).unwrap();
        assert_eq!(asking.finish().status.code(), Some(code));
        assert_eq!(member.run(&words("map size m")).success(), left);
    }
}

#[test]
fn a_value_can_be_piped_and_flags_can_be_in_the_environment() {
    let lab = lab();
    let member = Member::alone(&lab);
    let environment =
        [("FILBERT_CONNECT", member.address()), ("FILBERT_JSON", "1".into()), ("FILBERT_TIMEOUT", "9s".into())];
    let mut put = lab.spawn_with(&words("map put m k"), |it| _ = it.envs(environment).stdin(Stdio::piped()));
    put.feed(b"two\nlines\n");
    assert_eq!(put.finish().success(), "{\"stored\":true}\n");
    assert_eq!(member.run(&words("map get m k")).success(), "two\nlines\n");
    for shell in ["bash", "zsh", "fish"] {
        assert!(lab.run(&["completions", shell]).success().contains("can-stop"));
    }
}

#[test]
fn a_member_can_stop_only_while_the_others_could_do_without_it() {
    let mut cluster = Cluster::start(&lab(), 3);
    let first = &cluster.members[0];
    first.run(&words("catalog put c a 1")).success();
    assert!(first.run(&words("member can-stop --wait 50s")).success().starts_with("yes"));
    let keepers: Vec<Value> = first.run(&words("catalog keepers c --json")).json();
    assert!(keepers.len() == 3 && keepers.iter().all(|keeper| keeper["status"]["records"] == 1), "{keepers:?}");
    first.run(&words("map put m ada 3")).success();
    let of_key = || first.run(&words("partition of ada --json")).json::<Value>();
    let of_key = wait_until("its load", of_key, |it| it["load"]["memory"].as_u64() > Some(0));
    let held: Vec<Value> =
        first.run(&["partition", "list", "--json", "--member", of_key["backups"][0].as_str().unwrap()]).json();
    assert!(held.len() < 200 && held.iter().any(|it| it["partition"] == of_key["partition"]));

    cluster.members[2].kill();
    cluster.wait_safe();
    cluster.members[0].run(&words("member can-stop")).with_code(7).fails_with("only 1 of 3 voters would be left");
    assert!(cluster.members[0].run(&words("catalog keepers c")).success().contains("absent"));
}
