//! Pages of a structure's entries, and one entry whole.
//!
//! Each listed entry has a *handle*, by which it can be opened whatever its key's type or length.

use std::ops::Bound::{Excluded, Unbounded};

use axum::{Json, extract::Query};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use filbert::{Client, Error, Result, query::Predicate};
use filbert_protocol::{
    CatalogOp, Condition, Cursor, Data, ListOp, MapOp, MultiMapOp, Name, PartitionId, Projection, QueryOp, QueueOp,
    Reply, Request, SetOp,
};
use futures_util::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::text;
use crate::{
    datum::Type,
    http::{
        auth::User,
        error::{ApiError, ApiResult},
    },
    representation::Form,
};

const PAGE: usize = 50;
/// A search reads so many entries at a time, and ends its page after `MAX_SEARCHED`.
const SEARCH_STEP: u32 = 1000;
const MAX_SEARCHED: usize = 200_000;
/// A longer key would not fit in an address, so its handle is `PARTITION.HASH`.
const MAX_SPELT_BYTES: usize = 512;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Map,
    Multimap,
    Set,
    List,
    Queue,
    Catalog,
}

#[derive(Deserialize)]
pub(super) struct PageQuery {
    kind: Kind,
    name: Name,
    /// The `next` of the page before.
    after: Option<String>,
    /// What a catalog's id must begin with, or another key or item must contain.
    #[serde(default)]
    find: String,
    /// A predicate on the values of a map or catalog.
    #[serde(rename = "where")]
    predicate: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct EntryQuery {
    kind: Kind,
    name: Name,
    /// A key as it was typed, or else a handle.
    key: String,
    key_type: Option<Type>,
}

#[derive(Default, Serialize)]
pub(super) struct Page {
    entries: Vec<Entry>,
    next: Option<String>,
    /// How many partitions were passed over, because they are lost.
    lost: usize,
}

#[derive(Serialize)]
struct Entry {
    key: String,
    /// Left out for text.
    key_type: Option<Form>,
    handle: String,
    value: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Whole {
    key: String,
    values: Vec<String>,
}

/// The keys of one step of a scan, each with its value if it has one, and where the next step begins.
type Step = (Vec<(Data, Option<Data>)>, Option<Cursor>);

pub(super) async fn page(User(client): User, Query(query): Query<PageQuery>) -> ApiResult<Page> {
    Ok(Json(match query.kind {
        Kind::Map | Kind::Set => query.scan(&client).await?,
        Kind::Catalog => query.records(&client).await?,
        Kind::List => query.items(&client).await?,
        Kind::Queue => {
            let front = values(&client, Request::Queue(query.name, QueueOp::Peek)).await?;
            Page { entries: front.iter().map(|item| Entry::at("front".into(), item)).collect(), ..Page::default() }
        }
        // A multimap has no pages. It can be read only whole, or by key.
        Kind::Multimap => Page::default(),
    }))
}

pub(super) async fn one(User(client): User, Query(query): Query<EntryQuery>) -> ApiResult<Whole> {
    let absent = || ApiError::not_found("There is no such key.");
    let (kind, name, mut shown) = (query.kind, query.name.clone(), query.key.clone());
    let request = match kind {
        Kind::Catalog => Request::Catalog(name, CatalogOp::Get { id: query.key }),
        Kind::List => Request::List(name, ListOp::Get { index: number(&query.key)? }),
        Kind::Queue => Request::Queue(name, QueueOp::Peek),
        Kind::Map | Kind::Multimap | Kind::Set => {
            let key = query.stored_key(&client).await?.ok_or_else(absent)?;
            shown = text::whole(&key);
            match kind {
                Kind::Map => Request::Map(name, MapOp::Get { key }),
                Kind::Multimap => Request::MultiMap(name, MultiMapOp::Get { key }),
                _ => return Ok(Json(Whole { key: "item".into(), values: vec![shown] })),
            }
        }
    };
    let values = Vec::from_iter(values(&client, request).await?.iter().map(text::whole));
    if values.is_empty() { Err(absent()) } else { Ok(Json(Whole { key: shown, values })) }
}

impl EntryQuery {
    async fn stored_key(&self, client: &Client) -> Result<Option<Data>> {
        if let Some(key_type) = self.key_type {
            return Ok(Some(key_type.parse(&self.key).map_err(|error| Error::invalid(error.to_string()))?.stored()));
        }
        let Some((partition, _)) = self.key.split_once('.') else {
            return Ok(BASE64_URL_SAFE_NO_PAD.decode(&self.key).ok().map(|bytes| Data::from_bytes(&bytes)));
        };
        let (partition, mut next) = (partition_numbered(partition)?, Some(Cursor::START));
        while let Some(cursor) = next {
            let (entries, rest) = scan_step(client, (self.kind, &self.name), partition, cursor, SEARCH_STEP).await?;
            if let Some((key, _)) = entries.into_iter().find(|(key, _)| handle_of(key, partition) == self.key) {
                return Ok(Some(key));
            }
            next = rest;
        }
        Ok(None)
    }
}

impl PageQuery {
    async fn records(&self, client: &Client) -> Result<Page> {
        let after = self.after.as_deref().map_or(Unbounded, Excluded);
        let listing = client.catalog::<Data>(&self.name).range((after, Unbounded)).prefix(&self.find);
        let listing = self.predicate.iter().fold(listing, |listing, text| listing.filter(&Predicate::sql(text)));
        let records = listing.revisions(PAGE as u32 + 1).take(PAGE + 1);
        let entry = |it: filbert::Revision<Data>| Entry {
            handle: it.id.clone(),
            key: it.id,
            key_type: None,
            value: it.record.as_ref().map(text::excerpt),
        };
        let mut entries = records.map_ok(entry).try_collect::<Vec<_>>().await?;
        let has_more = !entries.split_off(entries.len().min(PAGE)).is_empty();
        Ok(Page { next: entries.last().filter(|_| has_more).map(|last| last.key.clone()), entries, lost: 0 })
    }

