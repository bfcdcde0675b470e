//! Conflicts, own versions and purges, from the command line.

use filbert_tests::process::{Cluster, Member, wait_until};
use serde_json::{Value, json};

use crate::{export_of, lab};

#[test]
fn separate_imports_merge_for_nothing_and_separate_edits_can_be_resolved() {
    let lab = lab();
    let mut cluster = Cluster::start(&lab, 2);
    let file = lab.file("all.jsonl", String::from_iter((0..2000).map(|number| format!("{{\"id\":{number}}}\n"))));
    let mut write_apart = |command: &dyn Fn(&Member, usize)| {
        cluster.members.iter_mut().for_each(Member::kill);
        for (index, member) in cluster.members.iter_mut().enumerate() {
            member.start();
            command(member, index);
            member.kill();
        }
        cluster.members.iter_mut().for_each(Member::start);
        wait_until(
            "both to rejoin",
            || cluster.members[0].status(),
            |status| status.connected && status.members.len() == 2,
        );
        cluster.wait_converged("c")
    };
    let statuses = write_apart(&|member, _| drop(member.run(&["catalog", "import", "c", &file]).success()));
    assert!(
        statuses.iter().all(|status| (status.records, status.heal_puts, status.conflicts) == (2000, 0, 0)),
        "{statuses:?}"
    );
    write_apart(&|member, index| {
        drop(member.run(&["catalog", "put", "c", "7", ["\"early\"", "\"late\""][index]]).success())
    });

    let [first, second] = &cluster.members[..] else { unreachable!() };
    let listed: Value = second.run(&["catalog", "conflicts", "c", "--json"]).json();
    assert_eq!(
        (listed.as_array().unwrap().len(), &listed[0]["id"], &listed[0]["record"]),
        (1, &json!("7"), &json!("early"))
    );
    let key = listed[0]["key"].as_str().unwrap();
    let shown = first.run(&["catalog", "conflicts", "c", "7"]).success();
    let lines = Vec::from_iter(shown.lines());
    assert!(lines[0].starts_with("current") && lines[0].ends_with("\"late\"") && lines[1].starts_with(key), "{shown}");
    assert!(shown.ends_with("@@ -1 +1 @@\n-\"late\"\n+\"early\"\n"), "{shown}");
    assert_eq!(
        first.run(&["catalog", "resolve", "c", "--rule", "site:nowhere", "--json"]).json::<Value>(),
        json!({ "resolved": 0, "left": 1, "receipt": null })
    );
    first
        .run(&["catalog", "resolve", "c", "7", "--with", "1", "--if-revision", "0"])
        .with_code(7)
        .fails_with("has changed");
    first.run(&["catalog", "resolve", "c", "7", "--take", "0"]).fails_with("`7` has no conflict with the key `0`");
    assert_eq!(first.run(&["catalog", "resolve", "c", "7", "--take", key]).success(), "resolved 1 conflict (shared)\n");
    assert_eq!(second.run(&["catalog", "get", "c", "7"]).success(), "\"early\"\n");
    assert_eq!(second.run(&["catalog", "conflicts", "c"]).success(), "no conflicts\n");
    second.run(&["catalog", "resolve", "c", "7"]).fails_with("`7` has no conflicts");

    first.run(&["catalog", "remove", "c", "8"]).success();
    assert_eq!(second.run(&["catalog", "purge", "c", "--force"]).success(), "purged 2 tombstones\n");
    assert_eq!(first.catalog_status("c").tombstones, 0);
    cluster.members[1].terminate().success();
    wait_until("it to be absent", || cluster.members[0].status(), |status| status.absent.len() == 1);
    cluster.members[0].run(&["catalog", "purge", "c", "--force"]).fails_with("is absent and may lack a tombstone");
}

#[test]
fn the_highest_version_wins_whatever_the_order_of_the_imports() {
    let lab = lab();
    let member = Member::alone(&lab);
    let import = |lines: &[&str]| {
        member.run(&["catalog", "import", "c", &lab.file("in.jsonl", lines.join("\n")), "--version-field", "at"])
    };
    let (new, old) =
        (r#"{"id":"a","at":"2026-03-01T12:00:00+01:00"}"#, r#"{"id":"a","at":"2026-03-01T12:30:00+02:00"}"#);
    let other = r#"{"id":"b","at":"2020-01-01"}"#;
    assert_eq!(import(&[new]).success(), "imported 1 record (local)\n");
    assert_eq!(
        import(&[old, other]).success(),
        "imported 1 record (local); left out 1 record that the catalog has gone past\n"
    );
    import(&[other, r#"{"id":"c","at":"soon"}"#]).fails_with("line 2: `at` is not a version");
    import(&[r#"{"id":"c"}"#]).fails_with("line 1: no `at` field");
    assert_eq!(member.run(&["catalog", "export", "c"]).success(), export_of([("a", new), ("b", other)]));
}

#[test]
fn a_version_can_be_taken_back_and_an_unchanged_import_is_counted() {
    let lab = lab();
    let member = Member::alone(&lab);
    let import = |line: &str, flags: &[&str]| {
        member.run(&[&["catalog", "import", "c", &lab.file("in.jsonl", line)], flags].concat()).success()
    };
    import(r#"{"id":"a","serial":9000}"#, &["--version-field", "serial"]);
    member.run(&["catalog", "reset-version", "c", "a"]).success();
    member.run(&["catalog", "reset-version", "c", "a"]).with_code(3).fails_with("no id `a` with a version of its own");
    let corrected = r#"{"id":"a","serial":9}"#;
    assert_eq!(import(corrected, &["--version-field", "serial"]), "imported 1 record (local)\n");
    assert_eq!(import(corrected, &[]), "imported 1 record (local); 1 unchanged\n");
}

#[test]
fn a_misspelt_catalog_is_an_error_and_is_not_made() {
    let member = Member::alone(&lab());
    member.run(&["catalog", "put", "datasets", "a", "1"]).success();
    for command in ["get datsets a", "remove datsets a", "export datsets", "status datsets", "verify datsets"] {
        let outcome = member.run(&crate::words(&format!("catalog {command}")));
        outcome.with_code(3).fails_with("there is no catalog `datsets`; the nearest is `datasets`");
    }
    assert_eq!(member.run(&["catalog", "list", "--json"]).json::<Value>(), json!(["datasets"]));
}
