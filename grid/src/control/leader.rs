//! The leader's duties: it opens, renews and expires sessions, places partitions, and chooses Raft's voters.
//!
//! Every member runs these tasks, and they act only while it leads. All that they remember is the [`Grants`] of
//! the current term, so a new leader can take over from the cluster's state alone.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use filbert_core::cluster::{
    BrokenLinks, ClusterState, Command, Members, Revision, SessionId, lease::Grants, placement, voters,
};
use filbert_io::Host;
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::{
    context::Context,
    raft::{NoQuorum, Raft},
    rollback::Rollback,
    rpc::{Answer, OpenSession},
};

const CHECK_LEASES_EVERY: Duration = Duration::from_millis(50);
/// The other duties act at once on a new state. This is for deadlines, retries and a change of leader.
const REVIEW_EVERY: Duration = Duration::from_millis(100);
/// A check that comes this late shows that the leader itself was not running.
const STALL: Duration = Duration::from_millis(500);

pub(super) struct Leader {
    context: Arc<Context>,
    rollback: Arc<Rollback>,
    grants: Mutex<Grants>,
    /// Whom each session said, in its last heartbeat, that it cannot reach.
    unreached: Mutex<BTreeMap<SessionId, Vec<SessionId>>>,
}

impl Leader {
    pub(super) fn new(context: Arc<Context>, rollback: Arc<Rollback>) -> Arc<Self> {
        Arc::new(Self { context, rollback, grants: Mutex::default(), unreached: Mutex::default() })
    }

    pub(super) fn start(self: &Arc<Self>, scope: &Host, raft: &Raft) {
        scope.spawn(self.clone().expire_sessions(raft.clone()));
        scope.spawn(self.clone().place_partitions(raft.clone()));
        scope.spawn(self.clone().follow_links(raft.clone()));
        scope.spawn(self.clone().give_up_on_absent_members(raft.clone()));
        scope.spawn(self.clone().repair_membership(raft.clone()));
    }

    /// Call this when the log has been erased, because terms then begin again.
    pub(super) fn forget_grants(&self) {
        *self.grants.lock() = Grants::default();
    }

    pub(super) async fn open_session(&self, raft: &Raft, request: OpenSession) -> Result<Answer, NoQuorum> {
        raft.confirm().await?;
        let OpenSession { member, start, .. } = request;
        let state = self.context.state();
        if let Some(objection) = state.objection_to(&request.profile) {
            return Ok(Answer::Refused(objection));
        }
        if self.rollback.doubts(member, start, &request.holdings) {
            return Ok(Answer::JournalIsShort);
        }
        // No session may open before a recovered cluster has the old one's state.
        let is_founding = self.context.file.identity().founding.is_some();
        // The session of an earlier start must expire or be deposed first, since nothing shows for sure that its process
        // has ended. But if that was the only member, it was its own leader, and never had to ask this one for a lease.
        let is_alone = member == self.context.me() && state.members.len() == 1 && state.voters == [[member].into()];
        let earlier = state.session_of(member).filter(|_| is_alone && state.session_of_start(member, start).is_none());
        if let Some(earlier) = earlier.filter(|_| !state.disowns(member, start) && !is_founding) {
            raft.propose(Command::Close(earlier.id)).await?;
        }
        let state = self.context.state();
        if state.session_of(member).is_none() && !state.disowns(member, start) && !is_founding {
            raft.propose(request.into()).await?;
        }
        let session = self.context.state().session_of_start(member, start);
        Ok(session.filter(|&session| !self.grants.lock().is_expiring(session)).map_or(Answer::NotNow, Answer::Opened))
    }

    pub(super) async fn renew_lease(
        &self,
        raft: &Raft,
        session: SessionId,
        applied: Revision,
    ) -> Result<Answer, NoQuorum> {
        let term = raft.leading_term()?;
        let length = lease_length(&self.context.state(), session);
        let may_renew = {
            let mut grants = self.grants.lock();
            if !grants.enter(term) {
                return Err(NoQuorum);
            }
            grants.note_heartbeat(session, length, applied >= session.opened, self.context.host.now())
        };
        // Without this, a leader that has been replaced could grant a lease which its successor does not wait for.
        if raft.confirm().await? != term {
            return Err(NoQuorum);
        }
        let state = self.context.state();
        Ok(if may_renew && state.is_live(session) { Answer::Renewed(state.revision) } else { Answer::Expired })
    }

    async fn expire_sessions(self: Arc<Self>, raft: Raft) {
        let Context { host, links, .. } = &*self.context;
        let is_gone = |member| links.gone_since(member).is_some();
        loop {
            let before = host.now();
            host.tick(CHECK_LEASES_EVERY).await;
            let Ok(term) = raft.leading_term() else { continue };
            {
                let mut grants = self.grants.lock();
                let now = host.now();
                if now - before > STALL {
                    grants.extend_all(now);
                }
                let state = self.context.state();
                if !grants.enter(term)
                    || !grants.is_expiry_due(&state, now) && grants.deposable(&state, now, is_gone).is_empty()
                {
                    continue;
                }
            }
            // Without a quorum no member could have renewed its lease, so none is expired for that.
            let confirmed = timeout(STALL + self.context.round_trip() * 3, raft.confirm()).await;
            if !matches!(confirmed, Ok(Ok(confirmed)) if confirmed == term) {
                self.grants.lock().extend_all(host.now());
                continue;
            }
            let command = {
                let (mut grants, state, now) = (self.grants.lock(), self.context.state(), host.now());
                let members = |sessions: &[SessionId]| Vec::from_iter(sessions.iter().map(|session| session.member));
                if grants.is_expiry_due(&state, now) {
                    let sessions = grants.begin_expiry(&state, now);
                    tracing::warn!(members = ?members(&sessions), "leases ran out");
                    Command::Expire { sessions, term }
                } else {
                    let sessions = grants.deposable(&state, now, is_gone);
                    if sessions.is_empty() {
                        continue;
                    }
                    grants.begin_deposing(&sessions, now);
                    tracing::warn!(members = ?members(&sessions), "members seem to be gone; their backups take over");
                    Command::Depose { sessions, term }
                }
            };
            let _ = raft.propose(command).await;
        }
    }

