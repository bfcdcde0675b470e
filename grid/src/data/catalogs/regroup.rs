//! Follows the channels and the [`gossip`](super::gossip), and begins a new round whenever this member's group changes.
//!
//! The cluster's state is only consulted. It says who else there is, and has the metadata of the registered catalogs.
//! The last state that this member has heard will do for both.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use filbert_catalog::{Metadata, Node, Peers, Purge, Reach, Roster, Topology, begin_round, fingerprint};
use filbert_core::cluster::ClusterState;
use filbert_protocol::{MemberId, Name};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tokio_util::sync::DropGuard;

use super::{
    Catalogs, Surroundings,
    gossip::{Presence, Told},
};
use crate::link::{channel::Channel, mesh};

/// A lease lapses without an event, so it is looked at this often.
const LOOK_EVERY: Duration = Duration::from_millis(25);
/// Links come and go in bursts. A topology is taken up once it has held for the first of these, or else after the second.
const SETTLE_FOR: Duration = Duration::from_millis(40);
const SETTLE_WITHIN: Duration = Duration::from_millis(500);
/// A step's work grows with the number of links among the members. So a large cluster rests this long for each link after
/// a step, and takes a burst of changes in a few steps.
const REST_FOR_A_LINK: Duration = Duration::from_micros(8);
/// Nobody waits for an edge, so its channel may outlast a longer outage, and its transfers with it.
const EDGE_PATIENCE: Duration = Duration::from_secs(8);

pub(super) struct Regrouper {
    catalogs: Arc<Catalogs>,
    told: BTreeMap<MemberId, (Arc<Channel>, Told)>,
    /// The one that the keepers go by.
    topology: Topology,
    next: Option<NextTopology>,
    /// `None` while this member is cut off.
    group: Option<OwnGroup>,
    rounds: BTreeMap<Name, BegunRound>,
    settled: Option<u32>,
}

struct NextTopology {
    topology: Topology,
    since: Instant,
    /// When the one in use first went out of date.
    outdated: Instant,
}

struct OwnGroup {
    id: u32,
    peers: Arc<dyn Peers>,
    reach: watch::Sender<Arc<Reach>>,
}

struct BegunRound {
    metadata: Metadata,
    _stops_tasks: DropGuard,
}

impl Regrouper {
    pub(super) async fn run(catalogs: Arc<Catalogs>) {
        let Catalogs { cluster, links, has_news, .. } = &*catalogs;
        let mut states = cluster.watch();
        let mut channels = links.neighbours.subscribe();
        let mut this = Self {
            catalogs: catalogs.clone(),
            told: BTreeMap::new(),
            topology: Topology::default(),
            next: None,
            group: None,
            rounds: BTreeMap::new(),
            settled: None,
        };
        loop {
            let state = states.borrow_and_update().clone();
            let is_connected = cluster.is_connected(&state);
            let neighbours = channels.borrow_and_update().clone();
            this.step(&state, is_connected, &neighbours);
            let rest = REST_FOR_A_LINK * (neighbours.len().pow(2) / 2) as u32;
            if rest >= Duration::from_millis(1) {
                sleep(rest).await;
            }
            let has_work = async {
                loop {
                    catalogs.host.tick(LOOK_EVERY * if this.next.is_some() { 1 } else { 2 }).await;
                    if this.next.is_some() || cluster.is_connected(&state) != is_connected || this.has_just_settled() {
                        return;
                    }
                }
            };
            tokio::select! {
                biased;
                // Some waits are for all the catalogs that the cluster has.
                Ok(()) = states.changed() => catalogs.context.changed.notify(),
                Ok(()) = channels.changed() => {}
                () = has_news.notified() => {}
                () = cluster.connected(), if !is_connected => {}
                () = has_work => {}
            }
        }
    }

    fn step(&mut self, state: &ClusterState, is_connected: bool, neighbours: &BTreeMap<MemberId, Arc<Channel>>) {
        let catalogs = self.catalogs.clone();
        let me = catalogs.links.me();
        if self.has_just_settled() {
            self.settled = Some(catalogs.surroundings.read().to_settle);
        }
        let latest = self.gossip(me, state, neighbours);
        self.take_up(me, latest);

        let metadata = catalogs.gossip.lock().catalogs.clone();
        let reach = Arc::new(self.reach(state, is_connected, neighbours));
        let is_cut_off = !is_connected && self.topology.keepers().count() == 1;
        let group = self.topology.group_of(me).filter(|_| !is_cut_off);
        if group.map(|group| group.id) != self.group.as_ref().map(|group| group.id) {
            self.rounds.clear();
            self.group = group.map(|group| {
                let reach = watch::Sender::new(reach.clone());
                OwnGroup { id: group.id, peers: catalogs.peers(group, reach.subscribe()), reach }
            });
        }
        if let Some(group) = self.group.as_ref().filter(|group| *group.reach.borrow() != reach) {
            group.reach.send_replace(reach.clone());
        }
        for (name, &metadata) in &metadata {
            if self.rounds.get(name).is_none_or(|round| round.metadata != metadata) {
                let (scope, _stops_tasks) = catalogs.host.scope();
                self.rounds.insert(name.clone(), BegunRound { metadata, _stops_tasks });
                begin_round(&catalogs.open(name), self.group.as_ref().map(|it| it.peers.clone()), metadata, &scope);
            }
        }

        let mut surroundings = catalogs.surroundings.write();
        if surroundings.reach != reach {
            catalogs
                .context
                .retain_clocks(|member| state.members.contains_key(member) || reach.neighbours.contains(member));
            catalogs.context.changed.notify();
        }
        let since = if surroundings.reach.topology == reach.topology { surroundings.since } else { Instant::now() };
        let to_settle = fingerprint(&(self.topology.id, &metadata));
        *surroundings = Surroundings { reach, since, to_settle, is_regrouping: self.next.is_some() };
    }

