//! Searches this member's copy of a catalog, with the predicates, aggregators and indexes that maps have.
//!
//! A catalog may mix JSON with XML, text and bytes. To a predicate those are documents that have no fields.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
    time::Duration,
};

use filbert_catalog::{Keeper, Writes};
use filbert_core::cluster::definitions::MAX_INDEXES;
use filbert_protocol::{
    Data, Error, IdRange, IndexSpec, Name, PartitionId, Query, RecordPage, Result, Select, Settlement, StoredRecord,
    Structure, codec,
};
use filbert_query::{Partial, Plan, Row, Schemas};
use tokio::{sync::oneshot, time::timeout};

use super::{
    Catalogs,
    indexes::{WITHOUT_FIELDS, has_fields},
    registry::Entry,
};
use crate::control::MAX_DEFINITION_BYTES;

const STEP_RECORDS: usize = 1000;
/// A page of a listing ends after so many steps, even if it is empty, so that no request takes long.
const STEPS_PER_PAGE: usize = 200;

/// One pass over the records that a plan admits, in the order of their ids.
pub(crate) struct Search<'a> {
    plan: &'a Plan,
    schemas: Schemas,
    /// `None` once nothing is left.
    rest: Option<(Arc<Keeper>, Rest)>,
}

/// The records that have yet to be tested.
enum Rest {
    Range(IdRange),
    /// Those that an index has found. There is one at least.
    Candidates(VecDeque<String>),
}

impl Catalogs {
    pub(crate) async fn search<'a>(&self, name: &Name, plan: &'a Plan, max_wait: Duration) -> Result<Search<'a>> {
        self.search_within(name, IdRange::default(), plan, max_wait).await
    }

    async fn search_within<'a>(
        &self,
        name: &Name,
        range: IdRange,
        plan: &'a Plan,
        max_wait: Duration,
    ) -> Result<Search<'a>> {
        self.check(name)?;
        let schemas = self.schemas();
        let Some(keeper) = self.current_keeper(name, max_wait).await? else {
            return Ok(Search { plan, schemas, rest: None });
        };
        let specs = self.index_specs(name);
        let candidates = match plan.probe(&specs) {
            Some((best, probe)) => {
                if !self.build_index(&keeper, &specs[best], max_wait / 2).await? {
                    return Err(Error::unavailable("this member is building the index that the query needs"));
                }
                self.indexes_of(name).candidates(&keeper, &specs[best], &probe)
            }
            None => None,
        };
        let rest = match candidates {
            Some(ids) => {
                let ids = BTreeSet::from_iter(ids.into_iter().filter(|id| range.contains(id)));
                (!ids.is_empty()).then(|| Rest::Candidates(ids.into_iter().collect()))
            }
            None => Some(Rest::Range(range)),
        };
        Ok(Search { plan, schemas, rest: rest.map(|rest| (keeper, rest)) })
    }

    pub(super) async fn list_records(
        &self,
        name: &Name,
        range: IdRange,
        filter: Option<Data>,
        limit: usize,
        max_wait: Duration,
    ) -> Result<RecordPage> {
        if filter.is_none() {
            let Some(keeper) = self.current_keeper(name, max_wait).await? else { return Ok(RecordPage::default()) };
            return keeper.list(&range, limit).await;
        }
        let plan = Plan::compile(&Query { filter, select: Select::Entries, paging: None })?;
        let mut search = self.search_within(name, range, &plan, max_wait).await?;
        let max_bytes = self.cluster.settings().fetch_bytes as usize;
        let mut page = RecordPage::default();
        let mut bytes = 0;
        for _ in 0..STEPS_PER_PAGE {
            for found in search.step().await? {
                bytes += found.record.as_ref().map_or(0, Data::size);
                if page.records.len() == limit || bytes > max_bytes && !page.records.is_empty() {
                    return Ok(RecordPage { next: found.id, has_more: true, ..page });
                }
                page.records.push(found);
            }
            if search.is_over() || page.records.len() == limit {
                break;
            }
        }
        Ok(RecordPage { has_more: !search.is_over(), next: search.next_id().unwrap_or_default().into(), ..page })
    }

    /// Deletes the records that a plan admits, except any that change meanwhile.
    pub(crate) async fn remove_matches(&self, name: &Name, plan: &Plan, max_wait: Duration) -> Result<()> {
        let mut search = self.search(name, plan, max_wait).await?;
        let mut has_removed = false;
        let removal = async {
            while !search.is_over() {
                let delete = |StoredRecord { id, revision, .. }| Settlement {
                    id,
                    revision,
                    keys: Vec::new(),
                    writes: true,
                    record: None,
                };
                let deletes = Vec::from_iter(search.step().await?.into_iter().map(delete));
                if !deletes.is_empty() {
                    self.write(name, Writes::settle(&self.context, deletes)?).await?;
                    has_removed = true;
                }
            }
            Ok::<_, Error>(())
        };
        removal.await.map_err(|error| match has_removed {
            true => Error::outcome_unknown(format!("some records were removed, and then {error}")),
            false => error,
        })
    }

    /// Has every keeper use these indexes, and begins to build them here. It needs no quorum.
    pub(crate) async fn add_indexes(&self, name: &Name, indexes: Vec<IndexSpec>, max_wait: Duration) -> Result<()> {
        self.check(name)?;
        let known = self.index_specs(name);
        let new = Vec::from_iter(indexes.iter().filter(|index| !known.contains(index)));
        if self.registry().indexes.len() + new.len() > MAX_INDEXES
            || new.iter().any(|it| codec::size(it) > MAX_DEFINITION_BYTES)
        {
            return Err(Error::invalid("a cluster's catalogs may have 4,096 indexes, of up to 64 KiB each"));
        }
        let entries = new.into_iter().map(|index| Entry::Index { catalog: name.clone(), index: index.clone() });
        self.register(entries.collect(), Vec::new()).await?;
        let Some(keeper) = self.current_keeper(name, max_wait).await? else { return Ok(()) };
        for index in &indexes {
            self.build_index(&keeper, index, max_wait / 2 / indexes.len() as u32).await?;
        }
        Ok(())
    }

    /// Says whether the work has ended within `max_wait`. If not, it goes on.
    async fn build_index(&self, keeper: &Arc<Keeper>, spec: &IndexSpec, max_wait: Duration) -> Result<bool> {
        let indexes = self.indexes_of(&keeper.name);
        if indexes.is_built(keeper, spec) {
            return Ok(true);
        }
        let (keeper, spec, schemas) = (keeper.clone(), spec.clone(), self.schemas());
        let (done, built) = oneshot::channel();
        self.host.spawn(async move { _ = done.send(indexes.build(&keeper, &spec, &schemas).await) });
        timeout(max_wait, built).await.ok().and_then(Result::ok).map_or(Ok(false), |result| result.map(|()| true))
    }

    pub(super) async fn forget_indexes(&self, name: &Name) -> Result<()> {
        self.indexes_of(name).follow(None);
        let ids = self.index_specs(name).into_iter().map(|index| Entry::Index { catalog: name.clone(), index }.id());
        self.register(Vec::new(), ids.collect()).await?;
        if !self.cluster.is_connected(&self.cluster.state()) {
            return Ok(());
        }
        self.cluster.definitions.drop_indexes(&Structure::map_of_catalog(name)).await
    }

    /// Those that came from a backup are in the cluster's state, and the rest in the registry.
    fn index_specs(&self, name: &Name) -> Vec<IndexSpec> {
        let mut specs = self.cluster.state().indexes.get(&Structure::map_of_catalog(name)).cloned().unwrap_or_default();
        specs.extend(self.registry().indexes.iter().filter(|(of, _)| of == name).map(|(_, index)| index.clone()));
        specs
    }

    fn schemas(&self) -> Schemas {
        let mut schemas = self.cluster.state().schemas.clone();
        self.registry().schemas.values().for_each(|schema| schemas.insert(schema.clone()));
        schemas
    }
}

