//! A keeper's log: every change to the content of its own copy, numbered in the order of the commits.
//!
//! An [`Item`] names the id that changed and holds the version that it replaced. An id's entry has the number of its
//! latest item, and each replaced version that of the item before. So the log read forwards is the change feed, and one
//! id's items followed backwards are its history. The oldest items are trimmed, by age and by size.
//!
//! A store that is put back to a backup gives the same numbers to other changes. So each load of a store begins a *run*
//! with a random id, and a place in the log is known by its number together with its run.

use std::sync::Arc;

use filbert_protocol::Data;
use serde::{Deserialize, Serialize};

use super::{notes, reader::Reader};
use crate::{
    record::Id,
    store::{Batch, Result},
    version::Version,
};

/// A chunk is read whole to find one item.
const CHUNK_BYTES: usize = 16 << 10;
const MAX_RUNS: usize = 1024;
/// About how much one commit trims.
const TRIMMED_BYTES: u64 = 8 << 20;

#[derive(Clone, Default)]
pub(crate) struct Log {
    pub(crate) extent: Extent,
    /// The oldest first.
    runs: Arc<[Run]>,
    /// The id of the run that began with this load.
    run: u64,
}

/// What a log has. Times are in microseconds since 1970. Stores hold this, and the types below, so the layouts are frozen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extent {
    /// The number of the latest change.
    pub(crate) last: u64,
    /// The changes up to this one are not in the log.
    pub(crate) trimmed: u64,
    /// Every change that came after this time is in the log.
    pub(crate) complete_since: u64,
    /// The latest change whose id has since lost its entry, as by a purge. Only the log still tells of that change.
    pub(crate) forgotten: u64,
    pub(crate) bytes: u64,
    /// When the latest chunk was written.
    newest: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Run {
    first: u64,
    id: u64,
}

/// Some items of one commit. Its key is the number of the last.
#[derive(Serialize, Deserialize)]
pub(crate) struct Chunk {
    /// The time of the commit. It never goes back from one chunk to the next.
    at: u64,
    items: Vec<Item>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Item {
    pub(crate) id: Id,
    /// When the new version was written, or else when it came here. It is never after the commit.
    pub(crate) written: u64,
    pub(crate) origin: Origin,
    pub(crate) replaced: Option<Past>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Origin {
    /// A user of this keeper wrote it.
    Here,
    Elsewhere,
    /// The id had versions just before it that the log lacks, or it is not known when this one was written.
    AfterGap,
}

/// A version that an id had.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Past {
    pub(crate) version: Version,
    pub(crate) body: Option<Data>,
    /// The number of the item that brought it.
    pub(crate) change: u64,
}

impl Log {
    pub(super) fn load(reader: Reader<'_>, run: u64, now: u64) -> Result<Self> {
        let extent = match reader.store.note(notes::LOG)?.map(|note| notes::unseal(&note)) {
            Some(Some(extent)) => {
                let runs = reader.store.note(notes::RUNS)?.and_then(|note| notes::unseal::<Vec<Run>>(&note));
                return Ok(Self { extent, runs: runs.unwrap_or_default().into(), run });
            }
            // No count of changes gets as far as the clock has, so no number is given twice.
            Some(None) => Extent { forgotten: now, ..Extent::after(now, now) },
            None if reader.has_entries()? => Extent::after(1, now),
            None => Extent::default(),
        };
        Ok(Self { extent, runs: Arc::default(), run })
    }

    /// Whether its places mean the same after a restart.
    pub(crate) fn is_stored(&self) -> bool {
        self.extent.last == 0 || !self.runs.is_empty()
    }

    /// The run in which a place lies. The very beginning is the same in every log.
    pub(crate) fn run_at(&self, place: u64) -> Option<u64> {
        let run = self.runs.iter().rfind(|run| run.first <= place).filter(|_| place <= self.extent.last);
        if place == 0 { Some(0) } else { run.map(|run| run.id) }
    }

    /// Adds these items to a commit, and returns the log as that commit leaves it.
    pub(super) fn append(&self, items: Vec<Item>, forgotten: u64, now: u64, batch: &mut Batch) -> Self {
        let mut log = self.clone();
        if self.runs.last().is_none_or(|run| run.id != self.run) {
            let first = if self.runs.is_empty() { self.extent.last } else { self.extent.last + 1 };
            let kept = &self.runs[self.runs.len().saturating_sub(MAX_RUNS - 1)..];
            log.runs = kept.iter().copied().chain([Run { first, id: self.run }]).collect();
            batch.notes.push((notes::RUNS.into(), Some(notes::seal(&&*log.runs))));
        }
        let extent = &mut log.extent;
        extent.forgotten = extent.forgotten.max(forgotten);
        let mut items = items.into_iter().peekable();
        while items.peek().is_some() {
            extent.newest = extent.newest.max(now);
            let mut chunk = Chunk { at: extent.newest, items: Vec::new() };
            let mut bytes = 0;
            while let Some(item) = items.next_if(|item| bytes == 0 || bytes + item.size() <= CHUNK_BYTES) {
                bytes += item.size();
                chunk.items.push(item);
            }
            let sealed = notes::seal(&chunk);
            extent.last += chunk.items.len() as u64;
            extent.bytes += sealed.len() as u64;
            batch.notes.push((notes::chunk_key(extent.last), Some(sealed)));
        }
        batch.notes.push((notes::LOG.into(), Some(notes::seal(extent))));
        log
    }

