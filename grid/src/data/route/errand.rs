//! What one member asks of another on its callers' behalf.

use std::{borrow::Cow, io, sync::Arc, time::Duration};

use filbert_core::replica::{Executed, Responder};
use filbert_protocol::{Error, MemberId, PartitionId, Reply, Request, Result};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    Router, misfit,
    search::{Hunt, Searched},
    survey::Question,
};
use crate::link::{Call, Caller, Inbound, Lane, LinkError};

#[derive(Serialize, Deserialize)]
pub(super) enum Errand<'a> {
    /// A request, and how long it may wait for other callers. It is never forwarded twice: if the table
    /// has moved on, the sender is refused and tries again.
    Run(PartitionId, Cow<'a, Request>, Duration),
    Search(Cow<'a, Hunt>, Vec<PartitionId>),
    /// Asks which of these clients are connected.
    RollCall(Vec<Uuid>),
    Ask(Question),
}

#[derive(Serialize, Deserialize)]
pub(super) enum Outcome {
    Reply(Reply),
    Searched(Box<Searched>),
    Present(Vec<Uuid>),
}

impl Call for Errand<'_> {
    const LANE: Lane = Lane::Forward;
    type Answer = Result<Outcome>;
}

impl Router {
    pub(super) async fn send(&self, to: MemberId, errand: &Errand<'_>, patience: Duration) -> Result<Outcome> {
        // The table can name an earlier session of this very member.
        if to == self.links.me() {
            return Err(Error::unavailable("the partition is moving to a new primary"));
        }
        // Without a lease this member is probably cut off. A write sent into the cut would have an
        // unknown outcome, where a refusal lets the client try another member.
        if !self.cluster.lease().is_held(self.host.now()) {
            return Err(Error::unavailable("this member has no lease; it may be cut off from a quorum"));
        }
        self.links.call(to, errand, patience).await.map_err(|error| match error {
            LinkError::Unsent(_) => Error::unavailable(error.to_string()),
            LinkError::Unanswered(_) => Error::outcome_unknown(error.to_string()),
        })?
    }

    pub(crate) async fn serve(self: &Arc<Self>, link: Inbound) -> io::Result<()> {
        let (scope, _stops_searches) = self.host.scope();
        link.serve(|errand: Errand<'static>, caller| match errand {
            Errand::Run(partition, request, wait) => self.run_for(caller, partition, (&request, wait)),
            Errand::Search(hunt, partitions) => {
                let (router, caller) = (self.clone(), caller.watched());
                scope.spawn(async move {
                    let searched = router.search_for(&hunt, partitions, || caller.is_gone()).await;
                    answer(caller, searched.map(|searched| Outcome::Searched(Box::new(searched))));
                });
            }
            Errand::Ask(question) => {
                let router = self.clone();
                scope.spawn(async move { answer(caller, router.answer(question).await.map(Outcome::Reply)) });
            }
            Errand::RollCall(clients) => answer(caller, Ok(Outcome::Present(self.clients.present(clients)))),
        })
        .await
    }

    fn run_for(&self, caller: Caller<Errand<'static>>, partition: PartitionId, (request, wait): (&Request, Duration)) {
        let mut caller = Some(if wait.is_zero() { caller } else { caller.watched() });
        let take = || Box::new(caller.take().expect("it is taken at most once")) as Box<dyn Responder>;
        let result = match self.partitions.execute(partition, (request, wait), take) {
            Executed::Now(result) => result.map(Outcome::Reply),
            _ => Err(Error::unavailable(format!("partition {partition} is moving to a new primary"))),
        };
        if let Some(caller) = caller {
            answer(caller, result);
        }
    }
}

impl Outcome {
    pub(super) fn into_reply(self) -> Result<Reply> {
        if let Self::Reply(reply) = self { Ok(reply) } else { Err(misfit()) }
    }
}

impl Responder for Caller<Errand<'static>> {
    fn respond(self: Box<Self>, result: Result<Reply>) {
        answer(*self, result.map(Outcome::Reply));
    }

    fn is_gone(&self) -> bool {
        Caller::is_gone(self)
    }

    fn may_wait(&mut self) -> bool {
        self.admission.may_wait()
    }
}

fn answer(caller: Caller<Errand<'static>>, outcome: Result<Outcome>) {
    caller
        .answer_or(&outcome, || Err(Error::invalid("one member's part of the reply is over 128 MiB; iterate instead")));
}

#[test]
fn golden_bytes() {
    crate::golden::check_call::<Errand<'static>>("forward");
}
