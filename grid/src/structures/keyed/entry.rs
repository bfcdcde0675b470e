//! An entry in either of its two forms, and the bytes of the small one.

use std::time::Duration;

use filbert_protocol::{Data, Packed};

use crate::env::Moment;

/// A larger entry has allocations of its own, which replies and copies can share.
pub(super) const MAX_SMALL: usize = 2048;
const HEADER: usize = 6;
const DEADLINE: usize = 12;
/// In the value's length.
const HAS_DEADLINE: u16 = 1 << 15;

#[derive(Clone, Copy)]
pub(in crate::structures) enum Entry<'a> {
    Small(Record<'a>),
    Large(&'a Large),
}

#[derive(Clone)]
pub(in crate::structures) struct Large {
    pub(super) key: Data,
    pub(super) value: Data,
    pub(super) deadline: Option<Moment>,
}

/// Stored as the headers of key and value, their lengths, their bodies, and any deadline.
#[derive(Clone, Copy)]
pub(in crate::structures) struct Record<'a> {
    pub(super) key: Packed<'a>,
    pub(super) value: Packed<'a>,
    pub(super) deadline: Option<Moment>,
}

impl<'a> Entry<'a> {
    pub(in crate::structures) fn key(self) -> Data {
        match self {
            Self::Small(record) => record.key.into(),
            Self::Large(large) => large.key.clone(),
        }
    }

    pub(in crate::structures) fn value(self) -> Data {
        match self {
            Self::Small(record) => record.value.into(),
            Self::Large(large) => large.value.clone(),
        }
    }

    pub(in crate::structures) fn has_value(self, value: &Data) -> bool {
        self.record().value == value.packed()
    }

    pub(in crate::structures) fn deadline(self) -> Option<Moment> {
        self.record().deadline
    }

    pub(super) fn size(self) -> usize {
        self.record().size()
    }

    #[inline]
    pub(super) fn record(self) -> Record<'a> {
        match self {
            Self::Small(record) => record,
            Self::Large(Large { key, value, deadline }) => {
                Record { key: key.packed(), value: value.packed(), deadline: *deadline }
            }
        }
    }
}

impl<'a> Record<'a> {
    /// The record that [`write`](Self::write) put at the start of `bytes`.
    #[inline]
    pub(super) fn read(bytes: &'a [u8]) -> Self {
        let (&[key_header, value_header, a, b, c, d], rest) = bytes.split_first_chunk().expect("a record is whole");
        let (key_length, value_length) = (u16::from_le_bytes([a, b]), u16::from_le_bytes([c, d]));
        let (key, rest) = rest.split_at(key_length.into());
        let (value, rest) = rest.split_at((value_length & !HAS_DEADLINE).into());
        let deadline = rest.first_chunk::<DEADLINE>().filter(|_| value_length & HAS_DEADLINE != 0);
        let deadline = deadline.map(|&[seconds @ .., a, b, c, d]| {
            Moment(Duration::new(u64::from_le_bytes(seconds), u32::from_le_bytes([a, b, c, d])))
        });
        Self {
            key: Packed { header: key_header, body: key },
            value: Packed { header: value_header, body: value },
            deadline,
        }
    }

    /// Like [`read`](Self::read), for bytes from a peer, where a deadline would mean nothing.
    pub(super) fn read_foreign(bytes: &'a [u8]) -> Option<Self> {
        let &[_, _, a, b, c, d] = bytes.first_chunk()?;
        // A flag in the value's length makes it too long.
        let size = HEADER + usize::from(u16::from_le_bytes([a, b])) + usize::from(u16::from_le_bytes([c, d]));
        (size <= MAX_SMALL.min(bytes.len())).then(|| Self::read(bytes))
    }

    /// Fills `bytes`, which has this small record's size.
    pub(super) fn write(self, mut bytes: &mut [u8]) {
        let flag = if self.deadline.is_some() { HAS_DEADLINE } else { 0 };
        let [a, b] = (self.key.body.len() as u16).to_le_bytes();
        let [c, d] = (self.value.body.len() as u16 | flag).to_le_bytes();
        let mut put = |part: &[u8]| bytes.split_off_mut(..part.len()).expect("it has the size").copy_from_slice(part);
        put(&[self.key.header, self.value.header, a, b, c, d]);
        put(self.key.body);
        put(self.value.body);
        if let Some(Moment(deadline)) = self.deadline {
            put(&deadline.as_secs().to_le_bytes());
            put(&deadline.subsec_nanos().to_le_bytes());
        }
    }

    pub(super) fn size(self) -> usize {
        HEADER + self.key.body.len() + self.value.body.len() + self.deadline.map_or(0, |_| DEADLINE)
    }

    pub(super) fn is_small(self) -> bool {
        self.size() <= MAX_SMALL
    }
}
