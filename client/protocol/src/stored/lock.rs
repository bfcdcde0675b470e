//! Who holds a lock, for each of the three kinds: leased locks, key locks and fenced locks.

use std::fmt;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// A number that rises with each new holder of a lock.
///
/// Pass it to whatever the lock protects, and have that refuse a token below the highest that it
/// has seen. A holder that was paused past its lease can then do no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FencingToken(pub u64);

impl fmt::Display for FencingToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Names one attempt to hold a lock, so that a repeated request is not taken for a rival's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder(pub Uuid);

/// Who holds a key's lock, or writes to a key that may be locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    /// The client, or nil for an embedded caller. Clients do not send this: a member knows whose connection
    /// a request came on.
    pub client: Uuid,
    /// The client's own number for the thread.
    pub id: i64,
}

impl Thread {
    /// A thread that never takes a lock.
    pub const NONE: Self = Self { client: Uuid::nil(), id: 0 };
}

/// Names a tenancy in its group.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TenancyId(pub i64);

impl TenancyId {
    /// What the callers of a semaphore without sessions give. Their permits never come back by themselves.
    pub const NONE: Self = Self(-1);
}

/// A hold on a fenced lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ownership {
    /// The same on each re-entry.
    pub token: FencingToken,
    /// How many unlocks it takes to free it.
    pub depth: u32,
    /// The tenancy through which the lock is held.
    pub tenancy: TenancyId,
    /// The holder's thread within that tenancy.
    pub thread: i64,
}
