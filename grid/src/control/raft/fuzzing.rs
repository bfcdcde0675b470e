//! Entry points for the fuzzers, which feed Raft's messages and stored values to the state.

use filbert_core::cluster::ClusterState;
use filbert_protocol::PartitionId;

use super::{
    Message, Snapshot,
    types::{Entry, Vote},
};
use crate::fuzzing::decode;

/// Applies what Raft would, were the message in order.
pub(in crate::control) fn receive(state: &mut ClusterState, message: Message) {
    match message {
        Message::Append { entries, .. } => apply(state, entries),
        Message::Snapshot { snapshot, .. } => *state = with_every_row(snapshot.state),
        Message::Vote(_) | Message::PreVote(_) | Message::Transfer { .. } => {}
    }
}

/// Reads bytes as each thing that Raft keeps on disk.
pub(in crate::control) fn load(state: &mut ClusterState, bytes: &[u8]) {
    decode::<Vote>(bytes);
    if let Some(snapshot) = decode::<Snapshot>(bytes) {
        *state = with_every_row(snapshot.state);
    }
    apply(state, decode(bytes));
}

fn apply(state: &mut ClusterState, entries: impl IntoIterator<Item = Entry>) {
    let mut snapshot = <Snapshot>::default();
    std::mem::swap(&mut snapshot.state, state);
    entries.into_iter().for_each(|entry| snapshot.apply(entry));
    *state = snapshot.state;
}

/// A table of another length is refused, and no mutation would find the right one.
pub(in crate::control) fn with_every_row(mut state: ClusterState) -> ClusterState {
    state.table.resize(PartitionId::COUNT, Default::default());
    state
}
