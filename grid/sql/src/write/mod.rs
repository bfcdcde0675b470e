//! `INSERT`, `SINK INTO`, `UPDATE` and `DELETE`. Each is a query whose rows become writes, and is atomic for each entry.
//!
//! An update or delete writes an entry only if it is still as the query found it. Otherwise the query is run again for that
//! key, so two statements that add to one value both count.

mod encoding;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use datafusion::{
    arrow::{
        array::{ArrayRef, RecordBatch, new_null_array},
        datatypes::DataType,
    },
    common::tree_node::TreeNodeRecursion,
    logical_expr::LogicalPlan,
};
use encoding::Encoder;
use filbert_protocol::{Cells, Data, Error, ErrorKind, MapOp, Reply, Request, SqlType, Thread};
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::{
    cells::{arrow_type, cast_strictly, rows_of},
    dialect::{Change, Insertion},
    error::{Failure, Result, invalid, misfit, unsupported},
    planner::{Planned, Planner},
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

pub(crate) async fn insert(planner: &Planner<'_>, insertion: Insertion) -> Result<u64> {
    let Insertion { table, columns, source, replaces, .. } = insertion;
    let table = &*planner.context.directory.find(&planner.context.tables, &table).await?;
    let visible = || table.columns.iter().filter(|column| !column.is_hidden);
    let given = if columns.is_empty() { visible().collect() } else { columns_named(table, &columns)? };
    // The others are written as nulls.
    let columns = Vec::from_iter(given.iter().copied().chain(visible().filter(|column| !given.contains(column))));
    let Planned { plan: input, tables } = planner.plan(source).await?;
    if input.schema().fields().len() != given.len() {
        return Err(invalid(format!("each row of this INSERT needs {} values", given.len())));
    }
    let mut reads_itself = false;
    input.apply_with_subqueries(|node| {
        let scanned = if let LogicalPlan::TableScan(scan) = node { tables.get(scan.table_name.table()) } else { None };
        reads_itself |= scanned.is_some_and(|scanned| scanned.map == table.map);
        Ok(TreeNodeRecursion::Continue)
    })?;
    let writes = Writes::begin(planner, table).await?;
    let mut batches = planner.run(input).await?.err_into::<Failure>().boxed();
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
            let insertion = |mut row: Cells| {
                row.resize(columns.len(), None);
                let (key, value, by) = (encoder.key(&row)?, encoder.value(&row, None)?, Thread::NONE);
                Ok(match replaces {
                    true => MapOp::Set { key, value, by, ttl: None, max_idle: None },
                    false => MapOp::PutIfAbsent { key, value, by, ttl: None, max_idle: None },
                })
            };
            let rows = rows_for(&batch, &given)?;
            if !writes.send(rows.into_iter().map(insertion).collect::<Result<_>>()?).await?.is_empty() {
                return Err(misfit("Duplicate key"));
            }
        }
        Ok(())
    };
    writes.conclude(write_all.await)
}

pub(crate) async fn change(planner: &Planner<'_>, change: &Change) -> Result<u64> {
    let table = &*planner.context.directory.find(&planner.context.tables, &change.table).await?;
    let columns = columns_named(table, &change.columns)?;
    if let Some(Column { name, .. }) = columns.iter().find(|column| column.of_key) {
        return Err(invalid(format!("Cannot update '{name}', which is a part of the key")));
    }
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

fn columns_named<'a>(table: &'a Table, names: &[String]) -> Result<Vec<&'a Column>> {
    let column = |(at, name): (usize, &String)| match table.column(name) {
        Some(_) if names[..at].contains(name) => Err(invalid(format!("Column '{name}' is given twice"))),
        column => column.ok_or_else(|| invalid(format!("Column '{name}' not found in table '{}'", table.name))),
    };
    names.iter().enumerate().map(column).collect()
}

/// A batch's rows, with its last values in the types of the columns that they are for.
fn rows_for(batch: &RecordBatch, columns: &[&Column]) -> Result<Vec<Cells>> {
    let (kept, values) = batch.columns().split_at(batch.num_columns() - columns.len());
    let values =
        values.iter().zip(columns).map(|(values, column)| fitted(values, column)).collect::<Result<Vec<_>>>()?;
    rows_of(&RecordBatch::try_from_iter(kept.iter().cloned().chain(values).map(|array| ("", array)))?)
}

fn fitted(values: &ArrayRef, column: &Column) -> Result<ArrayRef> {
    let (from, to) = (values.data_type(), arrow_type(column.kind));
    if column.kind == SqlType::Object {
        let nulls =
            (values.logical_null_count() == values.len()).then(|| new_null_array(&DataType::Null, values.len()));
        return nulls.ok_or_else(|| unsupported("writes to a column of the type OBJECT"));
    }
    // Only by way of text does a decimal become the nearest float, or a float the decimal that it is written as.
    let via_text = from.is_decimal() && to.is_floating() || from.is_floating() && to.is_decimal();
    let fitted = if via_text {
        cast_strictly(&cast_strictly(values, &DataType::Utf8)?, &to)
    } else {
        cast_strictly(values, &to)
    }?;
    if to.is_integer() && (from.is_floating() || from.is_decimal()) && *cast_strictly(&fitted, from)? != **values {
        let Column { name, kind, .. } = column;
        return Err(misfit(format!("the column `{name}` is {}, and would lose a value's fraction", kind.name())));
    }
    Ok(fitted)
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
