//! How a literal takes the class of the attribute that it meets. The text form has only strings.

use std::fmt;

use bigdecimal::{BigDecimal, ToPrimitive, num_bigint::BigInt};
use filbert_protocol::type_id::{F32, F64, I64};

use super::{Class, Scalar, Temporal, codec::MAX_DIGITS};

impl Scalar<'_> {
    /// Null stays null. A big number also stays as it is for a primitive, and so never equals one.
    pub(crate) fn convert(&self, class: Class) -> Option<Scalar<'static>> {
        use Scalar::*;
        Some(match (self, class) {
            (Null, _) | (_, Class::Null) | (BigInteger(_) | Decimal(_), Class::Number) => self.clone().into_owned(),
            _ if self.class() == class => self.clone().into_owned(),
            (_, Class::Text) => Text(self.to_string().into()),
            (Text(text), _) => parse(text, class)?,
            (Bool(value), Class::BigInteger | Class::Decimal) => Int(i64::from(*value), I64).convert(class)?,
            (Char(_), Class::BigInteger | Class::Decimal) => parse(&self.to_string(), class)?,
            (Decimal(value), Class::BigInteger) => BigInteger(value.with_scale(0).into()),
            (BigInteger(value), Class::Decimal) => Decimal(value.clone()),
            (Float(value, _), Class::Decimal) => parse(&Float(*value, F64).to_string(), class)?,
            (_, Class::Decimal) => Decimal(Box::new(self.long()?.into())),
            (_, Class::BigInteger) => BigInteger(Box::new(self.long()?.into())),
            (_, Class::Bool) => Bool(self.int()? != 0),
            (_, Class::Char) => Char(self.int()? as u16),
            (_, Class::Instant) => Instant(self.long()?),
            (_, Class::Number | Class::Uuid) => return None,
            (_, _) => Temporal(self::Temporal::at_millis(class, self.long()?)?),
        })
    }

    /// Java's `longValue`: it drops the fraction, and of a big number all but the low bits.
    pub(crate) fn long(&self) -> Option<i64> {
        match self {
            Self::Int(value, _) => Some(*value),
            Self::Float(value, _) => Some(*value as i64),
            Self::BigInteger(value) | Self::Decimal(value) => {
                let low_bits = value.with_scale(0).into_bigint_and_scale().0 & BigInt::from(u64::MAX);
                low_bits.to_u64().map(u64::cast_signed)
            }
            _ => None,
        }
    }

    fn int(&self) -> Option<i32> {
        if let Self::Float(value, _) = self { Some(*value as i32) } else { self.long().map(|long| long as i32) }
    }

    /// The nearest `f64`.
    pub(crate) fn double(&self) -> Option<f64> {
        match self {
            Self::Int(value, _) => Some(*value as f64),
            Self::Float(value, _) => Some(*value),
            // Parsing rounds correctly, and `to_f64` does not always.
            Self::BigInteger(value) | Self::Decimal(value) => value.to_scientific_notation().parse().ok(),
            _ => None,
        }
    }

    /// A primitive number that is whole, and within range.
    pub(crate) fn exact_long(&self) -> Option<i64> {
        self.long().filter(|&long| self.order(&Self::Int(long, I64)).is_eq())
    }

    /// A primitive number that an `f64` holds.
    pub(crate) fn exact_double(&self) -> Option<f64> {
        self.double().filter(|&double| self.order(&Self::Float(double, F64)).is_eq())
    }
}

fn parse(text: &str, class: Class) -> Option<Scalar<'static>> {
    let big = || {
        let value: BigDecimal = (text.len() <= MAX_DIGITS && !text.contains('_')).then(|| text.parse().ok())??;
        (value.fractional_digit_count().unsigned_abs() <= MAX_DIGITS as u64).then(|| Box::new(value))
    };
    Some(match class {
        Class::Bool => Scalar::Bool(text.eq_ignore_ascii_case("true")),
        Class::Number => match text.parse() {
            Ok(long) => Scalar::Int(long, I64),
            Err(_) => Scalar::Float(parse_double(text)?, F64),
        },
        Class::Char => {
            let mut units = text.encode_utf16();
            Scalar::Char(units.next().filter(|_| units.next().is_none())?)
        }
        Class::BigInteger if !text.contains(['.', 'e', 'E']) => Scalar::BigInteger(big()?),
        Class::Decimal => Scalar::Decimal(big()?),
        Class::Uuid => {
            let (high, low) = uuid::Uuid::try_parse(text).ok()?.as_u64_pair();
            Scalar::Uuid(high as i64, low as i64)
        }
        Class::Date | Class::Time | Class::DateTime | Class::OffsetDateTime => {
            Scalar::Temporal(Temporal::parse(class, text)?)
        }
        Class::Null | Class::Text | Class::BigInteger | Class::Instant => return None,
    })
}

/// Java allows spaces and a type suffix, and is strict about the words.
fn parse_double(text: &str) -> Option<f64> {
    let text = text.trim_ascii();
    if matches!(text.trim_start_matches(['+', '-']), "NaN" | "Infinity") {
        return text.parse().ok();
    }
    let digits = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
    digits.ends_with(|last: char| last.is_ascii_digit() || last == '.').then(|| digits.parse().ok())?
}

/// As Java prints it, which is what a string attribute is compared with.
impl fmt::Display for Scalar<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => value.fmt(f),
            Self::Int(value, _) | Self::Instant(value) => value.fmt(f),
            Self::Float(value, F32) => write_float(f, value, value as f32),
            Self::Float(value, _) => write_float(f, value, value),
            Self::Char(unit) => String::from_utf16_lossy(&[unit]).fmt(f),
            Self::Text(ref text) => text.fmt(f),
            Self::BigInteger(ref value) | Self::Decimal(ref value) => value.write_plain_string(f),
            Self::Uuid(high, low) => uuid::Uuid::from_u64_pair(high as u64, low as u64).fmt(f),
            Self::Temporal(temporal) => temporal.fmt(f),
        }
    }
}

fn write_float(f: &mut fmt::Formatter<'_>, value: f64, digits: impl fmt::Debug + fmt::UpperExp) -> fmt::Result {
    if value.is_infinite() {
        f.write_str(if value < 0.0 { "-Infinity" } else { "Infinity" })
    } else if value == 0.0 || value.is_nan() || (1e-3..1e7).contains(&value.abs()) {
        write!(f, "{digits:?}")
    } else {
        let text = format!("{digits:E}");
        f.write_str(&if text.contains('.') { text } else { text.replace('E', ".0E") })
    }
}
