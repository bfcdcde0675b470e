//! Whether this keeper's copy can stand for the catalog.
//!
//! A new store starts empty, and a miss in it says nothing. It becomes *whole* when it has all that a whole
//! keeper offered in one round. If none is whole, they all become so once they have merged with nobody absent,
//! since there is then nothing more to be had. The store remembers, so a restart changes nothing.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use filbert_protocol::{Error, MemberId, Result};
use tokio::time::{Instant, sleep, timeout};

use super::{Keeper, PATIENCE, RETRY_AFTER};
use crate::data::catalog::{
    ledger::Fill,
    message::Standing,
    round::{Progress, Round},
};

/// From the moment that the member has a lease, unless no member can own a partition.
const ROUND_BEGINS_WITHIN: Duration = Duration::from_millis(500);
/// An owner sends nothing until the other keepers have compared with it, and one of them may be unable to reach it.
const OTHERS_COMPARE_WITHIN: Duration = Duration::from_secs(5);

impl Keeper {
    pub(in crate::data::catalog) fn is_whole(&self) -> bool {
        self.ledger.fill() == Some(Fill::Whole)
    }

    /// Whether what the store lacks may be called absent. Besides a whole store, that goes for one of a catalog
    /// which the cluster did not have when this member last heard. A service's own store may be new to an old catalog.
    pub(in crate::data::catalog) async fn is_readable(&self) -> Result<bool> {
        self.ledger.index(None, |_| ()).await?;
        Ok(match self.ledger.fill() {
            Some(Fill::Whole) => true,
            Some(Fill::New) => {
                self.has_joined.load(SeqCst) && !self.is_chartered.load(SeqCst) && !self.ledger.is_the_users
            }
            Some(Fill::Filling) | None => false,
        })
    }

    /// Waits until the store can be listed or counted.
    pub(in crate::data::catalog) async fn until_readable(&self, patience: Duration) -> Result<()> {
        let deadline = Instant::now() + patience;
        while !self.is_readable().await? {
            if Instant::now() >= deadline {
                return Err(Error::unavailable(self.why_not_whole()));
            }
            sleep(RETRY_AFTER).await;
        }
        Ok(())
    }

    /// The same, and until it has what it missed while it was away, if it `is_connected`. An owner that does not
    /// answer holds that up only briefly, since that is when a backup is needed most.
    pub(in crate::data::catalog) async fn until_current(&self, is_connected: bool, patience: Duration) -> Result<()> {
        let deadline = Instant::now() + patience;
        self.until_readable(patience).await?;
        if is_connected && self.is_chartered.load(SeqCst) {
            let _ = timeout(ROUND_BEGINS_WITHIN, self.round.subscribe().wait_for(Option::is_some)).await;
        }
        while self.round().is_some_and(|round| self.is_catching_up(&round)) {
            if Instant::now() >= deadline {
                return Err(Error::unavailable(format!(
                    "this member is still catching up with catalog `{}`",
                    self.name
                )));
            }
            sleep(RETRY_AFTER).await;
        }
        Ok(())
    }

    /// Whether records that this keeper missed may still be on their way. Those behind a broken link are not.
    fn is_catching_up(&self, round: &Round) -> bool {
        let is_sending = |(&owner, progress): (&MemberId, &Progress)| {
            if progress.unanswered_since.lock().is_some_and(|since| since.elapsed() >= PATIENCE) {
                false
            } else if !progress.compared.load(SeqCst) {
                true
            } else if progress.is_informed() {
                self.wants.lock().are_awaited_from(|id| round.owner_of(id) == owner)
            } else {
                round.began.elapsed() < OTHERS_COMPARE_WITHIN
            }
        };
        let is_healing = || round.has_lacked.load(SeqCst) && round.merges.iter().any(is_sending);
        !round.has_caught_up.load(SeqCst) && (round.began.elapsed() < PATIENCE || is_healing())
    }

    pub(in crate::data::catalog) fn why_not_whole(&self) -> String {
        let cause = match self.round().as_deref() {
            None => "it has not reached the other members".into(),
            Some(round) if let Some(absent) = round.absent.first().filter(|_| round.is_healed()) => format!(
                "no member that is here has ever had all of it; start member {absent} or, if that is gone for good, `filbert member remove` it"
            ),
            Some(_) => "it is still filling; try again, or ask another member".into(),
        };
        format!("this member does not have the whole of catalog `{}` yet: {cause}", self.name)
    }

    /// Whether its stopping could lose records, or take them away from the others.
    pub(in crate::data::catalog) fn may_have_only_copy(&self, is_durable: bool) -> bool {
        let is_only_whole = |round: Arc<Round>| {
            let Standing { is_informed, whole_keepers, .. } = round.standing();
            is_informed && whole_keepers == 1 && round.keepers.len() > 1
        };
        !(is_durable || self.is_on_a_disk.load(SeqCst))
            || self.has_local_writes.load(SeqCst)
            || self.is_whole() && self.round().is_some_and(is_only_whole)
    }

    /// Called whenever an owner has said how the merge stands.
    pub(in crate::data::catalog) async fn note_progress(&self, round: &Round) {
        if round.has_settled.load(SeqCst) {
            return;
        }
        let standing = {
            // Under this lock, since a merge that starts again withdraws its standing and then its wants.
            let wants = self.wants.lock();
            Some(round.standing()).filter(|standing| standing.is_informed && !wants.are_awaited())
        };
        let Some(standing) = standing else { return };
        round.has_caught_up.store(true, SeqCst);
        if standing.is_healed && standing.whole_keepers == round.keepers.len() {
            round.has_settled.store(true, SeqCst);
            self.has_local_writes.fetch_and(round.keepers.len() == 1, SeqCst);
            self.is_on_a_disk.store(round.has_durable_keeper(), SeqCst);
        }
        let has_all = standing.whole_keepers > 0 || standing.is_healed && round.absent.is_empty();
        if has_all && !self.is_whole() && !self.is_carrying_over.load(SeqCst) {
            if let Err(error) = self.ledger.become_whole().await {
                tracing::warn!(catalog = %self.name, %error, "cannot note that the catalog is whole");
            }
            round.merges.values().for_each(|merge| merge.stirred.notify_one());
        }
    }
}
