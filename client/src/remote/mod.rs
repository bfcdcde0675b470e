//! The backend that reaches a cluster over the network.
//!
//! A [`Pool`] keeps one connection to each member. A request goes to
//! the owner of its partition; when that fails in a way that allows a retry, the next attempt goes
//! to another member, which forwards it. So a stale view costs time, and never an error. A write has a ticket from the
//! [`Sequencer`], so it may be sent again even if an attempt may have been applied.

mod connection;
mod in_flight;
mod options;
mod pool;
mod subscription;
mod tls;

use std::{sync::Arc, time::Duration};

use filbert_protocol::{Error, ErrorKind, PartitionId, Reply, Request, Result, Route, SqlOp, Subscription, Ticket};
use futures_util::future::{BoxFuture, FutureExt, join_all};
pub use options::Options;
use pool::Pool;
pub use tls::Tls;
use tokio::time::{Instant, sleep};
use tokio_util::sync::DropGuard;

use crate::internal::{Answer, Backend, Feed, Resend, Retry, Sent, Sequencer, Turn};

/// Even the last attempt gets this long, since to abandon a write is to lose its outcome.
const SHORTEST_ATTEMPT: Duration = Duration::from_secs(2);

struct Remote {
    pool: Arc<Pool>,
    sequencer: Sequencer,
    timeout: Duration,
    _stops_tasks: DropGuard,
}

impl Remote {
    /// Makes the first attempt at once if it can, and then needs no allocation of its own.
    fn send(&self, request: Request, partition: Option<PartitionId>) -> Answer<'_> {
        let deadline = Instant::now() + self.timeout + request.wait();
        let mut turn = Turn::take(|| &self.sequencer, partition, &request).filter(|_| self.pool.takes_tickets());
        if let Some(owned) = partition.filter(|_| request.wait().is_zero())
            && let Ok(connection) = self.pool.pick(partition, 0)
            && let ticket @ (None | Some(Some(_))) = turn.as_mut().map(|turn| turn.try_ticket(self.pool.revision()))
            && let Some(reply) = connection.try_request(&request, owned, ticket.flatten(), deadline)
        {
            return Answer::sent(Sent { sender: self, request, partition, turn, deadline, reply });
        }
        Answer::later(self.send_with_retries(request, partition, turn, deadline, None))
    }

    /// Tries for as long as that is safe, perhaps after a first attempt has `failed`.
    async fn send_with_retries(
        &self,
        request: Request,
        partition: Option<PartitionId>,
        mut turn: Option<Turn<&Sequencer>>,
        deadline: Instant,
        mut failed: Option<Error>,
    ) -> Result<Reply> {
        let mut retry = if turn.is_some() { Retry::with_ticket(deadline) } else { Retry::new(&request, deadline) };
        let mut attempt = 0;
        loop {
            if let Some(error) = failed {
                let was_overtaking = match &mut turn {
                    Some(turn) => turn.pause_after(error, &mut retry).await?,
                    None => sleep(retry.after(error)?).map(|()| false).await,
                };
                attempt = if was_overtaking { 0 } else { attempt + 1 };
                self.pool.dial_seeds();
            }
            let result = match &mut turn {
                Some(turn) => {
                    let ticket = turn.ticket(|| self.pool.revision(), deadline).await;
                    let ticket = ticket.map_err(|error| retry.conclude(error))?;
                    let sent = self.attempt(&request, partition, Some(ticket), attempt, deadline);
                    if request.wait().is_zero() { sent.await } else { turn.outlast(sent).await }
                }
                None => self.attempt(&request, partition, None, attempt, deadline).await,
            };
            match result {
                Ok(reply) => return Ok(reply),
                Err(error) => failed = Some(error),
            }
        }
    }

    async fn attempt(
        &self,
        request: &Request,
        partition: Option<PartitionId>,
        ticket: Option<Ticket>,
        attempt: usize,
        deadline: Instant,
    ) -> Result<Reply> {
        let give_up = deadline.max(Instant::now() + SHORTEST_ATTEMPT.min(self.timeout) + request.wait());
        let connection = match request.transaction() {
            Some(transaction) => (self.pool.connection_to(transaction.coordinator))
                .ok_or_else(|| Error::conflict("the connection to the transaction's member was lost"))?,
            None if let Request::Sql(SqlOp::Fetch { cursor, .. } | SqlOp::Close { cursor }) = request => {
                (self.pool).connection_to(cursor.member).ok_or_else(|| {
                    Error::new(ErrorKind::IllegalState, "the connection to the statement's member was lost")
                })?
            }
            None if request.is_local() => self.pool.home()?,
            None => self.pool.pick(partition, attempt)?,
        };
        let is_refusal =
            |error: &Error| matches!(request, Request::Catalog(..)) && error.kind() == ErrorKind::Unsupported;
        match connection.request(request, partition, ticket, give_up).await {
            // A witness keeps no catalogs.
            Err(error) if is_refusal(&error) && self.pool.move_home_from(&connection) => {
                Err(Error::unavailable(error.to_string()))
            }
            result => result,
        }
    }

    /// Sends each partition its part of a batch.
    async fn scatter(&self, batch: Request) -> Result<Reply> {
        let (gather, parts) = batch.scatter()?;
        let answers = parts.into_iter().map(|(partition, part)| self.send(part, Some(partition)));
        gather.combine(join_all(answers).await)
    }
}

impl Resend for Remote {
    fn resend<'a>(&'a self, failed: Sent<'a>, error: Error) -> Answer<'a> {
        let Sent { request, partition, turn, deadline, .. } = failed;
        Answer::later(self.send_with_retries(request, partition, turn, deadline, Some(error)))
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
