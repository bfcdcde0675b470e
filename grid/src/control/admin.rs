//! What an operator can ask of the control plane, on any member.
//!
//! Each operation is checked against this member's state, proposed through the leader, and then looked for in the
//! state again, since a command does nothing if another came first.

use std::{sync::Arc, time::Duration};

use filbert_core::cluster::{
    Command, Epoch, SessionId,
    balance::{Report, Shift},
    configure::{Live, no_such_member},
};
use filbert_protocol::{AdminOp, Data, Error, MemberId, MemberLoad, Move, Reply, Result, codec};
use tokio::time::timeout;

use super::{
    context::Context,
    discovery::Discovery,
    dispatcher::Dispatcher,
    rpc::{Answer, Call, RebalanceGoal},
    settings, status,
};

const ASK_TIMEOUT: Duration = Duration::from_secs(3);
const RECOVERY_TIMEOUT: Duration = Duration::from_secs(6);
/// A fencing token is a signed 64-bit number to Hazelcast's clients, which leaves 23 bits for its epoch. The last
/// million epochs are kept for failovers.
const HIGHEST_RAISE: Epoch = Epoch(7 << 20);

pub(crate) struct Admin {
    pub(super) context: Arc<Context>,
    pub(super) dispatcher: Arc<Dispatcher>,
    pub(super) discovery: Arc<Discovery>,
}

impl Admin {
    pub(crate) async fn execute(&self, op: AdminOp) -> Result<Reply> {
        match op {
            AdminOp::AcceptLoss => self.accept_loss().await.map(Reply::Count),
            AdminOp::RemoveMember { member } => self.remove_member(member).await.map(|()| Reply::Done),
            AdminOp::AdmitMember { member } => self.admit_member(member).await.map(|()| Reply::Done),
            AdminOp::Settings { member, key } => {
                settings::describe(&self.context, member, key.as_deref()).map(Reply::Settings)
            }
            AdminOp::Configure { member, is_dry_run, changes } => {
                self.configure(member, &changes, is_dry_run).await.map(|()| Reply::Done)
            }
            AdminOp::Partitions => Ok(Reply::Partitions(status::describe_table(&self.context.state()))),
            AdminOp::Load => self.load().await.map(Reply::Load),
            AdminOp::Rebalance { is_dry_run } => {
                self.rebalance(RebalanceGoal::EvenLoad, is_dry_run).await.map(Reply::Moves)
            }
            AdminOp::Move { partition, to, is_dry_run } => {
                self.rebalance(RebalanceGoal::Primary { partition, member: to }, is_dry_run).await.map(Reply::Moves)
            }
            AdminOp::Status
            | AdminOp::Meters
            | AdminOp::Catalogs
            | AdminOp::AddRemote { .. }
            | AdminOp::RemoveRemote { .. }
            | AdminOp::Remotes => Err(Error::invalid("the control plane alone does not know that")),
            AdminOp::Recover => self.recover().await.map(|()| Reply::Done),
        }
    }

    /// The cluster's live settings, for a backup.
    pub(crate) async fn export_settings(&self) -> Result<Vec<(String, Data)>> {
        self.dispatcher.catch_up().await?;
        Ok(self.context.state().live.cluster.iter().map(|(key, value)| (key.clone(), value.as_str().into())).collect())
    }

    /// A backup stores this epoch, because each fencing token begins with its partition's epoch.
    pub(crate) async fn highest_epoch(&self) -> Result<Epoch> {
        self.dispatcher.catch_up().await?;
        Ok(self.context.state().table.iter().map(|row| row.epoch).max().unwrap_or_default())
    }

    /// A restore does this, so that new fencing tokens are above those of the old cluster.
    pub(crate) async fn raise_epochs(&self, epoch: Epoch) -> Result<()> {
        if epoch > HIGHEST_RAISE {
            return Err(Error::invalid(format!("after epoch {} fencing tokens would soon run out", epoch.0)));
        }
        self.dispatcher.propose_repeatable(Command::RaiseEpochs(epoch)).await
    }

    fn require_quorum(&self) -> Result<()> {
        let is_connected = self.context.is_connected(&self.context.state());
        if is_connected { Ok(()) } else { Err(Error::unavailable("this member cannot reach a quorum")) }
    }

    async fn accept_loss(&self) -> Result<u64> {
        self.require_quorum()?;
        let before = self.context.state().losses_accepted;
        self.dispatcher.propose(Command::AcceptLoss).await?;
        Ok(self.context.state().losses_accepted - before)
    }

