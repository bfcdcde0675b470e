//! The values that can be compared, and their order, which is Java's.

mod codec;
mod convert;
mod key;
mod temporal;

use std::{borrow::Cow, cmp::Ordering};

use bigdecimal::BigDecimal;

pub(crate) use self::{codec::is_scalar, key::Key, temporal::Temporal};

/// A value with no parts. It keeps its exact type, because results go back in that type.
#[derive(Clone, Debug)]
pub(crate) enum Scalar<'a> {
    Null,
    Bool(bool),
    /// An integer, with the type id of its width.
    Int(i64, i32),
    /// A float, with the type id of its width.
    Float(f64, i32),
    Char(u16),
    Text(Cow<'a, str>),
    BigInteger(Box<BigDecimal>),
    Decimal(Box<BigDecimal>),
    Uuid(i64, i64),
    /// Milliseconds since 1970.
    Instant(i64),
    Temporal(Temporal),
}

/// Scalars of one class compare with each other. A literal is converted to the attribute's class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    Null,
    Bool,
    Number,
    Char,
    Text,
    BigInteger,
    Decimal,
    Uuid,
    Instant,
    Date,
    Time,
    DateTime,
    OffsetDateTime,
}

impl Class {
    pub(crate) const ALL: [Self; 13] = {
        use Class::*;
        [Null, Bool, Number, Char, Text, BigInteger, Decimal, Uuid, Instant, Date, Time, DateTime, OffsetDateTime]
    };

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool => "a boolean",
            Self::Number => "a number",
            Self::Char => "a character",
            Self::Text => "a string",
            Self::BigInteger => "a big integer",
            Self::Decimal => "a decimal",
            Self::Uuid => "a UUID",
            Self::Instant => "a java.util.Date",
            Self::Date => "a date",
            Self::Time => "a time",
            Self::DateTime => "a date and time",
            Self::OffsetDateTime => "a date and time with an offset",
        }
    }
}

impl Scalar<'_> {
    #[inline]
    pub(crate) fn class(&self) -> Class {
        match self {
            Self::Null => Class::Null,
            Self::Bool(_) => Class::Bool,
            Self::Int(..) | Self::Float(..) => Class::Number,
            Self::Char(_) => Class::Char,
            Self::Text(_) => Class::Text,
            Self::BigInteger(_) => Class::BigInteger,
            Self::Decimal(_) => Class::Decimal,
            Self::Uuid(..) => Class::Uuid,
            Self::Instant(_) => Class::Instant,
            Self::Temporal(temporal) => temporal.class,
        }
    }

    /// A total order: by class, and within a class as Java has it.
    #[inline]
    pub(crate) fn order(&self, other: &Scalar<'_>) -> Ordering {
        use Scalar::*;
        match (self, other) {
            (Int(a, _), Int(b, _)) | (Instant(a), Instant(b)) => a.cmp(b),
            (Text(a), Text(b)) => match a.bytes().zip(b.bytes()).find(|(a, b)| a != b) {
                Some((a, b)) => utf16_rank(a).cmp(&utf16_rank(b)),
                None => a.len().cmp(&b.len()),
            },
            (Int(a, _), Float(b, _)) => int_rank(*a).cmp(&float_rank(*b)),
            (Float(a, _), Int(b, _)) => float_rank(*a).cmp(&int_rank(*b)),
            (Float(a, _), Float(b, _)) => float_rank(*a).cmp(&float_rank(*b)),
            (Bool(a), Bool(b)) => a.cmp(b),
            (Char(a), Char(b)) => a.cmp(b),
            (BigInteger(a), BigInteger(b)) | (Decimal(a), Decimal(b)) => a.cmp(b),
            (Uuid(a, b), Uuid(c, d)) => (a, b).cmp(&(c, d)),
            (Temporal(a), Temporal(b)) => (a.class, a.rank()).cmp(&(b.class, b.rank())),
            _ => self.class().cmp(&other.class()),
        }
    }

    pub(crate) fn into_owned(self) -> Scalar<'static> {
        match self {
            Self::Null => Scalar::Null,
            Self::Bool(value) => Scalar::Bool(value),
            Self::Int(value, id) => Scalar::Int(value, id),
            Self::Float(value, id) => Scalar::Float(value, id),
            Self::Char(value) => Scalar::Char(value),
            Self::Text(text) => Scalar::Text(text.into_owned().into()),
            Self::BigInteger(value) => Scalar::BigInteger(value),
            Self::Decimal(value) => Scalar::Decimal(value),
            Self::Uuid(high, low) => Scalar::Uuid(high, low),
            Self::Instant(millis) => Scalar::Instant(millis),
            Self::Temporal(temporal) => Scalar::Temporal(temporal),
        }
    }
}

/// Orders UTF-8 as UTF-16 would be, where U+E000 to U+FFFF come after all that takes two units.
fn utf16_rank(byte: u8) -> u8 {
    if matches!(byte, 0xEE | 0xEF) { byte + 7 } else { byte }
}

/// Orders numbers exactly, whatever their types: the nearest `f64`, and what that leaves over.
fn int_rank(int: i64) -> (i64, i64) {
    let nearest = int as f64;
    (float_rank(nearest).0, (i128::from(int) - nearest as i128) as i64)
}

/// Negative zero is below zero, and every NaN is one value above infinity.
fn float_rank(float: f64) -> (i64, i64) {
    let bits = if float.is_nan() { i64::MAX } else { float.to_bits() as i64 };
    (if bits < 0 { bits ^ i64::MAX } else { bits }, 0)
}
