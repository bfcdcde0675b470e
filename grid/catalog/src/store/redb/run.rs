//! A run: sorted entries that never change once they are written.
//!
//! It is cut into *segments*, and those into [`block`]s. Each segment has a summary, which is kept in memory. So a search
//! of a run reads one block, and usually none if the key is not there.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use filbert_io::database::DiskError;
use redb::{AccessGuard, OwnedAccessGuard, ReadOnlyTable, ReadableTable, Table};
use serde::{Deserialize, Serialize};

use super::{
    Raw, Sizes,
    block::{self, Entry, Place},
    filter::{Filter, KeyHash},
    merged::Cursor,
};
use crate::seal::{seal, unseal};

/// Blocks, or summaries, by their addresses.
pub(super) type Shelf = ReadOnlyTable<u128, Raw>;

/// What the manifest says of a run. The layout is frozen.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Extent {
    pub(super) run: u64,
    /// It grows at the end while a merge writes the run, and shrinks at the start while one reads it.
    pub(super) segments: Range<u32>,
}

pub(super) struct Run {
    pub(super) extent: Extent,
    segments: Vec<Segment>,
}

#[derive(Clone)]
struct Segment {
    number: u32,
    /// It lists at least one block.
    summary: Arc<Summary>,
}

/// The layout is frozen.
#[derive(Serialize, Deserialize)]
struct Summary {
    blocks: Box<[Bound]>,
    filter: Filter,
    bytes: u64,
}

/// A block, with a key that is above all those of the blocks before it, and above none of its own.
#[derive(Serialize, Deserialize)]
struct Bound {
    block: u32,
    key: Box<[u8]>,
}

/// The block of each run that was last searched, with its address. Keys often come in order.
#[derive(Default)]
pub(super) struct LastRead(BTreeMap<u64, (u128, Option<OwnedAccessGuard<Raw>>)>);

/// Gathers a summary, from the keys of its segment in order.
#[derive(Default)]
struct Summariser {
    blocks: Vec<Bound>,
    hashes: Vec<KeyHash>,
    last_key: Vec<u8>,
    bytes: u64,
}

/// Where runs are written, and removed.
pub(super) struct Shelves<'t> {
    pub(super) blocks: Table<'t, u128, Raw>,
    pub(super) summaries: Table<'t, u128, Raw>,
}

/// Adds segments to the end of a run.
pub(super) struct RunWriter<'a, 't> {
    shelves: &'a mut Shelves<'t>,
    extent: &'a mut Extent,
    sizes: Sizes,
    block: Vec<u8>,
    block_number: u32,
    summariser: Summariser,
    written: u64,
}

pub(super) struct RunCursor<'a> {
    shelf: &'a Shelf,
    run: &'a Run,
    /// The next block to read, by its segment's place in the run and its own place in that.
    next: (usize, usize),
    block: Option<AccessGuard<'a, Raw>>,
    place: Place,
}

/// A segment's summary has the address of its first block.
fn address(run: u64, segment: u32, block: u32) -> u128 {
    u128::from(run) << 64 | u128::from(segment) << 32 | u128::from(block)
}

impl Run {
    /// Takes what summaries it can from the run as it was `earlier`.
    pub(super) fn load(
        extent: &Extent,
        earlier: Option<&Self>,
        summaries: &Shelf,
        blocks: &Shelf,
    ) -> Result<Self, DiskError> {
        let known = earlier.map_or(&[][..], |run| &run.segments);
        let mut segments = Vec::new();
        for number in extent.segments.clone() {
            if let Ok(place) = known.binary_search_by_key(&number, |segment| segment.number) {
                segments.push(known[place].clone());
                continue;
            }
            let stored = summaries.get(address(extent.run, number, 0))?.and_then(|sealed| unseal(sealed.value()));
            let summary: Summary = stored.map_or_else(|| Summary::remake(blocks, extent.run, number), Ok)?;
            segments.extend((!summary.blocks.is_empty()).then(|| Segment { number, summary: summary.into() }));
        }
        Ok(Self { extent: extent.clone(), segments })
    }

