//! A redb file behind two workers, so that the disk never blocks a task.
//!
//! redb has a checksum for each page, but reads them only when asked to, and may panic on a damaged page. So a
//! file is checked when it is opened. Commits have two phases: with one, a damaged last commit passes for a torn
//! one, and redb silently goes back to the commit before.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use filbert_protocol::codec::Malformed;
use parking_lot::RwLock;
use redb::{ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};

use super::{Disk, Host, Workers};

const FORMAT: TableDefinition<u8, u32> = TableDefinition::new("format");

/// What is fixed about a file.
#[derive(Clone, Copy)]
pub struct Layout {
    pub file: &'static str,
    /// The format that this build writes. A file of an older format is only relabelled, so its contents must still be
    /// readable as they are.
    pub format: u32,
    pub cache_bytes: usize,
    pub if_damaged: IfDamaged,
}

/// What to do with a file in which some page fails its checksum.
#[derive(Clone, Copy)]
pub enum IfDamaged {
    /// Do not open it, and give the operator this advice.
    Refuse(&'static str),
    /// Read what is left: its values have checksums of their own, and one bad page must not cost all the others. The
    /// advice is for a file that cannot be opened at all.
    Salvage(&'static str),
}

/// Why a file could not be read or written.
#[derive(Clone, Debug, thiserror::Error)]
pub enum DiskError {
    /// Nothing was written.
    #[error("{0}")]
    Failed(String),
    /// A commit failed partway, and may show after the file is opened again.
    #[error("{0}")]
    InDoubt(String),
}

macro_rules! failures {
    ($($error:ty),*) => {$(
        impl From<$error> for DiskError {
            fn from(error: $error) -> Self {
                Self::Failed(error.to_string())
            }
        }
    )*};
}

failures!(redb::DatabaseError, redb::TransactionError, redb::TableError, redb::StorageError);
failures!(redb::SetDurabilityError, std::io::Error, Malformed);

impl From<DiskError> for std::io::Error {
    fn from(error: DiskError) -> Self {
        Self::other(error)
    }
}

#[derive(Clone)]
pub struct Database {
    file: Arc<File>,
    workers: Workers,
}

/// A redb file that opens itself again after a fault. Its calls block.
pub struct File {
    layout: Layout,
    /// `None` keeps everything in memory.
    disk: Option<Arc<dyn Disk>>,
    state: RwLock<State>,
    /// Whether a file that is salvaged still needs its check, which takes too long to repeat after every fault.
    needs_check: AtomicBool,
    /// Whether every page was found sound.
    is_intact: AtomicBool,
}

enum State {
    Open(redb::Database),
    /// After an I/O error redb refuses everything until it is opened again.
    Unopened,
    Closed,
}

impl State {
    /// To close a database writes to it, so that too may meet a damaged page.
    fn replace(&mut self, next: Self) {
        let last = std::mem::replace(self, next);
        let _ = catch_unwind(AssertUnwindSafe(|| drop(last)));
    }
}

impl Database {
    pub async fn open(host: &Host, disk: Option<Arc<dyn Disk>>, layout: Layout) -> Result<Self, DiskError> {
        let database = Self { file: File::new(disk, layout), workers: Workers::new(host)? };
        database.read(|_| Ok(())).await?;
        Ok(database)
    }

    pub async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&ReadTransaction) -> Result<T, DiskError> + Send + 'static,
    ) -> Result<T, DiskError> {
        let file = self.file.clone();
        self.workers.reader.run(move || file.read(read)).await.unwrap_or_else(|| Err(thread_ended()))
    }

    /// Commits what `write` does, durably unless it says otherwise. Writes run in order.
    pub async fn write<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut WriteTransaction) -> Result<T, DiskError> + Send + 'static,
    ) -> Result<T, DiskError> {
        self.on_writer(|file| file.write(write)).await
    }

    /// Runs `job` on the writing thread, for a caller that decides there whether to write.
    pub async fn on_writer<T: Send + 'static>(
        &self,
        job: impl FnOnce(&File) -> Result<T, DiskError> + Send + 'static,
    ) -> Result<T, DiskError> {
        let file = self.file.clone();
        self.workers.writer.run(move || job(&file)).await.unwrap_or_else(|| Err(thread_ended()))
    }

    pub fn close(&self) {
        self.file.close();
    }
}

fn thread_ended() -> DiskError {
    DiskError::InDoubt("the disk's thread has ended".into())
}

fn commit<T>(
    database: &redb::Database,
    write: impl FnOnce(&mut WriteTransaction) -> Result<T, DiskError>,
) -> Result<T, DiskError> {
    let mut transaction = database.begin_write()?;
    transaction.set_two_phase_commit(true);
    let value = write(&mut transaction)?;
    transaction.commit().map_err(|error| DiskError::InDoubt(error.to_string()))?;
    Ok(value)
}

