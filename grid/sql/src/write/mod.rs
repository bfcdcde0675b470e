//! `INSERT`, `SINK INTO`, `UPDATE` and `DELETE`. Each is a query whose rows become writes, and is atomic for each entry.
//!
//! An update or delete writes an entry only if it is still as the query found it. Otherwise the query is run again for that
//! key, so two statements that add to one value both count.

mod encoding;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use datafusion::{
    arrow::{
        array::RecordBatch,
        compute::{CastOptions, cast_with_options},
        datatypes::DataType,
    },
    common::tree_node::TreeNodeRecursion,
    logical_expr::{DmlStatement, LogicalPlan},
    sql::sqlparser::ast::Statement,
};
use encoding::Encoder;
use filbert_protocol::{Cells, Data, Error, ErrorKind, MapOp, Reply, Request, SqlType, Thread};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    cells::{arrow_type, rows_of},
    dialect::Change,
    error::{Failure, Result, invalid, misfit, unsupported},
    statement::{Planned, Planner},
    table::{Column, Table},
};

const WRITES_AT_ONCE: usize = 128;
/// How often an entry may be found changed by another caller.
const ATTEMPTS: usize = 64;
/// What an insert may read from its own table. It must finish reading first, or it would find its own rows.
const MAX_BUFFERED: usize = 256 << 20;

/// Sends one statement's writes, and counts them.
struct Writes<'a> {
    planner: &'a Planner<'a>,
    table: &'a Table,
    count: AtomicU64,
}

pub(crate) async fn insert(planner: &Planner<'_>, statement: Statement, replaces: bool) -> Result<u64> {
    let named = if let Statement::Insert(insert) = &statement { insert.columns.len() } else { 0 };
    let Planned { plan: LogicalPlan::Dml(DmlStatement { table_name, input, .. }), tables } =
        planner.plan(statement).await?
    else {
        return Err(unsupported("this form of INSERT"));
    };
    let table = tables.get(table_name.table()).ok_or_else(|| invalid(format!("`{table_name}` cannot be written")))?;
    let columns = Vec::from_iter(input.schema().fields().iter().filter_map(|field| table.column(field.name())));
    if named == 0 && columns.iter().any(|column| column.is_hidden) {
        return Err(invalid("an INSERT that names `__key` or `this` of a record needs a list of columns"));
    }
    let mut reads_itself = false;
    input.apply_with_subqueries(|node| {
        let scanned = if let LogicalPlan::TableScan(scan) = node { tables.get(scan.table_name.table()) } else { None };
        reads_itself |= scanned.is_some_and(|scanned| scanned.map == table.map);
        Ok(TreeNodeRecursion::Continue)
    })?;
    let writes = Writes::begin(planner, table).await?;
    let mut batches = planner.run(input.as_ref().clone()).await?.err_into::<Failure>().boxed();
    if reads_itself {
        let all = batches.try_fold((Vec::new(), 0), async |(mut all, bytes), batch| {
            let bytes = bytes + batch.get_array_memory_size();
            all.push(Ok(batch));
            if bytes <= MAX_BUFFERED {
                Ok((all, bytes))
            } else {
                Err(misfit("an INSERT may read 256 MiB of its own table"))
            }
        });
        batches = stream::iter(all.await?.0).boxed();
    }
    let write_all = async {
        while let Some(batch) = batches.try_next().await? {
            let encoder = Encoder { table, columns: &columns, schemas: planner.context.tables.schemas() };
            let insertion = |row: Cells| {
                let (key, value, by) = (encoder.key(&row)?, encoder.value(&row, None)?, Thread::NONE);
                Ok(match replaces {
                    true => MapOp::Set { key, value, by, ttl: None, max_idle: None },
                    false => MapOp::PutIfAbsent { key, value, by, ttl: None, max_idle: None },
                })
            };
            let rows = rows_for(&batch, &columns)?;
            if !writes.send(rows.into_iter().map(insertion).collect::<Result<_>>()?).await?.is_empty() {
                return Err(misfit("Duplicate key"));
            }
        }
        Ok(())
    };
    writes.conclude(write_all.await)
}

