//! Keeps another site's page from using a visitor's browser against the console.
//!
//! Cross-site requests are refused, and so are unknown host names, which stops DNS rebinding. Every response carries a
//! strict content security policy.

use std::{net::IpAddr, sync::Arc};

use axum::{
    extract::{Request, State},
    http::{HeaderValue, StatusCode, header, uri::Authority},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::text;

/// Nothing runs, loads or frames the console but its own files, and no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

const STORED_CONTENT_POLICY: &str = "sandbox; default-src 'none'; frame-ancestors 'none'";

/// The host names under which a member without logins answers. Any site can point its own name at this machine, and a
/// browser then treats its pages as the console's. `None` allows any name: a member with logins needs no list, since
/// the other site has no password.
#[derive(Clone)]
pub(super) struct AllowedHosts(Option<Arc<[String]>>);

impl AllowedHosts {
    pub(super) fn new(addresses: Option<[String; 2]>) -> Self {
        Self(
            addresses
                .map(|addresses| addresses.iter().filter_map(|it| host_of(it)).chain(["localhost".into()]).collect()),
        )
    }

    fn admit(&self, authority: Option<&str>) -> bool {
        let (Some(names), Some(authority)) = (&self.0, authority) else { return true };
        host_of(authority)
            .is_some_and(|host| names.contains(&host) || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok())
    }
}

pub(super) async fn refuse_cross_site(State(hosts): State<AllowedHosts>, request: Request, next: Next) -> Response {
    let headers = request.headers();
    let is_page = request.uri().path() == "/";
    if !hosts.admit(text(headers, "host")) {
        let why = "a member without logins answers only to its address, or to the name in --http or --advertise\n";
        return (StatusCode::FORBIDDEN, why).into_response();
    }
    // A browser too old for `Sec-Fetch-Site` still sends `Origin` with any request that could do harm.
    let is_foreign = match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
        (Some(site), _) => !matches!(site, "same-origin" | "none"),
        (None, Some(origin)) => origin.split_once("://").map(|(_, host)| host) != text(headers, "host"),
        (None, None) => false,
    };
    // A link from elsewhere may open the page.
    if is_foreign && !is_page {
        return (StatusCode::FORBIDDEN, "another site's page may not ask this\n").into_response();
    }
    next.run(request).await
}

/// Keeps what users have stored from running as a part of the console. A browser saves such a record where it would show
/// it. If it is shown all the same, it has no origin and runs no script.
pub(super) async fn confine_stored_content(request: Request, next: Next) -> Response {
    if text(request.headers(), "sec-fetch-dest").is_some_and(|it| !matches!(it, "empty" | "document")) {
        return (StatusCode::FORBIDDEN, "a page may fetch this, but not embed it\n").into_response();
    }
    let mut response = next.run(request).await;
    let headers = response.headers_mut();
    let is_inert = |kind| matches!(kind, "application/json" | "text/plain; charset=utf-8" | "text/event-stream");
    if text(headers, "content-type").is_some_and(|kind| !is_inert(kind)) {
        headers.insert(header::CONTENT_DISPOSITION, HeaderValue::from_static("attachment"));
    }
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(STORED_CONTENT_POLICY));
    response
}

pub(super) async fn add_security_headers(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in headers {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

fn host_of(authority: &str) -> Option<String> {
    Some(authority.parse::<Authority>().ok()?.host().to_lowercase())
}
