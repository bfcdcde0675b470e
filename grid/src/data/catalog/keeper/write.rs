//! Every change to the store goes through here, so that the other keepers hear of what it brings.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::Ordering::SeqCst},
};

use filbert_protocol::{Imported, Receipt};
use futures_util::future::join_all;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use super::{Keeper, PATIENCE, RETRY_AFTER, underway::Ticket};
use crate::data::{
    catalog::{
        ledger::{Change, Outcome},
        message::{Answer, Ask},
        record::{Listing, Record},
        round::Round,
    },
    store::{Result, StoreError},
};

/// A store that refuses more of one batch than this is taken to be failing.
const MAX_REFUSED: usize = 64;

impl Keeper {
    /// Stores users' changes, and shares them as far as it can.
    pub(in crate::data::catalog) async fn write(self: &Arc<Self>, changes: Vec<Change>) -> Result<Imported> {
        let (keeper, place) = (self.clone(), self.writes.clone().acquire_owned().await);
        let write = self.to_the_end(async move {
            let _place = place;
            let outcome = keeper.apply(keeper.after_what_they_replace(changes).await).await?;
            let receipt = keeper.share(outcome.written).await;
            if receipt == Receipt::Local {
                keeper.has_local_writes.store(true, SeqCst);
            }
            let mut imported = Imported::new(receipt, outcome.declined);
            imported.unchanged = outcome.unchanged;
            Ok(imported)
        });
        write.await
    }

    /// A write must descend from the record that the cluster has, or it would conflict with that, and might lose.
    /// So one that this keeper is still waiting for is fetched, and stored in the same commit.
    async fn after_what_they_replace(&self, changes: Vec<Change>) -> Vec<Change> {
        let is_whole = self.is_whole();
        let ids = changes.iter().map(Change::id).filter(|id| !is_whole || self.wants.lock().has(id));
        let ids = Vec::from_iter(BTreeSet::from_iter(ids));
        let deadline = Instant::now() + PATIENCE;
        let mut records = BTreeMap::new();
        while let Some(round) = self.round().filter(|_| records.len() < ids.len() && Instant::now() < deadline) {
            let fetched = self.fetch(&round, &ids).await;
            records.extend(fetched.records);
            if !fetched.is_incomplete {
                break;
            }
            // Just after a change of members, some keepers are not in this round yet.
            sleep(RETRY_AFTER).await;
        }
        records.into_values().map(Change::Fetched).chain(changes).collect()
    }

    /// Stores what another keeper has sent. `None` if its round is over.
    pub(in crate::data::catalog) async fn save_news(
        self: &Arc<Self>,
        round: &Arc<Round>,
        changes: Vec<Change>,
    ) -> Result<Option<Outcome>> {
        // Before the check, so that a comparison of the next round either waits for it or comes after the refusal.
        let saving = self.saving.begin();
        if self.round().is_none_or(|current| !Arc::ptr_eq(&current, round)) {
            return Ok(None);
        }
        self.absorb_holding(Some(saving), changes).await.map(Some)
    }

    /// Waits until the news that has been taken is in the store.
    ///
    /// News of an earlier round is not told again. If it reached an owner's store between two keepers' comparisons,
    /// the second would find nothing to offer, and the first would never hear of it.
    pub(in crate::data::catalog) async fn finish_saving(&self) {
        self.saving.drain().await;
    }

    /// Stores changes that are no user's.
    pub(in crate::data::catalog) async fn absorb(self: &Arc<Self>, changes: Vec<Change>) -> Result<Outcome> {
        self.absorb_holding(None, changes).await
    }

    async fn absorb_holding(self: &Arc<Self>, saving: Option<Ticket>, changes: Vec<Change>) -> Result<Outcome> {
        let keeper = self.clone();
        let absorb = self.to_the_end(async move {
            let spare = (keeper.ledger.is_the_users && changes.len() > 1).then(|| changes.clone());
            let outcome = keeper.store(changes).await;
            if let (Err(StoreError::Failed(_)), Some(changes)) = (&outcome, spare) {
                keeper.salvage(changes).await;
            }
            drop(saving);
            Ok(keeper.offer_arisen(outcome?).await)
        });
        absorb.await
    }

