//! Runs a query: each primary searches its partitions, and this member puts their parts together.

use std::{borrow::Cow, collections::BTreeMap, time::Duration};

use filbert_client::internal::Retry;
use filbert_protocol::{
    Cursor, Data, Error, Found, IndexSpec, MapOp, MemberId, Name, Paging, PartitionId, Query, QueryOp, Reply, Request,
    Result, Select, UpkeepOp,
};
use filbert_query::{Partial, Plan, Row, check_index};
use futures_util::future::join_all;
use tokio::time::{Instant, sleep};

use super::{
    Router,
    errand::{Errand, Outcome},
    misfit,
    search::{Hunt, Searched},
    stopped,
};

/// A search takes as long as its data is large. A member that dies is noticed long before this.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(600);

impl Router {
    pub(super) async fn run_query(&self, map: Name, op: QueryOp, patience: Duration) -> Result<Reply> {
        let all = |select, filter| Query { filter, select, paging: None };
        let page = |select, paging: Box<Paging>| Query { filter: None, select, paging: Some(paging) };
        let query = match op {
            QueryOp::Keys { filter } => all(Select::Keys, filter),
            QueryOp::Values { filter } => all(Select::Values, filter),
            QueryOp::Entries { filter } => all(Select::Entries, filter),
            QueryOp::KeyPage { paging } => page(Select::Keys, paging),
            QueryOp::ValuePage { paging } => page(Select::Values, paging),
            QueryOp::EntryPage { paging } => page(Select::Entries, paging),
            QueryOp::Aggregate { aggregator, filter } => all(Select::Aggregate(aggregator), filter),
            QueryOp::Project { projection, filter } => all(Select::Project(projection), filter),
            QueryOp::Scan { partition, cursor, limit, projection, filter } => {
                let query = all(Select::Project(projection), Some(filter));
                return self.scan(map, (partition, cursor, limit), &query, patience).await;
            }
            QueryOp::Remove { filter } => {
                let found = self.find(map.clone(), all(Select::Entries, Some(filter)), patience).await?;
                let Found::Entries(entries) = found else { return Err(misfit()) };
                return self.remove(map, entries, patience).await;
            }
            QueryOp::AddIndex { index } => return self.add_indexes(map, &[index], patience).await,
            QueryOp::AddIndexes { indexes } => return self.add_indexes(map, &indexes, patience).await,
        };
        self.find(map, query, patience).await.map(|found| Reply::Found(Box::new(found)))
    }

    async fn add_indexes(&self, map: Name, indexes: &[IndexSpec], patience: Duration) -> Result<Reply> {
        let indexes = indexes.iter().map(check_index).collect::<Result<Vec<_>>>()?;
        for index in &indexes {
            self.cluster.add_index(&map, index).await?;
        }
        self.hunt(&Hunt { map, indexes, query: None }, None, patience).await.map(|_| Reply::Done)
    }

    async fn find(&self, map: Name, query: Query, patience: Duration) -> Result<Found> {
        let (plan, indexes) = (Plan::compile(&query)?, self.cluster.state().indexes.get(&map).cloned());
        let hunt = Hunt { map, indexes: indexes.unwrap_or_default(), query: Some(query) };
        let parts = self.hunt(&hunt, Some(&plan), patience).await?;
        let (mut whole, state) = (plan.begin(), self.cluster.state());
        parts.into_iter().try_for_each(|part| plan.merge(&mut whole, part, &state.schemas))?;
        plan.finish(whole, &state.schemas)
    }

