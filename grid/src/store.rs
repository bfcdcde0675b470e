//! Where a member keeps its copy of a catalog.
//!
//! By default that is one redb file in the data directory, or memory if there is none.
//! [`Config::store`](crate::Config::store) puts a catalog in any other [`LocalStore`]: one of those
//! here, or the service's own database. [`conformance::check`] tests one of your own.

/// A store in a table of a PostgreSQL database, which the service can go on reading and writing.
///
/// ```no_run
/// use filbert::store::{PostgresStore, PostgresTable};
///
/// let table = PostgresTable::new("datasets").id("doi").record("metadata");
/// let store = PostgresStore::open("postgres://archive@localhost/registry", table)?;
/// let config = filbert::Config::new().store("datasets", store);
/// # Ok::<(), filbert::store::StoreError>(())
/// ```
///
#[cfg(feature = "postgres")]
pub use filbert_catalog::store::PostgresStore;
#[cfg(feature = "postgres")]
pub use filbert_catalog::store::PostgresTable;
/// A store in a table of an SQLite database, which the service can go on reading and writing.
///
/// ```no_run
/// use filbert::store::{SqliteStore, SqliteTable};
///
/// let table = SqliteTable::new("datasets").id("doi").record("metadata").version("revision");
/// let config = filbert::Config::new().store("datasets", SqliteStore::open("service.db", table)?);
/// # Ok::<(), filbert::store::StoreError>(())
/// ```
///
#[cfg(feature = "sqlite")]
pub use filbert_catalog::store::SqliteStore;
#[cfg(feature = "sqlite")]
pub use filbert_catalog::store::SqliteTable;
pub use filbert_catalog::store::{
    Batch, Captured, LocalStore, MemoryStore, RedbStore, Result, Row, StoreError, conformance,
};
