//! Whether this keeper's copy can stand for the catalog.
//!
//! A new store starts empty, and a miss in it says nothing. It becomes *whole* when it has all that a whole keeper
//! offered in one round. If no keeper is whole, they all become so once they have merged with nobody absent, since
//! there is then nothing more to be had. The store remembers which it is, so a restart changes nothing.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use filbert_protocol::{Error, MemberId, Result};
use tokio::time::{Instant, timeout, timeout_at};

use super::{Keeper, MAX_WAIT};
use crate::{
    ledger::Fill,
    message::{MergeStatus, ViewId},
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

    /// Whether at some moment under this view every keeper was whole, and had all that the others had.
    pub fn has_settled(&self, view: ViewId) -> bool {
        self.round_in(view).is_some_and(|round| round.has_settled.load(SeqCst))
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
                self.wants.lock().are_awaited_from(|id| round.owner_of(id) == owner)
            } else {
                now < round.began + OTHERS_COMPARE_WITHIN
            }
        };
        let is_healing = || {
            round.has_lacked.load(SeqCst) && round.merges.iter().any(|(&owner, merge)| is_sending(owner, merge.get()))
        };
        !round.has_caught_up.load(SeqCst) && (now < round.began + MAX_WAIT || is_healing())
    }

    /// If the keeper has no round yet, waits a little for its first merge. The first writes to a new catalog then go
    /// to every keeper directly, and need no healing.
    pub async fn wait_for_first_merge(&self) {
        if self.round().is_none() {
            let has_settled = || self.round().is_some_and(|round| round.has_settled.load(SeqCst));
            let _ = timeout(MAX_WAIT, self.context.changed.until(has_settled)).await;
        }
    }

    pub fn why_not_whole(&self) -> String {
        let cause = match self.round().as_deref() {
            _ if self.may_hide_ids.load(SeqCst) => "its file is damaged, and it is verifying what is left".into(),
            None => "it has not reached the other members".into(),
            Some(round) if let Some(absent) = round.view().absent.first().filter(|_| round.is_healed()) => format!(
                "no member that is here has ever had all of it; start member {absent} or, if that is gone for good, `filbert member remove` it"
            ),
            Some(_) => "it is still filling; try again, or ask another member".into(),
        };
        format!("this member does not have the whole of catalog `{}` yet: {cause}", self.name)
    }

    /// Whether stopping this keeper could lose records, or take them away from the others.
    pub fn may_have_only_copy(&self, is_durable: bool) -> bool {
        let is_only_whole = |round: Arc<Round>| {
            let MergeStatus { is_informed, whole_keepers, .. } = round.status();
            is_informed && whole_keepers == 1 && round.view().keepers.len() > 1
        };
        !(is_durable || self.is_on_a_disk.load(SeqCst))
            || self.has_local_writes.load(SeqCst)
            || self.is_whole() && self.round().is_some_and(is_only_whole)
    }

    /// Draws the conclusions from what the owners have said of the merge: that this keeper has caught up, that all
    /// have settled, or that the store is now whole.
    pub(crate) async fn note_progress(&self, round: &Round) {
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
        let view = round.view();
        round.has_caught_up.store(true, SeqCst);
        if status.is_healed && status.whole_keepers == view.keepers.len() && !round.has_settled.swap(true, SeqCst) {
            self.has_local_writes.fetch_and(view.keepers.len() == 1, SeqCst);
            self.is_on_a_disk.store(view.has_durable_keeper(), SeqCst);
        }
        self.context.changed.notify();
        let has_all = status.whole_keepers > 0 || status.is_healed && view.absent.is_empty();
        if has_all && may_become_whole {
            if let Err(error) = self.ledger.become_whole().await {
                tracing::warn!(catalog = %self.name, %error, "cannot note that the catalog is whole");
            }
            round.merges.values().for_each(|merge| merge.has_work.notify_one());
        }
    }
}

/// The moments at which the time alone can change what [`Keeper::is_catching_up`] says.
fn time_limits(round: &Round) -> impl Iterator<Item = Instant> {
    let silences = round.merges.values().filter_map(|merge| Some(merge.get().unanswered_since? + MAX_WAIT));
    silences.chain([round.began + MAX_WAIT, round.began + OTHERS_COMPARE_WITHIN])
}
