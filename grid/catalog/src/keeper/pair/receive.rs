//! Answers the other keeper. A remote is not trusted: all that it sends is checked against the terms of the pair.

use std::{
    collections::BTreeSet,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use tokio::time::timeout;

use super::{Ended, Pair, Response, Step, WAVE_WITHIN, queue::Lane};
use crate::{
    conflict,
    ledger::{Change, Entry},
    message::{
        Purged, Vouch, Wave,
        pair::{How, Push},
    },
    peers::Direction,
    record::{Id, Listing, Record, check_id},
    store,
    version::{Stamp, Version},
};

impl Pair {
    pub async fn answer(self: &Arc<Self>, step: Step) -> Response {
        let response = match step {
            _ if self.has_ended() => Err(Ended(self.ended().await)),
            Step::Hold => Err(Ended(self.ended().await)),
            Step::Compare(requests) => self.answer_compare(requests).await,
            Step::Report(part) => self.read_report(part).await,
            Step::Want(hashes) => self.queue_hashes(&hashes).await.map(|()| Response::Done),
            Step::Compared => {
                self.note_progress(|progress| progress.has_compared = true);
                Ok(Response::Done)
            }
            Step::Offer(listings) => self.take_offer(listings).await,
            Step::Push(push) => self.take_push(push).await,
            Step::Delivered => {
                self.note_progress(|progress| progress.has_received = true);
                Ok(Response::Done)
            }
            Step::Wave(wave) => Ok(Response::Wave(timeout(WAVE_WITHIN, self.pass_on(wave)).await.ok().flatten())),
        };
        response.unwrap_or_else(|Ended(why)| {
            self.end(&why);
            Response::Ended(why)
        })
    }

    async fn take_offer(self: &Arc<Self>, listings: Vec<Listing>) -> Result<Response, Ended> {
        listings.iter().try_for_each(|it| self.check(&it.id, &it.version))?;
        let purged = self.purged(listings.iter().map(|it| (&it.id, it.version.stamp)).collect()).await?;
        let news = listings.iter().filter(|it| !purged.contains(&it.id));
        let taken = self.keeper.take_from(self, news.cloned().map(Change::Learn).collect(), Vec::new(), 0).await?;
        let lacking = BTreeSet::from_iter(taken.lacking.into_iter().map(|listing| listing.id));

        let entries = self.keeper.ledger.entries(listings.iter().map(|it| it.id.clone()).collect()).await?;
        let mut wanted = Vec::new();
        for (place, (Listing { id, version }, held)) in (0..).zip(listings.into_iter().zip(entries)) {
            let ahead = held.filter(|held| held.is_sound() && !version.covers(&held.version));
            match ahead {
                _ if lacking.contains(&id) => wanted.push((place, How::Push)),
                Some(held) if self.terms.sends => {
                    let how = if held.version.stamp.hash == version.stamp.hash { How::Offer } else { How::Push };
                    self.update(|state| state.queue.add(Lane::Backlog, id, how));
                }
                // The other side will never hear that it has lost, so the conflict is made here.
                Some(held) if self.is_new_conflict(&id, &held, &version).await? => wanted.push((place, How::Push)),
                _ => {}
            }
        }
        Ok(Response::Wanted(wanted))
    }

    async fn is_new_conflict(&self, id: &str, held: &Entry, loser: &Version) -> store::Result<bool> {
        if conflict::is_conflict(id) || !held.version.conflicts_with(loser) {
            return Ok(false);
        }
        Ok(self.keeper.ledger.entries(vec![conflict::id_of_loser(id, loser.stamp)]).await? == [None])
    }

    async fn take_push(self: &Arc<Self>, push: Push) -> Result<Response, Ended> {
        let Push { mut records, copies, is_healing, left } = push;
        records.iter().try_for_each(|it| self.check(&it.id, &it.version))?;
        if !records.iter().all(Record::is_intact) {
            return Err(Ended("a record does not fit its hash".into()));
        }
        self.note_progress(|progress| progress.incoming = left.min(u32::MAX.into()));
        if is_healing {
            self.wire.throttle(Direction::Receiving, records.iter().map(Record::size).sum()).await;
        }
        let purged = self.purged(records.iter().map(|it| (&it.id, it.version.stamp)).collect()).await?;
        records.retain(|record| !purged.contains(&record.id));
        let horizon = self.keeper.last_purge().horizon;
        let is_first_merge = !self.progress().has_received;
        let change = |record: Record| match is_first_merge && self.terms.doubts.cover(&record.id) {
            true => Change::Doubtful { record, horizon },
            false => Change::Save(record),
        };
        let changes = records.iter().cloned().map(change).collect();
        let taken = self.keeper.take_from(self, changes, records, copies).await?;
        self.keeper.counters.healed.fetch_add(if is_healing { taken.unwanted_news } else { 0 }, SeqCst);
        Ok(Response::Saved(taken.copies))
    }

    fn check(&self, id: &str, version: &Version) -> Result<(), Ended> {
        let is_valid = match self.terms.partner {
            Some(_) => version.is_acceptable(),
            None => version.is_acceptable_from_afar() && check_id(conflict::user_id(id)).is_ok() && id.len() < 8192,
        };
        match (self.terms.receives && self.terms.scope.contains(id), is_valid) {
            (true, true) => Ok(()),
            (true, false) => Err(Ended(format!("record {id:?} has a bad id or version"))),
            (false, _) => Err(Ended(format!("record {id:?} was sent against the terms of the remote"))),
        }
    }

    /// Each cluster purges for itself, so a remote may go on showing tombstones that are gone here. These are the ids of
    /// such tombstones. One that has something to delete here is not among them.
    async fn purged(&self, mut versions: Vec<(&Id, Stamp)>) -> store::Result<BTreeSet<Id>> {
        let horizon = self.keeper.last_purge().horizon;
        versions.retain(|(_, stamp)| self.terms.partner.is_none() && stamp.is_tombstone() && stamp.time <= horizon);
        let ids = Vec::from_iter(versions.into_iter().map(|(id, _)| id.clone()));
        let entries = if ids.is_empty() { Vec::new() } else { self.keeper.ledger.entries(ids.clone()).await? };
        Ok(ids.into_iter().zip(entries).filter(|(_, entry)| entry.is_none()).map(|(id, _)| id).collect())
    }

    async fn pass_on(&self, wave: Wave) -> Option<bool> {
        let round = self.keeper.round()?;
        let has_whole = self.keeper.send_wave(&round, wave, Some(self.terms.partner?)).await?;
        self.flush().await.then_some(has_whole)
    }

    /// Whether this side has sent the other all that it has, so that the other may purge.
    pub async fn is_ready_to_purge(&self) -> bool {
        self.flush().await
    }

    /// Says for each version whether the remote may purge it: that is, whether this cluster will never send it an older
    /// one, and does not still need this one. `None` if this cluster has not converged.
    pub async fn vouch(&self, Vouch { what, versions, .. }: &Vouch) -> Option<Vec<bool>> {
        let entries = self.keeper.ledger.entries(versions.iter().map(|it| it.id.clone()).collect()).await.ok()?;
        // A side that takes nothing never hears that it has lost, so a conflict that was dismissed would be made again.
        let contested = versions.iter().filter(|it| !self.terms.receives && conflict::is_conflict(&it.id));
        let contested = Vec::from_iter(contested.map(|it| Id::from(conflict::user_id(&it.id))));
        let held = self.keeper.ledger.entries(contested.clone()).await.ok()?;
        let losers =
            contested.iter().zip(held).filter_map(|(id, held)| Some(conflict::id_of_loser(id, held?.version.stamp)));
        let losers = BTreeSet::from_iter(losers);
        // After the entries were read: every keeper here then has them, and no older version is still on its way out.
        if !(self.keeper.is_whole() && self.keeper.has_converged().await && self.flush().await) {
            return None;
        }
        let horizon = self.keeper.last_purge().horizon;
        let allows = |id: &str, stamp: Stamp, held: Option<Entry>| match (what, held) {
            _ if !self.terms.scope.contains(id) => true,
            _ if losers.contains(id) => false,
            (Purged::Tombstones, Some(held)) => held.version.stamp >= stamp,
            (Purged::Tombstones, None) => !self.terms.receives || stamp.time <= horizon,
            (Purged::OwnVersions, held) => !self.terms.sends || held.is_none_or(|it| it.version.stamp.own < stamp.own),
        };
        Some(versions.iter().zip(entries).map(|(it, held)| allows(&it.id, it.stamp, held)).collect())
    }
}
