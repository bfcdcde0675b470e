//! Fills a large store that is empty straight from the other keepers, before it compares with any.
//!
//! Where all of a partition is lacking there is no difference to find. And if no other keeper lacks it, the missing set
//! has no put to save. So the records are simply read in order, and each is still sent once.
//!
//! This is only a head start. The merge follows as always, and heals whatever a bootstrap has left out or cut short.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use filbert_core::reconcile::{IdHash, report::Slice};
use filbert_protocol::{MemberId, PartitionId};
use futures_util::{StreamExt, future::join_all, stream};
use tokio::time::{Instant, sleep};

use super::{Keeper, RETRY_AFTER};
use crate::{
    comparisons::Sketches,
    in_flight::InFlightGuard,
    ledger::Change,
    message::{Answer, Ask, ViewId},
    record::Record,
    round::Round,
};

/// The merge alone heals fewer ids than this in a moment.
const MIN_IDS: u64 = 8192;
/// A partition counts as empty if the others have this many times as much of it. It may have had some writes already.
const EMPTY_RATIO: u64 = 32;
const PAGE_BYTES: usize = 1 << 20;
const PAGES_IN_FLIGHT: usize = 6;
/// How long another keeper has to enter the round. Comparisons with this keeper wait for that.
const DECIDE_WITHIN: Duration = Duration::from_millis(1500);

impl Keeper {
    /// Comparisons wait from this call on, so call it before the round begins. Other keepers' wait only until the
    /// partitions that this one owns are copied.
    pub(crate) fn bootstrap(self: &Arc<Self>, round: Arc<Round>) -> impl Future<Output = ()> + use<> {
        let keeper = self.clone();
        let guards = (!self.is_whole()).then(|| (self.saving.begin(), self.bootstrapping.begin()));
        async move {
            if let Some((saving, _bootstrapping)) = guards {
                Box::pin(keeper.copy_empty_partitions(&round, saving)).await;
                round.left_to_copy.store(0, SeqCst);
            }
        }
    }

    pub(crate) async fn finish_bootstrap(&self) {
        self.bootstrapping.drain().await;
    }

    async fn copy_empty_partitions(self: &Arc<Self>, round: &Arc<Round>, saving: InFlightGuard) -> Option<()> {
        let me = round.view().me;
        let others = Vec::from_iter(round.view().keepers.iter().copied().filter(|&other| other != me));
        let empty = self.plan_bootstrap(round, &others).await?;
        round.has_lacked.store(true, SeqCst);
        let copy = async |partitions: Vec<PartitionId>| {
            let copy = |partition: PartitionId| {
                self.copy_partition(round, others[partition.index() % others.len()], partition)
            };
            let copies = stream::iter(partitions).map(copy).buffer_unordered(PAGES_IN_FLIGHT);
            copies.all(async |copied| copied.is_some()).await.then_some(())
        };
        let (own, rest) = empty.into_iter().partition(|&partition| round.peers.owner(partition) == me);
        copy(own).await?;
        drop(saving);
        copy(rest).await
    }

    /// The partitions to copy, unless they are small or another keeper is filling too.
    async fn plan_bootstrap(&self, round: &Round, others: &[MemberId]) -> Option<Vec<PartitionId>> {
        let (&first, rest) = others.split_first()?;
        self.ledger.conform_to(round.metadata).await.ok()?;
        (!self.is_whole()).then_some(())?;
        let theirs = self.census_of(round, first).await?;
        let empty = self.ledger.index(None, |index| {
            let is_empty = |&(partition, theirs): &_| index.entries_in(partition) * EMPTY_RATIO < u64::from(theirs);
            Vec::from_iter(PartitionId::all().zip(theirs).filter(is_empty))
        });
        let empty = empty.await.ok()?;
        let ids = Some(empty.iter().map(|&(_, ids)| u64::from(ids)).sum()).filter(|&ids| ids >= MIN_IDS)?;
        join_all(rest.iter().map(|&other| self.census_of(round, other)))
            .await
            .into_iter()
            .collect::<Option<Vec<_>>>()?;
        round.left_to_copy.store(ids, SeqCst);
        Some(empty.into_iter().map(|(partition, _)| partition).collect())
    }

    /// How many ids another keeper has in each partition, if it is whole.
    async fn census_of(&self, round: &Round, keeper: MemberId) -> Option<Vec<u32>> {
        let deadline = Instant::now() + DECIDE_WITHIN;
        loop {
            match self.ask(round, keeper, Ask::Census).await? {
                Answer::Census(ids) => return Some(ids),
                Answer::Stale if Instant::now() < deadline => sleep(RETRY_AFTER).await,
                _ => return None,
            }
        }
    }

    async fn copy_partition(
        self: &Arc<Self>,
        round: &Arc<Round>,
        from: MemberId,
        partition: PartitionId,
    ) -> Option<()> {
        let mut next = Some(IdHash(0));
        while let Some(first) = next {
            // A throttle is for the merge to keep.
            (!self.context.settings().follower_throttled.of(&self.name)).then_some(())?;
            let Answer::Copied(records, rest) = self.ask(round, from, Ask::Copy(partition, first)).await? else {
                return None;
            };
            records.iter().all(Record::is_acceptable).then_some(())?;
            let count = records.len() as u64;
            let saved = self.save_news(round, records.into_iter().map(Change::Save).collect()).await.ok()??;
            self.counters.healed.fetch_add(saved.changed.len() as u64, SeqCst);
            round.left_to_copy.update(SeqCst, SeqCst, |left| left.saturating_sub(count));
            next = rest.filter(|&rest| rest > first);
        }
        Some(())
    }

    pub(super) async fn answer_census(&self, view: ViewId) -> Option<Answer> {
        let metadata = self.round_under(view)?.metadata;
        let ids = self.ledger.index(Some(metadata), |index| {
            PartitionId::all().map(|partition| index.sketch(partition).len() as u32).collect()
        });
        Some(ids.await.ok().filter(|_| self.is_whole()).map_or(Answer::Refused, Answer::Census))
    }

    pub(super) async fn answer_copy(&self, view: ViewId, partition: PartitionId, first: IdHash) -> Option<Answer> {
        self.ledger.conform_to(self.round_under(view)?.metadata).await.ok()?;
        (!self.context.settings().leader_throttled.of(&self.name)).then_some(())?;
        let (records, rest) = self.ledger.copy(partition, Slice { first, ..Slice::ALL }, PAGE_BYTES).await.ok()?;
        let puts = records.iter().filter(|record| record.body.is_some()).count();
        self.counters.heal_puts.fetch_add(puts as u64, SeqCst);
        Some(Answer::Copied(records, rest))
    }
}
