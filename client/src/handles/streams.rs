//! The two streams that handles return: [`Events`] for changes, and [`Iter`] for contents.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use filbert_protocol::{Change, Cursor, Error, ErrorKind, Kind, PartitionId, Result, Structure, Subscription};
use futures_util::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use super::Named;
use crate::internal::Feed;

/// The changes to a structure, in order for each key. Dropping it ends the subscription.
///
/// An error does not end the stream. One of kind [`Gap`](ErrorKind::Gap) says that events may have
/// been missed, because a member failed or this stream was read too slowly: read the structure
/// afresh if you mirror it.
pub struct Events<T> {
    feed: Arc<Feed>,
    read: fn(Change) -> Result<T>,
    /// Keeps the client connected for as long as the stream is read.
    named: Named,
}

impl<T> Events<T> {
    pub(super) async fn subscribe(named: &Named, kind: Kind, read: fn(Change) -> Result<T>) -> Result<Self> {
        Self::subscribe_to(named, Subscription::to(Structure::new(kind, &named.name)), read).await
    }

    pub(super) async fn subscribe_to(
        named: &Named,
        wanted: Subscription,
        read: fn(Change) -> Result<T>,
    ) -> Result<Self> {
        let events = Self { feed: Arc::default(), read, named: named.clone() };
        named.backend.subscribe(wanted, events.feed.clone()).await?;
        Ok(events)
    }

    /// The next event. `None` comes only after an embedded peer has shut down.
    pub async fn next(&mut self) -> Option<Result<T>> {
        StreamExt::next(self).await
    }
}

impl<T> Stream for Events<T> {
    type Item = Result<T>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        self.feed.poll_next(context).map(|item| item.map(|change| change.and_then(self.read)))
    }
}

impl<T> Drop for Events<T> {
    fn drop(&mut self) {
        self.feed.end();
    }
}

impl<T> fmt::Debug for Events<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Events").field(&self.named).finish()
    }
}

pub(super) fn foreign_event() -> Error {
    Error::new(ErrorKind::Encoding, "the event belongs to another kind of structure")
}

/// The contents of a structure, fetched a page at a time.
///
/// Whatever is there throughout comes exactly once, even if its partition moves. What is added or
/// removed meanwhile may come or not.
#[must_use = "a stream does nothing until it is read"]
pub struct Iter<T>(BoxStream<'static, Result<T>>);

impl<T: Send + 'static> Iter<T> {
    /// Calls `page` from `start` on, for as long as it names a next place.
    pub(super) fn paged<P, Raw, F>(start: P, page: impl Fn(P) -> F + Send + 'static, read: fn(Raw) -> Result<T>) -> Self
    where
        P: Send + 'static,
        Raw: Send + 'static,
        F: Future<Output = Result<(Option<P>, Vec<Raw>)>> + Send + 'static,
    {
        let pages = stream::try_unfold(Some(start), move |place| {
            let fetch = place.map(&page);
            async move {
                let Some(fetch) = fetch else { return Ok(None) };
                let (next, items) = fetch.await?;
                Ok(Some((stream::iter(items).map(read), next)))
            }
        });
        Self(pages.try_flatten().boxed())
    }

    /// Pages through each partition in turn.
    pub(super) fn by_partition<Raw, F>(
        page: impl Fn(PartitionId, Cursor) -> F + Clone + Send + 'static,
        read: fn(Raw) -> Result<T>,
    ) -> Self
    where
        Raw: Send + 'static,
        F: Future<Output = Result<(Option<Cursor>, Vec<Raw>)>> + Send + 'static,
    {
        let partitions = stream::iter(PartitionId::all()).flat_map(move |partition| {
            let page = page.clone();
            Self::paged(Cursor::START, move |cursor| page(partition, cursor), read)
        });
        Self(partitions.boxed())
    }
}

impl<T> Iter<T> {
    /// The next item, or `None` at the end.
    pub async fn next(&mut self) -> Option<Result<T>> {
        self.0.next().await
    }
}

impl<T> Stream for Iter<T> {
    type Item = Result<T>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<T>>> {
        self.0.poll_next_unpin(context)
    }
}

impl<T> fmt::Debug for Iter<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Iter").finish_non_exhaustive()
    }
}
