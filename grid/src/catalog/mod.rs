//! Catalogs: records by id, of which every member keeps a full durable copy.
//!
//! Each member is a [`keeper`] of every catalog, with its copy in the [`store`]. It is also the
//! [`owner`] of some partitions, and for those holds the four parts that tie the copies together:
//! the identifier set, the record map, the missing set and the `missing-{id}` locks
//! ([`exchange`]). A keeper [`merge`]s with each owner whenever a new [`round`] begins:
//!
//! 1. they find where the keeper's store and the identifier set differ;
//! 2. the keeper offers what only it has, and the others hear that they lack it;
//! 3. it takes what the record map has, and publishes the rest to the missing set;
//! 4. keepers that hold a wanted id try its lock, and the winner puts the record;
//! 5. every keeper that asked saves it.
//!
//! So a merge costs one put for each id that differs, however many keepers lack it or hold it.

mod exchange;
mod keeper;
mod merge;
mod message;
mod owner;
mod record;
mod round;
mod store;
mod wants;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::Arc,
    time::Duration,
};

use filbert_protocol::{CatalogOp, Data, Error, ErrorKind, Name, Receipt, Reply, Result};
use futures_util::future::join_all;
use keeper::Keeper;
use message::{Answer, Call};
use parking_lot::RwLock;
use round::Round;
pub(crate) use store::Store;
use tokio::{
    sync::{Notify, Semaphore, oneshot},
    time::{sleep, timeout},
};

use crate::{
    cluster::{Cluster, ClusterState, Command, MAX_CATALOGS, Revision},
    database::DiskError,
    env::Host,
    link::{Inbound, Links},
};

const MAX_NAME_BYTES: usize = 255;
const MAX_ID_BYTES: usize = 4096;
const MAX_WRITES_IN_FLIGHT: usize = 1024;
const PAGE_BYTES: usize = 4 << 20;
const RECONNECT_PATIENCE: Duration = Duration::from_secs(3);
/// A lease lapses without an event, so it is looked at this often.
const CHECK_EVERY: Duration = Duration::from_millis(50);

pub(crate) struct Catalogs {
    host: Host,
    cluster: Arc<Cluster>,
    links: Arc<Links>,
    store: Arc<Store>,
    /// For the catalogs in the store and those that the cluster names.
    keepers: RwLock<BTreeMap<Name, Arc<Keeper>>>,
    new_keeper: Notify,
    writes: Arc<Semaphore>,
}

impl Catalogs {
    /// `names` are the catalogs in the store.
    pub(crate) fn start(
        host: Host,
        cluster: Arc<Cluster>,
        links: Arc<Links>,
        store: Store,
        names: &[Name],
    ) -> Arc<Self> {
        let (store, writes) = (Arc::new(store), Arc::new(Semaphore::new(MAX_WRITES_IN_FLIGHT)));
        let catalogs = Arc::new(Self {
            host,
            cluster,
            links,
            store,
            keepers: RwLock::default(),
            new_keeper: Notify::new(),
            writes,
        });
        names.iter().for_each(|name| drop(catalogs.enrol(name)));
        catalogs.host.spawn(catalogs.clone().follow_cluster());
        catalogs.host.spawn(catalogs.clone().register_names());
        catalogs
    }

    pub(crate) async fn execute(&self, name: Name, op: CatalogOp) -> Result<Reply> {
        check_length("a catalog's name", &name, MAX_NAME_BYTES)?;
        if self.host.is_stopped() {
            return Err(Error::new(ErrorKind::Closed, "the member has stopped"));
        }
        let unreadable = |error: DiskError| Error::new(ErrorKind::Storage, error.to_string());
        // Reading a catalog that nobody has written must not bring it into being.
        let keeper = self.keepers.read().get(&name).cloned();
        match op {
            CatalogOp::Write { changes } => self.write(&name, changes).await.map(Reply::Receipt),
            CatalogOp::Get { id } => match keeper {
                Some(keeper) => keeper.get(id.into()).await.map(Reply::Value).map_err(unreadable),
                None => Ok(Reply::Value(None)),
            },
            CatalogOp::Scan { after, limit } => self
                .store
                .page(&name, after, limit.max(1) as usize, PAGE_BYTES)
                .await
                .map(Reply::Records)
                .map_err(unreadable),
            CatalogOp::Status => {
                let state = self.cluster.state();
                let mut status = filbert_protocol::CatalogStatus::default();
                match keeper {
                    Some(keeper) => status = keeper.status(self.placement(&state)).await.map_err(unreadable)?,
                    None => status.converged = self.placement(&state).is_some() && !state.catalogs.contains(&name),
                }
                Ok(Reply::CatalogStatus(Box::new(status)))
            }
        }
    }

