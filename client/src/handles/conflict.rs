//! The loser of two concurrent writes to a catalog, as an application sees it.

use std::time::{Duration, SystemTime};

use filbert_protocol::{Result, StoredConflict};

use super::decode_optional;
use crate::Value;

/// Stamps that no clock was read for count up from zero, and never get this far.
const EARLIEST: Duration = Duration::from_secs(1);

/// A write to a [`Catalog`](crate::Catalog) that lost to one which had not seen it. Every keeper
/// keeps it until it is [resolved](crate::Catalog::resolve).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Conflict<T> {
    /// The id that it lost.
    pub id: String,
    /// Tells it from that id's other conflicts, and is the same on every keeper.
    pub key: String,
    /// What it wrote. `None` was a delete.
    pub record: Option<T>,
    /// Its own version, if it had one.
    pub version: Option<i64>,
    /// When it was written, unless it was adopted or came with its own version.
    pub written: Option<SystemTime>,
    /// The name of the member at which it was written, if that had one. A record with its own version has none.
    pub site: Option<String>,
}

/// Which side of a [`Conflict`] the id is left with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Keep {
    /// What it has now.
    Current,
    /// The conflict's record, as a new write.
    Loser,
}

impl<T: Value> Conflict<T> {
    pub(super) fn read(StoredConflict { id, key, version, time, record, site }: StoredConflict) -> Result<Self> {
        let written = Some(Duration::from_micros(time)).filter(|&time| time >= EARLIEST);
        let written = written.and_then(|time| SystemTime::UNIX_EPOCH.checked_add(time));
        Ok(Self { id, key, record: decode_optional(record)?, version, written, site })
    }
}
