//! A catalog's change feed.

use std::time::Duration;

use filbert_protocol::{CatalogOp, RecordPage, Result, StoredRecord};

use super::{Catalog, Revision};
use crate::{Iter, Value, handles::PAGE};

/// How long one request of a follower waits for a change.
const FOLLOW_WAIT: Duration = Duration::from_secs(2);

/// An id that has changed in one member's copy of a [`Catalog`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CatalogChange<T> {
    /// Where to go on from, once this change has been dealt with.
    pub cursor: String,
    /// What the id has now. With no record it has been deleted.
    pub current: Revision<T>,
    /// How many conflicts the id has now.
    pub conflicts: u32,
}

/// A reader's place in the change feed of one member's copy. See [`Catalog::changes`].
#[derive(Debug)]
#[must_use = "a feed does nothing until it is read"]
pub struct Changes<T> {
    catalog: Catalog<T>,
    cursor: Option<String>,
    has_more: bool,
}

impl<T: Value> Catalog<T> {
    /// Every id that has changed in this member's copy since a cursor, by a write, a heal or a conflict. With no cursor
    /// that is every id, and with `"now"` it is only what is yet to come.
    ///
    /// A change may come twice, and is never skipped. A cursor outlives restarts of its member. At another member, or
    /// after a restore, it is refused as [`Overwritten`](crate::ErrorKind::Overwritten), and the reader must begin
    /// again. So connect to just one member, with [`route_to_owners`](crate::Options::route_to_owners) off.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
    /// # let saved_cursor: Option<String> = None;
    /// let titles = client.catalog::<String>("titles");
    /// titles.put("F1", "Arctic soil").await?;
    /// let mut changes = titles.changes(saved_cursor.as_deref()).iter();
    /// while let Some(change) = changes.next().await.transpose()? {
    ///     println!("index {:?}, and then save {}", change.current.record, change.cursor);
    /// }
    /// # Ok(()) }
    /// ```
    pub fn changes(&self, since: Option<&str>) -> Changes<T> {
        Changes { catalog: self.clone(), cursor: since.map(String::from), has_more: true }
    }
}

impl<T: Value> Changes<T> {
    /// The changes up to now.
    pub fn iter(self) -> Iter<CatalogChange<T>> {
        self.stream(Duration::ZERO)
    }

    /// The changes up to now, and then each as it comes. It ends only with an error.
    pub fn follow(self) -> Iter<CatalogChange<T>> {
        self.stream(FOLLOW_WAIT)
    }

    /// Up to `limit` further changes. If there are none it waits for one, for `wait` or two seconds at most. After an error
    /// it can be called again.
    pub async fn page(&mut self, limit: u32, wait: Duration) -> Result<Vec<CatalogChange<T>>> {
        let RecordPage { records, next, has_more } = self.ask(limit, wait).await?;
        let changes = records.into_iter().map(CatalogChange::read).collect::<Result<_>>()?;
        self.cursor = Some(next);
        self.has_more = has_more;
        Ok(changes)
    }

    /// The place after all the pages so far.
    pub fn cursor(&self) -> Option<&str> {
        self.cursor.as_deref()
    }

    /// Whether more changes were waiting when the last page was read. That page may have been empty all the same.
    pub fn has_more(&self) -> bool {
        self.has_more
    }

    async fn ask(&self, limit: u32, wait: Duration) -> Result<RecordPage> {
        self.catalog.call(CatalogOp::Changes { cursor: self.cursor.clone(), limit, wait: wait.min(FOLLOW_WAIT) }).await
    }

    fn stream(self, wait: Duration) -> Iter<CatalogChange<T>> {
        let page = move |changes: Self| async move {
            let RecordPage { records, next, has_more } = changes.ask(PAGE, wait).await?;
            Ok(((has_more || !wait.is_zero()).then_some(Self { cursor: Some(next), ..changes }), records))
        };
        Iter::paged(self, page, CatalogChange::read)
    }
}

impl<T: Value> CatalogChange<T> {
    fn read(mut record: StoredRecord) -> Result<Self> {
        let cursor = record.cursor.take().unwrap_or_default();
        Ok(Self { cursor, conflicts: record.conflicts, current: Revision::read(record)? })
    }
}
