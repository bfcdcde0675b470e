//! A keeper's durable copy of every catalog, in redb.
//!
//! Each catalog has three tables, which change in one transaction: the bodies by id, the stamps by
//! partition and id, and a summary of each partition. A merge thus reads no body to find a
//! difference, and a start reads nothing at all.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    ops::Bound,
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use filbert_protocol::{Data, Name, PartitionId};
use parking_lot::Mutex;
use redb::{ReadOnlyTable, ReadTransaction, ReadableTable, Table, TableDefinition, TableHandle, WriteTransaction};
use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, oneshot};

use super::record::{Id, Record, Stamp};
use crate::{
    codec,
    database::{Database, DiskError, Layout, commit, existing},
    env::{Disk, Host},
    reconcile::Digest,
};

const LAYOUT: Layout = Layout { file: "catalogs.redb", format: 1, cache_bytes: 64 << 20 };
const BODIES: &str = "bodies/";
const STAMPS: &str = "stamps/";
const SUMMARIES: &str = "summaries/";
/// How many batches may wait for one commit.
const MAX_QUEUED: usize = 256;

type Raw = &'static [u8];
type Readable = ReadOnlyTable<Raw, Raw>;

/// One partition of one catalog, in brief.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Summary {
    pub(super) digest: Digest,
    pub(super) records: u64,
    pub(super) tombstones: u64,
}

pub(super) enum Change {
    /// A user's write, to be stamped with this wall time or later.
    Write(Id, Option<Data>, Duration),
    /// Another keeper's version, kept if it is newer.
    Save(Record),
}

struct Batch {
    catalog: Name,
    changes: Vec<Change>,
    done: oneshot::Sender<Result<Vec<Record>, DiskError>>,
}

pub(crate) struct Store {
    database: Database,
    queued: Arc<Mutex<Vec<Batch>>>,
    room: Semaphore,
}

impl Store {
    pub(crate) async fn open(host: &Host, disk: Option<Arc<dyn Disk>>) -> Result<Self, DiskError> {
        let database = Database::open(host, disk, LAYOUT).await?;
        Ok(Self { database, queued: Arc::default(), room: Semaphore::new(MAX_QUEUED) })
    }

    pub(crate) fn close(&self) {
        self.database.close();
    }

    pub(crate) async fn names(&self) -> Result<Vec<Name>, DiskError> {
        let names = self.database.read(|transaction| {
            Ok(transaction
                .list_tables()?
                .filter_map(|table| table.name().strip_prefix(STAMPS).map(Name::from))
                .collect())
        });
        names.await
    }

    /// Makes the changes durable, and returns the versions that it stored. Batches that queue up
    /// during one commit share the next.
    pub(super) async fn apply(&self, catalog: &Name, changes: Vec<Change>) -> Result<Vec<Record>, DiskError> {
        let _place = self.room.acquire().await;
        let (done, result) = oneshot::channel();
        self.queued.lock().push(Batch { catalog: catalog.clone(), changes, done });
        let queued = self.queued.clone();
        let flush = self.database.on_writer(move |database| flush(database, std::mem::take(&mut *queued.lock())));
        if let Err(error) = flush.await {
            // If the file would not even open, the batches are still queued. None may land later.
            self.queued.lock().drain(..).for_each(|batch| drop(batch.done.send(Err(error.clone()))));
        }
        result.await.unwrap_or_else(|_| Err(DiskError::InDoubt("the commit was cut short".into())))
    }

    /// The current versions of the first of these ids, up to about `max_bytes`. An id that the
    /// store lacks gives `None`.
    pub(super) async fn records(
        &self,
        catalog: &Name,
        ids: Vec<Id>,
        max_bytes: usize,
    ) -> Result<Vec<Option<Record>>, DiskError> {
        let catalog = catalog.clone();
        let read = self.database.read(move |transaction| {
            let Some((stamps, bodies)) = open_records(transaction, &catalog)? else { return Ok(vec![None; ids.len()]) };
            let (mut records, mut bytes) = (Vec::new(), 0);
            for id in ids {
                let body = bodies.get(id.as_bytes())?.map(|body| data(body.value()));
                let record = stamp(&stamps, &id)?.map(|stamp| Record { id, stamp, body });
                bytes += record.as_ref().map_or(0, Record::size);
                records.push(record);
                if bytes >= max_bytes {
                    break;
                }
            }
            Ok(records)
        });
        read.await
    }

    pub(super) async fn stamps(&self, catalog: &Name, ids: Vec<Id>) -> Result<Vec<Option<Stamp>>, DiskError> {
        let absent = vec![None; ids.len()];
        self.read(STAMPS, catalog, move |stamps| ids.iter().map(|id| stamp(stamps, id)).collect())
            .await
            .map(|found| found.unwrap_or(absent))
    }

