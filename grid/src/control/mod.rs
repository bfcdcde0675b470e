//! The control plane: who is in the cluster, and which of them holds each partition.
//!
//! One [`raft`] group agrees on a small [`ClusterState`]. User data never enters its log. The rest of the member
//! holds a [`Cluster`], through which it reads that state and the lease, and proposes commands. Its tasks and links
//! have a thread of their own, so that no load costs a lease.
//!
//! Each part owns its state, and uses only the parts listed before it:
//!
//! - [`identity`] keeps who this member is on disk, and the [`context`] holds what all parts share.
//! - [`rollback`] notices a data directory that has gone back in time.
//! - [`leader`] and [`balance`] do the leader's work, on whichever member leads.
//! - [`dispatcher`] makes and answers the calls that are defined in [`rpc`].
//! - [`session`] opens this member's session and renews its lease, and [`checkpoints`] reports on its journal.
//! - [`succession`] replaces a leader whose process has ended.
//! - [`discovery`] finds a cluster to join, or founds one if [`probing`] has shown none.
//! - [`settings`], [`gone`], [`status`], [`definitions`] and [`admin`] serve clients and operators.
//! - [`supervisor`] runs Raft and the tasks around it, and starts them again when it must.

mod admin;
mod balance;
mod checkpoints;
mod context;
mod definitions;
mod discovery;
mod dispatcher;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod gone;
mod identity;
mod leader;
mod probing;
mod raft;
mod rollback;
mod rpc;
mod session;
mod settings;
mod status;
mod succession;
mod supervisor;

use std::sync::{Arc, atomic::Ordering::Relaxed};

use filbert_core::{
    cluster::{ClusterState, Command, Extent, Profile, SessionId, lease::Lease, voters},
    settings::Settings,
};
use filbert_io::Host;
use filbert_protocol::{MemberId, Result, Status};
use tokio::sync::watch;

use self::{
    admin::Admin,
    checkpoints::CheckpointExchange,
    context::Context,
    definitions::Definitions,
    discovery::Discovery,
    dispatcher::Dispatcher,
    gone::Gone,
    rollback::Rollback,
    session::{Inventory, OwnSession},
    status::StatusReporter,
    supervisor::Supervisor,
};
pub(crate) use self::{definitions::MAX_DEFINITION_BYTES, discovery::Seeds, identity::ControlFile, session::Copies};
use crate::link::{Claims, Greeting, Hello, Inbound, Links};

/// This member's part in the control plane.
pub(crate) struct Cluster {
    context: Arc<Context>,
    rollback: Arc<Rollback>,
    dispatcher: Arc<Dispatcher>,
    discovery: Arc<Discovery>,
    gone: Arc<Gone>,
    pub(crate) session: Arc<OwnSession>,
    pub(crate) definitions: Definitions,
    pub(crate) admin: Admin,
}

impl Cluster {
    pub(crate) fn new(host: Host, links: Arc<Links>, profile: Profile, seeds: Seeds, file: ControlFile) -> Arc<Self> {
        *links.claims.lock() =
            Claims { committed: None, journal: file.identity().journal, founds_alone: seeds.addresses.is_empty() };
        let context = Context::new(host.for_control(), links, profile, file);
        let rollback = Rollback::new(context.clone());
        let dispatcher = Dispatcher::new(context.clone(), rollback.clone());
        let discovery = Discovery::new(context.clone(), rollback.clone(), dispatcher.clone(), seeds);
        Arc::new(Self {
            session: OwnSession::new(context.clone(), rollback.clone(), dispatcher.clone()),
            definitions: Definitions {
                context: context.clone(),
                dispatcher: dispatcher.clone(),
                turn: Default::default(),
            },
            admin: Admin { context: context.clone(), dispatcher: dispatcher.clone(), discovery: discovery.clone() },
            context,
            rollback,
            dispatcher,
            discovery,
            gone: Arc::default(),
        })
    }

    pub(crate) fn start(&self, inventory: Inventory) {
        let Self { context, rollback, dispatcher, discovery, session, .. } = self;
        let checkpoints =
            CheckpointExchange { context: context.clone(), rollback: rollback.clone(), dispatcher: dispatcher.clone() };
        let supervisor = Supervisor {
            context: context.clone(),
            rollback: rollback.clone(),
            dispatcher: dispatcher.clone(),
            session: session.clone(),
            discovery: discovery.clone(),
            inventory: inventory.clone(),
        };
        context.host.spawn(settings::follow(context.clone()));
        context.host.spawn(self.gone.clone().follow(context.clone()));
        context.host.spawn(discovery.probing.clone().run());
        context.host.spawn(checkpoints.run(inventory));
        context.host.spawn(supervisor.run());
    }

