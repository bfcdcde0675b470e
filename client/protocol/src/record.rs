//! What is asked and said of a catalog's records beyond their content: revisions, ranges, conditions and reverts.

use std::{
    fmt,
    ops::{Bound, RangeBounds},
};

use serde::{Deserialize, Serialize};

use crate::Data;

/// One version of an id.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredRecord {
    /// The id.
    pub id: String,
    /// Names this version on every keeper. It is empty if the keeper knows nothing of the id.
    pub revision: String,
    /// When it was written, in microseconds since 1970.
    pub time: Option<u64>,
    /// The name of the member at which it was written.
    pub site: Option<String>,
    /// The user's own version.
    pub version: Option<i64>,
    /// `None` is a delete.
    pub record: Option<Data>,
    /// In a page of changes, the place just after this one.
    pub cursor: Option<String>,
    /// In a page of changes, how many conflicts the id has.
    pub conflicts: u32,
}

/// Some records, and how to go on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RecordPage {
    /// There may be none though more follow.
    pub records: Vec<StoredRecord>,
    /// Where the next page begins.
    pub next: String,
    /// Whether any page follows now.
    pub has_more: bool,
}

/// The ids from one on, in the order of their bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct IdRange {
    /// The first that may be in it.
    pub from: String,
    /// The first that is past it.
    pub before: Option<String>,
}

impl IdRange {
    /// The ids within these bounds.
    pub fn of<'a>(bounds: impl RangeBounds<&'a str>) -> Self {
        // No id has a NUL, so none comes between these two.
        let next = |id: &str| format!("{id}\u{1}");
        let from = match bounds.start_bound() {
            Bound::Included(&id) => id.into(),
            Bound::Excluded(id) => next(id),
            Bound::Unbounded => String::new(),
        };
        let before = match bounds.end_bound() {
            Bound::Included(id) => Some(next(id)),
            Bound::Excluded(&id) => Some(id.into()),
            Bound::Unbounded => None,
        };
        Self { from, before }
    }

    /// The ids that begin with `prefix`.
    pub fn with_prefix(prefix: &str) -> Self {
        let raised = |(at, last): (usize, char)| Some(format!("{}{}", &prefix[..at], (last..=char::MAX).nth(1)?));
        Self { from: prefix.into(), before: prefix.char_indices().rev().find_map(raised) }
    }

    /// The ids that are in both.
    #[must_use]
    pub fn within(self, other: Self) -> Self {
        Self { from: self.from.max(other.from), before: self.before.into_iter().chain(other.before).min() }
    }

    /// Whether the id is in it.
    pub fn contains(&self, id: &str) -> bool {
        id >= &*self.from && self.before.as_deref().is_none_or(|before| id < before)
    }
}

/// What an id must have for a write to be made.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Precondition {
    /// Anything.
    None,
    /// No record.
    Absent,
    /// Any record.
    Present,
    /// One of these revisions.
    Revision(Vec<String>),
}

/// How far a catalog write had got when it was acknowledged.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Receipt {
    /// Durable on the keeper that took it. It reaches the others when it can.
    Local,
    /// Durable on `backups` + 1 keepers.
    Shared,
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Local => "local",
            Self::Shared => "shared",
        })
    }
}

/// A write that was made to one id of a catalog.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Written {
    /// How far it has got.
    pub receipt: Receipt,
    /// The id's revision now.
    pub revision: String,
    /// Whether the id had a record before.
    pub replaced: bool,
}

impl Written {
    #[doc(hidden)]
    pub fn new(receipt: Receipt, revision: String, replaced: bool) -> Self {
        Self { receipt, revision, replaced }
    }
}

/// What a revert goes back to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RevertTo {
    /// In microseconds since 1970.
    Time(u64),
    /// Only for one id.
    Revision(String),
}

/// What a revert did, or would do.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Reverted {
    /// The records that got their earlier content back, deleted ones among them.
    pub restored: u64,
    /// The records that did not exist then, and were deleted.
    pub deleted: u64,
    /// The ids that were left alone, because this keeper missed what they had then, or they were written meanwhile.
    pub skipped: u64,
    /// The first few ids that were restored.
    pub some_restored: Vec<String>,
    /// The first few that were deleted.
    pub some_deleted: Vec<String>,
    /// The first few that were skipped.
    pub some_skipped: Vec<String>,
    /// The weakest receipt, if anything was written.
    pub receipt: Option<Receipt>,
    #[doc(hidden)]
    pub next: Option<String>,
}

impl Reverted {
    const LISTED: usize = 20;

    /// Counts an id that got this record, or with `None` was deleted.
    #[doc(hidden)]
    pub fn count(&mut self, id: &str, record: Option<&Data>) {
        match record {
            Some(_) => Self::note(&mut self.restored, &mut self.some_restored, id),
            None => Self::note(&mut self.deleted, &mut self.some_deleted, id),
        }
    }

    #[doc(hidden)]
    pub fn skip(&mut self, id: &str) {
        Self::note(&mut self.skipped, &mut self.some_skipped, id);
    }

    /// Adds the next step of the same revert.
    #[doc(hidden)]
    pub fn add(&mut self, step: Self) {
        self.restored += step.restored;
        self.deleted += step.deleted;
        self.skipped += step.skipped;
        for (listed, more) in [
            (&mut self.some_restored, step.some_restored),
            (&mut self.some_deleted, step.some_deleted),
            (&mut self.some_skipped, step.some_skipped),
        ] {
            listed.extend(more);
            listed.truncate(Self::LISTED);
        }
        self.receipt = self.receipt.into_iter().chain(step.receipt).min();
        self.next = step.next;
    }

    fn note(count: &mut u64, listed: &mut Vec<String>, id: &str) {
        *count += 1;
        listed.extend((listed.len() < Self::LISTED).then(|| id.into()));
    }
}

/// How the conflicts of one id are resolved. It does nothing unless the id still has `revision` and those conflicts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settlement {
    /// The id.
    pub id: String,
    /// The revision that was seen beside the conflicts.
    pub revision: String,
    /// The conflicts to dismiss.
    pub keys: Vec<String>,
    /// Whether `record` is written. Otherwise the id keeps what it has.
    pub writes: bool,
    /// `None` deletes.
    pub record: Option<Data>,
}

#[cfg(test)]
#[test]
fn a_prefix_is_the_range_of_just_the_ids_that_begin_with_it() {
    let ids = ["", "a", "a/", "a0", "a\u{d7ff}", "a\u{d7ff}z", "a\u{e000}", "a\u{10ffff}z", "b", "\u{10ffff}"];
    for (prefix, id) in ids.into_iter().flat_map(|prefix| ids.map(|id| (prefix, id))) {
        assert_eq!(IdRange::with_prefix(prefix).contains(id), id.starts_with(prefix), "{prefix:?} {id:?}");
    }
    assert!(IdRange::of("a"..="b").contains("b") && !IdRange::of("a"..="b").contains("b "));
}
