//! Takes a statement from its text to its outcome.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use datafusion::{
    catalog::{
        CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider,
        SchemaProvider,
    },
    execution::{SendableRecordBatchStream, SessionStateBuilder, context::SQLOptions},
    logical_expr::LogicalPlan,
    physical_plan::execute_stream,
    sql::{parser, sqlparser::ast::Statement},
};
use filbert::sql::{Outcome, Signature};
use filbert_protocol::{Cells, Error, ErrorKind, IndexSpec, QueryOp, Request, SqlColumn, SqlStatement, SqlType};
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    cells::{rows_of, scalar_of, sql_type},
    dialect::{self, Command, Definition, Parsed},
    engine::{Context, broke_off},
    error::{Failure, Result, invalid, misfit},
    information::{self, CATALOG, INFORMATION_SCHEMA, SCHEMA},
    scan::{self, MapTable},
    table::Table,
    write,
};

/// Plans the queries of one statement.
pub(crate) struct Planner<'a> {
    pub context: &'a Context,
    words: BTreeSet<String>,
    parameters: &'a Cells,
}

/// A plan whose parameters have no values yet, with the tables that it names.
pub(crate) struct Planned {
    pub plan: LogicalPlan,
    pub tables: BTreeMap<String, Arc<Table>>,
}

pub(crate) async fn execute(context: Context, statement: SqlStatement) -> Result<Outcome> {
    let type_of =
        |cell: &Option<filbert_protocol::Data>| SqlType::of(cell.as_ref().and_then(|it| it.type_id()).unwrap_or(0));
    let types = Vec::from_iter(statement.parameters.iter().map(type_of));
    let Parsed { command, words, parameters } = dialect::parse(&statement.text, &types)?;
    if parameters != types.len() {
        return Err(misfit(format!("Unexpected parameter count: expected {parameters}, got {}", types.len())));
    }
    match (statement.must_give_rows, matches!(command, Command::Query(_))) {
        (Some(true), false) => return Err(invalid("The statement doesn't produce rows")),
        (Some(false), true) => return Err(invalid("The statement doesn't produce update count")),
        _ => {}
    }
    let planner = Planner { context: &context, words, parameters: &statement.parameters };
    Ok(match command {
        Command::Query(query) => {
            let planned = planner.plan(query).await?;
            context.engine.lookups.remember(&statement.text, &planned);
            let batches = planner.run(planned.plan).await?;
            let columns = batches.schema().fields().iter().map(|it| column_of(it)).collect();
            Outcome::Rows(columns, Box::pin(rows_in_background(batches)))
        }
        Command::Insert { statement, replaces } => Outcome::Count(write::insert(&planner, statement, replaces).await?),
        Command::Change(change) => Outcome::Count(write::change(&planner, &change).await?),
        Command::Define(definition) => define(&context, definition).await.map(|()| Outcome::Count(0))?,
    })
}

pub(crate) async fn describe(context: Context, text: String) -> Result<Signature> {
    let Parsed { command, words, parameters } = dialect::parse(&text, &[])?;
    let is_query = matches!(command, Command::Query(_));
    let statement = match command {
        Command::Query(statement) | Command::Insert { statement, .. } => statement,
        Command::Change(change) => change.to_query(None)?,
        Command::Define(_) => return Ok(Signature::default()),
    };
    let Planned { plan, .. } = Planner { context: &context, words, parameters: &Vec::new() }.plan(statement).await?;
    let inferred = plan.get_parameter_types()?;
    let type_of =
        |number| inferred.get(&format!("${number}")).and_then(Option::as_ref).map_or(SqlType::Varchar, sql_type);
    let parameters = Vec::from_iter((1..=parameters).map(type_of));
    // The types of the columns are settled only with those of the parameters.
    let Parsed { command: Command::Query(query), words, .. } = dialect::parse(&text, &parameters)? else {
        return Ok(Signature { columns: None, parameters });
    };
    let Planned { plan, .. } = Planner { context: &context, words, parameters: &Vec::new() }.plan(query).await?;
    let planning = &context.states.planning;
    let plan = planning.analyzer().execute_and_check(plan, planning.config_options(), |_, _| {})?;
    Ok(Signature {
        columns: is_query.then(|| plan.schema().fields().iter().map(|it| column_of(it)).collect()),
        parameters,
    })
}

fn column_of(field: &datafusion::arrow::datatypes::Field) -> SqlColumn {
    SqlColumn::new(field.name(), sql_type(field.data_type()), field.is_nullable())
}

