//! Leaves out of `*` the columns that a table has only because the statement names them, such as `this`, and the second
//! copy of a column that `USING` names.

use std::{collections::BTreeSet, ops::ControlFlow};

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Ident, JoinConstraint, JoinOperator, ObjectName, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, Statement, TableAlias, TableFactor, TableWithJoins, VisitMut, VisitorMut,
    WildcardAdditionalOptions,
};

use super::queries::{expression_name, last_part, name_of, named, selects};
use crate::error::{Failure, Result, unsupported};

/// Keeps out of each `*` the columns that `hidden_in` gives for a table's name.
pub(crate) fn hide_columns(statement: &mut Statement, hidden_in: impl Fn(&str) -> Vec<String>) -> Result<()> {
    struct Hider<F>(F);

    impl<F: Fn(&str) -> Vec<String>> VisitorMut for Hider<F> {
        type Break = Failure;

        fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Failure> {
            let hidden = selects(&mut query.body).into_iter().try_for_each(|select| hide_in(select, &self.0));
            hidden.map_or_else(ControlFlow::Break, ControlFlow::Continue)
        }
    }
    statement.visit(&mut Hider(hidden_in)).break_value().map_or(Ok(()), Err)
}

/// One source of a select's rows.
struct Source {
    alias: Ident,
    hidden: Vec<String>,
    /// The columns that `USING` has it share with an earlier source.
    shared: Vec<String>,
}

/// A select's sources, in order.
#[derive(Default)]
struct Sources {
    named: Vec<Source>,
    /// Whether some cannot be named, so that `*` cannot be written out.
    has_others: bool,
    has_using: bool,
}

impl Sources {
    fn add_all(&mut self, from: &mut TableWithJoins, hidden_in: &impl Fn(&str) -> Vec<String>) -> Result<()> {
        self.add(&mut from.relation, Vec::new(), hidden_in)?;
        from.joins
            .iter_mut()
            .try_for_each(|join| self.add(&mut join.relation, shared_by(&join.join_operator)?, hidden_in))
    }

    fn add(
        &mut self,
        factor: &mut TableFactor,
        shared: Vec<String>,
        hidden_in: &impl Fn(&str) -> Vec<String>,
    ) -> Result<()> {
        self.has_using |= !shared.is_empty();
        match (named(factor), factor) {
            (Some((table, alias)), _) => self.named.push(Source { alias, hidden: hidden_in(&table), shared }),
            (None, TableFactor::Derived { alias, .. }) => {
                let name = expression_name(self.named.len());
                let alias = alias.get_or_insert(TableAlias { explicit: true, name, columns: Vec::new(), at: None });
                self.named.push(Source { alias: alias.name.clone(), hidden: Vec::new(), shared });
            }
            (None, TableFactor::NestedJoin { table_with_joins, alias }) => {
                self.has_others |= alias.is_some() || !shared.is_empty();
                self.add_all(table_with_joins, hidden_in)?;
            }
            (None, _) => self.has_others = true,
        }
        Ok(())
    }
}

/// DataFusion takes a shared column from one side, which is wrong where that side may be missing.
fn shared_by(join: &JoinOperator) -> Result<Vec<String>> {
    use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
    match join {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) if let JoinConstraint::Using(names) = on => {
            names.iter().map(name_of).collect()
        }
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on)
            if matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural) =>
        {
            Err(unsupported("NATURAL JOIN, or USING in a right or full join; join with ON"))
        }
        _ => Ok(Vec::new()),
    }
}

impl Source {
    fn wildcard(&self, shared: &[String], options: &WildcardAdditionalOptions) -> SelectItem {
        let names = BTreeSet::from_iter(self.hidden.iter().chain(shared));
        let names = Vec::from_iter(names.into_iter().map(|name| ObjectName::from(vec![Ident::with_quote('"', name)])));
        let mut options = options.clone();
        options.opt_exclude = options.opt_exclude.or((!names.is_empty()).then_some(ExcludeSelectItem::Multiple(names)));
        SelectItem::QualifiedWildcard(
            SelectItemQualifiedWildcardKind::ObjectName(vec![self.alias.clone()].into()),
            options,
        )
    }
}

fn hide_in(select: &mut Select, hidden_in: impl Fn(&str) -> Vec<String>) -> Result<()> {
    let mut sources = Sources::default();
    select.from.iter_mut().try_for_each(|from| sources.add_all(from, &hidden_in))?;
    if !sources.has_using && sources.named.iter().all(|source| source.hidden.is_empty()) {
        return Ok(());
    }
    for item in std::mem::take(&mut select.projection) {
        match &item {
            SelectItem::Wildcard(_) if sources.has_others => {
                return Err(unsupported("`*` for this join; name the columns"));
            }
            SelectItem::Wildcard(options) => {
                select.projection.extend(sources.named.iter().map(|source| source.wildcard(&source.shared, options)));
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                let source = sources
                    .named
                    .iter()
                    .find(|source| last_part(name).is_some_and(|it| it.value == source.alias.value));
                select.projection.push(source.map_or(item.clone(), |source| source.wildcard(&[], options)));
            }
            _ => select.projection.push(item),
        }
    }
    Ok(())
}
