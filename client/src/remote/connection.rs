//! One authenticated connection to one member, with any number of requests in flight.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use bytes::BytesMut;
use filbert_io::{BufferedSocket, Dialer, Outbox};
use filbert_protocol::{
    Error, MemberInfo, Owners, PartitionId, Reply, Request, Result, Ticket, Versioned,
    wire::{Call, Correlation, Credentials, Decoder, MAX_MESSAGE, Message, PREAMBLE, Push, ReplyTo, Welcome},
};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::in_flight::{IGNORED, InFlight};
use crate::internal::{Feed, PendingReply};

const MAX_BACKLOG: usize = 8 << 20;
/// In effect no limit: the pool closes a silent connection much sooner.
const LONGEST_SILENCE: Duration = Duration::from_secs(3600);
/// While a long request is still arriving at the member, no request times out sooner than this.
const AFTER_UPLOAD: Duration = Duration::from_secs(8);
/// A reply may hold several values, each as large as a request.
const MAX_REPLY: usize = 1 << 30;

pub(super) struct Connection {
    pub(super) member: Uuid,
    pub(super) address: String,
    /// Whether the member is Filbert, and so understands the extension messages.
    pub(super) extensions: bool,
    pub(super) takes_tickets: bool,
    outbox: Arc<Outbox>,
    in_flight: InFlight,
    state: Mutex<State>,
    closed: CancellationToken,
}

