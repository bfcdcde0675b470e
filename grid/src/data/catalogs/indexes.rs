//! The indexes of this member's copy of one catalog.
//!
//! As with a map, an index is only in memory. It is built when a query first wants it, is kept current by each commit from
//! then on, and may be dropped at any time. It only narrows down which records are read.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use filbert_catalog::{ContentChange, Keeper, Place};
use filbert_io::{Budget, Charge};
use filbert_protocol::{Data, IndexSpec, PartitionId, Plain, Result};
use filbert_query::{Index, Probe, Row, Schemas};
use parking_lot::Mutex;

/// Each candidate is a read of its own. With more than this many, the catalog is scanned instead.
const MAX_CANDIDATES: usize = 32_768;
/// About what a B-tree and the allocator add to each id.
const ID_OVERHEAD: usize = 48;

/// What a predicate sees of a record that is text or bytes, where it asks for a field.
pub(super) static WITHOUT_FIELDS: LazyLock<Data> = LazyLock::new(|| Plain::Json("{}").into());

pub(super) struct Indexes {
    memory: Arc<Budget>,
    built: Mutex<Built>,
    /// Held while one is built, so that queries share that work.
    building: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Built {
    /// See [`Keeper::watcher_epoch`].
    epoch: u64,
    indexes: Vec<CatalogIndex>,
}

struct CatalogIndex {
    spec: IndexSpec,
    /// By partition.
    parts: Vec<Part>,
    /// The ids from this one on are not in the index yet.
    unbuilt: Option<String>,
    charge: Charge,
}

/// One partition of an index.
struct Part {
    /// It knows a record by its [`Place`] within the partition.
    index: Index,
    /// The ids by their places. The store could tell those too, but only by a seek in each of its runs.
    ids: BTreeSet<(u32, Box<str>)>,
    id_bytes: usize,
}

impl Indexes {
    pub(super) fn new(memory: Arc<Budget>) -> Self {
        Self { memory, built: Mutex::default(), building: tokio::sync::Mutex::default() }
    }

    /// Takes in a commit, or with `None` drops the indexes. So does a member that is full.
    pub(super) fn follow(&self, changes: Option<&[ContentChange]>) {
        let indexes = &mut self.built.lock().indexes;
        let Some(changes) = changes.filter(|_| self.has_room()) else { return indexes.clear() };
        // An index that meets a schema newer than itself is built again with that schema.
        indexes.retain_mut(|index| index.follow(changes).is_ok());
    }

    /// The ids of all the records that may match, in no order. `None` if the catalog must be scanned.
    pub(super) fn candidates(&self, keeper: &Keeper, spec: &IndexSpec, probe: &Probe) -> Option<Vec<String>> {
        let epoch = keeper.watcher_epoch();
        let built = self.built.lock();
        let index = built.complete(spec).filter(|_| epoch == Some(built.epoch))?;
        let mut ids = Vec::new();
        for part in &index.parts {
            let places = part.index.candidates(probe, MAX_CANDIDATES.checked_sub(ids.len())?)?;
            ids.extend(places.into_iter().flat_map(|place| part.ids_at(place)));
        }
        Some(ids)
    }

    pub(super) fn is_built(&self, keeper: &Keeper, spec: &IndexSpec) -> bool {
        let epoch = keeper.watcher_epoch();
        let built = self.built.lock();
        epoch == Some(built.epoch) && built.complete(spec).is_some()
    }

