//! One client's connection: decode all that a read brought, run each request in place, and let the
//! replies gather in the outbox.

use std::{
    collections::BTreeMap,
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use bytes::BytesMut;
use filbert_client::internal::{Line, Outbox};
use filbert_protocol::{
    Error, ErrorKind, Event, Reply, Result, Subscription,
    wire::{Call, Decoder, Message, ReplyTo, Welcome, write_error},
};
use parking_lot::Mutex;
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};
use uuid::Uuid;

use super::{
    Server,
    asked::{Asked, PERMITS},
};
use crate::{
    env::{Host, Socket},
    events::{Registration, Sink},
    partition::{BATCH, Responder},
};

/// Before it has authenticated, a client gets little room and little time.
const MAX_GREETING: usize = 64 << 10;
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
/// Clients ping every five seconds.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
/// How long a request is retried here before the client is told to try, perhaps elsewhere.
const PATIENCE: Duration = Duration::from_secs(1);

/// No request is read while this much is unwritten.
const CONGESTED: usize = 8 << 20;
/// Events cannot wait, so a subscriber this far behind is cut off.
const TOO_SLOW: usize = 128 << 20;
const MAX_SUBSCRIPTIONS: usize = 4096;

struct Connection {
    server: Arc<Server>,
    /// For tasks that end with the connection.
    scope: Host,
    outbox: Arc<Outbox>,
    permits: Arc<Semaphore>,
    extensions: bool,
    /// `None` while the subscription is starting.
    subscriptions: Mutex<BTreeMap<Uuid, Option<Registration>>>,
    watches_view: AtomicBool,
}

pub(super) async fn serve(server: &Arc<Server>, socket: Box<dyn Socket>) -> Result<()> {
    let outbox = Arc::<Outbox>::default();
    let mut line = Line::new(socket, outbox.clone());
    let greeting =
        timeout(GREETING_TIMEOUT, line.message(MAX_GREETING, IDLE_TIMEOUT)).await.map_err(|_| silent())??;
    let mut answer = BytesMut::new();
    let authenticated = authenticate(server, &greeting, &mut answer);
    outbox.push(|out| out.extend_from_slice(&answer));
    let _ = timeout(GREETING_TIMEOUT, line.flush()).await;

    let (scope, _stops_tasks) = server.router.host.scope();
    let connection = Arc::new(Connection {
        server: server.clone(),
        scope,
        outbox,
        permits: Arc::new(Semaphore::new(PERMITS)),
        extensions: authenticated?,
        subscriptions: Mutex::default(),
        watches_view: AtomicBool::new(false),
    });
    let result = connection.read(line).await;
    connection.outbox.close();
    result
}

/// Writes the answer to a client's first message, and returns whether it knows our extensions.
fn authenticate(server: &Server, greeting: &Message, answer: &mut BytesMut) -> Result<bool> {
    let (card, to) = (server.router.links.card(), greeting.reply_to());
    let refusal = match greeting.call() {
        Ok(Call::Authenticate(credentials)) if credentials.cluster_name != card.cluster_name => {
            to.write_welcome(answer, None);
            return Err(Error::new(ErrorKind::Denied, "wrong cluster name"));
        }
        // Stock clients need a cluster. Ours can use the catalogs and the status without one.
        Ok(Call::Authenticate(credentials)) if credentials.extensions || card.cluster.is_some() => {
            let view = server.view.borrow().clone();
            let welcome = Welcome {
                member: card.member.into(),
                address: card.address,
                cluster: card.cluster.map(|cluster| cluster.uuid()).unwrap_or_default(),
                members: view.members.clone(),
                owners: view.owners.clone(),
                extensions: true,
            };
            to.write_welcome(answer, Some(&welcome));
            return Ok(credentials.extensions);
        }
        Ok(Call::Authenticate(_)) => Error::unavailable("this member has not joined a cluster yet"),
        Ok(_) => Error::new(ErrorKind::Denied, "the first message must authenticate"),
        Err(error) => error,
    };
    write_error(answer, to, &refusal);
    Err(refusal)
}

impl Connection {
    async fn read(self: &Arc<Self>, mut line: Line) -> Result<()> {
        let (mut decoder, mut batch) = (Decoder::default(), Vec::new());
        let broken = |error: io::Error| Error::unavailable(error.to_string());
        loop {
            let decoded = Asked::decode(&mut decoder, &mut line.input, &mut batch);
            self.server.router.partitions.prefetch(batch.iter().filter_map(Asked::lookup));
            let has_more = batch.len() == BATCH;
            for asked in batch.drain(..) {
                if self.outbox.backlog() > CONGESTED || self.permits.available_permits() < asked.weight {
                    line.write_until(self.room(asked.weight)).await.map_err(broken)??;
                }
                self.handle(asked);
            }
            decoded.inspect_err(|error| tracing::warn!(%error, "closing a client's connection"))?;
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

    fn handle(self: &Arc<Self>, Asked { call, to, partition, weight }: Asked) {
        let reply = |result| answer(&self.outbox, to, &result);
        let call = match call {
            Ok(call) => call,
            Err(error) => return reply(Err(error)),
        };
        match call {
            Call::Request(request) => {
                let read = request.is_read();
                let responder = || {
                    let _permit = self.permits.clone().try_acquire_many_owned(weight as u32).ok();
                    Box::new(Asker { outbox: self.outbox.clone(), to, read, _permit }) as _
                };
                if let Some(done) = self.server.router.submit((partition, request), PATIENCE, responder) {
                    reply(Ok(done));
                }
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

    async fn push_views(self: Arc<Self>, to: ReplyTo) {
        let mut views = self.server.view.subscribe();
        loop {
            let view = views.borrow_and_update().clone();
            self.outbox.push(|out| {
                to.push_members(out, &view.members);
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

    fn subscribe(self: &Arc<Self>, subscription: Subscription, to: ReplyTo) {
        let (id, mut subscriptions) = (self.new_id(), self.subscriptions.lock());
        if subscriptions.len() >= MAX_SUBSCRIPTIONS {
            let refusal = Error::invalid(format!("a connection may have at most {MAX_SUBSCRIPTIONS} subscriptions"));
            return answer(&self.outbox, to, &Err(refusal));
        }
        subscriptions.insert(id, None);
        let listener = Listener { outbox: self.outbox.clone(), to, values: subscription.values, gaps: self.extensions };
        let connection = self.clone();
        self.scope.spawn(async move {
            match connection.server.events.subscribe(subscription, Box::new(listener), PATIENCE).await {
                Ok(registration) => {
                    connection.subscriptions.lock().insert(id, Some(registration));
                    connection.outbox.push(|out| to.write_registration(out, id));
                }
                Err(error) => {
                    connection.subscriptions.lock().remove(&id);
                    answer(&connection.outbox, to, &Err(error));
                }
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

/// One subscription.
struct Listener {
    outbox: Arc<Outbox>,
    to: ReplyTo,
    values: bool,
    /// Stock clients have no way to be told of a gap.
    gaps: bool,
}

impl Sink for Listener {
    fn event(&self, event: &Event) {
        if self.outbox.backlog() > TOO_SLOW {
            tracing::warn!("cutting off a subscriber that does not keep up");
            return self.outbox.close();
        }
        self.outbox.push(|out| self.to.push_event(out, event, self.values));
    }

    fn gap(&self) {
        if self.gaps {
            self.outbox.push(|out| self.to.push_gap(out));
        }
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
