//! The leader's use of the members' load reports. They are in its memory only, and a new leader has them
//! again within a second.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use filbert_core::cluster::{
    Command, SessionId,
    balance::{Balancer, Report, Reports, Shift, Survey, WINDOW},
};
use filbert_protocol::{Error, MemberId, MemberLoad, Moment, Move, PartitionId, Result, codec};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{
    Cluster,
    raft::{NoQuorum, Raft},
    rpc::{Answer, Call},
};

/// A member that has not reported for this long has stopped metering.
const STALE_AFTER: Duration = WINDOW.saturating_mul(3);
const ASK_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Balance {
    /// This member's latest, until a heartbeat takes it.
    pub(super) unsent: Option<Report>,
    heard: BTreeMap<SessionId, (Moment, Report)>,
    balancer: Balancer,
}

/// What an operator wants moved.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Wish {
    Even,
    Primary(PartitionId, MemberId),
}

impl Cluster {
    pub(crate) fn report(&self, report: Report) {
        self.balance.lock().unsent = Some(report);
    }

    pub(super) fn hear_report(&self, session: SessionId, report: Report) {
        self.balance.lock().heard.insert(session, (self.host.now(), report));
    }

    pub(super) fn reports(&self) -> Reports {
        let (state, now, heard) = (self.state(), self.host.now(), &mut self.balance.lock().heard);
        heard.retain(|&session, (at, _)| state.is_live(session) && now - *at < STALE_AFTER);
        heard.iter().map(|(&session, (_, report))| (session, report.clone())).collect()
    }

    pub(super) async fn balance_load(self: Arc<Self>, raft: Raft) {
        loop {
            sleep(WINDOW).await;
            let (state, settings, reports) = (self.state(), self.settings(), self.reports());
            let may_act = settings.balances && raft.standing().leading.is_some();
            let survey = Survey::of(&state, &reports).ok().filter(|_| may_act);
            let shifts = self.balance.lock().balancer.look(survey, &settings, self.host.now());
            let _ = self.shift(&raft, state.placement, shifts).await;
        }
    }

    /// On the leader.
    pub(super) async fn grant(&self, raft: &Raft, wish: Wish, is_dry_run: bool) -> Result<Answer, NoQuorum> {
        raft.standing().leading.ok_or(NoQuorum)?;
        let (state, reports) = (self.state(), self.reports());
        let shifts = match wish {
            Wish::Even => Survey::of(&state, &reports).map(|survey| survey.plan(self.settings().tolerance, |_| true)),
            Wish::Primary(partition, member) => Shift::by_hand(&state, partition, member).map(Vec::from_iter),
        };
        match shifts {
            Ok(shifts) if !is_dry_run => {
                self.shift(raft, state.placement, shifts.clone()).await.map(|()| Answer::Shifts(Ok(shifts)))
            }
            shifts => Ok(Answer::Shifts(shifts)),
        }
    }

    async fn shift(
        &self,
        raft: &Raft,
        placement: Option<filbert_core::cluster::Revision>,
        shifts: Vec<Shift>,
    ) -> Result<(), NoQuorum> {
        let Some(placement) = placement.filter(|_| !shifts.is_empty()) else { return Ok(()) };
        tracing::info!(partitions = ?Vec::from_iter(shifts.iter().map(|it| it.partition.index())), "moving by load");
        self.balance.lock().balancer.note(&shifts, self.host.now());
        raft.propose(Command::Shift { placement, shifts }).await
    }

    pub(super) async fn load(&self) -> Result<Vec<MemberLoad>> {
        let Answer::Reports(reports) = self.ask_leader(Call::Reports, ASK_TIMEOUT).await else {
            return Err(Error::unavailable("the leader, which has the reports, cannot be reached"));
        };
        let state = self.state();
        let describe = |(session, report): (SessionId, Report)| {
            let mut load = MemberLoad::default();
            (load.id, load.address) = (session.member, state.members.get(&session.member)?.profile.address.clone());
            (load.total, load.connections) = (report.total, report.connections);
            load.report_bytes = codec::size(&report) as u64;
            load.hot = report.hot.into_iter().map(|(partition, load)| (partition.into(), load)).collect();
            Some(load)
        };
        Ok(reports.into_iter().filter_map(describe).collect())
    }

    pub(super) async fn rebalance(&self, wish: Wish, is_dry_run: bool) -> Result<Vec<Move>> {
        match self.ask_leader(Call::Rebalance { wish, is_dry_run }, ASK_TIMEOUT).await {
            Answer::Shifts(shifts) => Ok(shifts?.iter().map(Shift::describe).collect()),
            Answer::Redirect(_) => Err(Error::unavailable("the cluster has a new leader")),
            _ => Err(Error::outcome_unknown("the leader did not answer")),
        }
    }
}
