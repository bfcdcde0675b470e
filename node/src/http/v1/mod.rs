//! The API under `/v1`, for catalogs and map entries. `docs/http.md` is its manual.
//!
//! A handler's attribute gives both its route and its part of the OpenAPI description, so the two cannot differ.

mod body;
mod catalogs;
mod changes;
mod conditions;
mod conflicts;
mod history;
mod maps;
mod records;

use axum::{
    Json, Router,
    middleware::{from_fn, map_response_with_state},
    routing::get,
};
pub(super) use body::Room;
use filbert::{Catalog, Client};
use filbert_protocol::Data;
use serde::{Deserialize, Deserializer};
use utoipa::{
    IntoParams,
    openapi::{
        Info, OpenApi, Paths, Response,
        security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme},
    },
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{Member, auth::User, error::ApiError, origin};

const DEFAULT_PAGE: u32 = 100;
const MAX_PAGE: u32 = 10_000;
/// A page ends once its records have this much.
const PAGE_BYTES: usize = 4 << 20;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct CatalogPath {
    /// The catalog.
    name: String,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct RecordPath {
    /// The catalog.
    name: String,
    /// Percent-encoded, though its slashes need not be.
    id: String,
}

/// For a call that has no parameters. One such as `dry-run` must not be passed over in silence.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NoQuery {}

pub(super) fn routes(room: Room) -> Router<Member> {
    let (routes, description) = OpenApiRouter::with_openapi(OpenApi::new(Info::new("Filbert", "1"), Paths::new()))
        .routes(routes!(catalogs::names))
        .routes(routes!(catalogs::status, catalogs::drop_catalog))
        .routes(routes!(catalogs::add_index))
        .routes(routes!(records::list_records))
        .routes(routes!(records::count_records))
        .routes(routes!(records::get_record, records::put_record, records::delete_record))
        .routes(routes!(changes::changes))
        .routes(routes!(history::history))
        .routes(routes!(history::revert))
        .routes(routes!(conflicts::list_conflicts))
        .routes(routes!(conflicts::get_conflicts, conflicts::resolve_with_record, conflicts::resolve_with_side))
        .routes(routes!(conflicts::resolve_by_rule))
        .routes(routes!(maps::get_entry, maps::put_entry, maps::delete_entry))
        .split_for_parts();
    let description = completed(description);
    routes
        .route("/v1/openapi.json", get(move |_: User| async move { Json(description) }))
        .layer(map_response_with_state(room, body::hold_room))
        .layer(from_fn(origin::confine_stored_content))
}

/// Adds what all the operations share.
fn completed(mut description: OpenApi) -> OpenApi {
    for (path, mut item) in std::mem::take(&mut description.paths.paths) {
        for operation in [&mut item.get, &mut item.put, &mut item.post, &mut item.delete].into_iter().flatten() {
            let failure = Response::new("A line of text that says why. After 504 a write may have been made.");
            operation.responses.responses.insert("default".into(), failure.into());
        }
        // To the router a star means that the parameter may have slashes. OpenAPI has no way to say so.
        description.paths.paths.insert(path.replace("{*", "{"), item);
    }
    let basic = SecurityScheme::Http(Http::new(HttpAuthScheme::Basic));
    description.components.get_or_insert_default().add_security_scheme("basic", basic);
    description.security = Some(vec![SecurityRequirement::new("basic", [""; 0]), SecurityRequirement::default()]);
    description
}

/// The catalog, unless it has never been written or has been dropped. A misspelt name must not pass for an empty catalog.
async fn existing(client: &Client, name: &str) -> Result<Catalog<Data>, ApiError> {
    let catalog = client.catalog(name);
    if client.catalogs().await.is_ok_and(|names| names.iter().any(|known| known == name)) {
        return Ok(catalog);
    }
    let status = catalog.status().await?;
    if status.unknown && !status.filling {
        return Err(ApiError::not_found(format!("this member knows no catalog `{name}`")));
    }
    Ok(catalog)
}

/// Takes items until there are `limit` or their bytes fill a page, and says whether more follow.
async fn page_of<T>(
    mut items: filbert::Iter<T>,
    limit: Option<u32>,
    size: impl Fn(&T) -> usize,
) -> filbert::Result<(Vec<T>, bool)> {
    let mut page = Vec::new();
    let mut bytes = 0;
    while let Some(item) = items.next().await.transpose()? {
        if page.len() == page_size(limit) as usize || bytes >= PAGE_BYTES {
            return Ok((page, true));
        }
        bytes += size(page.push_mut(item));
    }
    Ok((page, false))
}

fn page_size(limit: Option<u32>) -> u32 {
    limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE)
}

fn bytes_of(record: Option<&Data>) -> usize {
    record.map_or(0, Data::size)
}

/// A parameter that is empty counts as left out.
fn non_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Some(String::deserialize(deserializer)?).filter(|text| !text.is_empty()))
}

fn duration(text: Option<&str>) -> filbert::Result<Option<std::time::Duration>> {
    text.map(filbert::parse_duration).transpose().map_err(|error| filbert::Error::invalid(error.to_string()))
}
