//! Runs Raft and the tasks around it, and starts them again when it must.
//!
//! That happens when Raft fails, as on a bad disk, and when another part asks for a [`Restart`]: to found or join
//! a cluster, or to go on under a new id. A restart replaces the log and changes the identity in one transaction.

use std::{io, sync::Arc, time::Duration};

use filbert_core::cluster::{ClusterState, Command};
use filbert_protocol::MemberId;
use tokio::time::sleep;

use super::{
    context::{Context, Restart},
    discovery::Discovery,
    dispatcher::Dispatcher,
    identity::Founding,
    raft::{self, Raft},
    rollback::Rollback,
    session::{Inventory, OwnSession},
    succession,
};
use crate::link::{ClusterId, Contact, Lane};

const RETRY_PROPOSAL_AFTER: Duration = Duration::from_millis(250);
const CHECK_ROUND_TRIP_EVERY: Duration = Duration::from_secs(1);
const RETRY_DISK_AFTER: Duration = Duration::from_secs(1);

/// So many terms with no leader show that votes take longer than Raft waits for them, as on a slow disk.
const FAILED_ELECTIONS: u64 = 3;
/// A follower keeps the timing that such an election has needed for this long.
const KEEP_SLOWDOWN_FOR: Duration = Duration::from_secs(600);

pub(super) struct Supervisor {
    pub(super) context: Arc<Context>,
    pub(super) rollback: Arc<Rollback>,
    pub(super) dispatcher: Arc<Dispatcher>,
    pub(super) session: Arc<OwnSession>,
    pub(super) discovery: Arc<Discovery>,
    pub(super) inventory: Inventory,
}

impl Supervisor {
    pub(super) async fn run(self) {
        // A member whose directory was restored from a backup must find that out before it votes.
        if self.context.file.identity().cluster.is_some()
            && let Some(restart) = self.discovery.required_restart(&self.discovery.scan().await)
        {
            self.context.request_restart(restart);
        }
        let mut least_slowdown = 1;
        loop {
            let result = self.run_raft(least_slowdown).await;
            // A change of timing alone takes nothing from the lease.
            if result.is_err() || self.context.restart.borrow().is_some() {
                self.context.lease.give_up();
            }
            self.context.stop_raft().await;
            match result {
                Ok(needed) => least_slowdown = needed,
                Err(error) => {
                    tracing::error!("the control plane has stopped, and will try again: {error}");
                    sleep(RETRY_DISK_AFTER).await;
                }
            }
        }
    }

    /// Returns when a restart is asked for, or Raft fails. The result is the least slowdown for the next run.
    async fn run_raft(&self, least_slowdown: u32) -> io::Result<u32> {
        let Context { host, links, file, state, .. } = &*self.context;
        if let Some(restart) = self.context.restart.send_replace(None) {
            self.context.lease.give_up();
            self.prepare(restart).await?;
        }
        let slowdown = raft::slowdown(self.context.round_trip()).max(least_slowdown);
        let raft =
            Raft::start(links.me(), links.clone(), file.database.clone(), state.clone(), host.random(), slowdown);
        let raft = raft.await?;
        *self.context.raft.write() = Some(raft.clone());
        tokio::select! {
            biased;
            error = raft.failed() => Err(error),
            result = self.run_tasks(&raft, least_slowdown) => result,
        }
    }

    async fn run_tasks(&self, raft: &Raft, least_slowdown: u32) -> io::Result<u32> {
        if let Some(founding) = self.context.file.identity().founding {
            self.finish_founding(raft, founding).await?;
        }
        let (scope, _stops_tasks) = self.context.host.scope();
        scope.spawn(follow_state(self.context.clone()));
        scope.spawn(self.discovery.clone().run(raft.clone(), self.session.clone()));
        scope.spawn(self.session.clone().run(self.inventory.clone()));
        scope.spawn(self.dispatcher.balancer.clone().run(raft.clone()));
        self.dispatcher.leader.start(&scope, raft);
        scope.spawn(succession::run(self.context.clone(), self.dispatcher.clone(), raft.clone()));
        Ok(self.follow_raft(raft, least_slowdown).await)
    }

