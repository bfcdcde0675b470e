//! A simulated cluster with its clients, and the passing of its time.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail};
use filbert::{Client, Config, Status};
use parking_lot::Mutex;
use turmoil::Sim;

use super::{
    Blueprint,
    clients::{self, Load},
    disk::Disk,
    faults::Snapshot,
    leaks::LeakCheck,
    machine::Machine,
    member::{Host, HostState},
    net::{Interface, Internet},
    operator::Archive,
};
use crate::check::History;

pub(super) const TICK: Duration = Duration::from_millis(5);
pub(super) const LATENCY: Duration = Duration::from_millis(10);
const PORT: u16 = 5701;
/// Stands for every running member.
const DNS_NAME: &str = "grid:5701";
pub(super) const CLIENTS: [&str; 2] = ["routing-client", "plain-client"];

/// A cluster with its clients. Members are named by their place in the blueprint.
pub struct World {
    pub(super) sim: Sim<'static>,
    pub(super) rng: fastrand::Rng,
    pub(super) blueprint: Blueprint,
    pub(super) internet: Arc<Internet>,
    pub(super) hosts: Vec<Arc<Host>>,
    pub(super) client_interfaces: Vec<Interface>,
    pub(super) load: Load,
    /// What has been done, for a failure's report.
    pub(super) timeline: Vec<String>,
    /// Something has been done since the last checks, and no wait has failed.
    pub(super) needs_checks: bool,
    pub(super) snapshots: BTreeMap<usize, Snapshot>,
    pub(super) archive: Option<Archive>,
    /// The members whose wall clocks have ever been wrong.
    pub(super) wrong_clocks: BTreeSet<usize>,
    /// A member's log has been destroyed, so the quorum may be gone for good.
    pub(super) votes_destroyed: bool,
    pub(super) dns_answers: bool,
    errands: u32,
    /// Last, so that all else is dropped before it.
    leak_check: LeakCheck,
}

impl World {
    /// Nothing runs until it is started.
    pub fn new(seed: u64, blueprint: Blueprint) -> Self {
        const {
            assert!(
                cfg!(tokio_unstable),
                "a replay needs `--cfg tokio_unstable`; is RUSTFLAGS overriding .cargo/config.toml?"
            )
        };
        let mut sim = turmoil::Builder::new();
        sim.rng_seed(seed).tick_duration(TICK).max_message_latency(LATENCY).enable_random_order();
        sim.simulation_duration(Duration::MAX).tcp_capacity(4096);
        let internet = Arc::new(Internet::default());
        let time = internet.time.clone();
        let mut world = Self {
            sim: sim.build(),
            rng: fastrand::Rng::with_seed(seed),
            load: Load::new(History::new(move || time.get()), &blueprint),
            leak_check: LeakCheck { internet: internet.clone(), hosts: Vec::new() },
            blueprint,
            internet,
            hosts: Vec::new(),
            client_interfaces: Vec::new(),
            timeline: Vec::new(),
            needs_checks: false,
            snapshots: BTreeMap::new(),
            archive: None,
            wrong_clocks: BTreeSet::new(),
            votes_destroyed: false,
            dns_answers: true,
            errands: 0,
        };
        (0..world.blueprint.roles.len()).for_each(|member| world.add_member_host(member));
        CLIENTS.into_iter().for_each(|name| world.add_client_host(name));
        world
    }

    /// A cluster whose founders are all ready, with the load running.
    pub fn started(seed: u64, blueprint: Blueprint) -> Result<Self> {
        let mut world = Self::new(seed, blueprint);
        (0..world.blueprint.founders).for_each(|member| world.start(member));
        world.until_safe()?;
        world.start_load()?;
        Ok(world)
    }

    fn add_member_host(&mut self, member: usize) {
        let Blueprint { roles, founders, settings, by_dns, .. } = &self.blueprint;
        let (name, role) = (format!("m{member}"), roles[member]);
        let config = match by_dns {
            _ if role.cluster.is_some() => {
                Config::new().join((0..roles.len()).filter(|&other| roles[other].cluster == role.cluster).map(alias))
            }
            true => Config::new().join([DNS_NAME]).expect(*founders),
            false => Config::new().join((0..if member < *founders { *founders } else { roles.len() }).map(alias)),
        };
        let own = [
            ("lite", role.lite.to_string()),
            ("voter", (!role.abstains).to_string()),
            ("zone", role.zone.map(|zone| zone.to_string()).unwrap_or_default()),
        ];
        let is_possible = |(key, _): &&(&str, _)| role.durable || !key.ends_with("persistence");
        let settings = settings.iter().filter(is_possible).chain(&own);
        let settings = settings.map(|(key, value)| (key.to_string(), value.clone())).collect();
        let address = SocketAddr::new(self.sim.lookup(&*name), PORT);
        let state = HostState {
            config,
            settings,
            address,
            rng: self.rng.fork(),
            id: None,
            replaced_id: None,
            asked_to_leave: false,
            index: Default::default(),
            status: None,
            catalog: None,
            copy: None,
            ready: false,
        };
        let host = Arc::new(Host {
            number: member,
            name: name.clone(),
            role,
            interface: Interface::of_member(self.internet.clone()),
            disk: Disk::default(),
            machine: Machine::new(self.internet.time.clone(), self.rng.fork()),
            state: Mutex::new(state),
        });
        let (running, load) = (host.clone(), self.load.clone());
        self.sim.host(&*name, move || running.clone().run(load.clone()));
        self.sim.crash(&*name);
        self.leak_check.hosts.push((host.machine.clone(), host.disk.clone()));
        self.hosts.push(host);
    }

