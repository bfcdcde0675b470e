//! What each path answers, and to whom.

use axum::{
    Json, Router,
    extract::{FromRequestParts, State},
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
    routing::get,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use filbert::{Certified, Client, Doorway, Error, ErrorKind, Grid, Setting, Status};
use filbert_protocol::wire::Login;

use super::metrics;

#[derive(Clone)]
struct Member {
    doorway: Doorway,
    /// With no limits, so only for what anyone may know.
    own: Client,
}

/// A client with the roles of whoever asks.
struct User(Client);

struct Failure(Error);

pub(super) fn all(grid: &Grid) -> Router {
    Router::new()
        .route("/health/live", get(async || "live\n"))
        .route("/health/ready", get(ready))
        .route("/api/status", get(status))
        .route("/api/settings", get(settings))
        .route("/metrics", get(metrics))
        .with_state(Member { doorway: grid.doorway(), own: grid.client() })
}

async fn ready(State(member): State<Member>) -> (StatusCode, &'static str) {
    match member.own.status().await {
        Ok(Status { safe: true, .. }) => (StatusCode::OK, "ready\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the cluster is not safe\n"),
    }
}

async fn status(User(client): User) -> Result<Json<Status>, Failure> {
    client.status().await.map(Json).map_err(Failure)
}

async fn settings(User(client): User) -> Result<Json<Vec<Setting>>, Failure> {
    client.settings().list().await.map(Json).map_err(Failure)
}

async fn metrics(User(client): User) -> Result<impl IntoResponse, Failure> {
    let text = metrics::render(&client.status().await.map_err(Failure)?);
    Ok(([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text))
}

impl FromRequestParts<Member> for User {
    type Rejection = Failure;

    async fn from_request_parts(request: &mut Parts, member: &Member) -> Result<Self, Failure> {
        let certified = request.extensions.get::<Certified>().cloned().unwrap_or_default();
        member.doorway.log_in(basic_login(request).as_ref(), &certified).await.map(Self).map_err(Failure)
    }
}

fn basic_login(request: &Parts) -> Option<Login> {
    let (scheme, encoded) = request.headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = pair.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some(Login { user: user.into(), password: password.into() })
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let text = format!("{}\n", self.0);
        match self.0.kind() {
            ErrorKind::Denied => {
                let headers = [(header::WWW_AUTHENTICATE, "Basic realm=\"filbert\""), (header::CONNECTION, "close")];
                (StatusCode::UNAUTHORIZED, headers, text).into_response()
            }
            ErrorKind::Forbidden => (StatusCode::FORBIDDEN, text).into_response(),
            _ => (StatusCode::SERVICE_UNAVAILABLE, text).into_response(),
        }
    }
}
