//! What a member says of its copies, and of the disk that they are on.

use filbert_protocol::FencingToken;
use serde::{Deserialize, Serialize};

use super::Epoch;

/// Counts a partition's writes, on from one epoch to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sequence(pub u64);

/// Names a write, and the state after it. Two exact copies at one position are equal, because an epoch
/// has one primary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub epoch: Epoch,
    pub sequence: Sequence,
}

/// How much of the partition a copy is, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fidelity {
    /// From disk, as far as some damage. It may lack writes that its member acknowledged.
    Damaged,
    /// From disk, with every `sync` write that its member acknowledged.
    Partial,
    /// The same, and every structure was `sync`.
    Complete,
    /// It has been in memory all along.
    Exact,
}

/// The better of two is the greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Holding {
    pub position: Position,
    pub fidelity: Fidelity,
}

/// How a member's journal is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum DiskState {
    #[default]
    Sound,
    /// It has room only for the writes that are under way, or has just failed to take one.
    Full,
    /// It has taken nothing for a while.
    Failing,
}

impl Sequence {
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl Position {
    /// The epoch goes on rising when a lost partition starts its sequence again, and so does this.
    pub fn token(self) -> FencingToken {
        FencingToken(u64::from(self.epoch.0) << 40 | self.sequence.0 & ((1 << 40) - 1))
    }
}

impl Holding {
    /// No copy, and no word on whether there was one. An empty copy from disk says that there was not.
    pub const NONE: Self =
        Self { position: Position { epoch: Epoch(0), sequence: Sequence(0) }, fidelity: Fidelity::Exact };

    /// Whether it is from a journal that shows no damage.
    pub fn is_sound_on_disk(self) -> bool {
        matches!(self.fidelity, Fidelity::Partial | Fidelity::Complete)
    }
}
