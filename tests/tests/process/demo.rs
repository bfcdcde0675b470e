//! `filbert demo`, on less data than it uses by default.

use filbert_tests::process::Lab;
use serde_json::Value;

use crate::lab;

fn leftovers(lab: &Lab) -> usize {
    lab.temporary_directory().read_dir().unwrap().count()
}

#[test]
fn generated_records_heal_with_no_more_puts_than_ids() {
    let lab = lab();
    let summary: Value = lab.run(&["demo", "--records", "3000", "--json"]).json();
    let number = |key: &str| summary[key].as_u64().unwrap();
    assert_eq!(summary["identical"], true);
    assert_eq!([number("missing_ids"), number("records"), number("rebroadcast_puts")], [1000, 3198, 3198]);
    // What member 3 wrote alone is in no cache, so at least that must be put.
    assert!((490..=1000).contains(&number("heal_puts")), "{summary}");
    assert!(number("heal_bytes") > 400 * 1000, "{summary}");
    assert_eq!(leftovers(&lab), 0);
}

#[test]
fn a_small_input_file_is_enough() {
    let lab = lab();
    let input: String = (0..41).map(|line| format!("{{\"line\":{line},\"name\":\"nut-{}\"}}\n", line % 40)).collect();
    let printed = lab.run(&["demo", "--input", &lab.file("nuts.jsonl", input), "--id-field", "name"]).success();
    for expected in ["Loaded 40 records", "converged", "the same 42 records in each", "ids missing or stale  20"] {
        assert!(printed.contains(expected), "`{expected}` is not in:\n{printed}");
    }
}

#[test]
fn a_malformed_input_is_named_before_anything_starts() {
    let lab = lab();
    lab.run(&["demo", "--input", &lab.file("bad.jsonl", "{\"id\":1}\n{}\n")]).fails_with("line 2: no `id` field");
}

#[test]
fn ctrl_c_leaves_no_files() {
    let lab = lab();
    let mut demo = lab.spawn(&["demo"]);
    demo.wait_for_line("Starting six members");
    assert_eq!(leftovers(&lab), 1);
    demo.interrupt();
    let outcome = demo.finish();
    assert_eq!((outcome.status.code(), &*outcome.stderr), (Some(1), "error: stopped by SIGINT\n"));
    assert_eq!(leftovers(&lab), 0);
}
