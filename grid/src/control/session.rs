//! This member's session, from opening it to leaving in good order.
//!
//! The member asks the leader for a session, and then sends heartbeats that renew its lease. If the session
//! expires, the member asks for a new one. To leave, it has its partitions and its vote moved to other members, and
//! then closes the session.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use filbert_core::cluster::{ClusterState, Command, Holding, SessionId, balance::Report, voters};
use filbert_protocol::{MemberId, Moment, PartitionId};
use parking_lot::Mutex;
use tokio::time::{sleep, timeout};

use super::{
    context::Context,
    dispatcher::Dispatcher,
    rollback::Rollback,
    rpc::{Answer, Call, OpenSession},
};
use crate::link::PeerInfo;

/// Several heartbeats in a row can be lost before the lease is.
const HEARTBEATS_PER_LEASE: u32 = 8;
/// A renewal takes three round trips at worst, and two renewals must fit well within a lease.
const ROUND_TRIPS_PER_LEASE: u32 = 12;
const LONGEST_STRETCH: Duration = Duration::from_secs(30);
const RETRY_AFTER: Duration = Duration::from_millis(50);
/// A link counts as broken once there has been no channel for this long.
const UNREACHED_AFTER: Duration = Duration::from_millis(750);
/// How long a leaving member waits for a quorum.
const QUORUM_TIMEOUT: Duration = Duration::from_secs(3);
/// How long a leaving member waits while no partition moves.
const PROGRESS_TIMEOUT: Duration = Duration::from_secs(30);

/// A member whose partitions have stood still for this long is not merely busy.
const STUCK_AFTER: Duration = Duration::from_secs(10);

/// Lists the copies that this member can offer under the given id.
pub(crate) type Inventory = Arc<dyn Fn(MemberId) -> Vec<(PartitionId, Holding)> + Send + Sync>;

/// What a leaving member must know of its copies.
pub(crate) trait Copies: Sync {
    /// A count that rises while any copy is being sent.
    fn chunks_sent(&self) -> u64;

    fn has_data(&self, partition: PartitionId) -> bool;
}

pub(crate) struct OwnSession {
    context: Arc<Context>,
    rollback: Arc<Rollback>,
    dispatcher: Arc<Dispatcher>,
    is_leaving: AtomicBool,
    /// Why the leader will not open a session for this member.
    objection: Mutex<Option<String>>,
    /// This member's latest load report, until a heartbeat takes it along.
    unsent_report: Mutex<Option<Report>>,
    /// When the threads that serve requests last got round to all partitions.
    progressed: Mutex<Moment>,
}

impl OwnSession {
    pub(super) fn new(context: Arc<Context>, rollback: Arc<Rollback>, dispatcher: Arc<Dispatcher>) -> Arc<Self> {
        Arc::new(Self {
            progressed: context.host.now().into(),
            context,
            rollback,
            dispatcher,
            is_leaving: AtomicBool::new(false),
            objection: Mutex::default(),
            unsent_report: Mutex::default(),
        })
    }

    pub(super) fn is_leaving(&self) -> bool {
        self.is_leaving.load(Relaxed)
    }

    /// Heartbeats have a thread of their own, and go on only while this is called now and then.
    pub(crate) fn note_progress(&self) {
        *self.progressed.lock() = self.context.host.now();
    }

    /// Has the next heartbeat take this report to the leader.
    pub(crate) fn report_load(&self, report: Report) {
        *self.unsent_report.lock() = Some(report);
    }

    /// Why this member's release or credentials keep it out of the cluster, if they do.
    pub(super) fn incompatibility(&self) -> Option<String> {
        let refusal = self.objection.lock().as_ref().map(|why| format!("the cluster refuses this member: {why}"));
        refusal.or_else(|| self.context.links.incompatible_peer())
    }

