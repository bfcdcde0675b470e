//! Which of two versions of an id wins, and whether the loser must be kept as a conflict.
//!
//! The [`Stamp`] picks the winner, in the same way on every keeper. The [`History`] says whether the winner's writer
//! had seen the loser. If so the loser was replaced on purpose, and otherwise the two are in conflict.
//!
//! Stores and backups hold these types, so their layouts are frozen.

use std::{
    cmp::{Ordering, Reverse},
    time::Duration,
};

use filbert_protocol::{Data, codec};
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use crate::clock::MAX_SKEW;

/// No clock gets here. A stamp beyond it is refused, since it would leave no room for later ones.
const MAX_TIME: u64 = 1 << 62;
/// Stamps that no clock was read for count up from zero, and never get this far.
const MIN_TIME: u64 = 1_000_000;
/// A history forgets its oldest writers beyond this. That can only make a needless conflict.
const MAX_WRITERS: usize = 16;

/// All that is known of a record, apart from its content.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredVersion", into = "StoredVersion")]
pub(crate) struct Version {
    pub(crate) stamp: Stamp,
    history: History,
    /// Where it was written, if that member has a name.
    pub(crate) site: Option<Site>,
}

/// The frozen layout has no field for the site. So it follows the history as a writer with a count of zero, which no
/// real writer has.
#[derive(Serialize, Deserialize)]
struct StoredVersion {
    stamp: Stamp,
    history: History,
}

/// Stands for a member's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site(u32);

/// Orders the versions of one id. The highest wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Stamp {
    /// The user's own version. A write without one keeps that of the record which it replaces.
    pub(crate) own: Option<i64>,
    /// Microseconds since 1970, or one more than in the stamp that it replaced if that is later.
    pub(crate) time: u64,
    /// The hash of the content. Zero is a tombstone.
    pub(crate) hash: u64,
}

/// Stands for one keeper, for as long as each of its writes to an id descends from its last. So a keeper becomes a
/// new writer at each start, since its store may have been restored, and again after one of its writes has lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Writer(pub(crate) u32);

/// A version vector: for each writer, the count of its last write that this version has seen.
/// Each write counts one above all before it, so the lowest are the oldest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct History(SmallVec<[(Writer, u64); 2]>);

impl Version {
    /// A write that the clock orders.
    pub(crate) fn written(body: Option<&Data>, wall: Duration, writer: Writer, replaced: Option<&Self>) -> Self {
        let time = wall.as_micros() as u64;
        let hash = content_hash(body);
        let Some(Self { stamp, history, .. }) = replaced else { return Self::first(Stamp { own: None, time, hash }) };
        Self {
            stamp: Stamp { own: stamp.own, time: time.max(stamp.time.saturating_add(1)), hash },
            history: history.then(writer),
            site: None,
        }
    }

    pub(crate) fn at(self, site: Option<Site>) -> Self {
        Self { site, ..self }
    }

    /// A record that comes with its own version, or is adopted with none. Its stamp is the same on every
    /// keeper that is given it. `None` if `held` has already gone past it.
    pub(crate) fn given(body: &Data, own: Option<i64>, held: Option<&Self>) -> Option<Self> {
        let mut given = Self::first(Stamp { own, time: 0, hash: content_hash(Some(body)) });
        let Some(held) = held else { return Some(given) };
        match held.stamp.own.cmp(&own) {
            Ordering::Greater => return None,
            Ordering::Equal if held.stamp.hash == given.stamp.hash => return Some(held.clone()),
            Ordering::Equal if held.history.includes(&given.history) => return None,
            // The own versions do not order these two, so the time must.
            Ordering::Equal => given.stamp.time = held.stamp.time.saturating_add(1),
            Ordering::Less => {}
        }
        given.history = held.history.then(given.stamp.author());
        Some(given)
    }

