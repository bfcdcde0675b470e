//! The periodic tasks of the replicas. They supply the time, work off expiries, and take the primaries' amendments to
//! the leader.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use filbert_core::{cluster::Command, replica::Replica};
use filbert_io::TimeSlice;
use filbert_protocol::PartitionId;
use tokio::time::{sleep, timeout};

use super::replicas::Replicas;

pub(super) const TICK: Duration = Duration::from_millis(100);
/// Amendments come in bursts. This gathers each burst into one entry of the control log.
const GATHER: Duration = Duration::from_millis(5);
const COMPARE_CLOCKS_EVERY: Duration = Duration::from_secs(1);

pub(super) async fn keep_ticking(replicas: Arc<Replicas>) {
    loop {
        replicas.host.tick(TICK).await;
        replicas.clocks.read_wall();
        let mut slice = TimeSlice::begin(&replicas.host);
        for partition in PartitionId::all().filter(|&partition| replicas.lock(partition).is_primary()) {
            replicas.drive(partition, Replica::tick);
            slice.end_if_long().await;
        }
        replicas.cluster.session.note_progress();
    }
}

/// Works off clears, waves of expiries and what is past a limit, a little from each partition in turn.
pub(super) async fn keep_sweeping(replicas: Arc<Replicas>) {
    loop {
        replicas.host.tick(TICK).await;
        let mut slice = TimeSlice::begin(&replicas.host);
        let mut left = VecDeque::from_iter(PartitionId::all());
        while let Some(partition) = left.pop_front() {
            let has_more = replicas.drive(partition, |replica, conditions, out| {
                replica.forget_event_counts(|| replicas.events.followed_in(partition), conditions, out);
                replica.sweep(conditions, out)
            });
            left.extend(has_more.then_some(partition));
            slice.end_if_long().await;
        }
    }
}

pub(super) async fn keep_amending(replicas: Arc<Replicas>) {
    loop {
        // An eviction falls due only because time has passed, so nothing announces it.
        let _ = timeout(TICK * 2, replicas.amendment_wanted.notified()).await;
        sleep(GATHER).await;
        let now = replicas.host.now();
        let mut amendments = Vec::new();
        for (partition, replica) in replicas.each() {
            amendments.extend(replica.amendments(now).map(|amendment| (partition, amendment)));
        }
        if !amendments.is_empty() && replicas.cluster.propose(Command::Amend(amendments)).await.is_err() {
            sleep(TICK).await;
        }
    }
}

/// Keeps the journal's timeline true through steps of the wall clock. Peers are asked only while a timer depends on it.
pub(super) async fn keep_timeline(replicas: Arc<Replicas>) {
    let Replicas { cluster, links, clocks, .. } = &*replicas;
    loop {
        sleep(COMPARE_CLOCKS_EVERY).await;
        let has_timers = replicas.each().any(|(_, replica)| replica.contents.has_stored_timers());
        let origin = if has_timers { clocks.compare(cluster, links).await } else { Some(clocks.own_origin()) };
        origin.into_iter().for_each(|origin| clocks.correct(origin));
    }
}
