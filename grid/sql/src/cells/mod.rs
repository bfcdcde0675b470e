//! SQL's types in Arrow, and the way of a value out of a column ([`serializing`]).

mod serializing;

use datafusion::{
    arrow::{
        array::{Array, ArrayRef},
        compute::{CastOptions, cast_with_options},
        datatypes::{DataType, Field, FieldRef, TimeUnit},
        error::ArrowError,
    },
    error::Result,
    logical_expr::planner::TypePlanner,
    sql::sqlparser::ast::{self, TimezoneInfo},
};
use filbert_protocol::SqlType;
pub(crate) use serializing::{cells_of, rows_of};

pub(crate) const DECIMAL_PLACES: i8 = 10;
pub(crate) const DECIMAL: DataType = DataType::Decimal128(38, DECIMAL_PLACES);

/// Arrow has no type for JSON or for serialized objects, so they borrow two that nothing else here uses. Timestamps are in
/// microseconds, since nanoseconds would end in the year 2262.
pub(crate) fn arrow_type(kind: SqlType) -> DataType {
    match kind {
        SqlType::Varchar => DataType::Utf8,
        SqlType::Boolean => DataType::Boolean,
        SqlType::TinyInt => DataType::Int8,
        SqlType::SmallInt => DataType::Int16,
        SqlType::Integer => DataType::Int32,
        SqlType::BigInt => DataType::Int64,
        SqlType::Decimal => DECIMAL,
        SqlType::Real => DataType::Float32,
        SqlType::Double => DataType::Float64,
        SqlType::Date => DataType::Date32,
        SqlType::Time => DataType::Time64(TimeUnit::Nanosecond),
        SqlType::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        SqlType::TimestampWithTimeZone => DataType::Timestamp(TimeUnit::Microsecond, Some("+00:00".into())),
        SqlType::Json => DataType::LargeUtf8,
        SqlType::Null => DataType::Null,
        _ => DataType::Binary,
    }
}

/// What SQL has no type for, such as an interval, is given as text.
pub(crate) fn sql_type(kind: &DataType) -> SqlType {
    use DataType::*;
    match kind {
        Boolean => SqlType::Boolean,
        Int8 => SqlType::TinyInt,
        Int16 | UInt8 => SqlType::SmallInt,
        Int32 | UInt16 => SqlType::Integer,
        Int64 | UInt32 | UInt64 => SqlType::BigInt,
        Decimal32(..) | Decimal64(..) | Decimal128(..) | Decimal256(..) => SqlType::Decimal,
        Float16 | Float32 => SqlType::Real,
        Float64 => SqlType::Double,
        Date32 | Date64 => SqlType::Date,
        Time32(_) | Time64(_) => SqlType::Time,
        Timestamp(_, None) => SqlType::Timestamp,
        Timestamp(_, Some(_)) => SqlType::TimestampWithTimeZone,
        LargeUtf8 => SqlType::Json,
        Binary => SqlType::Object,
        Null => SqlType::Null,
        _ => SqlType::Varchar,
    }
}

/// A value that does not fit is an error, where Arrow would make it null.
pub(crate) fn cast_strictly(array: &dyn Array, to: &DataType) -> Result<ArrayRef, ArrowError> {
    cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })
}

pub(crate) fn type_named(name: &str) -> Option<SqlType> {
    SqlType::named(match &*name.to_ascii_uppercase() {
        "INT" => "INTEGER",
        "DEC" | "NUMERIC" => "DECIMAL",
        "FLOAT" => "REAL",
        "DOUBLE PRECISION" => "DOUBLE",
        "CHARACTER VARYING" | "CHAR VARYING" => "VARCHAR",
        other => other,
    })
}

/// Makes a `CAST` give the same types as a column has.
#[derive(Debug)]
pub(crate) struct Types;

impl TypePlanner for Types {
    fn plan_type_field(&self, named: &ast::DataType) -> Result<Option<FieldRef>> {
        let kind = match named {
            ast::DataType::JSON => SqlType::Json,
            ast::DataType::Timestamp(_, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
                SqlType::TimestampWithTimeZone
            }
            ast::DataType::Timestamp(..) => SqlType::Timestamp,
            _ => return Ok(None),
        };
        Ok(Some(Field::new("", arrow_type(kind), true).into()))
    }
}
