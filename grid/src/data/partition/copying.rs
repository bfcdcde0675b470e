//! Brings a follower that the log cannot to the primary's state, by sending a whole copy.
//!
//! If the follower has an older copy, the two first find how their items [differ](filbert_core::replica::difference). What they
//! share is then left out, and the follower fills it in from its own.

use std::{
    collections::VecDeque,
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use filbert_core::{
    cluster::Holding,
    reconcile::{Comparison, Difference, Key, Prefix, Request, Step, Symbol},
    replica::{Copy, contents::Reuse, difference::Hashed, message::Chunk},
    structures::{Parts, Snapshot},
};
use filbert_protocol::{MemberId, Name, PartitionId};
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};

use super::{
    Partitions,
    pacing::{LOOK_EVERY, load_of},
};
use crate::{
    link,
    link::{Inbound, Lane},
};

/// How many copies a member sends at once.
pub(super) const COPIERS: usize = 4;
/// While its partition has requests, a copy rests this many times as long as each chunk took.
const REST: u32 = 8;
/// So that a slow network does not make it slower still.
const MAX_REST: Duration = Duration::from_millis(32);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Serialize, Deserialize)]
pub(super) enum Call {
    Compare(PartitionId, Key, Request),
    /// With the first chunk: take all that was compared under this key, except these.
    Chunk(Chunk, Option<(Key, Vec<Symbol>)>),
    /// Asks for every symbol of what was compared.
    List(Key),
    /// Asks for so many bytes of these structures to pass the follower's throttle.
    Ration(Vec<(Name, usize)>),
    /// Asks what the wall clock reads.
    Time,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Answer {
    Cells(Prefix),
    Taken(bool),
    Listed(Vec<Symbol>),
    Time(Duration),
}

impl link::Call for Call {
    const LANE: Lane = Lane::Copy;
    type Answer = Answer;
}

/// A follower's copy, as it was when a primary began to compare with it.
struct Compared {
    partition: PartitionId,
    holding: Holding,
    hashed: Hashed,
}

impl Partitions {
    /// Sends one chunk at a time, so that the follower sets the pace.
    pub(super) async fn send_copy(&self, partition: PartitionId, copy: Copy) -> bool {
        let Copy { seat, position, taken, items, rest, follower_has_some, is_in_sync } = copy;
        let (follower, mut reuse) = (seat.session.member, None);
        let items: Snapshot = if follower_has_some {
            let ours = Hashed::new(Key([self.host.secret(), self.host.secret()]), items);
            match self.compare(follower, partition, &ours).await {
                Some(difference) => {
                    reuse = Some((ours.key, difference.theirs));
                    Box::new(ours.additions(difference.ours, taken).into_iter())
                }
                None => Box::new(ours.items.into_effects(taken)),
            }
        } else {
            Box::new(items.into_effects(taken))
        };
        let mut left = Parts::of(Box::new(items.chain(rest)));
        for index in 0.. {
            let effects = left.next(self.batch_bytes(follower, is_in_sync));
            if !is_in_sync && !self.wait_for_throttles((partition, follower), load_of(&effects)).await {
                break;
            }
            let (began, last) = (self.host.now(), left.have_ended());
            let effects = effects.into_iter().map(|effect| effect.aged(began - taken)).collect();
            let chunk = Call::Chunk(Chunk { partition, seat, position, index, last, effects }, reuse.take());
            if !matches!(self.links.call(follower, &chunk, CALL_TIMEOUT).await, Ok(Answer::Taken(true))) {
                break;
            }
            self.chunks_sent.fetch_add(1, Relaxed);
            if last {
                return true;
            }
            if self.drive(partition, |replica, conditions, _| replica.copy_should_yield(seat, conditions)) {
                sleep(MAX_REST.min((self.host.now() - began) * REST)).await;
            }
        }
        false
    }

