use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use filbert_protocol::{MemberId, Moment};

use crate::data::catalog::{record::Id, version::Stamp};

/// How many ids may be announced and not yet answered.
const WINDOW: usize = 4096;
const ANNOUNCE_AGAIN_AFTER: Duration = Duration::from_secs(2);

/// The ids that some keeper wants. It is state and not just events: an id stays until it is
/// answered, so a lost announcement or a dead lock holder only delays it.
#[derive(Default)]
pub(super) struct MissingSet {
    wants: BTreeMap<Id, Want>,
    /// Each want is in one of these two, by the moment since which it has been there.
    waiting: BTreeSet<(Moment, Id)>,
    announced: BTreeSet<(Moment, Id)>,
}

#[derive(Default)]
struct Want {
    /// The newest that anyone has asked for or listed. Nothing older clears the want.
    stamp: Stamp,
    /// It has been announced before.
    again: bool,
    askers: Vec<MemberId>,
    since: Moment,
}

impl MissingSet {
    pub(super) fn add(&mut self, id: Id, stamp: Stamp, asker: MemberId) {
        let want = self.wants.entry(id.clone()).or_insert_with(|| {
            // Ahead of any that have already had a turn.
            self.waiting.insert((Moment::default(), id));
            Want::default()
        });
        want.stamp = want.stamp.max(stamp);
        if !want.askers.contains(&asker) {
            want.askers.push(asker);
        }
    }

    /// Those who asked.
    pub(super) fn remove(&mut self, id: &Id) -> Option<Vec<MemberId>> {
        let want = self.wants.remove(id)?;
        let key = (want.since, id.clone());
        self.waiting.remove(&key);
        self.announced.remove(&key);
        Some(want.askers)
    }

    pub(super) fn withdraw(&mut self, asker: MemberId) {
        self.wants.values_mut().for_each(|want| want.askers.retain(|&other| other != asker));
        let unwanted = self.wants.iter().filter(|(_, want)| want.askers.is_empty()).map(|(id, _)| id.clone());
        Vec::from_iter(unwanted).iter().for_each(|id| drop(self.remove(id)));
    }

    /// A newer version has been listed.
    pub(super) fn raise(&mut self, id: &str, stamp: Stamp) {
        self.wants.get_mut(id).into_iter().for_each(|want| want.stamp = want.stamp.max(stamp));
    }

    pub(super) fn wanted(&self, id: &str) -> Option<Stamp> {
        self.wants.get(id).map(|want| want.stamp)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.wants.is_empty()
    }

    /// The ids whose turn it is, each with the keepers that need not be told. The first time, those
    /// are its askers. But an asker may since have become the only holder.
    pub(super) fn announce(&mut self, now: Moment) -> Vec<(Id, Stamp, Vec<MemberId>)> {
        while self.announced.first().is_some_and(|(since, _)| now - *since >= ANNOUNCE_AGAIN_AFTER) {
            self.waiting.extend(self.announced.pop_first());
        }
        // Filling each gap as it opens would grind the batches down to single ids.
        let room = WINDOW.saturating_sub(self.announced.len());
        let count = if room >= self.waiting.len().min(WINDOW / 2) { room } else { 0 };
        std::iter::from_fn(|| self.announce_next(now)).take(count).collect()
    }

    fn announce_next(&mut self, now: Moment) -> Option<(Id, Stamp, Vec<MemberId>)> {
        let (_, id) = self.waiting.pop_first()?;
        let want = self.wants.get_mut(&id)?;
        want.since = now;
        self.announced.insert((now, id.clone()));
        let spared = if std::mem::replace(&mut want.again, true) { Vec::new() } else { want.askers.clone() };
        Some((id, want.stamp, spared))
    }
}
