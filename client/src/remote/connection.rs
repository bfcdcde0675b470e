//! One authenticated connection to one member, with any number of requests in flight.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::BytesMut;
use filbert_protocol::{
    Error, MemberInfo, Owners, PartitionId, Reply, Request, Result, Versioned,
    wire::{Call, Correlation, Credentials, MAX_MESSAGE, Message, PREAMBLE, Push},
};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncWriteExt},
    sync::{Semaphore, oneshot},
    time::{Instant, timeout_at},
};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use crate::internal::{Dialer, Feed, Incoming, Outbox, Socket};

const MAX_IN_FLIGHT: usize = 16_384;
const MAX_BACKLOG: usize = 8 << 20;
/// A reply may hold several values, each as large as a request.
const MAX_REPLY: usize = 1 << 30;

/// For calls whose replies nobody waits for. The view's events come under it too.
const UNHEEDED: Correlation = Correlation(0);

pub(super) struct Connection {
    pub(super) member: Uuid,
    pub(super) address: String,
    extensions: bool,
    outbox: Outbox,
    in_flight: Semaphore,
    state: Mutex<State>,
    closed: CancellationToken,
}

struct State {
    last_correlation: i64,
    waiting: BTreeMap<Correlation, oneshot::Sender<Message>>,
    feeds: BTreeMap<Correlation, Arc<Feed>>,
    heard: Instant,
    view: View,
    closed: bool,
}

/// The cluster as this connection's member last described it.
#[derive(Clone, Default)]
pub(super) struct View {
    pub(super) members: Versioned<Vec<MemberInfo>>,
    pub(super) owners: Versioned<Owners>,
}

impl View {
    pub(super) fn lists(&self, member: Uuid) -> bool {
        self.members.value.iter().any(|listed| listed.uuid == member)
    }
}

impl Connection {
    pub(super) async fn open(
        dialer: &dyn Dialer,
        address: &str,
        credentials: Credentials,
    ) -> Result<(Self, Box<dyn Socket>)> {
        let unreachable = |error: std::io::Error| Error::unavailable(error.to_string());
        let mut socket = dialer.dial(address).await.map_err(unreachable)?;
        let mut greeting = BytesMut::from(&PREAMBLE[..]);
        Call::Authenticate(credentials).write(&mut greeting, UNHEEDED);
        socket.write_all(&greeting).await.map_err(unreachable)?;
        // Nothing follows the welcome unasked, so no bytes are lost with this reader.
        let welcome = Incoming::new(&mut socket).next(MAX_MESSAGE).await?.welcome()?;
        let state = State {
            last_correlation: UNHEEDED.0,
            waiting: BTreeMap::new(),
            feeds: BTreeMap::new(),
            heard: Instant::now(),
            view: View { members: welcome.members, owners: welcome.owners },
            closed: false,
        };
        let connection = Self {
            member: welcome.member,
            address: address.into(),
            extensions: welcome.extensions,
            outbox: Outbox::default(),
            in_flight: Semaphore::new(MAX_IN_FLIGHT),
            state: Mutex::new(state),
            closed: CancellationToken::new(),
        };
        connection.tell(&Call::WatchView);
        Ok((connection, socket))
    }

    /// Moves bytes until the connection breaks or is closed.
    pub(super) async fn run(&self, socket: Box<dyn Socket>, view_changed: impl Fn()) {
        let (reader, writer) = tokio::io::split(socket);
        tokio::select! {
            biased;
            _ = self.outbox.write_to(writer) => {}
            Err(error) = self.read(reader, view_changed) => tracing::debug!(self.address, %error, "connection lost"),
            () = self.closed.cancelled() => {}
        }
        self.close();
    }

    async fn read(&self, socket: impl AsyncRead + Unpin, view_changed: impl Fn()) -> Result<()> {
        let mut incoming = Incoming::new(socket);
        loop {
            let Some(message) = incoming.buffered(MAX_REPLY)? else {
                incoming.fill().await?;
                // Bytes count, not messages, so that one long reply does not look like silence.
                self.state.lock().heard = Instant::now();
                continue;
            };
            let correlation = message.correlation();
            if !message.is_push() {
                let waiter = self.state.lock().waiting.remove(&correlation);
                let _ = waiter.map(|waiter| waiter.send(message));
                continue;
            }
            let feed = self.state.lock().feeds.get(&correlation).cloned();
            match (message.push(), feed) {
                (Ok(Some(Push::Event(event))), Some(feed)) => feed.push(event.change),
                (Ok(Some(Push::Gap)) | Err(_), Some(feed)) => feed.gap(),
                (Ok(Some(Push::Members(members))), _) => {
                    self.state.lock().view.members = members;
                    view_changed();
                }
                (Ok(Some(Push::Owners(owners))), _) => {
                    self.state.lock().view.owners = owners;
                    view_changed();
                }
                _ => {}
            }
        }
    }

