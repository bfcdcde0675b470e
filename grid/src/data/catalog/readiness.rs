//! What the catalogs mean for a member that starts or stops, and for the cluster's being safe.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use filbert_protocol::Name;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::{CHECK_EVERY, Catalogs, keeper::Keeper, ledger::Fill};

/// How long a member that leaves waits for a merge that has stalled: if it may have what no other has, and if not.
const MERGE_PATIENCE: Duration = Duration::from_secs(30);
const BRIEF_MERGE_PATIENCE: Duration = Duration::from_secs(2);
/// And how long for its lease.
const RECONNECT_PATIENCE: Duration = Duration::from_secs(3);
const WARN_EVERY: Duration = Duration::from_secs(30);

impl Catalogs {
    /// Waits until this member has had the whole of each of the cluster's catalogs.
    pub(crate) async fn until_whole(&self) {
        let mut warned = self.host.now();
        while let Some(filling) = self.chartered().into_iter().find(|keeper| !keeper.is_whole()) {
            if self.host.now() - warned > WARN_EVERY {
                warned = self.host.now();
                tracing::warn!("not ready: {}", filling.why_not_whole());
            }
            sleep(CHECK_EVERY / 5).await;
        }
    }

    /// Why the cluster is not safe as far as its catalogs go. It is once every live keeper of each is whole, and
    /// has merged with the others since the members last changed.
    pub(crate) fn objections(&self) -> Vec<String> {
        let placement = self.placement(&self.cluster.state());
        let has_settled = |keeper: &Keeper| {
            keeper.round().is_some_and(|round| Some(round.placement) == placement && round.has_settled.load(SeqCst))
        };
        let objection = |keeper: Arc<Keeper>| match keeper.is_whole() {
            _ if has_settled(&keeper) => None,
            false => Some(keeper.why_not_whole()),
            true => {
                placement.map(|_| format!("catalog `{0}` is merging; see `filbert catalog keepers {0}`", keeper.name))
            }
        };
        self.chartered().into_iter().filter_map(objection).collect()
    }

    /// Waits for as long as the other keepers are taking what this one has. Returns the catalogs of which it
    /// may still have the only copy of something.
    pub(crate) async fn hand_over(&self, is_durable: bool) -> Vec<Name> {
        let mut progress = (0, self.host.now());
        loop {
            let state = self.cluster.state();
            let (placement, now) = (self.placement(&state), self.host.now());
            let others = Vec::from_iter(state.members.iter().filter(|(id, _)| **id != self.cluster.me()));
            let has_heir = others.iter().any(|(_, other)| {
                other.session.as_ref().is_some_and(|session| !session.leaving || other.profile.durable)
            });
            let anyone_stays = others.iter().any(|(_, other)| other.session.as_ref().is_some_and(|it| !it.leaving));
            let keepers = self.all();
            let mut unlevel = keepers.clone();
            if has_heir {
                let mut are_level = join_all(keepers.iter().map(|keeper| keeper.is_level(placement))).await.into_iter();
                unlevel.retain(|_| are_level.next() != Some(true));
            }
            let mut needed = Vec::new();
            for keeper in &unlevel {
                let is_expendable = if others.is_empty() { is_durable } else { !keeper.may_have_only_copy(is_durable) };
                if !is_expendable && !keeper.is_blank().await {
                    needed.push(keeper.name.clone());
                }
            }

            let work = keepers.iter().map(|keeper| keeper.tally.work()).sum();
            if work > progress.0 {
                progress = (work, now);
            }
            let patience = match (needed.is_empty(), placement.is_some()) {
                (true, true) if anyone_stays => BRIEF_MERGE_PATIENCE,
                (false, true) if has_heir => MERGE_PATIENCE,
                (false, false) if has_heir => RECONNECT_PATIENCE,
                _ => Duration::ZERO,
            };
            if unlevel.is_empty() || now - progress.1 >= patience {
                return needed;
            }
            sleep(CHECK_EVERY).await;
        }
    }

    /// From then on, a catalog that this member has no store for is one that it has never heard of.
    pub(super) async fn note_first_join(self: Arc<Self>) {
        if self.common.has_joined.load(SeqCst) {
            return;
        }
        let is_enrolled = |keeper: &Arc<Keeper>| keeper.ledger.fill().is_some_and(|fill| fill != Fill::New);
        while !(self.cluster.is_connected(&self.cluster.state()) && self.chartered().iter().all(is_enrolled)) {
            sleep(CHECK_EVERY / 5).await;
        }
        self.common.has_joined.store(true, SeqCst);
        let note = self.stores.lock().note_join();
        // It is tried again at the next start, and until then the member is only more careful.
        let _ = note.await;
    }

    /// The keepers of the catalogs that the cluster has.
    fn chartered(&self) -> Vec<Arc<Keeper>> {
        self.cluster.state().catalogs.keys().map(|name| self.enrol(name)).collect()
    }

    /// And of those that only this member has so far.
    pub(super) fn all(&self) -> Vec<Arc<Keeper>> {
        self.chartered();
        self.keepers.read().values().cloned().collect()
    }
}