    /// A history begins with its content and not with a writer. So when two keepers each import a
    /// record and one then edits it, the edit descends from both.
    fn first(stamp: Stamp) -> Self {
        Self { stamp, history: History(smallvec![(stamp.author(), 1)]), site: None }
    }

    /// What a keeper that has seen both holds: the higher, and for equal content the joint history.
    pub(crate) fn join(&self, other: &Self) -> Self {
        if (self.stamp.own, self.stamp.hash) == (other.stamp.own, other.stamp.hash) {
            let (stamp, site) = (self.stamp, self.site).max((other.stamp, other.site));
            return Self { stamp, history: self.history.union(&other.history), site };
        }
        if self.stamp > other.stamp { self.clone() } else { other.clone() }
    }

    /// Whether seeing `other` would change nothing.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.join(other) == *self
    }

    pub(crate) fn has_seen_more_than(&self, other: &Self) -> bool {
        self.stamp.own == other.stamp.own && self.history.union(&other.history) != other.history
    }

    /// Whether `loser` has other content, which this version's writer did not choose to replace.
    pub(crate) fn conflicts_with(&self, loser: &Self) -> bool {
        if self.stamp.hash == loser.stamp.hash {
            return false;
        }
        if self.stamp.own == loser.stamp.own {
            // To give other content under the same own version does not count as choosing to replace the old.
            return !self.has_seen(loser) || self.is_given();
        }
        // Two own versions with nothing in common are separate imports of one source, which has ordered them.
        let may_have_forked =
            self.history.0.iter().any(|&(writer, _)| loser.involves(writer)) || self.history.is_full();
        !self.has_seen(loser) && (!loser.is_given() || may_have_forked)
    }

    /// This version with a stamp above that of `winner`, if that has the higher one only by accident:
    ///
    /// - it is a first write of content that this version has replaced, as when a keeper that never had the
    ///   id imports an old file;
    /// - or it is a delete from the future, which would beat every write until its time had come.
    ///
    /// Each keeper that holds this version comes to the same result.
    pub(crate) fn reasserted_over(&self, winner: &Self, wall: Duration) -> Option<Self> {
        let history = if self.stamp.own != winner.stamp.own || winner.has_seen(self) {
            return None;
        } else if winner.stamp.is_tombstone() {
            let is_from_the_future = u128::from(winner.stamp.time) > wall.saturating_add(MAX_SKEW).as_micros();
            is_from_the_future.then(|| self.history.union(&winner.history).then(self.stamp.author().successor()))?
        } else {
            (self.stamp.own.is_none() && self.has_seen(winner)).then(|| self.history.clone())?
        };
        // If several versions are reasserted, the one that has seen the most stays on top.
        let time = winner.stamp.time.saturating_add(self.history.last_count().max(1));
        Some(Self { stamp: Stamp { time, ..self.stamp }, history, site: self.site })
    }

    /// This write, with a higher version of the user's own. Unlike a [`given`](Self::given) record, it is an edit that
    /// was made here, and conflicts with any other that it has not seen.
    pub(crate) fn raised_to(self, own: i64, writer: Writer) -> Self {
        let is_first = self.history.last_count() == 1;
        let history = if is_first { History(smallvec![(writer, 1)]) } else { self.history };
        Self { stamp: Stamp { own: Some(own), ..self.stamp }, history, site: self.site }
    }

    /// When it was written, in microseconds since 1970. No clock is read for a record that is given or adopted.
    pub(crate) fn time_of_writing(&self) -> Option<u64> {
        Some(self.stamp.time).filter(|&time| time >= MIN_TIME && !self.is_given())
    }

    /// Whether other writes came between `earlier` and this one.
    pub(crate) fn skips_over(&self, earlier: Option<&Self>) -> bool {
        self.history.last_count().saturating_sub(1) > earlier.map_or(0, |earlier| earlier.history.last_count())
    }

    /// This version, as if the record had come with no version of its own.
    pub(crate) fn without_own(&self) -> Self {
        Self { stamp: Stamp { own: None, ..self.stamp }, ..self.clone() }
    }

    pub(crate) fn descends_from(&self, other: &Self) -> bool {
        self.stamp.own == other.stamp.own && self.has_seen(other)
    }

    /// A given record is the same on every keeper, however many versions each had imported before it.
    fn has_seen(&self, other: &Self) -> bool {
        self.history.includes(&other.history) || other.is_given() && self.involves(other.stamp.author())
    }

    /// Whether the record came with its own version, and is not a plain edit of one that did.
    fn is_given(&self) -> bool {
        self.stamp.own.is_some() && self.history.0.contains(&(self.stamp.author(), self.history.last_count()))
    }

    pub(crate) fn involves(&self, writer: Writer) -> bool {
        self.history.0.iter().any(|&(other, _)| other == writer)
    }

    /// This version, with the hash of other content.
    pub(crate) fn with_content(&self, body: &Data) -> Self {
        Self { stamp: Stamp { hash: content_hash(Some(body)), ..self.stamp }, ..self.clone() }
    }

    /// Whether another member's version may be kept or passed on.
    pub(crate) fn is_acceptable(&self) -> bool {
        self.history.0.len() <= MAX_WRITERS && self.stamp.time <= MAX_TIME
    }

    /// Whether another cluster's version may be kept. It must also leave room for this cluster's later writes.
    pub(crate) fn is_acceptable_from_afar(&self) -> bool {
        self.is_acceptable() && self.stamp.time <= MAX_TIME / 2 && self.history.0.iter().all(|&(_, count)| count > 0)
    }

    pub(crate) fn size(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.history.0)
    }
}

