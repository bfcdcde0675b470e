//! What a client needs to know of the cluster in order to route.

use uuid::Uuid;

use crate::PartitionId;

/// Clients take only a higher version, and the cluster's state has no new revisions while there is no quorum. So each
/// revision has several versions.
pub const VERSIONS_PER_REVISION: u64 = 16;

/// A part of the view. Clients keep the highest version that they have seen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Versioned<T> {
    /// Rises with each change.
    pub version: i32,
    /// The members, or the owners.
    pub value: T,
}

impl<T> Versioned<T> {
    /// The first version of a revision of the cluster's state. It is above zero, which is what clients start from.
    pub fn version_of(revision: u64) -> u64 {
        revision.saturating_add(1).saturating_mul(VERSIONS_PER_REVISION)
    }

    /// The revision that this was made from.
    pub fn revision(&self) -> u64 {
        (u64::try_from(self.version).unwrap_or(0) / VERSIONS_PER_REVISION).saturating_sub(1)
    }
}

/// A member as clients see it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberInfo {
    /// Its id.
    pub uuid: Uuid,
    /// Where to dial it, as `host:port`.
    pub address: String,
    /// Whether it holds no partitions.
    pub lite: bool,
}

/// Each member with the partitions that it serves.
pub type Owners = Vec<(Uuid, Vec<PartitionId>)>;