    /// `None` if the difference is too large to be worth finding, or the follower does not answer.
    async fn compare(&self, follower: MemberId, partition: PartitionId, ours: &Hashed) -> Option<Difference> {
        let (mut comparison, request) = Comparison::begin(&ours.sketch);
        let mut call = Call::Compare(partition, ours.key, request);
        loop {
            call = match self.links.call(follower, &call, CALL_TIMEOUT).await.ok()? {
                Answer::Cells(prefix) => match comparison.advance(&ours.sketch, prefix) {
                    Step::Ask(more) => Call::Compare(partition, ours.key, more),
                    Step::Found(difference) => return Some(difference),
                    Step::TooLarge(_) => Call::List(ours.key),
                },
                Answer::Listed(theirs) => return ours.difference_from(theirs),
                Answer::Taken(_) | Answer::Time(_) => return None,
            };
        }
    }

    pub(crate) async fn serve_copies(self: &Arc<Self>, link: Inbound) -> io::Result<()> {
        let (mut compared, (scope, _ends_waits)) = (VecDeque::<Compared>::new(), self.host.scope());
        link.serve(|call: Call, caller| {
            // Only for the first request, so that all of one comparison is with the same state.
            if let Call::Compare(partition, key, request) = call
                && request.is_first()
            {
                compared.truncate(COPIERS - 1);
                compared.push_front(self.hash_own(partition, key));
            }
            let find = |key| compared.iter().find(|own| own.hashed.key == key);
            let answer = match call {
                Call::Compare(_, key, request) => find(key).map(|own| Answer::Cells(own.hashed.sketch.answer(request))),
                Call::Ration(load) => {
                    let (throttles, caller) = (self.throttles.clone(), caller.watched());
                    return scope.spawn(async move {
                        let mut passing = std::pin::pin!(throttles.receiving.pass(&load));
                        while timeout(LOOK_EVERY, &mut passing).await.is_err() {
                            if caller.is_gone() {
                                return;
                            }
                        }
                        caller.answer(&Answer::Taken(true));
                    });
                }
                Call::Time => Some(Answer::Time(self.host.wall())),
                Call::List(key) => find(key).map(|own| Answer::Listed(own.hashed.symbols.clone())),
                Call::Chunk(chunk, reuse) => {
                    let Chunk { partition, last, .. } = chunk;
                    let reuse = reuse.map(|(key, outdated)| {
                        let own = find(key).filter(|own| own.partition == partition).ok_or(())?;
                        Ok::<_, ()>(Reuse { of: own.holding, removals: own.hashed.removals(outdated).into() })
                    });
                    compared.retain(|own| own.partition != partition);
                    let is_taken = reuse.transpose().is_ok_and(|reuse| {
                        self.drive(partition, |replica, conditions, out| {
                            replica.install((chunk, reuse), conditions, out)
                        })
                    });
                    if is_taken && !self.has_digested(partition, last) {
                        let partitions = self.clone();
                        return scope.spawn(async move {
                            let digested = partitions.flush_until(|| partitions.has_digested(partition, last));
                            caller.answer(&Answer::Taken(timeout(CALL_TIMEOUT, digested).await.is_ok()));
                        });
                    }
                    Some(Answer::Taken(is_taken))
                }
            };
            caller.answer_or(&answer.unwrap_or(Answer::Taken(false)), || Answer::Taken(false));
        })
        .await
    }

    fn hash_own(&self, partition: PartitionId, key: Key) -> Compared {
        let (holding, items, trusts_timers) = self.drive(partition, |replica, _, _| {
            (replica.contents.holding(), replica.structures().items(), replica.contents.earlier_boot.is_none())
        });
        let hashed = if trusts_timers { Hashed::new(key, items) } else { Hashed::without_timers(key, items) };
        Compared { partition, holding, hashed }
    }

    /// The answer to the last chunk acknowledges the whole copy, so that must be on disk.
    fn has_digested(&self, partition: PartitionId, is_whole: bool) -> bool {
        let replica = self.replicas[partition.index()].lock();
        let trail = &replica.contents.trail;
        if is_whole { trail.holds_back().is_none() } else { trail.is_idle() || !self.disk_lags() }
    }
}

#[test]
fn golden_bytes() {
    crate::golden::check_call::<Call>("copy");
}
