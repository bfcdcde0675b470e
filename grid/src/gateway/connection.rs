//! One client's connection: decode all that a read brought, run each request in place, and let the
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
use filbert_io::{BufferedSocket, Host};
use filbert_protocol::{
    Error, FOREVER, Family, Merge, PartitionId, Purpose, Reply, Request, Result, Route, SqlOp, Structure, Subscription,
    Ticket,
    wire::{Call, Correlation, Credentials, Decoder, ReplyTo},
};
use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    task::unconstrained,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

use super::{
    Gateway,
    arrivals::Arrivals,
    catalog_writes::CatalogWrites,
    completions,
    decoding::{DecodedCall, PERMITS},
    intake::{IDLE_TIMEOUT, Intake},
    login::{Accepted, LoggedIn},
    pending::PendingSlot,
    replies::{PendingReply, Replies},
    subscriber::Subscriber,
    worker::ConnectedWorker,
};
use crate::{
    data::{
        events::ListenerId,
        partition::BATCH,
        router::{Numbering, Submitted, Timeouts},
    },
    link::admission::{Admission, Line},
    services::{Service, buffers::Reader, traffic::RequestTimer, work::Origin},
};

/// How long a request is retried here before the client is told to try, perhaps elsewhere.
const RETRY_FOR: Duration = Duration::from_secs(1);
/// A stock client would send its writes again in any order, and not at all if they are in doubt. So they wait here.
const RETRY_WRITES_FOR: Duration = Duration::from_secs(15);
/// Stock clients do not ask for a listener twice. So one is accepted after this long, even if some partitions are down.
const ACCEPT_LISTENER_AFTER: Duration = Duration::from_secs(3);

const MAX_SUBSCRIPTIONS: usize = 4096;

/// What is left to do of a request that could not be answered at once.
type Rest = BoxFuture<'static, Result<Reply>>;

struct Connection {
    gateway: Arc<Gateway>,
    /// For tasks that end with the connection.
    scope: Host,
    replies: Arc<Replies>,
    reader: Arc<Reader>,
    /// Bounds the requests that are unanswered.
    permits: Arc<Semaphore>,
    /// As many permits again, for the requests that wait for other callers.
    line: Arc<Line>,
    client: LoggedIn,
    /// A subscription's tasks stop when it is removed.
    subscriptions: Mutex<BTreeMap<Uuid, DropGuard>>,
    /// The requests that wait for other callers, and may be cancelled.
    waits: Mutex<BTreeMap<Correlation, DropGuard>>,
    catalog_writes: CatalogWrites,
    origin: Arc<Origin>,
    /// Set if the client takes jobs.
    worker: Option<Arc<ConnectedWorker>>,
    watches_view: AtomicBool,
    /// Whether the client has used a catalog on this connection, and whether it has used a partition.
    uses_catalogs: AtomicBool,
    uses_partitions: AtomicBool,
}

pub(super) async fn serve(gateway: &Arc<Gateway>, accepted: Accepted, slot: PendingSlot) -> io::Result<()> {
    let replies = Arc::new(Replies::new(&gateway.buffers.calls));
    let (client, socket) = gateway.log_in_client(accepted, &replies.outbox, slot).boxed().await?;
    let enrolment = gateway.buffers.enrol(replies.outbox.clone());
    let (scope, _stops_tasks) = gateway.host.scope();
    let Credentials { client: id, extensions, is_worker, .. } = client.credentials;
    let origin = Origin::new(id, client.connection.writes.sequencer.clone(), timeouts(!extensions, false));
    let _ends_waits = origin.gone.clone().drop_guard();
    let worker = is_worker.then(|| ConnectedWorker::new(replies.clone(), client.principal.clone()));
    let enlistment = worker.clone().map(|worker| gateway.workers.enlist(id, worker));
    let connection = Arc::new(Connection {
        origin,
        worker,
        gateway: gateway.clone(),
        scope,
        replies,
        reader: enrolment.reader.clone(),
        permits: Arc::new(Semaphore::new(PERMITS)),
        line: Line::new(PERMITS, Some(gateway.buffers.waiters.clone())),
        client,
        waits: Mutex::default(),
        subscriptions: Mutex::default(),
        catalog_writes: CatalogWrites::default(),
        watches_view: AtomicBool::new(false),
        uses_catalogs: AtomicBool::new(false),
        uses_partitions: AtomicBool::new(false),
    });
    connection.scope.spawn(connection.clone().close_if_revoked());
    let ended = connection.read(socket).await;
    drop(enlistment);
    connection.worker.iter().for_each(|worker| worker.dismiss());
    ended
}