    /// Keeps a session open until this member leaves.
    pub(super) async fn run(self: Arc<Self>, inventory: Inventory) {
        let Context { links, profile, lease, leader, .. } = &*self.context;
        // After an upgrade of all members, their old sessions are a reason to refuse until they have expired.
        let mut complain_at = Some(self.context.host.now() + profile.config.lease * 5);
        while !self.is_leaving() {
            self.wait_out_hung_disk().await;
            self.wait_for_progress().await;
            let PeerInfo { member, start, .. } = links.own_info();
            let mut holdings = inventory(member);
            self.rollback.mark_damaged(&mut holdings);
            let request = OpenSession { member, start, profile: profile.clone(), holdings };
            match self.dispatcher.ask_leader(Call::Open(request.into()), profile.config.lease).await {
                Answer::Refused(why) => {
                    if complain_at.take_if(|at| self.context.host.now() >= *at).is_some() {
                        tracing::error!("the cluster refuses this member: {why}");
                    }
                    *self.objection.lock() = Some(why);
                }
                Answer::Opened(session) => {
                    self.objection.lock().take();
                    complain_at = Some(self.context.host.now());
                    tracing::info!(%member, "session opened");
                    self.send_heartbeats(session).await;
                    lease.give_up();
                    if !self.is_leaving() {
                        tracing::warn!("this member's session has expired; it will join again");
                    }
                }
                _ => {}
            }
            // A member that has just started tries again as soon as it learns who leads.
            let _ = timeout(RETRY_AFTER * 2, leader.subscribe().changed()).await;
        }
    }

    /// Renews the lease until the session has ended.
    async fn send_heartbeats(&self, session: SessionId) {
        let mut stretched = None;
        let mut missed_since = BTreeMap::new();
        loop {
            self.wait_for_progress().await;
            let length = self.lease_length(session);
            let wanted = (self.context.round_trip() * ROUND_TRIPS_PER_LEASE).min(LONGEST_STRETCH);
            if wanted > length && stretched.is_none_or(|at| self.context.host.now() - at > length * 2) {
                stretched = Some(self.context.host.now());
                let dispatcher = self.dispatcher.clone();
                self.context
                    .host
                    .spawn(async move { drop(dispatcher.propose(Command::Stretch(session, wanted)).await) });
            }
            let asked = self.context.host.now();
            let applied = self.context.state().revision;
            let report = self.unsent_report.lock().take();
            let unreached = self.unreached(&mut missed_since);
            match self.dispatcher.ask_leader(Call::Heartbeat { session, applied, report, unreached }, length / 2).await
            {
                Answer::Renewed(revision) => {
                    // Only if the cluster commits without this member can it also end its session.
                    if revision > self.context.state().revision && self.wait_out_hung_disk().await {
                        continue;
                    }
                    self.context.lease.renew(session, asked, length);
                    self.context.renewals.send_replace(());
                    sleep((asked + length / HEARTBEATS_PER_LEASE - self.context.host.now()).max(RETRY_AFTER)).await;
                }
                Answer::Expired => return,
                _ => sleep(RETRY_AFTER).await,
            }
        }
    }

    /// A member whose disk hangs cannot follow the partition table, and would hold up all that it has a part in. So it
    /// lets its session end. Says whether the disk hung.
    async fn wait_out_hung_disk(&self) -> bool {
        let is_hung = || self.context.raft().is_some_and(|raft| raft.is_disk_hung());
        if !is_hung() {
            return false;
        }
        tracing::error!("the disk hangs; this member stays out of the cluster until it works again");
        while is_hung() {
            sleep(RETRY_AFTER).await;
        }
        true
    }

    /// So does a member whose partitions are stuck.
    async fn wait_for_progress(&self) {
        while self.context.host.now() - *self.progressed.lock() > STUCK_AFTER {
            sleep(RETRY_AFTER).await;
        }
    }

    /// The live members with which this member has had no channel for a while.
    fn unreached(&self, missed_since: &mut BTreeMap<SessionId, Moment>) -> Vec<SessionId> {
        let Context { host, links, .. } = &*self.context;
        let state = self.context.state();
        let now = host.now();
        let others = state.sessions().map(|(session, _)| session.id).filter(|it| it.member != links.me());
        let missed = others.filter(|other| links.channel(other.member).is_none());
        *missed_since = missed.map(|other| (other, missed_since.get(&other).copied().unwrap_or(now))).collect();
        let patience = UNREACHED_AFTER + self.context.round_trip() * ROUND_TRIPS_PER_LEASE;
        missed_since.iter().filter(|&(_, &since)| now - since >= patience).map(|(&other, _)| other).collect()
    }

    /// Only a length that is in the cluster's state counts, since a new leader waits out no other.
    fn lease_length(&self, session: SessionId) -> Duration {
        let state = self.context.state();
        let known = state.members.get(&session.member).filter(|_| state.is_live(session));
        known.map_or(&self.context.profile, |member| &member.profile).config.lease
    }

