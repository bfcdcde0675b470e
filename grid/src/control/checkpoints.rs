//! Tells the other members how far this member's journal has got, and stores what they have said of theirs.
//!
//! [`Rollback`] uses these checkpoints to notice a journal that has become shorter. They go from member to member,
//! because the control log would otherwise grow with the data.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use filbert_core::cluster::{Fidelity, SessionId};
use futures_util::future::join_all;
use tokio::time::sleep;

use super::{
    context::Context,
    dispatcher::Dispatcher,
    identity::Checkpoint,
    rollback::Rollback,
    rpc::{Answer, Call},
    session::Inventory,
};
use crate::link::PeerInfo;

const EXCHANGE_EVERY: Duration = Duration::from_millis(250);
const REPORT_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct CheckpointExchange {
    pub(super) context: Arc<Context>,
    pub(super) rollback: Arc<Rollback>,
    pub(super) dispatcher: Arc<Dispatcher>,
}

impl CheckpointExchange {
    pub(super) async fn run(self, inventory: Inventory) {
        let Self { context, rollback, .. } = &self;
        let mut confirmed = BTreeMap::new();
        let mut saved = rollback.checkpoints();
        loop {
            sleep(EXCHANGE_EVERY).await;
            let state = context.state();
            if context.is_connected(&state) {
                rollback.note_connected(&state);
                if rollback.is_journal_short()
                    && inventory(context.me()).iter().all(|(_, holding)| holding.fidelity == Fidelity::Exact)
                {
                    rollback.trust_journal_again();
                }
            }
            let checkpoints = rollback.checkpoints();
            if checkpoints != saved && context.file.save_checkpoints(&checkpoints).await.is_ok() {
                saved = checkpoints;
            }
            self.report(&mut confirmed).await;
        }
    }

    /// Sends this member's checkpoint to each session that has not `confirmed` it yet.
    async fn report(&self, confirmed: &mut BTreeMap<SessionId, Checkpoint>) {
        let state = self.context.state();
        let PeerInfo { member, start, .. } = self.context.links.own_info();
        let may_report = self.context.is_connected(&state) && !self.rollback.is_journal_short();
        let Some(extent) = self.context.file.identity().journal.filter(|_| may_report) else { return };
        let checkpoint = Checkpoint { start, extent };
        confirmed.retain(|&session, known| state.is_live(session) && *known == checkpoint);
        let others = state.sessions().map(|(session, _)| session.id).filter(|session| session.member != member);
        let reports = others.filter(|session| !confirmed.contains_key(session)).map(|session| async move {
            let answer = self.dispatcher.ask(session.member, Call::Checkpoint(member, checkpoint), REPORT_TIMEOUT);
            matches!(answer.await, Answer::Noted).then_some((session, checkpoint))
        });
        let noted = join_all(reports).await;
        confirmed.extend(noted.into_iter().flatten());
    }
}
