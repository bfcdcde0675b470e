//! The messages of SQL.
//!
//! Hazelcast's clients get a page column by column, each in the form of its type, and get an error as a field of the
//! reply. Filbert's own messages have the same requests, plain serialized cells, and the usual errors.

use std::time::Duration;

use bytes::BytesMut;
use uuid::Uuid;

use super::{
    ReplyTo, Shape,
    frame::{BEGIN, END, NULL, Reader, Writer},
    json::Json,
    param::{Decode, Encode, Framed, Packed},
    table::{Form, Table},
};
use crate::{
    Cells, Data, Error, ErrorKind, MemberId, ObjectReader, PartitionId, Plain, Result, SqlColumn, SqlCursor,
    SqlFailure, SqlOp, SqlPage, SqlStatement, SqlType,
};

const CLOSE: u32 = 0x21_03_00;
const EXECUTE: u32 = 0x21_04_00;
const FETCH: u32 = 0x21_05_00;
const OWN_EXECUTE: u32 = 0xD7_01_00;
const OWN_FETCH: u32 = 0xD7_02_00;
const DESCRIBE: u32 = 0xD7_03_00;

/// By their numbers on the wire.
const EXPECTATIONS: [Option<bool>; 3] = [None, Some(true), Some(false)];
/// The reply to `EXECUTE` says which parameter is the key, so that a client can go to its owner.
const NO_KEY_PARAMETER: i32 = -1;

impl Table for SqlOp {
    fn form(&self) -> Form {
        match self {
            Self::Close { .. } => Form::new(CLOSE, Shape::Done),
            Self::Execute { .. } | Self::Fetch { .. } | Self::Describe { .. } => Form::new(OWN_EXECUTE, Shape::Sql),
        }
    }

    fn encode(&self, _: &dyn Encode, write: impl FnOnce(u32, &[&dyn Encode])) {
        match self {
            Self::Execute { statement, cursor, rows } => {
                let SqlStatement { text, parameters, must_give_rows, timeout } = &**statement;
                let expected = EXPECTATIONS.iter().position(|it| it == must_give_rows).unwrap_or(0) as u8;
                write(OWN_EXECUTE, &[text, parameters, timeout, rows, &None::<String>, &expected, cursor]);
            }
            Self::Fetch { cursor, rows } => write(OWN_FETCH, &[cursor, rows]),
            Self::Close { cursor } => write(CLOSE, &[cursor]),
            Self::Describe { text } => write(DESCRIBE, &[text]),
        }
    }

    fn decode(code: u32, _: Option<PartitionId>, reader: &mut Reader<'_>) -> Result<Option<Self>> {
        Ok(Some(match code {
            EXECUTE | OWN_EXECUTE => {
                let (text, parameters, timeout): (_, Cells, Duration) =
                    (reader.take()?, reader.take()?, reader.take()?);
                let (rows, _schema, expected): (_, Option<String>, u8) =
                    (reader.take()?, reader.take()?, reader.take()?);
                let must_give_rows = EXPECTATIONS.get(usize::from(expected)).copied().flatten();
                let statement = Box::new(SqlStatement { text, parameters, must_give_rows, timeout });
                Self::Execute { statement, cursor: reader.take()?, rows }
            }
            FETCH | OWN_FETCH => Self::Fetch { cursor: reader.take()?, rows: reader.take()? },
            CLOSE => Self::Close { cursor: reader.take()? },
            DESCRIBE => Self::Describe { text: reader.take()? },
            _ => return Ok(None),
        }))
    }
}

impl Encode for SqlCursor {
    fn frames(&self, writer: &mut Writer<'_>) {
        writer.composite(&[&(self.member.0, 0_u64), &self.id.as_u64_pair()]);
    }
}

impl Decode for SqlCursor {
    fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        let ((member, _), (high, low)): ((u64, u64), _) = reader.composite(Reader::take)?;
        Ok(Self { member: MemberId(member), id: Uuid::from_u64_pair(high, low) })
    }
}

impl ReplyTo {
    pub(super) fn write_sql(self, out: &mut BytesMut, page: &SqlPage) {
        let rows = page.columns.as_ref().map(|columns| Columns { columns, page });
        let count = if rows.is_some() { -1 } else { page.count as i64 };
        match self.code {
            EXECUTE => self.respond(out, &[&page.columns, &rows, &count, &None::<Failure>, &false, &NO_KEY_PARAMETER]),
            FETCH => self.respond(out, &[&rows, &None::<Failure>]),
            _ => {
                let SqlPage { member, columns, rows, has_more, count, parameters } = page;
                self.respond(out, &[member, &Json((columns, parameters)), rows, has_more, count]);
            }
        }
    }

    /// Says whether the request was one whose reply has a field for the error.
    pub(super) fn write_sql_error(self, out: &mut BytesMut, error: &Error) -> bool {
        let (none, failure) = (None::<Data>, Failure(error));
        match self.code {
            // These come as for any other call, so that the client has a class to tell them by.
            _ if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Denied | ErrorKind::Forbidden) => {
                return false;
            }
            EXECUTE => self.respond(out, &[&none, &none, &-1_i64, &failure, &false, &NO_KEY_PARAMETER]),
            FETCH => self.respond(out, &[&none, &failure]),
            _ => return false,
        }
        true
    }
}

