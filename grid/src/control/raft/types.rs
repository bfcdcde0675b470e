//! Raft's values as Filbert stores and sends them.
//!
//! openraft's own types never reach a file or a peer, so a new version of openraft changes neither format.
//! Control files of format 1 hold these layouts, so all of them are frozen.

use filbert_core::cluster::{Command, Members};
use filbert_protocol::MemberId;
use openraft::{EmptyNode, EntryPayload, impls::leader_id_adv::LeaderId};
use serde::{Deserialize, Serialize};

use crate::link::EntryId;

type RaftLeader = LeaderId<u64, MemberId>;
pub(super) type LogId = openraft::LogId<RaftLeader>;
pub(super) type RaftVote = openraft::Vote<RaftLeader>;
pub(super) type RaftEntry = openraft::Entry<RaftLeader, EntryPayload<Command, RaftMembership>>;
type RaftMembership = openraft::Membership<MemberId, EmptyNode>;

/// The member that a voter supports in a term.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Vote {
    pub(super) term: u64,
    pub(super) leader: MemberId,
    /// Whether a quorum has granted the vote, which makes that member the leader.
    pub(super) is_committed: bool,
}

/// One entry of the control log.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(super) id: EntryId,
    pub(super) payload: Payload,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Payload {
    /// Each leader begins its term with one of these.
    Blank,
    Command(Command),
    Membership(Membership),
}

/// The members that take part in Raft.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Membership {
    /// One set, or two during a change.
    pub(super) voters: Vec<Members>,
    /// The voters and the learners.
    nodes: Members,
}

pub(super) fn entry_id(id: LogId) -> EntryId {
    EntryId { term: id.leader_id.term, leader: id.leader_id.node_id, index: id.index }
}

pub(super) fn log_id(id: EntryId) -> LogId {
    LogId::new(LeaderId { term: id.term, node_id: id.leader }, id.index)
}

impl Vote {
    /// Whether this vote is for a leader earlier than the one that made `entry`.
    pub(super) fn precedes(self, entry: EntryId) -> bool {
        (self.term, self.leader) < (entry.term, entry.leader)
    }
}

impl From<RaftVote> for Vote {
    fn from(vote: RaftVote) -> Self {
        Self { term: vote.leader_id.term, leader: vote.leader_id.node_id, is_committed: vote.committed }
    }
}

impl From<Vote> for RaftVote {
    fn from(vote: Vote) -> Self {
        Self { leader_id: LeaderId { term: vote.term, node_id: vote.leader }, committed: vote.is_committed }
    }
}

impl From<RaftEntry> for Entry {
    fn from(entry: RaftEntry) -> Self {
        let payload = match entry.payload {
            EntryPayload::Blank => Payload::Blank,
            EntryPayload::Normal(command) => Payload::Command(command),
            EntryPayload::Membership(membership) => Payload::Membership(Membership {
                voters: membership.get_joint_config().clone(),
                nodes: membership.nodes().map(|(&member, _)| member).collect(),
            }),
        };
        Self { id: entry_id(entry.log_id), payload }
    }
}

impl From<Entry> for RaftEntry {
    fn from(entry: Entry) -> Self {
        let payload = match entry.payload {
            Payload::Blank => EntryPayload::Blank,
            Payload::Command(command) => EntryPayload::Normal(command),
            Payload::Membership(membership) => EntryPayload::Membership(membership.into()),
        };
        Self { log_id: log_id(entry.id), payload }
    }
}

impl From<Membership> for RaftMembership {
    fn from(membership: Membership) -> Self {
        Self::new_with_defaults(membership.voters, membership.nodes)
    }
}
