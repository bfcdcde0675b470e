//! What a client needs to know of the cluster in order to route.

use uuid::Uuid;

use crate::PartitionId;

/// A part of the view. Clients keep the highest version that they have seen.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Versioned<T> {
    /// Rises with each change.
    pub version: i32,
    /// The members, or the owners.
    pub value: T,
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