/// The work goes on in this runtime, one batch ahead of whoever reads the stream, and stops when that is dropped.
fn rows_in_background(mut batches: SendableRecordBatchStream) -> impl stream::Stream<Item = Result<Vec<Cells>, Error>> {
    let (sender, receiver) = mpsc::channel(1);
    let task = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(batch) = batches.next().await
            && sender.send(batch.map_err(Failure::from).and_then(|batch| rows_of(&batch))).await.is_ok()
        {}
    }));
    stream::try_unfold((receiver, task), async |(mut receiver, task)| match receiver.recv().await {
        Some(rows) => Ok(Some((rows?, (receiver, task)))),
        // A panic must not pass for the end of the rows.
        None => task.await.map(|()| None).map_err(|_| broke_off()),
    })
}

impl Planner<'_> {
    pub(crate) async fn plan(&self, mut statement: Statement) -> Result<Planned> {
        dialect::name_expressions(&mut statement);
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
        let values = self.parameters.iter().map(|cell| scalar_of(cell.as_ref())).collect::<Result<Vec<_>>>()?;
        let states = &self.context.states;
        // The time is settled here, so that every member has the same.
        let mut planning = states.planning.clone();
        planning.mark_start_execution();
        let plan = planning.optimize(&plan.with_param_values(values)?)?;
        let physical = match scan::distribute(self.context, plan.clone()).await? {
            Some(distributed) => states.running.create_physical_plan(&distributed).await?,
            None => states.running.query_planner().create_physical_plan(&plan, &states.running).await?,
        };
        Ok(execute_stream(physical, states.running.task_ctx())?)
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
        names.iter().filter(|(_, name)| self.context.engine.directory.forget_sample(name)).count() > 0
    }

    async fn plan_with(&self, mut statement: Statement, names: &[(String, String)]) -> Result<Planned> {
        let Context { engine, states, tables: grid } = self.context;
        let [public, information] = [(); 2].map(|()| Arc::new(MemorySchemaProvider::new()));
        let mut tables = BTreeMap::new();
        for (schema, name) in BTreeSet::from_iter(names) {
            if schema == INFORMATION_SCHEMA {
                information.register_table(name.clone(), information::table(self.context, name).await?)?;
            } else if schema == SCHEMA {
                let table = engine.directory.find(grid, name).await?;
                public.register_table(
                    name.clone(),
                    Arc::new(MapTable::new(self.context, table.as_seen_by(&self.words))),
                )?;
                tables.insert(name.clone(), table);
            }
        }
        let is_named = |column: &&crate::table::Column| column.is_hidden && self.words.contains(&column.name);
        dialect::hide_columns(&mut statement, |name| {
            tables.get(name).iter().flat_map(|it| &it.columns).filter(is_named).map(|it| it.name.clone()).collect()
        });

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

async fn define(Context { engine, tables, .. }: &Context, definition: Definition) -> Result<()> {
    match definition {
        Definition::CreateMapping { declaration, replaces, unless_it_exists } => {
            let name = declaration.name.clone();
            tables.may_write(&declaration.map)?;
            if tables.mapping(&name).is_some() && !replaces {
                let exists = invalid(format!("Mapping or view already exists: {name}"));
                return if unless_it_exists { Ok(()) } else { Err(exists) };
            }
            let sampled =
                if declaration.needs_sample() { crate::table::sample(tables, &declaration.map).await? } else { None };
            let table = declaration.into_table(sampled.as_ref())?;
            Ok(tables.set_mapping(&name, Some(table.to_data()?)).await?)
        }
        Definition::DropMapping { name, if_it_exists } if tables.mapping(&name).is_none() => {
            if if_it_exists {
                Ok(())
            } else {
                Err(invalid(format!("Mapping does not exist: {name}")))
            }
        }
        Definition::DropMapping { name, .. } => Ok(tables.set_mapping(&name, None).await?),
        // As in Hazelcast, a name that is no column's is an attribute, and the map need not have entries yet.
        Definition::CreateIndex { table: name, columns, kind } => {
            let table = match engine.directory.find(tables, &name).await {
                Err(Failure(error)) if error.sql_failure().is_some() => None,
                table => Some(table?),
            };
            let path =
                |name: String| table.as_ref().and_then(|it| it.column(&name)).map_or(name.clone(), |it| it.path());
            let index = IndexSpec { attributes: columns.into_iter().map(path).collect(), kind };
            let map = table.as_ref().map_or(name, |table| table.map.clone());
            Ok(tables.call(Request::Query(map, QueryOp::AddIndex { index })).await.map(drop)?)
        }
    }
}
