//! The `filbert` binary, tested as its users run it.

mod backup;
mod bench;
mod commands;
mod config;
mod conflicts;
mod copies;
mod demo;
mod dev;
mod documents;
mod failover;
mod formats;
mod heal;
mod history;
mod http;
mod http_api;
mod import;
mod leaving;
mod load;
mod locks;
mod logins;
mod mistakes;
mod persistence;
mod remotes;
mod repair;
mod roles;
mod sample;
mod serve;
mod structures;
mod tls;
mod verify;
mod writers;

use filbert_tests::process::{Lab, PASSWORD, login, raw, ready, started, users, with_client, with_options};

fn lab() -> Lab {
    Lab::shared(env!("CARGO_BIN_EXE_filbert-node"))
}

/// What `catalog export` prints for these records, given in order.
fn export_of(records: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> String {
    records
        .into_iter()
        .map(|(id, json)| format!("{{\"id\":\"{}\",\"record\":{}}}\n", id.as_ref(), json.as_ref()))
        .collect()
}

/// The arguments of a command line that has no quotes.
fn words(line: &str) -> Vec<&str> {
    line.split(' ').collect()
}

/// Compares long texts, and shows only the first line that differs.
#[track_caller]
fn assert_same_lines(found: &str, expected: &str) {
    found.lines().zip(expected.lines()).for_each(|(found, expected)| assert_eq!(found, expected));
    assert_eq!(found.lines().count(), expected.lines().count());
}
