//! A store in a table that a service already has, and goes on using. [`sql`](super::sql) says how.

mod schema;
#[cfg(test)]
mod tests;

use std::{fmt, path::Path, time::Duration};

use filbert_io::private;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use schema::{Statements, prepare};

use super::{Batch, Captured, LocalStore, MAX_CAPTURED_BYTES, Result, Row, StoreError, sql::Table};

/// How long to wait for the service's own transactions.
const BUSY_TIMEOUT: Duration = Duration::from_secs(3);

// The summary and the example are on the re-export in `filbert::store`, since the example needs that crate.
/// It adds two tables and three triggers, whose names are the table's with `_filbert` after it. The database is put in
/// WAL mode, and if any account could read it, only its owner then can. Needs the `sqlite` feature.
pub struct SqliteStore {
    reader: Mutex<Connection>,
    writer: Mutex<Connection>,
    sql: Statements,
}

impl SqliteStore {
    /// Opens a database and a table in it, and creates either if there is none. Rows that the table
    /// already has are adopted when a member first uses the store.
    pub fn open(path: impl AsRef<Path>, table: Table) -> Result<Self> {
        let path = path.as_ref();
        let open = || {
            let mut writer = connect(path)?;
            let sql = prepare(&mut writer, &table)?;
            Ok(Self { reader: Mutex::new(connect(path)?), writer: Mutex::new(writer), sql })
        };
        open().map_err(|Fault(why)| StoreError::Failed(format!("{}, table `{}`: {why}", path.display(), table.name)))
    }

    fn read<T>(&self, sql: &str, read: impl FnOnce(&mut rusqlite::Statement<'_>) -> Result<T, Fault>) -> Result<T> {
        let connection = self.reader.lock();
        let mut statement = connection.prepare_cached(sql).map_err(Fault::from)?;
        Ok(read(&mut statement)?)
    }

    /// Takes the batch's captured writes off the list, and says whether others are left for the rows that it replaces.
    fn is_contended(&self, connection: &Connection, batch: &Batch) -> Result<bool, Fault> {
        for (_, mark) in &batch.taken {
            connection.prepare_cached(&self.sql.take_captures)?.execute([mark])?;
        }
        let mut has_captures = connection.prepare_cached(&self.sql.has_captures)?;
        for (id, _) in &batch.records {
            if has_captures.exists([id])? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn read_captured(&self, connection: &mut Connection, limit: usize) -> Result<Vec<Captured>, Fault> {
        self.sql.keep_triggers(connection)?;
        let mut statement = connection.prepare_cached(&self.sql.captured)?;
        let mut rows = statement.query([limit as i64])?;
        let mut captured = Vec::new();
        let mut bytes = 0;
        while bytes < MAX_CAPTURED_BYTES
            && let Some(found) = rows.next()?
        {
            let row = row(found)?;
            bytes += row.as_ref().map_or(0, |row| row.record.len());
            // An id that is not UTF-8 can be no record's, and the empty one is passed over.
            let id: String = found.get(2).unwrap_or_default();
            let written = Duration::from_micros(found.get::<_, i64>(3)?.try_into().unwrap_or(0));
            captured.push(Captured::new(id, row, written, found.get(4)?));
        }
        Ok(captured)
    }

    fn write(&self, connection: &Connection, batch: &Batch) -> Result<(), Fault> {
        let statement = |sql| connection.prepare_cached(sql);
        for (id, row) in &batch.records {
            let written = match row {
                Some(row) => {
                    statement(&self.sql.put_record)?.execute((id, self.sql.affinity.value(&row.record), row.version))
                }
                None => statement(&self.sql.delete_record)?.execute([id]),
            };
            written.map_err(|error| Fault(format!("the table does not take `{id}`: {error}")))?;
            // The triggers cannot tell this write from the service's.
            statement(&self.sql.forget_captures)?.execute([id])?;
        }
        for (key, note) in &batch.notes {
            match note {
                Some(note) => statement(&self.sql.put_note)?.execute([key, note])?,
                None => statement(&self.sql.delete_note)?.execute([key])?,
            };
        }
        Ok(())
    }
}

impl LocalStore for SqliteStore {
    fn record(&self, id: &str) -> Result<Option<Row>> {
        self.read(&self.sql.record, |statement| statement.query([id])?.next()?.map_or(Ok(None), row))
    }

    fn records(&self, from: &str, visit: &mut dyn FnMut(&str, Row) -> bool) -> Result<()> {
        self.read(&self.sql.records, |statement| {
            let mut rows = statement.query([from])?;
            while let Some(found) = rows.next()? {
                if let (Ok(id), Some(row)) = (found.get::<_, String>(2), row(found)?)
                    && !visit(&id, row)
                {
                    break;
                }
            }
            Ok(())
        })
    }

    fn note(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.read(&self.sql.note, |statement| Ok(statement.query_row([key], |found| found.get(0)).optional()?))
    }

    fn notes(&self, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<()> {
        self.read(&self.sql.notes, |statement| {
            let mut rows = statement.query([from])?;
            while let Some(found) = rows.next()?
                && visit(&found.get::<_, Vec<u8>>(0)?, &found.get::<_, Vec<u8>>(1)?)
            {}
            Ok(())
        })
    }

    fn commit(&self, batch: &Batch) -> Result<()> {
        let failed = |error: rusqlite::Error| StoreError::Failed(error.to_string());
        let mut connection = self.writer.lock();
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate).map_err(failed)?;
        if self.is_contended(&transaction, batch)? {
            return Err(StoreError::Contended);
        }
        self.write(&transaction, batch)?;
        transaction.commit().map_err(|error| StoreError::InDoubt(error.to_string()))
    }

    fn is_capturing(&self) -> bool {
        true
    }

    fn captured(&self, limit: usize) -> Result<Vec<Captured>> {
        Ok(self.read_captured(&mut self.writer.lock(), limit)?)
    }
}

/// Keeps rusqlite's errors out of the public API.
struct Fault(String);

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self(error.to_string())
    }
}

impl From<Fault> for StoreError {
    fn from(Fault(why): Fault) -> Self {
        Self::Failed(why)
    }
}

fn connect(path: &Path) -> Result<Connection, Fault> {
    let connection = Connection::open(path)?;
    // SQLite gives the two files of the WAL the database's mode when it makes them.
    if let Some(file) = connection.path().filter(|file| !file.is_empty()) {
        ["", "-wal", "-shm"].iter().for_each(|end| private::close_to_others(format!("{file}{end}").as_ref()));
    }
    connection.busy_timeout(BUSY_TIMEOUT)?;
    let mode: String = connection.query_row("PRAGMA journal_mode = WAL", [], |found| found.get(0))?;
    if mode != "wal" {
        return Err(Fault("the database cannot be put in WAL mode; it must be a file".into()));
    }
    connection.pragma_update(None, "synchronous", "FULL")?;
    // On macOS a plain fsync leaves the data in the drive's cache. Other systems ignore this.
    connection.pragma_update(None, "fullfsync", "ON")?;
    // A delete that comes from another keeper must not cascade through the service's other tables.
    connection.pragma_update(None, "foreign_keys", "OFF")?;
    Ok(connection)
}

/// Reads the first two columns of a result.
fn row(found: &rusqlite::Row<'_>) -> Result<Option<Row>, Fault> {
    let version = found.get(1).unwrap_or(None);
    Ok(found.get::<_, Option<Vec<u8>>>(0)?.map(|record| Row::new(record, version)))
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").finish_non_exhaustive()
    }
}
