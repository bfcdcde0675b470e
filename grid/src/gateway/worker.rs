//! A client that takes jobs. They go out on its connection, and their outcomes come back among its requests.

use std::{collections::BTreeMap, sync::Arc};

use filbert_protocol::{Function, Job, Outcome, Role, Task};
use futures_channel::oneshot;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::time::timeout;

use super::{replies::Replies, security::Principal};
use crate::services::workers::Worker;

pub(super) struct ConnectedWorker {
    replies: Arc<Replies>,
    principal: Principal,
    jobs: Mutex<Jobs>,
}

#[derive(Default)]
struct Jobs {
    unfinished: BTreeMap<u64, oneshot::Sender<Outcome>>,
    last_id: u64,
    has_gone: bool,
}

/// Tells the worker to stop, unless it has finished by the time that this is dropped.
struct Unfinished<'a> {
    worker: &'a ConnectedWorker,
    id: u64,
}

impl ConnectedWorker {
    pub(super) fn new(replies: Arc<Replies>, principal: Principal) -> Arc<Self> {
        Arc::new(Self { replies, principal, jobs: Mutex::default() })
    }

    /// The outcome of a job that was abandoned is ignored.
    pub(super) fn finish(&self, id: u64, outcome: Outcome) {
        let waiting = self.jobs.lock().unfinished.remove(&id);
        waiting.map(|waiting| waiting.send(outcome));
    }

    /// Fails every job at once. Call this when the connection closes.
    pub(super) fn dismiss(&self) {
        *self.jobs.lock() = Jobs { has_gone: true, ..Jobs::default() };
    }
}

impl Worker for ConnectedWorker {
    fn run<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Option<Outcome>> {
        Box::pin(async move {
            let not_for_it = Some(Outcome::Declined(String::new()));
            if matches!(&job.task, Task::Process { processor, .. } if Function::from_data(processor).is_some()) {
                return not_for_it;
            }
            let role = if job.is_read { Role::ReadOnly } else { Role::ReadWrite };
            if let Err(error) = self.principal.may_work_on(&job.structure, role) {
                return Some(Outcome::Declined(error.to_string()));
            }
            if self.replies.are_congested() {
                self.replies.room().await;
            }
            let (finish, mut outcome) = oneshot::channel();
            let id = {
                let jobs = &mut *self.jobs.lock();
                if jobs.has_gone {
                    return not_for_it;
                }
                jobs.last_id += 1;
                jobs.unfinished.insert(jobs.last_id, finish);
                jobs.last_id
            };
            let _unfinished = Unfinished { worker: self, id };
            self.replies.outbox.push(|out| job.write(out, id));
            if let Some(patience) = job.interrupt_after {
                match timeout(patience, &mut outcome).await {
                    Ok(outcome) => return outcome.ok(),
                    Err(_) => self.replies.outbox.push(|out| Job::write_abandonment(out, id)),
                }
            }
            outcome.await.ok()
        })
    }
}

impl Drop for Unfinished<'_> {
    fn drop(&mut self) {
        if self.worker.jobs.lock().unfinished.remove(&self.id).is_some() {
            self.worker.replies.outbox.push(|out| Job::write_abandonment(out, self.id));
        }
    }
}
