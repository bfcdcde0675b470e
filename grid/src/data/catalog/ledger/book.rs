//! A store with its index. These calls block, and all but the reads run on the store's one writer.

use std::{
    sync::{Arc, atomic::AtomicU64},
    time::Duration,
};

use filbert_core::{
    cluster::Charter,
    reconcile::{Key, report::Slice},
};
use filbert_protocol::PartitionId;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::{
    change::{Change, Outcome, Rules},
    draft::{Commit, Draft},
    index::{Index, Part, header_notes},
    notes::{self, Entry, Fill, Header},
    reader::Reader,
};
use crate::data::{
    catalog::{
        record::Id,
        version::{Version, Writer},
    },
    store::{Batch, LocalStore, Result, StoreError},
};

const ADOPTED_PER_COMMIT: usize = 4096;

/// Told of each change of content, in the order of the commits. `None` is a commit that is in doubt.
pub(in crate::data::catalog) type Watcher = Box<dyn Fn(Option<Vec<super::Replaced>>) + Send + Sync>;

pub(super) struct Book {
    pub(super) store: Arc<dyn LocalStore>,
    pub(super) is_the_users: bool,
    /// `None` until it is loaded, and after a commit that may or may not have been made.
    pub(super) index: Mutex<Option<Index>>,
    pub(super) walked: AtomicU64,
    pub(super) writer: Mutex<Writer>,
    /// For a store that has none yet.
    pub(super) fresh: Header,
    pub(super) watcher: Watcher,
    pub(super) wall: Box<dyn Fn() -> Duration + Send + Sync>,
}

