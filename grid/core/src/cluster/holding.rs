//! What a member says of its copies, and of the disk that they are on.
//!
//! A member that joins offers a [`Holding`] for each partition of which it has a copy. Placement prefers those
//! members, and a lost partition goes on from the best of the copies.

use filbert_protocol::FencingToken;
use serde::{Deserialize, Serialize};

use super::Epoch;

/// Counts a partition's writes. The count goes on from one epoch to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Sequence(pub u64);

/// Names a write, and the state after it. Two exact copies at one position are equal, because an epoch
/// has one primary.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub epoch: Epoch,
    pub sequence: Sequence,
}

/// How much of the partition a copy holds, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fidelity {
    /// Read from disk, up to some damage. The copy may lack writes that its member acknowledged.
    Damaged,
    /// Read from disk, with every `sync` write that its member acknowledged.
    Partial,
    /// Read from disk, when every structure was `sync`.
    Complete,
    /// The copy has been in memory all along.
    Exact,
}

/// How new a copy is, and how much it holds. The better of two copies compares as the greater.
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
    /// The disk has room only for the writes that are under way, or has just failed to take one.
    Full,
    /// The disk has taken no write for a while.
    Failing,
}

impl Sequence {
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl Position {
    /// A token begins with the epoch, so tokens go on rising even if a lost partition starts its sequence again.
    pub fn token(self) -> FencingToken {
        FencingToken(u64::from(self.epoch.0) << 40 | self.sequence.0 & ((1 << 40) - 1))
    }
}

impl Holding {
    /// No copy. Unlike an empty copy from disk, this does not show that the member never had one.
    pub const NONE: Self =
        Self { position: Position { epoch: Epoch(0), sequence: Sequence(0) }, fidelity: Fidelity::Exact };

    /// Whether the copy is from a journal that shows no damage.
    pub fn is_sound_on_disk(self) -> bool {
        matches!(self.fidelity, Fidelity::Partial | Fidelity::Complete)
    }
}
