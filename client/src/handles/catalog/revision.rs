//! Revisions: reads that give them, writes that depend on them, and the way back to earlier ones.

use std::{
    borrow::Borrow,
    time::{Duration, SystemTime},
};

use filbert_protocol::{CatalogOp, Data, Precondition, RecordPage, Result, RevertTo, Reverted, StoredRecord, Written};
use serde::Serialize;

use super::Catalog;
use crate::{
    Iter, Value,
    encoding::encode,
    handles::{PAGE, decode_optional, unexpected_reply},
};

/// One version of an id in a [`Catalog`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Revision<T> {
    /// The id.
    pub id: String,
    /// Names this version, and is the same on every keeper. It is empty if the keeper knows nothing of the id.
    pub revision: String,
    /// `None` if the id has no record in this version.
    pub record: Option<T>,
    /// When it was written. A record that was adopted, or came with its own version, may have no time, or the one at
    /// which it reached this keeper.
    pub written: Option<SystemTime>,
    /// The name of the member at which it was written, if that had one.
    pub site: Option<String>,
    /// Its own version, if it has one.
    pub version: Option<i64>,
}

/// What an id must have for a conditional write to be made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Expect(Precondition);

/// A revert that is ready to [`preview`](Self::preview) or to [`run`](Self::run).
#[derive(Debug)]
#[must_use = "a revert does nothing until it is run"]
pub struct Revert {
    catalog: Catalog<Data>,
    id: Option<String>,
    to: RevertTo,
}

impl Expect {
    /// This [revision](Revision::revision).
    pub fn revision(revision: impl Into<String>) -> Self {
        Self::any_of([revision])
    }

    /// One of these revisions.
    pub fn any_of(revisions: impl IntoIterator<Item: Into<String>>) -> Self {
        Self(Precondition::Revision(revisions.into_iter().map(Into::into).collect()))
    }

    /// No record.
    pub fn absent() -> Self {
        Self(Precondition::Absent)
    }

    /// Any record.
    pub fn present() -> Self {
        Self(Precondition::Present)
    }

    /// Anything at all. The write still tells its revision.
    pub fn anything() -> Self {
        Self(Precondition::None)
    }
}

impl<T: Value> Catalog<T> {
    /// Like [`get`](Self::get), with the record's revision, time and site. An id without a record has a revision too.
    pub async fn read(&self, id: &str) -> Result<Revision<T>> {
        self.read_many([id]).await?.pop().ok_or_else(unexpected_reply)
    }

    /// The record of each id, in their order.
    pub async fn get_many(&self, ids: impl IntoIterator<Item: Into<String>>) -> Result<Vec<Option<T>>> {
        Ok(self.read_many(ids).await?.into_iter().map(|read| read.record).collect())
    }

    /// Stores a record if the id has what is expected.
    ///
    /// Of two editors whose keepers reach each other, only one succeeds. Across a split both may, and that ends as a
    /// [`Conflict`](crate::Conflict).
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
    /// use filbert_client::{ErrorKind, Expect};
    ///
    /// let titles = client.catalog::<String>("titles");
    /// let first = titles.put_if("F1", "Arctic soil", Expect::absent()).await?;
    /// titles.put_if("F1", "Arctic soil cores", Expect::revision(&first.revision)).await?;
    /// let late = titles.put_if("F1", "Soil", Expect::revision(&first.revision)).await;
    /// assert_eq!(late.unwrap_err().kind(), ErrorKind::PreconditionFailed);
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// [`PreconditionFailed`](crate::ErrorKind::PreconditionFailed) if it has something else.
    pub async fn put_if<Q: Serialize + ?Sized>(
        &self,
        id: &str,
        record: &Q,
        Expect(precondition): Expect,
    ) -> Result<Written>
    where
        T: Borrow<Q>,
    {
        self.call(CatalogOp::WriteIf { id: id.into(), record: Some(encode::<T>(record)?), precondition }).await
    }

