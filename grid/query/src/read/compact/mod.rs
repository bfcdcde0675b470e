//! Compact: a schema id, the fields of fixed size, the others, and a table of where those begin.

mod write;

use std::cmp::Reverse;

use filbert_protocol::{ObjectReader, Result, Schema, SchemaId, type_id::*};
pub use write::write_compact;

use super::{Budget, List, Node, malformed};
use crate::{Schemas, scalar::Scalar};

/// Where a schema puts each of its fields.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Layout {
    /// Sorted by name.
    fields: Vec<Field>,
    fixed_size: usize,
    variable_count: usize,
}

#[derive(Debug, PartialEq, Eq)]
struct Field {
    name: Box<str>,
    kind: Kind,
    place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Byte(usize),
    Bit(usize),
    /// A row of the table of offsets.
    Variable(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Kind {
    /// The type of the field, or of its items. An unknown kind gets a type that cannot be read.
    type_id: i32,
    /// Whether the field, or each of its items, has a type that cannot be null.
    primitive: bool,
    array: bool,
}

impl Kind {
    /// Kinds come in pairs from 1: a type, and an array of it. Those from 33 on are nullable.
    fn of(number: i32) -> Self {
        #[rustfmt::skip]
        const TYPES: [i32; 23] = [
            BOOL, I8, CHAR, I16, I32, I64, F32, F64,
            TEXT, DECIMAL, TIME, DATE, DATE_TIME, OFFSET_DATE_TIME, COMPACT, PORTABLE,
            BOOL, I8, I16, I32, I64, F32, F64,
        ];
        let pair = (number as usize).wrapping_sub(1) / 2;
        Self { type_id: TYPES.get(pair).copied().unwrap_or(PORTABLE), primitive: pair < 8, array: number % 2 == 0 }
    }

    /// The bytes that a primitive takes. Booleans take a bit, and come last.
    fn width(self) -> usize {
        match self.type_id {
            I64 | F64 => 8,
            I32 | F32 => 4,
            I16 | CHAR => 2,
            I8 => 1,
            _ => 0,
        }
    }
}

impl Layout {
    pub(crate) fn of(schema: &Schema) -> Self {
        let (mut fixed, variable): (Vec<_>, Vec<_>) = (schema.fields().iter())
            .map(|(name, kind)| (Box::<str>::from(&**name), Kind::of(*kind)))
            .partition(|(_, kind)| kind.primitive && !kind.array);
        fixed.sort_by_key(|(_, kind)| Reverse(kind.width()));
        let mut fields = Vec::new();
        let mut bits = 0;
        let variable_count = variable.len();
        for (name, kind) in fixed {
            let place = if kind.type_id == BOOL { Place::Bit(bits) } else { Place::Byte(bits / 8) };
            fields.push(Field { name, kind, place });
            bits += (kind.width() * 8).max(1);
        }
        let variable = variable.into_iter().enumerate();
        fields.extend(variable.map(|(row, (name, kind))| Field { name, kind, place: Place::Variable(row) }));
        fields.sort_by(|a, b| a.name.cmp(&b.name));
        Self { fields, fixed_size: bits.div_ceil(8), variable_count }
    }
}

pub(crate) struct Record<'a> {
    /// The whole record, from the schema id on. Its offsets are relative, so it can be copied anywhere.
    pub(super) bytes: &'a [u8],
    table: Table<'a>,
    layout: &'a Layout,
    schemas: &'a Schemas,
}

impl<'a> Record<'a> {
    pub(super) fn read(bytes: &'a [u8], schemas: &'a Schemas) -> Result<Self> {
        let mut reader = ObjectReader(bytes);
        let layout = schemas.layout(SchemaId(i64::from_be_bytes(reader.array()?)))?;
        let size = if layout.variable_count == 0 { layout.fixed_size } else { reader.count()? };
        let table = Table::read(&mut reader, size, layout.variable_count)?;
        Ok(Self { bytes: &bytes[..bytes.len() - reader.0.len()], table, layout, schemas })
    }

    /// Each field's name and type id.
    pub(super) fn types(&self) -> Vec<(String, i32)> {
        let type_of = |kind: Kind| if kind.array { ARRAY } else { kind.type_id };
        self.layout.fields.iter().map(|field| (field.name.to_string(), type_of(field.kind))).collect()
    }

    pub(super) fn field(&self, name: &str) -> Result<Option<Node<'a>>> {
        let Ok(found) = self.layout.fields.binary_search_by(|field| (*field.name).cmp(name)) else { return Ok(None) };
        let Field { kind, place, .. } = self.layout.fields[found];
        let bytes = match place {
            Place::Bit(at) => return bit(self.table.data, at).map(Some),
            Place::Byte(at) => Some(self.table.data.get(at..).ok_or_else(malformed)?),
            Place::Variable(row) => self.table.get(row)?,
        };
        match bytes {
            Some(bytes) if kind.array => list(kind, bytes, self.schemas).map(|list| Some(Node::List(list))),
            _ => item(kind.type_id, bytes, self.schemas).map(Some),
        }
    }
}

