//! The default store: one redb file for all of a member's catalogs, with a [`tree`] for the records of each, and one for its
//! notes.

mod block;
mod filter;
mod manifest;
mod merged;
mod run;
mod snapshot;
#[cfg(test)]
mod tests;
mod tree;

use std::{
    collections::BTreeSet,
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use filbert_io::{
    DataDir, Disk,
    database::{DiskError, File, IfDamaged, Layout},
    private,
};
use filbert_protocol::Name;
use redb::TableHandle;
use snapshot::Snapshot;
use tree::Tree;

use super::{Batch, LocalStore, Result, Row, StoreError};

const LAYOUT: Layout = Layout {
    file: RedbFile::NAME,
    format: 2,
    cache_bytes: 32 << 20,
    if_damaged: IfDamaged::Salvage("move it away, and the other keepers will fill a new one"),
};
/// A larger file would hold up the start for too long, so its records are verified after that instead.
const MAX_CHECKED_BYTES: u64 = 512 << 20;
const RECORDS: &str = "records/";
const NOTES: &str = "notes/";

/// A block and redb's header fill four pages.
const SIZES: Sizes = Sizes { block: (16 << 10) - 64, segment: 512 << 10, large_commit: 32, head: 1024, fanout: 12 };

type Raw = &'static [u8];

/// The proportions of a tree. None is a part of the format.
#[derive(Clone, Copy)]
struct Sizes {
    /// In bytes.
    block: usize,
    segment: u64,
    /// A commit of so many keys becomes a run, and so does a head of so many.
    large_commit: usize,
    head: u64,
    /// How many runs of one tier are merged into one of the next.
    fanout: usize,
}

/// A store in a [redb](https://www.redb.org) file. Members use one by default.
pub struct RedbStore {
    file: Arc<File>,
    records: Tree,
    notes: Tree,
}

/// A file with two trees for each catalog.
#[derive(Clone)]
pub(crate) struct RedbFile {
    file: Arc<File>,
    /// Its pages' checksums are checked when it is opened.
    is_checked: bool,
}

/// What was known of a file's pages when it was opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Integrity {
    Intact,
    /// The file is too large to check before the start.
    Unchecked,
    /// A page failed its checksum, and what is left of the file is being used.
    Damaged,
}

impl RedbFile {
    pub(crate) const NAME: &str = "catalogs.redb";

    fn on(disk: Arc<dyn Disk>) -> Self {
        Self { file: File::new(Some(disk), LAYOUT), is_checked: true }
    }

    pub(crate) fn in_directory(directory: Arc<dyn DataDir>) -> io::Result<Self> {
        let is_large = directory.list()?.iter().any(|name| name == Self::NAME)
            && directory.file(Self::NAME)?.length()? > MAX_CHECKED_BYTES;
        let opened = Self { is_checked: !is_large, ..Self::on(directory) };
        if is_large {
            opened.file.skip_check();
        }
        Ok(opened)
    }

    /// Call it only once the file has been opened.
    pub(crate) fn integrity(&self) -> Integrity {
        match self.file.is_intact() {
            true => Integrity::Intact,
            false if self.is_checked => Integrity::Damaged,
            false => Integrity::Unchecked,
        }
    }

    /// The catalogs in it. This opens the file, and blocks.
    pub(crate) fn names(&self) -> Result<BTreeSet<Name>> {
        let names = self.file.read(|transaction| {
            Ok(transaction
                .list_tables()?
                .filter_map(|table| table.name().strip_prefix(NOTES).map(Name::from))
                .collect())
        });
        names.map_err(store_error)
    }

    pub(crate) fn store(&self, catalog: &str) -> RedbStore {
        self.store_of(format!("{RECORDS}{catalog}"), format!("{NOTES}{catalog}"))
    }

    /// A store for notes on the member itself.
    pub(crate) fn member_notes(&self) -> RedbStore {
        self.store_of("member/records".into(), "member/notes".into())
    }

    fn store_of(&self, records: String, notes: String) -> RedbStore {
        RedbStore { file: self.file.clone(), records: Tree::new(records, SIZES), notes: Tree::new(notes, SIZES) }
    }

