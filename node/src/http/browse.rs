//! The console's views into structures and catalogs. Keys and values go out as text, so that no browser rounds a
//! number.

use axum::{
    Json,
    extract::Query,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use filbert::{Client, Conflict, Error, KeeperStatus, Result};
use filbert_protocol::{
    CatalogOp, Cursor, Data, ListOp, MapOp, MultiMapOp, Name, PartitionId, QueueOp, Reply, Request, SetOp,
};
use futures_util::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::{
    auth::User,
    error::{ApiError, ApiResult},
};
use crate::{
    datum::{Datum, Type},
    inventory::{self, Listed},
};

const PAGE: usize = 50;
/// How much of each value a list shows.
const EXCERPT_CHARS: usize = 300;
/// How many structures are listed with a size, which takes a request to every partition.
const STRUCTURES_SIZED: usize = 100;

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
}

#[derive(Deserialize)]
pub(super) struct EntryQuery {
    kind: Kind,
    name: Name,
    key: String,
    #[serde(default)]
    key_type: Type,
}

#[derive(Deserialize)]
pub(super) struct NameQuery {
    name: String,
}

#[derive(Default, Serialize)]
pub(super) struct Page {
    entries: Vec<Entry>,
    next: Option<String>,
}

#[derive(Serialize)]
struct Entry {
    key: String,
    key_type: Type,
    value: Option<String>,
}

#[derive(Serialize)]
pub(super) struct CatalogView {
    keepers: Vec<KeeperStatus>,
    /// The first page of conflicts. Each has the record that lost, or no value if a delete lost.
    conflicts: Vec<Entry>,
}

pub(super) async fn structures(User(client): User) -> ApiResult<Vec<Listed>> {
    Ok(Json(inventory::list(&client, STRUCTURES_SIZED).await?))
}

pub(super) async fn catalogs(User(client): User) -> ApiResult<Vec<String>> {
    Ok(Json(client.catalogs().await?))
}

pub(super) async fn catalog(User(client): User, Query(NameQuery { name }): Query<NameQuery>) -> ApiResult<CatalogView> {
    let catalog = client.catalog::<Datum>(&name);
    let loser = |Conflict { id, record, .. }: Conflict<Datum>| Entry::new(Datum::Text(id), record);
    let conflicts = catalog.conflicts().take(PAGE).map_ok(loser).try_collect().await?;
    Ok(Json(CatalogView { keepers: catalog.keepers().await?, conflicts }))
}

/// The whole value, as plain text.
pub(super) async fn entry(User(client): User, Query(lookup): Query<EntryQuery>) -> Result<Response, ApiError> {
    let EntryQuery { kind, name, key: id, key_type } = lookup;
    let key = key_type.parse(&id).map_err(|error| Error::invalid(error.to_string()))?.stored();
    let request = match kind {
        Kind::Map => Request::Map(name, MapOp::Get { key }),
        Kind::Multimap => Request::MultiMap(name, MultiMapOp::Get { key }),
        Kind::Catalog => Request::Catalog(name, CatalogOp::Get { id }),
        Kind::Set | Kind::List | Kind::Queue => return Err(Error::invalid("that kind has no keys").into()),
    };
    let values = match client.backend().call(request).await? {
        Reply::Value(value) => Vec::from_iter(value),
        Reply::Values(values) => values,
        _ => return Err(unexpected_reply().into()),
    };
    let text = Vec::from_iter(values.iter().map(|value| Datum::shown(value).to_string())).join("\n");
    Ok(if values.is_empty() {
        (StatusCode::NOT_FOUND, "there is no such key\n").into_response()
    } else {
        text.into_response()
    })
}