    fn add_client_host(&mut self, name: &'static str) {
        let (interface, load, seed) = (Interface::new(self.internet.clone()), self.load.clone(), self.rng.u64(..));
        let addresses = self.addresses(self.members());
        self.client_interfaces.push(interface.clone());
        self.sim.host(name, move || {
            let (interface, load, addresses) = (interface.clone(), load.clone(), addresses.clone());
            async move {
                clients::run(clients::connect(&interface, &addresses, name == CLIENTS[0], seed).await, load, seed).await
            }
        });
    }

    fn addresses(&self, members: impl IntoIterator<Item = usize>) -> String {
        Vec::from_iter(members.into_iter().map(alias)).join(",")
    }

    /// Where others dial a member.
    pub fn address(&self, member: usize) -> String {
        alias(member)
    }

    /// Every member, running or not.
    pub fn members(&self) -> std::ops::Range<usize> {
        0..self.hosts.len()
    }

    /// The members whose processes exist.
    pub fn running(&mut self) -> Vec<usize> {
        self.members().filter(|&member| self.sim.is_host_running(&*self.hosts[member].name)).collect()
    }

    /// The other members.
    pub fn stopped(&mut self) -> Vec<usize> {
        let running = self.running();
        self.members().filter(|member| !running.contains(member)).collect()
    }

    pub(super) fn any_running(&mut self) -> Result<usize> {
        self.running().first().copied().context("no member is running")
    }

    /// What the member last said of the cluster.
    pub fn status(&self, member: usize) -> Option<Status> {
        self.hosts[member].state.lock().status.clone()
    }

    /// Whether the member has said that it is ready.
    pub fn is_ready(&self, member: usize) -> bool {
        self.hosts[member].state.lock().ready
    }

    /// The member that leads, by its own word.
    pub fn leader(&self) -> Option<usize> {
        let leads =
            |status: Status| status.connected && status.members.iter().any(|m| m.leader && m.id == status.member);
        self.members().find(|&member| self.status(member).is_some_and(leads))
    }

    /// How much of its disk the member's journal takes.
    pub fn journal_bytes(&self, member: usize) -> u64 {
        self.hosts[member].disk.journal_bytes()
    }

    /// All that hosts have sent to each other.
    pub fn bytes_sent(&self) -> u64 {
        self.internet.bytes.load(std::sync::atomic::Ordering::Relaxed)
    }

    /// What the clients have seen.
    pub fn history(&self) -> &History {
        &self.load.history
    }

    /// Lets the callers begin operations, or not.
    pub fn set_load(&mut self, running: bool) {
        self.load.set_running(running);
    }

    /// The simulated time since the beginning.
    pub fn elapsed(&self) -> Duration {
        self.sim.elapsed()
    }

    /// Lets this much time pass.
    pub fn run_for(&mut self, time: Duration) -> Result<()> {
        let end = self.elapsed() + time;
        while self.elapsed() < end {
            self.internet.time.set(self.elapsed());
            self.sim.step().map_err(|error| anyhow!("a host failed: {error}"))?;
        }
        Ok(())
    }

    /// The same, and first notes a safe cluster: it has reported every loss so far.
    pub(super) fn wait(&mut self, time: Duration) -> Result<()> {
        if self.is_safe() && !self.running().is_empty() {
            self.load.losses.lock().not_before = self.history().now();
        }
        self.run_for(time)
    }

    /// Lets time pass until something is true, which must be within `patience`.
    pub fn until(
        &mut self,
        what: &str,
        patience: Duration,
        mut condition: impl FnMut(&mut Self) -> bool,
    ) -> Result<()> {
        let deadline = self.elapsed() + patience;
        while !condition(self) {
            if self.elapsed() > deadline {
                self.needs_checks = false;
                bail!("waited {patience:?} in vain until {what}:\n{}", self.describe());
            }
            self.run_for(TICK * 10)?;
        }
        Ok(())
    }

    /// Whether every running member is ready, and calls the cluster of exactly them safe.
    pub fn is_safe(&mut self) -> bool {
        let running = self.running();
        let statuses: Vec<Status> = running.iter().filter_map(|&member| self.status(member)).collect();
        let agrees = |status: &Status| {
            status.safe
                && status.members.len() == running.len()
                && status.members.iter().all(|m| statuses.iter().any(|s| s.member == m.id))
        };
        statuses.len() == running.len()
            && statuses.iter().all(agrees)
            && running.iter().all(|&member| self.is_ready(member))
    }

