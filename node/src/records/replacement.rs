//! Replaces a file so that a crash leaves the old one or the whole new one, and nobody new can read it.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, fchown},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

/// It is removed if it is dropped.
pub(super) struct Replacement {
    draft: NamedTempFile,
    path: PathBuf,
}

impl Replacement {
    /// A symbolic link stays, and its target is replaced.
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
        // A drop box can be written to, and not opened.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => Ok(()),
        folder => folder?.sync_all(),
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
