//! Finds in a scan's filters a way to read fewer entries. The filters are applied all the same.

use datafusion::{
    logical_expr::{BinaryExpr, Expr, Operator, expr::InList},
    scalar::ScalarValue,
};
use filbert_protocol::{Comparison, Condition, Data, IndexSpec, Plain, SqlType};
use serde::{Deserialize, Serialize};

use crate::{
    cells::{arrow_type, cells_of},
    table::{Column, Table},
};

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Narrowing {
    None,
    /// Only these keys can match.
    Keys(Vec<Data>),
    /// A predicate on attributes that have indexes, which admits at least what the filters do.
    Predicate(Data),
}

/// A column compares so with one of some values.
struct Test<'a> {
    column: &'a Column,
    comparison: Comparison,
    values: Vec<Data>,
}

pub(super) fn of(table: &Table, filters: &[Expr], indexes: &[IndexSpec]) -> Narrowing {
    let tests = Vec::from_iter(filters.iter().filter_map(|filter| Test::of(table, filter)));
    let names_keys = |test: &&Test| test.comparison == Comparison::Equal && table.key_type_of(test.column).is_some();
    if let Some(Test { values, .. }) = tests.iter().find(names_keys) {
        return Narrowing::Keys(Vec::from_iter(std::collections::BTreeSet::from_iter(values.iter().cloned())));
    }
    let conditions = Vec::from_iter(tests.into_iter().filter_map(|test| test.into_condition(indexes)));
    if conditions.is_empty() { Narrowing::None } else { Narrowing::Predicate(Condition::And(conditions).to_data()) }
}

impl<'a> Test<'a> {
    fn of(table: &'a Table, filter: &Expr) -> Option<Self> {
        let test = |column: &Expr, comparison, values: Vec<&Expr>| {
            let column = table.column(&column.try_as_col()?.name)?;
            let value = |expr: &Expr| serialized(expr.as_literal()?, column.kind);
            Some(Self { column, comparison, values: values.into_iter().map(value).collect::<Option<_>>()? })
        };
        let (left, op, right) = match filter {
            Expr::InList(InList { expr, list, negated: false }) => {
                return test(expr, Comparison::Equal, list.iter().collect());
            }
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => (left, op, right),
            _ => return None,
        };
        let comparison = match op {
            Operator::Eq => Comparison::Equal,
            Operator::Lt => Comparison::Less,
            Operator::LtEq => Comparison::AtMost,
            Operator::Gt => Comparison::Greater,
            Operator::GtEq => Comparison::AtLeast,
            // The optimizer turns a short list into this.
            Operator::Or => {
                let (mut one, other) = (Self::of(table, left)?, Self::of(table, right)?);
                one.values.extend(other.values);
                let are_equalities = [one.comparison, other.comparison] == [Comparison::Equal; 2];
                return Some(one).filter(|one| are_equalities && one.column == other.column);
            }
            _ => return None,
        };
        test(left, comparison, vec![right])
    }

    /// Only where a predicate is sure to agree with SQL. They order text differently, for one.
    fn into_condition(mut self, indexes: &[IndexSpec]) -> Option<Condition> {
        use SqlType::{BigInt, Boolean, Double, Integer, SmallInt, TinyInt, Varchar};
        let path = self.column.path();
        let attribute = path.strip_prefix("this.").unwrap_or(&path);
        let is_plain_name = self.column.field.as_ref().is_none_or(|field| !field.contains(['.', '[']));
        let is_indexed = indexes.iter().flat_map(|index| &index.attributes).any(|it| it == attribute);
        match (self.column.kind, self.comparison) {
            _ if !is_indexed || !is_plain_name || self.values.iter().any(is_ambiguous) => None,
            (TinyInt | SmallInt | Integer | BigInt | Double | Varchar | Boolean, Comparison::Equal) => {
                Some(Condition::In(attribute.into(), self.values.into_iter().map(Some).collect()))
            }
            (TinyInt | SmallInt | Integer | BigInt | Double, comparison) => {
                Some(Condition::Compare(attribute.into(), comparison, self.values.pop()))
            }
            _ => None,
        }
    }
}

/// Whether SQL takes other numbers for this double: the other zero, or integers that round to it.
fn is_ambiguous(value: &Data) -> bool {
    const LARGEST_EXACT: f64 = (1_u64 << 53) as f64;
    matches!(value.plain(), Some(Plain::F64(number)) if !(f64::MIN_POSITIVE..LARGEST_EXACT).contains(&number.abs()))
}

fn serialized(value: &ScalarValue, kind: SqlType) -> Option<Data> {
    let array = Some(value).filter(|value| value.data_type() == arrow_type(kind))?.to_array().ok()?;
    cells_of(&array).ok()?.pop()?
}
