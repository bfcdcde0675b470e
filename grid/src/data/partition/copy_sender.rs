//! Sends a whole copy to each follower that the log cannot bring up to date.
//!
//! A copy goes one chunk at a time, so the follower sets the pace. Both members' throttles apply to it, and it pauses
//! while its partition has requests. Neither holds for an in-sync backup, because writes wait until that has its copy.

use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use crossbeam_utils::atomic::AtomicCell;
use filbert_core::{
    reconcile::{Comparison, Difference, Key, Step},
    replica::{OutgoingCopy, difference::HashedItems, message::Chunk},
    settings::Limit,
    structures::{Effect, Items, Parts, Snapshot},
};
use filbert_protocol::{MemberId, Moment, Name, PartitionId};
use futures_util::future::join;
use tokio::time::{sleep, timeout};

use super::{
    copy_call::{Answer, CALL_TIMEOUT, CONCURRENT_COPIES, Call, Compared, RECHECK_EVERY, blocks_of},
    replicas::Replicas,
};
use crate::data::throttle::Throttles;

/// While its partition has requests, a copy pauses this many times as long as each chunk took.
const PAUSE_FACTOR: u32 = 8;
/// Without a bound, a slow network would make a copy slower still.
const MAX_PAUSE: Duration = Duration::from_millis(32);
/// With a low rate, a large entry can take long to pass. A follower that has died is noticed by its link.
const THROTTLE_TIMEOUT: Duration = Duration::from_secs(86_400);
const HASHING_TIMEOUT: Duration = Duration::from_secs(120);
const WARN_FOR: Duration = Duration::from_secs(60);

pub(super) struct CopySender {
    replicas: Arc<Replicas>,
    throttles: Arc<Throttles>,
    /// When the writes to a partition last outran its throttled copy.
    last_outrun: AtomicCell<Option<Moment>>,
    chunks_sent: AtomicU64,
}

impl CopySender {
    pub(super) fn start(replicas: Arc<Replicas>, throttles: Arc<Throttles>) -> Arc<Self> {
        let sender = Arc::new(Self { replicas, throttles, last_outrun: None.into(), chunks_sent: 0.into() });
        let host = &sender.replicas.host;
        (0..CONCURRENT_COPIES).for_each(|_| host.spawn(sender.clone().keep_sending(false)));
        // Those tasks may all be waiting for a throttle, so in-sync backups have one more to themselves.
        host.spawn(sender.clone().keep_sending(true));
        sender
    }

    pub(super) fn chunks_sent(&self) -> u64 {
        self.chunks_sent.load(Relaxed)
    }

    pub(super) fn warning(&self) -> Option<String> {
        let is_recent = self.last_outrun.load().is_some_and(|when| self.replicas.host.now() - when < WARN_FOR);
        let is_moving = || self.replicas.cluster.state().table.iter().any(|row| !row.joining.is_empty());
        (is_recent && is_moving()).then(|| {
            "a throttle is too low for a copy from this member to catch up with its writes; raise its `.rate`".into()
        })
    }

    async fn keep_sending(self: Arc<Self>, only_in_sync: bool) {
        let replicas = &self.replicas;
        let wanted = if only_in_sync { &replicas.in_sync_copy_wanted } else { &replicas.copy_wanted };
        loop {
            wanted.notified().await;
            for partition in PartitionId::all() {
                while let Some(copy) =
                    replicas.drive(partition, |replica, conditions, _| replica.begin_copy(only_in_sync, conditions.now))
                {
                    // There may be more to send, and another task may be idle.
                    replicas.copy_wanted.notify_one();
                    let OutgoingCopy { seat, position, .. } = copy;
                    let arrived = self.send(partition, copy).await;
                    replicas.drive(partition, |replica, conditions, out| {
                        replica.end_copy(seat, position.epoch, arrived, conditions, out);
                    });
                }
            }
        }
    }

    /// Says whether the whole copy has arrived.
    async fn send(&self, partition: PartitionId, copy: OutgoingCopy) -> bool {
        let Replicas { host, links, .. } = &*self.replicas;
        let OutgoingCopy { seat, position, footprint, taken, items, rest, replies, follower_has_data, is_in_sync } =
            copy;
        let mut replies = Some(Box::new(replies));
        let follower = seat.session.member;
        let (items, mut compared): (Snapshot, _) = match follower_has_data {
            true => self.what_is_lacking(follower, partition, items, taken).await,
            false => (Box::new(items.into_effects(taken)), None),
        };
        let mut left = Parts::of(Box::new(items.chain(rest)));
        for index in 0.. {
            let effects = left.next(self.chunk_bytes(follower, is_in_sync));
            if !is_in_sync && !self.pass_throttles(partition, follower, &effects).await {
                break;
            }
            let began = host.now();
            let last = left.have_ended();
            let effects = effects.into_iter().map(|effect| effect.aged(began - taken)).collect();
            let replies = replies.take_if(|_| last);
            let chunk =
                Call::Chunk(Chunk { partition, seat, position, footprint, index, effects, replies }, compared.take());
            if !matches!(links.call(follower, &chunk, CALL_TIMEOUT).await, Ok(Answer::Accepted(true))) {
                break;
            }
            self.chunks_sent.fetch_add(1, Relaxed);
            if last {
                return true;
            }
            if self.replicas.drive(partition, |replica, conditions, _| replica.copy_should_yield(seat, conditions)) {
                sleep(MAX_PAUSE.min((host.now() - began) * PAUSE_FACTOR)).await;
            }
        }
        false
    }

