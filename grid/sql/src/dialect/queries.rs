//! Changes to a statement's tree: names for its columns, and updates as queries.

use std::{collections::BTreeSet, ops::ControlFlow};

use datafusion::sql::sqlparser::{
    ast::{
        AssignmentTarget, BinaryOperator, CastKind, DataType, Delete, Expr, FromTable, Ident, Insert, ObjectName,
        Select, SelectItem, SetExpr, Statement, TableFactor, TableObject, TableWithJoins, Update, Value,
        visit_expressions_mut,
    },
    dialect::GenericDialect,
    parser::Parser,
};
use filbert_protocol::Data;

use crate::{
    error::{Result, invalid, unsupported},
    table::{STORED_KEY, STORED_VALUE},
};

/// An `INSERT` or a `SINK INTO`.
pub(crate) struct Insertion {
    pub table: String,
    /// If there are none, the rows are for the columns of `*`.
    pub columns: Vec<String>,
    /// The query for the rows.
    pub source: Statement,
    /// It was written as `SINK INTO`.
    pub replaces: bool,
    /// As it was written, from which the types of its parameters can be inferred.
    pub whole: Statement,
}

impl Insertion {
    pub(super) fn of(insert: Insert, replaces: bool) -> Result<Self> {
        let Insert {
            table: TableObject::TableName(table),
            columns,
            source: Some(source),
            or: None,
            on: None,
            returning: None,
            partitioned: None,
            ignore: false,
            overwrite: false,
            replace_into: false,
            ..
        } = &insert
        else {
            return Err(unsupported("this form of INSERT; SINK INTO replaces entries"));
        };
        let (table, columns) = (name_of(table)?, columns.iter().map(name_of).collect::<Result<_>>()?);
        Ok(Self {
            table,
            columns,
            source: Statement::Query(source.clone()),
            replaces,
            whole: Statement::Insert(insert),
        })
    }
}

/// An `UPDATE` or a `DELETE`.
pub(crate) struct Change {
    pub table: String,
    /// The columns that are set. A delete has none.
    pub columns: Vec<String>,
    values: Vec<Expr>,
    from: TableWithJoins,
    condition: Option<Expr>,
}

impl Change {
    pub(super) fn of(statement: Statement, words: &mut BTreeSet<String>) -> Result<Self> {
        words.extend([STORED_KEY, STORED_VALUE].map(String::from));
        let (from, assignments, condition) = match statement {
            Statement::Update(Update {
                table,
                assignments,
                selection,
                from: None,
                returning: None,
                limit: None,
                ..
            }) => (table, assignments, selection),
            Statement::Delete(Delete {
                from: FromTable::WithFromKeyword(mut from),
                selection,
                using: None,
                returning: None,
                limit: None,
                ..
            }) if from.len() == 1 => (from.remove(0), Vec::new(), selection),
            _ => return Err(unsupported("UPDATE or DELETE with FROM, USING, RETURNING or LIMIT")),
        };
        let table =
            named(&from.relation).filter(|_| from.joins.is_empty()).ok_or_else(|| unsupported("changes to a join"))?.0;
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        for assignment in assignments {
            let AssignmentTarget::ColumnName(name) = &assignment.target else {
                return Err(unsupported("SET of a tuple"));
            };
            columns.push(name_of(name)?);
            values.push(assignment.value);
        }
        Ok(Self { table, columns, values, from, condition })
    }

    /// The query for each entry that is to change, with its new values. It looks at these keys, or else at all.
    pub(crate) fn to_query(&self, keys: Option<&[Data]>) -> Result<Statement> {
        let mut query = Parser::new(&GenericDialect)
            .try_with_sql(&format!("SELECT {STORED_KEY}, {STORED_VALUE}"))?
            .parse_query()?;
        let SetExpr::Select(select) = &mut *query.body else { return Err(unsupported("this change")) };
        let value =
            |(at, expr): (usize, &Expr)| SelectItem::ExprWithAlias { expr: expr.clone(), alias: expression_name(at) };
        select.projection.extend(self.values.iter().enumerate().map(value));
        select.from = vec![self.from.clone()];
        let hex = |key: &Data| {
            Expr::value(Value::HexStringLiteral(key.as_bytes().iter().map(|it| format!("{it:02x}")).collect()))
        };
        let among = keys.map(|keys| Expr::InList {
            expr: Box::new(Expr::Identifier(STORED_KEY.into())),
            list: keys.iter().map(hex).collect(),
            negated: false,
        });
        let both =
            |left, right| Expr::BinaryOp { left: Box::new(left), op: BinaryOperator::And, right: Box::new(right) };
        select.selection = among.into_iter().chain(self.condition.clone()).reduce(both);
        Ok(Statement::Query(query))
    }
}

/// Gives each column of the result that has no name the one that Hazelcast would.
pub(crate) fn name_expressions(statement: &mut Statement) {
    let Statement::Query(query) = statement else { return };
    for select in selects(&mut query.body) {
        for (at, item) in select.projection.iter_mut().enumerate() {
            if let SelectItem::UnnamedExpr(expr) = item
                && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
            {
                *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: expression_name(at) };
            }
        }
    }
}

/// DataFusion gives `string_agg` the type that stands for JSON here.
pub(crate) fn cast_to_text(statement: &mut Statement) {
    let _ = visit_expressions_mut(statement, |expr| {
        if matches!(expr, Expr::Function(it) if name_of(&it.name).is_ok_and(|name| name.eq_ignore_ascii_case("string_agg")))
        {
            let data_type = DataType::Varchar(None);
            *expr = Expr::Cast { kind: CastKind::Cast, expr: Box::new(expr.clone()), data_type, format: None };
        }
        ControlFlow::<()>::Continue(())
    });
}

/// The selects that make up a query's own result.
pub(super) fn selects(body: &mut SetExpr) -> Vec<&mut Select> {
    match body {
        SetExpr::Select(select) => vec![select],
        SetExpr::SetOperation { left, right, .. } => selects(left).into_iter().chain(selects(right)).collect(),
        _ => Vec::new(),
    }
}

/// A table's name, and the name by which the statement knows it.
pub(super) fn named(factor: &TableFactor) -> Option<(String, Ident)> {
    let TableFactor::Table { name, alias, .. } = factor else { return None };
    let name = last_part(name)?;
    Some((name.value.clone(), alias.as_ref().map_or(name, |alias| &alias.name).clone()))
}

pub(super) fn name_of(name: &ObjectName) -> Result<String> {
    Ok(last_part(name).ok_or_else(|| invalid(format!("`{name}` is no name")))?.value.clone())
}

pub(super) fn last_part(name: &ObjectName) -> Option<&Ident> {
    name.0.last()?.as_ident()
}

pub(super) fn expression_name(at: usize) -> Ident {
    Ident::with_quote('"', format!("EXPR${at}"))
}