    /// Has every partition searched exactly once, by whoever is its primary at the time.
    async fn hunt(&self, hunt: &Hunt, plan: Option<&Plan>, patience: Duration) -> Result<Vec<Partial>> {
        let mut left = Vec::from_iter(PartitionId::all().filter(|&at| plan.is_none_or(|plan| plan.admits(at))));
        let (mut parts, mut retry) = (Vec::new(), None);
        while !self.host.is_stopped() {
            let (state, me, mut shares) = (self.cluster.state(), self.links.me(), BTreeMap::<_, Vec<_>>::new());
            for partition in left.drain(..) {
                // Our own copy says why there is no primary.
                let primary = state.assignment(partition).primary.map_or(me, |seat| seat.session.member);
                // Ours go last, so that the others are already at work.
                shares.entry((primary == me, primary)).or_default().push(partition);
            }
            let searches = shares.into_iter().map(async |((_, primary), share)| {
                let searched = self.search_at(primary, hunt, plan, share.clone()).await;
                searched.unwrap_or_else(|error| Searched { found: None, left: share, refusal: Some(error) })
            });
            let mut refusal = None;
            for searched in join_all(searches).await {
                left.extend(searched.left);
                parts.extend(searched.found);
                refusal = refusal.or(searched.refusal);
            }
            if left.is_empty() {
                return Ok(parts);
            }
            let retry = retry.get_or_insert_with(|| Retry::reading(Instant::now() + patience));
            sleep(retry.after(refusal.unwrap_or_else(misfit))?).await;
        }
        Err(stopped())
    }

    async fn search_at(
        &self,
        primary: MemberId,
        hunt: &Hunt,
        plan: Option<&Plan>,
        share: Vec<PartitionId>,
    ) -> Result<Searched> {
        if primary == self.links.me() {
            // Lets the other members' errands leave first.
            tokio::task::yield_now().await;
            return self.search(hunt, plan, share, || false).await;
        }
        match self.send(primary, &Errand::Search(Cow::Borrowed(hunt), share), SEARCH_TIMEOUT).await? {
            Outcome::Searched(searched) => Ok(*searched),
            _ => Err(misfit()),
        }
    }

    /// A page of a scan, less what the filter turns away. Clients take an empty page for the end.
    async fn scan(
        &self,
        map: Name,
        (partition, cursor, limit): (PartitionId, Cursor, u32),
        query: &Query,
        patience: Duration,
    ) -> Result<Reply> {
        let (plan, mut next) = (Plan::compile(query)?, Some(cursor));
        let (mut found, mut is_empty) = (plan.begin(), true);
        while let Some(cursor) = next.filter(|_| is_empty) {
            let page = self.call(Request::Map(map.clone(), MapOp::Scan { partition, cursor, limit }), patience).await?;
            let (Reply::EntryPage(rest, entries), state) = (page, self.cluster.state()) else { return Err(misfit()) };
            for (key, value) in entries {
                if plan.matches(Row { key: key.packed(), value: value.packed() }, &state.schemas)? {
                    is_empty = false;
                    plan.add(&mut found, key, value, &state.schemas)?;
                }
            }
            next = rest;
            tokio::task::yield_now().await;
        }
        let Found::Projected(parts) = plan.finish(found, &self.cluster.state().schemas)? else { return Err(misfit()) };
        Ok(Reply::ProjectedPage(next, parts))
    }

    async fn remove(&self, map: Name, mut entries: Vec<(Data, Data)>, patience: Duration) -> Result<Reply> {
        /// Each round removes no more than this, so that no partition is held up for long.
        const ROUND: usize = 1024;
        entries.sort_by_cached_key(|(key, _)| PartitionId::of(key));
        let mut results = Vec::new();
        for round in entries.chunks(ROUND) {
            let parts = PartitionId::group(round.to_vec(), |(key, _)| key).map(|(partition, entries)| {
                (partition, Request::Upkeep(partition, UpkeepOp::RemoveEntries { map: map.clone(), entries }))
            });
            results.extend(self.run_parts(parts.collect(), patience).await);
            if let Some(error) = Error::of_parts(&results) {
                return Err(error);
            }
            results.truncate(1);
            tokio::task::yield_now().await;
        }
        Ok(Reply::Done)
    }
}
