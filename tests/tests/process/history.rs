//! Revisions, the change feed, search and the ways back, from the command line.

use filbert_tests::process::{Cluster, Member, ready, wait_until};
use rusqlite::Connection;
use serde_json::{Value, json};

use crate::{export_of, lab, words};

fn lines(member: &Member, command: &str) -> Vec<Value> {
    member.run(&words(command)).success().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn text<'a>(json: &'a Value, field: &str) -> &'a str {
    json[field].as_str().unwrap()
}

#[test]
fn a_write_can_depend_on_a_revision_and_a_record_can_go_back_to_one() {
    let member = ready(&lab(), &["--name", "toolik"]);
    let run = |line: &str| member.run(&words(line));
    let first = lines(&member, "catalog put c a 1 --if-absent --json").remove(0);
    let first = text(&first, "revision");
    run("catalog put c a 9 --if-absent").with_code(7).fails_with(first);
    run(&format!("catalog put c a 2 --if-revision {first}")).success();
    run(&format!("catalog put c a 9 --if-revision {first}")).with_code(7).fails_with("nothing was written");
    run(&format!("catalog remove c a --if-revision {first}")).with_code(7).fails_with("nothing was written");
    let second = lines(&member, "catalog get c a --with-revision").remove(0);
    run(&format!("catalog remove c a --if-revision {}", text(&second, "revision"))).success();

    let history = lines(&member, "catalog history c a --json");
    let parts = Vec::from_iter(history.iter().map(|it| json!([it["site"], it["deleted"], it["record"]])));
    assert_eq!(json!(parts), json!([["toolik", true, null], ["toolik", false, 2], ["toolik", false, 1]]));
    assert_eq!(history[1], second);
    assert_eq!(run(&format!("catalog revert c a --to {first}")).success(), "restored 1 record and deleted 0 (local)\n");
    assert_eq!(run("catalog get c a").success(), "1\n");
    run(&format!("catalog revert c --to {}", text(&second, "written"))).success();
    assert_eq!(run("catalog get c a").success(), "2\n");
    run("catalog revert c --to 2026-03-01").with_code(2).fails_with("a time with its zone");
    run("catalog history c b").with_code(3).fails_with("no history of `b`");
}

#[test]
fn a_bad_import_is_undone_on_every_keeper_by_one_command() {
    let lab = lab();
    let cluster = Cluster::start(&lab, 3);
    let import = |ids: std::ops::Range<u32>, version: u32| {
        let file = lab.file("in.jsonl", String::from_iter(ids.map(|id| format!("{{\"id\":{id},\"v\":{version}}}\n"))));
        cluster.members[0].run(&["catalog", "import", "c", &file, "--version-field", "v"]).success();
    };
    import(0..3000, 1);
    cluster.wait_converged("c");
    let good = cluster.members[0].run(&words("catalog export c")).success();
    cluster.members[0].run(&words("catalog put clock now 1")).success();
    let time = lines(&cluster.members[0], "catalog get clock now --with-revision").remove(0);
    import(1000..6000, 2);

    let revert = format!("catalog revert c --to {}", text(&time, "written"));
    let preview = cluster.members[0].run(&words(&format!("{revert} --dry-run"))).success();
    assert!(preview.starts_with("would restore 2,000 records and delete 3,000\nrestore "), "{preview}");
    assert_eq!(
        cluster.members[0].run(&words(&revert)).success(),
        "restored 2,000 records and deleted 3,000 (shared)\n"
    );
    assert!(cluster.wait_converged("c").iter().all(|status| status.conflicts == 0));
    assert!(cluster.members.iter().all(|member| member.run(&words("catalog export c")).success() == good));
}

#[test]
fn a_follower_goes_on_through_a_crash_of_its_member() {
    let mut member = Member::alone(&lab());
    member.run(&words("catalog put c a 1")).success();
    let cursor = lines(&member, "catalog changes c").remove(0);
    let mut follower = member.spawn(&["catalog", "changes", "c", "--follow", "--since", text(&cursor, "cursor")]);
    member.run(&words("catalog put c b <b/>")).success();
    follower.wait_for_line("{\"cursor\"");
    member.kill();
    member.start();
    member.run(&words("catalog remove c a")).success();
    let printed = wait_until("both changes", || follower.printed(), |it| it.matches('\n').count() == 2);
    let changes = printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let changes = Vec::from_iter(changes.map(|it| json!([it["id"], it["deleted"], it["record"]])));
    assert_eq!(json!(changes), json!([["b", false, "<b/>"], ["a", true, null]]));
    member.run(&words("catalog changes c --since 1-1")).with_code(7).fails_with("begin again");
}

