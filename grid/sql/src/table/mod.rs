//! What a table is: a map, with the place of each column in its keys and values.
//!
//! A table is either declared ([`mapping`]) or read off some of the map's entries ([`inference`]). [`reading`] fills its columns.

mod inference;
mod mapping;
mod reading;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use datafusion::arrow::{
    array::{RecordBatch, RecordBatchOptions},
    datatypes::{self, Field, SchemaRef},
};
use filbert::sql::Tables;
use filbert_protocol::{Data, Error, Name, Plain, Schema, SqlFailure, SqlType};
use filbert_query::Schemas;
pub(crate) use inference::{compact_schema_id, infer as sample, names_with_data};
pub(crate) use mapping::{Declaration, DeclaredColumn};
use parking_lot::Mutex;
use reading::ColumnBuilder;
pub(crate) use reading::scalar_of;
use serde::{Deserialize, Serialize};

use crate::{
    cells::arrow_type,
    error::{Result, invalid},
};

/// Every table is in this schema of this catalog, as in Hazelcast.
pub(crate) const CATALOG: &str = "hazelcast";
pub(crate) const SCHEMA: &str = "public";

pub(crate) const KEY: &str = "__key";
pub(crate) const THIS: &str = "this";
/// Two hidden columns with an entry exactly as it is stored, which an update needs.
pub(crate) const STORED_KEY: &str = "__stored_key";
pub(crate) const STORED_VALUE: &str = "__stored_value";

/// How long a table's columns are taken from the same sample.
const SAMPLE_LASTS: Duration = Duration::from_secs(2);
const MAX_CACHED: usize = 1024;

/// A mapping is stored as this, in JSON. So a field may be added only with a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Table {
    pub name: Name,
    pub map: Name,
    pub key: Format,
    pub value: Format,
    pub columns: Vec<Column>,
    pub options: BTreeMap<String, String>,
}

/// How a key or a value is made from its columns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Format {
    /// It is one value of this type.
    Plain(SqlType),
    /// It is a JSON object, with a member for each column.
    JsonObject,
    Compact(Schema),
    /// It can only be read: a Portable or Java object, or a mixture of types.
    Foreign,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Column {
    pub name: String,
    pub kind: SqlType,
    pub of_key: bool,
    /// `None` for the whole key or value.
    pub field: Option<String>,
    /// It is not among the columns of `*`.
    pub is_hidden: bool,
    /// It is all of a plain key, so that an entry is looked up by its value. A key of any other type would be missed.
    pub names_entry: bool,
}

impl Column {
    pub(crate) fn whole(name: &str, of_key: bool, kind: SqlType) -> Self {
        Self { name: name.into(), kind, of_key, field: None, is_hidden: false, names_entry: false }
    }

    /// Its attribute, as a predicate or an index names it.
    pub(crate) fn path(&self) -> String {
        let whole = if self.of_key { KEY } else { THIS };
        self.field.as_ref().map_or(whole.into(), |field| format!("{whole}.{field}"))
    }
}

impl Table {
    /// Adds the hidden columns that every table has. `kinds` are those of a whole key and a whole value.
    fn with_hidden_columns(mut self, [key, value]: [SqlType; 2]) -> Self {
        let object = SqlType::Object;
        let hidden =
            [(KEY, true, key), (THIS, false, value), (STORED_KEY, true, object), (STORED_VALUE, false, object)];
        for (name, of_key, kind) in hidden {
            if self.column(name).is_none() {
                self.columns.push(Column { is_hidden: true, ..Column::whole(name, of_key, kind) });
            }
        }
        for column in &mut self.columns {
            column.names_entry = column.of_key && column.field.is_none() && self.key == Format::Plain(column.kind);
        }
        self
    }

    /// DataFusion has no hidden columns, so it is shown only those that the statement names.
    pub(crate) fn as_seen_by(&self, words: &BTreeSet<String>) -> Self {
        let columns = self.columns.iter().filter(|it| !it.is_hidden || words.contains(&it.name)).cloned().collect();
        Self { columns, ..self.clone() }
    }

