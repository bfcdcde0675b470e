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

#[test]
fn a_row_that_is_replaced_through_another_key_is_captured_and_a_renamed_column_is_an_error() {
    let (directory, open) = with_table(
        "CREATE TABLE t (n INTEGER PRIMARY KEY, id TEXT UNIQUE, record, slug UNIQUE);
         INSERT INTO t VALUES (1, 'a', '1', 'x'), (2, 'b', '2', 'y'), (3, 'c', '3', 'z')",
    );
    let store = open().unwrap();
    let service = Connection::open(directory.path().join("service.db")).unwrap();
    service.execute_batch("REPLACE INTO t VALUES (1, 'd', '4', 'y')").unwrap();
    let captured = Vec::from_iter(store.captured(10).unwrap().into_iter().map(|it| (it.id, it.row.is_some())));
    assert_eq!(captured, [("a".into(), false), ("b".into(), false), ("d".into(), true)]);

    service.execute_batch("ALTER TABLE t RENAME record TO body").unwrap();
    assert!(store.captured(10).unwrap_err().to_string().contains("no such column: record"));
    service.execute_batch("UPDATE t SET body = '5'").unwrap();
    assert!(store.record("c").is_err());
}
