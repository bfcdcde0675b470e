//! Whether this keeper's copy can stand for the catalog.
//!
//! A new store starts empty, and a miss in it says nothing. It becomes *whole* when it has all that a whole keeper
//! offered in one round, with every live member within reach. If no keeper is whole, they all become so once they have merged with nobody absent, since
//! there is then nothing more to be had. The store remembers which it is, so a restart changes nothing.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use filbert_protocol::{Error, MemberId, PartitionId, Result};
use tokio::time::{Instant, timeout, timeout_at};

use super::{Keeper, MAX_WAIT, pair};
use crate::{
    ledger::Fill,
    message::MergeStatus,
    round::{Progress, Round},
};

/// A round begins this soon after the member is connected, unless no member can own a partition.
const ROUND_BEGINS_WITHIN: Duration = Duration::from_millis(500);
/// An owner sends nothing until the other keepers have compared with it, and one of them may be unable to reach it.
const OTHERS_COMPARE_WITHIN: Duration = Duration::from_secs(5);

impl Keeper {
    pub fn is_whole(&self) -> bool {
        // In this order, because verifying marks a store that has lost entries before it clears the flag.
        !self.may_hide_ids.load(SeqCst) && self.ledger.fill() == Some(Fill::Whole)
    }

    /// Whether the store has noted that the cluster has this catalog.
    pub fn has_met_the_cluster(&self) -> bool {
        self.ledger.fill().is_some_and(|fill| fill != Fill::New)
    }

    /// Whether the store may begin a catalog that the cluster has not registered.
    pub fn may_go_ahead(&self) -> bool {
        self.has_met_the_cluster() || self.context.has_joined() && !self.ledger.is_user_store
    }

    /// Whether at some moment of this round every keeper of the group was whole and had all that the others had, and
    /// this one has merged with its partners too.
    pub fn has_settled(&self) -> bool {
        let has_merged =
            |round: &Round| self.pair_progress(round).iter().all(|(_, it)| it.has_received && it.has_delivered);
        self.round().is_some_and(|round| round.has_settled.load(SeqCst) && has_merged(&round))
    }

    /// Whether this keeper has had all that it missed, from all that are known to be running.
    pub(super) fn has_caught_up(&self, round: &Round) -> bool {
        round.has_caught_up.load(SeqCst)
            && round.reach().roster.is_none_or(|roster| roster.is_within_reach)
            && self.pair_progress(round).iter().all(|(_, progress)| progress.has_received)
    }

    /// Whether this keeper's copy can stand for its cluster's, as it must before it meets a remote. Otherwise it would
    /// be sent what its own cluster has. It waits a little, since even a new catalog's first merge takes a moment.
    pub async fn may_meet_remotes(&self) -> bool {
        self.until_current(false, MAX_WAIT).await.is_ok()
    }

    /// Whether an id that the store lacks may be called absent.
    pub(super) async fn is_readable(&self) -> Result<bool> {
        self.ledger.index(None, |_| ()).await?;
        if self.may_hide_ids.load(SeqCst) {
            return Ok(false);
        }
        Ok(match self.ledger.fill() {
            Some(Fill::Whole) => true,
            // The cluster did not have the catalog when this member last heard, so the store has all of it. That
            // does not follow for a user store, which may be new to an old catalog.
            Some(Fill::New) => {
                self.context.has_joined() && !self.is_registered.load(SeqCst) && !self.ledger.is_user_store
            }
            Some(Fill::Filling) | None => false,
        })
    }

    /// Waits until the store can be listed or counted.
    pub async fn until_readable(&self, max_wait: Duration) -> Result<()> {
        let deadline = Instant::now() + max_wait;
        loop {
            let changed = self.context.changed.listen();
            if self.is_readable().await? {
                return Ok(());
            }
            if Instant::now() >= deadline {
                return Err(Error::unavailable(self.why_not_whole()));
            }
            let _ = timeout_at(deadline, changed).await;
        }
    }

    /// Waits until the store is readable and, if the member `is_connected`, has what it missed while it was away.
    /// An owner that does not answer holds that up only briefly, since an outage is when a backup is needed most.
    pub async fn until_current(&self, is_connected: bool, max_wait: Duration) -> Result<()> {
        let deadline = Instant::now() + max_wait;
        self.until_readable(max_wait).await?;
        if is_connected && self.is_registered.load(SeqCst) {
            let _ = timeout(ROUND_BEGINS_WITHIN, self.context.changed.until(|| self.round().is_some())).await;
        }
        loop {
            let changed = self.context.changed.listen();
            let now = Instant::now();
            let Some(round) = self.round().filter(|round| self.is_catching_up(round, now)) else { return Ok(()) };
            if now >= deadline {
                let why = format!("this member is still catching up with catalog `{}`", self.name);
                return Err(Error::unavailable(why));
            }
            let next_limit = time_limits(&round).filter(|&limit| limit > now).fold(deadline, Instant::min);
            let _ = timeout_at(next_limit, changed).await;
        }
    }

