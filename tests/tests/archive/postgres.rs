//! Catalogs in a service's own table of PostgreSQL.

use filbert::store::{PostgresStore, PostgresTable, conformance};
use filbert_tests::{
    process::{Cluster, Lab, Member, Postgres, ready, split_and_heal_tables, wait_until},
    proxy::Proxies,
};
use serde_json::Value;

use crate::lab;

const DATABASE: &str = "postgres";

/// Three members, of which the first keeps `c` in the table `c` at this URL.
fn cluster(lab: &Lab, url: &str) -> Cluster {
    let mut cluster = Cluster { members: (0..3).map(|_| Member::new(lab)).collect() };
    let join = cluster.addresses();
    cluster.members.iter_mut().for_each(|member| member.flags = vec!["--join".into(), join.clone()]);
    cluster.members[0].flags.extend(["--store".into(), format!("c={url}")]);
    cluster.start_missing();
    cluster
}

#[track_caller]
fn until_exported(member: &Member, expected: &[(&str, &str)]) {
    let expected =
        String::from_iter(expected.iter().map(|(id, json)| format!("{{\"id\":\"{id}\",\"record\":{json}}}\n")));
    wait_until("the records", || member.run(&["catalog", "export", "c"]).stdout, |found| *found == expected);
}

#[test]
fn three_sites_that_only_sql_writes_end_equal_with_every_loser_kept() {
    let healed = split_and_heal_tables(&lab(), 3000);
    assert_eq!(healed.conflicts, 120);
}

#[test]
fn a_table_of_bytes_conforms() {
    let postgres = Postgres::new();
    postgres.sql(DATABASE, "CREATE TABLE t (id text PRIMARY KEY, record bytea, version bigint)");
    // A store that is dropped frees its table a moment later.
    let is_free = || postgres.sql(DATABASE, "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'");
    let open = || {
        wait_until("the table to be free", is_free, |held| held == "0");
        PostgresStore::open(&postgres.url(DATABASE), PostgresTable::new("t"))
    };
    conformance::check(open).unwrap();
}