    /// Tells the neighbours what is new, and returns the topology as it looks now.
    fn gossip(
        &mut self,
        me: MemberId,
        state: &ClusterState,
        neighbours: &BTreeMap<MemberId, Arc<Channel>>,
    ) -> Topology {
        let own = self.catalogs.links.own_info();
        let settings = self.catalogs.cluster.settings();
        let is_edge = settings.lite || !settings.voter;
        let node = Node { start: own.start.nonce, is_edge, neighbours: neighbours.keys().copied().collect() };
        let remotes = self.catalogs.remote_states.lock().clone();
        let presence =
            Presence { node, is_durable: own.durable, settled: self.settled, remotes, ..Presence::default() };

        let keepers = self.catalogs.keepers.read().clone();
        let stored = Vec::from_iter(keepers.into_iter().filter_map(|(name, keeper)| Some((name, keeper.metadata()?))));

        let mut gossip = self.catalogs.gossip.lock();
        gossip.announce(me, own.start.count, presence);
        for (name, charter) in &state.catalogs {
            let last_purge = Purge { number: charter.purge.number, horizon: charter.purge.horizon };
            gossip.learn(
                name.clone(),
                Metadata { key: charter.key, last_purge, last_drop: Default::default(), is_provisional: false },
            );
        }
        for (name, stored) in stored {
            if gossip.catalogs.get(&name).is_some_and(|known| known.key == stored.key) {
                gossip.learn(name, stored);
            }
        }
        let topology = gossip.topology(me);
        self.told.retain(|member, (old, _)| neighbours.get(member).is_some_and(|channel| Arc::ptr_eq(channel, old)));
        for (&member, channel) in neighbours {
            if state.retired.contains(&member) {
                channel.close();
            }
            let has_edge = is_edge || topology.is_edge(member);
            channel.set_patience(if has_edge { EDGE_PATIENCE } else { mesh::PATIENCE });
            let (_, told) = self.told.entry(member).or_insert_with(|| (channel.clone(), Told::default()));
            gossip.news_for(me, member, told, &topology).inspect(|rumour| channel.notify(rumour));
        }
        topology
    }

    fn take_up(&mut self, me: MemberId, latest: Topology) {
        let now = Instant::now();
        let next = self.next.take();
        if latest == self.topology {
            return;
        }
        let outdated = next.as_ref().map_or(now, |next| next.outdated);
        let since = next.filter(|next| next.topology == latest).map_or(now, |next| next.since);
        if now - since >= SETTLE_FOR || now - outdated >= SETTLE_WITHIN || self.topology.group_of(me).is_none() {
            tracing::debug!(topology = ?latest, "the keepers have regrouped");
            self.topology = latest;
        } else {
            self.next = Some(NextTopology { topology: latest, since, outdated });
        }
    }

    fn reach(&self, state: &ClusterState, is_connected: bool, neighbours: &BTreeMap<MemberId, Arc<Channel>>) -> Reach {
        let keepers = BTreeSet::from_iter(self.topology.keepers());
        let gossip = self.catalogs.gossip.lock();
        let mut durable = BTreeSet::from_iter(state.keepers().filter(|(_, it)| it.profile.durable).map(|(id, _)| id));
        durable.extend(keepers.iter().filter(|id| gossip.presences.get(id).is_some_and(|it| it.is_durable)));
        let roster = Roster {
            revision: state.roster.0,
            is_within_reach: state.keepers().all(|(id, it)| it.session.is_none() || keepers.contains(&id)),
        };
        Reach {
            topology: self.topology.clone(),
            neighbours: neighbours.keys().copied().filter(|member| keepers.contains(member)).collect(),
            absent: state.keepers().map(|(id, _)| id).filter(|member| !keepers.contains(member)).collect(),
            durable: durable.into_iter().collect(),
            is_uninformed: state.members.is_empty(),
            backups: state.backups().max(self.catalogs.cluster.settings().backups.most() as usize),
            roster: is_connected.then_some(roster),
        }
    }

    /// Whether other groups must now be told that this member has merged. Its own group hears that from the owners.
    fn has_just_settled(&self) -> bool {
        let to_settle = self.catalogs.surroundings.read().to_settle;
        let has_settled = |name| {
            let keeper = self.catalogs.open(name);
            keeper.is_whole() && keeper.has_settled()
        };
        !self.topology.pairs.is_empty() && self.settled != Some(to_settle) && self.rounds.keys().all(has_settled)
    }
}
