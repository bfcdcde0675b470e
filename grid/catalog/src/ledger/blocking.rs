//! The blocking half of a ledger: a store with its index. All but the reads run on the store's one writer thread,
//! so each change sees all those before it.

use std::{
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use filbert_core::reconcile::report::Slice;
use filbert_protocol::PartitionId;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::{
    change::{Change, Outcome, Rules},
    draft::{Commit, Draft},
    index::{Index, PartitionIndex, header_notes},
    notes::{self, Entry, Fill, Header},
    reader::{Page, Reader},
    scope::{Scope, sketch_of},
};
use crate::{
    metadata::Metadata,
    record::Id,
    store::{Batch, LocalStore, Result, StoreError},
    version::{Site, Version, Writer},
};

const ADOPTED_PER_COMMIT: usize = 4096;
const REMADE_PER_COMMIT: u64 = 65_536;

/// Told of each change of content, in the order of the commits. `None` is a commit that is in doubt.
pub type Watcher = Box<dyn Fn(Option<Vec<super::ContentChange>>) + Send + Sync>;

pub(super) struct BlockingLedger {
    pub(super) store: Arc<dyn LocalStore>,
    pub(super) is_user_store: bool,
    /// `None` until it is loaded, and after a commit that may or may not have been made.
    pub(super) index: Mutex<Option<Index>>,
    pub(super) walked: AtomicU64,
    pub(super) writer: Mutex<Writer>,
    pub(super) site: Option<Site>,
    /// The header for a store that has none yet.
    pub(super) fresh: Header,
    pub(super) watcher: Watcher,
    pub(super) wall: Box<dyn Fn() -> Duration + Send + Sync>,
}

impl BlockingLedger {
    pub(super) fn reader(&self) -> Reader<'_> {
        Reader { store: &*self.store, is_user_store: self.is_user_store, walked: &self.walked }
    }

    /// Reads the index from the store, unless it is loaded. A damaged index is made anew from the entries.
    pub(super) fn load(&self) -> Result<()> {
        if self.index.lock().is_some() {
            return Ok(());
        }
        let stored = self.store.note(notes::HEADER)?;
        let fill = Fill::read(self.store.note(notes::FILL)?);
        // A count that cannot be read is not taken for none.
        let unshared = self.store.note(notes::UNSHARED)?.map_or(0, |note| notes::unseal(&note).unwrap_or(1));
        let header = stored.as_deref().map(read_header).transpose()?.flatten();
        let header = header.map(|header| Header { fill, unshared, ..header });
        let fresh = header.unwrap_or(if stored.is_some() { Header { born: 0, ..self.fresh } } else { self.fresh });
        let (index, is_intact) = Index::load(self.reader(), fresh)?;
        *self.index.lock() = Some(index);
        let repair = || match (header, stored) {
            (Some(_), _) if is_intact => Ok(()),
            (_, Some(_)) => self.checkpoint(fresh, PartitionId::all().collect()),
            // An empty store gets its header with its first commit, so that a full disk can be read.
            (_, None) => self.adopt(fresh),
        };
        repair().inspect_err(|_| *self.index.lock() = None)
    }

    /// Applies groups of changes in one commit.
    pub(super) fn apply(&self, groups: Vec<Vec<Change>>) -> Result<Vec<Outcome>> {
        let mut header = self.index()?.header;
        let line = self.index()?.next_line();
        let (mut commit, outcomes) = self.draft(groups, &mut header)?;
        if commit.deltas.is_empty() && header == self.index()?.header {
            return Ok(outcomes);
        }
        commit.batch.notes.push((line.clone(), Some(notes::seal(&commit.deltas))));
        commit.batch.notes.extend(header_notes(header));
        self.commit(&commit.batch)?;
        {
            let mut index = self.index()?;
            index.header = header;
            index.apply(line, &commit.deltas);
            index.scopes.apply(&commit.transitions);
        }
        (self.watcher)(Some(commit.events));

        let remade = Vec::from_iter(commit.unreadable.iter().map(|id| PartitionId::of_text(id)));
        let is_due = self.index()?.is_checkpoint_due() || !remade.is_empty();
        if let Err(error) =
            self.grow_sketches().and_then(|()| if is_due { self.checkpoint(header, remade) } else { Ok(()) })
        {
            // The changes stand, and the next commit tries again.
            tracing::warn!(%error, "cannot write a catalog's checkpoint");
        }
        Ok(outcomes)
    }

    /// Gives more cells to the partitions that have outgrown theirs. The store gets those with the next checkpoint, and
    /// has a smaller sketch of the same entries until then.
    fn grow_sketches(&self) -> Result<()> {
        let key = self.index()?.header.key;
        let crowded = self.index()?.crowded();
        let mut walked = 0;
        for partition in crowded {
            let (_, part) = PartitionIndex::make(self.reader(), key, partition)?;
            walked += part.entries();
            self.index()?.replace(partition, part);
            if walked >= REMADE_PER_COMMIT {
                break;
            }
        }
        Ok(())
    }

    /// Brings the store under the catalog's key, and makes up for any purge that it has missed.
    pub(super) fn conform_to(&self, metadata: Metadata) -> Result<()> {
        let header = self.index()?.header;
        let is_younger_than_purge = header.fill == Fill::New && header.born >= metadata.last_purge.number;
        let has_missed_a_purge = header.purge < metadata.last_purge.number && !is_younger_than_purge;
        let fill = match header.fill {
            _ if has_missed_a_purge => Fill::Filling,
            // Keys are drawn at random, so it was this store that told the cluster of the catalog.
            Fill::New if header.key == metadata.key => Fill::Whole,
            Fill::New | Fill::Filling => Fill::Filling,
            Fill::Whole => Fill::Whole,
        };
        if has_missed_a_purge {
            // This comes first, since the store is about to hide some of its records.
            self.index()?.header.fill = fill;
            PartitionId::all().try_for_each(|partition| self.doubt(partition, metadata.last_purge.horizon))?;
        }
        let conforming =
            Header { key: metadata.key, purge: header.purge.max(metadata.last_purge.number), fill, ..header };
        let remade = PartitionId::all().filter(|_| header.key != metadata.key).collect();
        if conforming == header { Ok(()) } else { self.checkpoint(conforming, remade) }
    }

    /// Sets aside each record that a tombstone up to `horizon` may have deleted, and those tombstones
    /// themselves, since their ids may have been written anew.
    fn doubt(&self, partition: PartitionId, horizon: u64) -> Result<()> {
        let is_suspect = |(_, Entry { version: Version { stamp, .. }, .. }): &(Id, Entry)| {
            stamp.own.is_some() || stamp.time <= horizon
        };
        let suspects = self.reader().walk(partition, Slice::ALL)?.into_iter().filter(is_suspect);
        self.apply(vec![suspects.map(|(id, _)| Change::Doubt(id)).collect()]).map(drop)
    }

    /// If the note cannot be written now, the next commit writes it.
    pub(super) fn become_whole(&self) -> Result<()> {
        self.index()?.header.fill = Fill::Whole;
        let header = self.index()?.header;
        self.commit(&Batch { records: Vec::new(), notes: header_notes(header).into() })
    }

    /// Notes that this store holds every tombstone of a purge.
    pub(super) fn take_part_in(&self, purge: u64) -> Result<()> {
        let header = self.index()?.header;
        self.checkpoint(Header { purge: header.purge.max(purge), ..header }, Vec::new())
    }

    /// Makes a partition's index anew if it is not that of the entries, and returns how many entries are lost. The
    /// ids of those are unknown, so the same commit notes that the store is no longer whole.
    pub(super) fn audit(&self, partition: PartitionId) -> Result<u64> {
        let header = self.index()?.header;
        let (_, part) = PartitionIndex::make(self.reader(), header.key, partition)?;
        if self.index()?.has(partition, &part) {
            return Ok(0);
        }
        let lost = self.index()?.lost_in(partition, &part);
        let fill = if lost > 0 && header.fill == Fill::Whole { Fill::Filling } else { header.fill };
        self.checkpoint(Header { fill, ..header }, vec![partition]).map(|()| lost)
    }

    /// Walks a partition for the sketches of a scope. No commit can come in between, since this is the writer's job.
    pub(super) fn sketch(&self, scope: &Arc<Scope>, partition: PartitionId) -> Result<()> {
        let sketch = sketch_of(scope, &self.reader().walk(partition, Slice::ALL)?);
        self.index().map(|mut index| index.scopes.insert(scope, partition, sketch))
    }

    /// Gives entries to the records that a store came with. The header is written last, so an
    /// adoption that is cut short starts again.
    fn adopt(&self, mut header: Header) -> Result<()> {
        let mut from = Some(String::new());
        let mut has_records = false;
        while let Some(start) = from {
            let Page { items: ids, next } = self.reader().record_ids(&start, ADOPTED_PER_COMMIT)?;
            from = next;
            has_records |= !ids.is_empty();
            let (commit, _) = self.draft(vec![ids.into_iter().map(Change::Examine).collect()], &mut header)?;
            if !commit.deltas.is_empty() {
                self.commit(&commit.batch)?;
            }
        }
        if has_records { self.checkpoint(header, PartitionId::all().collect()) } else { Ok(()) }
    }

    fn draft(&self, groups: Vec<Vec<Change>>, header: &mut Header) -> Result<(Commit, Vec<Outcome>)> {
        let ids = groups.iter().flatten().map(Change::id).filter(|id| !id.is_empty());
        let mut draft = Draft::new(self.reader(), ids.collect())?;
        let mut outcomes = Vec::new();
        let wall = (self.wall)();
        for changes in groups {
            let writer = &mut self.writer.lock();
            let unshared = &mut header.unshared;
            let mut rules =
                Rules { draft: &mut draft, writer, site: self.site, wall, unshared, outcome: Outcome::default() };
            changes.into_iter().try_for_each(|change| rules.apply(change))?;
            outcomes.push(Outcome { changed: std::mem::take(&mut rules.draft.changed), ..rules.outcome });
        }
        Ok((draft.finish(header.key), outcomes))
    }

    /// Replaces the journal by a checkpoint, with these partitions' cells made anew.
    fn checkpoint(&self, header: Header, mut remade: Vec<PartitionId>) -> Result<()> {
        remade.sort_unstable();
        remade.dedup();
        let parts = remade.into_iter().map(|partition| PartitionIndex::make(self.reader(), header.key, partition));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let batch = self.index()?.checkpoint(header, &parts);
        self.commit(&batch)?;
        self.index().map(|mut index| index.checkpointed(header, parts))
    }

    fn commit(&self, batch: &Batch) -> Result<()> {
        self.store.commit(batch).inspect_err(|error| {
            if !matches!(error, StoreError::Failed(_)) {
                self.unload();
            }
        })
    }

    /// Drops the index, since the store may now hold what neither the index nor the watchers have seen.
    pub(super) fn unload(&self) {
        *self.index.lock() = None;
        (self.watcher)(None);
    }

    /// Hold the guard briefly, since async tasks block on this lock.
    pub(super) fn index(&self) -> Result<MappedMutexGuard<'_, Index>> {
        MutexGuard::try_map(self.index.lock(), Option::as_mut)
            .map_err(|_| StoreError::Failed("the store is not loaded".into()))
    }
}

/// `None` if the note is damaged, which costs only a walk of the entries.
fn read_header(note: &[u8]) -> Result<Option<Header>> {
    match note.split_first_chunk().map(|(format, header)| (u32::from_le_bytes(*format), header)) {
        Some((notes::FORMAT, header)) => Ok(notes::unseal(header)),
        Some((format, _)) => {
            Err(StoreError::Failed(format!("the store has format {format}, and this build reads {}", notes::FORMAT)))
        }
        None => Ok(None),
    }
}
