//! Runs a workload's callers, flat out or on a schedule.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use filbert::{Client, ErrorKind, Options};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, task::JoinSet, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{
    KeyText, Measured, Operation, Values, Workload,
    callers::{self, Caller, Deliveries},
    recorder::Recorder,
};

/// Operations on a schedule fall due in bursts this far apart. A thread cannot sleep for much less.
const BURST_EVERY: Duration = Duration::from_micros(250);
const FILL_BATCH_BYTES: u32 = 1 << 19;
const FILL_BATCHES_AT_ONCE: usize = 4;
/// Longer than a failover.
const CLEAR_TIMEOUT: Duration = Duration::from_secs(15);

/// A cluster, and the name under which to load it.
#[derive(Debug)]
pub struct Load {
    options: Options,
    addresses: String,
    client: Client,
    name: Arc<str>,
    stopped: CancellationToken,
}

/// What the callers of one run share.
struct Run {
    schedule: Option<Schedule>,
    stopped: AtomicBool,
    recorder: Mutex<Recorder>,
}

struct Schedule {
    began: Instant,
    per_burst: f64,
    due: Semaphore,
    taken: AtomicU64,
}

impl Load {
    /// The map, topic and locks will all be called `name`.
    pub async fn connect(options: &Options, addresses: &str, name: &str) -> Result<Self> {
        let client = options.clone().connect(addresses).await?;
        let stopped = CancellationToken::new();
        Ok(Self { options: options.clone(), addresses: addresses.into(), client, name: name.into(), stopped })
    }

    /// Ends any fill or run early. Operations in flight still finish, since a write that arrived after the
    /// [`clear`](Self::clear) would stay in the map.
    pub fn stop(&self) {
        self.stopped.cancel();
    }

    /// Stores a value for each of the workload's keys, if it has a map.
    pub async fn fill(&self, workload: &Workload) -> Result<()> {
        let map = self.client.map::<String, Vec<u8>>(&self.name);
        let mut values = Values::new(workload.value_bytes);
        let keys = if workload.uses_map() { workload.keys } else { 0 };
        let step = (FILL_BATCH_BYTES / workload.value_bytes).max(1);
        let failed = self.stopped.child_token();
        let batches = (0..keys).step_by(step as usize).take_while(|_| !failed.is_cancelled()).map(|first| {
            let batch = first..first.saturating_add(step).min(keys);
            map.put_all(Vec::from_iter(batch.map(|key| (KeyText::of(key).to_string(), values.make(key).to_vec()))))
        });
        let first_failure =
            async |so_far: filbert::Result<()>, stored| so_far.and(stored).inspect_err(|_| failed.cancel());
        Ok(stream::iter(batches).buffer_unordered(FILL_BATCHES_AT_ONCE).fold(Ok(()), first_failure).await?)
    }

    /// Removes what was stored.
    pub async fn clear(&self) -> Result<()> {
        let map = self.client.map::<String, Vec<u8>>(&self.name);
        let began = Instant::now();
        // Nobody else uses the map, so a clear whose outcome is unknown can be repeated.
        loop {
            match map.clear().await {
                Err(error) if error.kind() == ErrorKind::OutcomeUnknown && began.elapsed() < CLEAR_TIMEOUT => {}
                cleared => return Ok(cleared?),
            }
        }
    }

    /// Runs for a time, once all is set up. Any error or wrong value ends the run, and is the result.
    pub async fn run(&self, workload: &Workload, duration: Duration) -> Result<Measured> {
        self.run_until(workload, async { sleep(duration).await }).await
    }

    /// Like [`run`](Self::run), but until `end` completes.
    pub async fn run_until(&self, workload: &Workload, end: impl Future<Output = ()>) -> Result<Measured> {
        let deliveries = Deliveries::from_iter((0..workload.in_flight).map(|_| Semaphore::new(0)));
        let mut subscribers = JoinSet::new();
        for _ in 0..if workload.operation == Operation::Topic { workload.subscribers } else { 0 } {
            let messages = self.options.clone().connect(&self.addresses).await?.topic(&self.name).subscribe().await?;
            subscribers.spawn(callers::subscribe(messages, *workload, deliveries.clone()));
        }
        let caller = |number| Caller::new(number, workload, &self.client, &self.name, deliveries.clone());
        let callers = Vec::from_iter((0..workload.in_flight).map(caller));
        let run = Run::begin(workload.rate);
        let mut callers = JoinSet::from_iter(callers.into_iter().map(|caller| run.clone().call(caller)));
        let mut outcome = tokio::select! {
            () = end => Ok(Ok(())),
            () = self.stopped.cancelled() => Ok(Ok(())),
            Some(failed) = callers.join_next() => failed,
            Some(failed) = subscribers.join_next() => failed,
        }?;
        run.stop();
        while let Some(ended) = callers.join_next().await {
            outcome = outcome.and(ended?);
        }
        outcome.map(|()| run.recorder.lock().measured())
    }
}

impl Run {
    fn begin(rate: Option<u32>) -> Arc<Self> {
        let began = Instant::now();
        let schedule = rate.map(|rate| Schedule {
            began,
            per_burst: f64::from(rate) * BURST_EVERY.as_secs_f64(),
            due: Semaphore::new(0),
            taken: AtomicU64::new(0),
        });
        let run =
            Arc::new(Self { schedule, stopped: AtomicBool::new(false), recorder: Mutex::new(Recorder::new(began)) });
        if rate.is_some() {
            let run = Arc::downgrade(&run);
            // The schedule has a thread, since tokio's timers are accurate only to a millisecond.
            thread::spawn(move || Self::keep_schedule(&run));
        }
        run
    }

    fn keep_schedule(run: &Weak<Self>) {
        let mut released = 0;
        while let Some(Self { schedule: Some(schedule), .. }) = run.upgrade().as_deref() {
            let burst = schedule.began.elapsed().div_duration_f64(BURST_EVERY).floor();
            let due = ((burst + 1.0) * schedule.per_burst).ceil() as u64;
            schedule.due.add_permits((due - std::mem::replace(&mut released, due)) as usize);
            thread::sleep(schedule.time_of(due).saturating_duration_since(Instant::now()));
        }
    }

    async fn call(self: Arc<Self>, mut caller: Caller) -> Result<()> {
        let mut due = Instant::now();
        while !self.stopped.load(Relaxed) {
            if let Some(schedule) = &self.schedule {
                let Ok(permit) = schedule.due.acquire().await else { break };
                permit.forget();
                // Latency counts from when the operation was due. Otherwise a stall would hide the operations that it
                // delayed.
                due = schedule.time_of(schedule.taken.fetch_add(1, Relaxed));
            }
            caller.operate().await?;
            let ended = Instant::now();
            self.recorder.lock().record(std::mem::replace(&mut due, ended), ended);
        }
        Ok(())
    }

    fn stop(&self) {
        self.stopped.store(true, Relaxed);
        self.schedule.iter().for_each(|schedule| schedule.due.close());
    }
}

impl Schedule {
    fn time_of(&self, operation: u64) -> Instant {
        self.began + BURST_EVERY.mul_f64((operation as f64 / self.per_burst).floor())
    }
}
