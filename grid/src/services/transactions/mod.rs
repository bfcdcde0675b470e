//! Coordinates the transactions of this member's callers.
//!
//! A transaction is a [`Draft`](draft::Draft) in this member's memory until it commits. Each write first *claims* its key
//! at the key's primary, so that rivals wait and do not fail ([`claiming`]). Reads take no claim. The [`commit`] then checks
//! all that was read, and applies all that was written, as of one moment.
//!
//! Nothing here needs to survive. Claims lapse, and the partitions finish by themselves what has been prepared ([`recovery`]).

mod claiming;
mod commit;
mod draft;
mod operations;
mod recovery;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
    sync::Arc,
    time::Duration,
};

use draft::Draft;
use filbert_core::replica::CLAIM_LEASE;
use filbert_io::{Budget, Host};
use filbert_protocol::{
    Attempt, Data, Error, ErrorKind, Name, ParticipantOp, PartitionId, Reply, Request, Result, Structure, Thread,
    TransactedOp, TransactionId, TransactionOp,
};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::{
    control::Cluster,
    data::{partition::Partitions, router::Router},
};

/// A longer timeout is cut to this.
const MAX_DURATION: Duration = Duration::from_secs(600);
/// The drafts of all of a member's open transactions may hold an eighth of its `memory.max`, within these bounds.
const MEMBER_BYTES: RangeInclusive<usize> = 16 << 20..=256 << 20;
/// Those of one connection may hold half of that, up to this much.
const CONNECTION_BYTES: usize = 64 << 20;
/// Two renewals may be lost.
const RENEW_EVERY: Duration = CLAIM_LEASE.checked_div(3).expect("the divisor is not zero");
/// A step outwaits a failover.
const STEP_WITHIN: Duration = Duration::from_secs(15);

pub(crate) struct Transactions {
    host: Host,
    cluster: Arc<Cluster>,
    router: Arc<Router>,
    partitions: Arc<Partitions>,
    open: Mutex<BTreeMap<TransactionId, Arc<Transaction>>>,
    budget: Arc<Budget>,
    /// The attempts that every partition has finished, by their deciders.
    finished: Mutex<BTreeMap<PartitionId, Vec<Attempt>>>,
}

/// The connection that transactions are begun on. It may hold only a part of the member's budget.
pub(super) struct Owner {
    gone: CancellationToken,
    budget: Arc<Budget>,
}

impl Owner {
    pub(super) fn until(gone: CancellationToken) -> Self {
        Self { gone, budget: Budget::new(CONNECTION_BYTES) }
    }
}

struct Transaction {
    id: TransactionId,
    by: Thread,
    /// Cancelled when it leaves the list of open transactions.
    ended: CancellationToken,
    /// An operation or the commit has this for as long as it runs.
    draft: tokio::sync::Mutex<Draft>,
    /// The partitions in which it may have claims.
    visited: Mutex<BTreeSet<PartitionId>>,
    /// The transaction whose claim it is waiting for.
    waits_for: Mutex<Option<TransactionId>>,
}

impl Transactions {
    pub(crate) fn start(
        host: Host,
        cluster: Arc<Cluster>,
        router: Arc<Router>,
        partitions: Arc<Partitions>,
    ) -> Arc<Self> {
        let (open, budget, finished) = (Mutex::default(), Budget::new(*MEMBER_BYTES.start()), Mutex::default());
        let this = Arc::new(Self { host, cluster, router, partitions, open, budget, finished });
        this.host.spawn(this.clone().recover());
        this
    }

    /// A transaction that is begun here ends with its caller's connection.
    pub(super) async fn control(self: &Arc<Self>, op: TransactionOp, owner: &Owner) -> Result<Reply> {
        match op {
            TransactionOp::Begin { timeout, by, .. } => self.begin(timeout, by, owner).map(Reply::Transaction),
            TransactionOp::Commit { id } => self.commit(id, true).await.map(|()| Reply::Done),
            TransactionOp::Verify { id } => self.commit(id, false).await.map(|()| Reply::Done),
            TransactionOp::RollBack { id } => {
                self.roll_back(id);
                Ok(Reply::Done)
            }
        }
    }

