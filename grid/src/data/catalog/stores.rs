//! Which store each catalog is kept in, and on which threads.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::Arc,
};

use filbert_io::{DataDir, Host, Workers};
use filbert_protocol::Name;

use crate::data::store::{Batch, LocalStore, MemoryStore, RedbFile, Result, StoreError};

/// Among the member's own notes, once it has been in a cluster. It goes if the catalogs go, being in their file.
const JOINED: &[u8] = b"joined";

pub(crate) struct Stores {
    /// `None` without a data directory.
    file: Option<RedbFile>,
    /// For all the catalogs that are not in `given`.
    workers: Workers,
    /// The service's own. Each has its own threads, so that a slow one holds up no other.
    given: BTreeMap<Name, Berth>,
    /// The catalogs that were here at the start.
    pub(super) names: Vec<Name>,
    /// Those that have a copy in the file, and now a store of their own.
    replaced: BTreeSet<Name>,
    pub(super) has_joined: bool,
}

/// Where one catalog is kept.
pub(super) struct Berth {
    pub(super) store: Arc<dyn LocalStore>,
    pub(super) workers: Workers,
    pub(super) is_the_users: bool,
}

impl Stores {
    pub(crate) async fn open(
        host: &Host,
        directory: Option<Arc<dyn DataDir>>,
        given: &BTreeMap<Name, Arc<dyn LocalStore>>,
    ) -> io::Result<Self> {
        let (file, workers) = (directory.map(RedbFile::in_directory).transpose()?, Workers::new(host)?);
        let opened = file.clone();
        let read = |file: RedbFile| Result::Ok((file.names()?, file.member_notes().note(JOINED)?.is_some()));
        let found = workers.writer.run(move || opened.map(read).transpose()).await;
        let found = found.ok_or(io::ErrorKind::BrokenPipe)?.map_err(|error: StoreError| io::Error::other(error))?;
        let (mut names, has_joined) = found.unwrap_or_default();
        let replaced = names.iter().filter(|name| given.contains_key(*name)).cloned().collect();
        names.extend(given.keys().cloned());
        let with_workers = |(name, store): (&Name, &Arc<dyn LocalStore>)| {
            Ok((name.clone(), Berth { store: store.clone(), workers: Workers::new(host)?, is_the_users: true }))
        };
        Ok(Self {
            file,
            workers,
            given: given.iter().map(with_workers).collect::<io::Result<_>>()?,
            names,
            replaced,
            has_joined,
        })
    }

    /// Whether the file was found damaged at the start, or was too large to check.
    pub(super) fn need_verifying(&self) -> bool {
        self.file.as_ref().is_some_and(|file| !file.is_intact())
    }

    /// It is asked once for each catalog.
    pub(super) fn take(&mut self, catalog: &str) -> Berth {
        self.given.remove(catalog).unwrap_or_else(|| {
            let store: Arc<dyn LocalStore> = match &self.file {
                Some(file) => Arc::new(file.store(catalog)),
                None => Arc::new(MemoryStore::new()),
            };
            Berth { store, workers: self.workers.clone(), is_the_users: false }
        })
    }

    /// Where a catalog was kept before it was given a store, if it was in the data directory.
    pub(super) fn former(&self, catalog: &str) -> Option<Berth> {
        let store = Arc::new(self.file.as_ref().filter(|_| self.replaced.contains(catalog))?.store(catalog));
        Some(Berth { store, workers: self.workers.clone(), is_the_users: false })
    }

    pub(super) fn note_join(&self) -> impl Future<Output = Option<Result<()>>> + use<> {
        let (file, writer) = (self.file.clone(), self.workers.writer.clone());
        let batch = Batch { records: Vec::new(), notes: vec![(JOINED.into(), Some(Vec::new()))] };
        async move { writer.run(move || file.map_or(Ok(()), |file| file.member_notes().commit(&batch))).await }
    }

    pub(super) fn close(&self) {
        self.file.iter().for_each(RedbFile::close);
    }
}
