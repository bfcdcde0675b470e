//! Calls in both directions between two members, over whichever connection they have at the moment.
//!
//! Catalogs travel on channels, since their links may be thin, long or unreliable. A call on a channel has no time limit.
//! It fails only when the channel does: after nothing at all has arrived for a while, or when the other side has started
//! afresh. A broken connection costs nothing but the time to make another ([`stream`]).

mod stream;
#[cfg(test)]
mod tests;
mod window;

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use bytes::Bytes;
use filbert_io::{BufferedSocket, Outbox, Socket, corked};
use filbert_protocol::codec;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
pub(crate) use stream::Resume;
use stream::{Kind, MessageId, Stream};
use tokio::{
    sync::{Semaphore, oneshot},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::frame::{self, MAX_FRAME, OVERFLOWING};

/// About what a frame and a piece add to a message.
pub(crate) const HEADER: usize = frame::HEADER + 8;
/// Pieces are cut only while less than this waits for the socket, so that a later message can still go first.
const MAX_BACKLOG: usize = 256 << 10;
/// Large calls wait while this many of their bytes are unanswered. One call counts as a quarter of that at most.
const CALL_BYTES: usize = 64 << 20;
const SMALL_CALL: usize = 64 << 10;

/// What suits one kind of channel.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) keepalive_every: Duration,
    /// How long the channel outlasts silence, besides two round trips.
    pub(crate) patience: Duration,
    /// How many calls the other side may have unanswered.
    pub(crate) calls: usize,
    /// Leases and elections go by its round trip, which is therefore worth some idle traffic to get right.
    pub(crate) sets_timing: bool,
}

pub(crate) struct Channel {
    state: Mutex<State>,
    large_calls: Semaphore,
    closed: CancellationToken,
}

struct State {
    limits: Limits,
    stream: Stream,
    /// That of the present connection, and whether the stream has been resumed on it.
    outbox: Option<(Arc<Outbox>, bool)>,
    /// When bytes last arrived. `None` before the first connection.
    heard: Option<Instant>,
    last_number: u64,
    waiting: BTreeMap<u64, oneshot::Sender<Bytes>>,
    unanswered_calls: usize,
    unanswered_bytes: usize,
}

/// What the other side has sent of its own accord.
pub(crate) enum Incoming {
    Call(Bytes, Responder),
    Notice(Bytes),
    CallBack,
}

/// One connection of a channel. A later one replaces it.
pub(crate) struct Connection {
    channel: Arc<Channel>,
    outbox: Arc<Outbox>,
}

/// Answers one call. If it is dropped, the call fails.
pub(crate) struct Responder {
    channel: Arc<Channel>,
    number: u64,
    call_bytes: usize,
    answer: Bytes,
}

/// Forgets a call whose caller has stopped waiting, and sends no more of it.
struct PendingCall<'a> {
    channel: &'a Channel,
    number: u64,
    order: u64,
}

impl Channel {
    /// Nobody else may be able to guess `id`.
    pub(crate) fn new(id: u64, limits: Limits) -> Arc<Self> {
        let state = State {
            limits,
            stream: Stream::new(id),
            outbox: None,
            heard: None,
            last_number: 0,
            waiting: BTreeMap::new(),
            unanswered_calls: 0,
            unanswered_bytes: 0,
        };
        let large_calls = Semaphore::new(CALL_BYTES);
        Arc::new(Self { state: Mutex::new(state), large_calls, closed: CancellationToken::new() })
    }

    /// `None` if the channel has closed, or the other side did not take the call.
    pub(crate) async fn call<A: DeserializeOwned>(&self, call: &impl Serialize) -> Option<A> {
        let size = Some(codec::size(call)).filter(|&size| size <= MAX_FRAME)?;
        let permits = if size < SMALL_CALL { 0 } else { size.min(CALL_BYTES / 4) };
        let _room = self.large_calls.acquire_many(permits as u32).await.ok()?;
        let body = codec::encode(call).freeze();
        let (waiter, answer) = oneshot::channel();
        let _pending = self.change(|state| {
            state.last_number += 1;
            let number = state.last_number;
            state.waiting.insert(number, waiter);
            PendingCall {
                channel: self,
                number,
                order: state.stream.queue(MessageId { kind: Kind::Call, number }, body),
            }
        })?;
        codec::decode(&answer.await.ok()?).ok()
    }

