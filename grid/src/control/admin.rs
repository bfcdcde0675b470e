//! What an operator can ask of the cluster.

use std::time::Duration;

use filbert_core::cluster::Command;
use filbert_protocol::{AdminOp, Error, MemberId, Reply, Result};
use tokio::time::{sleep, timeout};

use super::{
    Cluster,
    balance::Wish,
    discovery::established,
    rpc::{Answer, Call},
    supervisor::Restart,
};

const RECOVERY_TIMEOUT: Duration = Duration::from_secs(6);

impl Cluster {
    pub(crate) async fn administer(&self, op: AdminOp) -> Result<Reply> {
        match op {
            AdminOp::AcceptLoss => self.accept_loss().await.map(Reply::Count),
            AdminOp::RemoveMember { member } => self.remove_member(member).await.map(|()| Reply::Done),
            AdminOp::Settings { member, key } => self.describe_settings(member, key.as_deref()).map(Reply::Settings),
            AdminOp::Configure { member, is_dry_run, changes } => {
                self.require_quorum()?;
                self.configure(member, &changes, is_dry_run).await.map(|()| Reply::Done)
            }
            AdminOp::Partitions => Ok(Reply::Partitions(super::status::describe_table(&self.state()))),
            AdminOp::Load => self.load().await.map(Reply::Load),
            AdminOp::Rebalance { is_dry_run } => {
                self.require_quorum()?;
                self.rebalance(Wish::Even, is_dry_run).await.map(Reply::Moves)
            }
            AdminOp::Move { partition, to, is_dry_run } => {
                self.require_quorum()?;
                self.rebalance(Wish::Primary(partition, to), is_dry_run).await.map(Reply::Moves)
            }
            AdminOp::Status | AdminOp::Meters | AdminOp::Catalogs => {
                Err(Error::invalid("the control plane alone does not know that"))
            }
            AdminOp::Recover => self.recover().await.map(|()| Reply::Done),
        }
    }

    async fn accept_loss(&self) -> Result<u64> {
        self.require_quorum()?;
        let before = self.state().losses_accepted;
        self.propose(Command::AcceptLoss).await?;
        Ok(self.state().losses_accepted - before)
    }

    async fn remove_member(&self, member: MemberId) -> Result<()> {
        self.require_quorum()?;
        let state = self.state();
        // A member that has taken a new id may have removed its old one itself.
        if state.retired.contains(&member) {
            return Ok(());
        }
        let holds = state.table.iter().flat_map(|assignment| &assignment.holders).any(|holder| holder.member == member);
        if !(state.members.contains_key(&member) || state.is_voter(member) || holds) {
            return Err(Error::invalid(format!("the cluster has no member {member}")));
        }
        self.propose(Command::Retire(member)).await?;
        if self.state().retired.contains(&member) {
            Ok(())
        } else {
            Err(Error::invalid(format!("member {member} has a live session; stop it first")))
        }
    }

    fn require_quorum(&self) -> Result<()> {
        let connected = self.is_connected(&self.state());
        if connected { Ok(()) } else { Err(Error::unavailable("this member cannot reach a quorum")) }
    }

    /// Has the survivor with the longest log refound the cluster. The others then follow it.
    async fn recover(&self) -> Result<()> {
        let own = self.links.card();
        let log_end = self.raft().and_then(|raft| raft.standing().log_end);
        let Some(cluster) = own.cluster.filter(|_| log_end.is_some()) else {
            return Err(Error::invalid("this member has never been in a cluster, so it has none to recover"));
        };
        let round = self.introduce().await;
        let survivors = || round.greetings.iter().filter(|other| established(other) == Some(cluster));
        if self.lease.is_held(self.host.now()) || survivors().any(|survivor| survivor.connected) {
            return Err(Error::invalid("the cluster has a quorum, so there is nothing to recover"));
        }
        let logs = survivors().map(|survivor| (survivor.log_end, survivor.card.member)).chain([(log_end, own.member)]);
        let founder = logs.max().map_or(own.member, |(_, member)| member);
        self.ask(founder, Call::Refound, Duration::from_secs(1)).await;
        let recovered = async {
            while self.links.card().cluster == Some(cluster) || !self.is_connected(&self.state()) {
                sleep(Duration::from_millis(20)).await;
            }
        };
        let late = |_| Error::outcome_unknown("the recovered cluster has not come up yet; see `filbert status`");
        timeout(RECOVERY_TIMEOUT, recovered).await.map_err(late)
    }

    pub(super) fn refound_here(&self) -> Answer {
        if !self.lease.is_held(self.host.now()) {
            tracing::warn!("refounding the cluster from this member's log");
            self.restarts.request(Restart::Recover);
        }
        Answer::NotNow
    }
}
