//! Makes a Compact record from single values, alone or on top of an old record.

use filbert_protocol::{Data, Error, ErrorKind, ObjectReader, ObjectWriter, Result, SchemaId, type_id::*};

use super::{Field, Place, Record, Table, malformed};
use crate::{Schemas, read::Object};

/// A record of this schema with these fields. The others are null, or as they are in `old`, which has the same schema.
pub fn write_compact(
    schema: SchemaId,
    old: Option<&Data>,
    values: &[(&str, Option<&Data>)],
    schemas: &Schemas,
) -> Result<Data> {
    let layout = schemas.layout(schema)?;
    let old = old.map(|old| Record::read(Object::of(old.packed())?.body, schemas)).transpose()?;
    let refusal = |name: &str, why: &str| Error::new(ErrorKind::Query, format!("the Compact field `{name}` {why}"));
    if let Some((name, _)) = values.iter().find(|(name, _)| layout.fields.iter().all(|field| *field.name != **name)) {
        return Err(refusal(name, "is not in this entry's schema"));
    }
    let mut data = match &old {
        Some(old) => old.table.data.get(..layout.fixed_size).ok_or_else(malformed)?.to_vec(),
        None => vec![0; layout.fixed_size],
    };
    let mut offsets = vec![None; layout.variable_count];
    for Field { name, kind, place } in &layout.fields {
        let payload = match (values.iter().find(|(it, _)| *it == &**name), &old, *place) {
            (Some((_, Some(value))), ..) if !kind.array && value.type_id() == Some(kind.type_id) => {
                Some(ObjectReader::of(value).0.get(4..).ok_or_else(malformed)?)
            }
            (Some((_, Some(_))), ..) => return Err(refusal(name, "has another type than its column")),
            (None, Some(old), Place::Variable(row)) => old.table.whole(row, layout.variable_count)?,
            (None, Some(_), _) => continue,
            (Some((_, None)), ..) | (None, None, _) => None,
        };
        match (*place, payload) {
            (Place::Variable(row), _) => {
                offsets[row] = payload.map(|_| data.len());
                data.extend(payload.unwrap_or_default());
            }
            (_, None) => return Err(refusal(name, "cannot be null")),
            (Place::Bit(at), Some(payload)) => {
                data[at / 8] = data[at / 8] & !(1 << (at % 8)) | u8::from(payload != [0]) << (at % 8);
            }
            (Place::Byte(at), Some(payload)) => {
                data[at..][..kind.width()].copy_from_slice(payload.get(..kind.width()).ok_or_else(malformed)?);
            }
        }
    }
    let mut writer = ObjectWriter::new(COMPACT);
    writer.bytes(&schema.0.to_be_bytes());
    if !offsets.is_empty() {
        writer.count(data.len());
    }
    writer.bytes(&data);
    for offset in offsets {
        writer.bytes(&offset.map_or(u32::MAX, |at| at as u32).to_be_bytes()[4 - Table::width(data.len())..]);
    }
    Ok(writer.finish())
}

impl<'a> Table<'a> {
    /// Just the bytes of one of `count` values. It ends where the next one in the data begins.
    fn whole(self, row: usize, count: usize) -> Result<Option<&'a [u8]>> {
        let Some(rest) = self.get(row)? else { return Ok(None) };
        let others = (0..count).filter_map(|other| self.get(other).ok()?).map(<[u8]>::len);
        let after = others.filter(|&left| left < rest.len()).max().unwrap_or(0);
        Ok(Some(&rest[..rest.len() - after]))
    }
}
