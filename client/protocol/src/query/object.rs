//! The inside of [`Data`]: big-endian fields, and nested objects as a type id and a payload.

use super::java;
use crate::{Data, Error, Result};

/// The numbers of Hazelcast's built-in serializers.
#[expect(missing_docs, reason = "named after the type that each writes")]
pub mod type_id {
    pub const NULL: i32 = 0;
    pub const PORTABLE: i32 = -1;
    pub const IDENTIFIED: i32 = -2;
    pub const I8: i32 = -3;
    pub const BOOL: i32 = -4;
    pub const CHAR: i32 = -5;
    pub const I16: i32 = -6;
    pub const I32: i32 = -7;
    pub const I64: i32 = -8;
    pub const F32: i32 = -9;
    pub const F64: i32 = -10;
    pub const TEXT: i32 = -11;
    pub const BYTES: i32 = -12;
    pub const TEXT_ARRAY: i32 = -20;
    pub const UUID: i32 = -21;
    /// `java.util.Date`.
    pub const INSTANT: i32 = -25;
    pub const BIG_INTEGER: i32 = -26;
    pub const DECIMAL: i32 = -27;
    pub const ARRAY: i32 = -28;
    pub const ARRAY_LIST: i32 = -29;
    pub const HASH_SET: i32 = -37;
    pub const LINKED_HASH_SET: i32 = -39;
    pub const DATE: i32 = -51;
    pub const TIME: i32 = -52;
    pub const DATE_TIME: i32 = -53;
    pub const OFFSET_DATE_TIME: i32 = -54;
    pub const COMPACT: i32 = -55;
    pub const JAVA: i32 = -100;
    pub const PICKLE: i32 = -120;
    pub const JSON: i32 = -130;
}

/// Reads fields from the front of what is left.
#[derive(Clone, Copy, Debug)]
pub struct ObjectReader<'a>(pub &'a [u8]);

impl<'a> ObjectReader<'a> {
    /// Reads on from the type id, which comes first as it does in a nested object.
    pub fn of(data: &'a Data) -> Self {
        Self(data.as_bytes().get(4..).unwrap_or_default())
    }

    /// The next `length` bytes.
    #[inline]
    pub fn bytes(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(truncated)
    }

