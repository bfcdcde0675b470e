//! What an index keeps of a scalar.

use bigdecimal::{BigDecimal, num_bigint::Sign};
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::{Class, Scalar, float_rank, int_rank, utf16_rank};

/// Bytes that sort as their scalars do, except that long ones which begin alike may tie.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(SmallVec<[u8; 16]>);

/// How much of a string counts, so that an index does not copy whole documents.
const TEXT_BYTES: usize = 127;
const DECIMAL_DIGITS: usize = 32;

impl Key {
    /// At or below every key of the class.
    pub(crate) fn floor(class: Class) -> Self {
        Self(SmallVec::from_slice(&[class as u8]))
    }

    /// Above every key of the class, and below those of the next.
    pub(crate) fn ceiling(class: Class) -> Self {
        Self(SmallVec::from_slice(&[class as u8 + 1]))
    }

    /// Above the key of every string that begins with this one.
    pub(crate) fn past_prefix(mut self) -> Self {
        self.0.push(u8::MAX);
        self
    }

    fn signed(&mut self, number: i64) -> &mut Self {
        self.0.extend_from_slice(&(number ^ i64::MIN).to_be_bytes());
        self
    }

    fn number(&mut self, (nearest, rest): (i64, i64)) {
        self.signed(nearest).0.extend_from_slice(&(rest as i16 ^ i16::MIN).to_be_bytes());
    }

    fn decimal(&mut self, value: &BigDecimal) {
        let (whole, scale) = value.as_bigint_and_scale();
        self.0.push(whole.sign() as u8);
        if whole.sign() == Sign::NoSign {
            return;
        }
        let start = self.0.len();
        let digits = whole.magnitude().to_radix_be(10);
        self.signed(digits.len() as i64 - scale);
        self.0.extend(digits.into_iter().chain([0; DECIMAL_DIGITS]).take(DECIMAL_DIGITS));
        if whole.sign() == Sign::Minus {
            self.0[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
}

impl Scalar<'_> {
    pub(crate) fn key(&self) -> Key {
        let mut key = Key::floor(self.class());
        match *self {
            Self::Null => {}
            Self::Bool(value) => key.0.push(value.into()),
            Self::Int(value, _) => key.number(int_rank(value)),
            Self::Float(value, _) => key.number(float_rank(value)),
            Self::Char(unit) => key.0.extend_from_slice(&unit.to_be_bytes()),
            Self::Text(ref text) => key.0.extend(text.bytes().take(TEXT_BYTES).map(utf16_rank)),
            Self::BigInteger(ref value) | Self::Decimal(ref value) => key.decimal(value),
            Self::Uuid(high, low) => _ = key.signed(high).signed(low),
            Self::Instant(millis) => _ = key.signed(millis),
            Self::Temporal(temporal) => {
                let (seconds, nano, _) = temporal.rank();
                key.signed(seconds).0.extend_from_slice(&(nano ^ i32::MIN).to_be_bytes());
            }
        }
        key
    }

    /// Equal scalars have equal hashes.
    pub(crate) fn hash(&self) -> u32 {
        if let Self::Text(text) = self { xxh3_64(text.as_bytes()) as u32 } else { xxh3_64(&self.key().0) as u32 }
    }
}
