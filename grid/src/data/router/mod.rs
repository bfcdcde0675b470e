//! Takes a request to the primary of its partition, here or on another member, and tries again while that is safe.
//!
//! The router knows partitions and nothing else. A request for several of them is cut into parts ([`scatter`]), and
//! one whose primary is elsewhere is [`forward`]ed. One that is not answered at once becomes an [`errand`].

mod errand;
pub(crate) mod forward;
mod scatter;

use std::{sync::Arc, time::Duration};

use errand::{Attempt, Errand, Identity};
use filbert_client::internal::{Answer, Retry, Sequencer};
use filbert_core::replica::{Executed, Responder};
use filbert_io::Host;
use filbert_protocol::{CallerId, Error, ErrorKind, PartitionId, Reply, Request, Result, Ticket};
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

pub(crate) struct Router {
    host: Host,
    links: Arc<Links>,
    cluster: Arc<Cluster>,
    partitions: Arc<Partitions>,
    /// For the writes of this process, and of the member's services.
    sequencer: Arc<Sequencer>,
}

/// Who numbers a client's writes, and repeats them.
#[derive(Clone, Copy)]
pub(crate) enum Numbering<'a> {
    /// The client does, and has given this one a ticket.
    Client(&'a Ticket),
    /// This member does, for the client's connection.
    Member(&'a Arc<Sequencer>),
}

/// How long a caller puts up with delays that its request does not itself ask to wait for.
#[derive(Clone, Copy)]
pub(crate) struct Timeouts {
    /// For a cluster that cannot serve the request.
    pub(crate) retry: Duration,
    /// The same, while this member has no lease or is leaving, so that another may do better.
    pub(crate) retry_if_unfit: Duration,
    /// For another caller's lock on the key that the request writes.
    pub(crate) key_lock: Duration,
}

impl From<Duration> for Timeouts {
    fn from(all: Duration) -> Self {
        Self { retry: all, retry_if_unfit: all, key_lock: all }
    }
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
        let sequencer = Arc::new(Sequencer::new(CallerId(host.secret())));
        Self { host, links, cluster, partitions, sequencer }
    }

    /// Runs a request, and tries again for up to `retry_for` while that is safe. If this member can
    /// answer at once, it does so with no allocation, timer or hand-off.
    pub(crate) fn call(&self, partition: PartitionId, request: Request, retry_for: Duration) -> Answer<'_> {
        let mut identity = Identity::new(Numbering::Member(&self.sequencer), partition, &request);
        match self.first_attempt(partition, &request, &mut identity, request.wait()) {
            Attempt::Done(Ok(reply)) if !matches!(reply, Reply::KeyIsLocked) => Answer::now(Ok(reply)),
            first => {
                let errand = Errand { partition, request, identity, timeouts: retry_for.into() };
                Answer::later(self.finish(errand, first, Admission::default()))
            }
        }
    }

    /// Like [`call`](Self::call), but it needs no task even if the reply must wait for the backups.
    pub(crate) fn submit(
        self: &Arc<Self>,
        partition: PartitionId,
        request: Request,
        numbering: Numbering<'_>,
        timeouts: Timeouts,
        responder: impl FnOnce() -> Box<dyn Responder>,
        admit: impl FnOnce() -> Admission,
    ) -> Submitted {
        // A stock client's write needs no ticket if it is applied here and now, and none is ahead of it.
        let (ticket, is_next) = match numbering {
            Numbering::Client(ticket) => (Some(ticket), true),
            Numbering::Member(sequencer) => (None, sequencer.is_idle(partition) || request.is_read()),
        };
        let mut first = None;
        // A wait may outlast its primary, and the router must then send it again: clients give up after two minutes.
        if is_next && request.wait().is_zero() {
            first = match self.partitions.execute(partition, &request, ticket, Duration::ZERO, responder) {
                Executed::Now(Ok(reply)) if !matches!(reply, Reply::KeyIsLocked) => return Submitted::Done(reply),
                Executed::Later => return Submitted::Underway,
                Executed::Now(result) => Some(Attempt::Done(result)),
                Executed::Elsewhere(primary) => Some(Attempt::Elsewhere(primary)),
            };
        }
        let mut admission = admit();
        let mut identity = Identity::new(numbering, partition, &request);
        let first = first.unwrap_or_else(|| {
            let wait = Some(request.wait()).filter(|wait| !wait.is_zero() && admission.may_wait());
            self.first_attempt(partition, &request, &mut identity, wait.unwrap_or_default())
        });
        let router = self.clone();
        let errand = Errand { partition, request, identity, timeouts };
        Submitted::Unfinished(Box::pin(async move { router.finish(errand, first, admission).await }))
    }

    /// Runs a service's request as if it had come by a client's connection. So it needs no ticket, nor a write of its
    /// reply, if this member can apply it at once.
    pub(crate) async fn call_as(
        self: &Arc<Self>,
        partition: PartitionId,
        request: Request,
        numbering: Numbering<'_>,
        timeouts: Timeouts,
    ) -> Result<Reply> {
        let mut retry = None;
        loop {
            let mut reply = None;
            let responder = || {
                let (responder, later) = oneshot::channel();
                reply = Some(later);
                Box::new(responder) as _
            };
            let error =
                match self.submit(partition, request.clone(), numbering, timeouts, responder, Admission::default) {
                    Submitted::Done(reply) => return Ok(reply),
                    Submitted::Unfinished(rest) => return rest.await,
                    Submitted::Underway => match confirmed(reply.ok_or_else(unexpected_reply)?, Duration::ZERO).await {
                        Err(error) => error,
                        reply => return reply,
                    },
                };
            sleep(retry.get_or_insert_with(|| Retry::new(&request, Instant::now() + timeouts.retry)).after(error)?)
                .await;
        }
    }

    pub(crate) fn sequencer(&self) -> Arc<Sequencer> {
        self.sequencer.clone()
    }
}

/// The reply of a request that this member's own copy is holding.
pub(crate) async fn confirmed(reply: oneshot::Receiver<Result<Reply>>, wait: Duration) -> Result<Reply> {
    match timeout(ATTEMPT_TIMEOUT + wait, reply).await {
        Ok(Ok(result)) => result,
        _ => Err(Error::outcome_unknown("the backups did not answer in time")),
    }
}

pub(crate) fn stopped() -> Error {
    Error::new(ErrorKind::Closed, "the member has stopped")
}

pub(crate) fn unexpected_reply() -> Error {
    Error::outcome_unknown("a partition's reply does not fit the request")
}
