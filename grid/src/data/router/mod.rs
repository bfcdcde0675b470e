//! Takes a request to the primary of its partition, here or on another member, and tries again while that is safe.
//!
//! The router knows partitions and nothing else. A request for several of them is cut into parts ([`scatter`]), and
//! one whose primary is elsewhere is [`forward`]ed.

pub(crate) mod forward;
mod scatter;

use std::{borrow::Cow, sync::Arc, time::Duration};

use filbert_client::internal::{Answer, Retry};
use filbert_core::replica::{Executed, Responder};
use filbert_io::Host;
use filbert_protocol::{Error, ErrorKind, MemberId, PartitionId, Reply, Request, Result};
use forward::ForwardedRequest;
use futures_channel::oneshot;
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout};

use super::partition::Partitions;
use crate::{
    control::Cluster,
    link::{Links, admission::Admission},
};

/// A primary answers long before this, even if it must first evict a silent backup.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
/// A member that is leaving does not forward a request that may wait for longer than this.
const LONG_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Router {
    host: Host,
    links: Arc<Links>,
    cluster: Arc<Cluster>,
    partitions: Arc<Partitions>,
}

/// How long a caller puts up with delays that its request does not itself ask to wait for.
#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    /// For a cluster that cannot serve the request.
    pub(crate) retry: Duration,
    /// For another caller's lock on the key that the request writes.
    pub(crate) key_lock: Duration,
}

impl From<Duration> for Timeouts {
    fn from(both: Duration) -> Self {
        Self { retry: both, key_lock: both }
    }
}

/// What came of giving a request to this member's own copy.
enum Attempt {
    Done(Result<Reply>),
    Waiting(oneshot::Receiver<Result<Reply>>),
    Elsewhere(MemberId),
}

/// How far [`Router::submit`] got.
pub(crate) enum Submitted {
    Done(Reply),
    /// The responder will be given the reply.
    Underway,
    /// The caller must poll this future. Dropping it takes the request out of any line that it waits in.
    Unfinished(BoxFuture<'static, Result<Reply>>),
}

impl Router {
    pub(crate) fn new(host: Host, links: Arc<Links>, cluster: Arc<Cluster>, partitions: Arc<Partitions>) -> Self {
        Self { host, links, cluster, partitions }
    }

    /// Runs a request, and tries again for up to `retry_for` while that is safe. If this member can
    /// answer at once, it does so with no allocation, timer or hand-off.
    pub(crate) fn call(&self, partition: PartitionId, request: Request, retry_for: Duration) -> Answer<'_> {
        match self.attempt(partition, &request, request.wait()) {
            Attempt::Done(Ok(reply)) if !matches!(reply, Reply::KeyIsLocked) => Answer::now(Ok(reply)),
            first => Answer::later(self.finish(partition, request, first, retry_for.into(), Admission::default())),
        }
    }

    /// Like [`call`](Self::call), but it needs no task even if the reply must wait for the backups.
    pub(crate) fn submit(
        self: &Arc<Self>,
        partition: PartitionId,
        request: Request,
        timeouts: Timeouts,
        responder: impl FnOnce() -> Box<dyn Responder>,
        admit: impl FnOnce() -> Admission,
    ) -> Submitted {
        let (first, admission) = match request.wait() {
            Duration::ZERO => match self.partitions.execute(partition, &request, Duration::ZERO, responder) {
                Executed::Now(Ok(reply)) if !matches!(reply, Reply::KeyIsLocked) => return Submitted::Done(reply),
                Executed::Later => return Submitted::Underway,
                Executed::Now(result) => (Attempt::Done(result), admit()),
                Executed::Elsewhere(primary) => (Attempt::Elsewhere(primary), admit()),
            },
            // A wait may outlast its primary, and the router must then send it again: clients give up after two minutes.
            wait => {
                let mut admission = admit();
                let wait = if admission.may_wait() { wait } else { Duration::ZERO };
                (self.attempt(partition, &request, wait), admission)
            }
        };
        let router = self.clone();
        let rest = async move { router.finish(partition, request, first, timeouts, admission).await };
        Submitted::Unfinished(Box::pin(rest))
    }

    fn attempt(&self, partition: PartitionId, request: &Request, wait: Duration) -> Attempt {
        if self.host.is_stopped() {
            return Attempt::Done(Err(stopped()));
        }
        let mut reply = None;
        let executed = self.partitions.execute(partition, request, wait, || {
            let (responder, later) = oneshot::channel();
            reply = Some(later);
            Box::new(responder)
        });
        match executed {
            Executed::Now(result) => Attempt::Done(result),
            Executed::Elsewhere(primary) => Attempt::Elsewhere(primary),
            Executed::Later => Attempt::Waiting(reply.expect("a request that waits has a responder")),
        }
    }

    /// Sees a request through from its first attempt: forwards it, awaits it, and tries again.
    async fn finish(
        &self,
        partition: PartitionId,
        request: Request,
        mut attempt: Attempt,
        timeouts: Timeouts,
        mut admission: Admission,
    ) -> Result<Reply> {
        // A request with no room to wait is tried all the same, since it may be what the others wait for.
        let is_turned_away = !request.wait().is_zero() && !admission.is_in_line();
        let began = Instant::now();
        let mut wait = if is_turned_away { Duration::ZERO } else { request.wait() };
        let mut wait_ends = began + wait;
        let mut retry = Retry::new(&request, wait_ends + timeouts.retry);
        loop {
            let result = match attempt {
                Attempt::Done(result) => result,
                // The request would still be waiting when this member closes its connections, with an unknown outcome.
                Attempt::Elsewhere(_) if wait > LONG_WAIT && self.cluster.is_leaving() => {
                    return Err(retry.conclude(Error::unavailable("this member is leaving; ask another")));
                }
                Attempt::Elsewhere(primary) => {
                    let forwarded = ForwardedRequest { partition, request: Cow::Borrowed(&request), wait };
                    self.ask(primary, &forwarded, ATTEMPT_TIMEOUT + wait).await
                }
                Attempt::Waiting(reply) => confirmed(reply, wait).await,
            };
            match result {
                Ok(reply) if is_turned_away && reply.is_timed_out_wait() => return Err(retry.conclude(no_room())),
                Ok(Reply::KeyIsLocked) if !admission.may_wait() => return Err(no_room()),
                Ok(Reply::KeyIsLocked) if began.elapsed() < timeouts.key_lock => {
                    wait_ends = began + timeouts.key_lock;
                    retry.extend(wait_ends + timeouts.retry);
                }
                Ok(Reply::KeyIsLocked) => return Err(Error::unavailable("another holder has locked the key")),
                Ok(reply) => return Ok(reply),
                Err(error) => sleep(retry.after(error)?).await,
            }
            wait = wait_ends - Instant::now();
            attempt = self.attempt(partition, &request, wait);
        }
    }
}

/// The reply of a request that this member's own copy is holding.
pub(crate) async fn confirmed(reply: oneshot::Receiver<Result<Reply>>, wait: Duration) -> Result<Reply> {
    match timeout(ATTEMPT_TIMEOUT + wait, reply).await {
        Ok(Ok(result)) => result,
        _ => Err(Error::outcome_unknown("the backups did not answer in time")),
    }
}

fn no_room() -> Error {
    Error::unavailable("too many of this connection's requests are waiting")
}

pub(crate) fn stopped() -> Error {
    Error::new(ErrorKind::Closed, "the member has stopped")
}

pub(crate) fn unexpected_reply() -> Error {
    Error::outcome_unknown("a partition's reply does not fit the request")
}
