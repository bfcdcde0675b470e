use std::{sync::Arc, time::Duration};

use filbert_protocol::Data;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3;

/// A stamp this far ahead of a member's clock is refused. It would otherwise beat every honest
/// write until that time came.
const MAX_SKEW: Duration = Duration::from_secs(3600);

pub(super) type Id = Arc<str>;

/// Orders the versions of one id. The highest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Stamp {
    /// Microseconds since 1970, or one more than in the stamp that it replaced if that is later.
    pub(super) time: u64,
    /// Of the content. Zero is a tombstone.
    pub(super) hash: u64,
}

impl Stamp {
    pub(super) fn new(body: Option<&Data>, wall: Duration, replaced: Option<Self>) -> Self {
        let time = (wall.as_micros() as u64).max(replaced.map_or(0, |replaced| replaced.time.saturating_add(1)));
        Self { time, hash: content_hash(body) }
    }

    pub(super) fn describes(self, body: Option<&Data>) -> bool {
        self.hash == content_hash(body)
    }

    pub(super) fn is_tombstone(self) -> bool {
        self.hash == 0
    }

    pub(super) fn is_far_future(self, wall: Duration) -> bool {
        u128::from(self.time) > wall.saturating_add(MAX_SKEW).as_micros()
    }

    /// What this version of the id adds to a digest.
    pub(super) fn entry_hash(self, id: &str) -> u128 {
        xxh3::xxh3_128_with_seed(id.as_bytes(), xxh3::xxh3_64_with_seed(&self.time.to_le_bytes(), self.hash))
    }
}

fn content_hash(body: Option<&Data>) -> u64 {
    body.map_or(0, |body| xxh3::xxh3_64(body.as_bytes()).max(1))
}

/// One version of one id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) id: Id,
    pub(super) stamp: Stamp,
    /// `None` is a tombstone.
    pub(super) body: Option<Data>,
}

impl Record {
    pub(super) fn is_intact(&self) -> bool {
        self.stamp.describes(self.body.as_ref())
    }

    /// Whether another member's record may be kept or passed on.
    pub(super) fn is_acceptable(&self, wall: Duration) -> bool {
        self.is_intact() && !self.stamp.is_far_future(wall)
    }

    pub(super) fn size(&self) -> usize {
        size_of::<Self>() + self.id.len() + self.body.as_ref().map_or(0, Data::size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_outranks_the_one_it_replaces_even_if_the_clock_went_back() {
        let first = Stamp::new(Some(&"a".into()), Duration::from_secs(100), None);
        assert!(Stamp::new(None, Duration::from_secs(5), Some(first)) > first);
    }
}
