use std::fmt;

use bytes::{BufMut, Bytes};
use serde::{Deserialize, Serialize};

/// A key or value as clients serialize it: a partition hash, a type id and a payload, big-endian.
///
/// Members treat it as opaque. Two keys are equal when their bytes are.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Data(Bytes);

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
    /// Wraps bytes that a client serialized.
    pub fn from_bytes(bytes: Bytes) -> Self {
        Self(bytes)
    }

    /// The serialized form, header included.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The length of the serialized form.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Which serializer wrote the payload.
    pub fn type_id(&self) -> Option<i32> {
        self.header_field(4)
    }

    /// The payload, if it is well formed and of a type that all languages share.
    pub fn plain(&self) -> Option<Plain<'_>> {
        let payload = self.payload();
        Some(match self.type_id()? {
            BOOL => Plain::Bool(u8::from_be_bytes(payload.try_into().ok()?) != 0),
            I8 => Plain::I8(i8::from_be_bytes(payload.try_into().ok()?)),
            I16 => Plain::I16(i16::from_be_bytes(payload.try_into().ok()?)),
            I32 => Plain::I32(i32::from_be_bytes(payload.try_into().ok()?)),
            I64 => Plain::I64(i64::from_be_bytes(payload.try_into().ok()?)),
            F32 => Plain::F32(f32::from_be_bytes(payload.try_into().ok()?)),
            F64 => Plain::F64(f64::from_be_bytes(payload.try_into().ok()?)),
            TEXT => Plain::Text(str::from_utf8(counted(payload)?).ok()?),
            JSON => Plain::Json(str::from_utf8(counted(payload)?).ok()?),
            BYTES => Plain::Bytes(counted(payload)?),
            _ => return None,
        })
    }

    /// The hash of the payload, whatever the header says.
    pub fn payload_hash(&self) -> u32 {
        murmur3::murmur3_32_of_slice(self.payload(), HASH_SEED)
    }

    pub(crate) fn partition_hash(&self) -> i32 {
        self.header_field(0).filter(|&hash| hash != 0).unwrap_or_else(|| self.payload_hash() as i32)
    }

    fn header_field(&self, offset: usize) -> Option<i32> {
        Some(i32::from_be_bytes(*self.0.get(offset..)?.first_chunk()?))
    }

    fn payload(&self) -> &[u8] {
        self.0.get(HEADER..).unwrap_or_default()
    }

    fn new(type_id: i32, parts: &[&[u8]]) -> Self {
        let size = HEADER + parts.iter().map(|part| part.len()).sum::<usize>();
        let mut bytes = Vec::with_capacity(size);
        bytes.put_i32(0);
        bytes.put_i32(type_id);
        parts.iter().for_each(|part| bytes.put_slice(part));
        Self(bytes.into())
    }
}

/// The bytes after a length, if the length is right.
fn counted(payload: &[u8]) -> Option<&[u8]> {
    let (length, rest) = payload.split_first_chunk()?;
    (u32::from_be_bytes(*length) as usize == rest.len()).then_some(rest)
}

impl From<Plain<'_>> for Data {
    fn from(plain: Plain<'_>) -> Self {
        let counted = |type_id, bytes: &[u8]| Self::new(type_id, &[&(bytes.len() as u32).to_be_bytes(), bytes]);
        match plain {
            Plain::Bool(value) => Self::new(BOOL, &[&[u8::from(value)]]),
            Plain::I8(value) => Self::new(I8, &[&value.to_be_bytes()]),
            Plain::I16(value) => Self::new(I16, &[&value.to_be_bytes()]),
            Plain::I32(value) => Self::new(I32, &[&value.to_be_bytes()]),
            Plain::I64(value) => Self::new(I64, &[&value.to_be_bytes()]),
            Plain::F32(value) => Self::new(F32, &[&value.to_be_bytes()]),
            Plain::F64(value) => Self::new(F64, &[&value.to_be_bytes()]),
            Plain::Text(text) => counted(TEXT, text.as_bytes()),
            Plain::Json(text) => counted(JSON, text.as_bytes()),
            Plain::Bytes(bytes) => counted(BYTES, bytes),
        }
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