    async fn items(&self, client: &Client) -> Result<Page> {
        let (first, size) =
            (self.after.as_deref().map_or(Ok(0), number::<i32>)?, client.list::<()>(&self.name).size().await? as i32);
        let (mut page, mut from) = (Page::default(), first.clamp(0, size));
        while from < size && page.entries.len() < PAGE && from.abs_diff(first) < MAX_SEARCHED as u32 {
            let to = size.min(from.saturating_add(self.step_for(&page) as i32));
            let items = values(client, Request::List(self.name.clone(), ListOp::Slice { from, to })).await?;
            let found = items.iter().zip(from..).filter(|(item, _)| self.finds(item)).take(PAGE - page.entries.len());
            let mut end = to;
            for (item, index) in found {
                page.entries.push(Entry::at(index.to_string(), item));
                end = index + 1;
            }
            from = if page.entries.len() == PAGE { end } else { to };
        }
        Ok(Page { next: (from < size).then(|| from.to_string()), ..page })
    }

    /// Goes from partition to partition until it has a page. `after` and `next` have the form `PARTITION.CURSOR`.
    async fn scan(&self, client: &Client) -> Result<Page> {
        let (first, cursor) = self.after.as_deref().and_then(|place| place.split_once('.')).unzip();
        let first = partition_numbered(first.unwrap_or("0"))?;
        let mut cursor = cursor.map(number).transpose()?.map(Cursor::at);
        let has_losses = client.status().await?.partitions.lost > 0;
        let table = if has_losses { client.partitions().await? } else { Vec::new() };
        let is_lost = |partition: PartitionId| table.get(usize::from(u16::from(partition))).is_some_and(|it| it.lost);
        let (mut page, mut searched) = (Page { lost: table.iter().filter(|it| it.lost).count(), ..Page::default() }, 0);
        for partition in PartitionId::all().filter(|&it| it >= first && !is_lost(it)) {
            let mut next = cursor.take().filter(|_| partition == first).or(Some(Cursor::START));
            while let Some(cursor) = next {
                if page.entries.len() >= PAGE || searched >= MAX_SEARCHED {
                    return Ok(Page { next: Some(format!("{partition}.{}", cursor.index)), ..page });
                }
                let limit = self.step_for(&page);
                let (entries, rest) = match &self.predicate {
                    Some(predicate) => self.query_step(client, predicate, partition, cursor).await?,
                    None => scan_step(client, (self.kind, &self.name), partition, cursor, limit).await?,
                };
                (next, searched) = (rest, searched + entries.len());
                page.entries.extend(entries.iter().filter(|(key, _)| self.finds(key)).map(|(key, value)| Entry {
                    key: text::excerpt(key),
                    key_type: Some(Form::and_content(key).0).filter(|&form| form != Form::Text),
                    handle: handle_of(key, partition),
                    value: value.as_ref().map(text::excerpt),
                }));
            }
        }
        Ok(page)
    }

