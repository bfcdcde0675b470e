//! Steps 1 and 2: finds where the store and the identifier set differ, and offers what only the store has.
//!
//! All of the owner's partitions are compared at once, by their sketches. A partition whose difference is too large
//! for that is sent as a report, under a lease from the owner.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use filbert_core::reconcile::{Comparison, Difference, Request, Step, Symbol, report::Slice};
use filbert_protocol::PartitionId;
use tokio::time::sleep;

use super::{IDS_PER_CALL, Interrupted, Merge};
use crate::{
    leases::{Grant, LeaseId},
    ledger::symbol,
    message::{Answer, Ask, ReportedSlice},
    record::Listing,
};

/// About how many entries one part of a report covers, on the side that has more.
const ENTRIES_PER_PART: usize = 8192;
const ASK_FOR_A_LEASE_EVERY: Duration = Duration::from_millis(25);

/// A partition whose comparison needs more of the owner's cells.
struct OpenComparison {
    partition: PartitionId,
    comparison: Comparison,
    request: Request,
}

/// A slice that is yet to be reported.
struct UnreportedSlice {
    partition: PartitionId,
    slice: Slice,
    estimated_entries: usize,
}

impl Merge {
    pub(super) async fn compare(&self) -> Result<(), Interrupted> {
        self.keeper.finish_saving().await;
        // In this order, because a version stops being pending only once the owner's store has it.
        self.learn_pending().await?;
        if self.is_with_itself() { Ok(()) } else { self.compare_stores().await }
    }

    async fn learn_pending(&self) -> Result<(), Interrupted> {
        let mut after = None;
        loop {
            let page = ask!(self, Ask::Pending { after }, Answer::Listed(page) => page);
            let Some(last) = page.last() else { return Ok(()) };
            after = Some(last.id.clone());
            self.learn(page).await?;
        }
    }

    async fn compare_stores(&self) -> Result<(), Interrupted> {
        let ledger = &self.keeper.ledger;
        let metadata = Some(self.round.metadata);
        let begin = ledger.index(metadata, |index| {
            let begin = |partition| {
                let (comparison, request) = Comparison::begin(index.sketch(partition));
                OpenComparison { partition, comparison, request }
            };
            Vec::from_iter(self.round.partitions_of(self.owner).map(begin))
        });
        let mut open = begin.await?;
        let mut unreported = VecDeque::new();
        let uses_leases = self.keeper.context.leases().are_on();
        while !open.is_empty() || !unreported.is_empty() {
            let requests = open.iter().map(|open| (open.partition, open.request)).collect();
            let lease = uses_leases && !unreported.is_empty();
            let (prefixes, grant) =
                ask!(self, Ask::Compare { requests, lease }, Answer::Cells(prefixes, grant) => (prefixes, grant));
            if prefixes.len() != open.len() {
                return Err(Interrupted);
            }
            let mut found = Vec::new();
            let advance = ledger.index(metadata, |index| {
                for (mut asked, prefix) in std::mem::take(&mut open).into_iter().zip(prefixes) {
                    match asked.comparison.advance(index.sketch(asked.partition), prefix) {
                        Step::Ask(request) => open.push(OpenComparison { request, ..asked }),
                        Step::Found(difference) => found.push((asked.partition, difference)),
                        Step::TooLarge(entries) => unreported.extend(slices(asked.partition, entries)),
                    }
                }
            });
            advance.await?;
            match grant {
                Some(Grant::Granted(lease)) => self.report(Some(lease), &mut unreported).await?,
                Some(Grant::AskAgain) if open.is_empty() && found.is_empty() => sleep(ASK_FOR_A_LEASE_EVERY).await,
                Some(Grant::AskAgain) => {}
                None if uses_leases => {}
                Some(Grant::NotNeeded) | None => self.report(None, &mut unreported).await?,
            }
            self.look_up(found).await?;
        }
        Ok(())
    }

    /// Turns the hashes that differ into listings. The hashes are only hints: each side reads what it holds now.
    async fn look_up(&self, found: Vec<(PartitionId, Difference)>) -> Result<(), Interrupted> {
        let mut found = found.into_iter().peekable();
        while found.peek().is_some() {
            let mut ours = Vec::new();
            let mut theirs = Vec::new();
            while let Some((partition, difference)) = found.next_if(|_| ours.len() + theirs.len() < IDS_PER_CALL) {
                let hash = |symbol: Symbol| (partition, symbol.id);
                ours.extend(difference.ours.into_iter().map(hash));
                theirs.extend(difference.theirs.into_iter().map(hash));
            }
            let ours = if ours.is_empty() { Vec::new() } else { self.keeper.ledger.look_up(ours).await? };
            let theirs = if theirs.is_empty() {
                Vec::new()
            } else {
                ask!(self, Ask::LookUp(theirs), Answer::Listed(listings) => listings)
            };
            self.offer_and_learn(ours, theirs).await?;
        }
        Ok(())
    }

    /// Sends a report in parts. If the lease is lost on the way, the rest stays in `unreported`.
    async fn report(
        &self,
        lease: Option<LeaseId>,
        unreported: &mut VecDeque<UnreportedSlice>,
    ) -> Result<(), Interrupted> {
        while !unreported.is_empty() {
            let mut slices = Vec::new();
            let mut listed = Vec::new();
            let mut entries = 0;
            for &UnreportedSlice { partition, slice, estimated_entries } in unreported.iter() {
                entries += estimated_entries;
                if entries > ENTRIES_PER_PART && !slices.is_empty() {
                    break;
                }
                let listings = self.keeper.ledger.walk(partition, slice).await?;
                let hashes = listings.iter().map(|it| symbol(self.round.metadata.key, &it.id, &it.version).entry);
                slices.push(ReportedSlice { partition, slice, hashes: hashes.collect() });
                listed.push(listings);
            }
            let part = Ask::Report { lease, last: slices.len() == unreported.len(), slices };
            let readings = match self.keeper.ask(&self.round, self.owner, part).await {
                Some(Answer::Read(readings)) if readings.len() == listed.len() => readings,
                Some(Answer::Refused) if lease.is_some() => break,
                _ => return Err(Interrupted),
            };
            unreported.drain(..listed.len());
            let mut ours = Vec::new();
            let mut theirs = Vec::new();
            for (listings, reading) in listed.iter().zip(readings) {
                ours.extend(reading.unknown.iter().filter_map(|&place| listings.get(place as usize).cloned()));
                theirs.extend(reading.unreported);
            }
            self.offer_and_learn(ours, theirs).await?;
        }
        Ok(())
    }

    /// Of the listings that only one side has, each side takes those that are news to it.
    async fn offer_and_learn(&self, mut ours: Vec<Listing>, theirs: Vec<Listing>) -> Result<(), Interrupted> {
        let listed = BTreeMap::from_iter(theirs.iter().map(|listing| (&listing.id, &listing.version)));
        ours.retain(|Listing { id, version }| listed.get(id).is_none_or(|listed| !listed.covers(version)));
        for listings in ours.chunks(IDS_PER_CALL) {
            ask!(self, Ask::Offer(listings.to_vec()), Answer::Done => ());
        }
        self.learn(theirs).await
    }
}

fn slices(partition: PartitionId, entries: usize) -> impl Iterator<Item = UnreportedSlice> {
    let count = entries.div_ceil(ENTRIES_PER_PART).max(1);
    Slice::cut(count).map(move |slice| UnreportedSlice { partition, slice, estimated_entries: entries / count })
}
