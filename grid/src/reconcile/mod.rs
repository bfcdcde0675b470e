//! The difference of two sets of versioned keys.
//!
//! Two sides first compare a [`Digest`], which each keeps current as it writes. Only where those
//! differ do they compare their lists, with [`difference`].

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

/// Stands for a set, whatever the order in which it was built.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Digest(u128);

impl Digest {
    /// Adds the entry with this hash, or takes it out again.
    pub(crate) fn toggle(&mut self, hash: u128) {
        self.0 ^= hash;
    }
}

/// The entries in which each side is ahead: the other lacks the key, or has a lower version.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Difference<K, V> {
    pub(crate) ours: Vec<(K, V)>,
    pub(crate) theirs: Vec<(K, V)>,
}

/// Both lists are sorted by key.
pub(crate) fn difference<K: Ord, V: Ord>(ours: Vec<(K, V)>, theirs: Vec<(K, V)>) -> Difference<K, V> {
    let mut ahead = Difference { ours: Vec::new(), theirs: Vec::new() };
    let mut theirs = theirs.into_iter().peekable();
    for (key, version) in ours {
        ahead.theirs.extend(std::iter::from_fn(|| theirs.next_if(|(other, _)| *other < key)));
        let other = theirs.next_if(|(other, _)| *other == key);
        match other.as_ref().map_or(Ordering::Greater, |(_, other)| version.cmp(other)) {
            Ordering::Greater => ahead.ours.push((key, version)),
            Ordering::Less => ahead.theirs.extend(other),
            Ordering::Equal => {}
        }
    }
    ahead.theirs.extend(theirs);
    ahead
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::{collection::btree_map, prelude::*};

    use super::*;

    proptest! {
        #[test]
        fn each_side_gets_exactly_what_it_lacks(ours in btree_map(0..30_u8, 0..3_u8, 0..30), theirs in btree_map(0..30_u8, 0..3_u8, 0..30)) {
            let ahead = |one: &BTreeMap<u8, u8>, other: &BTreeMap<u8, u8>| {
                one.clone().into_iter().filter(|(key, version)| Some(version) > other.get(key)).collect()
            };
            let expected = Difference { ours: ahead(&ours, &theirs), theirs: ahead(&theirs, &ours) };
            prop_assert_eq!(difference(ours.into_iter().collect(), theirs.into_iter().collect()), expected);
        }
    }
}
