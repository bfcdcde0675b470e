//! Where a keeper's copy of a catalog is: the [`LocalStore`] trait, four stores, and a test for others.
//!
//! Users have all of this as `filbert::store`, so it is stable API, and its examples go by that name.

pub mod conformance;
mod memory;
#[cfg(feature = "postgres")]
mod postgres;
mod redb;
#[cfg(any(feature = "postgres", feature = "sqlite"))]
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::time::Duration;

pub(crate) use self::redb::{Integrity, RedbFile};
pub use self::{memory::MemoryStore, redb::RedbStore};
#[cfg(feature = "postgres")]
pub use self::{postgres::PostgresStore, sql::Table as PostgresTable};
#[cfg(feature = "sqlite")]
pub use self::{sql::Table as SqliteTable, sqlite::SqliteStore};

/// See [`LocalStore::captured`].
pub(crate) const MAX_CAPTURED_BYTES: usize = 4 << 20;

/// The durable copy of one catalog: two ordered tables that change together.
///
/// *Records* are the catalog as its users see it, by id. *Notes* are Filbert's own bytes about them:
/// stamps, tombstones, conflicts and the cells with which it merges. Both are ordered by the bytes
/// of their keys.
///
/// Calls may block. They come from two threads of the store's own, so a slow store holds up only
/// its catalog, and one that has not answered for five seconds counts as failing until it does.
/// Commits come one at a time, and a read may run beside one. A store belongs to one
/// member at a time.
///
/// Records that are there before the first commit are adopted.
pub trait LocalStore: Send + Sync + 'static {
    /// The record with this id.
    fn record(&self, id: &str) -> Result<Option<Row>>;

    /// Shows `visit` each record in order, from the id `from` on, for as long as it returns `true`.
    fn records(&self, from: &str, visit: &mut dyn FnMut(&str, Row) -> bool) -> Result<()>;

    /// Shows `visit` the record of each of these ids in turn, for as long as it returns `true`. A store for which many
    /// calls cost more than one should replace the default.
    fn records_by_id(&self, ids: &[&str], visit: &mut dyn FnMut(Option<Row>) -> bool) -> Result<()> {
        for id in ids {
            if !visit(self.record(id)?) {
                break;
            }
        }
        Ok(())
    }

    /// The note with this key.
    fn note(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;

    /// Shows `visit` each note in order, from the key `from` on, for as long as it returns `true`.
    fn notes(&self, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<()>;

    /// The note of each of these keys, in their order. Every commit is preceded by one such call.
    fn notes_by_key(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
        keys.iter().map(|key| self.note(key)).collect()
    }

    /// Makes all the changes or none, and returns once they would survive a crash.
    fn commit(&self, batch: &Batch) -> Result<()>;

    /// Whether the service writes the records too, and the store tells of that by [`captured`](Self::captured).
    ///
    /// Until a commit has [taken](Batch::taken) such a write, reads must give the row as it was before it, and a commit
    /// that would replace the row must fail as [`Contended`](StoreError::Contended).
    fn is_capturing(&self) -> bool {
        false
    }

    /// Up to `limit` ids that the service has written, each once, the oldest first. It may stop once their
    /// records have 4 MiB. It is called between commits, ten times a second.
    fn captured(&self, _limit: usize) -> Result<Vec<Captured>> {
        Ok(Vec::new())
    }
}

/// What a service has written to one id of its own table.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Captured {
    /// The id.
    pub id: String,
    /// What it has now. `None` if it was deleted.
    pub row: Option<Row>,
    /// When that was written, as a time since 1970.
    pub written: Duration,
    /// Tells the store, in [`Batch::taken`], which of its writes to the id are meant.
    pub mark: i64,
}

impl Captured {
    /// A write of these parts.
    pub fn new(id: impl Into<String>, row: Option<Row>, written: Duration, mark: i64) -> Self {
        Self { id: id.into(), row, written, mark }
    }
}

/// A record as a store keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row {
    /// JSON and text as UTF-8, bytes as they are, and a bare number in a form of Filbert's. It must
    /// come back exactly as it went in.
    pub record: Vec<u8>,
    /// The user's own version, if the record has one.
    pub version: Option<i64>,
}

impl Row {
    /// A row of these parts.
    pub fn new(record: impl Into<Vec<u8>>, version: Option<i64>) -> Self {
        Self { record: record.into(), version }
    }
}

/// The changes of one commit. `None` deletes, and no key comes twice.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Batch {
    /// By id.
    pub records: Vec<(String, Option<Row>)>,
    /// By key.
    pub notes: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    /// The id and the mark of each [`Captured`] write that these changes take in.
    pub taken: Vec<(String, i64)>,
}

impl Batch {
    pub(crate) fn of_notes(notes: Vec<(Vec<u8>, Option<Vec<u8>>)>) -> Self {
        Self { notes, ..Self::default() }
    }
}

/// The result of a call to a store.
pub type Result<T, E = StoreError> = std::result::Result<T, E>;

/// Why a store could not be read or written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// Nothing was written.
    #[error("{0}")]
    Failed(String),
    /// A commit may have been made all the same.
    #[error("{0}")]
    InDoubt(String),
    /// Nothing was written, because the service has written one of the rows, and that must be taken first.
    #[error("the store's service is writing the same rows")]
    Contended,
}

impl StoreError {
    pub(crate) fn is_in_doubt(&self) -> bool {
        matches!(self, Self::InDoubt(_))
    }
}

impl From<StoreError> for filbert_protocol::Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Failed(why) => Self::new(filbert_protocol::ErrorKind::Storage, why),
            StoreError::InDoubt(why) => Self::outcome_unknown(why),
            StoreError::Contended => Self::unavailable(error.to_string()),
        }
    }
}

impl std::fmt::Debug for dyn LocalStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("LocalStore")
    }
}
