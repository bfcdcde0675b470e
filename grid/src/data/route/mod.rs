//! Takes a request to whoever can serve it: this member, a primary elsewhere, or many of them.

mod apart;
mod clients;
mod directory;
mod errand;
#[cfg(feature = "fuzzing")]
pub(crate) mod fuzzing;
mod presence;
mod query;
mod search;
mod survey;

use std::{borrow::Cow, collections::BTreeMap, sync::Arc, time::Duration};

pub(crate) use clients::{Clients, Visit};
use errand::{Errand, Outcome};
use filbert_client::internal::{Answer, Retry};
use filbert_core::replica::{Executed, Responder};
use filbert_io::Host;
use filbert_protocol::{Error, ErrorKind, MemberId, PartitionId, Reply, Request, Result};
use futures_channel::oneshot;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::{catalog::Catalogs, partition::Partitions};
use crate::{
    control::Cluster,
    link::{Links, admission::Admission},
    services::load::Odometer,
};

/// A primary answers long before this, even if it must first evict a silent backup.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(10);
const LONG_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Router {
    pub(crate) host: Host,
    pub(crate) links: Arc<Links>,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) partitions: Arc<Partitions>,
    pub(crate) catalogs: Arc<Catalogs>,
    pub(crate) clients: Clients,
    pub(crate) odometer: Arc<Odometer>,
    /// How often each unsupported call was refused.
    pub(crate) refusals: Mutex<BTreeMap<String, u64>>,
}

/// How long a caller puts up with what its request does not itself ask to wait for.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// With a cluster that cannot serve it.
    pub(crate) retry: Duration,
    /// With another's lock on the key that it writes.
    pub(crate) key: Duration,
}

impl From<Duration> for Patience {
    fn from(either: Duration) -> Self {
        Self { retry: either, key: either }
    }
}

/// A request that has been tried here once, with no waiting.
enum Attempt {
    Done(Result<Reply>),
    Waiting(oneshot::Receiver<Result<Reply>>),
    Elsewhere(MemberId),
}

/// How far [`Router::submit`] got.
pub(crate) enum Submitted {
    Done(Reply),
    /// The responder will be told.
    Underway,
    /// Someone must see this through. Dropping it takes the request out of any line that it is in.
    Unfinished(BoxFuture<'static, Result<Reply>>),
}

impl Router {
    /// Runs a request, and tries again for up to `patience` while that is safe. If this member can
    /// answer at once, it does so with no allocation, timer or hand-off.
    pub(crate) fn call(&self, request: Request, patience: Duration) -> Answer<'_> {
        let Some(partition) = request.partition() else {
            return Answer::later(self.run_apart(request, patience));
        };
        match self.attempt(partition, &request, request.wait()) {
            Attempt::Done(Ok(reply)) if !matches!(reply, Reply::KeyIsLocked) => Answer::now(Ok(reply)),
            first => Answer::later(self.finish(partition, request, first, (patience.into(), Admission::default()))),
        }
    }

    /// Like [`call`](Self::call), but it needs no task even if the reply must wait for the backups.
    pub(crate) fn submit(
        self: &Arc<Self>,
        (partition, request): (Option<PartitionId>, Request),
        patience: Patience,
        responder: impl FnOnce() -> Box<dyn Responder>,
        admit: impl FnOnce() -> Admission,
    ) -> Submitted {
        let Some(partition) = partition else {
            let (router, admission) = (self.clone(), admit());
            return Submitted::Unfinished(Box::pin(async move {
                let _admission = admission;
                router.run_apart(request, patience.retry).await
            }));
        };
        let (first, admission) = match request.wait() {
            Duration::ZERO => match self.partitions.execute(partition, (&request, Duration::ZERO), responder) {
                Executed::Now(Ok(reply)) if !matches!(reply, Reply::KeyIsLocked) => return Submitted::Done(reply),
                Executed::Later => return Submitted::Underway,
                Executed::Now(result) => (Attempt::Done(result), admit()),
                Executed::Elsewhere(primary) => (Attempt::Elsewhere(primary), admit()),
            },
            // It may outlast its primary, and is then ours to send again: clients give up after two minutes.
            wait => {
                let mut admission = admit();
                let wait = if admission.may_wait() { wait } else { Duration::ZERO };
                (self.attempt(partition, &request, wait), admission)
            }
        };
        let router = self.clone();
        Submitted::Unfinished(Box::pin(
            async move { router.finish(partition, request, first, (patience, admission)).await },
        ))
    }

