//! Copies a catalog from the data directory to the user store that it has since been given. The old copy may have
//! writes that no other keeper has, or be the only copy.

use std::sync::Arc;

use filbert_core::reconcile::report::Slice;
use filbert_protocol::PartitionId;
use tokio::time::sleep;

use super::{Keeper, MAX_WAIT};
use crate::{
    ledger::{Change, Fill, Ledger, ReadResult},
    store::Result,
};

const BATCH_BYTES: usize = 4 << 20;

impl Keeper {
    /// The new store does not become whole until the copying is done, so after a crash it is done again.
    pub(super) fn carry_over(self: &Arc<Self>, former: Ledger) {
        let completing = self.completing.begin();
        let keeper = self.clone();
        self.context.host.spawn(async move {
            while let Err(error) = keeper.copy_from(&former).await {
                tracing::error!(catalog = %keeper.name, %error, "cannot copy the catalog from the data directory");
                sleep(MAX_WAIT).await;
            }
            drop(completing);
        });
    }

    async fn copy_from(self: &Arc<Self>, former: &Ledger) -> Result<()> {
        // After a purge that it took no part in, the old copy would bring deleted records back.
        if former.last_purge().await? < self.ledger.last_purge().await? || self.ledger.fill() == Some(Fill::Whole) {
            return Ok(());
        }
        for partition in PartitionId::all() {
            let mut ids = Vec::from_iter(former.walk(partition, Slice::ALL).await?.into_iter().map(|it| it.id));
            while !ids.is_empty() {
                let results = former.records(ids.clone(), BATCH_BYTES).await?;
                ids.drain(..results.len());
                self.save(results.into_iter().filter_map(ReadResult::found).map(Change::Fetched).collect()).await?;
            }
        }
        Ok(())
    }
}