#[test]
fn what_sql_writes_is_shared_also_if_no_member_was_running() {
    let (lab, postgres) = (lab(), Postgres::new());
    let sql = |statements: &str| postgres.sql(DATABASE, statements);
    sql(
        "CREATE TABLE c (id text PRIMARY KEY, record jsonb, views int DEFAULT 0); INSERT INTO c VALUES ('a', '1', 7), ('b', '2', 0)",
    );
    let mut cluster = cluster(&lab, &postgres.url(DATABASE));
    until_exported(&cluster.members[1], &[("a", "1"), ("b", "2")]);

    sql("UPDATE c SET record = '10' WHERE id = 'a'; DELETE FROM c WHERE id = 'b'; INSERT INTO c VALUES ('c', '3')");
    cluster.wait_converged("c");
    assert_eq!(cluster.members[1].run(&["catalog", "ids", "c"]).success(), "a\nc\n", "it had converged");

    // The column spells this otherwise, and the record keeps its bytes all the same.
    let spaced = r#"{"z":1,  "a":1.50}"#;
    cluster.members[1].run(&["catalog", "put", "c", "a", spaced]).success();
    wait_until(
        "the row",
        || sql("SELECT record, views FROM c WHERE id = 'a'"),
        |row| row == r#"{"a": 1.50, "z": 1}|7"#,
    );
    until_exported(&cluster.members[0], &[("a", spaced), ("c", "3")]);

    cluster.members[0].kill();
    sql("UPDATE c SET id = 'd' WHERE id = 'c'; UPDATE c SET views = 8");
    sql("BEGIN; DELETE FROM c; ROLLBACK");
    cluster.start_missing();
    until_exported(&cluster.members[2], &[("a", spaced), ("d", "3")]);

    // A migration that makes the table anew takes the triggers with it.
    sql("CREATE TABLE new (LIKE c INCLUDING CONSTRAINTS, PRIMARY KEY (id)); INSERT INTO new VALUES ('a', '4'), ('d', '3'), ('e', '5');
         DROP TABLE c; ALTER TABLE new RENAME TO c");
    until_exported(&cluster.members[2], &[("a", "4"), ("d", "3"), ("e", "5")]);
    sql("TRUNCATE c");
    until_exported(&cluster.members[2], &[]);
    assert!(cluster.wait_converged("c").iter().all(|status| status.conflicts == 0));
    assert!(!cluster.members[0].terminate().stderr.contains("panicked"));
}

#[test]
fn writes_that_come_by_other_ways_are_shared_and_a_migration_fails_none() {
    let (lab, postgres) = (lab(), Postgres::new());
    let sql = |statements: &str| postgres.sql(DATABASE, statements);
    sql("CREATE TABLE c (id text PRIMARY KEY, record text, parent text REFERENCES c ON DELETE CASCADE);
         INSERT INTO c VALUES ('parent', '1', NULL), ('child', '2', 'parent'), ('other', '3', NULL)");
    let mut cluster = cluster(&lab, &postgres.url(DATABASE));
    cluster.wait_converged("c");
    cluster.members[1].run(&["catalog", "remove", "c", "parent"]).success();
    sql("SET session_replication_role = replica; UPDATE c SET record = '4' WHERE id = 'other'");
    until_exported(&cluster.members[1], &[("other", "4")]);

    sql("ALTER TABLE c RENAME record TO body; UPDATE c SET body = '5'");
    cluster.members[0].process().wait_for_log("cannot read the catalog's table");
    sql("INSERT INTO c VALUES ('new', '6'); ALTER TABLE c RENAME body TO record");
    until_exported(&cluster.members[1], &[("new", "6"), ("other", "5")]);
}

#[test]
fn a_database_that_is_put_back_under_its_member_catches_up() {
    let (lab, postgres) = (lab(), Postgres::new());
    let sql = |statements: &str| postgres.sql(DATABASE, statements);
    sql("CREATE TABLE c (id text PRIMARY KEY, record text); INSERT INTO c VALUES ('a', '1'), ('b', '2')");
    let cluster = cluster(&lab, &postgres.url(DATABASE));
    cluster.wait_converged("c");
    sql("CREATE TABLE old AS TABLE c; CREATE TABLE old_notes AS TABLE c_filbert");
    sql("UPDATE c SET record = '3' WHERE id = 'a'; DELETE FROM c WHERE id = 'b'");
    until_exported(&cluster.members[1], &[("a", "3")]);
    sql(
        "TRUNCATE c, c_filbert; INSERT INTO c TABLE old; INSERT INTO c_filbert TABLE old_notes; TRUNCATE c_filbert_captures",
    );
    wait_until("the rows", || sql("TABLE c"), |rows| rows == "a|3");
    assert!(cluster.wait_converged("c").iter().all(|status| (status.records, status.conflicts) == (1, 0)));
}

#[test]
fn a_database_that_is_down_or_hangs_stalls_no_other_keeper() {
    let (lab, mut postgres) = (lab(), Postgres::new());
    let proxy = Proxies::new([postgres.address()]);
    proxy.open(0);
    let mut cluster = cluster(&lab, &format!("postgres://archive@{}/{DATABASE}", proxy.address(0)));
    let mut records = 0;
    for hangs in [true, false] {
        if hangs {
            proxy.cut_clients(0)
        } else {
            postgres.crash()
        }
        // What the third member misses has owners on all three.
        cluster.members[2].kill();
        let file =
            lab.file("in.jsonl", String::from_iter((records..records + 300).map(|id| format!("{{\"id\":{id}}}\n"))));
        cluster.members[1].run(&["catalog", "import", "c", &file]).success();
        records += 300;
        cluster.members[2].start();
        wait_until("a heal past it", || cluster.members[2].catalog_status("c"), |status| status.records == records);

        if hangs {
            proxy.heal()
        } else {
            postgres.start()
        }
        wait_until(
            "the table to fill",
            || postgres.sql(DATABASE, "SELECT count(*) FROM c"),
            |it| *it == records.to_string(),
        );
        cluster.wait_safe();
    }
}

#[test]
fn a_table_that_will_not_do_is_refused_with_the_reason_and_without_the_password() {
    let (lab, postgres) = (lab(), Postgres::new());
    postgres.sql(
        DATABASE,
        "CREATE TABLE loose (id text, record text); CREATE TABLE other (doi text PRIMARY KEY, meta xml)",
    );
    let url = postgres.url(DATABASE).replace("archive@", "archive:hunter2@");
    for (query, reason) in
        [("table=loose", "`id` needs a unique index"), ("table=other", "no column `id` among `doi`, `meta`")]
    {
        let refused = lab.run(&["serve", "--listen", "127.0.0.1:0", "--store", &format!("c={url}?{query}")]);
        assert!(!refused.stderr.contains("hunter2"));
        refused.fails_with(reason);
    }
    let member = ready(&lab, &["--store", &format!("c={url}?table=other&id=doi&record=meta")]);
    member.run(&["catalog", "put", "c", "a", "<eml/>"]).success();
    member.run(&["catalog", "put", "c", "b", "<eml"]).fails_with("the table does not take `b`");
    assert_eq!(member.run(&["catalog", "get", "c", "a", "--json"]).json::<Value>(), "<eml/>");
}
