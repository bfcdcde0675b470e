//! A disk in memory that loses what was not synced, fills up, and fails.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, LazyLock},
};

use filbert_io::{DataDir, PlainFile};
use parking_lot::Mutex;
use redb::{BackendError, Database, DatabaseError, StorageBackend};
use serde::{Deserialize, Serialize};

const BLOCK: usize = 4096;

/// What is wrong with a disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum DiskFault {
    /// Nothing more can be written.
    Full,
    /// The journal can be written, but cannot grow. Nor can a file of copies that are set aside.
    NoRoom,
    /// Everything fails, after this many more writes. That tears a commit in the middle.
    FailsAfter(u32),
}

/// A sparse file. Blocks are shared, so a copy is cheap.
#[derive(Clone, Debug, Default)]
struct Blocks {
    length: u64,
    blocks: BTreeMap<u64, Arc<[u8; BLOCK]>>,
}

#[derive(Clone, Debug, Default)]
struct File {
    written: Blocks,
    synced: Blocks,
    unsynced: Vec<u64>,
}

/// A copy of a data directory.
#[derive(Clone, Debug, Default)]
pub(super) struct Backup(BTreeMap<String, File>);

#[derive(Debug, Default)]
struct State {
    files: BTreeMap<String, File>,
    fault: Option<DiskFault>,
    /// The most that the files of the journal may have together.
    capacity: Option<u64>,
    /// Raised by a crash, so that the dead process cannot close its files in good order.
    boot: u64,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Disk(Arc<Mutex<State>>);

/// A new database, as the real disk moves one into place whole.
static EMPTY_DATABASE: LazyLock<File> = LazyLock::new(|| {
    let disk = Disk::default();
    disk.0.lock().files.insert(String::new(), File::default());
    drop(Database::builder().create_with_backend(Handle { disk: disk.clone(), file: String::new(), boot: 0 }).unwrap());
    disk.0.lock().files.remove("").unwrap()
});

impl State {
    fn journal_bytes(&self) -> u64 {
        self.files.iter().filter(|(name, _)| name.starts_with("journal")).map(|(_, it)| it.written.length).sum()
    }

    fn free_space(&self) -> u64 {
        match self.fault {
            Some(DiskFault::Full | DiskFault::NoRoom) => 0,
            _ => self.capacity.map_or(u64::MAX, |capacity| capacity.saturating_sub(self.journal_bytes())),
        }
    }
}

impl Disk {
    /// Whether anything else refers to this disk.
    pub(super) fn is_held(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub(super) fn set_fault(&self, fault: Option<DiskFault>) {
        self.0.lock().fault = fault;
    }

    /// Each unsynced block has reached the platter, or has not.
    pub(super) fn crash(&self, rng: &mut fastrand::Rng) {
        let mut state = self.0.lock();
        state.boot += 1;
        for file in state.files.values_mut() {
            file.unsynced.sort_unstable();
            file.unsynced.retain(|_| rng.bool());
            file.written.length = file.written.length.max(file.synced.length);
            file.sync();
            file.written = file.synced.clone();
        }
    }

    /// Changes a byte of each place that holds `text`, and returns how many there were.
    pub(super) fn rot(&self, text: &[u8]) -> usize {
        let mut places = 0;
        for file in self.0.lock().files.values_mut() {
            for block in file.written.blocks.values_mut() {
                while let Some(place) = block.windows(text.len()).position(|window| window == text) {
                    Arc::make_mut(block)[place] ^= 1;
                    places += 1;
                }
            }
            file.synced = file.written.clone();
        }
        places
    }

    /// The length of all the files of the journal.
    pub(super) fn journal_bytes(&self) -> u64 {
        self.0.lock().journal_bytes()
    }

    pub(super) fn set_capacity(&self, capacity: Option<u64>) {
        self.0.lock().capacity = capacity;
    }

    pub(super) fn back_up(&self) -> Backup {
        Backup(self.0.lock().files.clone())
    }

    pub(super) fn restore(&self, backup: Backup) {
        self.0.lock().files = backup.0;
    }
}

impl filbert::env::Disk for Disk {
    fn open(&self, file: &str, builder: &redb::Builder) -> Result<Database, DatabaseError> {
        let empty = &*EMPTY_DATABASE;
        let mut state = self.0.lock();
        state.files.entry(file.into()).or_insert_with(|| empty.clone());
        let handle = Handle { disk: self.clone(), file: file.into(), boot: state.boot };
        drop(state);
        builder.create_with_backend(handle)
    }
}

impl DataDir for Disk {
    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.0.lock().files.keys().cloned().collect())
    }

