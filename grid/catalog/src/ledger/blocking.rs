//! The blocking half of a ledger: a store with its index. All but the reads run on the store's one writer thread,
//! so each change sees all those before it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use filbert_core::reconcile::report::Slice;
use filbert_protocol::PartitionId;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};

use super::{
    change::{Change, Outcome, Rules},
    draft::{Commit, Draft, Logging},
    index::{Index, PartitionIndex, header_notes},
    log::{Extent, Log},
    notes::{self, Fill, Header},
    reader::Reader,
    scope::{Scope, sketch_of},
    service,
};
use crate::{
    context::Retention,
    record::{Id, check_id},
    store::{Batch, LocalStore, MAX_CAPTURED_BYTES, Result, StoreError},
    version::{Site, Writer},
};

const ADOPTED_PER_COMMIT: usize = 32_768;
const CAPTURED_PER_COMMIT: usize = 1024;
/// The log may always have this much, so that a reader who keeps up finds the latest changes in it.
const MIN_LOG_BYTES: u64 = 256 << 10;
const REMADE_PER_COMMIT: u64 = 65_536;

/// Told of each change of content, in the order of the commits. `None` is a commit that is in doubt.
pub type Watcher = Box<dyn Fn(Option<Vec<super::ContentChange>>) + Send + Sync>;

pub(crate) struct BlockingLedger {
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
    pub(super) random: Box<dyn Fn() -> u64 + Send + Sync>,
    pub(super) retention: Box<dyn Fn() -> Retention + Send + Sync>,
    /// Counts the commits of which the watcher was not told in full.
    pub(super) untold: AtomicU64,
    /// The note of the log's extent, as this ledger last read or wrote it.
    pub(super) log_note: Mutex<Option<Vec<u8>>>,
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
        *self.log_note.lock() = self.store.note(notes::LOG)?;
        let stored = self.store.note(notes::HEADER)?;
        let fill = Fill::read(self.store.note(notes::FILL)?);
        // A count that cannot be read is not taken for none.
        let unshared = self.store.note(notes::UNSHARED)?.map_or(0, |note| notes::unseal(&note).unwrap_or(1));
        let header = stored.as_deref().map(read_header).transpose()?.flatten();
        let milestones = self.store.note(notes::MILESTONES)?.and_then(|note| notes::unseal(&note));
        let (last_purge, last_drop) = milestones.unwrap_or_default();
        let header = header.map(|header| Header { fill, unshared, last_purge, last_drop, ..header });
        let fresh = header.unwrap_or(if stored.is_some() { Header { born: 0, ..self.fresh } } else { self.fresh });
        let (mut index, is_intact) = Index::load(self.reader(), fresh)?;
        index.log = Log::load(self.reader(), (self.random)(), self.now())?;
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
        if commit.deltas.is_empty() && commit.batch.taken.is_empty() && header == self.index()?.header {
            return Ok(outcomes);
        }
        let log = self.index()?.log.clone();
        let log = log.append(commit.items, commit.forgotten, self.now(), &mut commit.batch);
        commit.batch.notes.push((line.clone(), Some(notes::seal(&commit.deltas))));
        commit.batch.notes.extend(header_notes(header));
        self.commit(&commit.batch)?;
        {
            let mut index = self.index()?;
            index.header = header;
            index.log = log;
            index.apply(line, &commit.deltas);
            index.scopes.apply(&commit.transitions);
        }
        self.untold.fetch_add(commit.has_untold_changes.into(), SeqCst);
        (self.watcher)(Some(commit.events));

