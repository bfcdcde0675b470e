//! openraft, behind the few operations that the control plane needs. Its types stay in here.

#[cfg(feature = "fuzzing")]
pub(super) mod fuzzing;
mod log;
mod machine;
mod network;

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use filbert_core::cluster::{ClusterState, Command, Members};
use filbert_io::database::Database;
use filbert_protocol::MemberId;
pub(super) use log::erase;
pub(super) use machine::{Image, adopt, replay, replay_committed};
pub(super) use network::{Answer, Message};
use openraft::{
    ChangeMembers, Config, EmptyNode, ReadPolicy, ServerState, SnapshotPolicy, TokioRuntime,
    async_runtime::WatchReceiver, type_config::alias::LogIdOf,
};
use openraft_rt::deterministic_rng::DeterministicRng;
use tokio::{sync::watch, time::timeout};

use crate::link::{EntryId, Links};

/// How long to wait for a quorum. A leader that has lost it would keep us waiting for ever.
const QUORUM_TIMEOUT: Duration = Duration::from_secs(2);

type Runtime = DeterministicRng<TokioRuntime>;

openraft::declare_raft_types!(
    pub(crate) Types:
        D = Command,
        R = (),
        NodeId = MemberId,
        Node = EmptyNode,
        AsyncRuntime = Runtime,
);

fn config() -> Config {
    Config {
        // A follower campaigns after 1.25 to 1.5 s of silence. With the lease that a new leader
        // must wait out, that keeps a failover under five seconds.
        heartbeat_interval: 150,
        election_timeout_min: 500,
        election_timeout_max: 750,
        install_snapshot_timeout: 10_000,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(256),
        max_in_snapshot_log_to_keep: 64,
        backoff: "50ms 100ms 200ms 200ms 200ms".into(),
        // A restarted leader that resumed its term could give one log id to two entries.
        enable_leader_restore: Some(false),
        // Without it, a member that was cut off unseats a healthy leader when it returns.
        enable_pre_vote: Some(true),
        // Until the supervisor has seen that this member's log is fit to lead.
        enable_elect: false,
        // For a directory restored so recently that its start counter does not give it away.
        allow_log_reversion: Some(true),
        ..Config::default()
    }
}

/// This member is not the leader, or could not show in time that it is. A command may still commit.
#[derive(Clone, Copy, Debug)]
pub(super) struct NoQuorum;

/// What Raft is doing now.
#[derive(Clone, Debug)]
pub(super) struct Standing {
    pub(super) leader: Option<MemberId>,
    /// The term, if this member leads it.
    pub(super) leading: Option<u64>,
    /// Raft has stopped, and why.
    pub(super) failure: Option<String>,
    /// The voters and learners.
    pub(super) nodes: Members,
    /// `None` until there is a log.
    pub(super) log_end: Option<EntryId>,
    pub(super) applied: Option<EntryId>,
}

#[derive(Clone)]
pub(super) struct Raft(openraft::Raft<Types, machine::Machine>);

impl Raft {
    /// Starts Raft from what the database holds. Each state that it reaches goes to `publish`.
    pub(super) async fn start(
        links: Arc<Links>,
        database: Database,
        publish: watch::Sender<Arc<ClusterState>>,
        seed: u64,
    ) -> io::Result<Self> {
        let config = Arc::new(config().validate().map_err(io::Error::other)?);
        let machine = machine::Machine::open(database.clone(), publish).await?;
        let log = log::Log::open(database).await?;
        let start = openraft::Raft::new(links.me(), config, network::Network(links), log, machine);
        Runtime::scope(seed, start).await.map(Self).map_err(io::Error::other)
    }

    /// Makes this member the only voter of a new group, unless it has a log already.
    pub(super) async fn found(&self) -> io::Result<()> {
        if self.0.is_initialized().await.map_err(io::Error::other)? {
            return Ok(());
        }
        self.0.initialize(BTreeMap::from([(*self.0.node_id(), EmptyNode {})])).await.map_err(io::Error::other)
    }

    /// Whether it is certain that there is no log. This asks Raft itself, since what
    /// [`standing`](Self::standing) says may lag.
    pub(super) async fn has_no_log(&self) -> bool {
        let is_empty = self.0.with_raft_state(|state| state.log_ids.last().is_none());
        is_empty.await.unwrap_or(false)
    }

