//! This member's session, from opening it to leaving in good order.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use filbert_core::cluster::{ClusterState, Command, SessionId};
use filbert_protocol::PartitionId;
use tokio::time::{sleep, timeout};

use super::{
    Cluster, Inventory,
    rpc::{Answer, Call},
};
use crate::link::Card;

/// Several heartbeats in a row can be lost before the lease is.
const HEARTBEATS_PER_LEASE: u32 = 8;
const RETRY_AFTER: Duration = Duration::from_millis(50);
/// How long a leaving member waits for a quorum, and for anything to move.
const QUORUM_PATIENCE: Duration = Duration::from_secs(3);
const MOVE_PATIENCE: Duration = Duration::from_secs(30);

/// What a member that leaves must know of its copies.
pub(crate) trait Copies: Sync {
    /// Rises for as long as it is sending any.
    fn chunks_sent(&self) -> u64;

    fn has_data(&self, partition: PartitionId) -> bool;
}

impl Cluster {
    pub(super) async fn keep_session(self: Arc<Self>, inventory: Inventory) {
        while !self.is_leaving() {
            let Card { member, start, .. } = self.links.card();
            let open = Call::Open { member, start, profile: self.profile.clone(), holdings: inventory(member) };
            let answer = self.ask_leader(open, self.profile.terms.lease).await;
            if let Answer::Refused(why) = &answer
                && self.objection.lock().replace(why.clone()).is_none()
            {
                tracing::error!("the cluster refuses this member: {why}");
            }
            if let Answer::Opened(session) = answer {
                self.objection.lock().take();
                tracing::info!(%member, "session opened");
                self.heartbeat(session).await;
                self.lease.give_up();
                if !self.is_leaving() {
                    tracing::warn!("this member's session has expired; it will join again");
                }
            }
            // The leader is soon known at a start, and there is no hurry once it has refused.
            let _ = timeout(RETRY_AFTER * 2, self.leader.subscribe().changed()).await;
        }
    }

    /// Renews the lease until the session has ended.
    async fn heartbeat(&self, session: SessionId) {
        let length = self.profile.terms.lease;
        loop {
            let (asked, applied) = (self.host.now(), self.state().revision);
            let report = self.balance.lock().unsent.take();
            match self.ask_leader(Call::Heartbeat { session, applied, report }, length / 2).await {
                Answer::Renewed => {
                    self.lease.renew(session, asked, length);
                    sleep(length / HEARTBEATS_PER_LEASE).await;
                }
                Answer::Expired => return,
                _ => sleep(RETRY_AFTER).await,
            }
        }
    }

    /// Hands over this member's partitions and vote, or says why it could not. It does not give up on the only
    /// copy of some data while a member that stays could still take it.
    pub(crate) async fn hand_over(&self, copies: &dyn Copies) -> Result<(), &'static str> {
        self.leaving.store(true, Relaxed);
        let mut states = self.watch();
        let mut connected_at = self.host.now();
        let mut progressed_at = connected_at;
        let (mut fewest_left, mut chunks_sent) = (usize::MAX, copies.chunks_sent());
        loop {
            let (state, now) = (states.borrow_and_update().clone(), self.host.now());
            let session = self.session_in(&state).ok_or("it has no session")?;
            let held = state.table.iter().filter(|assignment| assignment.seat_of(session).is_some()).count();
            if held == 0 && !state.is_voter(session.member) && state.placement.is_some() && has_left(&state, session) {
                return Ok(());
            }
            if !has_heirs(&state, session, held) {
                return Err("no other member can take over");
            }
            if self.is_connected(&state) {
                connected_at = now;
            }
            // Other moves count too, since this member's may be waiting behind them.
            let left = held + state.table.iter().map(|assignment| assignment.joining.len()).sum::<usize>();
            if has_left(&state, session) && state.placement.is_some() && left < fewest_left {
                (fewest_left, progressed_at) = (left, now);
            }
            if std::mem::replace(&mut chunks_sent, copies.chunks_sent()) < chunks_sent {
                progressed_at = now;
            }
            if now - connected_at > QUORUM_PATIENCE {
                return Err("it cannot reach a quorum");
            }
            if now - progressed_at > MOVE_PATIENCE {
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
            if !has_left(&state, session) {
                let _ = timeout(RETRY_AFTER * 10, self.propose(Command::Leave(session))).await;
            }
            let _ = timeout(RETRY_AFTER, states.changed()).await;
        }
    }

    /// The partitions that this member has in sync, and no member that stays.
    pub(crate) fn only_copies(&self, state: &ClusterState) -> Vec<PartitionId> {
        let (me, start) = (self.me(), self.links.card().start);
        let is_only_here = |&partition: &PartitionId| {
            let row = state.assignment(partition);
            let mut sessions = row.in_sync().map(|seat| seat.session);
            let is_here = sessions.clone().any(|session| Some(session) == self.session_in(state))
                || row.holders.iter().any(|holder| holder.member == me && holder.start == start);
            is_here && sessions.all(|session| session.member == me || has_left(state, session))
        };
        PartitionId::all().filter(is_only_here).collect()
    }

    /// Ends the session, so that nobody need wait for its lease. Call it after the hand-over.
    pub(crate) async fn close_session(&self) {
        let Some(session) = self.session_in(&self.state()) else { return };
        self.lease.give_up();
        // If this fails, the session expires a moment later.
        self.ask_leader(Call::Propose(Command::Close(session)), self.profile.terms.lease).await;
    }
}

fn has_left(state: &ClusterState, session: SessionId) -> bool {
    state.session_of(session.member).is_some_and(|session| session.leaving)
}

/// Whether anyone stays who could take what the session still has.
fn has_heirs(state: &ClusterState, leaver: SessionId, partitions: usize) -> bool {
    let (needs_host, policy) = (partitions > 0 && !state.is_voter(leaver.member), state.policy());
    let mut staying = state.sessions().filter(|(session, _)| session.id != leaver && !session.leaving);
    staying.any(|(_, profile)| !needs_host || profile.can_host(&policy))
}
