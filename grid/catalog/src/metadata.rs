//! The little that the keepers of a catalog must agree on before they merge. It is given to them with each round.

use std::cmp::Reverse;

use filbert_core::reconcile::Key;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Metadata {
    /// Every keeper hashes its entries under this key, so that their sketches can be compared.
    pub key: Key,
    pub last_purge: Purge,
    /// The catalog was made without a quorum, and the cluster has not registered it yet.
    pub is_provisional: bool,
}

/// A dropping of tombstones by all keepers. A store that missed one may hold records that were deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Purge {
    /// Rises with each purge. It is taken from the clock, so it goes on rising in a cluster that is founded anew.
    pub number: u64,
    /// The time of the latest tombstone that has been purged so far.
    pub horizon: u64,
}

impl Metadata {
    /// Whether a keeper that has heard of both goes by this one. Keepers that tell each other end up with the same.
    pub fn supersedes(&self, other: &Self) -> bool {
        let rank = |it: &Self| (!it.is_provisional, it.last_purge.number, it.last_purge.horizon, Reverse(it.key.0));
        rank(self) > rank(other)
    }
}
