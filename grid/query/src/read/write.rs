//! Serializes what was found, for a client to read.

use filbert_protocol::{Data, Error, ObjectWriter, Result, type_id::*};

use super::{List, Node, Object, is_counted, java, json, portable};
use crate::{Row, scalar::Scalar};

/// The class by which clients know an entry inside a result.
const MAP_FACTORY: i32 = -4;
const MAP_ENTRY: i32 = 120;

/// Far above any honest result. Items that all point at the same bytes could otherwise fill memory.
const MAX_RESULT: usize = 256 << 20;

impl Node<'_> {
    /// Writes it as a nested object.
    pub(crate) fn write(self, writer: &mut ObjectWriter) -> Result<()> {
        match self {
            Self::Scalar(scalar) => scalar.write(writer.int(scalar.type_id())),
            Self::Json(text) if let Some(value) = json::value(text) => _ = writer.int(JSON).counted(value),
            Self::Json(_) | Self::Absent => _ = writer.int(NULL),
            Self::Compact(record) => _ = writer.int(COMPACT).bytes(record.bytes),
            Self::Portable(record) => record.write(writer)?,
            Self::Java(_) | Self::Enum(_) | Self::List(List { typed: JAVA, .. }) => {
                return Err(java::needs_class("to send a part of an object"));
            }
            Self::List(list) => list.write(writer)?,
            Self::Whole(Object { type_id: PORTABLE, body }) => portable::Record::read(body)?.write(writer)?,
            Self::Whole(Object { type_id, body }) if is_counted(type_id) => _ = writer.int(type_id).counted(body),
            Self::Whole(Object { type_id, body }) => _ = writer.int(type_id).bytes(body),
        }
        check_size(writer)
    }

    /// Serializes the node alone. Null becomes data with the null type id.
    pub(crate) fn into_data(self) -> Result<Data> {
        let mut writer = ObjectWriter(Vec::with_capacity(64));
        self.write(writer.int(0))?;
        Ok(writer.finish())
    }
}

impl List<'_> {
    fn write(self, writer: &mut ObjectWriter) -> Result<()> {
        // The array types are numbered in the same order as the types of their items.
        let array = if self.typed == NULL { ARRAY } else { self.typed - TEXT + TEXT_ARRAY };
        writer.int(array).count(self.items.len());
        for item in self.items {
            match item? {
                Node::Scalar(Scalar::Null) if self.typed == TEXT => _ = writer.text(None),
                Node::Scalar(scalar) if self.typed != NULL => scalar.write(writer),
                item => item.write(writer)?,
            }
            check_size(writer)?;
        }
        Ok(())
    }
}

fn check_size(writer: &ObjectWriter) -> Result<()> {
    match writer.0.len() {
        ..=MAX_RESULT => Ok(()),
        _ => Err(Error::invalid(format!("one result of the query is larger than {MAX_RESULT} bytes"))),
    }
}

/// A key and its value, as one object.
pub(crate) fn write_entry(row: Row<'_>) -> Result<Data> {
    let mut writer = ObjectWriter::identified(MAP_FACTORY, MAP_ENTRY);
    Node::Whole(Object::of(row.key)?).write(&mut writer)?;
    Node::Whole(Object::of(row.value)?).write(&mut writer)?;
    Ok(writer.finish())
}
