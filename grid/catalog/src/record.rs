//! A record, the two shorter forms in which keepers speak of one, and the rules for ids and names.

use std::sync::Arc;

use filbert_protocol::Data;
use serde::{Deserialize, Serialize};

use crate::version::{Stamp, Version};

const MAX_NAME_BYTES: usize = 255;
const MAX_ID_BYTES: usize = 4096;

pub(crate) type Id = Arc<str>;

/// One version of one id, with its content. Backups hold these, so the layout is frozen.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub(crate) id: Id,
    pub(crate) version: Version,
    /// `None` is a tombstone.
    pub(crate) body: Option<Data>,
}

/// A record without its content. The identifier set holds these.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    pub(crate) id: Id,
    pub(crate) version: Version,
}

/// A listing without its history, which is enough to name one version of an id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StampedId {
    pub(crate) id: Id,
    pub(crate) stamp: Stamp,
}

impl Record {
    /// Whether the content has the hash that is in the stamp.
    pub(crate) fn is_intact(&self) -> bool {
        self.version.stamp.describes(self.body.as_ref())
    }

    /// Whether another member's record may be kept or passed on.
    pub(crate) fn is_acceptable(&self) -> bool {
        self.is_intact() && self.version.is_acceptable()
    }

    pub(crate) fn listing(&self) -> Listing {
        Listing::new(&self.id, self.version.clone())
    }

    /// About how much memory it takes.
    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + self.version.size() + self.id.len() + self.body.as_ref().map_or(0, Data::size)
    }
}

impl Listing {
    pub(crate) fn new(id: &Id, version: Version) -> Self {
        Self { id: id.clone(), version }
    }

    pub(crate) fn is_acceptable(&self) -> bool {
        self.version.is_acceptable()
    }
}

impl From<Listing> for StampedId {
    fn from(Listing { id, version }: Listing) -> Self {
        Self { id, stamp: version.stamp }
    }
}

/// How many ids a page of a catalog's backup has, deleted ones too.
///
/// # Errors
/// It is no such page, or is of a newer format.
pub fn ids_in_page(page: &Data) -> filbert_protocol::Result<u64> {
    Ok(filbert_protocol::codec::unseal::<Vec<Record>>(page)?.len() as u64)
}

/// The records in a page of a catalog's backup, without its tombstones and conflicts.
///
/// # Errors
/// It is no such page, is of a newer format, or is damaged.
pub fn records_in_page(page: &Data) -> filbert_protocol::Result<Vec<(String, Data)>> {
    let records = filbert_protocol::codec::unseal::<Vec<Record>>(page)?;
    if let Some(Record { id, .. }) = records.iter().find(|record| !record.is_intact()) {
        return Err(filbert_protocol::Error::invalid(format!("record {id:?} is damaged")));
    }
    let users = records.into_iter().filter(|record| check_id(&record.id).is_ok());
    Ok(users.filter_map(|record| Some((record.id.to_string(), record.body?))).collect())
}

/// Fails with the reason if a catalog may not have this name.
pub fn check_name(name: &str) -> Result<(), String> {
    match name.len() {
        0 => Err("a catalog's name cannot be empty".into()),
        1..=MAX_NAME_BYTES => Ok(()),
        length => Err(format!("a catalog's name has {length} bytes, and the limit is {MAX_NAME_BYTES}")),
    }
}

/// Fails with the reason if a user's record may not have this id.
pub(crate) fn check_id(id: &str) -> Result<(), String> {
    match id.len() {
        0 => Err("an id cannot be empty".into()),
        length if length > MAX_ID_BYTES => Err(format!("an id has {length} bytes, and the limit is {MAX_ID_BYTES}")),
        _ if id.contains('\0') => Err("an id cannot contain NUL".into()),
        _ => Ok(()),
    }
}
