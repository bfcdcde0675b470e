//! A member's clocks, which drift and step, and its processor, which can be paused.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    task::{Poll, Waker},
    time::Duration,
};

use filbert_io::{Clock, Job, Scheduler, Worker};
use filbert_protocol::Moment;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::{sync::mpsc, task::AbortHandle};

/// Any time well after 1970, so that the wall clock can step back.
const EPOCH: Duration = Duration::from_secs(1_800_000_000);

/// The simulation's own time, which no member sees.
#[derive(Clone, Default)]
pub(super) struct TrueTime(Arc<AtomicU64>);

impl TrueTime {
    pub(super) fn get(&self) -> Duration {
        Duration::from_micros(self.0.load(Relaxed))
    }

    pub(super) fn set(&self, elapsed: Duration) {
        self.0.store(elapsed.as_micros() as u64, Relaxed);
    }
}

#[derive(Clone)]
pub(super) struct Machine(Arc<State>);

struct State {
    time: TrueTime,
    /// In millionths of the true rate.
    rate: u64,
    wall_at_start: AtomicU64,
    boot: AtomicU64,
    paused: AtomicBool,
    /// The most milliseconds that a job for the disk waits, while that is slow.
    disk_delay: AtomicU64,
    sleepers: Mutex<Vec<Waker>>,
    tasks: Mutex<Vec<AbortHandle>>,
    rng: Mutex<fastrand::Rng>,
}

impl Machine {
    /// Its monotonic clock is off by up to two percent.
    pub(super) fn new(time: TrueTime, mut rng: fastrand::Rng) -> Self {
        let (rate, wall_at_start) = (rng.u64(980_000..=1_020_000), AtomicU64::new(EPOCH.as_secs()));
        Self(Arc::new(State {
            time,
            rate,
            wall_at_start,
            boot: AtomicU64::new(1),
            paused: false.into(),
            disk_delay: 0.into(),
            sleepers: Mutex::default(),
            tasks: Mutex::default(),
            rng: rng.into(),
        }))
    }

    /// Whether anything else refers to this machine.
    pub(super) fn is_held(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    /// Sets the wall clock this far from the true time.
    pub(super) fn skew_wall_clock(&self, seconds: i64) {
        self.0.wall_at_start.store(EPOCH.as_secs().saturating_add_signed(seconds), Relaxed);
    }

    /// What a wall clock that is right shows.
    pub(super) fn true_wall(&self) -> Duration {
        EPOCH + self.0.time.get()
    }

    pub(super) fn set_disk_delay(&self, longest: Duration) {
        self.0.disk_delay.store(longest.as_millis() as u64, Relaxed);
    }

    /// From now on, earlier readings of the monotonic clock mean nothing.
    pub(super) fn reboot(&self) {
        self.0.boot.fetch_add(1, Relaxed);
    }

    /// Ends the tasks in the order of their making. A runtime drops them in an order that depends on
    /// other threads, and the order in which sockets close is part of the trace.
    pub(super) fn kill(&self) {
        std::mem::take(&mut *self.0.tasks.lock()).iter().for_each(AbortHandle::abort);
    }

    pub(super) fn set_paused(&self, paused: bool) {
        self.0.paused.store(paused, Relaxed);
        let mut sleepers = std::mem::take(&mut *self.0.sleepers.lock());
        // After a real pause, nothing says which thread gets to run first.
        self.0.rng.lock().shuffle(&mut sleepers);
        sleepers.into_iter().for_each(Waker::wake);
    }
}

impl Clock for Machine {
    fn now(&self) -> Moment {
        Moment(Duration::from_micros(self.0.time.0.load(Relaxed) * self.0.rate / 1_000_000))
    }

    fn boot(&self) -> Option<u64> {
        Some(self.0.boot.load(Relaxed))
    }

    fn wall(&self) -> Duration {
        Duration::from_secs(self.0.wall_at_start.load(Relaxed)) + self.0.time.get()
    }
}

impl Scheduler for Machine {
    fn spawn(&self, mut task: BoxFuture<'static, ()>) {
        let state = self.0.clone();
        let task = tokio::spawn(std::future::poll_fn(move |context| {
            if state.paused.load(Relaxed) {
                state.sleepers.lock().push(context.waker().clone());
                return Poll::Pending;
            }
            task.as_mut().poll(context)
        }));
        let mut tasks = self.0.tasks.lock();
        if tasks.len() == tasks.capacity() {
            tasks.retain(|task| !task.is_finished());
        }
        tasks.push(task.abort_handle());
    }

    fn worker(&self, _: &str, capacity: usize) -> io::Result<Box<dyn Worker>> {
        let (sender, mut jobs) = mpsc::channel::<Job>(capacity);
        let (mut rng, state) = (self.0.rng.lock().fork(), self.0.clone());
        self.spawn(Box::pin(async move {
            while let Some(job) = jobs.recv().await {
                if let longest @ 1.. = state.disk_delay.load(Relaxed) {
                    tokio::time::sleep(Duration::from_millis(rng.u64(longest / 2..=longest))).await;
                } else if rng.u32(..8) == 0 {
                    tokio::time::sleep(Duration::from_millis(rng.u64(1..10))).await;
                }
                job();
            }
        }));
        Ok(Box::new(Queue(sender)))
    }
}

struct Queue(mpsc::Sender<Job>);

impl Worker for Queue {
    fn submit(&self, job: Job) {
        assert!(
            !matches!(self.0.try_send(job), Err(mpsc::error::TrySendError::Full(_))),
            "a worker was given too much"
        );
    }
}
