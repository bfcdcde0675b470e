//! Lives with a store that is a service's own: takes in what the service writes to it, and notices when it hangs.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use super::{Keeper, MAX_WAIT, write::stopped};
use crate::{
    in_flight::InFlight,
    store::{Result, StoreError},
};

const POLL_EVERY: Duration = Duration::from_millis(100);
const HUNG_AFTER: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(500);

impl Keeper {
    pub(super) async fn keep_absorbing(self: Arc<Self>) {
        let mut is_failing = false;
        loop {
            let absorbed = self.absorb().await;
            match (&absorbed, std::mem::replace(&mut is_failing, absorbed.is_err())) {
                (Err(error), false) => tracing::error!(catalog = %self.name, %error, "cannot read the catalog's table"),
                (Ok(_), true) => {
                    tracing::info!(catalog = %self.name, "the catalog's table can be read again");
                    // The database may have been restored meanwhile.
                    self.compare_again();
                }
                _ => {}
            }
            if absorbed != Ok(true) {
                sleep(if is_failing { POLL_EVERY * 5 } else { POLL_EVERY }).await;
            }
        }
    }

    /// Takes in what the service has written, and says whether that was done in a short time.
    pub(super) async fn absorb_briefly(self: &Arc<Self>) -> Result<bool> {
        let deadline = Instant::now() + MAX_WAIT / 2;
        while self.ledger.is_capturing && self.absorb().await? {
            if Instant::now() >= deadline {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Whether all that the service had written has reached the owners, so that another keeper may catch up with it.
    /// Nobody waits for a store that is failing.
    pub(super) async fn has_absorbed(self: &Arc<Self>) -> bool {
        let absorb = async {
            let is_done = self.absorb_briefly().await != Ok(false);
            self.changing.drain().await;
            is_done
        };
        !self.ledger.is_capturing || timeout(MAX_WAIT, absorb).await == Ok(true)
    }

    /// Makes catalog writes of one batch of the service's, and says whether more may be waiting. They are shared afterwards.
    async fn absorb(self: &Arc<Self>) -> Result<bool> {
        let keeper = self.clone();
        let slot = self.capture_slots.clone().acquire_owned().await;
        let changing = self.changing.begin();
        let (acknowledge, acknowledged) = oneshot::channel();
        self.context.host.spawn(async move {
            let route = keeper.route();
            let outcome = match keeper.ledger.absorb().await {
                Ok(outcome) if outcome.captured == 0 => return drop(acknowledge.send(Ok(false))),
                Err(StoreError::Contended) => return drop(acknowledge.send(Ok(true))),
                result => keeper.note_commit(result, &route.pairs),
            };
            let _ = acknowledge.send(outcome.as_ref().map(|outcome| outcome.has_more_captured).map_err(Clone::clone));
            if let Ok(outcome) = outcome {
                keeper.share_stored(outcome, &route, false, drop).await;
            }
            drop((changing, slot));
        });
        acknowledged.await.unwrap_or_else(|_| Err(stopped()))
    }

    /// Makes a store that hangs look like one that fails. The other keepers then heal each other past it.
    pub(super) async fn watch_for_hangs(self: Arc<Self>, calls: Arc<InFlight>) {
        let mut oldest = None;
        let mut since = Instant::now();
        loop {
            self.context.host.tick(LOOK_EVERY).await;
            if std::mem::replace(&mut oldest, calls.oldest()) != oldest {
                since = Instant::now();
            } else if oldest.is_some() && since.elapsed() >= HUNG_AFTER {
                tracing::error!(catalog = %self.name, "the catalog's store has stopped answering");
                self.ledger.fail_until(calls.drain()).await;
                // Nobody has heard of the commits that were made after their callers had given up.
                self.compare_again();
            }
        }
    }
}
