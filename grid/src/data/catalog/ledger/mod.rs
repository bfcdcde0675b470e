//! A keeper's accounts of one catalog, in a [`LocalStore`].
//!
//! Beside each record is an entry with its version, found by the hash of its id ([`notes`]), and
//! each partition has a sketch of its entries ([`index`]). All three [`change`] in one commit. So
//! finding a difference reads no record, and walks no entries unless the difference is large.
//!
//! The store may be slow, may fail and may panic. [`Ledger`] keeps all of that on the store's threads.

mod book;
mod change;
mod draft;
#[cfg(feature = "fuzzing")]
pub(super) mod fuzzing;
mod index;
mod notes;
mod reader;
#[cfg(test)]
mod tests;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use book::Book;
pub(super) use book::Watcher;
pub(super) use change::{Change, Outcome};
pub(super) use draft::Replaced;
use filbert_core::{
    cluster::Charter,
    reconcile::{IdHash, Key, report::Slice},
};
use filbert_io::{Host, Queue, Workers};
use filbert_protocol::PartitionId;
pub(super) use index::{Class, Index, symbol};
use notes::Header;
pub(super) use notes::{Condition, Entry, Fill};
use parking_lot::{Mutex, RwLock};
pub(super) use reader::Held;
use reader::{Reader, listings};
use tokio::sync::{Semaphore, oneshot};

use super::{
    clock::StampClock,
    record::{Id, Listing},
    stores::Berth,
    version::Writer,
};
use crate::data::store::{Result, StoreError};

/// How many groups of changes may wait for one commit.
const MAX_QUEUED: usize = 256;
/// How long a member that stops waits for a call to its store to return.
const CLOSE_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Ledger {
    /// The store is the service's own, and may have rules of its own on what it takes.
    pub(super) is_the_users: bool,
    shared: Arc<Shared>,
    workers: Workers,
    room: Semaphore,
}

struct Shared {
    /// Each job holds it, so that closing waits for them. `None` once closed.
    book: RwLock<Option<Book>>,
    closing: AtomicBool,
    /// Whether the book has ever been loaded, and so has adopted what the store came with.
    opened: AtomicBool,
    queued: Mutex<Vec<Queued>>,
}

type Queued = (Vec<Change>, oneshot::Sender<Result<Outcome>>);

impl Ledger {
    pub(super) fn new(host: &Host, berth: Berth, clock: Arc<StampClock>, watcher: Watcher) -> Self {
        let Berth { store, workers, is_the_users } = berth;
        let writer = Mutex::new(Writer(host.random() as u32));
        let key = Key([host.secret(), host.secret()]);
        let fresh = Header { key, purge: 0, born: clock.now().as_micros() as u64, fill: Fill::New };
        let wall = Box::new(move || clock.now());
        let book =
            Book { store, is_the_users, index: Mutex::default(), walked: 0.into(), writer, fresh, watcher, wall };
        let (closing, opened, queued) = Default::default();
        let shared = Arc::new(Shared { book: RwLock::new(Some(book)), closing, opened, queued });
        Self { is_the_users, shared, workers, room: Semaphore::new(MAX_QUEUED) }
    }

    /// Lets go of the store. Later calls fail.
    pub(super) fn close(&self) {
        self.shared.closing.store(true, SeqCst);
        drop(self.shared.book.try_write_for(CLOSE_PATIENCE).map(|mut book| book.take()));
    }

    /// Makes the changes durable. Those that queue up during one commit share the next.
    pub(super) async fn apply(&self, changes: Vec<Change>) -> Result<Outcome> {
        let _place = self.room.acquire().await;
        let ((done, outcome), shared) = (oneshot::channel(), self.shared.clone());
        self.shared.queued.lock().push((changes, done));
        self.workers.writer.run(move || shared.flush()).await;
        outcome.await.unwrap_or_else(|_| Err(StoreError::InDoubt("the commit was cut short".into())))
    }

