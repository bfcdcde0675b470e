//! The member as the backend of the handles in its own process.

use std::sync::Arc;

use filbert_client::internal::{Answer, Backend, Feed};
use filbert_protocol::{Error, MapOp, Request, Result, Subscription, codec, wire};
use futures_util::future::BoxFuture;
use tokio::time::timeout;

use super::Member;
use crate::{
    data::events::{Delivery, Sink, filtered},
    services::Service,
};

impl Member {
    #[inline]
    fn run(&self, request: Request) -> Answer<'_> {
        match request.partition() {
            Some(partition) => self.router.call(partition, request, self.timeout),
            None => Answer::later(self.services.call(request, self.timeout)),
        }
    }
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
            Ok(()) if request.describe().needs_leader => Answer::later(async move {
                let _ = timeout(self.timeout, self.cluster.connected()).await;
                self.run(request).await
            }),
            Ok(()) => self.run(request),
            Err(error) => Answer::now(Err(error)),
        }
    }

    fn subscribe(&self, subscription: Subscription, feed: Arc<Feed>) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let sink = filtered(Embedded(feed.clone()), &subscription, &self.cluster)?;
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
