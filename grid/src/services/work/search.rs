//! Queries that members cannot run by themselves.
//!
//! Every query is first tried without a worker. If it turns out to need a class, the whole map goes through workers
//! in batches, and no index helps.

use std::collections::{BTreeMap, BTreeSet};

use filbert_core::settings::Settings;
use filbert_protocol::{
    Cursor, Data, Error, Found, Kind, MapOp, Name, Output, PartitionId, Query, QueryOp, Reply, Request, Result, Select,
    Task,
};
use filbert_query::{Pager, Plan, Row};

use super::{
    context::Context,
    parked::{ParkedEntry, ParkedKeys},
};
use crate::{data::router::unexpected_reply, services::queries};

type Entries = Vec<(Data, Data)>;

pub(super) async fn serve(context: &Context, map: &Name, op: QueryOp) -> Result<Reply> {
    let Some(query) = op.query() else { return context.query(map, op).await };
    let mut refusal = None;
    if !names_extractor(&context.settings, map, &query.code()) {
        match context.query(map, op.clone()).await {
            Err(error) if error.needs_code() => refusal = Some(error),
            result => return result,
        }
    }
    let search = Search { context, map, query: &query };
    let result = match op {
        QueryOp::Scan { partition, cursor, limit, .. } => search.scan(partition, cursor, limit).await,
        _ => search.all().await.map(|found| Reply::Found(Box::new(found))),
    };
    // The members' own error says better what the query needed.
    result.map_err(|error| match refusal.filter(|_| error.needs_code()) {
        Some(refusal) => Error::new(refusal.kind(), format!("{refusal}; {error}")).for_want_of_code(),
        None => error,
    })
}

/// The keys of the entries that a filter admits.
pub(super) async fn keys(context: &Context, map: &Name, filter: Option<Data>) -> Result<Vec<Data>> {
    let Reply::Found(found) = serve(context, map, QueryOp::Keys { filter }).await? else {
        return Err(unexpected_reply());
    };
    if let Found::Values(keys) = *found { Ok(keys) } else { Err(unexpected_reply()) }
}

/// Whether some code may mention an attribute that has an extractor. Members would take that for a missing field. A
/// value that merely looks like such a name only costs a worker's time.
pub(super) fn names_extractor(settings: &Settings, map: &str, code: &[&Data]) -> bool {
    let extractors = settings.extractors.of(map);
    let names = extractors.split(',').filter_map(|it| it.split_once('=')).map(|(name, _)| name.trim().as_bytes());
    names
        .filter(|name| !name.is_empty())
        .any(|name| code.iter().any(|it| it.as_bytes().windows(name.len()).any(|it| it == name)))
}

/// Tests single entries against a filter.
pub(super) struct Matcher {
    filter: Option<Data>,
    /// `None` if only a worker can.
    plan: Option<Plan>,
}

impl Matcher {
    pub(super) fn new(context: &Context, map: &str, filter: Option<Data>) -> Self {
        let query = Query { filter: filter.clone(), select: Select::Keys, paging: None };
        Self {
            filter,
            plan: Plan::compile(&query).ok().filter(|_| !names_extractor(&context.settings, map, &query.code())),
        }
    }

    /// Whether there is an entry, and it matches.
    pub(super) async fn admits(&self, context: &Context, job: &ParkedKeys<'_>, entry: &ParkedEntry) -> Result<bool> {
        let Some((value, filter)) = entry.value().zip(self.filter.as_ref()) else { return Ok(entry.value().is_some()) };
        let schemas = &context.parts.cluster.state().schemas;
        match self.plan.as_ref().map(|plan| plan.matches(Row::new(&entry.key, value), schemas)) {
            Some(Err(error)) if error.needs_code() => {}
            Some(result) => return result,
            None => {}
        }
        let task = Task::Filter { predicate: filter.clone(), entries: vec![(entry.key.clone(), value.clone())] };
        Ok(job.run(task).await?.value().is_some())
    }
}

/// One query that workers run.
struct Search<'a> {
    context: &'a Context,
    map: &'a Name,
    query: &'a Query,
}

/// What a search has made of its matches so far.
#[derive(Default)]
struct Gathered {
    entries: Entries,
    /// Projections, or an aggregator for each batch.
    results: Vec<Option<Data>>,
    bytes: usize,
}

