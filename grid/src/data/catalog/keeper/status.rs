//! How far this keeper has merged.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use filbert_core::cluster::Revision;
use filbert_protocol::{CatalogStatus, Error, Result, codec};
use futures_util::future::join_all;
use tokio::time::timeout;

use super::{Keeper, PATIENCE};
use crate::{
    data::catalog::{
        conflict,
        ledger::Class,
        message::{Answer, Ask, Call, News},
        round::Round,
    },
    link::FRAME_HEADER,
};

const MAX_UNREACHABLE_LISTED: usize = 100;
const MAX_MISSING_LISTED: usize = 20;

/// What this keeper has done since the member started.
#[derive(Default)]
pub(in crate::data::catalog) struct Tally {
    pub(in crate::data::catalog) heal_puts: AtomicU64,
    pub(super) healed: AtomicU64,
    traffic_bytes: AtomicU64,
    compare_bytes: AtomicU64,
}

impl Tally {
    /// Rises for as long as this keeper takes part in healing.
    pub(in crate::data::catalog) fn work(&self) -> u64 {
        self.heal_puts.load(SeqCst) + self.healed.load(SeqCst)
    }

    pub(super) fn count_traffic(&self, call: &Call, answer: Option<&Answer>) {
        let bytes = FRAME_HEADER + codec::size(call) + answer.map_or(0, |answer| FRAME_HEADER + codec::size(answer));
        let comparing = match answer {
            _ if call.ask.compares() => bytes,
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
    /// Whether the merge at this placement is over for every keeper, and this one has passed on each
    /// write that had begun here, and saved each that had reached an owner, when it was asked.
    pub(in crate::data::catalog) async fn is_level(&self, placement: Option<Revision>) -> bool {
        let Some(round) = self.round().filter(|round| Some(round.placement) == placement) else { return false };
        let twice = async {
            // Saving one owner's news can make a conflict, which is then news at another.
            round.is_healed() && self.catch_up(&round).await && self.catch_up(&round).await
        };
        timeout(PATIENCE * 2, twice).await == Ok(true)
    }

    /// How many records there are, without the wait for a status.
    pub(in crate::data::catalog) async fn len(&self) -> Result<u64> {
        match self.ledger.index(None, |index| [Class::Record, Class::Damaged].map(|class| index.count(class))).await? {
            [records, 0] => Ok(records),
            [_, damaged] => Err(Error::unavailable(format!("{damaged} records are damaged here, and not yet healed"))),
        }
    }

    /// Whether the store has no record, tombstone or conflict.
    pub(in crate::data::catalog) async fn is_blank(&self) -> bool {
        let classes = [Class::Record, Class::Tombstone, Class::Conflict, Class::Suspect];
        self.ledger.index(None, |index| classes.map(|class| index.count(class))).await == Ok([0; 4])
    }

    async fn catch_up(&self, round: &Round) -> bool {
        self.underway.drain().await;
        let answers = join_all(round.merges.keys().map(|&owner| self.ask(round, owner, Ask::CatchUp))).await;
        round.is_healed() && answers.iter().all(|answer| matches!(answer, Some(Answer::CaughtUp(true))))
    }

    /// `placement` is the one at which this member is connected, if it is.
    pub(in crate::data::catalog) async fn status(&self, placement: Option<Revision>) -> Result<CatalogStatus> {
        let (mut status, level) = (CatalogStatus::default(), self.is_level(placement).await);
        let classes = [Class::Record, Class::Tombstone, Class::Conflict, Class::Damaged, Class::Suspect];
        let suspect;
        [status.records, status.tombstones, status.conflicts, status.damaged, suspect] =
            self.ledger.index(None, |index| classes.map(|class| index.count(class))).await?;
        let mut unreachable = match level && status.damaged + suspect > 0 {
            true => self.ledger.unsound(String::new(), MAX_UNREACHABLE_LISTED).await?,
            false => Vec::new(),
        };
        {
            let wants = self.wants.lock();
            // A damaged record is wanted too, once a keeper has listed it.
            status.missing = (wants.len() as u64).max(status.damaged + suspect);
            let plain = wants.ids().take(MAX_MISSING_LISTED).map(|id| conflict::parts(id).map_or(&**id, |(of, _)| of));
            status.some_missing = plain.map(String::from).collect();
            unreachable.extend(wants.unlisted().filter(|_| level).take(MAX_UNREACHABLE_LISTED).cloned());
        }
        status.unreachable =
            unreachable.iter().map(|id| conflict::parts(id).map_or(&**id, |(of, _)| of).into()).collect();
        status.unreachable.sort_unstable();
        status.unreachable.dedup();
        status.unreachable.truncate(MAX_UNREACHABLE_LISTED);
        status.filling = !self.is_readable().await?;
        status.converged = level && status.missing == 0 && !status.filling;
        let Tally { heal_puts, healed, traffic_bytes, compare_bytes } = &self.tally;
        [status.heal_puts, status.healed, status.traffic_bytes, status.compare_bytes] =
            [heal_puts, healed, traffic_bytes, compare_bytes].map(|count| count.load(SeqCst));
        status.ids_walked = self.ledger.walked();
        status.peak_reports = self.owner.leases.lock().peak as u64;
        Ok(status)
    }
}
