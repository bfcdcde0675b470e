//! Step 4: tries the locks of the wanted ids that the store holds, and puts those that it wins.

use std::{collections::BTreeMap, sync::atomic::Ordering::SeqCst, time::Duration};

use tokio::time::{Instant, sleep_until};

use super::{
    Interrupted, Merge,
    pacing::{FEW, size_of_records},
};
use crate::data::catalog::{
    keeper::Keeper,
    ledger::{Condition, Held},
    message::{Answer, Ask},
    record::Id,
    version::Stamp,
};

/// The head start that each holder of a wanted id has on the next in rank.
const STAGGER: Duration = Duration::from_millis(15);
const CLAIMS_PER_CALL: usize = 1024;
const PUT_BYTES: usize = 1 << 20;

/// Wanted ids, and when this keeper heard of them.
pub(super) type Announcement = (Instant, Vec<(Id, Stamp)>);

impl Merge {
    pub(super) async fn answer(&self, (heard, missing): Announcement) -> Result<(), Interrupted> {
        let entries = self.keeper.ledger.entries(missing.iter().map(|(id, _)| id.clone()).collect()).await?;
        let (mut by_rank, mut disappoints) = (BTreeMap::<u32, Vec<_>>::new(), false);
        for ((id, wanted), entry) in missing.into_iter().zip(entries) {
            let Some(entry) = entry.filter(|entry| entry.version.stamp >= wanted) else { continue };
            match entry.condition {
                Condition::Sound => by_rank.entry(self.round.rank(&id)).or_default().push((id, entry.version.stamp)),
                Condition::Damaged => disappoints = true,
                Condition::Suspect => {}
            }
        }
        for (rank, claims) in by_rank {
            sleep_until(heard + STAGGER * rank).await;
            let (mut left, Keeper { name, throttles, .. }) = (&claims[..], &*self.keeper);
            while !left.is_empty() {
                let at_once = if throttles.settings().leader_throttled.of(name) { FEW } else { CLAIMS_PER_CALL };
                let claims = left.split_off(..at_once.min(left.len())).unwrap_or_default();
                let bytes = self.put(ask!(self, Ask::Claim(claims.to_vec()), Answer::Won(ids) => ids)).await?;
                throttles.sending.pass(&[(name, bytes)]).await;
            }
        }
        // The id may be listed on this keeper's word alone, and would then be wanted for ever.
        if disappoints {
            ask!(self, Ask::Reset, Answer::Done => ());
        }
        Ok(())
    }

    /// Returns how many bytes it has put.
    async fn put(&self, mut won: Vec<Id>) -> Result<usize, Interrupted> {
        let mut bytes = 0;
        while !won.is_empty() {
            let held = self.keeper.held(won.clone(), PUT_BYTES).await?;
            won.drain(..held.len());
            bytes += size_of_records(&held);
            let records =
                held.into_iter().filter_map(|held| if let Held::Record(record) = held { Some(record) } else { None });
            let taken = ask!(self, Ask::Put(records.collect()), Answer::Taken(count) => count);
            self.keeper.tally.heal_puts.fetch_add(taken as u64, SeqCst);
        }
        Ok(bytes)
    }
}
