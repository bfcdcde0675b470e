//! Finds where the two stores differ, and queues each difference on the side that can send it.
//!
//! An id that only one side has is pushed. Where both have it, one side offers its version, and whichever is behind then
//! gets the other's record.

use std::{collections::BTreeSet, convert::Infallible};

use filbert_core::reconcile::{Difference, IdHash, Request, Symbol, report::Slice};
use filbert_protocol::PartitionId;

use super::{Ended, Pair, Response, Step, queue::Lane};
use crate::{
    comparisons::Comparisons,
    ledger::symbol,
    message::pair::{How, ReportedEntries},
    record::Id,
};

/// A comparison goes on only while the queue is shorter than this, so its memory does not follow the difference.
const MAX_BACKLOG: usize = 16_384;
const IDS_PER_CALL: usize = 8192;

/// What is to be done about the entries that two sides do not share.
#[derive(Debug, Default, PartialEq)]
struct Plan {
    to_send: Vec<(IdHash, How)>,
    wanted: Vec<(IdHash, How)>,
}

impl Pair {
    pub(super) async fn keep_comparing(&self) -> Result<Infallible, Ended> {
        loop {
            // What is still queued would be found a second time.
            let is_due = |state: &super::State| state.must_compare && state.queue.len() == 0;
            self.changed.until(|| is_due(&self.state.lock())).await;
            self.update(|state| (state.must_compare, state.is_comparing) = (false, true));
            self.compare().await?;
            self.update(|state| state.is_comparing = false);
            if self.terms.begins && !self.progress().has_compared {
                self.note_progress(|progress| progress.has_compared = true);
                self.tell(Step::Compared).await?;
            }
        }
    }

    async fn compare(&self) -> Result<(), Ended> {
        let ledger = &self.keeper.ledger;
        let scope = &self.terms.scope;
        let mut comparisons = ledger.sketches(scope, |ours| Comparisons::begin(PartitionId::all(), ours)).await?;
        let mut found = Vec::new();
        while comparisons.are_open() {
            let answer = self.ask(Step::Compare(comparisons.requests()));
            // Acting on one step's differences shares a round trip with the next step.
            let (answer, ()) = tokio::try_join!(biased; answer, self.act_on(std::mem::take(&mut found)))?;
            let Response::Cells(prefixes) = answer else { return Err(answer.into()) };
            let advanced = ledger.sketches(scope, |ours| comparisons.advance(prefixes, ours)).await?;
            found = advanced.ok_or_else(|| Ended("the cells do not fit their request".into()))?;
        }
        tokio::try_join!(biased; self.act_on(found), self.report(comparisons)).map(drop)
    }

    async fn act_on(&self, found: Vec<(PartitionId, Difference)>) -> Result<(), Ended> {
        let mut to_send = Vec::new();
        let mut wanted = Vec::new();
        for (partition, difference) in found {
            let plan = Plan::of(&difference, self.terms.sends, self.terms.receives);
            to_send.extend(plan.to_send.into_iter().map(|(hash, how)| (partition, hash, how)));
            wanted.extend(plan.wanted.into_iter().map(|(hash, how)| (partition, hash, how)));
        }
        let want = async {
            for wanted in wanted.chunks(IDS_PER_CALL) {
                self.tell(Step::Want(wanted.to_vec())).await?;
            }
            Ok(())
        };
        tokio::try_join!(biased; want, self.queue_hashes(&to_send)).map(drop)
    }

    /// Looks up the ids that these hashes stand for, and queues them.
    pub(super) async fn queue_hashes(&self, hashes: &[(PartitionId, IdHash, How)]) -> Result<(), Ended> {
        for hashes in hashes.chunks(IDS_PER_CALL) {
            for how in [How::Push, How::Offer] {
                let hashes = Vec::from_iter(hashes.iter().filter(|it| it.2 == how).map(|it| (it.0, it.1)));
                if !hashes.is_empty() {
                    let listings = self.keeper.ledger.look_up(hashes).await?;
                    self.queue_backlog(listings.into_iter().map(|listing| (listing.id, how)).collect()).await;
                }
            }
        }
        Ok(())
    }

