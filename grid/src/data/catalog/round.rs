use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
};

use filbert_core::cluster::{Charter, ClusterState, Revision};
use filbert_protocol::{MemberId, PartitionId};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::message::Standing;

/// Who keeps and who owns one catalog, for as long as the placement and this member's lease last.
/// Each new round begins with a merge.
pub(super) struct Round {
    pub(super) placement: Revision,
    pub(super) charter: Charter,
    pub(super) me: MemberId,
    pub(super) keepers: Vec<MemberId>,
    /// Where each partition is headed. A catalog has nothing to copy, so it need not wait for a move.
    owners: Vec<MemberId>,
    /// The members with a data directory, live or not.
    durable: Vec<MemberId>,
    backups: usize,
    /// The keepers that are away, and could hold what no live one does.
    pub(super) absent: Vec<MemberId>,
    /// By owner.
    pub(super) merges: BTreeMap<MemberId, Progress>,
    pub(super) began: Instant,
    /// This keeper has heard of a record that it lacked.
    pub(super) has_lacked: AtomicBool,
    /// At some moment of the round, this keeper had all that the others had offered.
    pub(super) has_caught_up: AtomicBool,
    /// At some moment of the round, every keeper was whole and had all that the others had.
    pub(super) has_settled: AtomicBool,
}

/// How this keeper stands with one owner.
#[derive(Default)]
pub(super) struct Progress {
    /// What the owner last said.
    pub(super) standing: Mutex<Standing>,
    /// This keeper's last comparison ran to its end.
    pub(super) compared: AtomicBool,
    /// The store has changed in a way that the owner has not heard of, so they must compare again.
    pub(super) unshared: AtomicBool,
    /// Since when the owner has not taken this keeper's subscription.
    pub(super) unanswered_since: Mutex<Option<Instant>>,
    pub(super) stirred: Notify,
}

impl Progress {
    pub(super) fn compare_again(&self) {
        self.unshared.store(true, SeqCst);
        self.stirred.notify_one();
    }

    pub(super) fn is_informed(&self) -> bool {
        self.standing().is_informed
    }

    /// The owner's word counts only while this keeper has nothing left to compare.
    fn standing(&self) -> Standing {
        let is_current = !self.unshared.load(SeqCst) && self.compared.load(SeqCst);
        if is_current { *self.standing.lock() } else { Standing::default() }
    }
}

impl Round {
    /// `None` while the partitions have nowhere to be.
    pub(super) fn of(state: &ClusterState, charter: Charter, me: MemberId) -> Option<Self> {
        // A move for load changes no owner, so it begins no round.
        let owner = |row: &filbert_core::cluster::Assignment| Some(row.home.first().or(row.target.first())?.member);
        let owners: Vec<_> = state.table.iter().map(owner).collect::<Option<_>>()?;
        Some(Self {
            placement: state.placement?,
            charter,
            me,
            keepers: state.sessions().map(|(session, _)| session.id.member).collect(),
            durable: state
                .members
                .iter()
                .filter(|(_, known)| known.profile.durable)
                .map(|(&member, _)| member)
                .collect(),
            backups: state.backups(),
            absent: state.members.keys().copied().filter(|&member| state.session_of(member).is_none()).collect(),
            merges: owners.iter().map(|&owner| (owner, Progress::default())).collect(),
            owners,
            began: Instant::now(),
            has_lacked: AtomicBool::new(false),
            has_caught_up: AtomicBool::new(false),
            has_settled: AtomicBool::new(false),
        })
    }

    pub(super) fn owner_of(&self, id: &str) -> MemberId {
        self.owners[PartitionId::of_text(id).index()]
    }

    pub(super) fn by_owner<T>(&self, items: Vec<T>, id: impl Fn(&T) -> &str) -> BTreeMap<MemberId, Vec<T>> {
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        items.into_iter().for_each(|item| by_owner.entry(self.owner_of(id(&item))).or_default().push(item));
        by_owner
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

    pub(super) fn has_durable_keeper(&self) -> bool {
        self.keepers.iter().any(|keeper| self.durable.contains(keeper))
    }

    /// How many other keepers must save a write for it to be shared.
    pub(super) fn copies_needed(&self) -> usize {
        self.backups + usize::from(!self.counts_as_a_copy(self.me))
    }

    /// What holds at every owner.
    pub(super) fn standing(&self) -> Standing {
        let least = |one: Standing, other: Standing| Standing {
            is_informed: one.is_informed && other.is_informed,
            is_healed: one.is_healed && other.is_healed,
            whole_keepers: one.whole_keepers.min(other.whole_keepers),
        };
        self.merges.values().map(Progress::standing).reduce(least).unwrap_or_default()
    }

    pub(super) fn is_healed(&self) -> bool {
        self.standing().is_healed
    }
}
