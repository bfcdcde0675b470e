//! Documents as the bodies of requests and responses, and the bound on the memory that those take.

use std::{sync::Arc, time::Duration};

use axum::{
    body::{Body, HttpBody, to_bytes},
    extract::{FromRequest, Request, State},
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use filbert::Document;
use filbert_protocol::{Data, wire::MAX_MESSAGE};
use futures_util::TryStreamExt;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use crate::http::{Member, READ_TIMEOUT, error::ApiError, text};

/// Every connection may have a body of this size. Larger ones share the [`Room`].
const SMALL: usize = 256 << 10;
/// What curl sends for a body whose type nobody has given.
const FORM: &str = "application/x-www-form-urlencoded";
const WAIT_FOR_ROOM: Duration = Duration::from_secs(10);

/// The bytes that large bodies may take together, in each direction.
#[derive(Clone)]
pub(in crate::http) struct Room {
    requests: Arc<Semaphore>,
    responses: Arc<Semaphore>,
}

/// The body of a request, under its content type.
pub(super) struct Upload {
    pub(super) document: Data,
    _room: Option<OwnedSemaphorePermit>,
}

/// The body of a response that a client has yet to read.
struct Unread {
    bytes: Bytes,
    _room: OwnedSemaphorePermit,
}

impl Room {
    /// As a page of JSON, the largest record can take this much.
    const FOR_RESPONSES: usize = 4 * MAX_MESSAGE;

    pub(in crate::http) fn new() -> Self {
        Self {
            requests: Arc::new(Semaphore::new(2 * MAX_MESSAGE)),
            responses: Arc::new(Semaphore::new(Self::FOR_RESPONSES)),
        }
    }
}

impl FromRequest<Member> for Upload {
    type Rejection = ApiError;

    async fn from_request(request: Request, member: &Member) -> Result<Self, ApiError> {
        let too_large =
            || ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, format!("a body may have {} MiB", MAX_MESSAGE >> 20));
        let (head, body) = request.into_parts();
        if text(&head.headers, "content-encoding").is_some_and(|it| it != "identity") {
            return Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body without a Content-Encoding"));
        }
        let most = body.size_hint().exact().unwrap_or(MAX_MESSAGE as u64);
        if most > MAX_MESSAGE as u64 {
            return Err(too_large());
        }
        let mut pieces = body.into_data_stream();
        let mut content = Vec::new();
        let mut room = None;
        loop {
            let piece = timeout(READ_TIMEOUT, pieces.try_next()).await;
            let piece = piece.map_err(|_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "the body stopped coming"))?;
            let Some(piece) = piece.map_err(|error| ApiError::new(StatusCode::BAD_REQUEST, error.to_string()))? else {
                break;
            };
            content.extend_from_slice(&piece);
            if content.len() > MAX_MESSAGE {
                return Err(too_large());
            } else if content.len() > SMALL && room.is_none() {
                let taken = timeout(WAIT_FOR_ROOM, member.room.requests.clone().acquire_many_owned(most as u32)).await;
                room = Some(taken.ok().and_then(Result::ok).ok_or_else(no_room)?);
            }
        }
        let document = match text(&head.headers, "content-type").filter(|given| !given.starts_with(FORM)) {
            Some(given) => Data::document_of_type(&content, given)?,
            None => Data::document(&content),
        };
        Ok(Self { document, _room: room })
    }
}

pub(super) fn download(record: Data) -> Response {
    let document = Document::from_data(record);
    ([(CONTENT_TYPE, document.content_type())], document.content().into_owned()).into_response()
}

/// Makes a large response take room until its client has read it. Only reads give such, so it is safe to refuse one.
pub(super) async fn hold_room(State(room): State<Room>, response: Response) -> Result<Response, ApiError> {
    let Some(size) = response.body().size_hint().exact().filter(|&size| size > SMALL as u64) else {
        return Ok(response);
    };
    let taken =
        room.responses.try_acquire_many_owned(size.min(Room::FOR_RESPONSES as u64) as u32).map_err(|_| no_room())?;
    let (head, body) = response.into_parts();
    let bytes = to_bytes(body, usize::MAX).await.map_err(|_| no_room())?;
    Ok(Response::from_parts(head, Body::from(Bytes::from_owner(Unread { bytes, _room: taken }))))
}

impl AsRef<[u8]> for Unread {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

fn no_room() -> ApiError {
    ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "other large bodies are under way; try again")
}
