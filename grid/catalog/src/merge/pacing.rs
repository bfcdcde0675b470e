//! Step 3: asks for records, a few at a time while a throttle is on.
//!
//! The size of a record is known only once it has come. So each batch is paid for before the next is asked for or
//! claimed, and no lock is held during a wait.

use std::time::Duration;

use tokio::time::timeout;

use super::{Interrupted, Merge};
use crate::{
    ledger::ReadResult,
    message::{Answer, Ask},
    peers::Direction,
    record::{Listing, StampedId},
};

pub(super) const THROTTLED_BATCH: usize = 32;
/// The wait for a batch has a limit, since it may be that no keeper that is present holds it.
const ARRIVES_WITHIN: Duration = Duration::from_secs(2);

impl Merge {
    /// Asks for what a comparison has shown to be lacking.
    pub(super) async fn want_in_bulk(&self, mut lacking: Vec<Listing>) -> Result<(), Interrupted> {
        let keeper = &self.keeper;
        let is_throttled = || keeper.context.settings().follower_throttled.of(&keeper.name);
        if !lacking.is_empty() && is_throttled() {
            ask!(self, Ask::Pace, Answer::Done => ());
        }
        while !lacking.is_empty() && is_throttled() {
            let batch = lacking.split_off(lacking.len().saturating_sub(THROTTLED_BATCH));
            let ids = Vec::from_iter(batch.iter().map(|listing| listing.id.clone()));
            self.want(batch).await?;
            let has_arrived = || !ids.iter().any(|id| keeper.wants.lock().has(id));
            let _ = timeout(ARRIVES_WITHIN, keeper.saved.until(has_arrived)).await;
            let bytes = keeper.ledger.records(ids, usize::MAX).await?.iter().map(ReadResult::size).sum();
            self.round.peers.throttle(Direction::Receiving, &keeper.name, bytes).await;
        }
        self.want(lacking).await
    }

    pub(super) async fn want(&self, lacking: Vec<Listing>) -> Result<(), Interrupted> {
        if !lacking.is_empty() {
            ask!(self, Ask::Want(lacking.into_iter().map(StampedId::from).collect()), Answer::Done => ());
        }
        Ok(())
    }
}
