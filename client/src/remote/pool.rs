//! Keeps a connection to each member, and chooses among them.
//!
//! The pool starts from the seed addresses, and learns the other members from the views that connections receive. A
//! background task pings quiet connections, closes silent ones and dials members that have none. Choosing a
//! connection never waits: if there is none, the request fails as unavailable and its caller retries.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use filbert_protocol::{
    CallerId, Error, ErrorKind, MemberId, PartitionId, Result,
    wire::{Call, Credentials},
};
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};
use uuid::Uuid;

use super::{
    Options,
    connection::{Connection, View},
};

const MAINTAIN_EVERY: Duration = Duration::from_millis(100);
const DIAL_TIMEOUT: Duration = Duration::from_secs(2);
/// The least time between two dials of one address.
const REDIAL_AFTER: Duration = Duration::from_millis(250);
const PING_AFTER: Duration = Duration::from_millis(400);
/// A client that only listens must still show that it is there.
const ROUNDS_PER_PING: u64 = 50;
/// How long a member may be silent while the view lists it, and once the view does not.
const SILENCE: Duration = Duration::from_secs(4);
const SILENCE_IF_UNLISTED: Duration = Duration::from_secs(1);

pub(super) struct Pool {
    options: Options,
    seeds: Vec<String>,
    /// The client's id. It is random, so the unique numbers that the client needs count up from it.
    client: Uuid,
    ids_drawn: AtomicU64,
    state: Mutex<State>,
    /// The revision of the view, and whether the member that was last connected to takes tickets.
    revision: AtomicU64,
    takes_tickets: AtomicBool,
    /// Set when a request fails, since the seeds may then lead to members that the view does not name.
    should_dial_seeds: AtomicBool,
    runtime: Handle,
    stop: CancellationToken,
}

#[derive(Default)]
struct State {
    /// In the order of their opening, so that the first stays the first.
    connections: Vec<Arc<Connection>>,
    /// The connections whose members are not leaving.
    usable: Vec<Arc<Connection>>,
    /// By partition, or empty before the first view.
    owners: Vec<Option<Arc<Connection>>>,
    /// The newest of the connections' views, or the last if there is no connection.
    view: View,
    dialling: BTreeSet<String>,
    /// Counts the round-robin choices.
    turn: usize,
}

impl Pool {
    pub(super) async fn connect(options: Options, seeds: Vec<String>) -> Result<(Arc<Self>, DropGuard)> {
        let client = match options.seed {
            Some(seed) => Uuid::from_u128(fastrand::Rng::with_seed(seed).u128(..)),
            None => Uuid::new_v4(),
        };
        let deadline = Instant::now() + options.connect_timeout;
        let pool = Arc::new(Self {
            options,
            seeds,
            client,
            ids_drawn: AtomicU64::new(0),
            state: Mutex::default(),
            revision: AtomicU64::new(0),
            takes_tickets: AtomicBool::new(false),
            should_dial_seeds: AtomicBool::new(false),
            runtime: Handle::current(),
            stop: CancellationToken::new(),
        });
        let stops_tasks = pool.stop.clone().drop_guard();
        while let Err(error) = pool.open_first().await {
            if error.kind() != ErrorKind::Unavailable || Instant::now() + REDIAL_AFTER >= deadline {
                return Err(error);
            }
            sleep(REDIAL_AFTER).await;
        }
        pool.spawn(pool.clone().maintain());
        Ok((pool, stops_tasks))
    }

    async fn open_first(self: &Arc<Self>) -> Result<()> {
        let mut reasons = Vec::new();
        let mut kind = ErrorKind::Denied;
        for seed in &self.seeds {
            let Err(error) = self.open(seed).await else { return Ok(()) };
            if error.kind() != ErrorKind::Denied {
                kind = ErrorKind::Unavailable;
            }
            reasons.push(format!("{seed}: {error}"));
        }
        Err(Error::new(kind, format!("cannot reach cluster `{}` at {}", self.options.cluster_name, reasons.join("; "))))
    }

    async fn open(self: &Arc<Self>, address: &str) -> Result<()> {
        let cluster_name = self.options.cluster_name.clone();
        let login = self.options.login.clone();
        let credentials = Credentials { cluster_name, client: self.client, extensions: true, is_worker: false, login };
        let opening = timeout(DIAL_TIMEOUT, Connection::open(&*self.options.dialer, address, credentials));
        let (connection, socket) = opening.await.map_err(|_| Error::unavailable("no answer"))??;
        let connection = Arc::new(connection);
        let mut state = self.state.lock();
        if state.connections.iter().any(|open| open.member == connection.member) {
            return Ok(());
        }
        state.connections.push(connection.clone());
        self.takes_tickets.store(connection.takes_tickets, Relaxed);
        self.reroute(&mut state);
        let pool = self.clone();
        let rerouted = self.clone();
        let running = connection.run(socket, move || rerouted.reroute(&mut rerouted.state.lock()));
        self.spawn(async move {
            running.await;
            let mut state = pool.state.lock();
            state.connections.retain(|open| !Arc::ptr_eq(open, &connection));
            pool.reroute(&mut state);
        });
        Ok(())
    }

    fn reroute(&self, state: &mut State) {
        state.reroute();
        self.revision.store(state.view.owners.revision(), Relaxed);
    }

    pub(super) fn connection_to(&self, member: MemberId) -> Option<Arc<Connection>> {
        self.state.lock().connections.iter().find(|open| MemberId::from(open.member) == member).cloned()
    }