impl Search<'_> {
    async fn all(&self) -> Result<Found> {
        let Query { select, paging, .. } = self.query;
        let pager = paging.as_ref().map(|paging| Pager::new(select, paging)).transpose()?;
        let only = BTreeSet::from_iter(paging.iter().flat_map(|paging| &paging.partition_keys).map(PartitionId::of));
        let mut gathered = Gathered::default();
        let queries = &self.context.parts.queries;
        let walk = queries.walk(self.map)?;
        let mut pages = walk.pages(self.context.origin.timeouts.retry_if_unfit);
        let mut has_asked = false;
        while let Some(mut entries) = pages.next().await? {
            entries.retain(|(key, _)| only.is_empty() || only.contains(&PartitionId::of(key)));
            for batch in Vec::from_iter(queries::batches(&entries)) {
                has_asked = true;
                self.add(&mut gathered, batch.to_vec(), pager.as_ref()).await?;
                queries.check_result_size(gathered.bytes)?;
            }
        }
        // Code that no worker has is an error even on an empty map, as it is in Hazelcast.
        if !has_asked {
            self.add(&mut gathered, Vec::new(), pager.as_ref()).await?;
        }
        let Gathered { entries, results, .. } = gathered;
        Ok(match (pager, select) {
            (Some(pager), _) => pager.cut(entries),
            (_, Select::Keys) => Found::Values(entries.into_iter().map(|(key, _)| key).collect()),
            (_, Select::Values) => Found::Values(entries.into_iter().map(|(_, value)| value).collect()),
            (_, Select::Entries) => Found::Entries(entries),
            (_, Select::Project(_)) => Found::Projected(results),
            (_, Select::Aggregate(aggregator)) => {
                let parts = results.into_iter().flatten().collect();
                Found::Aggregate(self.run(Task::Combine { aggregator: aggregator.clone(), parts }).await?.value())
            }
        })
    }

    /// Clients take an empty page for the end.
    async fn scan(&self, partition: PartitionId, cursor: Cursor, limit: u32) -> Result<Reply> {
        let mut next = Some(cursor);
        let mut gathered = Gathered::default();
        while let Some(cursor) = next.filter(|_| gathered.results.is_empty()) {
            let scan = Request::Map(self.map.clone(), MapOp::Scan { partition, cursor, limit });
            let Reply::EntryPage(rest, entries) = self.context.call(scan).await? else {
                return Err(unexpected_reply());
            };
            self.add(&mut gathered, entries, None).await?;
            next = rest;
        }
        Ok(Reply::ProjectedPage(next, gathered.results))
    }

    async fn add(&self, gathered: &mut Gathered, mut entries: Entries, pager: Option<&Pager>) -> Result<()> {
        let Query { filter, select, paging } = self.query;
        if let Some(predicate) = paging.as_ref().and_then(|paging| paging.predicate.as_ref()).or(filter.as_ref()) {
            let matches = self.run(Task::Filter { predicate: predicate.clone(), entries: entries.clone() }).await?;
            entries = pick(entries, matches);
        }
        let task = match (pager.zip(paging.as_ref()), select) {
            (Some((pager, paging)), _) => {
                entries.append(&mut gathered.entries);
                let sort = Task::Sort {
                    comparator: paging.comparator.clone(),
                    is_by_value: *select == Select::Values,
                    after: pager.anchor().cloned(),
                    entries: entries.clone(),
                };
                gathered.entries = pick(entries, self.run(sort).await?);
                gathered.entries.truncate(pager.wanted());
                gathered.bytes = size_of_all(&gathered.entries);
                return Ok(());
            }
            (_, Select::Project(projection)) => Task::Project { projection: projection.clone(), entries },
            (_, Select::Aggregate(aggregator)) => Task::Accumulate { aggregator: aggregator.clone(), entries },
            (_, Select::Keys | Select::Values | Select::Entries) => {
                gathered.bytes += size_of_all(&entries);
                gathered.entries.append(&mut entries);
                return Ok(());
            }
        };
        let results = self.run(task).await?.values;
        gathered.bytes += results.iter().flatten().map(Data::size_in_list).sum::<usize>();
        gathered.results.extend(results);
        Ok(())
    }

    async fn run(&self, task: Task) -> Result<Output> {
        self.context.run(Kind::Map, self.map, task, self.context.deadline(self.map)).await
    }
}

/// The entries whose keys a worker has named, in its order.
pub(super) fn pick(entries: Entries, named: Output) -> Entries {
    let mut entries = BTreeMap::from_iter(entries);
    named.values.into_iter().flatten().filter_map(|key| entries.remove_entry(&key)).collect()
}

fn size_of_all(entries: &[(Data, Data)]) -> usize {
    entries.iter().map(|(key, value)| key.size_in_list() + value.size_in_list()).sum()
}