    /// Every id of a partition, tombstones included, in order.
    pub(super) async fn list(&self, catalog: &Name, partition: PartitionId) -> Result<Vec<(Id, Stamp)>, DiskError> {
        let list = self.read(STAMPS, catalog, move |stamps| {
            let [start, end] = [0, 1].map(|offset| (u16::from(partition) + offset).to_be_bytes());
            let entries = stamps.range(&start[..]..&end[..])?.map(|entry| {
                let (key, stamp) = entry?;
                Ok((text(key.value().get(start.len()..).unwrap_or_default())?.into(), codec::decode(stamp.value())?))
            });
            entries.collect()
        });
        Ok(list.await?.unwrap_or_default())
    }

    /// By partition.
    pub(super) async fn summaries(&self, catalog: &Name) -> Result<Vec<Summary>, DiskError> {
        let summaries = self
            .read(SUMMARIES, catalog, |table| PartitionId::all().map(|partition| summary(table, partition)).collect());
        Ok(summaries.await?.unwrap_or_else(|| vec![Summary::default(); PartitionId::COUNT]))
    }

    /// Records in the order of their ids, without tombstones.
    pub(super) async fn page(
        &self,
        catalog: &Name,
        after: Option<String>,
        limit: usize,
        max_bytes: usize,
    ) -> Result<Vec<(String, Data)>, DiskError> {
        let catalog = catalog.clone();
        let page = self.database.read(move |transaction| {
            let (mut page, mut bytes) = (Vec::new(), 0);
            let Some((stamps, bodies)) = open_records(transaction, &catalog)? else { return Ok(page) };
            let start = after.as_ref().map_or(Bound::Unbounded, |after| Bound::Excluded(after.as_bytes()));
            for entry in bodies.range((start, Bound::Unbounded))?.take(limit) {
                let (id, body) = entry?;
                let (id, body) = (text(id.value())?, data(body.value()));
                if !stamp(&stamps, id)?.is_some_and(|stamp| stamp.describes(Some(&body))) {
                    return Err(damaged(id));
                }
                bytes += body.size();
                page.push((id.into(), body));
                if bytes >= max_bytes {
                    break;
                }
            }
            Ok(page)
        });
        page.await
    }

    /// `None` if the catalog has never been written here.
    async fn read<T: Send + 'static>(
        &self,
        table: &'static str,
        catalog: &Name,
        read: impl FnOnce(&Readable) -> Result<T, DiskError> + Send + 'static,
    ) -> Result<Option<T>, DiskError> {
        let catalog = catalog.clone();
        self.database.read(move |transaction| open(transaction, table, &catalog)?.as_ref().map(read).transpose()).await
    }
}

fn flush(database: &redb::Database, batches: Vec<Batch>) -> Result<(), DiskError> {
    if batches.is_empty() {
        return Ok(());
    }
    let (work, waiting): (Vec<_>, Vec<_>) =
        batches.into_iter().map(|batch| ((batch.catalog, batch.changes), batch.done)).unzip();
    let stored: Result<Vec<_>, _> = commit(database, |transaction| {
        work.into_iter().map(|(catalog, changes)| Tables::open(transaction, &catalog)?.apply(changes)).collect()
    });
    match stored {
        Ok(stored) => waiting.into_iter().zip(stored).for_each(|(done, records)| drop(done.send(Ok(records)))),
        Err(error) => {
            waiting.into_iter().for_each(|done| drop(done.send(Err(error.clone()))));
            return Err(error);
        }
    }
    Ok(())
}

/// One catalog's tables, in a transaction.
struct Tables<'a> {
    bodies: Table<'a, Raw, Raw>,
    stamps: Table<'a, Raw, Raw>,
    summaries: Table<'a, Raw, Raw>,
}

impl<'a> Tables<'a> {
    fn open(transaction: &'a WriteTransaction, catalog: &str) -> Result<Self, DiskError> {
        let open = |table| transaction.open_table(TableDefinition::new(&format!("{table}{catalog}")));
        Ok(Self { bodies: open(BODIES)?, stamps: open(STAMPS)?, summaries: open(SUMMARIES)? })
    }