/// The id of the first schema that is not known, in a record or in those within it.
pub(crate) fn first_unknown(bytes: &[u8], schemas: &Schemas) -> Result<Option<SchemaId>> {
    unknown_within(bytes, schemas, 0, &mut Budget::of(bytes))
}

fn unknown_within(bytes: &[u8], schemas: &Schemas, depth: usize, budget: &mut Budget) -> Result<Option<SchemaId>> {
    let id = SchemaId(i64::from_be_bytes(ObjectReader(bytes).array()?));
    if schemas.get(id).is_none() {
        return Ok(Some(id));
    }
    let record = Some(Record::read(bytes, schemas)?).filter(|_| depth < 128).ok_or_else(malformed)?;
    budget.spend(1 + record.layout.fields.len())?;
    for &Field { kind, place, .. } in record.layout.fields.iter().filter(|field| field.kind.type_id == COMPACT) {
        let Place::Variable(row) = place else { continue };
        let Some(field) = record.table.get(row)? else { continue };
        let mut inner = vec![Some(field)];
        if kind.array {
            let mut reader = ObjectReader(field);
            let size = reader.count()?;
            let count = reader.count()?;
            let table = Table::read(&mut reader, size, count)?;
            budget.spend(count)?;
            inner = (0..count).map(|row| table.get(row)).collect::<Result<_>>()?;
        }
        let mut found = inner.into_iter().flatten().map(|bytes| unknown_within(bytes, schemas, depth + 1, budget));
        if let Some(unknown) = found.find(|found| !matches!(found, Ok(None))) {
            return unknown;
        }
    }
    Ok(None)
}

/// Values of varying size, and the offset of each.
#[derive(Clone, Copy)]
struct Table<'a> {
    data: &'a [u8],
    offsets: &'a [u8],
}

impl<'a> Table<'a> {
    fn read(reader: &mut ObjectReader<'a>, size: usize, count: usize) -> Result<Self> {
        Ok(Self { data: reader.bytes(size)?, offsets: reader.bytes(count.saturating_mul(Self::width(size)))? })
    }

    /// Offsets are as narrow as they can be, with the highest kept for null.
    fn width(size: usize) -> usize {
        match size {
            ..0xFF => 1,
            0xFF..0xFFFF => 2,
            _ => 4,
        }
    }

    fn get(self, row: usize) -> Result<Option<&'a [u8]>> {
        let width = Self::width(self.data.len());
        let bytes = &self.offsets[row * width..][..width];
        if bytes.iter().all(|&byte| byte == u8::MAX) {
            return Ok(None);
        }
        let offset = bytes.iter().fold(0, |offset, &byte| offset << 8 | usize::from(byte));
        self.data.get(offset..).map(Some).ok_or_else(malformed)
    }
}

fn item<'a>(type_id: i32, bytes: Option<&'a [u8]>, schemas: &'a Schemas) -> Result<Node<'a>> {
    match bytes {
        None => Ok(Node::NULL),
        Some(bytes) if type_id == COMPACT => Record::read(bytes, schemas).map(Node::Compact),
        Some(bytes) => Scalar::read(type_id, &mut ObjectReader(bytes)).map(Node::Scalar),
    }
}

fn bit<'a>(bytes: &[u8], at: usize) -> Result<Node<'a>> {
    Ok(Node::Scalar(Scalar::Bool(bytes.get(at / 8).ok_or_else(malformed)? >> (at % 8) & 1 == 1)))
}

fn list<'a>(kind: Kind, bytes: &'a [u8], schemas: &'a Schemas) -> Result<List<'a>> {
    let mut reader = ObjectReader(bytes);
    let type_id = kind.type_id;
    if !kind.primitive {
        let size = reader.count()?;
        let count = reader.count()?;
        let table = Table::read(&mut reader, size, count)?;
        let items = Box::new((0..count).map(move |row| item(type_id, table.get(row)?, schemas)));
        return Ok(List { typed: if type_id == TEXT { TEXT } else { NULL }, items });
    }
    let indexes = 0..reader.count()?;
    Ok(List {
        typed: type_id,
        items: match type_id {
            BOOL => Box::new(indexes.map(move |at| bit(reader.0, at))),
            _ => Box::new(indexes.map(move |_| Scalar::read(type_id, &mut reader).map(Node::Scalar))),
        },
    })
}