impl From<Version> for StoredVersion {
    fn from(Version { stamp, mut history, site }: Version) -> Self {
        history.0.extend(site.map(|Site(site)| (Writer(site), 0)));
        Self { stamp, history }
    }
}

impl From<StoredVersion> for Version {
    fn from(StoredVersion { stamp, mut history }: StoredVersion) -> Self {
        let site = history.0.last().filter(|(_, count)| *count == 0).map(|&(Writer(site), _)| Site(site));
        history.0.truncate(history.0.len() - usize::from(site.is_some()));
        Self { stamp, history, site }
    }
}

impl Site {
    pub fn named(name: &str) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(name.as_bytes()) as u32)
    }
}

impl Writer {
    pub(crate) fn successor(self) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes()) as u32)
    }
}

impl Stamp {
    pub(crate) fn describes(self, body: Option<&Data>) -> bool {
        self.hash == content_hash(body)
    }

    pub(crate) fn is_tombstone(self) -> bool {
        self.hash == 0
    }

    /// The name by which users know a version. It is the same on every keeper.
    pub(crate) fn revision(self) -> String {
        format!("{:016x}", xxhash_rust::xxh3::xxh3_64(&codec::encode(&self)))
    }

    /// What stands in a history for a write that is known by its content alone.
    fn author(self) -> Writer {
        Writer(self.hash as u32)
    }
}

impl History {
    /// Whether this history has seen `other`. Only the latest writes of `other` need be looked for, since those saw
    /// the rest or had the same content.
    fn includes(&self, other: &Self) -> bool {
        let mut latest = other.0.iter().filter(|&&(_, count)| count == other.last_count());
        latest.any(|&(writer, count)| self.0.iter().any(|&(own, seen)| own == writer && seen >= count))
    }

    /// This history, followed by one more write.
    fn then(&self, writer: Writer) -> Self {
        self.union(&Self(smallvec![(writer, self.last_count().saturating_add(1))]))
    }

    /// Whether the history may have forgotten a writer.
    fn is_full(&self) -> bool {
        self.0.len() >= MAX_WRITERS
    }

    fn last_count(&self) -> u64 {
        self.0.iter().map(|&(_, count)| count).max().unwrap_or(0)
    }

