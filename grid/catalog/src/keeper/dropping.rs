//! Drops a catalog, with no quorum.
//!
//! The keeper that is asked empties its store, and notes the time there. That time becomes a part of the catalog's
//! metadata, which the members pass on. Each store that hears of it, however much later, forgets all that was written by
//! then. Keepers merge only under equal metadata, so none takes anything from a store that has yet to do that.
//!
//! The keeper stays, with an empty store. The catalog counts as absent until something is written to it.

use std::{sync::Arc, time::Duration};

use filbert_protocol::Receipt;
use tokio::time::{sleep, timeout};

use super::{Keeper, RETRY_AFTER};
use crate::{
    ledger::{Class, Fill},
    metadata::Dropped,
    store::Result,
};

const SHARED_WITHIN: Duration = Duration::from_secs(5);

impl Keeper {
    /// The receipt is `shared` if enough other keepers have dropped it too.
    pub async fn drop_catalog(self: &Arc<Self>) -> Result<Receipt> {
        // The others heed a drop only under their own key.
        let agreed = *self.agreed.lock();
        if let Some(metadata) = agreed {
            self.ledger.conform_to(metadata).await?;
        }
        let keeper = self.clone();
        let drop_here = self.run_to_completion(async move {
            let time = keeper.ledger.drop_all().await?;
            keeper.context.has_news.notify_one();
            Ok(time)
        });
        let time = drop_here.await?;
        let spread = async {
            while let Some(round) = self.round() {
                if round.metadata.last_drop >= time && self.has_converged().await {
                    return self.route().receipt(round.reach().other_copies(round.view().me));
                }
                sleep(RETRY_AFTER).await;
            }
            Receipt::Local
        };
        Ok(timeout(SHARED_WITHIN, spread).await.unwrap_or(Receipt::Local))
    }

    /// Whether the catalog has been dropped, and nothing has been written to it since.
    pub fn is_dropped(&self) -> bool {
        let classes = [Class::Record, Class::Tombstone, Class::Conflict, Class::Damaged, Class::Suspect];
        let is_dropped = self.ledger.peek(|index| {
            index.header.last_drop != Dropped::NEVER
                && index.header.fill != Fill::Filling
                && classes.iter().all(|&class| index.count(class) == 0)
        });
        is_dropped == Some(true)
    }

    /// Makes sure that the store has carried out the last drop that this member has heard of.
    pub(crate) async fn carry_out_drop(&self) -> Result<()> {
        let agreed = *self.agreed.lock();
        match agreed.filter(|metadata| metadata.last_drop != Dropped::NEVER) {
            Some(metadata) => self.ledger.conform_to(metadata).await,
            None => Ok(()),
        }
    }
}
