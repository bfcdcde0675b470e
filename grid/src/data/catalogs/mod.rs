//! Ties this member's keepers of catalogs, from `filbert-catalog`, to the cluster.
//!
//! It opens a keeper for each catalog, and tells the cluster of any that only this member has. The members [`gossip`] about
//! whom they reach, and [`regroup`] by that. The keepers' calls go over the channels ([`peers`]), and other clusters join
//! in as [`remotes`]. Users' requests come in by [`serve`] and [`as_map`], and a [`search`] may use [`indexes`].

mod as_map;
mod gossip;
mod indexes;
pub(crate) mod peers;
mod readiness;
mod registry;
mod regroup;
pub(crate) mod remotes;
pub(crate) mod search;
mod serve;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use filbert_catalog::{ContentChange, Context, Keeper, Reach, Stores, Watcher};
use filbert_core::cluster::{ClusterState, Command, REGISTRY};
use filbert_io::{Budget, Host};
use filbert_protocol::{Change, Data, Event, Kind, Name, PartitionId, Result, Structure};
use gossip::{Gossip, RemoteState};
use indexes::Indexes;
use parking_lot::{Mutex, RwLock};
use registry::Registry;
use regroup::Regrouper;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};

use super::{events::Events, throttle::Throttles};
use crate::{control::Cluster, link::Links};

const REGISTER_AGAIN_AFTER: Duration = Duration::from_millis(200);

pub(crate) struct Catalogs {
    host: Host,
    cluster: Arc<Cluster>,
    links: Arc<Links>,
    events: Arc<Events>,
    throttles: Arc<Throttles>,
    context: Arc<Context>,
    /// What the indexes have in memory, and the stores if they are there.
    memory: Arc<Budget>,
    are_stores_in_memory: bool,
    indexes: Mutex<BTreeMap<Name, Arc<Indexes>>>,
    /// One for each catalog that has a store here, or that another member has.
    keepers: RwLock<BTreeMap<Name, Arc<Keeper>>>,

    gossip: Arc<Mutex<Gossip>>,
    /// Notified when there is something to gossip about.
    has_news: Arc<Notify>,
    surroundings: RwLock<Surroundings>,

    registry: watch::Sender<Arc<Registry>>,
    registry_changed: Arc<Notify>,
    reading_registry: tokio::sync::Mutex<()>,
    /// With other clusters, by the id of the other side's stream.
    sessions: Mutex<BTreeMap<u64, Arc<remotes::Session>>>,
    remote_states: Mutex<BTreeMap<String, RemoteState>>,
}

/// What the keepers have last been told of the other members.
struct Surroundings {
    reach: Arc<Reach>,
    /// When its topology was taken up.
    since: Instant,
    /// Stands for that topology and the catalogs.
    to_settle: u32,
    /// The links have changed, and a new topology is about to be taken up.
    is_regrouping: bool,
}

