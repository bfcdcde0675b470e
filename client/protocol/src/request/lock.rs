use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Data, FencingToken, Ttl};

/// Names one attempt to hold a lock, so that a repeated request is not taken for a rival's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder(pub Uuid);

/// An operation on a lock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LockOp {
    /// Takes the lock for `lease`, waiting up to `wait` for it. Answers the token, if it did.
    Acquire { holder: Holder, lease: Duration, wait: Duration },
    /// Starts the lease afresh, and answers whether the hold with this token still lasted.
    Renew { holder: Holder, token: Option<FencingToken>, lease: Duration },
    /// Frees the lock, and answers whether the hold with this token still lasted. Without a token,
    /// here and above, any hold of this holder will do.
    Release { holder: Holder, token: Option<FencingToken> },
    /// Answers the current holder's token, if there is one.
    Inspect,
}

impl LockOp {
    /// The longest that one request waits, so that a vanished caller's place in line is given up.
    pub const MAX_WAIT: Duration = Duration::from_secs(60);
    /// A caller that has waited this long may have died. Its grant is provisional.
    pub const LONG_WAIT: Duration = Duration::from_secs(1);
    /// How long a provisional grant lasts, unless it is renewed.
    pub const PROVISIONAL_LEASE: Duration = Duration::from_secs(1);
}

/// Who holds a key's lock, or writes to a key that may be locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Thread {
    /// It does not travel: a member knows whose connection a request came on. Nil is embedded.
    pub client: Uuid,
    /// The client's own number for it.
    pub id: i64,
}

impl Thread {
    /// One that never takes a lock.
    pub const NONE: Self = Self { client: Uuid::nil(), id: 0 };
}

/// An operation on the lock of one key of a map or multimap. It is reentrant, and holds up others' writes.
///
/// A `reference` that is not zero, and equals that of the lock's last request, marks a repeat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum KeyLockOp {
    /// Takes the lock, waiting up to `wait` for it, and answers whether it did.
    Lock { key: Data, by: Thread, lease: Ttl, wait: Duration, reference: i64 },
    /// Undoes one `Lock`.
    Unlock { key: Data, by: Thread, reference: i64 },
    /// Frees the lock, whoever holds it.
    ForceUnlock { key: Data },
    /// Answers whether anyone holds it.
    IsLocked { key: Data },
}

impl KeyLockOp {
    /// The key whose lock it concerns.
    pub fn key(&self) -> &Data {
        let (Self::Lock { key, .. } | Self::Unlock { key, .. } | Self::ForceUnlock { key } | Self::IsLocked { key }) =
            self;
        key
    }
}
