//! Reads are local. A read that misses asks the other keepers, and a read that meets damage waits for it to be healed.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use filbert_core::reconcile::report::Slice;
use filbert_protocol::{Data, Error, ErrorKind, PartitionId, Result, StoredConflict, codec};
use tokio::time::{Instant, sleep, timeout};

use super::{Keeper, MAX_WAIT, RETRY_AFTER, fetch::ANSWER_WITHIN};
use crate::{
    conflict,
    ledger::{Change, ReadResult},
    message::{Answer, Ask},
    record::{Id, Record, check_id},
    round::Round,
    store,
};

const DUMP_BYTES: usize = 1 << 20;

impl Keeper {
    /// Waits up to `max_wait` if this keeper cannot yet tell whether the id exists.
    pub async fn get(self: &Arc<Self>, id: &str, max_wait: Duration) -> Result<Option<Data>> {
        if check_id(id).is_err() {
            return Ok(None);
        }
        Ok(self.record(id.into(), max_wait).await?.and_then(|record| record.body))
    }

    /// Records in the order of their ids, without tombstones. An empty page is the end.
    pub async fn page(self: &Arc<Self>, after: Option<String>, limit: usize) -> Result<Vec<(String, Data)>> {
        let max_bytes = self.page_bytes();
        let mut from = Some(after.clone().unwrap_or_default());
        let mut page = Vec::new();
        while let Some(start) = from.take().filter(|_| page.is_empty()) {
            let rows = self.ledger.page(start, limit, max_bytes).await?;
            from = rows.next;
            let records = self.healed(rows.items).await?.into_iter().filter(|it| Some(&*it.id) != after.as_deref());
            page.extend(records.filter_map(|record| Some((record.id.to_string(), record.body?))));
        }
        // The store stops only once it is past the limit.
        if page.len() > 1 && page.iter().map(|(id, body)| id.len() + body.size()).sum::<usize>() > max_bytes {
            page.pop();
        }
        Ok(page)
    }

    /// The conflicts of one id, or of all, that follow the one with this id and key. An empty page is the end.
    pub async fn conflicts(
        self: &Arc<Self>,
        of: Option<String>,
        after: Option<(String, String)>,
        limit: usize,
    ) -> Result<Vec<StoredConflict>> {
        let mut after = after.map(|(id, key)| conflict::id(&id, &key));
        loop {
            let from = after.map_or(String::new(), |after| format!("{after}\0"));
            let ids = self.ledger.conflicts(conflict::prefix(of.as_deref()), from, limit).await?;
            let results = self.ledger.records(ids.clone(), self.page_bytes()).await?;
            after = results.len().checked_sub(1).map(|last| ids[last].clone());
            let describe = |record: Record| {
                let site = record.version.site.and_then(|site| self.context.name_of(site));
                conflict::describe(record, site)
            };
            let page = Vec::from_iter(self.healed(results).await?.into_iter().filter_map(describe));
            if !page.is_empty() || after.is_none() {
                return Ok(page);
            }
        }
    }

    /// Every id of a partition, with bytes that stand for its version.
    pub async fn versions(&self, partition: PartitionId) -> Result<Vec<(String, Data)>> {
        let listings = self.ledger.walk(partition, Slice::ALL).await?.into_iter();
        Ok(listings.map(|it| (it.id.to_string(), Data::from_bytes(&codec::encode(&it.version)))).collect())
    }

    /// The last id in a page of a backup, and that page. It has some of a partition's records with their versions,
    /// tombstones and conflicts among them.
    pub async fn dump(
        self: &Arc<Self>,
        partition: PartitionId,
        after: Option<String>,
    ) -> Result<Option<(String, Data)>> {
        // Damaged ids are among these. They must be healed, or fail the backup.
        let ids = self.ledger.ids_in(partition).await?.into_iter();
        let ids = Vec::from_iter(BTreeSet::from_iter(ids.filter(|id| Some(&**id) > after.as_deref())));
        let results = self.ledger.records(ids.clone(), DUMP_BYTES).await?;
        let Some(last) = results.len().checked_sub(1).map(|last| ids[last].to_string()) else { return Ok(None) };
        Ok(Some((last, codec::seal(&self.healed(results).await?))))
    }

