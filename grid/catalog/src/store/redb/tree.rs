//! One ordered table of a store, as a log-structured merge tree within redb.
//!
//! A B-tree rewrites a page for each key that a commit changes, which in a large catalog is forty times the bytes of a
//! small record. So only small commits go to a B-tree, the *head*. A large one takes what the head has, and is written
//! as one sorted [`run`](super::run). Runs of a like size are merged, a little with each new one.
//!
//! All of that is rows of one redb transaction. So there is no log to replay and no thread to wait for, and the simulator
//! runs it as it is. A file of format 1 is a tree whose head is large, and is emptied bit by bit.

use std::{cell::RefCell, sync::Arc};

use filbert_io::database::{DiskError, existing};
use parking_lot::Mutex;
use redb::{ReadTransaction, ReadableTable, TableDefinition, WriteTransaction};

use super::{
    Raw, Sizes,
    block::{self, Entry},
    filter::KeyHash,
    manifest::Manifest,
    merged::{Cursor, Merged},
    run::{RunWriter, Shelves},
    snapshot::{Runs, Snapshot},
};
use crate::seal::seal;

/// The manifest's addresses among the summaries. Nothing else could make up for damage to it, so it has two copies.
pub(super) const MANIFESTS: [u128; 2] = [u128::MAX - 1, u128::MAX];
/// How many bytes are merged for each that is added or replaced. It must exceed the number of tiers.
const MERGED_PER_BYTE: u64 = 10;
/// The garbage is reckoned from one key in so many.
const SAMPLE: u64 = 16;

pub(super) struct Tree {
    /// The names of its tables. `deleted` has the keys that small commits have deleted and a run still has.
    head: String,
    deleted: String,
    blocks: String,
    summaries: String,
    sizes: Sizes,
    /// As they were last read. They are only ever taken from a commit that has been made.
    runs: Mutex<Arc<Runs>>,
}

/// A key with its value, or with `None` if it was deleted.
type OwnedEntry = (Vec<u8>, Option<Vec<u8>>);

impl Tree {
    pub(super) fn new(name: String, sizes: Sizes) -> Self {
        let [deleted, blocks, summaries] = ["deleted", "blocks", "summaries"].map(|part| format!("{part}:{name}"));
        Self { head: name, deleted, blocks, summaries, sizes, runs: Mutex::default() }
    }

    pub(super) fn snapshot(&self, transaction: &ReadTransaction) -> Result<Snapshot, DiskError> {
        let head = existing(transaction.open_table(TableDefinition::new(&self.head)))?;
        let Some(blocks) = existing(transaction.open_table(TableDefinition::new(&self.blocks)))? else {
            return Ok(Snapshot {
                head,
                deleted: None,
                blocks: None,
                runs: Arc::default(),
                last_read: RefCell::default(),
            });
        };
        let deleted = existing(transaction.open_table(TableDefinition::new(&self.deleted)))?;
        let summaries = transaction.open_table(TableDefinition::<u128, Raw>::new(&self.summaries))?;
        let mut runs = self.runs.lock();
        for address in MANIFESTS {
            let Some(sealed) = summaries.get(address)?.filter(|sealed| !sealed.value().is_empty()) else { continue };
            if runs.sealed != sealed.value() {
                let Some(updated) = runs.updated(sealed.value(), &summaries, &blocks)? else { continue };
                *runs = updated.into();
            }
            return Ok(Snapshot {
                head,
                deleted,
                blocks: Some(blocks),
                runs: runs.clone(),
                last_read: RefCell::default(),
            });
        }
        Err(DiskError::Failed("it is damaged: a catalog's list of its runs cannot be read".into()))
    }

    /// `before` is what the transaction began from. No key may come twice.
    pub(super) fn write(
        &self,
        before: &Snapshot,
        transaction: &WriteTransaction,
        changes: Vec<Entry<'_>>,
    ) -> Result<(), DiskError> {
        if changes.iter().any(|(key, _)| key.len() > block::MAX_KEY_BYTES) {
            return Err(DiskError::Failed("a key is longer than 64 KiB".into()));
        }
        if changes.len() < self.sizes.large_commit && before.head_len()? < self.sizes.head {
            return self.write_to_head(before, transaction, &changes);
        }
        let drained = self.drain_head(before, transaction, &changes)?;
        let mut entries = changes;
        entries.extend(drained.iter().map(|(key, value)| (&key[..], value.as_deref())));
        // The sort is stable, so the change stays and what the head had goes.
        entries.sort_by_key(|&(key, _)| key);
        entries.dedup_by_key(|&mut (key, _)| key);
        self.write_run(before, transaction, &entries)
    }

