//! What keepers say to owners, and to each other. Every message is a batch.
//!
//! The steps are those of a merge, which the crate's own page lists.

pub(crate) mod pair;

use std::time::Duration;

use filbert_core::reconcile::{
    EntryHash, IdHash, Prefix, Request,
    report::{Reading, Slice},
};
use filbert_protocol::{Name, PartitionId};
use pair::{PairId, Response, Step};
use serde::{Deserialize, Serialize};

use crate::{
    leases::{Grant, LeaseId},
    record::{Id, Listing, Record, StampedId},
};

/// Names one choice of keepers and owners. An owner answers only the calls that were made under its own view.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ViewId {
    pub(crate) group: u32,
    /// A call between two groups needs only this to be the same.
    pub(crate) metadata: u32,
}

/// One stretch of a keeper's listening to one owner. News can be lost only between two subscriptions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SubscriptionId(pub(crate) u64);

#[derive(Clone, Serialize, Deserialize)]
pub struct Call {
    pub catalog: Name,
    pub(crate) view: ViewId,
    /// The caller's wall clock.
    pub(crate) wall: Duration,
    pub(crate) ask: Ask,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Ask {
    /// Starts the caller's news afresh. A keeper subscribes before it compares, so that nothing falls in between.
    Subscribe(SubscriptionId),
    /// Step 1: asks for a page of what the identifier set has beyond the owner's store.
    Pending {
        after: Option<Id>,
    },
    /// Step 1: asks for cells of the owner's sketches, and perhaps for a lease to send a report.
    Compare {
        requests: Vec<(PartitionId, Request)>,
        lease: bool,
    },
    /// Step 1: asks for the listings that these hashes stand for.
    LookUp(Vec<(PartitionId, IdHash)>),
    /// Step 1, for a large difference: one part of a report. A caller with leases off has no lease.
    Report {
        lease: Option<LeaseId>,
        slices: Vec<ReportedSlice>,
        last: bool,
    },
    /// Step 2: the caller holds these versions.
    Offer(Vec<Listing>),
    /// Step 3: the caller wants these versions, or newer ones.
    Want(Vec<StampedId>),
    /// The caller has offered all that only it holds, and asked for all that it lacks. It says so again when it has
    /// become whole.
    Compared {
        subscription: SubscriptionId,
        is_whole: bool,
    },
    /// Step 4: tries the lock of each id. The caller holds the version with that stamp.
    Claim(Vec<StampedId>),
    /// Step 4: the records whose locks the caller has won.
    Put(Vec<Record>),
    /// Step 5: waits for news.
    Poll(Poll),
    /// Waits until the caller has confirmed all the news that there is for it now.
    CatchUp,
    /// New writes. The owner waits a little for `copies` other keepers to save them.
    Share {
        records: Vec<Record>,
        copies: usize,
    },
    /// Asks for the version of one id, for a read that missed.
    Find(Id),
    /// What was listed or compared no longer holds, so every keeper must compare again.
    Reset,
    /// To any keeper: asks for its records of these ids, for a read or write that cannot wait for the merge.
    Fetch(Vec<Id>),
    /// To any keeper: if it holds these versions, or newer ones, it is to take part in this purge.
    Vouch(Vouch),
    /// To any keeper: all keepers have vouched for these versions, so it is to purge them.
    Purge(Purged, Vec<StampedId>),
    /// The caller's comparison will take long, as when it is throttled, so puts must not wait for it.
    Pace,
    /// The caller has compared all below this position, and waits if the owner has too much to heal already.
    Rest(Position),
    /// To a keeper of the caller's group: passes a wave on to its partners.
    Relay(Wave),
    /// To the caller's parent: begins a pair.
    OpenPair(PairId),
    /// To the caller's partner.
    Pair(PairId, Step),
    /// To any keeper: asks how many ids it has in each partition, if it is whole.
    Census,
    /// To any keeper: asks for the records of a partition from this id hash on, for a bootstrap.
    Copy(PartitionId, IdHash),
    /// Takes an id's lock for a conditional write, under a token of the caller's, and asks for its version.
    Lock(Id, u64),
    Unlock(Id, u64),
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Poll {
    pub(crate) subscription: SubscriptionId,
    /// How many items of news the caller has dealt with durably.
    pub(crate) confirmed: u64,
    /// The poll is also answered when the merge's status differs from this.
    pub(crate) known: MergeStatus,
    /// About how much news the caller's link carries in a second.
    pub(crate) max_bytes: usize,
    /// The caller has nothing left to do, so the poll may wait for ever.
    pub(crate) is_idle: bool,
}

/// Asks whether these versions may be purged.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vouch {
    /// The number that the purge will have.
    pub purge: u64,
    pub(crate) what: Purged,
    pub(crate) versions: Vec<StampedId>,
}

/// Passes through every group of a topology, and comes back once all that it found has reached its origin.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Wave {
    pub(crate) topology: u32,
    pub(crate) goal: Goal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Goal {
    /// The origin has all that the others had.
    Gather,
    /// Every keeper has also merged, and has what the origin had.
    Converge,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Answer {
    Done,
    /// With the owner's wall clock.
    Subscribed(Duration),
    /// In answer to `Ask::Pending`, an empty page is the end.
    Listed(Vec<Listing>),
    /// One prefix for each request.
    Cells(Vec<Prefix>, Option<Grant>),
    /// One reading for each slice of the report.
    Read(Vec<Reading<Listing>>),
    /// The ids whose locks the caller now holds.
    Won(Vec<Id>),
    /// How many puts took effect.
    Taken(usize),
    News(Vec<News>, MergeStatus),
    /// The merge's status, once the caller has caught up.
    CaughtUp(MergeStatus),
    /// How many other keepers that count as copies have saved every record.
    Shared(usize),
    /// One item for each of the first ids, as many as fit. An id that a whole keeper lacks does not exist.
    Fetched {
        records: Vec<Option<Record>>,
        is_whole: bool,
    },
    /// The caller does not hold the lease for its report, or sent a bad version. Or the keeper cannot vouch or purge.
    Refused,
    /// The callee has another view, or the subscription has lapsed. The caller must compare again.
    Stale,
    /// The wave has come back. It says whether it met a whole keeper.
    Relayed(bool),
    Pair(Response),
    Census(Vec<u32>),
    /// With the id hash from which to go on, if there are more.
    Copied(Vec<Record>, Option<IdHash>),
}

/// The hash of every entry that a keeper has in one slice of a partition.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ReportedSlice {
    pub(crate) partition: PartitionId,
    pub(crate) slice: Slice,
    pub(crate) hashes: Vec<EntryHash>,
}

/// How far the merge at one owner has got, as it concerns one keeper.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MergeStatus {
    /// All responsive keepers have compared, and the one keeper has heard of all that they offered.
    pub(crate) is_informed: bool,
    /// Every keeper has compared, and has all that the owner lists.
    pub(crate) is_healed: bool,
    /// How many keepers are whole, once this one is informed. Each change is a message to every keeper, so any number
    /// between one and all reads as two.
    pub(crate) whole_keepers: usize,
}

