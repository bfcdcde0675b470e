//! Counts against the limit on memory what DataFusion does not: the values that a plan makes from one batch of rows.
//!
//! A *meter* is a function that returns its argument, and reserves memory for it. An expression's result is at most a few times
//! as large as its operands, so meters on the operands refuse it before it is made.

use std::{collections::HashSet, sync::Arc};

use datafusion::{
    arrow::{
        array::{Array, ArrayRef, AsArray},
        compute::{self, kernels::length::length},
        datatypes::{DataType, FieldRef, Int64Type},
    },
    common::{
        DFSchema,
        tree_node::{Transformed, TreeNode},
    },
    error::Result,
    execution::{
        SendableRecordBatchStream, SessionState, TaskContext,
        memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation},
    },
    logical_expr::{
        ColumnarValue, Expr, ExprSchemable, LogicalPlan, Projection, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
        ScalarUDFImpl, Signature, Volatility, expr_rewriter::NamePreserver, utils::merge_schema,
    },
    physical_plan::execute_stream,
};

/// A join may repeat one text in every row of a batch, so a plan that joins texts has short batches.
const JOIN_BATCH_ROWS: usize = 256;
/// A join without an equality repeats a row for a whole batch of its other side, and no source makes a longer one.
const LONGEST_BATCH_ROWS: usize = 8192;
/// A constant up to this size takes little room, even when it is copied for each row.
const SHORT_CONSTANT_BYTES: usize = 128;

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

/// What a meter reserves.
#[derive(Clone, Copy, Debug)]
enum Charge {
    LastBatch,
    /// The longest value so far, for this many rows.
    Repeated(usize),
    AllBatches,
}

impl Meters {
    fn add_to_node(&mut self, node: LogicalPlan) -> Result<LogicalPlan> {
        // A scan's filters are metered where they run.
        if let LogicalPlan::TableScan(_) | LogicalPlan::Values(_) | LogicalPlan::Explain(_) = node {
            return Ok(node);
        }
        let (schema, names, mut shown) = (merge_schema(&node.inputs()), NamePreserver::new(&node), HashSet::new());
        let is_projection = matches!(node, LogicalPlan::Projection(_));
        let node = node.map_expressions(|expr| {
            let name = names.save(&expr);
            let mut expr = expr.transform_up(|expr| self.add_to_operands(expr, &schema))?.data;
            // A column that is shown once is only passed on.
            if is_projection && !expr.clone().unalias().try_as_col().is_some_and(|it| shown.insert(it.clone())) {
                expr = self.meter(expr, Charge::LastBatch);
            }
            Ok(Transformed::yes(name.restore(expr)))
        })?;
        let charge = match &node.data {
            LogicalPlan::Join(join) if join.on.is_empty() => Charge::Repeated(LONGEST_BATCH_ROWS),
            LogicalPlan::Join(_) => Charge::Repeated(JOIN_BATCH_ROWS),
            LogicalPlan::Window(window) if window.window_expr.iter().any(looks_to_the_end) => Charge::AllBatches,
            _ => return Ok(node.data),
        };
        Ok(node.data.map_children(|input| self.add_to_input(input, charge))?.data)
    }

    fn add_to_operands(&self, expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
        let varies = |expr: &Expr| expr.get_type(schema).is_ok_and(|kind| varies_in_size(&kind));
        let passes_on = matches!(expr, Expr::Alias(_) | Expr::AggregateFunction(_) | Expr::WindowFunction(_));
        let builds = !passes_on && varies(&expr);
        let compares = matches!(expr, Expr::BinaryExpr(_) | Expr::InList(_) | Expr::Like(_) | Expr::Alias(_));
        expr.map_children(|operand| {
            let is_copied = !compares && operand.as_literal().is_some_and(|it| it.size() > SHORT_CONSTANT_BYTES);
            Ok(match is_copied || builds && varies(&operand) {
                true => Transformed::yes(self.meter(operand, Charge::LastBatch)),
                false => Transformed::no(operand),
            })
        })
    }

    fn add_to_input(&mut self, input: LogicalPlan, charge: Charge) -> Result<Transformed<LogicalPlan>> {
        let (schema, is_join) = (input.schema().clone(), matches!(charge, Charge::Repeated(_)));
        let counts = |field: &FieldRef| !is_join || varies_in_size(field.data_type());
        if !schema.fields().iter().any(counts) {
            return Ok(Transformed::no(input));
        }
        self.joins_texts |= is_join;
        let columns = schema.iter().map(|column @ (table, field)| match counts(field) {
            true => self.meter(column.into(), charge).alias_qualified(table.cloned(), field.name()),
            false => column.into(),
        });
        let metered = Projection::try_new_with_schema(columns.collect(), Arc::new(input), schema)?;
        Ok(Transformed::yes(LogicalPlan::Projection(metered)))
    }

    fn meter(&self, expr: Expr, charge: Charge) -> Expr {
        let memory = MemoryConsumer::new("computed values").register(&self.pool);
        ScalarUDF::from(Meter { charge, memory, signature: Signature::any(1, Volatility::Volatile) }).call(vec![expr])
    }
}

/// Such a window function keeps its rows until the last has come.
fn looks_to_the_end(expr: &Expr) -> bool {
    matches!(expr.clone().unalias(), Expr::WindowFunction(it) if it.params.window_frame.end_bound.is_unbounded())
}

fn varies_in_size(kind: &DataType) -> bool {
    !kind.is_primitive() && !matches!(kind, DataType::Boolean | DataType::Null)
}

#[derive(Debug)]
struct Meter {
    charge: Charge,
    /// It is given back when the plan is dropped.
    memory: MemoryReservation,
    signature: Signature,
}

impl ScalarUDFImpl for Meter {
    fn name(&self) -> &str {
        "metered"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, arguments: &[DataType]) -> Result<DataType> {
        Ok(arguments[0].clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs<'_>) -> Result<FieldRef> {
        Ok(call.arg_fields[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let values = call.args.swap_remove(0);
        let (total, longest) = match &values {
            ColumnarValue::Scalar(value) => {
                sizes_in(&value.to_array()?).map(|(one, _)| (one * call.number_rows, one))?
            }
            ColumnarValue::Array(array) => sizes_in(array)?,
        };
        self.memory.try_resize(match self.charge {
            Charge::LastBatch => total,
            Charge::Repeated(rows) => self.memory.size().max(longest * rows),
            Charge::AllBatches => self.memory.size() + total,
        })?;
        Ok(values)
    }
}

/// The bytes of all values, and of the longest. Values that share their bytes each count.
fn sizes_in(array: &ArrayRef) -> Result<(usize, usize)> {
    if !array.data_type().is_string() && !array.data_type().is_binary() {
        let total = array.to_data().get_slice_memory_size()?;
        return Ok((total, total / array.len().max(1)));
    }
    let lengths = compute::cast(&length(array)?, &DataType::Int64)?;
    let lengths = lengths.as_primitive::<Int64Type>();
    let [total, longest] = [compute::sum(lengths), compute::max(lengths)].map(|it| it.unwrap_or(0) as usize);
    Ok((total + array.len() * size_of::<u32>(), longest))
}

impl PartialEq for Meter {
    fn eq(&self, other: &Self) -> bool {
        self.memory.consumer() == other.memory.consumer()
    }
}

impl Eq for Meter {}

impl std::hash::Hash for Meter {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.memory.consumer().hash(state);
    }
}
