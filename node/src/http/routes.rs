//! What each path answers. `docs/console.md` and `docs/http.md` list them.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::{StatusCode, header::CONTENT_TYPE},
    middleware::{from_fn_with_state, map_response},
    response::IntoResponse,
    routing::get,
};
use filbert::{ErrorKind, Grid, Setting, Status};

use super::{
    Member,
    auth::User,
    browse,
    error::ApiResult,
    history::{History, Sample},
    origin::{self, AllowedHosts},
    v1,
};
use crate::inventory::{self, Partition};

const MAX_BODY: usize = 64 << 10;

const SCRIPT: &str = "text/javascript; charset=utf-8";
/// The console's files: path, content type and content.
const FILES: [(&str, &str, &str); 10] = [
    ("/", "text/html; charset=utf-8", include_str!("../../console/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("../../console/icon.svg")),
    ("/style.css", "text/css; charset=utf-8", include_str!("../../console/style.css")),
    ("/main.js", SCRIPT, include_str!("../../console/main.js")),
    ("/parts.js", SCRIPT, include_str!("../../console/parts.js")),
    ("/cluster.js", SCRIPT, include_str!("../../console/cluster.js")),
    ("/chart.js", SCRIPT, include_str!("../../console/chart.js")),
    ("/structures.js", SCRIPT, include_str!("../../console/structures.js")),
    ("/catalogs.js", SCRIPT, include_str!("../../console/catalogs.js")),
    ("/settings.js", SCRIPT, include_str!("../../console/settings.js")),
];

pub(super) fn all(grid: &Grid, hosts: AllowedHosts) -> Router {
    let room = v1::Room::new();
    // The files need a login too, since that is what makes a browser ask for the password.
    let with_file = |routes: Router<Member>, (path, kind, content)| {
        routes.route(path, get(move |_: User| async move { ([(CONTENT_TYPE, kind)], content) }))
    };
    FILES
        .into_iter()
        .fold(Router::new(), with_file)
        .route("/api/status", get(status))
        .route("/api/history", get(history))
        .route("/api/partitions", get(partitions))
        .route("/api/structures", get(browse::structures))
        .route("/api/entries", get(browse::entries))
        .route("/api/entry", get(browse::entry))
        .route("/api/catalogs", get(browse::catalogs))
        .route("/api/catalog", get(browse::catalog))
        .route("/api/settings", get(settings).patch(change_settings))
        .route("/api/admin", get(is_admin))
        .merge(v1::routes(room.clone()))
        .layer(from_fn_with_state(hosts, origin::refuse_cross_site))
        // The routes below change nothing and hold no data. They skip the origin checks, since monitoring may use any
        // host name.
        .route("/health/live", get(async || "live\n"))
        .route("/health/ready", get(ready))
        .route("/metrics", get(metrics))
        .fallback(async || (StatusCode::NOT_FOUND, "there is no such path; /v1/openapi.json lists those of the API\n"))
        .layer(map_response(origin::add_security_headers))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(Member {
            http_access: grid.http_access(),
            own: grid.client(),
            was_ready: Arc::default(),
            room,
            history: History::start(grid.client()),
        })
}

/// A rollout is held by the member that returns, which is not ready until the cluster is safe again. The others stay
/// ready meanwhile, or they would be taken out of service too.
async fn ready(State(member): State<Member>) -> (StatusCode, &'static str) {
    let why_not = match member.own.status().await {
        Ok(status) if status.safe && has_its_voters(&status) || status.connected && member.was_ready.load(Relaxed) => {
            member.was_ready.store(true, Relaxed);
            return (StatusCode::OK, "ready\n");
        }
        Ok(Status { connected: true, .. }) => "the cluster's copies, catalogs or voters are not yet in place\n",
        _ => "this member is not in a cluster\n",
    };
    (StatusCode::SERVICE_UNAVAILABLE, why_not)
}

/// Whether a rollout may go on. `safe` asks only for as many voters as the live members allow, and a rollout needs all
/// the voters that the cluster had.
fn has_its_voters(Status { members, absent, .. }: &Status) -> bool {
    absent.is_empty() || members.iter().filter(|it| it.voter).count() >= 3 && absent.iter().all(|it| !it.voter)
}

async fn metrics(State(member): State<Member>, _: User) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4")], member.http_access.metrics().await)
}

async fn status(User(client): User) -> ApiResult<Status> {
    Ok(Json(client.status().await?))
}

async fn history(State(member): State<Member>, _: User) -> Json<Vec<Sample>> {
    Json(member.history.samples())
}

async fn partitions(User(client): User) -> ApiResult<Vec<Partition>> {
    Ok(Json(inventory::partitions(&client).await?))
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

async fn is_admin(User(client): User) -> Json<bool> {
    Json(client.settings().check([]).await.err().is_none_or(|error| error.kind() != ErrorKind::Forbidden))
}
