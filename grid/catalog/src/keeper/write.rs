//! Every change to the store goes through here, so that the other keepers hear of what it brings.
//!
//! A user's write is committed locally first, and then *shared*: sent to its owner, which passes it on and says
//! whether enough keepers have saved it. A write that cannot be shared stands, and the next comparison finds it.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use filbert_protocol::{Data, Error, Imported, Receipt, Settlement, codec};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use super::{Keeper, MAX_WAIT, RETRY_AFTER, pair::Pair, share::Route};
use crate::{
    conflict,
    context::Context,
    in_flight::InFlightGuard,
    ledger::{Change, Changed, Outcome},
    message::{Answer, Ask},
    metadata::Metadata,
    record::{Id, Listing, Record, StampedId, check_id},
    round::Round,
    store::{Result, StoreError},
};

/// How long a write waits for its copies. After that it is acknowledged as local, and goes on being sent.
const RECEIPT_WITHIN: Duration = Duration::from_secs(5);
/// A store that refuses more of one batch than this is taken to be failing.
const MAX_REFUSED: usize = 64;
/// How often a commit gives way to the service's own writes to its rows.
const MAX_CONTENDED: usize = 8;

/// A batch of a user's writes that has passed its checks. They need no keeper, so a bad write makes no catalog.
pub struct Writes(pub(super) Vec<Change>);

/// What came of a user's writes.
pub(super) struct Acknowledged {
    pub(super) imported: Imported,
    pub(super) written: Vec<StampedId>,
    /// See [`Outcome::replaced`].
    pub(super) replaced: u64,
}

