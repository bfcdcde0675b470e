//! The versions that keepers have listed, and that the owner's store does not have yet.
//!
//! The identifier set is that store's entries with these on top, so it takes memory only for what differs.

use std::{collections::BTreeMap, ops::Bound};

use crate::{
    record::{Id, Listing},
    version::Version,
};

const PAGE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Pending(BTreeMap<Id, Version>);

impl Pending {
    pub(crate) fn get(&self, id: &str) -> Option<&Version> {
        self.0.get(id)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Lists a version. If that changes anything, returns what is listed now.
    pub(super) fn raise(&mut self, id: &Id, version: &Version) -> Option<Version> {
        let joined = self.0.get(id).map_or_else(|| version.clone(), |listed| listed.join(version));
        (self.0.insert(id.clone(), joined.clone()).as_ref() != Some(&joined)).then_some(joined)
    }

    /// Notes that the owner's store has this version.
    pub(crate) fn note_stored(&mut self, id: &str, stored: &Version) {
        if self.0.get(id).is_some_and(|listed| stored.covers(listed)) {
            self.0.remove(id);
        }
    }

    pub(crate) fn page(&self, after: Option<Id>) -> Vec<Listing> {
        let range = (after.map_or(Bound::Unbounded, Bound::Excluded), Bound::Unbounded);
        let mut bytes = 0;
        let page = self.0.range(range).take_while(|(id, version)| {
            bytes += id.len() + version.size();
            bytes <= PAGE_BYTES
        });
        page.map(|(id, version)| Listing::new(id, version.clone())).collect()
    }
}
