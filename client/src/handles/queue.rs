//! The queue's handle. A call that blocks waits on the queue's primary, and does not poll.

use std::{borrow::Borrow, marker::PhantomData, time::Duration};

use filbert_protocol::{FOREVER, Kind, QueueOp, Request, Result};
use serde::Serialize;

use super::{Events, FromReply, ItemEvent, Named, decode_all, decode_optional, handle};
use crate::{Value, encoding::encode};

/// Items that leave in the order in which they came, each to one taker. It lives in one partition.
///
/// An item is gone once it is taken. If the reply is lost, or the future is dropped just as an item
/// comes, so is the item.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// let jobs = client.queue::<String>("jobs");
/// jobs.put("shell the nuts").await?;
/// println!("working on: {}", jobs.take().await?);
/// # Ok(()) }
/// ```
pub struct Queue<T> {
    named: Named,
    types: PhantomData<fn() -> T>,
}

handle!(Queue<T>);

impl<T: Value> Queue<T> {
    /// Appends an item, waiting for room for as long as it takes.
    pub async fn put<Q: Serialize + ?Sized>(&self, item: &Q) -> Result<()>
    where
        T: Borrow<Q>,
    {
        while !self.offer(item, FOREVER).await? {}
        Ok(())
    }

    /// Appends an item, waiting up to `wait` for room, and returns whether it did.
    pub async fn offer<Q: Serialize + ?Sized>(&self, item: &Q, wait: Duration) -> Result<bool>
    where
        T: Borrow<Q>,
    {
        self.call(QueueOp::Offer { item: encode::<T>(item)?, wait }).await
    }

    /// Takes the first item, waiting in line for as long as it takes. Dropping the future gives up.
    pub async fn take(&self) -> Result<T> {
        loop {
            if let Some(item) = self.poll(FOREVER).await? {
                return Ok(item);
            }
        }
    }

    /// Takes the first item, waiting in line for up to `wait`.
    pub async fn poll(&self, wait: Duration) -> Result<Option<T>> {
        decode_optional(self.call(QueueOp::Poll { wait }).await?)
    }

    /// Takes up to `limit` items, without waiting.
    pub async fn drain(&self, limit: u32) -> Result<Vec<T>> {
        decode_all(self.call(QueueOp::Drain { limit: limit.try_into().unwrap_or(i32::MAX) }).await?)
    }

    /// The first item, which stays.
    pub async fn peek(&self) -> Result<Option<T>> {
        decode_optional(self.call(QueueOp::Peek).await?)
    }

    /// How many items there are.
    pub async fn size(&self) -> Result<u64> {
        self.call(QueueOp::Size).await
    }

    /// Bounds the queue for all its users. Items that are there stay.
    pub async fn set_capacity(&self, capacity: u32) -> Result<()> {
        self.call(QueueOp::SetCapacity { capacity }).await
    }

    /// Removes every item.
    pub async fn clear(&self) -> Result<()> {
        self.call(QueueOp::Clear).await
    }

    /// Every change from now on.
    pub async fn watch(&self) -> Result<Events<ItemEvent<T>>> {
        Events::subscribe(&self.named, Kind::Queue, ItemEvent::read).await
    }

    async fn call<R: FromReply>(&self, op: QueueOp) -> Result<R> {
        self.named.call(Request::Queue, op).await
    }
}
