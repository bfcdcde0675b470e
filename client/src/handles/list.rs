//! The list's handle. Its indexes are unsigned, where the protocol's are signed.

use std::{borrow::Borrow, marker::PhantomData, ops::Range};

use filbert_protocol::{Kind, ListOp, Request, Result};
use serde::Serialize;

use super::{Events, FromReply, ItemEvent, Named, decode_all, decode_present, handle};
use crate::{Value, encoding::encode};

/// Items in an order. It lives in one partition, and is linearizable as a whole.
///
/// An index that it does not have is an error of kind [`OutOfRange`](crate::ErrorKind::OutOfRange).
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// let steps = client.list::<String>("steps");
/// steps.push("roast").await?;
/// steps.insert(0, "shell").await?;
/// assert_eq!(steps.to_vec().await?, ["shell", "roast"]);
/// # Ok(()) }
/// ```
pub struct List<T> {
    named: Named,
    types: PhantomData<fn() -> T>,
}

handle!(List<T>);

impl<T: Value> List<T> {
    /// Appends an item.
    pub async fn push<Q: Serialize + ?Sized>(&self, item: &Q) -> Result<()>
    where
        T: Borrow<Q>,
    {
        self.call::<bool>(ListOp::Add { item: encode::<T>(item)? }).await.map(drop)
    }

    /// Puts an item before the one at `index`, or at the end.
    pub async fn insert<Q: Serialize + ?Sized>(&self, index: u32, item: &Q) -> Result<()>
    where
        T: Borrow<Q>,
    {
        self.call(ListOp::Insert { index: signed(index), item: encode::<T>(item)? }).await
    }

    /// The item at `index`.
    pub async fn get(&self, index: u32) -> Result<T> {
        decode_present(self.call(ListOp::Get { index: signed(index) }).await?)
    }

    /// Replaces the item at `index`, and returns it.
    pub async fn set<Q: Serialize + ?Sized>(&self, index: u32, item: &Q) -> Result<T>
    where
        T: Borrow<Q>,
    {
        decode_present(self.call(ListOp::Set { index: signed(index), item: encode::<T>(item)? }).await?)
    }

    /// Removes the item at `index`, and returns it.
    pub async fn remove(&self, index: u32) -> Result<T> {
        decode_present(self.call(ListOp::RemoveAt { index: signed(index) }).await?)
    }

    /// The index of the first such item.
    pub async fn position<Q: Serialize + ?Sized>(&self, item: &Q) -> Result<Option<u32>>
    where
        T: Borrow<Q>,
    {
        self.call::<i32>(ListOp::IndexOf { item: encode::<T>(item)? }).await.map(|index| index.try_into().ok())
    }

    /// The items at these indexes.
    pub async fn slice(&self, range: Range<u32>) -> Result<Vec<T>> {
        decode_all(self.call(ListOp::Slice { from: signed(range.start), to: signed(range.end) }).await?)
    }

    /// Every item, as of one moment.
    pub async fn to_vec(&self) -> Result<Vec<T>> {
        decode_all(self.call(ListOp::Items).await?)
    }

    /// How many items there are.
    pub async fn size(&self) -> Result<u64> {
        self.call(ListOp::Size).await
    }

    /// Removes every item.
    pub async fn clear(&self) -> Result<()> {
        self.call(ListOp::Clear).await
    }

    /// Every change from now on.
    pub async fn watch(&self) -> Result<Events<ItemEvent<T>>> {
        Events::subscribe(&self.named, Kind::List, ItemEvent::read).await
    }

    async fn call<R: FromReply>(&self, op: ListOp) -> Result<R> {
        self.named.call(Request::List, op).await
    }
}

fn signed(index: u32) -> i32 {
    index.try_into().unwrap_or(i32::MAX)
}
