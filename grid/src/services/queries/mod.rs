//! Runs a query: each primary searches its partitions, and this member puts their parts together.

mod search;

use std::{borrow::Cow, collections::BTreeMap, sync::Arc, time::Duration};

use filbert_client::internal::Retry;
use filbert_io::Host;
use filbert_protocol::{
    Cursor, Data, Error, Found, IndexSpec, MapOp, MemberId, Name, Paging, PartitionId, Query, QueryOp, Reply, Request,
    Result, Select, UpkeepOp,
};
use filbert_query::{Partial, Plan, Row, check_index};
use futures_util::future::{BoxFuture, join_all};
use tokio::time::{Instant, sleep};

use super::{
    Service,
    messages::{PeerAnswer, PeerCall, QueryResult, QueryRun},
    misrouted,
};
use crate::{
    control::Cluster,
    data::{
        partition::Partitions,
        router::{Router, stopped, unexpected_reply},
    },
};

/// A search takes as long as its data is large. A member that dies is noticed long before this.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(600);

/// Serves queries, and the indexes and Compact schemas that they use.
pub(crate) struct Queries {
    pub(crate) host: Host,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) partitions: Arc<Partitions>,
    pub(crate) router: Arc<Router>,
    pub(crate) catalogs: Arc<crate::data::catalogs::Catalogs>,
}

impl Service for Queries {
    fn call(&self, request: Request, retry_for: Duration) -> BoxFuture<'_, Result<Reply>> {
        Box::pin(async move {
            match request {
                Request::Query(map, op) => self.run(map, op, retry_for).await,
                Request::Schema(op) => self.catalogs.serve_schemas(op).await,
                _ => Err(misrouted()),
            }
        })
    }
}

