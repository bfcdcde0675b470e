//! Finishes what a coordinator has left in this member's partitions, and has decisions forgotten once they are carried out.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use filbert_core::structures::Unfinished;
use filbert_protocol::{Attempt, ParticipantOp, PartitionId, Reply, Request};
use tokio::time::sleep;

use super::Transactions;

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// A coordinator that is alive has usually finished long before this. To help it does no harm.
const OVERDUE: Duration = Duration::from_secs(1);

impl Transactions {
    pub(super) async fn recover(self: Arc<Self>) {
        // Each has a task of its own, so that a partition which is away holds up only its own transactions.
        let mut busy = BTreeMap::<(PartitionId, Attempt), std::sync::Weak<()>>::new();
        loop {
            sleep(LOOK_EVERY).await;
            self.forget_finished();
            busy.retain(|_, task| task.strong_count() > 0);
            for (partition, unfinished) in self.partitions.unfinished_transactions(OVERDUE, self.host.now()) {
                let (Unfinished::Prepared(attempt) | Unfinished::Decided(attempt, _)) = unfinished;
                busy.entry((partition, attempt)).or_insert_with(|| {
                    let (task, this) = (Arc::new(()), self.clone());
                    let weak = Arc::downgrade(&task);
                    self.host.spawn(async move {
                        this.settle(partition, unfinished).await;
                        drop(task);
                    });
                    weak
                });
            }
        }
    }

    /// What fails is found again at the next look.
    async fn settle(&self, partition: PartitionId, unfinished: Unfinished) {
        let (Unfinished::Prepared(attempt) | Unfinished::Decided(attempt, _)) = unfinished;
        // Even a decision in this member's own copy is asked for. The backups may never get it, and it is then undone.
        let Ok(Reply::Flag(commits)) = self.step(attempt.decider, ParticipantOp::Resolve { attempt }).await else {
            return;
        };
        tracing::debug!(%partition, ?attempt, commits, "a transaction is finished for its coordinator");
        match unfinished {
            Unfinished::Prepared(_) => _ = self.step(partition, ParticipantOp::Finish { attempt, commits }).await,
            Unfinished::Decided(_, participants) => self.finish(attempt, &participants, commits).await,
        }
    }

    fn forget_finished(&self) {
        let forget = |(decider, attempts)| {
            (decider, Request::Participant(decider, Box::new(ParticipantOp::Forget { attempts })))
        };
        let steps = Vec::from_iter(std::mem::take(&mut *self.finished.lock()).into_iter().map(forget));
        if !steps.is_empty() {
            let router = self.router.clone();
            self.host.spawn(async move { _ = router.run_parts(steps, OVERDUE).await });
        }
    }
}
