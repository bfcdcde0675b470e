//! Whole catalogs: their names, status and indexes, and dropping one.

use std::time::Duration;

use axum::{
    Json,
    extract::{Path, Query},
    http::StatusCode,
};
use filbert::{CatalogStatus, Receipt};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{CatalogPath, NoQuery, duration, existing};
use crate::http::{
    auth::User,
    error::{ApiError, ApiResult},
};

const MAX_WAIT: Duration = Duration::from_secs(600);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct StatusQuery {
    /// First wait up to this long, such as `30s`, for the copy to converge. If it does not, the answer is 503.
    wait: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct IndexQuery {
    /// The attribute, such as `year` or `place.country`.
    attribute: String,
    /// For ranges too.
    #[serde(default)]
    sorted: bool,
}

#[derive(Serialize, ToSchema)]
pub(super) struct Acknowledgement {
    /// `shared` if other members have it too, and else `local`.
    #[schema(value_type = String)]
    pub(super) receipt: Receipt,
}

/// List the catalogs
#[utoipa::path(get, path = "/v1/catalogs", tag = "catalogs", responses((status = 200, description = "Their names", body = Vec<String>)))]
pub(super) async fn names(User(client): User) -> ApiResult<Vec<String>> {
    Ok(Json(client.catalogs().await?))
}

/// Show how far this member's copy has merged
#[utoipa::path(
    get, path = "/v1/catalogs/{name}", tag = "catalogs", params(CatalogPath, StatusQuery),
    responses((status = 200, description = "What `filbert catalog status --json` prints", body = Object)),
)]
pub(super) async fn status(
    User(client): User,
    Path(path): Path<CatalogPath>,
    Query(query): Query<StatusQuery>,
) -> ApiResult<CatalogStatus> {
    let catalog = existing(&client, &path.name).await?;
    Ok(Json(match duration(query.wait.as_deref())? {
        Some(wait) => catalog.converged(wait.min(MAX_WAIT)).await?,
        None => catalog.status().await?,
    }))
}

/// Drop a catalog and its history on every member
#[utoipa::path(
    delete, path = "/v1/catalogs/{name}", tag = "catalogs", params(CatalogPath),
    responses((status = 200, description = "It is dropped", body = Acknowledgement)),
)]
pub(super) async fn drop_catalog(
    User(client): User,
    Path(path): Path<CatalogPath>,
    _: Query<NoQuery>,
) -> ApiResult<Acknowledgement> {
    Ok(Json(Acknowledgement { receipt: existing(&client, &path.name).await?.drop_catalog().await? }))
}

/// Index an attribute on every member
#[utoipa::path(
    post, path = "/v1/catalogs/{name}/indexes", tag = "catalogs", params(CatalogPath, IndexQuery),
    responses((status = 204, description = "The catalog has the index")),
)]
pub(super) async fn add_index(
    User(client): User,
    Path(path): Path<CatalogPath>,
    Query(query): Query<IndexQuery>,
) -> Result<StatusCode, ApiError> {
    let catalog = existing(&client, &path.name).await?;
    match query.sorted {
        true => catalog.add_sorted_index(&query.attribute).await?,
        false => catalog.add_hash_index(&query.attribute).await?,
    }
    Ok(StatusCode::NO_CONTENT)
}
