//! Takes a request to whoever can serve it: this member, a primary elsewhere, or many of them.

mod spread;

use std::{io, sync::Arc, time::Duration};

use filbert_client::internal::Retry;
use filbert_protocol::{Error, ErrorKind, MemberId, PartitionId, Reply, Request, Result};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use crate::{
    catalog::Catalogs,
    cluster::Cluster,
    env::Host,
    link::{Call, Caller, Inbound, Lane, LinkError, Links},
    partition::{Executed, Partitions, Responder},
};

/// A primary answers long before this, even if it must first evict a silent backup.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);

/// A request on its way to the primary. It is never forwarded twice: if the table has moved on,
/// the sender is refused and tries again.
#[derive(Serialize, Deserialize)]
struct Forward(PartitionId, Request);

impl Call for Forward {
    const LANE: Lane = Lane::Forward;
    type Answer = Result<Reply>;
}

pub(crate) struct Router {
    pub(crate) host: Host,
    pub(crate) links: Arc<Links>,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) partitions: Arc<Partitions>,
    pub(crate) catalogs: Arc<Catalogs>,
}

impl Router {
    /// Runs a request, and tries again for up to `patience` while that is safe.
    pub(crate) async fn run(&self, request: Request, patience: Duration) -> Result<Reply> {
        let deadline = Instant::now() + patience;
        match (request.partition(), request) {
            (_, Request::Admin(op)) => self.cluster.administer(op).await,
            (_, Request::Catalog(name, op)) => self.catalogs.execute(name, op).await,
            (Some(partition), request) => self.run_at(Forward(partition, request), deadline).await,
            (None, request) => {
                let (gather, parts) = spread::split(request);
                let parts = parts.into_iter().map(|(partition, part)| self.run_at(Forward(partition, part), deadline));
                gather.combine(join_all(parts).await)
            }
        }
    }

    /// Like [`run`](Self::run), but with no task and no hand-off if the primary is here.
    pub(crate) fn submit(self: &Arc<Self>, request: Request, patience: Duration, responder: Box<dyn Responder>) {
        let mut responder = Some(responder);
        let take = || responder.take().expect("it is taken at most once");
        let executed = request.partition().map(|partition| self.partitions.execute(partition, &request, take));
        match (executed, responder) {
            (_, None) => {}
            (Some(Executed::Now(Ok(reply))), Some(responder)) => responder.respond(Ok(reply)),
            (_, Some(responder)) => {
                let router = self.clone();
                self.host.spawn(async move { responder.respond(router.run(request, patience).await) });
            }
        }
    }

    async fn run_at(&self, forward: Forward, deadline: Instant) -> Result<Reply> {
        let mut retry = Retry::new(&forward.1, deadline);
        loop {
            match self.attempt(&forward).await {
                Ok(reply) => return Ok(reply),
                Err(error) => sleep(retry.after(error)?).await,
            }
        }
    }

    async fn attempt(&self, forward @ Forward(partition, request): &Forward) -> Result<Reply> {
        if self.host.is_stopped() {
            return Err(Error::new(ErrorKind::Closed, "the member has stopped"));
        }
        let (mut reply, patience) = (None, ATTEMPT_TIMEOUT + request.wait());
        let executed = self.partitions.execute(*partition, request, || {
            let (responder, later) = oneshot::channel();
            reply = Some(later);
            Box::new(responder)
        });
        match (executed, reply) {
            (Executed::Now(result), _) => result,
            (Executed::Elsewhere(primary), _) => self.forward(primary, forward, patience).await,
            (Executed::Later, reply) => {
                let reply = timeout(patience, async { reply?.await.ok() }).await.ok().flatten();
                reply.unwrap_or_else(|| Err(Error::outcome_unknown("the backups did not answer in time")))
            }
        }
    }

    async fn forward(&self, primary: MemberId, forward: &Forward, patience: Duration) -> Result<Reply> {
        // The table can name an earlier session of this very member.
        if primary == self.links.me() {
            return Err(not_primary(forward.0));
        }
        // Without a lease this member is probably cut off. A write sent into the cut would have an
        // unknown outcome, where a refusal lets the client try another member.
        if !self.cluster.lease().is_held(self.host.now()) {
            return Err(Error::unavailable("this member has no lease; it may be cut off from a quorum"));
        }
        self.links.call(primary, forward, patience).await.map_err(|error| match error {
            LinkError::Unsent(_) => Error::unavailable(error.to_string()),
            LinkError::Unanswered(_) => Error::outcome_unknown(error.to_string()),
        })?
    }

    /// Serves requests that other members forward.
    pub(crate) async fn serve(&self, link: Inbound) -> io::Result<()> {
        link.serve(|Forward(partition, request), caller| {
            let mut caller = Some(caller);
            let take = || Box::new(caller.take().expect("it is taken at most once")) as Box<dyn Responder>;
            match (self.partitions.execute(partition, &request, take), caller) {
                (Executed::Now(result), Some(caller)) => answer(caller, &result),
                (_, Some(caller)) => caller.answer(&Err(not_primary(partition))),
                (_, None) => {}
            }
        })
        .await
    }
}

impl Responder for Caller<Forward> {
    fn respond(self: Box<Self>, result: Result<Reply>) {
        answer(*self, &result);
    }

    fn is_gone(&self) -> bool {
        self.pusher().is_closed()
    }
}

/// Only a read of many entries can have too long a reply.
fn answer(caller: Caller<Forward>, result: &Result<Reply>) {
    caller.answer_or(result, || {
        Err(Error::invalid("one partition's part of the reply is over 128 MiB; iterate instead"))
    });
}

fn not_primary(partition: PartitionId) -> Error {
    Error::unavailable(format!("partition {partition} is moving to a new primary"))
}
