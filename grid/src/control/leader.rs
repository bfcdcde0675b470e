//! The leader's duties: renewing and expiring sessions, placement, and Raft's own membership.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use filbert_core::cluster::{
    ClusterState, Command, Holding, Members, Profile, Revision, SessionId, Start, placement, voters,
};
use filbert_protocol::{MemberId, PartitionId};
use tokio::time::{sleep, timeout};

use super::{
    Cluster,
    raft::{NoQuorum, Raft},
    rpc::Answer,
};

const CHECK_EVERY: Duration = Duration::from_millis(50);
/// A check this late means that the leader itself was not running.
const STALL: Duration = Duration::from_millis(500);

impl Cluster {
    pub(super) async fn open_session(
        &self,
        raft: &Raft,
        (member, start): (MemberId, Start),
        profile: Profile,
        holdings: Vec<(PartitionId, Holding)>,
    ) -> Result<Answer, NoQuorum> {
        raft.confirm().await?;
        let state = self.state();
        if let Some(objection) = state.objection_to(&profile) {
            return Ok(Answer::Refused(objection));
        }
        if self.rollback.doubts(member, start, &holdings) {
            return Ok(Answer::JournalIsShort);
        }
        // An earlier run's session must first expire: nothing else shows that the run has ended.
        if state.session_of(member).is_none() && !state.disowns(member, start) && !self.is_refounding() {
            raft.propose(Command::Open { member, start, profile: profile.into(), holdings }).await?;
        }
        let state = self.state();
        let session = state.members.get(&member).filter(|known| known.start == start).and_then(|m| m.session.as_ref());
        let session = session.filter(|session| !self.grants.lock().is_expiring(session.id));
        Ok(session.map_or(Answer::NotNow, |session| Answer::Opened(session.id)))
    }

    pub(super) async fn renew_lease(
        &self,
        raft: &Raft,
        session: SessionId,
        applied: Revision,
    ) -> Result<Answer, NoQuorum> {
        let term = raft.standing().leading.ok_or(NoQuorum)?;
        let length =
            self.state().members.get(&session.member).map_or(Duration::ZERO, |member| member.profile.terms.lease);
        let grantable = {
            let mut grants = self.grants.lock();
            if !grants.enter(term) {
                return Err(NoQuorum);
            }
            grants.hear(session, length, applied >= session.opened, self.host.now())
        };
        // A deposed leader that did not know it yet would grant a lease that its successor does not
        // wait for.
        if raft.confirm().await? != term {
            return Err(NoQuorum);
        }
        Ok(if grantable && self.state().is_live(session) { Answer::Renewed } else { Answer::Expired })
    }

    pub(super) async fn expire_sessions(self: Arc<Self>, raft: Raft) {
        loop {
            let before = self.host.now();
            sleep(CHECK_EVERY).await;
            let Some(term) = raft.standing().leading else { continue };
            {
                let (mut grants, now) = (self.grants.lock(), self.host.now());
                if now - before > STALL {
                    grants.pardon(now);
                }
                if !grants.enter(term) || !grants.is_expiry_due(&self.state(), now) {
                    continue;
                }
            }
            // Without a quorum nobody could renew, and that is no fault of theirs.
            if !matches!(timeout(STALL, raft.confirm()).await, Ok(Ok(confirmed)) if confirmed == term) {
                self.grants.lock().pardon(self.host.now());
                continue;
            }
            let sessions = self.grants.lock().condemn(&self.state(), self.host.now());
            if !sessions.is_empty() {
                tracing::warn!(members = ?Vec::from_iter(sessions.iter().map(|s| s.member)), "leases ran out");
                let _ = raft.propose(Command::Expire { sessions, term }).await;
            }
        }
    }

    pub(super) async fn place_partitions(self: Arc<Self>, raft: Raft) {
        let mut states = self.watch();
        loop {
            let state = states.borrow_and_update().clone();
            if state.placement.is_none() && state.sessions().next().is_some() && raft.standing().leading.is_some() {
                let _ = raft.propose(Command::Place { roster: state.roster, targets: placement::place(&state) }).await;
            }
            let _ = timeout(CHECK_EVERY * 2, states.changed()).await;
        }
    }

    /// Every member keeps the time, so that a new leader does not begin the delay again.
    pub(super) async fn give_up_on_absentees(self: Arc<Self>, raft: Raft) {
        let mut deadlines = BTreeMap::new();
        loop {
            sleep(CHECK_EVERY * 2).await;
            let (state, now) = (self.state(), self.host.now());
            let absent = state.members.values().filter(|member| member.session.is_none());
            let awaited =
                absent.filter_map(|member| Some((member.awaited?, now + member.profile.terms.rebalance_delay)));
            deadlines = awaited.map(|(session, new)| (session, deadlines.remove(&session).unwrap_or(new))).collect();
            let overdue = deadlines.iter().find(|&(_, &deadline)| deadline <= now).map(|(&session, _)| session);
            if let Some(session) = overdue.filter(|_| raft.standing().leading.is_some()) {
                let _ = raft.propose(Command::GiveUp(session)).await;
            }
        }
    }

    pub(super) async fn repair_membership(self: Arc<Self>, raft: Raft) {
        let mut states = self.watch();
        loop {
            let state = states.borrow_and_update().clone();
            if raft.standing().leading.is_some() && self.repair_step(&raft, &state).await.is_err() {
                sleep(CHECK_EVERY).await;
            }
            let _ = timeout(CHECK_EVERY * 2, states.changed()).await;
        }
    }

    /// Takes one step toward this: the voters are those wanted, every other live member is a
    /// learner, and the leader is a voter that stays.
    async fn repair_step(&self, raft: &Raft, state: &ClusterState) -> Result<(), NoQuorum> {
        let (me, nodes) = (self.me(), raft.standing().nodes);
        let live: Members = state.sessions().map(|(session, _)| session.id.member).collect();
        if !live.is_subset(&nodes) {
            return raft.add_learners(&live - &nodes).await;
        }
        let wanted = {
            let (grants, now) = (self.grants.lock(), self.host.now());
            let length = |session: SessionId| state.members[&session.member].profile.terms.lease;
            let wanted = voters::wanted(state, Some(me), |session| grants.is_proven(session, length(session), now));
            // Sessions lag behind the truth. A voter that has just died must not become the only one.
            let mut sessions = wanted.iter().filter_map(|&voter| state.session_of(voter));
            if state.voters.len() == 1 && sessions.any(|session| grants.is_silent(session.id, length(session.id), now))
            {
                return Ok(());
            }
            wanted
        };
        let [voters] = &state.voters[..] else {
            return raft.set_voters(state.voters.last().cloned().ok_or(NoQuorum)?).await;
        };
        if !wanted.contains(&me)
            && let Some(&heir) = wanted.intersection(voters).find(|voter| live.contains(voter))
        {
            raft.transfer_leadership(heir).await;
            sleep(STALL).await;
        } else if *voters != wanted {
            tracing::info!(voters = ?wanted, "changing the voters");
            raft.set_voters(wanted).await?;
        } else if let gone = &(&nodes - &live) - voters
            && !gone.is_empty()
        {
            raft.remove_learners(gone).await?;
        }
        Ok(())
    }
}
