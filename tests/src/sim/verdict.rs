//! The end of every run: let the cluster settle, read everything, and check the promises.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use filbert::{CatalogStatus, ErrorKind};

use super::{
    World,
    inventory::{self, Acknowledged, INVENTORY},
    keeper::{CATALOG, Promise},
    stores::{Store, Stores},
};
use crate::check::{
    self, CatalogCopy, CatalogHistory, CatalogWrite, Failure, Tally,
    inventory::{Inventory, Read},
    workload::{self, Feature, Worker},
};

/// The default, less the longest pause between two attempts.
const SDK_TIMEOUT: Duration = Duration::from_secs(9);

/// What a clean run did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// Stands for every byte sent and every answer given, with their times.
    pub trace: u64,
    /// The simulated time that it took.
    pub elapsed: Duration,
    /// How many map and set operations were answered.
    pub answered: usize,
    /// How many of the bank's transfers committed. It is zero if transactions were not checked, as after a loss.
    pub transfers: usize,
    /// How many partitions were lost and restarted.
    pub losses: u64,
}

/// What the running keepers of a catalog said once all had converged, and what each held right then.
struct Examination {
    statuses: Vec<CatalogStatus>,
    copies: Vec<CatalogCopy>,
}

impl World {
    /// Stops the load, and waits until every running keeper has converged.
    pub fn converge(&mut self) -> Result<Vec<CatalogStatus>> {
        Ok(self.examine(CATALOG)?.statuses)
    }

    /// Has the callers rest until every keeper of the inventory says `converged`, and checks that it is so.
    pub fn until_converged(&mut self) -> Result<()> {
        self.check_inventory()?;
        self.set_load(true);
        Ok(())
    }

    /// Checks every promise. The faults must have ended.
    pub fn finish(&mut self) -> Result<Report> {
        let report = self.check_everything();
        self.needs_checks = false;
        report
    }

    fn check_everything(&mut self) -> Result<Report> {
        // A wrong answer says more than the wait that may fail after it.
        self.inventory_history().check()?;
        self.until_safe()?;
        if self.blueprint.features.contains(&Feature::Inventory) {
            self.check_inventory()?;
        }
        let mut examination = self.examine(CATALOG)?;
        if self.load.deeds.lock().purged {
            // A keeper that missed a purge makes its conflicts only after the others have converged.
            examination = self.examine(CATALOG)?;
        }
        let Examination { statuses, mut copies } = examination;
        if self.load.deeds.lock().unfinished_purges > 0 {
            let is_everywhere = |id: &String| copies.iter().all(|copy| copy.versions.contains_key(id));
            let uneven = BTreeSet::from_iter(
                copies.iter().flat_map(|it| it.versions.keys()).filter(|id| !is_everywhere(id)).cloned(),
            );
            copies.iter_mut().for_each(|copy| copy.versions.retain(|id, _| !uneven.contains(id)));
        }
        let limit = self.blueprint.setting("merge.max-report-leases");
        let is_within = |status: &CatalogStatus| limit.is_none_or(|limit| status.peak_reports <= limit.into());
        ensure!(statuses.iter().all(is_within), "too many reports: {statuses:?}");
        if self.blueprint.features.contains(&Feature::Expiry) {
            self.run_for(workload::SHORT_TTL * 3 / 2)?;
        }
        let (history, features, member) = (self.history().clone(), self.load.features.clone(), self.any_running()?);
        let whole = self.errand(member, async move |it| Worker::new(it, history, 0).with(features).sweep().await)?;
        ensure!(whole, "a safe cluster failed a read, or kept a lock: {:?}", self.history().log().errors.last());
        // Subscribers hear of a gap at the next question that their member asks.
        self.run_for(Duration::from_millis(1500))?;

        let log = self.history().log().clone();
        check::check(&log)?;
        if self.blueprint.features.contains(&Feature::Tally) && !log.has_losses() && !self.has_restored() {
            self.check_tally(member)?;
        }
        let survives = !self.has_restored() || self.blueprint.text("persistence") == Some("sync");
        let has_transactions =
            self.blueprint.features.contains(&Feature::Transactions) && !log.has_losses() && survives;
        if has_transactions {
            let (bank, appends) = (self.load.bank.clone(), self.load.appends.clone());
            self.errand(member, async move |client| bank.check(&client).await.and(appends.check(&client).await))??;
        }
        let transfers = if has_transactions { self.load.bank.transfers().0 } else { 0 };
        let skipped = self.load.deeds.lock().feed_faults.first().cloned();
        ensure!(skipped.is_none(), "a change feed skipped a change: {skipped:?}");
        check::check_catalog(&self.catalog_history(), &copies)?;
        let mut trace = DefaultHasher::new();
        (self.internet.trace.load(Relaxed), &log).hash(&mut trace);
        let losses = self.load.losses.lock().accepted;
        Ok(Report { trace: trace.finish(), elapsed: self.elapsed(), answered: log.answered(), transfers, losses })
    }