impl Search<'_> {
    pub(crate) fn is_over(&self) -> bool {
        self.rest.is_none()
    }

    /// What the plan makes of the next matches, up to about `max_bytes` of it.
    pub(crate) async fn gather(&mut self, max_bytes: usize) -> Result<Partial> {
        let mut partial = self.plan.begin();
        while !self.is_over() && partial.size() < max_bytes {
            for StoredRecord { id, record, .. } in self.step().await? {
                let key = Data::from(&*id);
                let add = |value: &Data| self.plan.add(&mut partial, key.clone(), value.clone(), &self.schemas);
                record.map_or(Ok(()), |record| read_fields(&record, add))?;
            }
        }
        Ok(partial)
    }

    /// Tests some more records, and returns those that match.
    async fn step(&mut self) -> Result<Vec<StoredRecord>> {
        let Some((keeper, rest)) = &mut self.rest else { return Ok(Vec::new()) };
        let (records, has_more) = match rest {
            Rest::Range(range) => {
                let RecordPage { records, next, has_more } = keeper.list(range, STEP_RECORDS).await?;
                range.from = next;
                (records, has_more)
            }
            Rest::Candidates(ids) => {
                let count = ids.len().min(STEP_RECORDS);
                let records = keeper.records_of(&ids.make_contiguous()[..count]).await?;
                ids.drain(..records.len());
                (records, !ids.is_empty())
            }
        };
        self.rest.take_if(|_| !has_more);
        let mut matches = Vec::new();
        for found in records.into_iter().filter(|it| self.plan.admits(PartitionId::of_text(&it.id))) {
            let key = Data::from(&*found.id);
            let test = |value: &Data| self.plan.matches(Row::new(&key, value), &self.schemas);
            let is_match = found.record.as_ref().map_or(Ok(false), |record| read_fields(record, test));
            if is_match.map_err(|error| Error::new(error.kind(), format!("record `{:.200}`: {error}", found.id)))? {
                matches.push(found);
            }
        }
        Ok(matches)
    }

    fn next_id(&self) -> Option<&str> {
        match &self.rest.as_ref()?.1 {
            Rest::Range(range) => Some(&range.from),
            Rest::Candidates(ids) => ids.front().map(String::as_str),
        }
    }
}

/// Reads a record as it is, or if it is of a kind that has no fields and one is asked for, as an empty object.
fn read_fields<T>(record: &Data, mut read: impl FnMut(&Data) -> Result<T>) -> Result<T> {
    let record = record.without_content_type();
    read(&record).or_else(|error| if has_fields(&record) { Err(error) } else { read(&WITHOUT_FIELDS) })
}
