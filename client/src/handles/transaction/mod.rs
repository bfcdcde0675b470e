//! Transactions: a closure that is run again until it commits.

mod structures;

use std::{
    fmt,
    sync::{Arc, OnceLock},
    time::Duration,
};

use filbert_protocol::{Error, ErrorKind, Name, Request, Result, Thread, TransactedOp, TransactionId, TransactionOp};
pub use structures::{TransactedList, TransactedMap, TransactedMultiMap, TransactedQueue, TransactedSet};
use tokio::time::{Instant, sleep};

use super::FromReply;
use crate::{Value, internal::Backend};

/// How long one run may take, as in Hazelcast.
const TIMEOUT: Duration = Duration::from_secs(120);
/// No new run begins after this long.
const RETRY_FOR: Duration = Duration::from_secs(30);
/// After so many runs, a map's reads claim their keys too. Otherwise busy writers could starve a long reader.
const OPTIMISTIC_RUNS: u32 = 2;

/// One run of the closure that [`Client::transact`](crate::Client::transact) was given. Its handles see its own writes,
/// and nobody else does until it commits.
#[derive(Clone)]
pub struct Transaction(Arc<Run>);

struct Run {
    backend: Arc<dyn Backend>,
    id: TransactionId,
    claims_reads: bool,
    /// Why this run cannot commit, whatever the closure has made of that error.
    failure: OnceLock<Error>,
}

/// Rolls a transaction back if its caller gives up halfway.
struct RollBackOnDrop<'a>(Option<&'a Run>);

pub(crate) async fn transact<T, E: From<Error>>(
    backend: &Arc<dyn Backend>,
    mut body: impl AsyncFnMut(Transaction) -> Result<T, E>,
) -> Result<T, E> {
    let give_up = Instant::now() + RETRY_FOR;
    let mut runs = 0;
    loop {
        let transaction = Transaction::begin(backend, runs >= OPTIMISTIC_RUNS).await?;
        let mut guard = RollBackOnDrop(Some(&transaction.0));
        let result = body(transaction.clone()).await;
        let ending = transaction.0.end(result.is_ok()).await;
        guard.0.take_if(|_| ending.is_ok());
        drop(guard);
        match ending {
            Ok(()) => return result,
            Err(error) if error.kind() != ErrorKind::Conflict || Instant::now() >= give_up => return Err(error.into()),
            Err(_) => {}
        }
        // At random, so that rivals do not meet again.
        sleep(Duration::from_micros(transaction.0.id.number % (500 << runs.min(8)))).await;
        runs += 1;
    }
}

impl Transaction {
    async fn begin(backend: &Arc<dyn Backend>, claims_reads: bool) -> Result<Self> {
        let begin = TransactionOp::Begin { timeout: TIMEOUT, durability: 1, phases: 1, by: Thread::NONE };
        let id = TransactionId::from_reply(backend.call(Request::Transaction(begin)).await.map_err(harmless)?)?;
        Ok(Self(Arc::new(Run { backend: backend.clone(), id, claims_reads, failure: OnceLock::new() })))
    }

    /// The map of this name.
    pub fn map<K: Value, V: Value>(&self, name: &str) -> TransactedMap<K, V> {
        TransactedMap::new(self.named(name))
    }

    /// The multimap of this name.
    pub fn multimap<K: Value, V: Value>(&self, name: &str) -> TransactedMultiMap<K, V> {
        TransactedMultiMap::new(self.named(name))
    }

    /// The set of this name.
    pub fn set<T: Value>(&self, name: &str) -> TransactedSet<T> {
        TransactedSet::new(self.named(name))
    }

    /// The list of this name.
    pub fn list<T: Value>(&self, name: &str) -> TransactedList<T> {
        TransactedList::new(self.named(name))
    }

    /// The queue of this name.
    pub fn queue<T: Value>(&self, name: &str) -> TransactedQueue<T> {
        TransactedQueue::new(self.named(name))
    }

    fn named(&self, name: &str) -> Named {
        Named { run: self.0.clone(), name: name.into() }
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.id.fmt(f)
    }
}

impl Run {
    /// Commits, or else only checks what was read.
    async fn end(&self, commits: bool) -> Result<()> {
        if let Some(failure) = self.failure.get() {
            return Err(failure.clone());
        }
        let id = self.id;
        match commits {
            true => self.backend.call(Request::Transaction(TransactionOp::Commit { id })).await.map(drop),
            false => self
                .backend
                .call(Request::Transaction(TransactionOp::Verify { id }))
                .await
                .map(drop)
                .map_err(as_conflict),
        }
    }
}

impl Drop for RollBackOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(&Run { ref backend, id, .. }) = self.0 {
            let owned = backend.clone();
            let roll_back = Request::Transaction(TransactionOp::RollBack { id });
            backend.spawn(Box::pin(async move { _ = owned.call(roll_back).await }));
        }
    }
}

/// A structure within one run.
#[derive(Clone)]
pub(crate) struct Named {
    run: Arc<Run>,
    name: Name,
}

impl Named {
    async fn call<R: FromReply>(&self, op: TransactedOp) -> Result<R> {
        let Run { backend, id, failure, .. } = &*self.run;
        match backend.call(Request::Transacted(self.name.clone(), *id, op)).await.map_err(as_conflict) {
            // After these the member has rolled the transaction back.
            Err(error) if matches!(error.kind(), ErrorKind::Conflict | ErrorKind::Full) => {
                Err(failure.get_or_init(|| error).clone())
            }
            reply => R::from_reply(reply?),
        }
    }
}

impl fmt::Debug for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

/// Nothing is applied before the commit, so no earlier outcome is in doubt.
fn harmless(error: Error) -> Error {
    if error.kind() == ErrorKind::OutcomeUnknown { Error::unavailable(error.to_string()) } else { error }
}

/// A run that has lost its member begins again at another.
fn as_conflict(error: Error) -> Error {
    let error = harmless(error);
    if error.kind() == ErrorKind::Unavailable { Error::conflict(error.to_string()) } else { error }
}
