//! Answers `SELECT columns FROM table WHERE __key = ?` with one get. To plan it would take far longer than that.

use std::{collections::BTreeMap, sync::Arc};

use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use filbert::sql::{Outcome, Tables};
use filbert_protocol::{MapOp, Reply, Request, SqlColumn, SqlStatement};
use futures_util::stream;
use parking_lot::Mutex;

use crate::{
    cells::rows_of,
    error::Result,
    planner::Planned,
    table::{Column, Directory, Table, batch_of},
};

const MAX_REMEMBERED: usize = 1024;
const MAX_TEXT: usize = 4096;

/// The statements that have turned out to be look-ups, by their text.
#[derive(Default)]
pub(crate) struct Lookups(Mutex<BTreeMap<String, Arc<Lookup>>>);

struct Lookup {
    table: Arc<Table>,
    key_type_id: i32,
    /// Under the names that the result gives them.
    columns: Vec<Column>,
}

impl Lookups {
    pub(crate) fn remember(&self, text: &str, planned: &Planned) {
        if let Some(lookup) = Lookup::of(planned).filter(|_| text.len() <= MAX_TEXT) {
            let known = &mut *self.0.lock();
            if known.len() >= MAX_REMEMBERED {
                known.clear();
            }
            known.insert(text.into(), Arc::new(lookup));
        }
    }

    /// `None` if the statement must be planned.
    pub(crate) async fn try_to_answer(
        &self,
        directory: &Directory,
        tables: &Tables,
        SqlStatement { text, parameters, must_give_rows, .. }: &SqlStatement,
    ) -> Result<Option<Outcome>> {
        let (Some(lookup), [Some(key)], None | Some(true)) =
            (self.0.lock().get(text).cloned(), &parameters[..], must_give_rows)
        else {
            return Ok(None);
        };
        let Lookup { table, key_type_id, columns } = &*lookup;
        if key.type_id() != Some(*key_type_id) || !Arc::ptr_eq(&directory.find(tables, &table.name).await?, table) {
            return Ok(None);
        }
        let Reply::Value(value) = tables.call(Request::Map(table.map.clone(), MapOp::Get { key: key.clone() })).await?
        else {
            return Ok(None);
        };
        let entries = Vec::from_iter(value.map(|value| (key.clone(), value)));
        let rows = rows_of(&batch_of(columns, &entries, &tables.schemas())?)?;
        let columns = columns.iter().map(|column| SqlColumn::new(&column.name, column.kind, true)).collect();
        Ok(Some(Outcome::Rows(columns, Box::pin(stream::iter([Ok(rows)])))))
    }
}

impl Lookup {
    fn of(Planned { plan, tables }: &Planned) -> Option<Self> {
        let LogicalPlan::Projection(projection) = plan else { return None };
        let LogicalPlan::Filter(filter) = &*projection.input else { return None };
        let source = if let LogicalPlan::SubqueryAlias(alias) = &*filter.input { &alias.input } else { &filter.input };
        let LogicalPlan::TableScan(scan) = &**source else { return None };
        let table = tables.get(scan.table_name.table()).filter(|_| tables.len() == 1)?;
        let Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq, right }) = &filter.predicate else { return None };
        let (Expr::Column(key), Expr::Cast(cast)) = (&**left, &**right) else { return None };
        let Expr::Placeholder(_) = *cast.expr else { return None };
        let key_type = table
            .key_type_of(table.column(&key.name)?)
            .filter(|&it| crate::cells::arrow_type(it) == *cast.field.data_type())?;
        let column = |(expr, field): (&Expr, &datafusion::arrow::datatypes::FieldRef)| {
            let Expr::Column(source) = expr.clone().unalias() else { return None };
            Some(Column { name: field.name().clone(), ..table.column(&source.name)?.clone() })
        };
        let columns = projection.expr.iter().zip(plan.schema().fields()).map(column).collect::<Option<_>>()?;
        Some(Self { table: table.clone(), key_type_id: key_type.type_id(), columns })
    }
}
