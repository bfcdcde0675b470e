//! Operations on catalogs. Every member keeps a full copy of each, so the member that is asked answers.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Cost, Description, Family, Payload, Route};
use crate::{Data, IdRange, PartitionId, Precondition, RevertTo, Settlement};

/// A drop is one request, and takes as long as its catalog is large.
const DROP_WITHIN: Duration = Duration::from_secs(3600);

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
    /// Answers a version for each of the first ids, as many as fit in a page.
    Read { ids: Vec<String> },
    /// Stores a record, or deletes the id where there is none, if the id has what is asked. Answers the new revision.
    WriteIf { id: String, record: Option<Data>, precondition: Precondition },
    /// Answers a page of the records in a range that a predicate admits, in the order of their ids. Without `contents`
    /// they have none.
    List { range: IdRange, filter: Option<Data>, contents: bool, limit: u32 },
    /// Answers a page of the ids that have changed in this keeper's copy since the cursor. It waits for one if need be.
    Changes { cursor: Option<String>, limit: u32, wait: Duration },
    /// Answers a page of an id's versions, from the newest back.
    History { id: String, cursor: Option<String> },
    /// One step of taking an id, or all of them, back to what they had.
    Revert { id: Option<String>, to: RevertTo, is_dry_run: bool, cursor: Option<String> },
    /// Resolves the conflicts of several ids, and counts those that have changed meanwhile as outdated.
    Settle { settlements: Vec<Settlement> },
    /// Drops the catalog on every keeper, and answers a receipt.
    Drop,
}

impl CatalogOp {
    #[inline(always)]
    pub(super) fn describe(&self) -> Description<'_> {
        let read = Description::read(Route::Service(Family::Catalog));
        let write = Description::write(Route::Service(Family::Catalog));
        match self {
            Self::Get { .. } | Self::Scan { .. } | Self::Status => read,
            Self::Conflicts { .. } | Self::Versions { .. } | Self::Dump { .. } => read,
            Self::List { filter: None, .. } | Self::History { .. } => read,
            Self::List { filter: Some(_), .. } => Description { cost: Cost::Query, ..read },
            Self::Read { ids } => read.carrying(Payload::Items(ids.len())),
            Self::Changes { wait, .. } => read.waiting(*wait),
            Self::Revert { is_dry_run: true, .. } => read,
            Self::Revert { is_dry_run: false, .. } | Self::WriteIf { .. } => write,
            Self::Settle { settlements } => write.carrying(Payload::Items(settlements.len())),
            Self::Keepers => read.fanning_out(),
            Self::Verify { .. } => read.admin_only(),
            Self::Write { changes } => write.carrying(Payload::Items(changes.len())),
            Self::PutVersioned { records, .. } | Self::Import { records } => {
                write.carrying(Payload::Items(records.len()))
            }
            Self::Resolve { .. } => write,
            Self::Purge { .. } | Self::ResetVersion { .. } => write.admin_only(),
            Self::Drop => write.admin_only().waiting(DROP_WITHIN),
            Self::Load { .. } => write.idempotent().admin_only(),
        }
    }
}
