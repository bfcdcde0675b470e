//! The top-level fields of keys and values, as a table's columns have them.

use std::borrow::Cow;

use filbert_protocol::{Data, Result, type_id::*};

use super::{Node, Object, Path, Schemas, Step, compact, json, portable};
use crate::{Row, scalar::Scalar};

/// A whole key or value, or one field of it.
pub struct Field(Path);

/// What a [`Field`] holds in one row.
pub enum Cell<'a> {
    /// Null, or the row has no such field.
    Null,
    /// A boolean.
    Bool(bool),
    /// An integer of any width.
    Int(i64),
    /// A float of either width.
    Float(f64),
    /// A string.
    Text(Cow<'a, str>),
    /// Anything else, serialized.
    Other(Data),
}

impl Field {
    /// The name is taken as it is, dots and brackets included.
    pub fn new(of_key: bool, name: Option<&str>) -> Self {
        let whole = if of_key { "__key" } else { "this" };
        let text = name.map_or(whole.into(), |name| format!("{whole}.{name}"));
        Self(Path { text: text.into(), of_key, steps: Vec::from_iter(name.map(|name| Step::Field(name.into()))) })
    }

    /// Reads the field without decoding the rest of the row.
    #[inline]
    pub fn read<'a>(&self, row: Row<'a>, schemas: &'a Schemas) -> Result<Cell<'a>> {
        let mut cell = Cell::Null;
        self.0.any(row, schemas, &mut |node| {
            cell = match node {
                Node::Scalar(Scalar::Null) | Node::Absent => Cell::Null,
                Node::Scalar(Scalar::Bool(value)) => Cell::Bool(value),
                Node::Scalar(Scalar::Int(value, _)) => Cell::Int(value),
                Node::Scalar(Scalar::Float(value, _)) => Cell::Float(value),
                Node::Scalar(Scalar::Text(text)) | Node::Enum(Scalar::Text(text)) => Cell::Text(text),
                node => Cell::Other(node.into_data()?),
            };
            Ok(true)
        })?;
        Ok(cell)
    }

    /// The field as a serialized value of its own, which may be null.
    pub fn read_serialized(&self, row: Row<'_>, schemas: &Schemas) -> Result<Data> {
        let mut data = Node::NULL.into_data()?;
        self.0.any(row, schemas, &mut |node| node.into_data().map(|it| data = it).map(|()| true))?;
        Ok(data)
    }
}

/// The name and the type id of each field of a JSON object, or of a Compact or Portable record. `None` for anything else.
pub fn fields_of(data: &Data, schemas: &Schemas) -> Result<Option<Vec<(String, i32)>>> {
    let Object { type_id, body } = Object::of(data.packed())?;
    let type_of = |value: &[u8]| json::scalar(value).map_or(JSON, |scalar| scalar.type_id());
    Ok(match type_id {
        JSON => json::members(body).map(|all| all.into_iter().map(|(name, value)| (name, type_of(value))).collect()),
        COMPACT => Some(compact::Record::read(body, schemas)?.types()),
        PORTABLE => Some(portable::Record::read(body)?.types()?),
        _ => None,
    })
}

/// The name and the text of each member of a JSON object, in their order. `None` if it is no object.
pub fn json_members(text: &str) -> Option<Vec<(String, &str)>> {
    json::members(text.as_bytes())?.into_iter().map(|(name, value)| Some((name, str::from_utf8(value).ok()?))).collect()
}
