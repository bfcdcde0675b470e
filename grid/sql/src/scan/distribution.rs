//! What DataFusion's optimizer cannot know: that an aggregate can begin at each member, and how large each map is.

use std::{collections::BTreeMap, sync::Arc};

use datafusion::{
    arrow::datatypes::{DataType, Field, Schema},
    common::tree_node::{Transformed, TreeNodeRecursion},
    datasource::{provider_as_source, source_as_provider},
    error::DataFusionError,
    functions_aggregate::expr_fn::{count, max, min, sum},
    logical_expr::{
        Aggregate, Expr, Join, JoinType, LogicalPlan, LogicalPlanBuilder, TableScan, cast, expr::AggregateFunction,
        ident, lit, when,
    },
};
use filbert_protocol::{MapOp, Name, Reply, Request};

use super::{Fragment, Gathered, MapTable, fragment::can_travel};
use crate::{context::Context, error::Result, table::Table};

/// `None` if the plan is best as it is.
pub(crate) async fn distribute(context: &Context, plan: LogicalPlan) -> Result<Option<LogicalPlan>> {
    if let LogicalPlan::Explain(_) = plan {
        return Ok(None);
    }
    let (mut sizes, mut has_join) = (BTreeMap::new(), false);
    plan.apply_with_subqueries(|node| {
        has_join |= matches!(node, LogicalPlan::Join(_));
        sizes.extend(scanned(node).map(|(_, table)| (table.map, 0)));
        Ok(TreeNodeRecursion::Continue)
    })?;
    for (map, size) in sizes.iter_mut().filter(|_| has_join) {
        if let Reply::Count(count) = context.tables.call(Request::Map(map.clone(), MapOp::Size)).await? {
            *size = count;
        }
    }
    let plan = plan.transform_up_with_subqueries(|node| {
        let better = match &node {
            LogicalPlan::Aggregate(aggregate) => split(context, aggregate),
            LogicalPlan::Join(join) => smaller_side_first(join, &sizes),
            _ => Ok(None),
        };
        Ok(better.map_err(DataFusionError::from)?.map_or(Transformed::no(node), Transformed::yes))
    })?;
    Ok(plan.transformed.then_some(plan.data))
}

fn scanned(plan: &LogicalPlan) -> Option<(&TableScan, Table)> {
    match plan {
        LogicalPlan::SubqueryAlias(alias) => scanned(&alias.input),
        LogicalPlan::TableScan(scan) => {
            let provider = source_as_provider(&scan.source).ok()?;
            Some((scan, provider.downcast_ref::<MapTable>()?.table.clone()))
        }
        _ => None,
    }
}

