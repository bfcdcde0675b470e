//! What only a member needs: to listen, to keep files, to tell the time and to run tasks.

#![allow(missing_docs, reason = "what is public here is so only for the member's other crates")]

mod clock;
pub mod database;
mod disk;
mod host;
mod memory;
mod network;
pub mod private;
mod roaming;
mod scheduler;
mod time_slice;
mod workers;

use std::sync::Arc;

pub use clock::Clock;
pub use disk::{DataDir, Directory, Disk, PlainFile};
pub use host::Host;
pub use memory::{memory_available, memory_resident};
pub use network::{Listener, Network, sockets_available};
pub use scheduler::{Job, Scheduler, Worker};
pub use time_slice::TimeSlice;
pub use workers::{Queue, Workers};

/// Replacements for the real world. `None` is the real thing.
#[derive(Clone, Default)]
pub struct Seams {
    /// Connections.
    pub network: Option<Arc<dyn Network>>,
    /// Files, in place of the data directory.
    pub disk: Option<Arc<dyn DataDir>>,
    /// Time.
    pub clock: Option<Arc<dyn Clock>>,
    /// Tasks and threads.
    pub scheduler: Option<Arc<dyn Scheduler>>,
    /// The tasks of the control plane, if they are to run apart from the rest.
    pub control_scheduler: Option<Arc<dyn Scheduler>>,
    /// Randomness.
    pub seed: Option<u64>,
}

impl std::fmt::Debug for Seams {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Seams").finish_non_exhaustive()
    }
}
