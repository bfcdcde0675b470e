//! The end of every run: let the cluster settle, read everything, and check the promises.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use anyhow::{Result, ensure};
use filbert::{CatalogStatus, Receipt};

use super::{World, keeper::Promise};
use crate::check::{self, CatalogHistory, CatalogWrite, workload::Worker};

/// What a clean run did.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    /// Stands for every byte sent and every answer given, with their times.
    pub trace: u64,
    /// The simulated time that it took.
    pub elapsed: Duration,
    /// How many map and set operations were answered.
    pub answered: usize,
    /// How many partitions were lost and restarted.
    pub losses: u64,
}

impl World {
    /// Stops the load, and waits until every running keeper has converged.
    pub fn converge(&mut self) -> Result<Vec<CatalogStatus>> {
        self.set_load(false);
        self.until("the callers are idle", Duration::from_secs(40), |world| world.load.is_idle())?;
        self.load.set_examining(true);
        let statuses = |world: &mut Self| -> Option<Vec<CatalogStatus>> {
            world.running().into_iter().map(|member| world.hosts[member].state.lock().catalog.clone()).collect()
        };
        let converged = |world: &mut Self| statuses(world).is_some_and(|all| all.iter().all(|status| status.converged));
        self.until("the catalogs converge", Duration::from_secs(40), converged)?;
        Ok(statuses(self).unwrap_or_default())
    }

    /// Checks every promise. The faults must have ended.
    pub fn finish(&mut self) -> Result<Report> {
        self.until_safe()?;
        let mut statuses = self.converge()?;
        if self.load.deeds.lock().purged {
            // A keeper that missed a purge makes its conflicts only after the others have converged.
            self.load.set_examining(false);
            let has_stopped = |world: &mut Self| world.hosts.iter().all(|host| host.state.lock().catalog.is_none());
            self.until("the keepers have stopped looking", Duration::from_secs(10), has_stopped)?;
            statuses = self.converge()?;
        }
        let (running, limit) = (self.running(), self.blueprint.setting("merge.max-report-leases").unwrap_or(u32::MAX));
        ensure!(statuses.iter().all(|status| status.peak_reports <= limit.into()), "too many reports: {statuses:?}");
        let copies = Vec::from_iter(running.iter().filter_map(|&member| self.hosts[member].state.lock().copy.clone()));
        ensure!(copies.len() == running.len(), "a keeper cannot read its catalog");
        self.load.set_examining(false);
        let history = self.history().clone();
        let whole = self.errand(running[0], async |client| Worker::new(client, history, 0).sweep().await)?;
        ensure!(whole, "a safe cluster failed a read, or kept a lock: {:?}", self.history().log().errors.last());
        // Subscribers hear of a gap at the next question that their member asks.
        self.run_for(Duration::from_millis(1500))?;

        let log = self.history().log().clone();
        check::check(&log)?;
        check::check_catalog(&self.catalog_history(&running), &copies)?;
        let mut trace = DefaultHasher::new();
        (self.internet.trace.load(Relaxed), &log).hash(&mut trace);
        let losses = self.load.losses.lock().accepted;
        Ok(Report { trace: trace.finish(), elapsed: self.elapsed(), answered: log.answered(), losses })
    }

    fn catalog_history(&self, running: &[usize]) -> CatalogHistory {
        let lasts =
            |member: usize, store: u32| running.contains(&member) && self.hosts[member].state.lock().store == store;
        let durable = Vec::from_iter(self.members().filter(|&member| self.hosts[member].role.durable));
        // Where only founders have directories, a shared write was on `backups` + 1 of them.
        let destroyed: u32 = durable
            .iter()
            .map(|&member| self.hosts[member].state.lock().store + u32::from(!running.contains(&member)))
            .sum();
        let shared_lasts = durable.first().is_some_and(|&first| first < self.blueprint.founders)
            && destroyed <= self.blueprint.setting("backups").unwrap_or(1);
        let deeds = self.load.deeds.lock();
        let write = |Promise { write, host, store, receipt, .. }: &Promise| {
            let own_lasts = self.members().any(|member| self.hosts[member].name == *host && lasts(member, *store));
            let must_last = receipt.is_some() && own_lasts || *receipt == Some(Receipt::Shared) && shared_lasts;
            CatalogWrite { must_last, ..write.clone() }
        };
        let writes = deeds.promises.iter().filter(|promise| !promise.refused).map(write).collect();
        CatalogHistory { writes, dismissed: deeds.dismissed.clone(), purged: deeds.purged }
    }
}
