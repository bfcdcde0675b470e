//! What a primary and its followers say to each other.

use std::sync::Arc;

use filbert_protocol::PartitionId;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::{DiskState, Epoch, Position, Seat, Sequence},
    memory::Pressure,
    structures::Effect,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Write {
    pub position: Position,
    pub effects: Arc<[Effect]>,
}

/// A primary's question, which comes back with its answer. It travels behind the writes, so a
/// follower that answers with less than was `sent` has lost some.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Probe {
    pub sent: Sequence,
    /// How often the primary had resent, so that one loss is not repaired twice.
    pub(super) resends: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Message {
    Write(Write),
    Probe(Epoch, Probe),
    /// From a follower: it has this much, and takes no older epoch's writes.
    Holds {
        epoch: Epoch,
        seat: Seat,
        standing: Standing,
        probe: Option<Probe>,
    },
}

/// How far a follower has got.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Standing {
    pub position: Position,
    /// Of the writes up to here, all that must be on its disk are.
    pub saved: Sequence,
    /// If not, the copy came from disk, and no log can bring it up to date.
    pub(super) is_exact: bool,
    pub disk: DiskState,
    pub memory: Pressure,
}

#[derive(Serialize, Deserialize)]
pub struct Envelope {
    pub partition: PartitionId,
    pub message: Message,
}

/// A part of a whole copy.
#[derive(Serialize, Deserialize)]
pub struct Chunk {
    pub partition: PartitionId,
    pub seat: Seat,
    /// Of the whole copy.
    pub position: Position,
    pub index: u32,
    pub last: bool,
    pub effects: Vec<Effect>,
}
