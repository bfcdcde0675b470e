//! Commits a transaction: in one write if it has one partition, and else in two phases.
//!
//! The partitions prepare in the order of their numbers, and the last one decides. A step may wait for another
//! transaction's keys, and that order keeps such waits from forming a cycle. When the decider commits, all the others hold
//! what was read and written, so the transaction takes effect at that moment.

use std::{collections::BTreeSet, sync::Arc};

use filbert_protocol::{
    Attempt, Decision, Error, ErrorKind, Part, ParticipantOp, PartitionId, Reply, Result, TransactionId,
};
use futures_util::future::join_all;

use super::{Transaction, Transactions, has_ended};
use crate::data::router::unexpected_reply;

/// Each new attempt means that the decider had a new primary.
const ATTEMPTS: usize = 4;

/// A partition with its parts.
type Share = (PartitionId, Vec<Part>);

impl Transactions {
    /// Without `writes`, it only checks what was read.
    pub(super) async fn commit(self: &Arc<Self>, id: TransactionId, writes: bool) -> Result<()> {
        let transaction = &*self.end(id).ok_or_else(has_ended)?;
        let draft = transaction.draft.lock().await;
        let mut shares = Vec::from_iter(draft.parts(writes));
        let commit = async {
            let Some(last) = shares.pop() else { return Ok(()) };
            if shares.is_empty() {
                return self.decide(transaction, last, None).await.map(drop);
            }
            let mut offered = draft.attempts.get(&last.0).copied();
            for _ in 0..ATTEMPTS {
                if self.attempt(transaction, offered.take(), &shares, &last).await? {
                    return Ok(());
                }
            }
            Err(Error::unavailable("its partitions kept moving"))
        };
        let result = tokio::select! {
            biased;
            result = commit => result,
            () = self.keep_renewing(transaction) => Err(unexpected_reply()),
        };
        self.release(transaction);
        // The transaction is over, so this error must not make a client send the commit again.
        result.map_err(|error| match error.kind() {
            ErrorKind::Unavailable => Error::conflict(format!("the transaction was not committed: {error}")),
            _ => error,
        })
    }

    /// Answers `false` if the attempt ended before the decider could commit it.
    async fn attempt(
        self: &Arc<Self>,
        transaction: &Transaction,
        offered: Option<Attempt>,
        others: &[Share],
        last: &Share,
    ) -> Result<bool> {
        let attempt = match offered {
            Some(attempt) => attempt,
            None => self.open_attempt(transaction, last.0).await?,
        };
        let mut participants = Vec::new();
        for (partition, parts) in others {
            let is_first = participants.is_empty();
            participants.push(*partition);
            let prepare = ParticipantOp::Prepare { attempt, by: transaction.by, parts: parts.clone(), is_first };
            if let Err(error) = self.step(*partition, prepare).await {
                self.finish_later(attempt, participants, false);
                // Whatever became of this step, the decider will not be asked.
                let is_unknown = error.kind() == ErrorKind::OutcomeUnknown;
                return Err(if is_unknown { Error::unavailable(error.to_string()) } else { error });
            }
        }
        let written = others.iter().flat_map(|(_, parts)| parts).filter(|part| !part.mutations.is_empty());
        let structures = BTreeSet::from_iter(written.map(|part| part.structure.clone())).into_iter().collect();
        let decision = Decision { attempt, participants: participants.clone(), structures };
        let outcome = self.decide(transaction, last.clone(), Some(decision)).await;
        match outcome {
            Ok(true) => {
                transaction.visited.lock().retain(|partition| participants.binary_search(partition).is_err());
                self.finish_later(attempt, participants, true);
            }
            // Only the decider knows, so the participants are left to ask it.
            Err(ref error) if error.kind() == ErrorKind::OutcomeUnknown => {}
            Ok(false) | Err(_) => self.finish_later(attempt, participants, false),
        }
        outcome
    }

    async fn open_attempt(&self, transaction: &Transaction, decider: PartitionId) -> Result<Attempt> {
        transaction.visited.lock().insert(decider);
        match self.step(decider, ParticipantOp::Open { transaction: transaction.id }).await? {
            Reply::Claim(claim) => Ok(claim.attempt),
            _ => Err(unexpected_reply()),
        }
    }

    async fn decide(
        &self,
        transaction: &Transaction,
        (decider, parts): Share,
        decision: Option<Decision>,
    ) -> Result<bool> {
        let commit = ParticipantOp::Commit { transaction: transaction.id, by: transaction.by, parts, decision };
        let Reply::Flag(has_committed) = self.step(decider, commit).await? else { return Err(unexpected_reply()) };
        if has_committed {
            transaction.visited.lock().remove(&decider);
        }
        Ok(has_committed)
    }

    /// The caller need not wait for this, since the keys cannot be read until it is done.
    fn finish_later(self: &Arc<Self>, attempt: Attempt, participants: Vec<PartitionId>, commits: bool) {
        let this = self.clone();
        self.host.spawn(async move { this.finish(attempt, &participants, commits).await });
    }

    pub(super) async fn finish(&self, attempt: Attempt, participants: &[PartitionId], commits: bool) {
        let steps = participants.iter().map(|&it| self.step(it, ParticipantOp::Finish { attempt, commits }));
        if join_all(steps).await.iter().all(Result::is_ok) && commits {
            self.finished.lock().entry(attempt.decider).or_default().push(attempt);
        }
    }
}
