use std::sync::Arc;

use filbert_protocol::Data;
use serde::{Deserialize, Serialize};

use super::version::Version;

pub(super) const MAX_ID_BYTES: usize = 4096;

pub(super) type Id = Arc<str>;

/// An id with a version: what the identifier set holds.
pub(super) type Listing = (Id, Version);

/// One version of one id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) id: Id,
    pub(super) version: Version,
    /// `None` is a tombstone.
    pub(super) body: Option<Data>,
}

impl Record {
    pub(super) fn is_intact(&self) -> bool {
        self.version.stamp.describes(self.body.as_ref())
    }

    /// Whether another member's record may be kept or passed on.
    pub(super) fn is_acceptable(&self) -> bool {
        self.is_intact() && self.version.is_acceptable()
    }

    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + self.version.size() + self.id.len() + self.body.as_ref().map_or(0, Data::size)
    }
}

/// How many ids a page of a catalog's backup has, deleted ones too.
///
/// # Errors
/// It is no such page, or is of a newer format.
pub fn ids_in_page(page: &Data) -> filbert_protocol::Result<u64> {
    Ok(filbert_protocol::codec::unseal::<Vec<Record>>(page)?.len() as u64)
}

/// Why users may not have this id, if they may not.
pub(super) fn fault_of_id(id: &str) -> Option<String> {
    match id.len() {
        0 => Some("an id cannot be empty".into()),
        length if length > MAX_ID_BYTES => Some(format!("an id has {length} bytes, and the limit is {MAX_ID_BYTES}")),
        _ => id.contains('\0').then(|| "an id cannot contain NUL".into()),
    }
}
