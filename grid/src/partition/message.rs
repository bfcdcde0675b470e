//! What a primary and its followers say to each other.

use std::sync::Arc;

use filbert_protocol::PartitionId;
use serde::{Deserialize, Serialize};

use crate::{
    cluster::{DiskState, Epoch, Position, Seat, Sequence},
    link::{Call, Lane},
    memory::Pressure,
    structures::Effect,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Write {
    pub(super) position: Position,
    pub(super) effects: Arc<[Effect]>,
}

/// A primary's question, which comes back with its answer. It travels behind the writes, so a
/// follower that answers with less than was `sent` has lost some.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Probe {
    pub(super) sent: Sequence,
    /// How often the primary had resent, so that one loss is not repaired twice.
    pub(super) resends: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Message {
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
pub(super) struct Standing {
    pub(super) position: Position,
    /// Of the writes up to here, all that must be on its disk are.
    pub(super) saved: Sequence,
    /// If not, the copy came from disk, and no log can bring it up to date.
    pub(super) is_exact: bool,
    pub(super) disk: DiskState,
    pub(super) memory: Pressure,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Envelope {
    pub(super) partition: PartitionId,
    pub(super) message: Message,
}

impl Call for Envelope {
    const LANE: Lane = Lane::Replication;
    type Answer = ();
}

/// A part of a whole copy.
#[derive(Serialize, Deserialize)]
pub(super) struct Chunk {
    pub(super) partition: PartitionId,
    pub(super) seat: Seat,
    /// Of the whole copy.
    pub(super) position: Position,
    pub(super) index: u32,
    pub(super) last: bool,
    pub(super) effects: Vec<Effect>,
}

#[test]
fn golden_bytes() {
    crate::golden::check_call::<Envelope>("replication");
}
