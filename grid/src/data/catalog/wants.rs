use std::collections::BTreeMap;

use super::{
    record::Id,
    version::{Stamp, Version},
};

/// The ids that this keeper knows it lacks or holds stale. They outlast a round, so that one whose
/// only holder has gone is still listed.
#[derive(Default)]
pub(super) struct Wants(BTreeMap<Id, Want>);

struct Want {
    /// All that was ever heard of the id, joined.
    version: Version,
    /// The version that the present owner was asked for.
    asked: Option<Stamp>,
}

impl Want {
    fn is_asked(&self) -> bool {
        self.asked >= Some(self.version.stamp)
    }
}

impl Wants {
    /// Notes that the owner lists this version, and says whether it must be asked for.
    pub(super) fn note(&mut self, id: &Id, version: &Version) -> bool {
        let want = self.0.entry(id.clone()).or_insert_with(|| Want { version: version.clone(), asked: None });
        let new = want.asked < Some(version.stamp);
        (want.version, want.asked) = (want.version.join(version), want.asked.max(Some(version.stamp)));
        new
    }

    /// Adds to a record's version what was heard of the same content from other holders.
    pub(super) fn complete(&self, id: &str, version: &mut Version) {
        if let Some(want) = self.0.get(id).filter(|want| want.version.stamp.hash == version.stamp.hash) {
            *version = version.join(&want.version);
        }
    }

    /// Notes that the store has this version, and says whether that was wanted.
    pub(super) fn satisfy(&mut self, id: &str, held: Stamp) -> bool {
        self.0.get(id).is_some_and(|want| want.version.stamp <= held) && self.0.remove(id).is_some()
    }

    /// The owner of these ids has forgotten what it was asked.
    pub(super) fn unask(&mut self, of_owner: impl Fn(&str) -> bool) {
        self.0.iter_mut().filter(|(id, _)| of_owner(id)).for_each(|(_, want)| want.asked = None);
    }

    pub(super) fn has(&self, id: &Id) -> bool {
        self.0.contains_key(id)
    }

    /// Whether any is still on its way from a live keeper.
    pub(super) fn are_awaited(&self) -> bool {
        self.0.values().any(Want::is_asked)
    }

    /// The same, for the ids of one owner.
    pub(super) fn are_awaited_from(&self, of_owner: impl Fn(&str) -> bool) -> bool {
        self.0.iter().any(|(id, want)| want.is_asked() && of_owner(id))
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = &Id> {
        self.0.keys()
    }

    /// After a comparison, these are the ids of which no live keeper holds the wanted version.
    pub(super) fn unlisted(&self) -> impl Iterator<Item = &Id> {
        self.0.iter().filter(|(_, want)| !want.is_asked()).map(|(id, _)| id)
    }

    /// Returns how many it forgot.
    pub(super) fn forget_unlisted(&mut self, of_owner: impl Fn(&str) -> bool) -> usize {
        self.0.extract_if(.., |id, want| !want.is_asked() && of_owner(id)).count()
    }

    pub(super) fn len(&self) -> usize {
        self.0.len()
    }
}