    fn write_to_head(
        &self,
        before: &Snapshot,
        transaction: &WriteTransaction,
        changes: &[Entry<'_>],
    ) -> Result<(), DiskError> {
        let open = |name| transaction.open_table(TableDefinition::<Raw, Raw>::new(name));
        let mut head = open(&self.head)?;
        let mut deleted = before.blocks.as_ref().map(|_| open(&self.deleted)).transpose()?;
        for &(key, value) in changes {
            match value {
                Some(value) => head.insert(key, value)?,
                None => head.remove(key)?,
            };
            if let Some(deleted) = &mut deleted {
                let must_hide = value.is_none() && before.size_in_runs(key)?.is_some();
                _ = if must_hide { deleted.insert(key, &[][..])? } else { deleted.remove(key)? };
            }
        }
        Ok(())
    }

    /// Takes a segment's worth out of the head, which is usually all of it, and whatever it has for the keys that change.
    fn drain_head(
        &self,
        before: &Snapshot,
        transaction: &WriteTransaction,
        changes: &[Entry<'_>],
    ) -> Result<Vec<OwnedEntry>, DiskError> {
        let open = |name| transaction.open_table(TableDefinition::<Raw, Raw>::new(name));
        let mut head = open(&self.head)?;
        let mut deleted = open(&self.deleted)?;
        let mut cursor = Merged::new(before.head_cursors(&[])?);
        let mut drained = Vec::<OwnedEntry>::new();
        let mut bytes = 0;
        while let Some(entry @ (key, value)) = cursor.entry().filter(|_| bytes < self.sizes.segment) {
            bytes += block::size(entry) as u64;
            drained.push((key.into(), value.map(Vec::from)));
            cursor.advance()?;
        }
        let replaced = if cursor.entry().is_some() { changes } else { &[] };
        for key in drained.iter().map(|(key, _)| &key[..]).chain(replaced.iter().map(|&(key, _)| key)) {
            head.remove(key)?;
            deleted.remove(key)?;
        }
        Ok(drained)
    }

    fn write_run(
        &self,
        before: &Snapshot,
        transaction: &WriteTransaction,
        entries: &[Entry<'_>],
    ) -> Result<(), DiskError> {
        let open = |name| transaction.open_table(TableDefinition::new(name));
        let mut shelves = Shelves { blocks: open(&self.blocks)?, summaries: open(&self.summaries)? };
        let mut manifest = before.runs.manifest.clone();
        let mut writer = RunWriter::new(&mut shelves, manifest.add_run(), self.sizes);
        let mut garbage = 0;
        for &entry @ (key, value) in entries {
            let is_sampled = KeyHash::of(key).0.is_multiple_of(SAMPLE);
            let replaced = if is_sampled || value.is_none() { before.size_in_runs(key)? } else { None };
            garbage += replaced.filter(|_| is_sampled).unwrap_or(0) * SAMPLE;
            if value.is_some() || replaced.is_some() {
                writer.push(entry)?;
            }
        }
        let written = writer.finish()?;
        manifest.bytes += written;
        manifest.garbage += garbage;
        let budget = (written + garbage).min(self.sizes.segment * 16) * MERGED_PER_BYTE;
        self.compact(before, &mut shelves, &mut manifest, budget)?;
        manifest.plan(self.sizes.fanout);
        let sealed = seal(&manifest);
        for address in MANIFESTS {
            shelves.summaries.insert(address, &*sealed)?;
        }
        Ok(())
    }

    /// Goes on with the merges, the smallest first, for about `budget` bytes. What has been read is freed at once, so a
    /// merge needs little room however large it is.
    fn compact(
        &self,
        before: &Snapshot,
        shelves: &mut Shelves<'_>,
        manifest: &mut Manifest,
        budget: u64,
    ) -> Result<(), DiskError> {
        let mut budget = budget.max(self.sizes.segment);
        let oldest = manifest.layers.len() - 1;
        for (place, layer) in manifest.layers.iter_mut().enumerate() {
            let Some(compaction) = layer.compaction.as_mut().filter(|_| budget > 0) else { continue };
            let mut inputs = Merged::new(before.run_cursors(&compaction.inputs, &compaction.reached)?);
            let mut writer = RunWriter::new(shelves, &mut layer.output, self.sizes);
            while let Some(entry @ (_, value)) = inputs.entry().filter(|_| budget > 0) {
                budget = budget.saturating_sub(block::size(entry) as u64);
                // A deletion is kept for as long as an older run may have its key.
                if value.is_some() || place < oldest {
                    writer.push(entry)?;
                }
                inputs.advance()?;
            }
            manifest.bytes += writer.finish()?;
            let reached = inputs.entry().map(|(key, _)| key);
            for input in &mut compaction.inputs {
                let (left, freed) = before.runs.get(input).trim(shelves, reached)?;
                *input = left;
                manifest.bytes = manifest.bytes.saturating_sub(freed);
            }
            match reached {
                Some(reached) => compaction.reached = reached.into(),
                None => layer.compaction = None,
            }
        }
        Ok(())
    }
}
