//! A keeper's accounts of one catalog, in a [`LocalStore`].
//!
//! Beside each record is an entry with its version, found by the hash of its id ([`notes`]), and
//! each partition has a sketch of its entries ([`index`]). All three [`change`] in one commit. So
//! finding a difference reads no record, and walks no entries unless the difference is large. The same commit adds
//! to the [`log`], from which come the change feed and each id's [`history`].
//!
//! The store may be slow, and may fail, hang or panic. [`Ledger`] keeps all of that on the store's threads, where a
//! [`BlockingLedger`] does the work.

mod blocking;
mod change;
mod conform;
mod draft;
pub(crate) mod history;
pub(crate) mod index;
pub(crate) mod log;
pub(crate) mod notes;
mod reader;
mod scope;
mod service;
#[cfg(test)]
mod tests;
mod views;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use blocking::BlockingLedger;
pub use blocking::Watcher;
pub(crate) use change::{Change, Outcome};
pub(crate) use draft::Changed;
pub use draft::ContentChange;
use filbert_core::reconcile::{IdHash, Key, report::Slice};
use filbert_io::{Queue, Workers};
use filbert_protocol::{Name, PartitionId};
pub(crate) use index::{Class, Index, symbol};
use notes::Header;
pub(crate) use notes::{Condition, Entry, Fill};
use parking_lot::{Mutex, RwLock};
pub(crate) use reader::{Page, ReadResult};
use reader::{Reader, listings};
pub use scope::Scope;
use tokio::sync::{Notify, Semaphore, oneshot, watch};

use crate::{
    comparisons::Sketches,
    context::Context,
    metadata::Metadata,
    record::{Id, Listing, Record},
    signal::Signal,
    store::{Result, StoreError},
    stores::StoreHandle,
    version::{Site, Writer},
};

/// How many groups of changes may wait for one commit.
const MAX_QUEUED: usize = 256;
/// How long a member that stops waits for a call to its store to return.
const CLOSE_WITHIN: Duration = Duration::from_secs(5);

pub(crate) struct Ledger {
    /// The store is the service's own, and may have rules of its own on what it takes.
    pub(crate) is_user_store: bool,
    /// The store tells of the service's own writes to it.
    pub(crate) is_capturing: bool,
    /// A call to the store has gone unanswered for so long that no caller waits for it.
    is_hung: watch::Sender<bool>,
    shared: Arc<Shared>,
    workers: Workers,
    room: Semaphore,
}

struct Shared {
    /// Each job holds the read lock, so that closing waits for the jobs. `None` once closed.
    ledger: RwLock<Option<BlockingLedger>>,
    closing: AtomicBool,
    /// Whether the store has ever been loaded, and so has adopted the records that it came with.
    opened: AtomicBool,
    queued: Mutex<Vec<Queued>>,
    /// Notified after each job of the writer's, since any of them may load the store or change its [`Fill`].
    changed: Arc<Signal>,
    /// Notified when the store has been loaded, since it may know of a purge or a drop that the others do not.
    has_news: Arc<Notify>,
}

/// One caller's changes, which wait for the next commit.
struct Queued {
    changes: Vec<Change>,
    done: oneshot::Sender<Result<Outcome>>,
}

impl Ledger {
    pub(crate) fn new(context: &Context, catalog: &Name, handle: StoreHandle, watcher: Watcher) -> Self {
        let StoreHandle { store, workers, calls, memory, .. } = handle;
        let is_user_store = calls.is_some();
        let is_capturing = store.is_capturing();
        let host = &context.host;
        let clock = context.clock.clone();
        let writer = Mutex::new(Writer(host.random() as u32));
        let key = Key([host.secret(), host.secret()]);
        let fresh = Header::new(key, clock.now().as_micros() as u64);
        let randomness = host.clone();
        let wall = Box::new(move || clock.now());
        let ledger = BlockingLedger {
            store,
            is_user_store,
            index: Mutex::default(),
            walked: 0.into(),
            writer,
            site: context.settings().name.as_deref().map(Site::named),
            fresh,
            watcher,
            wall,
            random: Box::new(move || randomness.secret()),
            retention: context.retention(catalog, memory),
            untold: 0.into(),
            log_note: Mutex::default(),
        };
        let shared = Shared {
            ledger: RwLock::new(Some(ledger)),
            closing: AtomicBool::new(false),
            opened: AtomicBool::new(false),
            queued: Mutex::default(),
            changed: context.changed.clone(),
            has_news: context.has_news.clone(),
        };
        let room = Semaphore::new(MAX_QUEUED);
        Self {
            is_user_store,
            is_capturing,
            is_hung: watch::Sender::new(false),
            shared: Arc::new(shared),
            workers,
            room,
        }
    }

