//! Which store each catalog is kept in, and on which threads.

use std::{collections::BTreeMap, io, sync::Arc};

use filbert_protocol::Name;

use crate::{
    env::{Disk, Host, Workers},
    store::{LocalStore, MemoryStore, RedbFile},
};

pub(crate) struct Stores {
    /// `None` without a data directory.
    file: Option<RedbFile>,
    /// For all the catalogs that are not in `given`.
    workers: Workers,
    /// The service's own. Each has its own threads, so that a slow one holds up no other.
    given: BTreeMap<Name, Berth>,
    /// The catalogs that were here at the start.
    pub(super) names: Vec<Name>,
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
        disk: Option<Arc<dyn Disk>>,
        given: &BTreeMap<Name, Arc<dyn LocalStore>>,
    ) -> io::Result<Self> {
        let (file, workers) = (disk.map(RedbFile::on), Workers::new(host)?);
        let opened = file.clone();
        let names = workers.writer.run(move || opened.map_or(Ok(Vec::new()), |file| file.names())).await;
        let mut names = names.ok_or(io::ErrorKind::BrokenPipe)?.map_err(io::Error::other)?;
        if let Some(name) = names.iter().find(|name| given.contains_key(*name)) {
            tracing::warn!(catalog = %name, "the catalog has a store of its own, so its copy in the data directory is not used");
        }
        names.extend(given.keys().cloned());
        let with_workers = |(name, store): (&Name, &Arc<dyn LocalStore>)| {
            Ok((name.clone(), Berth { store: store.clone(), workers: Workers::new(host)?, is_the_users: true }))
        };
        Ok(Self { file, workers, given: given.iter().map(with_workers).collect::<io::Result<_>>()?, names })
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

    pub(super) fn close(&self) {
        self.file.iter().for_each(RedbFile::close);
    }
}
