use filbert_core::cluster::ClusterState;
use filbert_protocol::PartitionId;
use openraft::type_config::alias::{EntryOf, VoteOf};

use super::{Message, Types, machine::Image};
use crate::fuzzing::decode;

/// Applies what Raft would, were the message in order.
pub(in crate::control) fn receive(state: &mut ClusterState, message: Message) {
    match message {
        Message::Append(request) => apply(state, request.entries),
        Message::Snapshot(_, image) => *state = with_every_row(image.state),
        Message::Vote(_) | Message::PreVote(_) | Message::Transfer(_) => {}
    }
}

/// Reads bytes as each thing that Raft keeps on disk.
pub(in crate::control) fn load(state: &mut ClusterState, bytes: &[u8]) {
    decode::<VoteOf<Types>>(bytes);
    if let Some(image) = decode::<Image>(bytes) {
        *state = with_every_row(image.state);
    }
    apply(state, decode(bytes));
}

fn apply(state: &mut ClusterState, entries: impl IntoIterator<Item = EntryOf<Types>>) {
    let mut image = Image::default();
    std::mem::swap(&mut image.state, state);
    entries.into_iter().for_each(|entry| image.apply(entry));
    *state = image.state;
}

/// A table of another length is refused, and no mutation would find the right one.
pub(in crate::control) fn with_every_row(mut state: ClusterState) -> ClusterState {
    state.table.resize(PartitionId::COUNT, Default::default());
    state
}