/// Makes a catalog known that only this member has, so that all begin to keep it.
struct Announcer {
    keeper: Arc<Keeper>,
    cluster: Arc<Cluster>,
    gossip: Arc<Mutex<Gossip>>,
    has_news: Arc<Notify>,
    links: Arc<Links>,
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
        let (names, memory) = (stores.names(), stores.memory.clone());
        let are_stores_in_memory = stores.is_in_memory();
        let context = Arc::new(Context::new(host.clone(), stores, cluster.watch_settings()));
        let surroundings =
            Surroundings { reach: Arc::default(), since: Instant::now(), to_settle: 0, is_regrouping: true };
        let catalogs = Arc::new(Self {
            host,
            cluster,
            links,
            events,
            throttles,
            has_news: context.has_news.clone(),
            context,
            memory,
            are_stores_in_memory,
            indexes: Mutex::default(),
            keepers: RwLock::default(),
            gossip: Arc::default(),
            surroundings: RwLock::new(surroundings),
            registry: watch::Sender::default(),
            registry_changed: Arc::default(),
            reading_registry: tokio::sync::Mutex::default(),
            sessions: Mutex::default(),
            remote_states: Mutex::default(),
        });
        if catalogs.is_witness() {
            return catalogs;
        }
        names.iter().for_each(|name| drop(catalogs.open(name)));
        catalogs.host.spawn(Regrouper::run(catalogs.clone()));
        catalogs.host.spawn(catalogs.clone().note_first_join());
        catalogs.host.spawn(catalogs.clone().follow_registry());
        catalogs.host.spawn(catalogs.clone().follow_remotes());
        catalogs
    }

    /// A witness has no keepers, and to the others it is none.
    fn is_witness(&self) -> bool {
        self.cluster.settings().witness
    }

    pub(crate) fn close_stores(&self) {
        Vec::from_iter(self.keepers.read().values().cloned()).iter().for_each(|keeper| keeper.close());
        self.context.close();
    }

    /// The catalog's keeper. If there is none yet, this makes the catalog.
    fn open(&self, name: &Name) -> Arc<Keeper> {
        let open = || {
            let keeper = Keeper::open(name.clone(), self.context.clone(), self.watcher(name));
            let announcer = Announcer {
                keeper: keeper.clone(),
                cluster: self.cluster.clone(),
                gossip: self.gossip.clone(),
                has_news: self.has_news.clone(),
                links: self.links.clone(),
            };
            self.host.spawn(announcer.run());
            keeper
        };
        let known = self.keepers.read().get(name).cloned();
        known.unwrap_or_else(|| self.keepers.write().entry(name.clone()).or_insert_with(open).clone())
    }

    /// Passes the changes of a keeper's store on to its indexes, and to this member's subscribers.
    fn watcher(&self, name: &Name) -> Watcher {
        if *name == REGISTRY {
            let changed = self.registry_changed.clone();
            return Box::new(move |_| changed.notify_one());
        }
        let events = self.events.clone();
        let links = self.links.clone();
        let source = Structure { kind: Kind::Catalog, name: name.clone() };
        let indexes = self.indexes_of(name);
        Box::new(move |changes| {
            indexes.follow(changes.as_deref());
            let member = links.me();
            let event = |ContentChange { id, record, had_one, .. }| Event {
                partition: PartitionId::of_text(&id),
                member,
                change: Change::Stored {
                    id: id.to_string(),
                    content_type: record.as_ref().and_then(Data::given_content_type).map(String::from),
                    record: record.as_ref().map(Data::without_content_type),
                    had_one,
                },
            };
            events.tell_here(&source, changes.map(|changes| changes.into_iter().map(event)));
        })
    }

    fn indexes_of(&self, name: &Name) -> Arc<Indexes> {
        self.indexes.lock().entry(name.clone()).or_insert_with(|| Arc::new(Indexes::new(self.memory.clone()))).clone()
    }

    fn reach(&self) -> Arc<Reach> {
        self.surroundings.read().reach.clone()
    }

    /// Whether the keepers' rounds have caught up with the channels and with this state.
    fn is_current(&self, state: &ClusterState) -> bool {
        let Surroundings { reach, is_regrouping, .. } = &*self.surroundings.read();
        let roster = self.cluster.is_connected(state).then_some(state.roster.0);
        !is_regrouping && reach.roster.map(|roster| roster.revision) == roster
    }

    /// Whether any member of the cluster has a data directory.
    fn has_a_disk(&self) -> bool {
        !self.reach().durable.is_empty()
    }
}

impl Announcer {
    /// With a quorum it registers the catalog. Without one it tells the members within reach, provisionally.
    async fn run(self) {
        let Self { keeper, cluster, .. } = &self;
        let mut states = cluster.watch();
        // This loads the store now, so that it is ready by the time that the member has joined.
        let _ = keeper
            .key()
            .await
            .inspect_err(|error| tracing::error!(catalog = %keeper.name, %error, "cannot load a store"));
        loop {
            let state = states.borrow_and_update().clone();
            if state.catalogs.contains_key(&keeper.name) {
                // The task stays, because a recovery may begin from a state that lacks the catalog.
                if states.changed().await.is_err() {
                    return;
                }
            } else if !cluster.is_connected(&state) {
                let _ = self.go_ahead().await;
                let _ = timeout(REGISTER_AGAIN_AFTER, cluster.connected()).await;
            } else if !state.has_room_for(&keeper.name) || self.register().await.is_err() {
                sleep(REGISTER_AGAIN_AFTER).await;
            }
        }
    }

    /// The key goes with the name, so that those who have the catalog need not hash their entries anew.
    async fn register(&self) -> Result<()> {
        let own = self.keeper.key().await?;
        let key = self.gossip.lock().catalogs.get(&self.keeper.name).map_or(own, |metadata| metadata.key);
        self.cluster.propose(Command::AddCatalog(self.keeper.name.clone(), key)).await
    }

    async fn go_ahead(&self) -> Result<()> {
        self.keeper.key().await?;
        let Some(metadata) = self.keeper.metadata() else { return Ok(()) };
        let neighbours = Vec::from_iter(self.links.neighbours.borrow().keys().copied());
        let mut gossip = self.gossip.lock();
        // A neighbour's first word has the catalogs that it knows, and this one may be among them.
        let has_heard =
            |member| gossip.presences.get(member).is_some_and(|it| it.node.neighbours.contains(&self.links.me()));
        if self.keeper.may_go_ahead()
            && !gossip.catalogs.contains_key(&self.keeper.name)
            && neighbours.iter().any(has_heard)
        {
            gossip.learn(self.keeper.name.clone(), metadata);
            self.has_news.notify_one();
        }
        Ok(())
    }
}
