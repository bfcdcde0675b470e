use std::{
    mem,
    pin::Pin,
    task::{Context, Poll, ready},
};

use filbert_protocol::{Reply, Result};
use futures_util::future::BoxFuture;

use crate::remote::Sent;

/// A backend's reply. The usual ways to get one need no boxed future.
pub struct Answer<'a>(State<'a>);

enum State<'a> {
    Now(Result<Reply>),
    Sent(Sent<'a>),
    Later(BoxFuture<'a, Result<Reply>>),
}

impl<'a> Answer<'a> {
    /// One that is known already.
    #[inline]
    pub fn now(result: Result<Reply>) -> Self {
        Self(State::Now(result))
    }

    /// One to wait for.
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
                State::Sent(sent) => match ready!(sent.poll(context)) {
                    Ok(reply) => return Poll::Ready(Ok(reply)),
                    Err(error) => error,
                },
            };
            if let State::Sent(sent) = mem::replace(&mut self.0, State::Now(Ok(Reply::Done))) {
                *self = sent.retry(failed);
            }
        }
    }
}
