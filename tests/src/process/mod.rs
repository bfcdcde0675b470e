//! Runs the real binary in real processes, on loopback.
//!
//! A test makes one [`Lab`], and from it [`Member`]s, a [`Cluster`] or single [`Process`]es. Dropping
//! any of them kills its processes, and a test that fails prints their logs. Nothing here sleeps
//! in hope: [`wait_for`] waits on a condition, and fails at a deadline.

mod authority;
mod child;
mod cluster;
mod federation;
mod lab;
mod member;
mod port;
mod postgres;
pub mod raw;
mod shortcuts;
mod storm;

use std::{
    fmt::Debug,
    thread::sleep,
    time::{Duration, Instant},
};

pub use authority::Authority;
pub use child::{Outcome, Process};
pub use cluster::Cluster;
pub use federation::{Federation, split_and_heal_tables};
pub use lab::Lab;
pub use member::Member;
pub use port::Port;
pub use postgres::Postgres;
pub use shortcuts::{PASSWORD, login, ready, started, users, with_client, with_options};
pub use storm::{storm, storm_on_transactions};

/// Only a hang should reach this, even in a debug build on a busy machine.
pub const DEADLINE: Duration = Duration::from_secs(60);
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// Lets this process have as many sockets as the system allows.
pub fn allow_many_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum.or(Some(1 << 16)), maximum }).unwrap();
}

/// The first success of `attempt`.
///
/// # Panics
/// At the [`DEADLINE`], with the last failure.
#[track_caller]
pub fn wait_for<T, E: Debug>(what: &str, mut attempt: impl FnMut() -> Result<T, E>) -> T {
    let began = Instant::now();
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(last) => assert!(began.elapsed() < DEADLINE, "gave up waiting for {what}: {last:?}"),
        }
        sleep(LOOK_EVERY);
    }
}

/// The first value that `look` sees and `wanted` accepts.
#[track_caller]
pub fn wait_until<T: Debug>(what: &str, mut look: impl FnMut() -> T, wanted: impl Fn(&T) -> bool) -> T {
    wait_for(what, || match look() {
        seen if wanted(&seen) => Ok(seen),
        seen => Err(seen),
    })
}
