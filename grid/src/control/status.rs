//! The cluster's health, for people.
//!
//! A member's status document is not stored: it is read off its session and the table. So it cannot
//! disagree with them, and it vanishes whole when the session ends.

use std::collections::BTreeSet;

use filbert_core::{
    cluster::{Assignment, ClusterState, DiskState, Members, Seat, voters},
    features::{Feature, Versions},
};
use filbert_protocol::{MemberId, MemberStatus, PartitionId, PartitionStatus, Status};

use super::Cluster;

impl Cluster {
    pub(crate) fn status(&self) -> Status {
        let (state, card) = (self.state(), self.links.card());
        let count =
            |condition: &dyn Fn(&Assignment) -> bool| state.table.iter().filter(|row| condition(row)).count() as u32;
        let mut status = Status::default();
        status.cluster_name = card.cluster_name;
        status.cluster_id = card.cluster.map(|cluster| cluster.to_string());
        status.member = card.member;
        status.connected = self.is_connected(&state);

        let known: Members = state.members.keys().chain(state.voters.iter().flatten()).copied().collect();
        let documents = known.into_iter().map(|member| self.document(&state, member));
        (status.members, status.absent) = documents.partition(|member| state.session_of(member.id).is_some());

        status.partitions.lost = count(&Assignment::is_lost);
        status.partitions.moving = count(&|row| row.primary.is_some() && !row.is_settled());
        status.partitions.under_replicated =
            count(&|row| (1..row.target.len() + row.vacancies.len()).contains(&row.in_sync().count()));
        status.partitions.losses_accepted = state.losses_accepted;
        status.partitions.restored = state.restorations;
        status.protocol = state.protocols().map_or(0, |shared| shared.newest.min(Versions::OURS.newest));
        status.features = Feature::ALL.into_iter().filter(|&it| state.has(it)).map(|it| it.name().into()).collect();
        status.safe = status.connected
            && state.placement.is_some()
            && state.table.iter().all(|row| row.is_settled() && row.vacancies.is_empty())
            && voters::are_settled(&state);
        status.warnings = self.warnings(&state, &status);
        status
    }

    fn document(&self, state: &ClusterState, member: MemberId) -> MemberStatus {
        let mut document = MemberStatus::default();
        document.id = member;
        document.voter = state.is_voter(member);
        document.address = self.links.contacts().remove(&member).map(|contact| contact.address).unwrap_or_default();
        let Some(known) = state.members.get(&member) else { return document };
        document.address.clone_from(&known.profile.address);
        document.zone.clone_from(&known.profile.terms.zone);
        (document.durable, document.lite) = (known.profile.durable, known.profile.terms.lite);
        document.release.clone_from(&known.profile.abilities.release);
        document.features = known.profile.abilities.features.iter().cloned().collect();
        document.awaited = known.awaited.is_some();
        let Some(session) = &known.session else { return document };
        let seats = |seats: fn(&Assignment) -> &[Seat]| {
            state.table.iter().flat_map(seats).filter(|seat| seat.session == session.id).count() as u32
        };
        document.leader = self.is_connected(state) && *self.leader.borrow() == Some(member);
        document.leaving = session.leaving;
        document.primaries = seats(|row| row.primary.as_slice());
        document.backups = seats(|row| &row.backups);
        document.pending = seats(|row| &row.joining);
        let is_offered = |row: &&Assignment| row.copies_on_offer().any(|(offerer, _)| offerer == session.id);
        document.offered = state.table.iter().filter(is_offered).count() as u32;
        document
    }

    /// Why this member's release or credentials keep it out of the cluster, if they do.
    pub(super) fn misfit(&self) -> Option<String> {
        let refusal = self.objection.lock().as_ref().map(|why| format!("the cluster refuses this member: {why}"));
        refusal.or_else(|| self.links.stranger())
    }

    /// What a member without a quorum is waiting for.
    pub(super) fn awaited_voters(&self) -> String {
        let (state, mut contacts) = (self.state(), self.links.contacts());
        let address = |voter| contacts.remove(voter).map_or_else(|| voter.to_string(), |contact| contact.address);
        let voters = Vec::from_iter(state.voters.last().into_iter().flatten().map(address)).join(", ");
        format!(
            "it waits for a majority of the voters, last known as [{voters}]; start them, or if they are gone for good run `filbert cluster recover`"
        )
    }

