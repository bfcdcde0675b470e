use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

use filbert_protocol::{MemberId, PartitionId};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::cluster::{ClusterState, Revision};

/// Who keeps and who owns one catalog, for as long as the placement and this member's lease last.
/// Each new round begins with a merge.
pub(super) struct Round {
    pub(super) placement: Revision,
    pub(super) me: MemberId,
    pub(super) keepers: Vec<MemberId>,
    /// Where each partition is headed. A catalog has nothing to copy, so it need not wait for a move.
    owners: Vec<MemberId>,
    /// The members with a data directory, live or not.
    durable: Vec<MemberId>,
    backups: usize,
    /// Whether a keeper that is away could hold what no live one does.
    pub(super) some_are_absent: bool,
    /// By owner.
    pub(super) merges: BTreeMap<MemberId, Progress>,
}

/// How this keeper stands with one owner.
#[derive(Default)]
pub(super) struct Progress {
    pub(super) healed: AtomicBool,
    /// A write did not reach the owner, so they must compare again.
    pub(super) unshared: AtomicBool,
}

impl Round {
    /// `None` while the partitions have nowhere to be.
    pub(super) fn of(state: &ClusterState, me: MemberId) -> Option<Self> {
        let owners: Vec<_> = state.table.iter().map(|row| Some(row.target.first()?.member)).collect::<Option<_>>()?;
        Some(Self {
            placement: state.placement?,
            me,
            keepers: state.sessions().map(|(session, _)| session.id.member).collect(),
            durable: state
                .members
                .iter()
                .filter(|(_, known)| known.profile.durable)
                .map(|(&member, _)| member)
                .collect(),
            backups: state.backups(),
            some_are_absent: state.members.values().any(|member| member.session.is_none()),
            merges: owners.iter().map(|&owner| (owner, Progress::default())).collect(),
            owners,
        })
    }

    pub(super) fn owner_of(&self, id: &str) -> MemberId {
        self.owners[PartitionId::of_text(id).index()]
    }

    pub(super) fn partitions_of(&self, owner: MemberId) -> impl Iterator<Item = PartitionId> {
        PartitionId::all().filter(move |partition| self.owners[partition.index()] == owner)
    }

    /// Where this keeper comes among those who might answer for an id. All work out the same order.
    pub(super) fn rank(&self, id: &str) -> u32 {
        let score = |keeper: &MemberId| xxh3_64_with_seed(id.as_bytes(), keeper.0);
        self.keepers.iter().filter(|other| score(other) > score(&self.me)).count() as u32
    }

    /// Where no member has a data directory, a copy in memory is the best there is.
    pub(super) fn counts_as_a_copy(&self, keeper: MemberId) -> bool {
        self.durable.is_empty() || self.durable.contains(&keeper)
    }

    /// How many other keepers must save a write for it to be shared.
    pub(super) fn copies_needed(&self) -> usize {
        self.backups + usize::from(!self.counts_as_a_copy(self.me))
    }

    pub(super) fn is_healed(&self) -> bool {
        self.merges.values().all(|merge| merge.healed.load(SeqCst) && !merge.unshared.load(SeqCst))
    }
}
