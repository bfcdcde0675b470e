//! The versions that keepers have listed, and that the owner's store does not have yet.
//!
//! The identifier set is that store's entries with these on top, so it takes memory only for what differs.

use indexmap::{IndexMap, map::Entry};

use crate::{
    record::{Id, Listing},
    version::Version,
};

const PAGE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Pending(IndexMap<Id, Version>);

impl Pending {
    pub(crate) fn get(&self, id: &str) -> Option<&Version> {
        self.0.get(id)
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }

    /// Lists a version. If that changes anything, returns what is listed now.
    pub(super) fn raise(&mut self, id: &Id, version: &Version) -> Option<Version> {
        match self.0.entry(id.clone()) {
            Entry::Vacant(place) => Some(place.insert(version.clone()).clone()),
            Entry::Occupied(mut listed) => {
                let joined = listed.get().join(version);
                (listed.insert(joined.clone()) != joined).then_some(joined)
            }
        }
    }

    /// Notes that the owner's store has this version.
    pub(crate) fn note_stored(&mut self, id: &str, stored: &Version) {
        if self.0.get(id).is_some_and(|listed| stored.covers(listed)) {
            self.0.swap_remove(id);
        }
    }

    pub(crate) fn page(&self, after: Option<Id>) -> Vec<Listing> {
        let mut rest = Vec::from_iter(self.0.iter().filter(|(id, _)| Some(*id) > after.as_ref()));
        rest.sort_unstable_by_key(|&(id, _)| id);
        let mut bytes = 0;
        let page = rest.into_iter().take_while(|(id, version)| {
            bytes += id.len() + version.size();
            bytes <= PAGE_BYTES
        });
        page.map(|(id, version)| Listing::new(id, version.clone())).collect()
    }
}
