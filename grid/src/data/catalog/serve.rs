//! Users' operations on a catalog.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use filbert_core::cluster::MAX_CATALOGS;
use filbert_protocol::{CatalogOp, CatalogStatus, Error, ErrorKind, Imported, Name, Reply, Result, Sweep, codec};
use tokio::time::{Instant, sleep};

use super::{
    CHECK_EVERY, Catalogs, check_name, conflict,
    keeper::Keeper,
    ledger::Change,
    record::{Record, fault_of_id},
};

impl Catalogs {
    /// A read that needs the whole catalog waits up to `patience` for this member to have it.
    pub(crate) async fn execute(&self, name: Name, op: CatalogOp, patience: Duration) -> Result<Reply> {
        self.check(&name)?;
        let wall = self.common.clock.now();
        let whole = async || self.whole_keeper(&name, patience).await;
        let current = async || self.current_keeper(&name, patience).await;
        Ok(match op {
            CatalogOp::Write { changes } => {
                check_ids(changes.iter().map(|(id, _)| id))?;
                let changes = changes.into_iter().map(|(id, body)| Change::Write(id.into(), body, wall));
                Reply::Receipt(self.write(&name, changes.collect()).await?.receipt)
            }
            CatalogOp::Import { records } => {
                check_ids(records.iter().map(|(id, _)| id))?;
                let changes = records.into_iter().map(|(id, body)| Change::Import(id.into(), body, wall));
                Reply::Imported(self.write(&name, changes.collect()).await?)
            }
            CatalogOp::PutVersioned { records, versions } => {
                check_ids(records.iter().map(|(id, _)| id))?;
                if records.len() != versions.len() {
                    return Err(Error::invalid("each record needs one version"));
                }
                let changes =
                    records.into_iter().zip(versions).map(|((id, body), own)| Change::Give(id.into(), body, own));
                Reply::Imported(self.write(&name, changes.collect()).await?)
            }
            CatalogOp::Load { page } => {
                let records: Vec<Record> = codec::unseal(&page)?;
                let has_an_id =
                    |record: &Record| conflict::is_conflict(&record.id) || fault_of_id(&record.id).is_none();
                if let Some(Record { id, .. }) = records.iter().find(|it| !(has_an_id(it) && it.is_acceptable())) {
                    return Err(Error::invalid(format!("record {id:?} is damaged")));
                }
                Reply::Imported(self.write(&name, records.into_iter().map(Change::Restore).collect()).await?)
            }
            CatalogOp::Resolve { id, key, restore } => {
                let absent = || Error::invalid(format!("`{id}` has no conflict `{key}`; it may have been resolved"));
                let change = Change::Resolve { conflict: conflict::id(&id, &key), restore, wall };
                let resolved = whole().await?.ok_or_else(absent)?.write(vec![change]).await?;
                Reply::Receipt(Some(resolved.receipt).filter(|_| resolved.outdated == 0).ok_or_else(absent)?)
            }
            CatalogOp::Get { id } => Reply::Value(match self.keeper(&name, patience).await? {
                Some(keeper) if fault_of_id(&id).is_none() => keeper.get(id.into(), patience).await?,
                _ => None,
            }),
            CatalogOp::Scan { after, limit } => Reply::Records(match current().await? {
                Some(keeper) => keeper.page(after, limit.max(2) as usize).await?,
                None => Vec::new(),
            }),
            CatalogOp::Conflicts { of, after_id, after_key, limit } => Reply::Conflicts(match current().await? {
                Some(keeper) => keeper.conflicts(of, after_id.zip(after_key), limit.max(1) as usize).await?,
                None => Vec::new(),
            }),
            CatalogOp::Versions { partition } => Reply::Records(match whole().await? {
                Some(keeper) => keeper.versions(partition).await?,
                None => Vec::new(),
            }),
            CatalogOp::Dump { partition, after } => Reply::Records(match current().await? {
                Some(keeper) => keeper.dump(partition, after).await?.into_iter().collect(),
                None => Vec::new(),
            }),
            CatalogOp::Verify { cursor } => Reply::Sweep(match self.keeper(&name, patience).await? {
                Some(keeper) => keeper.verify(cursor).await?,
                None => Sweep::default(),
            }),
            CatalogOp::Purge { cursor } => Reply::Sweep(match self.keeper(&name, patience).await? {
                Some(keeper) => keeper.purge(&self.cluster, cursor).await?,
                None => Sweep::default(),
            }),
            CatalogOp::ResetVersion { id } => Reply::Flag(match whole().await? {
                Some(keeper) if fault_of_id(&id).is_none() => keeper.reset_version(&self.cluster, id.into()).await?,
                _ => false,
            }),
            CatalogOp::Status => Reply::CatalogStatus(Box::new(self.status(&name).await?)),
            CatalogOp::Keepers => return Err(Error::invalid("one keeper cannot answer for all")),
        })
    }

