//! Raft, behind the few operations that the control plane needs.
//!
//! openraft runs the protocol, and nothing outside this module names it. It is given a [`log`], a state
//! [`machine`] and a [`network`], which store and send only our own [`types`]. Every change to the control file
//! goes through one [`writer`], so Raft goes on answering while the disk is slow.

#[cfg(feature = "fuzzing")]
pub(super) mod fuzzing;
mod log;
mod machine;
mod network;
#[cfg(test)]
mod tests;
mod types;
mod writer;

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use filbert_core::cluster::{ClusterState, Command, Members};
use filbert_io::database::Database;
use filbert_protocol::MemberId;
pub(super) use log::erase;
pub(super) use machine::{Snapshot, adopt, replay};
pub(super) use network::{Answer, Message, Transport};
use openraft::{
    ChangeMembers, Config, EmptyNode, RaftMetrics, ReadPolicy, ServerState, SnapshotPolicy, TokioRuntime,
    async_runtime::WatchReceiver, raft::TransferLeaderRequest,
};
use openraft_rt::deterministic_rng::DeterministicRng;
use tokio::{sync::watch, time::timeout};

use self::{log::Log, machine::StateMachine, types::entry_id, writer::Writer};
use crate::link::EntryId;

/// How long to wait for a quorum. A leader that has lost it would otherwise wait for ever.
const QUORUM_TIMEOUT: Duration = Duration::from_secs(2);

const HUNG_AFTER: Duration = Duration::from_secs(4);
pub(super) const MAX_SLOWDOWN: u32 = 8;

type Runtime = DeterministicRng<TokioRuntime>;

openraft::declare_raft_types!(
    pub(crate) Types:
        D = Command,
        R = (),
        NodeId = MemberId,
        Node = EmptyNode,
        AsyncRuntime = Runtime,
);

/// By how much Raft's timing must be slowed for this round trip. A confirmation takes two, within one election timeout.
pub(super) fn slowdown(round_trip: Duration) -> u32 {
    (round_trip.as_millis() as u32).div_ceil(300).clamp(1, MAX_SLOWDOWN)
}

/// The same for a disk that takes this long to sync. A vote takes two syncs, and must end before another candidate's begins.
pub(super) fn slowdown_for_disk(sync: Duration) -> u32 {
    (sync.as_millis() / 100).min(MAX_SLOWDOWN.into()) as u32
}

fn config(slowdown: u32) -> Config {
    let slowdown = u64::from(slowdown);
    Config {
        // A follower campaigns after 1.25 to 1.5 s of silence. The new leader must then wait out a read lease, and so
        // deposes a leader that has gone silent about as soon as it would a follower.
        heartbeat_interval: 150 * slowdown,
        election_timeout_min: 500 * slowdown,
        election_timeout_max: 750 * slowdown,
        install_snapshot_timeout: 10_000,
        snapshot_policy: SnapshotPolicy::LogsSinceLast(256),
        max_in_snapshot_log_to_keep: 64,
        backoff: Some("50ms 100ms 200ms 200ms 200ms".into()),
        // A restarted leader would campaign at once, even with a log that is not fit to lead.
        enable_leader_restore: Some(false),
        // Without it, a member that was cut off unseats a healthy leader when it returns.
        enable_pre_vote: Some(true),
        // The supervisor allows campaigns once it has seen that this member's log is fit to lead.
        enable_elect: false,
        // A follower's log goes back if its directory is restored from a snapshot of the same run.
        allow_log_reversion: Some(true),
        ..Config::default()
    }
}

/// This member is not the leader, or could not show in time that it is. A command may still commit.
#[derive(Clone, Copy, Debug)]
pub(super) struct NoQuorum;

/// What Raft is doing now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct RaftStatus {
    pub(super) term: u64,
    pub(super) leader: Option<MemberId>,
    /// The term, if this member leads it.
    pub(super) leading_term: Option<u64>,
    /// The voters and learners.
    pub(super) nodes: Members,
    /// `None` until there is a log.
    pub(super) log_end: Option<EntryId>,
    pub(super) applied: Option<EntryId>,
}

