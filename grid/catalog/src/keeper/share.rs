//! Passes new records on to the other keepers, and counts those that have saved them.
//!
//! Within the group a record goes by way of its owner. If the group is too small for a receipt of `shared`, as an edge's
//! is, a write is also pushed straight to this keeper's partners.

use std::{sync::Arc, time::Duration};

use filbert_protocol::Receipt;
use futures_util::future::join_all;
use indexmap::IndexMap;
use tokio::time::{Instant, sleep};

use super::{Keeper, MAX_WAIT, RETRY_AFTER, pair::Pair};
use crate::{
    ledger::Change,
    message::{Answer, Ask},
    record::Record,
    store::Result,
};

/// How often a keeper with unshared writes looks whether another has them by now.
const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Where a write must go for its receipt.
#[derive(Default)]
pub(super) struct Route {
    /// How many other keepers must save it. `None` if this keeper is cut off.
    copies: Option<usize>,
    /// How many of those its group cannot give.
    beyond_group: usize,
    pub(super) pairs: Vec<Arc<Pair>>,
    /// Whether any other keeper could save it now.
    pub(super) leads_anywhere: bool,
}

impl Route {
    pub(super) fn receipt(&self, saved: usize) -> Receipt {
        if self.copies.is_some_and(|copies| saved >= copies) { Receipt::Shared } else { Receipt::Local }
    }
}

impl Keeper {
    pub(super) fn route(&self) -> Route {
        let Some(round) = self.round() else { return Route::default() };
        let me = round.view().me;
        let reach = round.reach();
        let copies = reach.copies_needed(me);
        let in_group = round.view().keepers.iter().filter(|&&it| it != me && reach.counts_as_a_copy(it)).count();
        let beyond_group = copies.saturating_sub(in_group);
        let partners = reach.topology.partners_of(me).filter(|&partner| round.peers.is_responsive(partner));
        let useful = |&partner: &_| !reach.topology.is_edge(partner) || reach.counts_as_a_copy(partner);
        let pairs = Vec::from_iter(partners.filter(useful).filter_map(|it| self.pair_with(it)).take(beyond_group));
        Route { copies: Some(copies), beyond_group, leads_anywhere: in_group + pairs.len() > 0, pairs }
    }

    /// Returns how many other keepers have saved all of the records.
    pub(super) async fn share(&self, records: Vec<Record>, route: &Route) -> usize {
        // Of several writes to one id, only the last need travel.
        let last = IndexMap::<_, _>::from_iter(records.into_iter().map(|record| (record.id.clone(), record)));
        let records = Vec::from_iter(last.into_values());
        let pushes =
            join_all(route.pairs.iter().map(|pair| pair.clone().push_now(records.clone(), route.beyond_group)));
        let (in_group, beyond) = tokio::join!(biased; self.share_in_group(records, route.copies.unwrap_or(0)), pushes);
        beyond.into_iter().fold(in_group, usize::saturating_add)
    }

    /// Waits a little for `copies` other keepers to save the records, and returns how many have saved them all.
    pub(super) async fn share_in_group(&self, mut records: Vec<Record>, copies: usize) -> usize {
        let mut saved = usize::MAX;
        // This outlasts the time that it takes to notice that an owner has died.
        let deadline = Instant::now() + MAX_WAIT * 2;
        while !records.is_empty() {
            let Some(round) = self.round() else { return 0 };
            let by_owner = round.by_owner(std::mem::take(&mut records), |record| &record.id);
            let shares = by_owner
                .iter()
                .map(|(&owner, records)| self.ask(&round, owner, Ask::Share { records: records.clone(), copies }));
            let answers = join_all(shares).await;
            for ((owner, sent), answer) in by_owner.into_iter().zip(answers) {
                match answer {
                    Some(Answer::Shared(copies)) => saved = saved.min(copies),
                    Some(Answer::Stale) | None if Instant::now() < deadline => records.extend(sent),
                    _ => {
                        round.merges[&owner].compare_again();
                        saved = 0;
                    }
                }
            }
            if !records.is_empty() {
                sleep(RETRY_AFTER).await;
            }
        }
        saved
    }

    /// Takes writes off the count of the unshared, once a merge or a remote has taken them.
    pub(super) async fn count_down_unshared(self: Arc<Self>) {
        loop {
            match self.settle_unshared().await {
                Ok(0) => self.has_unshared.notified().await,
                Ok(_) | Err(_) => sleep(LOOK_EVERY).await,
            }
        }
    }

    /// Returns how many writes are still unshared.
    pub(super) async fn settle_unshared(&self) -> Result<u64> {
        if self.ledger.unshared().await? == 0 {
            return Ok(0);
        }
        // One at a time, or the same writes could be taken off twice.
        let _settling = self.settling.lock().await;
        let unshared = self.ledger.unshared().await?;
        if unshared > 0 && Box::pin(self.has_passed_everything_on()).await {
            self.ledger.apply(vec![Change::AddUnshared(-(unshared as i64))]).await?;
        }
        self.ledger.unshared().await
    }

    async fn has_passed_everything_on(&self) -> bool {
        let has_copies = self.round().is_some_and(|round| round.reach().other_copies(round.view().me) > 0);
        if has_copies && self.has_converged().await {
            return true;
        }
        let takes_all = |pair: &&Arc<Pair>| {
            pair.terms.partner.is_none() && pair.terms.sends && pair.terms.scope.prefixes.is_empty()
        };
        let remotes = Vec::from_iter(self.pairs.lock().iter().filter(takes_all).cloned());
        if remotes.is_empty() {
            return false;
        }
        self.changing.drain().await;
        join_all(remotes.iter().map(|pair| pair.flush())).await.contains(&true)
    }
}
