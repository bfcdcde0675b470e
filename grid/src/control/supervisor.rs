//! Runs Raft and the tasks around it, and runs them again when the member must begin anew.

use std::{io, sync::Arc, time::Duration};

use filbert_core::cluster::{ClusterState, Command};
use filbert_protocol::MemberId;
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{sleep, timeout},
};

use super::{Cluster, Inventory, identity::Founding, raft, raft::Raft};
use crate::link::{ClusterId, Contact};

const WATCH_EVERY: Duration = Duration::from_millis(20);
const RETRY_DISK_AFTER: Duration = Duration::from_secs(1);

/// Why the Raft log is to be erased.
pub(super) enum Restart {
    /// To found a cluster.
    Found(ClusterId, Founding),
    /// To found the successor of this cluster, which has lost its quorum.
    Recover,
    /// To join the cluster that was recovered from this one.
    Follow(ClusterId),
    /// The cluster has disowned this member's id, or another process has it. Its catalogs and copies carry over.
    AsNewMember,
    /// The same, because the cluster has gone on without entries that this member has applied.
    AfterFork,
    /// To go on from another member's state, which has committed entries that this only voter has forgotten.
    Adopt(Box<raft::Snapshot>),
}

#[derive(Default)]
pub(super) struct Restarts {
    requested: Mutex<Option<Restart>>,
    notify: Notify,
}

impl Restarts {
    pub(super) fn request(&self, restart: Restart) {
        self.requested.lock().get_or_insert(restart);
        self.notify.notify_one();
    }
}

impl Cluster {
    pub(super) async fn supervise(self: Arc<Self>, inventory: Inventory) {
        // A directory restored from a backup must find that out before it votes.
        if self.file.identity().cluster.is_some()
            && let Some(restart) = self.verdict(&self.introduce().await)
        {
            self.restarts.request(restart);
        }
        loop {
            let result = self.run_once(&inventory).await;
            self.lease.give_up();
            self.stop().await;
            if let Err(error) = result {
                tracing::error!("the control plane has stopped, and will try again: {error}");
                sleep(RETRY_DISK_AFTER).await;
            }
        }
    }

    /// Returns when a restart is asked for.
    async fn run_once(self: &Arc<Self>, inventory: &Inventory) -> io::Result<()> {
        let restart = self.restarts.requested.lock().take();
        if let Some(restart) = restart {
            self.begin_anew(restart).await?;
        }
        let raft =
            Raft::start(self.links.clone(), self.file.database.clone(), self.state.clone(), self.host.random()).await?;
        *self.raft.write() = Some(raft.clone());
        tokio::select! {
            biased;
            error = raft.failed() => Err(error),
            result = self.run_with(&raft, inventory) => result,
        }
    }

    async fn run_with(self: &Arc<Self>, raft: &Raft, inventory: &Inventory) -> io::Result<()> {
        if let Some(founding) = self.file.identity().founding {
            self.finish_founding(raft, founding).await?;
        }
        let (scope, _stops_tasks) = self.host.scope();
        scope.spawn(self.clone().remember_contacts());
        scope.spawn(self.clone().discover(raft.clone()));
        scope.spawn(self.clone().keep_session(inventory.clone()));
        scope.spawn(self.clone().expire_sessions(raft.clone()));
        scope.spawn(self.clone().place_partitions(raft.clone()));
        scope.spawn(self.clone().balance_load(raft.clone()));
        scope.spawn(self.clone().give_up_on_absentees(raft.clone()));
        scope.spawn(self.clone().repair_membership(raft.clone()));

        let mut leader = None;
        while self.restarts.requested.lock().is_none() {
            let standing = raft.standing();
            self.links.claims.lock().committed = standing.applied;
            let lacks_nothing = standing.log_end >= self.rollback.required_entry();
            raft.allow_campaigns(lacks_nothing && self.probing.has_listened(self.host.now()));
            if std::mem::replace(&mut leader, standing.leader) != standing.leader {
                leader.inspect(|&leader| self.presume_leader(leader));
            }
            let _ = timeout(WATCH_EVERY, self.restarts.notify.notified()).await;
        }
        Ok(())
    }

