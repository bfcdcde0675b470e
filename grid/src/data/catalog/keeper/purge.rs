//! Drops tombstones, once no older version of their ids is left anywhere to come back.
//!
//! 1. Every keeper *vouches* that it holds them, and notes that it takes part. An absent one cannot.
//! 2. The purge is committed to the control log. That begins a new round, which ends every call and
//!    empties every inbox in which an older version might still be on its way. It also tells any
//!    store that turns up later, restored or removed, that it has missed one.
//! 3. Every keeper drops them. One that does not only spreads them again.
//!
//! A mistaken own version is taken back in the same way, since it too would return from any keeper that kept it.

use std::{sync::Arc, time::Duration};

use filbert_core::{
    cluster::{Command, Purge, Revision},
    reconcile::report::Slice,
};
use filbert_protocol::{Error, PartitionId, Result, Sweep};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::{Keeper, RETRY_AFTER};
use crate::{
    control::Cluster,
    data::catalog::{
        ledger::{Change, Class, Entry},
        message::{Answer, Ask, Purged},
        record::Id,
        round::Round,
        version::Stamp,
    },
};

/// One step ends after the partition in which it has found or walked this many.
const TOMBSTONES_PER_STEP: usize = 8192;
const ENTRIES_PER_STEP: usize = 500_000;
const LEVEL_WITHIN: Duration = Duration::from_secs(3);

impl Keeper {
    /// One step of a purge. A cursor is a partition's number.
    pub(in crate::data::catalog) async fn purge(&self, cluster: &Cluster, cursor: Option<String>) -> Result<Sweep> {
        let first = cursor.map_or(Ok(0), |cursor| cursor.parse());
        let first = first.map_err(|_| Error::invalid("the cursor is not one that was given"))?;
        let round = self.level_round(|_| true).await?;
        let (tombstones, next) = self.tombstones_from(first).await?;
        let sweep =
            Sweep { next: next.map(|next| next.to_string()), count: tombstones.len() as u64, ..Sweep::default() };
        if !tombstones.is_empty() {
            self.forget_everywhere(cluster, &round, Purged::Tombstones, tombstones).await?;
        }
        Ok(sweep)
    }

    /// Takes away an id's own version on every keeper, and says whether it had one.
    pub(in crate::data::catalog) async fn reset_version(&self, cluster: &Cluster, id: Id) -> Result<bool> {
        let stamp = async || -> Result<Option<Stamp>> {
            let entry = self.ledger.entries(vec![id.clone()]).await?.pop().flatten();
            Ok(entry.map(|entry| entry.version.stamp).filter(|stamp| stamp.own.is_some()))
        };
        let round = self.level_round(|_| true).await?;
        let Some(mistaken) = stamp().await? else { return Ok(false) };
        self.forget_everywhere(cluster, &round, Purged::OwnVersions, vec![(id.clone(), mistaken)]).await?;
        self.level_round(|_| true).await?;
        match stamp().await? {
            Some(stamp) if stamp.own >= mistaken.own => {
                Err(Error::unavailable(format!("`{id}` was written meanwhile")))
            }
            _ => Ok(true),
        }
    }

    async fn forget_everywhere(
        &self,
        cluster: &Cluster,
        round: &Round,
        what: Purged,
        versions: Vec<(Id, Stamp)>,
    ) -> Result<()> {
        let last = round.charter.purge;
        // The store's own is the higher one in a cluster that was founded anew.
        let number = (self.clock.now().as_micros() as u64).max(last.number.max(self.ledger.last_purge().await?) + 1);
        self.ask_all(round, "has not merged", || Ask::Vouch { purge: number, versions: versions.clone() }).await?;
        let deletes = versions.iter().filter(|_| what == Purged::Tombstones).map(|(_, stamp)| stamp.time);
        let purge = Purge { number, horizon: deletes.fold(last.horizon, u64::max) };
        let proposal =
            cluster.propose(Command::Purge { catalog: self.name.clone(), placement: round.placement, purge });
        proposal.await.map_err(|error| Error::unavailable(error.to_string()))?;
        let fenced = self.level_round(|next| next.charter.purge == purge && next.keepers == round.keepers).await?;
        self.ask_all(&fenced, "could not write to its store", || Ask::Purge(what, versions.clone())).await
    }

