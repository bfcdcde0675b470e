//! The tables, triggers and statements of a store in SQLite.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::{AtomicI64, Ordering::Relaxed},
};

use rusqlite::{Connection, TransactionBehavior, types::ValueRef};

use super::Fault;
use crate::store::sql::{Column, Table};

/// Microseconds since 1970, in words that the service's own SQLite knows however old it is.
const NOW: &str = "CAST((julianday('now') - 2440587.5) * 86400000000 AS INTEGER)";

/// Each query for rows gives the record and the version first.
pub(super) struct Statements {
    pub(super) affinity: Affinity,
    pub(super) record: String,
    pub(super) records: String,
    pub(super) put_record: String,
    pub(super) delete_record: String,
    pub(super) note: String,
    pub(super) notes: String,
    pub(super) put_note: String,
    pub(super) delete_note: String,
    pub(super) captured: String,
    pub(super) has_captures: String,
    pub(super) take_captures: String,
    pub(super) forget_captures: String,
    /// The name and the text of each trigger.
    triggers: [(String, String); 3],
    /// Captures every row, if the table has been a store before.
    capture_all: String,
    /// That of the database when the triggers were last found in it.
    schema_version: AtomicI64,
}

/// What a column makes of text.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Affinity {
    Text,
    Blob,
    /// Such as `JSON`. It would turn `1.50` into a number, and give back `1.5`.
    Numeric,
}