pub(super) async fn entries(
    User(client): User,
    Query(PageQuery { kind, name, after }): Query<PageQuery>,
) -> ApiResult<Page> {
    let call = |request| client.backend().call(request);
    Ok(Json(match kind {
        Kind::Map | Kind::Set => scan(&client, kind, name, after.as_deref()).await?,
        Kind::Catalog => {
            let scanned = call(Request::Catalog(name, CatalogOp::Scan { after, limit: PAGE as u32 })).await?;
            let Reply::Records(records) = scanned else { return Err(unexpected_reply().into()) };
            // Only an empty page is the last.
            let next = records.last().map(|(id, _)| id.clone());
            let entry = |(id, record)| Entry::new(Datum::Text(id), Some(Datum::shown(&record)));
            Page { entries: records.into_iter().map(entry).collect(), next }
        }
        Kind::List => {
            let from = after.as_deref().map_or(Ok(0), number::<i32>)?;
            let size = client.list::<()>(&name).size().await? as i32;
            let to = size.min(from.saturating_add(PAGE as i32));
            let items = call(Request::List(name, ListOp::Slice { from: from.min(to), to })).await?;
            let Reply::Values(items) = items else { return Err(unexpected_reply().into()) };
            let entry = |(item, index)| Entry::new(Datum::I32(index), Some(Datum::shown(item)));
            Page { entries: items.iter().zip(from..).map(entry).collect(), next: (to < size).then(|| to.to_string()) }
        }
        Kind::Queue => {
            let Reply::Value(front) = call(Request::Queue(name, QueueOp::Peek)).await? else {
                return Err(unexpected_reply().into());
            };
            let entry = |item| Entry::new(Datum::Text("front".into()), Some(Datum::shown(item)));
            Page { entries: front.iter().map(entry).collect(), next: None }
        }
        // A multimap has no pages. It can be read only whole, or by key.
        Kind::Multimap => Page::default(),
    }))
}

/// Goes from partition to partition until it has a page. `after` and `next` have the form `PARTITION.CURSOR`.
async fn scan(client: &Client, kind: Kind, name: Name, after: Option<&str>) -> Result<Page> {
    let (first, cursor) = after.and_then(|place| place.split_once('.')).unzip();
    let mut partition_number = first.map_or(Ok(0), number::<u16>)?;
    let mut cursor = cursor.map_or(Ok(Cursor::START.index), number)?;
    let mut page = Page::default();
    let shown = |key: &Data, value: Option<&Data>| Entry::new(Datum::shown(key), value.map(Datum::shown));
    while let Ok(partition) = PartitionId::try_from(partition_number) {
        if page.entries.len() >= PAGE {
            return Ok(Page { next: Some(format!("{partition_number}.{cursor}")), ..page });
        }
        let limit = (PAGE - page.entries.len()) as u32;
        let request = match kind {
            Kind::Set => Request::Set(name.clone(), SetOp::Scan { partition, cursor: Cursor::at(cursor), limit }),
            _ => Request::Map(name.clone(), MapOp::Scan { partition, cursor: Cursor::at(cursor), limit }),
        };
        let (rest, entries) = match client.backend().call(request).await? {
            Reply::EntryPage(rest, entries) => {
                (rest, Vec::from_iter(entries.iter().map(|(key, it)| shown(key, Some(it)))))
            }
            Reply::ItemPage(rest, items) => (rest, items.iter().map(|item| shown(item, None)).collect()),
            _ => return Err(unexpected_reply()),
        };
        page.entries.extend(entries);
        partition_number += u16::from(rest.is_none());
        cursor = rest.unwrap_or(Cursor::START).index;
    }
    Ok(page)
}

impl Entry {
    fn new(key: Datum, value: Option<Datum>) -> Self {
        let excerpt = |value: Datum| {
            let text = value.to_string();
            text.char_indices().nth(EXCERPT_CHARS).map(|(end, _)| format!("{}…", &text[..end])).unwrap_or(text)
        };
        Self { key: key.to_string(), key_type: key.of_type(), value: value.map(excerpt) }
    }
}

fn number<T: std::str::FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| Error::invalid("`after` is not the `next` of a page"))
}

fn unexpected_reply() -> Error {
    Error::unavailable("the reply does not fit the request")
}
