//! The handles of structures within a transaction.

use std::{borrow::Borrow, marker::PhantomData, time::Duration};

use filbert_protocol::{ErrorKind, Result, TransactedOp};
use serde::Serialize;

use super::Named;
use crate::{
    Value,
    encoding::encode,
    handles::{decode_all, decode_optional, handle},
};

/// A map within a transaction.
pub struct TransactedMap<K, V> {
    named: Named,
    types: PhantomData<fn() -> (K, V)>,
}

handle!(TransactedMap<K, V>);

impl<K: Value, V: Value> TransactedMap<K, V> {
    /// The value of a key. If another caller changes it before the commit, the transaction is run again.
    pub async fn get<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        if self.named.run.claims_reads {
            match self.get_for_update(key).await {
                // A user who may only read cannot hold up writers.
                Err(error) if error.kind() == ErrorKind::Forbidden => {}
                value => return value,
            }
        }
        decode_optional(self.named.call(TransactedOp::Get { key: encode::<K>(key)? }).await?)
    }

    /// The value of a key. Other writers of the key wait until the transaction ends.
    pub async fn get_for_update<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        decode_optional(self.named.call(TransactedOp::GetForUpdate { key: encode::<K>(key)? }).await?)
    }

    /// Sets a key's value.
    pub async fn set<Q: Serialize + ?Sized, R: Serialize + ?Sized>(&self, key: &Q, value: &R) -> Result<()>
    where
        K: Borrow<Q>,
        V: Borrow<R>,
    {
        self.named.call(TransactedOp::Set { key: encode::<K>(key)?, value: encode::<V>(value)? }).await
    }

    /// Sets a key's value, and returns the old one. The entry expires after `ttl`, or else as the map's settings say.
    pub async fn put<Q: Serialize + ?Sized, R: Serialize + ?Sized>(
        &self,
        key: &Q,
        value: &R,
        ttl: Option<Duration>,
    ) -> Result<Option<V>>
    where
        K: Borrow<Q>,
        V: Borrow<R>,
    {
        decode_optional(
            self.named.call(TransactedOp::Put { key: encode::<K>(key)?, value: encode::<V>(value)?, ttl }).await?,
        )
    }

    /// Removes a key, and returns its value.
    pub async fn remove<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        decode_optional(self.named.call(TransactedOp::Remove { key: encode::<K>(key)? }).await?)
    }

    /// Counts the committed entries, with this transaction's changes. The commit does not check the count.
    pub async fn size(&self) -> Result<u64> {
        self.named.call(TransactedOp::MapSize).await
    }
}

/// A multimap within a transaction.
pub struct TransactedMultiMap<K, V> {
    named: Named,
    types: PhantomData<fn() -> (K, V)>,
}

handle!(TransactedMultiMap<K, V>);

impl<K: Value, V: Value> TransactedMultiMap<K, V> {
    /// The values of a key.
    pub async fn get<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Vec<V>>
    where
        K: Borrow<Q>,
    {
        decode_all(self.named.call(TransactedOp::GetValues { key: encode::<K>(key)? }).await?)
    }

    /// Adds a value to a key, and returns whether it is new.
    pub async fn put<Q: Serialize + ?Sized, R: Serialize + ?Sized>(&self, key: &Q, value: &R) -> Result<bool>
    where
        K: Borrow<Q>,
        V: Borrow<R>,
    {
        self.named.call(TransactedOp::PutValue { key: encode::<K>(key)?, value: encode::<V>(value)? }).await
    }

    /// Removes one value of a key, and returns whether it was there.
    pub async fn remove<Q: Serialize + ?Sized, R: Serialize + ?Sized>(&self, key: &Q, value: &R) -> Result<bool>
    where
        K: Borrow<Q>,
        V: Borrow<R>,
    {
        self.named.call(TransactedOp::RemoveValue { key: encode::<K>(key)?, value: encode::<V>(value)? }).await
    }

