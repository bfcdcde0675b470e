//! What queries answer, and what they may not reach.

use std::{path::Path, time::Duration};

use filbert::ErrorKind;
use filbert_tests::process::{Cluster, Member, login, ready, users, with_client, with_options};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value, json};

use crate::{add_people, changed, failure, lab, rows};

/// Far more rows than could ever be gathered.
const ENDLESS: &str = "SELECT value FROM generate_series(1, 1000000000000)";

#[test]
fn three_members_give_the_same_answers_with_and_without_indexes() {
    let lab = lab();
    let cluster = Cluster::start(&lab, 3);
    with_client(&cluster.addresses(), async |client| {
        add_people(&client).await?;
        client.map::<String, String>("lands").put_all([("Lima".into(), "Peru".into())]).await?;
        let answers: [(&str, &[&str]); 15] = [
            ("SELECT * FROM people LEFT JOIN (SELECT 'x' AS city) a USING (city) WHERE __key = 7", &["7|7|Lima|p7"]),
            (
                "SELECT regexp_replace(name, '[0-9]', 'n'), concat_ws('-', name, city) FROM people WHERE __key = 7",
                &["pn|p7-Lima"],
            ),
            ("SELECT upper(this), COUNT(*) FROM lands GROUP BY ROLLUP(upper(this)) ORDER BY 1", &["NULL|1", "PERU|1"]),
            ("SELECT JSON_ARRAY(string_agg(name, ',' ORDER BY name)) FROM people WHERE __key < 2", &[r#"["p0,p1"]"#]),
            ("SELECT * FROM lands a JOIN lands b USING (__key)", &["Lima|Peru|Peru"]),
            ("SELECT * FROM people JOIN (SELECT 'p7' AS name) USING (name) WHERE this IS NOT NULL", &["7|7|Lima|p7"]),
            ("SELECT COUNT(*), MIN(age), MAX(age), SUM(age) FROM people", &["600|0|49|14700"]),
            ("SELECT * FROM people WHERE name = 'p7'", &["7|7|Lima|p7"]),
            ("SELECT __key FROM people WHERE age = 49 AND city = 'Oslo' ORDER BY 1 DESC LIMIT 2", &["599", "449"]),
            ("SELECT COUNT(*) FROM people WHERE age > 47.5 OR age IN (1, NULL)", &["36"]),
            ("SELECT COUNT(*) FROM people WHERE age NOT BETWEEN 1 AND 48", &["24"]),
            (
                "SELECT city, COUNT(DISTINCT age) FROM people WHERE age < 2 GROUP BY city ORDER BY 1 LIMIT 1",
                &["Bergen|2"],
            ),
            ("SELECT l.this, COUNT(*) FROM people p JOIN lands l ON p.city = l.__key GROUP BY l.this", &["Peru|200"]),
            ("SELECT JSON_VALUE(this, '$.city') FROM people WHERE __key IN (3, 1000)", &["Bergen"]),
            ("SELECT COUNT(*) FROM people WHERE CURRENT_DATE > DATE '2020-01-01'", &["600"]),
        ];
        for index in ["CREATE INDEX a ON people (age)", "CREATE INDEX c ON people (city) TYPE HASH", "SELECT 1"] {
            for (query, answer) in answers {
                assert_eq!(rows(client.sql(query)).await?, answer, "{query}, before {index}");
            }
            client.sql(index).run().await?;
        }
        Ok(())
    });
}

#[test]
fn numbers_keep_their_digits_or_fail() {
    let lab = lab();
    let member = Member::alone(&lab);
    with_client(&member.address(), async |client| {
        let entries = [(1, 0.0), (2, -0.0), (3, 0.1 + 0.2), (4, 1e300)].map(|(key, v)| (key, json!({ "v": v })));
        client.map::<i32, Value>("z").put_all(entries).await?;
        for _without_an_index_and_with in 0..2 {
            for (query, answer) in [
                ("SELECT 0.1 + 0.2, 1 / 3.0, 1e2", "0.3|0.33333333333333|100.0"),
                ("SELECT COUNT(*) FROM z WHERE v = 0", "2"),
                ("SELECT __key FROM z WHERE v IN (0.30000000000000004, 7)", "3"),
                ("SELECT __key FROM z WHERE COALESCE(v, 0.5) BETWEEN 0.5 AND 1e301", "4"),
            ] {
                assert_eq!(rows(client.sql(query)).await?, [answer], "{query}");
            }
            changed(client.sql("CREATE INDEX i ON z (v)")).await?;
        }
        assert!(failure(client.sql("SELECT -?").bind(&i64::MIN)).await.contains("overflow"));
        let misfit = "CREATE MAPPING z (__key BIGINT, v DOUBLE) TYPE IMap OPTIONS ('keyFormat' = 'bigint', 'valueFormat' = 'json-flat')";
        changed(client.sql(misfit)).await?;
        assert!(failure(client.sql("SELECT * FROM z")).await.contains("a key of another type"));
        Ok(())
    });
}

#[test]
fn a_look_up_by_key_follows_its_entry_and_its_mapping() {
    let lab = lab();
    let member = Member::alone(&lab);
    with_client(&member.address(), async |client| {
        add_people(&client).await?;
        let look_up = async |key: i32| rows(client.sql("SELECT name FROM people WHERE __key = ?").bind(&key)).await;
        assert_eq!([look_up(1).await?, look_up(2).await?, look_up(-1).await?], [vec!["p1"], vec!["p2"], vec![]]);
        assert_eq!(rows(client.sql("SELECT name FROM people WHERE __key = ?").bind(&2_i64)).await?, ["p2"]);
        let mapping = "CREATE MAPPING people (__key INT, name VARCHAR EXTERNAL NAME city) TYPE IMap \
            OPTIONS ('keyFormat' = 'int', 'valueFormat' = 'json-flat')";
        changed(client.sql(mapping)).await?;
        assert_eq!(look_up(2).await?, ["Oslo"]);
        assert!(failure(client.sql("SELECT name FROM people WHERE __key = ?")).await.contains("parameter count"));
        Ok(())
    });
}

#[test]
fn a_catalog_is_a_table_and_the_command_prints_it() {
    let lab = lab();
    let member = Member::alone(&lab);
    member.run(&["catalog", "put", "datasets", "d1", r#"{"title": "Kelp", "year": 2020}"#]).success();
    let query = "SELECT __key AS id, title FROM datasets WHERE \"year\" = 2020";
    assert_eq!(member.run(&["sql", query]).success(), "id  title\nd1  Kelp\n");
    assert_eq!(member.run(&["sql", query, "--json"]).json::<Value>(), json!({ "id": "d1", "title": "Kelp" }));
    member.run(&["sql", "SELECT * FROM nothing"]).fails_with("Object 'nothing' not found");
}

#[test]
fn an_endless_result_streams_and_can_be_ended() {
    let lab = lab();
    let member = Member::alone(&lab);
    with_client(&member.address(), async |client| {
        let first: Vec<_> = client.sql(ENDLESS).run().await?.take(20_000).try_collect().await?;
        assert_eq!(first.len(), 20_000);
        let count = client.sql(format!("SELECT MAX(value % 7) FROM ({ENDLESS})")).timeout(Duration::from_millis(300));
        assert!(failure(count).await.contains("passed its timeout"));
        Ok(())
    });
}

#[test]
fn a_statement_that_outgrows_the_memory_fails_and_the_member_goes_on() {
    let lab = lab();
    let member = ready(&lab, &["--set", "memory.max=128MiB"]);
    with_client(&member.address(), async |client| {
        add_people(&client).await?;
        assert_eq!(
            rows(client.sql(format!("{ENDLESS} ORDER BY value % 7"))).await.unwrap_err().kind(),
            ErrorKind::Full
        );
        let text = format!("'{}'", "x".repeat(200));
        let grown = (0..4).fold(text.clone(), |inner, _| format!("replace({inner}, 'x', {text})"));
        assert!(failure(client.sql(format!("SELECT {grown}"))).await.contains("may make 64 MiB"));
        let grown = (0..4).fold("city".into(), |inner, _| format!("replace({inner}, 'o', '{}')", "o".repeat(200)));
        assert!(failure(client.sql(format!("SELECT {grown} FROM people"))).await.contains("may make 64 MiB"));

        let long = "x".repeat(2 << 20);
        client.map::<i32, String>("texts").set(&1, &long).await?;
        let doublings =
            String::from_iter((0..24).map(|at| format!(", t{} AS (SELECT name || name AS name FROM t{at})", at + 1)));
        for statement in [
            format!("WITH t0 AS (SELECT name FROM people){doublings} SELECT * FROM t24"),
            format!("SELECT '{long}' FROM people"),
            format!("SELECT COUNT(*) FROM people WHERE name || '{long}' = city"),
            format!("SELECT MAX(concat(name, '{long}')) FROM people"),
            format!("SELECT concat({}) FROM texts", ["this"; 2000].join(",")),
            "SELECT name, t.this FROM people, texts t".into(),
            "SELECT name, t.this FROM people p JOIN texts t ON p.age * 0 + 1 = t.__key".into(),
            "SELECT COUNT(*) FROM people WHERE strpos((SELECT this FROM texts), name) > 0".into(),
            "SELECT MAX(x) OVER () FROM (SELECT this AS x FROM texts UNION ALL SELECT name FROM people)".into(),
            format!("SELECT COUNT(*) FROM people WHERE '{long}' ~ name"),
            format!(
                "SELECT {}name{} FROM people",
                "encode(".repeat(12),
                format!(" || '{}', 'hex')", "x".repeat(99)).repeat(12)
            ),
            format!("SELECT value, SUM(value) OVER () FROM ({ENDLESS})"),
        ] {
            let error = rows(client.sql(&statement)).await.unwrap_err();
            assert!(
                error.kind() == ErrorKind::Full || error.to_string().contains("may make"),
                "{statement:.80}: {error}"
            );
        }
        let separated = format!("SELECT concat_ws('{long}', {})", ["'a'"; 2000].join(","));
        assert!(failure(client.sql(separated)).await.contains("may make 64 MiB"));
        assert_eq!(rows(client.sql("SELECT length(a.this || b.this) FROM texts a, texts b")).await?, ["4194304"]);
        assert!(
            failure(client.sql("SELECT * FROM texts a FULL JOIN texts b USING (__key)")).await.contains("join with ON")
        );
        assert_eq!(
            rows(client.sql("SELECT length(this || this) FROM texts WHERE this = ?").bind(&long)).await?,
            ["4194304"]
        );
        assert_eq!(rows(client.sql("SELECT COUNT(DISTINCT replace(city, 'o', 'oo')) FROM people")).await?, ["3"]);
        Ok(())
    });
}

#[test]
fn no_statement_reaches_a_file() {
    let lab = lab();
    let (member, input, output) = (Member::alone(&lab), lab.file("in.csv", "a\n1\n"), lab.path("out.csv"));
    for statement in [
        format!("SELECT * FROM '{input}'"),
        format!("CREATE EXTERNAL TABLE t STORED AS CSV LOCATION '{input}'"),
        format!("COPY (SELECT 1) TO '{output}'"),
        format!("EXPLAIN ANALYZE COPY (SELECT 1) TO '{output}'"),
        format!("CREATE MAPPING t TYPE File OPTIONS ('path' = '{input}')"),
        "SET datafusion.runtime.memory_limit = '1T'".into(),
    ] {
        member.run(&["sql", &statement]).fails_with("");
    }
    assert!(!Path::new(&output).exists());
}

#[test]
fn roles_apply_to_every_table() {
    let lab = lab();
    let people =
        lab.file("users", users(&lab, &[("root", &["admin"]), ("guest", &["open=read-only", "own*=read-write"])]));
    let member = ready(&lab, &["--users", &people]);
    let mapping = |name: &str| {
        format!(
            "CREATE MAPPING {name} EXTERNAL NAME people (__key INT, name VARCHAR) TYPE IMap OPTIONS ('keyFormat' = 'int', 'valueFormat' = 'json-flat')"
        )
    };
    let look_up = "SELECT name FROM people WHERE __key = ?";
    let filled = with_options(login("root"), &member.address(), async |client| {
        add_people(&client).await?;
        client.map::<i32, i32>("open").set(&1, &1).await?;
        changed(client.sql(mapping("alias"))).await?;
        changed(client.sql(mapping("own_alias"))).await?;
        rows(client.sql(look_up).bind(&1)).await
    });
    assert_eq!(filled.unwrap(), ["p1"]);
    let tried = with_options(login("guest"), &member.address(), async |client| {
        for statement in [
            "SELECT COUNT(*) FROM people",
            "SELECT * FROM alias",
            "SELECT * FROM open WHERE EXISTS (SELECT 1 FROM people)",
            "UPDATE open SET this = 2",
            "DELETE FROM open",
            "SINK INTO open VALUES (2, 2)",
            "CREATE INDEX i ON open (this)",
            "DROP MAPPING alias",
            "DROP MAPPING own_alias",
            &mapping("own"),
            &mapping("own_alias").replace("CREATE", "CREATE OR REPLACE").replace("people", "own"),
        ] {
            assert_eq!(rows(client.sql(statement)).await.unwrap_err().kind(), ErrorKind::Forbidden, "{statement}");
        }
        assert_eq!(rows(client.sql(look_up).bind(&1)).await.unwrap_err().kind(), ErrorKind::Forbidden);
        assert_eq!(rows(client.sql("SELECT table_name FROM information_schema.tables")).await?, ["open"]);
        rows(client.sql("SELECT * FROM open")).await
    });
    assert_eq!(tried.unwrap(), ["1|1"]);
}