    async fn query_step(
        &self,
        client: &Client,
        predicate: &str,
        partition: PartitionId,
        cursor: Cursor,
    ) -> Result<Step> {
        let (projection, filter) =
            (Projection::Single("__key".into()).to_data(), Condition::Sql(predicate.into()).to_data());
        let scan = QueryOp::Scan { partition, cursor, limit: PAGE as u32, projection, filter };
        let Reply::ProjectedPage(rest, keys) = client.backend().call(Request::Query(self.name.clone(), scan)).await?
        else {
            return Err(unexpected_reply());
        };
        let get_all = Request::Map(self.name.clone(), MapOp::GetAll { keys: keys.into_iter().flatten().collect() });
        let Reply::Entries(entries) = client.backend().call(get_all).await? else { return Err(unexpected_reply()) };
        Ok((entries.into_iter().map(|(key, value)| (key, Some(value))).collect(), rest))
    }

    fn step_for(&self, page: &Page) -> u32 {
        if self.find.is_empty() { (PAGE - page.entries.len()) as u32 } else { SEARCH_STEP }
    }

    fn finds(&self, key: &Data) -> bool {
        self.find.is_empty() || text::whole(key).to_lowercase().contains(&self.find.to_lowercase())
    }
}

impl Entry {
    /// An item, which is known by its place.
    fn at(place: String, item: &Data) -> Self {
        Self { handle: place.clone(), key: place, key_type: None, value: Some(text::excerpt(item)) }
    }
}

async fn scan_step(
    client: &Client,
    (kind, name): (Kind, &Name),
    partition: PartitionId,
    cursor: Cursor,
    limit: u32,
) -> Result<Step> {
    let request = match kind {
        Kind::Set => Request::Set(name.clone(), SetOp::Scan { partition, cursor, limit }),
        _ => Request::Map(name.clone(), MapOp::Scan { partition, cursor, limit }),
    };
    match client.backend().call(request).await? {
        Reply::EntryPage(rest, entries) => Ok((entries.into_iter().map(|(key, it)| (key, Some(it))).collect(), rest)),
        Reply::ItemPage(rest, items) => Ok((items.into_iter().map(|item| (item, None)).collect(), rest)),
        _ => Err(unexpected_reply()),
    }
}

async fn values(client: &Client, request: Request) -> Result<Vec<Data>> {
    match client.backend().call(request).await? {
        Reply::Value(value) => Ok(Vec::from_iter(value)),
        Reply::Values(values) => Ok(values),
        _ => Err(unexpected_reply()),
    }
}

fn handle_of(key: &Data, partition: PartitionId) -> String {
    match key.as_bytes() {
        bytes if bytes.len() <= MAX_SPELT_BYTES => BASE64_URL_SAFE_NO_PAD.encode(bytes),
        bytes => format!("{partition}.{:x}", xxh3_64(bytes)),
    }
}

fn partition_numbered(text: &str) -> Result<PartitionId> {
    PartitionId::try_from(number::<u16>(text)?).map_err(|_| Error::invalid("there is no such partition"))
}

fn number<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| Error::invalid(format!("`{text:.40}` is no place in this structure")))
}

fn unexpected_reply() -> Error {
    Error::unavailable("the reply does not fit the request")
}
