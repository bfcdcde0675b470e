//! Puts the console, the API, the health checks and the metrics behind their checks.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    http::{StatusCode, header::CONTENT_TYPE},
    middleware::{from_fn_with_state, map_response},
    response::IntoResponse,
    routing::get,
};
use filbert::{Grid, Status};

use super::{
    Member,
    auth::User,
    console,
    history::History,
    origin::{self, AllowedHosts},
    v1,
};

const MAX_BODY: usize = 64 << 10;

pub(super) fn all(grid: &Grid, hosts: AllowedHosts) -> Router {
    let room = v1::Room::new();
    console::routes()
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