    /// Removes all the values of a key, and returns them.
    pub async fn remove_key<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Vec<V>>
    where
        K: Borrow<Q>,
    {
        decode_all(self.named.call(TransactedOp::RemoveValues { key: encode::<K>(key)? }).await?)
    }

    /// Counts the committed pairs, with this transaction's changes. The commit does not check the count.
    pub async fn size(&self) -> Result<u64> {
        self.named.call(TransactedOp::MultiMapSize).await
    }
}

/// A set within a transaction.
pub struct TransactedSet<T> {
    named: Named,
    types: PhantomData<fn() -> T>,
}

handle!(TransactedSet<T>);

impl<T: Value> TransactedSet<T> {
    /// Whether the set has an item.
    pub async fn contains<Q: Serialize + ?Sized>(&self, item: &Q) -> Result<bool>
    where
        T: Borrow<Q>,
    {
        self.named.call(TransactedOp::IsInSet { item: encode::<T>(item)? }).await
    }

    /// Adds an item, and returns whether it is new.
    pub async fn add<Q: Serialize + ?Sized>(&self, item: &Q) -> Result<bool>
    where
        T: Borrow<Q>,
    {
        self.named.call(TransactedOp::AddToSet { item: encode::<T>(item)? }).await
    }

    /// Removes an item, and returns whether it was there.
    pub async fn remove<Q: Serialize + ?Sized>(&self, item: &Q) -> Result<bool>
    where
        T: Borrow<Q>,
    {
        self.named.call(TransactedOp::RemoveFromSet { item: encode::<T>(item)? }).await
    }

    /// Counts the committed items, with this transaction's changes. The commit does not check the count.
    pub async fn size(&self) -> Result<u64> {
        self.named.call(TransactedOp::SetSize).await
    }
}

/// A list within a transaction.
pub struct TransactedList<T> {
    named: Named,
    types: PhantomData<fn() -> T>,
}

handle!(TransactedList<T>);

impl<T: Value> TransactedList<T> {
    /// Appends an item. It gets its place at the commit.
    pub async fn push<Q: Serialize + ?Sized>(&self, item: &Q) -> Result<()>
    where
        T: Borrow<Q>,
    {
        self.named.call::<bool>(TransactedOp::AddToList { item: encode::<T>(item)? }).await.map(drop)
    }

    /// Removes one such item, and returns whether there was one.
    pub async fn remove<Q: Serialize + ?Sized>(&self, item: &Q) -> Result<bool>
    where
        T: Borrow<Q>,
    {
        self.named.call(TransactedOp::RemoveFromList { item: encode::<T>(item)? }).await
    }

    /// Counts the committed items, with this transaction's changes. The commit does not check the count.
    pub async fn size(&self) -> Result<u64> {
        self.named.call(TransactedOp::ListSize).await
    }
}

/// A queue within a transaction.
pub struct TransactedQueue<T> {
    named: Named,
    types: PhantomData<fn() -> T>,
}

handle!(TransactedQueue<T>);

impl<T: Value> TransactedQueue<T> {
    /// Appends an item, waiting up to `wait` for room, and returns whether it did. It gets its place at the commit.
    pub async fn offer<Q: Serialize + ?Sized>(&self, item: &Q, wait: Duration) -> Result<bool>
    where
        T: Borrow<Q>,
    {
        self.named.call(TransactedOp::Offer { item: encode::<T>(item)?, wait }).await
    }

    /// Takes the first item that no other transaction has taken, waiting up to `wait` for one. Without a commit, the
    /// item keeps its place.
    pub async fn poll(&self, wait: Duration) -> Result<Option<T>> {
        decode_optional(self.named.call(TransactedOp::Poll { wait }).await?)
    }

    /// Counts the committed items, with this transaction's changes. The commit does not check the count.
    pub async fn size(&self) -> Result<u64> {
        self.named.call(TransactedOp::QueueSize).await
    }
}
