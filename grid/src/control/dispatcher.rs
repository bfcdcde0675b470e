//! Makes and answers the [`Call`]s of the control lane.
//!
//! Most calls are for the leader. A member sends them to whomever it takes for the leader, and is redirected if it
//! was wrong. A call to the member itself is answered in the same way, but needs no link.

use std::{io, sync::Arc, time::Duration};

use filbert_core::cluster::Command;
use filbert_protocol::{Error, MemberId, Result};
use tokio::time::timeout;

use super::{
    balance::LoadBalancer,
    context::{Context, Restart},
    leader::Leader,
    raft::{self, NoQuorum, Raft},
    rollback::Rollback,
    rpc::{Answer, Call},
};
use crate::link::Inbound;

const PROPOSAL_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) struct Dispatcher {
    context: Arc<Context>,
    rollback: Arc<Rollback>,
    pub(super) leader: Arc<Leader>,
    pub(super) balancer: Arc<LoadBalancer>,
}

impl Dispatcher {
    pub(super) fn new(context: Arc<Context>, rollback: Arc<Rollback>) -> Arc<Self> {
        let leader = Leader::new(context.clone(), rollback.clone());
        Arc::new(Self { balancer: LoadBalancer::new(context.clone()), leader, context, rollback })
    }

    /// Answers a peer's calls until its link breaks.
    pub(super) async fn serve(self: Arc<Self>, link: Inbound) -> io::Result<()> {
        let outdated = link.outdated.clone();
        link.serve(|call: Call, caller| {
            // Raft is looked up here, because by the time that the task runs it may be another cluster's.
            let raft = self.context.raft().filter(|_| !outdated.is_cancelled());
            let dispatcher = self.clone();
            self.context.host.spawn(async move { caller.answer(&dispatcher.answer(raft, call).await) });
        })
        .await
    }

    /// Commits a command, and waits briefly for this member to apply it.
    pub(super) async fn propose(&self, command: Command) -> Result<()> {
        let Answer::Committed(revision) = self.ask_leader(Call::Propose(command), PROPOSAL_TIMEOUT).await else {
            return Err(Error::outcome_unknown("the cluster's leader did not confirm the change; is there a quorum?"));
        };
        let mut states = self.context.state.subscribe();
        let _ = timeout(PROPOSAL_TIMEOUT, states.wait_for(|state| state.revision >= revision)).await;
        Ok(())
    }

    /// Proposes a command that does no harm twice. Its error therefore tells the client to try again.
    pub(super) async fn propose_repeatable(&self, command: Command) -> Result<()> {
        self.propose(command).await.map_err(|error| Error::unavailable(error.to_string()))
    }

    /// Waits until this member has applied every command that was committed before the call.
    pub(super) async fn catch_up(&self) -> Result<()> {
        self.propose_repeatable(Command::CatchUp).await
    }

    /// Asks the presumed leader, and gives up as soon as there is a better guess.
    pub(super) async fn ask_leader(&self, call: Call, time_limit: Duration) -> Answer {
        let mut presumed = self.context.leader.subscribe();
        let Some(leader) = *presumed.borrow_and_update() else { return Answer::NotNow };
        let answer = tokio::select! {
            biased;
            answer = self.ask(leader, call, time_limit) => answer,
            _ = presumed.changed() => Answer::NotNow,
        };
        match answer {
            Answer::Redirect(leader) => self.context.presume_leader(leader),
            Answer::JournalIsShort => self.rollback.learn_that_journal_is_short(),
            _ => {}
        }
        answer
    }

    pub(super) async fn ask(&self, member: MemberId, call: Call, time_limit: Duration) -> Answer {
        if member == self.context.me() {
            // Raft's futures are large, so they are kept out of every caller's.
            timeout(time_limit, Box::pin(self.answer(self.context.raft(), call))).await.unwrap_or(Answer::NotNow)
        } else {
            self.context.links.call(member, &call, time_limit).await.unwrap_or(Answer::NotNow)
        }
    }

    async fn answer(&self, raft: Option<Raft>, call: Call) -> Answer {
        let Some(raft) = raft else { return Answer::NotNow };
        let answer = match call {
            Call::Raft(message) => Ok(self.pass_to_raft(&raft, message).await),
            Call::Checkpoint(member, checkpoint) => {
                Ok(if self.rollback.note_checkpoint(member, checkpoint) { Answer::Noted } else { Answer::NotNow })
            }
            Call::CommittedState => {
                Ok(raft.committed_state().await.map_or(Answer::NotNow, |state| Answer::CommittedState(state.into())))
            }
            Call::Refound => {
                if !self.context.has_lease() {
                    tracing::warn!("refounding the cluster from this member's log");
                    self.context.request_restart(Restart::Recover);
                }
                Ok(Answer::NotNow)
            }
            Call::IsGone(leader) => Ok(self
                .context
                .links
                .gone_since(leader)
                .map_or(Answer::NotNow, |_| Answer::Gone(raft.status().log_end))),
            Call::Open(request) => self.leader.open_session(&raft, *request).await,
            Call::Heartbeat { session, applied, report, unreached } => {
                self.leader.note_unreached(session, unreached);
                if let Some(report) = report {
                    self.balancer.note_report(session, report);
                }
                self.leader.renew_lease(&raft, session, applied).await
            }
            Call::Reports => raft.leading_term().map(|_| Answer::Reports(self.balancer.reports())),
            Call::Rebalance { goal, is_dry_run } => self.balancer.rebalance(&raft, goal, is_dry_run).await,
            Call::Propose(command) => {
                raft.propose(command).await.map(|()| Answer::Committed(self.context.state().revision))
            }
        };
        answer.unwrap_or_else(|NoQuorum| raft.status().leader.map_or(Answer::NotNow, Answer::Redirect))
    }

    /// Hands a message to Raft, unless only a member with a restored directory could have caused it.
    async fn pass_to_raft(&self, raft: &Raft, message: raft::Message) -> Answer {
        if self.rollback.required_entry().is_some_and(|entry| message.is_from_before(entry)) {
            return Answer::NotNow;
        }
        if raft.is_contradicted_by(&message).await {
            self.context.request_restart(Restart::AfterFork);
            return Answer::NotNow;
        }
        raft.receive(message).await.map_or(Answer::NotNow, Answer::Raft)
    }
}