        let remade = Vec::from_iter(commit.unreadable.iter().map(|id| PartitionId::of_text(id)));
        let is_due = self.index()?.is_checkpoint_due() || !remade.is_empty();
        let tidy = || {
            self.grow_sketches()?;
            if is_due {
                self.checkpoint(header, remade)?;
            }
            let max_bytes = (self.retention)().bytes.max(MIN_LOG_BYTES);
            // It goes well below the limit, so that most commits need not trim.
            if self.index()?.log.extent.bytes > max_bytes { self.trim(max_bytes / 8 * 7, 0) } else { Ok(()) }
        };
        if let Err(error) = tidy() {
            // The changes stand, and the next commit tries again.
            tracing::warn!(%error, "cannot write a catalog's checkpoint, or trim its log");
        }
        Ok(outcomes)
    }

    /// Makes catalog writes of the oldest writes that the store has captured.
    pub(super) fn absorb(&self) -> Result<Outcome> {
        // The database may have gone away, and may come back as another.
        let captured = self.store.captured(CAPTURED_PER_COMMIT).and_then(|captured| match self.is_put_back()? {
            true => {
                Err(StoreError::InDoubt("the store has been put back to a backup, or another member uses it".into()))
            }
            false => Ok(captured),
        });
        let captured = captured.inspect_err(|error| {
            if *error != StoreError::Contended {
                self.unload();
            }
        })?;
        let count = captured.len();
        let bytes: usize = captured.iter().flat_map(|it| &it.row).map(|row| row.record.len()).sum();
        let has_more_captured = count == CAPTURED_PER_COMMIT || bytes >= MAX_CAPTURED_BYTES;
        let changes = Vec::from_iter(captured.into_iter().map(Change::Captured));
        let outcome = if changes.is_empty() { None } else { self.apply(vec![changes])?.pop() };
        Ok(Outcome { captured: count, has_more_captured, ..outcome.unwrap_or_default() })
    }

    /// Takes from the log what is past its age or its size.
    pub(super) fn expire(&self) -> Result<()> {
        let Retention { age, bytes } = (self.retention)();
        self.trim(bytes.max(MIN_LOG_BYTES), (self.wall)().saturating_sub(age).as_micros() as u64)
    }

    pub(super) fn trim(&self, max_bytes: u64, expired: u64) -> Result<()> {
        loop {
            let log = self.index()?.log.clone();
            let Some((batch, log)) = log.trim(self.reader(), max_bytes, expired)? else { return Ok(()) };
            self.commit(&batch)?;
            self.index()?.log = log;
        }
    }

    /// Stores the log even if it is empty, since a reader is about to be given a place in it.
    pub(super) fn store_log(&self) -> Result<()> {
        let mut batch = Batch::default();
        let log = self.index()?.log.clone().append(Vec::new(), 0, self.now(), &mut batch);
        self.commit(&batch)?;
        self.index().map(|mut index| index.log = log)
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

    /// If the note cannot be written now, the next commit writes it.
    pub(super) fn become_whole(&self) -> Result<()> {
        self.index()?.header.fill = Fill::Whole;
        let header = self.index()?.header;
        self.commit(&Batch::of_notes(header_notes(header).into()))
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
    fn adopt(&self, header: Header) -> Result<()> {
        let had_entries = self.reader().has_entries()?;
        let mut from = Some(String::new());
        while let Some(start) = from.take() {
            let mut adopted = Vec::new();
            self.store.records(&start, &mut |id, row| {
                if adopted.len() == ADOPTED_PER_COMMIT {
                    from = Some(id.into());
                } else if check_id(id).is_ok() {
                    adopted.extend(service::adopted(&row).map(|entry| (Id::from(id), entry)));
                }
                from.is_none()
            })?;
            if had_entries {
                let mut known = self.reader().entries_of(adopted.iter().map(|(id, _)| id))?.into_iter();
                adopted.retain(|_| known.next().flatten().is_none());
            }
            let mut notes = Vec::from_iter(adopted.iter().map(|(id, it)| (notes::entry_key(id), Some(it.note()))));
            notes.sort_unstable();
            if !notes.is_empty() {
                self.commit(&Batch::of_notes(notes))?;
            }
        }
        if !self.reader().has_entries()? {
            return Ok(());
        }
        let last = self.index()?.log.extent.last;
        self.index()?.log.extent = Extent::after(last + 1, self.now());
        self.store_log()?;
        self.checkpoint(header, PartitionId::all().collect())
    }

    fn draft(&self, groups: Vec<Vec<Change>>, header: &mut Header) -> Result<(Commit, Vec<Outcome>)> {
        let wall = (self.wall)();
        let logging = Logging {
            last: self.index()?.log.extent.last,
            now: wall.as_micros() as u64,
            max_bytes: (self.retention)().bytes,
        };
        let changes = || groups.iter().flatten();
        let ids = changes().map(Change::id).filter(|id| !id.is_empty());
        let mut draft = Draft::new(self.reader(), logging, ids.collect())?;
        let captured =
            || changes().filter_map(|change| if let Change::Captured(it) = change { Some(it) } else { None });
        let taken = Vec::from_iter(captured().map(|it| (it.id.clone(), it.mark)));
        let captured_ids = Vec::from_iter(captured().map(|it| Id::from(&*it.id)));
        draft.prefetch(changes().filter_map(Change::content).chain(captured_ids.iter().map(|id| (id, None))))?;
        let mut outcomes = Vec::new();
        for changes in groups {
            let writer = &mut self.writer.lock();
            let mut rules =
                Rules { draft: &mut draft, writer, site: self.site, wall, header, outcome: Outcome::default() };
            changes.into_iter().try_for_each(|change| rules.apply(change))?;
            outcomes.push(Outcome { changed: std::mem::take(&mut rules.draft.changed), ..rules.outcome });
        }
        let mut commit = draft.finish(header.key);
        commit.batch.taken = taken;
        Ok((commit, outcomes))
    }

    /// In microseconds since 1970.
    pub(super) fn now(&self) -> u64 {
        (self.wall)().as_micros() as u64
    }

    /// Replaces the journal by a checkpoint, with these partitions' cells made anew.
    pub(super) fn checkpoint(&self, header: Header, mut remade: Vec<PartitionId>) -> Result<()> {
        remade.sort_unstable();
        remade.dedup();
        let parts = remade.into_iter().map(|partition| PartitionIndex::make(self.reader(), header.key, partition));
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let batch = self.index()?.checkpoint(header, &parts);
        self.commit(&batch)?;
        self.index().map(|mut index| index.checkpointed(header, parts))
    }

    fn commit(&self, batch: &Batch) -> Result<()> {
        // A commit would hide that. The next look for captured writes deals with it.
        if self.is_put_back()? {
            return Err(StoreError::Contended);
        }
        self.store.commit(batch).inspect_err(|error| {
            if error.is_in_doubt() {
                self.unload();
            }
        })?;
        if let Some((_, note)) = batch.notes.iter().rfind(|(key, _)| key == notes::LOG) {
            self.log_note.lock().clone_from(note);
        }
        Ok(())
    }

    /// Whether the store is no longer as this ledger left it. A service's database can be restored while its member runs.
    fn is_put_back(&self) -> Result<bool> {
        Ok(self.store.is_capturing() && self.store.note(notes::LOG)? != *self.log_note.lock())
    }

    /// Drops the index, since the store may now hold what neither the index nor the watchers have seen.
    pub(super) fn unload(&self) {
        *self.index.lock() = None;
        if self.store.is_capturing() {
            // The store may have lost this writer's last writes.
            *self.writer.lock() = Writer((self.random)() as u32);
        }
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
        Some((1..=notes::FORMAT, header)) => Ok(notes::unseal(header)),
        Some((format, _)) => Err(StoreError::Failed(format!(
            "the store has format {format}, and this build reads up to {}",
            notes::FORMAT
        ))),
        None => Ok(None),
    }
}