    async fn begin_anew(self: &Arc<Self>, restart: Restart) -> io::Result<()> {
        let old = self.file.identity();
        let is_fork = matches!(restart, Restart::AfterFork);
        let (member, cluster, founding) = match restart {
            Restart::Found(cluster, founding) => (old.member, Some(cluster), Some(founding)),
            Restart::Adopt(image) => return raft::adopt(&self.file.database, *image).await,
            Restart::Follow(cluster) => (old.member, Some(cluster), None),
            Restart::Recover => {
                let nonce = self.host.random() as u32;
                let cluster = old.cluster.map(|old| ClusterId { generation: old.generation + 1, nonce, ..old });
                (old.member, cluster, Some(Founding::From(Box::new(raft::replay(&self.file.database).await?))))
            }
            Restart::AsNewMember => {
                let member = MemberId(self.host.random());
                tracing::warn!(old = %old.member, new = %member, "removed, cloned or restored from a backup: taking a new id");
                (member, old.cluster, None)
            }
            Restart::AfterFork => {
                let member = MemberId(self.host.random());
                tracing::error!(
                    old = %old.member, new = %member,
                    "the cluster has forgotten committed changes, as if a voter's directory was restored: taking a new id"
                );
                (member, old.cluster, None)
            }
        };
        let contacts = self.links.contacts();
        let change = self.file.begin_anew(|identity| {
            (identity.member, identity.cluster, identity.founding, identity.contacts) =
                (member, cluster, founding, contacts);
        });
        change.await?;
        self.links.claims.lock().committed = None;
        self.links.present(|card| (card.member, card.cluster) = (member, cluster));
        self.rollback.forget_commits();
        if is_fork {
            // The cluster's revisions are behind this member's, and would not be published.
            self.state.send_replace(Arc::default());
        }
        if member != old.member {
            self.host.spawn(self.clone().retire_former_id(old.member));
        }
        self.leader.send_replace(None);
        *self.grants.lock() = Default::default();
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
            while raft.propose(Command::Refound(old.clone())).await.is_err() {
                sleep(WATCH_EVERY).await;
            }
        }
        self.file.change(|identity| identity.founding = None).await?;
        tracing::info!(cluster = self.links.card().cluster.map(|id| id.to_string()), "founded a cluster");
        Ok(())
    }

    /// No session may open before a recovered cluster has the old one's state.
    pub(super) fn is_refounding(&self) -> bool {
        self.file.identity().founding.is_some()
    }

    /// Keeps the links' contacts in step with the state, and on disk for the next start.
    async fn remember_contacts(self: Arc<Self>) {
        let (mut states, mut previous) = (self.watch(), Arc::new(ClusterState::default()));
        loop {
            let state = states.borrow_and_update().clone();
            self.links.update_contacts(|contacts| {
                contacts.retain(|member, _| {
                    state.members.contains_key(member) || state.is_voter(*member) || !knew(&previous, *member)
                });
                for (&member, known) in &state.members {
                    // An address heard from the member itself is newer than one from an old log.
                    let newer = |contact: &Contact| contact.start.is_some_and(|start| known.start.outdates(start));
                    let address =
                        contacts.get(&member).filter(|contact| !newer(contact)).map(|contact| &contact.address);
                    let address = address.unwrap_or(&known.profile.address).clone();
                    let start =
                        contacts.get(&member).and_then(|c| c.start).filter(|start| start.count > known.start.count);
                    contacts.insert(member, Contact { address, start: start.or(Some(known.start)) });
                }
            });
            let contacts = self.links.contacts();
            if !state.members.is_empty() && contacts != self.file.identity().contacts {
                // A failing disk stops Raft too, and is reported there.
                let _ = self.file.change(|identity| identity.contacts = contacts).await;
            }
            if state.losses_accepted > previous.losses_accepted && self.session_in(&previous).is_some() {
                let partitions = state.losses_accepted - previous.losses_accepted;
                tracing::warn!(
                    partitions,
                    "every copy of these partitions was lost; they go on from older copies, or empty"
                );
            }
            let has_session = self.session_in(&state).is_some();
            if state.persistence != previous.persistence && !previous.policy().is_empty() && has_session {
                let (before, now) = (&previous.persistence, &state.persistence);
                tracing::warn!(?before, ?now, "persistence has changed; what no longer persists is removed from disk");
            }
            previous = state;
            if states.changed().await.is_err() {
                return;
            }
        }
    }
}

fn knew(state: &ClusterState, member: MemberId) -> bool {
    state.members.contains_key(&member) || state.is_voter(member)
}
