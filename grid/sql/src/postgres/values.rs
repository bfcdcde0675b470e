//! Cells in PostgreSQL's text and binary forms.

use bytes::{BufMut, BytesMut};
use datafusion::arrow::array::StringArray;
use filbert_protocol::{Data, Error, ErrorKind, ObjectReader, Plain, Result, SqlColumn, SqlType};
use jiff::{
    SignedDuration,
    civil::{self, DateTime},
};
use pgwire::{
    api::{
        Type,
        portal::Format,
        results::{FieldFormat, FieldInfo},
    },
    messages::data::DataRow,
};
use postgres_types::FromSql;
use rust_decimal::Decimal;

use crate::cells::{arrow_type, cast_strictly, cells_of};

/// PostgreSQL counts dates and times from here.
const EPOCH: DateTime = civil::datetime(2000, 1, 1, 0, 0, 0, 0);

/// `None` for text, whose type is better inferred, and for a type that SQL here lacks.
pub(super) fn sql_type(given: &Type) -> Option<SqlType> {
    use SqlType::*;
    let kinds =
        [Boolean, SmallInt, Integer, BigInt, Decimal, Real, Double, Date, Time, Timestamp, TimestampWithTimeZone, Json];
    kinds.into_iter().find(|&kind| postgres_type(kind) == *given)
}

pub(super) fn postgres_type(kind: SqlType) -> Type {
    match kind {
        SqlType::Boolean => Type::BOOL,
        SqlType::TinyInt | SqlType::SmallInt => Type::INT2,
        SqlType::Integer => Type::INT4,
        SqlType::BigInt => Type::INT8,
        SqlType::Decimal => Type::NUMERIC,
        SqlType::Real => Type::FLOAT4,
        SqlType::Double => Type::FLOAT8,
        SqlType::Date => Type::DATE,
        SqlType::Time => Type::TIME,
        SqlType::Timestamp => Type::TIMESTAMP,
        SqlType::TimestampWithTimeZone => Type::TIMESTAMPTZ,
        SqlType::Json => Type::JSON,
        SqlType::Object => Type::BYTEA,
        _ => Type::TEXT,
    }
}

pub(super) fn fields(columns: &[SqlColumn], format: &Format) -> Vec<FieldInfo> {
    let is_binary = |at: usize| match format {
        Format::Individual(formats) => formats.get(at) == Some(&1),
        format => format.is_binary(at),
    };
    let field = |(at, column): (usize, &SqlColumn)| {
        let format = if is_binary(at) { FieldFormat::Binary } else { FieldFormat::Text };
        FieldInfo::new(column.name.clone(), None, None, postgres_type(column.kind), format)
    };
    columns.iter().enumerate().map(field).collect()
}

/// Text says what it is, but a binary form is read by the type that was announced.
pub(super) fn can_be_read_as(fields: &[FieldInfo], announced: &[SqlColumn]) -> bool {
    let fits = |(field, column): (&FieldInfo, &SqlColumn)| {
        *field.name() == column.name
            && (field.format() == FieldFormat::Text || *field.datatype() == postgres_type(column.kind))
    };
    fields.len() == announced.len() && fields.iter().zip(announced).all(fits)
}

pub(super) fn data_row(cells: &[Option<Data>], fields: &[FieldInfo]) -> Result<DataRow> {
    let mut row = BytesMut::new();
    for (cell, field) in cells.iter().zip(fields) {
        let form = if field.format() == FieldFormat::Binary { binary } else { text };
        match cell
            .as_ref()
            .map(|cell| form(cell, field.datatype()).ok_or_else(|| misfit(field.datatype())))
            .transpose()?
        {
            Some(bytes) => {
                row.put_i32(bytes.len() as i32);
                row.put_slice(&bytes);
            }
            None => row.put_i32(-1),
        }
    }
    Ok(DataRow::new(row, cells.len() as i16))
}

fn text(cell: &Data, kind: &Type) -> Option<Vec<u8>> {
    let text = match *kind {
        Type::BYTEA => cell.as_bytes().iter().fold("\\x".to_string(), |hex, byte| hex + &format!("{byte:02x}")),
        Type::BOOL => cell.to_sql_text()?[..1].into(),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => cell.to_sql_text()?.replacen('T', " ", 1).replace("+00:00", "+00"),
        Type::FLOAT4 | Type::FLOAT8 => cell.to_sql_text()?.replace("inf", "Infinity"),
        _ => cell.to_sql_text()?,
    };
    Some(text.into())
}

fn binary(cell: &Data, kind: &Type) -> Option<Vec<u8>> {
    let since_epoch = || Some(cell.to_sql_text()?.parse::<DateTime>().ok()?.duration_since(EPOCH));
    Some(match (kind, cell.plain()) {
        (&Type::BYTEA, _) => cell.as_bytes().into(),
        (_, Some(Plain::Text(text) | Plain::Json(text))) => text.into(),
        (_, Some(Plain::I8(number))) => i16::from(number).to_be_bytes().into(),
        // Hazelcast too has its numbers big-endian, after the id of their type.
        (_, Some(_)) => ObjectReader::of(cell).0.get(4..)?.into(),
        (&Type::DATE, _) => ((since_epoch()?.as_hours() / 24) as i32).to_be_bytes().into(),
        (&Type::TIME, _) => {
            let time = cell.to_sql_text()?.parse::<civil::Time>().ok()?;
            (time.duration_since(civil::Time::MIN).as_micros() as i64).to_be_bytes().into()
        }
        (&Type::NUMERIC, _) => numeric(&cell.to_sql_text()?)?,
        _ => (since_epoch()?.as_micros() as i64).to_be_bytes().into(),
    })
}