pub(super) fn read_page(reader: &mut Reader<'_>) -> Result<SqlPage> {
    let (member, Json((columns, parameters))) = reader.take()?;
    Ok(SqlPage { member, columns, parameters, rows: reader.take()?, has_more: reader.take()?, count: reader.take()? })
}

impl Framed for SqlColumn {}

impl Encode for SqlColumn {
    fn frames(&self, writer: &mut Writer<'_>) {
        writer.composite(&[&(self.kind as i32), &self.is_nullable, &self.name]);
    }
}

struct Failure<'a>(&'a Error);

impl Framed for Failure<'_> {}

impl Encode for Failure<'_> {
    fn frames(&self, writer: &mut Writer<'_>) {
        let code: i32 = match (self.0.sql_failure(), self.0.kind()) {
            (Some(SqlFailure::Cancelled), _) => 1003,
            (Some(SqlFailure::TimedOut), _) => 1004,
            (Some(SqlFailure::NotFound), _) => 1010,
            (None, ErrorKind::Invalid) => 1008,
            (None, ErrorKind::Query | ErrorKind::Encoding) => 2000,
            // A client may be set to send the statement again on this one.
            (None, ErrorKind::Unavailable) => 1005,
            (None, _) => -1,
        };
        let (suggestion, stack_trace) = (None::<String>, None::<String>);
        writer.composite(&[&code, &Uuid::nil(), &self.0.to_string(), &suggestion, &stack_trace]);
    }
}

struct Columns<'a> {
    columns: &'a [SqlColumn],
    page: &'a SqlPage,
}

impl Framed for Columns<'_> {}

impl Encode for Columns<'_> {
    fn frames(&self, writer: &mut Writer<'_>) {
        writer.frame(BEGIN, &[]);
        writer.frame(0, &[u8::from(!self.page.has_more)]);
        Packed(Vec::from_iter(self.columns.iter().map(|column| column.kind as i32))).frames(writer);
        for (at, column) in self.columns.iter().enumerate() {
            let cells = Vec::from_iter(self.page.rows.iter().map(|row| row.get(at).and_then(Option::as_ref)));
            match (column.kind, widths(column.kind)) {
                (SqlType::Null, _) => writer.frame(0, &(cells.len() as u32).to_le_bytes()),
                (_, Some(widths)) => writer.frame(0, &fixed_column(&cells, widths)),
                (kind, None) => {
                    writer.frame(BEGIN, &[]);
                    cells.into_iter().for_each(|cell| write_cell(writer, kind, cell));
                    writer.frame(END, &[]);
                }
            }
        }
        writer.frame(END, &[]);
    }
}

/// The widths of the numbers that make up a value of fixed size.
fn widths(kind: SqlType) -> Option<&'static [usize]> {
    Some(match kind {
        SqlType::Boolean | SqlType::TinyInt => &[1],
        SqlType::SmallInt => &[2],
        SqlType::Integer | SqlType::Real => &[4],
        SqlType::BigInt | SqlType::Double => &[8],
        SqlType::Date => &[4, 1, 1],
        SqlType::Time => &[1, 1, 1, 4],
        SqlType::Timestamp => &[4, 1, 1, 1, 1, 1, 4],
        SqlType::TimestampWithTimeZone => &[4, 1, 1, 1, 1, 1, 4, 4],
        SqlType::Varchar | SqlType::Decimal | SqlType::Object | SqlType::Null | SqlType::Json => return None,
    })
}

/// A value has the same numbers as when it is serialized, but little-endian. Each eight follow a mask of those that are there.
fn fixed_column(cells: &[Option<&Data>], widths: &[usize]) -> Vec<u8> {
    const MAY_HAVE_NULLS: u8 = 3;
    let mut out = vec![MAY_HAVE_NULLS];
    out.extend((cells.len() as u32).to_le_bytes());
    for eight in cells.chunks(8) {
        out.push(eight.iter().rev().fold(0, |mask, cell| mask << 1 | u8::from(cell.is_some())));
        for cell in eight.iter().flatten() {
            let mut payload = payload_of(cell);
            widths.iter().for_each(|&width| out.extend(payload.bytes(width).unwrap_or(&[0; 8][..width]).iter().rev()));
        }
    }
    out
}

fn write_cell(writer: &mut Writer<'_>, kind: SqlType, cell: Option<&Data>) {
    match (kind, cell, cell.and_then(Data::plain)) {
        (SqlType::Object, Some(cell), _) => cell.frames(writer),
        (SqlType::Varchar, _, Some(Plain::Text(text))) => text.frames(writer),
        (SqlType::Json, _, Some(Plain::Json(text))) => {
            writer.frame(BEGIN, &[]);
            text.frames(writer);
            writer.frame(END, &[]);
        }
        (SqlType::Decimal, Some(cell), _) => {
            let mut payload = payload_of(cell);
            let (digits, scale) = (payload.counted().ok().flatten().unwrap_or(&[0]), payload.int().unwrap_or(0));
            writer.frame(0, &[&(digits.len() as u32).to_le_bytes(), digits, &scale.to_le_bytes()].concat());
        }
        _ => writer.frame(NULL, &[]),
    }
}

fn payload_of(cell: &Data) -> ObjectReader<'_> {
    let mut reader = ObjectReader::of(cell);
    let _type_id = reader.int();
    reader
}
