//! The tables of `information_schema`, with Hazelcast's columns. Each has only what its reader may see.

use std::{collections::BTreeSet, sync::Arc};

use datafusion::{
    arrow::{
        array::{ArrayRef, RecordBatch, StringArray},
        compute::cast,
        datatypes::DataType,
    },
    catalog::TableProvider,
    datasource::MemTable,
};
use filbert_protocol::{Error, SqlFailure};

use crate::{
    context::Context,
    error::Result,
    table::{CATALOG, SCHEMA, Table, names_with_data},
};

pub(crate) const INFORMATION_SCHEMA: &str = "information_schema";

/// Each map without a mapping costs a sample, so only so many are listed.
const MAX_SAMPLED: usize = 256;
const NUMBER: &str = "ordinal_position";

type Row = Vec<Option<String>>;

pub(crate) async fn table(context: &Context, name: &str) -> Result<Arc<dyn TableProvider>> {
    let (headings, rows_of): (&str, fn(&Table) -> Vec<Row>) = match name {
        "mappings" => ("mapping_external_name mapping_type mapping_options", |table| {
            let options = serde_json::to_string(&table.options).unwrap_or_default();
            vec![texts([&format!("\"{}\"", table.map), "IMap", &options])]
        }),
        "tables" => (
            "table_type self_referencing_column_name reference_generation user_defined_type_catalog \
             user_defined_type_schema user_defined_type_name is_insertable_into is_typed commit_action",
            |_| vec![[texts(["BASE TABLE"]), vec![None; 5], texts(["YES", "NO"]), vec![None]].concat()],
        ),
        "columns" => ("column_name column_external_name ordinal_position is_nullable data_type", |table| {
            let columns = table.columns.iter().filter(|column| !column.is_hidden).zip(1..);
            columns.map(|(it, at)| texts([&it.name, &it.path(), &format!("{at}"), "true", it.kind.name()])).collect()
        }),
        "views" => ("view_definition check_option is_updatable insertable_into", |_| Vec::new()),
        _ => {
            return Err(
                Error::sql(SqlFailure::NotFound, format!("Object '{name}' not found in {INFORMATION_SCHEMA}")).into()
            );
        }
    };
    let tables = visible_tables(context, matches!(name, "tables" | "columns")).await?;
    let named = |table: &Arc<Table>| {
        let names = texts([CATALOG, SCHEMA, &table.name]);
        rows_of(table).into_iter().map(move |row| [names.clone(), row].concat())
    };
    let rows = Vec::from_iter(tables.iter().flat_map(named));
    let headings = ["table_catalog", "table_schema", "table_name"].into_iter().chain(headings.split_whitespace());
    let column = |(at, heading): (usize, &'static str)| {
        let texts: ArrayRef = Arc::new(StringArray::from_iter(rows.iter().map(|row: &Row| row[at].clone())));
        Ok((heading, if heading == NUMBER { cast(&texts, &DataType::Int32)? } else { texts }, true))
    };
    let batch =
        RecordBatch::try_from_iter_with_nullable(headings.enumerate().map(column).collect::<Result<Vec<_>>>()?)?;
    Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))
}

async fn visible_tables(Context { directory, tables, .. }: &Context, with_unmapped: bool) -> Result<Vec<Arc<Table>>> {
    let mut names = BTreeSet::from_iter(tables.mappings().into_keys());
    if with_unmapped {
        names.extend(names_with_data(tables).await?.into_iter().take(MAX_SAMPLED));
    }
    let mut visible = Vec::new();
    for name in names {
        match directory.find(tables, &name).await.map_err(Error::from) {
            Err(error) if error.sql_failure().is_some() || error.kind() == filbert::ErrorKind::Forbidden => {}
            table => visible.push(table?),
        }
    }
    Ok(visible)
}

fn texts<const N: usize>(texts: [&str; N]) -> Row {
    texts.map(|text| Some(text.into())).into()
}