    /// Hands over this member's partitions and vote, or says why it could not. It never gives up on the only
    /// copy of some data while a member that stays could still take that copy.
    pub(crate) async fn hand_over(&self, copies: &dyn Copies) -> Result<(), &'static str> {
        self.is_leaving.store(true, Relaxed);
        let mut states = self.context.state.subscribe();
        let mut connected_at = self.context.host.now();
        let mut progressed_at = connected_at;
        let mut fewest_left = usize::MAX;
        let mut chunks_sent = copies.chunks_sent();
        loop {
            let state = states.borrow_and_update().clone();
            let now = self.context.host.now();
            let session = self.context.session_in(&state).ok_or("it has no session")?;
            let held = state.table.iter().filter(|assignment| assignment.seat_of(session).is_some()).count();
            let is_placed_elsewhere = is_leaving(&state, session) && state.placement.is_some();
            if is_placed_elsewhere && held == 0 && !state.is_voter(session.member) {
                return Ok(());
            }
            if !has_successors(&state, session, held) {
                return Err("no other member can take over");
            }
            if self.context.is_connected(&state) {
                connected_at = now;
            }
            // Other members' moves count as progress too, since this member's may be waiting behind them.
            let left = held + state.table.iter().map(|assignment| assignment.joining.len()).sum::<usize>();
            if is_placed_elsewhere && left < fewest_left {
                fewest_left = left;
                progressed_at = now;
            }
            if std::mem::replace(&mut chunks_sent, copies.chunks_sent()) < chunks_sent {
                progressed_at = now;
            }
            if now - connected_at > QUORUM_TIMEOUT {
                return Err("it cannot reach a quorum");
            }
            if now - progressed_at > PROGRESS_TIMEOUT {
                let partitions = self.only_copies(&state).into_iter().filter(|&it| copies.has_data(it)).count();
                if partitions == 0 {
                    return Err("its partitions have stopped moving");
                }
                tracing::warn!(
                    partitions,
                    "this member has the only copy of some partitions, and waits until another can take them; \
                     add a member, or see `filbert status` for why none does"
                );
                progressed_at = now;
            }
            if !is_leaving(&state, session) {
                let _ = timeout(RETRY_AFTER * 10, self.dispatcher.propose(Command::Leave(session))).await;
            }
            let _ = timeout(RETRY_AFTER, states.changed()).await;
        }
    }

    /// The partitions of which this member has an in-sync copy, while no member that stays has one.
    pub(crate) fn only_copies(&self, state: &ClusterState) -> Vec<PartitionId> {
        let PeerInfo { member: me, start, .. } = self.context.links.own_info();
        let own_session = self.context.session_in(state);
        let is_only_here = |&partition: &PartitionId| {
            let row = state.assignment(partition);
            let mut sessions = row.in_sync().map(|seat| seat.session);
            let is_here = sessions.clone().any(|session| Some(session) == own_session)
                || row.holders.iter().any(|holder| holder.member == me && holder.start == start);
            is_here && sessions.all(|session| session.member == me || is_leaving(state, session))
        };
        PartitionId::all().filter(is_only_here).collect()
    }

    /// Ends the session, so that nobody need wait for its lease. Call this after the hand-over.
    pub(crate) async fn close(&self) {
        let Some(session) = self.context.session_in(&self.context.state()) else { return };
        self.context.lease.give_up();
        // If this fails, the session expires a moment later.
        self.dispatcher.ask_leader(Call::Propose(Command::Close(session)), self.context.profile.config.lease).await;
    }
}

fn is_leaving(state: &ClusterState, session: SessionId) -> bool {
    state.session_of(session.member).is_some_and(|session| session.leaving)
}

/// Whether any member stays that could take what the leaving session still has.
fn has_successors(state: &ClusterState, leaver: SessionId, partitions: usize) -> bool {
    let needs_host = partitions > 0 && !state.is_voter(leaver.member);
    let policy = state.policy();
    let mut staying = state.sessions().filter(|(session, _)| session.id != leaver && !session.leaving);
    let needs_voter = state.is_voter(leaver.member);
    let lite_may_vote = voters::votes_for_lite_members(state) > 0;
    staying.any(|(_, profile)| {
        let may_get_a_vote = profile.may_vote() && (lite_may_vote || !profile.config.lite);
        (!needs_host || profile.can_host(&policy)) && (!needs_voter || may_get_a_vote)
    })
}