    /// Looks at the index, which is under this charter's key if one is given.
    pub(super) async fn index<T>(&self, charter: Option<Charter>, look: impl FnOnce(&Index) -> T) -> Result<T> {
        let fits = |index: &Index| {
            let header = index.header;
            charter.is_none_or(|charter| {
                header.key == charter.key && header.purge >= charter.purge.number && header.fill != Fill::New
            })
        };
        loop {
            if self.shared.opened.load(SeqCst)
                && let Some(book) = self.shared.book.try_read()
                && let Some(index) = book.as_ref().and_then(|book| book.index().ok()).filter(|index| fits(index))
            {
                return Ok(look(&index));
            }
            self.write(move |book| charter.map_or(Ok(()), |charter| book.enrol(charter))).await?;
        }
    }

    pub(super) async fn key(&self) -> Result<Key> {
        self.index(None, |index| index.header.key).await
    }

    /// The number of the last purge that the store knows of.
    pub(super) async fn last_purge(&self) -> Result<u64> {
        self.index(None, |index| index.header.purge).await
    }

    /// `None` while the store is not loaded.
    pub(super) fn fill(&self) -> Option<Fill> {
        Some(self.shared.book.try_read()?.as_ref()?.index().ok()?.header.fill)
    }

    pub(super) async fn become_whole(&self) -> Result<()> {
        self.write(Book::become_whole).await
    }

    pub(super) async fn entries(&self, ids: Vec<Id>) -> Result<Vec<Option<Entry>>> {
        self.read(move |reader| ids.iter().map(|id| reader.entry(id)).collect()).await
    }

    /// What is held of the first of these ids, up to about `max_bytes`.
    pub(super) async fn held(&self, ids: Vec<Id>, max_bytes: usize) -> Result<Vec<Held>> {
        let read = move |reader: Reader<'_>| reader.held(&ids, max_bytes).map(|held| (held, ()));
        Ok(self.read_surely(read).await?.0)
    }

    /// What is held from the id `from` on, and the id from which to go on if there may be more.
    pub(super) async fn page(
        &self,
        from: String,
        limit: usize,
        max_bytes: usize,
    ) -> Result<(Vec<Held>, Option<String>)> {
        self.read_surely(move |reader| reader.page(&from, limit, max_bytes)).await
    }

    /// The ids of rows that have no entry, of up to `limit` rows from `from` on, and the next id.
    pub(super) async fn strays(&self, from: String, limit: usize) -> Result<(Vec<Id>, Option<String>)> {
        let strays = self.read(move |reader| {
            let (ids, next) = reader.record_ids(&from, limit)?;
            let stray = |id: Id| Ok(reader.may_be_stray(&id, reader.entry(&id)?.as_ref()).then_some(id));
            Ok((ids.into_iter().filter_map(|id| stray(id).transpose()).collect::<Result<_>>()?, next))
        });
        strays.await
    }

    /// The ids of conflicts that begin with `prefix`, from `from` on.
    pub(super) async fn conflicts(&self, prefix: String, from: String, limit: usize) -> Result<Vec<Id>> {
        self.read(move |reader| reader.ids(notes::CONFLICTS, &prefix, &from, limit)).await
    }

    /// The ids that are damaged or suspect, from `from` on.
    pub(super) async fn unsound(&self, from: String, limit: usize) -> Result<Vec<Id>> {
        self.read(move |reader| reader.ids(notes::UNSOUND, "", &from, limit)).await
    }

    /// The listings that these hashes stand for. One that has gone is left out.
    pub(super) async fn name(&self, hashes: Vec<(PartitionId, IdHash)>) -> Result<Vec<Listing>> {
        let named = self.read(move |reader| {
            hashes.iter().map(|&(partition, hash)| reader.name(partition, hash)).collect::<Result<Vec<_>>>()
        });
        Ok(named.await?.into_iter().flatten().collect())
    }

    /// Every listing of a slice, in the order of the id hashes.
    pub(super) async fn walk(&self, partition: PartitionId, slice: Slice) -> Result<Vec<Listing>> {
        self.read(move |reader| reader.walk(partition, slice).map(listings)).await
    }

    /// Checks a partition's cells against its entries, and returns all their ids.
    pub(super) async fn audit(&self, partition: PartitionId) -> Result<Vec<Id>> {
        self.write(move |book| book.audit(partition)).await?;
        Ok(self.read(move |reader| reader.walk(partition, Slice::ALL)).await?.into_iter().map(|(id, _)| id).collect())
    }

