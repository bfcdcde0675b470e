//! A record's earlier versions, and reverts.

use axum::{
    Json,
    extract::{Path, Query},
};
use filbert_protocol::Data;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{CatalogPath, RecordPath, bytes_of, existing, page_of};
use crate::{
    http::{
        auth::User,
        error::{ApiError, ApiResult},
    },
    views::{self, RevertView, RevisionView},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct HistoryQuery {
    /// How many of the newest versions to pass over, such as the `next` of a page.
    #[serde(default)]
    skip: usize,
    /// The most versions in a page: 100 unless it is given, and up to 10,000.
    limit: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct RevertQuery {
    /// A time in the form of RFC 3339, or a revision of the id.
    to: String,
    /// Without it, every record.
    id: Option<String>,
    /// Only show what it would do.
    #[serde(default)]
    dry_run: bool,
}

#[derive(Serialize, ToSchema)]
pub(super) struct HistoryPage {
    /// From the newest back.
    versions: Vec<RevisionView>,
    /// The `skip` of the next page. It is null on the last.
    next: Option<usize>,
}

/// List the versions of an id that this member keeps
#[utoipa::path(
    get, path = "/v1/catalogs/{name}/history/{*id}", tag = "history", params(RecordPath, HistoryQuery),
    responses((status = 200, description = "A page", body = HistoryPage), (status = 404, description = "It has none")),
)]
pub(super) async fn history(
    User(client): User,
    Path(path): Path<RecordPath>,
    Query(query): Query<HistoryQuery>,
) -> ApiResult<HistoryPage> {
    let mut versions = client.catalog::<Data>(&path.name).history(&path.id);
    let mut skipped = 0;
    while skipped < query.skip && versions.next().await.transpose()?.is_some() {
        skipped += 1;
    }
    let (versions, has_more) = page_of(versions, query.limit, |it| bytes_of(it.record.as_ref())).await?;
    if skipped + versions.len() == 0 {
        return Err(ApiError::not_found(format!("this member has no history of `{}`", path.id)));
    }
    let next = has_more.then_some(skipped + versions.len());
    Ok(Json(HistoryPage { versions: versions.into_iter().map(Into::into).collect(), next }))
}

/// Take a record, or the whole catalog, back to what it was, by new writes
#[utoipa::path(
    post, path = "/v1/catalogs/{name}/revert", tag = "history", params(CatalogPath, RevertQuery),
    responses(
        (status = 200, description = "What it did. Look at `skipped`.", body = RevertView),
        (status = 410, description = "The history does not reach back that far"),
    ),
)]
pub(super) async fn revert(
    User(client): User,
    Path(path): Path<CatalogPath>,
    Query(query): Query<RevertQuery>,
) -> ApiResult<RevertView> {
    let RevertQuery { to, id, dry_run } = query;
    // The plus of an offset arrives as a space, unless it was encoded.
    let revert = views::revert(&existing(&client, &path.name).await?, id.as_deref(), &to.replace(' ', "+"))?;
    Ok(Json(RevertView::new(if dry_run { revert.preview().await? } else { revert.run().await? }, dry_run)))
}
