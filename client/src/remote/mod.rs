//! The backend that reaches a cluster over the network.
//!
//! A [`Pool`] keeps one [`Connection`](connection::Connection) to each member. A request goes to
//! the owner of its partition; when that fails in a way that allows a retry, the next attempt goes
//! to another member, which forwards it. So a stale view costs time, and never an error.

mod connection;
mod options;
mod pool;
mod subscription;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use filbert_protocol::{Data, Error, MapOp, PartitionId, Reply, Request, Result, Source};
use futures_util::future::{BoxFuture, join_all};
pub use options::Options;
use pool::Pool;
use tokio::time::{Instant, sleep};
use tokio_util::sync::DropGuard;

use crate::internal::{Backend, Feed, Retry};

/// Even the last attempt gets this long, since to abandon a write is to lose its outcome.
const SHORTEST_ATTEMPT: Duration = Duration::from_secs(2);

struct Remote {
    pool: Arc<Pool>,
    timeout: Duration,
    _stops_tasks: DropGuard,
}

impl Remote {
    async fn send(&self, request: &Request, partition: Option<PartitionId>) -> Result<Reply> {
        let deadline = Instant::now() + self.timeout + request.wait();
        let mut retry = Retry::new(request, deadline);
        let local = matches!(request, Request::Catalog(..) | Request::Admin(_));
        for attempt in 0_usize.. {
            let give_up = deadline.max(Instant::now() + SHORTEST_ATTEMPT.min(self.timeout) + request.wait());
            let result = match if local { self.pool.home() } else { self.pool.pick(partition, attempt) } {
                Ok(connection) => connection.request(request, partition, give_up).await,
                Err(error) => Err(error),
            };
            match result {
                Ok(reply) => return Ok(reply),
                Err(error) => sleep(retry.after(error)?).await,
            }
            self.pool.look_further();
        }
        unreachable!("the deadline ends the attempts")
    }

    /// Sends each partition its part of a batch.
    async fn scatter<T>(
        &self,
        items: Vec<T>,
        key: fn(&T) -> &Data,
        request: impl Fn(Vec<T>) -> Request,
    ) -> Vec<Result<Reply>> {
        let mut parts = BTreeMap::<_, Vec<T>>::new();
        for item in items {
            parts.entry(PartitionId::of(key(&item))).or_default().push(item);
        }
        let parts: Vec<_> = parts.into_iter().map(|(partition, items)| (request(items), partition)).collect();
        join_all(parts.iter().map(|(request, partition)| self.send(request, Some(*partition)))).await
    }

    async fn route(&self, request: Request) -> Result<Reply> {
        match request {
            Request::Map(name, MapOp::GetAll { keys }) => {
                let part = |keys| Request::Map(name.clone(), MapOp::GetAll { keys });
                let mut found = Vec::new();
                for reply in self.scatter(keys, |key| key, part).await {
                    if let Reply::Entries(entries) = reply? {
                        found.extend(entries);
                    }
                }
                Ok(Reply::Entries(found))
            }
            Request::Map(name, MapOp::PutAll { entries }) => {
                let part = |entries| Request::Map(name.clone(), MapOp::PutAll { entries });
                let results = self.scatter(entries, |(key, _)| key, part).await;
                Error::of_parts(&results).map_or(Ok(Reply::Done), Err)
            }
            request => self.send(&request, request.partition()).await,
        }
    }
}

impl Backend for Remote {
    fn call(&self, request: Request) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(self.route(request))
    }

    fn subscribe(&self, source: Source, feed: Arc<Feed>) -> BoxFuture<'_, Result<()>> {
        Box::pin(subscription::start(&self.pool, source, feed, self.timeout))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.pool.spawn(task);
    }

    fn unique(&self) -> u128 {
        self.pool.unique()
    }
}
