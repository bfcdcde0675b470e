//! The seam between a catalog and the other members: whom it merges with, who owns an id, and how to ask one.

use std::time::Duration;

use filbert_protocol::{MemberId, Name, PartitionId, Result};
use futures_util::future::BoxFuture;

use crate::{
    message::{Answer, Call, ViewId},
    metadata::Purge,
};

/// One fixed group of keepers, as one of them sees it. When the group changes, a new `Peers` begins a new round.
pub trait Peers: Send + Sync + 'static {
    fn view(&self) -> &View;

    /// The keeper that owns a partition's ids. All keepers with the same view must name the same one.
    fn owner(&self, partition: PartitionId) -> MemberId;

    /// Has another keeper's [`Keeper::answer`](crate::Keeper::answer) answer a call. `None` if no answer came in
    /// time, whether or not the call arrived.
    fn ask<'a>(&'a self, keeper: MemberId, call: &'a Call, timeout: Duration) -> BoxFuture<'a, Option<Answer>>;

    /// How many bytes the transport adds to each call and each answer. They count in a catalog's traffic.
    fn header_bytes(&self) -> usize;

    /// Waits until the member's throttle has let through so many bytes of healing.
    fn throttle<'a>(&'a self, direction: Direction, catalog: &'a Name, bytes: usize) -> BoxFuture<'a, ()>;

    /// Makes a purge a part of the catalog's [`Metadata`](crate::Metadata), unless the view has changed. Every
    /// keeper must then begin a new round, with a new view.
    fn commit_purge<'a>(&'a self, catalog: &'a Name, purge: Purge) -> BoxFuture<'a, Result<()>>;
}

/// Who is in a group of keepers.
#[derive(Clone, Debug)]
pub struct View {
    pub id: ViewId,
    pub me: MemberId,
    /// The keepers that are present, `me` among them.
    pub keepers: Vec<MemberId>,
    /// The keepers that are away. They could hold what no present one does.
    pub absent: Vec<MemberId>,
    /// The keepers with a data directory, present or not.
    pub durable: Vec<MemberId>,
    /// How many copies of a write there must be, besides the first, for it to count as shared.
    pub backups: usize,
}

#[derive(Clone, Copy, Debug)]
pub enum Direction {
    Sending,
    Receiving,
}

impl View {
    /// Where no keeper has a data directory, a copy in memory is the best there is.
    pub(crate) fn counts_as_a_copy(&self, keeper: MemberId) -> bool {
        self.durable.is_empty() || self.durable.contains(&keeper)
    }

    pub(crate) fn has_durable_keeper(&self) -> bool {
        self.keepers.iter().any(|keeper| self.durable.contains(keeper))
    }

    /// How many other keepers must save a write for it to be shared.
    pub(crate) fn copies_needed(&self) -> usize {
        self.backups + usize::from(!self.counts_as_a_copy(self.me))
    }

    /// This keeper's place in the line of those that might answer for an id. Every keeper works out the same line.
    pub(crate) fn rank(&self, id: &str) -> u32 {
        let score = |keeper: &MemberId| xxhash_rust::xxh3::xxh3_64_with_seed(id.as_bytes(), keeper.0);
        self.keepers.iter().filter(|other| score(other) > score(&self.me)).count() as u32
    }
}
