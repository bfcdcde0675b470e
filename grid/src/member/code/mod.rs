//! The embedding application's own code, which this member runs as a worker: functions, and the stores of maps.

mod function;
mod store;

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc};

use filbert_protocol::{Backing, Exception, Function, Job, Name, Outcome, Output, Task};
pub use function::Entry;
pub(super) use function::erase;
use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::RwLock;
pub use store::MapStore;
pub(super) use store::Typed;

use crate::services::workers::Worker;

/// Why the application's code failed. The caller gets its text.
pub type CodeError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Default)]
pub(super) struct Code {
    pub(super) functions: RwLock<BTreeMap<Name, Arc<function::Erased>>>,
    /// By the names of their maps.
    pub(super) stores: RwLock<BTreeMap<Name, Arc<dyn store::Erased>>>,
}

impl Worker for Code {
    fn run<'a>(&'a self, job: &'a Job) -> BoxFuture<'a, Option<Outcome>> {
        Box::pin(async move {
            let result = AssertUnwindSafe(self.try_to_run(job)).catch_unwind().await;
            Some(match result.unwrap_or_else(|_| Some(Err("the code panicked".into()))) {
                None => Outcome::Declined(String::new()),
                Some(Ok(output)) => Outcome::Done(output),
                Some(Err(error)) => {
                    let message = Some(error.to_string());
                    Outcome::Threw(vec![Exception { class: Exception::OF_RUST.into(), message }])
                }
            })
        })
    }
}

impl Code {
    /// Drops all the code. Some may hold a handle of this member, and so keep it in memory for good.
    pub(super) fn clear(&self) {
        let functions = std::mem::take(&mut *self.functions.write());
        let stores = std::mem::take(&mut *self.stores.write());
        drop((functions, stores));
    }

    /// `None` if the job needs code that is not here.
    async fn try_to_run(&self, job: &Job) -> Option<Result<Output, CodeError>> {
        let store = || self.stores.read().get(&job.structure.name).cloned();
        let values = match &job.task {
            Task::Process { processor, key, value, .. } => {
                let Function { name, argument } = Function::from_data(processor)?;
                let function = self.functions.read().get(name).cloned()?;
                let (key, value) = (key.clone(), value.clone());
                // A function that blocks must not hold up the member's own threads.
                let result = tokio::task::spawn_blocking(move || function(key, value, argument)).await;
                return Some(result.unwrap_or_else(|_| Err("the function panicked".into())));
            }
            Task::Load { from: Backing::Store(_), keys } => store()?.load(keys).await,
            Task::ListKeys { from: Backing::Store(_), .. } => store()?.keys().await,
            Task::Store { to: Backing::Store(_), entries } => store()?.store(entries).await.map(|()| Vec::new()),
            _ => return None,
        };
        Some(values.map(|values| Output { values, ..Output::default() }))
    }
}
