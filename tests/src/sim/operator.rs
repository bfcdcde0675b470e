//! What an operator does to a [`World`], and waits for.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, ensure};
use filbert::{Client, ErrorKind, Source, Status};
use filbert_protocol::{BackupOp, Data, PartitionId, Request};
use futures_util::future::try_join_all;

use super::{
    World,
    inventory::{self, INVENTORY, STOCK},
};
use crate::check::{
    Harm, back_up,
    inventory::Change,
    workload::{self, Feature},
};

/// As many records as the command line sends in one call, for records of some size.
const IMPORT_BATCH: u32 = 50;

/// A backup of the partitions, as `filbert backup` takes it.
pub(super) struct Archive {
    pages: Vec<Vec<Data>>,
    taken: Duration,
    /// What the workload's maps held both before and after it was taken.
    contents: BTreeMap<String, Vec<u64>>,
}

impl World {
    /// Starts every member that is not running.
    pub fn start_all(&mut self) {
        self.stopped().into_iter().for_each(|member| self.start(member));
    }

    /// Stocks the inventory on every keeper, if the workload has one that is empty, and lets the callers begin.
    pub fn start_load(&mut self) -> Result<()> {
        if self.blueprint.features.contains(&Feature::Inventory) && self.load.inventory.lock().history.stock == 0 {
            let member = self.any_running()?;
            self.errand(member, async |it| it.catalog(INVENTORY).put_all(inventory::originals(0..STOCK)).await)??;
            self.load.inventory.lock().history.stock = STOCK;
            self.until_converged()?;
        }
        self.set_load(true);
        Ok(())
    }

    /// Begins to add records to the inventory through a member, and does not wait for that.
    pub fn import(&mut self, member: usize, records: u32) {
        self.tell(format_args!("import {records} records through m{member}"));
        let load = self.load.clone();
        self.begin_errand(member, false, async move |client| {
            let (_busy, catalog) = (load.begin(), client.catalog(INVENTORY));
            for _ in 0..records.div_ceil(IMPORT_BATCH) {
                let ids = load.inventory.lock().unused_ids(IMPORT_BATCH);
                // The client moves to another keeper if this one fails.
                inventory::write(&load, None, ids.clone(), Change::Add, catalog.put_all(inventory::originals(ids)))
                    .await;
            }
        });
    }

    /// Changes live settings for the cluster, by way of a member.
    pub fn configure(&mut self, member: usize, changes: &[(&str, &str)]) -> Result<()> {
        self.tell(format_args!("configure {changes:?}"));
        changes.iter().for_each(|(key, value)| self.load.losses.lock().notice_setting(key, value));
        let changes = Vec::from_iter(changes.iter().map(|&(key, value)| (key.to_owned(), value.to_owned())));
        let change = async move |client: Client| {
            client.settings().change(changes.iter().map(|(key, value)| (&**key, Some(&**value)))).await
        };
        Ok(self.errand(member, change)??)
    }

    /// Retires the ids that members have left behind with their directories. All must be running.
    pub fn remove_absent(&mut self) -> Result<()> {
        self.tell("remove the absent members");
        let member = self.any_running()?;
        let remove = async |client: Client| {
            for absent in client.status().await?.absent {
                client.remove_member(absent.id).await?;
                // An old snapshot of its directory may yet be started.
                client.admit_member(absent.id).await?;
            }
            Ok::<_, filbert::Error>(())
        };
        Ok(self.errand(member, remove)??)
    }

    /// Takes a backup of the partitions while the callers rest.
    pub fn back_up_cluster(&mut self) -> Result<()> {
        self.tell("back up the cluster");
        let taken = self.elapsed();
        let archive = self.while_idle(async move |client| {
            let mut contents = workload::contents(&client).await?;
            let pages = loop {
                match back_up(&client).await {
                    // The balancer has moved a partition between two of its pages. `filbert backup` begins again too.
                    Err(error) if error.kind() == ErrorKind::IllegalState => {}
                    pages => break pages?,
                }
            };
            // A write whose outcome is unknown may have landed meanwhile.
            let after = workload::contents(&client).await?;
            contents.retain(|key, value| after.get(key) == Some(value));
            Ok(Archive { pages, taken, contents })
        })?;
        self.archive = Some(archive);
        Ok(())
    }