/// Our SDK asks again until its own timeout. Stock clients expect a write to wait for its key.
#[inline]
fn timeouts(is_stock: bool, is_read: bool) -> Timeouts {
    Timeouts {
        retry: if is_stock && !is_read { RETRY_WRITES_FOR } else { RETRY_FOR },
        retry_if_unfit: RETRY_FOR,
        key_lock: if is_stock { FOREVER } else { RETRY_FOR },
    }
}

impl Connection {
    async fn close_if_revoked(self: Arc<Self>) {
        self.gateway.authenticator.revoked(&self.client.principal).await;
        self.replies.outbox.close();
    }

    async fn read(self: &Arc<Self>, mut socket: BufferedSocket) -> io::Result<()> {
        let (mut decoder, mut batch) = (Decoder::default(), Vec::new());
        let mut intake = Intake::new(&self.gateway, self.client.credentials.extensions);
        let mut arrivals = (!self.client.credentials.extensions).then(|| Arrivals::new(&self.gateway));
        loop {
            let decoded =
                DecodedCall::decode(&mut decoder, &mut socket.input, self.client.credentials.client, &mut batch);
            let is_idle = self.permits.available_permits() == PERMITS;
            if batch.len() > 1 || !is_idle && !batch.is_empty() {
                self.client.connection.writes.are_pipelined.store(true, Relaxed);
            }
            intake.admit(&batch, is_idle, &mut socket).await?;
            self.gateway.partitions.prefetch(batch.iter().filter_map(DecodedCall::visit));
            let has_more = batch.len() == BATCH;
            arrivals.iter_mut().for_each(Arrivals::refresh);
            let mut timer = batch.iter().any(DecodedCall::is_timed).then(|| self.gateway.traffic.time_request());
            for call in batch.drain(..) {
                if self.replies.are_congested() || self.permits.available_permits() < call.weight {
                    socket.write_until(self.room(call.weight)).await??;
                }
                if let Some((arrivals, partition)) = arrivals.as_mut().zip(call.written_partition()) {
                    arrivals.hold(partition, &self.gateway, &self.client);
                }
                let timer = timer.take_if(|_| call.is_timed());
                self.handle(call, timer);
            }
            decoded.map_err(io::Error::other)?;
            if !has_more {
                intake.read(&mut socket, &self.replies).await?;
            }
        }
    }

    /// Waits until the outbox has room and `weight` permits are free. Only this task takes permits, so they stay free.
    async fn room(&self, weight: usize) -> io::Result<()> {
        timeout(IDLE_TIMEOUT, self.replies.room()).await?;
        let _ = self.permits.acquire_many(weight as u32).await;
        Ok(())
    }

