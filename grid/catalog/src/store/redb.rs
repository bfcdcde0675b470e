//! The default store: one redb file for all of a member's catalogs, with two tables for each.

use std::{
    collections::BTreeSet,
    fmt, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use filbert_io::{
    DataDir, Disk,
    database::{DiskError, File, IfDamaged, Layout, existing},
    private,
};
use filbert_protocol::Name;
use redb::{ReadOnlyTable, ReadableTable, TableDefinition, TableHandle};

use super::{Batch, LocalStore, Result, Row, StoreError};

const LAYOUT: Layout = Layout {
    file: RedbFile::NAME,
    format: 1,
    cache_bytes: 32 << 20,
    if_damaged: IfDamaged::Salvage("move it away, and the other keepers will fill a new one"),
};
/// A larger file would hold up the start for too long, so its records are verified after that instead.
const MAX_CHECKED_BYTES: u64 = 512 << 20;
const RECORDS: &str = "records/";
const NOTES: &str = "notes/";

type Raw = &'static [u8];

/// A store in a [redb](https://www.redb.org) file. Members use one by default.
pub struct RedbStore {
    file: Arc<File>,
    records: String,
    notes: String,
}

/// A file with two tables for each catalog.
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
        RedbStore {
            file: self.file.clone(),
            records: format!("{RECORDS}{catalog}"),
            notes: format!("{NOTES}{catalog}"),
        }
    }

    /// A store for notes on the member itself.
    pub(crate) fn member_notes(&self) -> RedbStore {
        RedbStore { file: self.file.clone(), records: "member/records".into(), notes: "member/notes".into() }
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

    /// A table that was never written reads as empty.
    fn read<T: Default>(
        &self,
        table: &str,
        read: impl FnOnce(ReadOnlyTable<Raw, Raw>) -> Result<T, DiskError>,
    ) -> Result<T> {
        let read = self.file.read(|transaction| {
            existing(transaction.open_table(TableDefinition::new(table)))?.map_or_else(|| Ok(T::default()), read)
        });
        read.map_err(store_error)
    }

    fn scan(&self, table: &str, from: &[u8], mut visit: impl FnMut(&[u8], &[u8]) -> bool) -> Result<()> {
        self.read(table, |table| {
            for entry in table.range(from..)? {
                let (key, value) = entry?;
                if !visit(key.value(), value.value()) {
                    break;
                }
            }
            Ok(())
        })
    }
}

impl LocalStore for RedbStore {
    fn record(&self, id: &str) -> Result<Option<Row>> {
        self.read(&self.records, |table| Ok(table.get(id.as_bytes())?.map(|value| decode(value.value()))))
    }

    fn records(&self, from: &str, visit: &mut dyn FnMut(&str, Row) -> bool) -> Result<()> {
        self.scan(&self.records, from.as_bytes(), |id, value| visit(&String::from_utf8_lossy(id), decode(value)))
    }

    fn note(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.read(&self.notes, |table| Ok(table.get(key)?.map(|note| note.value().into())))
    }

    fn notes(&self, from: &[u8], visit: &mut dyn FnMut(&[u8], &[u8]) -> bool) -> Result<()> {
        self.scan(&self.notes, from, visit)
    }

    fn commit(&self, batch: &Batch) -> Result<()> {
        let commit = self.file.write(|transaction| {
            // Without this, a start after a crash would check the whole file, and refuse it for one damaged record.
            transaction.set_quick_repair(true);
            let open = |table| transaction.open_table(TableDefinition::<Raw, Raw>::new(table));
            let mut records = open(&self.records)?;
            let mut notes = open(&self.notes)?;
            for (id, row) in &batch.records {
                match row {
                    Some(row) => records.insert(id.as_bytes(), &*encode(row))?,
                    None => records.remove(id.as_bytes())?,
                };
            }
            for (key, note) in &batch.notes {
                match note {
                    Some(note) => notes.insert(&**key, &**note)?,
                    None => notes.remove(&**key)?,
                };
            }
            Ok(())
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

#[cfg(test)]
#[test]
fn it_conforms() {
    let directory = tempfile::tempdir().unwrap();
    super::conformance::check(|| RedbStore::open(directory.path().join("catalog.redb"))).unwrap();
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&directory.path().join("catalog.redb").metadata().unwrap()) & 0o777,
        0o600
    );
}
