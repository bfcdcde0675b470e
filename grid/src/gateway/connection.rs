//! One client's connection: decode all that a read brought, run each request in slot, and let the
//! replies gather in the outbox.

use std::{
    cell::Cell,
    collections::BTreeMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use filbert_core::replica::Responder;
use filbert_io::{BufferedSocket, Host, Outbox};
use filbert_protocol::{
    Error, FOREVER, Family, PartitionId, Purpose, Reply, Request, Result, Subscription, Ticket,
    wire::{Call, Correlation, Decoder, ReplyTo, write_error},
};
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::unconstrained,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

use super::{
    Gateway,
    arrivals::Arrivals,
    catalog_writes::CatalogWrites,
    decoding::{DecodedCall, PERMITS},
    login::{Accepted, LoggedIn},
    pending::PendingSlot,
    subscriber::{Subscriber, TOO_SLOW},
};
use crate::{
    data::{
        events::{ListenerId, filtered},
        partition::BATCH,
        router::{Numbering, Submitted, Timeouts},
    },
    link::admission::Admission,
    services::{Service, traffic::RequestTimer},
};

/// Clients ping every five seconds.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a request is retried here before the client is told to try, perhaps elsewhere.
const RETRY_FOR: Duration = Duration::from_secs(1);
/// A stock client would send its writes again in any order, and not at all if they are in doubt. So they wait here.
const RETRY_WRITES_FOR: Duration = Duration::from_secs(15);
/// Stock clients do not ask for a listener twice. So one is accepted after this long, even if some partitions are down.
const ACCEPT_LISTENER_AFTER: Duration = Duration::from_secs(3);

/// A write that comes after such a silence may have been held up for longer than its reply is kept. Our SDK pings.
const STALE_AFTER: Duration = Duration::from_secs(25);

const REASSURE_EVERY: Duration = Duration::from_millis(250);

/// No request is read while this much is unwritten.
const CONGESTED: usize = 8 << 20;
const MAX_SUBSCRIPTIONS: usize = 4096;

/// What is left to do of a request that could not be answered at once.
type Rest = BoxFuture<'static, Result<Reply>>;

struct Connection {
    gateway: Arc<Gateway>,
    /// For tasks that end with the connection.
    scope: Host,
    outbox: Arc<Outbox>,
    /// Bounds the requests that are unanswered.
    permits: Arc<Semaphore>,
    /// As many permits again, for the requests that wait for other callers.
    line: Arc<Semaphore>,
    client: LoggedIn,
    /// A subscription's tasks stop when it is removed.
    subscriptions: Mutex<BTreeMap<Uuid, DropGuard>>,
    /// The requests that wait for other callers, and may be cancelled.
    waits: Mutex<BTreeMap<Correlation, DropGuard>>,
    catalog_writes: CatalogWrites,
    watches_view: AtomicBool,
    /// Whether the client has used a catalog on this connection, and whether it has used a partition.
    uses_catalogs: AtomicBool,
    uses_partitions: AtomicBool,
}

pub(super) async fn serve(gateway: &Arc<Gateway>, accepted: Accepted, slot: PendingSlot) -> io::Result<()> {
    let outbox = Arc::<Outbox>::default();
    let (client, socket) = gateway.log_in_client(accepted, &outbox, slot).boxed().await?;
    let (scope, _stops_tasks) = gateway.host.scope();
    let connection = Arc::new(Connection {
        gateway: gateway.clone(),
        scope,
        outbox,
        permits: Arc::new(Semaphore::new(PERMITS)),
        line: Arc::new(Semaphore::new(PERMITS)),
        client,
        waits: Mutex::default(),
        subscriptions: Mutex::default(),
        catalog_writes: CatalogWrites::default(),
        watches_view: AtomicBool::new(false),
        uses_catalogs: AtomicBool::new(false),
        uses_partitions: AtomicBool::new(false),
    });
    connection.scope.spawn(connection.clone().close_if_revoked());
    let result = connection.read(socket).await;
    connection.outbox.close();
    result.map_err(io::Error::other)
}

impl Connection {
    async fn close_if_revoked(self: Arc<Self>) {
        self.gateway.authenticator.revoked(&self.client.principal).await;
        self.outbox.close();
    }

    async fn read(self: &Arc<Self>, mut socket: BufferedSocket) -> Result<()> {
        let mut decoder = Decoder::default();
        let mut batch = Vec::new();
        let broken = |error: io::Error| Error::unavailable(error.to_string());
        let mut receiving_since = None;
        let (mut last_read, mut is_stale) = (Instant::now(), false);
        let mut arrivals = (!self.client.credentials.extensions).then(|| Arrivals::new(&self.gateway));
        loop {
            let decoded =
                DecodedCall::decode(&mut decoder, &mut socket.input, self.client.credentials.client, &mut batch);
            if is_stale && batch.iter().any(|call| call.ticket.is_some()) {
                return Err(silent());
            }
            self.gateway.partitions.prefetch(batch.iter().filter_map(DecodedCall::visit));
            if batch.is_empty() && !socket.input.is_empty() && self.client.credentials.extensions {
                self.note_slow_upload(&mut receiving_since);
            } else {
                receiving_since = None;
            }
            let has_more = batch.len() == BATCH;
            arrivals.iter_mut().for_each(Arrivals::refresh);
            if batch.len() > 1 || self.permits.available_permits() < PERMITS && !batch.is_empty() {
                self.client.connection.writes.are_pipelined.store(true, Relaxed);
            }
            let mut timer = batch.iter().any(DecodedCall::is_timed).then(|| self.gateway.traffic.time_request());
            for call in batch.drain(..) {
                if self.outbox.backlog() > CONGESTED || self.permits.available_permits() < call.weight {
                    socket.write_until(self.room(call.weight)).await.map_err(broken)??;
                }
                if let Some((arrivals, partition)) = arrivals.as_mut().zip(call.written_partition()) {
                    arrivals.hold(partition, &self.gateway, &self.client);
                }
                let timer = timer.take_if(|_| call.is_timed());
                self.handle(call, timer);
            }
            decoded.inspect_err(|error| tracing::debug!(%error, "closing a client's connection"))?;
            if !has_more {
                socket.fill(IDLE_TIMEOUT).await.map_err(broken)?;
                if self.client.credentials.extensions {
                    let now = Instant::now();
                    is_stale = now - std::mem::replace(&mut last_read, now) > STALE_AFTER;
                }
            }
        }
    }

    /// A client's pings wait behind the long message that it is sending. So it is told that its bytes are arriving.
    fn note_slow_upload(&self, since: &mut Option<Instant>) {
        if since.get_or_insert_with(Instant::now).elapsed() >= REASSURE_EVERY {
            *since = None;
            answer(&self.outbox, ReplyTo::RECEIVING, &Ok(Reply::Done));
        }
    }

    /// Waits until the outbox has room and `weight` permits are free. Only this task takes permits, so they stay free.
    async fn room(&self, weight: usize) -> Result<()> {
        timeout(IDLE_TIMEOUT, self.outbox.room(CONGESTED)).await.map_err(|_| silent())?;
        let _ = self.permits.acquire_many(weight as u32).await;
        Ok(())
    }

    fn handle(self: &Arc<Self>, call: DecodedCall, timer: Option<RequestTimer>) {
        let DecodedCall { call, to, partition, ticket, weight } = call;
        let reply = |result| answer(&self.outbox, to, &result);
        let call = match call {
            Ok(call) => call,
            Err(error) => return self.refuse(to, error),
        };
        match call {
            Call::Request(request) => match self.client.principal.admit(request, &self.gateway.cluster) {
                Ok(request) => self.run(partition, request, ticket, to, weight, timer),
                Err(error) => self.refuse(to, error),
            },
            Call::Fact(fact) => self.outbox.push(|out| to.write_fact(out, &fact)),
            Call::Cancel(request) => {
                drop(self.waits.lock().remove(&request));
                reply(Ok(Reply::Done));
            }
            Call::Ping => reply(Ok(Reply::Done)),
            Call::WatchBackups => self.outbox.push(|out| to.write_registration(out, self.new_id())),
            Call::WatchView if self.watches_view.swap(true, Relaxed) => {
                reply(Err(Error::invalid("this connection is already sent the view")));
            }
            Call::WatchView => {
                self.scope.spawn(self.clone().push_views(to));
                reply(Ok(Reply::Done));
            }
            Call::Subscribe(subscription) => self.subscribe(subscription, to),
            Call::Unsubscribe(_, id) => {
                let registration = self.subscriptions.lock().remove(&id);
                reply(Ok(Reply::Flag(registration.is_some())));
            }
            Call::Authenticate(_) => reply(Err(Error::invalid("this connection has already authenticated"))),
        }
    }

    fn run(
        self: &Arc<Self>,
        partition: Option<PartitionId>,
        request: Request,
        ticket: Option<Ticket>,
        to: ReplyTo,
        weight: usize,
        timer: Option<RequestTimer>,
    ) {
        let read = request.is_read();
        let may_be_cancelled = self.client.credentials.extensions && !request.wait().is_zero();
        // The timer stops when this call returns, unless a pending reply takes it over.
        let timer = Cell::new(timer);
        let pending_reply =
            |_permit| Box::new(PendingReply { outbox: self.outbox.clone(), to, read, _permit, _timer: timer.take() });
        let responder = || pending_reply(self.permits.clone().try_acquire_many_owned(weight as u32).ok()) as _;
        let admit = || Admission::new(&self.permits, &self.line, weight as u32);
        let is_stock = !self.client.credentials.extensions;
        // Our SDK asks again until its own timeout. Stock clients expect a write to wait for its key.
        let timeouts = Timeouts {
            retry: if is_stock && !read { RETRY_WRITES_FOR } else { RETRY_FOR },
            retry_if_unfit: RETRY_FOR,
            key_lock: if is_stock { FOREVER } else { RETRY_FOR },
        };
        let ticket = ticket.filter(|_| !read);
        let submitted = match partition {
            Some(partition) => {
                self.uses_partitions.store(true, Relaxed);
                let own = Numbering::Member(&self.client.connection.writes.sequencer);
                let numbering = ticket.as_ref().map_or(own, Numbering::Client);
                self.gateway.router.submit(partition, request, numbering, timeouts, responder, admit)
            }
            None => {
                self.uses_catalogs.fetch_or(request.family() == Family::Catalog, Relaxed);
                Submitted::Unfinished(self.call_service(request, ticket, timeouts.retry, admit()))
            }
        };
        let mut rest = match submitted {
            Submitted::Done(reply) => return answer(&self.outbox, to, &Ok(reply)),
            Submitted::Underway => return,
            Submitted::Unfinished(rest) => rest,
        };
        // Tasks start in any order, so a request that is forwarded leaves from here, behind the one before it.
        if let Some(result) = partition.and_then(|_| unconstrained(&mut rest).now_or_never()) {
            return self.conclude(pending_reply(None), result);
        }
        let connection = self.clone();
        let pending_reply = pending_reply(None);
        let rest = if may_be_cancelled { self.cancellable(to.correlation(), rest) } else { rest };
        // A write to many partitions is not left half done just because its client has gone.
        let scope = if partition.is_some() || read { &self.scope } else { &self.gateway.host };
        scope.spawn(async move { connection.conclude(pending_reply, rest.await) });
    }

    fn call_service(
        &self,
        request: Request,
        ticket: Option<Ticket>,
        retry_for: Duration,
        admission: Admission,
    ) -> Rest {
        let gateway = self.gateway.clone();
        let version = gateway.view.borrow().owners.version;
        let place = self.catalog_writes.join(&request, version);
        Box::pin(async move {
            let _admission = admission;
            if let Some(place) = &place {
                place.until_next(&gateway.catalogs).await;
            }
            match request.family() {
                Family::Data => gateway.router.scatter(request, ticket, retry_for).await,
                _ => gateway.services.call(request, RETRY_FOR).await,
            }
        })
    }

    /// Lets a later `Cancel` from the client end the request.
    fn cancellable(self: &Arc<Self>, request: Correlation, rest: Rest) -> Rest {
        let connection = self.clone();
        let cancelled = CancellationToken::new();
        self.waits.lock().insert(request, cancelled.clone().drop_guard());
        Box::pin(async move {
            let result = cancelled.run_until_cancelled(rest).await;
            connection.waits.lock().remove(&request);
            result.unwrap_or_else(|| Err(Error::outcome_unknown("the request was cancelled")))
        })
    }

    fn conclude(&self, pending_reply: Box<PendingReply>, mut result: Result<Reply>) {
        match &mut result {
            Ok(reply) => self.client.principal.filter_listing(reply),
            Err(error) => self.gateway.clients.count_refusal(error),
        }
        pending_reply.respond(result);
    }

    fn refuse(&self, to: ReplyTo, error: Error) {
        self.gateway.clients.count_refusal(&error);
        answer(&self.outbox, to, &Err(error));
    }

    async fn push_views(self: Arc<Self>, to: ReplyTo) {
        let mut views = self.gateway.view.clone();
        let is_stock = !self.client.credentials.extensions;
        let mut was_cut_off = views.borrow().is_cut_off;
        loop {
            let view = views.borrow_and_update().clone();
            // A client that uses only partitions is better off with those of their owners that it still reaches.
            let may_use_catalogs = self.uses_catalogs.load(Relaxed) || !self.uses_partitions.load(Relaxed);
            let is_newly_cut_off = !std::mem::replace(&mut was_cut_off, view.is_cut_off) && view.is_cut_off;
            if is_stock && is_newly_cut_off && !(may_use_catalogs && view.is_stranded()) {
                return self.let_go().await;
            }
            let view = if is_stock { view.for_stock_client(may_use_catalogs) } else { &view };
            self.outbox.push(|out| {
                to.push_members(out, view.members(self.client.is_plain));
                to.push_owners(out, &view.owners);
            });
            self.outbox.room(CONGESTED).await;
            // A rebalance changes the view many times a second.
            sleep(Duration::from_millis(5)).await;
            if views.changed().await.is_err() {
                return;
            }
        }
    }

    /// A stock client hears of the cluster from one member, and asks another only when that connection closes. So it
    /// is closed, if possible at a moment when no request is unanswered.
    async fn let_go(&self) {
        let deadline = Instant::now() + RETRY_FOR * 2;
        while (self.permits.available_permits() < PERMITS || self.outbox.backlog() > 0) && Instant::now() < deadline {
            sleep(Duration::from_millis(2)).await;
        }
        self.outbox.close();
    }

    fn subscribe(self: &Arc<Self>, mut wanted: Subscription, to: ReplyTo) {
        if let Err(error) = self.client.principal.may_follow(&wanted.source) {
            return self.refuse(to, error);
        }
        if !self.client.credentials.extensions && wanted.purpose == Purpose::Stream {
            wanted.purpose = Purpose::Listener;
        }
        let is_stock = !self.client.credentials.extensions;
        let listener = (is_stock && wanted.local_only).then(|| ListenerId::of(self.client.credentials.client, &wanted));
        let subscriber =
            Subscriber::new(self.gateway.clone(), self.outbox.clone(), to, &self.client.principal, &mut wanted);
        let sink = match filtered(subscriber.clone(), &wanted, &self.gateway.cluster) {
            Ok(sink) if self.subscriptions.lock().len() < MAX_SUBSCRIPTIONS => sink,
            Ok(_) => {
                return self.refuse(
                    to,
                    Error::invalid(format!("a connection may have at most {MAX_SUBSCRIPTIONS} subscriptions")),
                );
            }
            Err(error) => return self.refuse(to, error),
        };
        let id = self.new_id();
        let connection = self.clone();
        let (scope, stops) = self.scope.scope();
        self.subscriptions.lock().insert(id, stops);
        scope.spawn(async move {
            let purpose = wanted.purpose;
            let events = &connection.gateway.events;
            let registration = match is_stock {
                true => events.listen(wanted, listener, sink, ACCEPT_LISTENER_AFTER).await,
                false => events.subscribe(wanted, sink, RETRY_FOR).await,
            };
            let _registration = match registration {
                Ok(registration) => registration,
                Err(error) => {
                    connection.refuse(to, error);
                    return drop(connection.subscriptions.lock().remove(&id));
                }
            };
            connection.outbox.push(|out| to.write_registration(out, id));
            match purpose {
                Purpose::NearCache => subscriber.flush_at_failovers().await,
                _ => std::future::pending().await,
            }
        });
    }

    fn new_id(&self) -> Uuid {
        Uuid::from_u64_pair(self.scope.random(), self.scope.random())
    }
}

/// One request that is not yet answered.
struct PendingReply {
    outbox: Arc<Outbox>,
    to: ReplyTo,
    read: bool,
    _permit: Option<OwnedSemaphorePermit>,
    _timer: Option<RequestTimer>,
}

impl Responder for PendingReply {
    fn respond(self: Box<Self>, result: Result<Reply>) {
        // Requests that were let in together can have replies of any size. A read can be asked again.
        if self.read && self.outbox.backlog() > TOO_SLOW / 2 {
            return answer(&self.outbox, self.to, &Err(Error::unavailable("too many replies are waiting to be read")));
        }
        answer(&self.outbox, self.to, &result);
    }

    fn is_gone(&self) -> bool {
        self.outbox.is_closed()
    }
}

fn answer(outbox: &Outbox, to: ReplyTo, result: &Result<Reply>) {
    outbox.push(|out| match result {
        Ok(reply) => to.write(out, reply),
        Err(error) => write_error(out, to, error),
    });
}

fn silent() -> Error {
    Error::unavailable("the client has gone silent")
}
