//! The seams: all that a member does to the world goes through these traits.
//!
//! Each has one real implementation here. A simulation puts its own in [`Seams`], and the same
//! member then runs from a seed. Timers are the exception: they are tokio's, which a simulation
//! controls already.
//!
//! This module is public for the project's tests and demo. It may change in any release.

mod clock;
mod disk;
mod host;
mod memory;
mod network;
pub(crate) mod private;
mod scheduler;
mod turn;
mod workers;

use std::sync::Arc;

pub use clock::{Clock, Moment};
pub(crate) use disk::Directory;
pub use disk::{DataDir, Disk, PlainFile};
pub use filbert_client::internal::{Dialer, Socket};
pub(crate) use host::Host;
pub(crate) use memory::memory_available;
pub(crate) use network::sockets_available;
pub use network::{Listener, Network, Tcp};
pub use scheduler::{Job, Scheduler, Worker};
pub(crate) use turn::Turn;
pub(crate) use workers::{Queue, Workers};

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
    /// Randomness.
    pub seed: Option<u64>,
}

impl std::fmt::Debug for Seams {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Seams").finish_non_exhaustive()
    }
}
