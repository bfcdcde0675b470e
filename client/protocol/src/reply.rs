use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{CatalogStatus, Data, Status};

/// The answer to a [`Request`](crate::Request). Each operation has one shape of answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    /// It is done.
    Done,
    /// Yes or no.
    Flag(bool),
    /// How many.
    Count(u64),
    /// A value, if there is one.
    Value(Option<Data>),
    /// Keys, values or items.
    Values(Vec<Data>),
    /// Keys with their values.
    Entries(Vec<(Data, Data)>),
    /// Some entries of a partition, and where the rest begin.
    EntryPage(Option<Cursor>, Vec<(Data, Data)>),
    /// Some items of a partition, and where the rest begin.
    ItemPage(Option<Cursor>, Vec<Data>),
    /// A lock holder's token, if there is one.
    Token(Option<FencingToken>),
    /// How far a catalog write has got.
    Receipt(Receipt),
    /// Catalog ids with their records.
    Records(Vec<(String, Data)>),
    /// What became of records with their own versions.
    Imported(Imported),
    /// The losers of conflicts.
    Conflicts(Vec<StoredConflict>),
    /// One step of a pass over a whole catalog.
    Sweep(Sweep),
    /// How far a keeper has merged.
    CatalogStatus(Box<CatalogStatus>),
    /// The cluster's health.
    Status(Box<Status>),
}

/// A place in a partition's keys. It counts down, and means the same on every copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cursor(pub u32);

impl Cursor {
    /// Before every key.
    pub const START: Self = Self(i32::MAX as u32);
}

/// A number that rises with each new holder of a lock.
///
/// Pass it to whatever the lock protects, and have that refuse a token below the highest that it
/// has seen. A holder that was paused past its lease can then do no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FencingToken(pub u64);

impl fmt::Display for FencingToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// How far a catalog write had got when it was acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Receipt {
    /// Durable on the keeper that took it. It reaches the others when it can.
    Local,
    /// Durable on `backups` + 1 keepers.
    Shared,
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Local => "local",
            Self::Shared => "shared",
        })
    }
}

/// What became of records that came with their own versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Imported {
    /// The weakest receipt of those that were not outdated.
    pub receipt: Receipt,
    /// How many were not stored, because the keeper had already gone past them.
    pub outdated: u64,
}

impl Imported {
    #[doc(hidden)]
    pub fn new(receipt: Receipt, outdated: u64) -> Self {
        Self { receipt, outdated }
    }
}

/// The loser of a conflict.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredConflict {
    /// The id that it lost.
    pub id: String,
    /// Tells it from that id's other conflicts.
    pub key: String,
    /// The user's own version.
    pub version: Option<i64>,
    /// Its stamp's time, in microseconds since 1970. Near zero if no clock was read for it.
    pub time: u64,
    /// `None` was a delete.
    pub record: Option<Data>,
}

/// What one step of a pass over a whole catalog did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sweep {
    /// The cursor of the next step, if there is one.
    pub next: Option<String>,
    /// The records checked, or the tombstones purged.
    pub count: u64,
    /// The ids that failed their check.
    pub damaged: Vec<String>,
}
