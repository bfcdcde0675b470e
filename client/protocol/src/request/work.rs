//! Operations that run the user's own code, and the steps by which a member applies what that code decides.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Access, Description, Family, Payload, Route};
use crate::{Data, Thread, Ttl};

/// An operation on a map that needs a worker.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum WorkOp {
    /// Runs an entry processor on one key, and answers its result.
    Process { processor: Data, key: Data, by: Thread },
    /// Runs it on each key, locked or not, and answers the results that are not null.
    ProcessKeys { processor: Data, keys: Vec<Data> },
    /// The same for each entry that the filter admits.
    ProcessAll { processor: Data, filter: Option<Data> },
    /// Loads these keys from the map's store: all of them if it `replaces`, and else those without a value.
    Load { keys: Vec<Data>, replaces: bool },
    /// The same for every key that the store lists.
    LoadAll { replaces: bool },
    /// Gives the store all the writes that are waiting for it.
    Flush,
}

/// An operation on an executor, whose tasks run on workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ExecutorOp {
    /// Runs a task at most once, and answers its result.
    Submit { id: Uuid, task: Data },
    /// Ends the wait for a task that was submitted to this member, and answers whether it was unfinished.
    Cancel { id: Uuid, interrupts: bool },
    /// Makes the executor refuse new tasks.
    Shutdown,
    /// Answers whether it does.
    IsShutdown,
}

/// A step of a member's own in running a job on a key. No client message carries it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ParkOp {
    /// Holds up other writes to the key for at most `lease`, and answers its entry as [`Parked`].
    Park { key: Data, job: u64, lease: Duration, locking: Locking },
    /// Frees the key. Makes the edit if the key was still parked for this job and has the expected value, and answers
    /// whether it did. With a `delay`, the same write puts the edit in the map's backlog. If the edit `is_stored`
    /// already, any value will do.
    Commit { key: Data, job: u64, expected: Option<Data>, edit: Edit, delay: Option<Duration>, is_stored: bool },
    /// Notes on every copy that the job is about to write the key to its store, or is still doing so. Until its commit,
    /// or for `lease`, no other job gets the key. Answers `false` if the key is no longer the job's.
    Intend { key: Data, job: u64, lease: Duration },
}

/// What a job does about another thread's lock on its key.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Locking {
    Ignore,
    /// It waits, as this thread's write would.
    Wait(Thread),
    /// It waits for so long, and then answers `false`.
    Try(Thread, Duration),
}

/// An entry, as it was when its key was parked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parked {
    pub value: Option<Data>,
    /// The key's [`DelayedWrite`](crate::DelayedWrite), if its store has yet to get one.
    pub delayed: Option<Data>,
    pub is_locked: bool,
}

/// What is to become of a parked entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Edit {
    #[default]
    None,
    Put(Data, Lifetime),
    /// A put of a value that came from the map's store.
    Load(Data, Lifetime),
    /// The value stays, and expires after this long.
    Retime(Ttl),
    Remove,
    /// A removal whose event has no value for stock clients.
    Delete,
    /// A removal from memory alone.
    Evict,
}

/// When an entry that is written expires.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Lifetime {
    /// When it would have without the write.
    Unchanged,
    New {
        ttl: Ttl,
        max_idle: Ttl,
    },
}

impl Lifetime {
    /// What the map's settings say.
    pub const DEFAULT: Self = Self::New { ttl: None, max_idle: None };
}

impl Edit {
    /// What the map's store must be told, if anything: the new value, or that there is none.
    pub fn for_store(&self) -> Option<Option<&Data>> {
        match self {
            Self::Put(value, _) => Some(Some(value)),
            Self::Remove | Self::Delete => Some(None),
            Self::None | Self::Load(..) | Self::Retime(_) | Self::Evict => None,
        }
    }
}

impl WorkOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        let write = Description::write(Route::Service(Family::Work));
        match self {
            Self::Process { key, by, .. } => Description::write(Route::Work(key)).carrying(Payload::Key(key)).by(by),
            Self::ProcessKeys { keys, .. } | Self::Load { keys, .. } => write.carrying(Payload::Keys(keys)),
            Self::ProcessAll { .. } | Self::LoadAll { .. } => write.fanning_out(),
            Self::Flush => write.idempotent().fanning_out(),
        }
    }
}

impl ExecutorOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        let route = Route::Service(Family::Work);
        match self {
            Self::Submit { .. } => Description::write(route),
            // The message names no executor. Only the task's own caller knows its id.
            Self::Cancel { .. } => Description::write(route).access(Access::Anyone),
            Self::Shutdown => Description::write(route).idempotent(),
            Self::IsShutdown => Description::read(route),
        }
    }
}

impl ParkOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        let write = Description::write(Route::Key(self.key())).carrying(Payload::Key(self.key()));
        match self {
            Self::Park { locking: Locking::Try(_, wait), .. } => write.idempotent().waiting(*wait),
            Self::Park { .. } | Self::Intend { .. } => write.idempotent(),
            Self::Commit { .. } => write,
        }
    }

    /// The key that is parked or freed.
    #[inline]
    pub fn key(&self) -> &Data {
        let (Self::Park { key, .. } | Self::Commit { key, .. } | Self::Intend { key, .. }) = self;
        key
    }
}
