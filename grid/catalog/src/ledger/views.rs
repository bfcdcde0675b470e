//! The reads with which a keeper serves its change feed, its history and its users' indexes.

use std::sync::atomic::Ordering::SeqCst;

use filbert_core::reconcile::report::Slice;
use filbert_protocol::{Data, PartitionId};

use super::{
    Entry, Ledger, Page,
    blocking::BlockingLedger,
    log::{Item, Log},
    notes,
};
use crate::{conflict, record::Id, store::Result};

/// Beyond this many, an id's conflicts are not counted.
const MAX_COUNTED: usize = 1000;

impl Ledger {
    /// The log as of the last commit. Its places can be given to readers.
    pub(crate) async fn log(&self) -> Result<Log> {
        loop {
            match self.index(None, |index| index.log.clone()).await? {
                log if log.is_stored() => return Ok(log),
                _ => self.write(BlockingLedger::store_log).await?,
            }
        }
    }

    /// See [`Reader::items_after`](super::reader::Reader::items_after).
    pub(crate) async fn items_after(&self, place: u64, limit: usize, max_bytes: usize) -> Result<Vec<(u64, Item)>> {
        self.read(move |reader| reader.items_after(place, limit, max_bytes)).await
    }

    /// When an id's present content came here, if the log has that.
    pub(crate) async fn logged_at(&self, id: Id) -> Result<Option<u64>> {
        self.read(move |reader| {
            let change = reader.entry(&id)?.map_or(0, |entry| entry.change);
            Ok(reader.item(change, &id)?.map(|item| item.written))
        })
        .await
    }

    /// Up to `limit` entries of a slice, in the order of the id hashes.
    pub(crate) async fn entries_in(
        &self,
        partition: PartitionId,
        slice: Slice,
        limit: usize,
    ) -> Result<Vec<(Id, Entry)>> {
        self.read(move |reader| reader.entries(partition, slice, limit)).await
    }

    /// How many conflicts each id has.
    pub(crate) async fn conflict_counts(&self, ids: Vec<Id>) -> Result<Vec<usize>> {
        self.read(move |reader| {
            let count = |id: &Id| Ok(reader.ids(notes::CONFLICTS, &conflict::prefix(Some(id)), "", MAX_COUNTED)?.len());
            ids.iter().map(count).collect()
        })
        .await
    }

    /// Runs a job where no commit comes between its reads.
    pub(crate) async fn between_commits<T: Send + 'static>(
        &self,
        job: impl FnOnce(&BlockingLedger) -> filbert_protocol::Result<T> + Send + 'static,
    ) -> filbert_protocol::Result<T> {
        self.write(move |ledger| Ok(job(ledger))).await?
    }

    /// How many commits there have been of which the watcher was not told in full.
    pub(crate) fn untold(&self) -> u64 {
        self.shared.ledger.try_read().and_then(|ledger| Some(ledger.as_ref()?.untold.load(SeqCst))).unwrap_or(u64::MAX)
    }
}

impl BlockingLedger {
    /// The sound records from the id `from` on.
    pub(crate) fn contents(&self, from: &str, limit: usize, max_bytes: usize) -> Result<Page<(Id, Data)>> {
        let Page { items, next } = self.reader().page(from, limit, max_bytes)?;
        let found = items.into_iter().filter_map(|item| item.found()).filter_map(|it| Some((it.id, it.body?)));
        Ok(Page { items: found.collect(), next })
    }
}
