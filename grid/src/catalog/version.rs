//! Which of two versions of an id wins, and whether the other is lost with it.

use std::{cmp::Reverse, time::Duration};

use filbert_protocol::Data;
use serde::{Deserialize, Serialize};

/// A stamp this far ahead of a member's clock is refused. It would otherwise beat every honest
/// write until that time came.
const MAX_SKEW: Duration = Duration::from_secs(3600);
/// A history forgets its oldest writers beyond this. That can only make a needless conflict.
const MAX_WRITERS: usize = 16;

/// All that is known of a record, apart from its content.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Version {
    pub(super) stamp: Stamp,
    history: History,
}

/// Orders the versions of one id. The highest wins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Stamp {
    /// The user's own version. A write without one keeps that of the record which it replaces.
    pub(super) own: Option<i64>,
    /// Microseconds since 1970, or one more than in the stamp that it replaced if that is later.
    pub(super) time: u64,
    /// Of the content. Zero is a tombstone.
    pub(super) hash: u64,
}

/// One keeper, for as long as each of its writes to an id descends from its last. So it is a new
/// writer at each start, since its store may have been restored, and after one of its writes has lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Writer(pub(super) u32);

/// A version vector: for each writer, the count of its last write that this version has seen.
/// Each write counts one above all before it, so the lowest are the oldest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct History(Vec<(Writer, u64)>);

impl Version {
    /// A write that the clock orders.
    pub(super) fn written(body: Option<&Data>, wall: Duration, writer: Writer, replaced: Option<&Self>) -> Self {
        let (time, hash) = (wall.as_micros() as u64, content_hash(body));
        let Some(Self { stamp, history }) = replaced else { return Self::first(Stamp { own: None, time, hash }) };
        Self {
            stamp: Stamp { own: stamp.own, time: time.max(stamp.time.saturating_add(1)), hash },
            history: history.then(writer),
        }
    }

    /// A record that comes with its own version, or is adopted with none. It is the same on every
    /// keeper that is given it. `None` if `held` has already gone past it.
    pub(super) fn given(body: &Data, own: Option<i64>, held: Option<&Self>) -> Option<Self> {
        let mut given = Self::first(Stamp { own, time: 0, hash: content_hash(Some(body)) });
        match held {
            Some(held) if held.stamp.own > own => return None,
            Some(held) if held.stamp.own == own && held.stamp.hash == given.stamp.hash => return Some(held.clone()),
            Some(held) if held.stamp.own == own && held.history.includes(&given.history) => return None,
            // The own versions do not order these two, so the history must.
            Some(held) if held.stamp.own == own || held.stamp.own.is_none() => {
                given.history = held.history.then(Writer(given.stamp.hash as u32));
                given.stamp.time = if held.stamp.own == own { held.stamp.time.saturating_add(1) } else { 0 };
            }
            _ => {}
        }
        Some(given)
    }

    /// A history begins with its content and not with a writer. So when two keepers each import a
    /// record and one then edits it, the edit descends from both.
    fn first(stamp: Stamp) -> Self {
        Self { stamp, history: History(vec![(Writer(stamp.hash as u32), 1)]) }
    }

    /// What a keeper that has seen both holds: the higher, and for equal content the joint history.
    pub(super) fn join(&self, other: &Self) -> Self {
        if (self.stamp.own, self.stamp.hash) == (other.stamp.own, other.stamp.hash) {
            return Self { stamp: self.stamp.max(other.stamp), history: self.history.union(&other.history) };
        }
        if self.stamp > other.stamp { self.clone() } else { other.clone() }
    }

    /// Whether seeing `other` would change nothing.
    pub(super) fn covers(&self, other: &Self) -> bool {
        self.join(other) == *self
    }

    pub(super) fn has_seen_more_than(&self, other: &Self) -> bool {
        self.stamp.own == other.stamp.own && self.history.union(&other.history) != other.history
    }

    /// Whether `loser` has other content, and is neither of a lower own version nor one that this
    /// version's writer chose to replace. Giving the same own version again is no such choice.
    pub(super) fn conflicts_with(&self, loser: &Self) -> bool {
        let is_rival = self.stamp.own == loser.stamp.own;
        let is_given = self.stamp.own.is_some()
            && self.history.0.contains(&(Writer(self.stamp.hash as u32), self.history.last_count()));
        let is_replaced = self.history.includes(&loser.history) && !(is_rival && is_given);
        (is_rival || loser.stamp.own.is_none()) && self.stamp.hash != loser.stamp.hash && !is_replaced
    }

    pub(super) fn descends_from(&self, other: &Self) -> bool {
        self.stamp.own == other.stamp.own && self.history.includes(&other.history)
    }

    pub(super) fn involves(&self, writer: Writer) -> bool {
        self.history.0.iter().any(|&(other, _)| other == writer)
    }

    /// The same version, of another form of its content.
    pub(super) fn with_content(&self, body: &Data) -> Self {
        Self { stamp: Stamp { hash: content_hash(Some(body)), ..self.stamp }, history: self.history.clone() }
    }

    /// Whether another member's version may be kept or passed on.
    pub(super) fn is_acceptable(&self, wall: Duration) -> bool {
        self.history.0.len() <= MAX_WRITERS && u128::from(self.stamp.time) <= wall.saturating_add(MAX_SKEW).as_micros()
    }

    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.history.0)
    }
}

impl Writer {
    pub(super) fn successor(self) -> Self {
        Self(xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes()) as u32)
    }
}

impl Stamp {
    pub(super) fn describes(self, body: Option<&Data>) -> bool {
        self.hash == content_hash(body)
    }

    pub(super) fn is_tombstone(self) -> bool {
        self.hash == 0
    }
}

impl History {
    /// Only the latest writes need be looked for, since they saw the rest or had the same content.
    fn includes(&self, other: &Self) -> bool {
        let mut latest = other.0.iter().filter(|&&(_, count)| count == other.last_count());
        latest.any(|&(writer, count)| self.0.iter().any(|&(own, seen)| own == writer && seen >= count))
    }

    fn then(&self, writer: Writer) -> Self {
        self.union(&Self(vec![(writer, self.last_count().saturating_add(1))]))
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
        Self(counts)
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
    fn own_versions_outrank_the_clock_and_conflict_only_when_equal() {
        let (five, six) = (give("five", 5, None).unwrap(), give("six", 6, None).unwrap());
        let edit = write(ADA, "edit", 9, Some(&five));
        assert!(edit.covers(&five) && !edit.conflicts_with(&five));
        assert!(six.covers(&edit) && !six.conflicts_with(&edit));
        assert_eq!([give("five", 5, Some(&six)), give("five", 5, Some(&edit))], [None, None]);
        assert_eq!(give("five", 5, Some(&five)), Some(five.clone()));
        let rival = give("rival", 5, Some(&five)).unwrap();
        assert!(rival.covers(&five) && give("five", 5, Some(&rival)).is_none());
        assert!(rival.conflicts_with(&five) && give("rival", 5, None).unwrap().conflicts_with(&five));

        let plain = write(ADA, "plain", 9, None);
        assert!(five.conflicts_with(&plain) && !give("five", 5, Some(&plain)).unwrap().conflicts_with(&plain));
    }

    #[test]
    fn a_history_keeps_its_latest_writers() {
        let mut versions = vec![write(ADA, "0", 0, None)];
        (1..40).for_each(|turn| versions.push(write(Writer(turn), &turn.to_string(), 0, versions.last())));
        assert!(versions[39].is_acceptable(Duration::ZERO));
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
