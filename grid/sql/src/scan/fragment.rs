//! The part of a plan that runs where the data is, and one member's run of it.

use std::{borrow::Cow, collections::VecDeque};

use datafusion::{
    arrow::{
        array::RecordBatch,
        ipc::{reader::StreamReader, writer::StreamWriter},
    },
    common::tree_node::TreeNode,
    logical_expr::{Expr, expr_rewriter::unnormalize_col, ident},
    prelude::{DataFrame, SessionContext},
};
use datafusion_proto::bytes::Serializeable;
use filbert::sql::{Scan, Tables};
use filbert_protocol::{Cursor, Data, Error, ErrorKind, Name, PartitionId, codec};
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::narrowing::{self, Narrowing};
use crate::{
    context::Context,
    error::{Result, misfit},
    metering,
    table::{Column, Table, batch_of, schema_of},
};

/// One call reads about so many entries, or bytes of columns. That bounds its time, and the memory of its answer.
const CALL_ENTRIES: usize = 1 << 17;
const CALL_BYTES: usize = 4 << 20;
const BATCH_ENTRIES: usize = 4096;
const BATCH_BYTES: usize = 1 << 20;

/// Expressions are in DataFusion's own encoding.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Fragment {
    pub map: Name,
    pub narrowing: Narrowing,
    /// All that the expressions need.
    columns: Vec<Column>,
    filters: Vec<Data>,
    output: Output,
}

#[derive(Clone, Serialize, Deserialize)]
enum Output {
    /// The first so many of the columns, for up to so many rows.
    Rows {
        width: usize,
        limit: Option<usize>,
    },
    Aggregate {
        groups: Vec<Data>,
        aggregates: Vec<Data>,
    },
}

/// Where a scan goes on in one partition.
pub(super) type Position = (PartitionId, Cursor);

#[derive(Serialize, Deserialize)]
pub(super) struct Call<'a> {
    pub fragment: Cow<'a, Fragment>,
    pub positions: Vec<Position>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    /// In Arrow's stream format.
    batches: Data,
    pub left: Vec<Position>,
    /// Why one of those could not be read.
    pub refusal: Option<Error>,
}

/// Whether another member would make the same of an expression.
pub(super) fn can_travel(expr: &Expr) -> bool {
    let is_bound_here = |expr: &Expr| {
        Ok(matches!(
            expr,
            Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) | Expr::OuterReferenceColumn(..)
        ))
    };
    !expr.is_volatile() && !expr.exists(is_bound_here).unwrap_or(true) && encode(expr).is_ok()
}

impl Fragment {
    pub(super) fn selecting(
        context: &Context,
        table: &Table,
        filters: &[Expr],
        columns: Vec<Column>,
        limit: Option<usize>,
    ) -> Result<Self> {
        let output = Output::Rows { width: columns.len(), limit };
        Self::new(context, table, (filters, filters), columns, output)
    }

    pub(super) fn aggregating(
        context: &Context,
        table: &Table,
        filters: &[Expr],
        groups: &[Expr],
        aggregates: &[Expr],
    ) -> Result<Self> {
        let output = Output::Aggregate { groups: encode_all(groups)?, aggregates: encode_all(aggregates)? };
        Self::new(context, table, (filters, &[filters, groups, aggregates].concat()), Vec::new(), output)
    }

    /// It adds the columns that are `used`.
    fn new(
        context: &Context,
        table: &Table,
        (filters, used): (&[Expr], &[Expr]),
        mut columns: Vec<Column>,
        output: Output,
    ) -> Result<Self> {
        for column in used.iter().flat_map(Expr::column_refs).filter_map(|it| table.column(&it.name)) {
            columns.extend((!columns.contains(column)).then(|| column.clone()));
        }
        let narrowing = narrowing::of(table, filters, &context.tables.indexes(&table.map));
        Ok(Self { map: table.map.clone(), narrowing, columns, filters: encode_all(filters)?, output })
    }

    pub(super) fn batch_of(&self, entries: &[(Data, Data)], tables: &Tables) -> Result<RecordBatch> {
        batch_of(&self.columns, entries, &tables.schemas())
    }

    /// The fragment's result on these batches of its columns.
    pub(super) async fn apply(&self, context: &Context, batches: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
        match self.output {
            Output::Rows { .. } if self.filters.is_empty() => Ok(batches),
            _ => {
                let plan = self.frame(context, batches)?.into_optimized_plan()?;
                Ok(metering::start(&context.states.running, plan).await?.try_collect().await?)
            }
        }
    }