    /// Restores that backup while the callers rest, and checks that the maps are as they were.
    pub fn restore_cluster(&mut self) -> Result<()> {
        self.tell("restore the cluster");
        let Archive { pages, taken, contents } = self.archive.take().context("no backup has been taken")?;
        let (history, time) = (self.history().clone(), self.internet.time.clone());
        let restored = self.while_idle(async move |client| {
            let (began, age) = (history.now(), time.get() - taken);
            let partitions = PartitionId::all().zip(pages);
            try_join_all(partitions.map(|(partition, pages)| write_pages(&client, partition, pages, age))).await?;
            history.restore(began);
            workload::contents(&client).await
        })?;
        let wrong = contents.iter().find(|&(key, value)| restored.get(key) != Some(value));
        ensure!(wrong.is_none(), "a restore did not bring back {wrong:?}: {restored:?}");
        Ok(())
    }

    fn while_idle<T: 'static>(
        &mut self,
        errand: impl AsyncFnOnce(Client) -> filbert::Result<T> + 'static,
    ) -> Result<T> {
        self.until_idle()?;
        let member = self.any_running()?;
        let result = self.errand(member, errand)??;
        self.set_load(true);
        Ok(result)
    }

    /// Waits for a member that was asked to leave. A throttle may make that slow.
    pub fn until_left(&mut self, member: usize) -> Result<()> {
        let enlarge_at = self.elapsed() + Duration::from_secs(120);
        self.until("it has left", Duration::from_secs(180), |world| {
            if world.elapsed() > enlarge_at {
                world.enlarge_overrun_disks();
            }
            !world.running().contains(&member)
        })
    }

    /// Waits until every running member has said that it is ready.
    pub fn until_ready(&mut self) -> Result<()> {
        let all_are_ready = |world: &mut Self| world.running().into_iter().all(|member| world.is_ready(member));
        self.until("all are ready", Duration::from_secs(60), all_are_ready)?;
        self.note_stores_safe();
        Ok(())
    }

    /// Checks that a member whose directory was replaced has not passed for its old self.
    pub fn expect_new_id(&mut self, member: usize) -> Result<()> {
        let state = self.hosts[member].state.lock();
        ensure!(state.id != state.replaced_id, "m{member} kept its id on a replaced directory");
        Ok(())
    }

    /// Ends every fault, starts every member, and, if it `may_lose`, does what an operator must after
    /// more faults than a cluster can bear alone.
    pub(super) fn mend(&mut self, may_lose: bool) -> Result<()> {
        self.heal();
        let is_leaving = |world: &Self, member: usize| world.hosts[member].state.lock().asked_to_leave;
        let all_have_left = |world: &mut Self| !world.running().into_iter().any(|member| is_leaving(world, member));
        self.until("those who leave have left", Duration::from_secs(120), all_have_left)?;
        for _ in 0..3 {
            self.start_all();
            if !may_lose || self.is_safe_within(Duration::from_secs(12))? {
                break;
            }
            self.rescue()?;
        }
        Ok(())
    }

    fn rescue(&mut self) -> Result<()> {
        let statuses: Vec<(usize, Status)> =
            self.members().filter_map(|member| Some((member, self.status(member)?))).collect();
        if let Some(&(member, ref status)) = statuses.iter().find(|(_, status)| status.connected) {
            if status.partitions.lost > 0 {
                self.tell("accept the loss");
                self.errand(member, async |client| client.accept_loss().await)??;
            }
            self.errand(member, lift_throttles)??;
            if statuses.len() == self.members().len() && statuses.iter().all(|(_, status)| status.connected) {
                self.remove_absent()?;
            }
        } else if self.votes_destroyed {
            let (survivor, _) = *statuses.iter().max_by_key(|(_, it)| it.members.len()).context("none survives")?;
            self.tell(format_args!("recover from m{survivor}"));
            // It will lead, so the others must be able to dial it.
            self.internet.behind_nat.lock().remove(&self.hosts[survivor].state.lock().address);
            self.history().loss(self.load.losses.lock().not_before, Harm::Reverts);
            // The survivor's count of losses may be behind the one last seen.
            let mut losses = self.load.losses.lock();
            (losses.accepted, losses.restored) = (0, 0);
            drop(losses);
            self.errand(survivor, async |client| client.recover().await)??;
        }
        Ok(())
    }
}

async fn lift_throttles(client: Client) -> filbert::Result<()> {
    let mut throttles = client.settings().list().await?;
    throttles.retain(|setting| setting.source == Source::Cluster && setting.key.contains("throttled"));
    if throttles.is_empty() {
        return Ok(());
    }
    client.settings().change(throttles.iter().map(|setting| (&*setting.key, None))).await
}

async fn write_pages(client: &Client, partition: PartitionId, pages: Vec<Data>, age: Duration) -> filbert::Result<()> {
    // A partition without a page is still emptied.
    for index in 0..pages.len().max(1) {
        let write = BackupOp::Write { partition, is_first: index == 0, age, page: pages.get(index).cloned() };
        client.backend().call(Request::Backup(write)).await?;
    }
    Ok(())
}