    pub(crate) fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The type of a column that is all of a key, and from whose value that key can be made.
    pub(crate) fn key_type_of(&self, column: &Column) -> Option<SqlType> {
        use SqlType::{BigInt, Boolean, Date, Integer, SmallInt, TinyInt, Varchar};
        // Equal values of the other types can have different bytes.
        let is_exact = matches!(column.kind, Varchar | Boolean | TinyInt | SmallInt | Integer | BigInt | Date);
        (is_exact && column.names_entry || column.name == STORED_KEY).then_some(column.kind)
    }

    pub(crate) fn to_data(&self) -> Result<Data> {
        Ok(Plain::Json(&serde_json::to_string(self).map_err(|error| invalid(error.to_string()))?).into())
    }

    pub(crate) fn from_data(data: &Data) -> Result<Self> {
        let table = data.to_sql_text().and_then(|json| serde_json::from_str(&json).ok());
        table.ok_or_else(|| invalid("a stored mapping cannot be read; replace it or drop it"))
    }
}

pub(crate) fn schema_of(columns: &[Column]) -> SchemaRef {
    let field = |column: &Column| Field::new(&column.name, arrow_type(column.kind), true);
    Arc::new(datatypes::Schema::new(Vec::from_iter(columns.iter().map(field))))
}

pub(crate) fn batch_of(columns: &[Column], entries: &[(Data, Data)], schemas: &Schemas) -> Result<RecordBatch> {
    let mut builders = Vec::from_iter(columns.iter().map(ColumnBuilder::new));
    for (key, value) in entries {
        builders.iter_mut().try_for_each(|builder| builder.push(key, value, schemas))?;
    }
    let arrays = builders.iter_mut().map(ColumnBuilder::finish).collect::<Result<_>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(entries.len()));
    Ok(RecordBatch::try_new_with_options(schema_of(columns), arrays, &options)?)
}

/// Finds tables by their names, and remembers them.
#[derive(Default)]
pub(crate) struct Directory(Mutex<BTreeMap<Name, (Source, Arc<Table>)>>);

enum Source {
    Mapping(Data),
    Sample(Instant),
}

impl Directory {
    /// A mapping, or else a map or catalog that has entries.
    ///
    /// # Errors
    /// There is no such table, or the user may not read it.
    pub(crate) async fn find(&self, tables: &Tables, name: &str) -> Result<Arc<Table>> {
        let mapping = tables.mapping(name);
        let is_current = |source: &Source| match source {
            Source::Mapping(known) => mapping.as_ref() == Some(known),
            Source::Sample(taken) => mapping.is_none() && taken.elapsed() < SAMPLE_LASTS,
        };
        let known = self.0.lock().get(name).filter(|(source, _)| is_current(source)).map(|(_, table)| table.clone());
        let table = match (known, mapping) {
            (Some(table), _) => table,
            (None, Some(mapping)) => self.remember(Table::from_data(&mapping)?, Source::Mapping(mapping)),
            (None, None) => {
                let table = inference::infer(tables, name).await?.ok_or_else(|| not_found(name))?;
                self.remember(table, Source::Sample(Instant::now()))
            }
        };
        tables.may_read(&table.map)?;
        Ok(table)
    }

    /// Says whether it had a sample of this table, which the next statement now takes anew.
    pub(crate) fn forget_sample(&self, name: &str) -> bool {
        let known = &mut *self.0.lock();
        matches!(known.get(name), Some((Source::Sample(_), _))) && known.remove(name).is_some()
    }

    /// A table that has not changed stays the same object, by which its look-ups know that they are current.
    fn remember(&self, table: Table, source: Source) -> Arc<Table> {
        let known = &mut *self.0.lock();
        let table =
            known.remove(&table.name).map(|(_, old)| old).filter(|old| **old == table).unwrap_or_else(|| table.into());
        if known.len() >= MAX_CACHED {
            known.clear();
        }
        known.insert(table.name.clone(), (source, table.clone()));
        table
    }
}

fn not_found(name: &str) -> Error {
    let message =
        format!("Object '{name}' not found: no map or catalog of that name has entries, and there is no mapping");
    Error::sql(SqlFailure::NotFound, message)
}