    pub(super) async fn take_part_in(&self, purge: u64) -> Result<()> {
        self.write(move |book| book.take_part_in(purge)).await
    }

    /// How many entries have been walked since the member started.
    pub(super) fn walked(&self) -> u64 {
        self.shared.book.try_read().and_then(|book| Some(book.as_ref()?.walked.load(SeqCst))).unwrap_or(0)
    }

    /// A mismatch may be only a commit between two reads. On the writer it cannot.
    async fn read_surely<T: Send + 'static>(
        &self,
        read: impl Fn(Reader<'_>) -> Result<(Vec<Held>, T)> + Clone + Send + 'static,
    ) -> Result<(Vec<Held>, T)> {
        match self.read(read.clone()).await? {
            (held, _) if held.iter().any(|held| matches!(held, Held::Mismatch(_))) => {
                self.write(move |book| read(book.reader())).await
            }
            sure => Ok(sure),
        }
    }

    async fn read<T: Send + 'static>(&self, read: impl FnOnce(Reader<'_>) -> Result<T> + Send + 'static) -> Result<T> {
        if !self.shared.opened.load(SeqCst) {
            self.write(|_| Ok(())).await?;
        }
        self.run(&self.workers.reader, move |shared| {
            shared.guarded(|book| read(book.reader()), |_, why| StoreError::Failed(why))
        })
        .await
    }

    async fn write<T: Send + 'static>(&self, job: impl FnOnce(&Book) -> Result<T> + Send + 'static) -> Result<T> {
        self.run(&self.workers.writer, move |shared| shared.loaded(job)).await
    }

    async fn run<T: Send + 'static>(
        &self,
        queue: &Queue,
        job: impl FnOnce(&Shared) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.shared.clone();
        let result = queue.run(move || job(&shared)).await;
        result.unwrap_or_else(|| Err(StoreError::InDoubt("the store's thread has ended".into())))
    }
}

impl Shared {
    fn flush(&self) {
        let queued = std::mem::take(&mut *self.queued.lock());
        if !queued.is_empty() {
            self.commit(queued);
        }
    }

    fn commit(&self, queued: Vec<Queued>) {
        let (groups, waiting): (Vec<_>, Vec<_>) = queued.into_iter().unzip();
        let mut spare = None;
        let applied = self.loaded(|book| {
            spare = (book.is_the_users && groups.len() > 1).then(|| groups.clone());
            book.apply(groups)
        });
        match (applied, spare) {
            (Ok(outcomes), _) => {
                waiting.into_iter().zip(outcomes).for_each(|(done, outcome)| drop(done.send(Ok(outcome))))
            }
            // A record that breaks one of the store's constraints must not take other callers' with it.
            (Err(StoreError::Failed(_)), Some(groups)) => {
                groups.into_iter().zip(waiting).for_each(|one| self.commit(vec![one]))
            }
            (Err(error), _) => waiting.into_iter().for_each(|done| drop(done.send(Err(error.clone())))),
        }
    }

    /// Runs a job of the writer's.
    fn loaded<T>(&self, job: impl FnOnce(&Book) -> Result<T>) -> Result<T> {
        let job = |book: &Book| {
            // Whatever became of the load, the job has not begun.
            book.load().map_err(|error| StoreError::Failed(error.to_string()))?;
            self.opened.store(true, SeqCst);
            job(book)
        };
        self.guarded(job, |book, why| {
            book.distrust();
            StoreError::InDoubt(why)
        })
    }

    fn guarded<T>(
        &self,
        job: impl FnOnce(&Book) -> Result<T>,
        on_panic: impl FnOnce(&Book, String) -> StoreError,
    ) -> Result<T> {
        let book = self.book.read();
        let Some(book) = book.as_ref().filter(|_| !self.closing.load(SeqCst)) else {
            return Err(StoreError::Failed("the store is closed".into()));
        };
        catch_unwind(AssertUnwindSafe(|| job(book)))
            .unwrap_or_else(|_| Err(on_panic(book, "the store panicked".into())))
    }
}
