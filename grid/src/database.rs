//! A redb file behind two workers, so that the disk never blocks a task.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use parking_lot::RwLock;
use redb::{ReadTransaction, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};

use crate::{
    codec::Malformed,
    env::{Disk, Host, Workers},
};

const FORMAT: TableDefinition<u8, u32> = TableDefinition::new("format");

/// What is fixed about a file.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) file: &'static str,
    pub(crate) format: u32,
    pub(crate) cache_bytes: usize,
}

/// Why a file could not be read or written.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum DiskError {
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
pub(crate) struct Database {
    file: Arc<File>,
    workers: Workers,
}

/// A redb file that opens itself again after a fault. Its calls block.
pub(crate) struct File {
    layout: Layout,
    /// `None` keeps everything in memory.
    disk: Option<Arc<dyn Disk>>,
    state: RwLock<State>,
}

enum State {
    Open(redb::Database),
    /// After an I/O error redb refuses everything until it is opened again.
    Unopened,
    Closed,
}

impl Database {
    pub(crate) async fn open(host: &Host, disk: Option<Arc<dyn Disk>>, layout: Layout) -> Result<Self, DiskError> {
        let database = Self { file: File::new(disk, layout), workers: Workers::new(host)? };
        database.read(|_| Ok(())).await?;
        Ok(database)
    }

    pub(crate) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&ReadTransaction) -> Result<T, DiskError> + Send + 'static,
    ) -> Result<T, DiskError> {
        let file = self.file.clone();
        self.workers.reader.run(move || file.read(read)).await.unwrap_or_else(|| Err(thread_ended()))
    }

    /// Commits what `write` does, durably unless it says otherwise. Writes run in order.
    pub(crate) async fn write<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut WriteTransaction) -> Result<T, DiskError> + Send + 'static,
    ) -> Result<T, DiskError> {
        self.on_writer(|file| file.write(write)).await
    }

    /// Runs `job` on the writer, for one that decides there whether to write.
    pub(crate) async fn on_writer<T: Send + 'static>(
        &self,
        job: impl FnOnce(&File) -> Result<T, DiskError> + Send + 'static,
    ) -> Result<T, DiskError> {
        let file = self.file.clone();
        self.workers.writer.run(move || job(&file)).await.unwrap_or_else(|| Err(thread_ended()))
    }

    pub(crate) fn close(&self) {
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
    let value = write(&mut transaction)?;
    transaction.commit().map_err(|error| DiskError::InDoubt(error.to_string()))?;
    Ok(value)
}

impl File {
    pub(crate) fn new(disk: Option<Arc<dyn Disk>>, layout: Layout) -> Arc<Self> {
        Arc::new(Self { layout, disk, state: RwLock::new(State::Unopened) })
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&ReadTransaction) -> Result<T, DiskError>) -> Result<T, DiskError> {
        self.run(|database| read(&database.begin_read()?))
    }

    pub(crate) fn write<T>(
        &self,
        write: impl FnOnce(&mut WriteTransaction) -> Result<T, DiskError>,
    ) -> Result<T, DiskError> {
        self.run(|database| commit(database, write))
    }

    /// Waits for the job at hand, and closes the file. Later jobs fail.
    pub(crate) fn close(&self) {
        *self.state.write() = State::Closed;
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
                *state = State::Unopened;
            }
            match error {
                DiskError::Failed(why) => DiskError::Failed(format!("{}: {why}", self.layout.file)),
                DiskError::InDoubt(why) => DiskError::InDoubt(format!("{}: {why}", self.layout.file)),
            }
        })
    }

    fn open(&self) -> Result<redb::Database, DiskError> {
        let Layout { file, format, cache_bytes } = self.layout;
        let mut builder = redb::Builder::new();
        let database = match &self.disk {
            Some(disk) => disk.open(file, builder.set_cache_size(cache_bytes))?,
            None => builder.set_cache_size(1 << 20).create_with_backend(redb::backends::InMemoryBackend::new())?,
        };
        let found = match existing(database.begin_read()?.open_table(FORMAT))? {
            Some(table) => table.get(0)?.map(|format| format.value()),
            None => None,
        };
        match found {
            Some(found) if found == format => {}
            Some(found) => {
                return Err(DiskError::Failed(format!("it has format {found}, and this build reads {format}")));
            }
            None => {
                commit(&database, |transaction| Ok(transaction.open_table(FORMAT)?.insert(0, format).map(drop)?))?
            }
        }
        Ok(database)
    }
}

/// A table that was never written reads as `None`.
pub(crate) fn existing<T>(table: Result<T, redb::TableError>) -> Result<Option<T>, DiskError> {
    match table {
        Ok(table) => Ok(Some(table)),
        Err(redb::TableError::TableDoesNotExist(_)) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::env::{Directory, Seams};

    #[tokio::test]
    async fn a_file_of_another_format_is_refused_and_left_as_it_is() {
        let directory = tempfile::tempdir().unwrap();
        let disk: Arc<dyn Disk> = Arc::new(Directory::lock(directory.path()).unwrap());
        let host = Host::new(Seams::default()).unwrap();
        let open =
            |format| Database::open(&host, Some(disk.clone()), Layout { file: "f.redb", format, cache_bytes: 0 });
        open(2).await.unwrap().close();
        let refusal = open(1).await.err().unwrap().to_string();
        assert_eq!(refusal, "f.redb: it has format 2, and this build reads 1");
        assert!(open(2).await.is_ok());
    }
}
