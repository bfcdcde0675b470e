//! Raft's messages, in our own types.
//!
//! [`Peer`] turns openraft's requests into [`Message`]s, and [`Raft::receive`] turns them back on the other member.

use filbert_protocol::MemberId;
use openraft::{
    EmptyNode, RaftNetworkFactory,
    errors::{RPCError, ReplicationClosed, StreamingError, Unreachable},
    network::{RPCOption, v2::RaftNetworkV2},
    raft::{
        AppendEntriesRequest, AppendError, AppendResult, SnapshotResponse, TransferLeaderRequest,
        TransferLeaderResponse, VoteRequest, VoteResponse,
    },
    type_config::alias::SnapshotOf,
};
use serde::{Deserialize, Serialize};

use super::{
    Raft, Snapshot, Types,
    types::{Entry, RaftVote, Vote, entry_id, log_id},
};
use crate::link::EntryId;

/// Carries messages to the other members.
pub(in crate::control) trait Transport: Clone + Send + Sync + 'static {
    /// Returns `None` if the member cannot be reached, or does not take the message.
    fn send(&self, to: MemberId, message: Message) -> impl Future<Output = Option<Answer>> + Send;
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    /// Entries that follow `previous` in the leader's log. A heartbeat has none.
    Append { vote: Vote, previous: Option<EntryId>, entries: Vec<Entry>, committed: Option<EntryId> },
    /// Asks for a vote.
    Vote(Candidacy),
    /// Asks whether a vote would be granted.
    PreVote(Candidacy),
    /// Replaces a log that is too far behind the leader's.
    Snapshot { vote: Vote, snapshot: Box<Snapshot> },
    /// The leader of `vote` steps down, and `to` is to campaign at once.
    Transfer { vote: Vote, to: MemberId, log_end: Option<EntryId> },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Candidacy {
    vote: Vote,
    log_end: Option<EntryId>,
    /// The vote of a leader that has stepped down for this candidate.
    transferred_from: Option<Vote>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Answer {
    /// The follower's disk has the leader's log up to this entry.
    Appended(Option<EntryId>),
    /// The follower lacks this entry, which the new ones were to follow.
    Conflict(EntryId),
    /// The follower has voted for a later leader.
    HigherVote(Vote),
    Vote {
        vote: Vote,
        is_granted: bool,
        log_end: Option<EntryId>,
    },
    /// The follower's vote. It has installed the snapshot unless that vote is for a later leader.
    Snapshot(Vote),
    TransferAccepted,
}

impl Message {
    /// Whether the sender is a candidate that lacks this committed entry, or a leader from before the entry's.
    pub(in crate::control) fn is_from_before(&self, entry: EntryId) -> bool {
        match self {
            Self::Vote(candidacy) | Self::PreVote(candidacy) => candidacy.log_end < Some(entry),
            Self::Append { vote, .. } | Self::Snapshot { vote, .. } => vote.precedes(entry),
            Self::Transfer { .. } => false,
        }
    }
}

impl From<VoteRequest<Types>> for Candidacy {
    fn from(request: VoteRequest<Types>) -> Self {
        Self {
            vote: request.vote.into(),
            log_end: request.last_log_id.map(entry_id),
            transferred_from: request.leadership_transfer_from.map(Vote::from),
        }
    }
}

impl From<Candidacy> for VoteRequest<Types> {
    fn from(candidacy: Candidacy) -> Self {
        Self {
            vote: candidacy.vote.into(),
            last_log_id: candidacy.log_end.map(log_id),
            leadership_transfer_from: candidacy.transferred_from.map(RaftVote::from),
        }
    }
}

impl From<VoteResponse<Types>> for Answer {
    fn from(VoteResponse { vote, vote_granted, last_log_id }: VoteResponse<Types>) -> Self {
        Self::Vote { vote: vote.into(), is_granted: vote_granted, log_end: last_log_id.map(entry_id) }
    }
}

impl Raft {
    /// Whether a later leader has another entry in the place of one that this member has committed. Only voters
    /// that forgot the entry could have elected that leader, and Raft would take the two entries for the same.
    pub(in crate::control) async fn is_contradicted_by(&self, message: &Message) -> bool {
        let Message::Append { vote, previous, entries, .. } = message else { return false };
        let vote = *vote;
        let theirs = Vec::from_iter(previous.iter().copied().chain(entries.iter().map(|entry| entry.id)));
        let differs = self.core.with_raft_state(move |state| {
            let committed = state.local_committed().copied().map(entry_id);
            committed.filter(|&committed| !vote.precedes(committed)).is_some_and(|committed| {
                let mut shared = theirs.iter().filter(|id| id.index <= committed.index);
                shared.any(|&id| state.log_ids.get(id.index).is_some_and(|own| entry_id(own) != id))
            })
        });
        differs.await.unwrap_or(false)
    }

    /// Handles a peer's message. Returns `None` if Raft has stopped, or turns down a transfer of leadership.
    pub(in crate::control) async fn receive(&self, message: Message) -> Option<Answer> {
        Some(match message {
            Message::Append { vote, previous, entries, committed } => {
                let request = AppendEntriesRequest {
                    vote: vote.into(),
                    prev_log_id: previous.map(log_id),
                    entries: entries.into_iter().map(Entry::into).collect(),
                    leader_commit: committed.map(log_id),
                };
                match self.core.append_entries(request).await.ok()? {
                    Ok(last) => Answer::Appended(last.map(entry_id)),
                    // The log is so short that the leader needs no hint to find where the two agree.
                    Err(AppendError::Conflict { log_id, hint: _ }) => Answer::Conflict(entry_id(log_id)),
                    Err(AppendError::HigherVote(vote)) => Answer::HigherVote(vote.into()),
                }
            }
            Message::Vote(candidacy) => self.core.vote(candidacy.into()).await.ok()?.into(),
            Message::PreVote(candidacy) => self.core.pre_vote(candidacy.into()).await.ok()?.into(),
            Message::Snapshot { vote, snapshot } => {
                let response = self.core.install_full_snapshot(vote.into(), snapshot.with_meta()).await.ok()?;
                Answer::Snapshot(response.vote.into())
            }
            Message::Transfer { vote, to, log_end } => {
                let request = TransferLeaderRequest::new(vote.into(), to, log_end.map(log_id));
                self.core.handle_transfer_leader(request).await.ok()?.ok()?;
                Answer::TransferAccepted
            }
        })
    }
}

pub(super) struct Network<T>(pub(super) T);

impl<T: Transport> RaftNetworkFactory<Types> for Network<T> {
    type Network = Peer<T>;

    async fn new_client(&mut self, member: MemberId, _: &EmptyNode) -> Peer<T> {
        Peer { transport: self.0.clone(), member }
    }
}

pub(super) struct Peer<T> {
    transport: T,
    member: MemberId,
}

impl<T: Transport> Peer<T> {
    async fn send(&self, message: Message) -> Result<Answer, Unreachable<Types>> {
        self.transport.send(self.member, message).await.ok_or_else(|| Unreachable::from_string("no answer"))
    }

    async fn ask_for_vote(&self, message: Message) -> Result<VoteResponse<Types>, RPCError<Types>> {
        match self.send(message).await? {
            Answer::Vote { vote, is_granted, log_end } => {
                Ok(VoteResponse { vote: vote.into(), vote_granted: is_granted, last_log_id: log_end.map(log_id) })
            }
            _ => Err(wrong_answer().into()),
        }
    }
}

fn wrong_answer() -> Unreachable<Types> {
    Unreachable::from_string("the answer does not fit the message")
}

impl<T: Transport> RaftNetworkV2<Types> for Peer<T> {
    type SnapshotData = Snapshot;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendResult<Types>, RPCError<Types>> {
        let message = Message::Append {
            vote: request.vote.into(),
            previous: request.prev_log_id.map(entry_id),
            entries: request.entries.into_iter().map(Entry::from).collect(),
            committed: request.leader_commit.map(entry_id),
        };
        match self.send(message).await? {
            Answer::Appended(last) => Ok(Ok(last.map(log_id))),
            Answer::Conflict(id) => Ok(Err(AppendError::Conflict { log_id: log_id(id), hint: None })),
            Answer::HigherVote(vote) => Ok(Err(AppendError::HigherVote(vote.into()))),
            _ => Err(wrong_answer().into()),
        }
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(Message::Vote(request.into())).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(Message::PreVote(request.into())).await
    }

    async fn full_snapshot(
        &mut self,
        vote: RaftVote,
        snapshot: SnapshotOf<Types, Snapshot>,
        _cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        match self.send(Message::Snapshot { vote: vote.into(), snapshot: Box::new(snapshot.snapshot) }).await? {
            Answer::Snapshot(vote) => Ok(SnapshotResponse { vote: vote.into() }),
            _ => Err(wrong_answer().into()),
        }
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let message = Message::Transfer {
            vote: (*request.from_leader()).into(),
            to: *request.to_node_id(),
            log_end: request.last_log_id().copied().map(entry_id),
        };
        match self.send(message).await? {
            Answer::TransferAccepted => Ok(Ok(())),
            _ => Err(wrong_answer().into()),
        }
    }
}