/// What a purge makes the keepers forget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Purged {
    Tombstones,
    OwnVersions,
}

/// What the topics of the identifier set, the missing set and the record map carry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum News {
    /// The identifier set has a newer version.
    Listed(Listing),
    /// Some keeper wants this version.
    Missing(StampedId),
    Record(Record),
}

/// An id's place in the order in which keepers report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) partition: PartitionId,
    pub(crate) hash: IdHash,
}

impl Ask {
    /// Whether it serves to find a difference, and not to heal one.
    pub(crate) fn is_for_comparing(&self) -> bool {
        use Ask::*;
        matches!(
            self,
            Subscribe(_) | Pending { .. } | Compare { .. } | LookUp(_) | Report { .. } | Offer(_) | Compared { .. }
        ) || matches!(self, Pair(_, Step::Compare(_) | Step::Report(_) | Step::Want(_) | Step::Offer(_)))
    }
}

impl Position {
    pub(crate) fn of(id: &str) -> Self {
        Self { partition: PartitionId::of_text(id), hash: IdHash::of(id.as_bytes()) }
    }
}

impl Vouch {
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.versions.iter().map(|version| &*version.id)
    }

    /// The same purge, of only those versions that are chosen.
    pub fn only(&self, chosen: &[bool]) -> Self {
        let versions = self.versions.iter().zip(chosen).filter(|(_, is_chosen)| **is_chosen);
        Self { versions: versions.map(|(version, _)| version.clone()).collect(), ..*self }
    }

    /// The answer where nobody objects.
    pub fn granted(&self) -> Vec<bool> {
        vec![true; self.versions.len()]
    }
}

impl News {
    /// About how much memory it takes.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Listed(Listing { id, version }) => size_of::<Self>() + id.len() + version.size(),
            Self::Missing(wanted) => size_of::<Self>() + wanted.id.len(),
            Self::Record(record) => record.size(),
        }
    }
}