    /// One record that the service's table will not take must not keep out all that came with it.
    async fn salvage(&self, changes: Vec<Change>) {
        let mut refused = 0;
        for change in changes {
            refused += usize::from(self.apply(vec![change]).await.is_err());
            if refused > MAX_REFUSED {
                return;
            }
        }
    }

    /// Waits a little for the first merge, so that a new catalog's first writes go to every keeper
    /// directly and need no healing.
    pub(in crate::data::catalog) async fn first_merge(&self) {
        let merged = async {
            while !self.round().is_some_and(|round| round.has_settled.load(SeqCst)) {
                sleep(RETRY_AFTER / 4).await;
            }
        };
        let _ = timeout(PATIENCE, merged).await;
    }

    /// A change that is stored must be passed on, or marked as unshared, even if its caller has gone.
    async fn to_the_end<T: Send + 'static>(
        &self,
        change: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let (ticket, (done, result)) = (self.underway.begin(), oneshot::channel());
        self.host.spawn(async move {
            let result = change.await;
            drop(ticket);
            let _ = done.send(result);
        });
        result.await.unwrap_or_else(|_| Err(StoreError::InDoubt("the member stopped during the write".into())))
    }

    async fn apply(&self, changes: Vec<Change>) -> Result<Outcome> {
        Ok(self.offer_arisen(self.store(changes).await?).await)
    }

    async fn store(&self, changes: Vec<Change>) -> Result<Outcome> {
        let outcome = self.ledger.apply(changes).await.inspect_err(|error| {
            if !matches!(error, StoreError::Failed(_)) {
                self.round().iter().flat_map(|round| round.merges.values()).for_each(|merge| merge.compare_again());
            }
        })?;
        self.owner.settle(&outcome.covered);
        {
            let mut wants = self.wants.lock();
            outcome.written.iter().for_each(|record| _ = wants.satisfy(&record.id, record.version.stamp));
            let healed = outcome.covered.iter().filter(|(id, version)| wants.satisfy(id, version.stamp)).count();
            self.tally.healed.fetch_add(healed as u64 + outcome.deletes_learnt, SeqCst);
        }
        self.saved.notify_waiters();
        for id in &outcome.damaged {
            tracing::error!(catalog = %self.name, id = ?id, "a record is damaged on disk");
            self.round().inspect(|round| round.merges[&round.owner_of(id)].compare_again());
        }
        Ok(outcome)
    }

    async fn offer_arisen(&self, mut outcome: Outcome) -> Outcome {
        // With no round, the next one's merge finds these.
        let Some(round) = self.round() else { return outcome };
        for (owner, listings) in round.by_owner(std::mem::take(&mut outcome.arisen), |(id, _): &Listing| id) {
            if !matches!(self.ask(&round, owner, Ask::Offer(listings)).await, Some(Answer::Done)) {
                round.merges[&owner].compare_again();
            }
        }
        outcome
    }

    async fn share(&self, records: Vec<Record>) -> Receipt {
        // Of several writes to one id, only the last need travel.
        let last = BTreeMap::from_iter(records.into_iter().map(|record| (record.id.clone(), record)));
        let (mut records, mut receipt) = (Vec::from_iter(last.into_values()), Receipt::Shared);
        let deadline = Instant::now() + PATIENCE;
        while !records.is_empty() {
            let Some(round) = self.round() else { return Receipt::Local };
            let by_owner = round.by_owner(std::mem::take(&mut records), |record| &record.id);
            let shares = by_owner.iter().map(|(&owner, records)| {
                self.ask(&round, owner, Ask::Share { records: records.clone(), copies: round.copies_needed() })
            });
            let answers = join_all(shares).await;
            for ((owner, part), answer) in by_owner.into_iter().zip(answers) {
                match answer {
                    Some(Answer::Shared(true)) => {}
                    Some(Answer::Shared(false)) => receipt = Receipt::Local,
                    Some(Answer::Stale) if Instant::now() < deadline => records.extend(part),
                    _ => {
                        round.merges[&owner].compare_again();
                        receipt = Receipt::Local;
                    }
                }
            }
            if !records.is_empty() {
                sleep(RETRY_AFTER).await;
            }
        }
        receipt
    }
}
