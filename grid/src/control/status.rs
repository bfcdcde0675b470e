//! Describes the cluster's health to an operator.
//!
//! A member's status is not stored. It is worked out from the member's session and the partition table, so it
//! cannot disagree with them or outlive the session.

use std::{collections::BTreeSet, time::Duration};

use filbert_core::cluster::{Assignment, ClusterState, DiskState, Members, Seat, SessionId, voters};
use filbert_protocol::{MemberId, MemberStatus, PartitionId, PartitionStatus, Status};

use super::{context::Context, discovery::Discovery, gone::Gone, rollback::Rollback, session::OwnSession, settings};

/// About as long as a candidate waits for a vote.
const SLOW_DISK: Duration = Duration::from_millis(500);

pub(super) struct StatusReporter<'a> {
    pub(super) context: &'a Context,
    pub(super) rollback: &'a Rollback,
    pub(super) discovery: &'a Discovery,
    pub(super) session: &'a OwnSession,
    pub(super) gone: &'a Gone,
}

impl StatusReporter<'_> {
    pub(super) fn status(&self) -> Status {
        let state = self.context.state();
        let info = self.context.links.own_info();
        let count =
            |condition: &dyn Fn(&Assignment) -> bool| state.table.iter().filter(|row| condition(row)).count() as u32;
        let mut status = Status::default();
        status.cluster_name = info.cluster_name;
        status.cluster_id = info.cluster.map(|cluster| cluster.to_string());
        status.member = info.member;
        status.connected = self.context.is_connected(&state);

        let known: Members = state.members.keys().chain(state.voters.iter().flatten()).copied().collect();
        let described = known.into_iter().map(|member| self.describe_member(&state, member));
        (status.members, status.absent) = described.partition(|member| state.session_of(member.id).is_some());
        status.gone = self.gone.list(self.context.host.now());
        status.gone.retain(|gone| status.absent.iter().all(|absent| absent.id != gone.id));
        status.failures_tolerated = if status.connected { failures_tolerated(&state) } else { 0 };

        status.partitions.lost = count(&Assignment::is_lost);
        status.partitions.moving = count(&|row| row.primary.is_some() && !row.is_settled());
        status.partitions.under_replicated =
            count(&|row| (1..row.target.len() + row.vacancies.len()).contains(&row.in_sync().count()));
        status.partitions.losses_accepted = state.losses_accepted;
        status.partitions.restored = state.restorations;
        status.protocol = state.protocols().map_or(0, |shared| shared.newest);
        status.features = state.features().into_iter().collect();
        status.safe = status.connected
            && state.placement.is_some()
            && state.table.iter().all(|row| row.is_settled() && row.vacancies.is_empty())
            && voters::are_settled(&state);
        status.warnings = self.warnings(&state, &status);
        status
    }

    fn describe_member(&self, state: &ClusterState, member: MemberId) -> MemberStatus {
        let mut it = MemberStatus::default();
        it.id = member;
        it.voter = state.is_voter(member);
        it.address = self.context.links.contacts().remove(&member).map(|contact| contact.address).unwrap_or_default();
        let Some(known) = state.members.get(&member) else { return it };
        it.address.clone_from(&known.profile.address);
        it.name = known.profile.name().map(String::from);
        it.zone.clone_from(&known.profile.config.zone);
        it.durable = known.profile.durable;
        it.lite = known.profile.config.lite;
        it.release.clone_from(&known.profile.capabilities.release);
        it.features = known.profile.capabilities.features.iter().cloned().collect();
        it.awaited = known.awaited.is_some();
        let Some(session) = &known.session else { return it };
        let seats = |seats: fn(&Assignment) -> &[Seat]| {
            state.table.iter().flat_map(seats).filter(|seat| seat.session == session.id).count() as u32
        };
        it.leader = self.context.is_connected(state) && *self.context.leader.borrow() == Some(member);
        it.leaving = session.leaving;
        it.primaries = seats(|row| row.primary.as_slice());
        it.backups = seats(|row| &row.backups);
        it.pending = seats(|row| &row.joining);
        let is_offered = |row: &&Assignment| row.copies_on_offer().any(|(offerer, _)| offerer == session.id);
        it.offered = state.table.iter().filter(is_offered).count() as u32;
        it
    }

    fn warnings(&self, state: &ClusterState, status: &Status) -> Vec<String> {
        let mut warnings = Vec::new();
        if !status.connected {
            warnings.push("this member has no lease: only its catalogs work, and its view may be out of date".into());
        }
        warnings.extend(self.session.incompatibility());
        warnings.extend(self.rollback.warnings());
        if !status.connected && !state.voters.is_empty() {
            warnings.push(self.discovery.awaited_voters());
        }
        if let Some(address) = self.discovery.second_cluster() {
            warnings.push(format!("a second cluster of this name is running at {address}; the two will not merge"));
        }
        if let live @ (1 | 2) = status.members.len() {
            warnings.push(format!("automatic failover needs three members, and this cluster has {live}"));
        }
        let address = |session: SessionId| state.members.get(&session.member).map_or("", |it| &it.profile.address);
        for &(one, other) in &state.broken_links {
            let [one, other] = [one, other].map(address);
            warnings.push(format!("{one} and {other} cannot reach each other; partitions are placed round that link"));
        }
        if let Some(delay) = self.context.raft().map(|raft| raft.disk_delay()).filter(|&delay| delay > SLOW_DISK) {
            warnings.push(format!("this member's disk takes {delay:.1?} to sync, which slows elections and failovers"));
        }
        warnings.extend(loss_warnings(state));
        warnings.extend(persistence_warnings(state));
        warnings.extend(settings::exemption_warning(self.context, state));
        for member in status.absent.iter().filter(|member| member.awaited) {
            let address = &member.address;
            warnings.push(format!("the copies of {address} are not made anew until its `rebalance.delay` is over"));
        }
        if status.connected && state.sessions().all(|(_, profile)| profile.config.lite) {
            warnings.push("every member is lite, so none can hold data".into());
        }
        warnings
    }
}

