//! Which store each catalog is kept in, and on which threads.
//!
//! By default all of a member's catalogs share one redb file and its two threads. A *user store* is one that the
//! embedding service gave for a catalog. It has its own threads, so that a slow one holds up no other catalog.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
    sync::Arc,
};

use filbert_io::{Budget, DataDir, Host, Workers};
use filbert_protocol::Name;

use crate::{
    in_flight::InFlight,
    store::{Batch, Integrity, LocalStore, MemoryStore, RedbFile, Result, StoreError},
    user_store::{UserStore, Watched},
};

/// The key of a note which says that the member has been in a cluster. It is in the catalogs' own file, so that a
/// member which loses that file does not take its catalogs for empty.
const JOINED: &[u8] = b"joined";

pub struct Stores {
    /// Adds up what catalogs take of the member's memory: their indexes, and their stores if it has no data directory.
    pub memory: Arc<Budget>,
    /// `None` without a data directory.
    file: Option<RedbFile>,
    /// The catalogs that were in the file at the start.
    in_file: BTreeSet<Name>,
    /// For all the catalogs that have no user store.
    workers: Workers,
    /// Those that no keeper has taken yet.
    user_stores: BTreeMap<Name, StoreHandle>,
    pub(crate) has_joined: bool,
}

/// One catalog's store, with the threads on which to call it.
pub(crate) struct StoreHandle {
    pub(crate) store: Arc<dyn LocalStore>,
    pub(crate) workers: Workers,
    /// The calls that are under way, if it is a user store.
    pub(crate) calls: Option<Arc<InFlight>>,
    /// What it takes from, if it is in memory for want of a data directory.
    pub(crate) memory: Option<Arc<Budget>>,
    pub(crate) integrity: Integrity,
}

impl Stores {
    /// The name of the file in the data directory.
    pub const FILE: &str = RedbFile::NAME;

    pub async fn open(
        host: &Host,
        directory: Option<Arc<dyn DataDir>>,
        user_stores: &BTreeMap<Name, UserStore>,
    ) -> io::Result<Self> {
        let file = directory.map(RedbFile::in_directory).transpose()?;
        let workers = Workers::new(host)?;
        let opened = file.clone();
        let read = |file: RedbFile| Result::Ok((file.names()?, file.member_notes().note(JOINED)?.is_some()));
        let found = workers.writer.run(move || opened.map(read).transpose()).await;
        let found = found.ok_or(io::ErrorKind::BrokenPipe)?.map_err(|error: StoreError| io::Error::other(error))?;
        let (in_file, has_joined) = found.unwrap_or_default();
        let with_workers = |(name, store): (&Name, &UserStore)| {
            let workers = Workers::new(host)?;
            let calls = Arc::<InFlight>::default();
            let store = Arc::new(Watched { store: store.clone(), calls: calls.clone() });
            let integrity = Integrity::Intact;
            Ok((name.clone(), StoreHandle { store, workers, calls: Some(calls), memory: None, integrity }))
        };
        let user_stores = user_stores.iter().map(with_workers).collect::<io::Result<_>>()?;
        Ok(Self { file, in_file, workers, user_stores, has_joined, memory: Budget::new(usize::MAX) })
    }

    /// Whether the default stores are in memory.
    pub fn is_in_memory(&self) -> bool {
        self.file.is_none()
    }

    /// The catalogs that have a store at the start.
    pub fn names(&self) -> BTreeSet<Name> {
        self.in_file.iter().chain(self.user_stores.keys()).cloned().collect()
    }

    /// The catalog's user store, or else its default one. Call it once for each catalog.
    pub(crate) fn take(&mut self, catalog: &str) -> StoreHandle {
        self.user_stores.remove(catalog).unwrap_or_else(|| self.default_store(catalog))
    }

    /// The catalog's copy in the data directory, if it had one at the start.
    pub(crate) fn in_file(&self, catalog: &str) -> Option<StoreHandle> {
        self.in_file.contains(catalog).then(|| self.default_store(catalog))
    }

    fn default_store(&self, catalog: &str) -> StoreHandle {
        let store: Arc<dyn LocalStore> = match &self.file {
            Some(file) => Arc::new(file.store(catalog)),
            None => Arc::new(MemoryStore::with_charge(self.memory.charge(0))),
        };
        let old_file = self.file.as_ref().filter(|_| self.in_file.contains(catalog));
        let integrity = old_file.map_or(Integrity::Intact, RedbFile::integrity);
        let memory = self.is_in_memory().then(|| self.memory.clone());
        StoreHandle { store, workers: self.workers.clone(), calls: None, memory, integrity }
    }

    pub(crate) fn note_join(&self) -> impl Future<Output = Option<Result<()>>> + use<> {
        let file = self.file.clone();
        let writer = self.workers.writer.clone();
        let batch = Batch::of_notes(vec![(JOINED.into(), Some(Vec::new()))]);
        async move { writer.run(move || file.map_or(Ok(()), |file| file.member_notes().commit(&batch))).await }
    }

    pub(crate) fn close(&self) {
        self.file.iter().for_each(RedbFile::close);
    }
}