    /// Lets go of the store. Later calls fail.
    pub(crate) fn close(&self) {
        self.shared.closing.store(true, SeqCst);
        drop(self.shared.ledger.try_write_for(CLOSE_WITHIN).map(|mut ledger| ledger.take()));
    }

    /// Makes the changes durable. Those that queue up during one commit share the next.
    pub(crate) async fn apply(&self, changes: Vec<Change>) -> Result<Outcome> {
        let apply = async {
            let _place = self.room.acquire().await;
            let (done, outcome) = oneshot::channel();
            let shared = self.shared.clone();
            self.shared.queued.lock().push(Queued { changes, done });
            self.workers.writer.run(move || shared.flush()).await;
            outcome.await.unwrap_or_else(|_| Err(StoreError::InDoubt("the commit was cut short".into())))
        };
        self.unless_hung(apply, StoreError::InDoubt).await
    }

    /// See [`BlockingLedger::absorb`].
    pub(crate) async fn absorb(&self) -> Result<Outcome> {
        self.write(BlockingLedger::absorb).await
    }

    /// Fails every call from now on, until `has_returned`, and the jobs that have queued up meanwhile have run.
    pub(crate) async fn fail_until(&self, has_returned: impl Future<Output = ()>) {
        self.is_hung.send_replace(true);
        has_returned.await;
        let shared = self.shared.clone();
        self.workers.writer.run(move || shared.flush()).await;
        self.is_hung.send_replace(false);
    }

    /// Looks at the index. The store is loaded first, and made to conform to the metadata if that is given.
    pub(crate) async fn index<T>(&self, metadata: Option<Metadata>, look: impl FnOnce(&Index) -> T) -> Result<T> {
        let fits = |index: &Index| metadata.is_none_or(|metadata| index.header.conforms_to(metadata));
        loop {
            if self.is_open()
                && let Some(ledger) = self.shared.ledger.try_read()
                && let Some(index) = ledger.as_ref().and_then(|ledger| ledger.index().ok()).filter(|index| fits(index))
            {
                return Ok(look(&index));
            }
            self.write(move |ledger| metadata.map_or(Ok(()), |metadata| ledger.conform_to(metadata))).await?;
        }
    }

    /// Looks at the sketches of a scope. If it is not the store's own, the first look walks every entry.
    pub(crate) async fn sketches<T>(&self, scope: &Arc<Scope>, look: impl FnOnce(&dyn Sketches) -> T) -> Result<T> {
        loop {
            let mut unwalked = None;
            if self.is_open()
                && let Some(ledger) = self.shared.ledger.try_read()
                && let Some(mut index) = ledger.as_ref().and_then(|ledger| ledger.index().ok())
            {
                if index.header.key == scope.key && scope.prefixes.is_empty() {
                    return Ok(look(&*index));
                }
                match index.scopes.get(scope) {
                    Ok(sketches) => return Ok(look(sketches)),
                    Err(partition) => unwalked = Some(partition),
                }
            }
            let scope = scope.clone();
            self.write(move |ledger| unwalked.map_or(Ok(()), |partition| ledger.sketch(&scope, partition))).await?;
        }
    }

    /// Brings the store under the catalog's key, and makes up for any purge or drop that it has missed.
    pub(crate) async fn conform_to(&self, metadata: Metadata) -> Result<()> {
        self.index(Some(metadata), |_| ()).await
    }

    /// The number of the last purge that the store knows of.
    pub(crate) async fn last_purge(&self) -> Result<u64> {
        self.index(None, |index| index.header.purge).await
    }

    /// `None` while the store is not loaded.
    pub(crate) fn fill(&self) -> Option<Fill> {
        self.peek(|index| index.header.fill)
    }

    /// Looks at the index, if the store is loaded.
    pub(crate) fn peek<T>(&self, look: impl FnOnce(&Index) -> T) -> Option<T> {
        Some(look(&*self.shared.ledger.try_read()?.as_ref()?.index().ok()?))
    }

    /// How many acknowledged writes no other keeper is known to have.
    pub(crate) async fn unshared(&self) -> Result<u64> {
        self.index(None, |index| index.header.unshared).await
    }

    pub(crate) async fn become_whole(&self) -> Result<()> {
        self.write(BlockingLedger::become_whole).await
    }

