//! The `filbert` binary, tested as its users run it.

mod backup;
mod bench;
mod commands;
mod config;
mod conflicts;
mod demo;
mod failover;
mod formats;
mod heal;
mod import;
mod mistakes;
mod repair;
mod sample;
mod serve;
mod verify;
mod writers;

use filbert_tests::process::Lab;

fn lab() -> Lab {
    Lab::new(env!("CARGO_BIN_EXE_filbert-node"))
}

/// Does something through the SDK, at this address.
fn with_client<T>(address: &str, errand: impl AsyncFnOnce(filbert::Client) -> filbert::Result<T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { errand(filbert::connect(address).await?).await }).unwrap()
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
