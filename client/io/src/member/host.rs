//! [`Host`], the one handle through which a member's code reaches the seams and starts tasks.
//!
//! Every task belongs to a scope, so that stopping a member, or one connection of it, ends all that it started.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use filbert_protocol::Moment;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

use super::{Clock, Network, Scheduler, Seams, Worker, clock::SystemClock};
use crate::Tcp;

/// Added to each reading, so that `Moment::default()` is long past even just after a boot.
const PAST: Duration = Duration::from_secs(20 * 365 * 86_400);

/// The world as one member has it, and the scope of the tasks that it starts there.
#[derive(Clone)]
pub struct Host {
    world: Arc<World>,
    stop: CancellationToken,
    is_for_control: bool,
}

struct World {
    network: Arc<dyn Network>,
    clock: Arc<dyn Clock>,
    scheduler: Arc<dyn Scheduler>,
    control_scheduler: Arc<dyn Scheduler>,
    rng: Mutex<fastrand::Rng>,
    is_seeded: bool,
    boot: u64,
    tasks: TaskTracker,
    /// Mirrors the stop token, because every embedded call reads it and reading the token takes a lock.
    is_stopped: AtomicBool,
}

impl Host {
    /// Tasks run on the current runtime, unless the seams say otherwise.
    pub fn new(seams: Seams) -> io::Result<Self> {
        let seed = seams.seed.map_or_else(getrandom::u64, Ok).map_err(|error| io::Error::other(error.to_string()))?;
        let clock = seams.clock.unwrap_or_else(|| Arc::new(SystemClock));
        let scheduler = seams.scheduler.unwrap_or_else(|| Arc::new(Handle::current()));
        let world = World {
            network: seams.network.unwrap_or_else(|| Arc::new(Tcp)),
            boot: clock.boot().unwrap_or_else(|| xxhash_rust::xxh3::xxh3_64(&seed.to_le_bytes())),
            clock,
            control_scheduler: seams.control_scheduler.unwrap_or_else(|| scheduler.clone()),
            scheduler,
            rng: Mutex::new(fastrand::Rng::with_seed(seed)),
            is_seeded: seams.seed.is_some(),
            tasks: TaskTracker::new(),
            is_stopped: AtomicBool::new(false),
        };
        Ok(Self { world: Arc::new(world), stop: CancellationToken::new(), is_for_control: false })
    }

    /// The same scope, with tasks that run where no request can hold them up.
    #[must_use]
    pub fn for_control(&self) -> Self {
        Self { is_for_control: true, ..self.clone() }
    }

    /// How many threads serve requests.
    pub fn threads(&self) -> usize {
        self.world.scheduler.threads()
    }

    pub fn network(&self) -> &dyn Network {
        &*self.world.network
    }

    pub fn now(&self) -> Moment {
        self.world.clock.now() + PAST
    }

    /// Sleeps until the clock is next at a multiple of `period`. All that is periodic then shares its wake-ups, which
    /// are most of what an idle member costs.
    pub async fn tick(&self, period: Duration) {
        let past = Duration::from_nanos((self.now().0.as_nanos() % period.as_nanos()) as u64);
        tokio::time::sleep(period - past).await;
    }

    pub fn wall(&self) -> Duration {
        self.world.clock.wall()
    }

    /// Identifies the machine's boot. If the system cannot, each start of the member counts as a new boot.
    pub fn boot(&self) -> u64 {
        self.world.boot
    }

    pub fn random(&self) -> u64 {
        self.world.rng.lock().u64(..)
    }

    /// A random number that, unlike [`random`](Self::random), cannot be worked out from the ids that clients see.
    pub fn secret(&self) -> u64 {
        if self.world.is_seeded { self.random() } else { getrandom::u64().unwrap_or_else(|_| self.random()) }
    }

    pub fn worker(&self, name: &str, capacity: usize) -> io::Result<Box<dyn Worker>> {
        self.world.scheduler.worker(name, capacity)
    }

    /// Runs a task until it returns or this scope stops.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.spawn_boxed(Box::pin(task));
    }

    /// Each future that wraps another keeps two copies of it, so a task is boxed before it is wrapped.
    fn spawn_boxed(&self, task: futures_util::future::BoxFuture<'static, ()>) {
        let task = self.world.tasks.track_future(self.stop.clone().run_until_cancelled_owned(task));
        let scheduler = if self.is_for_control { &self.world.control_scheduler } else { &self.world.scheduler };
        scheduler.spawn(Box::pin(async move {
            task.await;
        }));
    }

    /// A scope within this one, whose tasks stop when the guard is dropped.
    pub fn scope(&self) -> (Self, DropGuard) {
        let stop = self.stop.child_token();
        (Self { world: self.world.clone(), stop: stop.clone(), ..*self }, stop.drop_guard())
    }

    pub fn stop_on_drop(&self) -> DropGuard {
        self.stop.clone().drop_guard()
    }

    pub fn stop(&self) {
        self.world.is_stopped.store(true, Relaxed);
        self.stop.cancel();
        self.world.tasks.close();
    }

    pub fn is_stopped(&self) -> bool {
        self.world.is_stopped.load(Relaxed)
    }

    /// Waits until the member has stopped and its last task has ended.
    pub async fn finished(&self) {
        self.world.tasks.wait().await;
    }
}
