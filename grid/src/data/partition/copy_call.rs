//! What a primary asks of a follower that needs a whole copy, on a link of its own.
//!
//! If the follower has an older copy, the two first find how their items [differ](filbert_core::replica::difference).
//! The items that they share are then left out of the chunks, and the follower fills them in from its own.

use std::time::Duration;

use filbert_core::{
    quota::{Lent, Loan},
    reconcile::{Key, Prefix, Request, Symbol},
    replica::message::Chunk,
    structures::{Block, Retained, SequenceItems},
};
use filbert_io::{Host, TimeSlice};
use filbert_protocol::{Name, PartitionId, Structure};
use serde::{Deserialize, Serialize};

use crate::link::{self, Lane};

/// How many copies a member sends at once.
pub(super) const CONCURRENT_COPIES: usize = 4;
pub(super) const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// How often a wait for a throttle looks whether the copy is still wanted.
pub(super) const RECHECK_EVERY: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
pub(super) enum Call {
    /// Asks for cells of the follower's sketch. The key names the comparison.
    Compare(PartitionId, Key, Request),
    /// Only a first chunk has a [`Compared`].
    Chunk(Chunk, Option<Compared>),
    /// Asks for every symbol of what was compared.
    List(Key),
    /// Answered once the follower's throttle lets so many bytes of these structures pass.
    PassThrottle(Vec<(Name, usize)>),
    /// Asks what the wall clock reads, for [`clocks`](super::clocks).
    Time,
    /// Asks for the blocks of one sequence among what was compared.
    Blocks(Key, Structure),
    /// Asks for some of a map's [quota](super::quotas).
    Borrow(Loan),
}

/// Tells the follower to keep the items that it compared under this key, except the outdated ones.
#[derive(Serialize, Deserialize)]
pub(super) struct Compared {
    pub(super) key: Key,
    pub(super) outdated: Vec<Symbol>,
    /// Of its sequences it keeps only these.
    pub(super) retained: Vec<Retained>,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    Cells(Prefix),
    Accepted(bool),
    Listed(Vec<Symbol>),
    Time(Duration),
    Blocks(Vec<Block>),
    Lent(Lent),
}

impl link::Call for Call {
    const LANE: Lane = Lane::Copy;
    type Answer = Answer;
}

/// Hashes a sequence, which may take seconds, without holding up other tasks.
pub(super) async fn blocks_of(host: &Host, sequences: &SequenceItems, id: &Structure, key: Key) -> Vec<Block> {
    let (mut blocks, mut slice) = (Vec::new(), TimeSlice::begin(host));
    for block in sequences.blocks(id, key.seed()) {
        blocks.push(block);
        slice.end_if_long().await;
    }
    blocks
}