#[test]
fn a_site_that_is_cut_off_searches_backs_up_restores_and_drops() {
    let lab = lab();
    let (mut cluster, file, full) =
        (Cluster::start_with(&lab, 3, &["persistence=sync"]), lab.path("catalogs"), lab.path("full"));
    cluster.members[0].run(&["catalog", "import", "c", &lab.file("in.csv", "id,n\na/1,1\na/2,2\nb/3,3\n")]).success();
    cluster.members[0].run(&["backup", &full]).success();
    cluster.members[1..].iter_mut().for_each(Member::kill);
    let member = &cluster.members[0];
    wait_until("it to be cut off", || member.status(), |status| !status.connected);
    let run = |line: &str| member.run(&words(line));
    run("catalog index c n --sorted").success();
    assert_eq!(run("catalog ids c --prefix a/").success(), "a/1\na/2\n");
    assert_eq!(run("catalog ids c --from a/2 --before b/3").success(), "a/2\n");
    assert_eq!(run("catalog query c n>1 --count").success(), "2\n");
    assert_eq!(lines(member, "catalog query c n>1 --prefix b --json")[0]["record"]["n"], 3);

    run(&format!("backup {file} --timeout 1s")).with_code(4).fails_with("with --catalogs-only");
    run(&format!("backup {full} --catalogs-only")).with_code(7).fails_with("has more than catalogs");
    run(&format!("backup {file} --catalogs-only")).success();
    let saved = run("catalog export c").success();
    for line in ["put c a/1 0", "remove c a/2", "put c new 1", "put other x 1"] {
        run(&format!("catalog {line}")).success();
    }
    let preview = run(&format!("restore {full} --catalog c --dry-run --json")).json::<Value>();
    assert_eq!(json!([preview["restored"], preview["some_deleted"]]), json!([2, ["new"]]));
    run(&format!("restore {file} --catalog d --force")).with_code(3).fails_with("no catalog `d` among [c]");
    run(&format!("restore {file} --catalog c --force")).success();
    assert_eq!(run("catalog export c").success(), saved);

    run("catalog drop c").with_code(7).fails_with("pass --force");
    run("catalog drop c --force").success();
    run("catalog ids c").with_code(3).fails_with("no catalog `c`");
    cluster.start_missing();
    let run = |line: &str| cluster.members[1].run(&words(line));
    wait_until("the drop to spread", || run("catalog list --json").json::<Value>(), |names| *names == json!(["other"]));
    run("map put m a 1").success();
    run(&format!("restore {file} --force")).success();
    assert_eq!(run("map get m a").success(), "1\n", "a file of catalogs replaces no map");
    run(&format!("restore {file} --catalog c --force")).success();
    assert_eq!(run("catalog export c").success(), saved);
}

#[test]
fn a_table_of_sqlite_is_adopted_and_what_sql_wrote_while_its_member_was_down_is_taken() {
    let lab = lab();
    let path = lab.path("service.db");
    let database = Connection::open(&path).unwrap();
    database
        .execute_batch(
            "CREATE TABLE sets (doi TEXT PRIMARY KEY, record); INSERT INTO sets VALUES ('a', '1'), ('b', '2')",
        )
        .unwrap();
    let config = lab.file("filbert.toml", format!("[store]\nc = 'sqlite://{path}?table=sets&id=doi'"));
    let mut member = ready(&lab, &["--config", &config]);
    assert_eq!(member.run(&words("catalog export c")).success(), export_of([("a", "1"), ("b", "2")]));
    member.kill();
    database.execute_batch("DELETE FROM sets WHERE doi = 'a'; REPLACE INTO sets VALUES ('b', '<b/>')").unwrap();
    member.start();
    member.run(&words("catalog status c --wait 30s")).success();
    assert_eq!(member.run(&words("catalog export c")).success(), export_of([("b", "\"<b/>\"")]));
    assert_eq!(lines(&member, "catalog history c b --json")[1]["record"], 2);
    lab.run(&words("serve --store c=mysql://root:hunter2@db")).fails_with("must be postgres://");
}