    fn handle(self: &Arc<Self>, call: DecodedCall, timer: Option<RequestTimer>) {
        let DecodedCall { call, to, partition, ticket, weight, load } = call;
        let reply = |result| self.replies.send(to, result);
        let call = match call {
            Ok(call) => call,
            Err(error) => return self.refuse(to, error),
        };
        match call {
            Call::Request(request) => match self.client.principal.admit(request, &self.gateway.cluster) {
                Ok(request) => self.run(partition, request, ticket, to, [weight, load], timer),
                Err(error) => self.refuse(to, error),
            },
            Call::Fact(fact) => self.replies.outbox.push(|out| to.write_fact(out, &fact)),
            Call::Cancel(request) => {
                drop(self.waits.lock().remove(&request));
                reply(Ok(Reply::Done));
            }
            Call::Ping => reply(Ok(Reply::Done)),
            Call::SemaphoreType(name) => {
                reply(Ok(Reply::Flag(
                    !self.gateway.cluster.settings().semaphore_sessions.of(&Structure::grouped(&name)),
                )));
            }
            Call::Finish(id, outcome) => match &self.worker {
                Some(worker) => worker.finish(id, outcome),
                None => reply(Err(Error::invalid("this connection is no worker"))),
            },
            Call::WatchBackups => self.replies.outbox.push(|out| to.write_registration(out, self.new_id())),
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
        [weight, load]: [usize; 2],
        timer: Option<RequestTimer>,
    ) {
        let read = request.is_read();
        let may_be_cancelled = self.client.credentials.extensions && !request.wait().is_zero();
        // The timer stops when this call returns, unless a pending reply takes it over.
        let timer = Cell::new(timer);
        let pending_reply = |_share| {
            Box::new(PendingReply { replies: self.replies.clone(), to, is_read: read, _share, _timer: timer.take() })
        };
        let permit = || self.permits.clone().try_acquire_many_owned(weight as u32).ok();
        let responder = || pending_reply(Some((permit(), self.gateway.crowd.count(load)))) as _;
        let admit = || Admission::new(&self.permits, &self.line, weight as u32).with(self.gateway.crowd.count(load));
        let timeouts = timeouts(!self.client.credentials.extensions, read);
        let ticket = ticket.filter(|_| !read);
        if self.gateway.work.takes(&request, &self.origin) {
            return self.work(request, ticket, admit(), pending_reply(None));
        }
        let submitted = match partition {
            None if let Request::Sql(op) = request => Submitted::Unfinished(self.call_sql(op, admit())),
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
            Submitted::Done(reply) => return self.replies.send(to, Ok(reply)),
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

    /// A write is not left half done just because its client has gone.
    fn work(
        self: &Arc<Self>,
        request: Request,
        ticket: Option<Ticket>,
        admission: Admission,
        reply: Box<PendingReply>,
    ) {
        let completion = completions::awaited(&request, self.client.credentials.client);
        let has_partition = request.partition().is_some();
        self.uses_partitions.fetch_or(has_partition, Relaxed);
        let scope = if request.is_read() { &self.scope } else { &self.gateway.host };
        let connection = self.clone();
        let mut work = self.gateway.work.call(request, ticket, &self.origin, admission);
        if let Some(completion) = completion {
            let gateway = self.gateway.clone();
            work = Box::pin(work.then(async move |result| {
                completions::announce(&gateway, completion).await;
                result
            }));
        }
        let mut rest = work.map(move |result| connection.conclude(reply, result));
        if !has_partition || unconstrained(&mut rest).now_or_never().is_none() {
            scope.spawn(rest);
        }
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
            let reads_all = matches!(request.describe().route, Route::EveryPartition(Merge::Values | Merge::Entries));
            match request.family() {
                Family::Data if reads_all => {
                    let read = |most| {
                        let reply = gateway.router.scatter(request.clone(), None, retry_for);
                        reply.map_ok(move |reply| Some(reply).filter(|reply| reply.size() <= most))
                    };
                    gateway.buffers.gather_in_turn(read).await
                }
                Family::Data => gateway.router.scatter(request, ticket, retry_for).await,
                _ => gateway.services.call(request, RETRY_FOR).await,
            }
        })
    }

    fn call_sql(&self, op: SqlOp, mut admission: Admission) -> Rest {
        let caller = self.gateway.sql_caller(&self.client.principal, &self.origin);
        let call = self.gateway.sql.clone().call(op, caller, !self.client.credentials.extensions);
        Box::pin(async move {
            // A statement can take long, and the request that cancels it must still be read.
            let _steps_aside = admission.may_wait();
            call.await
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
        self.replies.send(to, Err(error));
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
            self.replies.outbox.push(|out| {
                to.push_members(out, view.members(self.client.is_plain));
                to.push_owners(out, &view.owners);
            });
            self.replies.room().await;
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
        while (self.permits.available_permits() < PERMITS || self.replies.outbox.backlog() > 0)
            && Instant::now() < deadline
        {
            sleep(Duration::from_millis(2)).await;
        }
        self.replies.outbox.close();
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
        let subscriber = Subscriber::new(self.gateway.clone(), self.reader.clone(), to, &self.client, &mut wanted);
        if self.subscriptions.lock().len() >= MAX_SUBSCRIPTIONS {
            let limit = format!("a connection may have at most {MAX_SUBSCRIPTIONS} subscriptions");
            return self.refuse(to, Error::invalid(limit));
        }
        let id = self.new_id();
        let connection = self.clone();
        let (scope, stops) = self.scope.scope();
        self.subscriptions.lock().insert(id, stops);
        scope.spawn(async move {
            let purpose = wanted.purpose;
            let Gateway { events, work, .. } = &*connection.gateway;
            let registration = match work.screened(subscriber.clone(), &wanted, &connection.origin).await {
                Ok(sink) if is_stock => events.listen(wanted, listener, sink, ACCEPT_LISTENER_AFTER).await,
                Ok(sink) => events.subscribe(wanted, sink, RETRY_FOR).await,
                Err(error) => Err(error),
            };
            let _registration = match registration {
                Ok(registration) => registration,
                Err(error) => {
                    connection.refuse(to, error);
                    return drop(connection.subscriptions.lock().remove(&id));
                }
            };
            connection.replies.outbox.push(|out| to.write_registration(out, id));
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
