//! The ids that this keeper knows it lacks, or holds an old version of.
//!
//! A want outlasts its round, so that a version whose only holder has gone is still reported as missing.

use std::collections::BTreeMap;

use filbert_protocol::PartitionId;

use crate::{
    record::{Id, Listing},
    version::{Stamp, Version},
};

#[derive(Default)]
pub(crate) struct Wants(BTreeMap<Id, Want>);

struct Want {
    /// Kept, because each owner's merge goes through all the wants. Hashing so many ids each time would hold up a thread
    /// until the other keepers took this one for silent, and began the merge again.
    partition: PartitionId,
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
    pub(crate) fn note(&mut self, Listing { id, version }: &Listing) -> bool {
        let new = || Want { partition: PartitionId::of_text(id), version: version.clone(), asked: None };
        let want = self.0.entry(id.clone()).or_insert_with(new);
        let is_new = want.asked < Some(version.stamp);
        want.version = want.version.join(version);
        want.asked = want.asked.max(Some(version.stamp));
        is_new
    }

    /// A record's version with what was heard of the same content from other holders, if that adds anything.
    pub(crate) fn with_known_history(&self, id: &str, version: &Version) -> Option<Version> {
        let want = self.0.get(id).filter(|want| want.version.stamp.hash == version.stamp.hash)?;
        Some(version.join(&want.version)).filter(|joint| joint != version)
    }

    /// Notes that the store has this version, and says whether that was wanted.
    pub(crate) fn satisfy(&mut self, id: &str, held: Stamp) -> bool {
        self.0.get(id).is_some_and(|want| want.version.stamp <= held) && self.0.remove(id).is_some()
    }

    /// The owner of these ids has forgotten what it was asked.
    pub(crate) fn mark_unasked(&mut self, of_owner: impl Fn(PartitionId) -> bool) {
        self.0.values_mut().filter(|want| of_owner(want.partition)).for_each(|want| want.asked = None);
    }

    pub(crate) fn has(&self, id: &Id) -> bool {
        self.0.contains_key(id)
    }

    /// Whether any wanted version is still on its way from a live keeper.
    pub(crate) fn are_awaited(&self) -> bool {
        self.0.values().any(Want::is_asked)
    }

    /// Whether any wanted version is still on its way by one owner.
    pub(crate) fn are_awaited_from(&self, of_owner: impl Fn(PartitionId) -> bool) -> bool {
        self.0.values().any(|want| want.is_asked() && of_owner(want.partition))
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = &Id> {
        self.0.keys()
    }

    pub(crate) fn ids_from(&self, of_owner: impl Fn(PartitionId) -> bool) -> impl Iterator<Item = &Id> {
        self.0.iter().filter(move |(_, want)| of_owner(want.partition)).map(|(id, _)| id)
    }

    /// After a comparison, these are the ids of which no live keeper holds the wanted version.
    pub(crate) fn unlisted(&self) -> impl Iterator<Item = &Id> {
        self.0.iter().filter(|(_, want)| !want.is_asked()).map(|(id, _)| id)
    }

    /// Gives up on one owner's [`unlisted`](Self::unlisted) ids, and returns how many there were.
    pub(crate) fn forget_unlisted(&mut self, of_owner: impl Fn(PartitionId) -> bool) -> usize {
        self.0.extract_if(.., |_, want| !want.is_asked() && of_owner(want.partition)).count()
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }
}
