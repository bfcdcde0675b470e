//! Counts against the limit on memory what DataFusion does not: the values that a plan makes from one batch of rows.
//!
//! A [`meter`] is a function that returns its argument, and reserves memory for it. An expression's result is at most a few times
//! as large as its operands, so meters on the operands refuse it before it is made.

mod meter;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use datafusion::{
    arrow::datatypes::{DataType, FieldRef},
    common::{
        DFSchema,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    execution::{SendableRecordBatchStream, SessionState, TaskContext, memory_pool::MemoryPool},
    logical_expr::{
        Expr, ExprSchemable, Join, JoinType, LogicalPlan, Projection, expr_rewriter::NamePreserver, utils::merge_schema,
    },
    physical_plan::execute_stream,
};
use meter::{Charge, JoinLoad};

/// A join may repeat one text in every row of a batch, so a plan that joins texts has short batches.
const JOIN_BATCH_ROWS: usize = 256;
/// A join without an equality repeats a row for a whole batch of its other side, and no source makes a longer one.
const LONGEST_BATCH_ROWS: usize = 8192;
/// A literal up to this size takes little room, even when it is copied for each row.
const SHORT_LITERAL_BYTES: usize = 192;

/// Starts a plan that has been optimized. The optimizer would not see through the meters.
pub(crate) async fn start(state: &SessionState, plan: LogicalPlan) -> Result<SendableRecordBatchStream> {
    let mut meters = Meters { pool: state.runtime_env().memory_pool.clone(), joins_texts: false };
    let plan = plan.transform_up_with_subqueries(|node| meters.add_to_node(node).map(Transformed::yes))?.data;
    let mut config = state.config().clone();
    if meters.joins_texts {
        config = config.with_batch_size(JOIN_BATCH_ROWS);
    }
    let task = TaskContext::from(state).with_session_config(config);
    execute_stream(state.query_planner().create_physical_plan(&plan, state).await?, Arc::new(task))
}

struct Meters {
    pool: Arc<dyn MemoryPool>,
    joins_texts: bool,
}

impl Meters {
    fn add_to_node(&mut self, node: LogicalPlan) -> Result<LogicalPlan> {
        // A scan's filters are metered where they run.
        if let LogicalPlan::TableScan(_) | LogicalPlan::Values(_) | LogicalPlan::Explain(_) = node {
            return Ok(node);
        }
        let (schema, names, mut shown) = (merge_schema(&node.inputs()), NamePreserver::new(&node), HashSet::new());
        let is_projection = matches!(node, LogicalPlan::Projection(_));
        let mut add = |expr: Expr| -> Result<Expr> {
            let name = names.save(&expr);
            let mut expr = expr.transform_up(|expr| self.add_to_operands(expr, &schema))?.data;
            // A column that is shown once is only passed on.
            if is_projection && !expr.clone().unalias().try_as_col().is_some_and(|it| shown.insert(it.clone())) {
                expr = self.meter(expr, Charge::LastBatch);
            }
            Ok(name.restore(expr))
        };
        // Grouping sets tell by equality which keys they share.
        let mut keys = HashMap::<Expr, Expr>::new();
        let node = node.map_expressions(|expr| match expr {
            Expr::GroupingSet(_) => expr.map_children(|key| {
                let metered = add(key.clone())?;
                Ok(Transformed::yes(keys.entry(key).or_insert(metered).clone()))
            }),
            expr => add(expr).map(Transformed::yes),
        })?;
        match node.data {
            LogicalPlan::Join(join) => self.add_to_join(join).map(LogicalPlan::Join),
            LogicalPlan::Window(mut window) if window.window_expr.iter().any(looks_to_the_end) => {
                window.input = self.add_to_columns(window.input, |_, _| Some(Charge::AllBatches))?;
                Ok(LogicalPlan::Window(window))
            }
            node => Ok(node),
        }
    }

