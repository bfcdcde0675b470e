use super::*;
use crate::store::conformance;

fn with_table(schema: &str) -> (tempfile::TempDir, impl Fn() -> Result<SqliteStore> + use<>) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("service.db");
    Connection::open(&path).unwrap().execute_batch(schema).unwrap();
    (directory, move || SqliteStore::open(&path, Table::new("t")))
}

#[test]
fn it_conforms_on_a_new_table_and_on_a_services_own() {
    for schema in [
        "",
        "CREATE TABLE t (added DEFAULT 1, id VARCHAR(99) UNIQUE, record JSON, version BIGINT)",
        "CREATE TABLE t (id TEXT PRIMARY KEY, record BLOB, version INT) STRICT",
    ] {
        let (_directory, open) = with_table(schema);
        conformance::check(open).unwrap();
    }
}

#[test]
fn its_files_are_private_and_its_commits_reach_the_drive() {
    let (directory, open) = with_table("CREATE TABLE other (id)");
    let set_mode = |mode| {
        let mode = std::os::unix::fs::PermissionsExt::from_mode(mode);
        std::fs::set_permissions(directory.path().join("service.db"), mode).unwrap();
    };
    for (before, after) in [(0o644, 0o600), (0o640, 0o640)] {
        set_mode(before);
        let store = open().unwrap();
        let mode_of = |end| {
            std::os::unix::fs::MetadataExt::mode(&directory.path().join(format!("service.db{end}")).metadata().unwrap())
                & 0o777
        };
        assert_eq!(["", "-wal", "-shm"].map(mode_of), [after; 3]);
        let pragma = |name| store.writer.lock().pragma_query_value(None, name, |row| row.get::<_, u8>(0)).unwrap();
        assert_eq!(["synchronous", "fullfsync"].map(pragma), [2, 1]);
    }
}

#[test]
fn a_table_that_will_not_do_is_refused_with_the_reason() {
    for (columns, reason) in [
        ("id TEXT PRIMARY KEY, version", "there is no column `record` among `id`, `version`"),
        ("id TEXT PRIMARY KEY, record, version TEXT", "the versions must be integers"),
        ("id INTEGER PRIMARY KEY, record, version", "the ids must be TEXT, and `id` is `INTEGER`"),
        ("id TEXT PRIMARY KEY, record, version, owner NOT NULL", "`owner` is NOT NULL, so it needs a default"),
        ("id TEXT, record, version", "`id` needs a unique index"),
        ("id TEXT PRIMARY KEY COLLATE NOCASE, record, version", "`id` needs a unique index"),
    ] {
        let (_directory, open) = with_table(&format!("CREATE TABLE t ({columns})"));
        let refusal = open().unwrap_err().to_string();
        assert!(refusal.contains(reason), "{refusal}");
    }
}