    /// The commit that takes away some of the oldest chunks, with the log as it leaves it. Chunks go while the log has
    /// over `max_bytes`, and if they were written by `expired`. `None` if there are none.
    pub(super) fn trim(&self, reader: Reader<'_>, max_bytes: u64, expired: u64) -> Result<Option<(Batch, Self)>> {
        let mut extent = self.extent;
        let mut batch = Batch::default();
        let mut freed = 0;
        reader.store.notes(notes::CHUNKS, &mut |key, note| {
            let Some(last) = notes::chunk_of(key) else { return false };
            // Those that are left of a log whose extent was damaged are not counted in the new one.
            if last > extent.trimmed {
                let at = notes::unseal::<Chunk>(note).map_or(extent.newest, |chunk| chunk.at);
                if extent.bytes <= max_bytes && at > expired {
                    return false;
                }
                extent.trimmed = last;
                extent.complete_since = extent.complete_since.max(at);
                extent.bytes = extent.bytes.saturating_sub(note.len() as u64);
            }
            batch.notes.push((key.into(), None));
            freed += note.len() as u64;
            freed < TRIMMED_BYTES
        })?;
        if batch.notes.is_empty() {
            return Ok(None);
        }
        batch.notes.push((notes::LOG.into(), Some(notes::seal(&extent))));
        Ok(Some((batch, Self { extent, ..self.clone() })))
    }

    /// The last place up to which every commit was made by `time`.
    pub(super) fn place_at(&self, reader: Reader<'_>, time: u64) -> Result<u64> {
        let mut low = self.extent.trimmed;
        let mut high = self.extent.last;
        while low < high {
            let middle = low + (high - low).div_ceil(2);
            match reader.chunk_with(middle)? {
                Some((last, chunk)) if chunk.at <= time => low = last,
                _ => high = middle - 1,
            }
        }
        Ok(low)
    }
}

impl Extent {
    /// An empty log for a store whose entries came before it. They count as changes up to `last`.
    pub(super) fn after(last: u64, now: u64) -> Self {
        Self { last, trimmed: last, complete_since: now, newest: now, ..Self::default() }
    }
}

impl Item {
    /// About how much it takes in a chunk.
    pub(super) fn size(&self) -> usize {
        let replaced = |past: &Past| 48 + past.body.as_ref().map_or(0, Data::size);
        12 + self.id.len() + self.replaced.as_ref().map_or(0, replaced)
    }
}

impl Reader<'_> {
    /// The items that follow a place without a break, with their numbers. There are none if the next is trimmed or
    /// damaged.
    pub(super) fn items_after(self, place: u64, limit: usize, max_bytes: usize) -> Result<Vec<(u64, Item)>> {
        let mut found = Vec::new();
        let mut next = place + 1;
        let mut bytes = 0;
        self.store.notes(&notes::chunk_key(next), &mut |key, note| {
            let Some((last, chunk)) = read_chunk(key, note, next) else { return false };
            let first = last + 1 - chunk.items.len() as u64;
            found.extend((first..).zip(chunk.items).skip_while(|&(number, _)| number < next));
            next = last + 1;
            bytes += note.len();
            found.len() < limit && bytes < max_bytes
        })?;
        found.truncate(limit);
        Ok(found)
    }

    /// The item with this number, if it is one of this id's.
    pub(super) fn item(self, number: u64, id: &str) -> Result<Option<Item>> {
        let Some(before) = number.checked_sub(1) else { return Ok(None) };
        Ok(self.items_after(before, 1, 0)?.pop().map(|(_, item)| item).filter(|item| *item.id == *id))
    }

    fn chunk_with(self, number: u64) -> Result<Option<(u64, Chunk)>> {
        let mut found = None;
        self.store.notes(&notes::chunk_key(number), &mut |key, note| {
            found = read_chunk(key, note, number);
            false
        })?;
        Ok(found)
    }
}

/// The chunk in a note, with the number of its last item, if it has the item `wanted`.
fn read_chunk(key: &[u8], note: &[u8], wanted: u64) -> Option<(u64, Chunk)> {
    let last = notes::chunk_of(key)?;
    let chunk: Chunk = notes::unseal(note)?;
    (last.checked_sub(chunk.items.len() as u64)? < wanted && last < u64::MAX).then_some((last, chunk))
}
