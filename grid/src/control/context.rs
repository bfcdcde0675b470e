//! What all parts of the control plane share: this member's view of the cluster, and its handles to the world.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use filbert_core::{
    cluster::{ClusterState, Profile, SessionId, lease::Lease},
    settings::{Layers, Settings},
};
use filbert_io::Host;
use filbert_protocol::MemberId;
use parking_lot::RwLock;
use tokio::sync::watch;

use super::{
    identity::{ControlFile, Founding},
    raft::{Raft, RaftStatus, Snapshot},
};
use crate::link::{ClusterId, Links};

/// Why Raft is to be stopped, and started again without its present log.
pub(super) enum Restart {
    /// To found a cluster.
    Found(ClusterId, Founding),
    /// To found the successor of this cluster, which has lost its quorum.
    Recover,
    /// To join the cluster that was recovered from this one.
    Follow(ClusterId),
    /// To take a new id, because the cluster has removed the old one or another process has it. The member keeps
    /// its catalogs and copies.
    AsNewMember,
    /// To take a new id, because the cluster has gone on without entries that this member has applied.
    AfterFork,
    /// To go on from another member's state, which has committed entries that this sole voter has forgotten.
    Adopt(Box<Snapshot>),
}

pub(super) struct Context {
    pub(super) host: Host,
    pub(super) links: Arc<Links>,
    pub(super) profile: Profile,
    pub(super) file: ControlFile,
    /// `None` while Raft is being restarted.
    pub(super) raft: RwLock<Option<Raft>>,
    pub(super) state: watch::Sender<Arc<ClusterState>>,
    pub(super) settings: watch::Sender<Arc<Settings>>,
    /// [`Settings::has_stores`], where every request for a map can read it without a lock.
    pub(super) has_stores: AtomicBool,
    pub(super) lease: Lease,
    /// Signals each renewal of the lease.
    pub(super) renewals: watch::Sender<()>,
    /// Where heartbeats and proposals go. It is a guess, which Raft and other members correct.
    pub(super) leader: watch::Sender<Option<MemberId>>,
    /// The restart that the supervisor is to carry out next.
    pub(super) restart: watch::Sender<Option<Restart>>,
}

impl Context {
    pub(super) fn new(host: Host, links: Arc<Links>, profile: Profile, file: ControlFile) -> Arc<Self> {
        let settings = Layers::at_start(&profile.settings).resolve();
        Arc::new(Self {
            has_stores: settings.has_stores().into(),
            settings: watch::Sender::new(settings.into()),
            host,
            links,
            profile,
            file,
            raft: RwLock::default(),
            state: watch::Sender::default(),
            lease: Lease::default(),
            renewals: watch::Sender::default(),
            leader: watch::Sender::default(),
            restart: watch::Sender::default(),
        })
    }

    pub(super) fn state(&self) -> Arc<ClusterState> {
        self.state.borrow().clone()
    }

    pub(super) fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    pub(super) fn me(&self) -> MemberId {
        self.links.me()
    }

    pub(super) fn raft(&self) -> Option<Raft> {
        self.raft.read().clone()
    }

    pub(super) fn raft_status(&self) -> RaftStatus {
        self.raft().map(|raft| raft.status()).unwrap_or_default()
    }

    pub(super) async fn stop_raft(&self) {
        let raft = self.raft.write().take();
        if let Some(raft) = raft {
            raft.shutdown().await;
        }
    }

    pub(super) fn session_in(&self, state: &ClusterState) -> Option<SessionId> {
        let info = self.links.own_info();
        state.session_of_start(info.member, info.start)
    }

    pub(super) fn has_lease(&self) -> bool {
        self.lease.is_held(self.host.now())
    }

    pub(super) fn is_connected(&self, state: &ClusterState) -> bool {
        self.session_in(state).is_some_and(|session| self.lease.covers(session, self.host.now()))
    }

    /// Waits until this member is connected and `condition` holds. It looks again at each new state and renewal.
    pub(super) async fn until_connected_and(&self, condition: impl Fn(&ClusterState) -> bool) {
        let mut states = self.state.subscribe();
        let mut renewals = self.renewals.subscribe();
        loop {
            let state = states.borrow_and_update().clone();
            if self.is_connected(&state) && condition(&state) {
                return;
            }
            tokio::select! {
                biased;
                _ = states.changed() => {}
                _ = renewals.changed() => {}
            }
        }
    }

    /// The round trip to the leader, or to the nearest majority of the voters if that is longer.
    pub(super) fn round_trip(&self) -> Duration {
        let state = self.state();
        let me = self.me();
        let to = |member| if member == me { Some(Duration::ZERO) } else { self.links.round_trip(member) };
        let voters = Vec::from_iter(state.voters.last().into_iter().flatten().copied());
        // A voter that is out of reach is no part of any majority.
        let mut reached = Vec::from_iter(voters.iter().copied().filter_map(to));
        reached.sort_unstable();
        let majority = reached.get(voters.len() / 2).or(reached.last()).copied();
        majority.max(self.leader.borrow().and_then(to)).unwrap_or_default()
    }

    /// The round trip to the farthest voter, if all have been measured. It does not depend on who leads.
    pub(super) fn longest_round_trip(&self) -> Option<Duration> {
        let state = self.state();
        let mut others = state.voters.last()?.iter().filter(|&&voter| voter != self.me());
        others.try_fold(Duration::ZERO, |longest, &voter| Some(longest.max(self.links.round_trip(voter)?)))
    }

    pub(super) fn presume_leader(&self, leader: MemberId) {
        self.leader.send_if_modified(|presumed| presumed.replace(leader) != Some(leader));
    }

    /// Asks the supervisor for a restart, unless an earlier request is still waiting.
    pub(super) fn request_restart(&self, restart: Restart) {
        self.restart.send_modify(|requested| _ = requested.get_or_insert(restart));
    }
}