/// Makes the tables, or checks that the one which is there will do.
pub(super) fn prepare(connection: &mut Connection, names: &Table) -> Result<Statements, Fault> {
    let [table, notes, captures] =
        ["", "_filbert", "_filbert_captures"].map(|end| quoted(&format!("{}{end}", names.name)));
    let versions = names.new_version().map(|name| format!(", {} INTEGER", quoted(name))).unwrap_or_default();
    let [id, record] = [&names.id, &names.record].map(|name| quoted(name));
    connection
        .execute(&format!("CREATE TABLE IF NOT EXISTS {table} ({id} TEXT PRIMARY KEY, {record} TEXT{versions})"), [])?;

    let columns = columns_of(connection, &names.name)?;
    let (id_column, record_column, version_column) = names.find_in(&columns).map_err(Fault)?;
    if Affinity::of(id_column) != Affinity::Text {
        return Err(Fault(format!("the ids must be TEXT, and `{}` is `{}`", names.id, id_column.declared_type)));
    }
    if let Some(Column { name, declared_type, .. }) = version_column.filter(|it| Affinity::of(it) == Affinity::Text) {
        return Err(Fault(format!("the versions must be integers, and `{name}` is `{declared_type}`")));
    }
    let version = version_column.map_or("NULL".into(), |column| quoted(&column.name));
    let new_version = if version_column.is_some_and(|it| it.is_not_null) { "coalesce(?3, 0)" } else { "?3" };
    let put_record = match version_column {
        Some(_) => format!(
            "INSERT INTO {table} ({id}, {record}, {version}) VALUES (?1, ?2, {new_version})
             ON CONFLICT ({id} COLLATE BINARY) DO UPDATE SET {record} = ?2, {version} = {new_version}"
        ),
        None => format!(
            "INSERT INTO {table} ({id}, {record}) SELECT ?1, ?2 WHERE ?3 IS ?3
             ON CONFLICT ({id} COLLATE BINARY) DO UPDATE SET {record} = ?2"
        ),
    };
    if let Err(error) = connection.prepare(&put_record) {
        return Err(Fault(format!("`{}` needs a unique index that tells upper from lower case: {error}", names.id)));
    }
    connection.execute_batch(&format!(
        "CREATE TABLE IF NOT EXISTS {notes} (key BLOB PRIMARY KEY, note BLOB NOT NULL) WITHOUT ROWID;
         CREATE TABLE IF NOT EXISTS {captures} (mark INTEGER PRIMARY KEY, id TEXT NOT NULL, record BLOB, version, at INTEGER);
         CREATE INDEX IF NOT EXISTS {} ON {captures} (id)",
        quoted(&format!("{}_filbert_captures_by_id", names.name))
    ))?;

    let current = |column: &str, of: &str| format!("(SELECT {column} FROM {table} WHERE {id} = {of} COLLATE BINARY)");
    let bytes = format!("CAST({record} AS BLOB)");
    let into_captures = format!("INSERT INTO {captures} (id, record, version, at)");
    // These run before the write, since INSERT OR REPLACE shows no trigger the row that it replaces.
    let capture = |of: &str, condition: &str| {
        format!(
            "{into_captures} SELECT {of}, {}, {}, {NOW} WHERE typeof({of}) = 'text'{condition};",
            current(&bytes, of),
            current(&version, of)
        )
    };
    let trigger = |event: &str, body: String| {
        let name = format!("{}_filbert_{}", names.name, event[..6].to_lowercase());
        let text = format!("CREATE TRIGGER {} BEFORE {event} ON {table} BEGIN {body} END", quoted(&name));
        (name, text)
    };
    let [old, new] = ["OLD", "NEW"].map(|row| format!("{row}.{id}"));
    let keys = other_keys(connection, &names.name, &id_column.name)?;
    let watched = [Some(&id), Some(&record), version_column.map(|_| &version)].into_iter().flatten();
    let watched = BTreeSet::from_iter(watched.chain(keys.iter().flatten()).cloned());
    // OR REPLACE also deletes the rows that have the new one's value in any other unique key.
    let capture_rivals = String::from_iter(keys.iter().map(|key| {
        let is_equal = Vec::from_iter(key.iter().map(|column| format!("{column} = NEW.{column}"))).join(" AND ");
        format!("{into_captures} SELECT {id}, {bytes}, {version}, {NOW} FROM {table} WHERE typeof({id}) = 'text' AND {is_equal};")
    }));
    let is_moved = format!(" AND {new} IS NOT {old} COLLATE BINARY");

    let untouched = format!(
        "SELECT {bytes}, {version}, {id} COLLATE BINARY FROM {table} AS t
         WHERE NOT EXISTS (SELECT 1 FROM {captures} AS c WHERE c.id = t.{id}) AND t.{id}"
    );
    let as_before = format!(
        "SELECT record, version, id FROM {captures} AS c
         WHERE mark = (SELECT min(mark) FROM {captures} WHERE id = c.id) AND id"
    );
    let sql = Statements {
        affinity: Affinity::of(record_column),
        record: format!("{untouched} = ?1 COLLATE BINARY UNION ALL {as_before} = ?1"),
        records: format!("{untouched} >= ?1 COLLATE BINARY UNION ALL {as_before} >= ?1 ORDER BY 3"),
        put_record,
        delete_record: format!("DELETE FROM {table} WHERE {id} = ?1 COLLATE BINARY"),
        note: format!("SELECT note FROM {notes} WHERE key = ?1"),
        notes: format!("SELECT key, note FROM {notes} WHERE key >= ?1 ORDER BY key"),
        put_note: format!("INSERT OR REPLACE INTO {notes} VALUES (?1, ?2)"),
        delete_note: format!("DELETE FROM {notes} WHERE key = ?1"),
        captured: format!(
            "SELECT {}, {}, c.filbert_id, c.filbert_at, c.filbert_mark FROM (
                 SELECT id AS filbert_id, max(mark) AS filbert_mark, at AS filbert_at FROM {captures}
                 WHERE id IN (SELECT id FROM {captures} ORDER BY mark LIMIT ?1) GROUP BY id) AS c",
            current(&bytes, "c.filbert_id"),
            current(&version, "c.filbert_id")
        ),
        has_captures: format!("SELECT 1 FROM {captures} WHERE id = ?1"),
        take_captures: format!(
            "DELETE FROM {captures} WHERE id = (SELECT id FROM {captures} WHERE mark = ?1) AND mark <= ?1"
        ),
        forget_captures: format!("DELETE FROM {captures} WHERE id = ?1"),
        triggers: [
            trigger("INSERT", capture(&new, "") + &capture_rivals),
            trigger(
                &format!("UPDATE OF {}", Vec::from_iter(watched).join(", ")),
                capture(&old, "") + &capture(&new, &is_moved) + &capture_rivals,
            ),
            trigger("DELETE", capture(&old, "")),
        ],
        capture_all: format!(
            "{into_captures} SELECT {id}, {bytes}, {version}, {NOW} FROM {table}
             WHERE typeof({id}) = 'text' AND EXISTS (SELECT 1 FROM {notes})"
        ),
        schema_version: AtomicI64::new(-1),
    };
    sql.keep_triggers(connection)?;
    Ok(sql)
}

