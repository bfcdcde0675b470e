//! A map's entries. An entry's ETag is a hash of its value, so a conditional write is a compare-and-set.

use axum::{
    extract::{Path, Query},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use filbert::{Client, Error, Map, Write};
use filbert_protocol::Data;
use serde::Deserialize;
use utoipa::IntoParams;
use xxhash_rust::xxh3::xxh3_128;

use super::{
    body::Upload,
    conditions::{Conditions, etag, unmet},
    duration,
};
use crate::{
    datum::Type,
    http::{auth::User, error::ApiError},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct EntryPath {
    /// The map.
    name: String,
    /// Percent-encoded, though its slashes need not be.
    key: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct EntryQuery {
    /// How the key is stored: `text`, which is the default, `json`, `bool`, `i32`, `i64` or `f64`.
    #[serde(default)]
    #[param(value_type = Option<String>)]
    key_type: Type,
    /// For a PUT, let the entry expire after this long, such as `30s`.
    ttl: Option<String>,
}

fn entry(client: &Client, path: &EntryPath, query: &EntryQuery) -> filbert::Result<(Map<Data, Data>, Data)> {
    let key = query.key_type.parse(&path.key).map_err(|error| Error::invalid(error.to_string()))?;
    Ok((client.map(&path.name), key.stored()))
}

fn tag_of(value: &Data) -> String {
    format!("{:032x}", xxh3_128(value.as_bytes()))
}

/// What the key has, if that meets the conditions.
async fn checked(map: &Map<Data, Data>, key: &Data, conditions: &Conditions) -> Result<Option<Data>, ApiError> {
    let held = map.get(key).await?;
    conditions.check(held.as_ref().map(tag_of).as_deref()).map(|()| held)
}

/// Read an entry's value
#[utoipa::path(
    get, path = "/v1/maps/{name}/entries/{*key}", tag = "maps", params(EntryPath, EntryQuery, Conditions),
    responses(
        (status = 200, description = "Its bytes", content_type = "*/*", headers(("ETag" = String, description = "A hash of the value"))),
        (status = 304, description = "It has a value that If-None-Match names"),
        (status = 404, description = "There is no such key"),
    ),
)]
pub(super) async fn get_entry(
    User(client): User,
    Path(path): Path<EntryPath>,
    Query(query): Query<EntryQuery>,
    conditions: Conditions,
) -> Result<Response, ApiError> {
    let (map, key) = entry(&client, &path, &query)?;
    let value = map.get(&key).await?.ok_or_else(|| no_such(&path))?;
    conditions.answer(&tag_of(&value), value)
}

/// Store a value
#[utoipa::path(
    put, path = "/v1/maps/{name}/entries/{*key}", tag = "maps", params(EntryPath, EntryQuery, Conditions),
    request_body(description = "Other clients read it as JSON, a string or bytes, by its content type.", content_type = "*/*"),
    responses(
        (status = 201, description = "The key had no value"),
        (status = 204, description = "It replaced a value"),
        (status = 412, description = "The entry is not as the condition asks"),
    ),
)]
pub(super) async fn put_entry(
    User(client): User,
    Path(path): Path<EntryPath>,
    Query(query): Query<EntryQuery>,
    conditions: Conditions,
    upload: Upload,
) -> Result<Response, ApiError> {
    let (map, key) = entry(&client, &path, &query)?;
    let value = upload.document.without_content_type();
    let ttl = duration(query.ttl.as_deref())?;
    let expiring = |write: Write<Option<Data>>| ttl.into_iter().fold(write, Write::ttl);
    let old = if conditions.is_empty() {
        expiring(map.put(&key, &value)).await?
    } else {
        let old = checked(&map, &key, &conditions).await?;
        let is_done = match &old {
            None => expiring(map.put_if_absent(&key, &value)).await?.is_none(),
            Some(_) if ttl.is_some() => {
                return Err(Error::invalid("a conditional replacement cannot have a `ttl`").into());
            }
            Some(old) => map.compare_and_set(&key, old, &value).await?,
        };
        is_done.then_some(old).ok_or_else(unmet)?
    };
    Ok((if old.is_some() { StatusCode::NO_CONTENT } else { StatusCode::CREATED }, etag(&tag_of(&value)))
        .into_response())
}

/// Remove an entry
#[utoipa::path(
    delete, path = "/v1/maps/{name}/entries/{*key}", tag = "maps", params(EntryPath, EntryQuery, Conditions),
    responses(
        (status = 204, description = "It is removed"),
        (status = 404, description = "There is no such key"),
        (status = 412, description = "The entry is not as the condition asks"),
    ),
)]
pub(super) async fn delete_entry(
    User(client): User,
    Path(path): Path<EntryPath>,
    Query(query): Query<EntryQuery>,
    conditions: Conditions,
) -> Result<StatusCode, ApiError> {
    let (map, key) = entry(&client, &path, &query)?;
    if conditions.is_empty() {
        map.remove(&key).await?.ok_or_else(|| no_such(&path))?;
    } else {
        let old = checked(&map, &key, &conditions).await?.ok_or_else(|| no_such(&path))?;
        map.compare_and_remove(&key, &old).await?.then_some(()).ok_or_else(unmet)?;
    }
    Ok(StatusCode::NO_CONTENT)
}

fn no_such(EntryPath { name, key }: &EntryPath) -> ApiError {
    ApiError::not_found(format!("map `{name}` has no key `{key}`"))
}