    /// Whether records that this keeper missed may still be on their way. Those behind a broken link are not.
    fn is_catching_up(&self, round: &Round, now: Instant) -> bool {
        let is_sending = |owner: MemberId, progress: Progress| {
            if progress.unanswered_since.is_some_and(|since| now >= since + MAX_WAIT) {
                false
            } else if !progress.has_compared {
                true
            } else if progress.status().is_informed {
                self.wants.lock().are_awaited_from(|partition| round.peers.owner(partition) == owner)
            } else {
                now < round.began + OTHERS_COMPARE_WITHIN
            }
        };
        let is_healing = || {
            round.has_lacked.load(SeqCst) && round.merges.iter().any(|(&owner, merge)| is_sending(owner, merge.get()))
        };
        let is_receiving = || {
            let is_flowing = |(partner, progress): (MemberId, pair::Progress)| {
                !progress.has_received && progress.incoming > 0 && round.peers.is_responsive(partner)
            };
            self.pair_progress(round).into_iter().any(is_flowing)
        };
        let is_in_group_merge = !round.has_caught_up.load(SeqCst) && is_healing();
        !self.has_caught_up(round) && (now < round.began + MAX_WAIT || is_in_group_merge || is_receiving())
    }

    /// If the keeper has no round yet, waits a little for its first merge. The first writes to a new catalog then go
    /// to every keeper directly, and need no healing.
    pub async fn wait_for_first_merge(&self) {
        if self.round().is_none() {
            let _ = timeout(MAX_WAIT, self.context.changed.until(|| self.has_settled())).await;
        }
    }

    pub fn why_not_whole(&self) -> String {
        let cause = match self.round().as_deref() {
            _ if self.may_hide_ids.load(SeqCst) => "its file is damaged, and it is verifying what is left".into(),
            None => "it has not reached the other members".into(),
            Some(round) if round.reach().roster.is_none() && !round.metadata.is_provisional => {
                "without a quorum it cannot know that those which it reaches have all of it".into()
            }
            Some(round) if let Some(absent) = round.reach().absent.first().filter(|_| round.is_healed()) => format!(
                "no member that is here has ever had all of it; start member {absent} or, if that is gone for good, `filbert member remove` it"
            ),
            Some(_) => "it is still filling; try again, or ask another member".into(),
        };
        format!("this member does not have the whole of catalog `{}` yet: {cause}", self.name)
    }

    /// Whether stopping this keeper could lose records, or take them away from the others.
    pub async fn may_have_only_copy(&self, is_durable: bool) -> bool {
        let is_only_whole = |round: Arc<Round>| {
            let MergeStatus { is_informed, whole_keepers, .. } = round.status();
            let is_delivering = self.pair_progress(&round).iter().any(|(_, progress)| !progress.has_delivered);
            match round.view().keepers.len() {
                1 => is_delivering && !round.reach().topology.is_edge(round.view().me),
                _ => is_informed && whole_keepers == 1,
            }
        };
        !(is_durable || self.is_on_a_disk.load(SeqCst))
            || self.ledger.unshared().await.is_ok_and(|writes| writes > 0)
            || self.is_whole() && self.round().is_some_and(is_only_whole)
    }

    /// Draws the conclusions from what the owners have said of the merge: that this keeper has caught up, that all
    /// have settled, or that the store is now whole.
    pub(crate) async fn note_progress(self: &Arc<Self>, round: &Round) {
        let is_filling = self.ledger.fill() != Some(Fill::Whole);
        if round.has_settled.load(SeqCst) && !is_filling {
            return;
        }
        // Read before the status: an audit that finds entries lost withdraws the status before it finishes.
        let may_become_whole = is_filling && self.completing.is_idle();
        let status = {
            // Under this lock, since a merge that starts again withdraws its status and then its wants.
            let wants = self.wants.lock();
            Some(round.status()).filter(|status| status.is_informed && !wants.are_awaited())
        };
        let Some(status) = status else { return };
        let reach = round.reach();
        round.has_caught_up.store(true, SeqCst);
        let has_settled = status.is_healed && status.whole_keepers == round.view().keepers.len();
        if has_settled && !round.has_settled.swap(true, SeqCst) {
            self.is_on_a_disk.store(reach.has_durable_keeper(), SeqCst);
        }
        self.context.changed.notify();
        // A whole keeper that is cut off may be far behind, so its word is taken only if all the live ones are here.
        let has_whole = status.whole_keepers > 0 && (reach.has_all_live() || round.metadata.is_provisional);
        let has_all = has_whole || status.is_healed && reach.has_everyone();
        // Where there are other groups, a wave decides.
        if has_all && may_become_whole && reach.topology.pairs.is_empty() {
            self.become_whole().await;
        }
    }

    /// The caller's round may end while the commit waits. It is then the next round's owners who must hear of it.
    pub(crate) async fn become_whole(self: &Arc<Self>) {
        let keeper = self.clone();
        let become_whole = self.run_to_completion(async move {
            let result = keeper.ledger.become_whole().await;
            keeper.round().iter().flat_map(|round| round.merges.values()).for_each(|merge| merge.has_work.notify_one());
            result
        });
        if let Err(error) = become_whole.await {
            tracing::warn!(catalog = %self.name, %error, "cannot note that the catalog is whole");
        }
    }

    /// Call this once every keeper has merged, and none is absent.
    pub(crate) fn give_up_unlisted(&self, among: impl Fn(PartitionId) -> bool) {
        if let ids @ 1.. = self.wants.lock().forget_unlisted(among) {
            tracing::error!(catalog = %self.name, ids, "versions are lost: no keeper has a sound copy of them");
        }
    }
}

/// The moments at which the time alone can change what [`Keeper::is_catching_up`] says.
fn time_limits(round: &Round) -> impl Iterator<Item = Instant> {
    let silences = round.merges.values().filter_map(|merge| Some(merge.get().unanswered_since? + MAX_WAIT));
    silences.chain([round.began + MAX_WAIT, round.began + OTHERS_COMPARE_WITHIN])
}
