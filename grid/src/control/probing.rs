//! Keeps a member that restarts with no memory of its cluster from founding a second one.
//!
//! The first member has no `join` list, and others may have only each other on theirs. Without a data directory, or
//! with a wiped one, such a member cannot find the members that are still running, so they must find it. The voters
//! keep dialling every address at which a founder was, or may be, and which has no session. A member waits for a
//! few such probes before it founds anything, and joins whoever called.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use filbert_protocol::{MemberId, Moment};
use parking_lot::Mutex;
use tokio::time::sleep;

use super::context::Context;
use crate::link::PeerInfo;

const PROBE_EVERY: Duration = Duration::from_millis(100);
/// How long a member listens after its start before it founds a cluster or stands for election.
const LISTEN_FOR: Duration = Duration::from_millis(350);
/// A cluster that has called and then been silent for this long is taken to have stopped.
const CALLER_LASTS: Duration = Duration::from_secs(10);
/// The most callers that are remembered, and the most members without a `join` list.
const MAX_REMEMBERED: usize = 16;

// One late probe must not cause a second cluster.
const _: () = assert!(3 * PROBE_EVERY.as_millis() < LISTEN_FOR.as_millis());

pub(super) struct Probing {
    context: Arc<Context>,
    started: Moment,
    addresses: Mutex<Addresses>,
}

#[derive(Default)]
struct Addresses {
    /// The addresses that the `join` list resolves to, with the member that last answered at each.
    listed: BTreeMap<String, Option<MemberId>>,
    /// The addresses of the members that have no `join` list.
    unlisted_founders: BTreeMap<String, MemberId>,
    /// The addresses from which a cluster has called while this member had none, and when each last called.
    callers: BTreeMap<String, Moment>,
}

impl Probing {
    pub(super) fn new(context: Arc<Context>) -> Arc<Self> {
        Arc::new(Self { started: context.host.now(), context, addresses: Mutex::default() })
    }

    /// How much longer this member must listen, until a cluster that watches its address has had time to call.
    pub(super) fn time_to_listen(&self) -> Duration {
        LISTEN_FOR.saturating_sub(self.context.host.now() - self.started)
    }

    pub(super) fn watch_listed(&self, listed: BTreeMap<String, Option<MemberId>>) {
        self.addresses.lock().listed = listed;
    }

    pub(super) fn watch_founder(&self, founder: &PeerInfo) {
        let founders = &mut self.addresses.lock().unlisted_founders;
        founders.insert(founder.address.clone(), founder.member);
        if founders.len() > MAX_REMEMBERED {
            founders.pop_first();
        }
    }

    pub(super) fn note_caller(&self, caller: &PeerInfo) {
        let callers = &mut self.addresses.lock().callers;
        if callers.len() < MAX_REMEMBERED || callers.contains_key(&caller.address) {
            callers.insert(caller.address.clone(), self.context.host.now());
        }
    }

    pub(super) fn callers(&self) -> Vec<String> {
        let now = self.context.host.now();
        let callers = &mut self.addresses.lock().callers;
        callers.retain(|_, called| now - *called < CALLER_LASTS);
        callers.keys().cloned().collect()
    }

    pub(super) async fn run(self: Arc<Self>) {
        loop {
            sleep(PROBE_EVERY).await;
            // Each probe is a task: a host that is down takes a second to fail, and may be back before that.
            for address in self.vacant_addresses() {
                self.context.host.spawn(self.clone().probe(address));
            }
        }
    }

    fn vacant_addresses(&self) -> Vec<String> {
        let state = self.context.state();
        let me = self.context.me();
        let is_connected = self.context.is_connected(&state);
        if state.voters.is_empty() || is_connected && !state.is_voter(me) {
            return Vec::new();
        }
        // Without a quorum no session ends, so a session then says nothing of who is there.
        let is_present = |member: MemberId| member == me || is_connected && state.session_of(member).is_some();
        let Addresses { listed, unlisted_founders, .. } = &*self.addresses.lock();
        let mut watched = listed.clone();
        watched.extend(unlisted_founders.iter().map(|(address, &member)| (address.clone(), Some(member))));
        watched.into_iter().filter(|(_, member)| !member.is_some_and(is_present)).map(|(address, _)| address).collect()
    }

    async fn probe(self: Arc<Self>, address: String) {
        let Some(greeting) = self.context.links.introduce(&address).await else { return };
        let own = self.context.links.own_info();
        let member = greeting.info.member;
        let Addresses { listed, unlisted_founders, .. } = &mut *self.addresses.lock();
        let is_elsewhere = greeting.joined_cluster().is_some_and(|cluster| Some(cluster) != own.cluster);
        if is_elsewhere || greeting.info.cluster_name != own.cluster_name {
            listed.remove(&address);
            unlisted_founders.remove(&address);
        } else {
            listed.entry(address.clone()).and_modify(|known| *known = Some(member));
            unlisted_founders.entry(address).and_modify(|known| *known = member);
        }
    }
}
