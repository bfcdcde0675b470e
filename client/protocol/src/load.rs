//! How busy the members and their partitions are, and the moves that even that out.

use serde::{Deserialize, Serialize};

use crate::MemberId;

/// What a partition, or a whole member, did in a second and held at its end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Load {
    /// The bytes of the requests that it served.
    pub bytes_in: u64,
    /// The bytes of its replies.
    pub bytes_out: u64,
    /// The requests that it served.
    pub operations: u64,
    /// The subscriptions to structures that live whole in it, and the requests that wait in it.
    pub subscribers: u64,
    /// The bytes that it stores. A member's include its backups.
    pub memory: u64,
}

/// A member's latest report of its load.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MemberLoad {
    /// Its id.
    pub id: MemberId,
    /// Where others reach it.
    pub address: String,
    /// The sum over all the partitions that it serves.
    pub total: Load,
    /// How many connections clients have to it.
    pub connections: u64,
    /// Its hot partitions by number, the hottest first.
    pub hot: Vec<(u16, Load)>,
    /// What the report added to a heartbeat.
    pub report_bytes: u64,
}

/// A change of a partition's primary.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Move {
    /// The partition's number.
    pub partition: u16,
    /// Its primary now.
    pub from: MemberId,
    /// Its new primary.
    pub to: MemberId,
    /// Whether the new primary is already a backup, so that nothing is copied.
    pub is_swap: bool,
}