impl RaftStatus {
    fn of(metrics: &RaftMetrics<Types>) -> Self {
        Self {
            term: metrics.current_term,
            leader: metrics.current_leader,
            leading_term: (metrics.state == ServerState::Leader).then_some(metrics.current_term),
            nodes: metrics.membership_config.nodes().map(|(&member, _)| member).collect(),
            log_end: metrics.log_id_list.last().copied().map(entry_id),
            applied: metrics.last_applied.map(entry_id),
        }
    }
}

#[derive(Clone)]
pub(super) struct Raft {
    core: openraft::Raft<Types, StateMachine>,
    database: Database,
    writer: Writer,
    pub(super) slowdown: u32,
    may_campaign: Arc<AtomicBool>,
}

impl Raft {
    /// Starts Raft from what the database holds. Each state that it reaches goes to `publish`.
    pub(super) async fn start(
        me: MemberId,
        transport: impl Transport,
        database: Database,
        publish: watch::Sender<Arc<ClusterState>>,
        seed: u64,
        slowdown: u32,
    ) -> io::Result<Self> {
        let config = Arc::new(config(slowdown).validate().map_err(io::Error::other)?);
        let writer = Writer::start(database.clone());
        let machine = StateMachine::open(database.clone(), writer.clone(), publish).await?;
        let log = Log::open(&database, writer.clone()).await?;
        let start = openraft::Raft::new(me, config, network::Network(transport), log, machine);
        match Runtime::scope(seed, start).await {
            Ok(core) => Ok(Self { core, database, writer, slowdown, may_campaign: Arc::default() }),
            Err(error) => {
                writer.close().await;
                Err(io::Error::other(error))
            }
        }
    }

    /// Makes this member the only voter of a new group, unless it has a log already.
    pub(super) async fn found(&self) -> io::Result<()> {
        if self.core.is_initialized().await.map_err(io::Error::other)? {
            return Ok(());
        }
        self.core.initialize(BTreeMap::from([(*self.core.node_id(), EmptyNode {})])).await.map_err(io::Error::other)
    }

    /// Whether there is certainly no log. This asks Raft itself, since the [`status`](Self::status) may lag.
    pub(super) async fn has_no_log(&self) -> bool {
        let is_empty = self.core.with_raft_state(|state| state.log_ids.last().is_none());
        is_empty.await.unwrap_or(false)
    }

    pub(super) fn status(&self) -> RaftStatus {
        RaftStatus::of(&self.core.metrics().borrow_watched())
    }

    /// The term that this member leads, as far as it knows.
    pub(super) fn leading_term(&self) -> Result<u64, NoQuorum> {
        self.status().leading_term.ok_or(NoQuorum)
    }

    /// Waits until the status meets a condition. If Raft has stopped, that may be never.
    pub(super) async fn until(&self, condition: impl Fn(&RaftStatus) -> bool) {
        let mut metrics = self.core.metrics();
        while !condition(&RaftStatus::of(&metrics.borrow_and_update())) {
            if metrics.changed().await.is_err() {
                std::future::pending::<()>().await;
            }
        }
    }

    /// Waits until Raft can no longer work, and says why. It must then be shut down and started again.
    pub(super) async fn failed(&self) -> io::Error {
        let mut metrics = self.core.metrics();
        let core_failed = async {
            loop {
                if let Err(error) = &metrics.borrow_and_update().running_state {
                    return io::Error::other(error.to_string());
                }
                // A core that panics reports nothing, and only drops its end of the channel.
                if metrics.changed().await.is_err() {
                    return io::Error::other("Raft's core has ended");
                }
            }
        };
        tokio::select! {
            biased;
            error = self.writer.failed() => error,
            error = core_failed => error,
        }
    }

    /// The state at the last entry that this member knows to be committed.
    pub(super) async fn committed_state(&self) -> io::Result<Snapshot> {
        self.writer.sync().await?;
        machine::replay_committed(&self.database).await
    }

