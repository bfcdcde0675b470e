//! The fallback for a large difference: one side sends the hash of every entry that it has.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{EntryHash, IdHash};

/// The entries whose id hashes are from `first` to `last`. A report goes a slice at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Slice {
    pub first: IdHash,
    pub last: IdHash,
}

impl Slice {
    pub const ALL: Self = Self { first: IdHash(0), last: IdHash(u64::MAX) };

    pub fn only(id: IdHash) -> Self {
        Self { first: id, last: id }
    }

    /// `count` slices of equal width, which cover every hash once.
    pub fn cut(count: usize) -> impl Iterator<Item = Self> {
        let start = move |index: usize| ((index as u128) << 64) / count as u128;
        (0..count)
            .map(move |index| Self { first: IdHash(start(index) as u64), last: IdHash((start(index + 1) - 1) as u64) })
    }
}

/// How a report differs from its reader's set.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reading<T> {
    /// The reader's entries that the report lacks.
    pub unreported: Vec<T>,
    /// The places in the report of the hashes that the reader does not know.
    pub unknown: Vec<u32>,
}

/// Compares a report with the reader's own entries of the same slice.
pub fn read<T>(report: &[EntryHash], own: Vec<(EntryHash, T)>) -> Reading<T> {
    let reported = BTreeSet::from_iter(report);
    let known = BTreeSet::from_iter(own.iter().map(|&(hash, _)| hash));
    Reading {
        unreported: own.into_iter().filter(|(hash, _)| !reported.contains(hash)).map(|(_, entry)| entry).collect(),
        unknown: (0..).zip(report).filter(|(_, hash)| !known.contains(hash)).map(|(place, _)| place).collect(),
    }
}
