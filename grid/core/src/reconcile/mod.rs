//! The difference of two sets, at a cost that follows the difference and not the sets.
//!
//! Each side keeps a [`Sketch`]: a rateless invertible Bloom lookup table (Yang, Gilad and Alizadeh,
//! SIGCOMM 2024). Any prefix of its cells is a smaller sketch of the whole set, and subtracting two
//! prefixes cancels all that the sets share. A [`Comparison`] asks for longer and longer prefixes
//! until what is left can be read off, which takes about one and a half cells for each entry that
//! differs. A difference too large for the sketches is found by a [`report`] of every hash.
//!
//! Nothing here knows what the entries are, and nothing does I/O. The hashes and the way that they
//! are spread over cells are stored and sent, so the tests pin them.

mod comparison;
pub mod report;
mod sketch;
#[cfg(test)]
mod tests;

use std::{fmt, hash::Hasher};

pub use comparison::{Comparison, Difference, Prefix, Request, Step};
use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;
pub use sketch::Sketch;

/// The secret under which entries are hashed. Sums of a public hash could be cancelled by whoever
/// chooses the ids, which would hide a difference.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key(pub [u64; 2]);

/// The hash of an id, by which its entry is looked up. It takes no key, so an index by it outlasts a change of key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct IdHash(#[serde(with = "fixed_width")] pub u64);

/// Tells one version of one id from all others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EntryHash(#[serde(with = "fixed_width")] u64);

/// An entry, as a sketch knows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Symbol {
    pub id: IdHash,
    pub entry: EntryHash,
}

impl IdHash {
    pub fn of(id: &[u8]) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(id))
    }
}

impl Key {
    /// A secret seed for a quicker hash of long content. That hash is then hashed under the key.
    pub fn seed(self) -> u64 {
        self.symbol(&[], b"seed").entry.0
    }

    pub fn symbol(self, id: &[u8], version: &[u8]) -> Symbol {
        let mut hasher = SipHasher13::new_with_keys(self.0[0], self.0[1]);
        [&(id.len() as u64).to_le_bytes(), id, version].into_iter().for_each(|part| hasher.write(part));
        Symbol { id: IdHash::of(id), entry: EntryHash(hasher.finish()) }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

/// A hash as its eight bytes. As a number of variable length it would take nine.
mod fixed_width {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub(super) fn serialize<S: Serializer>(hash: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        hash.to_le_bytes().serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        Deserialize::deserialize(deserializer).map(u64::from_le_bytes)
    }
}
