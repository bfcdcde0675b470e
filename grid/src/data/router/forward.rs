//! Requests on their way to a primary on another member.

use std::{borrow::Cow, io, time::Duration};

use filbert_core::replica::{Executed, Responder};
use filbert_protocol::{Error, MemberId, PartitionId, Reply, Request, Result, Ticket};
use serde::{Deserialize, Serialize};

use super::Router;
use crate::link::{Call, Caller, Inbound, Lane, LinkError};

/// A request is never forwarded twice. If the table has moved on, the sender is refused and tries again.
#[derive(Serialize, Deserialize)]
pub(crate) struct ForwardedRequest<'a> {
    pub(super) partition: PartitionId,
    pub(crate) request: Cow<'a, Request>,
    pub(crate) ticket: Option<Ticket>,
    /// How much longer it may wait for other callers.
    pub(super) wait: Duration,
}

impl Call for ForwardedRequest<'_> {
    const LANE: Lane = Lane::Forward;
    type Answer = Result<Reply>;
}

impl Router {
    /// Calls another member on a caller's behalf. An error says whether the call may have arrived.
    pub(crate) async fn ask<T>(
        &self,
        to: MemberId,
        call: &impl Call<Answer = Result<T>>,
        timeout: Duration,
    ) -> Result<T> {
        // The table can name an earlier session of this very member.
        if to == self.links.me() {
            return Err(Error::unavailable("the partition is moving to a new primary"));
        }
        // Without a lease this member is probably cut off. A write sent into the cut would have an
        // unknown outcome, where a refusal lets the client try another member.
        if !self.cluster.lease().is_held(self.host.now()) {
            return Err(Error::unavailable("this member has no lease; it may be cut off from a quorum"));
        }
        self.links.call(to, call, timeout).await.map_err(|error| match error {
            LinkError::Unsent(_) => Error::unavailable(error.to_string()),
            LinkError::Unanswered(_) => Error::outcome_unknown(error.to_string()),
        })?
    }

    /// Runs the requests that another member forwards, until the link breaks.
    pub(crate) async fn serve(&self, link: Inbound) -> io::Result<()> {
        link.serve(
            |ForwardedRequest { partition, request, ticket, wait }, caller: Caller<ForwardedRequest<'static>>| {
                let mut caller = Some(if wait.is_zero() { caller } else { caller.watched() });
                let take = || Box::new(caller.take().expect("it is taken at most once")) as Box<dyn Responder>;
                let result = match self.partitions.execute(partition, &request, ticket.as_ref(), wait, take) {
                    Executed::Later => return,
                    Executed::Now(result) => result,
                    Executed::Elsewhere(_) => {
                        Err(Error::unavailable(format!("partition {partition} is moving to a new primary")))
                    }
                };
                if let Some(caller) = caller {
                    answer(caller, result);
                }
            },
        )
        .await
    }
}

impl Responder for Caller<ForwardedRequest<'static>> {
    fn respond(self: Box<Self>, result: Result<Reply>) {
        answer(*self, result);
    }

    fn is_gone(&self) -> bool {
        Caller::is_gone(self)
    }

    fn may_wait(&mut self) -> bool {
        self.admission.may_wait()
    }
}

/// Answers what [`Router::ask`] sent, with an error if the result does not fit in a frame.
pub(crate) fn answer<T>(caller: Caller<impl Call<Answer = Result<T>>>, result: Result<T>) {
    caller.answer_or(&result, || Err(too_long()));
}

pub(super) fn too_long() -> Error {
    Error::invalid("one member's part of the reply is over 128 MiB; iterate instead")
}

#[test]
fn golden_bytes() {
    crate::golden::check_call::<ForwardedRequest<'static>>("forward");
}
