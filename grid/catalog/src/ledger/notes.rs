//! How a catalog is laid out in a store. A note's first byte says what it is:
//!
//! | key | note |
//! | --- | --- |
//! | `h` | the [`Header`] |
//! | `f` | the store's [`Fill`], until it is whole |
//! | `w` | how many writes no other keeper is known to have, if any |
//! | `m` | the last purge and the last drop that the store knows to have happened, if any |
//! | `e` partition, id hash, id | the id's [`Entry`], and the number of its last change |
//! | `u` id | nothing: the entry is not sound |
//! | `x` id | the content of a conflict |
//! | `c` partition | its cells and counts, at the last checkpoint |
//! | `j` number | what one commit since then did to those |
//! | `g`, `r` | the [log](super::log)'s extent, and its runs |
//! | `l` number | a chunk of the log |
//!
//! Every type that is stored here is frozen, since bincode has no field tags. Format 1 has no `m` and no log, and
//! its entries have no number.

use filbert_core::reconcile::{IdHash, Key};
use filbert_protocol::{Data, PartitionId, Plain};
use serde::{Deserialize, Serialize};

pub(crate) use crate::seal::{seal, unseal};
use crate::{
    metadata::{Dropped, Metadata, Purge},
    record::Id,
    version::Version,
};

pub(crate) const FORMAT: u32 = 2;

/// Holds the format, and then the header.
pub(crate) const HEADER: &[u8] = b"h";
pub(crate) const FILL: &[u8] = b"f";
pub(crate) const UNSHARED: &[u8] = b"w";
pub(crate) const MILESTONES: &[u8] = b"m";
pub(crate) const ENTRIES: &[u8] = b"e";
pub(crate) const LOG: &[u8] = b"g";
pub(crate) const RUNS: &[u8] = b"r";
pub(crate) const CHUNKS: &[u8] = b"l";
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
    /// The last purge that is known to have been committed. The store may have dropped its tombstones.
    #[serde(skip)]
    pub(crate) last_purge: Purge,
    /// The last drop that the store has carried out.
    #[serde(skip)]
    pub(crate) last_drop: Dropped,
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
    /// The number in the log of the change that brought its content. Zero if that came before the log.
    #[serde(skip)]
    pub(crate) change: u64,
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Form {
    Json,
    Text,
    Bytes,
    /// Nothing was taken off.
    Opaque,
    /// The first three again, with the content type that the record was given.
    LabelledJson(Box<str>),
    LabelledText(Box<str>),
    LabelledBytes(Box<str>),
}

impl Header {
    /// For a store that has none yet.
    pub(crate) fn new(key: Key, born: u64) -> Self {
        Self {
            key,
            purge: 0,
            born,
            fill: Fill::New,
            unshared: 0,
            last_purge: Purge::default(),
            last_drop: Dropped::NEVER,
        }
    }

    /// What the store itself can tell the others. It counts only where they have the same key.
    pub(crate) fn metadata(self) -> Metadata {
        Metadata { key: self.key, last_purge: self.last_purge, last_drop: self.last_drop, is_provisional: true }
    }

    /// Whether the store may take in what other keepers send under this metadata. What comes from before a purge or
    /// a drop may be just what that has removed.
    pub(crate) fn takes_news_under(self, metadata: Metadata) -> bool {
        self.key != metadata.key || self.last_purge <= metadata.last_purge && self.last_drop == metadata.last_drop
    }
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
        let numbered = unseal::<(Self, u64)>(note).map(|(entry, change)| Self { change, ..entry });
        numbered.or_else(|| unseal(note)).unwrap_or(Self {
            version: Version::default(),
            condition: Condition::Damaged,
            form: Form::Opaque,
            change: 0,
        })
    }

    pub(crate) fn note(&self) -> Vec<u8> {
        seal(&(self, self.change))
    }

    pub(crate) fn is_sound(&self) -> bool {
        self.condition == Condition::Sound
    }
}

impl Form {
    pub(crate) fn unwrap(body: &Data) -> (Self, &[u8]) {
        // Other clients can put a partition hash in the header, and that is content too.
        match (body.plain().filter(|_| body.as_bytes().starts_with(&[0; 4])), body.given_content_type()) {
            (Some(Plain::Json(json)), None) => (Self::Json, json.as_bytes()),
            (Some(Plain::Text(text)), None) => (Self::Text, text.as_bytes()),
            (Some(Plain::Bytes(bytes)), None) => (Self::Bytes, bytes),
            (Some(plain), Some(label)) if Data::from(plain).content_type() == label => (Self::Opaque, body.as_bytes()),
            (Some(Plain::Json(json)), Some(label)) => (Self::LabelledJson(label.into()), json.as_bytes()),
            (Some(Plain::Text(text)), Some(label)) => (Self::LabelledText(label.into()), text.as_bytes()),
            (Some(Plain::Bytes(bytes)), Some(label)) => (Self::LabelledBytes(label.into()), bytes),
            _ => (Self::Opaque, body.as_bytes()),
        }
    }

    pub(crate) fn wrap(&self, bare: &[u8]) -> Data {
        let plain = match self {
            Self::Json | Self::LabelledJson(_) if let Ok(json) = str::from_utf8(bare) => Plain::Json(json).into(),
            Self::Text | Self::LabelledText(_) if let Ok(text) = str::from_utf8(bare) => Plain::Text(text).into(),
            Self::Bytes | Self::LabelledBytes(_) => Plain::Bytes(bare).into(),
            _ => Data::from_bytes(bare),
        };
        self.label().and_then(|label| plain.with_content_type(label).ok()).unwrap_or(plain)
    }

    /// The record for a row that the store's service has written over one of this form. It keeps its content type, if
    /// that still fits.
    pub(crate) fn rewrap(&self, bare: &[u8]) -> Data {
        let labelled = self.label().and_then(|label| Data::document_of_type(bare, label).ok());
        labelled.unwrap_or_else(|| Data::document(bare))
    }

    fn label(&self) -> Option<&str> {
        match self {
            Self::LabelledJson(label) | Self::LabelledText(label) | Self::LabelledBytes(label) => Some(label),
            Self::Json | Self::Text | Self::Bytes | Self::Opaque => None,
        }
    }
}

pub(crate) fn entry_key(id: &str) -> Vec<u8> {
    let partition = u16::from(PartitionId::of_text(id)).to_be_bytes();
    [ENTRIES, &partition, &IdHash::of(id.as_bytes()).0.to_be_bytes(), id.as_bytes()].concat()
}

pub(crate) fn entries_from(partition: PartitionId, hash: IdHash) -> Vec<u8> {
    [ENTRIES, &u16::from(partition).to_be_bytes(), &hash.0.to_be_bytes()].concat()
}

/// What an entry's key says, if it is one of this partition.
pub(crate) fn entry_of(partition: PartitionId, key: &[u8]) -> Option<(IdHash, Id)> {
    let (hash, id) =
        key.strip_prefix(ENTRIES)?.strip_prefix(&u16::from(partition).to_be_bytes())?.split_first_chunk()?;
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

pub(crate) fn chunk_key(last: u64) -> Vec<u8> {
    [CHUNKS, &last.to_be_bytes()].concat()
}

/// The number in a chunk's key, if it is one.
pub(crate) fn chunk_of(key: &[u8]) -> Option<u64> {
    key.strip_prefix(CHUNKS)?.try_into().ok().map(u64::from_be_bytes)
}
