//! The reliable topic's handle: a ringbuffer whose items are wrapped as Hazelcast's clients wrap them.

use std::{borrow::Borrow, marker::PhantomData, time::SystemTime};

use filbert_protocol::{Data, Error, ErrorKind, Request, Result, RingOp};
use serde::Serialize;

use super::{Iter, Named, handle, ring};
use crate::{
    Value,
    encoding::{decode, encode},
};

/// Hazelcast's wrapper of a message begins with no hash, type -2, and the marker, factory and class of an
/// identified object. Then come the time, the publisher's address, and the message with its length.
const WRAPPER: [u8; 17] = [0, 0, 0, 0, 0xFF, 0xFF, 0xFF, 0xFE, 1, 0xFF, 0xFF, 0xFF, 0xF7, 0, 0, 0, 2];
const NO_ADDRESS: [u8; 4] = [0; 4];

/// A topic whose last 10,000 messages are kept, so that a subscriber misses none in a failover.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// let orders = client.reliable_topic::<u32>("orders");
/// let mut placed = orders.subscribe().await?;
/// orders.publish(&1041).await?;
/// assert_eq!(placed.next().await.transpose()?, Some(1041));
/// # Ok(()) }
/// ```
pub struct ReliableTopic<T> {
    /// Names the topic's ringbuffer.
    named: Named,
    types: PhantomData<fn() -> T>,
}

handle!(ReliableTopic<T>);

impl<T: Value> ReliableTopic<T> {
    /// Publishes a message.
    pub async fn publish<Q: Serialize + ?Sized>(&self, message: &Q) -> Result<()>
    where
        T: Borrow<Q>,
    {
        let message = encode::<T>(message)?;
        let time = (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as i64).to_be_bytes();
        let length = (message.size() as u32).to_be_bytes();
        let item = Data::from_bytes(&[&WRAPPER[..], &time, &NO_ADDRESS, &length, message.as_bytes()].concat());
        self.named.call::<_, i64>(Request::Ring, RingOp::Add { item, overflow: 0 }).await.map(drop)
    }

    /// Every message from now on. An error of kind [`Gap`](ErrorKind::Gap) says that the subscriber fell
    /// further behind than the topic keeps, and no error ends the stream.
    pub async fn subscribe(&self) -> Result<Iter<T>> {
        let tail: i64 = self.named.call(Request::Ring, RingOp::Tail).await?;
        Ok(ring::follow(&self.named, tail + 1, |item| decode(&unwrap(item).ok_or_else(foreign)?)))
    }
}

fn unwrap(item: &Data) -> Option<Data> {
    let (_time, rest) = item.as_bytes().strip_prefix(&WRAPPER)?.split_first_chunk::<8>()?;
    let (length, message) = rest.strip_prefix(&NO_ADDRESS)?.split_first_chunk()?;
    (u32::from_be_bytes(*length) as usize == message.len()).then(|| Data::from_bytes(message))
}

fn foreign() -> Error {
    Error::new(ErrorKind::Encoding, "the item is not a reliable topic's message")
}
