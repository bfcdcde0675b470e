//! The `filbert` binary, tested as its users run it.

mod bench;
mod commands;
mod conflicts;
mod demo;
mod failover;
mod heal;
mod import;
mod mistakes;
mod repair;
mod serve;
mod verify;
mod writers;

use filbert_tests::process::Lab;

fn lab() -> Lab {
    Lab::new(env!("CARGO_BIN_EXE_filbert-node"))
}

/// What `catalog export` prints for these records, given in order.
fn export_of(records: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> String {
    records
        .into_iter()
        .map(|(id, json)| format!("{{\"id\":\"{}\",\"record\":{}}}\n", id.as_ref(), json.as_ref()))
        .collect()
}

/// Compares long texts, and shows only the first line that differs.
#[track_caller]
fn assert_same_lines(found: &str, expected: &str) {
    found.lines().zip(expected.lines()).for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(found.lines().count(), expected.lines().count());
}
