//! Takes a request to whoever can serve it: this member, a primary elsewhere, or many of them.

mod spread;

use std::{io, sync::Arc, time::Duration};

use filbert_client::internal::{Answer, Retry};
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
    env::{Host, Turn},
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

/// A request that has been tried here once, with no waiting.
enum Attempt {
    Done(Result<Reply>),
    Waiting(oneshot::Receiver<Result<Reply>>),
    Elsewhere(MemberId),
}

impl Router {
    /// Runs a request, and tries again for up to `patience` while that is safe. If this member can
    /// answer at once, it does so with no allocation, timer or hand-off.
    pub(crate) fn call(&self, request: Request, patience: Duration) -> Answer<'_> {
        let Some(partition) = request.partition() else {
            return Answer::later(self.run_apart(request, patience));
        };
        match self.attempt(partition, &request) {
            Attempt::Done(Ok(reply)) => Answer::now(Ok(reply)),
            first => Answer::later(self.finish(Forward(partition, request), first, Instant::now() + patience)),
        }
    }

    /// Like [`call`](Self::call), but it needs no task even if the reply must wait for the backups.
    /// It returns the reply, or else gives it to a `responder`.
    pub(crate) fn submit(
        self: &Arc<Self>,
        (partition, request): (Option<PartitionId>, Request),
        patience: Duration,
        responder: impl Fn() -> Box<dyn Responder>,
    ) -> Option<Reply> {
        match partition.map(|partition| self.partitions.execute(partition, &request, &responder)) {
            Some(Executed::Now(Ok(reply))) => return Some(reply),
            Some(Executed::Later) => {}
            _ => {
                let (router, responder) = (self.clone(), responder());
                self.host.spawn(async move { responder.respond(router.call(request, patience).await) });
            }
        }
        None
    }

    /// Runs a request that has no one partition.
    async fn run_apart(&self, request: Request, patience: Duration) -> Result<Reply> {
        let (gather, parts) = match request {
            Request::Admin(op) => return self.cluster.administer(op).await,
            Request::Catalog(name, op) => return self.catalogs.execute(name, op).await,
            request => spread::split(request),
        };
        let (mut turn, mut begun) = (Turn::begin(&self.host), Vec::with_capacity(parts.len()));
        for (partition, part) in parts {
            begun.push((self.attempt(partition, &part), Forward(partition, part)));
            turn.end_if_long().await;
        }
        let deadline = Instant::now() + patience;
        gather.combine(join_all(begun.into_iter().map(|(first, part)| self.finish(part, first, deadline))).await)
    }

    fn attempt(&self, partition: PartitionId, request: &Request) -> Attempt {
        if self.host.is_stopped() {
            return Attempt::Done(Err(Error::new(ErrorKind::Closed, "the member has stopped")));
        }
        let mut reply = None;
        let executed = self.partitions.execute(partition, request, || {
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

    async fn finish(&self, forward: Forward, mut attempt: Attempt, deadline: Instant) -> Result<Reply> {
        let Forward(partition, request) = &forward;
        let (mut retry, patience) = (Retry::new(request, deadline), ATTEMPT_TIMEOUT + request.wait());
        loop {
            let result = match attempt {
                Attempt::Done(result) => result,
                Attempt::Elsewhere(primary) => self.forward(primary, &forward, patience).await,
                Attempt::Waiting(reply) => match timeout(patience, reply).await {
                    Ok(Ok(result)) => result,
                    _ => Err(Error::outcome_unknown("the backups did not answer in time")),
                },
            };
            match result {
                Ok(reply) => return Ok(reply),
                Err(error) => sleep(retry.after(error)?).await,
            }
            attempt = self.attempt(*partition, request);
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
