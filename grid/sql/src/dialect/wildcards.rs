//! Leaves out of `*` the columns that a table has only because the statement names them, such as `this`.

use std::{collections::BTreeSet, ops::ControlFlow};

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Ident, JoinConstraint, JoinOperator, ObjectName, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, Statement, TableAlias, TableFactor, VisitMut, VisitorMut,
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
    /// The columns that `USING` has it share with an earlier source. `None` if `*` cannot take them from that one.
    shared: Option<Vec<String>>,
}

impl Source {
    fn of(
        factor: &mut TableFactor,
        join: Option<&JoinOperator>,
        at: usize,
        hidden_in: impl Fn(&str) -> Vec<String>,
    ) -> Option<Self> {
        use JoinOperator::{CrossJoin, FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
        let (alias, hidden) = match (named(factor), factor) {
            (Some((table, alias)), _) => (alias, hidden_in(&table)),
            (None, TableFactor::Derived { alias, .. }) => {
                let new = || TableAlias { explicit: true, name: expression_name(at), columns: Vec::new(), at: None };
                (alias.get_or_insert_with(new).name.clone(), Vec::new())
            }
            (None, _) => return None,
        };
        let shared = match join {
            Some(
                Join(JoinConstraint::Using(names))
                | Inner(JoinConstraint::Using(names))
                | Left(JoinConstraint::Using(names))
                | LeftOuter(JoinConstraint::Using(names)),
            ) => names.iter().map(|it| name_of(it).ok()).collect(),
            Some(
                Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on)
                | CrossJoin(on),
            ) => matches!(on, JoinConstraint::On(_) | JoinConstraint::None).then(Vec::new),
            Some(_) => None,
            None => Some(Vec::new()),
        };
        Some(Self { alias, hidden, shared })
    }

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
    let factors = select.from.iter_mut().flat_map(|it| {
        [(&mut it.relation, None)]
            .into_iter()
            .chain(it.joins.iter_mut().map(|it| (&mut it.relation, Some(&it.join_operator))))
    });
    let sources =
        Vec::from_iter(factors.enumerate().map(|(at, (factor, join))| Source::of(factor, join, at, &hidden_in)));
    if sources.iter().flatten().all(|source| source.hidden.is_empty()) {
        return Ok(());
    }
    for item in std::mem::take(&mut select.projection) {
        match &item {
            SelectItem::Wildcard(options) => {
                let expand = |source: &Option<Source>| {
                    source.as_ref().and_then(|it| Some(it.wildcard(it.shared.as_ref()?, options)))
                };
                let items = sources.iter().map(expand).collect::<Option<Vec<_>>>();
                select.projection.extend(
                    items.ok_or_else(|| unsupported("`*` for this join beside `this` or `__key`; name the columns"))?,
                );
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), options) => {
                let source = sources
                    .iter()
                    .flatten()
                    .find(|source| last_part(name).is_some_and(|it| it.value == source.alias.value));
                select.projection.push(source.map_or(item.clone(), |source| source.wildcard(&[], options)));
            }
            _ => select.projection.push(item),
        }
    }
    Ok(())
}