    /// The catalogs that this member knows of.
    pub(crate) fn names(&self) -> Vec<Name> {
        self.all().iter().map(|keeper| keeper.name.clone()).collect()
    }

    /// The same, once it can know that there are no others.
    pub(crate) async fn list(&self, patience: Duration) -> Result<Vec<Name>> {
        self.until_informed(patience).await.map(|()| self.names())
    }

    pub(super) async fn len(&self, name: &Name, patience: Duration) -> Result<u64> {
        self.check(name)?;
        match self.current_keeper(name, patience).await? {
            Some(keeper) => keeper.len().await,
            None => Ok(0),
        }
    }

    pub(crate) async fn status(&self, name: &Name) -> Result<CatalogStatus> {
        let (is_informed, placement) = (self.is_informed(), self.placement(&self.cluster.state()));
        if let Some(keeper) = self.known_keeper(name) {
            return keeper.status(placement).await;
        }
        let mut status = CatalogStatus::default();
        status.unknown = true;
        status.filling = !is_informed;
        status.converged = placement.is_some();
        Ok(status)
    }

    async fn write(&self, name: &Name, changes: Vec<Change>) -> Result<Imported> {
        if self.keepers.read().len() >= MAX_CATALOGS && !self.keepers.read().contains_key(name) {
            return Err(Error::invalid(format!("a cluster may have at most {MAX_CATALOGS} catalogs")));
        }
        let keeper = self.enrol(name);
        if self.cluster.is_connected(&self.cluster.state()) && keeper.round().is_none() {
            keeper.first_merge().await;
        }
        Ok(keeper.write(changes).await?)
    }

    fn check(&self, name: &str) -> Result<()> {
        check_name(name).map_err(Error::invalid)?;
        if self.host.is_stopped() { Err(Error::new(ErrorKind::Closed, "the member has stopped")) } else { Ok(()) }
    }

    async fn current_keeper(&self, name: &Name, patience: Duration) -> Result<Option<Arc<Keeper>>> {
        let Some(keeper) = self.keeper(name, patience).await? else { return Ok(None) };
        let is_connected = self.cluster.is_connected(&self.cluster.state());
        keeper.until_current(is_connected, patience).await.map(|()| Some(keeper))
    }

    async fn whole_keeper(&self, name: &Name, patience: Duration) -> Result<Option<Arc<Keeper>>> {
        let Some(keeper) = self.keeper(name, patience).await? else { return Ok(None) };
        keeper.until_readable(patience).await.map(|()| Some(keeper))
    }

    /// `None` if there is no such catalog. Nothing but a write brings one into being.
    async fn keeper(&self, name: &Name, patience: Duration) -> Result<Option<Arc<Keeper>>> {
        if self.known_keeper(name).is_none() {
            self.until_informed(patience).await?;
        }
        Ok(self.known_keeper(name))
    }

    fn known_keeper(&self, name: &Name) -> Option<Arc<Keeper>> {
        let keeper = self.keepers.read().get(name).cloned();
        keeper.or_else(|| self.cluster.state().catalogs.contains_key(name).then(|| self.enrol(name)))
    }

    /// Whether this member has ever heard which catalogs its cluster has.
    fn is_informed(&self) -> bool {
        self.common.has_joined.load(SeqCst) || self.cluster.is_connected(&self.cluster.state())
    }

    async fn until_informed(&self, patience: Duration) -> Result<()> {
        let deadline = Instant::now() + patience;
        while !self.is_informed() {
            if Instant::now() >= deadline {
                return Err(Error::unavailable(
                    "this member has not joined its cluster, so it cannot know its catalogs",
                ));
            }
            sleep(CHECK_EVERY / 5).await;
        }
        Ok(())
    }
}

fn check_ids<'a>(mut ids: impl Iterator<Item = &'a String>) -> Result<()> {
    ids.find_map(|id| fault_of_id(id)).map_or(Ok(()), |fault| Err(Error::invalid(fault)))
}
