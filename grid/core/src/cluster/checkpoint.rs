//! What shows that a member's data directory has been put back in time.

use serde::{Deserialize, Serialize};

/// One run of a member's process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Start {
    /// Stored in the data directory, and raised by each start.
    pub count: u64,
    /// Tells apart two starts from copies of one directory.
    pub nonce: u64,
}

impl Start {
    /// Whether a member that claims `other`, when this start is known, has had its directory put
    /// back in time. Such a member has forgotten votes and entries that it acknowledged.
    pub fn outdates(self, other: Self) -> bool {
        self != other && self.count >= other.count
    }
}

/// How far the journal is known to be on disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extent {
    pub segment: u64,
    pub salt: u64,
    pub length: u64,
}

impl Extent {
    pub fn is_past(self, other: Self) -> bool {
        (self.segment, self.length) > (other.segment, other.length)
    }
}
