//! Operations that belong to no one structure.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Data, FencingToken, MemberId, Name, PartitionId, Schema, SchemaId, Structure};

/// An operation on the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AdminOp {
    /// Answers the cluster's health as this member sees it.
    Status,
    /// Goes on without the holders of the lost partitions, and counts those.
    AcceptLoss,
    /// Retires a member that will not return.
    RemoveMember { member: MemberId },
    /// Refounds the cluster from the members that this one reaches.
    Recover,
    /// Answers one setting or all, as they are on a member, or else on this one.
    Settings { member: Option<MemberId>, key: Option<String> },
    /// Sets and unsets live settings, for a member or else for the cluster: all of them, or none.
    Configure { member: Option<MemberId>, is_dry_run: bool, changes: Vec<(String, Option<String>)> },
    /// Answers the members' latest reports of their load.
    Load,
    /// Makes, or only answers, the moves that would even out the load now.
    Rebalance { is_dry_run: bool },
    /// Makes a member the primary of a partition, and answers that move.
    Move { partition: PartitionId, to: MemberId, is_dry_run: bool },
    /// Answers who holds each partition.
    Partitions,
    /// Asks each member for the load of every partition that it serves.
    Meters,
    /// Answers the catalogs that this member keeps.
    Catalogs,
}

/// An operation on the list of the cluster's structures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DirectoryOp {
    /// Lists a structure, though it has no data yet.
    Create { structure: Structure },
    /// Lists several.
    CreateAll { structures: Vec<Structure> },
    /// Drops a structure's data, and its place in the list.
    Destroy { structure: Structure },
    /// Answers the structures that were created or have data.
    List,
    /// Answers the held locks of this name or of any, up to a thousand from each partition.
    Locks { name: Option<Name> },
    /// Frees a lock or a fenced lock if this hold still lasts, and answers whether it did.
    FreeLock { structure: Structure, token: Option<FencingToken> },
}

/// An operation on the schemas by which Compact values are read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SchemaOp {
    /// Stores a schema, and answers the members that can now give it.
    Store { schema: Schema },
    /// Stores several.
    StoreAll { schemas: Vec<Schema> },
    /// Answers a schema, if it is known.
    Fetch { id: SchemaId },
}

/// A step in taking or restoring a backup. Only members can read its pages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum BackupOp {
    /// Answers the next page of one snapshot, or none at its end. Page 0 takes the snapshot. An illegal
    /// state means that the partition must be begun again.
    Read { partition: PartitionId, export: u64, page: u32 },
    /// Adds a page that is so old. The first empties the partition.
    Write { partition: PartitionId, is_first: bool, age: Duration, page: Option<Data> },
    /// Answers a page for each schema and index.
    Definitions,
    /// Adds one of those.
    Define { page: Data },
    /// Answers the settings that were set live for the whole cluster.
    Settings,
    /// Answers the highest epoch of any partition. A fencing token begins with its partition's epoch.
    Epoch,
    /// Brings every partition up to this epoch, so that its tokens pass all those of lower ones.
    RaiseEpochs { epoch: u32 },
    /// Answers the wall clock of each member that is reached, in milliseconds since 1970.
    Clocks,
}

/// One partition's part in work that a member does for itself. No client message carries it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum UpkeepOp {
    /// Answers the directory's items for the structures that are listed or have data here.
    List,
    /// Drops a structure's data.
    Destroy { structure: Structure },
    /// Tells a structure's subscribers how many entries a clear removed in all.
    Announce { structure: Structure, count: u32, evicted: bool },
    /// Removes those of a map's entries that are unchanged and not locked.
    RemoveEntries { map: Name, entries: Vec<(Data, Data)> },
    /// Frees the key locks of clients that have gone.
    FreeKeys { clients: Vec<Uuid> },
    /// Its part of [`DirectoryOp::Locks`].
    Locks { name: Option<Name> },
    /// Does [`DirectoryOp::FreeLock`].
    FreeLock { structure: Structure, token: Option<FencingToken> },
}
