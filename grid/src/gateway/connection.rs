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
use filbert_io::{BufferedSocket, Host, Outbox};
use filbert_protocol::{
    Error, FOREVER, PartitionId, Purpose, Reply, Request, Result, Subscription,
    wire::{Call, Correlation, Decoder, ReplyTo, write_error},
};
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    task::unconstrained,
    time::{sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

use super::{
    Server,
    asked::{Asked, PERMITS},
    door::Arrival,
    greeting::Guest,
    listener::{Listener, TOO_SLOW},
    lobby::Place,
};
use crate::{
    data::{
        events::sieved,
        partition::BATCH,
        route::{Patience, Submitted},
    },
    link::admission::Admission,
    services::load::Lap,
};

/// Clients ping every five seconds.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a request is retried here before the client is told to try, perhaps elsewhere.
const PATIENCE: Duration = Duration::from_secs(1);
/// The Go client never asks for a listener twice, so a stock client's waits out a failover.
const LISTENER_PATIENCE: Duration = Duration::from_secs(30);

/// No request is read while this much is unwritten.
const CONGESTED: usize = 8 << 20;
const MAX_SUBSCRIPTIONS: usize = 4096;

type Rest = BoxFuture<'static, Result<Reply>>;

struct Connection {
    server: Arc<Server>,
    /// For tasks that end with the connection.
    scope: Host,
    outbox: Arc<Outbox>,
    permits: Arc<Semaphore>,
    /// As many again, for the requests that wait for other callers.
    line: Arc<Semaphore>,
    guest: Guest,
    /// Each one's tasks stop when it is removed.
    subscriptions: Mutex<BTreeMap<Uuid, DropGuard>>,
    /// The requests that wait for other callers, and may be cancelled.
    waits: Mutex<BTreeMap<Correlation, DropGuard>>,
    watches_view: AtomicBool,
}

pub(super) async fn serve(server: &Arc<Server>, arrival: Arrival, place: Place) -> io::Result<()> {
    let outbox = Arc::<Outbox>::default();
    let (guest, line) = server.greet(arrival, &outbox, place).boxed().await?;
    let (scope, _stops_tasks) = server.router.host.scope();
    let connection = Arc::new(Connection {
        server: server.clone(),
        scope,
        outbox,
        permits: Arc::new(Semaphore::new(PERMITS)),
        line: Arc::new(Semaphore::new(PERMITS)),
        guest,
        waits: Mutex::default(),
        subscriptions: Mutex::default(),
        watches_view: AtomicBool::new(false),
    });
    connection.scope.spawn(connection.clone().close_if_revoked());
    let result = connection.read(line).await;
    connection.outbox.close();
    result.map_err(io::Error::other)
}

impl Connection {
    async fn close_if_revoked(self: Arc<Self>) {
        self.server.router.links.gate.revoked(&self.guest.permit).await;
        self.outbox.close();
    }

    async fn read(self: &Arc<Self>, mut line: BufferedSocket) -> Result<()> {
        let (mut decoder, mut batch) = (Decoder::default(), Vec::new());
        let broken = |error: io::Error| Error::unavailable(error.to_string());
        loop {
            let decoded = Asked::decode(&mut decoder, &mut line.input, self.guest.credentials.client, &mut batch);
            self.server.router.partitions.prefetch(batch.iter().filter_map(Asked::lookup));
            let has_more = batch.len() == BATCH;
            let mut lap = batch.iter().any(Asked::is_prompt).then(|| self.server.router.odometer.start());
            for asked in batch.drain(..) {
                if self.outbox.backlog() > CONGESTED || self.permits.available_permits() < asked.weight {
                    line.write_until(self.room(asked.weight)).await.map_err(broken)??;
                }
                let lap = lap.take_if(|_| asked.is_prompt());
                self.handle(asked, lap);
            }
            decoded.inspect_err(|error| tracing::debug!(%error, "closing a client's connection"))?;
            if !has_more {
                line.fill(IDLE_TIMEOUT).await.map_err(broken)?;
            }
        }
    }

    /// Only this connection's task takes permits, so they will still be there.
    async fn room(&self, weight: usize) -> Result<()> {
        timeout(IDLE_TIMEOUT, self.outbox.room(CONGESTED)).await.map_err(|_| silent())?;
        let _ = self.permits.acquire_many(weight as u32).await;
        Ok(())
    }

    fn handle(self: &Arc<Self>, Asked { call, to, partition, weight }: Asked, lap: Option<Lap>) {
        let reply = |result| answer(&self.outbox, to, &result);
        let call = match call {
            Ok(call) => call,
            Err(error) => return self.refuse(to, error),
        };
        match call {
            Call::Request(request) => match self.guest.permit.admit(request, &self.server.router.cluster) {
                Ok(request) => self.run((partition, request), to, weight, lap),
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
        (partition, request): (Option<PartitionId>, Request),
        to: ReplyTo,
        weight: usize,
        lap: Option<Lap>,
    ) {
        let (read, may_be_cancelled) =
            (request.is_read(), self.guest.credentials.extensions && !request.wait().is_zero());
        // It ends with this call, unless an asker takes it.
        let lap = Cell::new(lap);
        let asker = |_permit| Box::new(Asker { outbox: self.outbox.clone(), to, read, _permit, _lap: lap.take() });
        let responder = || asker(self.permits.clone().try_acquire_many_owned(weight as u32).ok()) as _;
        let admit = || Admission::new(&self.permits, &self.line, weight as u32);
        // Our SDK asks again until its own timeout. Stock clients expect a write to wait for its key.
        let patience =
            Patience { retry: PATIENCE, key: if self.guest.credentials.extensions { PATIENCE } else { FOREVER } };
        let mut rest = match self.server.router.submit((partition, request), patience, responder, admit) {
            Submitted::Done(reply) => return answer(&self.outbox, to, &Ok(reply)),
            Submitted::Underway => return,
            Submitted::Unfinished(rest) => rest,
        };
        // Tasks start in any order, so a request that is forwarded leaves from here, behind the one before it.
        if let Some(result) = partition.and_then(|_| unconstrained(&mut rest).now_or_never()) {
            return self.conclude(asker(None), result);
        }
        let (connection, asker) = (self.clone(), asker(None));
        let rest = if may_be_cancelled { self.cancellable(to.correlation(), rest) } else { rest };
        // A write to many partitions is not left half done just because its client has gone.
        let scope = if partition.is_some() || read { &self.scope } else { &self.server.router.host };
        scope.spawn(async move { connection.conclude(asker, rest.await) });
    }

    fn cancellable(self: &Arc<Self>, request: Correlation, rest: Rest) -> Rest {
        let (connection, cancelled) = (self.clone(), CancellationToken::new());
        self.waits.lock().insert(request, cancelled.clone().drop_guard());
        Box::pin(async move {
            let result = cancelled.run_until_cancelled(rest).await;
            connection.waits.lock().remove(&request);
            result.unwrap_or_else(|| Err(Error::outcome_unknown("the request was cancelled")))
        })
    }

    fn conclude(&self, asker: Box<Asker>, mut result: Result<Reply>) {
        match &mut result {
            Ok(reply) => self.guest.permit.sift(reply),
            Err(error) => self.server.router.count_refusal(error),
        }
        asker.respond(result);
    }

    fn refuse(&self, to: ReplyTo, error: Error) {
        self.server.router.count_refusal(&error);
        answer(&self.outbox, to, &Err(error));
    }

    async fn push_views(self: Arc<Self>, to: ReplyTo) {
        let mut views = self.server.view.subscribe();
        loop {
            let view = views.borrow_and_update().clone();
            self.outbox.push(|out| {
                to.push_members(out, view.members(self.guest.is_plain));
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

    fn subscribe(self: &Arc<Self>, mut wanted: Subscription, to: ReplyTo) {
        if let Err(error) = self.guest.permit.may_follow(&wanted.source) {
            return self.refuse(to, error);
        }
        if !self.guest.credentials.extensions && wanted.purpose == Purpose::Stream {
            wanted.purpose = Purpose::Listener;
        }
        let listener = Listener::new(&self.server, (self.outbox.clone(), to), &self.guest.permit, &mut wanted);
        let sink = match sieved(listener.clone(), &wanted, &self.server.router.cluster) {
            Ok(sink) if self.subscriptions.lock().len() < MAX_SUBSCRIPTIONS => sink,
            Ok(_) => {
                return self.refuse(
                    to,
                    Error::invalid(format!("a connection may have at most {MAX_SUBSCRIPTIONS} subscriptions")),
                );
            }
            Err(error) => return self.refuse(to, error),
        };
        let (id, connection, (scope, stops)) = (self.new_id(), self.clone(), self.scope.scope());
        self.subscriptions.lock().insert(id, stops);
        scope.spawn(async move {
            let (server, purpose) = (&connection.server, wanted.purpose);
            let patience = if connection.guest.credentials.extensions { PATIENCE } else { LISTENER_PATIENCE };
            let _registration = match server.events.subscribe(wanted, sink, patience).await {
                Ok(registration) => registration,
                Err(error) => {
                    connection.refuse(to, error);
                    return drop(connection.subscriptions.lock().remove(&id));
                }
            };
            connection.outbox.push(|out| to.write_registration(out, id));
            match purpose {
                Purpose::NearCache => listener.flush_at_failovers(server.clone()).await,
                _ => std::future::pending().await,
            }
        });
    }

    fn new_id(&self) -> Uuid {
        Uuid::from_u64_pair(self.scope.random(), self.scope.random())
    }
}

/// One request that is not yet answered.
struct Asker {
    outbox: Arc<Outbox>,
    to: ReplyTo,
    read: bool,
    _permit: Option<OwnedSemaphorePermit>,
    _lap: Option<Lap>,
}

impl Responder for Asker {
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