    pub(super) fn frame(&self, context: &Context, mut batches: Vec<RecordBatch>) -> Result<DataFrame> {
        let task = context.states.running.task_ctx();
        let decode = |exprs: &[Data]| -> Result<Vec<Expr>> {
            exprs.iter().map(|expr| Ok(Expr::from_bytes_with_ctx(expr.as_bytes(), &task)?)).collect()
        };
        batches.push(RecordBatch::new_empty(schema_of(&self.columns)));
        let frame = SessionContext::new_with_state(context.states.running.clone()).read_batches(batches)?;
        let frame = decode(&self.filters)?.into_iter().try_fold(frame, DataFrame::filter)?;
        Ok(match &self.output {
            &Output::Rows { width, limit } => {
                frame.select(self.columns.iter().take(width).map(|column| ident(&column.name)))?.limit(0, limit)?
            }
            Output::Aggregate { groups, aggregates } => frame.aggregate(decode(groups)?, decode(aggregates)?)?,
        })
    }

    /// How many entries one call should read.
    fn entries_wanted(&self) -> usize {
        match self.output {
            Output::Rows { limit: Some(limit), .. } if self.filters.is_empty() => limit.min(CALL_ENTRIES),
            _ => CALL_ENTRIES,
        }
    }
}

fn encode(expr: &Expr) -> Result<Data> {
    Ok(Data::from_bytes(&unnormalize_col(expr.clone()).to_bytes()?))
}

fn encode_all(exprs: &[Expr]) -> Result<Vec<Data>> {
    exprs.iter().map(encode).collect()
}

impl Answer {
    pub(super) fn batches(&self) -> Result<Vec<RecordBatch>> {
        if self.batches.size() == 0 {
            return Ok(Vec::new());
        }
        Ok(StreamReader::try_new(self.batches.as_bytes(), None)?.collect::<Result<_, _>>()?)
    }
}

/// Answers a [`Call`].
pub(crate) async fn run(context: Context, call: Data) -> Result<Data> {
    let Call { fragment, positions } = codec::decode(call.as_bytes()).map_err(|_| misfit("a fragment is malformed"))?;
    let predicate =
        if let Narrowing::Predicate(predicate) = &fragment.narrowing { Some(predicate.clone()) } else { None };
    let scans = [context.tables.scan(&fragment.map, predicate)?, context.tables.scan(&fragment.map, None)?];
    let mut reader = Reader { scans, positions: positions.into(), refused: Vec::new(), refusal: None };
    let (mut batches, mut entries, mut bytes) = (Vec::new(), 0, 0);
    while !reader.positions.is_empty() && entries < fragment.entries_wanted().max(1) && bytes < CALL_BYTES {
        let batch = fragment.batch_of(&reader.next(fragment.entries_wanted()).await?, &context.tables)?;
        entries += batch.num_rows();
        bytes += batch.get_array_memory_size();
        batches.push(batch);
    }
    let batches = fragment.apply(&context, batches).await?;
    let mut stream = Vec::new();
    if let Some(first) = batches.first() {
        let mut writer = StreamWriter::try_new(&mut stream, &first.schema())?;
        batches.iter().try_for_each(|batch| writer.write(batch))?;
        writer.finish()?;
    }
    let left = reader.positions.into_iter().chain(reader.refused).collect();
    Ok(Data::from_bytes(&codec::encode(&Answer { batches: Data::from_bytes(&stream), left, refusal: reader.refusal })))
}

/// Goes through a call's partitions.
struct Reader {
    /// With the predicate, and without.
    scans: [Scan; 2],
    positions: VecDeque<Position>,
    refused: Vec<Position>,
    refusal: Option<Error>,
}

impl Reader {
    async fn next(&mut self, wanted: usize) -> Result<Vec<(Data, Data)>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        while entries.len() < wanted.clamp(1, BATCH_ENTRIES)
            && bytes < BATCH_BYTES
            && let Some((partition, cursor)) = self.positions.pop_front()
        {
            let step = match self.scans[0].step(partition, cursor).await {
                // The predicate only saves work. Whether an entry fits is for its columns to say.
                Err(error) if error.kind() != ErrorKind::Unavailable => self.scans[1].step(partition, cursor).await,
                step => step,
            };
            match step {
                Ok((next, found)) => {
                    next.into_iter().for_each(|cursor| self.positions.push_front((partition, cursor)));
                    bytes += found.iter().map(|(key, value)| key.size() + value.size()).sum::<usize>();
                    entries.extend(found);
                }
                Err(error) if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::OutcomeUnknown) => {
                    self.refused.push((partition, cursor));
                    self.refusal = Some(error);
                }
                Err(error) => return Err(error.into()),
            }
            tokio::task::consume_budget().await;
        }
        Ok(entries)
    }
}
