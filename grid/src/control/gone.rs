//! Remembers the members without a data directory that have failed.
//!
//! The cluster forgets such a member at once, since it can never return. An operator still wants to know who is missing.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use filbert_core::cluster::ClusterState;
use filbert_protocol::{MemberId, MemberStatus, Moment};
use parking_lot::Mutex;

use super::context::Context;

const MAX_REMEMBERED: usize = 64;
const REMEMBER_FOR: Duration = Duration::from_secs(24 * 60 * 60);

/// From the earliest failure on, each with its time.
#[derive(Default)]
pub(super) struct Gone(Mutex<VecDeque<(Moment, MemberStatus)>>);

impl Gone {
    pub(super) async fn follow(self: Arc<Self>, context: Arc<Context>) {
        let mut states = context.state.subscribe();
        let mut before = states.borrow_and_update().clone();
        while states.changed().await.is_ok() {
            let after = states.borrow_and_update().clone();
            self.note(&before, &after, context.host.now());
            before = after;
        }
    }

    pub(super) fn list(&self, now: Moment) -> Vec<MemberStatus> {
        self.0.lock().iter().filter(|(since, _)| now - *since < REMEMBER_FOR).map(|(_, it)| it.clone()).collect()
    }

    fn note(&self, before: &ClusterState, after: &ClusterState, now: Moment) {
        let gone = &mut *self.0.lock();
        let is_in = |state: &ClusterState, id: MemberId| state.members.contains_key(&id);
        for (session, profile) in before.sessions() {
            // A lite member holds nothing, and is often a program that simply ends.
            if !is_in(after, session.id.member) && !session.leaving && !profile.durable && !profile.config.lite {
                let mut member = MemberStatus::default();
                (member.id, member.address) = (session.id.member, profile.address.clone());
                (member.name, member.zone) = (profile.name().map(String::from), profile.config.zone.clone());
                gone.push_back((now, member));
            }
        }
        // A newcomer takes the place of the member that had its address, or else of the earliest.
        for (_, profile) in
            after.sessions().filter(|(it, profile)| !is_in(before, it.id.member) && !profile.config.lite)
        {
            gone.remove(gone.iter().position(|(_, it)| it.address == profile.address).unwrap_or(0));
        }
        gone.drain(..gone.len().saturating_sub(MAX_REMEMBERED));
    }
}
