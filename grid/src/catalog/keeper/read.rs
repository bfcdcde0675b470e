//! Reads are local. One that misses, or meets damage, is healed on the spot if it can be.

use std::{collections::BTreeSet, pin::pin, sync::Arc};

use filbert_protocol::{Data, PartitionId, StoredConflict};
use tokio::time::{Instant, timeout, timeout_at};

use super::{Keeper, PATIENCE, RETRY_AFTER};
use crate::{
    catalog::{
        conflict,
        ledger::{Change, Held},
        message::{Answer, Ask},
        record::{Id, Record},
    },
    codec,
    reconcile::report::Slice,
    store::{Result, StoreError},
};

const DUMP_BYTES: usize = 1 << 20;

impl Keeper {
    pub(in crate::catalog) async fn get(self: &Arc<Self>, id: Id) -> Result<Option<Data>> {
        Ok(self.record(id).await?.and_then(|record| record.body))
    }

    /// Records in the order of their ids, without tombstones. An empty page is the end.
    pub(in crate::catalog) async fn page(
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
    pub(in crate::catalog) async fn conflicts(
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
    pub(in crate::catalog) async fn versions(&self, partition: PartitionId) -> Result<Vec<(String, Data)>> {
        let listings = self.ledger.walk(partition, Slice::ALL).await?.into_iter();
        Ok(listings.map(|(id, version)| (id.to_string(), Data::from_bytes(&codec::encode(&version)))).collect())
    }

    /// A page of a backup, under the last id in it: some of a partition's records, with their versions.
    /// Tombstones and conflicts are among them.
    pub(in crate::catalog) async fn dump(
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
    pub(in crate::catalog) async fn held(self: &Arc<Self>, mut ids: Vec<Id>, max_bytes: usize) -> Result<Vec<Held>> {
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
                Held::Damaged(id) | Held::Mismatch(id) => records.extend(self.record(id).await?),
            }
        }
        Ok(records)
    }

    async fn record(self: &Arc<Self>, id: Id) -> Result<Option<Record>> {
        let (deadline, mut coming) = (Instant::now() + PATIENCE, false);
        loop {
            let mut saved = pin!(self.saved.notified());
            let is_damaged = match self.held(vec![id.clone()], 0).await?.pop() {
                Some(Held::Record(record)) => return Ok(Some(record)),
                Some(Held::Damaged(_) | Held::Mismatch(_)) => true,
                Some(Held::Nothing) | None => false,
            };
            let heal = async {
                coming = coming || self.ask_for(&id).await.is_some();
                // The owner may have the same damage, being this very member, while another keeper has not.
                let may_come = coming || is_damaged && self.round().is_some();
                if may_come {
                    let _ = timeout(RETRY_AFTER * 10, &mut saved).await;
                }
                may_come
            };
            match timeout_at(deadline, heal).await {
                Ok(true) if Instant::now() < deadline => {}
                _ if is_damaged => {
                    let id = conflict::parts(&id)
                        .map_or(format!("record `{id}`"), |(of, _)| format!("a conflict of `{of}`"));
                    return Err(StoreError::Failed(format!(
                        "{id} is damaged on this member's disk, and no other keeper has sent it"
                    )));
                }
                _ => return Ok(None),
            }
        }
    }

    /// `Some` if the master list knows the id, which is then here or on its way.
    async fn ask_for(self: &Arc<Self>, id: &Id) -> Option<()> {
        let round = self.round()?;
        let owner = round.owner_of(id);
        let Answer::Listed(mut found) = self.ask(&round, owner, Ask::Find(id.clone())).await? else { return None };
        let listing = found.pop().filter(|(_, version)| version.is_acceptable(self.host.wall()))?;
        let lacking = self.absorb(vec![Change::Learn(listing)]).await.ok()?.lacking;
        // Not noted as wanted, since this call may be given up. The merge notes it in its own time.
        let wants = lacking.into_iter().map(|(id, version)| (id, version.stamp)).collect();
        matches!(self.ask(&round, owner, Ask::Want(wants)).await?, Answer::Done).then_some(())
    }
}
