//! Runs a query: each primary searches its partitions, and this member puts their parts together. A catalog is
//! searched in this member's own copy.

mod lanes;
mod rounds;
mod search;
mod walk;

use std::{sync::Arc, time::Duration};

use bytesize::ByteSize;
use filbert_io::Host;
use filbert_protocol::{
    Cursor, Data, Error, ErrorKind, Found, IndexSpec, MapOp, Name, PartitionId, Query, QueryOp, Reply, Request, Result,
    Select, Structure, UpkeepOp,
};
use filbert_query::{Partial, Plan, Row, check_index};
use futures_util::future::BoxFuture;
pub(crate) use lanes::QueryLanes;
use rounds::Rounds;
use walk::Walk;

use super::{
    Service,
    buffers::Buffers,
    messages::{Portion, QueryRun},
    misrouted,
};
use crate::{
    control::Cluster,
    data::{
        catalogs::{Catalogs, search::Search},
        partition::Partitions,
        router::{Router, unexpected_reply},
    },
};

/// Serves queries, and the indexes and Compact schemas that they use.
pub(crate) struct Queries {
    pub(crate) host: Host,
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) partitions: Arc<Partitions>,
    pub(crate) router: Arc<Router>,
    pub(crate) catalogs: Arc<Catalogs>,
    pub(crate) buffers: Arc<Buffers>,
    pub(crate) lanes: Arc<QueryLanes>,
}

