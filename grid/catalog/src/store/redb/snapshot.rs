//! Reads a tree as one commit left it.

use std::{cell::RefCell, collections::BTreeMap, sync::Arc};

use filbert_io::database::DiskError;
use redb::{AccessGuard, ReadOnlyTable, ReadableTable, ReadableTableMetadata};

use super::{
    Raw,
    block::{self, Entry},
    filter::KeyHash,
    manifest::{Compaction, Manifest},
    merged::{Cursor, Merged},
    run::{Extent, LastRead, Run, Shelf},
};
use crate::seal::unseal;

/// A table that was never written is `None`.
pub(super) struct Snapshot {
    pub(super) head: Option<ReadOnlyTable<Raw, Raw>>,
    pub(super) deleted: Option<ReadOnlyTable<Raw, Raw>>,
    pub(super) blocks: Option<Shelf>,
    pub(super) runs: Arc<Runs>,
    pub(super) last_read: RefCell<LastRead>,
}

/// A manifest, with the summaries of all its runs.
#[derive(Default)]
pub(super) struct Runs {
    pub(super) sealed: Vec<u8>,
    pub(super) manifest: Manifest,
    by_number: BTreeMap<u64, Arc<Run>>,
}

struct HeadCursor<'a> {
    range: redb::Range<'a, Raw, Raw>,
    current: Option<(AccessGuard<'a, Raw>, AccessGuard<'a, Raw>)>,
    are_deleted: bool,
}

impl Runs {
    /// Reads only the summaries that `self` lacks. `None` if the manifest is damaged.
    pub(super) fn updated(&self, sealed: &[u8], summaries: &Shelf, blocks: &Shelf) -> Result<Option<Self>, DiskError> {
        let Some(manifest) = unseal::<Manifest>(sealed) else { return Ok(None) };
        let load = |extent: &Extent| match self.by_number.get(&extent.run) {
            Some(run) if run.extent == *extent => Ok((extent.run, run.clone())),
            earlier => Ok((extent.run, Run::load(extent, earlier.map(Arc::as_ref), summaries, blocks)?.into())),
        };
        let by_number = manifest.extents().map(load).collect::<Result<_, DiskError>>()?;
        Ok(Some(Self { sealed: sealed.into(), manifest, by_number }))
    }

    pub(super) fn get(&self, extent: &Extent) -> &Run {
        &self.by_number[&extent.run]
    }
}

impl Snapshot {
    pub(super) fn get<T>(&self, key: &[u8], read: impl Fn(&[u8]) -> T) -> Result<Option<T>, DiskError> {
        if let Some(head) = &self.head
            && let Some(value) = head.get(key)?
        {
            return Ok(Some(read(value.value())));
        }
        if let Some(deleted) = &self.deleted
            && deleted.get(key)?.is_some()
        {
            return Ok(None);
        }
        Ok(self.find_in_runs(key, |(_, value)| value.map(&read))?.flatten())
    }

    /// The size of the key's newest entry in the runs, unless that says that it was deleted.
    pub(super) fn size_in_runs(&self, key: &[u8]) -> Result<Option<u64>, DiskError> {
        Ok(self.find_in_runs(key, |entry @ (_, value)| value.map(|_| block::size(entry) as u64))?.flatten())
    }

    pub(super) fn scan(&self, from: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> bool) -> Result<(), DiskError> {
        let mut sources = self.head_cursors(from)?;
        for layer in &self.runs.manifest.layers {
            sources.extend(self.run_cursors([&layer.output], from)?);
            if let Some(Compaction { inputs, reached }) = &layer.compaction {
                sources.extend(self.run_cursors(inputs, from.max(reached))?);
            }
        }
        let mut merged = Merged::new(sources);
        while merged.entry().is_some_and(|(key, value)| value.is_none_or(|value| visit(key, value))) {
            merged.advance()?;
        }
        Ok(())
    }

    /// How many keys the head has, deleted ones included.
    pub(super) fn head_len(&self) -> Result<u64, DiskError> {
        Ok(self.head.iter().chain(&self.deleted).map(ReadOnlyTable::len).sum::<Result<_, _>>()?)
    }

    pub(super) fn head_cursors(&self, from: &[u8]) -> Result<Vec<Box<dyn Cursor + '_>>, DiskError> {
        let mut cursors = Vec::<Box<dyn Cursor>>::new();
        for (table, are_deleted) in [(&self.head, false), (&self.deleted, true)] {
            if let Some(table) = table {
                let cursor = HeadCursor { range: table.range(from..)?, current: None, are_deleted };
                cursors.push_mut(Box::new(cursor)).advance()?;
            }
        }
        Ok(cursors)
    }

    pub(super) fn run_cursors<'e>(
        &self,
        extents: impl IntoIterator<Item = &'e Extent>,
        from: &[u8],
    ) -> Result<Vec<Box<dyn Cursor + '_>>, DiskError> {
        let Some(blocks) = &self.blocks else { return Ok(Vec::new()) };
        extents.into_iter().map(|extent| Ok(Box::new(self.runs.get(extent).cursor(blocks, from)?) as _)).collect()
    }

    fn find_in_runs<T>(&self, key: &[u8], found: impl Fn(Entry<'_>) -> T) -> Result<Option<T>, DiskError> {
        let Some(blocks) = &self.blocks else { return Ok(None) };
        let hash = KeyHash::of(key);
        let last_read = &mut self.last_read.borrow_mut();
        for layer in &self.runs.manifest.layers {
            let unmerged = layer.compaction.as_ref().filter(|compaction| key >= &*compaction.reached);
            for extent in unmerged.map_or(std::slice::from_ref(&layer.output), |compaction| &compaction.inputs) {
                if let found @ Some(_) = self.runs.get(extent).find(blocks, last_read, key, hash, &found)? {
                    return Ok(found);
                }
            }
        }
        Ok(None)
    }
}

impl Cursor for HeadCursor<'_> {
    fn entry(&self) -> Option<Entry<'_>> {
        self.current.as_ref().map(|(key, value)| (key.value(), (!self.are_deleted).then(|| value.value())))
    }

    fn advance(&mut self) -> Result<(), DiskError> {
        self.current = self.range.next().transpose()?;
        Ok(())
    }
}
