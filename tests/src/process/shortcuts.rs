//! The first lines of most tests.

use super::{Lab, Member};

/// Does something through the SDK, at this address.
pub fn with_client<T>(address: &str, calls: impl AsyncFnOnce(filbert::Client) -> filbert::Result<T>) -> T {
    with_options(filbert::Options::new(), address, calls).unwrap()
}

/// The same with options, and with any error returned.
pub fn with_options<T>(
    options: filbert::Options,
    address: &str,
    calls: impl AsyncFnOnce(filbert::Client) -> filbert::Result<T>,
) -> filbert::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { calls(options.connect(address).await?).await })
}

/// A member that has started with these flags, and may not have joined.
pub fn started(lab: &Lab, flags: &[&str]) -> Member {
    let mut member = Member::new(lab);
    member.flags = flags.iter().copied().map(String::from).collect();
    member.start();
    member
}

/// The same for a cluster of one, once it is ready.
pub fn ready(lab: &Lab, flags: &[&str]) -> Member {
    let mut member = started(lab, flags);
    member.wait_ready();
    member
}

/// Of every user in the tests.
pub const PASSWORD: &str = "correct horse";

/// A users file for these names and roles, all with the one [`PASSWORD`].
pub fn users(lab: &Lab, users: &[(&str, &[&str])]) -> String {
    let password = lab.file("password", format!("{PASSWORD}\n"));
    let entry = |(name, roles): &(&str, &[&str])| {
        let args = ["user", name, "--password-file", &password].into_iter();
        lab.run(&Vec::from_iter(args.chain(roles.iter().flat_map(|role| ["--role", role])))).success()
    };
    users.iter().map(entry).collect()
}

/// The options of a client that logs in as one of the [`users`].
pub fn login(user: &str) -> filbert::Options {
    filbert::Options::new().login(user, PASSWORD)
}