    /// Runs an operation on a transaction's draft. A conflict ends the transaction, and so does a draft that is too large.
    pub(super) async fn operate(&self, id: TransactionId, structure: Structure, op: TransactedOp) -> Result<Reply> {
        let transaction = self.find(id)?;
        let operation = async {
            let draft = &mut *transaction.draft.lock().await;
            let reply =
                operations::Operation { service: self, transaction: &transaction, draft, structure }.run(op).await?;
            draft.check_size().inspect_err(|_| self.roll_back(id)).map(|()| reply)
        };
        let result = transaction.ended.run_until_cancelled(operation).await.unwrap_or_else(|| Err(has_ended()));
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::Conflict) {
            self.roll_back(id);
        }
        result
    }

    /// The keys of a map that a transaction has written, each with its value if it has one.
    pub(super) async fn written_entries(&self, id: TransactionId, map: &Name) -> Result<BTreeMap<Data, Option<Data>>> {
        Ok(self.find(id)?.draft.lock().await.written_entries(map))
    }

    fn begin(self: &Arc<Self>, timeout: Duration, by: Thread, owner: &Owner) -> Result<TransactionId> {
        self.budget.set_limit(self.partitions.memory().share(8, MEMBER_BYTES));
        owner.budget.set_limit(CONNECTION_BYTES.min(self.budget.limit() / 2));
        if self.budget.is_spent() || owner.budget.is_spent() {
            return Err(Error::unavailable("this member or connection has too many open transactions"));
        }
        if !self.cluster.lease().is_held(self.host.now()) || self.cluster.is_leaving() {
            return Err(Error::unavailable("this member is leaving or has no lease; ask another"));
        }
        let id = TransactionId { number: self.host.secret(), coordinator: self.cluster.me() };
        let transaction = Arc::new(Transaction {
            id,
            by,
            ended: CancellationToken::new(),
            draft: Draft::new([&self.budget, &owner.budget]).into(),
            visited: Mutex::default(),
            waits_for: Mutex::default(),
        });
        self.open.lock().insert(id, transaction.clone());
        let (this, gone, deadline) = (self.clone(), owner.gone.clone(), Instant::now() + timeout.min(MAX_DURATION));
        self.host.spawn(async move {
            tokio::select! {
                biased;
                () = transaction.ended.cancelled() => {}
                () = gone.cancelled() => this.roll_back(id),
                () = sleep_until(deadline) => this.roll_back(id),
                () = this.keep_renewing(&transaction) => {}
            }
        });
        Ok(id)
    }

    async fn keep_renewing(&self, transaction: &Transaction) {
        let mut next = Instant::now() + RENEW_EVERY;
        loop {
            sleep_until(next).await;
            next = Instant::now() + RENEW_EVERY;
            let visited = transaction.visited.lock().clone();
            let renew = |partition| self.step(partition, ParticipantOp::Renew { transaction: transaction.id });
            // A partition that is away must not cost the others their renewals.
            let _ = tokio::time::timeout_at(next, join_all(visited.into_iter().map(renew))).await;
        }
    }

    fn find(&self, id: TransactionId) -> Result<Arc<Transaction>> {
        self.open.lock().get(&id).cloned().ok_or_else(has_ended)
    }

    /// Only one caller gets it: the commit, or whatever rolls it back.
    fn end(&self, id: TransactionId) -> Option<Arc<Transaction>> {
        self.open.lock().remove(&id).inspect(|transaction| transaction.ended.cancel())
    }

    fn roll_back(&self, id: TransactionId) {
        self.end(id).inspect(|transaction| self.release(transaction));
    }

    /// Gives up the transaction's claims in the background. Where that fails, they lapse.
    fn release(&self, transaction: &Transaction) {
        let release = Box::new(ParticipantOp::Release { transaction: transaction.id });
        let visited = std::mem::take(&mut *transaction.visited.lock());
        let steps = Vec::from_iter(visited.into_iter().map(|it| (it, Request::Participant(it, release.clone()))));
        if !steps.is_empty() {
            let router = self.router.clone();
            self.host.spawn(async move { _ = router.run_parts(steps, CLAIM_LEASE).await });
        }
    }

    async fn step(&self, partition: PartitionId, op: ParticipantOp) -> Result<Reply> {
        self.router.call(partition, Request::Participant(partition, Box::new(op)), STEP_WITHIN).await
    }
}

fn has_ended() -> Error {
    Error::conflict("the transaction has been rolled back, after its timeout, a conflict or a lost connection")
}
