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

/// How many entries, or bytes of them, one step reads.
const STEP: (usize, usize) = (512, 256 << 10);
/// With more candidates than this an index saves too little, and a step would be long.
const MAX_CANDIDATES: usize = 2048;

/// What a query asks of each partition.
pub struct Search<'a> {
    pub map: &'a Name,
    pub schemas: &'a Schemas,
    /// Those to build first.
    pub indexes: &'a [Wanted<'a>],
    /// `None` finds nothing.
    pub plan: Option<&'a Plan>,
    /// For the first of the indexes.
    pub probe: Option<&'a Probe>,
}

/// An index, with a hash by which to know it. To compare its attributes would cost each partition two cache misses.
pub struct Wanted<'a>(&'a IndexSpec, u128);

impl<'a> Wanted<'a> {
    pub fn new(spec: &'a IndexSpec) -> Self {
        Self(spec, xxh3_128(&codec::encode(spec)))
    }
}

#[derive(Default)]
pub(super) struct Indexes(Vec<Growing>);

struct Growing {
    name: u128,
    index: Index,
    /// The entries from here on are not in it yet.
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
        for spec in search.indexes.iter().filter(|_| cursor == Cursor::START) {
            let Some(index) = indexes.grow(spec, entries, search.schemas)? else { return Ok(Some(cursor)) };
            candidates = search.probe.and_then(|probe| index.candidates(probe, MAX_CANDIDATES));
        }
        let Some(plan) = search.plan else { return Ok(None) };
        let (next, entries) = match candidates {
            Some(places) => (None, places.into_iter().flat_map(|place| entries.at(Place(place))).collect()),
            None => entries.page_within(cursor, STEP),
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
        let (&Wanted(_, name), indexes) = (search.indexes.first()?, &self.maps.get(search.map)?.indexes.0);
        indexes.iter().find(|growing| growing.name == name)?.index.locate(search.probe?).map(Region::of)
    }
}

impl Indexes {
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
        self.0.retain_mut(|Growing { index, unbuilt, .. }| {
            unbuilt.is_some_and(|cursor| Place::from(cursor) <= place) || change(index, place.0, row).is_ok()
        });
    }

    /// The index if it is whole. Otherwise it grows by a step.
    fn grow(&mut self, &Wanted(spec, name): &Wanted<'_>, entries: &Keyed, schemas: &Schemas) -> Result<Option<&Index>> {
        let at = self.0.iter().position(|growing| growing.name == name).unwrap_or_else(|| {
            let index = Index::new(spec.clone(), schemas.clone());
            self.0.push(Growing { name, index, unbuilt: Some(Cursor::START) });
            self.0.len() - 1
        });
        let Some(cursor) = self.0[at].unbuilt else { return Ok(Some(&self.0[at].index)) };
        let (growing, page) = (&mut self.0[at], entries.page_within(cursor, STEP));
        growing.unbuilt = page.0;
        let added =
            page.1.into_iter().map(Entry::row).try_for_each(|row| growing.index.insert(Place::of(row.key).0, row));
        added.inspect_err(|_| drop(self.0.remove(at))).map(|()| None)
    }
}
