//! What comes out of a replica: the fate of a request, and work for its driver.

use filbert_protocol::{MemberId, Reply, Result};
use futures_channel::oneshot;
use serde::{Deserialize, Serialize};

use super::{message::Message, record::Record};
use crate::{cluster::Epoch, structures::NumberedEvent};

/// Whoever waits for a reply that is not ready at once.
pub trait Responder: Send {
    fn respond(self: Box<Self>, result: Result<Reply>);

    /// Whether the reply can no longer reach anyone.
    fn is_gone(&self) -> bool;

    /// Asked before a blocked request is queued. With `false` it is refused instead.
    fn may_wait(&mut self) -> bool {
        true
    }
}

impl Responder for oneshot::Sender<Result<Reply>> {
    fn respond(self: Box<Self>, result: Result<Reply>) {
        let _ = self.send(result);
    }

    fn is_gone(&self) -> bool {
        self.is_canceled()
    }
}

/// What became of a request.
#[derive(Debug, PartialEq)]
pub enum Executed {
    /// The request is done, or refused.
    Now(Result<Reply>),
    /// The responder will be told.
    Later,
    /// Nothing was done, because this other member is the primary.
    Elsewhere(MemberId),
}

/// What was read. If it may have seen a write that is not committed, it counts only once the receiver
/// has a reply.
pub type Inspected<T> = Result<(T, Option<oneshot::Receiver<Result<Reply>>>)>;

/// What a replica asks its driver to do.
pub enum Output {
    Send(MemberId, Message),
    Respond(Box<dyn Responder>, Result<Reply>),
    /// Committed events, with the origin of their numbers.
    Publish(EventOrigin, Vec<NumberedEvent>),
    /// The primary may have an amendment to propose.
    AmendmentWanted,
    /// A follower needs a whole copy. If it is in sync, writes wait for that.
    CopyWanted {
        is_in_sync: bool,
    },
    /// Append this to the journal.
    Record(Record),
    /// Something waits for the records so far to reach the disk.
    FlushWanted,
    /// The journal has fallen behind the copy, which must be recorded afresh.
    BaseWanted,
    /// A map is at this member's quota, so some is to be borrowed or evicted.
    RoomWanted,
    /// So many entries have gone to make room.
    Evicted(usize),
}

/// How many events a structure has given in one partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Watermark {
    pub origin: EventOrigin,
    pub count: u64,
}

/// Since when a partition's events have been counted without a break.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EventOrigin {
    /// How often the cluster has been recovered. The old cluster may have counted further than any survivor saw.
    pub generation: u32,
    /// The epoch in which the partition last began empty, or was revived.
    pub epoch: Epoch,
}