    pub(super) fn allow_campaigns(&self, is_allowed: bool) {
        self.may_campaign.store(is_allowed, Relaxed);
        self.core.runtime_config().elect(is_allowed);
    }

    /// Campaigns as if this leader had handed over, so that the voters do not wait for its silence to last.
    pub(super) async fn succeed(&self, leader: MemberId) {
        let vote = self.core.with_raft_state(|state| *state.vote_ref()).await.ok();
        if let Some(vote) = vote.filter(|vote| vote.leader_id.node_id == leader && self.may_campaign.load(Relaxed)) {
            let _ =
                self.core.handle_transfer_leader(TransferLeaderRequest::new(vote, *self.core.node_id(), None)).await;
        }
    }

    /// How long the control file's present commit has taken so far, or else the quicker of its last two.
    pub(super) fn disk_delay(&self) -> Duration {
        self.writer.delay()
    }

    /// Whether one commit has been under way for so long that this member cannot follow the cluster.
    pub(super) fn is_disk_hung(&self) -> bool {
        self.writer.present_commit() > HUNG_AFTER
    }

    /// If this leader's disk hangs, the members whose disks have taken all of its log. It waits longer than a follower,
    /// since an election on disks that are all slow would stop more than it frees.
    pub(super) fn relief(&self) -> Members {
        if self.writer.present_commit() <= HUNG_AFTER * 2 {
            return Members::new();
        }
        let metrics = self.core.metrics().borrow_watched().clone();
        let has_all = |(_, matched): &(_, Option<_>)| matched.as_ref() == metrics.log_id_list.last();
        metrics.replication.clone().into_iter().flatten().filter(has_all).map(|(member, _)| member).collect()
    }

    /// Confirms with a quorum that this member leads, waits until it has applied all that was
    /// committed, and returns its term. This trusts no clock.
    pub(super) async fn confirm(&self) -> Result<u64, NoQuorum> {
        self.within_time(self.core.ensure_linearizable(ReadPolicy::ReadIndex))
            .await
            .map(|read| read.committed_leader_id().term)
    }

    /// Commits a command and applies it here.
    pub(super) async fn propose(&self, command: Command) -> Result<(), NoQuorum> {
        self.within_time(self.core.client_write(command)).await.map(drop)
    }

    pub(super) async fn add_learners(&self, members: Members) -> Result<(), NoQuorum> {
        self.change(ChangeMembers::AddNodes(members.into_iter().map(|member| (member, EmptyNode {})).collect())).await
    }

    pub(super) async fn remove_learners(&self, members: Members) -> Result<(), NoQuorum> {
        self.change(ChangeMembers::RemoveNodes(members)).await
    }

    /// Members that lose their vote stay as learners. This also finishes a change that was cut short.
    pub(super) async fn set_voters(&self, voters: Members) -> Result<(), NoQuorum> {
        self.change(ChangeMembers::ReplaceAllVoters(voters)).await
    }

    pub(super) async fn transfer_leadership(&self, to: MemberId) {
        let _ = self.core.trigger().transfer_leader(to).await;
    }

    /// Stops Raft. When this returns, none of its tasks will write to the control file again.
    pub(super) async fn shutdown(&self) {
        let _ = self.core.shutdown().await;
        // openraft waits only for its core. A snapshot builder that is still running could otherwise write
        // into a file that has been erased for the next cluster.
        self.writer.close().await;
    }

    async fn change(&self, change: ChangeMembers<MemberId, EmptyNode>) -> Result<(), NoQuorum> {
        self.within_time(self.core.change_membership(change, true)).await.map(drop)
    }

    async fn within_time<T, E: std::fmt::Display>(
        &self,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, NoQuorum> {
        let result = timeout(QUORUM_TIMEOUT * self.slowdown, call).await.map_err(|_| NoQuorum)?;
        result.map_err(|error| {
            tracing::debug!(%error, "raft refused");
            NoQuorum
        })
    }
}
