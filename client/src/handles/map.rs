use std::{borrow::Borrow, collections::BTreeMap, fmt, marker::PhantomData, time::Duration};

use filbert_protocol::{Change, Data, MapOp, Reply, Request, Result, SourceKind, Ttl};
use futures_util::future::BoxFuture;
use serde::Serialize;

use super::{Call, Events, FromReply, Iter, Named, PAGE, decode_optional, handle, in_batches, streams::foreign_event};
use crate::{
    Value,
    encoding::{decode, encode},
};

/// Keys and values spread over the cluster. Each key is linearizable; batches are atomic per key.
///
/// ```no_run
/// # use std::time::Duration;
/// # async fn example(client: filbert_client::Client) -> filbert_client::Result<()> {
/// let logins = client.map::<String, String>("logins");
/// logins.set("c0ffee", "ada").ttl(Duration::from_secs(1800)).await?;
/// assert!(logins.compare_and_set("c0ffee", "ada", "grace").await?);
/// # Ok(()) }
/// ```
pub struct Map<K, V> {
    named: Named,
    types: PhantomData<fn() -> (K, V)>,
}

handle!(Map<K, V>);

/// A change to a [`Map`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's line explains its fields")]
pub enum MapEvent<K, V> {
    /// A key got its first value.
    Added { key: K, value: V },
    /// A key's `old` value was replaced.
    Updated { key: K, old: V, value: V },
    /// An entry was removed.
    Removed { key: K, old: V },
    /// An entry's time ran out.
    Expired { key: K, old: V },
    /// This many entries went in a `clear`. One comes from each partition that had any.
    Cleared { count: u32 },
}

