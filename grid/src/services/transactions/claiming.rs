//! Waits for a key's claim, and finds deadlocks.
//!
//! Each coordinator knows whom its own transactions wait for. One that has waited a while follows that chain from member
//! to member. If it comes back to itself, the transaction of the cycle with the highest id gives up.

use std::time::Duration;

use filbert_protocol::{Claim, Data, Error, ParticipantOp, Reply, Result, Structure, TransactionId};

use super::{RENEW_EVERY, Transaction, Transactions, draft::partition_of};
use crate::{
    data::router::unexpected_reply,
    services::messages::{PeerAnswer, PeerCall},
};

/// The first wait before a search for a deadlock. It doubles, since a waiter loses its place in line each time.
const FIRST_WAIT: Duration = Duration::from_millis(10);
const LONGEST_WAIT: Duration = Duration::from_millis(320);
/// A longer cycle ends by a timeout.
const MAX_CYCLE: usize = 64;

impl Transactions {
    pub(super) async fn claim(&self, transaction: &Transaction, structure: &Structure, key: &Data) -> Result<Claim> {
        let Transaction { id, by, .. } = *transaction;
        let partition = partition_of(structure, key);
        // Nobody waits for a transaction that has no claim yet.
        let may_deadlock = !transaction.visited.lock().is_empty();
        transaction.visited.lock().insert(partition);
        let mut wait = if may_deadlock { FIRST_WAIT } else { RENEW_EVERY };
        let result = loop {
            let claim =
                ParticipantOp::Claim { transaction: id, by, structure: structure.clone(), key: key.clone(), wait };
            match self.step(partition, claim).await {
                Ok(Reply::Claim(claim)) => break Ok(*claim),
                Ok(Reply::ClaimedBy(rival)) => *transaction.waits_for.lock() = rival,
                Ok(_) => break Err(unexpected_reply()),
                Err(error) => break Err(error),
            }
            if may_deadlock && self.is_victim(id).await {
                break Err(Error::conflict(format!("the transaction was in a deadlock over a key of {structure}")));
            }
            wait = wait.max(LONGEST_WAIT.min(wait * 2));
        };
        *transaction.waits_for.lock() = None;
        result
    }

    /// The transaction for whose claim one of this member's is waiting.
    pub(in crate::services) fn awaited_by(&self, id: TransactionId) -> Option<TransactionId> {
        *self.find(id).ok()?.waits_for.lock()
    }

    async fn is_victim(&self, id: TransactionId) -> bool {
        let mut waiter = id;
        for _ in 0..MAX_CYCLE {
            match self.ask_whom_it_awaits(waiter).await {
                Some(awaited) if awaited < id => waiter = awaited,
                awaited => return awaited == Some(id),
            }
        }
        false
    }

    async fn ask_whom_it_awaits(&self, id: TransactionId) -> Option<TransactionId> {
        if id.coordinator == self.cluster.me() {
            return self.awaited_by(id);
        }
        let answer = self.router.ask(id.coordinator, &PeerCall::AwaitedBy(id), RENEW_EVERY).await;
        if let Ok(PeerAnswer::Awaited(awaited)) = answer { awaited } else { None }
    }
}
