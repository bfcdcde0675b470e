//! What a write carries so that it is applied only once, and in its caller's order.
//!
//! A caller has a few *slots* in each partition, as a session of NFS 4.1 has. A write takes a free slot, and a number
//! above all earlier ones. The partition keeps the last reply in each slot, so a repeat gets that reply, and to use a
//! slot again acknowledges it.

use serde::{Deserialize, Serialize};

/// Stands for one client, one connection of a stock client, or one start of a member. It is drawn at random.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CallerId(pub u64);

/// Names one of a caller's writes to one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Serial {
    /// Below [`Ticket::MAX_SLOTS`].
    pub slot: u16,
    /// It begins at one, and rises with each write.
    pub number: u64,
}

/// Goes with each attempt at a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ticket {
    /// Whose write it is.
    pub caller: CallerId,
    /// The same for every attempt.
    pub serial: Serial,
    /// The caller's last unfinished writes to the same structure, and to the same key. The primary must have seen those.
    /// The second matters because a write that waits for its key's lock lets those to other keys pass.
    pub after: [Option<Serial>; 2],
    /// The caller has finished with all its writes up to this number, and needs none of their replies.
    pub finished: u64,
    /// Set if an earlier attempt may have been applied. It is the revision of the cluster that the caller knew then.
    pub in_doubt_since: Option<u64>,
}

impl Ticket {
    /// How many writes one caller may have under way in one partition. It is more than may wait there, so that waiters
    /// never hold up the write which would let them in.
    pub const MAX_SLOTS: u16 = 20_000;
}

impl CallerId {
    /// Another id of the same caller, for writes that are numbered apart from the rest.
    pub fn sibling(self) -> Self {
        Self(self.0.wrapping_add(1))
    }
}
