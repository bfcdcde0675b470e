//! The checked workload, in real time.

use std::time::{Duration, Instant};

use filbert::Client;
use filbert_tests::{
    check::{
        self, History, Log,
        workload::{self, Worker},
    },
    process::{wait_for, wait_until},
};
use tokio::{runtime::Runtime, task::JoinHandle, time::sleep};
use tokio_util::sync::CancellationToken;

use crate::in_time;

/// Keeps a history to a few thousand operations, which the checker gets through at once.
const LONGEST_PAUSE_MS: u64 = 20;
/// Enough to use every key several times.
const PROGRESS: usize = 250;

pub(crate) struct Load<'a> {
    runtime: &'a Runtime,
    pub(crate) history: History,
    callers: Vec<Caller<()>>,
    subscribers: Vec<JoinHandle<()>>,
}

impl<'a> Load<'a> {
    /// Gives each client a subscriber and two workers, and waits until they are under way.
    pub(crate) fn start(runtime: &'a Runtime, clients: &[Client]) -> Self {
        let began = Instant::now();
        let history = History::new(move || began.elapsed());
        let subscribe = |client| runtime.spawn(runtime.block_on(workload::listen(client, history.clone())).unwrap());
        let subscribers = clients.iter().map(subscribe).collect();
        let mut load = Self { runtime, history, callers: Vec::new(), subscribers };
        load.callers = clients.iter().chain(clients).map(|client| load.worker(client.clone())).collect();
        load.wait_for_progress();
        load
    }

    /// One more worker, which must be stopped before the [`finish`](Self::finish).
    pub(crate) fn worker(&self, client: Client) -> Caller<()> {
        let mut worker = Worker::new(client, self.history.clone(), fastrand::u64(..));
        Caller::spawn(self.runtime, |stop| async move {
            while !stop.is_cancelled() {
                worker.step().await;
                sleep(Duration::from_millis(fastrand::u64(..LONGEST_PAUSE_MS))).await;
            }
        })
    }

    #[track_caller]
    pub(crate) fn wait_for_progress(&self) {
        let answered = || self.history.log().answered();
        let target = answered() + PROGRESS;
        wait_until("more operations to be answered", answered, |&count| count >= target);
    }

    /// Stops, reads everything through `client`, and checks the history. The faults must have ended.
    #[track_caller]
    pub(crate) fn finish(self, client: &Client) -> Log {
        self.wait_for_progress();
        self.callers.into_iter().for_each(|caller| caller.stop(self.runtime));
        let whole = in_time(self.runtime, "the sweep", Worker::new(client.clone(), self.history.clone(), 0).sweep());
        assert!(whole, "a read failed, or a lock stayed held: {:?}", self.history.log().errors.last());
        assert_eq!(self.runtime.block_on(client.status()).unwrap().partitions.losses_accepted, 0);
        // The operations are final, so waiting can cure nothing but an event that is still on its way.
        let log = wait_for("the history to pass, once subscribers have caught up", || {
            let log = self.history.log().clone();
            check::check(&log).map(|()| log)
        });
        assert!(!self.subscribers.iter().any(JoinHandle::is_finished), "a subscription has ended");
        println!("{} answered, {} errors, {} gaps", log.answered(), log.errors.len(), log.gaps());
        log
    }
}

/// A task that makes calls until it is told to stop.
pub(crate) struct Caller<T> {
    stop: CancellationToken,
    task: JoinHandle<T>,
}

impl<T: Send + 'static> Caller<T> {
    pub(crate) fn spawn<F>(runtime: &Runtime, calls: impl FnOnce(CancellationToken) -> F) -> Self
    where
        F: Future<Output = T> + Send + 'static,
    {
        let stop = CancellationToken::new();
        Self { task: runtime.spawn(calls(stop.clone())), stop }
    }

    /// Lets the call in flight finish, so that its outcome is known.
    #[track_caller]
    pub(crate) fn stop(self, runtime: &Runtime) -> T {
        self.stop.cancel();
        in_time(runtime, "a caller to stop", self.task).unwrap()
    }
}