    async fn write(&self, name: &Name, changes: Vec<(String, Option<Data>)>) -> Result<Receipt> {
        changes.iter().try_for_each(|(id, _)| check_length("an id", id, MAX_ID_BYTES))?;
        if self.keepers.read().len() >= MAX_CATALOGS && !self.keepers.read().contains_key(name) {
            return Err(Error::invalid(format!("a cluster may have at most {MAX_CATALOGS} catalogs")));
        }
        let (keeper, state) = (self.enrol(name), self.cluster.state());
        let is_new = self.placement(&state).is_some() && keeper.round.borrow().is_none();
        let (place, (done, receipt)) = (self.writes.clone().acquire_owned().await, oneshot::channel());
        self.host.spawn(async move {
            if is_new {
                keeper.first_merge().await;
            }
            let _ = done.send(keeper.write(changes.into_iter().map(|(id, body)| (id.into(), body)).collect()).await);
            drop(place);
        });
        receipt.await.map_err(|_| Error::outcome_unknown("the member stopped during the write"))?.map_err(|error| {
            match error {
                DiskError::Failed(why) => Error::new(ErrorKind::Storage, why),
                DiskError::InDoubt(why) => Error::outcome_unknown(why),
            }
        })
    }

    /// Waits until every live keeper has all that the others hold. It gives up once this member has
    /// had no part in any healing for `patience`, or has no lease.
    pub(crate) async fn level(&self, patience: Duration) {
        let mut progress = (0, self.host.now());
        loop {
            let (state, now) = (self.cluster.state(), self.host.now());
            state.catalogs.iter().for_each(|name| drop(self.enrol(name)));
            let keepers = Vec::from_iter(self.keepers.read().values().cloned());
            if !join_all(keepers.iter().map(|keeper| keeper.is_level(self.placement(&state)))).await.contains(&false) {
                return;
            }
            let work = keepers.iter().map(|keeper| keeper.tally.work()).sum();
            if work > progress.0 {
                progress = (work, now);
            }
            if now - progress.1 > if self.cluster.is_connected(&state) { patience } else { RECONNECT_PATIENCE } {
                return tracing::warn!("the catalogs have not finished merging, and will not be waited for");
            }
            sleep(CHECK_EVERY).await;
        }
    }

    /// Answers other keepers, as an owner.
    pub(crate) async fn serve(&self, link: Inbound) -> io::Result<()> {
        let from = link.from;
        link.serve(|Call { catalog, placement, wall, ask }, caller| match self.keepers.read().get(&catalog).cloned() {
            Some(keeper) => {
                self.host.spawn(async move { caller.answer(&keeper.owner.answer(from, placement, wall, ask).await) })
            }
            None => caller.answer(&Answer::Stale),
        })
        .await
    }

    pub(crate) fn close_store(&self) {
        self.store.close();
    }

    fn enrol(&self, name: &Name) -> Arc<Keeper> {
        let keeper = || {
            self.new_keeper.notify_one();
            Arc::new(Keeper::new(name.clone(), self.host.clone(), self.links.clone(), self.store.clone()))
        };
        self.keepers.write().entry(name.clone()).or_insert_with(keeper).clone()
    }

    /// The placement at which this member is connected, if it is.
    fn placement(&self, state: &ClusterState) -> Option<Revision> {
        state.placement.filter(|_| self.cluster.is_connected(state))
    }

    /// Begins a new round for every catalog when the placement changes, or the lease comes or goes.
    async fn follow_cluster(self: Arc<Self>) {
        let (mut states, mut current, mut begun) = (self.cluster.watch(), None, BTreeSet::new());
        let (mut scope, mut _stops_tasks) = self.host.scope();
        loop {
            let state = states.borrow_and_update().clone();
            let placement = self.placement(&state);
            if std::mem::replace(&mut current, placement) != placement {
                (scope, _stops_tasks) = self.host.scope();
                begun.clear();
            }
            for name in state.catalogs.iter().filter(|&name| begun.insert(name.clone())) {
                self.enrol(name).begin(placement.and_then(|_| Round::of(&state, self.cluster.me())), &scope);
            }
            let _ = timeout(CHECK_EVERY, states.changed()).await;
        }
    }

    /// Tells the cluster of catalogs that only this member knows, so that all begin to keep them.
    async fn register_names(self: Arc<Self>) {
        loop {
            let state = self.cluster.state();
            let unregistered = self.keepers.read().keys().find(|name| !state.catalogs.contains(*name)).cloned();
            let Some(name) = unregistered else {
                self.new_keeper.notified().await;
                continue;
            };
            let possible = self.cluster.is_connected(&state) && state.catalogs.len() < MAX_CATALOGS;
            if !possible || self.cluster.propose(Command::AddCatalog(name)).await.is_err() {
                sleep(CHECK_EVERY).await;
            }
        }
    }
}

fn check_length(what: &str, text: &str, limit: usize) -> Result<()> {
    match text.len() {
        0 => Err(Error::invalid(format!("{what} cannot be empty"))),
        length if length > limit => Err(Error::invalid(format!("{what} has {length} bytes, and the limit is {limit}"))),
        _ => Ok(()),
    }
}
