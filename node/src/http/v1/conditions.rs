//! `If-Match` and `If-None-Match`, as RFC 9110 has them.

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, HeaderName, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use filbert::Expect;
use filbert_protocol::Data;
use utoipa::{
    IntoParams,
    openapi::{
        ObjectBuilder, Required, Type,
        path::{Parameter, ParameterBuilder, ParameterIn},
    },
};

use super::body::download;
use crate::http::{Member, error::ApiError};

pub(super) struct Conditions {
    if_match: Option<Tags>,
    if_none_match: Option<Tags>,
}

enum Tags {
    Any,
    /// Without their quotes.
    Listed(Vec<String>),
}

impl Conditions {
    pub(super) fn is_empty(&self) -> bool {
        self.if_match.is_none() && self.if_none_match.is_none()
    }

    /// The same as a catalog's own condition, where it has one.
    pub(super) fn as_expectation(&self) -> Option<Expect> {
        match (&self.if_match, &self.if_none_match) {
            (None, None) => Some(Expect::anything()),
            (Some(Tags::Any), None) => Some(Expect::present()),
            (Some(Tags::Listed(tags)), None) => Some(Expect::any_of(tags)),
            (None, Some(Tags::Any)) => Some(Expect::absent()),
            _ => None,
        }
    }

    /// Fails unless a write may replace what has this tag. `None` is nothing.
    pub(super) fn check(&self, tag: Option<&str>) -> Result<(), ApiError> {
        if self.fails_if_match(tag) || self.fails_if_none_match(tag) { Err(unmet()) } else { Ok(()) }
    }

    /// The answer to a GET of a document with this tag.
    pub(super) fn answer(&self, tag: &str, document: Data) -> Result<Response, ApiError> {
        if self.fails_if_match(Some(tag)) {
            return Err(unmet());
        }
        let body = if self.fails_if_none_match(Some(tag)) {
            StatusCode::NOT_MODIFIED.into_response()
        } else {
            download(document)
        };
        Ok((etag(tag), body).into_response())
    }

    fn fails_if_match(&self, tag: Option<&str>) -> bool {
        self.if_match.as_ref().is_some_and(|tags| !tags.have(tag))
    }

    fn fails_if_none_match(&self, tag: Option<&str>) -> bool {
        self.if_none_match.as_ref().is_some_and(|tags| tags.have(tag))
    }
}

impl Tags {
    /// A weak tag counts only for `If-None-Match`. A header that cannot be read is a condition all the same, and matches nothing.
    fn read(headers: &HeaderMap, name: HeaderName) -> Option<Self> {
        let lines = headers.get(&name).map(|_| headers.get_all(&name))?;
        let tags =
            Vec::from_iter(lines.iter().flat_map(|line| line.to_str().unwrap_or_default().split(',')).map(str::trim));
        let bare = |tag: &str| {
            let tag = if name == header::IF_NONE_MATCH { tag.trim_start_matches("W/") } else { tag };
            Some(tag.trim_matches('"').to_owned()).filter(|tag| !tag.is_empty())
        };
        Some(if tags.contains(&"*") { Self::Any } else { Self::Listed(tags.into_iter().filter_map(bare).collect()) })
    }

    fn have(&self, tag: Option<&str>) -> bool {
        tag.is_some_and(|tag| match self {
            Self::Any => true,
            Self::Listed(tags) => tags.iter().any(|listed| listed == tag),
        })
    }
}

impl FromRequestParts<Member> for Conditions {
    type Rejection = ApiError;

    async fn from_request_parts(Parts { headers, .. }: &mut Parts, _: &Member) -> Result<Self, ApiError> {
        Ok(Self {
            if_match: Tags::read(headers, header::IF_MATCH),
            if_none_match: Tags::read(headers, header::IF_NONE_MATCH),
        })
    }
}

impl IntoParams for Conditions {
    fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
        let headers = [
            ("If-Match", "Go ahead only if it has one of these ETags, or with `*` if it exists."),
            ("If-None-Match", "Go ahead only if it has none of these ETags, or with `*` if it does not exist."),
        ];
        let parameter = |(name, meaning)| {
            let header = ParameterBuilder::new().name(name).parameter_in(ParameterIn::Header).required(Required::False);
            header.description(Some(meaning)).schema(Some(ObjectBuilder::new().schema_type(Type::String))).build()
        };
        headers.map(parameter).into()
    }
}

pub(super) fn etag(tag: &str) -> [(HeaderName, String); 1] {
    [(header::ETAG, format!("\"{tag}\""))]
}

pub(super) fn unmet() -> ApiError {
    ApiError::new(StatusCode::PRECONDITION_FAILED, "it is not as If-Match or If-None-Match asks, so nothing was done")
}
