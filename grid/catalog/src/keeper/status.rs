//! What a keeper holds, and whether it has converged with the others.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering::SeqCst},
};

use filbert_protocol::{CatalogStatus, Error, Result, codec};

use super::Keeper;
use crate::{
    conflict,
    ledger::Class,
    message::{Answer, Call, News},
};

const MAX_UNREACHABLE_LISTED: usize = 100;
const MAX_MISSING_LISTED: usize = 20;

/// What this keeper has done since the member started.
#[derive(Default)]
pub(crate) struct Counters {
    pub(crate) heal_puts: AtomicU64,
    pub(crate) healed: AtomicU64,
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

    /// `is_current` says that the keeper's round does not lag behind what the member knows of the others.
    pub async fn status(self: &Arc<Self>, is_current: bool) -> Result<CatalogStatus> {
        self.carry_out_drop().await?;
        let has_absorbed = self.absorb_briefly().await?;
        let has_converged = is_current && has_absorbed && self.has_converged().await;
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
        if let Some(round) = self.round() {
            let awaited = self.pair_progress(&round).into_iter().filter(|(_, progress)| !progress.has_received);
            status.missing += awaited.map(|(_, progress)| progress.incoming).sum::<u64>();
            status.missing += round.left_to_copy.load(SeqCst);
        }
        status.unshared = if has_converged { self.settle_unshared().await } else { self.ledger.unshared().await }?;
        status.filling = !self.is_readable().await?;
        status.converged = has_converged && status.missing == 0 && !status.filling;
        status.waiting_for = (!status.converged).then(|| match has_absorbed {
            true => self.why_not_converged(&status),
            false => "it is taking in what was written to its table".into(),
        });
        status.history_bytes = self.ledger.index(None, |index| index.log.extent.bytes).await?;
        status.unknown = self.is_dropped();
        status.heal_puts = self.counters.heal_puts.load(SeqCst);
        status.healed = self.counters.healed.load(SeqCst);
        status.traffic_bytes = self.counters.traffic_bytes.load(SeqCst);
        status.compare_bytes = self.counters.compare_bytes.load(SeqCst);
        status.ids_walked = self.ledger.walked();
        status.peak_reports = self.context.leases().peak as u64;
        Ok(status)
    }

    fn why_not_converged(&self, status: &CatalogStatus) -> String {
        let Some(round) = self.round() else { return "it reaches no other member".into() };
        let reach = round.reach();
        let trouble = self.last_trouble.lock().as_ref().map(|why| format!("; the last trouble: {why}"));
        let trouble = trouble.unwrap_or_default();
        if let Some(silent) = reach.neighbours.iter().find(|&&keeper| !round.peers.is_responsive(keeper)) {
            return format!("member {silent} has fallen silent");
        }
        if let ids @ 1.. = round.left_to_copy.load(SeqCst) {
            return format!("it is copying {ids} more ids from the other keepers");
        }
        for (partner, progress) in self.pair_progress(&round) {
            match progress {
                _ if progress.incoming > 0 => {
                    return format!("{} ids are on their way from member {partner}", progress.incoming);
                }
                _ if progress.outgoing > 0 => {
                    return format!("{} ids are on their way to member {partner}", progress.outgoing);
                }
                _ if !progress.has_compared => return format!("it has not compared with member {partner}{trouble}"),
                _ => {}
            }
        }
        match round.merges.iter().find(|(_, merge)| !merge.get().has_compared) {
            Some((owner, _)) => format!("it has not compared with member {owner}{trouble}"),
            None if !status.unreachable.is_empty() => "no keeper within reach has some of the ids that it lacks".into(),
            None if status.missing > 0 => format!("{} ids are on their way{trouble}", status.missing),
            None if reach.roster.is_some() && !reach.has_all_live() => "a live member is out of its reach".into(),
            None if status.filling => self.why_not_whole(),
            None => "another keeper is still merging; see `filbert catalog keepers`".into(),
        }
    }
}
