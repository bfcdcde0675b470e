//! Every change to the store goes through here, so that the other keepers hear of what it brings.
//!
//! A user's write is committed locally first, and then *shared*: sent to its owner, which passes it on and says
//! whether enough keepers have saved it. A write that cannot be shared stands, and the next comparison finds it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::Ordering::SeqCst},
};

use filbert_protocol::{Data, Error, Imported, Receipt, codec};
use futures_util::future::join_all;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep},
};

use super::{Keeper, MAX_WAIT, RETRY_AFTER, in_flight::InFlightGuard};
use crate::{
    conflict,
    context::Context,
    ledger::{Change, Outcome},
    message::{Answer, Ask},
    record::{Id, Record, check_id},
    round::Round,
    store::{Result, StoreError},
};

/// A store that refuses more of one batch than this is taken to be failing.
const MAX_REFUSED: usize = 64;

/// A batch of a user's writes that has passed its checks. They need no keeper, so a bad write makes no catalog.
pub struct Writes(Vec<Change>);

impl Writes {
    /// `None` deletes.
    pub fn put(context: &Context, changes: Vec<(String, Option<Data>)>) -> Result<Self, Error> {
        let wall = context.clock.now();
        Self::checked(changes, |id, body| Change::Write { id, body, wall })
    }

    /// Like [`put`](Self::put), but a record whose content is unchanged keeps its version.
    pub fn import(context: &Context, records: Vec<(String, Data)>) -> Result<Self, Error> {
        let wall = context.clock.now();
        Self::checked(records, |id, body| Change::Import { id, body, wall })
    }

    /// Records that come with the user's own versions.
    pub fn versioned(records: Vec<(String, Data)>, versions: Vec<i64>) -> Result<Self, Error> {
        if records.len() != versions.len() {
            return Err(Error::invalid("each record needs one version"));
        }
        let records = records.into_iter().zip(versions).map(|((id, body), own)| (id, (body, own)));
        Self::checked(records, |id, (body, own)| Change::Versioned { id, body, own })
    }

    /// A page of a backup.
    pub fn load(page: &Data) -> Result<Self, Error> {
        let records: Vec<Record> = codec::unseal(page)?;
        let has_valid_id = |record: &Record| conflict::is_conflict(&record.id) || check_id(&record.id).is_ok();
        if let Some(Record { id, .. }) = records.iter().find(|it| !(has_valid_id(it) && it.is_acceptable())) {
            return Err(Error::invalid(format!("record {id:?} is damaged")));
        }
        Ok(Self(records.into_iter().map(Change::Restore).collect()))
    }

    fn checked<T>(
        items: impl IntoIterator<Item = (String, T)>,
        change: impl Fn(Id, T) -> Change,
    ) -> Result<Self, Error> {
        let changes = items.into_iter().map(|(id, item)| check_id(&id).map(|()| change(id.into(), item)));
        changes.collect::<Result<_, _>>().map(Self).map_err(Error::invalid)
    }
}

