//! The promises, kept by real processes that are killed, stopped, split, replaced and flooded.
//!
//! Each test needs the machine to itself, so `cargo test --workspace` leaves them out. Add `--test faults`.

mod abuse;
mod discovery;
mod doors;
mod load;
mod locks;
mod memory;
mod once;
mod outages;
mod power;
mod restarts;
mod rolling;
mod scribes;
mod stock;

use std::thread;

use filbert::{Client, Options};
use filbert_tests::process::{DEADLINE, Lab, raw, ready, started, with_client, with_options};
use tokio::runtime::{self, Runtime};

fn lab() -> Lab {
    Lab::exclusive(env!("CARGO_BIN_EXE_filbert-node"))
}

/// Runs a story once for each case, all at the same time, since the stories mostly wait for leases.
fn side_by_side<C: std::fmt::Debug + Send>(cases: impl IntoIterator<Item = C>, story: impl Fn(&Lab, C) + Sync) {
    let (lab, story) = (&lab(), &story);
    thread::scope(|scope| {
        for case in cases {
            thread::Builder::new().name(format!("{case:?}")).spawn_scoped(scope, move || story(lab, case)).unwrap();
        }
    });
}

/// For the clients of one story.
fn runtime() -> Runtime {
    runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap()
}

/// Fails a test that would otherwise wait for ever.
#[track_caller]
fn in_time<T>(runtime: &Runtime, what: &str, future: impl IntoFuture<Output = T>) -> T {
    let finished = runtime.block_on(async { tokio::time::timeout(DEADLINE, future).await });
    finished.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// A client that talks to this address and to no other, whatever becomes of it.
fn pinned(runtime: &Runtime, address: &str) -> Client {
    runtime.block_on(Options::new().route_to_owners(false).connect(address)).unwrap()
}