    pub(crate) async fn entries(&self, ids: Vec<Id>) -> Result<Vec<Option<Entry>>> {
        self.read(move |reader| reader.entries_of(&ids)).await
    }

    /// Reads the first of these ids, up to about `max_bytes`.
    pub(crate) async fn records(&self, ids: Vec<Id>, max_bytes: usize) -> Result<Vec<ReadResult>> {
        let read = move |reader: Reader<'_>| reader.records(&ids, max_bytes).map(|items| Page { items, next: None });
        Ok(self.read_consistently(read).await?.items)
    }

    /// Reads the records from the id `from` on.
    pub(crate) async fn page(&self, from: String, limit: usize, max_bytes: usize) -> Result<Page<ReadResult>> {
        self.read_consistently(move |reader| reader.page(&from, limit, max_bytes)).await
    }

    /// Looks at up to `limit` rows from `from` on, and gives the ids of those that a service has added by itself.
    pub(crate) async fn untracked_rows(&self, from: String, limit: usize) -> Result<Page<Id>> {
        let untracked_rows = self.read(move |reader| {
            let Page { items, next } = reader.record_ids(&from, limit)?;
            let untracked = |id: Id| Ok(reader.may_be_untracked(&id, reader.entry(&id)?.as_ref()).then_some(id));
            Ok(Page {
                items: items.into_iter().filter_map(|id| untracked(id).transpose()).collect::<Result<_>>()?,
                next,
            })
        });
        untracked_rows.await
    }

    /// The ids of conflicts that begin with `prefix`, from `from` on.
    pub(crate) async fn conflicts(&self, prefix: String, from: String, limit: usize) -> Result<Vec<Id>> {
        self.read(move |reader| reader.ids(notes::CONFLICTS, &prefix, &from, limit)).await
    }

    /// The ids that are damaged or suspect, from `from` on.
    pub(crate) async fn unsound(&self, from: String, limit: usize) -> Result<Vec<Id>> {
        self.read(move |reader| reader.ids(notes::UNSOUND, "", &from, limit)).await
    }

    /// The listings that these hashes stand for. A listing that has gone is left out.
    pub(crate) async fn look_up(&self, hashes: Vec<(PartitionId, IdHash)>) -> Result<Vec<Listing>> {
        let found = self.read(move |reader| {
            hashes.iter().map(|&(partition, hash)| reader.look_up(partition, hash)).collect::<Result<Vec<_>>>()
        });
        Ok(found.await?.into_iter().flatten().collect())
    }

    /// Every listing of a slice, in the order of the id hashes.
    pub(crate) async fn walk(&self, partition: PartitionId, slice: Slice) -> Result<Vec<Listing>> {
        self.read(move |reader| reader.walk(partition, slice).map(listings)).await
    }

    /// See [`Reader::copy`].
    pub(crate) async fn copy(
        &self,
        partition: PartitionId,
        slice: Slice,
        max_bytes: usize,
    ) -> Result<(Vec<Record>, Option<IdHash>)> {
        self.read(move |reader| reader.copy(partition, slice, max_bytes)).await
    }

    /// See [`BlockingLedger::audit`].
    pub(crate) async fn audit(&self, partition: PartitionId) -> Result<u64> {
        self.write(move |ledger| ledger.audit(partition)).await
    }

    /// The id of every entry of a partition, sound or not.
    pub(crate) async fn ids_in(&self, partition: PartitionId) -> Result<Vec<Id>> {
        Ok(self.read(move |reader| reader.walk(partition, Slice::ALL)).await?.into_iter().map(|(id, _)| id).collect())
    }

    pub(crate) async fn take_part_in(&self, purge: u64) -> Result<()> {
        self.write(move |ledger| ledger.take_part_in(purge)).await
    }

    /// See [`BlockingLedger::drop_all`].
    pub(crate) async fn drop_all(&self) -> Result<crate::Dropped> {
        self.write(BlockingLedger::drop_all).await
    }

    /// See [`BlockingLedger::expire`].
    pub(crate) async fn expire(&self) -> Result<()> {
        self.write(BlockingLedger::expire).await
    }

    /// How many entries have been walked since the member started.
    pub(crate) fn walked(&self) -> u64 {
        self.shared.ledger.try_read().and_then(|ledger| Some(ledger.as_ref()?.walked.load(SeqCst))).unwrap_or(0)
    }

