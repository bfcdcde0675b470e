//! A store in a table that a service already has, and goes on using.

use std::{fmt, path::Path, time::Duration};

use filbert_io::private;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, types::ValueRef};

use super::{Batch, LocalStore, Result, Row, StoreError};

/// How long to wait for the service's own transactions.
const BUSY_TIMEOUT: Duration = Duration::from_secs(5);

// The summary and the example are on the re-export in `filbert::store`, since the example needs that crate.
/// The notes go in a second table, named as the first with `_filbert` added. The database is put in
/// WAL mode, and if any account could read it, only its owner then can. Needs the `sqlite` feature.
pub struct SqliteStore {
    reader: Mutex<Connection>,
    writer: Mutex<Connection>,
    sql: Statements,
}

/// The names of a table and its three columns.
///
/// The id is unique text, and the version an integer. Other columns keep their values when a record
/// changes, and need defaults for when one is added.
#[derive(Clone, Debug)]
#[must_use]
pub struct SqliteTable {
    name: String,
    id: String,
    record: String,
    version: String,
}

impl SqliteTable {
    /// A table with the columns `id`, `record` and `version`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), id: "id".into(), record: "record".into(), version: "version".into() }
    }

    /// Names the column of ids.
    pub fn id(self, column: impl Into<String>) -> Self {
        Self { id: column.into(), ..self }
    }

    /// Names the column of records.
    pub fn record(self, column: impl Into<String>) -> Self {
        Self { record: column.into(), ..self }
    }

    /// Names the column of versions.
    pub fn version(self, column: impl Into<String>) -> Self {
        Self { version: column.into(), ..self }
    }
}

struct Statements {
    column: Column,
    record: String,
    records: String,
    put_record: String,
    delete_record: String,
    note: String,
    notes: String,
    put_note: String,
    delete_note: String,
}

impl SqliteStore {
    /// Opens a database and a table in it, and creates either if there is none. Rows that the table
    /// already has are adopted when a member first uses the store.
    pub fn open(path: impl AsRef<Path>, table: SqliteTable) -> Result<Self> {
        let path = path.as_ref();
        let open = || {
            let writer = connect(path)?;
            let sql = prepare(&writer, &table)?;
            Ok(Self { reader: Mutex::new(connect(path)?), writer: Mutex::new(writer), sql })
        };
        open().map_err(|Fault(why)| StoreError::Failed(format!("{}, table `{}`: {why}", path.display(), table.name)))
    }

