//! What the two keepers of a pair say to each other. Either may say any of it.

use filbert_core::reconcile::{IdHash, Prefix, Request, Symbol, report::Slice};
use filbert_protocol::{Data, PartitionId};
use serde::{Deserialize, Serialize};

use crate::{
    message::Wave,
    record::{Listing, Record},
    version::Site,
};

/// Tells a pair from an earlier one of the same two keepers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PairId(pub(crate) u32);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    /// Is answered only when the pair has ended, which is how an idle keeper finds that out.
    Hold,
    /// Asks for cells of the callee's sketches.
    Compare(Vec<(PartitionId, Request)>),
    /// For a large difference: every entry that the caller has in some slices.
    Report(Vec<ReportedEntries>),
    /// The caller lacks these ids, or has other versions of them.
    Want(Vec<(PartitionId, IdHash, How)>),
    /// The first comparison is over.
    Compared,
    /// The caller has these versions, and will push those that the callee wants.
    Offer(Vec<Listing>),
    Push(Push),
    /// The callee has all that the first comparison showed it to lack.
    Delivered,
    Wave(Wave),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Response {
    Done,
    /// One prefix for each request.
    Cells(Vec<Prefix>),
    /// The places in an offer, or in all the slices of a report, of what the callee wants.
    Wanted(Vec<(u32, How)>),
    /// How many keepers that count as copies have saved a push.
    Saved(usize),
    /// The wave has come back, and says whether it met a whole keeper. `None` if it did not get through.
    Wave(Option<bool>),
    /// The pair has ended, for this reason.
    Ended(String),
}

/// How one id is to go to the other keeper.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum How {
    /// It surely lacks the record.
    Push,
    /// It may have this version or a later one, so the version goes first.
    Offer,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReportedEntries {
    pub(crate) partition: PartitionId,
    pub(crate) slice: Slice,
    pub(crate) symbols: Vec<Symbol>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Push {
    pub(crate) records: Vec<Record>,
    /// The callee waits a little until so many keepers have saved them.
    pub(crate) copies: usize,
    /// They were found by a comparison, and are not new writes.
    pub(crate) is_healing: bool,
    /// How many more ids the caller has to send.
    pub(crate) left: u64,
}

impl Step {
    /// The content of the records that it carries.
    pub fn bodies(&self) -> impl Iterator<Item = &Data> {
        self.records().iter().filter_map(|record| record.body.as_ref())
    }

    /// Where the versions that it carries were written.
    pub fn sites(&self) -> impl Iterator<Item = Site> {
        let offered = if let Self::Offer(listings) = self { &listings[..] } else { &[] };
        let versions = self.records().iter().map(|it| &it.version).chain(offered.iter().map(|it| &it.version));
        versions.filter_map(|version| version.site)
    }

    fn records(&self) -> &[Record] {
        if let Self::Push(push) = self { &push.records } else { &[] }
    }
}