    /// The items to send to a follower that has an older copy, and what it is to keep of that.
    async fn what_is_lacking(
        &self,
        follower: MemberId,
        partition: PartitionId,
        items: Items,
        taken: Moment,
    ) -> (Snapshot, Option<Compared>) {
        let Replicas { host, links, .. } = &*self.replicas;
        let key = Key([host.secret(), host.secret()]);
        let mut ours = HashedItems::new(key, items);
        let long = ours.items.sequences.long();
        let difference = self.compare(follower, partition, &ours).await;
        let Some(difference) = difference.filter(|it| ours.is_worth_using(it) || !long.is_empty()) else {
            return (Box::new(ours.items.into_effects(taken)), None);
        };
        let mut sequences = std::mem::take(&mut ours.items.sequences);
        let mut retained = Vec::new();
        for id in long {
            let call = Call::Blocks(key, id.clone());
            let blocks = join(links.call(follower, &call, HASHING_TIMEOUT), blocks_of(host, &sequences, &id, key));
            if let (Ok(Answer::Blocks(theirs)), own) = blocks.await {
                retained.extend(sequences.compare(&id, &own, &theirs));
            }
        }
        let additions = ours.additions(difference.ours, taken).into_iter().chain(sequences.into_effects());
        (Box::new(additions), Some(Compared { key, outdated: difference.theirs, retained }))
    }

    /// `None` if the follower does not answer.
    async fn compare(&self, follower: MemberId, partition: PartitionId, ours: &HashedItems) -> Option<Difference> {
        let (mut comparison, request) = Comparison::begin(&ours.sketch);
        let mut call = Call::Compare(partition, ours.key, request);
        loop {
            call = match self.replicas.links.call(follower, &call, CALL_TIMEOUT).await.ok()? {
                Answer::Cells(prefix) => match comparison.advance(&ours.sketch, prefix) {
                    Step::Ask(more) => Call::Compare(partition, ours.key, more),
                    Step::Found(difference) => return Some(difference),
                    Step::TooLarge(_) => Call::List(ours.key),
                },
                Answer::Listed(theirs) => return Some(ours.difference_from(theirs)),
                _ => return None,
            };
        }
    }

    /// Under a throttle, a chunk has no more than that lets through in `replica.fetch.max-wait`.
    fn chunk_bytes(&self, follower: MemberId, is_in_sync: bool) -> usize {
        let own = self.replicas.cluster.settings();
        let theirs = self.replicas.cluster.state().settings_of(follower);
        let limits = [own.sending()].into_iter().chain(theirs.iter().map(|theirs| theirs.receiving()));
        let in_time = |Limit { rate, .. }: Limit<'_>| (rate as f64 * own.batch_wait.as_secs_f64()) as u64;
        limits.filter(|limit| limit.is_throttled.most() && !is_in_sync).map(in_time).fold(own.batch_bytes, u64::min)
            as usize
    }

    /// Waits until both members' throttles let a chunk go. `false` gives the copy up: the primary keeps its log while a
    /// copy is under way, and writes must never be refused because a throttle has let that log grow.
    async fn pass_throttles(&self, partition: PartitionId, follower: MemberId, effects: &[Effect]) -> bool {
        let Replicas { host, cluster, links, .. } = &*self.replicas;
        let they_throttle = cluster.state().settings_of(follower).is_some_and(|it| it.follower_throttled.most());
        if !they_throttle && !cluster.settings().leader_throttled.most() {
            return true;
        }
        let sizes = sizes_by_name(effects);
        let mut passing = pin!(async {
            self.throttles.sending.pass(&sizes).await;
            !they_throttle || links.call(follower, &Call::PassThrottle(sizes), THROTTLE_TIMEOUT).await.is_ok()
        });
        while !self.replicas.drive(partition, |replica, conditions, _| replica.copy_is_outrun(conditions)) {
            if let Ok(has_passed) = timeout(RECHECK_EVERY, &mut passing).await {
                return has_passed;
            }
        }
        self.last_outrun.store(Some(host.now()));
        false
    }
}

/// How many bytes each structure has among some effects, as they travel.
fn sizes_by_name(effects: &[Effect]) -> Vec<(Name, usize)> {
    let name = |effect: &Effect| effect.name().cloned().unwrap_or_default();
    let runs = effects.chunk_by(|one, other| one.name() == other.name());
    runs.map(|run| (name(&run[0]), run.iter().map(Effect::stored_size).sum())).collect()
}
