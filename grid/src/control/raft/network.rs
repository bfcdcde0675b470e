//! Raft's messages, over the control lane.

use std::{sync::Arc, time::Duration};

use filbert_protocol::MemberId;
use openraft::{
    EmptyNode, RaftNetworkFactory,
    errors::{RPCError, ReplicationClosed, StreamingError, Unreachable},
    network::{RPCOption, v2::RaftNetworkV2},
    raft::{
        AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse,
        VoteRequest, VoteResponse,
    },
    type_config::alias::{SnapshotOf, VoteOf},
};
use serde::{Deserialize, Serialize};

use super::{Raft, Types, entry_id, machine::Image};
use crate::{
    control::rpc,
    link::{EntryId, Links},
};

/// Longer than openraft suggests, which is one heartbeat: an append includes the follower's sync,
/// and a dead link is found by its silence anyway.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Snapshot(VoteOf<Types>, Box<Image>),
    Transfer(TransferLeaderRequest<Types>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Answer {
    Append(AppendEntriesResponse<Types>),
    Vote(VoteResponse<Types>),
    Snapshot(SnapshotResponse<Types>),
    Transfer(TransferLeaderResponse<Types>),
}

impl Message {
    /// Whether it is from a candidate that lacks this committed entry, or from a leader before the entry's.
    pub(in crate::control) fn is_from_before(&self, entry: EntryId) -> bool {
        match self {
            Self::Vote(request) | Self::PreVote(request) => request.last_log_id.as_ref().map(entry_id) < Some(entry),
            Self::Append(AppendEntriesRequest { vote, .. }) | Self::Snapshot(vote, _) => {
                (vote.leader_id.term, vote.leader_id.node_id) < (entry.term, entry.leader)
            }
            Self::Transfer(_) => false,
        }
    }
}

impl Raft {
    /// Whether a later leader has another entry in the place of one that this member has committed. Voters
    /// that forgot the entry must have elected it. Raft would take the two for the same.
    pub(in crate::control) async fn is_contradicted_by(&self, message: &Message) -> bool {
        let Message::Append(request) = message else { return false };
        let leader = request.vote.leader_id;
        let theirs = Vec::from_iter(request.prev_log_id.into_iter().chain(request.entries.iter().map(|it| it.log_id)));
        let differs = self.0.with_raft_state(move |state| {
            state.local_committed().filter(|committed| committed.leader_id <= leader).is_some_and(|committed| {
                let mut shared = theirs.iter().filter(|id| id.index <= committed.index);
                shared.any(|id| state.log_ids.get(id.index).is_some_and(|own| own != *id))
            })
        });
        differs.await.unwrap_or(false)
    }

    /// `None` if Raft has stopped.
    pub(in crate::control) async fn receive(&self, message: Message) -> Option<Answer> {
        Some(match message {
            Message::Append(request) => Answer::Append(self.0.append_entries(request).await.ok()?),
            Message::Vote(request) => Answer::Vote(self.0.vote(request).await.ok()?),
            Message::PreVote(request) => Answer::Vote(self.0.pre_vote(request).await.ok()?),
            Message::Snapshot(vote, image) => {
                Answer::Snapshot(self.0.install_full_snapshot(vote, image.into_snapshot()).await.ok()?)
            }
            Message::Transfer(request) => Answer::Transfer(self.0.handle_transfer_leader(request).await.ok()?),
        })
    }
}

pub(super) struct Network(pub(super) Arc<Links>);

impl RaftNetworkFactory<Types> for Network {
    type Network = Peer;

    async fn new_client(&mut self, member: MemberId, _: &EmptyNode) -> Peer {
        Peer { links: self.0.clone(), member }
    }
}

pub(super) struct Peer {
    links: Arc<Links>,
    member: MemberId,
}

/// Sends a message and takes the one kind of answer that fits it.
macro_rules! ask {
    ($peer:expr, $message:expr, $answer:path) => {
        match $peer.links.call($peer.member, &rpc::Call::Raft($message), PATIENCE).await {
            Ok(rpc::Answer::Raft($answer(answer))) => Ok(answer),
            Ok(_) => Err(Unreachable::from_string("its Raft is not running").into()),
            Err(error) => Err(Unreachable::new(&error).into()),
        }
    };
}

impl RaftNetworkV2<Types> for Peer {
    type SnapshotData = Image;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Result<AppendEntriesResponse<Types>, RPCError<Types>> {
        ask!(self, Message::Append(request), Answer::Append)
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        ask!(self, Message::Vote(request), Answer::Vote)
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        ask!(self, Message::PreVote(request), Answer::Vote)
    }

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, Image>,
        _cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        ask!(self, Message::Snapshot(vote, Box::new(snapshot.snapshot)), Answer::Snapshot)
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        ask!(self, Message::Transfer(request), Answer::Transfer)
    }
}
