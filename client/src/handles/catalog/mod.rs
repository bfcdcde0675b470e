//! The catalog's handle. All its requests go to one member, which answers from its own copy.

mod changes;
mod conflict;
mod listing;
mod revision;

use std::{borrow::Borrow, marker::PhantomData, time::Duration};

pub use changes::{CatalogChange, Changes};
pub use conflict::{Conflict, Dispute, Keep, Resolution, Resolved, Rule};
use filbert_protocol::{
    CatalogOp, CatalogStatus, Change, Data, Error, Imported, KeeperStatus, Kind, PartitionId, Receipt, Request, Result,
    Sweep,
};
pub use listing::Listing;
pub use revision::{Expect, Revert, Revision};
use serde::Serialize;
use tokio::time::{Instant, sleep};

use super::{Events, FromReply, Iter, Named, PAGE, decode_optional, handle, in_batches, streams::foreign_event};
use crate::{
    Value,
    encoding::{decode, encode},
};

/// What a delete counts for in a batch. The keeper reads the record that it replaces, for its history.
const DELETE_BYTES: usize = 1 << 10;
/// No event tells that a keeper has converged, so its status is asked for this often.
const ASK_EVERY: Duration = Duration::from_millis(25);

/// Records by id, of which every member keeps a full durable copy.
///
/// The handle acts on one member's copy, and works while that member is cut off. Reads may be
/// stale. When members meet again they merge. Of two writes to one id that did not see each other,
/// the later wins and the other is kept as a [`Conflict`].
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// # use filbert_client::Receipt;
/// let titles = client.catalog::<String>("titles");
/// if titles.put("doi:10.5063/F1", "Arctic soil cores").await? == Receipt::Local {
///     println!("durable here; the others get it when this member reaches them");
/// }
/// # Ok(()) }
/// ```
pub struct Catalog<T> {
    named: Named,
    types: PhantomData<fn() -> T>,
}

handle!(Catalog<T>);

/// A change to one member's copy of a [`Catalog`], by a write there or from another keeper.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's line explains its fields")]
pub enum CatalogEvent<T> {
    /// The id has a new record.
    Put { id: String, record: T },
    /// The id has none any more.
    Removed { id: String },
}

/// What [`Catalog::verify`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified {
    /// How many records it checked.
    pub records: u64,
    /// The ids whose records failed their hash.
    pub damaged: Vec<String>,
}

impl<T: Value> Catalog<T> {
    /// The record. If this member lacks one that the cluster has, it asks the others.
    ///
    /// # Errors
    /// [`Unavailable`](crate::ErrorKind::Unavailable) if the id is known to exist and no keeper within reach has it,
    /// or if this member has never had the whole catalog and reaches none that has.
    pub async fn get(&self, id: &str) -> Result<Option<T>> {
        decode_optional(self.call(CatalogOp::Get { id: id.into() }).await?)
    }

    /// Stores a record durably, and shares it as far as it can.
    pub async fn put<Q: Serialize + ?Sized>(&self, id: &str, record: &Q) -> Result<Receipt>
    where
        T: Borrow<Q>,
    {
        self.write(vec![(id.into(), Some(encode::<T>(record)?))]).await
    }

    /// Stores many records. The receipt is the weakest of theirs.
    pub async fn put_all(&self, records: impl IntoIterator<Item = (String, T)>) -> Result<Receipt> {
        let changes = records.into_iter().map(|(id, record)| Ok((id, Some(encode::<T>(&record)?))));
        let changes = changes.collect::<Result<_>>()?;
        self.write(changes).await
    }

    /// Like [`put_all`](Self::put_all), but a record that this member has already is left alone, and counted. So
    /// loading a source again undoes no edit or delete that has yet to reach this member.
    pub async fn import(&self, records: impl IntoIterator<Item = (String, T)>) -> Result<Imported> {
        let records = records.into_iter().map(|(id, record)| Ok((id, encode::<T>(&record)?)));
        let records = records.collect::<Result<_>>()?;
        let size = |(id, record): &(String, Data)| id.len() + record.size();
        let parts = in_batches(records, size, |records| self.call(CatalogOp::Import { records })).await?;
        Ok(Imported::total(&parts))
    }

    /// Stores records as `(id, version, record)`, where the version is your own, such as a revision
    /// or a time of last change.
    ///
    /// The highest version wins wherever it is written, so one that is below this member's is left
    /// out and counted. Equal versions with different content conflict, and so do two edits of
    /// one record that did not see each other. A later [`put`](Self::put) or [`remove`](Self::remove)
    /// holds until a higher version comes.
    pub async fn put_versioned(&self, records: impl IntoIterator<Item = (String, i64, T)>) -> Result<Imported> {
        let records = records.into_iter().map(|(id, version, record)| Ok(((id, encode::<T>(&record)?), version)));
        let records = records.collect::<Result<_>>()?;
        let give = |batch: Vec<_>| {
            let (records, versions) = batch.into_iter().unzip();
            self.call::<Imported>(CatalogOp::PutVersioned { records, versions })
        };
        let parts =
            in_batches(records, |((id, record), _): &((String, Data), i64)| id.len() + record.size(), give).await?;
        Ok(Imported::total(&parts))
    }

    /// Takes back a version that was given by mistake, on every keeper, so that lower ones count again.
    /// The record stays. Returns whether the id had a version.
    ///
    /// # Errors
    /// A keeper is absent, or has not merged. It is safe to repeat.
    pub async fn reset_version(&self, id: &str) -> Result<bool> {
        self.call(CatalogOp::ResetVersion { id: id.into() }).await
    }

