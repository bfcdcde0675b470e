//! A block: sorted entries, one after another.
//!
//! An entry is a check, the lengths of its key and its value, and then those two. The check covers all but the value,
//! which has a hash or a seal of the ledger's. So damage costs one entry or, if it is in a length, the rest of the block.

use std::ops::Range;

use super::filter::KeyHash;

pub(super) const MAX_KEY_BYTES: usize = u16::MAX as usize;
const HEADER_BYTES: usize = 8;
/// The length of the value of a key that was deleted.
const DELETED: u32 = u32::MAX;

/// A key with its value, or with `None` if it was deleted.
pub(super) type Entry<'a> = (&'a [u8], Option<&'a [u8]>);

/// Where an entry is in its block.
#[derive(Clone, Default)]
pub(super) struct Place {
    key: Range<usize>,
    value_length: u32,
    check: u16,
}

pub(super) fn size((key, value): Entry<'_>) -> usize {
    HEADER_BYTES + key.len() + value.map_or(0, <[u8]>::len)
}

pub(super) fn append(block: &mut Vec<u8>, (key, value): Entry<'_>) {
    let value_length = value.map_or(DELETED, |value| value.len() as u32);
    block.extend(check(KeyHash::of(key), value_length).to_le_bytes());
    block.extend((key.len() as u16).to_le_bytes());
    block.extend(value_length.to_le_bytes());
    block.extend(key);
    block.extend(value.unwrap_or_default());
}

/// The entries from an offset on, sound or not.
pub(super) fn places(block: &[u8], offset: usize) -> impl Iterator<Item = Place> {
    std::iter::successors(Place::at(block, offset), |place| Place::at(block, place.end()))
}

impl Place {
    fn at(block: &[u8], offset: usize) -> Option<Self> {
        let header = u64::from_le_bytes(*block.get(offset..)?.first_chunk()?);
        let start = offset + HEADER_BYTES;
        let key = start..start + usize::from((header >> 16) as u16);
        Some(Self { key, value_length: (header >> 32) as u32, check: header as u16 })
            .filter(|it| it.end() <= block.len())
    }

    pub(super) fn key<'a>(&self, block: &'a [u8]) -> &'a [u8] {
        &block[self.key.clone()]
    }

    pub(super) fn entry<'a>(&self, block: &'a [u8]) -> Entry<'a> {
        (self.key(block), (self.value_length != DELETED).then(|| &block[self.key.end..self.end()]))
    }

    pub(super) fn is_sound(&self, block: &[u8]) -> bool {
        self.check == check(KeyHash::of(self.key(block)), self.value_length)
    }

    /// Whether it is the sound entry of this key. The check rules out nearly all others, without a look at their keys.
    pub(super) fn is_of(&self, key: &[u8], hash: KeyHash, block: &[u8]) -> bool {
        self.check == check(hash, self.value_length) && self.key(block) == key
    }

    pub(super) fn end(&self) -> usize {
        self.key.end.saturating_add(if self.value_length == DELETED { 0 } else { self.value_length as usize })
    }
}

fn check(key: KeyHash, value_length: u32) -> u16 {
    key.0 as u16 ^ value_length as u16 ^ (value_length >> 16) as u16
}