impl Book {
    pub(super) fn reader(&self) -> Reader<'_> {
        Reader { store: &*self.store, is_the_users: self.is_the_users, walked: &self.walked }
    }

    pub(super) fn load(&self) -> Result<()> {
        if self.index.lock().is_some() {
            return Ok(());
        }
        let stored = self.store.note(notes::HEADER)?;
        let fill = Fill::read(self.store.note(notes::FILL)?);
        let header = stored.as_deref().map(read_header).transpose()?.flatten().map(|header| Header { fill, ..header });
        let fresh = header.unwrap_or(if stored.is_some() { Header { born: 0, ..self.fresh } } else { self.fresh });
        let (index, whole) = Index::load(self.reader(), fresh)?;
        *self.index.lock() = Some(index);
        let mend = || match (header, stored) {
            (Some(_), _) if whole => Ok(()),
            (_, Some(_)) => self.checkpoint(fresh, PartitionId::all().collect()),
            // An empty store gets its header with its first commit, so that a full disk can be read.
            (_, None) => self.adopt(fresh),
        };
        mend().inspect_err(|_| *self.index.lock() = None)
    }

    /// Applies groups of changes in one commit.
    pub(super) fn apply(&self, groups: Vec<Vec<Change>>) -> Result<Vec<Outcome>> {
        let (header, line) = self.index().map(|index| (index.header, index.next_line()))?;
        let (mut commit, outcomes) = self.draft(groups, header.key)?;
        if commit.postings.is_empty() {
            return Ok(outcomes);
        }
        commit.batch.notes.push((line.clone(), Some(notes::seal(&commit.postings))));
        commit.batch.notes.extend(header_notes(header));
        self.commit(&commit.batch)?;
        self.index()?.post(line, &commit.postings);
        (self.watcher)(Some(commit.events));

        let (mut remade, is_due) = self.index().map(|index| (index.crowded(), index.is_checkpoint_due()))?;
        remade.extend(commit.unposted.iter().map(|id| PartitionId::of_text(id)));
        if (is_due || !remade.is_empty())
            && let Err(error) = self.checkpoint(header, remade)
        {
            // The changes stand, and the next commit tries again.
            tracing::warn!(%error, "cannot write a catalog's checkpoint");
        }
        Ok(outcomes)
    }

    /// Brings the store under the cluster's key, and makes up for a purge that it has missed.
    pub(super) fn enrol(&self, charter: Charter) -> Result<()> {
        let header = self.index()?.header;
        let is_younger = header.fill == Fill::New && header.born >= charter.purge.number;
        let has_missed_a_purge = header.purge < charter.purge.number && !is_younger;
        let fill = match header.fill {
            _ if has_missed_a_purge => Fill::Filling,
            // Keys are drawn at random, so it was this store that told the cluster of the catalog.
            Fill::New if header.key == charter.key => Fill::Whole,
            Fill::New | Fill::Filling => Fill::Filling,
            Fill::Whole => Fill::Whole,
        };
        if has_missed_a_purge {
            // First, since it is about to hide some of its records.
            self.index()?.header.fill = fill;
            PartitionId::all().try_for_each(|partition| self.doubt(partition, charter.purge.horizon))?;
        }
        let enrolled = Header { key: charter.key, purge: header.purge.max(charter.purge.number), fill, ..header };
        let remade = PartitionId::all().filter(|_| header.key != charter.key).collect();
        if enrolled == header { Ok(()) } else { self.checkpoint(enrolled, remade) }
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

    /// Makes a partition's cells anew if they are not those of its entries.
    pub(super) fn audit(&self, partition: PartitionId) -> Result<()> {
        let header = self.index()?.header;
        let (_, part) = Part::make(self.reader(), header.key, partition)?;
        if self.index()?.has(partition, &part) { Ok(()) } else { self.checkpoint(header, vec![partition]) }
    }

    /// Gives entries to the records that a store came with. The header is written last, so an
    /// adoption that is cut short starts again.
    fn adopt(&self, header: Header) -> Result<()> {
        let (mut from, mut any) = (Some(String::new()), false);
        while let Some(start) = from {
            let ids;
            (ids, from) = self.reader().record_ids(&start, ADOPTED_PER_COMMIT)?;
            any |= !ids.is_empty();
            let (commit, _) = self.draft(vec![ids.into_iter().map(Change::Examine).collect()], header.key)?;
            if !commit.postings.is_empty() {
                self.commit(&commit.batch)?;
            }
        }
        if any { self.checkpoint(header, PartitionId::all().collect()) } else { Ok(()) }
    }

    fn draft(&self, groups: Vec<Vec<Change>>, key: Key) -> Result<(Commit, Vec<Outcome>)> {
        let (mut draft, mut outcomes) = (Draft::new(self.reader()), Vec::new());
        let wall = (self.wall)();
        for changes in groups {
            let writer = &mut self.writer.lock();
            let mut rules = Rules { draft: &mut draft, writer, wall, outcome: Outcome::default() };
            changes.into_iter().try_for_each(|change| rules.apply(change))?;
            outcomes.push(rules.outcome);
        }
        Ok((draft.finish(key), outcomes))
    }

    /// Replaces the journal by a checkpoint, with these partitions' cells made anew.
    fn checkpoint(&self, header: Header, mut remade: Vec<PartitionId>) -> Result<()> {
        remade.sort_unstable();
        remade.dedup();
        let parts = remade.into_iter().map(|partition| Part::make(self.reader(), header.key, partition));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let batch = self.index()?.checkpoint(header, &parts);
        self.commit(&batch)?;
        self.index().map(|mut index| index.checkpointed(header, parts))
    }

    fn commit(&self, batch: &Batch) -> Result<()> {
        self.store.commit(batch).inspect_err(|error| {
            if !matches!(error, StoreError::Failed(_)) {
                self.distrust();
            }
        })
    }

    /// The store may now hold what neither the index nor the watchers have seen.
    pub(super) fn distrust(&self) {
        *self.index.lock() = None;
        (self.watcher)(None);
    }

    /// Hold it briefly: tasks wait for this lock.
    pub(super) fn index(&self) -> Result<MappedMutexGuard<'_, Index>> {
        MutexGuard::try_map(self.index.lock(), Option::as_mut)
            .map_err(|_| StoreError::Failed("the store is not loaded".into()))
    }
}

/// `None` if it is damaged, which costs only a walk of the entries.
fn read_header(note: &[u8]) -> Result<Option<Header>> {
    match note.split_first_chunk().map(|(format, header)| (u32::from_le_bytes(*format), header)) {
        Some((notes::FORMAT, header)) => Ok(notes::unseal(header)),
        Some((format, _)) => {
            Err(StoreError::Failed(format!("the store has format {format}, and this build reads {}", notes::FORMAT)))
        }
        None => Ok(None),
    }
}