    /// Reads the first of these ids, up to about `max_bytes`. A mismatch is examined, and its id read again.
    pub(crate) async fn read(self: &Arc<Self>, mut ids: Vec<Id>, max_bytes: usize) -> store::Result<Vec<ReadResult>> {
        let results = self.ledger.records(ids.clone(), max_bytes).await?;
        let changes = Vec::from_iter(results.iter().filter_map(ReadResult::mismatch).cloned().map(Change::Examine));
        if changes.is_empty() {
            return Ok(results);
        }
        self.save(changes).await?;
        ids.truncate(results.len());
        self.ledger.records(ids, max_bytes).await
    }

    /// The records that were found. A damaged one is healed first, or is an error.
    pub(super) async fn healed(self: &Arc<Self>, results: Vec<ReadResult>) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for result in results {
            match result {
                ReadResult::Absent => {}
                ReadResult::Found(record) => records.push(record),
                ReadResult::Damaged(id) | ReadResult::Mismatch(id) => records.extend(self.record(id, MAX_WAIT).await?),
            }
        }
        Ok(records)
    }

    /// `None` only if the id is not known to exist, and a whole keeper lacks it.
    pub(super) async fn record(self: &Arc<Self>, id: Id, mut max_wait: Duration) -> Result<Option<Record>> {
        let began = Instant::now();
        loop {
            // All of these come before the read, since the record may arrive just after it.
            let saved = self.saved.listen();
            let is_readable = self.is_readable().await?;
            let round = self.round();
            let has_caught_up = round.as_ref().is_some_and(|round| self.has_caught_up(round));
            let mut exists = self.wants.lock().has(&id);

            let failure = match self.read(vec![id.clone()], 0).await?.pop() {
                Some(ReadResult::Found(record)) => return Ok(Some(record)),
                Some(ReadResult::Damaged(_) | ReadResult::Mismatch(_)) => {
                    // No caller tries again after this error, so the wait for a heal must be here.
                    max_wait = MAX_WAIT;
                    damaged(&id)
                }
                Some(ReadResult::Absent) | None => {
                    let mut is_conclusive = is_readable;
                    if let Some(round) = &round {
                        let is_current = is_readable && has_caught_up;
                        exists = exists || is_current && self.is_listed(round, &id).await;
                        let reach = round.reach();
                        // No owner here knows what the other groups have, so a child asks its parent.
                        let parent = reach.topology.parent_of(round.view().me);
                        let keepers = if exists || !is_current { &reach.neighbours[..] } else { parent.as_slice() };
                        if !keepers.is_empty() {
                            let mut fetched = self.fetch(round, keepers, std::slice::from_ref(&id)).await;
                            if let Some(record) = fetched.records.remove(&id) {
                                // The record is saved so that an edit descends from it. If the store is failing,
                                // the reader still gets it.
                                match self.save_news(round, vec![Change::Fetched(record.clone())]).await {
                                    Ok(None) if began.elapsed() < max_wait.max(MAX_WAIT) => {
                                        sleep(RETRY_AFTER).await;
                                        continue;
                                    }
                                    Ok(None) => return Err(Error::unavailable("the keepers are regrouping")),
                                    Ok(Some(_)) | Err(_) => return Ok(Some(record)),
                                }
                            }
                            is_conclusive |= fetched.is_conclusive(round);
                        }
                    }
                    match (exists, is_conclusive) {
                        (true, _) => Error::unavailable(format!("`{id}` exists, but no keeper within reach has it")),
                        (false, true) => return Ok(None),
                        (false, false) => Error::unavailable(self.why_not_whole()),
                    }
                }
            };
            // With no round, a store that is readable has been cut off, and nothing will come. A store that is not
            // belongs to a member that has just started, and is about to join.
            if began.elapsed() >= max_wait || round.is_none() && is_readable {
                return Err(failure);
            }
            // The record may arrive by the merge, or another keeper may have become able to answer.
            let _ = timeout(RETRY_AFTER * 5, saved).await;
        }
    }

    /// Whether the id's owner knows of a record for it. If the owner is silent, this keeper is as good as cut off.
    async fn is_listed(&self, round: &Round, id: &Id) -> bool {
        match timeout(ANSWER_WITHIN, self.ask(round, round.owner_of(id), Ask::Find(id.clone()))).await {
            Ok(Some(Answer::Listed(found))) => found.iter().any(|listing| !listing.version.stamp.is_tombstone()),
            _ => false,
        }
    }
}

fn damaged(id: &str) -> Error {
    let id = conflict::parts(id).map_or(format!("record `{id}`"), |(of, _)| format!("a conflict of `{of}`"));
    Error::new(ErrorKind::Storage, format!("{id} is damaged on this member's disk, and no other keeper has sent it"))
}
