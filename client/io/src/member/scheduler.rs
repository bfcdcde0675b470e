//! The seam for tasks and threads. A simulation replaces it, in order to choose their order from its seed.

use std::{io, thread};

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;

/// Work that blocks.
pub type Job = Box<dyn FnOnce() + Send>;

/// Runs a member's tasks, and its blocking work apart from them.
pub trait Scheduler: Send + Sync + 'static {
    /// Runs a task.
    fn spawn(&self, task: BoxFuture<'static, ()>);

    /// How many tasks can run at once.
    fn threads(&self) -> usize {
        1
    }

    /// A worker that is never given more than `capacity` jobs at once.
    fn worker(&self, name: &str, capacity: usize) -> io::Result<Box<dyn Worker>>;
}

/// Runs jobs one at a time, in order.
pub trait Worker: Send + Sync {
    /// Queues a job.
    fn submit(&self, job: Job);
}

impl Scheduler for Handle {
    fn spawn(&self, task: BoxFuture<'static, ()>) {
        Handle::spawn(self, task);
    }

    fn threads(&self) -> usize {
        self.metrics().num_workers()
    }

    fn worker(&self, name: &str, capacity: usize) -> io::Result<Box<dyn Worker>> {
        let (sender, jobs) = crossbeam_channel::bounded::<Job>(capacity);
        thread::Builder::new().name(name.into()).spawn(move || jobs.into_iter().for_each(|job| job()))?;
        Ok(Box::new(sender))
    }
}

impl Worker for crossbeam_channel::Sender<Job> {
    fn submit(&self, job: Job) {
        // If the thread has gone, dropping the job tells whoever waits for it.
        let _ = self.send(job);
    }
}
