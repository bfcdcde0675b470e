//! The answering end of a link.
//!
//! Calls are handed over in the order in which they came, and may be answered in any order. The link is not read
//! while too many calls are unanswered, or too many answers unread, which slows the caller down.

use std::{collections::BTreeSet, io, marker::PhantomData, sync::Arc, time::Duration};

use filbert_core::cluster::Start;
use filbert_io::{Host, Outbox, Socket};
use filbert_protocol::{MemberId, codec};
use parking_lot::Mutex;
use serde::Serialize;
use tokio::{sync::Semaphore, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    Call, Greeting, Hello, Lane,
    admission::{Admission, Line, PERMIT_BYTES},
    frame::{self, CONGESTED, Frame, Frames, OVERFLOWING, UNASKED},
    handshake::{self, Received},
};

/// Unanswered calls hold a permit each, and one more for every `PERMIT_BYTES` of their length.
const PERMITS: usize = 1 << 16;
/// How long a caller may leave its answers unread.
const STALL: Duration = Duration::from_secs(10);

const _: () = assert!(frame::MAX_FRAME / PERMIT_BYTES < PERMITS);

/// A peer's connection that has passed the handshake.
pub(crate) struct Inbound {
    host: Host,
    pub(super) socket: Box<dyn Socket>,
    pub(crate) lane: Lane,
    pub(crate) from: MemberId,
    pub(super) start: Start,
    /// The protocol version that the handshake agreed on.
    pub(crate) version: u16,
    /// Cancelled when this member changes its id or cluster. A recovered cluster, for example, must not hear
    /// the old one's Raft.
    pub(crate) outdated: CancellationToken,
}

impl Inbound {
    pub(super) async fn accept(
        host: Host,
        mut socket: Box<dyn Socket>,
        greet: impl FnOnce(&Hello) -> Greeting,
        outdated: CancellationToken,
    ) -> io::Result<Option<Self>> {
        let hello = timeout(handshake::TIMEOUT, handshake::receive::<Hello>(&mut socket)).await?;
        if hello.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Unsupported) {
            // The peer is sent just our versions, so that it can say why it was refused.
            timeout(handshake::TIMEOUT, handshake::send(&mut socket, &[], &())).await??;
        }
        let Received { message: hello, version } = hello?;
        let greeting = greet(&hello);
        timeout(handshake::TIMEOUT, handshake::send(&mut socket, &[], &greeting)).await??;
        let purpose = hello.purpose.filter(|_| greeting.refusal.is_none());
        Ok(purpose.map(|purpose| Self {
            host,
            socket,
            lane: purpose.lane,
            from: hello.info.member,
            start: hello.info.start,
            version,
            outdated,
        }))
    }

    /// Hands each call to `handle`, in order, until the link breaks.
    pub(crate) async fn serve<C: Call>(self, mut handle: impl FnMut(C, Caller<C>)) -> io::Result<()> {
        let permits = Arc::new(Semaphore::new(PERMITS));
        let line = Line::new(PERMITS, None);
        let awaited = Arc::<Mutex<BTreeSet<u64>>>::default();
        let read = async |mut frames: Frames, pusher: Pusher| {
            loop {
                let Frame { number, body } = frames.next().await?;
                if body.is_empty() {
                    awaited.lock().remove(&number);
                    continue;
                }
                let mut admission = Admission::default();
                if number != UNASKED {
                    let weight = 1 + body.len() / PERMIT_BYTES;
                    if pusher.0.backlog() > CONGESTED || permits.available_permits() < weight {
                        frames.line.write_until(timeout(STALL, pusher.0.room(CONGESTED))).await??;
                        let _ = frames.line.write_until(permits.acquire_many(weight as u32)).await?;
                    }
                    admission = Admission::new(&permits, &line, weight as u32);
                }
                let caller = Caller {
                    pusher: pusher.clone(),
                    number,
                    awaited: awaited.clone(),
                    is_watched: false,
                    admission,
                    call: PhantomData,
                };
                handle(codec::decode(&body)?, caller);
            }
        };
        self.run(read).await
    }

    /// Serves calls that have no answer. `handle` gets those that came together, up to `most` at a time.
    pub(crate) async fn listen<C: Call<Answer = ()>>(
        self,
        most: usize,
        mut handle: impl FnMut(&mut Vec<C>),
    ) -> io::Result<()> {
        let read = async |mut frames: Frames, _| {
            let mut batch = Vec::with_capacity(most);
            loop {
                batch.push(codec::decode(&frames.next().await?.body)?);
                while batch.len() < most
                    && let Some(Frame { body, .. }) = frames.buffered()?
                {
                    batch.push(codec::decode(&body)?);
                }
                handle(&mut batch);
                batch.clear();
            }
        };
        self.run(read).await
    }

    async fn run(self, read: impl AsyncFnOnce(Frames, Pusher) -> io::Result<()>) -> io::Result<()> {
        tracing::debug!(member = %self.from, lane = ?self.lane, version = self.version, "serving a link");
        let outbox = Arc::<Outbox>::default();
        let result = tokio::select! {
            biased;
            () = self.outdated.cancelled() => Ok(()),
            never = frame::send_keepalives(&self.host, &outbox, self.lane) => never,
            result = read(Frames::new(self.socket, outbox.clone(), self.lane), Pusher(outbox.clone())) => result,
        };
        outbox.close();
        result
    }
}

/// The way back to whoever made one call.
pub(crate) struct Caller<C> {
    pusher: Pusher,
    number: u64,
    /// The link's watched calls that have been neither answered nor given up.
    awaited: Arc<Mutex<BTreeSet<u64>>>,
    is_watched: bool,
    pub(crate) admission: Admission,
    call: PhantomData<fn(C)>,
}

impl<C: Call> Caller<C> {
    pub(crate) fn answer(self, answer: &C::Answer) {
        self.pusher.send(self.number, answer);
    }

    /// Sends an answer whose length has no bound, or else `too_long` if that answer would break the link.
    pub(crate) fn answer_or(self, answer: &C::Answer, too_long: impl FnOnce() -> C::Answer) {
        self.pusher
            .0
            .push(|out| _ = frame::write(out, self.number, answer) || frame::write(out, self.number, &too_long()));
    }

    pub(crate) fn pusher(&self) -> &Pusher {
        &self.pusher
    }

    /// Lets [`is_gone`](Self::is_gone) see that the caller has given up, and not only that its link is closed.
    pub(crate) fn watched(mut self) -> Self {
        self.awaited.lock().insert(self.number);
        self.is_watched = true;
        self
    }

    pub(crate) fn is_gone(&self) -> bool {
        self.pusher.is_closed() || self.is_watched && !self.awaited.lock().contains(&self.number)
    }
}

impl<C> Drop for Caller<C> {
    fn drop(&mut self) {
        if self.is_watched {
            self.awaited.lock().remove(&self.number);
        }
    }
}

/// Sends a caller what it did not ask for, in order with its answers.
#[derive(Clone)]
pub(crate) struct Pusher(Arc<Outbox>);

impl Pusher {
    pub(crate) fn push(&self, message: &impl Serialize) {
        self.send(UNASKED, message);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    fn send(&self, number: u64, body: &impl Serialize) {
        let mut overflowing = false;
        self.0.push(|out| overflowing = !frame::write(out, number, body) || out.len() > OVERFLOWING);
        if overflowing {
            self.0.close();
        }
    }
}
