//! The seam between a catalog and the other members: whom it merges with, who owns an id, and how to ask one.

use std::sync::Arc;

use filbert_protocol::{MemberId, Name, PartitionId, Result};
use futures_util::future::BoxFuture;
use tokio::sync::watch;

use crate::{
    message::{Answer, Call, Vouch},
    metadata::Purge,
    topology::Topology,
};

/// One fixed group of keepers, as one of them sees it. When the group changes, a new `Peers` begins a new round.
pub trait Peers: Send + Sync + 'static {
    fn view(&self) -> &View;

    /// What lies around the group. It can change without a new round.
    fn reach(&self) -> &watch::Receiver<Arc<Reach>>;

    /// The keeper that owns a partition's ids. All keepers with the same view must name the same one.
    fn owner(&self, partition: PartitionId) -> MemberId;

    /// Has a neighbour's [`Keeper::answer`](crate::Keeper::answer) answer a call. There is no time limit, since a slow
    /// link is no fault. `None` if the neighbour was lost first, whether or not the call arrived.
    fn ask<'a>(&'a self, keeper: MemberId, call: &'a Call) -> BoxFuture<'a, Option<Answer>>;

    /// Whether a neighbour has been heard from just now, so that a user's call may wait for it.
    fn is_responsive(&self, keeper: MemberId) -> bool;

    /// How many bytes the transport adds to each call and each answer. They count in a catalog's traffic.
    fn header_bytes(&self) -> usize;

    /// Waits until the member's throttle has let through so many bytes of healing.
    fn throttle<'a>(&'a self, direction: Direction, catalog: &'a Name, bytes: usize) -> BoxFuture<'a, ()>;

    /// Asks every remote of the catalog to vouch, and says for each version whether all of them have.
    fn ask_remotes<'a>(&'a self, catalog: &'a Name, vouch: &'a Vouch) -> BoxFuture<'a, Result<Vec<bool>>>;

    /// Makes a purge a part of the catalog's [`Metadata`](crate::Metadata), unless the roster has changed. Every
    /// keeper must then begin a new round.
    fn commit_purge<'a>(&'a self, catalog: &'a Name, roster: Roster, purge: Purge) -> BoxFuture<'a, Result<()>>;
}

/// Who is in a group of keepers.
#[derive(Clone, Debug)]
pub struct View {
    /// The same on all that have chosen this group.
    pub group: u32,
    pub me: MemberId,
    /// `me` is among them.
    pub keepers: Vec<MemberId>,
}

/// Whom a keeper reaches, and whom it does not.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reach {
    pub topology: Topology,
    /// The keepers that this one can ask directly.
    pub neighbours: Vec<MemberId>,
    /// The known keepers that are out of reach. They could hold what no other does.
    pub absent: Vec<MemberId>,
    /// The keepers with a data directory, present or not.
    pub durable: Vec<MemberId>,
    /// This member has not yet heard who the members are, so `durable` has only those that are present.
    pub is_uninformed: bool,
    /// How many copies of a write there must be, besides the first, for it to count as shared.
    pub backups: usize,
    /// `None` while this member cannot be sure who the members are, as when it has no lease.
    pub roster: Option<Roster>,
}

/// What is sure of the cluster's members. Merges need none of it. It is for conclusions about *all* keepers: that a
/// copy is whole, that a version is lost, or that a tombstone can go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Roster {
    /// Changes with the members.
    pub revision: u64,
    /// Every member that is known to be running is within reach.
    pub is_within_reach: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Direction {
    Sending,
    Receiving,
}

impl View {
    /// This keeper's place in the line of those that might answer for an id. Every keeper works out the same line.
    pub(crate) fn rank(&self, id: &str) -> u32 {
        let score = |keeper: &MemberId| xxhash_rust::xxh3::xxh3_64_with_seed(id.as_bytes(), keeper.0);
        self.keepers.iter().filter(|other| score(other) > score(&self.me)).count() as u32
    }
}

impl Reach {
    pub fn has_all_live(&self) -> bool {
        self.roster.is_some_and(|roster| roster.is_within_reach)
    }

    pub(crate) fn has_everyone(&self) -> bool {
        self.has_all_live() && self.absent.is_empty()
    }

    /// Whether all that are within reach can also be asked directly.
    pub(crate) fn is_direct(&self) -> bool {
        self.topology.keepers().filter(|keeper| !self.neighbours.contains(keeper)).count() == 1
    }

    /// Where no keeper has a data directory, a copy in memory is the best there is.
    pub(crate) fn counts_as_a_copy(&self, keeper: MemberId) -> bool {
        self.durable.is_empty() && !self.is_uninformed || self.durable.contains(&keeper)
    }

    /// How many keepers besides `me` are within reach, and count as copies.
    pub(crate) fn other_copies(&self, me: MemberId) -> usize {
        self.topology.keepers().filter(|&keeper| keeper != me && self.counts_as_a_copy(keeper)).count()
    }

    pub(crate) fn has_durable_keeper(&self) -> bool {
        self.topology.keepers().any(|keeper| self.durable.contains(&keeper))
    }

    /// How many other keepers must save a write of `me` for it to be shared.
    pub(crate) fn copies_needed(&self, me: MemberId) -> usize {
        self.backups + usize::from(!self.counts_as_a_copy(me))
    }
}