    fn attempt(&self, partition: PartitionId, request: &Request, wait: Duration) -> Attempt {
        if self.host.is_stopped() {
            return Attempt::Done(Err(stopped()));
        }
        let mut reply = None;
        let executed = self.partitions.execute(partition, (request, wait), || {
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

    async fn finish(
        &self,
        partition: PartitionId,
        request: Request,
        mut attempt: Attempt,
        (patience, mut admission): (Patience, Admission),
    ) -> Result<Reply> {
        // With no room to wait it is tried all the same, since it may be what the others wait for.
        let is_turned_away = !request.wait().is_zero() && !admission.is_in_line();
        let (began, mut wait) = (Instant::now(), if is_turned_away { Duration::ZERO } else { request.wait() });
        let (mut retry, mut wait_ends) = (Retry::new(&request, began + wait + patience.retry), began + wait);
        loop {
            let result = match attempt {
                Attempt::Done(result) => result,
                // It would still be waiting when this member closes its connections, with an unknown outcome.
                Attempt::Elsewhere(_) if wait > LONG_WAIT && self.cluster.is_leaving() => {
                    return Err(retry.conclude(Error::unavailable("this member is leaving; ask another")));
                }
                Attempt::Elsewhere(primary) => {
                    let errand = Errand::Run(partition, Cow::Borrowed(&request), wait);
                    self.send(primary, &errand, ATTEMPT_TIMEOUT + wait).await.and_then(Outcome::into_reply)
                }
                Attempt::Waiting(reply) => confirmed(reply, wait).await,
            };
            match result {
                Ok(reply) if is_turned_away && reply.is_timed_out_wait() => return Err(retry.conclude(no_room())),
                Ok(Reply::KeyIsLocked) if !admission.may_wait() => return Err(no_room()),
                Ok(Reply::KeyIsLocked) if began.elapsed() < patience.key => {
                    wait_ends = began + patience.key;
                    retry.extend(wait_ends + patience.retry);
                }
                Ok(Reply::KeyIsLocked) => return Err(Error::unavailable("another holder has locked the key")),
                Ok(reply) => return Ok(reply),
                Err(error) => sleep(retry.after(error)?).await,
            }
            wait = wait_ends - Instant::now();
            attempt = self.attempt(partition, &request, wait);
        }
    }

    /// Counts a refusal for the status. There are only so many features, but any number of message types.
    pub(crate) fn count_refusal(&self, refusal: &Error) {
        if refusal.kind() == ErrorKind::Forbidden {
            return self.clients.count(|counts| &mut counts.forbidden);
        }
        let Some(what) = refusal.feature() else { return };
        let mut refusals = self.refusals.lock();
        let what = if refusals.len() < 64 || refusals.contains_key(what) { what } else { "others" };
        *refusals.entry(what.chars().take(100).collect()).or_default() += 1;
    }
}

/// The reply of a request that this member's own copy is holding.
async fn confirmed(reply: oneshot::Receiver<Result<Reply>>, wait: Duration) -> Result<Reply> {
    match timeout(ATTEMPT_TIMEOUT + wait, reply).await {
        Ok(Ok(result)) => result,
        _ => Err(Error::outcome_unknown("the backups did not answer in time")),
    }
}

fn no_room() -> Error {
    Error::unavailable("too many of this connection's requests are waiting")
}

fn stopped() -> Error {
    Error::new(ErrorKind::Closed, "the member has stopped")
}

fn misfit() -> Error {
    Error::outcome_unknown("a partition's reply does not fit the request")
}