    pub(super) async fn vouch(&self, placement: Revision, purge: u64, versions: Vec<(Id, Stamp)>) -> Answer {
        let vouch = async {
            let round = self.round().filter(|round| round.placement == placement)?;
            self.ledger.index(Some(round.charter), |_| ()).await.ok()?;
            let entries = self.ledger.entries(versions.iter().map(|(id, _)| id.clone()).collect()).await.ok()?;
            let has = |entry: &Option<Entry>, stamp| entry.as_ref().is_some_and(|entry| entry.version.stamp >= stamp);
            entries.iter().zip(&versions).all(|(entry, &(_, stamp))| has(entry, stamp)).then_some(())?;
            // An older write that is still being shared would try again in the new round.
            self.underway.drain().await;
            self.ledger.take_part_in(purge).await.ok()
        };
        vouch.await.map_or(Answer::Refused, |()| Answer::Done)
    }

    pub(super) async fn forget(&self, placement: Revision, what: Purged, versions: Vec<(Id, Stamp)>) -> Answer {
        if self.round().is_none_or(|round| round.placement != placement) {
            return Answer::Stale;
        }
        // The last round's news may still be on its way to the store.
        self.underway.drain().await;
        let change = match what {
            Purged::Tombstones => Change::Purge,
            Purged::OwnVersions => Change::ResetVersion,
        };
        let changes = versions.into_iter().map(|(id, stamp)| change(id, stamp)).collect();
        self.ledger.apply(changes).await.map_or(Answer::Refused, |_| Answer::Done)
    }

    /// A round that `fits`, in which all keepers are present and level.
    async fn level_round(&self, fits: impl Fn(&Round) -> bool) -> Result<Arc<Round>> {
        let wait = async {
            loop {
                if let Some(round) = self.round().filter(|round| fits(round)) {
                    if let Some(absent) = round.absent.first() {
                        return Err(Error::invalid(format!(
                            "member {absent} is absent and may lack a tombstone; start it, or `filbert member remove` it"
                        )));
                    }
                    if self.is_level(Some(round.placement)).await {
                        return Ok(round);
                    }
                }
                sleep(RETRY_AFTER).await;
            }
        };
        let unlevel = |_| Error::unavailable("this needs every keeper to be connected, and to have merged");
        timeout(LEVEL_WITHIN, wait).await.map_err(unlevel)?
    }

    async fn tombstones_from(&self, first: usize) -> Result<(Vec<(Id, Stamp)>, Option<PartitionId>)> {
        let (mut tombstones, mut walked) = (Vec::new(), 0);
        for partition in PartitionId::all().skip(first) {
            if tombstones.len() >= TOMBSTONES_PER_STEP || walked >= ENTRIES_PER_STEP {
                return Ok((tombstones, Some(partition)));
            }
            if self.ledger.index(None, |index| index.count_in(partition, Class::Tombstone)).await? > 0 {
                let listings = self.ledger.walk(partition, Slice::ALL).await?;
                walked += listings.len();
                let stamps = listings.into_iter().map(|(id, version)| (id, version.stamp));
                tombstones.extend(stamps.filter(|(_, stamp)| stamp.is_tombstone()));
            }
        }
        Ok((tombstones, None))
    }

    async fn ask_all(&self, round: &Round, fault: &str, ask: impl Fn() -> Ask) -> Result<()> {
        let answers = join_all(round.keepers.iter().map(|&keeper| self.ask(round, keeper, ask()))).await;
        match round.keepers.iter().zip(answers).find(|(_, answer)| !matches!(answer, Some(Answer::Done))) {
            Some((keeper, Some(Answer::Refused))) => Err(Error::unavailable(format!("member {keeper} {fault}"))),
            Some((keeper, _)) => Err(Error::unavailable(format!("member {keeper} did not take part in the purge"))),
            None => Ok(()),
        }
    }
}
