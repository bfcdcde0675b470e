//! Finds damage in the store, so that the merge can heal it.
//!
//! A record whose content is damaged fails its hash, and reads as an error. An entry whose *key* is damaged is
//! worse, since its id then looks as if it had never been written. Only the partition's counts still tell of it. So a
//! store whose file is known to be damaged calls no id absent until it has been verified, and a store that turns out
//! to have lost entries goes back to filling.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use filbert_protocol::{Error, PartitionId, Sweep};

use super::Keeper;
use crate::{
    conflict,
    ledger::{Change, ReadResult},
    record::Id,
    store::Result,
};

const READ_BYTES: usize = 4 << 20;
const IDS_PER_STEP: usize = 4096;
/// Begins a cursor that goes through the rows.
const ROWS: char = '>';

impl Keeper {
    /// Verifies every partition of a file that is damaged, or was too large to check.
    pub(super) async fn verify_all(self: Arc<Self>) {
        let mut first_error = None;
        for partition in PartitionId::all() {
            // One page that cannot be read must not leave the other partitions unverified.
            first_error = first_error.or(self.verify(Some(partition.to_string())).await.err());
        }
        if let Some(error) = first_error {
            tracing::error!(catalog = %self.name, %error, "cannot verify the store");
        }
        self.may_hide_ids.store(false, SeqCst);
        self.context.changed.notify();
        self.compare_again();
    }

    /// One step of a check of every record against its hash.
    ///
    /// It goes through the partitions' entries, and then through the rows, for any that a service has added to its
    /// own store. So a cursor is a partition's number, or `>` and an id.
    pub async fn verify(self: &Arc<Self>, cursor: Option<String>) -> Result<Sweep, Error> {
        let mut sweep = Sweep::default();
        let cursor = cursor.unwrap_or("0".into());
        let doubtful = if let Some(from) = cursor.strip_prefix(ROWS) {
            let untracked = self.ledger.untracked_rows(from.into(), IDS_PER_STEP).await?;
            sweep.next = untracked.next.map(|id| format!("{ROWS}{id}"));
            untracked.items
        } else {
            let number: u16 = cursor.parse().map_err(|_| Error::invalid("the cursor is not one that was given"))?;
            sweep.next =
                Some(PartitionId::try_from(number.saturating_add(1)).map_or(ROWS.into(), |next| next.to_string()));
            self.check_partition(number.try_into()?, &mut sweep.count).await?
        };
        if !doubtful.is_empty() {
            let damaged = self.save(doubtful.into_iter().map(Change::Examine).collect()).await?.damaged;
            sweep.damaged = damaged.iter().map(|id| conflict::user_id(id).into()).collect();
        }
        Ok(sweep)
    }

    /// Returns the ids whose records do not read well, and adds the number of records to `count`.
    async fn check_partition(self: &Arc<Self>, partition: PartitionId, count: &mut u64) -> Result<Vec<Id>> {
        self.audit(partition).await?;
        let mut ids = self.ledger.ids_in(partition).await?;
        let mut doubtful = Vec::new();
        while !ids.is_empty() {
            let results = self.ledger.records(ids.iter().take(IDS_PER_STEP).cloned().collect(), READ_BYTES).await?;
            ids.drain(..results.len());
            for result in results {
                match result {
                    ReadResult::Absent => {}
                    ReadResult::Found(record) => {
                        *count += u64::from(record.body.is_some() && !conflict::is_conflict(&record.id))
                    }
                    ReadResult::Damaged(id) | ReadResult::Mismatch(id) => {
                        *count += 1;
                        doubtful.push(id);
                    }
                }
            }
        }
        Ok(doubtful)
    }

    /// Checks a partition's index against its entries. If some are lost, only a new merge makes the store whole again.
    async fn audit(self: &Arc<Self>, partition: PartitionId) -> Result<()> {
        let keeper = self.clone();
        let completing = self.completing.begin();
        let audit = self.run_to_completion(async move {
            if let entries @ 1.. = keeper.ledger.audit(partition).await? {
                tracing::error!(catalog = %keeper.name, entries, "ids are damaged on disk; only other keepers can restore them");
                keeper.compare_again();
            }
            drop(completing);
            Ok(())
        });
        audit.await
    }
}
