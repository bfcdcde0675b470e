//! The missing set: the ids that some keeper wants.
//!
//! It is state, and not just events. An id stays until it is answered, so a lost announcement or a dead lock holder
//! only delays the heal.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Bound, RangeBounds},
    time::Duration,
};

use filbert_protocol::{MemberId, Moment};

use crate::{
    message::Position,
    record::{Id, StampedId},
    version::Stamp,
};

/// How many ids may be announced and not yet answered.
const WINDOW: usize = 4096;
const ANNOUNCE_AGAIN_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct MissingSet {
    wants: BTreeMap<Id, MissingId>,
    /// Those that have not been announced yet.
    fresh: BTreeSet<(Position, Id)>,
    /// Each of the others is in one of these two, by when it was last announced.
    waiting: BTreeSet<(Moment, Id)>,
    announced: BTreeSet<(Moment, Id)>,
}

#[derive(Default)]
struct MissingId {
    /// The newest that anyone has asked for or listed. Nothing older clears the want.
    stamp: Stamp,
    was_announced: bool,
    askers: Vec<MemberId>,
    since: Moment,
}

pub(super) struct Announced {
    pub(super) wanted: StampedId,
    /// The keepers that need not be told. The first time, those are the askers. Later nobody is spared, since an
    /// asker may have become the only holder.
    pub(super) spared: Vec<MemberId>,
}

impl MissingSet {
    pub(super) fn add(&mut self, id: Id, stamp: Stamp, asker: MemberId) {
        let want = self.wants.entry(id.clone()).or_insert_with(|| {
            self.fresh.insert((Position::of(&id), id));
            MissingId::default()
        });
        want.stamp = want.stamp.max(stamp);
        if !want.askers.contains(&asker) {
            want.askers.push(asker);
        }
    }

    /// Returns the keepers that had asked for the id.
    pub(super) fn remove(&mut self, id: &Id) -> Option<Vec<MemberId>> {
        let want = self.wants.remove(id)?;
        let key = (want.since, id.clone());
        _ = self.announced.remove(&key) || self.waiting.remove(&key) || self.fresh.remove(&(Position::of(id), key.1));
        Some(want.askers)
    }

    pub(super) fn withdraw(&mut self, asker: MemberId) {
        self.wants.values_mut().for_each(|want| want.askers.retain(|&other| other != asker));
        let unwanted = self.wants.iter().filter(|(_, want)| want.askers.is_empty()).map(|(id, _)| id.clone());
        Vec::from_iter(unwanted).iter().for_each(|id| drop(self.remove(id)));
    }

    /// Notes that a newer version has been listed.
    pub(super) fn raise(&mut self, id: &str, stamp: Stamp) {
        self.wants.get_mut(id).into_iter().for_each(|want| want.stamp = want.stamp.max(stamp));
    }

    pub(super) fn wanted(&self, id: &str) -> Option<Stamp> {
        self.wants.get(id).map(|want| want.stamp)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.wants.is_empty()
    }

    pub(super) fn len(&self) -> usize {
        self.wants.len()
    }

    /// Whether any id has been announced, or could be with this limit.
    pub(super) fn has_any_within(&self, limit: Bound<Position>) -> bool {
        self.wants.len() > self.fresh.len() || self.has_fresh_within(limit)
    }

    /// The ids whose turn it is to be announced. Fresh ones go first, up to the limit.
    pub(super) fn announce(&mut self, limit: Bound<Position>, now: Moment) -> Vec<Announced> {
        while self.announced.first().is_some_and(|(since, _)| now - *since >= ANNOUNCE_AGAIN_AFTER) {
            self.waiting.extend(self.announced.pop_first());
        }
        // Filling each gap as it opens would grind the batches down to single ids.
        let room = WINDOW.saturating_sub(self.announced.len());
        let count = if room >= (self.fresh.len() + self.waiting.len()).min(WINDOW / 2) { room } else { 0 };
        std::iter::from_fn(|| self.announce_next(limit, now)).take(count).collect()
    }

    fn has_fresh_within(&self, limit: Bound<Position>) -> bool {
        self.fresh.first().is_some_and(|(position, _)| (Bound::Unbounded, limit).contains(position))
    }

    fn announce_next(&mut self, limit: Bound<Position>, now: Moment) -> Option<Announced> {
        let id = if self.has_fresh_within(limit) { self.fresh.pop_first()?.1 } else { self.waiting.pop_first()?.1 };
        let want = self.wants.get_mut(&id)?;
        want.since = now;
        self.announced.insert((now, id.clone()));
        let spared = if std::mem::replace(&mut want.was_announced, true) { Vec::new() } else { want.askers.clone() };
        Some(Announced { wanted: StampedId { id, stamp: want.stamp }, spared })
    }
}
