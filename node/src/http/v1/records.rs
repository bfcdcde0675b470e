//! A catalog's records: one at a time as they are, and many in a page of JSON.

use std::ops::Bound::{Excluded, Unbounded};

use axum::{
    Json,
    extract::{Path, Query},
    http::{HeaderValue, StatusCode},
    response::{IntoResponse, Response},
};
use filbert::{Catalog, Expect, Listing, Receipt, Revision, Written, query::Predicate};
use filbert_protocol::Data;
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    CatalogPath, NoQuery, RecordPath,
    body::Upload,
    bytes_of,
    conditions::{Conditions, etag},
    existing, non_empty, page_of, page_size,
};
use crate::{
    http::{
        auth::User,
        error::{ApiError, ApiResult},
    },
    views::{RevisionView, rfc_3339},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct ListQuery {
    /// Only the ids that begin with this.
    #[serde(default)]
    prefix: String,
    /// Only the ids after this one, such as the `next` of a page.
    #[serde(default, deserialize_with = "non_empty")]
    after: Option<String>,
    /// Only the ids before this one.
    #[serde(default, deserialize_with = "non_empty")]
    before: Option<String>,
    /// A predicate, such as `year > 2020`.
    #[serde(default, rename = "where", deserialize_with = "non_empty")]
    predicate: Option<String>,
    /// The most records in a page: 100 unless it is given, and up to 10,000.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct RecordPage {
    /// In the order of their ids' bytes.
    records: Vec<RevisionView>,
    /// The `after` of the next page. It is null on the last.
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Count {
    count: u64,
}

#[derive(Serialize, ToSchema)]
pub(super) struct WriteResult {
    /// `shared` if other members have it too, and else `local`.
    #[schema(value_type = String)]
    receipt: Receipt,
    revision: String,
    /// Whether the id had a record before.
    replaced: bool,
}

impl ListQuery {
    fn of(&self, catalog: &Catalog<Data>) -> Listing<Data> {
        let [after, before] = [&self.after, &self.before].map(|id| id.as_deref().map_or(Unbounded, Excluded));
        let listing = catalog.range((after, before)).prefix(&self.prefix);
        self.predicate.iter().fold(listing, |listing, text| listing.filter(&Predicate::sql(text)))
    }
}

/// List or search the records
#[utoipa::path(
    get, path = "/v1/catalogs/{name}/records", tag = "records", params(CatalogPath, ListQuery),
    responses((status = 200, description = "A page", body = RecordPage)),
)]
pub(super) async fn list_records(
    User(client): User,
    Path(path): Path<CatalogPath>,
    Query(query): Query<ListQuery>,
) -> ApiResult<RecordPage> {
    let records = query.of(&existing(&client, &path.name).await?).revisions(page_size(query.limit) + 1);
    let (records, has_more) = page_of(records, query.limit, |it| bytes_of(it.record.as_ref())).await?;
    let next = records.last().filter(|_| has_more).map(|last| last.id.clone());
    Ok(Json(RecordPage { records: records.into_iter().map(Into::into).collect(), next }))
}

/// Count the records that a list would have
#[utoipa::path(
    get, path = "/v1/catalogs/{name}/count", tag = "records", params(CatalogPath, ListQuery),
    responses((status = 200, description = "Of all its pages", body = Count)),
)]
pub(super) async fn count_records(
    User(client): User,
    Path(path): Path<CatalogPath>,
    Query(query): Query<ListQuery>,
) -> ApiResult<Count> {
    let ids = query.of(&existing(&client, &path.name).await?).ids();
    Ok(Json(Count { count: ids.try_fold(0, |count, _| std::future::ready(Ok(count + 1))).await? }))
}

/// Read a record
#[utoipa::path(
    get, path = "/v1/catalogs/{name}/records/{*id}", tag = "records", params(RecordPath, Conditions),
    responses(
        (status = 200, description = "Its bytes, under its content type", content_type = "*/*", headers(
            ("ETag" = String, description = "Its revision"),
            ("Filbert-Written" = String, description = "When it was written, in the form of RFC 3339"),
            ("Filbert-Site" = String, description = "The name of the member at which it was written"),
        )),
        (status = 304, description = "It has a revision that If-None-Match names"),
        (status = 404, description = "The id has no record"),
    ),
)]
pub(super) async fn get_record(
    User(client): User,
    Path(path): Path<RecordPath>,
    _: Query<NoQuery>,
    conditions: Conditions,
) -> Result<Response, ApiError> {
    let RecordPath { name, id } = path;
    let Revision { revision, record, written, site, .. } = client.catalog::<Data>(&name).read(&id).await?;
    let record = record.ok_or_else(|| ApiError::not_found(format!("catalog `{name}` has no id `{id}`")))?;
    let mut response = conditions.answer(&revision, record)?;
    for (name, value) in [("filbert-written", written.and_then(rfc_3339)), ("filbert-site", site)] {
        if let Some(Ok(value)) = value.map(HeaderValue::try_from) {
            response.headers_mut().insert(name, value);
        }
    }
    Ok(response)
}

/// Store a record
#[utoipa::path(
    put, path = "/v1/catalogs/{name}/records/{*id}", tag = "records", params(RecordPath, Conditions),
    request_body(description = "Any bytes. The content type is kept with them.", content_type = "*/*"),
    responses(
        (status = 200, description = "It replaced a record", body = WriteResult),
        (status = 201, description = "The id had none", body = WriteResult),
        (status = 412, description = "The id is not as the condition asks"),
    ),
)]
pub(super) async fn put_record(
    User(client): User,
    Path(path): Path<RecordPath>,
    _: Query<NoQuery>,
    conditions: Conditions,
    upload: Upload,
) -> Result<Response, ApiError> {
    let catalog = client.catalog::<Data>(&path.name);
    let expected = expectation(&catalog, &path.id, &conditions).await?;
    let Written { receipt, revision, replaced, .. } = catalog.put_if(&path.id, &upload.document, expected).await?;
    let status = if replaced { StatusCode::OK } else { StatusCode::CREATED };
    Ok((status, etag(&revision), Json(WriteResult { receipt, revision, replaced })).into_response())
}

/// Delete a record
#[utoipa::path(
    delete, path = "/v1/catalogs/{name}/records/{*id}", tag = "records", params(RecordPath, Conditions),
    responses(
        (status = 200, description = "The id has no record now", body = WriteResult),
        (status = 412, description = "The id is not as the condition asks"),
    ),
)]
pub(super) async fn delete_record(
    User(client): User,
    Path(path): Path<RecordPath>,
    _: Query<NoQuery>,
    conditions: Conditions,
) -> ApiResult<WriteResult> {
    let catalog = existing(&client, &path.name).await?;
    let expected = expectation(&catalog, &path.id, &conditions).await?;
    let Written { receipt, revision, replaced, .. } = catalog.remove_if(&path.id, expected).await?;
    Ok(Json(WriteResult { receipt, revision, replaced }))
}

/// Conditions that a catalog has no word for are tested here, and the write then depends on what they were tested against.
async fn expectation(catalog: &Catalog<Data>, id: &str, conditions: &Conditions) -> Result<Expect, ApiError> {
    if let Some(expected) = conditions.as_expectation() {
        return Ok(expected);
    }
    let held = catalog.read(id).await?;
    let tag = held.record.map(|_| held.revision);
    conditions.check(tag.as_deref())?;
    Ok(tag.map_or_else(Expect::absent, Expect::revision))
}
