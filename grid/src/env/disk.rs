use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

/// The files of one member.
pub trait Disk: Send + Sync + 'static {
    /// Opens the database of this name, and creates it if there is none.
    fn open(&self, file: &str, builder: &redb::Builder) -> Result<redb::Database, redb::DatabaseError>;

    /// Lets another member have the files. Every database is closed by now.
    fn release(&self) {}
}

/// A data directory, locked against other members.
pub(crate) struct Directory {
    path: PathBuf,
    lock: Mutex<Option<File>>,
}

impl Directory {
    /// Fails with [`io::ErrorKind::WouldBlock`] if another member has the directory.
    pub(crate) fn lock(path: &Path) -> io::Result<Self> {
        fs::create_dir_all(path)?;
        let lock = File::options().create(true).append(true).open(path.join("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::ErrorKind::WouldBlock.into(),
            TryLockError::Error(error) => error,
        })?;
        Ok(Self { path: path.into(), lock: Mutex::new(Some(lock)) })
    }
}

impl Disk for Directory {
    fn open(&self, file: &str, builder: &redb::Builder) -> Result<redb::Database, redb::DatabaseError> {
        let path = self.path.join(file);
        if !path.try_exists()? {
            // Made whole under another name first, so that a crash cannot leave half a header.
            let fresh = path.with_extension("new");
            File::create(&fresh)?;
            drop(builder.create(&fresh)?);
            fs::rename(fresh, &path)?;
            File::open(&self.path)?.sync_all()?;
        }
        builder.open(path)
    }

    fn release(&self) {
        // Not just closed: a child that another thread is forking would keep it locked.
        let _ = self.lock.lock().take().map(|lock| lock.unlock());
    }
}
