//! The lock on one key of a map. Each guard acts as a thread of its own, with a random id.

use std::{borrow::Borrow, fmt, ops::Deref, time::Duration};

use filbert_protocol::{Data, KeyLockOp, Kind, Reply, Request, Result, Structure};
use serde::Serialize;

use super::Map;
use crate::{
    Value,
    encoding::encode,
    handles::{FromReply, Named},
};

impl<K: Value, V: Value> Map<K, V> {
    /// Locks a key for `lease`, waiting in line for up to `wait`. Others' writes to it then wait, and
    /// reads do not. It is the lock that Hazelcast's clients take with `lock(key)`.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
    /// # use std::time::Duration;
    /// # let stock = client.map::<String, u32>("stock");
    /// if let Some(locked) = stock.lock_key("hazelnuts", Duration::from_secs(10), Duration::from_secs(1)).await? {
    ///     let left = locked.get("hazelnuts").await?.unwrap_or(0);
    ///     locked.set("hazelnuts", &(left + 5)).await?;
    ///     locked.unlock().await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn lock_key<Q: Serialize + ?Sized>(
        &self,
        key: &Q,
        lease: Duration,
        wait: Duration,
    ) -> Result<Option<KeyGuard<K, V>>>
    where
        K: Borrow<Q>,
    {
        let key = encode::<K>(key)?;
        let holder = self.named.unique().as_u64_pair();
        let named = Named { thread: (holder.0 ^ holder.1) as i64, ..self.named.clone() };
        // On the wire, a longer one would look like none at all.
        let lease = Some(lease.min(filbert_protocol::FOREVER / 2));
        let op = KeyLockOp::Lock { key: key.clone(), by: named.thread(), lease, wait, reference: 1 };
        // The guard is made before the request, so that a grant to a caller who has gone is given back.
        let mut guard = KeyGuard { map: Self::new(named), key: Some(key) };
        let is_granted = bool::from_reply(call(&guard.map.named, op).await?)?;
        guard.key.take_if(|_| !is_granted);
        Ok(is_granted.then_some(guard))
    }
}

/// The lock on one key, and a [`Map`] that writes as its holder. Dropping it unlocks in the background.
///
/// Once the lease has run out, its writes are like anyone's.
#[must_use = "dropping the guard unlocks"]
pub struct KeyGuard<K, V> {
    map: Map<K, V>,
    /// `None` once the key is unlocked, or if the lock was not granted.
    key: Option<Data>,
}

impl<K, V> KeyGuard<K, V> {
    /// Frees the key.
    ///
    /// # Errors
    /// [`NotHolder`](crate::ErrorKind::NotHolder) if the lease had run out.
    pub async fn unlock(mut self) -> Result<()> {
        let Some(key) = self.key.take() else { return Ok(()) };
        unlock(self.map.named.clone(), key).await
    }
}

impl<K, V> Deref for KeyGuard<K, V> {
    type Target = Map<K, V>;

    fn deref(&self) -> &Map<K, V> {
        &self.map
    }
}

impl<K, V> Drop for KeyGuard<K, V> {
    fn drop(&mut self) {
        if let Some(key) = self.key.take() {
            let unlocking = unlock(self.map.named.clone(), key);
            self.map.named.backend.spawn(Box::pin(async { drop(unlocking.await) }));
        }
    }
}

impl<K, V> fmt::Debug for KeyGuard<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyGuard").field(&self.map).field(&self.key).finish()
    }
}

async fn unlock(named: Named, key: Data) -> Result<()> {
    call(&named, KeyLockOp::Unlock { key, by: named.thread(), reference: 2 }).await.map(drop)
}

async fn call(map: &Named, op: KeyLockOp) -> Result<Reply> {
    map.backend.call(Request::KeyLock(Structure::new(Kind::Map, &map.name), op)).await
}