    fn union(&self, other: &Self) -> Self {
        let mut counts = [&*self.0, &*other.0].concat();
        counts.sort_unstable_by_key(|&(writer, count)| (writer, Reverse(count)));
        counts.dedup_by_key(|(writer, _)| *writer);
        counts.sort_unstable_by_key(|&(writer, count)| (Reverse(count), writer));
        counts.truncate(MAX_WRITERS);
        Self(counts.into())
    }
}

fn content_hash(body: Option<&Data>) -> u64 {
    body.map_or(0, |body| xxhash_rust::xxh3::xxh3_64(body.as_bytes()).max(1))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const ADA: Writer = Writer(1);
    const BEA: Writer = Writer(2);

    fn write(writer: Writer, text: &str, seconds: u64, replaced: Option<&Version>) -> Version {
        Version::written(Some(&text.into()), Duration::from_secs(seconds), writer, replaced)
    }

    fn give(text: &str, own: i64, held: Option<&Version>) -> Option<Version> {
        Version::given(&text.into(), Some(own), held)
    }

    #[test]
    fn a_write_outranks_the_one_it_replaces_even_if_the_clock_went_back() {
        let first = write(ADA, "a", 100, None);
        let second = write(BEA, "b", 5, Some(&first));
        assert!(second.covers(&first) && !second.conflicts_with(&first));
    }

    #[test]
    fn edits_that_did_not_see_each_other_conflict_unless_they_are_equal() {
        let base = write(ADA, "base", 1, None);
        let (ours, theirs) = (write(ADA, "x", 2, Some(&base)), write(BEA, "y", 3, Some(&base)));
        assert!(theirs.conflicts_with(&ours));

        let same = write(BEA, "x", 3, Some(&base));
        assert!(!same.conflicts_with(&ours) && !same.covers(&ours) && !ours.covers(&same));
        let later = write(Writer(3), "z", 4, Some(&ours.join(&same)));
        assert!(!later.conflicts_with(&ours) && !later.conflicts_with(&same));
    }

    #[test]
    fn an_edit_descends_from_every_separate_import_of_what_it_replaced() {
        let (ours, theirs) = (write(ADA, "file", 1, None), write(BEA, "file", 2, None));
        assert!(!write(ADA, "edit", 3, Some(&ours)).conflicts_with(&theirs));
    }

    #[test]
    fn own_versions_outrank_the_clock_and_equal_ones_conflict() {
        let (five, six) = (give("five", 5, None).unwrap(), give("six", 6, None).unwrap());
        let edit = write(ADA, "edit", 9, Some(&five));
        assert!(edit.covers(&five) && !edit.conflicts_with(&five));
        assert!(six.covers(&edit) && six.conflicts_with(&edit) && !six.conflicts_with(&five));
        assert!(!give("six", 6, Some(&edit)).unwrap().conflicts_with(&edit));
        assert_eq!([give("five", 5, Some(&six)), give("five", 5, Some(&edit))], [None, None]);
        assert_eq!(give("five", 5, Some(&five)), Some(five.clone()));
        let rival = give("rival", 5, Some(&five)).unwrap();
        assert!(rival.covers(&five) && give("five", 5, Some(&rival)).is_none());
        assert!(rival.conflicts_with(&five) && give("rival", 5, None).unwrap().conflicts_with(&five));

        let plain = write(ADA, "plain", 9, None);
        assert!(five.conflicts_with(&plain) && !give("five", 5, Some(&plain)).unwrap().conflicts_with(&plain));
    }

    #[test]
    fn own_versions_that_fork_from_one_ancestor_conflict_whichever_is_higher() {
        let one = give("one", 1, None).unwrap();
        let (ours, theirs) = (give("ours", 2, Some(&one)).unwrap(), give("theirs", 2, Some(&one)).unwrap());
        let three = give("three", 3, Some(&ours)).unwrap();
        assert!(three.conflicts_with(&theirs) && !three.conflicts_with(&ours) && !three.conflicts_with(&one));

        // A keeper that began with the second version has still seen it.
        let late = give("ours", 2, None).unwrap();
        assert!(!give("three", 3, Some(&late)).unwrap().conflicts_with(&ours));
        assert!(!write(ADA, "edit", 9, Some(&late)).conflicts_with(&ours));

        let far = (4..40).fold(three, |held, own| give(&own.to_string(), own, Some(&held)).unwrap());
        assert!(far.conflicts_with(&theirs), "the common ancestor is forgotten, and the fork is not");
    }

    #[test]
    fn an_edit_is_reasserted_over_a_later_first_write_of_what_it_replaced() {
        let edit = write(ADA, "edit", 2, Some(&write(ADA, "file", 1, None)));
        let (again, now) = (write(BEA, "file", 5, None), Duration::from_secs(6));
        let reasserted = edit.reasserted_over(&again, now).unwrap();
        assert!(reasserted.covers(&again) && reasserted.covers(&edit));
        assert_eq!(edit.reasserted_over(&write(BEA, "other", 5, None), now), None);
        assert_eq!(edit.reasserted_over(&write(BEA, "file", 5, Some(&edit)), now), None);
    }

    #[test]
    fn a_write_is_reasserted_over_a_delete_from_the_future_that_had_not_seen_it() {
        let base = write(ADA, "base", 1, None);
        let (edit, now) = (write(ADA, "edit", 9, Some(&base)), Duration::from_secs(10));
        let delete_at = |seconds| Version::written(None, Duration::from_secs(seconds), BEA, Some(&base));
        let delete = delete_at(9999);
        let reasserted = edit.reasserted_over(&delete, now).unwrap();
        assert!(reasserted.covers(&delete));
        assert!(write(BEA, "anew", 99_999, Some(&delete)).conflicts_with(&reasserted));
        assert_eq!([edit.reasserted_over(&delete_at(20), now), base.reasserted_over(&delete, now)], [None, None]);
    }

    #[test]
    fn a_site_is_stored_with_its_version_and_is_no_part_of_the_history() {
        let base = write(ADA, "base", 1, None).at(Some(Site::named("oslo")));
        assert_eq!(codec::decode::<Version>(&codec::encode(&base)).unwrap(), base);
        let twin = write(BEA, "base", 2, None).at(Some(Site::named("lima")));
        assert_eq!([base.join(&twin).site, twin.join(&base).site], [twin.site; 2]);
        let edit = write(BEA, "edit", 3, Some(&base));
        assert!(edit.site.is_none() && !edit.conflicts_with(&twin));
    }

    #[test]
    fn a_history_keeps_its_latest_writers() {
        let mut versions = vec![write(ADA, "0", 0, None)];
        (1..40).for_each(|turn| versions.push(write(Writer(turn), &turn.to_string(), 0, versions.last())));
        assert!(versions[39].is_acceptable());
        assert!(!versions[39].conflicts_with(&versions[24]) && versions[39].conflicts_with(&versions[23]));
    }

    proptest! {
        #[test]
        fn keepers_that_gossip_end_equal(writes in proptest::collection::vec((0..3_usize, 0..3_u8, 0..9_u64, 0..6_usize), 1..20)) {
            let mut held = [0; 3].map(|_| write(ADA, "base", 0, None));
            for (keeper, text, seconds, hearer) in writes {
                held[keeper] = write(Writer(keeper as u32), &text.to_string(), seconds, Some(&held[keeper]));
                if hearer < 3 {
                    held[hearer] = held[hearer].join(&held[keeper]);
                }
            }
            let highest = held.iter().map(|version| version.stamp).max();
            for (to, from) in [(0, 1), (0, 2), (1, 0), (2, 0), (0, 1), (0, 2), (1, 0), (2, 0)] {
                held[to] = held[to].join(&held[from]);
            }
            prop_assert!(held.iter().all(|version| *version == held[0] && Some(version.stamp) == highest));
        }
    }
}