    pub(crate) fn close(&self) {
        self.file.close();
    }
}

impl RedbStore {
    /// Opens a file for one catalog, and creates it if there is none.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let file = RedbFile::on(Arc::new(OneFile(path.as_ref().into())));
        file.names().map(|_| file.store(""))
    }

    fn read<T>(&self, tree: &Tree, read: impl FnOnce(Snapshot) -> Result<T, DiskError>) -> Result<T> {
        self.file.read(|transaction| read(tree.snapshot(transaction)?)).map_err(store_error)
    }
}

impl LocalStore for RedbStore {
    fn record(&self, id: &str) -> Result<Option<Row>> {
        self.read(&self.records, |records| records.get(id.as_bytes(), decode))
    }

    fn records(&self, from: &str, visit: &mut dyn FnMut(&str, Row) -> bool) -> Result<()> {
        let visit = |id: &[u8], value: &[u8]| visit(&String::from_utf8_lossy(id), decode(value));
        self.read(&self.records, |records| records.scan(from.as_bytes(), visit))
    }

    fn records_by_id(&self, ids: &[&str], visit: &mut dyn FnMut(Option<Row>) -> bool) -> Result<()> {
        self.read(&self.records, |records| {
            for id in ids {
                if !visit(records.get(id.as_bytes(), decode)?) {
                    break;
                }
            }
            Ok(())
        })
    }

    fn note(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.read(&self.notes, |notes| notes.get(key, <[u8]>::to_vec))
    }

    fn notes(&self, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<()> {
        self.read(&self.notes, |notes| notes.scan(from, visit))
    }

    fn notes_by_key(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Vec<u8>>>> {
        // In their order, keys that share a block share one read of it.
        let mut order = Vec::from_iter(0..keys.len());
        order.sort_unstable_by_key(|&place| &keys[place]);
        self.read(&self.notes, |notes| {
            let mut found = vec![None; keys.len()];
            for place in order {
                found[place] = notes.get(&keys[place], <[u8]>::to_vec)?;
            }
            Ok(found)
        })
    }

    fn commit(&self, batch: &Batch) -> Result<()> {
        let rows = Vec::from_iter(batch.records.iter().map(|(id, row)| (id.as_bytes(), row.as_ref().map(encode))));
        let records = rows.iter().map(|(id, row)| (*id, row.as_deref())).collect();
        let notes = batch.notes.iter().map(|(key, note)| (&key[..], note.as_deref())).collect();
        let commit = self.file.update(|before, transaction| {
            // Without this, a start after a crash would check the whole file, and refuse it for one damaged record.
            transaction.set_quick_repair(true);
            self.records.write(&self.records.snapshot(before)?, transaction, records)?;
            self.notes.write(&self.notes.snapshot(before)?, transaction, notes)
        });
        commit.map_err(store_error)
    }
}

fn encode(Row { record, version }: &Row) -> Vec<u8> {
    match version {
        Some(version) => [&[1][..], &version.to_le_bytes(), record].concat(),
        None => [&[0][..], record].concat(),
    }
}

/// Whatever damage leaves is some row, which then fails its hash.
fn decode(value: &[u8]) -> Row {
    match (value.first(), value.get(1..).unwrap_or_default()) {
        (Some(1), rest) if let Some((version, record)) = rest.split_first_chunk() => {
            Row::new(record, Some(i64::from_le_bytes(*version)))
        }
        (_, record) => Row::new(record, None),
    }
}

fn store_error(error: DiskError) -> StoreError {
    match error {
        DiskError::Failed(why) => StoreError::Failed(why),
        DiskError::InDoubt(why) => StoreError::InDoubt(why),
    }
}

struct OneFile(PathBuf);

impl Disk for OneFile {
    fn open(&self, _: &str, builder: &redb::Builder) -> Result<redb::Database, redb::DatabaseError> {
        private::close_to_others(&self.0);
        if !self.0.try_exists()? {
            private::file_options().open(&self.0)?;
        }
        builder.create(&self.0)
    }
}

impl fmt::Debug for RedbStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedbStore").finish_non_exhaustive()
    }
}
