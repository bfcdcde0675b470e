//! The set's handle. A large batch goes out in several requests.

use std::{borrow::Borrow, marker::PhantomData};

use filbert_protocol::{Data, Kind, Request, Result, SetOp};
use serde::Serialize;

use super::{Events, FromReply, ItemEvent, Iter, Named, PAGE, handle, in_batches};
use crate::{
    Value,
    encoding::{decode, encode},
};

/// Distinct items spread over the cluster. Each item is linearizable; batches are atomic per item.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// let seen = client.set::<String>("seen");
/// if seen.add("doi:10.5063/F1").await? {
///     println!("first sighting");
/// }
/// # Ok(()) }
/// ```
pub struct Set<T> {
    named: Named,
    types: PhantomData<fn() -> T>,
}

handle!(Set<T>);

impl<T: Value> Set<T> {
    /// Adds an item, and returns whether it was new.
    pub async fn add<Q: Serialize + ?Sized>(&self, item: &Q) -> Result<bool>
    where
        T: Borrow<Q>,
    {
        self.call(SetOp::Add { item: encode::<T>(item)? }).await
    }

    /// Removes an item, and returns whether it was there.
    pub async fn remove<Q: Serialize + ?Sized>(&self, item: &Q) -> Result<bool>
    where
        T: Borrow<Q>,
    {
        self.call(SetOp::Remove { item: encode::<T>(item)? }).await
    }

    /// Whether the item is there.
    pub async fn contains<Q: Serialize + ?Sized>(&self, item: &Q) -> Result<bool>
    where
        T: Borrow<Q>,
    {
        self.call(SetOp::Contains { item: encode::<T>(item)? }).await
    }

    /// Adds the items, and returns whether any was new.
    pub async fn add_all(&self, items: impl IntoIterator<Item = impl Borrow<T>>) -> Result<bool> {
        self.change_all(items, |items| SetOp::AddAll { items }).await
    }

    /// Removes the items, and returns whether any was there.
    pub async fn remove_all(&self, items: impl IntoIterator<Item = impl Borrow<T>>) -> Result<bool> {
        self.change_all(items, |items| SetOp::RemoveAll { items }).await
    }

    /// How many items there are. Each partition is counted at its own moment.
    pub async fn size(&self) -> Result<u64> {
        self.call(SetOp::Size).await
    }

    /// Removes every item.
    pub async fn clear(&self) -> Result<()> {
        self.call(SetOp::Clear).await
    }

    /// Every item, in no useful order.
    pub fn iter(&self) -> Iter<T> {
        let set = self.clone();
        let page = move |partition, cursor| {
            let set = set.clone();
            async move { set.call(SetOp::Scan { partition, cursor, limit: PAGE }).await }
        };
        Iter::by_partition(page, |item: Data| decode(&item))
    }

    /// Every change from now on.
    pub async fn watch(&self) -> Result<Events<ItemEvent<T>>> {
        Events::subscribe(&self.named, Kind::Set, ItemEvent::read).await
    }

    async fn change_all(
        &self,
        items: impl IntoIterator<Item = impl Borrow<T>>,
        op: fn(Vec<Data>) -> SetOp,
    ) -> Result<bool> {
        let items = items.into_iter().map(|item| encode::<T>(item.borrow())).collect::<Result<_>>()?;
        Ok(in_batches(items, Data::size, |items| self.call(op(items))).await?.contains(&true))
    }

    async fn call<R: FromReply>(&self, op: SetOp) -> Result<R> {
        self.named.call(Request::Set, op).await
    }
}