    /// Passes on what Raft knows, and lets it campaign only while that is safe. Returns when a restart is asked for, or
    /// its timing must change, with the least slowdown from then on.
    async fn follow_raft(&self, raft: &Raft, least_slowdown: u32) -> u32 {
        let mut restart = self.context.restart.subscribe();
        let mut required_entry = self.rollback.watch_required_entry();
        let mut leader = None;
        let mut last_led_term = None;
        let began = self.context.host.now();
        while self.suits_the_links(raft.slowdown, least_slowdown) {
            let status = raft.status();
            last_led_term =
                last_led_term.filter(|_| status.leader.is_none()).or(Some(status.term).filter(|&it| it > 0));
            let failures = last_led_term.map_or(0, |led| status.term.saturating_sub(led + 1));
            let for_disk = if failures > 0 { raft::slowdown_for_disk(raft.disk_delay()) } else { 1 };
            let for_others = if failures >= FAILED_ELECTIONS { raft.slowdown * 2 } else { 1 };
            let needed = for_disk.max(for_others).min(raft::MAX_SLOWDOWN);
            if needed > raft.slowdown {
                tracing::warn!(
                    "no election succeeds in time, as if a voter's disk were slow; waiting longer for votes"
                );
                return needed;
            }
            let is_settled = status.leader.is_some() && status.leading_term.is_none();
            if least_slowdown > 1 && is_settled && self.context.host.now() - began > KEEP_SLOWDOWN_FOR {
                return 1;
            }
            self.context.links.claims.lock().committed = status.applied;
            let time_to_listen = self.discovery.probing.time_to_listen();
            raft.allow_campaigns(status.log_end >= *required_entry.borrow_and_update() && time_to_listen.is_zero());
            if std::mem::replace(&mut leader, status.leader) != status.leader {
                leader.inspect(|&leader| self.context.presume_leader(leader));
            }
            tokio::select! {
                biased;
                _ = restart.wait_for(Option::is_some) => return least_slowdown,
                _ = required_entry.changed() => {}
                () = raft.until(|now| *now != status) => {}
                () = sleep(time_to_listen), if !time_to_listen.is_zero() => {}
                () = sleep(CHECK_ROUND_TRIP_EVERY) => {}
            }
        }
        tracing::info!(round_trip = ?self.context.round_trip(), "fitting Raft's timing to the distance of the voters");
        least_slowdown
    }

    /// Only a round trip that is well below the limit quickens the timing again, since each change restarts Raft.
    fn suits_the_links(&self, slowdown: u32, least: u32) -> bool {
        let round_trip = self.context.round_trip();
        let enough = self.context.longest_round_trip().map(|it| raft::slowdown(it.max(round_trip) * 3 / 2).max(least));
        let is_too_slow = enough.is_some_and(|enough| enough < slowdown);
        raft::slowdown(round_trip) <= slowdown && !is_too_slow
    }

    /// Makes the changes that a restart needs, while Raft is stopped.
    async fn prepare(&self, restart: Restart) -> io::Result<()> {
        let Context { host, links, file, .. } = &*self.context;
        let old = file.identity();
        let is_fork = matches!(restart, Restart::AfterFork);
        let mut member = old.member;
        let mut cluster = old.cluster;
        let mut founding = None;
        match restart {
            Restart::Adopt(snapshot) => return raft::adopt(&file.database, *snapshot).await,
            Restart::Found(new, how) => {
                cluster = Some(new);
                founding = Some(how);
            }
            Restart::Follow(recovered) => cluster = Some(recovered),
            Restart::Recover => {
                let nonce = host.random() as u32;
                cluster = cluster.map(|old| ClusterId { generation: old.generation + 1, nonce, ..old });
                founding = Some(Founding::From(Box::new(raft::replay(&file.database).await?)));
            }
            Restart::AsNewMember => {
                member = MemberId(host.random());
                tracing::warn!(old = %old.member, new = %member, "removed, cloned or restored from a backup: taking a new id");
            }
            Restart::AfterFork => {
                member = MemberId(host.random());
                tracing::error!(
                    old = %old.member, new = %member,
                    "the cluster has forgotten committed changes, as if a voter's directory was restored: taking a new id"
                );
            }
        }
        let contacts = links.contacts();
        let change = file.change_and_erase_log(|identity| {
            identity.member = member;
            identity.cluster = cluster;
            identity.founding = founding;
            identity.contacts = contacts;
        });
        change.await?;
        links.claims.lock().committed = None;
        links.set_identity(member, cluster);
        self.rollback.forget_commits();
        if is_fork {
            // The cluster's revisions are behind this member's, and would otherwise never be published.
            self.context.state.send_replace(Arc::default());
        }
        if member != old.member {
            host.spawn(retire_former_id(self.context.clone(), self.dispatcher.clone(), old.member));
        }
        self.context.leader.send_replace(None);
        self.dispatcher.leader.forget_grants();
        Ok(())
    }

