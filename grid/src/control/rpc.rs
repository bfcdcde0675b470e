//! What members say to each other on the control lane.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use filbert_core::cluster::{
    Command, Holding, Profile, Revision, SessionId, Start,
    balance::{Report, Shift},
};
use filbert_protocol::{Error, MemberId, PartitionId, Result};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Cluster, balance::Wish, raft, rollback::Checkpoint, supervisor::Restart};
use crate::{
    link,
    link::{Inbound, Lane},
};

const PROPOSAL_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Call {
    Raft(raft::Message),
    /// To the leader.
    Open {
        member: MemberId,
        start: Start,
        profile: Profile,
        holdings: Vec<(PartitionId, Holding)>,
    },
    /// To the leader, with how far the caller has applied the log, and its load if it has measured that since.
    Heartbeat {
        session: SessionId,
        applied: Revision,
        report: Option<Report>,
    },
    /// To the leader.
    Propose(Command),
    /// To the survivor with the longest log.
    Refound,
    /// To the leader.
    Reports,
    /// To the leader.
    Rebalance {
        wish: Wish,
        is_dry_run: bool,
    },
    /// To every member: how far this one's journal has got.
    Checkpoint(MemberId, Checkpoint),
    /// To the member that knows the latest commit, from an only voter that has forgotten it.
    CommittedState,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Answer {
    Raft(raft::Answer),
    Opened(SessionId),
    Renewed,
    /// The session has ended, or is about to.
    Expired,
    /// Committed, by the time that the state reached this revision.
    Committed(Revision),
    /// Ask this member, which seems to lead.
    Redirect(MemberId),
    /// Ask again later.
    NotNow,
    /// The member may not join, for this reason.
    Refused(String),
    Reports(BTreeMap<SessionId, Report>),
    Shifts(Result<Vec<Shift>>),
    Noted,
    /// The caller's journal was once longer, so it must offer its copies as damaged.
    JournalIsShort,
    CommittedState(Box<raft::Snapshot>),
}

impl link::Call for Call {
    const LANE: Lane = Lane::Control;
    type Answer = Answer;
}

impl Cluster {
    pub(crate) async fn serve(self: Arc<Self>, link: Inbound) -> io::Result<()> {
        let outdated = link.outdated.clone();
        link.serve(|call: Call, caller| {
            // Now, since by the time that the task runs there may be another Raft.
            let (cluster, raft) = (self.clone(), self.raft().filter(|_| !outdated.is_cancelled()));
            self.host.spawn(async move { caller.answer(&cluster.answer(raft, call).await) });
        })
        .await
    }

    /// Commits a command, and waits briefly for this member to apply it.
    pub(crate) async fn propose(&self, command: Command) -> Result<()> {
        match self.ask_leader(Call::Propose(command), PROPOSAL_TIMEOUT).await {
            Answer::Committed(revision) => {
                let _ = timeout(PROPOSAL_TIMEOUT, self.watch().wait_for(|state| state.revision >= revision)).await;
                Ok(())
            }
            _ => Err(Error::outcome_unknown("the cluster's leader did not confirm the change; is there a quorum?")),
        }
    }

    /// Asks the presumed leader, and gives up as soon as there is a better guess.
    pub(super) async fn ask_leader(&self, call: Call, patience: Duration) -> Answer {
        let mut presumed = self.leader.subscribe();
        let Some(leader) = *presumed.borrow_and_update() else { return Answer::NotNow };
        let answer = tokio::select! {
            biased;
            answer = self.ask(leader, call, patience) => answer,
            _ = presumed.changed() => Answer::NotNow,
        };
        match answer {
            Answer::Redirect(leader) => self.presume_leader(leader),
            Answer::JournalIsShort => self.rollback.learn_that_journal_is_short(),
            _ => {}
        }
        answer
    }

    pub(super) async fn ask(&self, member: MemberId, call: Call, patience: Duration) -> Answer {
        if member == self.me() {
            timeout(patience, Box::pin(self.answer(self.raft(), call))).await.unwrap_or(Answer::NotNow)
        } else {
            self.links.call(member, &call, patience).await.unwrap_or(Answer::NotNow)
        }
    }

    async fn answer(&self, raft: Option<raft::Raft>, call: Call) -> Answer {
        let Some(raft) = raft else { return Answer::NotNow };
        let answer = match call {
            Call::Raft(message) => return self.receive(&raft, message).await,
            Call::Checkpoint(member, checkpoint) => return self.hear_checkpoint(member, checkpoint),
            Call::CommittedState => {
                let snapshot = raft.committed_state().await;
                return snapshot.map_or(Answer::NotNow, |snapshot| Answer::CommittedState(snapshot.into()));
            }
            Call::Refound => return self.refound_here(),
            Call::Open { member, start, profile, holdings } => {
                self.open_session(&raft, (member, start), profile, holdings).await
            }
            Call::Heartbeat { session, applied, report } => {
                report.into_iter().for_each(|report| self.hear_report(session, report));
                self.renew_lease(&raft, session, applied).await
            }
            Call::Reports => raft.standing().leading.map(|_| Answer::Reports(self.reports())).ok_or(raft::NoQuorum),
            Call::Rebalance { wish, is_dry_run } => self.grant(&raft, wish, is_dry_run).await,
            Call::Propose(command) => raft.propose(command).await.map(|()| Answer::Committed(self.state().revision)),
        };
        answer.unwrap_or_else(|_| raft.standing().leader.map_or(Answer::NotNow, Answer::Redirect))
    }

    /// Keeps from Raft what only a member with a restored directory could have caused.
    async fn receive(&self, raft: &raft::Raft, message: raft::Message) -> Answer {
        if self.rollback.required_entry().is_some_and(|entry| message.is_from_before(entry)) {
            return Answer::NotNow;
        }
        if raft.is_contradicted_by(&message).await {
            self.restarts.request(Restart::AfterFork);
            return Answer::NotNow;
        }
        raft.receive(message).await.map_or(Answer::NotNow, Answer::Raft)
    }
}

#[test]
fn golden_bytes() {
    crate::golden::check_call::<Call>("control");
}
