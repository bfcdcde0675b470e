//! Replaces a file atomically: a crash leaves the old file or the whole new one.
//!
//! The new file gets the old one's owner, group and mode where it can, and is never readable by more people.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

/// A new file that is being written. Dropping it without a commit removes it.
pub(super) struct Replacement {
    draft: NamedTempFile,
    path: PathBuf,
}

impl Replacement {
    /// Begins to replace `path`. If that is a symbolic link, the link stays and its target is replaced.
    pub(super) fn of(path: &Path) -> io::Result<Self> {
        let path = match fs::canonicalize(path) {
            Ok(target) => target,
            Err(_) => fs::read_link(path).map_or_else(|_| path.into(), |target| folder_of(path).join(target)),
        };
        let old = fs::metadata(&path).ok();
        let mode = Permissions::from_mode(if old.is_some() { 0o600 } else { 0o666 });
        let draft = tempfile::Builder::new().permissions(mode).tempfile_in(folder_of(&path))?;
        if let Some(old) = old {
            // Only root can give a file away.
            let _ = fchown(&draft, Some(old.uid()), None);
            // What the old group could do must not pass to another.
            let has_old_group = fchown(&draft, None, Some(old.gid())).is_ok();
            let mode = old.mode() & if has_old_group { 0o777 } else { 0o700 };
            draft.as_file().set_permissions(Permissions::from_mode(mode))?;
        }
        Ok(Self { draft, path })
    }

    pub(super) fn file(&self) -> io::Result<File> {
        self.draft.as_file().try_clone()
    }

    pub(super) fn commit(self) -> io::Result<()> {
        self.draft.as_file().sync_all()?;
        self.draft.persist(&self.path)?;
        sync_folder_of(&self.path)
    }
}

/// Makes the name of a file or folder durable.
pub(super) fn sync_folder_of(path: &Path) -> io::Result<()> {
    match File::open(folder_of(path)) {
        // A write-only folder cannot be opened, and so cannot be synced.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        folder => folder?.sync_all(),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
