//! Asks the other keepers directly for ids that the merge has not brought yet.

use std::{collections::BTreeMap, time::Duration};

use filbert_protocol::MemberId;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::timeout;

use super::Keeper;
use crate::{
    ledger::ReadResult,
    message::{Answer, Ask, ViewId},
    record::{Id, Record},
    round::Round,
};

/// A user's call is waiting, so a keeper that takes longer counts as silent.
pub(super) const ANSWER_WITHIN: Duration = Duration::from_secs(1);
const ANSWER_BYTES: usize = 1 << 20;

/// What the other keepers hold of some ids.
#[derive(Default)]
pub(super) struct Fetched {
    /// The newest record of each id that any keeper has, tombstones included.
    pub(super) records: BTreeMap<Id, Record>,
    /// A whole keeper has answered.
    has_whole_answer: bool,
    /// A keeper that was waited for did not answer.
    pub(super) is_incomplete: bool,
}

impl Fetched {
    /// Whether an id that is not in `records` is sure not to exist, if all the neighbours were asked.
    pub(super) fn is_conclusive(&self, round: &Round) -> bool {
        let reach = round.reach();
        let has_asked_all = reach.is_direct() && (reach.has_all_live() || round.metadata.is_provisional);
        has_asked_all && self.has_whole_answer && !self.is_incomplete
    }
}

impl Keeper {
    /// Asks these keepers at once, and returns as soon as each id has a record. No id may come twice.
    pub(super) async fn fetch(&self, round: &Round, keepers: &[MemberId], ids: &[Id]) -> Fetched {
        let mut answers =
            FuturesUnordered::from_iter(keepers.iter().map(|&keeper| self.fetch_from(round, keeper, ids)));
        let mut fetched = Fetched::default();
        while fetched.records.len() < ids.len()
            && let Some(answer) = answers.next().await
        {
            fetched.is_incomplete |= answer.is_none();
            let Fetched { records, has_whole_answer, .. } = answer.unwrap_or_default();
            fetched.has_whole_answer |= has_whole_answer;
            for (id, record) in records {
                if fetched.records.get(&id).is_none_or(|known| known.version.stamp < record.version.stamp) {
                    fetched.records.insert(id, record);
                }
            }
        }
        fetched
    }

    async fn fetch_from(&self, round: &Round, keeper: MemberId, mut ids: &[Id]) -> Option<Fetched> {
        round.peers.is_responsive(keeper).then_some(())?;
        let mut fetched = Fetched { has_whole_answer: true, ..Fetched::default() };
        while !ids.is_empty() {
            let answer = timeout(ANSWER_WITHIN, self.ask(round, keeper, Ask::Fetch(ids.to_vec()))).await.ok()??;
            let Answer::Fetched { records, is_whole } = answer else { return None };
            let answered = ids.split_off(..records.len()).filter(|answered| !answered.is_empty())?;
            for (id, record) in answered.iter().zip(records) {
                if let Some(record) = record {
                    let is_sound = record.id == *id && record.is_acceptable();
                    fetched.records.insert(id.clone(), is_sound.then_some(record)?);
                }
            }
            fetched.has_whole_answer &= is_whole;
        }
        Some(fetched)
    }

    /// `None` if this keeper cannot tell what it has.
    pub(super) async fn answer_fetch(&self, view: ViewId, ids: Vec<Id>) -> Option<Answer> {
        let round = self.round_under(view)?;
        self.ledger.conform_to(round.metadata).await.ok()?;
        // This comes before the read, since the store may become whole just after it.
        let is_whole = self.is_whole() && !ids.iter().any(|id| self.wants.lock().has(id));
        let record = |result| match result {
            ReadResult::Found(record) => Some(Some(record)),
            ReadResult::Absent => Some(None),
            ReadResult::Damaged(_) | ReadResult::Mismatch(_) => None,
        };
        let records =
            self.ledger.records(ids, ANSWER_BYTES).await.ok()?.into_iter().map(record).collect::<Option<_>>()?;
        Some(Answer::Fetched { records, is_whole })
    }
}
