//! Portable: a table of positions, and at each a field's name, type and value.
//!
//! A value names its own fields, so no class definition is needed. Positions count from the start
//! of the outermost `Data`, so they must be rewritten when a record is copied into another.

use filbert_protocol::{ObjectReader, ObjectWriter, Result, type_id::*};

use super::{Budget, List, Node, malformed};
use crate::scalar::Scalar;

/// The bytes of a `Data` before its payload.
const HEADER: usize = 8;
/// How deep the records inside one that is copied may nest.
const MAX_DEPTH: usize = 64;

#[derive(Clone, Copy)]
pub(crate) struct Record<'a> {
    /// The payload of the outermost record, into which all positions point.
    payload: &'a [u8],
    /// The factory id and the class id.
    ids: [u8; 8],
    /// The position of its version, which its end, its field count and its table follow.
    start: usize,
}

/// The type id of a field or of its items, and whether it is an array.
fn kind(number: u8) -> Result<(i32, bool)> {
    const FIRST: [i32; 10] = [PORTABLE, I8, BOOL, CHAR, I16, I32, I64, F32, F64, TEXT];
    const LATER: [i32; 5] = [DECIMAL, TIME, DATE, DATE_TIME, OFFSET_DATE_TIME];
    match usize::from(number) {
        number @ ..20 => Ok((FIRST[number % 10], number >= 10)),
        number @ 20..30 => Ok((LATER[number / 2 - 10], number % 2 == 1)),
        _ => Err(malformed()),
    }
}

/// Whether values of this type have a null flag before them, and in an array a table of positions.
fn is_indirect(type_id: i32) -> bool {
    !(TEXT..=I8).contains(&type_id)
}

impl<'a> Record<'a> {
    pub(super) fn read(payload: &'a [u8]) -> Result<Self> {
        Ok(Self { payload, ids: ObjectReader(payload).array()?, start: HEADER + 8 })
    }

    fn at(self, position: usize) -> Result<ObjectReader<'a>> {
        self.payload.get(position.wrapping_sub(HEADER)..).map(ObjectReader).ok_or_else(malformed)
    }

    fn position(self, reader: ObjectReader<'_>) -> usize {
        HEADER + self.payload.len() - reader.0.len()
    }

    /// The field count, and the table after it.
    fn table(self) -> Result<(usize, ObjectReader<'a>)> {
        let mut table = self.at(self.start + 8)?;
        Ok((table.count()?, table))
    }

    pub(super) fn field_count(self) -> usize {
        self.table().map_or(0, |(count, _)| count)
    }

    /// The next field's name, and a reader at its type. `None` for a field that was not written.
    fn next_field(self, table: &mut ObjectReader<'a>) -> Result<Option<(&'a [u8], ObjectReader<'a>)>> {
        let position @ 1.. = table.count()? else { return Ok(None) };
        let mut reader = self.at(position)?;
        let length = u16::from_be_bytes(reader.array()?);
        Ok(Some((reader.bytes(length.into())?, reader)))
    }

    /// Each field's name and type id.
    pub(super) fn types(self) -> Result<Vec<(String, i32)>> {
        let ((count, mut table), mut types) = (self.table()?, Vec::new());
        let mut budget = Budget::of(self.payload);
        for _ in 0..count {
            let Some((name, mut reader)) = self.next_field(&mut table)? else { continue };
            budget.spend(name.len())?;
            let (type_id, is_array) = kind(reader.byte()?)?;
            types.push((String::from_utf8_lossy(name).into(), if is_array { ARRAY } else { type_id }));
        }
        Ok(types)
    }

    pub(super) fn field(self, name: &str) -> Result<Option<Node<'a>>> {
        let (count, mut table) = self.table()?;
        for _ in 0..count {
            if let Some((_, reader)) = self.next_field(&mut table)?.filter(|field| field.0 == name.as_bytes()) {
                return self.value(reader).map(Some);
            }
        }
        Ok(None)
    }

    fn value(self, mut reader: ObjectReader<'a>) -> Result<Node<'a>> {
        let (type_id, array) = kind(reader.byte()?)?;
        let ids = |reader: &mut ObjectReader<'_>| if type_id == PORTABLE { reader.array() } else { Ok([0; 8]) };
        if !array {
            return match is_indirect(type_id) {
                true if reader.byte()? != 0 => Ok(Node::NULL),
                true => self.indirect(type_id, ids(&mut reader)?, reader),
                false => Scalar::read(type_id, &mut reader).map(Node::Scalar),
            };
        }
        let Ok(count) = usize::try_from(reader.int()?) else { return Ok(Node::NULL) };
        let ids = ids(&mut reader)?;
        let items = Box::new((0..count).map(move |_| match is_indirect(type_id) {
            true => self.indirect(type_id, ids, self.at(reader.count()?)?),
            false => Scalar::read(type_id, &mut reader).map(Node::Scalar),
        }));
        Ok(Node::List(List { typed: if is_indirect(type_id) { NULL } else { type_id }, items }))
    }

    fn indirect(self, type_id: i32, ids: [u8; 8], mut reader: ObjectReader<'a>) -> Result<Node<'a>> {
        match type_id {
            PORTABLE => Ok(Node::Portable(Self { ids, start: self.position(reader), ..self })),
            _ => Scalar::read_rare(type_id, &mut reader, true).map(Node::Scalar),
        }
    }

    /// Writes it as a nested object.
    pub(super) fn write(self, writer: &mut ObjectWriter) -> Result<()> {
        let end = self.at(self.start + 4)?.count()?;
        let bytes = self.at(self.start)?.bytes(end.wrapping_sub(self.start))?;
        let to = writer.int(PORTABLE).bytes(&self.ids).0.len();
        let copy = &mut writer.bytes(bytes).0[to..];
        Relocator { source: self, copy, to, budget: Budget::of(bytes) }.record(self.start, 0)
    }
}

/// Corrects the positions in a copy of `source`, which now starts at `to`.
struct Relocator<'a, 'c> {
    source: Record<'a>,
    copy: &'c mut [u8],
    to: usize,
    budget: Budget,
}

impl<'a> Relocator<'a, '_> {
    fn record(&mut self, start: usize, depth: usize) -> Result<()> {
        if depth == MAX_DEPTH {
            return Err(malformed());
        }
        let record = Record { start, ..self.source };
        self.positions(record.at(start + 4)?, 1)?;
        let (count, mut table) = record.table()?;
        // The last position is that of any raw data.
        self.positions(table, count + 1)?;
        for _ in 0..count {
            let Some((_, mut reader)) = record.next_field(&mut table)? else { continue };
            match kind(reader.byte()?)? {
                (PORTABLE, false) if reader.byte()? == 0 => self.record(record.position(reader) + 8, depth + 1)?,
                (type_id, true) if is_indirect(type_id) => {
                    let count = usize::try_from(reader.int()?).unwrap_or(0);
                    let records = if type_id == PORTABLE { reader.array::<8>().and(Ok(count))? } else { 0 };
                    self.positions(reader, count)?;
                    (0..records).try_for_each(|_| self.record(reader.count()?, depth + 1))?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn positions(&mut self, mut reader: ObjectReader<'a>, count: usize) -> Result<()> {
        self.budget.spend(count)?;
        for _ in 0..count {
            let within = self.source.position(reader).wrapping_sub(self.source.start);
            let position @ 1.. = reader.count()? else { continue };
            let slot = self.copy.get_mut(within..).and_then(<[u8]>::first_chunk_mut).ok_or_else(malformed)?;
            *slot = ((position + self.to).wrapping_sub(self.source.start) as i32).to_be_bytes();
        }
        Ok(())
    }
}