    async fn remove_member(&self, member: MemberId) -> Result<()> {
        self.require_quorum()?;
        let state = self.context.state();
        // A member that has taken a new id may have removed its old id itself.
        if state.retired.contains(&member) {
            return Ok(());
        }
        let is_holder = state.table.iter().flat_map(|row| &row.holders).any(|holder| holder.member == member);
        if !(state.members.contains_key(&member) || state.is_voter(member) || is_holder) {
            return Err(Error::invalid(no_such_member(member)));
        }
        self.dispatcher.propose(Command::Remove(member)).await?;
        if self.context.state().retired.contains(&member) {
            Ok(())
        } else {
            Err(Error::invalid(format!("member {member} has a live session; stop it first")))
        }
    }

    async fn admit_member(&self, member: MemberId) -> Result<()> {
        self.require_quorum()?;
        if !self.context.state().retired.contains(&member) {
            return Err(Error::invalid(format!("member {member} has not been removed")));
        }
        self.dispatcher.propose_repeatable(Command::Admit(member)).await
    }

    async fn configure(
        &self,
        member: Option<MemberId>,
        changes: &[(String, Option<String>)],
        is_dry_run: bool,
    ) -> Result<()> {
        self.require_quorum()?;
        self.dispatcher.catch_up().await?;
        let live = self.context.state().changed(member, changes).map_err(Error::invalid)?;
        if is_dry_run {
            return Ok(());
        }
        self.dispatcher.propose(Command::Configure(live.clone())).await?;
        let layer =
            |live: &Live| member.map_or(Some(&live.cluster), |id| live.members.get(&id)).cloned().unwrap_or_default();
        match &self.context.state().live {
            now if layer(now) == layer(&live) => Ok(()),
            now if now.version == live.version => Err(Error::unavailable("another change of the settings came first")),
            _ => Err(Error::outcome_unknown("the change may have been made; see `filbert config list`")),
        }
    }

    async fn load(&self) -> Result<Vec<MemberLoad>> {
        let Answer::Reports(reports) = self.dispatcher.ask_leader(Call::Reports, ASK_TIMEOUT).await else {
            return Err(Error::unavailable("the leader, which has the reports, cannot be reached"));
        };
        let state = self.context.state();
        let describe = |(session, report): (SessionId, Report)| {
            let mut load = MemberLoad::default();
            load.id = session.member;
            load.address = state.members.get(&session.member)?.profile.address.clone();
            load.total = report.total;
            load.connections = report.connections;
            load.report_bytes = codec::size(&report) as u64;
            load.hot = report.hot.into_iter().map(|(partition, load)| (partition.into(), load)).collect();
            Some(load)
        };
        Ok(reports.into_iter().filter_map(describe).collect())
    }

    async fn rebalance(&self, goal: RebalanceGoal, is_dry_run: bool) -> Result<Vec<Move>> {
        self.require_quorum()?;
        match self.dispatcher.ask_leader(Call::Rebalance { goal, is_dry_run }, ASK_TIMEOUT).await {
            Answer::Shifts(shifts) => Ok(shifts?.iter().map(Shift::describe).collect()),
            Answer::Redirect(_) => Err(Error::unavailable("the cluster has a new leader")),
            _ => Err(Error::outcome_unknown("the leader did not answer")),
        }
    }

    /// Has the survivor with the longest log found the cluster again. The other survivors then follow that member.
    async fn recover(&self) -> Result<()> {
        let own = self.context.links.own_info();
        let log_end = self.context.raft_status().log_end;
        let Some(cluster) = own.cluster.filter(|_| log_end.is_some()) else {
            return Err(Error::invalid("this member has never been in a cluster, so it has none to recover"));
        };
        let scan = self.discovery.scan().await;
        let survivors = || scan.greetings.iter().filter(|other| other.joined_cluster() == Some(cluster));
        if self.context.has_lease() || survivors().any(|survivor| survivor.connected) {
            return Err(Error::invalid("the cluster has a quorum, so there is nothing to recover"));
        }
        let logs = survivors().map(|survivor| (survivor.log_end, survivor.info.member)).chain([(log_end, own.member)]);
        let founder = logs.max().map_or(own.member, |(_, member)| member);
        self.dispatcher.ask(founder, Call::Refound, Duration::from_secs(1)).await;
        let recovered = self.context.until_connected_and(|_| self.context.links.own_info().cluster != Some(cluster));
        let late = |_| Error::outcome_unknown("the recovered cluster has not come up yet; see `filbert status`");
        timeout(RECOVERY_TIMEOUT, recovered).await.map_err(late)
    }
}
