//! The other members that want this member's events.
//!
//! Each names its stock clients' listeners too. For a listener that this member lacks, it chooses one of them to stand
//! in. That is decided where the event is published, so the listener hears it once however its connections come and go.

use std::collections::{BTreeMap, BTreeSet};

use bytes::BytesMut;
use filbert_core::structures::page::RESTORE;
use filbert_protocol::{
    MemberId, Structure, Subscription,
    wire::{Call, Correlation},
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use super::{Follow, Notice};
use crate::link::Pusher;

/// The same at each member to which one client has added the same listener.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ListenerId(u64);

#[derive(Default)]
pub(super) struct Followers(BTreeMap<Structure, BTreeMap<MemberId, Follower>>);

/// What one member wants of one structure.
struct Follower {
    pusher: Pusher,
    /// How many want every event.
    subscribers: u32,
    listeners: Vec<ListenerId>,
    /// Those of the listeners for which it stands in, sorted.
    stands_in_for: Vec<ListenerId>,
}

impl ListenerId {
    pub(crate) fn of(client: Uuid, subscription: &Subscription) -> Self {
        let mut request = BytesMut::from(&client.as_bytes()[..]);
        Call::Subscribe(subscription.clone()).write(&mut request, Correlation(subscription.purpose as i64));
        Self(xxh3_64(&request))
    }
}

impl Followers {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn sources(&self) -> Vec<Structure> {
        self.0.keys().cloned().collect()
    }

    pub(super) fn includes(&self, member: MemberId, source: &Structure) -> bool {
        self.0.get(source).and_then(|followers| followers.get(&member)).is_some_and(|it| !it.pusher.is_closed())
    }

    pub(super) fn subscribers(&self) -> impl Iterator<Item = (&Structure, u64)> {
        self.0.iter().map(|(source, all)| (source, all.values().map(|it| u64::from(it.subscribers)).sum()))
    }

    /// Replaces all that a member has asked for.
    pub(super) fn replace(&mut self, member: MemberId, pusher: &Pusher, follow: &Follow) {
        self.0.values_mut().for_each(|followers| _ = followers.remove(&member));
        let new =
            || Follower { pusher: pusher.clone(), subscribers: 0, listeners: Vec::new(), stands_in_for: Vec::new() };
        for (source, &subscribers) in follow.sources.iter().zip(&follow.subscribers) {
            self.0.entry(source.clone()).or_default().entry(member).or_insert_with(new).subscribers = subscribers;
        }
        for (source, listeners) in &follow.listeners {
            let follower = self.0.entry(source.clone()).or_default().entry(member).or_insert_with(new);
            follower.listeners.clone_from(listeners);
        }
        self.forget_closed();
    }

    pub(super) fn forget_closed(&mut self) {
        self.0.values_mut().for_each(|followers| followers.retain(|_, it| !it.pusher.is_closed()));
        self.0.retain(|_, followers| !followers.is_empty());
    }

    /// Call this whenever the followers of a structure change, or this member's `own` listeners to it.
    pub(super) fn choose_stand_ins(&mut self, source: &Structure, own: impl Iterator<Item = ListenerId>) {
        let Some(followers) = self.0.get_mut(source) else { return };
        let mut served = BTreeSet::from_iter(own);
        for follower in followers.values_mut() {
            follower.stands_in_for = follower.listeners.iter().copied().filter(|&id| served.insert(id)).collect();
            follower.stands_in_for.sort_unstable();
        }
    }

    /// Sends an event to the members that want it. A restore goes once to each member that wants any.
    pub(super) fn push(&self, notice: &mut Notice) {
        if notice.source == RESTORE {
            let all = BTreeMap::from_iter(self.0.values().flatten());
            return all.values().for_each(|follower| follower.pusher.push(notice));
        }
        for follower in self.0.get(&notice.source).into_iter().flat_map(BTreeMap::values) {
            if follower.subscribers > 0 || !follower.stands_in_for.is_empty() {
                notice.listeners.clone_from(&follower.stands_in_for);
                follower.pusher.push(notice);
            }
        }
    }
}
