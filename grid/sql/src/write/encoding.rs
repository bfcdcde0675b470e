//! Makes keys and values of a row's cells. An update keeps every field that it does not set.

use filbert::sql::Tables;
use filbert_protocol::{Data, Plain, Request, SchemaOp, type_id};
use filbert_query::{Schemas, json_members, write_compact};
use serde_json::{Value, value::RawValue};

use crate::{
    error::{Result, misfit, unsupported},
    table::{Column, Format, Table, compact_schema_id},
};

pub(super) struct Encoder<'a> {
    pub table: &'a Table,
    /// Those of a row's cells.
    pub columns: &'a [&'a Column],
    pub schemas: Schemas,
}

/// Clients can read a Compact value only if the cluster has its schema.
pub(super) async fn store_schemas(tables: &Tables, table: &Table) -> Result<()> {
    for format in [&table.key, &table.value] {
        if let Format::Compact(schema) = format
            && tables.schemas().get(schema.id()).is_none()
        {
            tables.call(Request::Schema(SchemaOp::Store { schema: schema.clone() })).await?;
        }
    }
    Ok(())
}

impl Encoder<'_> {
    pub(super) fn key(&self, row: &[Option<Data>]) -> Result<Data> {
        self.encode(true, row, None)
    }

    pub(super) fn value(&self, row: &[Option<Data>], old: Option<&Data>) -> Result<Data> {
        self.encode(false, row, old)
    }

    fn encode(&self, of_key: bool, row: &[Option<Data>], old: Option<&Data>) -> Result<Data> {
        let (side, format) = if of_key { ("key", &self.table.key) } else { ("value", &self.table.value) };
        let cells = self.columns.iter().zip(row).filter(|(column, _)| column.of_key == of_key);
        let whole = cells.clone().filter(|(column, _)| column.field.is_none()).find_map(|(_, cell)| cell.as_ref());
        let fields = Vec::from_iter(cells.filter_map(|(column, cell)| Some((column.field.as_deref()?, cell.as_ref()))));
        if let Some(whole) = whole {
            if *format == Format::Foreign || fields.iter().any(|(_, cell)| cell.is_some()) {
                return Err(unsupported(&format!("writes to all of such a {side}")));
            }
            return if whole.type_id() == Some(type_id::JSON) {
                json_of(Some(whole)).map(|_| whole.clone())
            } else {
                Ok(whole.clone())
            };
        }
        match (old.map_or((*format == Format::JsonObject).then_some(type_id::JSON), Data::type_id), format) {
            _ if fields.is_empty() => Err(misfit(format!("Cannot write NULL to the {side} of an entry"))),
            (Some(type_id::JSON), _) => json_object(&fields, old),
            (Some(type_id::COMPACT), _) if let Some(old) = old => {
                let id = compact_schema_id(old).ok_or_else(|| misfit("a stored value is malformed"))?;
                Ok(write_compact(id, Some(old), &fields, &self.schemas)?)
            }
            (_, Format::Compact(schema)) => Ok(write_compact(schema.id(), None, &fields, &self.schemas)?),
            _ => Err(unsupported(&format!("writes to a {side} that is neither plain, JSON nor Compact"))),
        }
    }
}

fn json_object(fields: &[(&str, Option<&Data>)], old: Option<&Data>) -> Result<Data> {
    let old = old.and_then(Data::to_sql_text).unwrap_or("{}".into());
    // What cannot be read would be lost.
    let members = json_members(&old).filter(|_| serde_json::from_str::<&RawValue>(&old).is_ok());
    let members = members.ok_or_else(|| misfit("an entry's value is no JSON object"))?;
    let mut members = Vec::from_iter(members.into_iter().map(|(name, value)| (name, value.to_string())));
    for &(name, cell) in fields {
        match members.iter_mut().find(|(known, _)| known == name) {
            Some((_, value)) => *value = json_of(cell)?,
            None => members.push((name.into(), json_of(cell)?)),
        }
    }
    let members = Vec::from_iter(members.into_iter().map(|(name, value)| format!("{}:{value}", Value::String(name))));
    Ok(Plain::Json(&format!("{{{}}}", members.join(","))).into())
}

/// Any text can be cast to JSON, so it is checked here. It could otherwise add members to the object around it.
fn json_of(cell: Option<&Data>) -> Result<String> {
    let Some(cell) = cell else { return Ok("null".into()) };
    match cell.plain() {
        Some(Plain::F32(number)) if !number.is_finite() => return Err(misfit(format!("JSON has no number {number}"))),
        Some(Plain::F64(number)) if !number.is_finite() => return Err(misfit(format!("JSON has no number {number}"))),
        _ => {}
    }
    let json = cell.to_sql_json().filter(|json| serde_json::from_str::<&RawValue>(json).is_ok());
    json.ok_or_else(|| misfit("a value of the type JSON is not valid JSON"))
}
