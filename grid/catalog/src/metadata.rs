//! The little that the keepers of a catalog must agree on before they merge. It is given to them with each round.

use filbert_core::reconcile::Key;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Metadata {
    /// Every keeper hashes its entries under this key, so that their sketches can be compared.
    pub key: Key,
    pub last_purge: Purge,
}

/// A dropping of tombstones by all keepers. A store that missed one may hold records that were deleted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Purge {
    /// Rises with each purge. It is taken from the clock, so it goes on rising in a cluster that is founded anew.
    pub number: u64,
    /// The time of the latest tombstone that has been purged so far.
    pub horizon: u64,
}
