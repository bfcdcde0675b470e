//! The seam for files, and the real data directory.
//!
//! A member has redb databases, and plain files for its journal. A simulation replaces both, in order to lose or
//! damage what was not synced.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use super::private;

/// The databases of one member.
pub trait Disk: Send + Sync + 'static {
    /// Opens the database of this name, and creates it if there is none.
    fn open(&self, file: &str, builder: &redb::Builder) -> Result<redb::Database, redb::DatabaseError>;

    /// Lets another member have the files. Every database is closed by now.
    fn release(&self) {}
}

/// All the files of one member.
pub trait DataDir: Disk {
    /// The names of the files.
    fn list(&self) -> io::Result<Vec<String>>;

    /// Opens a file. If there is none it creates one, which then outlasts a crash.
    fn file(&self, name: &str) -> io::Result<Box<dyn PlainFile>>;

    /// Gives a file another name, in one step that outlasts a crash.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;

    /// Removes a file.
    fn remove(&self, name: &str) -> io::Result<()>;

    /// By how many bytes the files can grow.
    fn free_space(&self) -> io::Result<u64>;
}

/// A file that is no database. Until it is synced, any part of a change may be lost.
pub trait PlainFile: Send {
    /// The file's length in bytes.
    fn length(&self) -> io::Result<u64>;

    /// Fills `out` with the bytes at `offset`.
    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;

    /// Writes all of `bytes`.
    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;

    /// Cuts the file, or sets room aside to lengthen it with zeros.
    fn resize(&self, length: u64) -> io::Result<()>;

    /// Makes every change durable.
    fn sync(&self) -> io::Result<()>;
}

/// A data directory, locked against other members.
pub struct Directory {
    path: PathBuf,
    lock: Mutex<Option<File>>,
}

impl Directory {
    /// Fails with [`io::ErrorKind::WouldBlock`] if another member has the directory.
    pub fn lock(path: &Path) -> io::Result<Self> {
        private::prepare_directory(path)?;
        let lock = private::file_options().open(path.join("lock"))?;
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
            private::file_options().truncate(true).open(&fresh)?;
            drop(builder.create(&fresh)?);
            fs::rename(fresh, &path)?;
            File::open(&self.path)?.sync_all()?;
        }
        builder.open(path)
    }

    fn release(&self) {
        // Closing the file is not enough: a child that another thread is forking would keep the lock.
        let _ = self.lock.lock().take().map(|lock| lock.unlock());
    }
}

impl DataDir for Directory {
    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
    }

    fn file(&self, name: &str) -> io::Result<Box<dyn PlainFile>> {
        let file = private::file_options().open(self.path.join(name))?;
        File::open(&self.path)?.sync_all()?;
        Ok(Box::new(file))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))?;
        File::open(&self.path)?.sync_all()
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn free_space(&self) -> io::Result<u64> {
        let volume = rustix::fs::statvfs(&self.path)?;
        // A file system that does not know its size has no blocks at all.
        Ok(if volume.f_blocks == 0 { u64::MAX } else { volume.f_bavail.saturating_mul(volume.f_frsize) })
    }
}

impl PlainFile for File {
    fn length(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        uncache_before(self, offset, out.len());
        self.read_exact_at(out, offset)
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        uncache_before(self, offset, bytes.len());
        self.write_all_at(bytes, offset)
    }

    fn resize(&self, length: u64) -> io::Result<()> {
        let old = self.length()?;
        if length <= old {
            return self.set_len(length);
        }
        match rustix::fs::fallocate(self, rustix::fs::FallocateFlags::empty(), old, length - old) {
            Err(rustix::io::Errno::OPNOTSUPP) => self.set_len(length),
            // Give back a partial allocation, since it is the last room on the disk and the control log needs that.
            Err(error) => self.set_len(old).and(Err(error.into())),
            Ok(()) => Ok(()),
        }
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

/// Plain files are read and written in order, and what they hold is in memory anyway. So now and then the
/// system is told to reuse the pages that are behind.
#[cfg(target_os = "linux")]
fn uncache_before(file: &File, offset: u64, length: usize) {
    const STRIDE: u64 = 8 << 20;
    let behind = std::num::NonZero::new(offset - offset % STRIDE);
    if behind.is_some() && (offset + length as u64) / STRIDE > offset / STRIDE {
        let _ = rustix::fs::fadvise(file, 0, behind, rustix::fs::Advice::DontNeed);
    }
}

#[cfg(not(target_os = "linux"))]
fn uncache_before(_: &File, _: u64, _: usize) {}