    /// Sends a message that has no answer. It arrives unless the channel closes.
    pub(crate) fn notify(&self, notice: &impl Serialize) {
        self.tell(Kind::Notice, codec::encode(notice).freeze());
    }

    pub(super) fn ask_for_call_back(&self) {
        self.tell(Kind::CallBack, Bytes::new());
    }

    /// Drops the present connection for a new one. The other side must be told the `Resume`.
    pub(crate) fn connect(self: &Arc<Self>) -> (Connection, Resume) {
        let outbox = Arc::<Outbox>::default();
        let mut state = self.state.lock();
        state.outbox.replace((outbox.clone(), false)).inspect(|(old, _)| old.close());
        (Connection { channel: self.clone(), outbox }, state.stream.position())
    }

    pub(crate) fn is_connected(&self) -> bool {
        matches!(self.state.lock().outbox, Some((_, true)))
    }

    /// Whether it is connected, and no keepalive is overdue.
    pub(crate) fn is_responsive(&self) -> bool {
        let state = self.state.lock();
        let is_recent = |heard: Instant| heard.elapsed() < state.limits.keepalive_every * 5 / 2;
        state.outbox.is_some() && state.heard.is_some_and(is_recent)
    }

    /// The link's round trip when it is empty. `None` until that has been measured.
    pub(crate) fn round_trip(&self) -> Option<Duration> {
        self.state.lock().stream.window.round_trip()
    }

    pub(crate) fn set_patience(&self, patience: Duration) {
        self.state.lock().limits.patience = patience;
    }

    /// Fails every call, now and later.
    pub(crate) fn close(&self) {
        let mut state = self.state.lock();
        self.closed.cancel();
        self.large_calls.close();
        state.waiting.clear();
        state.outbox.take().inspect(|(outbox, _)| outbox.close());
    }

    pub(crate) async fn closed(&self) {
        self.closed.cancelled().await;
    }

    /// Closes the channel once it has been silent for too long. Returns when it is closed, for whatever reason.
    pub(crate) async fn watch(&self) {
        loop {
            let left = {
                let state = self.state.lock();
                let silence = state.heard.map_or(Duration::ZERO, |heard| heard.elapsed());
                (state.limits.patience + state.round_trips(2)).saturating_sub(silence)
            };
            if left.is_zero() || timeout(left, self.closed()).await.is_ok() {
                return self.close();
            }
        }
    }

    fn tell(&self, kind: Kind, body: Bytes) {
        self.change(|state| {
            state.last_number += 1;
            state.stream.queue(MessageId { kind, number: state.last_number }, body);
        });
    }

    /// Makes a change, and then sends what can be sent. `None` if the channel is closed.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> Option<T> {
        let mut state = self.state.lock();
        let result = (!self.closed.is_cancelled()).then(|| change(&mut state))?;
        state.transmit();
        let is_overflowing = state.stream.queued_bytes > OVERFLOWING * 2;
        drop(state);
        if is_overflowing {
            self.close();
        }
        Some(result)
    }
}

impl State {
    fn transmit(&mut self) {
        let Some((outbox, true)) = &self.outbox else { return };
        let now = Instant::now();
        while outbox.backlog() < MAX_BACKLOG
            && let Some(piece) = self.stream.next_piece(now)
        {
            outbox.push(|out| _ = frame::write(out, self.stream.take_ack(), &piece));
        }
        // While the socket is stuck, acknowledgements must not pile up before it.
        if self.stream.owes_ack && outbox.backlog() < MAX_BACKLOG * 2 {
            outbox.push(|out| _ = frame::write(out, self.stream.take_ack(), &()));
        }
    }

    fn round_trips(&self, count: u32) -> Duration {
        self.stream.window.round_trip().unwrap_or_default() * count
    }

    fn is_on(&self, outbox: &Arc<Outbox>) -> bool {
        self.outbox.as_ref().is_some_and(|(present, _)| Arc::ptr_eq(present, outbox))
    }
}

impl Connection {
    /// Takes in the other side's first word. If that side has started afresh, this closes the channel.
    pub(crate) fn resume(&self, theirs: Resume) -> io::Result<()> {
        if self.channel.state.lock().stream.is_orphaned_by(theirs) {
            self.channel.close();
        }
        self.change(|state| {
            state.stream.resume(theirs, Instant::now())?;
            state.heard = Some(Instant::now());
            state.outbox = Some((self.outbox.clone(), true));
            Ok(())
        })
    }

