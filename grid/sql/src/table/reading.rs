//! Gathers one field of many entries into an Arrow array of its column's type.

use std::{borrow::Cow, sync::Arc};

use bigdecimal::BigDecimal;
use datafusion::{
    arrow::array::{ArrayRef, BinaryBuilder, BooleanBuilder, Float64Builder, Int64Builder, StringBuilder},
    scalar::ScalarValue,
};
use filbert_protocol::{Data, ObjectReader, Plain, SqlType, type_id};
use filbert_query::{Cell, Field, Row, Schemas, json_members};

use super::Column;
use crate::{
    cells::{DECIMAL_PLACES, arrow_type, cast_strictly},
    error::{Failure, Result, misfit},
};

pub(super) struct ColumnBuilder<'a> {
    column: &'a Column,
    field: Field,
    values: Values,
}

/// Each type is gathered in the widest of its family, and cast at the end. Decimals, dates and times go by way of text.
enum Values {
    Bools(BooleanBuilder),
    Ints(Int64Builder),
    Floats(Float64Builder),
    Texts(StringBuilder),
    Objects(BinaryBuilder),
}

impl<'a> ColumnBuilder<'a> {
    pub(crate) fn new(column: &'a Column) -> Self {
        let values = match column.kind {
            SqlType::Boolean => Values::Bools(BooleanBuilder::new()),
            SqlType::TinyInt | SqlType::SmallInt | SqlType::Integer | SqlType::BigInt => {
                Values::Ints(Int64Builder::new())
            }
            SqlType::Real | SqlType::Double => Values::Floats(Float64Builder::new()),
            SqlType::Object => Values::Objects(BinaryBuilder::new()),
            _ => Values::Texts(StringBuilder::new()),
        };
        Self { column, field: Field::new(column.of_key, column.field.as_deref()), values }
    }

    /// A value is never rounded or cut to fit, and text is never taken for a number.
    #[inline]
    pub(crate) fn push(&mut self, key: &Data, value: &Data, schemas: &Schemas) -> Result<()> {
        let (row, column) = (Row::new(key, value), self.column);
        let whole = if column.of_key { key } else { value };
        if column.names_entry && key.type_id() != Some(column.kind.type_id()) {
            return Err(column.refuses("a key of another type"));
        }
        match &mut self.values {
            Values::Objects(objects) => {
                let part = column.field.as_ref().map(|_| self.field.read_serialized(row, schemas)).transpose()?;
                let object = part.as_ref().unwrap_or(whole);
                objects.append_option((!object.is_null()).then(|| object.as_bytes()));
            }
            Values::Texts(texts) if column.kind == SqlType::Json => {
                let part = self.field.read_serialized(row, schemas)?;
                let json = (!part.is_null()).then(|| part.to_sql_json().ok_or_else(|| column.refuses("an object")));
                texts.append_option(json.transpose()?);
            }
            Values::Texts(texts) if column.kind == SqlType::Decimal => {
                let text = match self.field.read(row, schemas)? {
                    Cell::Null => None,
                    // The float may have lost some of the digits.
                    Cell::Float(_) if let Some(digits) = column.json_text_in(whole) => Some(digits.into()),
                    cell => Some(text_of(cell).ok_or_else(|| column.refuses("an object"))?),
                };
                let exact = |text: Cow<'_, str>| exact_decimal(&text).ok_or_else(|| column.refuses(&quoted(&text)));
                texts.append_option(text.map(exact).transpose()?);
            }
            values => match (values, self.field.read(row, schemas)?) {
                (Values::Bools(bools), Cell::Bool(value)) => bools.append_value(value),
                (Values::Bools(bools), Cell::Null) => bools.append_null(),
                (Values::Ints(ints), Cell::Int(value)) => ints.append_value(value),
                (Values::Ints(ints), Cell::Float(value)) if value as i64 as f64 == value => {
                    ints.append_value(value as i64)
                }
                (Values::Ints(ints), Cell::Null) => ints.append_null(),
                (Values::Floats(floats), Cell::Float(value)) => floats.append_value(value),
                (Values::Floats(floats), Cell::Int(value)) => floats.append_value(value as f64),
                (Values::Floats(floats), Cell::Null) => floats.append_null(),
                (Values::Texts(texts), Cell::Null) => texts.append_null(),
                (Values::Texts(texts), cell) => {
                    texts.append_value(text_of(cell).ok_or_else(|| column.refuses("an object"))?)
                }
                (_, cell) => return Err(column.refuses(&text_of(cell).map_or("an object".into(), |it| quoted(&it)))),
            },
        }
        Ok(())
    }

    pub(crate) fn finish(&mut self) -> Result<ArrayRef> {
        let array: ArrayRef = match &mut self.values {
            Values::Bools(values) => Arc::new(values.finish()),
            Values::Ints(values) => Arc::new(values.finish()),
            Values::Floats(values) => Arc::new(values.finish()),
            Values::Texts(values) => Arc::new(values.finish()),
            Values::Objects(values) => Arc::new(values.finish()),
        };
        cast_strictly(&array, &arrow_type(self.column.kind))
            .map_err(|error| misfit(format!("the column `{}` cannot hold an entry's value: {error}", self.column.name)))
    }
}

impl Column {
    fn json_text_in(&self, whole: &Data) -> Option<String> {
        let Some(Plain::Json(json)) = whole.plain() else { return None };
        let Some(field) = &self.field else { return Some(json.trim().into()) };
        json_members(json)?.into_iter().find(|(name, _)| name == field).map(|(_, text)| text.into())
    }

    fn refuses(&self, value: &str) -> Failure {
        let Self { name, kind, .. } = self;
        misfit(format!(
            "the column `{name}` is {}, and an entry has {value} there; CREATE MAPPING can give it another type",
            kind.name()
        ))
    }
}

/// `None` if it is no number, or has more places than a column keeps. Arrow would round it.
fn exact_decimal(text: &str) -> Option<String> {
    let number = text.parse::<BigDecimal>().ok()?.normalized();
    (-38..=i64::from(DECIMAL_PLACES)).contains(&number.fractional_digit_count()).then(|| number.to_plain_string())
}

fn quoted(text: &str) -> String {
    format!("`{}`", &text[..text.floor_char_boundary(60)])
}

fn text_of(cell: Cell<'_>) -> Option<Cow<'_, str>> {
    Some(match cell {
        Cell::Null => return None,
        Cell::Text(text) => text,
        Cell::Bool(value) => value.to_string().into(),
        Cell::Int(value) => value.to_string().into(),
        Cell::Float(value) => value.to_string().into(),
        Cell::Other(data) if data.type_id() == Some(type_id::INSTANT) => {
            let (_, millis) = ObjectReader::of(&data).0.split_last_chunk()?;
            jiff::Timestamp::from_millisecond(i64::from_be_bytes(*millis)).ok()?.to_string().into()
        }
        Cell::Other(data) => data.to_sql_text()?.into(),
    })
}

/// A parameter's value.
pub(crate) fn scalar_of(cell: Option<&Data>) -> Result<ScalarValue> {
    let Some(data) = cell.filter(|data| !data.is_null()) else { return Ok(ScalarValue::Null) };
    let column = Column::whole("?", false, data.type_id().map_or(SqlType::Object, SqlType::of));
    let mut builder = ColumnBuilder::new(&column);
    builder.push(data, data, &Schemas::default())?;
    Ok(ScalarValue::try_from_array(&builder.finish()?, 0)?)
}