impl File {
    pub fn new(disk: Option<Arc<dyn Disk>>, layout: Layout) -> Arc<Self> {
        Arc::new(Self {
            layout,
            disk,
            state: RwLock::new(State::Unopened),
            needs_check: true.into(),
            is_intact: false.into(),
        })
    }

    /// Leaves out the check of a file that would be salvaged anyway. It then does not count as intact.
    pub fn skip_check(&self) {
        self.needs_check.store(false, Relaxed);
    }

    pub fn is_intact(&self) -> bool {
        self.is_intact.load(Relaxed)
    }

    pub fn read<T>(&self, read: impl FnOnce(&ReadTransaction) -> Result<T, DiskError>) -> Result<T, DiskError> {
        self.run(|database| read(&database.begin_read()?))
    }

    pub fn write<T>(&self, write: impl FnOnce(&mut WriteTransaction) -> Result<T, DiskError>) -> Result<T, DiskError> {
        self.run(|database| commit(database, write))
    }

    /// A write that can also read the file as it was before.
    pub fn update<T>(
        &self,
        update: impl FnOnce(&ReadTransaction, &mut WriteTransaction) -> Result<T, DiskError>,
    ) -> Result<T, DiskError> {
        self.run(|database| commit(database, |transaction| update(&database.begin_read()?, transaction)))
    }

    /// Waits for the job at hand, and closes the file. Later jobs fail.
    pub fn close(&self) {
        self.state.write().replace(State::Closed);
    }

    fn run<T>(&self, job: impl FnOnce(&redb::Database) -> Result<T, DiskError>) -> Result<T, DiskError> {
        // redb trusts its pages, and may panic on a damaged one.
        let attempt = catch_unwind(AssertUnwindSafe(|| {
            loop {
                match &*self.state.read() {
                    State::Open(database) => return job(database),
                    State::Closed => return Err(DiskError::Failed("the file is closed".into())),
                    State::Unopened => {}
                }
                let mut state = self.state.write();
                if matches!(*state, State::Unopened) {
                    *state = State::Open(self.open()?);
                }
            }
        }));
        let result = attempt.unwrap_or_else(|_| Err(DiskError::InDoubt("the file is damaged".into())));
        result.map_err(|error| {
            let mut state = self.state.write();
            if self.disk.is_some() && matches!(*state, State::Open(_)) {
                state.replace(State::Unopened);
            }
            match error {
                DiskError::Failed(why) => DiskError::Failed(format!("{}: {why}", self.layout.file)),
                DiskError::InDoubt(why) => DiskError::InDoubt(format!("{}: {why}", self.layout.file)),
            }
        })
    }

    fn open(&self) -> Result<redb::Database, DiskError> {
        let format = self.layout.format;
        let database = match &self.disk {
            Some(disk) => self.open_on(&**disk)?,
            None => redb::Builder::new()
                .set_cache_size(1 << 20)
                .create_with_backend(redb::backends::InMemoryBackend::new())?,
        };
        let found = match existing(database.begin_read()?.open_table(FORMAT))? {
            Some(table) => table.get(0)?.map(|format| format.value()),
            None => None,
        };
        match found {
            Some(found) if found == format => {}
            Some(found) if found > format => {
                return Err(DiskError::Failed(format!("it has format {found}, and this build reads {format}")));
            }
            _ => commit(&database, |transaction| Ok(transaction.open_table(FORMAT)?.insert(0, format).map(drop)?))?,
        }
        if matches!(self.layout.if_damaged, IfDamaged::Salvage(_)) && self.needs_check.load(Relaxed) {
            // The check leaves no record of the free pages. Without one, a start after a crash would refuse any damage.
            commit(&database, |transaction| {
                transaction.set_quick_repair(true);
                Ok(())
            })?;
            self.skip_check();
        }
        Ok(database)
    }

    fn open_on(&self, disk: &dyn Disk) -> Result<redb::Database, DiskError> {
        let Layout { file, cache_bytes, if_damaged, .. } = self.layout;
        let open = |is_checked| {
            let mut builder = redb::Builder::new();
            builder.set_cache_size(cache_bytes).set_check_integrity_on_open(is_checked);
            let unreadable = || redb::StorageError::Corrupted("a page cannot be read".into()).into();
            let opened =
                catch_unwind(AssertUnwindSafe(|| disk.open(file, &builder))).unwrap_or_else(|_| Err(unreadable()));
            opened.inspect(|_| _ = self.is_intact.fetch_or(is_checked, Relaxed))
        };
        let (opened, advice) = match if_damaged {
            IfDamaged::Refuse(advice) => (open(true), advice),
            IfDamaged::Salvage(advice) => match open(self.needs_check.load(Relaxed)) {
                Err(error) if is_damage(&error) && self.needs_check.load(Relaxed) => {
                    let report = |_: &_| tracing::error!(file, %error, "the file is damaged; reading what is left");
                    (open(false).inspect(report), advice)
                }
                opened => (opened, advice),
            },
        };
        opened.map_err(|error| match is_damage(&error) {
            true => DiskError::Failed(format!("it is damaged ({error}); {advice}")),
            false => error.into(),
        })
    }
}

