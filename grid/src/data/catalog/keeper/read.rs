//! Reads are local. One that misses asks the other keepers, and one that meets damage waits for it to be healed.

use std::{
    collections::BTreeSet,
    pin::pin,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use filbert_core::reconcile::report::Slice;
use filbert_protocol::{Data, Error, ErrorKind, PartitionId, Result, StoredConflict, codec};
use tokio::time::{Instant, timeout};

use super::{Keeper, PATIENCE, RETRY_AFTER, fetch::ANSWER_WITHIN};
use crate::data::{
    catalog::{
        conflict,
        ledger::{Change, Held},
        message::{Answer, Ask},
        record::{Id, Record},
        round::Round,
    },
    store,
};

const DUMP_BYTES: usize = 1 << 20;

impl Keeper {
    pub(in crate::data::catalog) async fn get(self: &Arc<Self>, id: Id, patience: Duration) -> Result<Option<Data>> {
        Ok(self.record(id, patience).await?.and_then(|record| record.body))
    }

    /// Records in the order of their ids, without tombstones. An empty page is the end.
    pub(in crate::data::catalog) async fn page(
        self: &Arc<Self>,
        after: Option<String>,
        limit: usize,
    ) -> Result<Vec<(String, Data)>> {
        let most_bytes = self.throttles.settings().fetch_bytes as usize;
        let (mut from, mut page) = (Some(after.clone().unwrap_or_default()), Vec::new());
        while let Some(start) = from.take().filter(|_| page.is_empty()) {
            let held;
            (held, from) = self.ledger.page(start, limit, most_bytes).await?;
            let records = self.mended(held).await?.into_iter().filter(|record| Some(&*record.id) != after.as_deref());
            page.extend(records.filter_map(|record| Some((record.id.to_string(), record.body?))));
        }
        // The store stops only once it is past the limit.
        if page.len() > 1 && page.iter().map(|(id, body)| id.len() + body.size()).sum::<usize>() > most_bytes {
            page.pop();
        }
        Ok(page)
    }

    /// The conflicts of one id or of all, after that of this id and key. An empty page is the end.
    pub(in crate::data::catalog) async fn conflicts(
        self: &Arc<Self>,
        of: Option<String>,
        after: Option<(String, String)>,
        limit: usize,
    ) -> Result<Vec<StoredConflict>> {
        let mut after = after.map(|(id, key)| conflict::id(&id, &key));
        loop {
            let from = after.map_or(String::new(), |after| format!("{after}\0"));
            let ids = self.ledger.conflicts(conflict::prefix(of.as_deref()), from, limit).await?;
            let held = self.ledger.held(ids.clone(), self.throttles.settings().fetch_bytes as usize).await?;
            after = held.len().checked_sub(1).map(|last| ids[last].clone());
            let page = Vec::from_iter(self.mended(held).await?.into_iter().filter_map(conflict::describe));
            if !page.is_empty() || after.is_none() {
                return Ok(page);
            }
        }
    }

    /// Every id of a partition, with bytes that stand for its version.
    pub(in crate::data::catalog) async fn versions(&self, partition: PartitionId) -> Result<Vec<(String, Data)>> {
        let listings = self.ledger.walk(partition, Slice::ALL).await?.into_iter();
        Ok(listings.map(|(id, version)| (id.to_string(), Data::from_bytes(&codec::encode(&version)))).collect())
    }

    /// A page of a backup, under the last id in it: some of a partition's records, with their versions.
    /// Tombstones and conflicts are among them.
    pub(in crate::data::catalog) async fn dump(
        self: &Arc<Self>,
        partition: PartitionId,
        after: Option<String>,
    ) -> Result<Option<(String, Data)>> {
        let ids = self.ledger.walk(partition, Slice::ALL).await?.into_iter().map(|(id, _)| id);
        let ids = ids.chain(self.ledger.unsound(String::new(), usize::MAX).await?.into_iter().filter(|id| {
            // Damaged ones are not listed. They must be healed, or fail the backup.
            PartitionId::of_text(id) == partition
        }));
        let ids = Vec::from_iter(BTreeSet::from_iter(ids.filter(|id| Some(&**id) > after.as_deref())));
        let held = self.ledger.held(ids.clone(), DUMP_BYTES).await?;
        let Some(last) = held.len().checked_sub(1).map(|last| ids[last].to_string()) else { return Ok(None) };
        Ok(Some((last, codec::seal(&self.mended(held).await?))))
    }

    /// What is held of the first of these ids, with any mismatch looked into.
    pub(in crate::data::catalog) async fn held(
        self: &Arc<Self>,
        mut ids: Vec<Id>,
        max_bytes: usize,
    ) -> store::Result<Vec<Held>> {
        let held = self.ledger.held(ids.clone(), max_bytes).await?;
        let examine =
            |held: &Held| if let Held::Mismatch(id) = held { Some(Change::Examine(id.clone())) } else { None };
        let changes = Vec::from_iter(held.iter().filter_map(examine));
        if changes.is_empty() {
            return Ok(held);
        }
        self.absorb(changes).await?;
        ids.truncate(held.len());
        self.ledger.held(ids, max_bytes).await
    }

    /// The records among these. A damaged one is healed first, or is an error.
    async fn mended(self: &Arc<Self>, held: Vec<Held>) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for held in held {
            match held {
                Held::Nothing => {}
                Held::Record(record) => records.push(record),
                Held::Damaged(id) | Held::Mismatch(id) => records.extend(self.record(id, PATIENCE).await?),
            }
        }
        Ok(records)
    }

    /// `None` only if the id is not known to exist, and a whole keeper lacks it.
    async fn record(self: &Arc<Self>, id: Id, mut patience: Duration) -> Result<Option<Record>> {
        let began = Instant::now();
        loop {
            let saved = pin!(self.saved.notified());
            // All before the read, since the record may arrive just after it.
            let is_readable = self.is_readable().await?;
            let round = self.round();
            let has_caught_up = round.as_ref().is_some_and(|round| round.has_caught_up.load(SeqCst));
            let mut exists = self.wants.lock().has(&id);

            let failure = match self.held(vec![id.clone()], 0).await?.pop() {
                Some(Held::Record(record)) => return Ok(Some(record)),
                Some(Held::Damaged(_) | Held::Mismatch(_)) => {
                    // No caller tries again after this error.
                    patience = PATIENCE;
                    damaged(&id)
                }
                Some(Held::Nothing) | None => {
                    let mut is_conclusive = is_readable;
                    if let Some(round) = &round {
                        let is_current = is_readable && has_caught_up;
                        exists = exists || is_current && self.is_listed(round, &id).await;
                        if exists || !is_current {
                            let mut fetched = self.fetch(round, std::slice::from_ref(&id)).await;
                            if let Some(record) = fetched.records.remove(&id) {
                                // It is saved, so that an edit of it descends from it. A failing store can still be read.
                                match self.save_news(round, vec![Change::Fetched(record.clone())]).await {
                                    Ok(None) => continue,
                                    Ok(Some(_)) | Err(_) => return Ok(Some(record)),
                                }
                            }
                            is_conclusive |= fetched.is_conclusive();
                        }
                    }
                    match (exists, is_conclusive) {
                        (true, _) => Error::unavailable(format!("`{id}` exists, but no keeper within reach has it")),
                        (false, true) => return Ok(None),
                        (false, false) => Error::unavailable(self.why_not_whole()),
                    }
                }
            };
            // A member that has just started is about to join, and one that is cut off is not.
            if began.elapsed() >= patience || round.is_none() && is_readable {
                return Err(failure);
            }
            let _ = timeout(RETRY_AFTER * 5, saved).await;
        }
    }

    /// Whether the id's owner knows of a record for it. If the owner is silent, this keeper is as good as cut off.
    async fn is_listed(&self, round: &Round, id: &Id) -> bool {
        match timeout(ANSWER_WITHIN, self.ask(round, round.owner_of(id), Ask::Find(id.clone()))).await {
            Ok(Some(Answer::Listed(found))) => found.iter().any(|(_, version)| !version.stamp.is_tombstone()),
            _ => false,
        }
    }
}

fn damaged(id: &str) -> Error {
    let id = conflict::parts(id).map_or(format!("record `{id}`"), |(of, _)| format!("a conflict of `{of}`"));
    Error::new(ErrorKind::Storage, format!("{id} is damaged on this member's disk, and no other keeper has sent it"))
}
