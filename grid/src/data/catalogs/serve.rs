//! Users' operations on a catalog.
//!
//! Only a write brings a catalog into being. A read of one that does not exist finds it empty, but only once this
//! member can know that its cluster has no such catalog.

use std::{sync::Arc, time::Duration};

use filbert_catalog::{Keeper, Writes, check_name};
use filbert_core::cluster::{MAX_CATALOGS, REGISTRY};
use filbert_protocol::{
    CatalogOp, CatalogStatus, Error, ErrorKind, Imported, Name, Precondition, Receipt, RecordPage, Reply, Result,
    StoredRecord, Sweep,
};
use tokio::time::{sleep, timeout};

use super::Catalogs;

pub(super) const MAX_PAGE: u32 = 10_000;
/// How long a reader of changes waits before it looks again whether its catalog has come into being.
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(200);

impl Catalogs {
    /// A read that needs the whole catalog waits up to `max_wait` for this member to have it.
    pub(crate) async fn execute(&self, name: Name, op: CatalogOp, max_wait: Duration) -> Result<Reply> {
        self.check(&name)?;
        self.check_room(&op)?;
        let page = |page| Reply::RecordPage(Box::new(page));
        let write = async |writes: Result<Writes>| self.write(&name, writes?).await;
        let whole = async || self.whole_keeper(&name, max_wait).await;
        let current = async || self.current_keeper(&name, max_wait).await;
        Ok(match op {
            CatalogOp::Write { changes } => Reply::Receipt(write(Writes::put(&self.context, changes)).await?.receipt),
            CatalogOp::Import { records } => Reply::Imported(write(Writes::import(&self.context, records)).await?),
            CatalogOp::PutVersioned { records, versions } => {
                Reply::Imported(write(Writes::versioned(records, versions)).await?)
            }
            CatalogOp::Load { page } => Reply::Imported(write(Writes::load(&page)).await?),
            CatalogOp::Resolve { id, key, restore } => {
                let absent = || Error::invalid(format!("`{id}` has no conflict `{key}`; it may have been resolved"));
                let keeper = whole().await?.ok_or_else(absent)?;
                Reply::Receipt(keeper.resolve(&id, &key, restore).await?.ok_or_else(absent)?)
            }
            CatalogOp::Get { id } => Reply::Value(match self.keeper(&name, max_wait).await? {
                Some(keeper) => keeper.get(&id, max_wait).await?,
                None => None,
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
            CatalogOp::Verify { cursor } => Reply::Sweep(match self.keeper(&name, max_wait).await? {
                Some(keeper) => keeper.verify(cursor).await?,
                None => Sweep::default(),
            }),
            CatalogOp::Purge { cursor } => Reply::Sweep(match self.keeper(&name, max_wait).await? {
                Some(keeper) => keeper.purge(cursor).await?,
                None => Sweep::default(),
            }),
            CatalogOp::ResetVersion { id } => Reply::Flag(match whole().await? {
                Some(keeper) => keeper.reset_version(&id).await?,
                None => false,
            }),
            CatalogOp::Read { ids } => page(match self.keeper(&name, max_wait).await? {
                Some(keeper) => keeper.read_many(ids.into_iter().take(MAX_PAGE as usize).collect(), max_wait).await?,
                None => {
                    let records = ids.into_iter().map(|id| StoredRecord { id, ..StoredRecord::default() });
                    RecordPage { records: records.collect(), ..RecordPage::default() }
                }
            }),
            CatalogOp::WriteIf { id, record, precondition } => {
                Writes::check(&id)?;
                // A write that is refused must not make the catalog.
                if matches!(precondition, Precondition::Present | Precondition::Revision(_))
                    && self.keeper(&name, max_wait).await?.is_none()
                {
                    return Err(Error::new(ErrorKind::PreconditionFailed, format!("there is no catalog `{name}`")));
                }
                Reply::Written(self.writable_keeper(&name).await?.write_if(&id, record, precondition, max_wait).await?)
            }
            CatalogOp::List { range, filter, contents, limit } => {
                let mut found =
                    self.list_records(&name, range, filter, limit.clamp(1, MAX_PAGE) as usize, max_wait).await?;
                found.records.iter_mut().filter(|_| !contents).for_each(|found| found.record = None);
                page(found)
            }
            CatalogOp::Changes { cursor, limit, wait } => page(match whole().await? {
                Some(keeper) => keeper.changes(cursor.as_deref(), limit.clamp(1, MAX_PAGE) as usize, wait).await?,
                None => {
                    let none = Keeper::no_changes(cursor.as_deref())?;
                    sleep(wait.min(LOOK_AGAIN_AFTER)).await;
                    none
                }
            }),
            CatalogOp::History { id, cursor } => page(match self.keeper(&name, max_wait).await? {
                Some(keeper) => keeper.history(&id, cursor.as_deref(), max_wait).await?,
                None => RecordPage::default(),
            }),
            CatalogOp::Revert { id, to, is_dry_run, cursor } => {
                let keeper = current().await?.ok_or_else(|| Error::invalid(format!("there is no catalog `{name}`")))?;
                if cursor.is_none() {
                    // What is to be undone may have been written at another keeper a moment ago.
                    keeper.catch_up_briefly().await;
                }
                Reply::Reverted(Box::new(keeper.revert(id, to, is_dry_run, cursor.as_deref()).await?))
            }
            CatalogOp::Settle { settlements } => {
                let keeper = whole().await?.ok_or_else(|| Error::invalid(format!("there is no catalog `{name}`")))?;
                Reply::Imported(keeper.write(Writes::settle(&self.context, settlements)?).await?)
            }
            CatalogOp::Drop => Reply::Receipt(self.drop_catalog(&name, max_wait).await?),
            CatalogOp::Status => Reply::CatalogStatus(Box::new(self.status(&name).await?)),
            CatalogOp::Keepers => return Err(Error::invalid("one keeper cannot answer for all")),
        })
    }

    async fn drop_catalog(&self, name: &Name, max_wait: Duration) -> Result<Receipt> {
        let Some(keeper) = self.keeper(name, max_wait).await? else {
            return Err(Error::invalid(format!("this member knows no catalog `{name}`")));
        };
        self.check_has_no_remote(name).await?;
        self.wait_for_first_merge(&keeper).await;
        let receipt = keeper.drop_catalog().await?;
        // The catalog is gone even if its indexes cannot be forgotten now. They take nothing while it is empty.
        let _ = self.forget_indexes(name).await;
        Ok(receipt)
    }

    /// A keeper whose copy is in memory takes only deletes from its users while the member is full.
    fn check_room(&self, op: &CatalogOp) -> Result<()> {
        let adds = match op {
            CatalogOp::Write { changes } => changes.iter().any(|(_, record)| record.is_some()),
            CatalogOp::WriteIf { record, .. } => record.is_some(),
            CatalogOp::Revert { is_dry_run, .. } => !is_dry_run,
            CatalogOp::Settle { settlements } => settlements.iter().any(|it| it.record.is_some()),
            op => matches!(op, CatalogOp::Import { .. } | CatalogOp::PutVersioned { .. } | CatalogOp::Load { .. }),
        };
        if adds && self.are_stores_in_memory && self.memory.used() >= self.memory.limit().max(1) {
            let why = "this member is at its `memory.max`, and has no data directory for its catalogs";
            return Err(Error::new(ErrorKind::Full, why));
        }
        Ok(())
    }

    /// The catalogs that this member knows of.
    pub(crate) fn names(&self) -> Vec<Name> {
        let keepers = self.all().into_iter().filter(|keeper| keeper.name != REGISTRY && !keeper.is_dropped());
        keepers.map(|keeper| keeper.name.clone()).collect()
    }

    /// The catalogs that the cluster has registered. A witness cannot tell which of them have been dropped.
    pub(crate) fn registered_names(&self) -> Vec<Name> {
        let exists = |name: &&Name| **name != REGISTRY && self.known_keeper(name).is_none_or(|it| !it.is_dropped());
        self.cluster.state().catalogs.keys().filter(exists).cloned().collect()
    }

    /// The catalogs that the cluster has, once this member can know that there are no others.
    pub(crate) async fn list(&self, max_wait: Duration) -> Result<Vec<Name>> {
        if self.is_witness() {
            return Ok(self.registered_names());
        }
        self.until_informed(max_wait).await.map(|()| self.names())
    }

    pub(super) async fn len(&self, name: &Name, max_wait: Duration) -> Result<u64> {
        self.check(name)?;
        match self.current_keeper(name, max_wait).await? {
            Some(keeper) => keeper.count().await,
            None => Ok(0),
        }
    }

    pub(crate) async fn status(&self, name: &Name) -> Result<CatalogStatus> {
        let is_informed = self.is_informed();
        let state = self.cluster.state();
        if let Some(keeper) = self.known_keeper(name) {
            return keeper.status(self.is_current(&state)).await;
        }
        let mut status = CatalogStatus::default();
        status.unknown = true;
        status.filling = !is_informed;
        status.converged = self.cluster.is_connected(&state);
        Ok(status)
    }

    pub(super) async fn write(&self, name: &Name, writes: Writes) -> Result<Imported> {
        Ok(self.writable_keeper(name).await?.write(writes).await?)
    }

    async fn writable_keeper(&self, name: &Name) -> Result<Arc<Keeper>> {
        let keeper = self.create(name)?;
        self.wait_for_first_merge(&keeper).await;
        keeper.refresh().await?;
        Ok(keeper)
    }

    /// Lets this member's keeper hear of what a client may just have written at another.
    pub(crate) async fn catch_up_for_a_writer(&self, name: &Name) {
        if let Some(keeper) = self.known_keeper(name) {
            keeper.catch_up_briefly().await;
        }
    }

    /// The catalog's keeper. If there is none, this makes the catalog.
    pub(super) fn create(&self, name: &Name) -> Result<Arc<Keeper>> {
        if let Some(keeper) = self.known_keeper(name) {
            return Ok(keeper);
        }
        self.check_running()?;
        if *name != REGISTRY && self.all().iter().filter(|it| it.name != REGISTRY).count() >= MAX_CATALOGS {
            return Err(Error::invalid(format!(
                "a cluster may have at most {MAX_CATALOGS} catalogs, dropped ones included"
            )));
        }
        Ok(self.open(name))
    }

    pub(super) async fn wait_for_first_merge(&self, keeper: &Keeper) {
        let has_company = self.context.has_joined() && !self.reach().neighbours.is_empty();
        if has_company || self.cluster.is_connected(&self.cluster.state()) {
            keeper.wait_for_first_merge().await;
        }
    }

    pub(super) fn check(&self, name: &str) -> Result<()> {
        check_name(name).map_err(Error::invalid)?;
        self.check_running()
    }

    fn check_running(&self) -> Result<()> {
        if self.is_witness() {
            return Err(Error::unsupported("this member is a witness, and keeps no catalogs; ask another"));
        }
        if self.host.is_stopped() { Err(Error::new(ErrorKind::Closed, "the member has stopped")) } else { Ok(()) }
    }

    pub(super) async fn current_keeper(&self, name: &Name, max_wait: Duration) -> Result<Option<Arc<Keeper>>> {
        let Some(keeper) = self.keeper(name, max_wait).await? else { return Ok(None) };
        let is_connected = self.cluster.is_connected(&self.cluster.state());
        keeper.until_current(is_connected, max_wait).await.map(|()| Some(keeper))
    }

    async fn whole_keeper(&self, name: &Name, max_wait: Duration) -> Result<Option<Arc<Keeper>>> {
        let Some(keeper) = self.keeper(name, max_wait).await? else { return Ok(None) };
        keeper.until_readable(max_wait).await.map(|()| Some(keeper))
    }

    /// `None` if there is no such catalog.
    async fn keeper(&self, name: &Name, max_wait: Duration) -> Result<Option<Arc<Keeper>>> {
        if self.known_keeper(name).is_none() {
            self.until_informed(max_wait).await?;
        }
        let Some(keeper) = self.known_keeper(name) else { return Ok(None) };
        keeper.refresh().await?;
        Ok(Some(keeper))
    }

    pub(super) fn known_keeper(&self, name: &Name) -> Option<Arc<Keeper>> {
        let keeper = self.keepers.read().get(name).cloned();
        keeper.or_else(|| {
            (self.cluster.state().catalogs.contains_key(name) && !self.is_witness()).then(|| self.open(name))
        })
    }

    /// Whether this member has ever heard which catalogs its cluster has.
    fn is_informed(&self) -> bool {
        self.context.has_joined() || self.cluster.is_connected(&self.cluster.state())
    }

    async fn until_informed(&self, max_wait: Duration) -> Result<()> {
        if !self.is_informed() && timeout(max_wait, self.cluster.connected()).await.is_err() {
            return Err(Error::unavailable("this member has not joined its cluster, so it cannot know its catalogs"));
        }
        // The wait also ends when the member stops.
        self.check_running()
    }
}
