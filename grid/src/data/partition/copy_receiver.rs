//! Answers a primary that sends this member whole copies: compares with it, and gives its chunks to the replicas.
//!
//! A chunk is answered only once the journal keeps up with it, so a slow disk slows the sender.

use std::{collections::VecDeque, io, pin::pin, sync::Arc};

use filbert_core::{
    cluster::Holding,
    reconcile::Key,
    replica::{contents::Reuse, difference::HashedItems, message::Chunk},
};
use filbert_protocol::PartitionId;
use tokio::time::timeout;

use super::{
    copy_call::{Answer, CALL_TIMEOUT, CONCURRENT_COPIES, Call, Compared, RECHECK_EVERY, blocks_of},
    persistence::Persistence,
    replicas::Replicas,
};
use crate::{data::throttle::Throttles, link::Inbound};

/// The comparisons under way on one link.
struct Receiver<'a> {
    replicas: &'a Replicas,
    /// The newest first.
    snapshots: VecDeque<OwnItems>,
}

/// This member's items of a partition, as they were when a primary began to compare with them.
struct OwnItems {
    partition: PartitionId,
    holding: Holding,
    hashed: HashedItems,
}

pub(super) async fn serve(replicas: &Arc<Replicas>, throttles: &Arc<Throttles>, link: Inbound) -> io::Result<()> {
    let mut receiver = Receiver { replicas, snapshots: VecDeque::new() };
    // The answers that must wait are tasks of this scope, which end with the link.
    let (scope, _ends_tasks) = replicas.host.scope();
    link.serve(|call: Call, caller| {
        let answer = match call {
            Call::Compare(partition, key, request) => {
                // Only the first request takes a snapshot, so that all of one comparison is with the same state.
                if request.is_first() {
                    receiver.begin_comparison(partition, key);
                }
                receiver.find(key).map(|own| Answer::Cells(own.hashed.sketch.answer(request)))
            }
            Call::List(key) => receiver.find(key).map(|own| Answer::Listed(own.hashed.symbols.clone())),
            Call::Chunk(chunk, compared) => {
                let (partition, last) = (chunk.partition, chunk.replies.is_some());
                let is_accepted = receiver.on_chunk(chunk, compared);
                if is_accepted
                    && let Some(persistence) = &replicas.persistence
                    && !journal_keeps_up(replicas, persistence, partition, last)
                {
                    let persistence = persistence.clone();
                    let replicas = replicas.clone();
                    return scope.spawn(async move {
                        let flushed =
                            persistence.flush_until(|| journal_keeps_up(&replicas, &persistence, partition, last));
                        caller.answer(&Answer::Accepted(timeout(CALL_TIMEOUT, flushed).await.is_ok()));
                    });
                }
                Some(Answer::Accepted(is_accepted))
            }
            Call::PassThrottle(sizes) => {
                let throttles = throttles.clone();
                let caller = caller.watched();
                return scope.spawn(async move {
                    let mut passing = pin!(throttles.receiving.pass(&sizes));
                    while timeout(RECHECK_EVERY, &mut passing).await.is_err() {
                        if caller.is_gone() {
                            return;
                        }
                    }
                    caller.answer(&Answer::Accepted(true));
                });
            }
            Call::Blocks(key, id) => {
                let sequences = receiver.find(key).map(|own| own.hashed.items.sequences.clone()).unwrap_or_default();
                let host = replicas.host.clone();
                return scope.spawn(async move {
                    caller.answer(&Answer::Blocks(blocks_of(&host, &sequences, &id, key).await))
                });
            }
            Call::Borrow(loan) => {
                let lent = replicas.quotas.lend(&loan, replicas.host.now());
                replicas.trimming_wanted.notify_one();
                lent.map(Answer::Lent)
            }
            Call::Time => Some(Answer::Time(replicas.host.wall())),
        };
        caller.answer_or(&answer.unwrap_or(Answer::Accepted(false)), || Answer::Accepted(false));
    })
    .await
}

impl Receiver<'_> {
    fn begin_comparison(&mut self, partition: PartitionId, key: Key) {
        let replica = self.replicas.lock(partition);
        let holding = replica.contents.holding();
        let items = replica.structures().items();
        let hash = if replica.contents.earlier_boot.is_none() { HashedItems::new } else { HashedItems::without_timers };
        // Hashing takes too long to do under the lock.
        drop(replica);
        self.snapshots.truncate(CONCURRENT_COPIES);
        self.snapshots.push_front(OwnItems { partition, holding, hashed: hash(key, items) });
    }

    fn find(&self, key: Key) -> Option<&OwnItems> {
        self.snapshots.iter().find(|own| own.hashed.key == key)
    }

    /// Says whether the chunk was accepted. One that builds on a comparison which has been forgotten is not.
    fn on_chunk(&mut self, chunk: Chunk, compared: Option<Compared>) -> bool {
        let partition = chunk.partition;
        let builds_on_own = compared.is_some();
        let reuse = compared.and_then(|Compared { key, outdated, retained }| {
            let own = self.find(key).filter(|own| own.partition == partition)?;
            let removals = own.hashed.removals(outdated).into_iter().chain(retained.into_iter().map(Into::into));
            Some(Reuse { of: own.holding, removals: removals.collect() })
        });
        self.snapshots.retain(|own| own.partition != partition);
        if builds_on_own && reuse.is_none() {
            return false;
        }
        self.replicas.drive(partition, |replica, conditions, out| replica.receive_chunk(chunk, reuse, conditions, out))
    }
}

/// The answer to the last chunk acknowledges the whole copy, so that must be on disk. Earlier chunks wait only while
/// the disk lags.
fn journal_keeps_up(replicas: &Replicas, persistence: &Persistence, partition: PartitionId, is_last: bool) -> bool {
    let recorder = &replicas.lock(partition).contents.recorder;
    if is_last { recorder.commit_limit().is_none() } else { recorder.is_idle() || !persistence.lags() }
}
