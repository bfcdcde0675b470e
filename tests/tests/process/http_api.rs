//! The API under `/v1`. The tour in `node/examples/records.sh` has its usual calls.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpStream,
};

use filbert_tests::process::{Cluster, DEADLINE, Member, Port, ready, wait_until};
use serde_json::{Value, json};

use crate::{
    http::{exchange, get, send},
    lab, users, words,
};

fn json_at(http: &str, path: &str) -> Value {
    let (status, body) = get(http, path);
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

fn header(response: &str, name: &str) -> String {
    response.lines().find_map(|line| line.strip_prefix(&format!("{name}: "))).unwrap_or_default().into()
}

/// Opens a stream of events, and gives the values of its `id` and `data` lines.
fn events(http: &str, path: &str, headers: &str) -> impl Iterator<Item = String> + use<> {
    let mut socket = TcpStream::connect(http).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    write!(socket, "GET {path} HTTP/1.0\r\nAccept: text/event-stream\r\n{headers}\r\n").unwrap();
    let value = |line: String| Some(line.strip_prefix("id: ").or(line.strip_prefix("data: "))?.to_owned());
    BufReader::new(socket).lines().map(Result::unwrap).filter_map(value)
}

#[test]
fn a_record_keeps_its_bytes_and_its_type_and_never_runs_as_a_page() {
    let (lab, port) = (lab(), Port::reserve());
    let (member, http) = (ready(&lab, &["--http", &port.address()]), port.address());
    let page = "<script>alert(1)</script>\r\n";
    for path in ["/v1/catalogs/c/records/10.5/a%20b%2F", "/v1/maps/m/entries/10.5/a"] {
        assert_eq!(send(&http, &format!("PUT {path}\nContent-Type: text/html"), page).0, 201);
        let response = exchange(&http, &format!("GET {path}"), "");
        assert!(
            response.ends_with(page) && header(&response, "content-security-policy").starts_with("sandbox;"),
            "{response}"
        );
        assert_eq!(
            [header(&response, "content-disposition"), header(&response, "x-content-type-options")],
            ["attachment", "nosniff"]
        );
        assert_eq!(send(&http, &format!("GET {path}\nSec-Fetch-Dest: script"), "").0, 403);
        assert_eq!(send(&http, &format!("DELETE {path}\nOrigin: http://other.example"), "").0, 403);
    }
    assert_eq!(header(&exchange(&http, "GET /v1/catalogs/c/records/10.5%2Fa%20b/", ""), "content-type"), "text/html");
    assert_eq!(member.run(&["catalog", "get", "c", "10.5/a b/"]).success(), page);
    assert_eq!(send(&http, "PUT /v1/catalogs/c/records/a\nContent-Type: application/json", "{").0, 400);
    let large = "x".repeat(3 << 20);
    assert_eq!(send(&http, "PUT /v1/catalogs/c/records/large", &large).0, 201);
    assert!(get(&http, "/v1/catalogs/c/records/large").1 == large);
}

#[test]
fn conditions_hold_for_records_and_entries_alike() {
    let (lab, port) = (lab(), Port::reserve());
    let (_member, http) = (ready(&lab, &["--http", &port.address()]), port.address());
    for path in ["/v1/catalogs/c/records/a", "/v1/maps/m/entries/7?key-type=i64"] {
        let ask = |method: &str, condition: &str, body| send(&http, &format!("{method} {path}\n{condition}"), body).0;
        assert_eq!([ask("PUT", "If-Match: *", "0"), ask("PUT", "If-None-Match: *", "1")], [412, 201]);
        let tag = header(&exchange(&http, &format!("GET {path}"), ""), "etag");
        assert_eq!([ask("GET", &format!("If-None-Match: W/{tag}"), ""), ask("GET", "If-Match: \"x\"", "")], [304, 412]);
        for unmet in
            ["If-None-Match: *", &format!("If-None-Match: {tag}"), &format!("If-Match: W/{tag}"), "If-Match: \"\""]
        {
            assert_eq!([ask("PUT", unmet, "0"), ask("DELETE", unmet, "")], [412; 2], "{unmet}");
        }
        let either = format!("If-Match: \"x\", {tag}");
        assert!(matches!([ask("PUT", &either, "2"), ask("PUT", &either, "0")], [200 | 204, 412]));
        assert_eq!(get(&http, path), (200, "2".into()));
        assert!(matches!([ask("DELETE", "If-Match: *", ""), ask("GET", "", "")], [200 | 204, 404]));
    }
}

#[test]
fn lists_come_in_pages_and_a_mistake_is_named() {
    let (lab, port) = (lab(), Port::reserve());
    let (member, http) = (ready(&lab, &["--http", &port.address()]), port.address());
    let file = lab.file("in.jsonl", String::from_iter((100..400).map(|n| format!("{{\"id\":{n},\"n\":{n}}}\n"))));
    member.run(&["catalog", "import", "c", &file]).success();
    assert_eq!(send(&http, "POST /v1/catalogs/c/indexes?attribute=n&sorted=true", "").0, 204);
    let (mut found, mut after) = (Vec::new(), json!(""));
    while let Some(id) = after.as_str() {
        let page = json_at(&http, &format!("/v1/catalogs/c/records?prefix=2&after={id}&where=n%3E%3D230&limit=35"));
        found.extend(page["records"].as_array().unwrap().iter().map(|it| it["record"]["n"].as_u64().unwrap()));
        after = page["next"].clone();
    }
    assert_eq!(found, Vec::from_iter(230..300));
    assert_eq!(json_at(&http, "/v1/catalogs/c/count?where=n%3C110"), json!({ "count": 10 }));
    for (path, status) in
        [("d/records", 404), ("c/records?where=n%3E", 400), ("c/records?wher=1", 400), ("c/changes?since=1-1", 410)]
    {
        assert_eq!(get(&http, &format!("/v1/catalogs/{path}")).0, status, "{path}");
    }
    assert_eq!(send(&http, "DELETE /v1/catalogs/d/records/a", "").0, 404);
    assert_eq!(
        ["c", "c/records/100"].map(|path| send(&http, &format!("DELETE /v1/catalogs/{path}?dry-run=true"), "").0),
        [400; 2]
    );
    assert_eq!(json_at(&http, "/v1/catalogs"), json!(["c"]));
}

#[test]
fn events_resume_from_the_last_id() {
    let (lab, port) = (lab(), Port::reserve());
    let (member, http) = (ready(&lab, &["--http", &port.address()]), port.address());
    member.run(&words("catalog put c old 0")).success();
    let mut stream = events(&http, "/v1/catalogs/c/changes?since=now", "");
    stream.next();
    member.run(&["catalog", "put", "c", "a", "two\r\n\nlines"]).success();
    let (id, change) = (stream.next().unwrap(), serde_json::from_str::<Value>(&stream.next().unwrap()).unwrap());
    assert_eq!(json!([change["cursor"], change["record"]]), json!([id, "two\r\n\nlines"]));
    member.run(&words("catalog remove c old")).success();
    let resumed =
        events(&http, "/v1/catalogs/c/changes?since=now", &format!("Last-Event-ID: {id}\r\n")).nth(1).unwrap();
    assert!(resumed.contains(r#""id":"old""#) && resumed.contains(r#""deleted":true"#), "{resumed}");
}

#[test]
fn a_conflict_that_was_not_seen_is_not_dismissed() {
    let (lab, port) = (lab(), Port::reserve());
    let (mut cluster, http) = (Cluster::start(&lab, 3), port.address());
    cluster.members.iter_mut().for_each(Member::kill);
    // The last write wins, so the late one only adds a loser.
    for (member, record) in cluster.members.iter_mut().rev().zip(["late", "loser", "winner"]) {
        member.start();
        member.run(&["catalog", "put", "c", "a", record]).success();
        member.kill();
    }
    cluster.members[0].flags.extend(["--http".into(), http.clone()]);
    cluster.members[0].start();
    let tags = [1, 2].map(|losers| {
        cluster.members[losers].start();
        wait_until("a conflict", || cluster.members[0].catalog_status("c"), |it| it.conflicts == losers as u64);
        json_at(&http, "/api/conflict?name=c&id=a")["tag"].clone()
    });
    assert_eq!(
        tags.map(|tag| send(&http, &format!("DELETE /v1/catalogs/c/conflicts/a\nIf-Match: {tag}"), "").0),
        [412, 200]
    );
}

#[test]
fn conflicts_are_shown_with_a_diff_and_resolved() {
    let (lab, port) = (lab(), Port::reserve());
    let (mut cluster, http) = (Cluster::start(&lab, 2), port.address());
    cluster.members.iter_mut().for_each(Member::kill);
    for (member, site) in cluster.members.iter_mut().zip(["first", "second"]) {
        member.flags.extend(["--name", site].map(String::from));
        member.start();
        ["a", "b", "c"].into_iter().for_each(|id| drop(member.run(&["catalog", "put", "c", id, site]).success()));
        member.kill();
    }
    cluster.members[0].flags.extend(["--http".into(), http.clone()]);
    cluster.members.iter_mut().for_each(Member::start);
    wait_until("the conflicts", || cluster.members[0].catalog_status("c"), |it| it.conflicts == 3 && it.converged);

    // The sites' names are in a catalog of their own, which may merge after this one.
    let look = || json_at(&http, "/v1/catalogs/c/conflicts?after=a&limit=1");
    let page = wait_until("the other site's name", look, |page| !page["conflicts"][0]["current"]["site"].is_null());
    let (current, loser) = (&page["conflicts"][0]["current"], &page["conflicts"][0]["losers"][0]);
    assert_eq!(json!([page["next"], current["site"], loser["site"]]), json!(["b", "second", "first"]));
    assert!(loser["diff"].as_str().unwrap().ends_with("-second\n+first\n") && loser["written"].is_string());
    assert_eq!(send(&http, "PUT /v1/catalogs/c/conflicts/a\nIf-Match: \"0\"", "merged").0, 412);
    assert_eq!(send(&http, "PUT /v1/catalogs/c/conflicts/a", "merged").0, 200);
    assert_eq!(
        send(&http, &format!("DELETE /v1/catalogs/c/conflicts/b?take={}", loser["key"].as_str().unwrap()), "").0,
        200
    );
    assert!(send(&http, "POST /v1/catalogs/c/resolve?rule=newest", "").1.starts_with(r#"{"resolved":1,"left":0"#));
    assert_eq!(
        ["a", "b", "c"].map(|id| get(&http, &format!("/v1/catalogs/c/records/{id}")).1),
        ["merged", "first", "second"]
    );
}

#[test]
fn every_described_call_needs_a_login_and_a_role() {
    let (lab, port) = (lab(), Port::reserve());
    let people = lab.file("users", users(&lab, &[("ada", &["admin"]), ("bob", &["read-only", "secret=none"])]));
    let (_member, http) = (ready(&lab, &["--http", &port.address(), "--users", &people]), port.address());
    // Each is the user's name, a colon and the password.
    let [ada, bob] =
        ["YWRhOmNvcnJlY3QgaG9yc2U=", "Ym9iOmNvcnJlY3QgaG9yc2U="].map(|it| format!("Authorization: Basic {it}"));
    for path in ["catalogs/secret/records", "catalogs/open/records", "maps/open/entries"] {
        assert_eq!(send(&http, &format!("PUT /v1/{path}/a\n{ada}"), "1").0, 201);
    }
    let description: Value = serde_json::from_str(&send(&http, &format!("GET /v1/openapi.json\n{bob}"), "").1).unwrap();
    let mut calls = 0;
    for (template, item) in description["paths"].as_object().unwrap().iter().filter(|(path, _)| path.contains("{name}"))
    {
        for (method, operation) in item.as_object().unwrap() {
            let (mut path, mut query) = (template.clone(), String::new());
            for parameter in operation["parameters"].as_array().unwrap() {
                match (parameter["in"].as_str().unwrap(), parameter["name"].as_str().unwrap()) {
                    ("path", "name") => {}
                    ("path", name) => path = path.replace(&format!("{{{name}}}"), "a"),
                    ("query", "rule") => query += "rule=current",
                    ("query", name) if parameter["required"] == true => {
                        query += &format!("{name}=2026-01-01T00:00:00Z")
                    }
                    _ => {}
                }
            }
            let ask = |name, user| {
                send(&http, &format!("{} {}?{query}\n{user}", method.to_uppercase(), path.replace("{name}", name)), "")
                    .0
            };
            assert_eq!([ask("secret", ""), ask("secret", &bob)], [401, 403], "{method} {path}");
            // With no conflicts there is nothing to write.
            assert!(
                method == "get" || path.contains("conflicts") || path.ends_with("resolve") || ask("open", &bob) == 403,
                "{method} {path}"
            );
            calls += 1;
        }
    }
    assert_eq!(calls, 19);
}
