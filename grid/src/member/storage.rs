//! Opens a member's data directory and all that is in it.

use std::{io, sync::Arc};

use filbert_catalog::Stores;
use filbert_io::{DataDir, Directory, Disk, Host};

use super::{Config, StartError};
use crate::{
    control::ControlFile,
    data::{journal, partition::Persistence},
};

/// Without a data directory, the control file and the stores are in memory.
pub(super) struct Storage {
    pub(super) disk: Option<Arc<dyn Disk>>,
    pub(super) control: ControlFile,
    pub(super) stores: Stores,
    pub(super) journal: Option<Persistence>,
}

impl Storage {
    pub(super) async fn open(host: &Host, config: &Config) -> Result<Self, StartError> {
        let path = config.data_dir.clone().unwrap_or_default();
        Self::try_open(host, config).await.map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => StartError::DataDirInUse(path),
            _ => StartError::DataDir(path, error),
        })
    }

    async fn try_open(host: &Host, config: &Config) -> io::Result<Self> {
        let directory = match (&config.seams.disk, &config.data_dir) {
            (None, Some(path)) => Some(Arc::new(Directory::lock(path)?) as Arc<dyn DataDir>),
            (directory, _) => directory.clone(),
        };
        directory.as_deref().map_or(Ok(()), check_journal)?;
        let disk = directory.clone().map(|directory| directory as Arc<dyn Disk>);
        let control = ControlFile::open(host, disk.clone(), &config.cluster_name).await?;
        directory.as_deref().map_or(Ok(()), |directory| check_catalogs(directory, &control))?;
        let stores = Stores::open(host, directory.clone(), &config.stores).await?;
        let Some(directory) = directory else { return Ok(Self { disk, control, stores, journal: None }) };
        let settings = config.resolve();
        let known = control.identity().journal;
        let persists = settings.persists();
        let journal = Persistence::open(host, directory, settings.journal_slack, known, persists).await?;
        Ok(Self { disk, control, stores, journal: Some(journal) })
    }
}

/// This check comes before the other files are opened, so that a directory which it refuses stays as it is.
fn check_journal(directory: &dyn DataDir) -> io::Result<()> {
    let control = ControlFile::NAME;
    // Positions mean something only in the cluster that gave them.
    if journal::check_formats(directory)? && !directory.list()?.iter().any(|name| name == control) {
        let why = format!("it has a journal but no {control}; put that back, or move `journal-*` away");
        return Err(io::Error::other(why));
    }
    Ok(())
}

/// A member that has been in a cluster has a file for its catalogs. Only other members can fill a new one.
fn check_catalogs(directory: &dyn DataDir, control: &ControlFile) -> io::Result<()> {
    let file = Stores::FILE;
    let known_members = control.identity().contacts.len();
    if known_members == 0 || directory.list()?.iter().any(|name| name == file) {
        return Ok(());
    }
    if known_members == 1 {
        let advice = "put it back, or to go on without its records copy in the one from a new data directory";
        return Err(io::Error::other(format!("{file} is missing, and no other member has the catalogs; {advice}")));
    }
    tracing::error!("{file} is missing; the catalogs must come from other members");
    Ok(())
}
