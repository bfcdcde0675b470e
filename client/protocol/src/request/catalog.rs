//! Operations on catalogs. Every member keeps a full copy of each, so the member that is asked answers.

use serde::{Deserialize, Serialize};

use super::{Description, Family, Payload, Route};
use crate::{Data, PartitionId};

/// An operation on the local store of the member that receives it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum CatalogOp {
    /// Answers the record.
    Get { id: String },
    /// Stores each record, or deletes the id where there is none, and answers a receipt.
    Write { changes: Vec<(String, Option<Data>)> },
    /// Answers up to `limit` records in the order of their ids. An empty answer is the end.
    Scan { after: Option<String>, limit: u32 },
    /// Answers how far this keeper has merged.
    Status,
    /// Stores each record under its own version, unless the store has gone past that.
    PutVersioned { records: Vec<(String, Data)>, versions: Vec<i64> },
    /// Answers up to `limit` conflicts of one id or of all, in order. An empty answer is the end.
    Conflicts { of: Option<String>, after_id: Option<String>, after_key: Option<String>, limit: u32 },
    /// Dismisses a conflict, and with `restore` makes its content the id's. Answers a receipt.
    Resolve { id: String, key: String, restore: bool },
    /// One step of a check of every record against its hash.
    Verify { cursor: Option<String> },
    /// One step of dropping, on every keeper, the tombstones that all of them hold.
    Purge { cursor: Option<String> },
    /// Answers every id of a partition, with bytes that stand for its version.
    Versions { partition: PartitionId },
    /// Answers the next page of a partition for a backup, under the last id in it. An empty answer is the end.
    Dump { partition: PartitionId, after: Option<String> },
    /// Merges a page from `Dump` into the store, and counts the records that the store has gone past.
    Load { page: Data },
    /// Asks every keeper how far it has merged.
    Keepers,
    /// Stores each record that the store does not have already, and answers what became of them.
    Import { records: Vec<(String, Data)> },
    /// Takes away an id's own version on every keeper, and answers whether it had one.
    ResetVersion { id: String },
}

impl CatalogOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        let read = Description::read(Route::Service(Family::Catalog));
        let write = Description::write(Route::Service(Family::Catalog));
        match self {
            Self::Get { .. } | Self::Scan { .. } | Self::Status => read,
            Self::Conflicts { .. } | Self::Versions { .. } | Self::Dump { .. } => read,
            Self::Keepers => read.fanning_out(),
            Self::Verify { .. } => read.admin_only(),
            Self::Write { changes } => write.carrying(Payload::Items(changes.len())),
            Self::PutVersioned { records, .. } | Self::Import { records } => {
                write.carrying(Payload::Items(records.len()))
            }
            Self::Resolve { .. } => write,
            Self::Purge { .. } | Self::ResetVersion { .. } => write.admin_only(),
            Self::Load { .. } => write.idempotent().admin_only(),
        }
    }
}
