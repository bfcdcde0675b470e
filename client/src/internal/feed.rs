//! The queue between a backend, which pushes a subscription's events, and the stream that reads them.
//!
//! A slow reader must hold up neither the connection nor the partition, so the queue is bounded and never blocks.
//! The feed of a near cache queues nothing, and passes each event on as an invalidation.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll},
};

use filbert_protocol::{Change, Data, Error, ErrorKind, Result};
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::NearCache;

/// What one stream may have waiting before it starts to miss events.
const MAX_BYTES: usize = 64 << 20;

/// The events waiting for one stream. What does not fit is dropped, and a gap stands in its place.
#[derive(Debug, Default)]
pub struct Feed {
    queue: Mutex<Queue>,
    reader: AtomicWaker,
    ended: CancellationToken,
    near_cache: Option<Arc<NearCache>>,
}

#[derive(Debug, Default)]
struct Queue {
    /// `None` is a gap.
    items: VecDeque<Option<Change>>,
    bytes: usize,
    /// How many events have ever been pushed.
    pushed: u64,
}

fn weight(change: &Change) -> usize {
    size_of::<Change>() + change.size()
}

impl Feed {
    pub(crate) fn of(near_cache: Arc<NearCache>) -> Self {
        Self { near_cache: Some(near_cache), ..Self::default() }
    }

    /// Adds an event.
    pub fn push(&self, change: Change) {
        if self.near_cache.is_some() {
            return self.invalidate(change.key().as_ref());
        }
        let mut queue = self.queue.lock();
        if queue.bytes >= MAX_BYTES {
            drop(queue);
            return self.gap();
        }
        queue.bytes += weight(&change);
        queue.pushed += 1;
        queue.items.push_back(Some(change));
        drop(queue);
        self.reader.wake();
    }

    /// Says that events were missed.
    pub fn gap(&self) {
        if self.near_cache.is_some() {
            return self.invalidate(None);
        }
        let mut queue = self.queue.lock();
        if queue.items.back() != Some(&None) {
            queue.items.push_back(None);
        }
        drop(queue);
        self.reader.wake();
    }

    pub(crate) fn invalidate(&self, key: Option<&Data>) {
        self.near_cache.iter().for_each(|cache| cache.invalidate(key));
    }

    /// Says whether some member is sending the events.
    pub(crate) fn set_flowing(&self, is_flowing: bool) {
        self.near_cache.iter().for_each(|cache| cache.set_watched(is_flowing));
    }

    pub(crate) fn pushed(&self) -> u64 {
        self.queue.lock().pushed
    }

    pub(crate) fn clear(&self) {
        *self.queue.lock() = Queue::default();
    }

    /// Ends the feed, from either side.
    pub fn end(&self) {
        self.set_flowing(false);
        self.ended.cancel();
        self.reader.wake();
    }

    /// Waits until either side ends the feed.
    pub async fn ended(&self) {
        self.ended.cancelled().await;
    }

    pub(crate) fn poll_next(&self, context: &Context<'_>) -> Poll<Option<Result<Change>>> {
        self.reader.register(context.waker());
        let mut queue = self.queue.lock();
        match queue.items.pop_front() {
            Some(Some(change)) => {
                queue.bytes -= weight(&change);
                Poll::Ready(Some(Ok(change)))
            }
            Some(None) => Poll::Ready(Some(Err(Error::new(ErrorKind::Gap, "some events may have been missed")))),
            None if self.ended.is_cancelled() => Poll::Ready(None),
            None => Poll::Pending,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use filbert_protocol::Plain;

    use super::*;

    #[test]
    fn a_reader_that_falls_behind_gets_one_gap_and_then_goes_on() {
        let feed = Feed::default();
        let item = Data::from(Plain::Bytes(&vec![0; MAX_BYTES / 2]));
        let push = || feed.push(Change::ItemAdded { item: item.clone() });
        let next = || feed.poll_next(&Context::from_waker(Waker::noop())).map(|item| item.unwrap().is_ok());
        (0..5).for_each(|_| push());
        assert_eq!([next(), next(), next()], [true, true, false].map(Poll::Ready));
        assert_eq!(next(), Poll::Pending);
        push();
        assert_eq!(next(), Poll::Ready(true));
    }
}
