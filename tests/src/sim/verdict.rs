//! The end of every run: let the cluster settle, read everything, and check the promises.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use anyhow::{Result, ensure};
use filbert::{CatalogStatus, Receipt};

use super::{World, keeper::Promise};
use crate::check::{self, CatalogWrite, workload::Worker};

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
        self.converge()?;
        let running = self.running();
        let stores =
            Vec::from_iter(running.iter().filter_map(|&member| self.hosts[member].state.lock().records.clone()));
        ensure!(stores.len() == running.len(), "a keeper cannot read its catalog");
        self.load.set_examining(false);
        let history = self.history().clone();
        let whole = self.errand(running[0], async |client| Worker::new(client, history, 0).sweep().await)?;
        ensure!(whole, "a safe cluster failed a read, or kept a lock: {:?}", self.history().log().errors.last());
        // Subscribers hear of a gap at the next question that their member asks.
        self.run_for(Duration::from_millis(1500))?;

        let log = self.history().log().clone();
        check::check(&log)?;
        check::check_catalog(&self.catalog_writes(&running), &stores)?;
        let mut trace = DefaultHasher::new();
        (self.internet.trace.load(Relaxed), &log).hash(&mut trace);
        let losses = self.load.losses.lock().accepted;
        Ok(Report { trace: trace.finish(), elapsed: self.elapsed(), answered: log.answered(), losses })
    }

    fn catalog_writes(&self, running: &[usize]) -> Vec<CatalogWrite> {
        let lasts =
            |member: usize, store: u32| running.contains(&member) && self.hosts[member].state.lock().store == store;
        let durable = Vec::from_iter(self.members().filter(|&member| self.hosts[member].role.durable));
        let backups =
            self.blueprint.settings.iter().find(|(key, _)| *key == "backups").map_or(Ok(1), |(_, n)| n.parse());
        // Where only founders have directories, a shared write was on `backups` + 1 of them.
        let destroyed: u32 = durable
            .iter()
            .map(|&member| self.hosts[member].state.lock().store + u32::from(!running.contains(&member)))
            .sum();
        let shared_lasts = durable.first().is_some_and(|&first| first < self.blueprint.founders)
            && Ok(destroyed) <= backups.map_err(drop);
        let promises = self.load.promises.lock();
        let write = |Promise { write, host, store, receipt, .. }: &Promise| {
            let own_lasts = self.members().any(|member| self.hosts[member].name == *host && lasts(member, *store));
            let must_last = receipt.is_some() && own_lasts || *receipt == Some(Receipt::Shared) && shared_lasts;
            CatalogWrite { must_last, ..write.clone() }
        };
        promises.iter().filter(|promise| !promise.refused).map(write).collect()
    }
}
