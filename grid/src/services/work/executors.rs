//! Executors. A task runs on one worker, at most once, for as long as it takes.

use std::collections::BTreeMap;

use filbert_protocol::{Data, Error, ExecutorOp, Kind, Name, Reply, Result, Task};
use futures_channel::oneshot;
use futures_util::future::{Either, select};
use parking_lot::Mutex;
use uuid::Uuid;

use super::context::Context;

const SHUT_DOWN: &str = "shut-down";

#[derive(Default)]
pub(super) struct Executors {
    /// For each unfinished task, by its client and id, the way to cancel it, with or without an interrupt.
    unfinished: Mutex<BTreeMap<(Uuid, Uuid), oneshot::Sender<bool>>>,
}

impl Executors {
    pub(super) async fn serve(&self, context: &Context, name: Name, op: ExecutorOp) -> Result<Reply> {
        let client = context.origin.client;
        match op {
            ExecutorOp::Submit { id, task } => {
                let (cancel, cancelled) = oneshot::channel();
                self.unfinished.lock().insert((client, id), cancel);
                let result = submit(context, name, task, cancelled).await;
                self.unfinished.lock().remove(&(client, id));
                result
            }
            ExecutorOp::Cancel { id, interrupts } => {
                let cancel = self.unfinished.lock().remove(&(client, id));
                Ok(Reply::Flag(cancel.is_some_and(|cancel| cancel.send(interrupts).is_ok())))
            }
            ExecutorOp::Shutdown => context.set_mark(&name, SHUT_DOWN, true).await.map(|()| Reply::Done),
            ExecutorOp::IsShutdown => context.has_mark(&name, SHUT_DOWN).await.map(Reply::Flag),
        }
    }
}

async fn submit(context: &Context, name: Name, task: Data, cancelled: oneshot::Receiver<bool>) -> Result<Reply> {
    if context.has_mark(&name, SHUT_DOWN).await? {
        return Err(Error::exception(
            "java.util.concurrent.RejectedExecutionException",
            format!("`{name}` is shut down"),
        ));
    }
    context.step_aside()?;
    let (workers, client) = (context.parts.workers.clone(), context.origin.client);
    let job = context.job(Kind::Executor, &name, Task::Run { task });
    let run = Box::pin(async move { workers.run(&job, client, Context::no_deadline()).await });
    let output = match select(run, cancelled).await {
        Either::Left((output, _)) => output,
        Either::Right((Err(_), run)) => run.await,
        Either::Right((Ok(interrupts), run)) => {
            if !interrupts {
                context.parts.host.spawn(async { _ = run.await });
            }
            Err(Error::exception("java.util.concurrent.CancellationException", "the task was cancelled"))
        }
    };
    output.map(|output| Reply::Value(output.value()))
}

/// An executor that is destroyed takes tasks again.
pub(super) async fn reset(context: &Context, name: &Name) -> Result<()> {
    context.set_mark(name, SHUT_DOWN, false).await
}