    pub(super) fn note_unreached(&self, session: SessionId, unreached: Vec<SessionId>) {
        if self.context.state().is_live(session) {
            self.unreached.lock().insert(session, unreached);
        }
    }

    /// Tells the cluster which links are broken, so that partitions are placed round them.
    async fn follow_links(self: Arc<Self>, raft: Raft) {
        loop {
            self.context.host.tick(REVIEW_EVERY).await;
            let state = self.context.state();
            let is_leader = raft.leading_term().is_ok();
            self.unreached.lock().retain(|&session, _| is_leader && state.is_live(session));
            if is_leader && let Some(broken) = self.broken_links(&state).filter(|broken| *broken != state.broken_links)
            {
                let _ = raft.propose(Command::Sever(broken)).await;
            }
        }
    }

    /// `None` while some member has not been heard from lately, since that may be gone altogether.
    fn broken_links(&self, state: &ClusterState) -> Option<BrokenLinks> {
        let now = self.context.host.now();
        let (grants, unreached) = (self.grants.lock(), self.unreached.lock());
        let hosts = Vec::from_iter(state.sessions().filter(|(_, it)| !it.config.lite).map(|(session, _)| session.id));
        let mut broken = BrokenLinks::new();
        for &one in &hosts {
            let is_there = !grants.is_silent(one, lease_length(state, one) / 2, now);
            let others = unreached.get(&one).filter(|_| is_there)?.iter().filter(|other| hosts.contains(other));
            broken.extend(others.map(|&other| (one.min(other), one.max(other))));
        }
        Some(broken)
    }

    async fn place_partitions(self: Arc<Self>, raft: Raft) {
        let mut states = self.context.state.subscribe();
        loop {
            let state = states.borrow_and_update().clone();
            if state.placement.is_none() && state.sessions().next().is_some() && raft.leading_term().is_ok() {
                let _ = raft.propose(Command::Place { roster: state.roster, targets: placement::place(&state) }).await;
            }
            let _ = timeout(REVIEW_EVERY, states.changed()).await;
        }
    }

    /// Ends each `rebalance.delay`. Every member keeps the time, so that a new leader does not begin the delay again.
    async fn give_up_on_absent_members(self: Arc<Self>, raft: Raft) {
        let mut deadlines = BTreeMap::new();
        loop {
            sleep(REVIEW_EVERY).await;
            let state = self.context.state();
            let now = self.context.host.now();
            let absent = state.members.values().filter(|member| member.session.is_none());
            let awaited =
                absent.filter_map(|member| Some((member.awaited?, now + member.profile.config.rebalance_delay)));
            deadlines = awaited.map(|(session, new)| (session, deadlines.remove(&session).unwrap_or(new))).collect();
            let overdue = deadlines.iter().find(|&(_, &deadline)| deadline <= now).map(|(&session, _)| session);
            if let Some(session) = overdue.filter(|_| raft.leading_term().is_ok()) {
                let _ = raft.propose(Command::GiveUp(session)).await;
            }
        }
    }

    async fn repair_membership(self: Arc<Self>, raft: Raft) {
        let mut states = self.context.state.subscribe();
        loop {
            let state = states.borrow_and_update().clone();
            if raft.leading_term().is_ok() && self.repair_step(&raft, &state).await.is_err() {
                sleep(CHECK_LEASES_EVERY).await;
            }
            let _ = timeout(REVIEW_EVERY, states.changed()).await;
        }
    }

    /// Takes one step toward the goal: the voters are those wanted, every other live member is a learner, and the
    /// leader is a voter that stays.
    async fn repair_step(&self, raft: &Raft, state: &ClusterState) -> Result<(), NoQuorum> {
        let me = self.context.me();
        let nodes = raft.status().nodes;
        if let Some(successor) = raft.relief().into_iter().find(|&member| member != me && state.is_voter(member)) {
            raft.transfer_leadership(successor).await;
            return Err(NoQuorum);
        }
        let live: Members = state.sessions().map(|(session, _)| session.id.member).collect();
        if !live.is_subset(&nodes) {
            return raft.add_learners(&live - &nodes).await;
        }
        let wanted = {
            let grants = self.grants.lock();
            let now = self.context.host.now();
            let wanted = voters::wanted(state, Some(me), |id| grants.is_proven(id, lease_length(state, id), now));
            // A session outlasts its member by a lease. A voter that has just died must not become the only one.
            let mut sessions = wanted.iter().filter_map(|&voter| state.session_of(voter)).map(|session| session.id);
            if state.voters.len() == 1 && sessions.any(|id| grants.is_silent(id, lease_length(state, id), now)) {
                return Ok(());
            }
            wanted
        };
        let [voters] = &state.voters[..] else {
            return raft.set_voters(state.voters.last().cloned().ok_or(NoQuorum)?).await;
        };
        if !wanted.contains(&me)
            && let Some(&successor) = wanted.intersection(voters).find(|voter| live.contains(voter))
        {
            raft.transfer_leadership(successor).await;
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

fn lease_length(state: &ClusterState, session: SessionId) -> Duration {
    state.members.get(&session.member).map_or(Duration::ZERO, |member| member.profile.config.lease)
}
