//! Statements that change entries and mappings.

use filbert_tests::process::{Cluster, Member, with_client};
use futures_util::future::try_join_all;
use serde_json::{Value, json};

use crate::{changed, failure, lab, rows};

const CITIES: &str = "CREATE MAPPING cities (__key INT, name VARCHAR, people BIGINT) TYPE IMap \
    OPTIONS ('keyFormat' = 'int', 'valueFormat' = 'json-flat')";

#[test]
fn rows_are_entries_and_an_update_keeps_what_it_has_no_column_for() {
    let lab = lab();
    let member = Member::alone(&lab);
    with_client(&member.address(), async |client| {
        let cities = client.map::<i32, Value>("cities");
        changed(client.sql(CITIES)).await?;
        assert_eq!(
            changed(client.sql("INSERT INTO cities VALUES (1, 'Oslo', 7), (2, ?, NULL)").bind(&"Lima".to_owned()))
                .await?,
            2
        );
        assert!(failure(client.sql("INSERT INTO cities VALUES (1, 'Rome', 0)")).await.contains("Duplicate key"));
        assert_eq!(cities.get(&1).await?, Some(json!({ "name": "Oslo", "people": 7 })));

        cities.set(&3, &json!({ "name": "Bergen", "people": 2, "rain": [true] })).await?;
        assert_eq!(changed(client.sql("UPDATE cities SET people = people * 10 WHERE people < 5")).await?, 1);
        assert_eq!(cities.get(&3).await?, Some(json!({ "name": "Bergen", "people": 20, "rain": [true] })));
        changed(client.sql("SINK INTO cities (__key, name) VALUES (1, 'Rome')")).await?;
        assert_eq!(changed(client.sql("DELETE FROM cities WHERE name LIKE 'L%'")).await?, 1);
        assert_eq!(rows(client.sql("SELECT * FROM cities ORDER BY 1")).await?, ["1|Rome|NULL", "3|Bergen|20"]);
        Ok(())
    });
}

#[test]
fn a_write_stores_exactly_what_it_was_given_or_fails() {
    let lab = lab();
    let member = Member::alone(&lab);
    with_client(&member.address(), async |client| {
        let mapping = "CREATE MAPPING t (__key INT, n INT, d DECIMAL, f DOUBLE) TYPE IMap \
            OPTIONS ('keyFormat' = 'int', 'valueFormat' = 'json-flat')";
        changed(client.sql(mapping)).await?;
        changed(client.sql("INSERT INTO t VALUES (1, 2.0, 12345678901234567.89, 0.30000000000000004)")).await?;
        assert_eq!(changed(client.sql("UPDATE t SET d = d + 0.02 WHERE d = 12345678901234567.89")).await?, 1);
        for (statement, why) in [
            ("UPDATE t SET n = n * 1.1", "would lose a value's fraction"),
            ("INSERT INTO t (__key, n) VALUES (2, 1.5)", "would lose a value's fraction"),
            ("UPDATE t SET f = CAST('NaN' AS DOUBLE)", "JSON has no number"),
            ("UPDATE t SET n = 1, n = 2", "given twice"),
            ("INSERT INTO t VALUES (2, 2)", "needs 4 values"),
            ("REPLACE INTO t (__key) VALUES (2)", "this form of INSERT"),
        ] {
            assert!(failure(client.sql(statement)).await.contains(why), "{statement}");
        }
        assert_eq!(rows(client.sql("SELECT * FROM t")).await?, ["1|2|12345678901234567.91|0.30000000000000004"]);

        client.map::<i32, Value>("t").set(&2, &json!({ "d": 1.00000000001 })).await?;
        assert!(failure(client.sql("DELETE FROM t WHERE d = 1")).await.contains("an entry has `1.00000000001` there"));
        client.map::<Value, Value>("u").set(&json!({ "id": 1 }), &json!({ "id": 2, "__stored_key": 3 })).await?;
        assert_eq!(changed(client.sql(r#"DELETE FROM u WHERE id = 1 AND "this.id" = 2"#)).await?, 1);
        Ok(())
    });
}

#[test]
fn updates_at_once_lose_nothing() {
    let lab = lab();
    let cluster = Cluster::start(&lab, 3);
    with_client(&cluster.addresses(), async |client| {
        client.map::<i32, i64>("counts").put_all([(1, 0), (2, 0)]).await?;
        try_join_all((0..8).map(|_| changed(client.sql("UPDATE counts SET this = this + 1")))).await?;
        assert_eq!(client.map::<i32, i64>("counts").get_all(&[1, 2]).await?, [Some(8); 2]);
        Ok(())
    });
}

#[test]
fn a_mapping_outlasts_a_restart_and_comes_back_from_a_backup() {
    let lab = lab();
    let (mut member, backup) = (Member::alone(&lab), lab.path("backup"));
    member.run(&["sql", CITIES]).success();
    member.run(&["sql", "INSERT INTO cities VALUES (1, 'Oslo', 7)"]).success();
    member.run(&["backup", &backup]).success();
    member.terminate().success();
    member.start();
    member.wait_ready();
    let other = Member::alone(&lab);
    other.run(&["restore", &backup, "--force"]).success();
    for member in [member, other] {
        assert_eq!(member.run(&["sql", "SHOW MAPPINGS"]).success(), "name\ncities\n");
    }
}
