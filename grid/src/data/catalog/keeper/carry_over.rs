//! Moves a catalog from the data directory to the store that the service has since given it. That copy may
//! have writes that no other keeper has, or be the only one.

use std::sync::{Arc, atomic::Ordering::SeqCst};

use filbert_core::reconcile::report::Slice;
use filbert_protocol::PartitionId;
use tokio::time::sleep;

use super::{Keeper, PATIENCE};
use crate::data::{
    catalog::ledger::{Change, Fill, Held, Ledger},
    store::Result,
};

const BATCH_BYTES: usize = 4 << 20;

impl Keeper {
    /// The new store does not become whole until this is done, so after a crash it is done again.
    pub(in crate::data::catalog) fn carry_over(self: &Arc<Self>, former: Ledger) {
        self.is_carrying_over.store(true, SeqCst);
        let keeper = self.clone();
        self.host.spawn(async move {
            while let Err(error) = keeper.copy_from(&former).await {
                tracing::error!(catalog = %keeper.name, %error, "cannot copy the catalog from the data directory");
                sleep(PATIENCE).await;
            }
            keeper.is_carrying_over.store(false, SeqCst);
        });
    }

    async fn copy_from(self: &Arc<Self>, former: &Ledger) -> Result<()> {
        // After a purge that it took no part in, the old copy would bring deleted records back.
        if former.last_purge().await? < self.ledger.last_purge().await? || self.ledger.fill() == Some(Fill::Whole) {
            return Ok(());
        }
        for partition in PartitionId::all() {
            let mut ids = Vec::from_iter(former.walk(partition, Slice::ALL).await?.into_iter().map(|(id, _)| id));
            while !ids.is_empty() {
                let held = former.held(ids.clone(), BATCH_BYTES).await?;
                ids.drain(..held.len());
                let change = |held| if let Held::Record(record) = held { Some(Change::Fetched(record)) } else { None };
                self.absorb(held.into_iter().filter_map(change).collect()).await?;
            }
        }
        Ok(())
    }
}
