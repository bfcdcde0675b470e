//! Maps as DataFusion's tables.
//!
//! A scan is a [`Fragment`]: the filters, the columns, the limit and perhaps a partial aggregate. It is sent to each primary
//! with a list of partitions, again and again, until none is left ([`gathering`]). A member keeps nothing between two calls,
//! so a partition that moves or fails over is simply read on at its new primary.

mod distribution;
mod fragment;
mod gathering;
mod narrowing;

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use datafusion::{
    arrow::datatypes::SchemaRef,
    catalog::{Session, TableProvider},
    error::Result,
    execution::{SendableRecordBatchStream, TaskContext},
    logical_expr::{Expr, TableProviderFilterPushDown, TableType},
    physical_plan::{
        ExecutionPlan,
        stream::RecordBatchStreamAdapter,
        streaming::{PartitionStream, StreamingTableExec},
    },
};
pub(crate) use distribution::distribute;
use fragment::Fragment;
pub(crate) use fragment::run as run_fragment;
use futures_util::TryStreamExt;

use crate::{
    context::Context,
    table::{Table, schema_of},
};

pub(crate) struct MapTable {
    context: Context,
    table: Table,
}

/// The rows that one fragment gives, from all members.
#[derive(Clone)]
struct Gathered {
    context: Context,
    fragment: Arc<Fragment>,
    schema: SchemaRef,
}

impl MapTable {
    pub(crate) fn new(context: &Context, table: Table) -> Self {
        Self { context: context.clone(), table }
    }
}

#[async_trait]
impl TableProvider for MapTable {
    fn schema(&self) -> SchemaRef {
        schema_of(&self.table.columns)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Exact, Unsupported};
        Ok(filters.iter().map(|filter| if fragment::can_travel(filter) { Exact } else { Unsupported }).collect())
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let all = Vec::from_iter(0..self.table.columns.len());
        let columns = Vec::from_iter(projection.unwrap_or(&all).iter().map(|&at| self.table.columns[at].clone()));
        let schema = schema_of(&columns);
        let fragment = Fragment::selecting(&self.context, &self.table, filters, columns, limit)?;
        Gathered { context: self.context.clone(), fragment: Arc::new(fragment), schema }.into_plan(None, limit)
    }
}

/// As a table, it is a partial aggregate.
#[async_trait]
impl TableProvider for Gathered {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        _: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        self.clone().into_plan(projection, limit)
    }
}

impl Gathered {
    fn into_plan(self, projection: Option<&[usize]>, limit: Option<usize>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(StreamingTableExec::try_new(
            self.schema.clone(),
            vec![Arc::new(self)],
            projection,
            [],
            false,
            limit,
        )?))
    }
}

impl PartitionStream for Gathered {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, task: Arc<TaskContext>) -> SendableRecordBatchStream {
        Box::pin(RecordBatchStreamAdapter::new(self.schema.clone(), gathering::gather(self.clone(), &task).err_into()))
    }
}

impl fmt::Debug for MapTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.table.map.fmt(f)
    }
}

impl fmt::Debug for Gathered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fragment.map.fmt(f)
    }
}
