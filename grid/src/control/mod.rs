//! The control plane: who is in the cluster, and which of them holds each partition.
//!
//! One Raft group agrees on a small [`ClusterState`]. User data never enters its log. Around it:
//!
//! - [`discovery`] finds a cluster to join, or founds one if [`probing`] has shown none;
//! - [`rollback`] notices a data directory that has gone back in time;
//! - [`session`] opens this member's session and keeps its [`Lease`] renewed;
//! - [`leader`], on whichever member leads, renews and expires the others' sessions, and runs
//!   placement, the choice of [`voters`] and the [`balance`] of load;
//! - [`supervisor`] starts all that, and starts it again under a new [`identity`] when it must.
//!
//! The rest of the member reads the state and the lease, and proposes commands.

mod admin;
mod backup;
mod balance;
mod configure;
mod definitions;
mod discovery;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod identity;
mod leader;
mod probing;
mod raft;
mod rollback;
mod rpc;
mod session;
mod status;
mod supervisor;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use filbert_core::{
    cluster::{
        ClusterState, Extent, Holding, Profile, SessionId,
        lease::{self, Lease},
        voters,
    },
    settings::{Layers, Settings},
};
use filbert_io::Host;
use filbert_protocol::{MemberId, PartitionId};
pub(crate) use identity::ControlFile;
use parking_lot::{Mutex, RwLock};
pub(crate) use session::Copies;
use tokio::{sync::watch, time::sleep};

use crate::link::{Claims, Links};

/// How this member looks for its cluster.
pub(crate) struct Seeds {
    pub(crate) addresses: Vec<String>,
    pub(crate) expect: Option<usize>,
}

/// Gives the copies that a member of this id can offer.
pub(crate) type Inventory = Arc<dyn Fn(MemberId) -> Vec<(PartitionId, Holding)> + Send + Sync>;

/// This member's part in the control plane.
pub(crate) struct Cluster {
    host: Host,
    links: Arc<Links>,
    profile: Profile,
    seeds: Seeds,
    file: ControlFile,
    /// `None` while the supervisor is between two runs.
    raft: RwLock<Option<raft::Raft>>,
    state: watch::Sender<Arc<ClusterState>>,
    settings: watch::Sender<Arc<Settings>>,
    lease: Lease,
    /// Where heartbeats and proposals go. A guess, corrected by Raft and by other members.
    leader: watch::Sender<Option<MemberId>>,
    /// Used only while this member leads.
    grants: Mutex<lease::Grants>,
    balance: Mutex<balance::Balance>,
    search: discovery::Search,
    probing: probing::Probing,
    rollback: rollback::Rollback,
    restarts: supervisor::Restarts,
    leaving: AtomicBool,
    /// Why the leader will not open a session for this member.
    objection: Mutex<Option<String>>,
}

impl Cluster {
    pub(crate) fn new(host: Host, links: Arc<Links>, profile: Profile, seeds: Seeds, file: ControlFile) -> Arc<Self> {
        *links.claims.lock() =
            Claims { committed: None, journal: file.identity().journal, founds_alone: seeds.addresses.is_empty() };
        Arc::new(Self {
            probing: probing::Probing::new(host.now()),
            rollback: rollback::Rollback::new(file.checkpoints.clone()),
            settings: watch::Sender::new(Layers::at_start(&profile.settings).resolve().into()),
            host,
            links,
            profile,
            seeds,
            file,
            raft: RwLock::default(),
            state: watch::Sender::default(),
            lease: Lease::default(),
            leader: watch::Sender::default(),
            grants: Mutex::default(),
            balance: Mutex::default(),
            search: discovery::Search::default(),
            restarts: supervisor::Restarts::default(),
            leaving: AtomicBool::new(false),
            objection: Mutex::default(),
        })
    }

    pub(crate) fn start(self: &Arc<Self>, inventory: Inventory) {
        self.host.spawn(self.clone().follow_settings());
        self.host.spawn(self.clone().probe_vacant_addresses());
        self.host.spawn(self.clone().exchange_checkpoints(inventory.clone()));
        self.host.spawn(self.clone().supervise(self.with_doubts(inventory)));
    }

    /// The latest state that this member has applied. It may be behind.
    pub(crate) fn state(&self) -> Arc<ClusterState> {
        self.state.borrow().clone()
    }

    pub(crate) fn watch(&self) -> watch::Receiver<Arc<ClusterState>> {
        self.state.subscribe()
    }

    pub(crate) fn me(&self) -> MemberId {
        self.links.me()
    }

    pub(crate) fn plain_address(&self) -> Option<String> {
        self.profile.plain_address.clone()
    }

    pub(crate) fn lease(&self) -> &Lease {
        &self.lease
    }

    /// The session that `state` has for this run of this member.
    pub(crate) fn session_in(&self, state: &ClusterState) -> Option<SessionId> {
        let card = self.links.card();
        state.members.get(&card.member).filter(|member| member.start == card.start)?.session.as_ref().map(|s| s.id)
    }

    /// Whether this member has a session in `state`, and a lease on it now.
    pub(crate) fn is_connected(&self, state: &ClusterState) -> bool {
        self.session_in(state).is_some_and(|session| self.lease.covers(session, self.host.now()))
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.leaving.load(Relaxed)
    }

    /// Waits until this member serves, and the voters are as good as the live members allow.
    pub(crate) async fn ready(&self) {
        let started = self.host.now();
        loop {
            let state = self.state();
            // Those who agreed to found the cluster are moments away, unless one has just died.
            let founders_are_in = state.sessions().count() >= self.search.founders().len()
                || self.host.now() - started > self.profile.terms.lease * 3;
            let serves = |session| state.table.iter().all(|assignment| !assignment.awaits_first_primary(session));
            if self.is_connected(&state)
                && self.session_in(&state).is_some_and(serves)
                && state.placement.is_some()
                && founders_are_in
                && voters::are_settled(&state)
            {
                return;
            }
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// Keeps the journal's extent in the control file. A failing disk is reported elsewhere.
    pub(crate) async fn note_journal(&self, extent: Extent) {
        // A short journal keeps its old extent until its copies are replaced, so that a restart finds it short too.
        if self.file.identity().journal != Some(extent) && !self.rollback.is_journal_short() {
            let _ = self.file.change(|identity| identity.journal = Some(extent)).await;
        }
    }

    /// Stops Raft, whose tasks are its own.
    pub(crate) async fn stop(&self) {
        let raft = self.raft.write().take();
        if let Some(raft) = raft {
            raft.shutdown().await;
        }
    }

    /// Stops serving and closes the control file, without waiting for anything.
    pub(crate) fn halt(&self) {
        self.lease.give_up();
        self.raft.write().take();
        self.file.database.close();
    }

    fn raft(&self) -> Option<raft::Raft> {
        self.raft.read().clone()
    }

    fn presume_leader(&self, leader: MemberId) {
        self.leader.send_if_modified(|presumed| presumed.replace(leader) != Some(leader));
    }
}
