//! Heals a few records at a time while a throttle is on. Their sizes are known only afterwards, so each
//! few are paid for before the next are asked for or claimed, and no lock is held during a wait.

use std::{pin::pin, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{Interrupted, Merge};
use crate::data::catalog::{
    ledger::Held,
    message::{Answer, Ask},
    record::{Id, Listing},
};

pub(super) const FEW: usize = 32;
/// Nobody who is here may hold them.
const ARRIVAL: Duration = Duration::from_secs(2);

impl Merge {
    /// Step 3, after a comparison.
    pub(super) async fn want_in_bulk(&self, mut lacking: Vec<Listing>) -> Result<(), Interrupted> {
        let keeper = &self.keeper;
        let is_throttled = || keeper.throttles.settings().follower_throttled.of(&keeper.name);
        if !lacking.is_empty() && is_throttled() {
            ask!(self, Ask::Pace, Answer::Done => ());
        }
        while !lacking.is_empty() && is_throttled() {
            let few = lacking.split_off(lacking.len().saturating_sub(FEW));
            let ids = Vec::from_iter(few.iter().map(|(id, _)| id.clone()));
            self.want(few).await?;
            self.arrival_of(&ids).await;
            let bytes = size_of_records(&keeper.ledger.held(ids, usize::MAX).await?);
            keeper.throttles.receiving.pass(&[(&keeper.name, bytes)]).await;
        }
        self.want(lacking).await
    }

    pub(super) async fn want(&self, lacking: Vec<Listing>) -> Result<(), Interrupted> {
        if !lacking.is_empty() {
            let wants = lacking.into_iter().map(|(id, version)| (id, version.stamp)).collect();
            ask!(self, Ask::Want(wants), Answer::Done => ());
        }
        Ok(())
    }

    async fn arrival_of(&self, ids: &[Id]) {
        let deadline = Instant::now() + ARRIVAL;
        loop {
            let saved = pin!(self.keeper.saved.notified());
            if !ids.iter().any(|id| self.keeper.wants.lock().has(id)) || timeout_at(deadline, saved).await.is_err() {
                return;
            }
        }
    }
}

pub(super) fn size_of_records(held: &[Held]) -> usize {
    held.iter().map(|held| if let Held::Record(record) = held { record.size() } else { 0 }).sum()
}
