//! Finds what is wrong with the store itself.

use std::sync::Arc;

use filbert_protocol::{Error, PartitionId, Sweep};
use tokio::time::sleep;

use super::{Keeper, PATIENCE, RETRY_AFTER};
use crate::data::{
    catalog::{
        conflict,
        ledger::{Change, Class, Held},
        record::Id,
        round::Round,
    },
    store::Result,
};

const READ_BYTES: usize = 4 << 20;
const IDS_PER_STEP: usize = 4096;

impl Keeper {
    /// Takes every step of [`verify`](Self::verify), unasked.
    pub(in crate::data::catalog) async fn verify_all(self: Arc<Self>) {
        let mut cursor = None;
        loop {
            match self.verify(cursor).await {
                Ok(Sweep { next: None, .. }) => break,
                Ok(Sweep { next, .. }) => cursor = next,
                Err(error) => return tracing::error!(catalog = %self.name, %error, "cannot verify the store"),
            }
        }
        // An entry that damage has hidden is gone from the sketches only now.
        if let Some(round) = self.round() {
            round.merges.values().for_each(|merge| merge.compare_again());
        }
    }

    /// One step of a check of every record against its hash. What fails is then healed by the merge.
    ///
    /// It goes through the partitions' entries, and then through the rows, for any that the store's
    /// owner has added. So a cursor is a partition's number, or `>` and an id.
    pub(in crate::data::catalog) async fn verify(self: &Arc<Self>, cursor: Option<String>) -> Result<Sweep, Error> {
        let (mut sweep, cursor) = (Sweep::default(), cursor.unwrap_or("0".into()));
        let doubtful = if let Some(from) = cursor.strip_prefix('>') {
            let (strays, next) = self.ledger.strays(from.into(), IDS_PER_STEP).await?;
            sweep.next = next.map(|id| format!(">{id}"));
            strays
        } else {
            let number: u16 = cursor.parse().map_err(|_| Error::invalid("the cursor is not one that was given"))?;
            sweep.next =
                Some(PartitionId::try_from(number.saturating_add(1)).map_or(">".into(), |next| next.to_string()));
            self.check_partition(number.try_into()?, &mut sweep.count).await?
        };
        if !doubtful.is_empty() {
            let damaged = self.absorb(doubtful.into_iter().map(Change::Examine).collect()).await?.damaged;
            sweep.damaged = damaged.iter().map(|id| conflict::parts(id).map_or(&**id, |(of, _)| of).into()).collect();
        }
        Ok(sweep)
    }

    /// The ids that do not read well. The records that it reads are added to `count`.
    async fn check_partition(&self, partition: PartitionId, count: &mut u64) -> Result<Vec<Id>> {
        let (mut ids, mut doubtful) = (self.ledger.audit(partition).await?, Vec::new());
        while !ids.is_empty() {
            let held = self.ledger.held(ids.iter().take(IDS_PER_STEP).cloned().collect(), READ_BYTES).await?;
            ids.drain(..held.len());
            for held in held {
                match held {
                    Held::Nothing => {}
                    Held::Record(record) => {
                        *count += u64::from(record.body.is_some() && !conflict::is_conflict(&record.id))
                    }
                    Held::Damaged(id) | Held::Mismatch(id) => {
                        *count += 1;
                        doubtful.push(id);
                    }
                }
            }
        }
        Ok(doubtful)
    }

    /// After a missed purge, a record that no keeper turns out to have may have been deleted. It must
    /// not come back, and it may be a write that was never shared. So it is kept as a conflict.
    pub(super) async fn quarantine_suspects(self: Arc<Self>, round: Arc<Round>) {
        let catalog = &self.name;
        loop {
            match self.ledger.index(Some(round.charter), |index| index.count(Class::Suspect)).await {
                Ok(0) => return,
                Ok(_) if !self.is_level(Some(round.placement)).await => sleep(RETRY_AFTER * 5).await,
                Ok(_) if let Some(absent) = round.absent.first() => {
                    let advice = "start that member or, if it is this one's old id, `filbert member remove` it";
                    return tracing::warn!(%catalog, %absent, "the store missed a purge, and an absent member may have records that it has set aside; {advice}");
                }
                Ok(_) if self.quarantine().await.is_ok() => {
                    return tracing::warn!(%catalog, "the store missed a purge; what only it had is kept as conflicts");
                }
                Ok(_) | Err(_) => sleep(PATIENCE).await,
            }
        }
    }

    async fn quarantine(self: &Arc<Self>) -> Result<()> {
        let mut from = String::new();
        loop {
            let ids = self.ledger.unsound(from, IDS_PER_STEP / 16).await?;
            let Some(last) = ids.last() else { return Ok(()) };
            from = format!("{last}\0");
            self.absorb(ids.into_iter().map(Change::Quarantine).collect()).await?;
        }
    }
}