    /// Deletes a record. A tombstone stays, so that no stale copy can bring it back.
    pub async fn remove(&self, id: &str) -> Result<Receipt> {
        self.write(vec![(id.into(), None)]).await
    }

    /// Deletes many records. The receipt is the weakest of theirs.
    pub async fn remove_all(&self, ids: impl IntoIterator<Item: Into<String>>) -> Result<Receipt> {
        self.write(ids.into_iter().map(|id| (id.into(), None)).collect()).await
    }

    /// Drops the catalog with its history, on every keeper, also on those that are absent now. A later write makes
    /// it anew. It needs no quorum.
    ///
    /// # Errors
    /// [`Invalid`](crate::ErrorKind::Invalid) if there is no such catalog, or a remote shares it.
    pub async fn drop_catalog(&self) -> Result<Receipt> {
        self.call(CatalogOp::Drop).await
    }

    /// Every record, in the order of the ids' bytes. A member that has never had the whole catalog
    /// waits for it, or fails.
    pub fn iter(&self) -> Iter<(String, T)> {
        let catalog = self.clone();
        let page = move |after| {
            let catalog = catalog.clone();
            async move {
                let records: Vec<(String, Data)> = catalog.call(CatalogOp::Scan { after, limit: PAGE }).await?;
                Ok((records.last().map(|(id, _)| Some(id.clone())), records))
            }
        };
        Iter::paged(None, page, |(id, record)| Ok((id, decode(&record)?)))
    }

    /// How far this member's copy has merged.
    pub async fn status(&self) -> Result<CatalogStatus> {
        self.call(CatalogOp::Status).await
    }

    /// Waits until this member's copy has [converged](CatalogStatus::converged), and returns its status then.
    ///
    /// # Errors
    /// [`Unavailable`](crate::ErrorKind::Unavailable) after `max_wait`, with what it is waiting for.
    pub async fn converged(&self, max_wait: Duration) -> Result<CatalogStatus> {
        let began = Instant::now();
        loop {
            match self.status().await? {
                status if status.converged => return Ok(status),
                status if began.elapsed() >= max_wait => {
                    let why = status.waiting_for.unwrap_or("it has no quorum".into());
                    return Err(Error::unavailable(format!("the copy has not converged: {why}")));
                }
                _ => sleep(ASK_EVERY).await,
            }
        }
    }

    /// The [`status`](Self::status) of every keeper, absent ones included.
    pub async fn keepers(&self) -> Result<Vec<KeeperStatus>> {
        self.named.call(Request::Catalog, CatalogOp::Keepers).await
    }

    /// Each change to the content of this member's copy from now on, in order, once it is durable.
    pub async fn watch(&self) -> Result<Events<CatalogEvent<T>>> {
        let read = |change| match change {
            Change::Stored { id, record: Some(record), content_type, .. } => {
                let record =
                    content_type.into_iter().try_fold(record, |record, given| record.with_content_type(&given))?;
                Ok(CatalogEvent::Put { id, record: decode(&record)? })
            }
            Change::Stored { id, record: None, .. } => Ok(CatalogEvent::Removed { id }),
            _ => Err(foreign_event()),
        };
        Events::subscribe(&self.named, Kind::Catalog, read).await
    }

    /// Checks every record of this member's copy against its hash. Those that fail are then healed
    /// from other keepers, and [`status`](Self::status) counts any that are not.
    pub async fn verify(&self) -> Result<Verified> {
        let Sweep { count, mut damaged, .. } = self.sweep(|cursor| CatalogOp::Verify { cursor }).await?;
        damaged.sort_unstable();
        damaged.dedup();
        Ok(Verified { records: count, damaged })
    }

    /// Drops the tombstones of deleted ids on every keeper, and returns how many there were.
    ///
    /// # Errors
    /// A keeper is absent, or has not merged. Some may have been dropped, and it is safe to repeat.
    pub async fn purge(&self) -> Result<u64> {
        Ok(self.sweep(|cursor| CatalogOp::Purge { cursor }).await?.count)
    }

    /// Every id with bytes that stand for its version: what a merge never has to fetch. It is for
    /// the project's tests and benchmarks.
    #[doc(hidden)]
    pub fn versions(&self) -> Iter<(String, Vec<u8>)> {
        let catalog = self.clone();
        let page = move |partition: PartitionId, _| {
            let catalog = catalog.clone();
            async move { Ok((None, catalog.call::<Vec<(String, Data)>>(CatalogOp::Versions { partition }).await?)) }
        };
        Iter::by_partition(page, |(id, version)| Ok((id, version.as_bytes().into())))
    }

    async fn sweep(&self, step: fn(Option<String>) -> CatalogOp) -> Result<Sweep> {
        let mut total: Sweep = self.call(step(None)).await?;
        while total.next.is_some() {
            let Sweep { next, count, damaged } = self.call(step(total.next)).await?;
            total.next = next;
            total.count += count;
            total.damaged.extend(damaged);
        }
        Ok(total)
    }

    async fn write(&self, changes: Vec<(String, Option<Data>)>) -> Result<Receipt> {
        let size = |(id, record): &(String, Option<Data>)| id.len() + record.as_ref().map_or(DELETE_BYTES, Data::size);
        let receipts = in_batches(changes, size, |changes| self.call(CatalogOp::Write { changes })).await?;
        Ok(receipts.into_iter().min().unwrap_or(Receipt::Shared))
    }

    /// The same catalog, with its records as they are stored.
    fn untyped(&self) -> Catalog<Data> {
        Catalog::new(self.named.clone())
    }

    async fn call<R: FromReply>(&self, op: CatalogOp) -> Result<R> {
        self.named.call(Request::Catalog, op).await
    }
}
