//! The backend that reaches a cluster over the network.
//!
//! A [`Pool`] keeps one connection to each member. A request goes to
//! the owner of its partition; when that fails in a way that allows a retry, the next attempt goes
//! to another member, which forwards it. So a stale view costs time, and never an error.

mod connection;
mod in_flight;
mod options;
mod pool;
mod subscription;
mod tls;

use std::{sync::Arc, time::Duration};

use filbert_protocol::{Error, PartitionId, Reply, Request, Result, Route, Subscription};
use futures_util::future::{BoxFuture, join_all};
pub use options::Options;
use pool::Pool;
pub use tls::Tls;
use tokio::time::{Instant, sleep};
use tokio_util::sync::DropGuard;

use crate::internal::{Answer, Backend, Feed, Resend, Retry, Sent};

/// Even the last attempt gets this long, since to abandon a write is to lose its outcome.
const SHORTEST_ATTEMPT: Duration = Duration::from_secs(2);

struct Remote {
    pool: Arc<Pool>,
    timeout: Duration,
    _stops_tasks: DropGuard,
}

impl Remote {
    /// Makes the first attempt at once if it can, and then needs no allocation of its own.
    fn send(&self, request: Request, partition: Option<PartitionId>) -> Answer<'_> {
        let deadline = Instant::now() + self.timeout + request.wait();
        if let Some(owned) = partition.filter(|_| request.wait().is_zero())
            && let Ok(connection) = self.pool.pick(partition, 0)
            && let Some(reply) = connection.try_request(&request, owned, deadline)
        {
            return Answer::sent(Sent { sender: self, request, partition, deadline, reply });
        }
        Answer::later(self.send_with_retries(request, partition, deadline, None))
    }

    /// Tries for as long as that is safe, perhaps after a first attempt has `failed`.
    async fn send_with_retries(
        &self,
        request: Request,
        partition: Option<PartitionId>,
        deadline: Instant,
        mut failed: Option<Error>,
    ) -> Result<Reply> {
        let mut retry = Retry::new(&request, deadline);
        let local = request.is_local();
        for attempt in usize::from(failed.is_some()).. {
            if let Some(error) = failed {
                sleep(retry.after(error)?).await;
                self.pool.dial_seeds();
            }
            let give_up = deadline.max(Instant::now() + SHORTEST_ATTEMPT.min(self.timeout) + request.wait());
            let result = match if local { self.pool.home() } else { self.pool.pick(partition, attempt) } {
                Ok(connection) => connection.request(&request, partition, give_up).await,
                Err(error) => Err(error),
            };
            match result {
                Ok(reply) => return Ok(reply),
                Err(error) => failed = Some(error),
            }
        }
        unreachable!("the deadline ends the attempts")
    }

    /// Sends each partition its part of a batch.
    async fn scatter(&self, batch: Request) -> Result<Reply> {
        let (gather, parts) = batch.scatter()?;
        let answers = parts.into_iter().map(|(partition, part)| self.send(part, Some(partition)));
        gather.combine(join_all(answers).await)
    }
}

impl Resend for Remote {
    fn resend(&self, failed: Sent<'_>, error: Error) -> Answer<'_> {
        Answer::later(self.send_with_retries(failed.request, failed.partition, failed.deadline, Some(error)))
    }
}

impl Backend for Remote {
    fn call(&self, request: Request) -> Answer<'_> {
        match request {
            // Hazelcast's members need each partition's part of a map's batch in a request of its own.
            Request::Map(..) if matches!(request.describe().route, Route::Batch(_)) => {
                Answer::later(self.scatter(request))
            }
            _ => {
                let partition = request.partition();
                self.send(request, partition)
            }
        }
    }

    fn subscribe(&self, wanted: Subscription, feed: Arc<Feed>) -> BoxFuture<'_, Result<()>> {
        Box::pin(subscription::start(&self.pool, wanted, feed, self.timeout))
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.pool.spawn(task);
    }

    fn unique(&self) -> u128 {
        self.pool.unique()
    }
}
