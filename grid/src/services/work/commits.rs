//! The steps of a job that never wait for another: its intents and its commits.

use std::{sync::Arc, time::Duration};

use filbert_protocol::{Data, Edit, Error, ErrorKind, Name, ParkOp, PartitionId, Reply, Request, Result};
use futures_util::future::{join_all, try_join_all};
use tokio::time::sleep;

use super::context::Parts;
use crate::data::router::{Numbering, Timeouts, unexpected_reply};

/// A commit has cost a worker's time, and perhaps a store's, so it outwaits a failover whoever its caller is.
const COMMIT_WITHIN: Duration = Duration::from_secs(15);

/// Sends one job's steps. It can outlive the job's caller.
#[derive(Clone)]
pub(super) struct Commits {
    pub(super) parts: Arc<Parts>,
    pub(super) map: Name,
    pub(super) job: u64,
    pub(super) lease: Duration,
}

impl Commits {
    /// Answers whether the step was taken.
    pub(super) async fn send(&self, step: ParkOp) -> Result<bool> {
        let (partition, numbering) = (PartitionId::of(step.key()), Numbering::Member(&self.parts.commits));
        let request = Request::Park(self.map.clone(), step);
        match self.parts.router.call_as(partition, request, numbering, Timeouts::from(COMMIT_WITHIN)).await? {
            Reply::Flag(is_taken) => Ok(is_taken),
            _ => Err(unexpected_reply()),
        }
    }

    /// Answers whether all the keys are still the job's.
    pub(super) async fn intend(&self, keys: &[Data]) -> Result<bool> {
        let intend = |key: &Data| self.send(ParkOp::Intend { key: key.clone(), job: self.job, lease: self.lease });
        match try_join_all(keys.iter().map(intend)).await {
            Ok(kept) => Ok(!kept.contains(&false)),
            // An intent changes nothing that a caller sees.
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => Err(Error::unavailable(error.to_string())),
            Err(error) => Err(error),
        }
    }

    /// Keeps the keys until a call to their store has ended, and then evicts them.
    pub(super) async fn outlast(self, call: impl Future, keys: Vec<Data>) {
        let renew = async {
            loop {
                let _ = self.intend(&keys).await;
                sleep(self.lease / 3).await;
            }
        };
        tokio::select! { biased; _ = call => {}, () = renew => {} }
        self.evict(&keys).await;
    }

    /// Frees keys whose store may have a write that the map lacks. If this fails, their intents lapse to the same effect.
    pub(super) async fn evict(&self, keys: &[Data]) {
        join_all(keys.iter().map(|key| self.send(self.release(key.clone(), true)))).await;
    }

    /// Frees a key in the background.
    pub(super) fn free(&self, key: Data, evicts: bool) {
        let (commits, step) = (self.clone(), self.release(key, evicts));
        self.parts.host.spawn(async move { _ = commits.send(step).await });
    }

    fn release(&self, key: Data, evicts: bool) -> ParkOp {
        let edit = if evicts { Edit::Evict } else { Edit::None };
        ParkOp::Commit { key, job: self.job, expected: None, edit, delay: None, is_stored: true }
    }
}