/// Whether the file's contents are damaged, as opposed to a disk that fails now and may work again.
fn is_damage(error: &redb::DatabaseError) -> bool {
    use std::io::ErrorKind::{InvalidData, UnexpectedEof};
    match error {
        redb::DatabaseError::Storage(redb::StorageError::Corrupted(_)) => true,
        redb::DatabaseError::Storage(redb::StorageError::Io(error)) => {
            matches!(error.kind(), InvalidData | UnexpectedEof)
        }
        _ => false,
    }
}

/// A table that was never written reads as `None`.
pub fn existing<T>(table: Result<T, redb::TableError>) -> Result<Option<T>, DiskError> {
    match table {
        Ok(table) => Ok(Some(table)),
        Err(redb::TableError::TableDoesNotExist(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Directory, Seams};

    const LAYOUT: Layout =
        Layout { file: "f.redb", format: 1, cache_bytes: 0, if_damaged: IfDamaged::Refuse("mend it") };
    const VOTES: TableDefinition<u8, &str> = TableDefinition::new("votes");

    /// A file as a crash leaves it, with two commits of which the last is "second".
    fn crashed(path: &std::path::Path, layout: Layout) -> Vec<u8> {
        let file = File::new(Some(Arc::new(Directory::lock(path).unwrap())), layout);
        for vote in ["first", "second"] {
            let write = file.write(|transaction| {
                transaction.set_quick_repair(matches!(layout.if_damaged, IfDamaged::Salvage(_)));
                Ok(transaction.open_table(VOTES)?.insert(0, vote).map(drop)?)
            });
            write.unwrap();
        }
        std::fs::read(path.join(layout.file)).unwrap()
    }

    /// The vote in a file of these bytes, and whether the file counts as intact.
    fn reopen(path: &std::path::Path, layout: Layout, bytes: &[u8]) -> Result<(String, bool), String> {
        std::fs::write(path.join(layout.file), bytes).unwrap();
        let disk = Arc::new(Directory::lock(path).unwrap());
        let file = File::new(Some(disk.clone()), layout);
        let vote = file.read(|transaction| Ok(transaction.open_table(VOTES)?.get(0)?.map(|it| it.value().to_owned())));
        file.close();
        disk.release();
        vote.map(|vote| (vote.unwrap_or_default(), file.is_intact())).map_err(|error| error.to_string())
    }

    fn with_flipped_vote(mut bytes: Vec<u8>) -> Vec<u8> {
        let place = memchr::memmem::find(&bytes, b"second").unwrap();
        bytes[place] ^= 1;
        bytes
    }

    #[test]
    fn a_damaged_or_shortened_file_is_refused_and_never_goes_back_a_commit() {
        let directory = tempfile::tempdir().unwrap();
        let sound = crashed(directory.path(), LAYOUT);
        assert_eq!(reopen(directory.path(), LAYOUT, &sound), Ok(("second".into(), true)));
        for bytes in [&with_flipped_vote(sound.clone()), &sound[..5000], &sound[..100], &[]] {
            let refusal = reopen(directory.path(), LAYOUT, bytes).unwrap_err();
            assert!(refusal.starts_with("f.redb: it is damaged") && refusal.ends_with("mend it"), "{refusal}");
        }
    }

    #[test]
    fn a_file_that_is_salvaged_does_not_count_as_intact() {
        let (directory, layout) =
            (tempfile::tempdir().unwrap(), Layout { if_damaged: IfDamaged::Salvage(""), ..LAYOUT });
        let sound = crashed(directory.path(), layout);
        assert_eq!(reopen(directory.path(), layout, &sound), Ok(("second".into(), true)));
        assert_eq!(reopen(directory.path(), layout, &with_flipped_vote(sound)), Ok(("recond".into(), false)));
    }

    #[tokio::test]
    async fn an_older_format_is_raised_and_a_newer_one_is_refused() {
        let directory = tempfile::tempdir().unwrap();
        let disk: Arc<dyn Disk> = Arc::new(Directory::lock(directory.path()).unwrap());
        let host = Host::new(Seams::default()).unwrap();
        let open = |format| Database::open(&host, Some(disk.clone()), Layout { format, ..LAYOUT });
        open(1).await.unwrap().close();
        open(2).await.unwrap().close();
        let refusal = open(1).await.err().unwrap().to_string();
        assert_eq!(refusal, "f.redb: it has format 2, and this build reads 1");
        assert!(open(2).await.is_ok());
    }
}
