//! Keys and values, in the serialized form that Hazelcast's clients give them.
//!
//! Members store and compare the bytes without decoding them. [`Plain`] reads the types that all languages share,
//! and [`Packed`] drops the redundant header for storage.

use std::{
    cmp::Ordering,
    fmt,
    hash::{Hash, Hasher},
    iter,
    sync::Arc,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Visitor};

use super::document::LABELLED;

/// A key or value as clients serialize it: a partition hash, a type id and a payload, big-endian.
///
/// Members treat it as opaque. Two keys are equal when their bytes are.
#[derive(Clone)]
pub struct Data(Bytes);

/// Numbers and short keys need no allocation.
#[derive(Clone)]
enum Bytes {
    Inline(u8, [u8; INLINE]),
    Shared(Arc<[u8]>),
}

const INLINE: usize = 30;

/// [`Data`] with its header, which is nearly always one of a few, reduced to a byte. Two of these
/// are equal when their data is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Packed<'a> {
    /// What comes before the body. Zero is nothing.
    pub header: u8,
    /// The rest.
    pub body: &'a [u8],
}

/// The payloads that every client language understands.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "named after the type that each holds")]
pub enum Plain<'a> {
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    F32(f32),
    F64(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    Json(&'a str),
}

const HEADER: usize = 8;
const HASH_SEED: u32 = 0x0100_0193;

const I8: i32 = -3;
const BOOL: i32 = -4;
const I16: i32 = -6;
const I32: i32 = -7;
const I64: i32 = -8;
const F32: i32 = -9;
const F64: i32 = -10;
const TEXT: i32 = -11;
const BYTES: i32 = -12;
const JSON: i32 = -130;

impl Data {
    /// Copies bytes that a client serialized.
    #[inline]
    pub fn from_bytes(bytes: &[u8]) -> Self {
        if bytes.len() > INLINE { Self(Bytes::Shared(bytes.into())) } else { Self::join([], bytes) }
    }

    /// The serialized form, header included.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        match &self.0 {
            Bytes::Inline(length, bytes) => &bytes[..usize::from(*length)],
            Bytes::Shared(bytes) => bytes,
        }
    }

    /// The length of the serialized form.
    #[inline]
    pub fn size(&self) -> usize {
        self.as_bytes().len()
    }

    /// The form in which to store many.
    #[inline(always)]
    pub fn packed(&self) -> Packed<'_> {
        // A built-in type's id is a small negative number, and a length after it says nothing new.
        let builtin = self.type_id().filter(|_| self.header_field(0) == Some(0));
        let packed = builtin.and_then(|id| {
            let body = if is_counted(id) { counted(self.payload())? } else { self.payload() };
            Some(Packed { header: u8::try_from(id.checked_neg()?).ok().filter(|&header| header > 0)?, body })
        });
        packed.unwrap_or(Packed { header: 0, body: self.as_bytes() })
    }

    /// Which serializer wrote the payload.
    #[inline]
    pub fn type_id(&self) -> Option<i32> {
        self.header_field(4)
    }

    /// Whether it stands for no value, as Node's client writes that.
    pub fn is_null(&self) -> bool {
        self.type_id().is_none_or(|id| id == 0)
    }

    /// The payload, if it is well formed and of a type that all languages share.
    #[inline]
    pub fn plain(&self) -> Option<Plain<'_>> {
        match self.type_id()? {
            LABELLED => Some(self.label()?.1),
            type_id => Plain::read(type_id, self.payload()),
        }
    }

    /// About how much memory it takes as one of many.
    #[inline]
    pub fn size_in_list(&self) -> usize {
        size_of::<Self>() + self.size()
    }

    #[inline]
    pub(crate) fn partition_hash(&self) -> i32 {
        let of_payload = || murmur3::murmur3_32_of_slice(self.payload(), HASH_SEED) as i32;
        self.header_field(0).filter(|&hash| hash != 0).unwrap_or_else(of_payload)
    }

    #[inline]
    fn header_field(&self, offset: usize) -> Option<i32> {
        Some(i32::from_be_bytes(*self.as_bytes().get(offset..)?.first_chunk()?))
    }

    #[inline]
    fn payload(&self) -> &[u8] {
        self.as_bytes().get(HEADER..).unwrap_or_default()
    }

    #[inline]
    fn new(type_id: i32, body: &[u8]) -> Self {
        let [a, b, c, d] = type_id.to_be_bytes();
        let [e, f, g, h] = (body.len() as u32).to_be_bytes();
        match is_counted(type_id) {
            true => Self::join([0, 0, 0, 0, a, b, c, d, e, f, g, h], body),
            false => Self::join([0, 0, 0, 0, a, b, c, d], body),
        }
    }

    #[inline]
    fn join<const N: usize>(header: [u8; N], body: &[u8]) -> Self {
        let size = N + body.len();
        let fill = |bytes: &mut [u8]| {
            bytes[..N].copy_from_slice(&header);
            bytes[N..size].copy_from_slice(body);
        };
        if size <= INLINE {
            let mut bytes = [0; INLINE];
            fill(&mut bytes);
            return Self(Bytes::Inline(size as u8, bytes));
        }
        let mut bytes = Arc::from_iter(iter::repeat_n(0, size));
        fill(Arc::get_mut(&mut bytes).expect("it is new"));
        Self(Bytes::Shared(bytes))
    }
}

