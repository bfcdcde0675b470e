//! Threads for blocking work. A task awaits its job, and also waits if the thread's queue is full.

use std::{io, sync::Arc};

use tokio::sync::{Semaphore, oneshot};

use super::{Host, Worker};

const QUEUE: usize = 256;

/// The two threads of a file or a store, so that a read need not wait for a commit.
#[derive(Clone)]
pub struct Workers {
    pub writer: Arc<Queue>,
    pub reader: Arc<Queue>,
}

/// A worker for which tasks wait without blocking.
pub struct Queue {
    worker: Box<dyn Worker>,
    room: Arc<Semaphore>,
}

impl Workers {
    pub fn new(host: &Host) -> io::Result<Self> {
        let queue = |name| Queue::new(host, name).map(Arc::new);
        Ok(Self { writer: queue("filbert-writer")?, reader: queue("filbert-reader")? })
    }
}

impl Queue {
    pub fn new(host: &Host, name: &str) -> io::Result<Self> {
        Ok(Self { worker: host.worker(name, QUEUE)?, room: Arc::new(Semaphore::new(QUEUE)) })
    }

    /// Jobs run in order, even if nobody waits any more. `None` if the thread has ended.
    pub async fn run<T: Send + 'static>(&self, job: impl FnOnce() -> T + Send + 'static) -> Option<T> {
        let place = self.room.clone().acquire_owned().await;
        let (done, result) = oneshot::channel();
        self.worker.submit(Box::new(move || {
            let _ = done.send(job());
            drop(place);
        }));
        result.await.ok()
    }
}
