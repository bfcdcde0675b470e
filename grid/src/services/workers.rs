//! The workers that this member can give jobs to, and the search for one that has a job's code.
//!
//! Workers do not announce what they can run. A job is offered to one after another, the caller first, and a worker
//! that lacks the class, the store or the role declines it. If all of this member's do, the other members try theirs.

use std::{
    borrow::Cow,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use filbert_protocol::{Error, ErrorKind, Function, Job, Outcome, Output, Result, Task};
use futures_util::future::{BoxFuture, join_all};
use parking_lot::RwLock;
use tokio::time::{Instant, timeout, timeout_at};
use uuid::Uuid;

use super::messages::{PeerAnswer, PeerCall};
use crate::{
    control::Cluster,
    data::router::{Router, unexpected_reply},
};

/// A job may be what ends its workers, so it is not offered to one after another until none is left.
const MAX_LOST_WORKERS: usize = 2;
const CLOSE_WITHIN: Duration = Duration::from_secs(2);

const ADD_THE_JAR: &str = "add the jar `filbert-java` to a Java client that has the class, or run it alone";

/// Something that runs the user's code.
pub(crate) trait Worker: Send + Sync {
    /// `None` if the worker has gone, perhaps halfway through. To drop the future abandons the job.
    fn run<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Option<Outcome>>;
}

pub(crate) struct Workers {
    cluster: Arc<Cluster>,
    router: Arc<Router>,
    enlisted: RwLock<Vec<Arc<Enlisted>>>,
}

struct Enlisted {
    client: Uuid,
    worker: Arc<dyn Worker>,
    running: AtomicUsize,
    /// It did not finish its last job, so the others are asked first.
    is_suspect: AtomicBool,
}

/// Counts a job as running until it is dropped.
struct Running<'a>(&'a Enlisted);

/// Keeps a worker on the list until it is dropped.
pub(crate) struct Enlistment {
    workers: Arc<Workers>,
    enlisted: Arc<Enlisted>,
}

impl Workers {
    pub(crate) fn new(cluster: Arc<Cluster>, router: Arc<Router>) -> Arc<Self> {
        Arc::new(Self { cluster, router, enlisted: RwLock::default() })
    }

    /// The client is nil for this process's own code.
    pub(crate) fn enlist(self: &Arc<Self>, client: Uuid, worker: Arc<dyn Worker>) -> Enlistment {
        let enlisted = Arc::new(Enlisted { client, worker, running: 0.into(), is_suspect: false.into() });
        self.enlisted.write().push(enlisted.clone());
        Enlistment { workers: self.clone(), enlisted }
    }

    /// How many clients are workers.
    pub(super) fn connected(&self) -> usize {
        self.enlisted.read().iter().filter(|it| !it.client.is_nil()).count()
    }

    /// Has some worker of the cluster run a job for this client.
    pub(super) async fn run(&self, job: &Job, caller: Uuid, deadline: Instant) -> Result<Output> {
        let outcome = timeout_at(deadline, self.offer_everywhere(job, caller, deadline)).await;
        match outcome.map_err(|_| too_slow(job))?? {
            Outcome::Done(output) => Ok(output),
            Outcome::Threw(exceptions) => Err(Error::thrown(exceptions)),
            Outcome::Declined(why) => Err(no_worker(job, &why)),
        }
    }

    /// Tells each of this member's workers something that needs no answer.
    pub(super) async fn tell_each(&self, job: &Job) {
        let all = self.enlisted.read().clone();
        let _ = timeout(CLOSE_WITHIN, join_all(all.iter().map(|it| it.worker.run(job)))).await;
    }

    async fn offer_everywhere(&self, job: &Job, caller: Uuid, deadline: Instant) -> Result<Outcome> {
        let mut why = match self.offer_here(job, caller).await? {
            Outcome::Declined(why) => why,
            outcome => return Ok(outcome),
        };
        let state = self.cluster.state();
        let mut unreached = None;
        for member in state.sessions().map(|(it, _)| it.id.member).filter(|&it| it != self.cluster.me()) {
            let within = deadline - Instant::now();
            match self.router.ask(member, &PeerCall::Job(Cow::Borrowed(job), within), within).await {
                Ok(PeerAnswer::Outcome(Outcome::Declined(other))) => why = if why.is_empty() { other } else { why },
                Ok(PeerAnswer::Outcome(outcome)) => return Ok(outcome),
                Ok(_) => return Err(unexpected_reply()),
                Err(error) if error.kind() == ErrorKind::OutcomeUnknown && job.task.has_side_effects() => {
                    return Err(error);
                }
                Err(error) if matches!(error.kind(), ErrorKind::OutcomeUnknown | ErrorKind::Unavailable) => {
                    unreached = Some(Error::unavailable(error.to_string()));
                }
                Err(error) => return Err(error),
            }
        }
        unreached.map_or(Ok(Outcome::Declined(why)), Err)
    }