    fn read<T>(&self, sql: &str, read: impl FnOnce(&mut rusqlite::Statement<'_>) -> Result<T, Fault>) -> Result<T> {
        let connection = self.reader.lock();
        let statement = connection.prepare_cached(sql).map_err(Fault::from);
        statement.and_then(|mut statement| read(&mut statement)).map_err(|Fault(why)| StoreError::Failed(why))
    }

    fn write(&self, connection: &Connection, batch: &Batch) -> Result<(), Fault> {
        let statement = |sql| connection.prepare_cached(sql);
        for (id, row) in &batch.records {
            let written = match row {
                Some(row) => {
                    statement(&self.sql.put_record)?.execute((id, self.sql.column.value(&row.record), row.version))
                }
                None => statement(&self.sql.delete_record)?.execute([id]),
            };
            written.map_err(|error| Fault(format!("the table does not take `{id}`: {error}")))?;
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
        self.read(&self.sql.record, |statement| statement.query([id])?.next()?.map(|found| row(id, found)).transpose())
    }

    fn records(&self, from: &str, visit: &mut dyn FnMut(&str, Row) -> bool) -> Result<()> {
        self.read(&self.sql.records, |statement| {
            let mut rows = statement.query([from])?;
            while let Some(found) = rows.next()? {
                let id: String = found.get(2)?;
                if !visit(&id, row(&id, found)?) {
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
        self.write(&transaction, batch).map_err(|Fault(why)| StoreError::Failed(why))?;
        transaction.commit().map_err(|error| StoreError::InDoubt(error.to_string()))
    }
}

/// Keeps rusqlite's errors out of the public API.
struct Fault(String);

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self(error.to_string())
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

/// Makes the tables, or checks that the one which is there will do.
fn prepare(connection: &Connection, names: &SqliteTable) -> Result<Statements, Fault> {
    let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
    let [table, id, record, version] = [&names.name, &names.id, &names.record, &names.version].map(|name| quoted(name));
    let notes = quoted(&format!("{}_filbert", names.name));
    connection.execute(
        &format!("CREATE TABLE IF NOT EXISTS {table} ({id} TEXT PRIMARY KEY, {record} TEXT, {version} INTEGER)"),
        [],
    )?;
    let describe = |column: &str| {
        let sql = r#"SELECT upper(type), "notnull" FROM pragma_table_info(?1) WHERE name = ?2 COLLATE NOCASE"#;
        let found = connection.query_row(sql, [&names.name, column], |found| Ok((found.get(0)?, found.get(1)?)));
        found.optional()?.ok_or_else(|| Fault(format!("there is no column `{column}`")))
    };
    let [(id_type, _), (record_type, _), (_, needs_version)]: [(String, bool); 3] =
        [describe(&names.id)?, describe(&names.record)?, describe(&names.version)?];
    if Column::of(&id_type) != Column::Text {
        return Err(Fault(format!("the ids must be TEXT, and `{}` is `{id_type}`", names.id)));
    }
    let others = r#"SELECT name FROM pragma_table_info(?1) WHERE "notnull" AND dflt_value ISNULL
        AND NOT (pk AND upper(type) = 'INTEGER') AND name COLLATE NOCASE NOT IN (?2, ?3, ?4)"#;
    let three = [&names.name, &names.id, &names.record, &names.version];
    if let Some(other) = connection.query_row(others, three, |found| found.get::<_, String>(0)).optional()? {
        return Err(Fault(format!("`{other}` is NOT NULL, so it needs a default")));
    }
    let select = format!("SELECT CAST({record} AS BLOB), {version}, {id} FROM {table} WHERE {record} NOTNULL AND {id}");
    let new_version = if needs_version { "coalesce(?3, 0)" } else { "?3" };
    let sql = Statements {
        column: Column::of(&record_type),
        record: format!("{select} = ?1 COLLATE BINARY"),
        records: format!("{select} >= ?1 COLLATE BINARY ORDER BY {id} COLLATE BINARY"),
        put_record: format!(
            "INSERT INTO {table} ({id}, {record}, {version}) VALUES (?1, ?2, {new_version})
             ON CONFLICT ({id} COLLATE BINARY) DO UPDATE SET {record} = ?2, {version} = {new_version}"
        ),
        delete_record: format!("DELETE FROM {table} WHERE {id} = ?1 COLLATE BINARY"),
        note: format!("SELECT note FROM {notes} WHERE key = ?1"),
        notes: format!("SELECT key, note FROM {notes} WHERE key >= ?1 ORDER BY key"),
        put_note: format!("INSERT OR REPLACE INTO {notes} VALUES (?1, ?2)"),
        delete_note: format!("DELETE FROM {notes} WHERE key = ?1"),
    };
    if let Err(error) = connection.prepare(&sql.put_record) {
        return Err(Fault(format!("`{}` needs a unique index that tells upper from lower case: {error}", names.id)));
    }
    let sql_notes =
        format!("CREATE TABLE IF NOT EXISTS {notes} (key BLOB PRIMARY KEY, note BLOB NOT NULL) WITHOUT ROWID");
    connection.execute(&sql_notes, [])?;
    Ok(sql)
}

fn row(id: &str, found: &rusqlite::Row<'_>) -> Result<Row, Fault> {
    let version = found.get(1).map_err(|_| Fault(format!("the version of `{id}` is not an integer")))?;
    Ok(Row::new(found.get::<_, Vec<u8>>(0)?, version))
}

/// What a column makes of text.
#[derive(Clone, Copy, PartialEq)]
enum Column {
    Text,
    Blob,
    /// Such as `JSON`. It would turn `1.50` into a number, and give back `1.5`.
    Numeric,
}

impl Column {
    fn of(declared: &str) -> Self {
        match declared {
            _ if ["TEXT", "CHAR", "CLOB"].iter().any(|text| declared.contains(text)) => Self::Text,
            _ if declared.contains("BLOB") => Self::Blob,
            _ => Self::Numeric,
        }
    }

    /// Text where it can be, so that SQL can read it.
    fn value(self, record: &[u8]) -> ValueRef<'_> {
        let is_safe = |text: &str| self == Self::Text || self == Self::Numeric && text.trim().parse::<f64>().is_err();
        match str::from_utf8(record) {
            Ok(text) if is_safe(text) && !text.contains('\0') => ValueRef::Text(record),
            _ => ValueRef::Blob(record),
        }
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::conformance;

    fn with_table(schema: &str) -> (tempfile::TempDir, impl Fn() -> Result<SqliteStore> + use<>) {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("service.db");
        Connection::open(&path).unwrap().execute_batch(schema).unwrap();
        (directory, move || SqliteStore::open(&path, SqliteTable::new("t")))
    }

    #[test]
    fn it_conforms_on_a_new_table_and_on_a_services_own() {
        for schema in [
            "",
            "CREATE TABLE t (added DEFAULT 1, id VARCHAR(99) UNIQUE, record JSON, version BIGINT)",
            "CREATE TABLE t (id TEXT PRIMARY KEY, record BLOB, version INT) STRICT",
        ] {
            let (_directory, open) = with_table(schema);
            conformance::check(open).unwrap();
        }
    }

    #[test]
    fn its_files_are_private_and_its_commits_reach_the_drive() {
        let (directory, open) = with_table("CREATE TABLE other (id)");
        let set_mode = |mode| {
            let mode = std::os::unix::fs::PermissionsExt::from_mode(mode);
            std::fs::set_permissions(directory.path().join("service.db"), mode).unwrap();
        };
        for (before, after) in [(0o644, 0o600), (0o640, 0o640)] {
            set_mode(before);
            let store = open().unwrap();
            let mode_of = |end| {
                std::os::unix::fs::MetadataExt::mode(
                    &directory.path().join(format!("service.db{end}")).metadata().unwrap(),
                ) & 0o777
            };
            assert_eq!(["", "-wal", "-shm"].map(mode_of), [after; 3]);
            let pragma = |name| store.writer.lock().pragma_query_value(None, name, |row| row.get::<_, u8>(0)).unwrap();
            assert_eq!(["synchronous", "fullfsync"].map(pragma), [2, 1]);
        }
    }

    #[test]
    fn a_table_that_will_not_do_is_refused_with_the_reason() {
        for (columns, reason) in [
            ("id TEXT PRIMARY KEY, record", "there is no column `version`"),
            ("id INTEGER PRIMARY KEY, record, version", "the ids must be TEXT, and `id` is `INTEGER`"),
            ("id TEXT PRIMARY KEY, record, version, owner NOT NULL", "`owner` is NOT NULL, so it needs a default"),
            ("id TEXT, record, version", "`id` needs a unique index"),
            ("id TEXT PRIMARY KEY COLLATE NOCASE, record, version", "`id` needs a unique index"),
        ] {
            let (_directory, open) = with_table(&format!("CREATE TABLE t ({columns})"));
            let refusal = open().unwrap_err().to_string();
            assert!(refusal.contains(reason), "{refusal}");
        }
    }
}