    /// A mismatch may only mean that a commit came between reading an entry and its row. So such a read is made again
    /// on the writer's thread, where none can.
    async fn read_consistently(
        &self,
        read: impl Fn(Reader<'_>) -> Result<Page<ReadResult>> + Clone + Send + 'static,
    ) -> Result<Page<ReadResult>> {
        match self.read(read.clone()).await? {
            page if page.items.iter().any(|result| result.mismatch().is_some()) => {
                self.write(move |ledger| read(ledger.reader())).await
            }
            page => Ok(page),
        }
    }

    async fn read<T: Send + 'static>(&self, read: impl FnOnce(Reader<'_>) -> Result<T> + Send + 'static) -> Result<T> {
        if !self.shared.opened.load(SeqCst) {
            self.write(|_| Ok(())).await?;
        }
        self.run(&self.workers.reader, move |shared| {
            shared.guarded(|ledger| read(ledger.reader()), |_, why| StoreError::Failed(why))
        })
        .await
    }

    async fn write<T: Send + 'static>(
        &self,
        job: impl FnOnce(&BlockingLedger) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(&self.workers.writer, move |shared| shared.loaded(job)).await
    }

    async fn run<T: Send + 'static>(
        &self,
        queue: &Queue,
        job: impl FnOnce(&Shared) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let shared = self.shared.clone();
        let run = async {
            let result = queue.run(move || job(&shared)).await;
            result.unwrap_or_else(|| Err(StoreError::InDoubt("the store's thread has ended".into())))
        };
        self.unless_hung(run, StoreError::Failed).await
    }

    /// `once_begun` makes the error for a call that was under way when the store was found to hang.
    async fn unless_hung<T>(
        &self,
        call: impl Future<Output = Result<T>>,
        once_begun: fn(String) -> StoreError,
    ) -> Result<T> {
        const HUNG: &str = "the store has stopped answering";
        if !self.is_user_store {
            return call.await;
        }
        let mut is_hung = self.is_hung.subscribe();
        if *is_hung.borrow() {
            return Err(StoreError::Failed(HUNG.into()));
        }
        tokio::select! {
            biased;
            result = call => result,
            _ = is_hung.wait_for(|&is_hung| is_hung) => Err(once_begun(HUNG.into())),
        }
    }

    /// Whether the index may be used without a call to the store.
    fn is_open(&self) -> bool {
        self.shared.opened.load(SeqCst) && !*self.is_hung.borrow()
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
        let (groups, waiting): (Vec<_>, Vec<_>) = queued.into_iter().map(|it| (it.changes, it.done)).unzip();
        let mut for_retry = None;
        let applied = self.loaded(|ledger| {
            for_retry = (ledger.is_user_store && groups.len() > 1).then(|| groups.clone());
            ledger.apply(groups)
        });
        match (applied, for_retry) {
            (Ok(outcomes), _) => {
                waiting.into_iter().zip(outcomes).for_each(|(done, outcome)| drop(done.send(Ok(outcome))))
            }
            // A record that breaks one of the store's constraints must not take other callers' with it.
            (Err(StoreError::Failed(_)), Some(groups)) => {
                groups.into_iter().zip(waiting).for_each(|(changes, done)| self.commit(vec![Queued { changes, done }]))
            }
            (Err(error), _) => waiting.into_iter().for_each(|done| drop(done.send(Err(error.clone())))),
        }
    }

    /// Runs a job of the writer's, once the store is loaded.
    fn loaded<T>(&self, job: impl FnOnce(&BlockingLedger) -> Result<T>) -> Result<T> {
        let job = |ledger: &BlockingLedger| {
            // Whatever became of the load, the job has not begun.
            let was_loaded = ledger.index().is_ok();
            ledger.load().map_err(|error| StoreError::Failed(error.to_string()))?;
            self.opened.store(true, SeqCst);
            if !was_loaded {
                self.has_news.notify_one();
            }
            job(ledger)
        };
        let result = self.guarded(job, |ledger, why| {
            ledger.unload();
            StoreError::InDoubt(why)
        });
        self.changed.notify();
        result
    }

    /// Runs a job unless the store is closed, and turns a panic into an error.
    fn guarded<T>(
        &self,
        job: impl FnOnce(&BlockingLedger) -> Result<T>,
        on_panic: impl FnOnce(&BlockingLedger, String) -> StoreError,
    ) -> Result<T> {
        let ledger = self.ledger.read();
        let Some(ledger) = ledger.as_ref().filter(|_| !self.closing.load(SeqCst)) else {
            return Err(StoreError::Failed("the store is closed".into()));
        };
        catch_unwind(AssertUnwindSafe(|| job(ledger)))
            .unwrap_or_else(|_| Err(on_panic(ledger, "the store panicked".into())))
    }
}