    /// The latest state that this member has applied. It may be behind the leader's.
    pub(crate) fn state(&self) -> Arc<ClusterState> {
        self.context.state()
    }

    pub(crate) fn watch(&self) -> watch::Receiver<Arc<ClusterState>> {
        self.context.state.subscribe()
    }

    /// This member's settings as they are now.
    pub(crate) fn settings(&self) -> Arc<Settings> {
        self.context.settings()
    }

    /// Whether any map may have a store.
    #[inline]
    pub(crate) fn has_stores(&self) -> bool {
        self.context.has_stores.load(std::sync::atomic::Ordering::Acquire)
    }

    /// The settings as they will be, once this member has taken up every change that was made before the call.
    pub(crate) async fn latest_settings(&self) -> filbert_protocol::Result<Settings> {
        self.definitions.catch_up().await?;
        Ok(settings::resolve(&self.context, &self.state()))
    }

    /// Whether the others have said that this member was removed, and have not let it in since.
    pub(crate) fn is_removed(&self) -> bool {
        self.discovery.is_removed.load(Relaxed) && !self.is_connected(&self.state())
    }

    pub(crate) fn watch_settings(&self) -> watch::Receiver<Arc<Settings>> {
        self.context.settings.subscribe()
    }

    pub(crate) fn me(&self) -> MemberId {
        self.context.me()
    }

    pub(crate) fn plain_address(&self) -> Option<String> {
        self.context.profile.plain_address.clone()
    }

    pub(crate) fn lease(&self) -> &Lease {
        &self.context.lease
    }

    /// The session that `state` has for this start of this member.
    pub(crate) fn session_in(&self, state: &ClusterState) -> Option<SessionId> {
        self.context.session_in(state)
    }

    /// Whether this member has a session in `state`, and a lease on that session now.
    pub(crate) fn is_connected(&self, state: &ClusterState) -> bool {
        self.context.is_connected(state)
    }

    pub(crate) fn is_leaving(&self) -> bool {
        self.session.is_leaving()
    }

    pub(crate) fn status(&self) -> Status {
        let Self { context, rollback, discovery, session, gone, .. } = self;
        StatusReporter { context, rollback, discovery, session, gone }.status()
    }

    /// Commits a command, and waits briefly for this member to apply it.
    pub(crate) async fn propose(&self, command: Command) -> Result<()> {
        self.dispatcher.propose(command).await
    }

    /// Answers a peer's hello.
    pub(crate) fn greet(&self, hello: &Hello) -> Greeting {
        self.discovery.greet(hello)
    }

    /// Has the control plane's thread answer a peer's calls, until its link breaks.
    pub(crate) fn serve(&self, link: Inbound) {
        let serving = self.dispatcher.clone().serve(link);
        self.context.host.spawn(async move {
            let _ = serving.await.inspect_err(|error| tracing::debug!(%error, "a control link ended"));
        });
    }

    /// Waits until this member has a session and a lease, or has stopped.
    pub(crate) async fn connected(&self) {
        tokio::select! {
            biased;
            () = self.context.until_connected_and(|_| true) => {}
            () = self.context.host.finished() => {}
        }
    }

    /// Waits until this member serves, and the voters are as good as the live members allow.
    pub(crate) async fn ready(&self) {
        let Context { host, profile, .. } = &*self.context;
        let started = host.now();
        let is_ready = |state: &ClusterState| {
            // The members that agreed to found the cluster are moments away, unless one has just died.
            let are_founders_in = state.sessions().count() >= self.discovery.founders().len()
                || host.now() - started > profile.config.lease * 3;
            let serves = |session| state.table.iter().all(|assignment| !assignment.awaits_first_primary(session));
            self.session_in(state).is_some_and(serves)
                && state.placement.is_some()
                && are_founders_in
                && voters::are_settled(state)
        };
        self.context.until_connected_and(is_ready).await;
    }

    /// Keeps the journal's extent in the control file. A failing disk is reported elsewhere.
    pub(crate) async fn note_journal(&self, extent: Extent) {
        let file = &self.context.file;
        // A short journal keeps its old extent until its copies are replaced, so that a restart finds it short too.
        if file.identity().journal != Some(extent) && !self.rollback.is_journal_short() {
            let _ = file.change(|identity| identity.journal = Some(extent)).await;
        }
    }

    /// Stops Raft, whose tasks do not end with the member's.
    pub(crate) async fn stop(&self) {
        self.context.stop_raft().await;
    }

    /// Stops serving and closes the control file, without waiting for anything.
    pub(crate) fn halt(&self) {
        self.context.lease.give_up();
        self.context.raft.write().take();
        self.context.file.database.close();
    }
}
