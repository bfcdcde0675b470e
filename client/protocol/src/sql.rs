//! SQL statements and their results. A cell is a value as Hazelcast serializes it, or `None` for null.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{Data, MemberId, ObjectReader, Plain, type_id::*};

/// One row of a result, or a statement's parameters.
pub type Cells = Vec<Option<Data>>;

/// The type of a column. The variants are in the order of Hazelcast's numbers for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
#[expect(missing_docs, reason = "they are SQL's own names")]
pub enum SqlType {
    Varchar,
    Boolean,
    TinyInt,
    SmallInt,
    Integer,
    BigInt,
    Decimal,
    Real,
    Double,
    Date,
    Time,
    Timestamp,
    TimestampWithTimeZone,
    /// Any serialized value.
    Object,
    Null,
    Json,
}

/// A column of a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SqlColumn {
    /// Its name.
    pub name: String,
    /// Its type.
    pub kind: SqlType,
    /// Whether it may hold nulls.
    pub is_nullable: bool,
}

/// A statement to run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlStatement {
    /// Its text.
    pub text: String,
    /// The values of its placeholders.
    pub parameters: Cells,
    /// Whether it is refused unless it gives rows, or unless it gives a count.
    pub must_give_rows: Option<bool>,
    /// How long it may take, with the fetching of its rows. Zero is no limit.
    pub timeout: Duration,
}

/// Names a statement whose rows are being fetched. Its client draws the name.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlCursor {
    /// The member that has it, if the client knows that.
    pub member: MemberId,
    /// Tells it from the client's others.
    pub id: Uuid,
}

/// What a statement has given since the last page.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SqlPage {
    /// The member to ask for the next.
    pub member: MemberId,
    /// `None` if the statement gives a count.
    pub columns: Option<Vec<SqlColumn>>,
    /// Each has a cell for each column.
    pub rows: Vec<Cells>,
    /// Whether there is more to fetch.
    pub has_more: bool,
    /// How many rows it has changed.
    pub count: u64,
    /// For a statement that was only described, the types that its parameters should have.
    pub parameters: Vec<SqlType>,
}

impl SqlType {
    const ALL: [(Self, &str, i32); 16] = [
        (Self::Varchar, "VARCHAR", TEXT),
        (Self::Boolean, "BOOLEAN", BOOL),
        (Self::TinyInt, "TINYINT", I8),
        (Self::SmallInt, "SMALLINT", I16),
        (Self::Integer, "INTEGER", I32),
        (Self::BigInt, "BIGINT", I64),
        (Self::Decimal, "DECIMAL", DECIMAL),
        (Self::Real, "REAL", F32),
        (Self::Double, "DOUBLE", F64),
        (Self::Date, "DATE", DATE),
        (Self::Time, "TIME", TIME),
        (Self::Timestamp, "TIMESTAMP", DATE_TIME),
        (Self::TimestampWithTimeZone, "TIMESTAMP WITH TIME ZONE", OFFSET_DATE_TIME),
        (Self::Object, "OBJECT", JAVA),
        (Self::Null, "NULL", NULL),
        (Self::Json, "JSON", JSON),
    ];

    /// Its name in SQL.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    #[doc(hidden)]
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|it| it.1.eq_ignore_ascii_case(name)).map(|it| it.0)
    }

    #[doc(hidden)]
    pub fn type_id(self) -> i32 {
        Self::ALL[self as usize].2
    }

    /// The type of a value that is serialized with this id.
    #[doc(hidden)]
    pub fn of(type_id: i32) -> Self {
        match type_id {
            CHAR | UUID => Self::Varchar,
            BIG_INTEGER => Self::Decimal,
            INSTANT => Self::TimestampWithTimeZone,
            _ => Self::ALL.iter().find(|it| it.2 == type_id).map_or(Self::Object, |it| it.0),
        }
    }
}

impl SqlColumn {
    #[doc(hidden)]
    pub fn new(name: impl Into<String>, kind: SqlType, is_nullable: bool) -> Self {
        Self { name: name.into(), kind, is_nullable }
    }
}

