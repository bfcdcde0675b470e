//! The member as the backend of the handles in its own process.

use std::sync::Arc;

use filbert_client::internal::{Answer, Backend, Feed};
use filbert_protocol::{Error, MapOp, Request, Result, SqlOp, Subscription, TransactionOp, codec, wire};
use futures_channel::oneshot;
use futures_util::future::BoxFuture;
use tokio::time::timeout;

use super::Member;
use crate::{
    data::{
        events::{Delivery, Sink},
        router::stopped,
    },
    gateway::security::Principal,
    link::admission::Admission,
    services::Service,
};

impl Member {
    #[inline]
    fn run(&self, request: Request) -> Answer<'_> {
        if self.work.takes(&request, &self.origin) {
            return self.work(request);
        }
        match request.partition() {
            None if let Request::Sql(op) = request => {
                let caller = self.gateway.sql_caller(&Principal::unlimited(), &self.origin);
                Answer::later(self.gateway.sql.clone().call(op, caller, false))
            }
            Some(partition) => self.router.call(partition, request, self.timeout),
            None => Answer::later(self.services.call(request, self.timeout)),
        }
    }

    /// A write runs as a task of its own, so that a caller who gives up does not leave it half done.
    fn work(&self, request: Request) -> Answer<'_> {
        let is_read = request.is_read();
        let work = self.work.call(request, None, &self.origin, Admission::default());
        if is_read {
            return Answer::later(work);
        }
        let (reply, answer) = oneshot::channel();
        self.host.spawn(async move { _ = reply.send(work.await) });
        let stopped = if self.host.is_stopped() { stopped() } else { Error::outcome_unknown("the member has stopped") };
        Answer::later(async move { answer.await.unwrap_or(Err(stopped)) })
    }
}

/// Whether this member itself must be in its cluster, to lead a transaction, to know SQL's mappings, or to reach the leader.
#[inline]
fn needs_lease(request: &Request) -> bool {
    matches!(request, Request::Transaction(TransactionOp::Begin { .. }) | Request::Sql(SqlOp::Execute { .. }))
        || request.describe().needs_leader
}

impl Backend for Member {
    fn call(&self, request: Request) -> Answer<'_> {
        // What a client could not have sent might not fit between members either.
        let size = if let Request::Map(_, MapOp::Get { key }) = &request { key.size() } else { codec::size(&request) };
        if size > wire::MAX_MESSAGE {
            return Answer::now(Err(Error::too_large(size)));
        }
        match request.check_limits() {
            // A client would retry until the member has a lease, so an embedded caller waits for one.
            Ok(()) if needs_lease(&request) => Answer::later(async move {
                let _ = timeout(self.timeout, self.cluster.connected()).await;
                self.run(request).await
            }),
            Ok(()) => self.run(request),
            Err(error) => Answer::now(Err(error)),
        }
    }

    fn subscribe(&self, subscription: Subscription, feed: Arc<Feed>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let sink = self.work.screened(Embedded(feed.clone()), &subscription, &self.origin).await?;
            let registration = self.events.subscribe(subscription, sink, self.timeout).await?;
            self.host.spawn(async move {
                feed.ended().await;
                drop(registration);
            });
            Ok(())
        })
    }

    fn spawn(&self, task: BoxFuture<'static, ()>) {
        self.host.spawn(task);
    }

    fn unique(&self) -> u128 {
        u128::from(self.host.random()) << 64 | u128::from(self.host.random())
    }
}

/// A subscriber in this process. Its stream ends when the member lets go of it.
struct Embedded(Arc<Feed>);

impl Sink for Embedded {
    fn event(&self, event: &Delivery<'_>) {
        self.0.push(event.change.clone());
    }

    fn gap(&self) {
        self.0.gap();
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        self.0.end();
    }
}