    fn file(&self, name: &str) -> io::Result<Box<dyn PlainFile>> {
        let mut state = self.0.lock();
        state.files.entry(name.into()).or_default();
        Ok(Box::new(Handle { disk: self.clone(), file: name.into(), boot: state.boot }))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let files = &mut self.0.lock().files;
        let file = files.remove(from).ok_or(io::ErrorKind::NotFound)?;
        files.insert(to.into(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.lock().files.remove(name).map(drop).ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    fn free_space(&self) -> io::Result<u64> {
        Ok(self.0.lock().free_space())
    }
}

impl File {
    fn sync(&mut self) {
        self.synced.length = self.written.length;
        for index in self.unsynced.drain(..) {
            match self.written.blocks.get(&index) {
                Some(block) => self.synced.blocks.insert(index, block.clone()),
                None => self.synced.blocks.remove(&index),
            };
        }
    }
}

#[derive(Debug)]
struct Handle {
    disk: Disk,
    file: String,
    boot: u64,
}

impl Handle {
    fn access<T>(&self, writes: bool, access: impl FnOnce(&mut File) -> T) -> io::Result<T> {
        let state = &mut *self.disk.0.lock();
        let failure = match &mut state.fault {
            _ if state.boot != self.boot => Some(io::ErrorKind::Other),
            Some(DiskFault::Full) if writes => Some(io::ErrorKind::StorageFull),
            Some(DiskFault::FailsAfter(0)) => Some(io::ErrorKind::Other),
            Some(DiskFault::FailsAfter(left)) => {
                *left -= u32::from(writes);
                None
            }
            _ => None,
        };
        match failure {
            Some(kind) => Err(kind.into()),
            None => Ok(access(state.files.get_mut(&self.file).expect("it was opened"))),
        }
    }
}

/// The blocks that a range of a file touches: each one's index, and the range within it and within
/// the caller's buffer.
fn spans(offset: u64, length: usize) -> impl Iterator<Item = (u64, std::ops::Range<usize>, std::ops::Range<usize>)> {
    let mut done = 0;
    std::iter::from_fn(move || {
        let at = offset as usize + done;
        let (start, size) = (at % BLOCK, (BLOCK - at % BLOCK).min(length - done));
        done += size;
        (size > 0).then(|| ((at / BLOCK) as u64, start..start + size, done - size..done))
    })
}

impl Handle {
    fn check_room(&self, length: u64) -> io::Result<()> {
        let is_bounded = ["journal", "set-aside"].iter().any(|name| self.file.starts_with(name));
        let has_no_room = is_bounded && length.saturating_sub(self.length()?) > self.disk.0.lock().free_space();
        if has_no_room { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }
}

impl PlainFile for Handle {
    fn length(&self) -> io::Result<u64> {
        self.access(false, |file| file.written.length)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        if offset + out.len() as u64 > self.length()? {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.access(false, |file| {
            for (index, inside, part) in spans(offset, out.len()) {
                out[part].copy_from_slice(&file.written.blocks.get(&index).map_or(&[0; BLOCK], |block| block)[inside]);
            }
        })
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let end = offset + bytes.len() as u64;
        self.check_room(end)?;
        self.access(true, |file| {
            file.written.length = file.written.length.max(end);
            for (index, inside, part) in spans(offset, bytes.len()) {
                let block = file.written.blocks.entry(index).or_insert_with(|| Arc::new([0; BLOCK]));
                Arc::make_mut(block)[inside].copy_from_slice(&bytes[part]);
                file.unsynced.push(index);
            }
        })
    }

    fn resize(&self, length: u64) -> io::Result<()> {
        self.check_room(length)?;
        self.access(true, |file| {
            let (last, end) = (length / BLOCK as u64, length as usize % BLOCK);
            file.unsynced.extend(file.written.blocks.split_off(&length.div_ceil(BLOCK as u64)).into_keys());
            if let Some(block) = file.written.blocks.get_mut(&last) {
                Arc::make_mut(block)[end..].fill(0);
                file.unsynced.push(last);
            }
            file.written.length = length;
        })
    }

    fn sync(&self) -> io::Result<()> {
        self.access(true, File::sync)
    }
}

impl StorageBackend for Handle {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.length()?)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        Ok(PlainFile::read(self, offset, out)?)
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        Ok(self.resize(length)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(self.sync()?)
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        Ok(PlainFile::write(self, offset, data)?)
    }
}
