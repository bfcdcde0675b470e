//! What one request's work can use: the partitions, the other services and the workers, each on its caller's behalf.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use filbert_client::internal::Sequencer;
use filbert_core::settings::Settings;
use filbert_io::Host;
use filbert_protocol::{
    Data, DirectoryOp, Error, ErrorKind, Job, Kind, LongOp, Name, Output, QueryOp, Reply, Request, Result, Structure,
    Task,
};
use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Origin;
use crate::{
    control::Cluster,
    data::router::{Numbering, Router, unexpected_reply},
    link::admission::Admission,
    services::{
        Service, directory::Directory, queries::Queries, survey::Survey, transactions::Transactions, workers::Workers,
    },
};

/// How many of one request's keys or batches are worked on at once.
const AT_ONCE: usize = 16;
/// For a job that holds no key, and takes as long as the user's data or task does.
const UNLIMITED: Duration = Duration::from_secs(365 * 86_400);

/// The parts of the member that work uses.
pub(crate) struct Parts {
    pub(crate) host: Host,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) router: Arc<Router>,
    pub(crate) queries: Arc<Queries>,
    pub(crate) directory: Arc<Directory>,
    pub(crate) survey: Arc<Survey>,
    pub(crate) workers: Arc<Workers>,
    pub(crate) transactions: Arc<Transactions>,
    /// Numbers the commits, which must never wait behind a write that waits for them.
    pub(crate) commits: Arc<Sequencer>,
}

pub(super) struct Context {
    pub(super) parts: Arc<Parts>,
    pub(super) origin: Arc<Origin>,
    /// As they were when the request came.
    pub(super) settings: Arc<Settings>,
    /// The request is a query that changes nothing.
    pub(super) is_read: bool,
    admission: Mutex<Admission>,
    /// Something has been changed, in the grid or in a store.
    has_written: AtomicBool,
}

impl Context {
    pub(super) fn new(parts: Arc<Parts>, origin: Arc<Origin>, admission: Admission) -> Self {
        let settings = parts.cluster.settings();
        Self { parts, origin, settings, is_read: false, admission: Mutex::new(admission), has_written: false.into() }
    }

    /// Stops counting against the connection's unanswered requests, since a worker's answer may be the next to be read.
    pub(super) fn step_aside(&self) -> Result<()> {
        match self.admission.lock().may_wait() {
            true => Ok(()),
            false => Err(Error::unavailable("too many of this connection's requests are waiting")),
        }
    }

    pub(super) fn note_write(&self) {
        self.has_written.store(true, Relaxed);
    }

    /// Keeps the caller's error truthful: after a write, only the user's own exception may say that the rest failed.
    pub(super) fn conclude(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::UserCode | ErrorKind::OutcomeUnknown => error,
            _ if self.has_written.load(Relaxed) => Error::outcome_unknown(format!("a part was done, and then {error}")),
            _ => error,
        }
    }

    /// Sends a request to the partitions, behind the caller's earlier writes.
    pub(super) async fn call(&self, request: Request) -> Result<Reply> {
        let Origin { sequencer, timeouts, .. } = &*self.origin;
        match request.partition() {
            Some(partition) => {
                self.parts.router.call_as(partition, request, Numbering::Member(sequencer), *timeouts).await
            }
            None => self.parts.router.scatter(request, None, timeouts.retry).await,
        }
    }

    /// A query that the members run by themselves.
    pub(super) async fn query(&self, map: &Name, op: QueryOp) -> Result<Reply> {
        self.parts.queries.call(Request::Query(map.clone(), op), self.origin.timeouts.retry_if_unfit).await
    }

    pub(super) async fn directory(&self, op: DirectoryOp) -> Result<Reply> {
        self.parts.directory.call(Request::Directory(op), self.origin.timeouts.retry_if_unfit).await
    }

    /// Whether a structure has one of the marks that services keep. It persists if the structure's name does.
    pub(super) async fn has_mark(&self, name: &str, mark: &str) -> Result<bool> {
        let Reply::Long(number) = self.call(Request::Long(marker(name, mark), LongOp::Get)).await? else {
            return Err(unexpected_reply());
        };
        Ok(number != 0)
    }

    pub(super) async fn set_mark(&self, name: &str, mark: &str, is_set: bool) -> Result<()> {
        let op = LongOp::CompareAndSet { expected: (!is_set).into(), value: is_set.into() };
        self.call(Request::Long(marker(name, mark), op)).await.map(drop)
    }

    /// When a job on this structure that begins now must be done.
    pub(super) fn deadline(&self, name: &str) -> Instant {
        Instant::now() + self.settings.worker_timeout.of(name)
    }

    pub(super) fn no_deadline() -> Instant {
        Instant::now() + UNLIMITED
    }

    pub(super) fn job(&self, kind: Kind, name: &Name, task: Task) -> Job {
        let extractors = self.settings.extractors.of(name);
        Job { structure: Structure::new(kind, name), extractors, is_read: self.is_read, interrupt_after: None, task }
    }

    /// Has a worker run a task.
    pub(super) async fn run(&self, kind: Kind, name: &Name, task: Task, deadline: Instant) -> Result<Output> {
        self.step_aside()?;
        self.parts.workers.run(&self.job(kind, name, task), self.origin.client, deadline).await
    }
}

fn marker(name: &str, mark: &str) -> Name {
    format!("{name}@filbert:{mark}").into()
}

/// Works on several items at once. After a failure no more are begun, and those under way are finished.
pub(super) async fn each<T: Send, R: Send, F: Future<Output = Result<R>> + Send>(
    items: Vec<T>,
    work: impl Fn(T) -> F + Send + Sync,
) -> Result<Vec<R>> {
    let mut has_failed = false;
    let mut begun = FuturesUnordered::new();
    let mut items = items.into_iter();
    let mut results = Vec::new();
    loop {
        while begun.len() < AT_ONCE
            && let Some(item) = items.next().filter(|_| !has_failed)
        {
            begun.push(work(item));
        }
        let Some(result) = begun.next().await else { return results.into_iter().collect() };
        has_failed |= result.is_err();
        results.push(result);
        tokio::task::consume_budget().await;
    }
}

pub(super) fn value_of(reply: Reply) -> Result<Option<Data>> {
    if let Reply::Value(value) = reply { Ok(value) } else { Err(unexpected_reply()) }
}