    /// Moves the channel's bytes until the connection breaks or is replaced, and says why.
    pub(crate) async fn carry(self, socket: Box<dyn Socket>, handle: impl Fn(Incoming)) -> io::Error {
        let keepalive_every = self.channel.state.lock().limits.keepalive_every;
        let keep_alive = async {
            loop {
                sleep(keepalive_every).await;
                self.channel.change(|state| state.stream.keep_alive(state.limits.sets_timing));
            }
        };
        let error: io::Error = tokio::select! {
            biased;
            Err(error) = corked(self.read(socket, keepalive_every, handle)) => error,
            never = keep_alive => never,
        };
        if error.kind() == io::ErrorKind::InvalidData {
            tracing::warn!(%error, "a channel has brought what it should not");
            self.channel.close();
        }
        error
    }

    async fn read(
        &self,
        socket: Box<dyn Socket>,
        keepalive_every: Duration,
        handle: impl Fn(Incoming),
    ) -> io::Result<std::convert::Infallible> {
        let mut socket = BufferedSocket::new(socket, self.outbox.clone());
        let mut messages = Vec::new();
        loop {
            // TCP backs off ever longer after a loss, so a new connection may work well before the old one would.
            let silence = {
                let state = self.channel.state.lock();
                (state.limits.patience / 2).max(keepalive_every * 3) + state.round_trips(1)
            };
            socket.fill(silence).await?;
            self.change(|state| {
                let now = Instant::now();
                state.heard = Some(now);
                while let Some(frame) = frame::take(&mut socket.input)? {
                    messages.extend(state.stream.receive(frame, now)?);
                }
                Ok(())
            })?;
            for (id, body) in messages.drain(..) {
                self.deliver(id, body)?.into_iter().for_each(&handle);
            }
        }
    }

    fn deliver(&self, MessageId { kind, number }: MessageId, body: Bytes) -> io::Result<Option<Incoming>> {
        let mut state = self.channel.state.lock();
        Ok(match kind {
            Kind::Call if state.unanswered_calls >= state.limits.calls || state.unanswered_bytes > OVERFLOWING => {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "too many calls are unanswered"));
            }
            Kind::Call => {
                state.unanswered_calls += 1;
                state.unanswered_bytes += body.len();
                let channel = self.channel.clone();
                let responder = Responder { channel, number, call_bytes: body.len(), answer: Bytes::new() };
                Some(Incoming::Call(body, responder))
            }
            Kind::Answer => {
                let _ = state.waiting.remove(&number).map(|waiter| waiter.send(body));
                None
            }
            Kind::Notice => Some(Incoming::Notice(body)),
            Kind::CallBack => Some(Incoming::CallBack),
            Kind::Ping => None,
        })
    }

    /// Fails if this is no longer the channel's connection.
    fn change(&self, change: impl FnOnce(&mut State) -> io::Result<()>) -> io::Result<()> {
        let changed = self.channel.change(|state| state.is_on(&self.outbox).then(|| change(state)));
        changed.flatten().unwrap_or_else(|| Err(io::ErrorKind::ConnectionAborted.into()))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let mut state = self.channel.state.lock();
        if state.is_on(&self.outbox) {
            state.outbox = None;
        }
    }
}

impl Responder {
    pub(crate) fn answer(mut self, answer: &impl Serialize) {
        self.answer = codec::encode(answer).freeze();
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        let answer = Some(std::mem::take(&mut self.answer)).filter(|answer| answer.len() <= MAX_FRAME);
        self.channel.change(|state| {
            state.unanswered_calls -= 1;
            state.unanswered_bytes -= self.call_bytes;
            state.stream.queue(MessageId { kind: Kind::Answer, number: self.number }, answer.unwrap_or_default());
        });
    }
}

impl Drop for PendingCall<'_> {
    fn drop(&mut self) {
        let mut state = self.channel.state.lock();
        if state.waiting.remove(&self.number).is_some() {
            state.stream.cancel(self.order);
        }
    }
}

#[cfg(feature = "fuzzing")]
pub(super) fn fuzz(bytes: &[u8]) {
    let mut stream = Stream::new(0);
    for body in crate::fuzzing::pieces(bytes) {
        _ = stream.receive(frame::Frame { number: 1, body: Bytes::copy_from_slice(body) }, Instant::now());
    }
}
