//! Operations that belong to no one structure.

use std::{slice, time::Duration};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Access, Description, Family, Payload, Route};
use crate::{Data, FencingToken, MemberId, Name, PartitionId, Remote, Schema, SchemaId, Section, Structure};

/// An operation on the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AdminOp {
    /// Answers the cluster's health as this member sees it.
    Status,
    /// Goes on without the holders of the lost partitions, and counts those partitions.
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
    /// Lets a member that was removed return.
    AdmitMember { member: MemberId },
    /// Joins a catalog to the same catalog in another cluster.
    AddRemote { remote: Box<Remote> },
    /// Forgets a remote, and answers whether there was one of this name.
    RemoveRemote { name: String },
    /// Answers how each remote is doing.
    Remotes,
}

/// An operation on the list of the cluster's structures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DirectoryOp {
    /// Lists a structure, though it has no data yet.
    Create { structure: Structure },
    /// Lists several structures.
    CreateAll { structures: Vec<Structure> },
    /// Drops a structure's data, and its place in the list.
    Destroy { structure: Structure },
    /// Answers the structures that were created or have data.
    List,
    /// Answers the held locks of this name or of any, up to a thousand from each partition.
    Locks { name: Option<Name> },
    /// Frees a lock or a fenced lock if this hold still lasts, and answers whether it did.
    FreeLock { structure: Structure, token: Option<FencingToken> },
    /// Like `List`, but passes over the partitions that are lost.
    ListWhatIsLeft,
}

/// An operation on the schemas by which Compact values are read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum SchemaOp {
    /// Stores a schema, and answers the members that can now give it.
    Store { schema: Schema },
    /// Stores several schemas.
    StoreAll { schemas: Vec<Schema> },
    /// Answers a schema, if it is known.
    Fetch { id: SchemaId },
}

/// An application's change to the settings of its structures.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum ConfigureOp {
    /// Puts a section in force, in the place of any earlier one of its name.
    Add { section: Box<Section> },
}

/// A step in taking or restoring a backup. Only members can read its pages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum BackupOp {
    /// Answers the next page of one snapshot, or none at its end. The stamp is the partition's in the cut. An illegal
    /// state means that the partition must be begun again, and a conflict that the whole backup must.
    Read { partition: PartitionId, export: u64, stamp: Data, page: u32 },
    /// Restores a page that was read `age` ago. The first page empties the partition.
    Write { partition: PartitionId, is_first: bool, age: Duration, page: Option<Data> },
    /// Answers a page for each schema, index and cache.
    Definitions,
    /// Restores a page from `Definitions`.
    Define { page: Data },
    /// Answers the settings that were set live for the whole cluster.
    Settings,
    /// Answers the highest epoch of any partition. A fencing token begins with its partition's epoch.
    Epoch,
    /// Brings every partition up to this epoch, so that its tokens pass all those of lower ones.
    RaiseEpochs { epoch: u32 },
    /// Answers the wall clock of each member that is reached, in milliseconds since 1970.
    Clocks,
    /// Finds a moment that divides no transaction, and answers each partition's stamp at that moment.
    Cut { export: u64 },
    /// Keeps commits of several partitions from beginning here. Answers the stamp, unless something is prepared.
    Pause { partition: PartitionId, export: u64, length: Duration },
    /// Ends the pause, and keeps the export for another minute.
    Resume { partition: PartitionId, export: u64 },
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
    /// This partition's part of [`DirectoryOp::Locks`].
    Locks { name: Option<Name> },
    /// Does [`DirectoryOp::FreeLock`].
    FreeLock { structure: Structure, token: Option<FencingToken> },
}

impl AdminOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        let read = Description::read(Route::Service(Family::Administration));
        let write = Description::write(Route::Service(Family::Administration)).admin_only();
        match self {
            Self::Status | Self::Catalogs => read.access(Access::Anyone),
            Self::Settings { .. } | Self::Partitions | Self::Remotes => read,
            Self::AdmitMember { .. } => write.idempotent(),
            // A remote can carry any catalog out of the cluster.
            Self::AddRemote { .. } => write.idempotent().access(Access::AdminOfAll),
            Self::RemoveRemote { .. } => write.access(Access::AdminOfAll),
            Self::Meters => read.fanning_out(),
            Self::Load | Self::Rebalance { is_dry_run: true } => read.needing_leader(),
            Self::AcceptLoss | Self::RemoveMember { .. } | Self::Recover | Self::Configure { is_dry_run: true, .. } => {
                write
            }
            Self::Configure { is_dry_run: false, .. } | Self::Rebalance { is_dry_run: false } | Self::Move { .. } => {
                write.needing_leader()
            }
        }
    }
}

impl DirectoryOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        let route = Route::Service(Family::Directory);
        let list = Description::read(route).access(Access::Anyone).fanning_out();
        let write = |structures| Description::write(route).carrying(Payload::Structures(structures));
        let create = |structures| write(structures).idempotent().access(Access::Create(structures));
        match self {
            Self::Create { structure } => create(slice::from_ref(structure)),
            Self::CreateAll { structures } => create(structures),
            Self::Destroy { structure } => {
                write(slice::from_ref(structure)).access(Access::Destroy(structure)).fanning_out()
            }
            Self::FreeLock { structure, .. } => write(slice::from_ref(structure)).access(Access::AdminOf(structure)),
            Self::List | Self::ListWhatIsLeft | Self::Locks { name: None } => list,
            Self::Locks { name: Some(name) } => list.carrying(Payload::Name(name)),
        }
    }
}

impl SchemaOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        let route = Route::Service(Family::Query);
        let store = |schemas| Description::write(route).idempotent().access(Access::Schemas(schemas));
        match self {
            Self::Store { schema } => store(slice::from_ref(schema)),
            Self::StoreAll { schemas } => store(schemas),
            Self::Fetch { .. } => Description::read(route).access(Access::Anyone),
        }
    }
}

impl ConfigureOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        let Self::Add { section } = self;
        let write = Description::write(Route::Service(Family::Work)).idempotent().needing_leader();
        write.access(Access::Section(section)).carrying(Payload::Name(&section.name))
    }
}

impl BackupOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        let service = Route::Service(Family::Backup);
        let description = match self {
            Self::Read { partition, .. } | Self::Pause { partition, .. } | Self::Resume { partition, .. } => {
                Description::read(Route::Partition(*partition))
            }
            Self::Write { partition, .. } => Description::write(Route::Partition(*partition)),
            Self::Definitions | Self::Settings | Self::Epoch | Self::Clocks | Self::Cut { .. } => {
                Description::read(service)
            }
            Self::Define { .. } | Self::RaiseEpochs { .. } => Description::write(service).idempotent(),
        };
        description.access(Access::AdminOfAll)
    }
}

impl UpkeepOp {
    #[inline(always)]
    pub(super) fn describe(&self, partition: PartitionId) -> Description<'_> {
        let route = Route::Partition(partition);
        let description = match self {
            Self::List | Self::Locks { .. } => Description::read(route),
            Self::Destroy { .. } | Self::Announce { .. } | Self::RemoveEntries { .. } => Description::write(route),
            Self::FreeKeys { .. } | Self::FreeLock { .. } => Description::write(route),
        };
        description.access(Access::AdminOfAll)
    }
}