impl Keeper {
    /// Stores a user's writes, and shares them as far as it can. To drop the future does not stop them.
    pub async fn write(self: &Arc<Self>, Writes(changes): Writes) -> Result<Imported> {
        let keeper = self.clone();
        let slot = self.write_slots.clone().acquire_owned().await;
        let write = self.run_to_completion(async move {
            let _slot = slot;
            let outcome = keeper.commit_and_offer(keeper.with_replaced_records(changes).await).await?;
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

    /// Dismisses a conflict, and with `restore` writes its content to the id. `None` if there is no such conflict.
    pub async fn resolve(self: &Arc<Self>, id: &str, key: &str, restore: bool) -> Result<Option<Receipt>> {
        let change = Change::Resolve { conflict: conflict::id(id, key), restore, wall: self.context.clock.now() };
        let resolved = self.write(Writes(vec![change])).await?;
        Ok((resolved.outdated == 0).then_some(resolved.receipt))
    }

    /// A write must descend from the record that the cluster has, or it would conflict with that, and might lose.
    /// So any such record that this keeper may lack is fetched, and put ahead of the writes in the same commit.
    async fn with_replaced_records(&self, changes: Vec<Change>) -> Vec<Change> {
        let is_whole = self.is_whole();
        let ids = changes.iter().map(Change::id).filter(|id| !is_whole || self.wants.lock().has(id));
        let ids = Vec::from_iter(BTreeSet::from_iter(ids));
        let deadline = Instant::now() + MAX_WAIT;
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

    /// Stores what another keeper has sent in a round. `None` if that round is over: see [`Self::finish_saving`].
    pub(crate) async fn save_news(
        self: &Arc<Self>,
        round: &Arc<Round>,
        changes: Vec<Change>,
    ) -> Result<Option<Outcome>> {
        // Before the check, so that a comparison of the next round either waits for the news or follows its refusal.
        let saving = self.saving.begin();
        if self.round().is_none_or(|current| !Arc::ptr_eq(&current, round)) {
            return Ok(None);
        }
        self.save_guarded(Some(saving), changes).await.map(Some)
    }

    /// Waits until the news that has been taken is in the store.
    ///
    /// News of an earlier round is not told again. If it reached an owner's store between two keepers' comparisons,
    /// the second would find nothing to offer, and the first would never hear of it.
    pub(crate) async fn finish_saving(&self) {
        self.saving.drain().await;
    }

    /// Stores changes that no user has made.
    pub(super) async fn save(self: &Arc<Self>, changes: Vec<Change>) -> Result<Outcome> {
        self.save_guarded(None, changes).await
    }

    /// Drops `saving` once the changes are in the store, and before it calls any owner.
    async fn save_guarded(self: &Arc<Self>, saving: Option<InFlightGuard>, changes: Vec<Change>) -> Result<Outcome> {
        let keeper = self.clone();
        let save = self.run_to_completion(async move {
            let for_retry = (keeper.ledger.is_user_store && changes.len() > 1).then(|| changes.clone());
            let outcome = keeper.commit(changes).await;
            if let (Err(StoreError::Failed(_)), Some(changes)) = (&outcome, for_retry) {
                keeper.commit_one_by_one(changes).await;
            }
            drop(saving);
            Ok(keeper.offer(outcome?).await)
        });
        save.await
    }

    /// One record that a service's table will not take must not keep out all that came with it.
    async fn commit_one_by_one(&self, changes: Vec<Change>) {
        let mut refused = 0;
        for change in changes {
            refused += usize::from(self.commit_and_offer(vec![change]).await.is_err());
            if refused > MAX_REFUSED {
                return;
            }
        }
    }

    /// Runs a change in a task of its own. Once it is stored the owners must hear of it, even if its caller has gone.
    pub(super) async fn run_to_completion<T: Send + 'static>(
        &self,
        change: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let changing = self.changing.begin();
        let (done, result) = oneshot::channel();
        self.context.host.spawn(async move {
            let result = change.await;
            drop(changing);
            let _ = done.send(result);
        });
        result.await.unwrap_or_else(|_| Err(StoreError::InDoubt("the member stopped during the write".into())))
    }

    async fn commit_and_offer(&self, changes: Vec<Change>) -> Result<Outcome> {
        Ok(self.offer(self.commit(changes).await?).await)
    }

    async fn commit(&self, changes: Vec<Change>) -> Result<Outcome> {
        let outcome = self.ledger.apply(changes).await.inspect_err(|error| {
            if !matches!(error, StoreError::Failed(_)) {
                self.compare_again();
            }
        })?;
        self.owner.note_stored(&outcome.covered);
        {
            let mut wants = self.wants.lock();
            outcome.written.iter().for_each(|record| _ = wants.satisfy(&record.id, record.version.stamp));
            let healed = outcome.covered.iter().filter(|it| wants.satisfy(&it.id, it.version.stamp)).count();
            self.counters.healed.fetch_add(healed as u64 + outcome.deletes_learnt, SeqCst);
        }
        self.saved.notify();
        self.context.changed.notify();
        for id in &outcome.damaged {
            tracing::error!(catalog = %self.name, id = ?id, "a record is damaged on disk");
            self.round().inspect(|round| round.merges[&round.owner_of(id)].compare_again());
        }
        Ok(outcome)
    }

    /// Tells the owners of the versions in `to_offer`. With no round, the next one's merge finds them.
    async fn offer(&self, mut outcome: Outcome) -> Outcome {
        let Some(round) = self.round() else { return outcome };
        for (owner, listings) in round.by_owner(std::mem::take(&mut outcome.to_offer), |listing| &listing.id) {
            if !matches!(self.ask(&round, owner, Ask::Offer(listings)).await, Some(Answer::Done)) {
                round.merges[&owner].compare_again();
            }
        }
        outcome
    }

    async fn share(&self, records: Vec<Record>) -> Receipt {
        // Of several writes to one id, only the last need travel.
        let last = BTreeMap::from_iter(records.into_iter().map(|record| (record.id.clone(), record)));
        let mut records = Vec::from_iter(last.into_values());
        let mut receipt = Receipt::Shared;
        let deadline = Instant::now() + MAX_WAIT;
        while !records.is_empty() {
            let Some(round) = self.round() else { return Receipt::Local };
            let by_owner = round.by_owner(std::mem::take(&mut records), |record| &record.id);
            let copies = round.view().copies_needed();
            let shares = by_owner
                .iter()
                .map(|(&owner, records)| self.ask(&round, owner, Ask::Share { records: records.clone(), copies }));
            let answers = join_all(shares).await;
            for ((owner, sent), answer) in by_owner.into_iter().zip(answers) {
                match answer {
                    Some(Answer::Shared(true)) => {}
                    Some(Answer::Shared(false)) => receipt = Receipt::Local,
                    Some(Answer::Stale) if Instant::now() < deadline => records.extend(sent),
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
