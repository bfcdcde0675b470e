//! The console: its files, and the paths under `/api` that serve them. `docs/console.md` lists those.
//!
//! Keys and values go out as text, so that no browser rounds a number.

mod catalogs;
mod entries;
mod sql;
mod text;

use std::collections::BTreeMap;

use axum::{
    Json, Router,
    extract::{Query, State},
    http::header::CONTENT_TYPE,
    routing::{get, post},
};
use filbert::{ErrorKind, Setting, Status};
use serde::{Deserialize, Serialize};

use super::{
    Member,
    auth::{Credentials, User},
    error::ApiResult,
    history::Sample,
};
use crate::inventory::{self, Listed, Partition};

const MAX_LISTED: usize = 500;
/// How many structures are listed with a size, which takes a request to every partition.
const MAX_SIZED: usize = 100;

macro_rules! served {
    ($name:literal, $kind:literal) => {
        (concat!("/", $name), $kind, include_str!(concat!("../../../console/", $name)))
    };
    ($name:literal) => {
        served!($name, "text/javascript; charset=utf-8")
    };
}

/// Each with its path, its content type and its content.
const FILES: [(&str, &str, &str); 16] = [
    ("/", "text/html; charset=utf-8", include_str!("../../../console/index.html")),
    served!("icon.svg", "image/svg+xml"),
    served!("style.css", "text/css; charset=utf-8"),
    served!("main.js"),
    served!("address.js"),
    served!("parts.js"),
    served!("cluster.js"),
    served!("chart.js"),
    served!("structures.js"),
    served!("browser.js"),
    served!("catalogs.js"),
    served!("conflicts.js"),
    served!("paging.js"),
    served!("sites.js"),
    served!("sql.js"),
    served!("settings.js"),
];

#[derive(Deserialize)]
struct StructuresQuery {
    /// Only the names that contain this, in any case.
    #[serde(default)]
    find: String,
}

#[derive(Serialize)]
struct Structures {
    listed: Vec<Listed>,
    unlisted: usize,
}

#[derive(Serialize)]
struct Identity {
    /// `None` on a member without logins.
    name: Option<String>,
    is_admin: bool,
}

pub(super) fn routes() -> Router<Member> {
    // The files need a login too, since that is what makes a browser ask for the password.
    let with_file = |routes: Router<Member>, (path, kind, content)| {
        routes.route(path, get(move |_: User| async move { ([(CONTENT_TYPE, kind)], content) }))
    };
    FILES
        .into_iter()
        .fold(Router::new(), with_file)
        .route("/api/status", get(status))
        .route("/api/user", get(user))
        .route("/api/history", get(history))
        .route("/api/partitions", get(partitions))
        .route("/api/structures", get(structures))
        .route("/api/entries", get(entries::page))
        .route("/api/entry", get(entries::one))
        .route("/api/catalogs", get(catalogs::names))
        .route("/api/catalog", get(catalogs::keepers))
        .route("/api/conflicts", get(catalogs::conflicts))
        .route("/api/conflict", get(catalogs::conflict))
        .route("/api/versions", get(catalogs::versions))
        .route("/api/sites", get(catalogs::sites))
        .route("/api/sql", post(sql::run))
        .route("/api/settings", get(settings).patch(change_settings))
}

async fn status(User(client): User) -> ApiResult<Status> {
    Ok(Json(client.status().await?))
}

async fn user(User(client): User, credentials: Credentials) -> ApiResult<Identity> {
    let is_admin = client.settings().check([]).await.err().is_none_or(|error| error.kind() != ErrorKind::Forbidden);
    Ok(Json(Identity { name: credentials.identify("").await?.0, is_admin }))
}

async fn history(State(member): State<Member>, _: User) -> Json<Vec<Sample>> {
    Json(member.history.samples())
}

async fn partitions(User(client): User) -> ApiResult<Vec<Partition>> {
    Ok(Json(inventory::partitions(&client).await?))
}

async fn structures(User(client): User, Query(query): Query<StructuresQuery>) -> ApiResult<Structures> {
    let (mut found, wanted) = (inventory::what_is_left(&client).await?, query.find.to_lowercase());
    found.retain(|structure| structure.name.to_lowercase().contains(&wanted));
    let unlisted = found.split_off(found.len().min(MAX_LISTED)).len();
    // A size cannot be known while a partition is lost.
    let sized = if client.status().await?.partitions.lost == 0 { MAX_SIZED } else { 0 };
    Ok(Json(Structures { listed: inventory::describe(&client, found, sized).await?, unlisted }))
}

async fn settings(User(client): User) -> ApiResult<Vec<Setting>> {
    Ok(Json(client.settings().list().await?))
}

async fn change_settings(
    User(client): User,
    Json(changes): Json<BTreeMap<String, Option<String>>>,
) -> ApiResult<Vec<Setting>> {
    let changes = Vec::from_iter(changes.iter().map(|(key, value)| (key.as_str(), value.as_deref())));
    client.settings().change(changes).await?;
    settings(User(client)).await
}
