//! The status documents of the cluster, its members, its partitions and its catalogs.
//!
//! They reach clients as JSON, and a missing field takes its default, so a newer member can add fields.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::MemberId;

/// The cluster's health, as one member sees it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Status {
    /// The cluster's name.
    pub cluster_name: String,
    /// The id minted at founding, once this member knows it.
    pub cluster_id: Option<String>,
    /// The member that answered.
    pub member: MemberId,
    /// Whether that member holds a lease. If not, the rest is the last that it heard.
    pub connected: bool,
    /// The members with a live session.
    pub members: Vec<MemberStatus>,
    /// The members that keep a data directory or a vote, but have no session.
    pub absent: Vec<MemberStatus>,
    /// The members without a data directory that this one has seen fail, until others take their places or a day has passed.
    pub gone: Vec<MemberStatus>,
    /// How many members can fail at once, with a quorum left and no partition lost.
    pub failures_tolerated: u32,
    /// Every partition has all the copies that the members allow, none is moving, the voters
    /// need no repair, and every live member has the whole of every catalog.
    pub safe: bool,
    /// The partitions, by condition.
    pub partitions: PartitionCounts,
    /// What an operator should know, in sentences.
    pub warnings: Vec<String>,
    /// How often the member that answered has refused each call that it does not support.
    pub unsupported_calls: BTreeMap<String, u64>,
    /// The newest version of the peer protocol that all members speak.
    pub protocol: u16,
    /// The features that all members have, and that are therefore in use.
    pub features: Vec<String>,
    /// The journal of the member that answered, if anything has persisted there.
    pub journal: Option<JournalStatus>,
    /// The memory of the member that answered.
    pub memory: MemoryStatus,
    /// The clients of the member that answered.
    pub clients: ClientCounts,
    /// The work that the member that answered has done.
    pub traffic: Traffic,
}

/// What one member has served since it started.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Traffic {
    /// The requests that it served as a primary. This and the bytes rise once a second, while `load.metering` is on.
    pub operations: u64,
    /// The bytes of those requests.
    pub bytes_in: u64,
    /// The bytes of their replies.
    pub bytes_out: u64,
    /// Bounds in microseconds, each with how many timed requests took no longer. The first request of each
    /// read from a client's connection is timed, unless it asks to wait or has no one partition.
    pub timed_within: Vec<(u64, u64)>,
    /// How many requests were timed.
    pub timed: u64,
    /// How many microseconds they took in all.
    pub timed_micros: u64,
}

/// What one member's copies of the partitions take.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MemoryStatus {
    /// In bytes, as counted against `memory.max`.
    pub stored: u64,
    /// What counts against it besides: catalogs in memory, and what the process takes beyond its allowance for buffers.
    pub overhead: u64,
    /// Its `memory.max`, if it has one.
    pub max: Option<u64>,
    /// How many entries it has evicted to make room since it started.
    pub evicted: u64,
}

/// One member's connections from clients. All counts but `connected` run from the member's start.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ClientCounts {
    /// The connections that are open and logged in.
    pub connected: u64,
    /// The clients that were cut off for not reading their events or replies.
    pub cut_off: u64,
    /// The logins that were refused.
    pub failed_logins: u64,
    /// The requests that their user's roles did not allow.
    pub forbidden: u64,
    /// The connections that take jobs, from Java clients with Filbert's jar.
    pub workers: u64,
}

/// Who holds one partition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PartitionStatus {
    /// Its number.
    pub partition: u16,
    /// `None` if it is lost, or has not been placed yet.
    pub primary: Option<MemberId>,
    /// Its other in-sync copies.
    pub backups: Vec<MemberId>,
    /// The members to which it is being copied.
    pub pending: Vec<MemberId>,
    /// Whether it is being copied or handed over.
    pub moving: bool,
    /// Whether every in-sync copy is gone.
    pub lost: bool,
}

