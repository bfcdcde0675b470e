//! What the console shows of catalogs: their keepers, conflicts, earlier versions and remotes.

use std::{collections::BTreeMap, time::SystemTime};

use axum::{Json, extract::Query};
use filbert::{Conflict, Dispute, KeeperStatus, RemoteStatus, Revision};
use filbert_protocol::{Data, Plain};
use futures_util::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;

use super::text;
use crate::{
    http::{
        auth::{Credentials, User},
        error::{ApiError, ApiResult},
    },
    views,
};

const CONFLICTS_IN_A_PAGE: usize = 20;
const MAX_VERSIONS: usize = 20;
/// Each takes a call to every keeper.
const MAX_CATALOGS_OF_SITES: usize = 20;

#[derive(Deserialize)]
pub(super) struct CatalogQuery {
    name: String,
    #[serde(default)]
    id: String,
    #[serde(default)]
    after: String,
}

/// One version of a record.
#[derive(Serialize)]
pub(super) struct Side {
    /// Its revision, or the key of its conflict.
    tag: String,
    /// `None` for a delete.
    text: Option<String>,
    /// `None` unless the text is the record itself, and so can be edited.
    content_type: Option<String>,
    written: Option<String>,
    site: Option<String>,
    version: Option<String>,
    /// From the current record to this loser.
    diff: Option<String>,
}

#[derive(Serialize)]
pub(super) struct ConflictPage {
    /// Each with how many sides have lost.
    ids: Vec<(String, usize)>,
    next: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Sides {
    /// For `If-Match`.
    tag: String,
    current: Side,
    losers: Vec<Side>,
    may_write: bool,
}

#[derive(Serialize)]
pub(super) struct Versions {
    /// From the newest back.
    versions: Vec<Side>,
    has_more: bool,
}

#[derive(Serialize)]
pub(super) struct Sites {
    keepers: BTreeMap<String, Vec<KeeperStatus>>,
    unlisted_catalogs: usize,
    remotes: Vec<RemoteStatus>,
    /// This member's clock, in milliseconds since 1970.
    now: u128,
}

impl Side {
    fn new(
        tag: String,
        record: Option<&Data>,
        written: Option<SystemTime>,
        site: Option<String>,
        version: Option<i64>,
    ) -> Self {
        let editable = record.filter(|record| matches!(record.plain(), Some(Plain::Json(_) | Plain::Text(_))));
        Self {
            tag,
            text: record.map(text::whole),
            content_type: editable.map(|record| record.content_type().into()),
            written: written.and_then(views::rfc_3339),
            site,
            version: version.map(|version| version.to_string()),
            diff: None,
        }
    }
}

impl From<Revision<Data>> for Side {
    fn from(Revision { revision, record, written, site, version, .. }: Revision<Data>) -> Self {
        Self::new(revision, record.as_ref(), written, site, version)
    }
}

pub(super) async fn names(User(client): User) -> ApiResult<Vec<String>> {
    Ok(Json(client.catalogs().await?))
}

pub(super) async fn keepers(User(client): User, Query(query): Query<CatalogQuery>) -> ApiResult<Vec<KeeperStatus>> {
    Ok(Json(client.catalog::<()>(&query.name).keepers().await?))
}

pub(super) async fn conflicts(User(client): User, Query(query): Query<CatalogQuery>) -> ApiResult<ConflictPage> {
    let disputes = client.catalog::<Data>(&query.name).disputes_after("", &query.after).take(CONFLICTS_IN_A_PAGE + 1);
    let mut ids = disputes.map_ok(|it| (it.current.id, it.losers.len())).try_collect::<Vec<_>>().await?;
    let has_more = !ids.split_off(ids.len().min(CONFLICTS_IN_A_PAGE)).is_empty();
    Ok(Json(ConflictPage { next: ids.last().filter(|_| has_more).map(|(id, _)| id.clone()), ids }))
}

pub(super) async fn conflict(
    User(client): User,
    credentials: Credentials,
    Query(CatalogQuery { name, id, .. }): Query<CatalogQuery>,
) -> ApiResult<Sides> {
    let dispute = client.catalog::<Data>(&name).dispute(&id).await?;
    let dispute = dispute.ok_or_else(|| ApiError::not_found("It has no conflict now."))?;
    let (tag, Dispute { current, losers, .. }) = (views::tag_of(&dispute), dispute);
    let (_, may_write) = credentials.identify(&name).await?;
    // Diffs take a while, and health checks share this thread.
    let sides = spawn_blocking(move || {
        let loser = |Conflict { key, record, written, site, version, .. }: Conflict<Data>| Side {
            diff: views::diff(current.record.as_ref(), record.as_ref(), &key),
            ..Side::new(key, record.as_ref(), written, site, version)
        };
        Sides { tag, losers: losers.into_iter().map(loser).collect(), current: current.into(), may_write }
    });
    Ok(Json(sides.await.expect("a diff does not panic")))
}

pub(super) async fn versions(User(client): User, Query(query): Query<CatalogQuery>) -> ApiResult<Versions> {
    let history = client.catalog::<Data>(&query.name).history(&query.id).take(MAX_VERSIONS + 1);
    let in_short =
        |version: Revision<Data>| Side { text: version.record.as_ref().map(text::excerpt), ..version.into() };
    let mut versions = history.map_ok(in_short).try_collect::<Vec<_>>().await?;
    let has_more = !versions.split_off(versions.len().min(MAX_VERSIONS)).is_empty();
    Ok(Json(Versions { versions, has_more }))
}

pub(super) async fn sites(User(client): User) -> ApiResult<Sites> {
    let mut names = client.catalogs().await?;
    let unlisted_catalogs = names.split_off(names.len().min(MAX_CATALOGS_OF_SITES)).len();
    let keepers = names.into_iter().map(async |name| {
        let keepers = client.catalog::<()>(&name).keepers().await?;
        Ok::<_, filbert::Error>((name, keepers))
    });
    Ok(Json(Sites {
        keepers: futures_util::future::try_join_all(keepers).await?.into_iter().collect(),
        unlisted_catalogs,
        remotes: client.remotes().await?,
        now: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis(),
    }))
}
