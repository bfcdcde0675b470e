//! Drops tombstones, once no older version of their ids is left anywhere to come back.
//!
//! 1. Every keeper *vouches* that it holds the tombstones, and notes that it takes part. An absent one cannot. Each
//!    remote vouches too, and a tombstone that one of them still needs is kept.
//! 2. The purge is committed to the catalog's metadata. That begins a new round, which ends every call and empties
//!    every inbox in which an older version might still be on its way. It also tells any store that turns up later,
//!    restored or removed, that it has missed a purge.
//! 3. Every keeper drops the tombstones. A keeper that fails to only spreads them again.
//!
//! A mistaken own version is taken back in the same way, since it too would return from any keeper that kept it.

use std::{sync::Arc, time::Duration};

use filbert_core::reconcile::report::Slice;
use filbert_protocol::{Error, MemberId, PartitionId, Result, Sweep};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::{Keeper, MAX_WAIT, RETRY_AFTER};
use crate::{
    ledger::{Change, Class, Entry},
    message::{Answer, Ask, Purged, ViewId, Vouch},
    metadata::Purge,
    peers::Reach,
    record::{Id, StampedId, check_id},
    round::Round,
    store,
    version::Stamp,
};

/// One step of a purge ends after the partition in which it has found, or walked, this many.
const TOMBSTONES_PER_STEP: usize = 8192;
const ENTRIES_PER_STEP: usize = 500_000;
const CONVERGE_WITHIN: Duration = Duration::from_secs(3);
const ANSWER_WITHIN: Duration = Duration::from_secs(5);
const QUARANTINED_PER_COMMIT: usize = 256;

impl Keeper {
    /// One step of a purge. A cursor is a partition's number.
    pub async fn purge(&self, cursor: Option<String>) -> Result<Sweep> {
        let first = cursor.map_or(Ok(0), |cursor| cursor.parse());
        let first = first.map_err(|_| Error::invalid("the cursor is not one that was given"))?;
        let round = self.converged_round(|_| true).await?;
        let (tombstones, next) = self.tombstones_from(first).await?;
        let mut sweep = Sweep { next: next.map(|next| next.to_string()), ..Sweep::default() };
        if !tombstones.is_empty() {
            sweep.count = self.forget_everywhere(&round, Purged::Tombstones, tombstones).await? as u64;
        }
        Ok(sweep)
    }

    /// Takes away an id's own version on every keeper, and says whether it had one.
    pub async fn reset_version(&self, id: &str) -> Result<bool> {
        if check_id(id).is_err() {
            return Ok(false);
        }
        let id = Id::from(id);
        let stamp = async || -> Result<Option<Stamp>> {
            let entry = self.ledger.entries(vec![id.clone()]).await?.pop().flatten();
            Ok(entry.map(|entry| entry.version.stamp).filter(|stamp| stamp.own.is_some()))
        };
        let round = self.converged_round(|_| true).await?;
        let Some(mistaken) = stamp().await? else { return Ok(false) };
        let versions = vec![StampedId { id: id.clone(), stamp: mistaken }];
        if self.forget_everywhere(&round, Purged::OwnVersions, versions).await? == 0 {
            let advice = "remove the remote and reset the version, in both clusters, and add it again";
            return Err(Error::invalid(format!("a remote has this version, and would send it back; {advice}")));
        }
        self.converged_round(|_| true).await?;
        match stamp().await? {
            Some(stamp) if stamp.own >= mistaken.own => {
                Err(Error::unavailable(format!("`{id}` was written meanwhile")))
            }
            _ => Ok(true),
        }
    }

