//! Operations on Filbert's own leased locks, and on the locks of a map's or multimap's keys.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Description, Payload, Route};
use crate::{Data, FencingToken, Holder, Name, Thread, Ttl};

/// An operation on a lock. `Renew` and `Release` without a token apply to any hold of their holder.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum LockOp {
    /// Takes the lock for `lease`, waiting up to `wait` for it. Answers the token, if it did.
    Acquire { holder: Holder, lease: Duration, wait: Duration },
    /// Starts the lease afresh, and answers whether the hold with this token still lasted.
    Renew { holder: Holder, token: Option<FencingToken>, lease: Duration },
    /// Frees the lock, and answers whether the hold with this token still lasted.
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

    #[inline(always)]
    pub(super) fn describe<'a>(&self, name: &'a Name) -> Description<'a> {
        let write = Description::write(Route::Name(name));
        match self {
            Self::Acquire { wait, .. } => write.idempotent().waiting(Self::MAX_WAIT.min(*wait)),
            Self::Renew { .. } => write.idempotent().using_disk_reserve(),
            Self::Release { .. } => write.using_disk_reserve(),
            Self::Inspect => Description::read(Route::Name(name)),
        }
    }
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
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        let route = Route::Key(self.key());
        let description = match self {
            Self::Lock { wait, reference: 0, .. } => Description::write(route).waiting(*wait),
            Self::Lock { wait, .. } => Description::write(route).idempotent().waiting(*wait),
            Self::Unlock { .. } | Self::ForceUnlock { .. } => Description::write(route).using_disk_reserve(),
            Self::IsLocked { .. } => Description::read(route),
        };
        description.carrying(Payload::Key(self.key()))
    }

    /// The key whose lock the operation concerns.
    #[inline]
    pub fn key(&self) -> &Data {
        let (Self::Lock { key, .. } | Self::Unlock { key, .. } | Self::ForceUnlock { key } | Self::IsLocked { key }) =
            self;
        key
    }
}
