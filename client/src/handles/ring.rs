//! The ringbuffer's handle, and the stream that follows a ringbuffer, which the reliable topic uses too.

use std::{borrow::Borrow, marker::PhantomData};

use filbert_protocol::{Data, Error, ErrorKind, Request, Result, RingOp};
use serde::Serialize;

use super::{FromReply, Iter, Named, PAGE, decode_present, handle};
use crate::{
    Value,
    encoding::{decode, encode},
};

/// The latest items, numbered from zero, which any number of readers follow at their own pace. It lives
/// in one partition, and keeps 10,000 unless it is told otherwise.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// let readings = client.ringbuffer::<f64>("readings");
/// let sequence = readings.add(&21.5).await?;
/// assert_eq!(readings.follow(sequence).next().await.transpose()?, Some(21.5));
/// # Ok(()) }
/// ```
pub struct Ringbuffer<T> {
    named: Named,
    types: PhantomData<fn() -> T>,
}

handle!(Ringbuffer<T>);

impl<T: Value> Ringbuffer<T> {
    /// Appends an item, and returns its sequence.
    pub async fn add<Q: Serialize + ?Sized>(&self, item: &Q) -> Result<i64>
    where
        T: Borrow<Q>,
    {
        self.call(RingOp::Add { item: encode::<T>(item)?, overflow: 0 }).await
    }

    /// The item with this sequence. If that is the next to come, this waits for it.
    ///
    /// # Errors
    /// [`Overwritten`](ErrorKind::Overwritten) if it is older than the [`head`](Self::head).
    pub async fn read(&self, sequence: i64) -> Result<T> {
        decode_present(self.call(RingOp::Read { sequence }).await?)
    }

    /// The items from `sequence` on, without end. An error of kind [`Gap`](ErrorKind::Gap) stands for
    /// any that were overwritten first, and no error ends the stream.
    pub fn follow(&self, sequence: i64) -> Iter<T> {
        follow(&self.named, sequence, decode)
    }

    /// The oldest item's sequence.
    pub async fn head(&self) -> Result<i64> {
        self.call(RingOp::Head).await
    }

    /// The newest item's sequence, which is -1 at first.
    pub async fn tail(&self) -> Result<i64> {
        self.call(RingOp::Tail).await
    }

    /// Sets how many items it keeps.
    pub async fn set_capacity(&self, capacity: u32) -> Result<()> {
        self.call(RingOp::SetCapacity { capacity }).await
    }

    async fn call<R: FromReply>(&self, op: RingOp) -> Result<R> {
        self.named.call(Request::Ring, op).await
    }
}

pub(super) fn follow<T: Value>(ring: &Named, from: i64, read: fn(&Data) -> Result<T>) -> Iter<T> {
    let ring = ring.clone();
    let page = move |from: i64| {
        let ring = ring.clone();
        async move {
            let op = RingOp::ReadMany { from, least: 1, most: PAGE, filter: None };
            let (items, next): (Vec<Data>, i64) = match ring.call(Request::Ring, op).await {
                Ok(page) => page,
                Err(error) if error.kind() == ErrorKind::Closed => return Ok((None, Vec::new())),
                Err(error) => return Ok((Some(from), vec![Err(error)])),
            };
            let skipped = next - items.len() as i64 != from;
            let gap = skipped.then(|| Err(Error::new(ErrorKind::Gap, "some items are no longer there")));
            Ok((Some(next), gap.into_iter().chain(items.iter().map(read)).collect()))
        }
    };
    Iter::paged(from, page, |item| item)
}
