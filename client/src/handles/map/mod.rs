//! The map's handle. Queries, key locks, the near cache and writes with options each have a file of their own.

mod key_lock;
mod matching;
mod near;
mod write;

use std::{
    borrow::Borrow,
    collections::BTreeMap,
    marker::PhantomData,
    time::{Duration, SystemTime},
};

use filbert_protocol::{Data, Error, Function, Kind, MapOp, Reply, Request, Result, Structure, Subscription, WorkOp};
pub use key_lock::KeyGuard;
pub use matching::Matching;
use serde::Serialize;
pub use write::Write;

use super::{
    Call, Events, FromReply, Iter, MapEvent, Named, PAGE, decode_optional, handle, in_batches, unexpected_reply,
};
use crate::{
    Value,
    encoding::{decode, encode},
};

/// Keys and values spread over the cluster. Each key is linearizable; batches are atomic per key.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
/// # use std::time::Duration;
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

/// An entry of a [`Map`], with what is known of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EntryView<V> {
    /// Its value.
    pub value: V,
    /// How often it has been overwritten.
    pub version: u32,
    /// How long it lives after a write.
    pub ttl: Option<Duration>,
    /// How long it lives unread.
    pub max_idle: Option<Duration>,
    /// When it expires if it is left alone, by its member's clock.
    pub expires: Option<SystemTime>,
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
        self.write(
            key,
            value,
            |key, value, by, ttl, max_idle| MapOp::Set { key, value, by, ttl, max_idle },
            <()>::from_reply,
        )
    }

    /// Stores a value, and returns the previous one.
    pub fn put<Q: Serialize + ?Sized, W: Serialize + ?Sized>(&self, key: &Q, value: &W) -> Write<Option<V>>
    where
        K: Borrow<Q>,
        V: Borrow<W>,
    {
        self.write(key, value, |key, value, by, ttl, max_idle| MapOp::Put { key, value, by, ttl, max_idle }, previous)
    }

    /// Stores a value unless the key has one, which it then returns.
    pub fn put_if_absent<Q: Serialize + ?Sized, W: Serialize + ?Sized>(&self, key: &Q, value: &W) -> Write<Option<V>>
    where
        K: Borrow<Q>,
        V: Borrow<W>,
    {
        self.write(
            key,
            value,
            |key, value, by, ttl, max_idle| MapOp::PutIfAbsent { key, value, by, ttl, max_idle },
            previous,
        )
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
        let key = encode::<K>(key)?;
        let expected = encode::<V>(expected)?;
        let value = encode::<V>(value)?;
        self.call(MapOp::CompareAndSet { key, expected, value, by: self.named.thread() }).await
    }

    /// Removes an entry only if it has the `expected` value, and returns whether it did.
    pub async fn compare_and_remove<Q, W>(&self, key: &Q, expected: &W) -> Result<bool>
    where
        Q: Serialize + ?Sized,
        W: Serialize + ?Sized,
        K: Borrow<Q>,
        V: Borrow<W>,
    {
        let key = encode::<K>(key)?;
        let expected = encode::<V>(expected)?;
        self.call(MapOp::CompareAndRemove { key, expected, by: self.named.thread() }).await
    }

    /// Removes an entry, and returns its value.
    pub async fn remove<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Option<V>>
    where
        K: Borrow<Q>,
    {
        decode_optional(self.call(MapOp::Remove { key: encode::<K>(key)?, by: self.named.thread() }).await?)
    }

    /// Removes an entry as a cache would, unless it is locked, and returns whether it did.
    pub async fn evict<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        self.call(MapOp::Evict { key: encode::<K>(key)?, by: self.named.thread() }).await
    }

    /// Has an entry expire after `ttl` from now, or never, and returns whether there was one.
    pub async fn set_ttl<Q: Serialize + ?Sized>(&self, key: &Q, ttl: Option<Duration>) -> Result<bool>
    where
        K: Borrow<Q>,
    {
        self.call(MapOp::SetTtl { key: encode::<K>(key)?, ttl: ttl.or(Some(filbert_protocol::FOREVER)) }).await
    }

    /// An entry with its version and lifetime. This does not count as a read of it.
    pub async fn view<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Option<EntryView<V>>>
    where
        K: Borrow<Q>,
    {
        let found: Option<filbert_protocol::EntryView> = self.call(MapOp::View { key: encode::<K>(key)? }).await?;
        let Some(filbert_protocol::EntryView { value, version, ttl, max_idle, expires, .. }) = found else {
            return Ok(None);
        };
        let expires = expires.and_then(|since_1970| SystemTime::UNIX_EPOCH.checked_add(since_1970));
        Ok(Some(EntryView { value: decode(&value)?, version, ttl, max_idle, expires }))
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

    /// Removes every entry that is not locked.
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
        watch(&self.named, Subscription::to(Structure::new(Kind::Map, &self.named.name))).await
    }

    /// Every change to one key from now on, and every clear.
    pub async fn watch_key<Q: Serialize + ?Sized>(&self, key: &Q) -> Result<Events<MapEvent<K, V>>>
    where
        K: Borrow<Q>,
    {
        let all = Subscription::to(Structure::new(Kind::Map, &self.named.name));
        watch(&self.named, Subscription { key: Some(encode::<K>(key)?), ..all }).await
    }

    /// Runs a function on a key's entry, and returns its result. An embedded member must have registered it.
    ///
    /// # Errors
    /// [`UserCode`](crate::ErrorKind::UserCode) if it failed, and [`Unsupported`](crate::ErrorKind::Unsupported) if no
    /// member has it. If the member that was asked dies, the outcome is unknown and the call is not repeated.
    pub async fn execute<Q: Serialize + ?Sized, A: Value, R: Value>(
        &self,
        key: &Q,
        function: &str,
        argument: &A,
    ) -> Result<R>
    where
        K: Borrow<Q>,
    {
        let processor = Function { name: function, argument: Some(encode::<A>(argument)?) }.to_data();
        let op = WorkOp::Process { processor, key: encode::<K>(key)?, by: self.named.thread() };
        let result = decode_optional(self.named.call(Request::Work, op).await?)?;
        result.ok_or_else(unexpected_reply)
    }

    /// Gives the map's store all the writes that are waiting for it. Without a `store.write-delay` there are none.
    pub async fn flush(&self) -> Result<()> {
        self.named.call(Request::Work, WorkOp::Flush).await
    }

    fn call<R: FromReply>(&self, op: MapOp) -> Call<'_, R> {
        self.named.call(Request::Map, op)
    }

    fn write<T>(
        &self,
        key: &(impl Serialize + ?Sized),
        value: &(impl Serialize + ?Sized),
        op: write::Make,
        read: fn(Reply) -> Result<T>,
    ) -> Write<T> {
        let entry = encode::<K>(key).and_then(|key| Ok((key, encode::<V>(value)?)));
        Write::new(self.named.clone(), entry, op, read)
    }
}

fn previous<V: Value>(reply: Reply) -> Result<Option<V>> {
    decode_optional(FromReply::from_reply(reply)?)
}

async fn watch<K: Value, V: Value>(map: &Named, subscription: Subscription) -> Result<Events<MapEvent<K, V>>> {
    if Structure::catalog_behind(&map.name).is_some() {
        return Err(Error::unsupported("a catalog is watched through its own handle"));
    }
    Events::subscribe_to(map, subscription, MapEvent::read).await
}