/// SQLite takes a name in double quotes for a string if there is no such column, as after a migration.
fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

/// The quoted columns of each unique key that leaves the id out.
fn other_keys(connection: &Connection, table: &str, id: &str) -> rusqlite::Result<Vec<Vec<String>>> {
    let sql = r#"SELECT l.name, i.name FROM pragma_index_list(?1) l, pragma_index_info(l.name) i WHERE l."unique"
        UNION ALL SELECT '', name FROM pragma_table_info(?1) WHERE pk"#;
    let mut keys = BTreeMap::<String, Vec<Option<String>>>::new();
    for found in connection.prepare(sql)?.query_map([table], |found| Ok((found.get(0)?, found.get(1)?)))? {
        let (index, column) = found?;
        keys.entry(index).or_default().push(column);
    }
    // A part of an index that is an expression has no name.
    let keys = keys.into_values().filter_map(|columns| columns.into_iter().collect::<Option<Vec<_>>>());
    Ok(keys
        .filter(|key| key.iter().all(|name| name != id))
        .map(|key| key.iter().map(|name| quoted(name)).collect())
        .collect())
}

fn columns_of(connection: &Connection, table: &str) -> rusqlite::Result<Vec<Column>> {
    let sql = r#"SELECT name, upper(type), "notnull", "notnull" AND dflt_value ISNULL AND NOT (pk AND upper(type) = 'INTEGER')
        FROM pragma_table_info(?1)"#;
    let column = |found: &rusqlite::Row<'_>| {
        Ok(Column {
            name: found.get(0)?,
            declared_type: found.get(1)?,
            is_not_null: found.get(2)?,
            is_required: found.get(3)?,
        })
    };
    connection.prepare(sql)?.query_map([table], column)?.collect()
}

impl Statements {
    /// Makes the triggers if they are not there, as after a migration that has made the table anew. What was written
    /// without them is then found by capturing every row.
    pub(super) fn keep_triggers(&self, connection: &mut Connection) -> Result<(), Fault> {
        let version = connection.prepare_cached("PRAGMA schema_version")?.query_row([], |found| found.get(0))?;
        if self.schema_version.load(Relaxed) == version {
            return Ok(());
        }
        // A trigger that names a column which has gone would fail the service's own writes.
        connection.prepare(&self.records)?;
        let mut are_there = true;
        for (name, text) in &self.triggers {
            are_there &=
                connection.prepare("SELECT 1 FROM sqlite_master WHERE name = ?1 AND sql = ?2")?.exists([name, text])?;
        }
        if !are_there {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for (name, text) in &self.triggers {
                transaction.execute_batch(&format!("DROP TRIGGER IF EXISTS {}; {text}", quoted(name)))?;
            }
            transaction.execute(&self.capture_all, [])?;
            transaction.commit()?;
        }
        self.schema_version.store(version, Relaxed);
        Ok(())
    }
}

impl Affinity {
    fn of(Column { declared_type, .. }: &Column) -> Self {
        match declared_type {
            _ if ["TEXT", "CHAR", "CLOB"].iter().any(|text| declared_type.contains(text)) => Self::Text,
            _ if declared_type.contains("BLOB") => Self::Blob,
            _ => Self::Numeric,
        }
    }

    /// Text where it can be, so that SQL can read it.
    pub(super) fn value(self, record: &[u8]) -> ValueRef<'_> {
        let is_safe = |text: &str| self == Self::Text || self == Self::Numeric && text.trim().parse::<f64>().is_err();
        match str::from_utf8(record) {
            Ok(text) if is_safe(text) && !text.contains('\0') => ValueRef::Text(record),
            _ => ValueRef::Blob(record),
        }
    }
}
