//! What a service asks of the same service on another member.

use std::{borrow::Cow, time::Duration};

use filbert_protocol::{Data, Error, IndexSpec, Job, Name, Outcome, PartitionId, Query, Reply, Result, TransactionId};
use filbert_query::Partial;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    data::events::Completion,
    link::{Call, Lane},
};

#[derive(Serialize, Deserialize)]
pub(crate) enum PeerCall<'a> {
    Search(Cow<'a, QueryRun>, Vec<PartitionId>, Portion),
    /// Asks which of these clients are connected.
    RollCall(Vec<Uuid>),
    Ask(Question),
    /// It is answered once all that this client has sent for this partition has been.
    Drain(Uuid, PartitionId),
    /// Offers a job to the member's workers, for at most this long.
    Job(Cow<'a, Job>, Duration),
    /// Asks a coordinator for whose claim one of its transactions is waiting.
    AwaitedBy(TransactionId),
    /// A part of a SQL statement, which only the engines read.
    Fragment(Data),
    /// Has a primary send this behind its partitions' events.
    Complete(Completion),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum PeerAnswer {
    Searched(Box<QueryResult>),
    Connected(Vec<Uuid>),
    Reply(Reply),
    Outcome(Outcome),
    Awaited(Option<TransactionId>),
    Fragment(Data),
    /// Whether the caller was following the structure's events. If not, its listeners may have been left out.
    Followed(bool),
}

impl Call for PeerCall<'_> {
    const LANE: Lane = Lane::Services;
    type Answer = Result<PeerAnswer>;
}

/// A query as each primary gets it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct QueryRun {
    pub(crate) map: Name,
    pub(crate) indexes: Vec<IndexSpec>,
    /// With no query, the indexes are only built.
    pub(crate) query: Option<Query>,
}

/// How much one search may bring. It leaves the other partitions for the next.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) enum Portion {
    /// Little, since any number of queries begin with this.
    Taste,
    /// Some megabytes, and at least one partition.
    Page,
}

/// One member's part of a query's result.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct QueryResult {
    pub(crate) found: Option<Partial>,
    /// The partitions that have not been searched.
    pub(super) left: Vec<PartitionId>,
    /// Why one of those could not be.
    pub(super) refusal: Option<Error>,
}

/// What a survey asks of every member.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Question {
    Meters,
    Catalog(Name),
    Clock,
    /// It is answered once the latest settings are in force.
    Settings,
}

#[test]
fn golden_bytes() {
    crate::golden::check_call::<PeerCall<'static>>("services");
}
