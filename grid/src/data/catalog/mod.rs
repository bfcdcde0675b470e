//! Catalogs: records by id, of which every member keeps a full durable copy.
//!
//! Each member is a [`keeper`] of every catalog, with its copy in a [`ledger`]. It is also the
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

mod as_map;
mod clock;
mod conflict;
mod exchange;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod keeper;
mod leases;
mod ledger;
mod merge;
mod message;
mod owner;
mod readiness;
mod record;
mod round;
mod serve;
mod stores;
mod version;
mod wants;

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use clock::StampClock;
use filbert_core::cluster::{ClusterState, Command, MAX_CATALOGS, Revision};
use filbert_io::Host;
use filbert_protocol::{Change, Event, Kind, Name, PartitionId, Structure};
use keeper::{Common, Keeper};
use leases::Leases;
use ledger::{Ledger, Replaced, Watcher};
use message::{Answer, Call};
use parking_lot::{Mutex, RwLock};
pub use record::ids_in_page;
use round::Round;
pub(crate) use stores::Stores;
use tokio::time::{sleep, timeout};

use super::{events::Events, throttle::Throttles};
use crate::{
    control::Cluster,
    link::{Inbound, Links},
};

const MAX_NAME_BYTES: usize = 255;
/// A lease lapses without an event, so it is looked at this often.
const CHECK_EVERY: Duration = Duration::from_millis(50);

pub(crate) struct Catalogs {
    host: Host,
    cluster: Arc<Cluster>,
    events: Arc<Events>,
    stores: Mutex<Stores>,
    common: Common,
    /// For the catalogs in the stores and those that the cluster names.
    keepers: RwLock<BTreeMap<Name, Arc<Keeper>>>,
}

impl Catalogs {
    pub(crate) fn start(
        host: Host,
        cluster: Arc<Cluster>,
        links: Arc<Links>,
        events: Arc<Events>,
        mut stores: Stores,
        throttles: Arc<Throttles>,
    ) -> Arc<Self> {
        let names = std::mem::take(&mut stores.names);
        let common = Common {
            host: host.clone(),
            links,
            leases: Arc::new(Mutex::new(Leases::new(cluster.settings().max_reports(), host.random()))),
            throttles,
            clock: Arc::new(StampClock::new(host.clone())),
            has_joined: Arc::new(AtomicBool::new(stores.has_joined)),
        };
        let stores = Mutex::new(stores);
        let catalogs = Arc::new(Self { host, cluster, events, stores, common, keepers: RwLock::default() });
        names.iter().for_each(|name| drop(catalogs.enrol(name)));
        if catalogs.stores.lock().need_verifying() {
            names.iter().for_each(|name| catalogs.host.spawn(catalogs.enrol(name).verify_all()));
        }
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
        Vec::from_iter(self.keepers.read().values().cloned()).iter().for_each(|keeper| keeper.ledger.close());
        self.stores.lock().close();
    }

    fn enrol(&self, name: &Name) -> Arc<Keeper> {
        let keeper = || {
            let clock = self.common.clock.clone();
            let ledger = Ledger::new(&self.host, self.stores.lock().take(name), clock, self.watcher(name));
            let keeper = Arc::new(Keeper::new(name.clone(), ledger, self.common.clone()));
            if let Some(former) = self.stores.lock().former(name) {
                keeper.carry_over(Ledger::new(&self.host, former, self.common.clock.clone(), Box::new(drop)));
            }
            self.host.spawn(register(keeper.clone(), self.cluster.clone()));
            keeper
        };
        self.keepers.write().entry(name.clone()).or_insert_with(keeper).clone()
    }

    fn watcher(&self, name: &Name) -> Watcher {
        let (events, links) = (self.events.clone(), self.common.links.clone());
        let source = Structure { kind: Kind::Catalog, name: name.clone() };
        Box::new(move |changes| {
            let member = links.me();
            let event = |Replaced { id, record, had_one }| Event {
                partition: PartitionId::of_text(&id),
                member,
                change: Change::Stored { id: id.to_string(), record, had_one },
            };
            events.tell_here(&source, changes.map(|changes| changes.into_iter().map(event)));
        })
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
            self.common.leases.lock().limit = self.cluster.settings().max_reports();
            let placement = self.placement(&state);
            if std::mem::replace(&mut current, placement) != placement {
                (scope, _stops_tasks) = self.host.scope();
                begun.clear();
                self.common.clock.retain(|member| state.members.contains_key(member));
            }
            for (name, &charter) in state.catalogs.iter().filter(|&(name, _)| begun.insert(name.clone())) {
                self.enrol(name).begin(placement.and_then(|_| Round::of(&state, charter, self.cluster.me())), &scope);
            }
            let _ = timeout(CHECK_EVERY, states.changed()).await;
        }
    }
}

/// Tells the cluster of a catalog that only this member knows, so that all begin to keep it. The
/// store's key goes with it, so that the first keeper need not make its cells anew.
async fn register(keeper: Arc<Keeper>, cluster: Arc<Cluster>) {
    let mut states = cluster.watch();
    // Loads the store now, so that it is ready by the time that the member has joined.
    let _ = keeper
        .ledger
        .key()
        .await
        .inspect_err(|error| tracing::error!(catalog = %keeper.name, %error, "cannot load a store"));
    loop {
        let state = states.borrow_and_update().clone();
        if state.catalogs.contains_key(&keeper.name) || state.catalogs.len() >= MAX_CATALOGS {
            // A recovery may begin from a state that lacks it.
            if states.changed().await.is_err() {
                return;
            }
        } else if !cluster.is_connected(&state) {
            sleep(CHECK_EVERY).await;
        } else {
            let add =
                async { cluster.propose(Command::AddCatalog(keeper.name.clone(), keeper.ledger.key().await?)).await };
            if add.await.is_err() {
                sleep(CHECK_EVERY * 4).await;
            }
        }
    }
}

/// Why a catalog may not have this name, if it may not.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    match name.len() {
        0 => Err("a catalog's name cannot be empty".into()),
        1..=MAX_NAME_BYTES => Ok(()),
        length => Err(format!("a catalog's name has {length} bytes, and the limit is {MAX_NAME_BYTES}")),
    }
}
