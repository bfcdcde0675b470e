//! Watches one member's status for signs of a failover.

use std::time::{Duration, Instant};

use filbert::Client;
use serde::Serialize;
use tokio::time::sleep;

const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Summed over the members, so one event may be counted by each.
#[derive(Default, Serialize)]
pub(super) struct Sightings {
    pub(super) polls: u64,
    pub(super) polls_failed: u64,
    /// The member had let its lease lapse. That refuses requests, but is not yet a failover.
    pub(super) polls_without_lease: u64,
    pub(super) leader_changes: u64,
    pub(super) sessions_ended: u64,
}

impl Sightings {
    pub(super) fn add(&mut self, other: &Self) {
        self.polls += other.polls;
        self.polls_failed += other.polls_failed;
        self.polls_without_lease += other.polls_without_lease;
        self.leader_changes += other.leader_changes;
        self.sessions_ended += other.sessions_ended;
    }
}

pub(super) async fn watch(member: Client, end: Instant) -> Sightings {
    let (mut seen, mut leader, mut live) = (Sightings::default(), None, Vec::new());
    while Instant::now() < end {
        seen.polls += 1;
        match member.status().await {
            Ok(status) => {
                seen.polls_without_lease += u64::from(!status.connected);
                if let Some(now) = status.members.iter().find(|member| member.leader) {
                    seen.leader_changes += u64::from(leader.replace(now.id).is_some_and(|before| before != now.id));
                }
                let before = std::mem::replace(&mut live, status.members.iter().map(|member| member.id).collect());
                seen.sessions_ended += before.iter().filter(|id| !live.contains(id)).count() as u64;
            }
            Err(_) => seen.polls_failed += 1,
        }
        sleep(LOOK_EVERY).await;
    }
    seen
}
