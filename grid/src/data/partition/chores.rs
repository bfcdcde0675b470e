//! The background tasks that feed the replicas: the table, the time, copies and amendments.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use filbert_core::{
    cluster::Command,
    replica::{Replica, Terms},
};
use filbert_io::TimeSlice;
use filbert_protocol::PartitionId;
use tokio::time::{sleep, timeout};

use super::{Partitions, copying::COPIERS};

const TICK: Duration = Duration::from_millis(100);
/// Amendments come in bursts. This gathers each burst into one entry of the log.
const GATHER: Duration = Duration::from_millis(5);

impl Partitions {
    pub(super) fn start_chores(self: &Arc<Self>) {
        self.read_wall_clock();
        self.host.spawn(self.clone().keep_flushing());
        self.host.spawn(self.clone().keep_reporting());
        self.host.spawn(self.clone().keep_compacting());
        self.host.spawn(self.clone().follow_table());
        self.host.spawn(self.clone().keep_time());
        self.host.spawn(self.clone().keep_timeline());
        self.host.spawn(self.clone().sweep());
        self.host.spawn(self.clone().announce_pressure());
        self.host.spawn(self.clone().propose_amendments());
        (0..COPIERS).for_each(|_| self.host.spawn(self.clone().send_copies()));
        self.host.spawn(self.clone().align_backups());
    }

    async fn follow_table(self: Arc<Self>) {
        let (mut states, mut settings) = (self.cluster.watch(), self.cluster.watch_settings());
        let mut losses_accepted = 0;
        loop {
            let state = states.borrow_and_update().clone();
            let (session, policy) = (self.cluster.session_in(&state), Arc::new(state.policy()));
            let revives_timers = |partition: PartitionId| {
                state.assignment(partition).primary.is_some_and(|primary| Some(primary.session) == session)
                    && self.replicas[partition.index()].lock().contents.earlier_boot.is_some()
            };
            let origin = if PartitionId::all().any(revives_timers) { self.compare_clocks().await } else { None };
            let terms = Terms {
                settings: settings.borrow_and_update().clone(),
                session,
                is_leaving: state.session_of(self.cluster.me()).is_some_and(|session| session.leaving),
                journal_policy: if self.saving.is_some() { policy.clone() } else { Arc::default() },
                policy,
                has_accepted_loss: std::mem::replace(&mut losses_accepted, state.losses_accepted) < losses_accepted,
                origin: origin.map(|origin| origin.earliest),
            };
            self.memory.limit_to(terms.settings.memory_max);
            // A copy that is dropped takes a while to free.
            let mut turn = TimeSlice::begin(&self.host);
            for partition in PartitionId::all() {
                self.drive(partition, |replica, conditions, out| {
                    replica.assign(state.assignment(partition), &terms, conditions, out)
                });
                turn.end_if_long().await;
            }
            let changed = tokio::select! { biased; changed = states.changed() => changed, changed = settings.changed() => changed };
            if changed.is_err() {
                return;
            }
        }
    }

    async fn keep_time(self: Arc<Self>) {
        loop {
            sleep(TICK).await;
            self.read_wall_clock();
            let mut turn = TimeSlice::begin(&self.host);
            for partition in PartitionId::all().filter(|at| self.replicas[at.index()].lock().is_primary()) {
                self.drive(partition, Replica::tick);
                turn.end_if_long().await;
            }
        }
    }

    fn read_wall_clock(&self) {
        self.wall_offset.store(self.host.wall().saturating_sub(self.host.now().0).as_millis() as u64, Relaxed);
    }

    /// Works off clears, waves of expiries and what is past a limit, a little from each partition in turn.
    async fn sweep(self: Arc<Self>) {
        loop {
            sleep(TICK).await;
            let (mut turn, mut left) = (TimeSlice::begin(&self.host), VecDeque::from_iter(PartitionId::all()));
            while let Some(partition) = left.pop_front() {
                left.extend(self.drive(partition, Replica::sweep).then_some(partition));
                turn.end_if_long().await;
            }
        }
    }

    async fn propose_amendments(self: Arc<Self>) {
        loop {
            let _ = timeout(TICK * 2, self.amendment_wanted.notified()).await;
            sleep(GATHER).await;
            let (now, mut amendments) = (self.host.now(), Vec::new());
            for (partition, replica) in PartitionId::all().zip(&self.replicas) {
                amendments.extend(replica.lock().amendments(now).map(|amendment| (partition, amendment)));
            }
            if !amendments.is_empty() && self.cluster.propose(Command::Amend(amendments)).await.is_err() {
                sleep(TICK).await;
            }
        }
    }

    async fn send_copies(self: Arc<Self>) {
        loop {
            self.copy_wanted.notified().await;
            self.send_due_copies(false).await;
        }
    }

    /// The other copiers may all be throttled, and writes wait for an in-sync backup.
    async fn align_backups(self: Arc<Self>) {
        loop {
            self.alignment_wanted.notified().await;
            self.send_due_copies(true).await;
        }
    }

    async fn send_due_copies(&self, only_in_sync: bool) {
        for partition in PartitionId::all() {
            while let Some(copy) =
                self.drive(partition, |replica, conditions, _| replica.begin_copy(only_in_sync, conditions.now))
            {
                // There may be more, and another copier is perhaps idle.
                self.copy_wanted.notify_one();
                let which = (copy.seat, copy.position);
                let done = self.send_copy(partition, copy).await;
                self.drive(partition, |replica, conditions, out| replica.end_copy(which, done, conditions, out));
            }
        }
    }
}
