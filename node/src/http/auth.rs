//! Who is asking. Each request logs in anew, by HTTP Basic or by its TLS certificate, and gets that user's roles.

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, request::Parts},
};
use base64::{Engine, prelude::BASE64_STANDARD};
use filbert::{Client, HttpAccess, PeerCertificate};
use filbert_protocol::wire::Login;

use super::{Member, error::ApiError, text};

/// A client with the roles of the user who made the request.
pub(super) struct User(pub(super) Client);

/// What a request has shown of its user. A stream logs in with it again and again, so that it ends when the user is removed.
pub(super) struct Credentials {
    http_access: HttpAccess,
    login: Option<Login>,
    certificate: PeerCertificate,
}

impl Credentials {
    pub(super) async fn log_in(&self) -> filbert::Result<Client> {
        self.http_access.log_in(self.login.as_ref(), &self.certificate).await
    }

    /// The user's name, and whether that user may write to this catalog. Call it only once the login has passed.
    pub(super) async fn identify(&self, catalog: &str) -> filbert::Result<(Option<String>, bool)> {
        self.http_access.identify(self.login.as_ref(), &self.certificate, catalog).await
    }
}

impl FromRequestParts<Member> for Credentials {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, member: &Member) -> Result<Self, ApiError> {
        let certificate = request.extensions.get::<PeerCertificate>().cloned().unwrap_or_default();
        Ok(Self { http_access: member.http_access.clone(), login: basic_login(&request.headers), certificate })
    }
}

impl FromRequestParts<Member> for User {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, member: &Member) -> Result<Self, ApiError> {
        Ok(Self(Credentials::from_request_parts(request, member).await?.log_in().await?))
    }
}

fn basic_login(headers: &HeaderMap) -> Option<Login> {
    let (scheme, encoded) = text(headers, "authorization")?.split_once(' ')?;
    let pair = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = pair.split_once(':').filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some(Login { user: user.into(), password: password.into() })
}
