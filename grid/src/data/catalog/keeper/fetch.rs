//! Asks the other keepers directly for ids that the merge has not brought yet.

use std::{collections::BTreeMap, time::Duration};

use filbert_core::cluster::Revision;
use filbert_protocol::MemberId;
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::timeout;

use super::Keeper;
use crate::data::catalog::{
    ledger::Held,
    message::{Answer, Ask},
    record::{Id, Record},
    round::Round,
};

/// A user's call is waiting, so a keeper that takes longer counts as silent.
pub(super) const ANSWER_WITHIN: Duration = Duration::from_secs(1);
const ANSWER_BYTES: usize = 1 << 20;

/// What the other keepers hold of some ids.
#[derive(Default)]
pub(super) struct Fetched {
    /// Tombstones too.
    pub(super) records: BTreeMap<Id, Record>,
    /// One of those that answered is whole.
    has_whole_answer: bool,
    /// One of those that were waited for did not answer.
    pub(super) is_incomplete: bool,
}

impl Fetched {
    /// Whether the ids that it has no record for do not exist.
    pub(super) fn is_conclusive(&self) -> bool {
        self.has_whole_answer && !self.is_incomplete
    }
}

impl Keeper {
    /// It ends as soon as it has a record for each id. No id may come twice.
    pub(super) async fn fetch(&self, round: &Round, ids: &[Id]) -> Fetched {
        let others = round.keepers.iter().filter(|&&keeper| keeper != round.me);
        let mut answers = FuturesUnordered::from_iter(others.map(|&keeper| self.fetch_from(round, keeper, ids)));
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
    pub(super) async fn answer_fetch(&self, placement: Revision, ids: Vec<Id>) -> Option<Answer> {
        let round = self.round().filter(|round| round.placement == placement)?;
        self.ledger.index(Some(round.charter), |_| ()).await.ok()?;
        // Before the read, since the store may be filling.
        let is_whole = self.is_whole() && !ids.iter().any(|id| self.wants.lock().has(id));
        let record = |held| match held {
            Held::Record(record) => Some(Some(record)),
            Held::Nothing => Some(None),
            Held::Damaged(_) | Held::Mismatch(_) => None,
        };
        let records = self.ledger.held(ids, ANSWER_BYTES).await.ok()?.into_iter().map(record).collect::<Option<_>>()?;
        Some(Answer::Fetched { records, is_whole })
    }
}