pub(crate) async fn change(planner: &Planner<'_>, change: &Change) -> Result<u64> {
    let table = &*planner.context.engine.directory.find(&planner.context.tables, &change.table).await?;
    let settable = |name: &String| match table.column(name) {
        Some(column) if column.of_key => Err(invalid(format!("Cannot update '{name}', which is a part of the key"))),
        column => column.ok_or_else(|| invalid(format!("Column '{name}' not found in table '{}'", table.name))),
    };
    let columns = change.columns.iter().map(settable).collect::<Result<Vec<_>>>()?;
    let writes = Writes::begin(planner, table).await?;
    let write_all = async {
        let mut changed = writes.change(change, &columns, None).await?;
        for _ in 0..ATTEMPTS {
            let mut again = Vec::new();
            for keys in changed.chunks(1024) {
                again.extend(writes.change(change, &columns, Some(keys)).await?);
            }
            if again.is_empty() {
                return Ok(());
            }
            changed = again;
        }
        Err(Error::unavailable("other callers kept changing some entries").into())
    };
    writes.conclude(write_all.await)
}

/// A batch's rows, with each value in the type of the column that it is for.
fn rows_for(batch: &RecordBatch, columns: &[&Column]) -> Result<Vec<Cells>> {
    let first = batch.num_columns() - columns.len();
    let cast = |(at, array): (usize, &datafusion::arrow::array::ArrayRef)| {
        let Some(column) = at.checked_sub(first).map(|at| columns[at]) else { return Ok(("", array.clone())) };
        if column.kind == SqlType::Object && array.logical_null_count() < array.len() {
            return Err(unsupported("writes to a column of the type OBJECT"));
        }
        let kind = if column.kind == SqlType::Object { DataType::Null } else { arrow_type(column.kind) };
        let array =
            if kind.is_null() { datafusion::arrow::array::new_null_array(&kind, array.len()) } else { array.clone() };
        Ok(("", cast_with_options(&array, &kind, &CastOptions { safe: false, ..CastOptions::default() })?))
    };
    rows_of(&RecordBatch::try_from_iter(batch.columns().iter().enumerate().map(cast).collect::<Result<Vec<_>>>()?)?)
}

impl<'a> Writes<'a> {
    async fn begin(planner: &'a Planner<'a>, table: &'a Table) -> Result<Self> {
        planner.context.tables.may_write(&table.map)?;
        encoding::store_schemas(&planner.context.tables, table).await?;
        Ok(Self { planner, table, count: 0.into() })
    }

    /// Changes the entries that match among these keys, or among all. Answers the keys that had changed meanwhile.
    async fn change(&self, change: &Change, columns: &[&Column], keys: Option<&[Data]>) -> Result<Vec<Data>> {
        let mut batches = self.planner.run(self.planner.plan(change.to_query(keys)?).await?.plan).await?;
        let mut changed = Vec::new();
        while let Some(batch) = batches.try_next().await? {
            let encoder = Encoder { table: self.table, columns, schemas: self.planner.context.tables.schemas() };
            let write = |row: Cells| {
                let [Some(key), Some(old), new @ ..] = &row[..] else { return Err(misfit("an entry has no value")) };
                let (key, expected, by) = (key.clone(), old.clone(), Thread::NONE);
                Ok(match columns.is_empty() {
                    true => MapOp::CompareAndRemove { key, expected, by },
                    false => MapOp::CompareAndSet { key, expected, value: encoder.value(new, Some(old))?, by },
                })
            };
            changed.extend(self.send(rows_for(&batch, columns)?.into_iter().map(write).collect::<Result<_>>()?).await?);
        }
        Ok(changed)
    }

    /// Answers the keys whose conditions did not hold. The writes to one key are made in their order.
    async fn send(&self, ops: Vec<MapOp>) -> Result<Vec<Data>> {
        let send = |op: MapOp| async move {
            let key = op.first_key().cloned();
            let reply = self.planner.context.tables.call(Request::Map(self.table.map.clone(), op)).await?;
            let is_refused = matches!(reply, Reply::Value(Some(_)) | Reply::Flag(false));
            self.count.fetch_add(u64::from(!is_refused), Relaxed);
            Ok::<_, Error>(key.filter(|_| is_refused))
        };
        // Every write is awaited, even after a failure, so that the count is true.
        let results = stream::iter(ops).map(send).buffered(WRITES_AT_ONCE).collect::<Vec<_>>().await;
        Ok(results.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?)
    }

    /// An error must say that some rows were written, and must not make a client send the statement again.
    fn conclude(&self, result: Result<()>) -> Result<u64> {
        match (result, self.count.load(Relaxed)) {
            (Ok(()), count) => Ok(count),
            (Err(failure), 0) => Err(failure),
            (Err(Failure(error)), count) => {
                let kind = if error.kind() == ErrorKind::Query { ErrorKind::Query } else { ErrorKind::OutcomeUnknown };
                Err(Error::new(kind, format!("{error}; {count} other rows were written")).into())
            }
        }
    }
}
