//! A catalog's conflicts, each id's with all its sides, and the ways to resolve them.

use axum::{
    Json,
    extract::{Path, Query},
    response::{IntoResponse, Response},
};
use filbert::{Client, Dispute, Receipt, Resolution, Resolved};
use filbert_protocol::Data;
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use utoipa::{IntoParams, ToSchema};

use super::{
    CatalogPath, NoQuery, RecordPath,
    body::Upload,
    bytes_of,
    catalogs::Acknowledgement,
    conditions::{Conditions, etag, unmet},
    existing, page_of,
};
use crate::{
    http::{
        auth::User,
        error::{ApiError, ApiResult},
    },
    views::{self, DisputeView},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct ConflictsQuery {
    /// Only the ids that begin with this.
    #[serde(default)]
    prefix: String,
    /// Only the ids after this one, such as the `next` of a page.
    #[serde(default)]
    after: String,
    /// The most ids in a page: 100 unless it is given, and up to 10,000.
    limit: Option<u32>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct SideQuery {
    /// The key of the conflict that becomes the id's record. Without it, the id keeps what it has.
    take: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct RuleQuery {
    /// The side to keep: `current`, `newest` or `site:NAME`.
    rule: String,
    /// Only the ids that begin with this.
    #[serde(default)]
    prefix: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct ConflictPage {
    conflicts: Vec<DisputeView>,
    /// The `after` of the next page. It is null on the last.
    next: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct ResolvedView {
    /// How many ids were resolved.
    resolved: u64,
    /// How many were left, because the rule picks no side or the record changed meanwhile.
    left: u64,
    #[schema(value_type = Option<String>)]
    receipt: Option<Receipt>,
}

/// List the ids that have conflicts
#[utoipa::path(
    get, path = "/v1/catalogs/{name}/conflicts", tag = "conflicts", params(CatalogPath, ConflictsQuery),
    responses((status = 200, description = "A page", body = ConflictPage)),
)]
pub(super) async fn list_conflicts(
    User(client): User,
    Path(path): Path<CatalogPath>,
    Query(query): Query<ConflictsQuery>,
) -> ApiResult<ConflictPage> {
    let disputes = existing(&client, &path.name).await?.disputes_after(&query.prefix, &query.after);
    let size = |Dispute { current, losers, .. }: &Dispute<Data>| {
        bytes_of(current.record.as_ref()) + losers.iter().map(|it| bytes_of(it.record.as_ref())).sum::<usize>()
    };
    let (disputes, has_more) = page_of(disputes, query.limit, size).await?;
    let next = disputes.last().filter(|_| has_more).map(|last| last.current.id.clone());
    Ok(Json(ConflictPage { conflicts: with_diffs(disputes).await, next }))
}

/// Show all the sides of one id
#[utoipa::path(
    get, path = "/v1/catalogs/{name}/conflicts/{*id}", tag = "conflicts", params(RecordPath),
    responses(
        (status = 200, description = "Its sides", body = DisputeView, headers(("ETag" = String, description = "Names all these sides"))),
        (status = 404, description = "It has no conflicts"),
    ),
)]
pub(super) async fn get_conflicts(
    User(client): User,
    Path(path): Path<RecordPath>,
    _: Query<NoQuery>,
) -> Result<Response, ApiError> {
    let dispute = dispute(&client, &path).await?;
    Ok((etag(&views::tag_of(&dispute)), Json(with_diffs(vec![dispute]).await.pop())).into_response())
}

/// Resolve an id's conflicts with a new record, such as a merge of its sides
#[utoipa::path(
    put, path = "/v1/catalogs/{name}/conflicts/{*id}", tag = "conflicts", params(RecordPath, Conditions),
    request_body(description = "The record", content_type = "*/*"),
    responses((status = 200, description = "They are resolved", body = Acknowledgement), (status = 412, description = "The id has changed")),
)]
pub(super) async fn resolve_with_record(
    User(client): User,
    Path(path): Path<RecordPath>,
    _: Query<NoQuery>,
    conditions: Conditions,
    upload: Upload,
) -> ApiResult<Acknowledgement> {
    settle(&client, &path, &conditions, |_| Ok(Resolution::Write(Some(upload.document.clone())))).await
}

/// Resolve an id's conflicts by keeping one side
#[utoipa::path(
    delete, path = "/v1/catalogs/{name}/conflicts/{*id}", tag = "conflicts", params(RecordPath, SideQuery, Conditions),
    responses((status = 200, description = "They are resolved", body = Acknowledgement), (status = 412, description = "The id has changed")),
)]
pub(super) async fn resolve_with_side(
    User(client): User,
    Path(path): Path<RecordPath>,
    Query(query): Query<SideQuery>,
    conditions: Conditions,
) -> ApiResult<Acknowledgement> {
    let choose = |dispute: &Dispute<Data>| {
        let Some(key) = query.take else { return Ok(Resolution::Current) };
        let place = dispute.losers.iter().position(|loser| loser.key == key);
        place
            .map(Resolution::Loser)
            .ok_or_else(|| ApiError::not_found(format!("it has no conflict with the key `{key}`")))
    };
    settle(&client, &path, &conditions, choose).await
}

/// Resolve many ids' conflicts by a rule
#[utoipa::path(
    post, path = "/v1/catalogs/{name}/resolve", tag = "conflicts", params(CatalogPath, RuleQuery),
    responses((status = 200, description = "What became of them", body = ResolvedView)),
)]
pub(super) async fn resolve_by_rule(
    User(client): User,
    Path(path): Path<CatalogPath>,
    Query(query): Query<RuleQuery>,
) -> ApiResult<ResolvedView> {
    let rule = views::rule(&query.rule)?;
    let Resolved { resolved, left, receipt, .. } =
        existing(&client, &path.name).await?.resolve_all(&query.prefix, &rule).await?;
    Ok(Json(ResolvedView { resolved, left, receipt }))
}

async fn dispute(client: &Client, RecordPath { name, id }: &RecordPath) -> Result<Dispute<Data>, ApiError> {
    client.catalog(name).dispute(id).await?.ok_or_else(|| ApiError::not_found(format!("`{id}` has no conflicts")))
}

async fn settle(
    client: &Client,
    path: &RecordPath,
    conditions: &Conditions,
    choose: impl FnOnce(&Dispute<Data>) -> Result<Resolution<Data>, ApiError>,
) -> ApiResult<Acknowledgement> {
    let dispute = dispute(client, path).await?;
    conditions.check(Some(&views::tag_of(&dispute)))?;
    let resolution = choose(&dispute)?;
    Ok(Json(Acknowledgement {
        receipt: client.catalog(&path.name).settle(&dispute, resolution).await?.ok_or_else(unmet)?,
    }))
}

/// Diffs take a while, and health checks share this thread.
async fn with_diffs(disputes: Vec<Dispute<Data>>) -> Vec<DisputeView> {
    spawn_blocking(|| disputes.into_iter().map(Into::into).collect()).await.expect("a diff does not panic")
}