    /// Returns how many of the versions it has purged. The rest are needed by some remote.
    async fn forget_everywhere(&self, round: &Round, what: Purged, versions: Vec<StampedId>) -> Result<usize> {
        let last = round.metadata.last_purge;
        let reach = round.reach();
        let roster = reach.roster.filter(|_| reach.has_everyone()).ok_or_else(not_converged)?;
        if !reach.is_direct() {
            return Err(Error::invalid("this member has no link to some of the others; ask one that reaches them all"));
        }
        // In a cluster that was founded anew, the store knows of a later purge than the metadata does.
        let last_number = last.number.max(self.ledger.last_purge().await?);
        let number = (self.context.clock.now().as_micros() as u64).max(last_number + 1);
        let mut vouch = Vouch { purge: number, what, versions };
        let mut granted = round.peers.ask_remotes(&self.name, &vouch).await?.into_iter();
        vouch.versions.retain(|_| granted.next() == Some(true));
        let versions = vouch.versions.clone();
        if versions.is_empty() {
            return Ok(0);
        }
        self.ask_all(round, &reach, "has not merged", Ask::Vouch(vouch)).await?;

        let deletes = versions.iter().filter(|_| what == Purged::Tombstones).map(|version| version.stamp.time);
        let purge = Purge { number, horizon: deletes.fold(last.horizon, u64::max) };
        let committed = round.peers.commit_purge(&self.name, roster, purge).await;
        committed.map_err(|error| Error::unavailable(error.to_string()))?;

        // A keeper that has joined since the commit has had the versions from the others, and must drop them too.
        loop {
            let next = self.converged_round(|next| next.metadata.last_purge == purge).await?;
            let asked = next.reach();
            self.ask_all(&next, &asked, "could not write to its store", Ask::Purge(what, versions.clone())).await?;
            if next.reach().topology.keepers().eq(asked.topology.keepers()) {
                return Ok(versions.len());
            }
        }
    }

    pub(super) async fn vouch(&self, view: ViewId, Vouch { purge, versions, .. }: Vouch) -> Answer {
        let vouch = async {
            self.ledger.conform_to(self.round_under(view)?.metadata).await.ok()?;
            let entries = self.ledger.entries(versions.iter().map(|it| it.id.clone()).collect()).await.ok()?;
            let has = |entry: &Option<Entry>, stamp| entry.as_ref().is_some_and(|entry| entry.version.stamp >= stamp);
            entries.iter().zip(&versions).all(|(entry, version)| has(entry, version.stamp)).then_some(())?;
            // An older write that is still being shared would try again in the new round.
            self.changing.drain().await;
            self.ledger.take_part_in(purge).await.ok()
        };
        vouch.await.map_or(Answer::Refused, |()| Answer::Done)
    }

    pub(super) async fn forget(&self, from: MemberId, view: ViewId, what: Purged, versions: Vec<StampedId>) -> Answer {
        let Some(round) = self.round_under(view) else { return Answer::Stale };
        // The store must remember the purge before it forgets anything, or it would take the records back after a restart.
        if self.ledger.conform_to(round.metadata).await.is_err() {
            return Answer::Refused;
        }
        // The last round's news may still be on its way to the store.
        self.changing.drain().await;
        // Nothing is dropped if the group has changed since the caller asked, because a newcomer that it did not ask may
        // have the versions. If the group changes later, its comparisons wait for this guard.
        let _saving = self.saving.begin();
        if !self.is_in(&round) || round.id != view && round.view().keepers.contains(&from) {
            return Answer::Stale;
        }
        let change = match what {
            Purged::Tombstones => Change::Purge,
            Purged::OwnVersions => Change::ResetVersion,
        };
        self.ledger.apply(versions.into_iter().map(change).collect()).await.map_or(Answer::Refused, |_| Answer::Done)
    }

    /// Waits for a round that `fits`, in which all keepers are present and have converged.
    async fn converged_round(&self, fits: impl Fn(&Round) -> bool) -> Result<Arc<Round>> {
        if self.round().is_none_or(|round| round.reach().roster.is_none()) {
            return Err(Error::unavailable("this needs every member, and this one has no quorum"));
        }
        let wait = async {
            loop {
                if let Some(round) = self.round().filter(|round| fits(round) && round.reach().has_all_live()) {
                    if let Some(absent) = round.reach().absent.first() {
                        return Err(Error::invalid(format!(
                            "member {absent} is absent and may lack a tombstone; start it, or `filbert member remove` it"
                        )));
                    }
                    if self.has_converged().await && self.is_in(&round) {
                        return Ok(round);
                    }
                }
                sleep(RETRY_AFTER).await;
            }
        };
        timeout(CONVERGE_WITHIN, wait).await.map_err(|_| not_converged())?
    }