impl Queries {
    async fn run(&self, map: Name, op: QueryOp, retry_for: Duration) -> Result<Reply> {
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
                return self.scan(map, partition, cursor, limit, &query, retry_for).await;
            }
            QueryOp::Remove { filter } => {
                let found = self.find(map.clone(), all(Select::Entries, Some(filter)), retry_for).await?;
                let Found::Entries(entries) = found else { return Err(unexpected_reply()) };
                return self.remove(map, entries, retry_for).await;
            }
            QueryOp::AddIndex { index } => return self.add_indexes(map, &[index], retry_for).await,
            QueryOp::AddIndexes { indexes } => return self.add_indexes(map, &indexes, retry_for).await,
        };
        self.find(map, query, retry_for).await.map(|found| Reply::Found(Box::new(found)))
    }

    async fn add_indexes(&self, map: Name, indexes: &[IndexSpec], retry_for: Duration) -> Result<Reply> {
        let indexes = indexes.iter().map(check_index).collect::<Result<Vec<_>>>()?;
        for index in &indexes {
            self.cluster.definitions.add_index(&map, index).await?;
        }
        self.search_all(&QueryRun { map, indexes, query: None }, None, retry_for).await.map(|_| Reply::Done)
    }

    async fn find(&self, map: Name, query: Query, retry_for: Duration) -> Result<Found> {
        let plan = Plan::compile(&query)?;
        let indexes = self.cluster.state().indexes.get(&map).cloned();
        let run = QueryRun { map, indexes: indexes.unwrap_or_default(), query: Some(query) };
        let parts = self.search_all(&run, Some(&plan), retry_for).await?;
        let mut whole = plan.begin();
        let state = self.cluster.state();
        parts.into_iter().try_for_each(|part| plan.merge(&mut whole, part, &state.schemas))?;
        plan.finish(whole, &state.schemas)
    }

    /// Has every partition result exactly once, by whoever is its primary at the time.
    async fn search_all(&self, run: &QueryRun, plan: Option<&Plan>, retry_for: Duration) -> Result<Vec<Partial>> {
        let mut left = Vec::from_iter(PartitionId::all().filter(|&at| plan.is_none_or(|plan| plan.admits(at))));
        let mut parts = Vec::new();
        let mut retry = None;
        while !self.host.is_stopped() {
            let state = self.cluster.state();
            let me = self.cluster.me();
            let mut shares = BTreeMap::<_, Vec<_>>::new();
            for partition in left.drain(..) {
                // Our own copy says why there is no primary.
                let primary = state.assignment(partition).primary.map_or(me, |seat| seat.session.member);
                // Ours go last, so that the others are already at work.
                shares.entry((primary == me, primary)).or_default().push(partition);
            }
            let searches = shares.into_iter().map(async |((_, primary), share)| {
                let result = self.search_at(primary, run, plan, share.clone()).await;
                result.unwrap_or_else(|error| QueryResult { found: None, left: share, refusal: Some(error) })
            });
            let mut refusal = None;
            for result in join_all(searches).await {
                left.extend(result.left);
                parts.extend(result.found);
                refusal = refusal.or(result.refusal);
            }
            if left.is_empty() {
                return Ok(parts);
            }
            let retry = retry.get_or_insert_with(|| Retry::reading(Instant::now() + retry_for));
            sleep(retry.after(refusal.unwrap_or_else(unexpected_reply))?).await;
        }
        Err(stopped())
    }

    async fn search_at(
        &self,
        primary: MemberId,
        run: &QueryRun,
        plan: Option<&Plan>,
        share: Vec<PartitionId>,
    ) -> Result<QueryResult> {
        if primary == self.cluster.me() {
            // Lets the other members' calls leave first.
            tokio::task::yield_now().await;
            return self.search(run, plan, share, || false).await;
        }
        match self.router.ask(primary, &PeerCall::Search(Cow::Borrowed(run), share), SEARCH_TIMEOUT).await? {
            PeerAnswer::Searched(result) => Ok(*result),
            _ => Err(unexpected_reply()),
        }
    }

    /// A page of a scan, less what the filter turns away. Clients take an empty page for the end.
    async fn scan(
        &self,
        map: Name,
        partition: PartitionId,
        cursor: Cursor,
        limit: u32,
        query: &Query,
        retry_for: Duration,
    ) -> Result<Reply> {
        let plan = Plan::compile(query)?;
        let mut next = Some(cursor);
        let mut found = plan.begin();
        let mut is_empty = true;
        while let Some(cursor) = next.filter(|_| is_empty) {
            let page = self
                .router
                .call(partition, Request::Map(map.clone(), MapOp::Scan { partition, cursor, limit }), retry_for)
                .await?;
            let Reply::EntryPage(rest, entries) = page else { return Err(unexpected_reply()) };
            let state = self.cluster.state();
            for (key, value) in entries {
                if plan.matches(Row { key: key.packed(), value: value.packed() }, &state.schemas)? {
                    is_empty = false;
                    plan.add(&mut found, key, value, &state.schemas)?;
                }
            }
            next = rest;
            tokio::task::yield_now().await;
        }
        let Found::Projected(parts) = plan.finish(found, &self.cluster.state().schemas)? else {
            return Err(unexpected_reply());
        };
        Ok(Reply::ProjectedPage(next, parts))
    }

    async fn remove(&self, map: Name, mut entries: Vec<(Data, Data)>, retry_for: Duration) -> Result<Reply> {
        /// Each round removes no more than this, so that no partition is held up for long.
        const ROUND: usize = 1024;
        entries.sort_by_cached_key(|(key, _)| PartitionId::of(key));
        let mut results = Vec::new();
        for round in entries.chunks(ROUND) {
            let parts = PartitionId::group(round.to_vec(), |(key, _)| key).map(|(partition, entries)| {
                (partition, Request::Upkeep(partition, UpkeepOp::RemoveEntries { map: map.clone(), entries }))
            });
            results.extend(self.router.run_parts(parts.collect(), retry_for).await);
            if let Some(error) = Error::of_parts(&results) {
                return Err(error);
            }
            results.truncate(1);
            tokio::task::yield_now().await;
        }
        Ok(Reply::Done)
    }
}