    fn add_to_operands(&self, expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
        use datafusion::logical_expr::Operator::{Eq, Gt, GtEq, Lt, LtEq, NotEq};
        let varies = |expr: &Expr| expr.get_type(schema).is_ok_and(|kind| varies_in_size(&kind));
        // A constant may be copied for each row, but not for a plain comparison.
        let (copies_first, copies_others) = match &expr {
            Expr::Alias(_) | Expr::GroupingSet(_) => return Ok(Transformed::no(expr)),
            Expr::BinaryExpr(it) if matches!(it.op, Eq | NotEq | Lt | LtEq | Gt | GtEq) => (false, false),
            Expr::Like(_) => (false, false),
            // Their further arguments must stay literals.
            Expr::InList(_) | Expr::AggregateFunction(_) | Expr::WindowFunction(_) => (true, false),
            _ => (true, true),
        };
        let (builds, repeats) = match expr {
            Expr::AggregateFunction(_) => (false, false),
            Expr::WindowFunction(ref it) => (false, varies(&expr) && !it.params.args.is_empty()),
            _ => (varies(&expr), false),
        };
        let mut is_first = true;
        expr.map_children(|operand| {
            let is_first = std::mem::take(&mut is_first);
            let is_short = operand.as_literal().is_some_and(|it| it.size() <= SHORT_LITERAL_BYTES);
            let is_copied =
                (if is_first { copies_first } else { copies_others }) && !is_short && !operand.any_column_refs();
            Ok(match varies(&operand) {
                true if repeats && is_first => Transformed::yes(self.meter(operand, Charge::LongestInEachRow)),
                true if builds || is_copied => Transformed::yes(self.meter(operand, Charge::LastBatch)),
                _ => Transformed::no(operand),
            })
        })
    }

    fn add_to_join(&mut self, mut join: Join) -> Result<Join> {
        let has_texts = |side: &LogicalPlan| side.schema().fields().iter().any(|it| varies_in_size(it.data_type()));
        let pairs_rows = matches!(join.join_type, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full);
        if !has_texts(&join.left) && !has_texts(&join.right) || !pairs_rows && join.filter.is_none() {
            return Ok(join);
        }
        self.joins_texts = true;
        let batch_rows = if join.on.is_empty() { LONGEST_BATCH_ROWS } else { JOIN_BATCH_ROWS };
        // A side with no columns cannot be counted.
        let rows = [&join.left, &join.right].map(|side| if side.schema().fields().is_empty() { batch_rows } else { 0 });
        let load = JoinLoad::new(&self.pool, batch_rows, rows);
        for (side, input) in [&mut join.left, &mut join.right].into_iter().enumerate() {
            *input = self.add_to_columns(input.clone(), |at, field| {
                let (counts_rows, counts_bytes) = (at == 0, varies_in_size(field.data_type()));
                (counts_rows || counts_bytes).then(|| Charge::Joined {
                    load: load.clone(),
                    side,
                    counts_rows,
                    counts_bytes,
                })
            })?;
        }
        Ok(join)
    }

    fn add_to_columns(
        &self,
        input: Arc<LogicalPlan>,
        charge: impl Fn(usize, &FieldRef) -> Option<Charge>,
    ) -> Result<Arc<LogicalPlan>> {
        let schema = input.schema().clone();
        let columns = schema.iter().enumerate().map(|(at, column @ (table, field))| match charge(at, field) {
            Some(charge) => self.meter(column.into(), charge).alias_qualified(table.cloned(), field.name()),
            None => column.into(),
        });
        Ok(Arc::new(LogicalPlan::Projection(Projection::try_new_with_schema(columns.collect(), input, schema)?)))
    }

    fn meter(&self, expr: Expr, charge: Charge) -> Expr {
        meter::on(expr, charge, &self.pool)
    }
}

/// Such a window function keeps its rows until the last has come.
fn looks_to_the_end(expr: &Expr) -> bool {
    matches!(expr.clone().unalias(), Expr::WindowFunction(it) if it.params.window_frame.end_bound.is_unbounded())
}

fn varies_in_size(kind: &DataType) -> bool {
    !kind.is_primitive() && !matches!(kind, DataType::Boolean | DataType::Null)
}
