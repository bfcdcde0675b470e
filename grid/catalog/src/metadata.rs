//! The little that the keepers of a catalog must agree on before they merge. It is given to them with each round.

use std::cmp::Reverse;

use filbert_core::reconcile::Key;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metadata {
    /// Every keeper hashes its entries under this key, so that their sketches can be compared.
    pub key: Key,
    pub last_purge: Purge,
    pub last_drop: Dropped,
    /// The catalog was made without a quorum, and the cluster has not registered it yet.
    pub is_provisional: bool,
}

/// A dropping of tombstones by all keepers. A store that missed one may hold records that were deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Purge {
    /// Rises with each purge. It is taken from the clock, so it goes on rising in a cluster that is founded anew.
    pub number: u64,
    /// The time of the latest tombstone that has been purged so far.
    pub horizon: u64,
}

/// When a catalog was dropped, in microseconds since 1970. The default is never.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Dropped {
    /// Nothing that was dropped has a later stamp. It rises with each drop, and a wrong clock may put it in the future.
    pub horizon: u64,
    /// The time on the clock of the keeper that was asked.
    pub time: u64,
}

impl Dropped {
    pub const NEVER: Self = Self { horizon: 0, time: 0 };
}

impl Metadata {
    /// What a keeper goes by that has heard of both. Keepers that tell each other end up with the same.
    ///
    /// No purge or drop of a catalog is ever forgotten, whoever tells of it. But another key is another catalog of the
    /// same name, whose purges and drops say nothing of this one's records.
    #[must_use]
    pub fn join(self, other: Self) -> Self {
        if self.key != other.key {
            return std::cmp::max_by_key(self, other, |it| (!it.is_provisional, it.last_purge, Reverse(it.key.0)));
        }
        Self {
            key: self.key,
            last_purge: self.last_purge.max(other.last_purge),
            last_drop: self.last_drop.max(other.last_drop),
            is_provisional: self.is_provisional && other.is_provisional,
        }
    }
}
