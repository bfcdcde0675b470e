//! A map's near cache, as a backend that stands in front of the real one.

use std::sync::Arc;

use filbert_protocol::{Data, Error, Kind, MapOp, Purpose, Reply, Request, Result, Route, Structure, Subscription};
use futures_util::{TryFutureExt, future::BoxFuture};

use super::Map;
use crate::{
    Value,
    handles::Named,
    internal::{Answer, Backend, Feed, Lookup, NearCache},
};

impl<K: Value, V: Value> Map<K, V> {
    /// A handle whose [`get`](Self::get) keeps up to `max_bytes` of entries in this process. Its clones share them.
    ///
    /// It sees its own writes at once. Those of other handles reach it a moment after they are acknowledged, so its
    /// gets are not linearizable. It is emptied whenever it may have missed a change, and is not used while the client
    /// has no member to tell it of them. A hit does not count as a read of the entry, for eviction or a max-idle.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let client = filbert::Grid::start(filbert::Config::new().listen("127.0.0.1:0")).await?;
    /// let prices = client.map::<String, u32>("prices").near_cached(64 << 20).await?;
    /// prices.set("hazelnuts", &40).await?;
    /// assert_eq!(prices.get("hazelnuts").await?, Some(40));
    /// # Ok(()) }
    /// ```
    pub async fn near_cached(&self, max_bytes: usize) -> Result<Self> {
        if Structure::catalog_behind(&self.named.name).is_some() {
            return Err(Error::unsupported("a catalog has no near cache"));
        }
        let cache = Arc::new(NearCache::new(max_bytes));
        let near = Near { behind: self.named.backend.clone(), feed: Arc::new(Feed::of(cache.clone())), cache };
        let all = Subscription::to(Structure::new(Kind::Map, &self.named.name));
        near.subscribe(Subscription { purpose: Purpose::NearCache, values: false, ..all }, near.feed.clone()).await?;
        let (cache, feed) = (near.cache.clone(), near.feed.clone());
        cache.renew();
        near.spawn(Box::pin(async move {
            tokio::select! {
                biased;
                () = feed.ended() => {}
                () = cache.keep_renewing() => {}
            }
        }));
        Ok(Self::new(Named { backend: Arc::new(near), ..self.named.clone() }))
    }
}

/// It gets the requests of one map alone.
struct Near {
    behind: Arc<dyn Backend>,
    cache: Arc<NearCache>,
    feed: Arc<Feed>,
}

impl Backend for Near {
    fn call(&self, request: Request) -> Answer<'_> {
        match &request {
            Request::Map(_, MapOp::Get { key }) => match self.cache.look_up(key) {
                Lookup::Hit(value) => Answer::now(Ok(Reply::Value(Some(value)))),
                Lookup::Bypass => self.behind.call(request),
                Lookup::Miss(reservation) => Answer::later(self.behind.call(request).inspect_ok(|reply| {
                    // That a key has no value is not kept, since a store could get one without any event.
                    if let Reply::Value(Some(value)) = reply {
                        let _ = reservation.insert(value.clone());
                    }
                })),
            },
            _ if request.is_read() => self.behind.call(request),
            // Also one that fails, or only takes a key's lock: its caller will next want the value as it is now.
            _ => {
                let (keys, answer) = (keys_of(&request), self.behind.call(request));
                Answer::later(async move {
                    let reply = answer.await;
                    match keys {
                        Some(keys) => keys.iter().for_each(|key| self.cache.invalidate(Some(key))),
                        None => self.cache.invalidate(None),
                    }
                    reply
                })
            }
        }
    }

    fn subscribe(&self, subscription: Subscription, feed: Arc<Feed>) -> BoxFuture<'_, Result<()>> {
        self.behind.subscribe(subscription, feed)
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.behind.spawn(task);
    }

    fn unique(&self) -> u128 {
        self.behind.unique()
    }
}

impl Drop for Near {
    fn drop(&mut self) {
        self.feed.end();
    }
}

/// The keys that a write may change. `None` stands for any.
fn keys_of(write: &Request) -> Option<Vec<Data>> {
    match (write.describe().route, write) {
        (Route::Key(key) | Route::Work(key), _) => Some(vec![key.clone()]),
        (_, Request::Map(_, MapOp::PutAll { entries })) => Some(entries.iter().map(|(key, _)| key.clone()).collect()),
        _ => None,
    }
}
