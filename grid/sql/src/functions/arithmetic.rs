//! Arithmetic on integers as Hazelcast has it. DataFusion's own wraps around in silence.
//!
//! `+`, `-` and `*` work in BIGINT, and fail beyond it. A sum of BIGINTs, and an average of any integers, is a DECIMAL.
//! A decimal beside a float becomes a float, where DataFusion would round the float to a decimal.

use std::sync::Arc;

use datafusion::{
    arrow::{
        array::{ArrayRef, Datum},
        compute::kernels::numeric,
        datatypes::DataType,
        error::ArrowError,
    },
    common::{
        DFSchema,
        config::ConfigOptions,
        tree_node::{Transformed, TreeNode, TreeNodeRecursion},
    },
    logical_expr::{
        BinaryExpr, Expr, ExprSchemable, Operator, ScalarUDF, cast, expr::AggregateFunction,
        expr_rewriter::FunctionRewrite, lit,
    },
};

use super::function;
use crate::{
    cells::{DECIMAL, DECIMAL_PLACES},
    error::{Result, invalid, misfit},
};

const OPERATORS: [Operator; 3] = [Operator::Plus, Operator::Minus, Operator::Multiply];

/// In the order of [`OPERATORS`].
pub(super) fn all() -> [Arc<ScalarUDF>; 3] {
    [
        function("checked_add", DataType::Int64, |operands, _| checked(numeric::add, operands)),
        function("checked_subtract", DataType::Int64, |operands, _| checked(numeric::sub, operands)),
        function("checked_multiply", DataType::Int64, |operands, _| checked(numeric::mul, operands)),
    ]
}

fn checked(
    kernel: fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>,
    operands: &[ArrayRef],
) -> Result<ArrayRef> {
    match operands {
        [left, right] if *left.data_type() == DataType::Int64 => Ok(kernel(left, right)?),
        _ => Err(misfit("checked arithmetic takes two BIGINTs")),
    }
}

fn has_few_places(kind: &DataType) -> bool {
    kind.is_integer() || matches!(kind, DataType::Decimal128(_, places) if *places < DECIMAL_PLACES)
}

#[derive(Debug)]
pub(crate) struct Widening;

impl FunctionRewrite for Widening {
    fn name(&self) -> &str {
        "widening"
    }

    fn rewrite(
        &self,
        expr: Expr,
        schema: &DFSchema,
        _: &ConfigOptions,
    ) -> datafusion::error::Result<Transformed<Expr>> {
        let type_of = |expr: &Expr| expr.get_type(schema).unwrap_or(DataType::Null);
        let widen = |function: &str, arguments: &mut [Expr]| {
            let [argument] = arguments else { return };
            let wider = match (function, type_of(argument)) {
                ("sum", DataType::Int64) => DataType::Decimal128(20, 0),
                ("avg", kind) if kind.is_integer() => DataType::Decimal128(26, 6),
                _ => return,
            };
            *argument = cast(argument.clone(), wider);
        };
        let mut has_float = false;
        expr.apply_children(|child| {
            has_float |= type_of(child).is_floating();
            Ok(TreeNodeRecursion::Continue)
        })?;
        // By way of text, it becomes the nearest one.
        let as_float = |child: Expr| match has_float && type_of(&child).is_decimal() {
            true => Ok(Transformed::yes(cast(cast(child, DataType::Utf8), DataType::Float64))),
            false => Ok(Transformed::no(child)),
        };
        Ok(Transformed::yes(match expr.map_children(as_float)?.data {
            Expr::Negative(operand) if type_of(&operand).is_integer() => {
                let [_, subtract, _] = all();
                subtract.call(vec![lit(0_i64), cast(*operand, DataType::Int64)])
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (type_of(&left), type_of(&right)) {
                (one, other) if one.is_integer() && other.is_integer() && OPERATORS.contains(&op) => {
                    let operands = [left, right].map(|operand| cast(*operand, DataType::Int64));
                    all()[OPERATORS.iter().position(|it| *it == op).unwrap_or_default()].call(operands.into())
                }
                // A quotient has only four places more than its dividend.
                (one, other)
                    if op == Operator::Divide && (one.is_decimal() || other.is_decimal()) && has_few_places(&one) =>
                {
                    cast(*left, DECIMAL) / *right
                }
                // Its bytes would be compared, and never be found equal.
                (DataType::Binary, other) | (other, DataType::Binary)
                    if other != DataType::Binary && !other.is_null() =>
                {
                    return Err(invalid(
                        "an OBJECT can be compared only with an OBJECT; CREATE MAPPING can give it a type",
                    )
                    .into());
                }
                _ => Expr::BinaryExpr(BinaryExpr { left, op, right }),
            },
            Expr::AggregateFunction(AggregateFunction { func, mut params }) => {
                widen(func.name(), &mut params.args);
                Expr::AggregateFunction(AggregateFunction { func, params })
            }
            Expr::WindowFunction(mut window) => {
                widen(window.fun.name(), &mut window.params.args);
                Expr::WindowFunction(window)
            }
            other => other,
        }))
    }
}
