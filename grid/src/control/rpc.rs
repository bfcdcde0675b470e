//! What members say to each other on the control lane.

use std::{sync::Arc, time::Duration};

use filbert_core::cluster::{
    Command, Holding, Profile, Revision, SessionId, Start,
    balance::{Report, Reports, Shift},
};
use filbert_protocol::{MemberId, PartitionId, Result};
use serde::{Deserialize, Serialize};

use super::{identity::Checkpoint, raft};
use crate::link::{self, EntryId, Lane, Links};

/// openraft suggests one heartbeat, but an append includes the follower's sync. A dead link is found sooner, by
/// its silence.
const RAFT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Call {
    Raft(raft::Message),
    /// Asks the leader for a session.
    Open(Box<OpenSession>),
    /// Asks the leader to renew a session's lease.
    Heartbeat {
        session: SessionId,
        /// How far the caller has applied the log.
        applied: Revision,
        /// The caller's load, if it has measured that since its last heartbeat.
        report: Option<Report>,
        /// The live members that it has been unable to reach for a while.
        unreached: Vec<SessionId>,
    },
    /// Asks the leader to commit a command.
    Propose(Command),
    /// Tells the survivor with the longest log to recover a cluster that has lost its quorum.
    Refound,
    /// Asks the leader for every member's latest load report.
    Reports,
    /// Asks the leader to move partitions.
    Rebalance {
        goal: RebalanceGoal,
        is_dry_run: bool,
    },
    /// Tells a member how far the caller's journal has got.
    Checkpoint(MemberId, Checkpoint),
    /// Asks for the state at the latest commit, which the caller has forgotten although it is the sole voter.
    CommittedState,
    /// Asks a voter whether this leader seems gone to it too.
    IsGone(MemberId),
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct OpenSession {
    pub(super) member: MemberId,
    pub(super) start: Start,
    pub(super) profile: Profile,
    /// The copies that the member comes with.
    pub(super) holdings: Vec<(PartitionId, Holding)>,
}

/// What an operator wants moved.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum RebalanceGoal {
    EvenLoad,
    Primary { partition: PartitionId, member: MemberId },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Answer {
    Raft(raft::Answer),
    Opened(SessionId),
    /// With the leader's revision.
    Renewed(Revision),
    /// The session has ended, or is about to.
    Expired,
    /// The command was committed at or before this revision.
    Committed(Revision),
    /// The caller should ask this member, which seems to lead.
    Redirect(MemberId),
    /// The caller should ask again later.
    NotNow,
    /// The caller may not join, for this reason.
    Refused(String),
    Reports(Reports),
    Shifts(Result<Vec<Shift>>),
    Noted,
    /// The caller's journal was once longer, so the caller must offer its copies as damaged.
    JournalIsShort,
    CommittedState(Box<raft::Snapshot>),
    /// It does, and the voter's log ends here.
    Gone(Option<EntryId>),
}

impl link::Call for Call {
    const LANE: Lane = Lane::Control;
    type Answer = Answer;
}

impl From<OpenSession> for Command {
    fn from(OpenSession { member, start, profile, holdings }: OpenSession) -> Self {
        Self::Open { member, start, profile: profile.into(), holdings }
    }
}

impl raft::Transport for Arc<Links> {
    async fn send(&self, to: MemberId, message: raft::Message) -> Option<raft::Answer> {
        match self.call(to, &Call::Raft(message), RAFT_TIMEOUT).await {
            Ok(Answer::Raft(answer)) => Some(answer),
            _ => None,
        }
    }
}

#[test]
fn golden_bytes() {
    crate::golden::check_call::<Call>("control");
}