impl<'a> Plain<'a> {
    #[inline]
    pub(super) fn read(type_id: i32, payload: &'a [u8]) -> Option<Self> {
        Some(match type_id {
            BOOL => Self::Bool(u8::from_be_bytes(payload.try_into().ok()?) != 0),
            I8 => Self::I8(i8::from_be_bytes(payload.try_into().ok()?)),
            I16 => Self::I16(i16::from_be_bytes(payload.try_into().ok()?)),
            I32 => Self::I32(i32::from_be_bytes(payload.try_into().ok()?)),
            I64 => Self::I64(i64::from_be_bytes(payload.try_into().ok()?)),
            F32 => Self::F32(f32::from_be_bytes(payload.try_into().ok()?)),
            F64 => Self::F64(f64::from_be_bytes(payload.try_into().ok()?)),
            TEXT => Self::Text(str::from_utf8(counted(payload)?).ok()?),
            JSON => Self::Json(str::from_utf8(counted(payload)?).ok()?),
            BYTES => Self::Bytes(counted(payload)?),
            _ => return None,
        })
    }
}

/// Whether the payload begins with its own length.
#[inline]
fn is_counted(type_id: i32) -> bool {
    matches!(type_id, TEXT | BYTES | JSON)
}

/// The bytes after a length, if the length is right.
#[inline]
fn counted(payload: &[u8]) -> Option<&[u8]> {
    let (length, rest) = payload.split_first_chunk()?;
    (u32::from_be_bytes(*length) as usize == rest.len()).then_some(rest)
}

impl From<Plain<'_>> for Data {
    #[inline]
    fn from(plain: Plain<'_>) -> Self {
        match plain {
            Plain::Bool(value) => Self::new(BOOL, &[u8::from(value)]),
            Plain::I8(value) => Self::new(I8, &value.to_be_bytes()),
            Plain::I16(value) => Self::new(I16, &value.to_be_bytes()),
            Plain::I32(value) => Self::new(I32, &value.to_be_bytes()),
            Plain::I64(value) => Self::new(I64, &value.to_be_bytes()),
            Plain::F32(value) => Self::new(F32, &value.to_be_bytes()),
            Plain::F64(value) => Self::new(F64, &value.to_be_bytes()),
            Plain::Text(text) => Self::new(TEXT, text.as_bytes()),
            Plain::Json(text) => Self::new(JSON, text.as_bytes()),
            Plain::Bytes(bytes) => Self::new(BYTES, bytes),
        }
    }
}

impl From<Packed<'_>> for Data {
    #[inline]
    fn from(Packed { header, body }: Packed<'_>) -> Self {
        if header == 0 { Self::from_bytes(body) } else { Self::new(-i32::from(header), body) }
    }
}

impl From<&str> for Data {
    fn from(text: &str) -> Self {
        Plain::Text(text).into()
    }
}

impl fmt::Debug for Data {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.plain() {
            Some(plain) if self.size() <= 80 => plain.fmt(f),
            _ => write!(f, "Data({} bytes)", self.size()),
        }
    }
}

impl PartialEq for Data {
    fn eq(&self, other: &Self) -> bool {
        self.as_bytes() == other.as_bytes()
    }
}

impl Eq for Data {}

impl PartialOrd for Data {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Data {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_bytes().cmp(other.as_bytes())
    }
}

impl Hash for Data {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.as_bytes().hash(state);
    }
}

impl Serialize for Data {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.as_bytes())
    }
}

impl<'de> Deserialize<'de> for Data {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Copier;

        impl Visitor<'_> for Copier {
            type Value = Data;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("bytes")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Data, E> {
                Ok(Data::from_bytes(bytes))
            }
        }

        deserializer.deserialize_bytes(Copier)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_bytes_come_back_from_packing(
            hash in prop_oneof![Just(0_i32), any::<i32>()],
            type_id in prop_oneof![-300..3_i32, Just(TEXT), Just(i32::MIN)],
            claimed in 0..4_u32,
            body in prop_oneof![prop::collection::vec(any::<u8>(), 0..4), prop::collection::vec(any::<u8>(), 0..40)],
            cut in prop_oneof![Just(usize::MAX), 0..14_usize],
        ) {
            let whole = [&hash.to_be_bytes()[..], &type_id.to_be_bytes(), &claimed.to_be_bytes(), &body].concat();
            let bytes = &whole[..cut.min(whole.len())];
            let unpacked = Data::from(Data::from_bytes(bytes).packed());
            prop_assert_eq!(unpacked.as_bytes(), bytes);
        }
    }

    #[test]
    fn packing_leaves_only_the_content() {
        assert_eq!(Data::from("hazel").packed().body, b"hazel");
        assert_eq!(Data::from(Plain::I16(7)).packed().body, [0, 7]);
    }
}
