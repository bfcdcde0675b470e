//! Reads many records: in the order of their ids, by partition, or where an index says.

use std::{collections::BTreeSet, sync::Arc};

use filbert_core::reconcile::{IdHash, report::Slice};
use filbert_protocol::{Data, IdRange, PartitionId, RecordPage, Result, StoredRecord};

use super::Keeper;
use crate::{
    conflict,
    ledger::{Class, Entry, Page},
    message::Position,
    record::Id,
};

/// How much one step of building an index reads. Commits wait for it.
const STEP_RECORDS: usize = 16_384;
const STEP_BYTES: usize = 4 << 20;

/// Where an id's entry is, in few enough bits for an index. Other ids may share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub partition: PartitionId,
    /// The first 31 bits of the id's hash.
    pub within: u32,
}

impl Place {
    const SHIFT: u32 = 33;

    pub fn of(id: &str) -> Self {
        let Position { partition, hash } = Position::of(id);
        Self { partition, within: (hash.0 >> Self::SHIFT) as u32 }
    }

    fn slice(self) -> Slice {
        let first = u64::from(self.within) << Self::SHIFT;
        Slice { first: IdHash(first), last: IdHash(first | ((1 << Self::SHIFT) - 1)) }
    }
}

impl Keeper {
    /// Up to `limit` records from the start of a range, without tombstones.
    pub async fn list(self: &Arc<Self>, range: &IdRange, limit: usize) -> Result<RecordPage> {
        let Page { mut items, next } = self.ledger.page(range.from.clone(), limit, self.page_bytes()).await?;
        // Damage past the end of the range must not fail the read.
        items.retain(|item| item.id().is_some_and(|id| range.contains(id)));
        let records = self.healed(items).await?.into_iter().filter(|record| record.body.is_some());
        let next = next.filter(|next| range.contains(next));
        let records = records.map(|record| self.describe(record)).collect();
        Ok(RecordPage { records, has_more: next.is_some(), next: next.unwrap_or_default() })
    }

    /// About `limit` records of a partition from a place on, and the place of the next.
    pub async fn list_partition(
        self: &Arc<Self>,
        from: Place,
        limit: usize,
    ) -> Result<(Vec<StoredRecord>, Option<Place>)> {
        let limit = limit.max(2);
        let slice = Slice { first: from.slice().first, ..Slice::ALL };
        let mut entries = self.ledger.entries_in(from.partition, slice, limit + 1).await?;
        let mut next = entries.get(limit).map(|(id, _)| Place::of(id));
        entries.truncate(limit);
        let ids = Vec::from_iter(entries.into_iter().filter(has_record).map(|(id, _)| id));
        let mut records = self.held(ids.clone()).await?;
        next = ids.get(records.len()).map(|id| Place::of(id)).or(next);
        // A page cannot end within a place. If it is all of one place, it takes the rest of that.
        if next == Some(from) {
            let ids = self.ids_at(from).await?;
            records.clear();
            while records.len() < ids.len() {
                records.extend(self.records_of(&ids[records.len()..]).await?);
            }
            next = Some(Place { within: from.within + 1, ..from }).filter(|next| next.within >> 31 == 0);
        }
        records.retain(|record| record.record.is_some() && Some(Place::of(&record.id)) != next);
        Ok((records, next))
    }

    /// The ids that have records at a place, in order.
    async fn ids_at(&self, place: Place) -> Result<Vec<String>> {
        let entries = self.ledger.entries_in(place.partition, place.slice(), usize::MAX).await?;
        let ids = BTreeSet::from_iter(entries.into_iter().filter(has_record).map(|(id, _)| id.to_string()));
        Ok(ids.into_iter().collect())
    }

    /// What this store has for each of the first ids, as many as fit in a page.
    pub async fn records_of(self: &Arc<Self>, ids: &[String]) -> Result<Vec<StoredRecord>> {
        self.held(ids.iter().map(|id| Id::from(&**id)).collect()).await
    }

    /// Shows `visit` some records from an id on, and the id of the next. It runs on the thread that tells the
    /// [`Watcher`](crate::Watcher), so each commit comes wholly before it or after it.
    pub async fn visit(
        &self,
        from: String,
        visit: impl FnOnce(Vec<(Id, Data)>, Option<String>) + Send + 'static,
    ) -> Result<()> {
        let read = self.ledger.between_commits(move |ledger| {
            let Page { items, next } = ledger.contents(&from, STEP_RECORDS, STEP_BYTES)?;
            visit(items, next);
            Ok(())
        });
        read.await
    }

    /// Stays the same for as long as the watcher is told of all that changes. `None` while some record is damaged,
    /// and so is in no index.
    pub fn watcher_epoch(&self) -> Option<u64> {
        self.ledger.peek(|index| index.count(Class::Damaged) == 0)?.then(|| self.ledger.untold())
    }
}

fn has_record((id, entry): &(Id, Entry)) -> bool {
    !conflict::is_conflict(id) && (!entry.version.stamp.is_tombstone() || !entry.is_sound())
}
