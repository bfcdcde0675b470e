//! Where a scan of one partition has got to. Requests and replies both carry it.

use serde::{Deserialize, Serialize};

/// A place in a partition's keys. It counts down, and means the same on every copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cursor {
    /// The place.
    pub index: u32,
    /// The size of the table in which Hazelcast counted it, if Hazelcast made the cursor. Without the
    /// size, Hazelcast would begin the scan again.
    pub table: i32,
}

impl Cursor {
    /// Before every key.
    pub const START: Self = Self::at(i32::MAX as u32);

    /// A cursor that Filbert made, which has no table size.
    pub const fn at(index: u32) -> Self {
        Self { index, table: -1 }
    }
}
