//! One member's part in a query. It takes each partition's lock for a short step at a time.

use std::{slice, time::Duration};

use filbert_core::{
    memory::Pressure,
    structures::{Search, WantedIndex},
};
use filbert_io::TimeSlice;
use filbert_protocol::{Cursor, Data, Error, ErrorKind, IndexSpec, Name, PartitionId, Reply, Result};
use filbert_query::{Partial, Plan};
use futures_channel::oneshot;

use super::Queries;
use crate::{
    data::router::confirmed,
    services::messages::{Portion, QueryResult, QueryRun},
};

/// An index makes most partitions so quick that to look at the clock after each would show.
const CHECK_EVERY: usize = 16;

impl Portion {
    pub(super) fn bytes(self) -> usize {
        if self == Self::Taste { 128 << 10 } else { 1 << 20 }
    }
}

/// What one partition gave. It counts once the writes that it saw are committed.
#[derive(Default)]
struct Matches {
    found: Option<Partial>,
    commits: Vec<oneshot::Receiver<Result<Reply>>>,
}

impl Queries {
    pub(in crate::services) async fn search_for_peer(
        &self,
        run: &QueryRun,
        share: Vec<PartitionId>,
        portion: Portion,
        is_gone: impl Fn() -> bool,
    ) -> Result<QueryResult> {
        let plan = run.query.as_ref().map(Plan::compile).transpose()?;
        self.search(run, plan.as_ref(), share, portion, is_gone).await
    }

    pub(super) async fn search(
        &self,
        run: &QueryRun,
        plan: Option<&Plan>,
        share: Vec<PartitionId>,
        portion: Portion,
        is_gone: impl Fn() -> bool,
    ) -> Result<QueryResult> {
        let state = self.cluster.state();
        let best = plan.and_then(|plan| plan.probe(&run.indexes));
        let indexes = match (plan, &best) {
            (None, _) => &run.indexes[..],
            (_, Some((at, _))) => slice::from_ref(&run.indexes[*at]),
            (_, None) => &[],
        };
        let probe = best.as_ref().map(|(_, probe)| probe);
        let indexes = &Vec::from_iter(indexes.iter().map(WantedIndex::new));
        let has_room = &|| self.partitions.memory().pressure() < Pressure::Full;
        let search = Search { map: &run.map, schemas: &state.schemas, indexes, plan, probe, has_room };
        let mut time_slice = TimeSlice::taking_turns(&self.host, &self.lanes.slices);
        let mut outcomes = Vec::new();
        let mut result = QueryResult::default();
        let mut room = portion.bytes();
        for group in share.chunks(CHECK_EVERY) {
            self.partitions.prefetch_search(group, &search);
            for &partition in group {
                let most = if portion == Portion::Taste { room } else { usize::MAX };
                let outcome = match room {
                    0 => Ok(None),
                    _ => self.search_partition(partition, &search, most, &mut time_slice).await,
                };
                match outcome.transpose() {
                    None => {
                        room = 0;
                        result.left.push(partition);
                    }
                    Some(Err(error)) if error.kind() != ErrorKind::Unavailable => return Err(error),
                    Some(Ok(Matches { found: None, commits })) if commits.is_empty() => {}
                    Some(outcome) => {
                        room = room.saturating_sub(outcome.as_ref().map_or(0, Matches::size));
                        outcomes.push((partition, outcome));
                    }
                }
            }
            if is_gone() {
                return Err(Error::unavailable("the caller has gone"));
            }
            time_slice.end_if_long().await;
        }
        for (partition, outcome) in outcomes {
            match async { outcome?.committed().await }.await {
                Err(refusal) => {
                    result.left.push(partition);
                    result.refusal = Some(refusal);
                }
                Ok(found) => {
                    if let Some((plan, found)) = plan.zip(found) {
                        plan.merge(result.found.get_or_insert_with(|| plan.begin()), found, search.schemas)?;
                        time_slice.end_if_long().await;
                    }
                }
            }
        }
        Ok(result)
    }

    /// One step of a search in one of this member's partitions. It returns once the writes that it saw are committed.
    pub(in crate::services) async fn step(
        &self,
        map: &Name,
        (plan, indexes): (&Plan, &[IndexSpec]),
        partition: PartitionId,
        cursor: Cursor,
    ) -> Result<(Option<Cursor>, Vec<(Data, Data)>)> {
        let (state, best) = (self.cluster.state(), plan.probe(indexes));
        let indexes = &Vec::from_iter(best.iter().map(|&(at, _)| WantedIndex::new(&indexes[at])));
        let probe = best.as_ref().map(|(_, probe)| probe);
        let has_room = &|| self.partitions.memory().pressure() < Pressure::Full;
        let search = Search { map, schemas: &state.schemas, indexes, plan: Some(plan), probe, has_room };
        let mut matches = Vec::new();
        let (next, commit) = self.partitions.inspect(partition, |it| it.search(&search, cursor, &mut matches))?;
        Matches { found: None, commits: commit.into_iter().collect() }.committed().await?;
        Ok((next?, matches))
    }

    /// `None` if the partition has more than `most` bytes to give.
    async fn search_partition(
        &self,
        partition: PartitionId,
        search: &Search<'_>,
        most: usize,
        time_slice: &mut TimeSlice<'_>,
    ) -> Result<Option<Matches>> {
        let mut outcome = Matches::default();
        let mut next = Some(Cursor::START);
        let mut matches = Vec::new();
        while let Some(cursor) = next {
            let (step, commit) =
                self.partitions.inspect(partition, |state| state.search(search, cursor, &mut matches))?;
            next = step?;
            outcome.commits.extend(commit);
            for (plan, (key, value)) in search.plan.iter().cycle().zip(matches.drain(..)) {
                plan.add(outcome.found.get_or_insert_with(|| plan.begin()), key, value, search.schemas)?;
            }
            if most < usize::MAX && outcome.size() > most {
                return Ok(None);
            }
            if next.is_some() || outcome.found.is_some() || search.probe.is_none() {
                time_slice.end_if_long().await;
            }
        }
        Ok(Some(outcome))
    }
}

impl Matches {
    fn size(&self) -> usize {
        self.found.as_ref().map_or(0, Partial::size)
    }

    async fn committed(self) -> Result<Option<Partial>> {
        for commit in self.commits {
            confirmed(commit, Duration::ZERO).await?;
        }
        Ok(self.found)
    }
}
