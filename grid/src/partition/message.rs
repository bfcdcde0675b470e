//! What a primary and its followers say to each other.

use std::sync::Arc;

use filbert_protocol::{FencingToken, PartitionId};
use serde::{Deserialize, Serialize};

use crate::{
    cluster::{Epoch, Seat},
    link::{Call, Lane},
    structures::Effect,
};

/// Counts a partition's writes, on from one epoch to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Sequence(pub(super) u64);

impl Sequence {
    pub(super) fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// Names a write, and the state after it. Two copies at one position are equal, because an epoch
/// has one primary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Position {
    pub(super) epoch: Epoch,
    pub(super) sequence: Sequence,
}

impl Position {
    /// The epoch goes on rising when a lost partition starts its sequence again, and so does this.
    pub(super) fn token(self) -> FencingToken {
        FencingToken(u64::from(self.epoch.0) << 40 | self.sequence.0 & ((1 << 40) - 1))
    }
}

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
    /// From a follower: it has everything up to `position`, and takes no older epoch's writes.
    Holds {
        epoch: Epoch,
        seat: Seat,
        position: Position,
        probe: Option<Probe>,
    },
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