    pub(super) fn revision(&self) -> u64 {
        self.revision.load(Relaxed)
    }

    pub(super) fn takes_tickets(&self) -> bool {
        self.takes_tickets.load(Relaxed)
    }

    pub(super) fn caller(&self) -> CallerId {
        let (high, low) = self.options.seed.map_or_else(Uuid::new_v4, |_| self.client).as_u64_pair();
        CallerId(high ^ low)
    }

    /// Pings quiet connections, closes those to silent or leaving members, and dials missing members.
    async fn maintain(self: Arc<Self>) {
        for round in 1_u64.. {
            let addresses = {
                let mut state = self.state.lock();
                state.check_connections(round.is_multiple_of(ROUNDS_PER_PING));
                let seeds_too = self.should_dial_seeds.swap(false, Relaxed) || state.usable.is_empty();
                let seeds = self.seeds.iter().filter(|_| seeds_too).cloned();
                let mut addresses: Vec<String> = seeds.chain(state.unconnected(self.options.route)).collect();
                addresses.retain(|address| {
                    state.connections.iter().all(|open| open.address != *address)
                        && state.dialling.insert(address.clone())
                });
                addresses
            };
            for address in addresses {
                let pool = self.clone();
                self.spawn(async move {
                    if let Err(error) = pool.open(&address).await {
                        tracing::debug!(address, %error, "cannot connect");
                    }
                    sleep(REDIAL_AFTER).await;
                    pool.state.lock().dialling.remove(&address);
                });
            }
            sleep(MAINTAIN_EVERY).await;
        }
    }

    /// Even attempts go to the partition's owner. Odd ones, and those with no known owner, go round-robin.
    pub(super) fn pick(&self, partition: Option<PartitionId>, attempt: usize) -> Result<Arc<Connection>> {
        let mut state = self.state.lock();
        let owner = partition
            .filter(|_| attempt.is_multiple_of(2))
            .and_then(|partition| state.owners.get(partition.index())?.as_ref());
        if let Some(owner) = owner {
            return Ok(owner.clone());
        }
        state.turn = state.turn.wrapping_add(1);
        let State { usable, view, turn, .. } = &*state;
        // A member that the others have given up on may not know it yet.
        let in_turn = || usable.iter().cycle().skip(turn % usable.len().max(1)).take(usable.len());
        in_turn().find(|open| view.lists(open.member)).or_else(|| in_turn().next()).cloned().ok_or_else(disconnected)
    }

    /// The member connected to longest, which is the one whose catalogs this client uses.
    pub(super) fn home(&self) -> Result<Arc<Connection>> {
        self.state.lock().usable.first().cloned().ok_or_else(disconnected)
    }

    /// If this connection's member is lite, makes it the last to be chosen as the home. Says whether the client may have
    /// a better one.
    pub(super) fn move_home_from(&self, home: &Arc<Connection>) -> bool {
        let mut state = self.state.lock();
        if state.view.members.value.iter().any(|member| member.uuid == home.member && !member.lite) {
            return false;
        }
        state.connections.sort_by_key(|open| Arc::ptr_eq(open, home));
        self.reroute(&mut state);
        self.options.route || self.seeds.len() > 1
    }

    /// Waits until the cluster has given up on this connection's member, and there is another.
    pub(super) async fn abandoned(&self, connection: &Connection) {
        loop {
            sleep(MAINTAIN_EVERY * 5).await;
            let State { view, usable, .. } = &*self.state.lock();
            if !view.lists(connection.member) && usable.iter().any(|open| view.lists(open.member)) {
                return;
            }
        }
    }

    pub(super) fn dial_seeds(&self) {
        self.should_dial_seeds.store(true, Relaxed);
    }

    pub(super) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.runtime.spawn(self.stop.clone().run_until_cancelled_owned(task));
    }

    pub(super) fn unique(&self) -> u128 {
        self.client.as_u128().wrapping_add(self.ids_drawn.fetch_add(1, Relaxed).into())
    }
}

impl State {
    /// Derives `view`, `usable` and `owners` anew, after a connection or its view has changed.
    fn reroute(&mut self) {
        if let Some(view) = self.connections.iter().map(|open| open.view()).max_by_key(|view| view.owners.version) {
            self.view = view;
        }
        self.usable = self.connections.iter().filter(|open| !open.is_leaving()).cloned().collect();
        self.owners = vec![None; PartitionId::COUNT];
        for (member, partitions) in &self.view.owners.value {
            if let Some(owner) = self.usable.iter().find(|open| open.member == *member) {
                partitions.iter().for_each(|partition| self.owners[partition.index()] = Some(owner.clone()));
            }
        }
    }

    fn check_connections(&self, ping_all: bool) {
        for connection in &self.connections {
            let time_limit = if self.view.lists(connection.member) { SILENCE } else { SILENCE_IF_UNLISTED };
            match connection.silence() {
                silence if silence > time_limit => connection.close(),
                _ if connection.is_leaving() => connection.close_if_idle(),
                silence if silence > PING_AFTER || ping_all => connection.send_and_forget(&Call::Ping),
                _ => {}
            }
        }
    }

    fn unconnected(&self, route: bool) -> impl Iterator<Item = String> {
        let members = self.view.members.value.iter().filter(move |_| route);
        members
            .filter(|member| self.connections.iter().all(|open| open.member != member.uuid))
            .map(|member| member.address.clone())
    }
}

fn disconnected() -> Error {
    Error::unavailable("no member of the cluster can be reached")
}