    /// Shows `found` what the run has for a key, which may be that it was deleted.
    pub(super) fn find<T>(
        &self,
        shelf: &Shelf,
        last_read: &mut LastRead,
        key: &[u8],
        hash: KeyHash,
        found: impl FnOnce(Entry<'_>) -> T,
    ) -> Result<Option<T>, DiskError> {
        let segment = self.segments.get(self.segment_of(key)).filter(|it| it.summary.filter.may_contain(hash));
        let Some(Segment { number, summary }) = segment else { return Ok(None) };
        let address = address(self.extent.run, *number, summary.blocks[summary.block_of(key)].block);
        let (read, block) = last_read.0.entry(self.extent.run).or_default();
        if *read != address {
            *block = shelf.get_owned(address)?;
            *read = address;
        }
        let block = block.as_ref().map_or(&[][..], OwnedAccessGuard::value);
        let place = block::places(block, 0).find(|place| place.is_of(key, hash, block));
        Ok(place.map(|place| found(place.entry(block))))
    }

    pub(super) fn cursor<'a>(&'a self, shelf: &'a Shelf, from: &[u8]) -> Result<RunCursor<'a>, DiskError> {
        let segment = self.segment_of(from);
        let next = (segment, self.segments.get(segment).map_or(0, |it| it.summary.block_of(from)));
        let mut cursor = RunCursor { shelf, run: self, next, block: None, place: Place::default() };
        cursor.seek(from).map(|()| cursor)
    }

    /// Removes the segments that have no key from `kept` on, or with `None` all. Returns what is left, and the bytes freed.
    pub(super) fn trim(&self, shelves: &mut Shelves<'_>, kept: Option<&[u8]>) -> Result<(Extent, u64), DiskError> {
        let Extent { run, segments } = self.extent.clone();
        let (removed, left) = self.segments.split_at(kept.map_or(self.segments.len(), |key| self.segment_of(key)));
        for Segment { number, summary } in removed {
            shelves.summaries.remove(address(run, *number, 0))?;
            for bound in &summary.blocks {
                shelves.blocks.remove(address(run, *number, bound.block))?;
            }
        }
        let start = left.first().map_or(segments.end, |segment| segment.number);
        Ok((Extent { run, segments: start..segments.end }, removed.iter().map(|segment| segment.summary.bytes).sum()))
    }

    fn segment_of(&self, key: &[u8]) -> usize {
        self.segments.get(1..).unwrap_or_default().partition_point(|segment| &*segment.summary.blocks[0].key <= key)
    }
}

impl Summary {
    /// A summary that is damaged costs only a reading of its segment.
    fn remake(shelf: &Shelf, run: u64, segment: u32) -> Result<Self, DiskError> {
        let mut summariser = Summariser::default();
        for stored in shelf.range(address(run, segment, 0)..=address(run, segment, u32::MAX))? {
            let (address, block) = stored?;
            let block = block.value();
            for place in block::places(block, 0).filter(|place| place.is_sound(block)) {
                summariser.add(address.value() as u32, place.entry(block));
            }
        }
        Ok(summariser.finish())
    }

    fn block_of(&self, key: &[u8]) -> usize {
        self.blocks[1..].partition_point(|bound| &*bound.key <= key)
    }
}

impl Summariser {
    fn add(&mut self, block: u32, entry @ (key, _): Entry<'_>) {
        if self.blocks.last().is_none_or(|last| last.block != block) {
            // It takes only as much of the key as sets it apart from the one before, where that is known.
            let common = key.iter().zip(&self.last_key).take_while(|(one, other)| one == other).count();
            let length = if self.blocks.is_empty() { key.len() } else { key.len().min(common + 1) };
            self.blocks.push(Bound { block, key: key[..length].into() });
        }
        key.clone_into(&mut self.last_key);
        self.hashes.push(KeyHash::of(key));
        self.bytes += block::size(entry) as u64;
    }

    fn finish(self) -> Summary {
        Summary { blocks: self.blocks.into(), filter: Filter::of(&self.hashes), bytes: self.bytes }
    }
}

impl<'a, 't> RunWriter<'a, 't> {
    pub(super) fn new(shelves: &'a mut Shelves<'t>, extent: &'a mut Extent, sizes: Sizes) -> Self {
        Self {
            shelves,
            extent,
            sizes,
            block: Vec::new(),
            block_number: 0,
            summariser: Summariser::default(),
            written: 0,
        }
    }

    /// The key must be above all that the run has.
    pub(super) fn push(&mut self, entry: Entry<'_>) -> Result<(), DiskError> {
        if self.block.len() + block::size(entry) > self.sizes.block {
            self.end_block()?;
            if self.summariser.bytes >= self.sizes.segment {
                self.end_segment()?;
            }
        }
        block::append(&mut self.block, entry);
        self.summariser.add(self.block_number, entry);
        Ok(())
    }

    /// Returns how many bytes it has written.
    pub(super) fn finish(mut self) -> Result<u64, DiskError> {
        self.end_block()?;
        self.end_segment().map(|()| self.written)
    }

    fn end_block(&mut self) -> Result<(), DiskError> {
        if !self.block.is_empty() {
            let address = address(self.extent.run, self.extent.segments.end, self.block_number);
            self.shelves.blocks.insert(address, &*self.block)?;
            self.block.clear();
            self.block_number += 1;
        }
        Ok(())
    }

    fn end_segment(&mut self) -> Result<(), DiskError> {
        if std::mem::take(&mut self.block_number) > 0 {
            let summary = std::mem::take(&mut self.summariser).finish();
            self.shelves.summaries.insert(address(self.extent.run, self.extent.segments.end, 0), &*seal(&summary))?;
            self.extent.segments.end += 1;
            self.written += summary.bytes;
        }
        Ok(())
    }
}

impl RunCursor<'_> {
    /// Goes on to the next sound entry whose key is not below `from`.
    fn seek(&mut self, from: &[u8]) -> Result<(), DiskError> {
        loop {
            let block = self.block.as_ref().map_or(&[][..], AccessGuard::value);
            let mut places = block::places(block, self.place.end());
            if let Some(place) = places.find(|place| place.key(block) >= from && place.is_sound(block)) {
                self.place = place;
                return Ok(());
            }
            drop(places);
            self.block = None;
            self.place = Place::default();
            let (segment, place) = self.next;
            let Some(Segment { number, summary }) = self.run.segments.get(segment) else { return Ok(()) };
            self.next = if place + 1 < summary.blocks.len() { (segment, place + 1) } else { (segment + 1, 0) };
            self.block = self.shelf.get(address(self.run.extent.run, *number, summary.blocks[place].block))?;
        }
    }
}

impl Cursor for RunCursor<'_> {
    fn entry(&self) -> Option<Entry<'_>> {
        self.block.as_ref().map(|block| self.place.entry(block.value()))
    }

    fn advance(&mut self) -> Result<(), DiskError> {
        self.seek(&[])
    }
}