    /// Deletes a record if the id has what is expected, as [`put_if`](Self::put_if) stores one.
    pub async fn remove_if(&self, id: &str, Expect(precondition): Expect) -> Result<Written> {
        self.call(CatalogOp::WriteIf { id: id.into(), record: None, precondition }).await
    }

    /// The versions of an id that this member has had and still keeps, from the newest back.
    pub fn history(&self, id: &str) -> Iter<Revision<T>> {
        let catalog = self.clone();
        let id = id.to_owned();
        let page = move |cursor| {
            let catalog = catalog.clone();
            let id = id.clone();
            async move {
                let RecordPage { records, next, has_more } = catalog.call(CatalogOp::History { id, cursor }).await?;
                Ok((has_more.then_some(Some(next)), records))
            }
        };
        Iter::paged(None, page, Revision::read)
    }

    /// Takes every record back to what it was at a time, and deletes those that have been made since.
    pub fn revert(&self, to: SystemTime) -> Revert {
        Revert { catalog: self.untyped(), id: None, to: time(to) }
    }

    /// Takes one id back to what it had at a time.
    pub fn revert_record(&self, id: &str, to: SystemTime) -> Revert {
        Revert { catalog: self.untyped(), id: Some(id.into()), to: time(to) }
    }

    /// Takes one id back to a revision in its [`history`](Self::history).
    pub fn revert_to_revision(&self, id: &str, revision: &str) -> Revert {
        Revert { catalog: self.untyped(), id: Some(id.into()), to: RevertTo::Revision(revision.into()) }
    }

    pub(super) async fn read_many(&self, ids: impl IntoIterator<Item: Into<String>>) -> Result<Vec<Revision<T>>> {
        let ids = Vec::from_iter(ids.into_iter().map(Into::<String>::into));
        let mut read = Vec::new();
        while read.len() < ids.len() {
            let ids = ids[read.len()..].iter().take(PAGE as usize).cloned().collect();
            let RecordPage { records, .. } = self.call(CatalogOp::Read { ids }).await?;
            if records.is_empty() {
                return Err(unexpected_reply());
            }
            records.into_iter().try_for_each(|record| Revision::read(record).map(|record| read.push(record)))?;
        }
        Ok(read)
    }
}

impl Revert {
    /// What [`run`](Self::run) would do now.
    pub async fn preview(&self) -> Result<Reverted> {
        self.steps(true).await
    }

    /// Makes the writes. They are new ones, so they reach every keeper, and can be reverted in turn.
    ///
    /// # Errors
    /// [`Overwritten`](crate::ErrorKind::Overwritten) if this member's history does not reach back that far. After any
    /// other error some writes may have been made, and it is safe to run it again.
    pub async fn run(&self) -> Result<Reverted> {
        self.steps(false).await
    }

    async fn steps(&self, is_dry_run: bool) -> Result<Reverted> {
        let step = |cursor| CatalogOp::Revert { id: self.id.clone(), to: self.to.clone(), is_dry_run, cursor };
        let mut total: Reverted = self.catalog.call(step(None)).await?;
        while let Some(cursor) = total.next.take() {
            total.add(self.catalog.call(step(Some(cursor))).await?);
        }
        Ok(total)
    }
}

impl<T: Value> Revision<T> {
    pub(super) fn read(StoredRecord { id, revision, time, site, version, record, .. }: StoredRecord) -> Result<Self> {
        let written = time.and_then(|time| SystemTime::UNIX_EPOCH.checked_add(Duration::from_micros(time)));
        Revision { id, revision, record, written, site, version }.decoded()
    }
}

impl Revision<Data> {
    pub(super) fn decoded<T: Value>(self) -> Result<Revision<T>> {
        let Self { id, revision, record, written, site, version } = self;
        Ok(Revision { id, revision, record: decode_optional(record)?, written, site, version })
    }
}

fn time(time: SystemTime) -> RevertTo {
    let since_1970 = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    RevertTo::Time(since_1970.as_micros().try_into().unwrap_or(u64::MAX))
}
