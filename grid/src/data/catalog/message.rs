//! What keepers say to owners. Every message is a batch.

use std::time::Duration;

use filbert_core::{
    cluster::Revision,
    reconcile::{
        EntryHash, IdHash, Prefix, Request,
        report::{Reading, Slice},
    },
};
use filbert_protocol::{Name, PartitionId};
use serde::{Deserialize, Serialize};

use super::{
    leases::{Grant, LeaseId},
    record::{Id, Listing, Record},
    version::Stamp,
};
use crate::{link, link::Lane};

/// One stretch of a keeper's listening to one owner. News can be lost only between two of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct SubscriptionId(pub(super) u64);

#[derive(Serialize, Deserialize)]
pub(super) struct Call {
    pub(super) catalog: Name,
    /// The placement by which the callee is an owner.
    pub(super) placement: Revision,
    /// The caller's wall clock.
    pub(super) wall: Duration,
    pub(super) ask: Ask,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Ask {
    /// Starts the news afresh. A keeper does this before it compares, so that nothing falls between.
    Subscribe(SubscriptionId),
    /// Step 1: a page of what the identifier set has beyond the owner's store.
    Pending { after: Option<Id> },
    /// Step 1: cells of the owner's sketches, and perhaps a lease for a report.
    Compare { requests: Vec<(PartitionId, Request)>, lease: bool },
    /// Step 1: the listings that these hashes stand for.
    Name(Vec<(PartitionId, IdHash)>),
    /// Step 1, for a large difference: a part of a report. A keeper with leases off has none.
    Report { lease: Option<LeaseId>, slices: Vec<(PartitionId, Slice, Vec<EntryHash>)>, last: bool },
    /// Step 2: this keeper holds these versions.
    Offer(Vec<Listing>),
    /// Step 3: this keeper wants these versions, or newer ones.
    Want(Vec<(Id, Stamp)>),
    /// This keeper has offered all that only it holds, and asked for all that it lacks. It says so again
    /// when it has become whole.
    Compared { subscription: SubscriptionId, is_whole: bool },
    /// Step 4: tries the lock of each id, of which this keeper holds this version.
    Claim(Vec<(Id, Stamp)>),
    /// Step 4: answers for ids whose locks this keeper has won.
    Put(Vec<Record>),
    /// Step 5: waits for news, or for `standing` to change. It also says that the keeper has dealt
    /// durably with the first `confirmed` items of news.
    Poll { subscription: SubscriptionId, confirmed: u64, standing: Standing },
    /// Waits until this keeper has confirmed all the news that there is for it now.
    CatchUp,
    /// New writes. Waits until `copies` other keepers have saved them, if it can.
    Share { records: Vec<Record>, copies: usize },
    /// The version of one id, for a read that missed.
    Find(Id),
    /// What was listed or compared no longer holds, so every keeper must compare again.
    Reset,
    /// To any keeper: what it holds of these ids, for a read or write that cannot wait for the merge.
    Fetch(Vec<Id>),
    /// To any keeper: does it hold these versions, or newer ones? Then it takes part in this purge.
    Vouch { purge: u64, versions: Vec<(Id, Stamp)> },
    /// To any keeper: all have vouched for these.
    Purge(Purged, Vec<(Id, Stamp)>),
    /// This keeper is throttled, and goes on comparing only as its wants are answered.
    Pace,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Answer {
    Done,
    /// With the owner's wall clock.
    Subscribed(Duration),
    /// For [`Ask::Pending`], an empty page is the end.
    Listed(Vec<Listing>),
    /// One for each request.
    Cells(Vec<Prefix>, Option<Grant>),
    /// One for each slice.
    Read(Vec<Reading<Listing>>),
    Won(Vec<Id>),
    /// How many puts took effect.
    Taken(usize),
    News(Vec<News>, Standing),
    /// Whether the keeper has, and every keeper is healed.
    CaughtUp(bool),
    /// Whether enough keepers saved every record.
    Shared(bool),
    /// One for each of the first ids, as many as fit. If the keeper is whole, it vouches for those that it lacks.
    Fetched {
        records: Vec<Option<Record>>,
        is_whole: bool,
    },
    /// The report's lease is not held, and the part was not read. Or the keeper cannot vouch or purge.
    Refused,
    /// The owner is not at this placement, or the subscription has lapsed. Compare again.
    Stale,
}

/// How far the merge at one owner has got, as it concerns one keeper.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Standing {
    /// The keepers that are waited for have compared, and this one has heard of all that they offered.
    pub(super) is_informed: bool,
    /// Every keeper has compared, and has all that the owner lists.
    pub(super) is_healed: bool,
    /// How many of the keepers that have compared are whole.
    pub(super) whole_keepers: usize,
}

/// What a purge makes the keepers forget.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Purged {
    Tombstones,
    OwnVersions,
}

/// What the topics of the identifier set, the missing set and the record map carry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum News {
    /// The identifier set has a newer version.
    Listed(Listing),
    /// Some keeper wants this version.
    Missing(Id, Stamp),
    Record(Record),
}

impl Ask {
    /// Whether it serves to find a difference, and not to heal one.
    pub(super) fn compares(&self) -> bool {
        use Ask::*;
        matches!(
            self,
            Subscribe(_) | Pending { .. } | Compare { .. } | Name(_) | Report { .. } | Offer(_) | Compared { .. }
        )
    }
}

impl News {
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Listed((id, version)) => size_of::<Self>() + id.len() + version.size(),
            Self::Missing(id, _) => size_of::<Self>() + id.len(),
            Self::Record(record) => record.size(),
        }
    }
}

impl link::Call for Call {
    const LANE: Lane = Lane::Catalog;
    type Answer = Answer;
}

#[test]
fn golden_bytes() {
    crate::golden::check_call::<Call>("catalog");
}
