//! A catalog's change feed, as pages or as server-sent events.

use std::{convert::Infallible, time::Duration};

use axum::{
    Json,
    extract::{Path, Query},
    http::HeaderMap,
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
};
use filbert_protocol::Data;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{CatalogPath, duration, non_empty, page_size};
use crate::{
    http::{auth::Credentials, error::ApiError, text},
    views::ChangeView,
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct ChangesQuery {
    /// The cursor of the last change that was dealt with, or `now`. Without it, every id comes.
    #[serde(default, deserialize_with = "non_empty")]
    since: Option<String>,
    /// The most changes in a page: 100 unless it is given, and up to 10,000.
    limit: Option<u32>,
    /// If there is no change, wait this long for one, up to `2s`.
    wait: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub(super) struct ChangePage {
    changes: Vec<ChangeView>,
    /// The `since` of the next page.
    cursor: String,
    /// Whether more changes are waiting. This page may be empty all the same.
    has_more: bool,
}

struct Reader {
    credentials: Credentials,
    name: String,
    limit: u32,
}

/// Read or follow the changes to this member's copy
///
/// With `Accept: text/event-stream` each change is an event, whose id is its cursor. `Last-Event-ID` overrides `since`.
#[utoipa::path(
    get, path = "/v1/catalogs/{name}/changes", tag = "changes", params(CatalogPath, ChangesQuery),
    responses(
        (status = 200, description = "A page, or events", content((ChangePage = "application/json"), (ChangeView = "text/event-stream"))),
        (status = 410, description = "The cursor cannot be used here. Begin again without one."),
    ),
)]
pub(super) async fn changes(
    credentials: Credentials,
    Path(CatalogPath { name }): Path<CatalogPath>,
    Query(query): Query<ChangesQuery>,
    headers: HeaderMap,
) -> Result<Response, ApiError> {
    let reader = Reader { credentials, name, limit: page_size(query.limit) };
    let since = text(&headers, "last-event-id").filter(|id| !id.is_empty()).or(query.since.as_deref());
    // A stream begins with a page too, so that a cursor which is refused gets its status.
    let first = reader.page(since, duration(query.wait.as_deref())?.unwrap_or_default()).await?;
    if !text(&headers, "accept").is_some_and(|accepted| accepted.contains("text/event-stream")) {
        return Ok(Json(first).into_response());
    }
    // With this id, a client that began at `now` and has had no change yet still resumes from its place.
    let start = first.changes.is_empty().then(|| Event::default().id(&first.cursor));
    let later = stream::unfold(Some((reader, first.cursor)), |place| async move {
        let (reader, cursor) = place?;
        Some(match reader.page(Some(&cursor), Duration::MAX).await {
            Ok(page) => (events(&page.changes), Some((reader, page.cursor))),
            Err(error) => (vec![Event::default().event("error").data(error.to_string())], None),
        })
    });
    let pages = stream::iter([Vec::from_iter(start), events(&first.changes)]).chain(later);
    Ok(Sse::new(pages.flat_map(stream::iter).map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()).into_response())
}

impl Reader {
    async fn page(&self, since: Option<&str>, wait: Duration) -> filbert::Result<ChangePage> {
        let mut feed = self.credentials.log_in().await?.catalog::<Data>(&self.name).changes(since);
        let page = feed.page(self.limit, wait).await?.into_iter().map(Into::into).collect();
        Ok(ChangePage { changes: page, cursor: feed.cursor().unwrap_or_default().into(), has_more: feed.has_more() })
    }
}

fn events(page: &[ChangeView]) -> Vec<Event> {
    let event = |change: &ChangeView| {
        Event::default().id(&change.cursor).json_data(change).expect("a change has a form in JSON")
    };
    page.iter().map(event).collect()
}
