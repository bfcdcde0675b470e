//! What a keeper holds, and whether it has converged with the others.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use filbert_protocol::{CatalogStatus, Error, Result, codec};
use futures_util::future::join_all;
use tokio::time::timeout;

use super::{Keeper, MAX_WAIT};
use crate::{
    conflict,
    ledger::Class,
    message::{Answer, Ask, Call, News, ViewId},
    round::Round,
};

const MAX_UNREACHABLE_LISTED: usize = 100;
const MAX_MISSING_LISTED: usize = 20;

/// What this keeper has done since the member started.
#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) heal_puts: AtomicU64,
    pub(super) healed: AtomicU64,
    traffic_bytes: AtomicU64,
    compare_bytes: AtomicU64,
}

impl Counters {
    pub(super) fn count_traffic(&self, call: &Call, answer: Option<&Answer>, header_bytes: usize) {
        let bytes = header_bytes + codec::size(call) + answer.map_or(0, |answer| header_bytes + codec::size(answer));
        let comparing = match answer {
            _ if call.ask.is_for_comparing() => bytes,
            Some(Answer::News(news, _)) => {
                news.iter().filter(|news| matches!(news, News::Listed(_))).map(codec::size).sum()
            }
            _ => 0,
        };
        self.traffic_bytes.fetch_add(bytes as u64, SeqCst);
        self.compare_bytes.fetch_add(comparing as u64, SeqCst);
    }
}

impl Keeper {
    /// Whether the merge under this view is over for every keeper. This keeper has then also passed on each write
    /// that had begun here, and saved each that had reached an owner, at the time of the call.
    pub async fn has_converged(&self, view: ViewId) -> bool {
        let Some(round) = self.round_in(view) else { return false };
        let twice = async {
            // Saving one owner's news can make a conflict, which is then news at another.
            round.is_healed() && self.catch_up(&round).await && self.catch_up(&round).await
        };
        timeout(MAX_WAIT * 2, twice).await == Ok(true)
    }

    async fn catch_up(&self, round: &Round) -> bool {
        self.changing.drain().await;
        let answers = join_all(round.merges.keys().map(|&owner| self.ask(round, owner, Ask::CatchUp))).await;
        round.is_healed() && answers.iter().all(|answer| matches!(answer, Some(Answer::CaughtUp(true))))
    }

    /// How many records this keeper has sent or taken to heal. It rises for as long as a merge gets anywhere.
    pub fn heals(&self) -> u64 {
        self.counters.heal_puts.load(SeqCst) + self.counters.healed.load(SeqCst)
    }

    /// How many records there are. Unlike a status, this asks no owner.
    pub async fn count(&self) -> Result<u64> {
        match self.ledger.index(None, |index| [Class::Record, Class::Damaged].map(|class| index.count(class))).await? {
            [records, 0] => Ok(records),
            [_, damaged] => Err(Error::unavailable(format!("{damaged} records are damaged here, and not yet healed"))),
        }
    }

    /// Whether the store has no record, tombstone or conflict.
    pub async fn is_blank(&self) -> bool {
        let classes = [Class::Record, Class::Tombstone, Class::Conflict, Class::Suspect];
        self.ledger.index(None, |index| classes.map(|class| index.count(class))).await == Ok([0; 4])
    }

    /// `view` is the member's latest, or `None` if it is cut off. The keeper's round may lag behind that.
    pub async fn status(&self, view: Option<ViewId>) -> Result<CatalogStatus> {
        let has_converged = match view {
            Some(view) => self.has_converged(view).await,
            None => false,
        };
        let mut status = CatalogStatus::default();
        let classes = [Class::Record, Class::Tombstone, Class::Conflict, Class::Damaged, Class::Suspect];
        let suspect;
        [status.records, status.tombstones, status.conflicts, status.damaged, suspect] =
            self.ledger.index(None, |index| classes.map(|class| index.count(class))).await?;
        let mut unreachable = match has_converged && status.damaged + suspect > 0 {
            true => self.ledger.unsound(String::new(), MAX_UNREACHABLE_LISTED).await?,
            false => Vec::new(),
        };
        {
            let wants = self.wants.lock();
            // A damaged record is wanted too, once a keeper has listed it.
            status.missing = (wants.len() as u64).max(status.damaged + suspect);
            status.some_missing = wants.ids().take(MAX_MISSING_LISTED).map(|id| conflict::user_id(id).into()).collect();
            unreachable.extend(wants.unlisted().filter(|_| has_converged).take(MAX_UNREACHABLE_LISTED).cloned());
        }
        status.unreachable = unreachable.iter().map(|id| conflict::user_id(id).into()).collect();
        status.unreachable.sort_unstable();
        status.unreachable.dedup();
        status.unreachable.truncate(MAX_UNREACHABLE_LISTED);
        status.filling = !self.is_readable().await?;
        status.converged = has_converged && status.missing == 0 && !status.filling;
        status.heal_puts = self.counters.heal_puts.load(SeqCst);
        status.healed = self.counters.healed.load(SeqCst);
        status.traffic_bytes = self.counters.traffic_bytes.load(SeqCst);
        status.compare_bytes = self.counters.compare_bytes.load(SeqCst);
        status.ids_walked = self.ledger.walked();
        status.peak_reports = self.context.leases().peak as u64;
        Ok(status)
    }
}
