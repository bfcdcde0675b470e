//! `filbert catalog import`, from files and pipes.

use std::{collections::BTreeMap, process::Stdio};

use filbert_tests::process::{Lab, Member, Outcome};
use serde_json::{Value, json};

use crate::{assert_same_lines, export_of, lab};

fn import_from_pipe(lab: &Lab, member: &Member, input: &str) -> Outcome {
    let args = ["catalog", "import", "c", "-", "--connect", &member.address()];
    let mut process = lab.spawn_with(&args, |command| _ = command.stdin(Stdio::piped()));
    process.feed(input.as_bytes());
    process.finish()
}

#[test]
fn records_are_stored_as_they_were_written() {
    let lab = lab();
    let member = Member::alone(&lab);
    let (text, number) = (r#"{"z": 1.10, "sku": "é", "a": 1e999}"#, r#"{"sku":12345678901234567890123}"#);
    let file = lab.file("windows.jsonl", format!("\u{feff}{text}\r\n\r\n{number}"));
    let printed: Value = member.run(&["catalog", "import", "c", &file, "--id-field", "sku", "--json"]).json();
    assert_eq!(printed, json!({ "imported": 2, "outdated": 0, "receipt": "local" }));
    let expected = export_of([("12345678901234567890123", number), ("é", text)]);
    assert_eq!(member.run(&["catalog", "export", "c"]).success(), expected);
}

#[test]
fn the_last_of_duplicate_ids_wins_within_and_across_batches() {
    let lab = lab();
    let member = Member::alone(&lab);
    let ids = (0..9000).map(|line| if line % 3 == 0 { line % 700 } else { line });
    let records = Vec::from_iter(ids.zip(0..).map(|(id, n)| (id.to_string(), format!(r#"{{"id":{id},"line":{n}}}"#))));
    let input: String = records.iter().map(|(_, record)| format!("{record}\n")).collect();
    assert_eq!(import_from_pipe(&lab, &member, &input).success(), "imported 9,000 records (local)\n");
    let last_of_each = records.into_iter().fold(BTreeMap::new(), |mut last, (id, record)| {
        last.insert(id, record);
        last
    });
    assert_same_lines(&member.run(&["catalog", "export", "c"]).success(), &export_of(last_of_each));
}

#[test]
fn a_malformed_line_is_named_and_so_is_what_was_stored() {
    let lab = lab();
    let member = Member::alone(&lab);
    let good: String = (0..2500).map(|id| format!("{{\"id\":{id}}}\n")).collect();
    let input = format!("{good}\n{{\"id\": oops}}\n{{\"id\":\"after\"}}\n");
    let fault = "line 2502: not JSON: expected value at column 8";

    let import = |file: &str| member.run(&["catalog", "import", "c", file]);
    import(&lab.file("bad.jsonl", &input)).fails_with(&format!("bad.jsonl, {fault}; nothing was stored"));
    import(&lab.path("absent.jsonl")).fails_with("absent.jsonl: No such file");
    assert_eq!(member.catalog_status("c").records, 0);

    let piped = import_from_pipe(&lab, &member, &input);
    piped.fails_with(&format!("standard input, {fault}; stored only the 2,500 records before it"));
    assert_eq!(member.catalog_status("c").records, 2500);
}
