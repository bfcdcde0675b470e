//! Lists and searches a catalog.

use std::ops::RangeBounds;

use filbert_protocol::{CatalogOp, Data, IdRange, RecordPage, Result, StoredRecord, Structure};

use super::{Catalog, Revision};
use crate::{
    Iter, Map, Matching, Value,
    handles::{Named, PAGE, decode_present},
    query::Predicate,
};

/// Some of the records in one member's copy of a [`Catalog`], in the order of their ids' bytes.
#[derive(Debug)]
#[must_use = "a listing does nothing until it is read"]
pub struct Listing<T> {
    catalog: Catalog<T>,
    range: IdRange,
    filter: Option<Result<Data>>,
}

impl<T: Value> Catalog<T> {
    /// The records whose ids are in a range, such as `"a".."b"` or `..`.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
    /// use filbert_client::query::field;
    ///
    /// let datasets = client.catalog::<serde_json::Value>("datasets");
    /// let mut recent = datasets.range(..).prefix("doi:10.5063/").filter(&field("year").ge(2020)).iter();
    /// while let Some((id, record)) = recent.next().await.transpose()? {
    ///     println!("{id}: {record}");
    /// }
    /// # Ok(()) }
    /// ```
    pub fn range<'a>(&self, ids: impl RangeBounds<&'a str>) -> Listing<T> {
        Listing { catalog: self.clone(), range: IdRange::of(ids), filter: None }
    }

    /// The records that a predicate admits, to aggregate, project or remove. To a predicate, a record of text or bytes has
    /// no fields.
    pub fn matching(&self, predicate: &Predicate) -> Matching<String, T> {
        self.as_map().matching(predicate)
    }

    /// Speeds up queries that test an attribute for equality, on every keeper. It needs no quorum.
    pub async fn add_hash_index(&self, attribute: &str) -> Result<()> {
        self.as_map().add_hash_index(attribute).await
    }

    /// Like [`add_hash_index`](Self::add_hash_index), but it speeds up ranges too, and takes more memory.
    pub async fn add_sorted_index(&self, attribute: &str) -> Result<()> {
        self.as_map().add_sorted_index(attribute).await
    }

    fn as_map(&self) -> Map<String, T> {
        Map::new(Named { name: Structure::map_of_catalog(&self.named.name), ..self.named.clone() })
    }
}

impl<T: Value> Listing<T> {
    /// Only the ids that begin with `prefix`.
    pub fn prefix(self, prefix: &str) -> Self {
        Self { range: self.range.within(IdRange::with_prefix(prefix)), ..self }
    }

    /// Only the records that a predicate admits.
    pub fn filter(self, predicate: &Predicate) -> Self {
        Self { filter: Some(predicate.to_data()), ..self }
    }

    /// The ids with their records.
    pub fn iter(self) -> Iter<(String, T)> {
        self.stream(PAGE, true, |found| Ok((found.id, decode_present(found.record)?)))
    }

    /// The records with their revisions. Each request asks for `page_size` of them.
    pub fn revisions(self, page_size: u32) -> Iter<Revision<T>> {
        self.stream(page_size, true, Revision::read)
    }

    /// Only the ids.
    pub fn ids(self) -> Iter<String> {
        self.stream(PAGE, false, |found| Ok(found.id))
    }

    fn stream<R: Send + 'static>(self, limit: u32, contents: bool, read: fn(StoredRecord) -> Result<R>) -> Iter<R> {
        let Self { catalog, range, filter } = self;
        let page = move |range: IdRange| {
            let catalog = catalog.clone();
            let filter = filter.clone().transpose();
            async move {
                let list = CatalogOp::List { range: range.clone(), filter: filter?, contents, limit };
                let RecordPage { records, next, has_more } = catalog.call(list).await?;
                Ok((has_more.then_some(IdRange { from: next, ..range }), records))
            }
        };
        Iter::paged(range, page, read)
    }
}