    /// Waits for [`is_safe`](Self::is_safe).
    pub fn until_safe(&mut self) -> Result<()> {
        self.until("the cluster is safe", Duration::from_secs(40), Self::is_safe)?;
        self.history().set_calm(true);
        self.note_stores_safe();
        Ok(())
    }

    pub(super) fn is_safe_within(&mut self, patience: Duration) -> Result<bool> {
        let deadline = self.elapsed() + patience;
        while !self.is_safe() && self.elapsed() < deadline {
            self.run_for(TICK * 10)?;
        }
        Ok(self.is_safe())
    }

    /// All that run have been filled. That says nothing of what only a stopped member has.
    pub(super) fn note_stores_safe(&mut self) {
        let running = self.running();
        let mut stores = self.load.stores.lock();
        if stores.in_use().all(|member| running.contains(&member)) {
            stores.note_safe();
        }
    }

    /// Stops the load, and waits for the calls in flight.
    pub(super) fn until_idle(&mut self) -> Result<()> {
        self.set_load(false);
        self.until("the callers are idle", Duration::from_secs(40), |world| world.load.is_idle())
    }

    /// Runs an operator's command, from a new client of one member.
    pub fn errand<T: 'static>(&mut self, member: usize, errand: impl AsyncFnOnce(Client) -> T + 'static) -> Result<T> {
        self.run_errand(member, false, errand)
    }

    /// The same, from a client that goes on to reach the other members too.
    pub fn routed_errand<T: 'static>(
        &mut self,
        member: usize,
        errand: impl AsyncFnOnce(Client) -> T + 'static,
    ) -> Result<T> {
        self.run_errand(member, true, errand)
    }

    fn run_errand<T: 'static>(
        &mut self,
        member: usize,
        routes: bool,
        errand: impl AsyncFnOnce(Client) -> T + 'static,
    ) -> Result<T> {
        let result = std::rc::Rc::new(std::cell::RefCell::new(None));
        let outcome = result.clone();
        self.begin_errand(member, routes, async move |client| _ = outcome.replace(Some(errand(client).await)));
        self.until("the errand is done", Duration::from_secs(120), |_| result.borrow().is_some())?;
        Ok(result.take().expect("it is done"))
    }

    pub(super) fn begin_errand(&mut self, member: usize, routes: bool, errand: impl AsyncFnOnce(Client) + 'static) {
        let (interface, address, seed) = (Interface::new(self.internet.clone()), alias(member), self.rng.u64(..));
        self.errands += 1;
        self.sim.client(self.last_errand(), async move {
            errand(clients::connect(&interface, &address, routes, seed).await).await;
            // A host stops with its main task, and the errand may have left others running.
            while tokio::runtime::Handle::current().metrics().num_alive_tasks() > 0 {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            Ok(())
        });
    }

    /// The host of the latest errand, whose tasks may still be running.
    pub fn last_errand(&self) -> String {
        format!("operator-{}", self.errands)
    }

    pub(super) fn tell(&mut self, event: impl std::fmt::Display) {
        tracing::info!("{event}");
        self.needs_checks = self.blueprint.has_one_cluster();
        self.history().set_calm(false);
        self.timeline.push(format!("{:7.3} {event}", self.elapsed().as_secs_f64()));
    }

    fn describe(&self) -> String {
        let line = |host: &Arc<Host>| {
            let HostState { status, catalog, ready, .. } = &*host.state.lock();
            let status = status.as_ref().map(|status| {
                let brief = |m: &filbert::MemberStatus| {
                    format!(
                        "{}:{}/{}/{}{}{}",
                        m.id,
                        m.primaries,
                        m.backups,
                        m.pending,
                        ["", "v"][usize::from(m.voter)],
                        ["", "*"][usize::from(m.leader)]
                    )
                };
                let [members, absent] =
                    [&status.members, &status.absent].map(|list| Vec::from_iter(list.iter().map(brief)).join(" "));
                format!(
                    "{} connected={} [{members}] absent=[{absent}] {:?} {:?}",
                    status.member, status.connected, status.partitions, status.warnings
                )
            });
            format!("  {} ready={ready} {} {catalog:?}\n", host.name, status.unwrap_or_default())
        };
        self.hosts.iter().map(line).collect()
    }

    pub(super) fn publish_names(&mut self) {
        let running = self.running();
        let address = |member: usize| self.hosts[member].state.lock().address;
        let mut names = self.internet.names.lock();
        names.extend(self.members().map(|member| (alias(member), vec![address(member)])));
        names.insert(DNS_NAME.into(), running.into_iter().filter(|_| self.dns_answers).map(address).collect());
    }
}

/// A name that follows a member from one address to the next.
fn alias(member: usize) -> String {
    format!("m{member}:{PORT}")
}
