//! Moves partitions by load, on the leader.
//!
//! The members' load reports come with their heartbeats, and are kept only in the leader's memory. A new leader has
//! them all again within a second. The [`Balancer`] decides what to move, and this module proposes that.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use filbert_core::cluster::{
    ClusterState, Command, SessionId,
    balance::{Balancer, Report, Reports, Shift, Survey, WINDOW},
};
use filbert_protocol::Moment;
use parking_lot::Mutex;
use tokio::time::sleep;

use super::{
    context::Context,
    raft::{NoQuorum, Raft},
    rpc::{Answer, RebalanceGoal},
};

/// A member that has not reported for this long has stopped metering.
const STALE_AFTER: Duration = WINDOW.saturating_mul(3);

pub(super) struct LoadBalancer {
    context: Arc<Context>,
    received: Mutex<BTreeMap<SessionId, Received>>,
    balancer: Mutex<Balancer>,
}

struct Received {
    at: Moment,
    report: Report,
}

impl LoadBalancer {
    pub(super) fn new(context: Arc<Context>) -> Arc<Self> {
        Arc::new(Self { context, received: Mutex::default(), balancer: Mutex::default() })
    }

    pub(super) fn note_report(&self, session: SessionId, report: Report) {
        self.received.lock().insert(session, Received { at: self.context.host.now(), report });
    }

    /// The latest report of each live session that still sends them.
    pub(super) fn reports(&self) -> Reports {
        let state = self.context.state();
        let now = self.context.host.now();
        let mut received = self.received.lock();
        received.retain(|&session, latest| state.is_live(session) && now - latest.at < STALE_AFTER);
        received.iter().map(|(&session, latest)| (session, latest.report.clone())).collect()
    }

    pub(super) async fn run(self: Arc<Self>, raft: Raft) {
        loop {
            sleep(WINDOW).await;
            let state = self.context.state();
            let settings = self.context.settings();
            let reports = self.reports();
            let may_act = settings.balances && state.broken_links.is_empty() && raft.leading_term().is_ok();
            let survey = Survey::of(&state, &reports).ok().filter(|_| may_act);
            let shifts = self.balancer.lock().decide(survey, &settings, self.context.host.now());
            let _ = self.shift(&raft, &state, &shifts).await;
        }
    }

    /// Carries out an operator's request.
    pub(super) async fn rebalance(
        &self,
        raft: &Raft,
        goal: RebalanceGoal,
        is_dry_run: bool,
    ) -> Result<Answer, NoQuorum> {
        raft.leading_term()?;
        let state = self.context.state();
        let shifts = match goal {
            RebalanceGoal::EvenLoad => {
                let tolerance = self.context.settings().tolerance;
                Survey::of(&state, &self.reports()).map(|survey| survey.plan(tolerance, |_| true))
            }
            RebalanceGoal::Primary { partition, member } => {
                Shift::by_hand(&state, partition, member).map(Vec::from_iter)
            }
        };
        if !is_dry_run && let Ok(shifts) = &shifts {
            self.shift(raft, &state, shifts).await?;
        }
        Ok(Answer::Shifts(shifts))
    }

    /// Proposes shifts that were planned from `state`.
    async fn shift(&self, raft: &Raft, state: &ClusterState, shifts: &[Shift]) -> Result<(), NoQuorum> {
        let Some(placement) = state.placement.filter(|_| !shifts.is_empty()) else { return Ok(()) };
        tracing::info!(partitions = ?Vec::from_iter(shifts.iter().map(|it| it.partition.index())), "moving by load");
        self.balancer.lock().note_moves(shifts, self.context.host.now());
        raft.propose(Command::Shift { placement, shifts: shifts.to_vec() }).await
    }
}
