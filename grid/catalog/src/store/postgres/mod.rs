//! A store in a table of PostgreSQL that a service already has, and goes on using. [`sql`](super::sql) says how.

mod schema;
mod session;

use std::{fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;
use schema::Statements;
use session::{Address, Fault, Session};

use super::{Batch, Captured, LocalStore, MAX_CAPTURED_BYTES, Result, Row, StoreError, sql::Table};

/// A scan does not know how far its caller will read. So it asks for few rows at first, and for more each time.
const PAGES: [i64; 5] = [4, 64, 1024, 4096, 16_384];
/// A scan of the notes mostly ends with the keys that begin as its first does, in so many bytes.
const KIN_BYTES: usize = 3;

// The summary and the example are on the re-export in `filbert::store`, since the example needs that crate.
/// It adds three tables, an index and a function, whose names are the table's with `_filbert` after it, and two triggers.
/// It connects again by itself. Needs the `postgres` feature, and PostgreSQL 11 or later.
pub struct PostgresStore {
    address: Address,
    table: Table,
    reader: Mutex<Option<Session>>,
    /// It holds the lock by which the table is this member's.
    writer: Mutex<Option<Session>>,
    /// `None` while there is no writer.
    sql: Mutex<Option<Arc<Statements>>>,
}

impl PostgresStore {
    /// Opens a table, and creates it if there is none. Rows that it already has are adopted when a member first uses the
    /// store. The password is in the URL, or else in `PGPASSWORD`.
    ///
    /// # Errors
    /// The URL is malformed, or the database refuses the login, or the table will not do. A database that is out of
    /// reach is no error, since it may come back.
    pub fn open(url: &str, table: Table) -> Result<Self> {
        let failed = |why| StoreError::Failed(format!("PostgreSQL, table `{}`: {why}", table.name));
        let address = Address::parse(url).map_err(failed)?;
        let store = Self {
            address,
            table: table.clone(),
            reader: Mutex::default(),
            writer: Mutex::default(),
            sql: Mutex::default(),
        };
        // The caller may be in a runtime, where a session cannot run its own.
        match std::thread::scope(|scope| scope.spawn(|| store.on_writer(|_, _| Ok(()))).join()) {
            Ok(Err(Fault::Refused(why))) => return Err(failed(why)),
            Ok(Err(fault)) => tracing::error!("{}", failed(fault.into_text())),
            Ok(Ok(())) => {}
            Err(panic) => std::panic::resume_unwind(panic),
        }
        Ok(store)
    }

    fn on_writer<T>(&self, call: impl FnOnce(&mut Session, &Statements) -> Result<T, Fault>) -> Result<T, Fault> {
        let mut writer = self.writer.lock();
        let known = self.sql.lock().clone();
        let (mut session, sql) = match writer.take().zip(known) {
            Some(ready) => ready,
            None => {
                let mut session = self.address.connect()?;
                let sql = Arc::new(schema::prepare(&mut session, &self.table)?);
                *self.sql.lock() = Some(sql.clone());
                (session, sql)
            }
        };
        let result = call(&mut session, &sql);
        if let Err(Fault::Lost(_)) = result {
            *self.sql.lock() = None;
            self.reader.try_lock().map(|mut reader| reader.take());
        } else {
            *writer = Some(session);
        }
        result
    }

    /// Nothing is read before the writer has the table, since an earlier one's commit may be about to change it.
    fn read<T>(&self, call: impl FnOnce(&mut Session, &Statements) -> Result<T, Fault>) -> Result<T> {
        let read = || {
            let known = self.sql.lock().clone();
            let Some(sql) = known else { return self.on_writer(call) };
            let mut reader = self.reader.lock();
            let mut session = reader.take().map_or_else(|| self.address.connect(), Ok)?;
            let result = call(&mut session, &sql);
            *reader = Some(session).filter(|_| !matches!(result, Err(Fault::Lost(_))));
            result
        };
        read().map_err(|fault| StoreError::Failed(fault.into_text()))
    }
}

impl LocalStore for PostgresStore {
    fn record(&self, id: &str) -> Result<Option<Row>> {
        let mut found = None;
        self.records_by_id(&[id], &mut |row| std::mem::replace(&mut found, row).is_none())?;
        Ok(found)
    }

    fn records(&self, from: &str, visit: &mut dyn FnMut(&str, Row) -> bool) -> Result<()> {
        // Text in PostgreSQL has no NUL, so no id does, and none comes between that and the next character.
        let mut from = from.split_once('\0').map_or(from.into(), |(start, _)| format!("{start}\u{1}"));
        self.read(|session, sql| {
            for limit in growing_pages() {
                let mut count = 0;
                let mut is_wanted = true;
                session.each(&sql.records, &[&from.clone(), &limit], |found| {
                    let id: &str = found.try_get(2)?;
                    is_wanted = row(found)?.is_none_or(|row| visit(id, row));
                    count += 1;
                    if count == limit {
                        from = format!("{id}\u{1}");
                    }
                    Ok(is_wanted)
                })?;
                if !is_wanted || count < limit {
                    break;
                }
            }
            Ok(())
        })
    }

    fn records_by_id(&self, ids: &[&str], visit: &mut dyn FnMut(Option<Row>) -> bool) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        self.read(|session, sql| session.each(&sql.records_by_id, &[&ids], |found| Ok(visit(row(found)?))))
    }

    fn note(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.notes_by_key(&[key.into()])?.pop().flatten())
    }

    fn notes(&self, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<()> {
        // No key has as many bytes of 255 as this.
        let end = vec![255; 8 << 10];
        let end_of_kin = [&from[..from.len().min(KIN_BYTES)], &end[..16]].concat().max(from.into());
        self.read(|session, sql| {
            for (mut from, before) in [(from.to_vec(), &end_of_kin), (end_of_kin.clone(), &end)] {
                for limit in growing_pages() {
                    let mut count = 0;
                    let mut is_wanted = true;
                    session.each(&sql.notes, &[&from.clone(), before, &limit], |found| {
                        let key: &[u8] = found.try_get(0)?;
                        is_wanted = visit(key, found.try_get(1)?);
                        count += 1;
                        if count == limit {
                            from = [key, &[0]].concat();
                        }
                        Ok(is_wanted)
                    })?;
                    if !is_wanted {
                        return Ok(());
                    } else if count < limit {
                        break;
                    }
                }
            }
            Ok(())
        })
    }

    fn notes_by_key(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
        self.read(|session, sql| {
            let rows = session.rows(&sql.notes_by_key, &[&keys])?;
            Ok(rows.iter().map(|found| found.try_get(0)).collect::<Result<_, _>>()?)
        })
    }

    fn commit(&self, batch: &Batch) -> Result<()> {
        let mut has_begun = false;
        let committed = self.on_writer(|session, sql| {
            has_begun = true;
            session.script("BEGIN")?;
            let written = write(session, sql, batch);
            if !matches!(written, Err(Fault::Lost(_))) {
                session.script(if matches!(written, Ok(true)) { "COMMIT" } else { "ROLLBACK" })?;
            }
            written
        });
        match (committed, &batch.records[..]) {
            (Ok(true), _) => Ok(()),
            (Ok(false), _) => Err(StoreError::Contended),
            (Err(Fault::Lost(why)), _) if has_begun => Err(StoreError::InDoubt(why)),
            (Err(Fault::Refused(why) | Fault::Busy(why)), [(id, _)]) if has_begun => {
                Err(StoreError::Failed(format!("the table does not take `{id}`: {why}")))
            }
            (Err(fault), _) => Err(StoreError::Failed(fault.into_text())),
        }
    }

    fn is_capturing(&self) -> bool {
        true
    }

    fn captured(&self, limit: usize) -> Result<Vec<Captured>> {
        let mut captured = Vec::new();
        let read = self.on_writer(|session, sql| {
            let Some(state) = session.rows(&sql.poll, &[])?.pop() else { return Ok(()) };
            if !state.try_get::<_, bool>(0)? {
                return Err(Fault::Lost("the table or its triggers have changed".into()));
            } else if !state.try_get::<_, bool>(1)? {
                return Ok(());
            }
            let mut bytes = 0;
            session.each(&sql.captured, &[&(limit as i64)], |found| {
                let row = row(found)?;
                bytes += row.as_ref().map_or(0, |row| row.record.len());
                let written = Duration::from_micros(found.try_get::<_, i64>(3)?.try_into().unwrap_or(0));
                captured.push(Captured::new(found.try_get::<_, &str>(2)?, row, written, found.try_get(4)?));
                Ok(bytes < MAX_CAPTURED_BYTES)
            })
        });
        match read {
            Ok(()) => Ok(captured),
            Err(Fault::Busy(_)) if self.sql.lock().is_some() => Err(StoreError::Contended),
            Err(fault) => Err(StoreError::Failed(fault.into_text())),
        }
    }
}

