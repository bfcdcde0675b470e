//! One member's part in a query. It takes each partition's lock for a short step at a time.

use std::{slice, time::Duration};

use filbert_core::structures::{Search, Wanted};
use filbert_io::TimeSlice;
use filbert_protocol::{Cursor, Error, ErrorKind, IndexSpec, Name, PartitionId, Query, Reply, Result};
use filbert_query::{Partial, Plan};
use futures_channel::oneshot;
use serde::{Deserialize, Serialize};

use super::{Router, confirmed};

/// An index makes most partitions so quick that to look at the clock after each would show.
const CHECK_EVERY: usize = 16;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Hunt {
    pub(super) map: Name,
    pub(super) indexes: Vec<IndexSpec>,
    /// With none, the indexes are only built.
    pub(super) query: Option<Query>,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Searched {
    pub(super) found: Option<Partial>,
    /// The partitions that could not be searched, and why.
    pub(super) left: Vec<PartitionId>,
    pub(super) refusal: Option<Error>,
}

/// What one partition gave. It counts once the writes that it saw are committed.
#[derive(Default)]
struct Catch {
    found: Option<Partial>,
    commits: Vec<oneshot::Receiver<Result<Reply>>>,
}

impl Router {
    pub(super) async fn search_for(
        &self,
        hunt: &Hunt,
        share: Vec<PartitionId>,
        is_gone: impl Fn() -> bool,
    ) -> Result<Searched> {
        let plan = hunt.query.as_ref().map(Plan::compile).transpose()?;
        self.search(hunt, plan.as_ref(), share, is_gone).await
    }

    pub(super) async fn search(
        &self,
        hunt: &Hunt,
        plan: Option<&Plan>,
        share: Vec<PartitionId>,
        is_gone: impl Fn() -> bool,
    ) -> Result<Searched> {
        let (state, best) = (self.cluster.state(), plan.and_then(|plan| plan.probe(&hunt.indexes)));
        let indexes = match (plan, &best) {
            (None, _) => &hunt.indexes[..],
            (_, Some((at, _))) => slice::from_ref(&hunt.indexes[*at]),
            (_, None) => &[],
        };
        let probe = best.as_ref().map(|(_, probe)| probe);
        let indexes = &Vec::from_iter(indexes.iter().map(Wanted::new));
        let search = Search { map: &hunt.map, schemas: &state.schemas, indexes, plan, probe };
        let (mut turn, mut catches) = (TimeSlice::begin(&self.host), Vec::new());
        for group in share.chunks(CHECK_EVERY) {
            self.partitions.prefetch_search(group, &search);
            for &partition in group {
                match self.search_partition(partition, &search, &mut turn).await {
                    Err(error) if error.kind() != ErrorKind::Unavailable => return Err(error),
                    Ok(Catch { found: None, commits }) if commits.is_empty() => {}
                    catch => catches.push((partition, catch)),
                }
            }
            if is_gone() {
                return Err(Error::unavailable("the caller has gone"));
            }
            turn.end_if_long().await;
        }
        let mut searched = Searched::default();
        for (partition, catch) in catches {
            match async { catch?.committed().await }.await {
                Err(refusal) => {
                    searched.left.push(partition);
                    searched.refusal = Some(refusal);
                }
                Ok(found) => {
                    if let Some((plan, found)) = plan.zip(found) {
                        plan.merge(searched.found.get_or_insert_with(|| plan.begin()), found, search.schemas)?;
                        turn.end_if_long().await;
                    }
                }
            }
        }
        Ok(searched)
    }

    async fn search_partition(
        &self,
        partition: PartitionId,
        search: &Search<'_>,
        turn: &mut TimeSlice<'_>,
    ) -> Result<Catch> {
        let (mut catch, mut next, mut matches) = (Catch::default(), Some(Cursor::START), Vec::new());
        while let Some(cursor) = next {
            let (step, commit) =
                self.partitions.inspect(partition, |state| state.search(search, cursor, &mut matches))?;
            next = step?;
            catch.commits.extend(commit);
            for (plan, (key, value)) in search.plan.iter().cycle().zip(matches.drain(..)) {
                plan.add(catch.found.get_or_insert_with(|| plan.begin()), key, value, search.schemas)?;
            }
            if next.is_some() || catch.found.is_some() || search.probe.is_none() {
                turn.end_if_long().await;
            }
        }
        Ok(catch)
    }
}

impl Catch {
    async fn committed(self) -> Result<Option<Partial>> {
        for commit in self.commits {
            confirmed(commit, Duration::ZERO).await?;
        }
        Ok(self.found)
    }
}