/// What came of the changes that a pair brought.
pub(crate) struct Taken {
    /// The versions whose content is still needed.
    pub(crate) lacking: Vec<Listing>,
    /// How many records were new here, though this keeper had not asked for them.
    pub(crate) unwanted_news: u64,
    /// How many keepers that count as copies have saved the records, this one included.
    pub(crate) copies: usize,
}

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

    /// Resolutions of conflicts.
    pub fn settle(context: &Context, settlements: Vec<Settlement>) -> Result<Self, Error> {
        let wall = context.clock.now();
        let settlements = settlements.into_iter().map(|settlement| (settlement.id.clone(), settlement));
        Self::checked(settlements, |_, settlement| Change::Settle { settlement, wall })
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
    pub async fn write(self: &Arc<Self>, writes: Writes) -> Result<Imported> {
        Ok(self.write_and_tell(writes).await?.imported)
    }

    pub(super) async fn write_and_tell(self: &Arc<Self>, Writes(changes): Writes) -> Result<Acknowledged> {
        let keeper = self.clone();
        let slot = self.write_slots.clone().acquire_owned().await;
        let (acknowledge, acknowledged) = oneshot::channel();
        let changing = self.changing.begin();
        self.context.host.spawn(async move {
            keeper.store_and_share(changes, |result| drop(acknowledge.send(result))).await;
            drop((changing, slot));
        });
        acknowledged.await.unwrap_or_else(|_| Err(stopped()))
    }

    async fn store_and_share(self: &Arc<Self>, changes: Vec<Change>, acknowledge: impl FnOnce(Result<Acknowledged>)) {
        let mut changes = self.with_replaced_records(changes).await;
        let route = self.route();
        // Where it is plain that nobody else will have the writes, counting them needs no second commit.
        let is_counted = !route.leads_anywhere && route.receipt(0) == Receipt::Local;
        changes.extend(is_counted.then_some(Change::CountUnshared));
        match self.commit(changes, None, &route.pairs).await {
            Ok(outcome) => self.share_stored(outcome, &route, is_counted, |done| acknowledge(Ok(done))).await,
            Err(error) => acknowledge(Err(error)),
        }
    }

    /// `is_counted` says that the store has counted the writes as unshared already.
    pub(super) async fn share_stored(
        &self,
        mut outcome: Outcome,
        route: &Route,
        is_counted: bool,
        acknowledge: impl FnOnce(Acknowledged),
    ) {
        let written = std::mem::take(&mut outcome.written);
        let stamps = written.iter().map(|it| StampedId { id: it.id.clone(), stamp: it.version.stamp }).collect();
        let replaced = outcome.replaced;
        let new_writes = written.len() as u64 - outcome.unchanged;
        let mut imported = Imported::new(Receipt::Shared, outcome.declined);
        imported.unchanged = outcome.unchanged;

        let mut sharing = pin!(async {
            self.offer(outcome).await;
            if written.is_empty() { None } else { Some(self.share(written, route).await) }
        });
        let shared = timeout(RECEIPT_WITHIN, &mut sharing).await;
        let saved = shared.as_ref().map_or(Some(0), |saved| *saved);
        imported.receipt = saved.map_or(Receipt::Shared, |saved| route.receipt(saved));
        if imported.receipt == Receipt::Local && saved == Some(0) {
            if !is_counted {
                // The writes stand even if their count cannot be stored.
                let _ = self.ledger.apply(vec![Change::AddUnshared(new_writes as i64)]).await;
            }
            self.has_unshared.notify_one();
        }
        acknowledge(Acknowledged { imported, written: stamps, replaced });
        if shared.is_err() {
            sharing.await;
        }
    }

    /// Stores what a pair has brought, and passes it on to the group. `records` are those that are in the changes.
    pub(crate) async fn take_from(
        self: &Arc<Self>,
        pair: &Arc<Pair>,
        changes: Vec<Change>,
        mut records: Vec<Record>,
        copies: usize,
    ) -> Result<Taken> {
        let keeper = self.clone();
        let source = [pair.clone()];
        let take = self.run_to_completion(async move {
            // A purge ends its cluster's pairs, and then waits for the changes that have begun.
            if source[0].has_ended() {
                return Err(StoreError::Failed("the pair has ended".into()));
            }
            let wanted =
                BTreeSet::from_iter(records.iter().map(|it| it.id.clone()).filter(|id| keeper.wants.lock().has(id)));
            let under = *keeper.agreed.lock();
            let mut outcome = keeper.commit_what_fits(changes, under, &source).await?;
            if outcome.is_outdated {
                return Err(StoreError::Failed("the catalog has been purged or dropped meanwhile".into()));
            }
            let mut changed = BTreeSet::from_iter(outcome.changed.drain(..).map(|changed| changed.id));
            let saved = BTreeSet::from_iter(outcome.covered.iter().map(|listing| listing.id.clone()));
            records.retain(|it| saved.contains(&it.id) && (changed.remove(&it.id) || copies > 0));
            // The rest came without content, so the group is offered their versions.
            outcome.to_offer.extend(outcome.covered.drain(..).filter(|listing| changed.contains(&listing.id)));
            let lacking = keeper.offer(outcome).await.lacking;

            let unwanted_news = records.iter().filter(|record| !wanted.contains(&record.id)).count() as u64;
            let own = keeper.round().map_or(0, |round| usize::from(round.reach().counts_as_a_copy(round.view().me)));
            let others = keeper.share_in_group(records, copies.saturating_sub(own)).await;
            Ok(Taken { lacking, unwanted_news, copies: others.saturating_add(own).min(copies) })
        });
        take.await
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
            let fetched = self.fetch(&round, &round.reach().neighbours, &ids).await;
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
        if !self.is_in(round) {
            return Ok(None);
        }
        let outcome = self.save_guarded(Some(saving), Some(round.metadata), changes).await?;
        Ok(Some(outcome).filter(|outcome| !outcome.is_outdated))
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
        self.save_guarded(None, None, changes).await
    }

    /// Drops `saving` once the changes are in the store, and before it calls any owner.
    async fn save_guarded(
        self: &Arc<Self>,
        saving: Option<InFlightGuard>,
        under: Option<Metadata>,
        changes: Vec<Change>,
    ) -> Result<Outcome> {
        let keeper = self.clone();
        let save = self.run_to_completion(async move {
            let outcome = keeper.commit_what_fits(changes, under, &[]).await;
            drop(saving);
            Ok(keeper.offer(outcome?).await)
        });
        save.await
    }

    /// One record that a service's table will not take must not keep out all that came with it. The result is still that
    /// of the whole batch.
    async fn commit_what_fits(
        self: &Arc<Self>,
        changes: Vec<Change>,
        under: Option<Metadata>,
        informed: &[Arc<Pair>],
    ) -> Result<Outcome> {
        let for_retry = (self.ledger.is_user_store && changes.len() > 1).then(|| changes.clone());
        let outcome = self.commit(changes, under, informed).await;
        let mut refused = 0;
        for change in for_retry.filter(|_| matches!(outcome, Err(StoreError::Failed(_)))).into_iter().flatten() {
            match self.commit(vec![change], under, informed).await {
                Ok(mut saved) => {
                    // What a pair has brought is news to the group.
                    saved.to_offer.extend(saved.covered.drain(..).filter(|_| !informed.is_empty()));
                    self.offer(saved).await;
                }
                Err(_) if refused == MAX_REFUSED => break,
                Err(_) => refused += 1,
            }
        }
        outcome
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
        result.await.unwrap_or_else(|_| Err(stopped()))
    }

    /// `under` is the metadata of the round in which other keepers have sent the changes, if they have.
    async fn commit(
        self: &Arc<Self>,
        mut changes: Vec<Change>,
        under: Option<Metadata>,
        informed: &[Arc<Pair>],
    ) -> Result<Outcome> {
        changes.splice(..0, under.map(Change::Under));
        for _ in (0..MAX_CONTENDED).filter(|_| self.ledger.is_capturing) {
            match self.ledger.apply(changes.clone()).await {
                Err(StoreError::Contended) => self.absorb_briefly().await?,
                result => return self.note_commit(result, informed),
            };
        }
        let result = self.ledger.apply(changes).await.map_err(|error| match error {
            StoreError::Contended => StoreError::Failed(error.to_string()),
            error => error,
        });
        self.note_commit(result, informed)
    }

    /// The `informed` pairs have sent these records, or are about to be sent them. All others queue what has changed.
    pub(super) fn note_commit(&self, result: Result<Outcome>, informed: &[Arc<Pair>]) -> Result<Outcome> {
        let outcome = result.inspect_err(|error| {
            *self.last_trouble.lock() = Some(format!("its store is failing: {error}"));
            if error.is_in_doubt() {
                self.compare_again();
            }
        })?;
        let pairs = self.pairs.lock().clone();
        for pair in pairs {
            if informed.iter().any(|other| Arc::ptr_eq(other, &pair)) {
                // What this keeper has made of the records, such as a conflict, is news to that pair too.
                let made_here = outcome.to_offer.iter().map(|it| Changed { id: it.id.clone(), has_new_content: false });
                pair.note_changes(Vec::from_iter(made_here).iter());
            } else {
                pair.note_changes(outcome.changed.iter());
            }
            if !outcome.damaged.is_empty() {
                pair.compare_again();
            }
        }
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
}

pub(super) fn stopped() -> StoreError {
    StoreError::InDoubt("the member stopped during the write".into())
}