    /// The tombstones of one step, and the partition at which the next step begins.
    async fn tombstones_from(&self, first: usize) -> Result<(Vec<StampedId>, Option<PartitionId>)> {
        let mut tombstones = Vec::new();
        let mut walked = 0;
        for partition in PartitionId::all().skip(first) {
            if tombstones.len() >= TOMBSTONES_PER_STEP || walked >= ENTRIES_PER_STEP {
                return Ok((tombstones, Some(partition)));
            }
            if self.ledger.index(None, |index| index.count_in(partition, Class::Tombstone)).await? > 0 {
                let listings = self.ledger.walk(partition, Slice::ALL).await?;
                walked += listings.len();
                tombstones.extend(listings.into_iter().map(StampedId::from).filter(|it| it.stamp.is_tombstone()));
            }
        }
        Ok((tombstones, None))
    }

    /// Fails unless every keeper does as it is asked. `refusal` says what it means if one refuses.
    async fn ask_all(&self, round: &Round, reach: &Reach, refusal: &str, ask: Ask) -> Result<()> {
        let keepers = Vec::from_iter(reach.topology.keepers());
        let answer = async |&keeper| timeout(ANSWER_WITHIN, self.ask(round, keeper, ask.clone())).await.ok()?;
        let answers = join_all(keepers.iter().map(&answer)).await;
        match keepers.iter().zip(answers).find(|(_, answer)| !matches!(answer, Some(Answer::Done))) {
            Some((keeper, Some(Answer::Refused))) => Err(Error::unavailable(format!("member {keeper} {refusal}"))),
            Some((keeper, _)) => Err(Error::unavailable(format!("member {keeper} did not take part in the purge"))),
            None => Ok(()),
        }
    }

    /// After a missed purge, a record that no other keeper turns out to have may have been deleted, and must not come
    /// back. But it may also be a write that was never shared. So it is kept as a conflict.
    pub(crate) async fn quarantine_suspects(self: Arc<Self>, round: Arc<Round>) {
        let catalog = &self.name;
        loop {
            let reach = round.reach();
            match self.ledger.index(Some(round.metadata), |index| index.count(Class::Suspect)).await {
                Ok(0) => return,
                Ok(_) if !round.is_healed() => self.context.changed.until(|| round.is_healed()).await,
                Ok(_) if !reach.has_all_live() || !self.has_converged().await || round.reach() != reach => {
                    sleep(RETRY_AFTER * 5).await;
                }
                Ok(_) if let Some(absent) = reach.absent.first() => {
                    let advice = "start that member or, if it is this one's old id, `filbert member remove` it";
                    tracing::warn!(%catalog, %absent, "the store missed a purge, and an absent member may have records that it has set aside; {advice}");
                    if round.peers.reach().clone().wait_for(|now| now.absent != reach.absent).await.is_err() {
                        return;
                    }
                }
                Ok(_) if self.quarantine().await.is_ok() => {
                    return tracing::warn!(%catalog, "the store missed a purge; what only it had is kept as conflicts");
                }
                Ok(_) | Err(_) => sleep(MAX_WAIT).await,
            }
        }
    }

    async fn quarantine(self: &Arc<Self>) -> store::Result<()> {
        let mut from = String::new();
        loop {
            let ids = self.ledger.unsound(from, QUARANTINED_PER_COMMIT).await?;
            let Some(last) = ids.last() else { return Ok(()) };
            from = format!("{last}\0");
            self.save(ids.into_iter().map(Change::Quarantine).collect()).await?;
        }
    }
}

fn not_converged() -> Error {
    Error::unavailable("this needs every keeper to be connected, and to have merged")
}
