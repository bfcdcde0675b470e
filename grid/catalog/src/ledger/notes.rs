//! How a catalog is laid out in a store. A note's first byte says what it is:
//!
//! | key | note |
//! | --- | --- |
//! | `h` | the [`Header`] |
//! | `f` | the store's [`Fill`], until it is whole |
//! | `w` | how many writes no other keeper is known to have, if any |
//! | `e` partition, id hash, id | the id's [`Entry`] |
//! | `u` id | nothing: the entry is not sound |
//! | `x` id | the content of a conflict |
//! | `c` partition | its cells and counts, at the last checkpoint |
//! | `j` number | what one commit since then did to those |
//!
//! Every type that is stored here is frozen, since bincode has no field tags.

use filbert_core::reconcile::{IdHash, Key};
use filbert_protocol::{Data, PartitionId, Plain};
use serde::{Deserialize, Serialize};

pub(crate) use crate::seal::{seal, unseal};
use crate::{record::Id, version::Version};

pub(crate) const FORMAT: u32 = 1;

/// Holds the format, and then the header.
pub(crate) const HEADER: &[u8] = b"h";
pub(crate) const FILL: &[u8] = b"f";
pub(crate) const UNSHARED: &[u8] = b"w";
pub(crate) const UNSOUND: &[u8] = b"u";
pub(crate) const CONFLICTS: &[u8] = b"x";
pub(crate) const JOURNAL: &[u8] = b"j";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Header {
    /// The key under which the entries are hashed for the sketches.
    pub(crate) key: Key,
    /// The last purge that this store took part in, or has made up for.
    pub(crate) purge: u64,
    /// When the store was first used, in microseconds since 1970. While it is new, it has missed no purge before that.
    pub(crate) born: u64,
    /// This is stored in a note of its own, in the same commit as the header.
    #[serde(skip)]
    pub(crate) fill: Fill,
    /// How many acknowledged writes no other keeper is known to have. It has a note of its own too.
    #[serde(skip)]
    pub(crate) unshared: u64,
}

/// Whether a store can stand for the whole catalog.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Fill {
    /// The store has met no cluster that has this catalog.
    New,
    /// The cluster may have records that the store lacks.
    Filling,
    /// The store began the catalog, or has once had all that a whole store had. It may have fallen behind since.
    #[default]
    Whole,
}

/// What a store holds of one id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) version: Version,
    pub(crate) condition: Condition,
    pub(crate) form: Form,
}

/// Only a sound entry is listed to others. To them the rest are missing here, and so get healed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Condition {
    Sound,
    /// The content failed its hash.
    Damaged,
    /// The store missed a purge, so the id may have been deleted and forgotten.
    Suspect,
}

/// A store gets a record bare, without the header that gives its type, so that a service can read it. This is the
/// type that was taken off.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Form {
    Json,
    Text,
    Bytes,
    /// Nothing was taken off.
    Opaque,
}

impl Fill {
    pub(crate) fn read(note: Option<Vec<u8>>) -> Self {
        note.map_or(Self::Whole, |note| unseal(&note).unwrap_or(Self::Filling))
    }

    pub(crate) fn note(self) -> Option<Vec<u8>> {
        (self != Self::Whole).then(|| seal(&self))
    }
}

impl Entry {
    /// An unreadable note gives a damaged entry with the lowest version, so that any version heals it.
    pub(crate) fn read(note: &[u8]) -> Self {
        unseal(note).unwrap_or(Self { version: Version::default(), condition: Condition::Damaged, form: Form::Opaque })
    }

    pub(crate) fn is_sound(&self) -> bool {
        self.condition == Condition::Sound
    }
}

impl Form {
    pub(crate) fn unwrap(body: &Data) -> (Self, &[u8]) {
        // Other clients can put a partition hash in the header, and that is content too.
        match body.plain().filter(|_| body.as_bytes().starts_with(&[0; 4])) {
            Some(Plain::Json(json)) => (Self::Json, json.as_bytes()),
            Some(Plain::Text(text)) => (Self::Text, text.as_bytes()),
            Some(Plain::Bytes(bytes)) => (Self::Bytes, bytes),
            _ => (Self::Opaque, body.as_bytes()),
        }
    }

    /// The form of a record that was in the store before Filbert.
    pub(crate) fn guess(bare: &[u8]) -> Self {
        match str::from_utf8(bare) {
            Ok(text) if serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok() => Self::Json,
            Ok(_) => Self::Text,
            Err(_) => Self::Bytes,
        }
    }

    pub(crate) fn wrap(self, bare: Vec<u8>) -> Data {
        match self {
            Self::Json if let Ok(json) = str::from_utf8(&bare) => Plain::Json(json).into(),
            Self::Text if let Ok(text) = str::from_utf8(&bare) => Plain::Text(text).into(),
            Self::Bytes => Plain::Bytes(&bare).into(),
            _ => Data::from_bytes(&bare),
        }
    }
}

pub(crate) fn entry_key(id: &str) -> Vec<u8> {
    let partition = u16::from(PartitionId::of_text(id)).to_be_bytes();
    [&b"e"[..], &partition, &IdHash::of(id.as_bytes()).0.to_be_bytes(), id.as_bytes()].concat()
}

pub(crate) fn entries_from(partition: PartitionId, hash: IdHash) -> Vec<u8> {
    [&b"e"[..], &u16::from(partition).to_be_bytes(), &hash.0.to_be_bytes()].concat()
}

/// What an entry's key says, if it is one of this partition.
pub(crate) fn entry_of(partition: PartitionId, key: &[u8]) -> Option<(IdHash, Id)> {
    let (hash, id) = key.strip_prefix(b"e")?.strip_prefix(&u16::from(partition).to_be_bytes())?.split_first_chunk()?;
    Some((IdHash(u64::from_be_bytes(*hash)), String::from_utf8_lossy(id).into()))
}

pub(crate) fn key(kind: &[u8], id: &str) -> Vec<u8> {
    [kind, id.as_bytes()].concat()
}

pub(crate) fn checkpoint_key(partition: PartitionId) -> Vec<u8> {
    [&b"c"[..], &u16::from(partition).to_be_bytes()].concat()
}

pub(crate) fn journal_key(number: u32) -> Vec<u8> {
    [JOURNAL, &number.to_be_bytes()].concat()
}