/// In base 10,000, after the count of digits, the power of the first, the sign and the decimal places. The crate that
/// reads parameters has room for only 28 of a column's 38 digits.
fn numeric(text: &str) -> Option<Vec<u8>> {
    let (sign, number) = text.strip_prefix('-').map_or((0, text), |number| (0x4000, number));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let (before, after) = (whole.len().next_multiple_of(4), fraction.len().next_multiple_of(4));
    let padded = format!("{whole:0>before$}{fraction:0<after$}");
    let digits =
        (0..padded.len()).step_by(4).map(|at| padded.get(at..at + 4)?.parse().ok()).collect::<Option<Vec<i16>>>()?;
    let head = [digits.len() as i16, (before / 4) as i16 - 1, sign, fraction.len() as i16];
    Some(head.into_iter().chain(digits).flat_map(i16::to_be_bytes).collect())
}

pub(super) fn parameter(bytes: &[u8], kind: &Type, is_binary: bool) -> Result<Data> {
    let text = if is_binary { text_of_binary(bytes, kind) } else { str::from_utf8(bytes).ok().map(Into::into) };
    let typed = |text: &str| {
        Some(Data::from(match *kind {
            Type::BOOL => Plain::Bool(matches!(&*text.to_lowercase(), "t" | "true" | "1" | "on" | "y" | "yes")),
            Type::INT2 => Plain::I16(text.parse().ok()?),
            Type::INT4 => Plain::I32(text.parse().ok()?),
            Type::INT8 => Plain::I64(text.parse().ok()?),
            Type::FLOAT4 => Plain::F32(text.parse().ok()?),
            Type::FLOAT8 => Plain::F64(text.parse().ok()?),
            Type::JSON | Type::JSONB => Plain::Json(text),
            Type::NUMERIC => {
                let (digits, scale) = text.parse::<bigdecimal::BigDecimal>().ok()?.into_bigint_and_scale();
                let mut writer = filbert_protocol::ObjectWriter::new(SqlType::Decimal.type_id());
                return Some(writer.counted(&digits.to_signed_bytes_be()).int(scale.try_into().ok()?).finish());
            }
            Type::DATE | Type::TIME | Type::TIMESTAMP | Type::TIMESTAMPTZ => return parsed(text, sql_type(kind)?),
            _ => Plain::Text(text),
        }))
    };
    text.as_deref().and_then(typed).ok_or_else(|| misfit(kind))
}

fn parsed(text: &str, kind: SqlType) -> Option<Data> {
    cells_of(&cast_strictly(&StringArray::from(vec![text]), &arrow_type(kind)).ok()?).ok()?.pop()?
}

fn text_of_binary(bytes: &[u8], kind: &Type) -> Option<String> {
    let after_epoch = |time| EPOCH.checked_add::<SignedDuration>(time).ok();
    let micros = || Some(SignedDuration::from_micros(i64::from_be_bytes(bytes.try_into().ok()?)));
    Some(match *kind {
        Type::BOOL => (bytes != [0]).to_string(),
        Type::INT2 => i16::from_sql(kind, bytes).ok()?.to_string(),
        Type::INT4 => i32::from_sql(kind, bytes).ok()?.to_string(),
        Type::INT8 => i64::from_sql(kind, bytes).ok()?.to_string(),
        Type::FLOAT4 => f32::from_sql(kind, bytes).ok()?.to_string(),
        Type::FLOAT8 => f64::from_sql(kind, bytes).ok()?.to_string(),
        Type::NUMERIC => Decimal::from_sql(kind, bytes).ok()?.to_string(),
        Type::DATE => after_epoch(SignedDuration::from_hours(i64::from(i32::from_sql(kind, bytes).ok()?) * 24))?
            .date()
            .to_string(),
        Type::TIME => after_epoch(micros()?)?.time().to_string(),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => after_epoch(micros()?)?.to_string(),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::JSON => str::from_utf8(bytes).ok()?.into(),
        _ => return None,
    })
}

fn misfit(kind: &Type) -> Error {
    Error::new(ErrorKind::Query, format!("a value does not fit PostgreSQL's type `{kind}`"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_binary_decimal_keeps_all_its_digits() {
        for text in ["0", "-12345.67", "0.0001", "10000"] {
            assert_eq!(text_of_binary(&numeric(text).unwrap(), &Type::NUMERIC).unwrap(), text);
        }
        assert_eq!(numeric(&"1234".repeat(9)).unwrap(), [&[0, 9, 0, 8, 0, 0, 0, 0], &[4, 210].repeat(9)[..]].concat());
    }
}