    /// Runs a job that another member has found no worker for.
    pub(super) async fn run_for_peer(&self, job: &Job, within: Duration) -> Result<Outcome> {
        timeout(within, self.offer_here(job, Uuid::nil())).await.map_err(|_| too_slow(job))?
    }

    /// If all decline, the outcome has the first reason that any of them gave.
    async fn offer_here(&self, job: &Job, caller: Uuid) -> Result<Outcome> {
        let mut asked = Vec::new();
        let mut why = String::new();
        let mut lost = 0;
        while let Some(next) = self.best(caller, &asked) {
            match Running::start(&next).finish(job).await {
                Some(Outcome::Declined(reason)) => why = if why.is_empty() { reason } else { why },
                Some(outcome) => return Ok(outcome),
                None => lost += 1,
            }
            if lost == MAX_LOST_WORKERS || lost > 0 && matches!(job.task, Task::Run { .. }) {
                break;
            }
            asked.push(next);
        }
        match lost {
            0 => Ok(Outcome::Declined(why)),
            _ if job.task.has_side_effects() => Err(Error::outcome_unknown("a worker went away while it had the job")),
            MAX_LOST_WORKERS => Err(Error::new(ErrorKind::UserCode, "two workers went away while they had the job")),
            _ => Ok(Outcome::Declined("the worker that had the job went away".into())),
        }
    }

    /// Of the workers that have not been asked: the caller, and else the least busy of those that answer.
    fn best(&self, caller: Uuid, asked: &[Arc<Enlisted>]) -> Option<Arc<Enlisted>> {
        let enlisted = self.enlisted.read();
        let unasked = enlisted.iter().filter(|it| !asked.iter().any(|other| Arc::ptr_eq(it, other)));
        unasked.min_by_key(|it| (it.client != caller, it.is_suspect.load(Relaxed), it.running.load(Relaxed))).cloned()
    }
}

impl<'a> Running<'a> {
    fn start(enlisted: &'a Enlisted) -> Self {
        enlisted.running.fetch_add(1, Relaxed);
        Self(enlisted)
    }

    async fn finish(self, job: &Job) -> Option<Outcome> {
        let enlisted = self.0;
        let outcome = enlisted.worker.run(job).await;
        drop(self);
        enlisted.is_suspect.store(false, Relaxed);
        outcome
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, Relaxed);
        self.0.is_suspect.store(true, Relaxed);
    }
}

impl Drop for Enlistment {
    fn drop(&mut self) {
        self.workers.enlisted.write().retain(|other| !Arc::ptr_eq(other, &self.enlisted));
    }
}

pub(super) fn too_slow(job: &Job) -> Error {
    let message = format!("the worker did not finish its job on `{}` within `worker.timeout`", job.structure.name);
    match job.task.has_side_effects() {
        true => Error::outcome_unknown(message),
        false => Error::exception("com.hazelcast.core.OperationTimeoutException", message),
    }
}

fn no_worker(job: &Job, why: &str) -> Error {
    let name = &job.structure.name;
    let why = if why.is_empty() { String::new() } else { format!(" ({why})") };
    let (kind, what) = match &job.task {
        Task::Process { processor, .. } if let Some(Function { name, .. }) = Function::from_data(processor) => {
            return Error::unsupported(format!("no embedded member has registered a function `{name}`"));
        }
        // Hazelcast gives this error when its members lack the class, and Spring Session 4 then does without.
        Task::Process { .. } => (ErrorKind::Encoding, "entry processor"),
        Task::Load { .. } | Task::ListKeys { .. } | Task::Store { .. } => (ErrorKind::Unsupported, "loader or store"),
        Task::Run { .. } => (ErrorKind::Unsupported, "task"),
        _ => (ErrorKind::Unsupported, "code"),
    };
    let message = format!("no worker has the {what} for `{name}`, which members cannot run{why}; {ADD_THE_JAR}");
    Error::new(kind, message).for_want_of_code()
}