/// Where the parts of a result come from.
enum Source<'a> {
    Partitions(Rounds<'a>),
    Catalog(Search<'a>),
}

impl Source<'_> {
    fn is_spent(&self) -> bool {
        match self {
            Self::Partitions(rounds) => rounds.are_over(),
            Self::Catalog(search) => search.is_over(),
        }
    }

    async fn next(&mut self, portion: Portion) -> Result<Vec<Partial>> {
        match self {
            Self::Partitions(rounds) => rounds.next(portion).await,
            Self::Catalog(search) => Ok(vec![search.gather(portion.bytes()).await?]),
        }
    }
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
        let _admitted = self.lanes.admit()?;
        let query = op.query();
        match (op, query) {
            (QueryOp::AddIndex { index }, _) => self.add_indexes(map, &[index], retry_for).await,
            (QueryOp::AddIndexes { indexes }, _) => self.add_indexes(map, &indexes, retry_for).await,
            (QueryOp::Scan { partition, cursor, limit, .. }, Some(query)) => {
                self.scan(map, partition, cursor, limit, &query, retry_for).await
            }
            (QueryOp::Remove { .. }, Some(query)) => self.remove(map, query, retry_for).await,
            (_, Some(query)) => self.find(map, query, retry_for).await.map(|found| Reply::Found(Box::new(found))),
            (_, None) => Err(misrouted()),
        }
    }

    /// Prepares to read all of a map's entries.
    pub(super) fn walk(&self, map: &Name) -> Result<Walk<'_>> {
        let (plan, run) = self.prepare(map.clone(), Query { filter: None, select: Select::Entries, paging: None })?;
        Ok(Walk { queries: self, plan, run })
    }

    /// Refuses a result that has grown too long.
    pub(super) fn check_result_size(&self, bytes: usize) -> Result<()> {
        if bytes <= self.buffers.longest_result() {
            return Ok(());
        }
        let size = ByteSize(bytes as u64).display().si();
        Err(Error::invalid(format!("the result has over {size}, which `memory.max` has no room for; iterate instead")))
    }

    async fn add_indexes(&self, map: Name, indexes: &[IndexSpec], retry_for: Duration) -> Result<Reply> {
        let indexes = indexes.iter().map(check_index).collect::<Result<Vec<_>>>()?;
        if let Some(catalog) = Structure::catalog_behind(&map) {
            return self.catalogs.add_indexes(&catalog.into(), indexes, retry_for).await.map(|()| Reply::Done);
        }
        for index in &indexes {
            self.cluster.definitions.add_index(&map, index).await?;
        }
        let run = QueryRun { map, indexes, query: None };
        Rounds::new(self, &run, None, retry_for).next(Portion::Page).await.map(|_| Reply::Done)
    }

    fn prepare(&self, map: Name, query: Query) -> Result<(Plan, QueryRun)> {
        let indexes = self.cluster.state().indexes.get(&map).cloned().unwrap_or_default();
        Ok((Plan::compile(&query)?, QueryRun { map, indexes, query: Some(query) }))
    }

    /// Nobody knows beforehand how long a result will be. One that turns out long needs a turn, and holds nothing while it
    /// waits for that.
    async fn find(&self, map: Name, query: Query, retry_for: Duration) -> Result<Found> {
        let running = self.lanes.turn_to_run().await;
        let (plan, run) = self.prepare(map, query)?;
        let mut source = self.source(&run, &plan, retry_for).await?;
        let taste = source.next(Portion::Taste).await?;
        drop(running);
        let turn = (!source.is_spent()).then(|| self.buffers.try_long_result());
        if let Some(None) = turn {
            drop(taste);
            let (run, plan) = (&run, &plan);
            let afresh = |most| async move {
                self.gather(plan, self.source(run, plan, retry_for).await?, Vec::new(), most).await
            };
            return self.buffers.gather_in_turn(afresh).await;
        }
        self.gather(&plan, source, taste, usize::MAX).await?.ok_or_else(unexpected_reply)
    }

    async fn source<'a>(&'a self, run: &'a QueryRun, plan: &'a Plan, retry_for: Duration) -> Result<Source<'a>> {
        Ok(match Structure::catalog_behind(&run.map) {
            Some(catalog) => Source::Catalog(self.catalogs.search(&catalog.into(), plan, retry_for).await?),
            None => Source::Partitions(Rounds::new(self, run, Some(plan), retry_for)),
        })
    }

    /// Adds the rest of a source to the parts so far. `None` if that makes more than `most` bytes.
    async fn gather(
        &self,
        plan: &Plan,
        mut source: Source<'_>,
        mut parts: Vec<Partial>,
        most: usize,
    ) -> Result<Option<Found>> {
        let (mut whole, mut charge) = (plan.begin(), self.buffers.calls.charge(0));
        let mut measured = 0;
        loop {
            let schemas = &self.cluster.state().schemas;
            for part in parts {
                charge.set(charge.amount() + part.size());
                plan.merge(&mut whole, part, schemas)?;
            }
            if source.is_spent() {
                return plan.finish(whole, schemas).map(Some);
            }
            // A page or a distinct set is less than the sum of its parts. To measure it takes a walk, so that is seldom done.
            let longest = self.buffers.longest_result();
            if charge.amount() > (2 * measured).min(most).min(longest) {
                measured = whole.size();
                charge.set(measured);
            }
            self.check_result_size(measured)?;
            if measured > most {
                return Ok(None);
            }
            parts = source.next(Portion::Page).await?;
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
            let request = Request::Map(map.clone(), MapOp::Scan { partition, cursor, limit });
            let page = match Structure::catalog_behind(&map) {
                Some(_) => self.catalogs.execute_as_map(request, retry_for).await?,
                None => self.router.call(partition, request, retry_for).await?,
            };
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

    /// Removes what a query finds, a page at a time.
    async fn remove(&self, map: Name, query: Query, retry_for: Duration) -> Result<Reply> {
        let _running = self.lanes.turn_to_run().await;
        let (plan, run) = self.prepare(map, query)?;
        if let Some(catalog) = Structure::catalog_behind(&run.map) {
            return self.catalogs.remove_matches(&catalog.into(), &plan, retry_for).await.map(|()| Reply::Done);
        }
        let walk = Walk { queries: self, plan, run };
        let mut pages = walk.pages(retry_for);
        let mut has_removed = false;
        let removal = async {
            while let Some(entries) = pages.next().await? {
                for batch in batches(&entries) {
                    self.remove_entries(&walk.run.map, batch, retry_for).await?;
                    has_removed = true;
                }
            }
            Ok::<_, Error>(Reply::Done)
        };
        removal.await.map_err(|error| match error.kind() {
            kind if kind == ErrorKind::OutcomeUnknown || !has_removed => error,
            _ => Error::outcome_unknown(format!("some entries were removed, and then {error}")),
        })
    }

    async fn remove_entries(&self, map: &Name, entries: &[(Data, Data)], retry_for: Duration) -> Result<()> {
        let parts = PartitionId::group(entries.to_vec(), |(key, _)| key).map(|(partition, entries)| {
            (partition, Request::Upkeep(partition, UpkeepOp::RemoveEntries { map: map.clone(), entries }))
        });
        let results = self.router.run_parts(parts.collect(), retry_for).await;
        tokio::task::yield_now().await;
        Error::of_parts(&results).map_or(Ok(()), Err)
    }
}

/// Cuts entries into batches of which none holds up a partition or a worker for long, or is too long to forward.
pub(super) fn batches(entries: &[(Data, Data)]) -> impl Iterator<Item = &[(Data, Data)]> {
    const BATCH_BYTES: usize = 1 << 20;
    const LEAST_ENTRY_BYTES: usize = 1 << 10;
    let mut bytes = 0;
    entries.chunk_by(move |(key, value), _| {
        bytes += LEAST_ENTRY_BYTES.max(key.size() + value.size());
        bytes = if bytes < BATCH_BYTES { bytes } else { 0 };
        bytes > 0
    })
}