/// Makes a batch's changes within a transaction. `false` if the service has written one of its rows.
fn write(session: &mut Session, sql: &Statements, Batch { records, notes, taken }: &Batch) -> Result<bool, Fault> {
    let ids = Vec::from_iter(records.iter().map(|(id, _)| id));
    let (taken_ids, marks): (Vec<&String>, Vec<&i64>) = taken.iter().map(|(id, mark)| (id, mark)).unzip();
    if !taken.is_empty() {
        session.rows(&sql.take_captures, &[&taken_ids, &marks])?;
    }
    if !taken.is_empty() || !ids.is_empty() {
        session.rows(&sql.forget_originals, &[&ids, &taken_ids])?;
    }
    let (put_ids, rows): (Vec<&String>, Vec<&Row>) =
        records.iter().filter_map(|(id, row)| Some((id, row.as_ref()?))).unzip();
    let (contents, versions): (Vec<&Vec<u8>>, Vec<Option<i64>>) =
        rows.iter().map(|row| (&row.record, row.version)).unzip();
    if !rows.is_empty() && session.rows(&sql.put_records, &[&put_ids, &contents, &versions])?.len() < rows.len() {
        return Err(Fault::Refused("it spells the id otherwise, or a trigger has left the row out".into()));
    }
    let deleted = Vec::from_iter(records.iter().filter(|(_, row)| row.is_none()).map(|(id, _)| id));
    if !deleted.is_empty() {
        session.rows(&sql.delete_records, &[&deleted])?;
    }
    // The rows are locked by now, so any write of the service's that came before has committed, and is seen here.
    if !ids.is_empty() && session.has_rows(&sql.has_captures, &[&ids])? {
        return Ok(false);
    }
    let (keys, values): (Vec<&Vec<u8>>, Vec<&Vec<u8>>) =
        notes.iter().filter_map(|(key, note)| Some((key, note.as_ref()?))).unzip();
    session.rows(&sql.put_notes, &[&keys, &values])?;
    let deleted = Vec::from_iter(notes.iter().filter(|(_, note)| note.is_none()).map(|(key, _)| key));
    session.rows(&sql.delete_notes, &[&deleted]).map(|_| true)
}

fn growing_pages() -> impl Iterator<Item = i64> {
    PAGES.into_iter().chain(std::iter::repeat(PAGES[PAGES.len() - 1]))
}

/// Reads the first two columns of a result.
fn row(found: &tokio_postgres::Row) -> Result<Option<Row>, tokio_postgres::Error> {
    let version = found.try_get(1)?;
    Ok(found.try_get::<_, Option<&[u8]>>(0)?.map(|record| Row::new(record, version)))
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").field("table", &self.table.name).finish_non_exhaustive()
    }
}