/// While the voters are being changed, both the old and the new need their majority.
fn failures_tolerated(state: &ClusterState) -> u32 {
    let spare_voters = state.voters.iter().map(|voters| {
        let live = voters.iter().filter(|&&voter| state.session_of(voter).is_some()).count();
        live.saturating_sub(voters.len() / 2 + 1)
    });
    let spare_copies = state.table.iter().map(|row| row.in_sync().count().saturating_sub(1));
    spare_voters.chain(spare_copies).min().unwrap_or(0) as u32
}

pub(super) fn describe_table(state: &ClusterState) -> Vec<PartitionStatus> {
    let members = |seats: &[Seat]| seats.iter().map(|seat| seat.session.member).collect();
    let describe = |(partition, row): (PartitionId, &Assignment)| {
        let mut it = PartitionStatus::default();
        it.partition = partition.into();
        it.primary = row.primary.map(|seat| seat.session.member);
        it.backups = members(&row.backups);
        it.pending = members(&row.joining);
        it.moving = row.primary.is_some() && !row.is_settled();
        it.lost = row.is_lost();
        it
    };
    PartitionId::all().zip(&state.table).map(describe).collect()
}

fn loss_warnings(state: &ClusterState) -> impl Iterator<Item = String> {
    let lost = state.table.iter().filter(|row| row.is_lost());
    let (waiting, unsound): (Vec<_>, Vec<_>) = lost.partition(|row| state.absent_holders(row).next().is_some());
    let holders = BTreeSet::from_iter(
        waiting.iter().flat_map(|row| state.absent_holders(row)).map(|holder| (holder.address.as_str(), holder.member)),
    );
    let addresses = Vec::from_iter(holders.iter().map(|&(address, _)| address)).join(", ");
    let ids = Vec::from_iter(holders.iter().map(|(_, id)| id.to_string())).join(", ");
    let otherwise =
        format!("if its disk is gone, `filbert member remove` {ids}, or else `filbert cluster accept-loss`");
    let warnings = [
        (waiting.len(), format!("are lost until {addresses} returns; {otherwise}")),
        (unsound.len(), "have no sound copy on disk; `filbert cluster accept-loss` goes on with what is left".into()),
    ];
    warnings.into_iter().filter(|(count, _)| *count > 0).map(|(count, what)| format!("{count} partitions {what}"))
}

fn persistence_warnings(state: &ClusterState) -> Vec<String> {
    let mut warnings = Vec::new();
    if state.policy().needs_disks {
        let in_memory = state.sessions().filter(|(_, profile)| !profile.durable && !profile.config.lite);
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