    pub(super) fn standing(&self) -> Standing {
        let metrics = self.0.metrics();
        let metrics = metrics.borrow_watched();
        Standing {
            leader: metrics.current_leader,
            leading: (metrics.state == ServerState::Leader).then_some(metrics.current_term),
            failure: metrics.running_state.as_ref().err().map(ToString::to_string),
            nodes: metrics.membership_config.nodes().map(|(&member, _)| member).collect(),
            log_end: metrics.log_id_list.last().map(entry_id),
            applied: metrics.last_applied.as_ref().map(entry_id),
        }
    }

    pub(super) fn allow_campaigns(&self, is_allowed: bool) {
        self.0.runtime_config().elect(is_allowed);
    }

    /// Confirms with a quorum that this member leads, waits until it has applied all that was
    /// committed, and returns its term. This trusts no clock.
    pub(super) async fn confirm(&self) -> Result<u64, NoQuorum> {
        within_time(self.0.ensure_linearizable(ReadPolicy::ReadIndex)).await.map(|read| read.committed_leader_id().term)
    }

    /// Commits a command and applies it here.
    pub(super) async fn propose(&self, command: Command) -> Result<(), NoQuorum> {
        within_time(self.0.client_write(command)).await.map(drop)
    }

    pub(super) async fn add_learners(&self, members: Members) -> Result<(), NoQuorum> {
        self.change(ChangeMembers::AddNodes(members.into_iter().map(|member| (member, EmptyNode {})).collect())).await
    }

    pub(super) async fn remove_learners(&self, members: Members) -> Result<(), NoQuorum> {
        self.change(ChangeMembers::RemoveNodes(members)).await
    }

    /// Those who lose their vote stay as learners. It also finishes a change that was cut short.
    pub(super) async fn set_voters(&self, voters: Members) -> Result<(), NoQuorum> {
        self.change(ChangeMembers::ReplaceAllVoters(voters)).await
    }

    pub(super) async fn transfer_leadership(&self, to: MemberId) {
        let _ = self.0.trigger().transfer_leader(to).await;
    }

    pub(super) async fn shutdown(&self) {
        let _ = self.0.shutdown().await;
    }

    async fn change(&self, change: ChangeMembers<MemberId, EmptyNode>) -> Result<(), NoQuorum> {
        within_time(self.0.change_membership(change, true)).await.map(drop)
    }
}

fn entry_id(id: &LogIdOf<Types>) -> EntryId {
    EntryId { term: id.leader_id.term, leader: id.leader_id.node_id, index: id.index }
}

async fn within_time<T, E: std::fmt::Display>(call: impl Future<Output = Result<T, E>>) -> Result<T, NoQuorum> {
    let result = timeout(QUORUM_TIMEOUT, call).await.map_err(|_| NoQuorum)?;
    result.map_err(|error| {
        tracing::debug!(%error, "raft refused");
        NoQuorum
    })
}

#[cfg(test)]
mod tests {
    use filbert_io::{
        Directory, Disk, Host, Seams,
        database::{IfDamaged, Layout},
    };
    use openraft::{
        StorageError,
        testing::log::{StoreBuilder, Suite},
    };

    use super::*;

    struct OnDisk;

    impl StoreBuilder<Types, log::Log, machine::Machine, tempfile::TempDir> for OnDisk {
        async fn build(&self) -> Result<(tempfile::TempDir, log::Log, machine::Machine), StorageError<Types>> {
            let directory = tempfile::tempdir().unwrap();
            let disk: Arc<dyn Disk> = Arc::new(Directory::lock(directory.path()).unwrap());
            let layout =
                Layout { file: "control.redb", format: 1, cache_bytes: 1 << 20, if_damaged: IfDamaged::Refuse("") };
            let database = Database::open(&Host::new(Seams::default()).unwrap(), Some(disk), layout).await.unwrap();
            let machine = machine::Machine::open(database.clone(), watch::Sender::default()).await.unwrap();
            Ok((directory, log::Log::open(database).await.unwrap(), machine))
        }
    }

    #[tokio::test]
    async fn the_log_passes_openrafts_storage_suite() {
        Runtime::scope(0, Suite::test_all(OnDisk)).await.unwrap();
    }
}
