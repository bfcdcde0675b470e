//! What the catalogs mean for a member that starts or stops, and for the cluster's being safe.

use std::{sync::Arc, time::Duration};

use filbert_catalog::Keeper;
use filbert_core::cluster::{ClusterState, REGISTRY};
use filbert_protocol::{Name, RemoteStatus};
use futures_util::future::join_all;
use tokio::time::{sleep, timeout};

use super::Catalogs;

/// How long a member that leaves waits for a merge that has stalled, if it may have what no other member has.
const STALLED_MERGE_WAIT: Duration = Duration::from_secs(30);
/// How long it waits for such a merge if the others are sure to have everything.
const BRIEF_MERGE_WAIT: Duration = Duration::from_secs(2);
/// How long it waits for a lease.
const RECONNECT_WAIT: Duration = Duration::from_secs(3);
/// How often it asks the owners whether the other keepers have caught up.
const ASK_OWNERS_EVERY: Duration = Duration::from_millis(50);
/// A link that has not come by then is broken.
const LINKS_WITHIN: Duration = Duration::from_secs(2);
const WARN_EVERY: Duration = Duration::from_secs(30);

impl Catalogs {
    /// Waits until this member has had the whole of each of the cluster's catalogs.
    pub(crate) async fn until_whole(&self) {
        let filling = || self.registered().into_iter().find(|keeper| !keeper.is_whole());
        while timeout(WARN_EVERY, self.context.changed.until(|| filling().is_none())).await.is_err() {
            filling().inspect(|keeper| tracing::warn!("not ready: {}", keeper.why_not_whole()));
        }
    }

    /// Why the cluster is not safe as far as its catalogs go. It is safe once every live keeper of each is whole, and
    /// has merged with the others since the members last changed.
    pub(crate) fn objections(&self) -> Vec<String> {
        let state = self.cluster.state();
        let is_connected = self.cluster.is_connected(&state);
        let is_current =
            self.is_current(&state) && self.reach().has_all_live() && self.have_other_groups_settled(&state);
        let objection = |keeper: Arc<Keeper>| {
            let is_whole = keeper.is_whole();
            if is_whole && (!is_connected || is_current && keeper.has_settled()) {
                None
            } else if keeper.name == REGISTRY {
                Some("the members are merging what they know of remotes, schemas and names".into())
            } else if is_whole {
                Some(format!("catalog `{0}` is merging; see `filbert catalog keepers {0}`", keeper.name))
            } else {
                Some(keeper.why_not_whole())
            }
        };
        self.registered().into_iter().filter_map(objection).collect()
    }

    /// What an operator should know of the links, though the catalogs get by.
    pub(crate) fn warnings(&self) -> Vec<String> {
        let since = self.surroundings.read().since;
        let topology = &self.reach().topology;
        let contacts = self.links.contacts();
        let address = |member| contacts.get(&member).map_or_else(|| member.to_string(), |it| it.address.clone());
        let detours =
            topology.pairs.iter().filter(|pair| !topology.is_edge(pair.child) && since.elapsed() > LINKS_WITHIN);
        let detours = detours.map(|pair| {
            let [child, parent] = [pair.child, pair.parent].map(address);
            format!("{child} has no link to some of the members; its catalogs go by way of {parent}")
        });
        let trouble = |it: RemoteStatus| Some(format!("remote `{}` is not in step: {}", it.name, it.trouble?));
        detours.chain(self.remotes().into_iter().filter(|it| !it.incoming).filter_map(trouble)).collect()
    }

    fn have_other_groups_settled(&self, state: &ClusterState) -> bool {
        let to_settle = self.surroundings.read().to_settle;
        let reach = self.reach();
        let own = reach.topology.group_of(self.links.me());
        let live = state.keepers().filter(|(_, it)| it.session.is_some()).map(|(member, _)| member);
        let gossip = self.gossip.lock();
        let mut others = live.filter(|&member| reach.topology.group_of(member) != own);
        others.all(|member| gossip.presences.get(&member).is_some_and(|it| it.settled == Some(to_settle)))
    }

    /// Waits for as long as the other keepers are taking what this member has. Returns the catalogs in which it may
    /// still have the only copy of something.
    pub(crate) async fn hand_over(&self, is_durable: bool) -> Vec<Name> {
        let mut heals = 0;
        let mut last_progress = self.host.now();
        loop {
            let state = self.cluster.state();
            let has_company = self.cluster.is_connected(&state) || !self.reach().neighbours.is_empty();
            let now = self.host.now();
            let others = Vec::from_iter(state.keepers().filter(|&(id, _)| id != self.cluster.me()));
            // Another member that is leaving too can take the records only if it has a disk to keep them on.
            let has_successor = others.iter().any(|(_, other)| {
                other.session.as_ref().is_some_and(|session| !session.leaving || other.profile.durable)
            });
            let anyone_stays = others.iter().any(|(_, other)| other.session.as_ref().is_some_and(|it| !it.leaving));
            let keepers = self.all();
            let mut merging = keepers.clone();
            if has_company && has_successor {
                let mut converged = join_all(keepers.iter().map(|keeper| keeper.has_converged())).await.into_iter();
                merging.retain(|_| converged.next() != Some(true));
            }
            let mut unshared = Vec::new();
            for keeper in &merging {
                let is_safe = if others.is_empty() { is_durable } else { !keeper.may_have_only_copy(is_durable).await };
                if !is_safe && keeper.name != REGISTRY && !keeper.is_blank().await {
                    unshared.push(keeper.name.clone());
                }
            }

            let heals_now = keepers.iter().map(|keeper| keeper.heals()).sum();
            if heals_now > heals {
                heals = heals_now;
                last_progress = now;
            }
            let max_wait = match (unshared.is_empty(), has_company) {
                (true, true) if anyone_stays => BRIEF_MERGE_WAIT,
                (false, true) if has_successor => STALLED_MERGE_WAIT,
                (false, false) if has_successor => RECONNECT_WAIT,
                _ => Duration::ZERO,
            };
            if merging.is_empty() || now - last_progress >= max_wait {
                return unshared;
            }
            sleep(ASK_OWNERS_EVERY).await;
        }
    }

    /// Notes that the member has joined, once it has a store for each of the cluster's catalogs.
    pub(super) async fn note_first_join(self: Arc<Self>) {
        if !self.context.has_joined() {
            self.cluster.connected().await;
            self.context.changed.until(|| self.registered().iter().all(|keeper| keeper.has_met_the_cluster())).await;
            self.context.note_join().await;
        }
    }

    /// The keepers of the catalogs that the cluster has.
    fn registered(&self) -> Vec<Arc<Keeper>> {
        self.cluster.state().catalogs.keys().filter_map(|name| self.known_keeper(name)).collect()
    }

    /// The keepers of the cluster's catalogs, and of those that only this member has so far.
    pub(super) fn all(&self) -> Vec<Arc<Keeper>> {
        self.registered();
        self.keepers.read().values().cloned().collect()
    }
}
