//! The future that a backend returns for a request.
//!
//! Boxing a future for each call would cost as much as an embedded read. So an [`Answer`] holds the two common cases
//! inline: a reply that is known already, and a first attempt that a remote client has sent.

use std::{
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use filbert_protocol::{Error, PartitionId, Reply, Request, Result, wire::Message};
use futures_util::future::BoxFuture;
use tokio::{sync::oneshot, time::Instant};

use super::{Sequencer, Turn};

/// A backend's reply. The usual ways to get one need no boxed future.
pub struct Answer<'a>(State<'a>);

#[expect(clippy::large_enum_variant, reason = "the large one is what a box would be too dear for")]
enum State<'a> {
    Now(Result<Reply>),
    Sent(Sent<'a>),
    Later(BoxFuture<'a, Result<Reply>>),
}

/// A remote client's first attempt at a request.
pub(crate) struct Sent<'a> {
    pub(crate) sender: &'a dyn Resend,
    pub(crate) request: Request,
    pub(crate) partition: Option<PartitionId>,
    pub(crate) turn: Option<Turn<&'a Sequencer>>,
    pub(crate) deadline: Instant,
    pub(crate) reply: PendingReply,
}

/// Takes over when a first attempt has failed.
pub(crate) trait Resend: Sync {
    fn resend<'a>(&'a self, failed: Sent<'a>, error: Error) -> Answer<'a>;
}

/// The message that answers a request in flight.
pub(crate) struct PendingReply(pub(crate) oneshot::Receiver<Result<Message>>);

impl Future for PendingReply {
    type Output = Result<Message>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<Message>> {
        let dropped = |_| Err(Error::outcome_unknown("the connection was dropped"));
        Pin::new(&mut self.0).poll(context).map(|reply| reply.unwrap_or_else(dropped))
    }
}

impl<'a> Answer<'a> {
    /// An answer that is known already.
    #[inline]
    pub fn now(result: Result<Reply>) -> Self {
        Self(State::Now(result))
    }

    /// An answer to wait for.
    pub fn later(result: impl Future<Output = Result<Reply>> + Send + 'a) -> Self {
        Self(State::Later(Box::pin(result)))
    }

    pub(crate) fn sent(sent: Sent<'a>) -> Self {
        Self(State::Sent(sent))
    }
}

impl Future for Answer<'_> {
    type Output = Result<Reply>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<Reply>> {
        loop {
            let failed = match &mut self.0 {
                State::Now(result) => return Poll::Ready(mem::replace(result, Ok(Reply::Done))),
                State::Later(later) => return later.as_mut().poll(context),
                State::Sent(sent) => match ready!(Pin::new(&mut sent.reply).poll(context))
                    .and_then(|message| message.reply(sent.request.form().reply))
                {
                    Ok(reply) => {
                        sent.turn = None;
                        return Poll::Ready(Ok(reply));
                    }
                    Err(error) => error,
                },
            };
            if let State::Sent(sent) = mem::replace(&mut self.0, State::Now(Ok(Reply::Done))) {
                *self = sent.sender.resend(sent, failed);
            }
        }
    }
}
