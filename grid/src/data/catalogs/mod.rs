//! Ties this member's keepers of catalogs, from `filbert-catalog`, to the cluster.
//!
//! It opens a keeper for each catalog, tells the cluster of any that only this member has, and begins a new round
//! whenever the placement changes. The keepers' calls go over the links ([`peers`]). Users' requests come in by
//! [`serve`] and [`as_map`].

mod as_map;
mod peers;
mod readiness;
mod serve;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::Arc,
    time::Duration,
};

use filbert_catalog::{
    Answer, Call, ContentChange, Context, Keeper, Metadata, Purge, Stores, ViewId, Watcher, begin_round,
};
use filbert_core::cluster::{ClusterState, Command, MAX_CATALOGS};
use filbert_io::Host;
use filbert_protocol::{Change, Event, Kind, Name, PartitionId, Structure};
use parking_lot::RwLock;
use tokio::time::sleep;

use super::{events::Events, throttle::Throttles};
use crate::{
    control::Cluster,
    link::{Inbound, Links},
};

/// A lease lapses without an event, so it is looked at this often.
const CHECK_LEASE_EVERY: Duration = Duration::from_millis(50);
const REGISTER_AGAIN_AFTER: Duration = Duration::from_millis(200);

pub(crate) struct Catalogs {
    host: Host,
    cluster: Arc<Cluster>,
    links: Arc<Links>,
    events: Arc<Events>,
    throttles: Arc<Throttles>,
    context: Arc<Context>,
    /// One for each catalog that has a store here, or that the cluster has.
    keepers: RwLock<BTreeMap<Name, Arc<Keeper>>>,
}

impl Catalogs {
    pub(crate) fn start(
        host: Host,
        cluster: Arc<Cluster>,
        links: Arc<Links>,
        events: Arc<Events>,
        stores: Stores,
        throttles: Arc<Throttles>,
    ) -> Arc<Self> {
        let names = stores.names();
        let context = Arc::new(Context::new(host.clone(), stores, cluster.watch_settings()));
        let catalogs = Arc::new(Self { host, cluster, links, events, throttles, context, keepers: RwLock::default() });
        names.iter().for_each(|name| drop(catalogs.open(name)));
        catalogs.host.spawn(catalogs.clone().follow_cluster());
        catalogs.host.spawn(catalogs.clone().note_first_join());
        catalogs
    }

    /// Answers other keepers.
    pub(crate) async fn serve(&self, link: Inbound) -> io::Result<()> {
        let from = link.from;
        link.serve(|call: Call, caller| match self.keepers.read().get(&call.catalog).cloned() {
            Some(keeper) => self.host.spawn(async move { caller.answer(&keeper.answer(from, call).await) }),
            None => caller.answer(&Answer::Stale),
        })
        .await
    }

    pub(crate) fn close_stores(&self) {
        Vec::from_iter(self.keepers.read().values().cloned()).iter().for_each(|keeper| keeper.close());
        self.context.close();
    }

    /// The catalog's keeper. If there is none yet, this makes the catalog.
    fn open(&self, name: &Name) -> Arc<Keeper> {
        let open = || {
            let keeper = Keeper::open(name.clone(), self.context.clone(), self.watcher(name));
            self.host.spawn(register(keeper.clone(), self.cluster.clone()));
            keeper
        };
        self.keepers.write().entry(name.clone()).or_insert_with(open).clone()
    }

    /// Passes the changes of a keeper's store on to this member's subscribers.
    fn watcher(&self, name: &Name) -> Watcher {
        let events = self.events.clone();
        let links = self.links.clone();
        let source = Structure { kind: Kind::Catalog, name: name.clone() };
        Box::new(move |changes| {
            let member = links.me();
            let event = |ContentChange { id, record, had_one }| Event {
                partition: PartitionId::of_text(&id),
                member,
                change: Change::Stored { id: id.to_string(), record, had_one },
            };
            events.tell_here(&source, changes.map(|changes| changes.into_iter().map(event)));
        })
    }

    /// Each placement is one view of the keepers. `None` while this member is cut off.
    fn view(&self, state: &ClusterState) -> Option<ViewId> {
        state.placement.filter(|_| self.cluster.is_connected(state)).map(|placement| ViewId(placement.0))
    }

    /// Begins a new round for every catalog when the placement changes, or the lease comes or goes.
    async fn follow_cluster(self: Arc<Self>) {
        let mut states = self.cluster.watch();
        let mut current = None;
        let mut begun = BTreeSet::new();
        let (mut scope, mut _stops_tasks) = self.host.scope();
        loop {
            let state = states.borrow_and_update().clone();
            // Read before the view, so that a lease which comes in between ends the wait below at once.
            let is_connected = self.cluster.is_connected(&state);
            let view = self.view(&state);
            if std::mem::replace(&mut current, view) != view {
                (scope, _stops_tasks) = self.host.scope();
                begun.clear();
                self.context.retain_clocks(|member| state.members.contains_key(member));
            }
            for (name, agreed) in state.catalogs.iter().filter(|&(name, _)| begun.insert(name.clone())) {
                let last_purge = Purge { number: agreed.purge.number, horizon: agreed.purge.horizon };
                let peers = view.and_then(|view| self.peers(&state, view));
                begin_round(&self.open(name), peers, Metadata { key: agreed.key, last_purge }, &scope);
            }
            tokio::select! {
                biased;
                // Some waits are for all the catalogs that the cluster has.
                Ok(()) = states.changed() => self.context.changed.notify(),
                () = self.cluster.connected(), if !is_connected => {}
                () = sleep(CHECK_LEASE_EVERY), if is_connected || view.is_some() => {}
            }
        }
    }
}

/// Tells the cluster of a catalog that only this member knows, so that all begin to keep it. The store's key goes
/// with the name, so that the first keeper need not hash its entries anew.
async fn register(keeper: Arc<Keeper>, cluster: Arc<Cluster>) {
    let mut states = cluster.watch();
    // This loads the store now, so that it is ready by the time that the member has joined.
    let _ =
        keeper.key().await.inspect_err(|error| tracing::error!(catalog = %keeper.name, %error, "cannot load a store"));
    loop {
        let state = states.borrow_and_update().clone();
        if state.catalogs.contains_key(&keeper.name) || state.catalogs.len() >= MAX_CATALOGS {
            // The task stays, because a recovery may begin from a state that lacks the catalog.
            if states.changed().await.is_err() {
                return;
            }
        } else if !cluster.is_connected(&state) {
            cluster.connected().await;
        } else {
            let add = async { cluster.propose(Command::AddCatalog(keeper.name.clone(), keeper.key().await?)).await };
            if add.await.is_err() {
                sleep(REGISTER_AGAIN_AFTER).await;
            }
        }
    }
}
