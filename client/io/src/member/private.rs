//! Keeps stored data from the machine's other accounts, whatever the umask.

use std::{
    fs::{self, DirBuilder, File, OpenOptions, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::Path,
};

const DIRECTORY_MODE: u32 = 0o700;
const FILE_MODE: u32 = 0o600;
const OTHERS: u32 = 0o007;

/// Opens a file to read and write, and creates it for its owner alone if there is none.
pub fn file_options() -> OpenOptions {
    let mut options = File::options();
    options.read(true).write(true).create(true).truncate(false).mode(FILE_MODE);
    options
}

/// Creates a data directory, or closes one that is there to other accounts.
///
/// One that also has other programs' files, such as a home directory, keeps its own mode.
pub(super) fn prepare_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(DIRECTORY_MODE).create(path)?;
    let mut is_shared = false;
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        match &*entry.file_name().to_string_lossy() {
            name if is_a_members_file(name) => set_mode(&entry.path(), FILE_MODE),
            "lost+found" => {}
            _ => is_shared = true,
        }
    }
    if !is_shared {
        set_mode(path, DIRECTORY_MODE);
    }
    Ok(())
}

/// For a store's file outside the data directory. If only its group may read it, somebody chose that, and it stays.
pub fn close_to_others(path: &Path) {
    if path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & OTHERS != 0) {
        set_mode(path, FILE_MODE);
    }
}

fn is_a_members_file(name: &str) -> bool {
    let is_journal = name.strip_prefix("journal-").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    is_journal || matches!(name, "lock" | "control.redb" | "control.new" | "catalogs.redb" | "catalogs.new")
}

/// Only the owner can change a mode, and a mounted volume often belongs to root.
fn set_mode(path: &Path, mode: u32) {
    if let Err(error) = fs::set_permissions(path, Permissions::from_mode(mode)) {
        tracing::warn!(path = %path.display(), %error, "cannot set the mode to {mode:o}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DataDir, Directory, Disk};

    fn mode_of(path: impl AsRef<Path>) -> u32 {
        path.as_ref().metadata().unwrap().permissions().mode() & 0o777
    }

    fn modes_in(path: &Path) -> Vec<u32> {
        fs::read_dir(path).unwrap().map(|entry| mode_of(entry.unwrap().path())).collect()
    }

    #[test]
    fn a_new_data_directory_is_private_and_an_old_one_becomes_so() {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join("members/1");
        let directory = Directory::lock(&path).unwrap();
        directory.open("control.redb", &redb::Builder::new()).unwrap();
        directory.file("journal-1").unwrap();
        directory.release();
        assert_eq!((mode_of(root.path().join("members")), mode_of(&path)), (0o700, 0o700));
        assert_eq!(modes_in(&path), [0o600; 3]);

        set_mode(&path, 0o755);
        fs::read_dir(&path).unwrap().for_each(|entry| set_mode(&entry.unwrap().path(), 0o644));
        Directory::lock(&path).unwrap();
        assert_eq!((mode_of(&path), modes_in(&path)), (0o700, vec![0o600; 3]));
    }

    #[test]
    fn in_a_shared_directory_only_the_members_own_files_change() {
        let root = tempfile::tempdir().unwrap();
        let [ours, theirs] = ["journal-2", "journal-notes.txt"].map(|name| root.path().join(name));
        for file in [&ours, &theirs] {
            fs::write(file, "").unwrap();
            set_mode(file, 0o644);
        }
        set_mode(root.path(), 0o755);
        prepare_directory(root.path()).unwrap();
        assert_eq!([root.path(), &ours, &theirs].map(mode_of), [0o755, 0o600, 0o644]);
    }
}