impl Data {
    /// A single value as text: a number's digits, or a date or time in ISO 8601. `None` for anything that has parts.
    #[doc(hidden)]
    pub fn to_sql_text(&self) -> Option<String> {
        let mut reader = ObjectReader::of(self);
        Some(match (self.plain(), reader.int().ok()?) {
            (Some(Plain::Text(text) | Plain::Json(text)), _) => text.into(),
            (Some(Plain::Bool(value)), _) => value.to_string(),
            (Some(Plain::I8(value)), _) => value.to_string(),
            (Some(Plain::I16(value)), _) => value.to_string(),
            (Some(Plain::I32(value)), _) => value.to_string(),
            (Some(Plain::I64(value)), _) => value.to_string(),
            (Some(Plain::F32(value)), _) => format!("{value:?}"),
            (Some(Plain::F64(value)), _) => format!("{value:?}"),
            (_, CHAR) => String::from_utf16_lossy(&[u16::from_be_bytes(reader.array().ok()?)]),
            (_, UUID) => Uuid::from_bytes(reader.array().ok()?).to_string(),
            (_, BIG_INTEGER) => decimal(reader.counted().ok()??, 0)?,
            (_, DECIMAL) => decimal(reader.counted().ok()??, reader.int().ok()?)?,
            (_, DATE) => date(&mut reader)?,
            (_, TIME) => time(&mut reader)?,
            (_, DATE_TIME) => format!("{}T{}", date(&mut reader)?, time(&mut reader)?),
            (_, OFFSET_DATE_TIME) => format!("{}T{}{}", date(&mut reader)?, time(&mut reader)?, offset(&mut reader)?),
            _ => return None,
        })
    }

    /// The same as JSON. What JSON has no type for becomes a string.
    #[doc(hidden)]
    pub fn to_sql_json(&self) -> Option<String> {
        let text = self.to_sql_text()?;
        let is_bare = match self.type_id()? {
            F32 | F64 => text.parse().is_ok_and(f64::is_finite),
            id => matches!(id, JSON | BOOL | I8 | I16 | I32 | I64 | BIG_INTEGER | DECIMAL),
        };
        Some(if is_bare { text } else { serde_json::Value::String(text).to_string() })
    }
}

/// `digits` is a big-endian two's complement. `None` if it is beyond what SQL's decimals can hold.
fn decimal(digits: &[u8], scale: i32) -> Option<String> {
    let sign = i128::from(digits.first()?.cast_signed()) >> 8;
    let number = digits.iter().try_fold(sign, |number, &byte| number.checked_mul(256)?.checked_add(byte.into()))?;
    let Ok(scale @ 1..) = usize::try_from(scale) else {
        return Some(number.checked_mul(10_i128.checked_pow(scale.unsigned_abs())?)?.to_string());
    };
    let digits = format!("{:01$}", number.unsigned_abs(), Some(scale + 1).filter(|&width| width < 256)?);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    Some(format!("{}{whole}.{fraction}", if number < 0 { "-" } else { "" }))
}

fn date(reader: &mut ObjectReader<'_>) -> Option<String> {
    let (year, [month, day]) = (reader.int().ok()?, reader.array().ok()?);
    Some(format!("{year:04}-{month:02}-{day:02}"))
}

fn time(reader: &mut ObjectReader<'_>) -> Option<String> {
    let ([hour, minute, second], nano) = (reader.array().ok()?, reader.int().ok()?);
    let fraction = format!(".{nano:09}");
    Some(format!("{hour:02}:{minute:02}:{second:02}{}", fraction.trim_end_matches('0').trim_end_matches('.')))
}

fn offset(reader: &mut ObjectReader<'_>) -> Option<String> {
    let seconds = reader.int().ok()?;
    let minutes = seconds.unsigned_abs() / 60;
    Some(format!("{}{:02}:{:02}", if seconds < 0 { '-' } else { '+' }, minutes / 60, minutes % 60))
}

#[test]
fn decimals_keep_their_sign_and_scale() {
    assert_eq!(decimal(&[0x04, 0xD2], 2).unwrap(), "12.34");
    assert_eq!(decimal(&[0xFB], 3).unwrap(), "-0.005");
    assert_eq!(decimal(&[7], -2).unwrap(), "700");
    assert_eq!(decimal(&[1; 17], 0), None);
}