    /// The bytes of a number.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or_else(truncated)?;
        self.0 = rest;
        Ok(*bytes)
    }

    /// One byte.
    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    /// An `i32`.
    #[inline]
    pub fn int(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    /// A length or a position.
    #[inline]
    pub fn count(&mut self) -> Result<usize> {
        usize::try_from(self.int()?).map_err(|_| Error::invalid("a serialized object has a negative length"))
    }

    /// Bytes after their length, which is negative for null.
    #[inline]
    pub fn counted(&mut self) -> Result<Option<&'a [u8]>> {
        usize::try_from(self.int()?).ok().map(|length| self.bytes(length)).transpose()
    }

    /// A string, or null.
    #[inline]
    pub fn text(&mut self) -> Result<Option<&'a str>> {
        self.counted()?.map(str::from_utf8).transpose().map_err(|_| Error::invalid("a string is not UTF-8"))
    }

    /// Items after their count, if that is at most `limit`.
    pub fn list<T>(&mut self, limit: usize, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        match self.count()? {
            count if count > limit => Err(Error::invalid(format!("a list has {count} items; the limit is {limit}"))),
            count => (0..count).map(|_| item(self)).collect(),
        }
    }

    /// A nested object, or null. Nothing says where one ends, so only the simple types can be read.
    pub fn object(&mut self) -> Result<Option<Data>> {
        use type_id::*;
        let id = self.int()?;
        let counted = || Self(self.0).count().map(|length| length + 4);
        let length = match id {
            NULL => return Ok(None),
            I8 | BOOL => 1,
            CHAR | I16 => 2,
            I32 | F32 => 4,
            I64 | F64 | INSTANT => 8,
            UUID => 16,
            DATE => 6,
            TIME => 7,
            DATE_TIME => 13,
            OFFSET_DATE_TIME => 17,
            TEXT | BYTES | JSON | BIG_INTEGER => counted()?,
            DECIMAL => counted()? + 4,
            JAVA => {
                let mut ahead = *self;
                java::Graph::read(&mut ahead)?;
                self.0.len() - ahead.0.len()
            }
            _ => {
                let only = "a string, number, boolean, UUID, date or time";
                let message = format!("a value in a query has type id {id}, and members compare only {only}");
                return Err(Error::unsupported(message).for_want_of_code());
            }
        };
        Ok(Some(ObjectWriter::new(id).bytes(self.bytes(length)?).finish()))
    }

    /// Passes the start of a `DataSerializable` of this class, if that is what comes next.
    pub(super) fn skip_named_class(&mut self, name: &str) -> bool {
        let mut ahead = *self;
        let is_next = ahead.int() == Ok(type_id::IDENTIFIED) && ahead.byte() == Ok(0) && ahead.text() == Ok(Some(name));
        *self = if is_next { ahead } else { *self };
        is_next
    }

    /// The class id of an `IdentifiedDataSerializable` from this factory, which makes `what`.
    pub fn class(&mut self, factory: i32, what: &str) -> Result<i32> {
        let id = self.int()?;
        if id == type_id::NULL {
            return Err(Error::invalid(format!("the {what} is null")));
        }
        if id != type_id::IDENTIFIED || self.byte()? != IDENTIFIED_ONLY || self.int()? != factory {
            return Err(Error::unsupported(format!("a custom {what} is Java code, which members cannot run"))
                .for_want_of_code());
        }
        self.int()
    }
}

/// The flags of a class that is named by its ids, and has no version.
const IDENTIFIED_ONLY: u8 = 1;

#[cold]
fn truncated() -> Error {
    Error::invalid("a serialized object ends too soon")
}

/// Builds [`Data`] field by field.
#[derive(Debug)]
pub struct ObjectWriter(pub Vec<u8>);

impl ObjectWriter {
    /// Starts an object of this type.
    pub fn new(type_id: i32) -> Self {
        let mut writer = Self(Vec::with_capacity(32));
        writer.int(0).int(type_id);
        writer
    }

    /// Starts an `IdentifiedDataSerializable`.
    pub fn identified(factory: i32, class: i32) -> Self {
        let mut writer = Self(vec![0; 4]);
        writer.class(factory, class);
        writer
    }

    /// Starts a nested `IdentifiedDataSerializable`.
    pub fn class(&mut self, factory: i32, class: i32) -> &mut Self {
        self.int(type_id::IDENTIFIED).bytes(&[IDENTIFIED_ONLY]).int(factory).int(class)
    }

    /// Bytes as they are.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    /// An `i32`.
    pub fn int(&mut self, number: i32) -> &mut Self {
        self.bytes(&number.to_be_bytes())
    }

    /// The length of a list.
    pub fn count(&mut self, count: usize) -> &mut Self {
        self.int(count as i32)
    }

    /// Bytes after their length.
    pub fn counted(&mut self, bytes: &[u8]) -> &mut Self {
        self.count(bytes.len()).bytes(bytes)
    }

    /// A string, or null.
    pub fn text<'a>(&mut self, text: impl Into<Option<&'a str>>) -> &mut Self {
        match text.into() {
            Some(text) => self.counted(text.as_bytes()),
            None => self.int(-1),
        }
    }

    /// A nested object, or null. Not for a Portable, whose offsets depend on where it stands.
    pub fn object(&mut self, object: Option<&Data>) -> &mut Self {
        match object {
            Some(data) => self.bytes(ObjectReader::of(data).0),
            None => self.int(type_id::NULL),
        }
    }

    /// What has been written.
    pub fn finish(&self) -> Data {
        Data::from_bytes(&self.0)
    }
}
