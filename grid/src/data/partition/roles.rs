//! Gives each replica the role that the partition table has for it, and logs the changes.
//!
//! One new table may change the roles of all 271 partitions. So each change is logged at debug level, and one line at
//! info level sums up a table's.

use std::sync::{Arc, atomic::Ordering::Relaxed};

use filbert_core::{
    memory::Eviction,
    quota::Division,
    replica::{Conditions, MemberState, Output, Replica, Role},
};
use filbert_io::TimeSlice;
use filbert_protocol::PartitionId;

use super::{replicas::Replicas, set_aside::SetAside};

pub(super) async fn follow_table(replicas: Arc<Replicas>, set_aside: Arc<SetAside>) {
    let Replicas { host, cluster, links, clocks, .. } = &*replicas;
    let mut states = cluster.watch();
    let mut settings = cluster.watch_settings();
    let mut losses_accepted = 0;
    loop {
        let state = states.borrow_and_update().clone();
        replicas.revision.store(state.revision.0, Relaxed);
        let session = cluster.session_in(&state);
        let revives_timers = |partition: PartitionId| {
            state.assignment(partition).primary.is_some_and(|primary| Some(primary.session) == session)
                && replicas.lock(partition).contents.earlier_boot.is_some()
        };
        let origin = if PartitionId::all().any(revives_timers) { clocks.compare(cluster, links).await } else { None };
        let policy = Arc::new(state.policy());
        let member = MemberState {
            settings: settings.borrow_and_update().clone(),
            session,
            generation: links.own_info().cluster.map_or(0, |cluster| cluster.generation),
            leavers: state.sessions().filter(|(it, _)| it.leaving).map(|(it, _)| it.id).collect(),
            quotas: replicas.quotas.clone(),
            awaited: state.awaited_partitions().collect(),
            journal_policy: if replicas.persistence.is_some() { policy.clone() } else { Arc::default() },
            policy,
            has_accepted_loss: losses_accepted < state.losses_accepted,
            timeline_origin: origin.map(|origin| origin.earliest),
        };
        // A copy that has yet to be set aside is treated as if the member had no session, which keeps it as it is.
        let without_session = MemberState { session: None, ..member.clone() };
        let may_set_aside = session.is_some() && replicas.persistence.is_some();
        let mut has_withheld = false;
        replicas.memory.limit_to(member.settings.memory_max, member.settings.eviction.most() != Eviction::None);
        let mut changes = RoleChanges::default();
        let mut slice = TimeSlice::begin(host);
        for partition in PartitionId::all() {
            changes.drive(&replicas, partition, |replica, conditions, out| {
                let withholds = may_set_aside && set_aside.is_due(&state, partition, &replica.contents);
                has_withheld |= withholds;
                let member = if withholds { &without_session } else { &member };
                replica.assign(state.assignment(partition), member, conditions, out);
            });
            // A copy that is dropped takes a while to free.
            slice.end_if_long().await;
        }
        changes.log_summary();
        replicas.quotas.follow(Division::of(&state, cluster.me()), member.settings.clone());
        replicas.loans_wanted.notify_one();
        replicas.settings.send_replace(Some(member.settings));
        if has_withheld {
            set_aside.wanted.notify_one();
        } else {
            // A loss stays news until every replica has had its role since.
            losses_accepted = state.losses_accepted;
        }
        let changed = tokio::select! {
            biased;
            changed = states.changed() => changed,
            changed = settings.changed() => changed,
            () = set_aside.done.notified() => Ok(()),
        };
        if changed.is_err() {
            return;
        }
    }
}

/// Ends every role, because the member has a new id.
pub(super) fn unseat_all(replicas: &Replicas) {
    let mut changes = RoleChanges::default();
    PartitionId::all().for_each(|partition| changes.drive(replicas, partition, |replica, _, out| replica.unseat(out)));
    changes.log_summary();
}

/// How many replicas have changed to each role. A new epoch in the same role counts as a change.
#[derive(Default, PartialEq)]
struct RoleChanges {
    primary: usize,
    backup: usize,
    joining: usize,
    unseated: usize,
}

impl RoleChanges {
    /// Steps a replica, and notes a change of its role.
    fn drive(
        &mut self,
        replicas: &Replicas,
        partition: PartitionId,
        step: impl FnOnce(&mut Replica, Conditions, &mut Vec<Output>),
    ) {
        let (old, new) = replicas.drive(partition, |replica, conditions, out| {
            let old = replica.role();
            step(replica, conditions, out);
            (old, replica.role())
        });
        if old != new {
            tracing::debug!(%partition, ?old, ?new, "a replica has changed its role");
            *match new {
                Role::Primary(_) => &mut self.primary,
                Role::Backup(_) => &mut self.backup,
                Role::Joining(_) => &mut self.joining,
                Role::Unseated => &mut self.unseated,
            } += 1;
        }
    }

    fn log_summary(self) {
        if self != Self::default() {
            let Self { primary, backup, joining, unseated } = self;
            tracing::info!(primary, backup, joining, unseated, "replicas have taken new roles");
        }
    }
}
