//! Scalars as they are serialized, which is the same inside Compact and Portable as alone.

use bigdecimal::{BigDecimal, num_bigint::BigInt};
use filbert_protocol::{Data, Error, ObjectReader, ObjectWriter, Result, type_id::*};

use super::{Class, Scalar, Temporal};

/// Bounds the digits and the exponent of a big number, since arithmetic on one can fill in zeros.
pub(super) const MAX_DIGITS: usize = 2048;

pub(crate) fn is_scalar(id: i32) -> bool {
    matches!(id, NULL | TEXT..=I8 | UUID | DECIMAL..=INSTANT | OFFSET_DATE_TIME..=DATE)
}

impl<'a> Scalar<'a> {
    pub(crate) fn from_data(data: &'a Data) -> Result<Self> {
        let mut reader = ObjectReader::of(data);
        Self::read(reader.int()?, &mut reader)
    }

    #[inline]
    pub(crate) fn read(id: i32, reader: &mut ObjectReader<'a>) -> Result<Self> {
        Ok(match id {
            NULL => Self::Null,
            BOOL => Self::Bool(reader.byte()? != 0),
            I8 => Self::Int(i8::from_be_bytes(reader.array()?).into(), id),
            I16 => Self::Int(i16::from_be_bytes(reader.array()?).into(), id),
            I32 => Self::Int(reader.int()?.into(), id),
            I64 => Self::Int(i64::from_be_bytes(reader.array()?), id),
            F32 => Self::Float(f32::from_be_bytes(reader.array()?).into(), id),
            F64 => Self::Float(f64::from_be_bytes(reader.array()?), id),
            TEXT => reader.text()?.map_or(Self::Null, |text| Self::Text(text.into())),
            _ => Self::read_rare(id, reader, false)?,
        })
    }

    pub(crate) fn read_rare(id: i32, reader: &mut ObjectReader<'a>, short_year: bool) -> Result<Self> {
        Ok(match id {
            CHAR => Self::Char(u16::from_be_bytes(reader.array()?)),
            UUID => Self::Uuid(i64::from_be_bytes(reader.array()?), i64::from_be_bytes(reader.array()?)),
            INSTANT => Self::Instant(i64::from_be_bytes(reader.array()?)),
            BIG_INTEGER => Self::BigInteger(big(reader.counted()?, 0)?),
            DECIMAL => Self::Decimal(big(reader.counted()?, reader.int()?)?),
            DATE => Self::Temporal(Temporal::read(Class::Date, reader, short_year)?),
            TIME => Self::Temporal(Temporal::read(Class::Time, reader, short_year)?),
            DATE_TIME => Self::Temporal(Temporal::read(Class::DateTime, reader, short_year)?),
            OFFSET_DATE_TIME => Self::Temporal(Temporal::read(Class::OffsetDateTime, reader, short_year)?),
            _ => return Err(Error::invalid(format!("a value with type id {id} cannot be compared"))),
        })
    }

    pub(crate) fn type_id(&self) -> i32 {
        match self {
            Self::Null => NULL,
            Self::Bool(_) => BOOL,
            Self::Int(_, id) | Self::Float(_, id) => *id,
            Self::Char(_) => CHAR,
            Self::Text(_) => TEXT,
            Self::BigInteger(_) => BIG_INTEGER,
            Self::Decimal(_) => DECIMAL,
            Self::Uuid(..) => UUID,
            Self::Instant(_) => INSTANT,
            Self::Temporal(temporal) => match temporal.class {
                Class::Date => DATE,
                Class::Time => TIME,
                Class::DateTime => DATE_TIME,
                _ => OFFSET_DATE_TIME,
            },
        }
    }

    /// Writes the payload alone.
    pub(crate) fn write(&self, writer: &mut ObjectWriter) {
        match *self {
            Self::Null => {}
            Self::Bool(value) => _ = writer.bytes(&[value.into()]),
            Self::Int(value, I8) => _ = writer.bytes(&(value as i8).to_be_bytes()),
            Self::Int(value, I16) => _ = writer.bytes(&(value as i16).to_be_bytes()),
            Self::Int(value, I32) => _ = writer.int(value as i32),
            Self::Int(value, _) | Self::Instant(value) => _ = writer.bytes(&value.to_be_bytes()),
            Self::Float(value, F32) => _ = writer.bytes(&(value as f32).to_be_bytes()),
            Self::Float(value, _) => _ = writer.bytes(&value.to_be_bytes()),
            Self::Char(value) => _ = writer.bytes(&value.to_be_bytes()),
            Self::Text(ref text) => _ = writer.text(&**text),
            Self::BigInteger(ref value) => {
                writer.counted(&value.with_scale(0).into_bigint_and_scale().0.to_signed_bytes_be());
            }
            Self::Decimal(ref value) => {
                let (digits, scale) = value.as_bigint_and_scale();
                writer.counted(&digits.to_signed_bytes_be()).int(scale as i32);
            }
            Self::Uuid(high, low) => _ = writer.bytes(&high.to_be_bytes()).bytes(&low.to_be_bytes()),
            Self::Temporal(temporal) => temporal.write(writer),
        }
    }

    pub(crate) fn to_data(&self) -> Data {
        let mut writer = ObjectWriter::new(self.type_id());
        self.write(&mut writer);
        writer.finish()
    }
}

fn big(digits: Option<&[u8]>, scale: i32) -> Result<Box<BigDecimal>> {
    // A byte holds more than two digits.
    match digits.filter(|digits| digits.len() <= MAX_DIGITS / 2 && scale.unsigned_abs() as usize <= MAX_DIGITS) {
        Some(digits) => Ok(BigDecimal::new(BigInt::from_signed_bytes_be(digits), scale.into()).into()),
        None => Err(Error::invalid(format!("a query cannot read a number of more than {MAX_DIGITS} digits"))),
    }
}