    fn apply(mut self, changes: Vec<Change>) -> Result<Vec<Record>, DiskError> {
        let (mut stored, mut summaries) = (Vec::new(), BTreeMap::new());
        for change in changes {
            let (Change::Write(id, ..) | Change::Save(Record { id, .. })) = &change;
            let old = stamp(&self.stamps, id)?;
            let record = match change {
                Change::Write(id, body, wall) => Record { id, stamp: Stamp::new(body.as_ref(), wall, old), body },
                Change::Save(record) if Some(record.stamp) > old => record,
                Change::Save(_) => continue,
            };
            let partition = PartitionId::of_text(&record.id);
            match summaries.entry(partition) {
                Entry::Occupied(summary) => summary.into_mut(),
                Entry::Vacant(place) => place.insert(summary(&self.summaries, partition)?),
            }
            .replace(&record.id, old, record.stamp);
            self.stamps.insert(&*stamp_key(&record.id), &*codec::encode(&record.stamp))?;
            match &record.body {
                Some(body) => self.bodies.insert(record.id.as_bytes(), body.as_bytes())?,
                None => self.bodies.remove(record.id.as_bytes())?,
            };
            stored.push(record);
        }
        for (partition, summary) in summaries {
            self.summaries.insert(&u16::from(partition).to_be_bytes()[..], &*codec::encode(&summary))?;
        }
        Ok(stored)
    }
}

impl Summary {
    fn replace(&mut self, id: &str, old: Option<Stamp>, new: Stamp) {
        for (stamp, step) in old.map(|old| (old, -1)).into_iter().chain([(new, 1)]) {
            self.digest.toggle(stamp.entry_hash(id));
            let count = if stamp.is_tombstone() { &mut self.tombstones } else { &mut self.records };
            *count = count.saturating_add_signed(step);
        }
    }
}

fn open(transaction: &ReadTransaction, table: &str, catalog: &str) -> Result<Option<Readable>, DiskError> {
    existing(transaction.open_table(TableDefinition::new(&format!("{table}{catalog}"))))
}

/// The stamps and the bodies.
fn open_records(transaction: &ReadTransaction, catalog: &str) -> Result<Option<(Readable, Readable)>, DiskError> {
    Ok(open(transaction, STAMPS, catalog)?.zip(open(transaction, BODIES, catalog)?))
}

pub(super) fn damaged(id: &str) -> DiskError {
    DiskError::Failed(format!("record `{id}` is damaged on this member's disk"))
}

fn stamp_key(id: &str) -> Vec<u8> {
    [&u16::from(PartitionId::of_text(id)).to_be_bytes(), id.as_bytes()].concat()
}

fn stamp(stamps: &impl ReadableTable<Raw, Raw>, id: &str) -> Result<Option<Stamp>, DiskError> {
    Ok(stamps.get(&*stamp_key(id))?.map(|stamp| codec::decode(stamp.value())).transpose()?)
}

fn summary(summaries: &impl ReadableTable<Raw, Raw>, partition: PartitionId) -> Result<Summary, DiskError> {
    let stored = summaries.get(&u16::from(partition).to_be_bytes()[..])?;
    Ok(stored.map(|summary| codec::decode(summary.value())).transpose()?.unwrap_or_default())
}

fn data(bytes: &[u8]) -> Data {
    Data::from_bytes(Bytes::copy_from_slice(bytes))
}

fn text(bytes: &[u8]) -> Result<&str, DiskError> {
    str::from_utf8(bytes).map_err(|_| DiskError::Failed("a stored id is not UTF-8".into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::env::Seams;

    #[tokio::test]
    async fn a_body_that_fails_its_hash_is_not_exported() {
        let (store, name) = (Store::open(&Host::new(Seams::default()).unwrap(), None).await.unwrap(), Name::from("c"));
        let stamp = Stamp::new(Some(&"written".into()), Duration::ZERO, None);
        store
            .apply(&name, vec![Change::Save(Record { id: "x".into(), stamp, body: Some("rotted".into()) })])
            .await
            .unwrap();
        assert!(store.page(&name, None, 10, 1000).await.unwrap_err().to_string().contains("`x` is damaged"));
    }

    #[tokio::test]
    async fn stores_that_saw_the_same_versions_in_any_order_agree() {
        let (host, name) = (Host::new(Seams::default()).unwrap(), Name::from("c"));
        let (writer, follower) = (Store::open(&host, None).await.unwrap(), Store::open(&host, None).await.unwrap());
        let write = |id: &str, body: Option<&str>| Change::Write(id.into(), body.map(Data::from), Duration::ZERO);
        let changes = vec![
            write("kept", Some("1")),
            write("deleted", Some("1")),
            write("kept", Some("2")),
            write("deleted", None),
        ];
        let versions = writer.apply(&name, changes).await.unwrap();

        let saved = follower.apply(&name, versions.into_iter().rev().map(Change::Save).collect()).await.unwrap();
        assert_eq!(saved.len(), 2, "an older version never replaces a newer one");
        assert_eq!(follower.page(&name, None, 10, 1000).await.unwrap(), [("kept".into(), "2".into())]);
        let summaries = follower.summaries(&name).await.unwrap();
        assert_eq!(summaries, writer.summaries(&name).await.unwrap());
        assert_eq!(summaries.iter().fold((0, 0), |sum, s| (sum.0 + s.records, sum.1 + s.tombstones)), (1, 1));
    }
}