    /// Builds an index, as far as memory allows, and unless the store is damaged or the index is dropped meanwhile.
    pub(super) async fn build(self: &Arc<Self>, keeper: &Keeper, spec: &IndexSpec, schemas: &Schemas) -> Result<()> {
        let _building = self.building.lock().await;
        let Some(epoch) = keeper.watcher_epoch().filter(|_| self.has_room()) else { return Ok(()) };
        self.built.lock().begin(epoch, spec, || CatalogIndex::new(spec, schemas, self.memory.charge(0)));
        let unbuilt = || self.built.lock().indexes.iter().find(|it| it.spec == *spec)?.unbuilt.clone();
        while let Some(from) = unbuilt().filter(|_| self.has_room()) {
            let indexes = self.clone();
            let (spec, start) = (spec.clone(), from.clone());
            let grow = move |records: Vec<(Arc<str>, Data)>, next: Option<String>| {
                // An earlier query may have given up on this very step, which was then taken all the same.
                let is_next = |index: &CatalogIndex| index.spec == spec && index.unbuilt.as_ref() == Some(&start);
                indexes
                    .built
                    .lock()
                    .indexes
                    .retain_mut(|index| !is_next(index) || index.grow(&records, next.clone()).is_ok());
            };
            keeper.visit(from, grow).await?;
        }
        Ok(())
    }

    fn has_room(&self) -> bool {
        self.memory.used() < self.memory.limit()
    }
}

impl Built {
    fn complete(&self, spec: &IndexSpec) -> Option<&CatalogIndex> {
        self.indexes.iter().find(|index| index.spec == *spec && index.unbuilt.is_none())
    }

    fn begin(&mut self, epoch: u64, spec: &IndexSpec, new: impl FnOnce() -> CatalogIndex) {
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.indexes.clear();
        }
        if self.indexes.iter().all(|index| index.spec != *spec) {
            self.indexes.push(new());
        }
    }
}

impl CatalogIndex {
    fn new(spec: &IndexSpec, schemas: &Schemas, charge: Charge) -> Self {
        let parts = PartitionId::all()
            .map(|_| Part { index: Index::new(spec.clone(), schemas.clone()), ids: BTreeSet::new(), id_bytes: 0 })
            .collect();
        Self { spec: spec.clone(), parts, unbuilt: Some(String::new()), charge }
    }

    fn follow(&mut self, changes: &[ContentChange]) -> Result<()> {
        for ContentChange { id, record, old, .. } in changes {
            if self.unbuilt.as_deref().is_none_or(|unbuilt| &**id < unbuilt) {
                old.iter().try_for_each(|old| self.change(id, old, Part::remove))?;
                record.iter().try_for_each(|record| self.change(id, record, Part::insert))?;
            }
        }
        self.measure();
        Ok(())
    }

    fn grow(&mut self, records: &[(Arc<str>, Data)], next: Option<String>) -> Result<()> {
        records.iter().try_for_each(|(id, record)| self.change(id, record, Part::insert))?;
        self.unbuilt = next;
        self.measure();
        Ok(())
    }

    fn change(
        &mut self,
        id: &str,
        record: &Data,
        change: fn(&mut Part, u32, &str, Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let Place { partition, within } = Place::of(id);
        let record = record.without_content_type();
        let is_whole = self.spec.attributes.first().is_some_and(|attribute| attribute == "this");
        let value = if is_whole || has_fields(&record) { &record } else { &*WITHOUT_FIELDS };
        change(&mut self.parts[partition.index()], within, id, Row::new(&id.into(), value))
    }

    fn measure(&mut self) {
        self.charge.set(self.parts.iter().map(|part| part.index.footprint() + part.id_bytes).sum());
    }
}

impl Part {
    fn insert(&mut self, place: u32, id: &str, row: Row<'_>) -> Result<()> {
        if self.ids.insert((place, id.into())) {
            self.id_bytes += id.len() + ID_OVERHEAD;
        }
        self.index.insert(place, row)
    }

    fn remove(&mut self, place: u32, id: &str, row: Row<'_>) -> Result<()> {
        if self.ids.remove(&(place, id.into())) {
            self.id_bytes -= id.len() + ID_OVERHEAD;
        }
        self.index.remove(place, row)
    }

    fn ids_at(&self, place: u32) -> impl Iterator<Item = String> {
        self.ids.range((place, Box::default())..).take_while(move |(at, _)| *at == place).map(|(_, id)| id.to_string())
    }
}

/// Whether a record is of a kind that can have fields. One in another language's own format may, and fails a query.
pub(super) fn has_fields(record: &Data) -> bool {
    matches!(record.plain(), Some(Plain::Json(_)) | None)
}