    fn warnings(&self, state: &ClusterState, status: &Status) -> Vec<String> {
        let mut warnings = Vec::new();
        if !status.connected {
            warnings.push("this member has no lease: only its catalogs work, and its view may be out of date".into());
        }
        warnings.extend(self.misfit());
        warnings.extend(self.rollback_warnings());
        if !status.connected && !state.voters.is_empty() {
            warnings.push(self.awaited_voters());
        }
        if let Some(address) = self.search.rival(self.host.now()) {
            warnings.push(format!("a second cluster of this name is running at {address}; the two will not merge"));
        }
        if let live @ (1 | 2) = status.members.len() {
            warnings.push(format!("automatic failover needs three members, and this cluster has {live}"));
        }
        warnings.extend(losses(state));
        warnings.extend(persistence_warnings(state));
        warnings.extend(self.exemption_warning(state));
        for member in status.absent.iter().filter(|member| member.awaited) {
            let address = &member.address;
            warnings.push(format!("the copies of {address} are not made anew until its `rebalance.delay` is over"));
        }
        if status.connected && state.sessions().all(|(_, profile)| profile.terms.lite) {
            warnings.push("every member is lite, so none can hold data".into());
        }
        warnings
    }
}

pub(super) fn describe_table(state: &ClusterState) -> Vec<PartitionStatus> {
    let members = |seats: &[Seat]| seats.iter().map(|seat| seat.session.member).collect();
    let describe = |(partition, row): (PartitionId, &Assignment)| {
        let mut it = PartitionStatus::default();
        (it.partition, it.primary) = (partition.into(), row.primary.map(|seat| seat.session.member));
        (it.backups, it.pending) = (members(&row.backups), members(&row.joining));
        (it.moving, it.lost) = (row.primary.is_some() && !row.is_settled(), row.is_lost());
        it
    };
    PartitionId::all().zip(&state.table).map(describe).collect()
}

fn losses(state: &ClusterState) -> impl Iterator<Item = String> {
    let lost = state.table.iter().filter(|row| row.is_lost());
    let (waiting, hopeless): (Vec<_>, Vec<_>) = lost.partition(|row| state.absent_holders(row).next().is_some());
    let holders = BTreeSet::from_iter(
        waiting.iter().flat_map(|row| state.absent_holders(row)).map(|holder| (holder.address.as_str(), holder.member)),
    );
    let addresses = Vec::from_iter(holders.iter().map(|&(address, _)| address)).join(", ");
    let ids = Vec::from_iter(holders.iter().map(|(_, id)| id.to_string())).join(", ");
    let otherwise =
        format!("if its disk is gone, `filbert member remove` {ids}, or else `filbert cluster accept-loss`");
    let warnings = [
        (waiting.len(), format!("are lost until {addresses} returns; {otherwise}")),
        (hopeless.len(), "have no sound copy on disk; `filbert cluster accept-loss` goes on with what is left".into()),
    ];
    warnings.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} partitions {what}"))
}

fn persistence_warnings(state: &ClusterState) -> Vec<String> {
    let rules = &state.persistence;
    let (asked, mut warnings) = (rules.iter().filter(|rules| !rules.are_empty()).count(), Vec::new());
    if asked > 0 && !state.has(Feature::Persistence) {
        warnings.push("nothing persists, because some member lacks the feature `persistence`".into());
    } else if state.policy().needs_disks {
        let in_memory = state.sessions().filter(|(_, profile)| !profile.durable && !profile.terms.lite);
        warnings
            .extend(in_memory.map(|(_, it)| format!("{} holds no partitions: it has no data directory", it.address)));
    }
    for (session, profile) in state.sessions().filter(|(session, _)| session.disk != DiskState::Sound) {
        let how = if session.disk == DiskState::Full { "full" } else { "failing" };
        warnings.push(format!("the disk of member {} at {} is {how}", session.id.member, profile.address));
    }
    warnings.extend(state.overruled_settings().into_keys());
    warnings
}
