//! What keepers say to owners. Every message is a batch.

use std::time::Duration;

use filbert_protocol::{Name, PartitionId};
use serde::{Deserialize, Serialize};

use super::record::{Id, Record, Stamp};
use crate::{
    cluster::Revision,
    link::{self, Lane},
    reconcile::Digest,
};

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
    /// Step 1: in which of these partitions does the identifier set differ?
    Compare(Vec<(PartitionId, Digest)>),
    /// Step 1: a page of the identifier set.
    List { partition: PartitionId, after: Option<Id> },
    /// Step 2: this keeper holds these versions.
    Offer(Vec<(Id, Stamp)>),
    /// Step 3: this keeper holds no more than these, and wants anything newer.
    Want(Vec<(Id, Option<Stamp>)>),
    /// Step 4: tries the lock of each id, of which this keeper holds this version.
    Claim(Vec<(Id, Stamp)>),
    /// Step 4: answers for ids whose locks this keeper has won.
    Put(Vec<Record>),
    /// Step 5: waits for news, or for `healed` to be wrong. It also says that the keeper has
    /// finished its comparison, and has dealt durably with the first `confirmed` items of news.
    Poll { subscription: SubscriptionId, confirmed: u64, healed: bool },
    /// Waits until this keeper has confirmed all the news that there is for it now.
    CatchUp,
    /// New writes. Waits until `copies` other keepers have saved them, if it can.
    Share { records: Vec<Record>, copies: usize },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Answer {
    Subscribed,
    Differing(Vec<PartitionId>),
    /// An empty page is the end.
    Listed(Vec<(Id, Stamp)>),
    /// How many stamps were refused as far in the future.
    Offered(usize),
    /// How many of the ids have a newer version, which will come as news.
    Coming(usize),
    Won(Vec<Id>),
    /// How many puts took effect.
    Taken(usize),
    /// With whether every keeper has all that this owner lists.
    News(Vec<News>, bool),
    /// Whether the keeper has, and every keeper is healed.
    CaughtUp(bool),
    /// Whether enough keepers saved every record, and whether any stamp was refused.
    Shared {
        enough: bool,
        refused: bool,
    },
    /// The owner is not at this placement, or the subscription has lapsed. Compare again.
    Stale,
}

/// What the topics of the identifier set, the missing set and the record map carry.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum News {
    /// The identifier set has a newer stamp.
    Listed(Id, Stamp),
    /// Some keeper wants this version.
    Missing(Id, Stamp),
    Record(Record),
}

impl News {
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Listed(id, _) | Self::Missing(id, _) => size_of::<Self>() + id.len(),
            Self::Record(record) => record.size(),
        }
    }
}

impl link::Call for Call {
    const LANE: Lane = Lane::Catalog;
    type Answer = Answer;
}
