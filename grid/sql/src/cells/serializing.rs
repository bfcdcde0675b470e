//! Turns Arrow's columns into cells, each serialized as Hazelcast's clients would.

use bigdecimal::num_bigint::BigInt;
use datafusion::arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch},
    datatypes::*,
};
use filbert_protocol::{Cells, Data, ObjectWriter, Plain, SqlType, type_id};
use jiff::{Timestamp, civil::DateTime, tz::Offset};

use super::{arrow_type, cast_strictly, sql_type};
use crate::error::{Result, misfit};

const DAY_MICROS: i64 = 86_400_000_000;

pub(crate) fn rows_of(batch: &RecordBatch) -> Result<Vec<Cells>> {
    let mut rows = vec![Cells::new(); batch.num_rows()];
    rows.iter_mut().for_each(|row| row.reserve_exact(batch.num_columns()));
    for column in batch.columns() {
        rows.iter_mut().zip(cells_of(column)?).for_each(|(row, cell)| row.push(cell));
    }
    Ok(rows)
}

pub(crate) fn cells_of(array: &ArrayRef) -> Result<Cells> {
    let kind = sql_type(array.data_type());
    let array = match array.data_type() {
        DataType::Decimal128(..) => array.clone(),
        _ => cast_strictly(array, &arrow_type(kind))?,
    };
    let plain = |plain: Plain<'_>| Ok(Data::from(plain));
    match *array.data_type() {
        DataType::Boolean => each(array.as_boolean(), |it| plain(Plain::Bool(it))),
        DataType::Int8 => each(array.as_primitive::<Int8Type>(), |it| plain(Plain::I8(it))),
        DataType::Int16 => each(array.as_primitive::<Int16Type>(), |it| plain(Plain::I16(it))),
        DataType::Int32 => each(array.as_primitive::<Int32Type>(), |it| plain(Plain::I32(it))),
        DataType::Int64 => each(array.as_primitive::<Int64Type>(), |it| plain(Plain::I64(it))),
        DataType::Float32 => each(array.as_primitive::<Float32Type>(), |it| plain(Plain::F32(it))),
        DataType::Float64 => each(array.as_primitive::<Float64Type>(), |it| plain(Plain::F64(it))),
        DataType::Utf8 => each(array.as_string::<i32>(), |it| plain(Plain::Text(it))),
        DataType::LargeUtf8 => each(array.as_string::<i64>(), |it| plain(Plain::Json(it))),
        DataType::Binary => each(array.as_binary::<i32>(), |it| Ok(Data::from_bytes(it))),
        DataType::Decimal128(_, scale) => each(array.as_primitive::<Decimal128Type>(), |it| Ok(decimal(it, scale))),
        DataType::Date32 => {
            each(array.as_primitive::<Date32Type>(), |days| temporal(kind, DAY_MICROS.saturating_mul(days.into()), 0))
        }
        DataType::Time64(_) => {
            each(array.as_primitive::<Time64NanosecondType>(), |it| temporal(kind, it / 1000, it % 1000))
        }
        DataType::Timestamp(..) => each(array.as_primitive::<TimestampMicrosecondType>(), |it| temporal(kind, it, 0)),
        _ => Ok(vec![None; array.len()]),
    }
}

fn each<T>(values: impl IntoIterator<Item = Option<T>>, serialize: impl Fn(T) -> Result<Data>) -> Result<Cells> {
    values.into_iter().map(|value| value.map(&serialize).transpose()).collect()
}

/// Without the zeros that the column's fixed scale has added.
fn decimal(mut digits: i128, mut scale: i8) -> Data {
    while scale > 0 && digits % 10 == 0 {
        (digits, scale) = (digits / 10, scale - 1);
    }
    ObjectWriter::new(type_id::DECIMAL).counted(&BigInt::from(digits).to_signed_bytes_be()).int(scale.into()).finish()
}

/// The time is since 1970, in UTC.
fn temporal(kind: SqlType, micros: i64, more_nanos: i64) -> Result<Data> {
    let at = civil(micros).ok_or_else(|| misfit("a date is beyond the year 9999"))?;
    let mut writer = ObjectWriter::new(kind.type_id());
    if kind != SqlType::Time {
        writer.int(at.year().into()).bytes(&[at.month(), at.day()].map(i8::cast_unsigned));
    }
    if kind != SqlType::Date {
        writer.bytes(&[at.hour(), at.minute(), at.second()].map(i8::cast_unsigned));
        writer.int(at.subsec_nanosecond() + more_nanos as i32);
    }
    if kind == SqlType::TimestampWithTimeZone {
        writer.int(0);
    }
    Ok(writer.finish())
}

/// A `Timestamp` ends a day before the year 9999 does, and that day is a common stand-in for "never".
fn civil(micros: i64) -> Option<DateTime> {
    Offset::UTC.to_datetime(Timestamp::UNIX_EPOCH).checked_add(jiff::SignedDuration::from_micros(micros)).ok()
}
