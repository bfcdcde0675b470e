//! Step 4: tries the locks of the wanted ids that the store holds, and puts the records whose locks it wins.

use std::{collections::BTreeMap, sync::atomic::Ordering::SeqCst, time::Duration};

use tokio::time::{Instant, sleep_until};

use super::{Interrupted, Merge, pacing::THROTTLED_BATCH};
use crate::{
    ledger::{Condition, ReadResult},
    message::{Answer, Ask},
    peers::Direction,
    record::{Id, StampedId},
};

/// The head start that each holder of a wanted id has on the next in rank.
const STAGGER: Duration = Duration::from_millis(15);
const CLAIMS_PER_CALL: usize = 1024;
const PUT_BYTES: usize = 1 << 20;

/// Versions that the owner has announced as missing, and when this keeper heard of them.
pub(super) struct Announcement {
    pub(super) heard: Instant,
    pub(super) wanted: Vec<StampedId>,
}

impl Merge {
    pub(super) async fn supply(&self, Announcement { heard, wanted }: Announcement) -> Result<(), Interrupted> {
        let entries = self.keeper.ledger.entries(wanted.iter().map(|it| it.id.clone()).collect()).await?;
        let mut by_rank = BTreeMap::<u32, Vec<_>>::new();
        let mut has_damaged = false;
        for (StampedId { id, stamp }, entry) in wanted.into_iter().zip(entries) {
            let Some(entry) = entry.filter(|entry| entry.version.stamp >= stamp) else { continue };
            match entry.condition {
                Condition::Sound => {
                    let rank = self.round.view().rank(&id);
                    by_rank.entry(rank).or_default().push(StampedId { id, stamp: entry.version.stamp });
                }
                Condition::Damaged => has_damaged = true,
                Condition::Suspect => {}
            }
        }
        let catalog = &self.keeper.name;
        for (rank, claims) in by_rank {
            sleep_until(heard + STAGGER * rank).await;
            let mut left = &claims[..];
            while !left.is_empty() {
                let is_throttled = self.keeper.context.settings().leader_throttled.of(catalog);
                let at_once = if is_throttled { THROTTLED_BATCH } else { CLAIMS_PER_CALL };
                let claims = left.split_off(..at_once.min(left.len())).unwrap_or_default();
                let bytes = self.put(ask!(self, Ask::Claim(claims.to_vec()), Answer::Won(ids) => ids)).await?;
                self.round.peers.throttle(Direction::Sending, catalog, bytes).await;
            }
        }
        // A damaged record may be listed on this keeper's word alone, and would then be wanted for ever.
        if has_damaged {
            ask!(self, Ask::Reset, Answer::Done => ());
        }
        Ok(())
    }

    /// Returns how many bytes it has put.
    async fn put(&self, mut won: Vec<Id>) -> Result<usize, Interrupted> {
        let mut bytes = 0;
        while !won.is_empty() {
            let results = self.keeper.read(won.clone(), PUT_BYTES).await?;
            won.drain(..results.len());
            bytes += results.iter().map(ReadResult::size).sum::<usize>();
            let records = results.into_iter().filter_map(ReadResult::found).collect();
            let taken = ask!(self, Ask::Put(records), Answer::Taken(count) => count);
            self.keeper.counters.heal_puts.fetch_add(taken as u64, SeqCst);
        }
        Ok(bytes)
    }
}