struct State {
    feeds: BTreeMap<Correlation, Arc<Feed>>,
    /// When the last bytes arrived.
    heard: Instant,
    view: View,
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
    ) -> Result<(Self, BufferedSocket)> {
        let outbox = Arc::<Outbox>::default();
        let dialled = dialer.dial(address).await.map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => Error::new(filbert_protocol::ErrorKind::Denied, error.to_string()),
            _ => broken(error),
        });
        let mut socket = BufferedSocket::new(dialled?, outbox.clone());
        outbox.push(|out| {
            out.extend_from_slice(PREAMBLE);
            Call::Authenticate(credentials).write(out, IGNORED);
        });
        let welcome = socket.message(MAX_MESSAGE, LONGEST_SILENCE).await?.welcome()?;
        let view = View { members: welcome.members, owners: welcome.owners };
        let connection = Self {
            member: welcome.member,
            address: address.into(),
            extensions: welcome.extensions > 0,
            takes_tickets: welcome.extensions >= Welcome::TICKETS,
            outbox,
            in_flight: InFlight::new(address),
            state: Mutex::new(State { feeds: BTreeMap::new(), heard: Instant::now(), view }),
            closed: CancellationToken::new(),
        };
        connection.send_and_forget(&Call::WatchView);
        Ok((connection, socket.lingering()))
    }

    /// Moves bytes until the connection breaks or is closed. This future also runs the timer of the callers'
    /// deadlines, so dropping it closes the connection, even if it was never polled.
    pub(super) fn run<F: Fn()>(
        self: &Arc<Self>,
        socket: BufferedSocket,
        view_changed: F,
    ) -> impl Future<Output = ()> + use<F> {
        let guard = CloseOnDrop(self.clone());
        async move {
            let this = &guard.0;
            tokio::select! {
                biased;
                Err(error) = this.read(socket, view_changed) => tracing::debug!(this.address, %error, "connection lost"),
                never = this.in_flight.run_timer() => never,
            }
            drop(guard);
        }
    }

    async fn read(&self, mut socket: BufferedSocket, view_changed: impl Fn()) -> Result<()> {
        let mut decoder = Decoder::default();
        let mut completed = 0;
        loop {
            let Some(message) = decoder.next(&mut socket.input, MAX_REPLY)? else {
                self.in_flight.release(std::mem::take(&mut completed));
                socket.fill(LONGEST_SILENCE).await.map_err(broken)?;
                // Bytes count, not messages, so that one long reply does not look like silence.
                self.state.lock().heard = Instant::now();
                continue;
            };
            if message.correlation() == ReplyTo::RECEIVING.correlation() {
                self.in_flight.postpone_to(Instant::now() + AFTER_UPLOAD);
                continue;
            }
            if !message.is_push() {
                completed += usize::from(self.in_flight.complete(message));
                continue;
            }
            let correlation = message.correlation();
            let feed = self.state.lock().feeds.get(&correlation).cloned();
            match (message.push(), feed) {
                (Ok(Some(Push::Event(event))), Some(feed)) => feed.push(event.change),
                (Ok(Some(Push::Invalidation(key))), Some(feed)) => feed.invalidate(key.as_ref()),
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
        ticket: Option<Ticket>,
        deadline: Instant,
    ) -> Result<Reply> {
        if ticket.is_some() && !self.takes_tickets {
            return Err(Error::unavailable(format!("{} is of an older release than the other members", self.address)));
        }
        let partition = self.header_partition(request, partition)?;
        let mut cancel = CancelOnDrop { connection: self, request: None };
        let reply = self.exchange(deadline, |out, correlation| {
            cancel.request = (self.extensions && !request.wait().is_zero()).then_some(correlation);
            ticket.inspect(|ticket| ticket.write(out));
            request.write(out, correlation, partition);
        });
        let reply = reply.await?;
        cancel.request = None;
        reply.reply(request.form().reply)
    }

    /// Sends a request if that can be done at once. Otherwise the caller takes the slow path, which finds the reason.
    pub(super) fn try_request(
        &self,
        request: &Request,
        partition: PartitionId,
        ticket: Option<Ticket>,
        deadline: Instant,
    ) -> Option<PendingReply> {
        let partition = self.header_partition(request, Some(partition)).ok();
        let partition = partition.filter(|_| (ticket.is_none() || self.takes_tickets) && self.try_reserve())?;
        let write = |out: &mut BytesMut, correlation| {
            ticket.inspect(|ticket| ticket.write(out));
            request.write(out, correlation, partition);
        };
        self.send(deadline, write).ok()
    }

    /// Sends a message and waits for its reply. `Unavailable` means that it was never sent.
    pub(super) async fn exchange(
        &self,
        deadline: Instant,
        write: impl FnOnce(&mut BytesMut, Correlation),
    ) -> Result<Message> {
        if !self.try_reserve() {
            self.reserve(deadline).await?;
        }
        self.send(deadline, write)?.await
    }

    /// The partition to name in the request's header.
    fn header_partition(&self, request: &Request, partition: Option<PartitionId>) -> Result<Option<PartitionId>> {
        match request {
            _ if self.extensions => Ok(partition),
            _ if request.form().extension => {
                Err(Error::unsupported(format!("this needs Filbert, and {} is not", self.address)))
            }
            // Hazelcast keeps a whole set in the partition of its name.
            Request::Set(name, _) => Ok(Some(PartitionId::of_name(name))),
            _ => Ok(partition),
        }
    }

    /// Writes a message for a caller that has reserved a slot.
    fn send(&self, deadline: Instant, write: impl FnOnce(&mut BytesMut, Correlation)) -> Result<PendingReply> {
        let closed = || Error::unavailable(format!("the connection to {} is closed", self.address));
        let (correlation, reply) = self.in_flight.register(deadline).ok_or_else(closed)?;
        let mut size = 0;
        self.outbox.push(|out| {
            let start = out.len();
            write(out, correlation);
            size = out.len() - start;
            if size > MAX_MESSAGE {
                out.truncate(start);
            }
        });
        if size > MAX_MESSAGE {
            self.in_flight.cancel(correlation);
            return Err(Error::too_large(size));
        }
        Ok(reply)
    }

    fn try_reserve(&self) -> bool {
        self.outbox.backlog() <= MAX_BACKLOG && self.in_flight.try_reserve()
    }

    async fn reserve(&self, deadline: Instant) -> Result<()> {
        let room = async {
            self.outbox.room(MAX_BACKLOG).await;
            self.in_flight.reserve().await
        };
        match timeout_at(deadline, room).await {
            Ok(true) => Ok(()),
            _ => Err(Error::unavailable(format!("{} is not taking requests", self.address))),
        }
    }

    /// Sends a call whose reply does not matter.
    pub(super) fn send_and_forget(&self, call: &Call) {
        self.outbox.push(|out| call.write(out, IGNORED));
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
        if self.in_flight.close_if_idle() {
            self.close();
        }
    }

    pub(super) fn close(&self) {
        self.in_flight.close();
        self.outbox.close();
        self.closed.cancel();
    }

    pub(super) async fn closed(&self) {
        self.closed.cancelled().await;
    }
}

/// Cancels a waiting request if its caller gives up, so that the request is not handed an item later.
struct CancelOnDrop<'a> {
    connection: &'a Connection,
    request: Option<Correlation>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(request) = self.request {
            self.connection.send_and_forget(&Call::Cancel(request));
        }
    }
}

struct CloseOnDrop(Arc<Connection>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}

fn broken(error: io::Error) -> Error {
    Error::unavailable(error.to_string())
}