/// The files in which one member keeps its copies of persistent structures.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct JournalStatus {
    /// Their size, without the room that is set aside.
    pub bytes: u64,
    /// How many partitions were found damaged at the start.
    pub damaged: u32,
    /// How many partitions are still to be written, as after a change of `persistence`.
    pub behind: u32,
    /// Why it takes no new writes, if it does not.
    pub trouble: Option<String>,
}

/// One member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct MemberStatus {
    /// Its id.
    pub id: MemberId,
    /// Its name, if it was given one.
    pub name: Option<String>,
    /// Where others reach it.
    pub address: String,
    /// Its failure zone, if it named one.
    pub zone: Option<String>,
    /// Whether it has a data directory.
    pub durable: bool,
    /// Whether it holds no partitions by choice.
    pub lite: bool,
    /// Whether it votes in the control plane.
    pub voter: bool,
    /// Whether it leads the control plane.
    pub leader: bool,
    /// Whether it is handing over in order to leave.
    pub leaving: bool,
    /// How many partitions it serves.
    pub primaries: u32,
    /// How many partitions it backs up, in sync.
    pub backups: u32,
    /// How many partitions are assigned to it and still being copied.
    pub pending: u32,
    /// How many older copies it came with that are not yet up to date, or dropped.
    pub offered: u32,
    /// Whether its places are being kept for it, under `rebalance.delay`.
    pub awaited: bool,
    /// Its version of Filbert.
    pub release: String,
    /// The features that it announces.
    pub features: Vec<String>,
}

/// How many partitions are in each condition.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PartitionCounts {
    /// Being copied or handed over.
    pub moving: u32,
    /// Served, with fewer copies than the members allow.
    pub under_replicated: u32,
    /// Unavailable, because every in-sync copy is gone.
    pub lost: u32,
    /// How many times since founding a lost partition went on empty, or from an older copy.
    pub losses_accepted: u64,
    /// How many times a lost partition came back from disk, with all its `sync` writes. Structures that do not persist
    /// then began empty, and `async` ones may have lost their last writes.
    pub restored: u64,
}

/// How far one keeper of a catalog has merged.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CatalogStatus {
    /// The records in its store, without tombstones.
    pub records: u64,
    /// The deleted ids that it remembers.
    pub tombstones: u64,
    /// The losers of conflicts that nobody has resolved.
    pub conflicts: u64,
    /// What its log of changes and earlier versions takes.
    pub history_bytes: u64,
    /// The records that failed their hash and have not been healed.
    pub damaged: u64,
    /// The ids that it knows it lacks or holds stale.
    pub missing: u64,
    /// Up to twenty of the missing ids.
    pub some_missing: Vec<String>,
    /// The first hundred of the missing ids that no reachable keeper holds.
    pub unreachable: Vec<String>,
    /// The writes that it has acknowledged, and that no other keeper or remote is known to have.
    pub unshared: u64,
    /// It has merged with every keeper within reach, wants nothing, and has shared its writes.
    pub converged: bool,
    /// Why it has not converged.
    pub waiting_for: Option<String>,
    /// It has never had the whole catalog, so its counts may be far too low.
    pub filling: bool,
    /// It knows of no catalog with this name.
    pub unknown: bool,
    /// The records that it has put in answer to the missing set since it started.
    pub heal_puts: u64,
    /// The missing or stale ids that it has been healed of since it started.
    pub healed: u64,
    /// The bytes of all its calls to other keepers, with their answers, since it started.
    pub traffic_bytes: u64,
    /// The part of `traffic_bytes` that went to finding differences.
    pub compare_bytes: u64,
    /// The entries of its store that it has read in walks, and not looked up, since it started.
    #[doc(hidden)]
    pub ids_walked: u64,
    /// The most full reports that this member has been reading at once, of all catalogs.
    #[doc(hidden)]
    pub peak_reports: u64,
}

/// One keeper of a catalog.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct KeeperStatus {
    /// Its member id.
    pub id: MemberId,
    /// Its member's name, if that has one.
    pub name: Option<String>,
    /// Where others reach it.
    pub address: String,
    /// `None` if it is absent, or did not answer.
    pub status: Option<CatalogStatus>,
}
