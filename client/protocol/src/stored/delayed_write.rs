//! The value of an entry in a map's backlog.

use std::time::Duration;

use super::{Data, Plain};

/// A write that a map's store has yet to get. It is stored as a byte array: the time in milliseconds as eight
/// big-endian bytes, and then the value's own bytes, of which a delete has none.
#[derive(Debug, PartialEq)]
pub struct DelayedWrite {
    /// When it is to be stored, as a time since 1970.
    pub due: Duration,
    /// `None` for a delete.
    pub value: Option<Data>,
}

impl DelayedWrite {
    /// The form in which it is stored.
    pub fn to_data(&self) -> Data {
        let due = (self.due.as_millis() as u64).to_be_bytes();
        Plain::Bytes(&[&due[..], self.value.as_ref().map_or(&[][..], Data::as_bytes)].concat()).into()
    }

    /// `None` if it is something else.
    pub fn from_data(data: &Data) -> Option<Self> {
        let Plain::Bytes(bytes) = data.plain()? else { return None };
        let (due, value) = bytes.split_first_chunk()?;
        let value = (!value.is_empty()).then(|| Data::from_bytes(value));
        Some(Self { due: Duration::from_millis(u64::from_be_bytes(*due)), value })
    }
}
