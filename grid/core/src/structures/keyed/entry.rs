//! An entry in either of its two forms: a small one is a record among its leaf's bytes, and a large one stands apart.

use filbert_protocol::{Data, Moment, Packed};
use filbert_query::Row;

use super::timers::{StoredTimers, Timers};

/// A larger entry has allocations of its own, which replies and copies can share.
pub(super) const MAX_SMALL: usize = 2048;
const HEADER: usize = 10;
/// A flag in the stored length of the value.
const HAS_TIMERS: u16 = 1 << 15;

/// What an entry has besides its key and value.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::structures) struct Metadata {
    /// `None` asks for the next version, which is zero for a new entry.
    pub version: Option<u32>,
    pub(in crate::structures) timers: Option<Timers>,
}

#[derive(Clone, Copy)]
pub enum Entry<'a> {
    Small(Record<'a>),
    Large(&'a Large),
}

#[derive(Clone)]
pub struct Large {
    pub key: Data,
    pub value: Data,
    pub version: u32,
    pub(super) timers: Option<StoredTimers>,
}

/// Stored as the headers of key and value, their lengths, the version, their bodies, and any timers.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub key: Packed<'a>,
    pub value: Packed<'a>,
    pub version: u32,
    pub(super) timers: Option<&'a StoredTimers>,
}

impl<'a> Entry<'a> {
    pub fn key(self) -> Data {
        match self {
            Self::Small(record) => record.key.into(),
            Self::Large(large) => large.key.clone(),
        }
    }

    pub fn value(self) -> Data {
        match self {
            Self::Small(record) => record.value.into(),
            Self::Large(large) => large.value.clone(),
        }
    }

    pub(in crate::structures) fn has_value(self, value: &Data) -> bool {
        self.record().value == value.packed()
    }

    pub fn deadline(self) -> Option<Moment> {
        self.timers().map(Timers::deadline)
    }

    #[inline]
    pub(in crate::structures) fn timers(self) -> Option<Timers> {
        self.record().timers.map(Timers::load)
    }

    pub fn version(self) -> u32 {
        self.record().version
    }

    pub(in crate::structures) fn metadata(self) -> Metadata {
        Metadata { version: Some(self.version()), timers: self.timers() }
    }

    #[inline]
    pub fn row(self) -> Row<'a> {
        let Record { key, value, .. } = self.record();
        Row { key, value }
    }

    pub fn size(self) -> usize {
        self.record().size()
    }

    /// The size that an entry without timers would have.
    pub(in crate::structures) fn size_for(key: &Data, value: &Data) -> usize {
        Record { key: key.packed(), value: value.packed(), version: 0, timers: None }.size()
    }

    #[inline]
    pub fn record(self) -> Record<'a> {
        match self {
            Self::Small(record) => record,
            Self::Large(Large { key, value, version, timers }) => {
                Record { key: key.packed(), value: value.packed(), version: *version, timers: timers.as_ref() }
            }
        }
    }
}

impl<'a> Record<'a> {
    /// The record that [`write`](Self::write) put at the start of `bytes`.
    #[inline]
    pub fn read(bytes: &'a [u8]) -> Self {
        let (header, rest) = bytes.split_first_chunk::<HEADER>().expect("a record is whole");
        let [key_header, value_header, a, b, c, d, version @ ..] = *header;
        let key_length = u16::from_le_bytes([a, b]);
        let value_length = u16::from_le_bytes([c, d]);
        let (key, rest) = rest.split_at(key_length.into());
        let (value, rest) = rest.split_at((value_length & !HAS_TIMERS).into());
        Self {
            key: Packed { header: key_header, body: key },
            value: Packed { header: value_header, body: value },
            version: u32::from_le_bytes(version),
            timers: rest.first_chunk().filter(|_| value_length & HAS_TIMERS != 0),
        }
    }

    /// Like [`read`](Self::read), for bytes from a peer or a file. It refuses timers, which are readings of another clock.
    pub(super) fn read_checked(bytes: &'a [u8]) -> Option<Self> {
        let &[_, _, a, b, c, d] = bytes.first_chunk()?;
        // A record with `HAS_TIMERS` set comes out too long here.
        let size = HEADER + usize::from(u16::from_le_bytes([a, b])) + usize::from(u16::from_le_bytes([c, d]));
        (size <= MAX_SMALL.min(bytes.len())).then(|| Self::read(bytes))
    }

    /// Fills `bytes`, which has this small record's size.
    pub fn write(self, mut bytes: &mut [u8]) {
        let flag = if self.timers.is_some() { HAS_TIMERS } else { 0 };
        let [a, b] = (self.key.body.len() as u16).to_le_bytes();
        let [c, d] = (self.value.body.len() as u16 | flag).to_le_bytes();
        let mut put = |part: &[u8]| bytes.split_off_mut(..part.len()).expect("it has the size").copy_from_slice(part);
        let [e, f, g, h] = self.version.to_le_bytes();
        put(&[self.key.header, self.value.header, a, b, c, d, e, f, g, h]);
        put(self.key.body);
        put(self.value.body);
        if let Some(timers) = self.timers {
            put(timers);
        }
    }

    pub fn size(self) -> usize {
        HEADER + self.key.body.len() + self.value.body.len() + self.timers.map_or(0, |timers| timers.len())
    }

    pub(super) fn is_small(self) -> bool {
        self.size() <= MAX_SMALL
    }
}
