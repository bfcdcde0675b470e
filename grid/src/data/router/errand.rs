//! Sees one request through from its first attempt: forwards it, awaits it, and tries again.

use std::{borrow::Cow, sync::Arc, time::Duration};

use filbert_client::internal::{Retry, Sequencer, Turn};
use filbert_core::replica::Executed;
use filbert_protocol::{Error, ErrorKind, MemberId, PartitionId, Reply, Request, Result, Ticket};
use futures_channel::oneshot;
use tokio::time::{Instant, sleep};

use super::{
    ATTEMPT_TIMEOUT, Numbering, Router, Timeouts, confirmed,
    forward::{ForwardedRequest, too_long},
    stopped,
};
use crate::link::admission::Admission;

/// A member that is leaving does not forward a request that may wait for longer than this.
const LONG_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Errand {
    pub(super) partition: PartitionId,
    pub(super) request: Request,
    pub(super) identity: Identity,
    pub(super) timeouts: Timeouts,
}

/// What makes several attempts one request.
pub(super) enum Identity {
    /// A read needs nothing.
    Read,
    /// The write's place among its caller's, with the ticket of its present attempt once it has one.
    Turn(Turn<Arc<Sequencer>>, Option<Ticket>),
    /// The client's own ticket. It is then for the client to try again, which alone knows the order of its writes.
    Given(Ticket),
}

/// What came of giving a request to this member's own copy.
pub(super) enum Attempt {
    Done(Result<Reply>),
    Waiting(oneshot::Receiver<Result<Reply>>),
    Elsewhere(MemberId),
    /// Nothing yet, since an earlier write must go first.
    Held,
}

impl Identity {
    #[inline]
    pub(super) fn new(numbering: Numbering<'_>, partition: PartitionId, request: &Request) -> Self {
        match numbering {
            Numbering::Client(&ticket) => Self::Given(ticket),
            Numbering::Member(sequencer) => Turn::take(|| sequencer.clone(), Some(partition), request)
                .map_or(Self::Read, |turn| Self::Turn(turn, None)),
        }
    }

    #[inline]
    fn ticket(&self) -> Option<&Ticket> {
        match self {
            Self::Read => None,
            Self::Turn(_, ticket) => ticket.as_ref(),
            Self::Given(ticket) => Some(ticket),
        }
    }
}

impl Router {
    #[inline]
    pub(super) fn first_attempt(
        &self,
        partition: PartitionId,
        request: &Request,
        identity: &mut Identity,
        wait: Duration,
    ) -> Attempt {
        if !self.try_ticket(identity) {
            return Attempt::Held;
        }
        self.attempt(partition, request, identity.ticket(), wait)
    }

    /// Says whether an attempt may be made.
    #[inline]
    fn try_ticket(&self, identity: &mut Identity) -> bool {
        let Identity::Turn(turn, ticket @ None) = identity else { return true };
        *ticket = turn.try_ticket(self.partitions.revision());
        ticket.is_some()
    }

    fn attempt(&self, partition: PartitionId, request: &Request, ticket: Option<&Ticket>, wait: Duration) -> Attempt {
        if self.host.is_stopped() {
            return Attempt::Done(Err(stopped()));
        }
        let mut reply = None;
        let executed = self.partitions.execute(partition, request, ticket, wait, || {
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

    pub(super) async fn finish(&self, errand: Errand, mut attempt: Attempt, mut admission: Admission) -> Result<Reply> {
        let Errand { partition, request, mut identity, timeouts } = errand;
        // A request with no room to wait is tried all the same, since it may be what the others wait for.
        let is_turned_away = !request.wait().is_zero() && !admission.is_in_line();
        let began = Instant::now();
        let mut wait = if is_turned_away { Duration::ZERO } else { request.wait() };
        let mut wait_ends = began + wait;
        let mut retry = match identity {
            Identity::Turn(..) => Retry::with_ticket(wait_ends + timeouts.retry),
            Identity::Read | Identity::Given(_) => Retry::new(&request, wait_ends + timeouts.retry),
        };
        loop {
            let result = match attempt {
                Attempt::Done(result) => Some(result),
                Attempt::Held => None,
                // The request would still be waiting when this member closes its connections, with an unknown outcome.
                Attempt::Elsewhere(_) if wait > LONG_WAIT && self.cluster.is_leaving() && !retry.is_in_doubt() => {
                    return Err(Error::unavailable("this member is leaving; ask another"));
                }
                Attempt::Elsewhere(_) if !self.try_ticket(&mut identity) => None,
                Attempt::Elsewhere(primary) => {
                    let ticket = identity.ticket().copied();
                    let forwarded = ForwardedRequest { partition, request: Cow::Borrowed(&request), ticket, wait };
                    let result =
                        outlast(&mut identity, wait, self.ask(primary, &forwarded, ATTEMPT_TIMEOUT + wait)).await;
                    if !request.is_read() && result.as_ref().is_err_and(|error| *error == too_long()) {
                        return Err(Error::unknowable("it was applied, but its reply is too long to forward"));
                    }
                    Some(result)
                }
                Attempt::Waiting(reply) => Some(outlast(&mut identity, wait, confirmed(reply, wait)).await),
            };
            match result {
                None => {}
                Some(Ok(reply)) if is_turned_away && reply.is_timed_out_wait() => return Err(retry.conclude(no_room())),
                Some(Ok(Reply::KeyIsLocked)) if !admission.may_wait() => return Err(retry.conclude(no_room())),
                Some(Ok(Reply::KeyIsLocked)) if began.elapsed() < timeouts.key_lock => {
                    wait_ends = began + timeouts.key_lock;
                    retry.extend(wait_ends + timeouts.retry);
                }
                Some(Ok(Reply::KeyIsLocked)) => {
                    return Err(retry.conclude(Error::unavailable("another holder has locked the key")));
                }
                Some(Ok(reply)) => return Ok(reply),
                Some(Err(error)) => {
                    let is_hopeless = Instant::now() > wait_ends + timeouts.retry_if_unfit && !self.is_fit();
                    match &mut identity {
                        Identity::Given(_) => return Err(error),
                        _ if is_hopeless && !retry.is_in_doubt() && error.kind() == ErrorKind::Unavailable => {
                            return Err(error);
                        }
                        Identity::Turn(turn, _) => _ = turn.pause_after(error, &mut retry).await?,
                        Identity::Read => sleep(retry.after(error)?).await,
                    }
                }
            }
            if let Identity::Turn(turn, ticket) = &mut identity {
                let next = turn.ticket(|| self.partitions.revision(), wait_ends + timeouts.retry).await;
                *ticket = Some(next.map_err(|error| retry.conclude(error))?);
            }
            wait = wait_ends - Instant::now();
            attempt = self.attempt(partition, &request, identity.ticket(), wait);
        }
    }

    fn is_fit(&self) -> bool {
        self.cluster.lease().is_held(self.host.now()) && !self.cluster.is_leaving()
    }
}

async fn outlast<T>(identity: &mut Identity, wait: Duration, attempt: impl Future<Output = T>) -> T {
    match identity {
        Identity::Turn(turn, _) if !wait.is_zero() => turn.outlast(attempt).await,
        _ => attempt.await,
    }
}

fn no_room() -> Error {
    Error::unavailable("too many of this connection's requests are waiting")
}
