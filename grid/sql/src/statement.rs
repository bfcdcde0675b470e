//! Takes a statement from its text to its outcome.

use std::sync::Arc;

use datafusion::execution::SendableRecordBatchStream;
use filbert::sql::{Outcome, Signature, Tables};
use filbert_protocol::{Cells, Data, Error, IndexSpec, Name, QueryOp, Request, SqlColumn, SqlStatement, SqlType};
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    cells::{rows_of, sql_type},
    context::Context,
    dialect::{self, Command, Definition, Parsed},
    error::{Failure, Result, broke_off, invalid, misfit},
    lookup::Lookups,
    planner::{Planned, Planner},
    table::Table,
    write,
};

pub(crate) async fn execute(context: Context, lookups: Arc<Lookups>, statement: SqlStatement) -> Result<Outcome> {
    let type_of = |cell: &Option<Data>| SqlType::of(cell.as_ref().and_then(|it| it.type_id()).unwrap_or(0));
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
            let planned = planner.plan(*query).await?;
            lookups.remember(&statement.text, &planned);
            let batches = planner.run(planned.plan).await?;
            let columns = batches.schema().fields().iter().map(|it| column_of(it)).collect();
            Outcome::Rows(columns, Box::pin(rows_in_background(batches)))
        }
        Command::Insert(insertion) => Outcome::Count(write::insert(&planner, *insertion).await?),
        Command::Change(change) => Outcome::Count(write::change(&planner, &change).await?),
        Command::Define(definition) => define(&context, definition).await.map(|()| Outcome::Count(0))?,
    })
}

pub(crate) async fn describe(context: Context, text: String) -> Result<Signature> {
    let Parsed { command, words, parameters } = dialect::parse(&text, &[])?;
    let is_query = matches!(command, Command::Query(_));
    let statement = match command {
        Command::Query(statement) => *statement,
        Command::Insert(insertion) => insertion.whole,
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
    let Planned { plan, .. } = Planner { context: &context, words, parameters: &Vec::new() }.plan(*query).await?;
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

async fn define(Context { directory, tables, .. }: &Context, definition: Definition) -> Result<()> {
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
            set_mapping(tables, &name, Some(table.to_data()?)).await
        }
        Definition::DropMapping { name, if_it_exists } if tables.mapping(&name).is_none() => {
            if if_it_exists {
                Ok(())
            } else {
                Err(invalid(format!("Mapping does not exist: {name}")))
            }
        }
        Definition::DropMapping { name, .. } => set_mapping(tables, &name, None).await,
        // As in Hazelcast, a name that is no column's is an attribute, and the map need not have entries yet.
        Definition::CreateIndex { table: name, columns, kind } => {
            let table = match directory.find(tables, &name).await {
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

/// Whoever takes a mapping off a map must be allowed to write that map, or could divert the rows that are meant for it.
async fn set_mapping(tables: &Tables, name: &Name, new: Option<Data>) -> Result<()> {
    if let Some(Ok(old)) = tables.mapping(name).as_ref().map(Table::from_data) {
        tables.may_write(&old.map)?;
    }
    Ok(tables.set_mapping(name, new).await?)
}
