//! Entry points for the fuzzers, which feed the control plane's messages and stored values to the state.

use filbert_core::cluster::{ClusterState, Command, definitions::Definition};
use filbert_protocol::{Data, codec};

use super::{
    identity::{Checkpoints, Identity},
    raft::fuzzing::{load, receive, with_every_row},
    rpc::{Answer, Call},
};
use crate::fuzzing::{decode, decode_each, pieces};

pub(crate) fn calls(bytes: &[u8]) {
    let mut state = ClusterState::default();
    for call in decode_each(bytes) {
        match call {
            Call::Raft(message) => receive(&mut state, message),
            Call::Open(request) => state.apply((*request).into(), 1),
            Call::Propose(Command::Refound(old)) => state.apply(Command::Refound(with_every_row(*old).into()), 1),
            Call::Propose(command) => state.apply(command, 1),
            Call::Heartbeat { .. }
            | Call::IsGone(_)
            | Call::Refound
            | Call::Reports
            | Call::Rebalance { .. }
            | Call::Checkpoint(..)
            | Call::CommittedState => {}
        }
    }
    exercise(state);
}

pub(crate) fn answer(bytes: &[u8]) {
    decode::<Answer>(bytes);
}

/// Each piece is read as every value of the control file.
pub(crate) fn stored(bytes: &[u8]) {
    let mut state = ClusterState::default();
    for piece in pieces(bytes) {
        decode::<Identity>(piece);
        decode::<Checkpoints>(piece);
        load(&mut state, piece);
    }
    exercise(state);
}

pub(crate) fn definition(page: &Data) {
    match codec::unseal(page) {
        Ok(Definition::Cache(_, config)) => _ = filbert_protocol::wire::CacheConfig::from_data(&config),
        Ok(Definition::Schema(schema)) => filbert_query::Schemas::default().insert(schema),
        Ok(Definition::Index(_, index)) => _ = filbert_query::check_index(&index),
        Ok(Definition::Mapping(..)) | Err(_) => {}
    }
}

/// Uses the state as a running member would, which must not panic.
fn exercise(mut state: ClusterState) {
    state.apply(Command::CatchUp, 1);
    state.members.keys().for_each(|&member| _ = state.settings_of(member));
    _ = (state.hosts().count(), state.protocols(), state.epochs(), state.backups());
}
