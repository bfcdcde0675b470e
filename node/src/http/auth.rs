//! Who is asking. Each request logs in anew, by HTTP Basic or by its TLS certificate, and gets that user's roles.

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, request::Parts},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use filbert::{Client, PeerCertificate};
use filbert_protocol::wire::Login;

use super::{Member, error::ApiError, text};

/// A client with the roles of the user who made the request.
pub(super) struct User(pub(super) Client);

impl FromRequestParts<Member> for User {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, member: &Member) -> Result<Self, ApiError> {
        let certificate = request.extensions.get::<PeerCertificate>().cloned().unwrap_or_default();
        Ok(Self(member.http_access.log_in(basic_login(&request.headers).as_ref(), &certificate).await?))
    }
}

fn basic_login(headers: &HeaderMap) -> Option<Login> {
    let (scheme, encoded) = text(headers, "authorization")?.split_once(' ')?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = pair.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some(Login { user: user.into(), password: password.into() })
}
