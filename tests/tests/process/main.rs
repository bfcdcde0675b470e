//! The `filbert` binary, tested as its users run it.

mod abuse;
mod backup;
mod bench;
mod commands;
mod config;
mod conflicts;
mod copies;
mod demo;
mod dev;
mod failover;
mod formats;
mod heal;
mod http;
mod import;
mod leaving;
mod load;
mod locks;
mod logins;
mod memory;
mod mistakes;
mod persistence;
mod raw;
mod repair;
mod roles;
mod sample;
mod serve;
mod structures;
mod tls;
mod verify;
mod writers;

use filbert_tests::process::{Lab, Member};

fn lab() -> Lab {
    Lab::new(env!("CARGO_BIN_EXE_filbert-node"))
}

/// Does something through the SDK, at this address.
fn with_client<T>(address: &str, errand: impl AsyncFnOnce(filbert::Client) -> filbert::Result<T>) -> T {
    with_options(filbert::Options::new(), address, errand).unwrap()
}

fn with_options<T>(
    options: filbert::Options,
    address: &str,
    errand: impl AsyncFnOnce(filbert::Client) -> filbert::Result<T>,
) -> filbert::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { errand(options.connect(address).await?).await })
}

/// A member that has started with these flags, and may not have joined.
fn started(lab: &Lab, flags: &[&str]) -> Member {
    let mut member = Member::new(lab);
    member.flags = flags.iter().copied().map(String::from).collect();
    member.start();
    member
}

/// The same for a cluster of one, once it is ready.
fn ready(lab: &Lab, flags: &[&str]) -> Member {
    let mut member = started(lab, flags);
    member.wait_ready();
    member
}

const PASSWORD: &str = "correct horse";

/// The entries of these users, all with the one password.
fn users(lab: &Lab, users: &[(&str, &[&str])]) -> String {
    let password = lab.file("password", format!("{PASSWORD}\n"));
    let entry = |(name, roles): &(&str, &[&str])| {
        let args = ["user", name, "--password-file", &password].into_iter();
        lab.run(&Vec::from_iter(args.chain(roles.iter().flat_map(|role| ["--role", role])))).success()
    };
    users.iter().map(entry).collect()
}

fn login(user: &str) -> filbert::Options {
    filbert::Options::new().login(user, PASSWORD)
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