/// An aggregate of a map becomes a partial one at each member, and a final one here.
fn split(context: &Context, aggregate: &Aggregate) -> Result<Option<LogicalPlan>> {
    let Aggregate { input, group_expr, aggr_expr, schema, .. } = aggregate;
    // The optimizer moves an expression that is used twice into a projection below.
    let (input, computed) = match &**input {
        LogicalPlan::Projection(below) => {
            (&below.input, Vec::from_iter(below.schema.columns().into_iter().zip(&below.expr)))
        }
        _ => (input, Vec::new()),
    };
    let inline = |expr: &Expr| -> Result<Expr> {
        use datafusion::common::tree_node::TreeNode;
        let inlined = expr.clone().unalias_nested().data.transform_up(|expr| {
            let source = computed.iter().find(|(column, _)| expr.try_as_col() == Some(column));
            Ok(source.map_or(Transformed::no(expr), |(_, it)| Transformed::yes((*it).clone().unalias_nested().data)))
        });
        Ok(inlined?.data)
    };
    let Some((scan, table)) = scanned(input).filter(|(scan, _)| scan.fetch.is_none()) else { return Ok(None) };
    let (mut groups, mut partials, mut finals, mut results) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for (at, group) in group_expr.iter().enumerate() {
        groups.push(inline(group)?.alias(format!("group {at}")));
        results.push(ident(format!("group {at}")));
    }
    let mut in_two_steps = |partial: Expr, finish: fn(Expr) -> Expr| {
        let name = format!("part {}", partials.len());
        partials.push(partial.alias(&name));
        finals.push(finish(ident(&name)).alias(format!("whole {name}")));
        ident(format!("whole {name}"))
    };
    for (expr, field) in aggr_expr.iter().zip(schema.fields().iter().skip(group_expr.len())) {
        let expr = inline(expr)?;
        let Expr::AggregateFunction(AggregateFunction { func, params }) = &expr else { return Ok(None) };
        let ([argument], false, None) = (&params.args[..], params.distinct, &params.filter) else { return Ok(None) };
        results.push(match func.name() {
            "sum" => in_two_steps(expr.clone(), sum),
            "min" => in_two_steps(expr.clone(), min),
            "max" => in_two_steps(expr.clone(), max),
            "count" => {
                let total = in_two_steps(expr.clone(), sum);
                when(total.clone().is_null(), lit(0_i64)).otherwise(total)?
            }
            "avg" if field.data_type().is_numeric() => {
                let divisor_type =
                    if field.data_type().is_floating() { DataType::Float64 } else { DataType::Decimal128(20, 0) };
                let total = cast(in_two_steps(sum(argument.clone()), sum), field.data_type().clone());
                total / cast(in_two_steps(count(argument.clone()), sum), divisor_type)
            }
            _ => return Ok(None),
        });
    }
    let has_sets = group_expr.iter().any(|it| matches!(it, Expr::GroupingSet(_)));
    if has_sets || results.len() != schema.fields().len() || !groups.iter().chain(&partials).all(can_travel) {
        return Ok(None);
    }
    let fragment = Fragment::aggregating(context, &table, &scan.filters, &groups, &partials)?;
    let partial_plan = fragment.frame(context, Vec::new())?.into_optimized_plan()?;
    let fields = partial_plan.schema().fields().iter().map(|it| Field::new(it.name(), it.data_type().clone(), true));
    let schema_of_parts = Arc::new(Schema::new(Vec::from_iter(fields)));
    let gathered = Gathered { context: context.clone(), fragment: Arc::new(fragment), schema: schema_of_parts };
    let as_before = results.iter().zip(schema.iter()).map(|(result, (qualifier, field))| {
        cast(result.clone(), field.data_type().clone()).alias_qualified(qualifier.cloned(), field.name())
    });
    let plan = LogicalPlanBuilder::scan("parts", provider_as_source(Arc::new(gathered)), None)?
        .aggregate(results[..groups.len()].to_vec(), finals)?
        .project(as_before)?;
    Ok(Some(plan.build()?))
}

/// A hash join keeps its first side in memory, and streams the other past it.
fn smaller_side_first(join: &Join, sizes: &BTreeMap<Name, u64>) -> Result<Option<LogicalPlan>> {
    let Join { left, right, on, filter, join_type, join_constraint, schema, null_equality, .. } = join;
    let is_swappable = matches!(join_type, JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full);
    if !is_swappable || rows_in(left, sizes) <= rows_in(right, sizes) {
        return Ok(None);
    }
    let on = on.iter().map(|(one, other)| (other.clone(), one.clone())).collect();
    let swapped = Join::try_new(
        right.clone(),
        left.clone(),
        on,
        filter.clone(),
        join_type.swap(),
        *join_constraint,
        *null_equality,
        false,
    )?;
    let columns = schema.columns().into_iter().map(Expr::Column);
    Ok(Some(LogicalPlanBuilder::from(LogicalPlan::Join(swapped)).project(columns)?.build()?))
}

/// A guess, in which each filter lets a quarter through.
fn rows_in(plan: &LogicalPlan, sizes: &BTreeMap<Name, u64>) -> u64 {
    match scanned(plan) {
        Some((scan, table)) => sizes.get(&table.map).unwrap_or(&0) >> (2 * scan.filters.len().min(8)),
        None => plan.inputs().into_iter().map(|input| rows_in(input, sizes)).max().unwrap_or(0),
    }
}
