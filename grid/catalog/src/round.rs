//! A round is a catalog's time under one view of its keepers. It begins with a merge with each owner, and records
//! how far those merges have got.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64},
    },
};

use filbert_protocol::{MemberId, PartitionId};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use crate::{
    message::{MergeStatus, ViewId},
    metadata::Metadata,
    peers::{Peers, Reach, View},
    signal::Signal,
    topology::fingerprint,
};

pub(crate) struct Round {
    pub(crate) id: ViewId,
    pub(crate) peers: Arc<dyn Peers>,
    pub(crate) metadata: Metadata,
    /// This keeper's merge with each owner.
    pub(crate) merges: BTreeMap<MemberId, SharedProgress>,
    pub(crate) began: Instant,
    /// How many ids a bootstrap has yet to bring.
    pub(crate) left_to_copy: AtomicU64,
    /// This keeper has heard of a record that it lacked.
    pub(crate) has_lacked: AtomicBool,
    /// At some moment of the round, this keeper had all that the others of its group had offered.
    pub(crate) has_caught_up: AtomicBool,
    /// At some moment of the round, every keeper of the group was whole and had all that the others had.
    pub(crate) has_settled: AtomicBool,
}

/// How far this keeper's merge with one owner has got.
#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    /// What the owner last said.
    pub(crate) reported: MergeStatus,
    /// This keeper's last comparison ran to its end.
    pub(crate) has_compared: bool,
    /// The store has changed in a way that the owner has not heard of.
    pub(crate) must_compare_again: bool,
    /// Since when this keeper has been trying to subscribe to the owner.
    pub(crate) unanswered_since: Option<Instant>,
}

/// A [`Progress`] whose every change wakes those who wait for one.
pub(crate) struct SharedProgress {
    progress: Mutex<Progress>,
    changed: Arc<Signal>,
    /// Wakes the merge's own task, when it has to compare again or to say that the keeper is whole.
    pub(crate) has_work: Notify,
}

impl Round {
    pub(crate) fn new(peers: Arc<dyn Peers>, metadata: Metadata, changed: &Arc<Signal>) -> Self {
        let progress =
            || SharedProgress { progress: Mutex::default(), changed: changed.clone(), has_work: Notify::new() };
        Self {
            id: ViewId { group: peers.view().group, metadata: fingerprint(&metadata) },
            merges: PartitionId::all().map(|partition| (peers.owner(partition), progress())).collect(),
            peers,
            metadata,
            began: Instant::now(),
            left_to_copy: AtomicU64::new(0),
            has_lacked: AtomicBool::new(false),
            has_caught_up: AtomicBool::new(false),
            has_settled: AtomicBool::new(false),
        }
    }

    pub(crate) fn view(&self) -> &View {
        self.peers.view()
    }

    pub(crate) fn reach(&self) -> Arc<Reach> {
        self.peers.reach().borrow().clone()
    }

    pub(crate) fn owner_of(&self, id: &str) -> MemberId {
        self.peers.owner(PartitionId::of_text(id))
    }

    pub(crate) fn by_owner<T>(&self, items: Vec<T>, id: impl Fn(&T) -> &str) -> BTreeMap<MemberId, Vec<T>> {
        let mut by_owner = BTreeMap::<_, Vec<_>>::new();
        items.into_iter().for_each(|item| by_owner.entry(self.owner_of(id(&item))).or_default().push(item));
        by_owner
    }

    pub(crate) fn partitions_of(&self, owner: MemberId) -> impl Iterator<Item = PartitionId> {
        PartitionId::all().filter(move |&partition| self.peers.owner(partition) == owner)
    }

    /// This member's merge, as a keeper, with itself as an owner. `None` if it owns no partition.
    pub(crate) fn own_merge(&self) -> Option<&SharedProgress> {
        self.merges.get(&self.view().me)
    }

    /// What holds at every owner.
    pub(crate) fn status(&self) -> MergeStatus {
        let least = |one: MergeStatus, other: MergeStatus| MergeStatus {
            is_informed: one.is_informed && other.is_informed,
            is_healed: one.is_healed && other.is_healed,
            whole_keepers: one.whole_keepers.min(other.whole_keepers),
        };
        self.merges.values().map(|merge| merge.get().status()).reduce(least).unwrap_or_default()
    }

    pub(crate) fn is_healed(&self) -> bool {
        self.status().is_healed
    }
}

impl Progress {
    /// What the owner said counts only while this keeper has nothing left to compare.
    pub(crate) fn status(self) -> MergeStatus {
        if self.has_compared && !self.must_compare_again { self.reported } else { MergeStatus::default() }
    }
}

impl SharedProgress {
    pub(crate) fn get(&self) -> Progress {
        *self.progress.lock()
    }

    pub(crate) fn update(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut self.progress.lock());
        self.changed.notify();
    }

    pub(crate) fn compare_again(&self) {
        self.update(|progress| progress.must_compare_again = true);
        self.has_work.notify_one();
    }
}
