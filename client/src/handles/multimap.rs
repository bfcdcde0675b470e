//! The multimap's handle.

use std::{borrow::Borrow, marker::PhantomData};

use filbert_protocol::{Kind, MultiMapOp, Request, Result};
use serde::Serialize;

use super::{Events, FromReply, MapEvent, Named, decode_all, decode_entries, handle};
use crate::{Value, encoding::encode};

/// Keys that each have a set of values, spread over the cluster. Each key is linearizable.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// let tags = client.multimap::<String, String>("tags");
/// tags.put("doi:10.5063/F1", "soil").await?;
/// tags.put("doi:10.5063/F1", "arctic").await?;
/// assert_eq!(tags.get("doi:10.5063/F1").await?.len(), 2);
/// # Ok(()) }
/// ```
pub struct MultiMap<K, V> {
    named: Named,
    types: PhantomData<fn() -> (K, V)>,
}

handle!(MultiMap<K, V>);

impl<K: Value, V: Value> MultiMap<K, V> {
    /// Adds a value to a key, and returns whether it was new.
    pub async fn put<Q: Serialize + ?Sized, W: Serialize + ?Sized>(&self, key: &Q, value: &W) -> Result<bool>
    where
        K: Borrow<Q>,
        V: Borrow<W>,
    {
        self.call(MultiMapOp::Put { key: encode::<K>(key)?, value: encode::<V>(value)?, by: self.named.thread() }).await
    }

    /// The key's values, in no useful order.
    pub async fn get<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Vec<V>>
    where
        K: Borrow<Q>,
    {
        decode_all(self.call(MultiMapOp::Get { key: encode::<K>(key)? }).await?)
    }

    /// Whether the key has this value.
    pub async fn contains<Q: Serialize + ?Sized, W: Serialize + ?Sized>(&self, key: &Q, value: &W) -> Result<bool>
    where
        K: Borrow<Q>,
        V: Borrow<W>,
    {
        self.call(MultiMapOp::ContainsEntry { key: encode::<K>(key)?, value: encode::<V>(value)? }).await
    }

    /// Removes one of a key's values, and returns whether it was there.
    pub async fn remove<Q: Serialize + ?Sized, W: Serialize + ?Sized>(&self, key: &Q, value: &W) -> Result<bool>
    where
        K: Borrow<Q>,
        V: Borrow<W>,
    {
        let key = encode::<K>(key)?;
        let value = encode::<V>(value)?;
        self.call(MultiMapOp::Remove { key, value, by: self.named.thread() }).await
    }

    /// Removes all of a key's values, and returns them.
    pub async fn remove_key<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Vec<V>>
    where
        K: Borrow<Q>,
    {
        decode_all(self.call(MultiMapOp::RemoveKey { key: encode::<K>(key)?, by: self.named.thread() }).await?)
    }

    /// Every key with each of its values.
    pub async fn entries(&self) -> Result<Vec<(K, V)>> {
        decode_entries(self.call(MultiMapOp::Entries).await?)
    }

    /// How many values there are. Each partition is counted at its own moment.
    pub async fn size(&self) -> Result<u64> {
        self.call(MultiMapOp::Size).await
    }

    /// Removes every key that is not locked.
    pub async fn clear(&self) -> Result<()> {
        self.call(MultiMapOp::Clear).await
    }

    /// Every change from now on.
    pub async fn watch(&self) -> Result<Events<MapEvent<K, V>>> {
        Events::subscribe(&self.named, Kind::MultiMap, MapEvent::read).await
    }

    async fn call<R: FromReply>(&self, op: MultiMapOp) -> Result<R> {
        self.named.call(Request::MultiMap, op).await
    }
}