    pub(super) async fn request(
        &self,
        request: &Request,
        partition: Option<PartitionId>,
        deadline: Instant,
    ) -> Result<Reply> {
        let form = request.form();
        if form.extension && !self.extensions {
            return Err(Error::unsupported(format!("this needs Filbert, and {} is not", self.address)));
        }
        let partition = match request {
            // Hazelcast keeps a whole set in the partition of its name.
            Request::Set(name, _) if !self.extensions => Some(PartitionId::of_name(name)),
            _ => partition,
        };
        self.exchange(deadline, |out, correlation| request.write(out, correlation, partition)).await?.reply(form.reply)
    }

    /// Sends a message and waits for its reply. `Unavailable` means that it was never sent.
    pub(super) async fn exchange(
        &self,
        deadline: Instant,
        write: impl FnOnce(&mut BytesMut, Correlation),
    ) -> Result<Message> {
        let room = async {
            self.outbox.room(MAX_BACKLOG).await;
            self.in_flight.acquire().await
        };
        let Ok(Ok(_permit)) = timeout_at(deadline, room).await else {
            return Err(Error::unavailable(format!("{} is not taking requests", self.address)));
        };
        let (waiter, reply) = oneshot::channel();
        let waiting = self.expect(waiter)?;
        let mut size = 0;
        self.outbox.push(|out| {
            let start = out.len();
            write(out, waiting.correlation);
            size = out.len() - start;
            if size > MAX_MESSAGE {
                out.truncate(start);
            }
        });
        if size > MAX_MESSAGE {
            return Err(Error::too_large(size));
        }
        match timeout_at(deadline, reply).await {
            Ok(Ok(message)) => Ok(message),
            Ok(Err(_)) => Err(Error::outcome_unknown(format!("the connection to {} broke", self.address))),
            Err(_) => Err(Error::outcome_unknown(format!("{} did not answer in time", self.address))),
        }
    }

    fn expect(&self, waiter: oneshot::Sender<Message>) -> Result<Waiting<'_>> {
        let mut state = self.state.lock();
        if state.closed {
            return Err(Error::unavailable(format!("the connection to {} is closed", self.address)));
        }
        state.last_correlation += 1;
        let correlation = Correlation(state.last_correlation);
        state.waiting.insert(correlation, waiter);
        Ok(Waiting { connection: self, correlation })
    }

    /// Sends a call whose reply does not matter.
    pub(super) fn tell(&self, call: &Call) {
        self.outbox.push(|out| call.write(out, UNHEEDED));
    }

    pub(super) fn attach(&self, correlation: Correlation, feed: Arc<Feed>) {
        self.state.lock().feeds.insert(correlation, feed);
    }

    pub(super) fn detach(&self, feed: &Arc<Feed>) {
        self.state.lock().feeds.retain(|_, attached| !Arc::ptr_eq(attached, feed));
    }

    pub(super) fn view(&self) -> View {
        self.state.lock().view.clone()
    }

    /// A member leaves itself out of its view to say that it is about to go.
    pub(super) fn is_leaving(&self) -> bool {
        let view = &self.state.lock().view;
        view.members.version > 0 && !view.lists(self.member)
    }

    pub(super) fn silence(&self) -> Duration {
        self.state.lock().heard.elapsed()
    }

    /// Closes the connection unless a request is in flight.
    pub(super) fn close_if_idle(&self) {
        let mut state = self.state.lock();
        if state.waiting.is_empty() {
            state.closed = true;
            drop(state);
            self.close();
        }
    }

    pub(super) fn close(&self) {
        let mut state = self.state.lock();
        state.closed = true;
        state.waiting.clear();
        drop(state);
        self.outbox.close();
        self.in_flight.close();
        self.closed.cancel();
    }

    pub(super) async fn closed(&self) {
        self.closed.cancelled().await;
    }
}

/// Forgets a request whose caller has stopped waiting.
struct Waiting<'a> {
    connection: &'a Connection,
    correlation: Correlation,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.connection.state.lock().waiting.remove(&self.correlation);
    }
}
