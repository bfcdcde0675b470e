//! One partition's part in a query, in steps that are each short enough to take under its lock.
//!
//! An index is no part of the replicated state. A primary builds it when a query first wants it, keeps
//! it current from then on, and may drop it at any time. It only narrows down which entries to test.

use filbert_protocol::{Cursor, Data, IndexSpec, Name, Result, codec};
use filbert_query::{Index, Plan, Probe, Row, Schemas};
use xxhash_rust::xxh3::xxh3_128;

use super::{Map, Maps};
use crate::structures::{
    Region,
    keyed::{Entry, Keyed, Place},
};

// One step ends at either of these.
const STEP_ENTRIES: u32 = 512;
const STEP_BYTES: u64 = 256 << 10;
/// With more candidates than this an index saves too little, and a step would be long.
const MAX_CANDIDATES: usize = 2048;

/// What a query asks of each partition.
pub struct Search<'a> {
    pub map: &'a Name,
    pub schemas: &'a Schemas,
    /// The indexes to build before searching.
    pub indexes: &'a [WantedIndex<'a>],
    /// With `None`, the search only builds the indexes.
    pub plan: Option<&'a Plan>,
    /// What to look up in the first of the indexes.
    pub probe: Option<&'a Probe>,
    /// Without room for more, an index that is not complete stays as it is, and the entries are scanned.
    pub has_room: &'a (dyn Fn() -> bool + Sync),
}

/// An index that a query wants.
pub struct WantedIndex<'a> {
    spec: &'a IndexSpec,
    /// A hash of `spec`. Comparing the attributes themselves would cost each partition two cache misses.
    id: u128,
}

impl<'a> WantedIndex<'a> {
    pub fn new(spec: &'a IndexSpec) -> Self {
        Self { spec, id: xxh3_128(&codec::encode(spec)) }
    }
}

#[derive(Default)]
pub(super) struct Indexes(Vec<PartialIndex>);

/// An index, with how far it has been built.
struct PartialIndex {
    id: u128,
    index: Index,
    /// The entries from here on are not in the index yet.
    unbuilt: Option<Cursor>,
}

impl Maps {
    /// Adds to `found` some matches from `cursor` on, and returns where the next step begins.
    pub(in crate::structures) fn search(
        &mut self,
        search: &Search<'_>,
        cursor: Cursor,
        found: &mut Vec<(Data, Data)>,
    ) -> Result<Option<Cursor>> {
        let Some(Map { entries, indexes, .. }) = self.maps.get_mut(search.map) else { return Ok(None) };
        let mut candidates = None;
        for wanted in search.indexes.iter().filter(|_| cursor == Cursor::START) {
            if let Some(index) = indexes.complete(wanted) {
                candidates = search.probe.and_then(|probe| index.candidates(probe, MAX_CANDIDATES));
            } else if (search.has_room)() {
                self.allocated -= indexes.footprint();
                let grown = indexes.grow(wanted, entries, search.schemas);
                self.allocated += indexes.footprint();
                return grown.map(|()| Some(cursor));
            }
        }
        let Some(plan) = search.plan else { return Ok(None) };
        let (next, entries) = match candidates {
            Some(places) => (None, places.into_iter().flat_map(|place| entries.at(Place(place))).collect()),
            None => entries.page(cursor, STEP_ENTRIES, STEP_BYTES),
        };
        for entry in entries {
            if plan.matches(entry.row(), search.schemas)? {
                found.push((entry.key(), entry.value()));
            }
        }
        Ok(next)
    }

    /// Where in its index a search will look first.
    pub(in crate::structures) fn locate_search(&self, search: &Search<'_>) -> Option<Region> {
        let id = search.indexes.first()?.id;
        let indexes = &self.maps.get(search.map)?.indexes.0;
        indexes.iter().find(|partial| partial.id == id)?.index.locate(search.probe?).map(Region::of)
    }
}

impl Indexes {
    #[inline]
    pub(super) fn footprint(&self) -> usize {
        self.0.iter().map(|partial| partial.index.footprint()).sum()
    }

    #[inline]
    pub(super) fn insert(&mut self, key: &Data, value: &Data) {
        if !self.0.is_empty() {
            self.change(Row { key: key.packed(), value: value.packed() }, Index::insert);
        }
    }

    #[inline]
    pub(super) fn remove(&mut self, row: Row<'_>) {
        if !self.0.is_empty() {
            self.change(row, Index::remove);
        }
    }

    /// An index that meets a schema newer than itself is dropped, and built again with that schema.
    fn change(&mut self, row: Row<'_>, change: fn(&mut Index, u32, Row<'_>) -> Result<()>) {
        let place = Place::of(row.key);
        self.0.retain_mut(|PartialIndex { index, unbuilt, .. }| {
            unbuilt.is_some_and(|cursor| Place::from(cursor) <= place) || change(index, place.0, row).is_ok()
        });
    }

    fn complete(&self, wanted: &WantedIndex<'_>) -> Option<&Index> {
        self.0.iter().find(|partial| partial.id == wanted.id && partial.unbuilt.is_none()).map(|partial| &partial.index)
    }

    /// Builds one more step of an index.
    fn grow(&mut self, &WantedIndex { spec, id }: &WantedIndex<'_>, entries: &Keyed, schemas: &Schemas) -> Result<()> {
        let at = self.0.iter().position(|partial| partial.id == id).unwrap_or_else(|| {
            let index = Index::new(spec.clone(), schemas.clone());
            self.0.push(PartialIndex { id, index, unbuilt: Some(Cursor::START) });
            self.0.len() - 1
        });
        let Some(cursor) = self.0[at].unbuilt else { return Ok(()) };
        let partial = &mut self.0[at];
        let (next, page) = entries.page(cursor, STEP_ENTRIES, STEP_BYTES);
        partial.unbuilt = next;
        let added =
            page.into_iter().map(Entry::row).try_for_each(|row| partial.index.insert(Place::of(row.key).0, row));
        added.inspect_err(|_| drop(self.0.remove(at)))
    }
}