impl<K: Value, V: Value> Map<K, V> {
    /// The key's value.
    pub async fn get<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        let value = self.call(MapOp::Get { key: encode::<K>(key)? });
        decode_optional(value.await?)
    }

    /// Whether the key has a value.
    pub async fn contains_key<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        self.call(MapOp::ContainsKey { key: encode::<K>(key)? }).await
    }

    /// Stores a value.
    pub fn set<Q: Serialize + ?Sized, W: Serialize + ?Sized>(&self, key: &Q, value: &W) -> Write<()>
    where
        K: Borrow<Q>,
        V: Borrow<W>,
    {
        self.write(key, value, |key, value, ttl| MapOp::Set { key, value, ttl }, <()>::from_reply)
    }

    /// Stores a value, and returns the previous one.
    pub fn put<Q: Serialize + ?Sized, W: Serialize + ?Sized>(&self, key: &Q, value: &W) -> Write<Option<V>>
    where
        K: Borrow<Q>,
        V: Borrow<W>,
    {
        self.write(key, value, |key, value, ttl| MapOp::Put { key, value, ttl }, previous)
    }

    /// Stores a value unless the key has one, which it then returns.
    pub fn put_if_absent<Q: Serialize + ?Sized, W: Serialize + ?Sized>(&self, key: &Q, value: &W) -> Write<Option<V>>
    where
        K: Borrow<Q>,
        V: Borrow<W>,
    {
        self.write(key, value, |key, value, ttl| MapOp::PutIfAbsent { key, value, ttl }, previous)
    }

    /// Stores a value only over the `expected` one, and returns whether it did.
    ///
    /// Values are compared by their bytes, so avoid types such as `HashMap` whose order varies.
    pub async fn compare_and_set<Q, W>(&self, key: &Q, expected: &W, value: &W) -> Result<bool>
    where
        Q: Serialize + ?Sized,
        W: Serialize + ?Sized,
        K: Borrow<Q>,
        V: Borrow<W>,
    {
        let (key, expected, value) = (encode::<K>(key)?, encode::<V>(expected)?, encode::<V>(value)?);
        self.call(MapOp::CompareAndSet { key, expected, value }).await
    }

    /// Removes an entry, and returns its value.
    pub async fn remove<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        decode_optional(self.call(MapOp::Remove { key: encode::<K>(key)? }).await?)
    }

    /// The value of each key, in the order given.
    pub async fn get_all(&self, keys: impl IntoIterator<Item = impl Borrow<K>>) -> Result<Vec<Option<V>>> {
        let keys: Vec<Data> = keys.into_iter().map(|key| encode::<K>(key.borrow())).collect::<Result<_>>()?;
        let mut found = BTreeMap::new();
        for keys in keys.chunks(PAGE as usize) {
            found.extend(self.call::<Vec<(Data, Data)>>(MapOp::GetAll { keys: keys.to_vec() }).await?);
        }
        keys.iter().map(|key| found.get(key).map(decode).transpose()).collect()
    }

    /// Stores the entries. If the outcome is unknown, any of them may have been stored.
    pub async fn put_all(&self, entries: impl IntoIterator<Item = (K, V)>) -> Result<()> {
        let entry = |(key, value)| Ok((encode::<K>(&key)?, encode::<V>(&value)?));
        let entries: Vec<(Data, Data)> = entries.into_iter().map(entry).collect::<Result<_>>()?;
        let send = |entries| self.call::<()>(MapOp::PutAll { entries });
        in_batches(entries, |(key, value)| key.size() + value.size(), send).await.map(drop)
    }

    /// How many entries there are. Each partition is counted at its own moment.
    pub async fn size(&self) -> Result<u64> {
        self.call(MapOp::Size).await
    }

    /// Removes every entry.
    pub async fn clear(&self) -> Result<()> {
        self.call(MapOp::Clear).await
    }

    /// Every entry, in no useful order.
    pub fn iter(&self) -> Iter<(K, V)> {
        let map = self.clone();
        let page = move |partition, cursor| {
            let map = map.clone();
            async move { map.call(MapOp::Scan { partition, cursor, limit: PAGE }).await }
        };
        Iter::by_partition(page, |(key, value): (Data, Data)| Ok((decode(&key)?, decode(&value)?)))
    }

    /// Every change from now on.
    pub async fn watch(&self) -> Result<Events<MapEvent<K, V>>> {
        Events::subscribe(&self.named, SourceKind::Map, |change| {
            Ok(match change {
                Change::Added { key, value } => MapEvent::Added { key: decode(&key)?, value: decode(&value)? },
                Change::Updated { key, old, value } => {
                    MapEvent::Updated { key: decode(&key)?, old: decode(&old)?, value: decode(&value)? }
                }
                Change::Removed { key, old } => MapEvent::Removed { key: decode(&key)?, old: decode(&old)? },
                Change::Expired { key, old } => MapEvent::Expired { key: decode(&key)?, old: decode(&old)? },
                Change::Cleared { count } => MapEvent::Cleared { count },
                _ => return Err(foreign_event()),
            })
        })
        .await
    }

    fn call<R: FromReply>(&self, op: MapOp) -> Call<'_, R> {
        self.named.call(Request::Map, op)
    }

    fn write<T>(
        &self,
        key: &(impl Serialize + ?Sized),
        value: &(impl Serialize + ?Sized),
        op: fn(Data, Data, Ttl) -> MapOp,
        read: fn(Reply) -> Result<T>,
    ) -> Write<T> {
        let entry = encode::<K>(key).and_then(|key| Ok((key, encode::<V>(value)?)));
        Write { named: self.named.clone(), entry, ttl: None, op, read }
    }
}

fn previous<V: Value>(reply: Reply) -> Result<Option<V>> {
    decode_optional(FromReply::from_reply(reply)?)
}

/// A write to a [`Map`], which can take options before it is awaited.
#[must_use = "a write does nothing until it is awaited"]
pub struct Write<T> {
    named: Named,
    entry: Result<(Data, Data)>,
    ttl: Ttl,
    op: fn(Data, Data, Ttl) -> MapOp,
    read: fn(Reply) -> Result<T>,
}

impl<T> Write<T> {
    /// Lets the entry expire after this long, unless it is written again.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }
}

impl<T: 'static> IntoFuture for Write<T> {
    type Output = Result<T>;
    type IntoFuture = BoxFuture<'static, Result<T>>;

    fn into_future(self) -> Self::IntoFuture {
        let Self { named: Named { backend, name }, entry, ttl, op, read } = self;
        Box::pin(async move {
            let (key, value) = entry?;
            read(backend.call(Request::Map(name, op(key, value, ttl))).await?)
        })
    }
}

impl<T> fmt::Debug for Write<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Write").field("map", &self.named).field("ttl", &self.ttl).finish_non_exhaustive()
    }
}