    async fn report(&self, mut comparisons: Comparisons) -> Result<(), Ended> {
        while comparisons.need_a_report() {
            let mut part = Vec::new();
            let mut ids = Vec::new();
            for (partition, slice) in comparisons.next_part().0 {
                let (symbols, walked): (_, Vec<_>) = self.walk(partition, slice).await?.into_iter().unzip();
                part.push(ReportedEntries { partition, slice, symbols });
                ids.extend(walked);
            }
            comparisons.note_reported(part.len());
            let wanted = match self.ask(Step::Report(part)).await? {
                Response::Wanted(wanted) => wanted,
                other => return Err(other.into()),
            };
            let wanted = wanted.into_iter().filter_map(|(place, how)| Some((ids.get(place as usize)?.clone(), how)));
            self.queue_backlog(wanted.collect()).await;
        }
        Ok(())
    }

    pub(super) async fn answer_compare(&self, mut requests: Vec<(PartitionId, Request)>) -> Result<Response, Ended> {
        requests.truncate(PartitionId::COUNT);
        let prefixes = self.keeper.ledger.sketches(&self.terms.scope, |ours| {
            requests.iter().map(|&(partition, request)| ours.sketch(partition).answer(request)).collect()
        });
        Ok(Response::Cells(prefixes.await?))
    }

    pub(super) async fn read_report(&self, part: Vec<ReportedEntries>) -> Result<Response, Ended> {
        let mut wanted = Vec::new();
        let mut first_place = 0;
        for ReportedEntries { partition, slice, symbols } in part {
            let walked = self.walk(partition, slice).await?;
            let ours = BTreeSet::from_iter(walked.iter().map(|&(symbol, _)| symbol));
            let theirs = BTreeSet::from_iter(symbols.iter().copied());
            let difference = Difference {
                ours: ours.difference(&theirs).copied().collect(),
                theirs: theirs.difference(&ours).copied().collect(),
            };
            let plan = Plan::of(&difference, self.terms.sends, self.terms.receives);
            let places = (first_place..).zip(&symbols);
            wanted.extend(places.filter_map(|(place, symbol)| Some((place, how_for(&plan.wanted, symbol)?))));
            first_place += symbols.len() as u32;
            let to_send = walked.into_iter().filter_map(|(symbol, id)| Some((id, how_for(&plan.to_send, &symbol)?)));
            self.queue_backlog(to_send.collect()).await;
        }
        Ok(Response::Wanted(wanted))
    }

    async fn walk(&self, partition: PartitionId, slice: Slice) -> Result<Vec<(Symbol, Id)>, Ended> {
        let scope = &self.terms.scope;
        let listings = self.keeper.ledger.walk(partition, slice).await?.into_iter().filter(|it| scope.contains(&it.id));
        Ok(listings.map(|it| (symbol(scope.key, &it.id, &it.version), it.id)).collect())
    }

    async fn queue_backlog(&self, mut ids: Vec<(Id, How)>) {
        ids.retain(|(id, _)| self.terms.sends && self.terms.scope.contains(id));
        if !ids.is_empty() {
            self.changed.until(|| self.state.lock().queue.len() < MAX_BACKLOG || self.has_ended()).await;
            self.update(|state| ids.into_iter().for_each(|(id, how)| state.queue.add(Lane::Backlog, id, how)));
        }
    }
}

impl Plan {
    /// Both of its lists are sorted.
    fn of(difference: &Difference, sends: bool, receives: bool) -> Self {
        let ids = |symbols: &[Symbol]| BTreeSet::from_iter(symbols.iter().map(|symbol| symbol.id));
        let ours = ids(&difference.ours);
        let theirs = ids(&difference.theirs);
        let how = |is_on_both: bool| if is_on_both { How::Offer } else { How::Push };
        let to_send = ours.iter().filter(|_| sends).map(|id| (*id, how(theirs.contains(id))));
        let wanted = theirs.iter().filter(|id| receives && !(sends && ours.contains(id)));
        Self { to_send: to_send.collect(), wanted: wanted.map(|id| (*id, how(ours.contains(id)))).collect() }
    }
}

fn how_for(planned: &[(IdHash, How)], symbol: &Symbol) -> Option<How> {
    planned.binary_search_by_key(&symbol.id, |&(id, _)| id).ok().map(|place| planned[place].1)
}
