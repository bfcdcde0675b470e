//! Gives DataFusion the tables that a query names, and starts its plan.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use datafusion::{
    catalog::{
        CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider,
        SchemaProvider,
    },
    common::tree_node::{TreeNode, TreeNodeRecursion},
    error::DataFusionError,
    execution::{SendableRecordBatchStream, SessionStateBuilder, context::SQLOptions},
    logical_expr::{Expr, LogicalPlan, expr::Placeholder},
    sql::{parser, sqlparser::ast::Statement},
};
use filbert_protocol::{Cells, ErrorKind};

use crate::{
    context::Context,
    dialect,
    error::{Failure, Result},
    information::{self, INFORMATION_SCHEMA},
    metering,
    scan::{self, MapTable},
    table::{CATALOG, Column, SCHEMA, Table, scalar_of},
};

/// Plans the queries of one statement.
pub(crate) struct Planner<'a> {
    pub context: &'a Context,
    pub words: BTreeSet<String>,
    pub parameters: &'a Cells,
}

/// A plan whose parameters have no values yet, with the tables that it names.
pub(crate) struct Planned {
    pub plan: LogicalPlan,
    pub tables: BTreeMap<String, Arc<Table>>,
}

impl Planner<'_> {
    pub(crate) async fn plan(&self, mut statement: Statement) -> Result<Planned> {
        dialect::name_expressions(&mut statement);
        dialect::cast_to_text(&mut statement);
        let names = self.table_names(&statement)?;
        match self.plan_with(statement.clone(), &names).await {
            // A column may have come into use since its table was sampled.
            Err(Failure(error)) if error.kind() == ErrorKind::Invalid && self.forget_samples(&names) => {
                self.plan_with(statement, &names).await
            }
            planned => planned,
        }
    }

    /// Gives the parameters their values, and starts the plan.
    pub(crate) async fn run(&self, plan: LogicalPlan) -> Result<SendableRecordBatchStream> {
        self.check_copies_of_parameters(&plan)?;
        let values = self.parameters.iter().map(|cell| scalar_of(cell.as_ref())).collect::<Result<Vec<_>>>()?;
        let states = &self.context.states;
        // The time is settled here, so that every member has the same.
        let mut planning = states.planning.clone();
        planning.mark_start_execution();
        let plan = planning.optimize(&plan.with_param_values(values)?)?;
        let plan = match scan::distribute(self.context, plan.clone()).await? {
            Some(distributed) => states.running.optimize(&distributed)?,
            None => plan,
        };
        Ok(metering::start(&states.running, plan).await?)
    }

    /// A numbered parameter is copied to each place that names it.
    fn check_copies_of_parameters(&self, plan: &LogicalPlan) -> Result<()> {
        let size_of = |expr: &Expr| {
            let Expr::Placeholder(Placeholder { id, .. }) = expr else { return None };
            Some(self.parameters.get(id.get(1..)?.parse::<usize>().ok()?.checked_sub(1)?)?.as_ref()?.size())
        };
        let mut bytes = 0;
        let mut add = |expr: &Expr| {
            bytes += size_of(expr).unwrap_or(0);
            Ok(TreeNodeRecursion::Continue)
        };
        plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut add)))?;
        if bytes > self.context.tables.memory_limit() {
            return Err(DataFusionError::ResourcesExhausted(String::new()).into());
        }
        Ok(())
    }

    /// Each with its schema.
    fn table_names(&self, statement: &Statement) -> Result<Vec<(String, String)>> {
        let statement = parser::Statement::Statement(Box::new(statement.clone()));
        let references = self.context.states.planning.resolve_table_references(&statement)?;
        let is_function = |name: &str| self.context.states.planning.table_functions().contains_key(name);
        let tables = references.into_iter().filter(|it| !is_function(it.table()));
        Ok(tables.map(|it| (it.schema().unwrap_or(SCHEMA).into(), it.table().into())).collect())
    }

    fn forget_samples(&self, names: &[(String, String)]) -> bool {
        names.iter().filter(|(_, name)| self.context.directory.forget_sample(name)).count() > 0
    }

    async fn plan_with(&self, mut statement: Statement, names: &[(String, String)]) -> Result<Planned> {
        let Context { directory, states, tables: grid } = self.context;
        let [public, information] = [(); 2].map(|()| Arc::new(MemorySchemaProvider::new()));
        let mut tables = BTreeMap::new();
        for (schema, name) in BTreeSet::from_iter(names) {
            if schema == INFORMATION_SCHEMA {
                information.register_table(name.clone(), information::table(self.context, name).await?)?;
            } else if schema == SCHEMA {
                let table = directory.find(grid, name).await?;
                public.register_table(
                    name.clone(),
                    Arc::new(MapTable::new(self.context, table.as_seen_by(&self.words))),
                )?;
                tables.insert(name.clone(), table);
            }
        }
        let is_named = |column: &&Column| column.is_hidden && self.words.contains(&column.name);
        dialect::hide_columns(&mut statement, |name| {
            tables.get(name).iter().flat_map(|it| &it.columns).filter(is_named).map(|it| it.name.clone()).collect()
        })?;

        let (catalog, catalogs) = (MemoryCatalogProvider::new(), MemoryCatalogProviderList::new());
        catalog.register_schema(SCHEMA, public)?;
        catalog.register_schema(INFORMATION_SCHEMA, information)?;
        catalogs.register_catalog(CATALOG.into(), Arc::new(catalog));
        let state = SessionStateBuilder::new_from_existing(states.planning.clone())
            .with_catalog_list(Arc::new(catalogs))
            .build();
        let plan = state.statement_to_plan(parser::Statement::Statement(Box::new(statement))).await?;
        // `SELECT INTO` is a definition.
        SQLOptions::new().with_allow_ddl(false).with_allow_statements(false).verify_plan(&plan)?;
        Ok(Planned { plan, tables })
    }
}