    /// Copies that come back from disk have forgotten their replies.
    fn has_restored(&self) -> bool {
        self.load.losses.lock().restored > 0
    }

    fn check_tally(&mut self, member: usize) -> Result<()> {
        let tally = self.load.tally.clone();
        let any_loss_reported = self.load.losses.lock().any_reported;
        let is_hasty = |Failure { error, waited }: &Failure| {
            let tells_of_a_loss = any_loss_reported && error.to_string().contains("is lost");
            matches!(error.kind(), ErrorKind::OutcomeUnknown | ErrorKind::Unavailable)
                && *waited < SDK_TIMEOUT
                && !tells_of_a_loss
        };
        let hasty = tally.failures().into_iter().find(is_hasty);
        ensure!(hasty.is_none(), "a fault reached a caller before its timeout: {hasty:?}");
        self.errand(member, async move |client| tally.check(&client).await)?
    }

    /// What the callers of [`Feature::Tally`] have been told.
    pub fn tally(&self) -> &Tally {
        &self.load.tally
    }

    fn check_inventory(&mut self) -> Result<()> {
        self.until_idle()?;
        let asked = self.history().now();
        let Examination { copies, .. } = self.examine(INVENTORY)?;
        let during = asked..self.history().now();
        for (member, copy) in self.running().into_iter().zip(&copies) {
            let answer = inventory::converged(copy);
            let read = Read { by: format!("m{member}"), keeper_began: None, during: during.clone(), answer };
            self.load.inventory.lock().history.reads.push(read);
        }
        self.inventory_history().check()?;
        check::check_equal(&copies)
    }

    fn examine(&mut self, catalog: &'static str) -> Result<Examination> {
        self.until_idle()?;
        self.load.begin_examination(catalog);
        self.hosts.iter().for_each(|host| host.state.lock().catalog = None);
        let statuses = |world: &mut Self| -> Option<Vec<CatalogStatus>> {
            world.running().into_iter().map(|member| world.hosts[member].state.lock().catalog.clone()).collect()
        };
        let converged = |world: &mut Self| statuses(world).is_some_and(|all| all.iter().all(|status| status.converged));
        self.until(&format!("`{catalog}` converges"), Duration::from_secs(40), converged)?;
        let statuses = statuses(self).unwrap_or_default();
        let copies: Option<_> =
            self.running().iter().map(|&member| self.hosts[member].state.lock().copy.take()).collect();
        self.load.end_examination();
        Ok(Examination { statuses, copies: copies.context("a keeper that has converged cannot read its catalog")? })
    }

    /// The store of a member that is not running is as good as destroyed.
    fn stores_at_hand(&mut self) -> Stores {
        let mut stores = self.load.stores.lock().clone();
        let running = self.running();
        for member in Vec::from_iter(stores.in_use().filter(|member| !running.contains(member))) {
            stores.replace(member, Store::default(), self.history().now());
        }
        stores
    }

    fn catalog_history(&mut self) -> CatalogHistory {
        let stores = self.stores_at_hand();
        let deeds = self.load.deeds.lock();
        let write = |Promise { write, word, .. }: &Promise| CatalogWrite {
            must_last: word.is_some_and(|word| stores.lasts(word)),
            ..write.clone()
        };
        let writes = deeds.promises.iter().filter(|promise| !promise.refused).map(write).collect();
        let has_had_a_wrong_clock = self.load.history.log().has_had_a_wrong_clock;
        CatalogHistory { writes, dismissed: deeds.dismissed.clone(), purged: deeds.purged, has_had_a_wrong_clock }
    }

    fn inventory_history(&mut self) -> Inventory {
        let stores = self.stores_at_hand();
        let log = self.load.inventory.lock();
        let mut history = log.history.clone();
        for &Acknowledged { write, at, word } in &log.acknowledged {
            history.writes[write].lasts_from = stores.lasts(word).then_some(at);
            history.writes[write].is_shared = stores.lasts_as_shared(word);
        }
        history.destroyed = stores.all_destroyed;
        history.has_had_a_wrong_clock = self.history().log().has_had_a_wrong_clock;
        history
    }
}

/// No story ends without the checks. One that has not called [`World::finish`] since its last fault
/// has its cluster mended here, as an operator would, and is then checked.
impl Drop for World {
    fn drop(&mut self) {
        if self.needs_checks
            && !std::thread::panicking()
            && let Err(error) = self.mend(true).and_then(|()| self.finish())
        {
            panic!("the checks at the end of the story failed: {error:#}\n{}", self.timeline.join("\n"));
        }
    }
}
