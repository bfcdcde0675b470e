//! Steps 1 and 2: finds where the store and the identifier set differ, and offers what only the store has.
//!
//! All of the owner's partitions are compared at once, by their sketches. A partition whose difference is too large
//! for that is sent as a report, under a lease from the owner.

use std::{collections::BTreeMap, time::Duration};

use filbert_core::reconcile::{Difference, Symbol};
use filbert_protocol::PartitionId;
use tokio::time::{sleep, timeout};

use super::{IDS_PER_CALL, Interrupted, Merge};
use crate::{
    comparisons::Comparisons,
    leases::{Grant, LeaseId},
    ledger::symbol,
    message::{Answer, Ask, ReportedSlice},
    record::Listing,
};

/// A bootstrap comes before the comparison, and may take minutes.
const HOLD_UP_PUTS_FOR: Duration = Duration::from_secs(2);
const ASK_FOR_A_LEASE_EVERY: Duration = Duration::from_millis(25);
/// A part of a report that has found so many ids may have to be healed before the next is sent.
const MANY_FOUND: usize = 1024;

impl Merge {
    pub(super) async fn compare(&self) -> Result<(), Interrupted> {
        if timeout(HOLD_UP_PUTS_FOR, self.keeper.finish_bootstrap()).await.is_err() {
            ask!(self, Ask::Pace, Answer::Done => ());
            self.keeper.finish_bootstrap().await;
        }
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
        let partitions = self.round.partitions_of(self.owner);
        let mut comparisons = ledger.index(metadata, |index| Comparisons::begin(partitions, index)).await?;
        let uses_leases = self.keeper.context.leases().are_on();
        while comparisons.are_open() || comparisons.need_a_report() {
            let requests = comparisons.requests();
            let lease = uses_leases && comparisons.need_a_report();
            let (prefixes, grant) =
                ask!(self, Ask::Compare { requests, lease }, Answer::Cells(prefixes, grant) => (prefixes, grant));
            let found =
                ledger.index(metadata, |index| comparisons.advance(prefixes, index)).await?.ok_or(Interrupted)?;
            let has_found = !found.is_empty();
            // This comes before the report, which tells the owner how far the comparison has got.
            self.look_up(found).await?;
            match grant {
                Some(Grant::Granted(lease)) => self.report(Some(lease), &mut comparisons).await?,
                Some(Grant::AskAgain) if !comparisons.are_open() && !has_found => sleep(ASK_FOR_A_LEASE_EVERY).await,
                Some(Grant::AskAgain) => {}
                None if uses_leases => {}
                Some(Grant::NotNeeded) | None => self.report(None, &mut comparisons).await?,
            }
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

    /// Sends a report in parts. If the lease is lost on the way, the rest stays to be reported.
    async fn report(&self, lease: Option<LeaseId>, comparisons: &mut Comparisons) -> Result<(), Interrupted> {
        while comparisons.need_a_report() {
            let (part, last) = comparisons.next_part();
            let mut slices = Vec::new();
            let mut listed = Vec::new();
            for (partition, slice) in part {
                let listings = self.keeper.ledger.walk(partition, slice).await?;
                let hashes = listings.iter().map(|it| symbol(self.round.metadata.key, &it.id, &it.version).entry);
                slices.push(ReportedSlice { partition, slice, hashes: hashes.collect() });
                listed.push(listings);
            }
            let part = Ask::Report { lease, last, slices };
            let readings = match self.keeper.ask(&self.round, self.owner, part).await {
                Some(Answer::Read(readings)) if readings.len() == listed.len() => readings,
                Some(Answer::Refused) if lease.is_some() => break,
                _ => return Err(Interrupted),
            };
            comparisons.note_reported(listed.len());
            let mut ours = Vec::new();
            let mut theirs = Vec::new();
            for (listings, reading) in listed.iter().zip(readings) {
                ours.extend(reading.unknown.iter().filter_map(|&place| listings.get(place as usize).cloned()));
                theirs.extend(reading.unreported);
            }
            let has_found_many = ours.len() + theirs.len() >= MANY_FOUND;
            self.offer_and_learn(ours, theirs).await?;
            if has_found_many && self.rest(comparisons).await? {
                break;
            }
        }
        Ok(())
    }

    /// Waits while the owner has too much to heal, so that no keeper's memory follows the size of the difference. Says
    /// whether it had to wait, which ends its lease.
    async fn rest(&self, comparisons: &Comparisons) -> Result<bool, Interrupted> {
        let Some(frontier) = comparisons.frontier() else { return Ok(false) };
        let mut has_waited = false;
        loop {
            match self.keeper.ask(&self.round, self.owner, Ask::Rest(frontier)).await {
                Some(Answer::Done) => return Ok(has_waited),
                Some(Answer::Refused) => has_waited = true,
                _ => return Err(Interrupted),
            }
        }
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