    async fn finish_founding(&self, raft: &Raft, founding: Founding) -> io::Result<()> {
        raft.found().await?;
        let recovered = match founding {
            Founding::Afresh => None,
            Founding::FromFormat1(old) => Some(Box::new(old.0)),
            Founding::From(old) => Some(old),
        };
        if let Some(old) = recovered {
            // A founder that crashed at this point has a log already, so it must be elected again.
            raft.allow_campaigns(true);
            raft.until(|status| status.leading_term.is_some()).await;
            while raft.propose(Command::Refound(old.clone())).await.is_err() {
                sleep(RETRY_PROPOSAL_AFTER).await;
            }
        }
        self.context.file.change(|identity| identity.founding = None).await?;
        tracing::info!(cluster = self.context.links.own_info().cluster.map(|id| id.to_string()), "founded a cluster");
        Ok(())
    }
}

/// Removes the id that this member had to give up, if lost partitions wait for that id to return at this address.
/// The member has returned, and offers what its directory holds under the new id.
async fn retire_former_id(context: Arc<Context>, dispatcher: Arc<Dispatcher>, former: MemberId) {
    let is_awaited = |state: &ClusterState| {
        let mut awaited = state.table.iter().flat_map(|row| state.absent_holders(row));
        awaited.any(|holder| holder.member == former && holder.address == context.profile.address)
    };
    loop {
        sleep(RETRY_PROPOSAL_AFTER).await;
        context.until_connected_and(|state| state.retired.contains(&former) || is_awaited(state)).await;
        if context.state().retired.contains(&former) {
            return;
        }
        let _ = dispatcher.propose(Command::Retire(former)).await;
    }
}

/// Keeps the links' contacts in step with the state and on disk, and logs changes that an operator must know of.
async fn follow_state(context: Arc<Context>) {
    let mut states = context.state.subscribe();
    let mut previous = Arc::new(ClusterState::default());
    loop {
        let state = states.borrow_and_update().clone();
        context.links.update_contacts(|contacts| {
            contacts.retain(|&member, _| knows(&state, member) || !knows(&previous, member));
            for (&member, known) in &state.members {
                let contact = contacts.get(&member);
                // An address that the member itself has given is newer than one from an old log.
                let is_stale = |contact: &Contact| contact.start.is_some_and(|start| known.start.outdates(start));
                let address = contact.filter(|it| !is_stale(it)).map_or(&known.profile.address, |it| &it.address);
                let later_start = contact.and_then(|it| it.start).filter(|start| start.count > known.start.count);
                contacts.insert(member, Contact { address: address.clone(), start: later_start.or(Some(known.start)) });
            }
        });
        let contacts = context.links.contacts();
        if !state.members.is_empty() && contacts != context.file.identity().contacts {
            // A failing disk stops Raft too, and is reported there.
            let _ = context.file.change(|identity| identity.contacts = contacts).await;
        }
        // A member that has gone silent would hold up what was forwarded to it until its link timed out.
        for (ended, _) in previous.sessions().filter(|(session, _)| !state.is_live(session.id)) {
            context.links.hang_up(ended.id.member, Lane::Forward);
            context.links.hang_up(ended.id.member, Lane::Services);
        }
        if state.losses_accepted > previous.losses_accepted && context.session_in(&previous).is_some() {
            let partitions = state.losses_accepted - previous.losses_accepted;
            tracing::warn!(
                partitions,
                "every copy of these partitions was lost; they go on from older copies, or empty"
            );
        }
        let has_session = context.session_in(&state).is_some();
        if state.persistence != previous.persistence && !previous.policy().is_empty() && has_session {
            tracing::warn!(
                before = ?previous.persistence, now = ?state.persistence,
                "persistence has changed; what no longer persists is removed from disk"
            );
        }
        previous = state;
        if states.changed().await.is_err() {
            return;
        }
    }
}

fn knows(state: &ClusterState, member: MemberId) -> bool {
    state.members.contains_key(&member) || state.is_voter(member)
}
