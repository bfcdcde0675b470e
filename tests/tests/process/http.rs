//! Health checks, metrics, logs, and what the console asks for. `tests/console` has the page itself.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use filbert_tests::process::{Member, Port, wait_until};
use serde_json::Value;

use crate::{lab, ready, started, users, with_client, words};

/// The status and the body. `head` is the method, the path and any headers.
pub(crate) fn send(address: &str, head: &str, body: &str) -> (u16, String) {
    let answer = exchange(address, head, body);
    (answer[9..12].parse().unwrap(), answer.split_once("\r\n\r\n").unwrap().1.into())
}

/// The whole response.
pub(crate) fn exchange(address: &str, head: &str, body: &str) -> String {
    let (first, headers) = head.split_once('\n').unwrap_or((head, ""));
    let host = if headers.contains("Host:") { String::new() } else { format!("Host: {address}\n") };
    let head = format!("{first} HTTP/1.1\n{host}Connection: close\nContent-Length: {}\n{headers}", body.len());
    let (mut socket, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
    socket.write_all(format!("{}\r\n\r\n{body}", head.trim_end().replace('\n', "\r\n")).as_bytes()).unwrap();
    socket.read_to_string(&mut answer).unwrap();
    answer
}

pub(crate) fn get(address: &str, path: &str) -> (u16, String) {
    send(address, &format!("GET {path}"), "")
}

fn metric(address: &str, name: &str) -> f64 {
    let (_, page) = get(address, "/metrics");
    page.lines().find_map(|line| line.strip_prefix(&format!("filbert_{name} "))?.parse().ok()).expect(&page)
}

#[test]
fn a_member_is_ready_only_once_copies_and_voters_are_in_place() {
    let (lab, ports) = (lab(), [(); 3].map(|()| Port::reserve()));
    let (mut members, http) = ([(); 3].map(|()| Member::new(&lab)), ports.each_ref().map(Port::address));
    let join = members.each_ref().map(Member::address).join(",");
    for (member, http) in members.iter_mut().zip(&http) {
        member.flags = ["--join", &join, "--http", http].map(String::from).into();
    }
    let until = |code| wait_until("its readiness", || get(&http[0], "/health/ready"), |answer| answer.0 == code).1;
    members[0].start();
    assert_eq!((get(&http[0], "/health/live").0, &*until(503)), (200, "this member is not in a cluster\n"));
    members[1..].iter_mut().for_each(Member::start);
    wait_until("three members", || metric(&http[0], "cluster_members"), |&members| members == 3.0);
    until(200);
    assert_eq!(metric(&http[0], "cluster_live_voters"), 3.0);

    // A rollout's step, with the new copies held up.
    with_client(&join, async |client| {
        client.map::<u32, Vec<u8>>("m").put_all((0..3000).map(|key| (key, vec![0; 1000]))).await
    });
    members[1]
        .run(&words("config set replication.leader.throttled true replication.leader.throttled.rate 10kB"))
        .success();
    members[0].kill();
    members[0].start();
    members[0].wait_ready();
    assert!(until(503).contains("copies, catalogs or voters") && metric(&http[0], "partitions_under_replicated") > 0.0);
    members[1].run(&words("config unset replication.leader.throttled")).success();
    until(200);
    assert!(metric(&http[0], "copies{role=\"primary\"}") > 80.0 && metric(&http[0], "cluster_live_voters") == 3.0);

    members[2].kill();
    wait_until("two that are safe", || members[0].status(), |status| status.safe && status.members.len() == 2);
    assert_eq!(get(&http[0], "/health/ready").0, 200, "a member that stays is ready while another restarts");
}

#[test]
fn work_shows_in_the_metrics_and_not_in_the_log() {
    let (lab, port) = (lab(), Port::reserve());
    let (mut member, http) = (ready(&lab, &["--http", &port.address(), "--log-format", "json"]), port.address());
    member.run(&words("catalog put c a 1")).success();
    wait_until("the catalog", || metric(&http, "catalogs_unconverged"), |&count| count == 0.0);
    let log = member.process().log();
    with_client(&member.address(), async |client| {
        for key in 0..100 {
            client.map::<u32, u32>("m").set(&key, &key).await?;
        }
        Ok(())
    });
    wait_until("the count", || metric(&http, "operations_total"), |&count| count == 100.0);
    assert_eq!([metric(&http, "request_duration_seconds_count"), metric(&http, "catalog_records")], [100.0, 1.0]);
    assert_eq!(member.process().log(), log);
    for line in log.lines().map(|line| serde_json::from_str::<Value>(line).expect(line)) {
        assert!(line["level"] == "INFO" && line["message"].is_string(), "{line}");
    }
}

#[test]
fn every_key_is_reached_by_pages_and_by_its_url() {
    let (lab, port) = (lab(), Port::reserve());
    let (member, http) = (ready(&lab, &["--http", &port.address()]), port.address());
    let keys = Vec::from_iter((0..777).map(|number| format!("{number:03}")).chain(["10.5/a b%2F+é&..".into()]));
    with_client(&member.address(), async |client| {
        let entries = || keys.iter().map(|key| (key.clone(), key.clone()));
        client.map::<String, String>("x").put_all(entries()).await?;
        client.set::<String>("x").add_all(&keys).await?;
        client.catalog::<String>("x").put_all(entries()).await
    });
    let escaped = |text: &str| text.bytes().map(|byte| format!("%{byte:02X}")).collect::<String>();
    for kind in ["map", "set", "catalog"] {
        let (mut found, mut after) = (Vec::new(), Some(String::new()));
        while let Some(place) = after {
            let page: Value =
                serde_json::from_str(&get(&http, &format!("/api/entries?kind={kind}&name=x{place}")).1).unwrap();
            found.extend(
                page["entries"].as_array().unwrap().iter().map(|entry| entry["key"].as_str().unwrap().to_owned()),
            );
            after = page["next"].as_str().map(|next| format!("&after={}", escaped(next)));
        }
        found.sort_by_key(|key| (key.len(), key.clone()));
        assert_eq!(found, keys, "{kind}");
    }
    for (kind, key) in [("map", &keys[7]), ("map", &keys[777]), ("catalog", &keys[777])] {
        let (_, entry) = get(&http, &format!("/api/entry?kind={kind}&name=x&key_type=text&key={}", escaped(key)));
        assert_eq!(serde_json::from_str::<Value>(&entry).unwrap()["values"][0], *key);
    }
    assert_eq!(get(&http, "/api/entry?kind=map&name=x&key_type=text&key=7").0, 404);
    assert_eq!(get(&http, "/api/entries?kind=map&name=x&after=a.b").0, 400);
}

#[test]
fn another_site_cannot_ask_and_only_an_admin_changes_settings() {
    let (lab, ports) = (lab(), [(); 2].map(|()| Port::reserve()));
    let [open, locked] = ports.each_ref().map(Port::address);
    let people = lab.file("users", users(&lab, &[("ada", &["admin"]), ("bob", &["read-write", "secret=none"])]));
    let mut members = [started(&lab, &["--http", &open]), started(&lab, &["--http", &locked, "--users", &people])];
    members.iter_mut().for_each(|member| drop(member.wait_ready()));
    let patch = |address: &str, headers: &str| {
        send(address, &format!("PATCH /api/settings\n{headers}"), r#"{"load.top-k":"3"}"#).0
    };
    let as_json = |more: &str| format!("Content-Type: application/json\n{more}");
    for foreign in ["Origin: http://other.example", "Origin: null", "Sec-Fetch-Site: same-site", "Host: other.example"]
    {
        assert_eq!(patch(&open, &as_json(foreign)), 403, "{foreign}");
        assert_eq!(send(&open, &format!("GET /api/structures\n{foreign}"), "").0, 403, "{foreign}");
    }
    assert_eq!(patch(&open, "Content-Type: text/plain"), 415);
    assert_eq!(members[0].run(&words("config get load.top-k")).success(), "10 (default)\n");
    assert_eq!(patch(&open, &as_json(&format!("Origin: http://{open}"))), 200);
    assert_eq!(members[0].run(&words("config get load.top-k")).success(), "3 (cluster)\n");

    // Each is the user's name, a colon and the password.
    let [ada, bob] =
        ["YWRhOmNvcnJlY3QgaG9yc2U=", "Ym9iOmNvcnJlY3QgaG9yc2U="].map(|it| format!("Authorization: Basic {it}"));
    assert_eq!(["", &bob, &ada].map(|user| patch(&locked, &as_json(user))), [401, 403, 200]);
    let ask = |path: &str, user: &str| send(&locked, &format!("GET {path}\n{user}"), "");
    assert_eq!(
        [&bob, &ada].map(|user| ask("/api/user", user).1),
        [r#"{"name":"bob","is_admin":false}"#, r#"{"name":"ada","is_admin":true}"#]
    );
    crate::with_options(crate::login("ada"), &members[1].address(), async |it| {
        it.catalog::<u8>("secret").put("a", &1).await
    })
    .unwrap();
    assert_eq!([&bob, &ada].map(|user| ask("/api/catalogs", user).1), ["[]", "[\"secret\"]"]);
    for path in [
        "entries?kind=catalog&",
        "entry?kind=catalog&key=a&",
        "entry?kind=map&key_type=text&key=a&",
        "catalog?",
        "conflicts?",
        "conflict?id=a&",
        "versions?id=a&",
    ] {
        assert_eq!(ask(&format!("/api/{path}name=secret"), &bob).0, 403, "{path}");
    }
    assert_eq!(ask("/", "").0, 401);
}
