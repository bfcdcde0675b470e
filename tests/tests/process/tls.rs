//! TLS between members, from clients and for HTTP.

use std::{fs, io};

use filbert::{Options, Tls};
use filbert_io::{Dialer, Tcp, tls};
use filbert_tests::process::{Authority, Port, wait_for, wait_until};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{lab, login, ready, started, users, with_options};

const PEER_NAME: &str = "grid.test";

fn failure(options: Options, address: &str) -> String {
    let options = options.connect_timeout(std::time::Duration::ZERO);
    with_options(options, address, async |_| Ok(())).unwrap_err().to_string()
}

#[test]
fn members_and_users_are_known_by_their_certificates_and_clients_without_tls_have_their_own_port() {
    let (lab, plain) = (lab(), [Port::reserve(), Port::reserve()].map(|port| (port.address(), port)));
    let authority = Authority::new(&lab, "first");
    let (member, ada) = (authority.issue("member", &[PEER_NAME, "127.0.0.1"]), authority.issue("ada", &["127.0.0.1"]));
    let by_certificate = lab.run(&["user", "ada", "--certificate-only", "--role", "cart*=read-write"]).success();
    let people = lab.file("users", by_certificate + &users(&lab, &[("root", &["admin"])]));
    let flags = authority.flags(&member, &["--tls-peer-name", PEER_NAME, "--users", &people, "--listen-plain"]);
    let first = ready(&lab, &[&flags[..], &[&plain[0].0]].concat());
    let address = first.address();
    let _second = ready(&lab, &[&flags[..], &[&plain[1].0, "--join", &address]].concat());

    // Many times what a socket holds, so that TLS has to keep some back.
    let large = vec![7; 20 << 20];
    let as_ada = with_options(Options::new().tls(authority.tls_of(&ada)), &address, async |client| {
        client.map::<u8, Vec<u8>>("carts").set(&1, &large).await?;
        assert!(client.map::<u8, Vec<u8>>("carts").get(&1).await?.as_ref() == Some(&large));
        client.map::<u8, u8>("payroll").size().await
    });
    assert_eq!(as_ada.unwrap_err().to_string(), "user `ada` needs the role `read-only` for `payroll`");
    assert!(failure(login("root"), &address).contains("this port speaks only TLS"));
    assert!(failure(Options::new().tls(authority.tls_of(&member)), &address).contains("is wrong"));
    assert!(failure(Options::new(), &plain[0].0).contains("is wrong"));
    let other = Authority::new(&lab, "second");
    assert!(failure(login("root").tls(Tls::trusting(&other.file)), &address).contains("invalid peer certificate"));
    failure(Options::new().tls(authority.tls_of(&other.issue("ada", &[]))), &address);

    // A routing client is told the other member's plain port.
    with_options(login("root"), &plain[0].0, async |client| {
        let began = std::time::Instant::now();
        while !client.load().await.is_ok_and(|all| all.len() == 2 && all.iter().all(|it| it.connections == 1)) {
            assert!(began.elapsed() < filbert_tests::process::DEADLINE);
            tokio::time::sleep(std::time::Duration::from_millis(50)).await;
        }
        Ok(())
    })
    .unwrap();

    // A user's certificate makes no member, and nor does the plain port.
    for flags in [authority.flags(&ada, &["--join", &address]), vec!["--join", &plain[0].0], vec!["--join", &address]] {
        started(&lab, &flags).process().wait_for_log("wants TLS, a secret or a member's certificate");
    }
}

#[test]
fn certificates_are_renewed_while_connections_stay_and_mutual_tls_needs_one() {
    let lab = lab();
    let (old, new) = (Authority::new(&lab, "old"), Authority::new(&lab, "new"));
    let (identity, client) = (old.issue("member", &["127.0.0.1"]), old.issue("client", &[]));
    let member = ready(&lab, &old.flags(&identity, &["--tls-mutual"]));
    failure(Options::new().tls(Tls::trusting(&old.file)), &member.address());
    member.run(&old.flags(&client, &["status"])).success();

    let renewed = with_options(Options::new().tls(old.tls_of(&client)), &member.address(), async |connected| {
        fs::copy(new.issue("member", &["127.0.0.1"]), &identity).unwrap();
        let works = || member.run(&new.flags(&client, &["status"])).status.success();
        wait_until("the new certificate", works, |&works| works);
        connected.status().await
    });
    assert!(renewed.is_ok());
    member.run(&old.flags(&client, &["status"])).fails_with("invalid peer certificate");
}

#[test]
fn a_copy_logs_in_to_each_side_with_that_sides_own_tls() {
    let lab = lab();
    let (people, password) =
        (lab.file("users", users(&lab, &[("ada", &["admin"])])), lab.file("password", crate::PASSWORD));
    let [(from, first), (to, second)] = ["first", "second"].map(|name| {
        let authority = Authority::new(&lab, name);
        let identity = authority.issue(&format!("{name}-member"), &["127.0.0.1"]);
        (ready(&lab, &authority.flags(&identity, &["--users", &people])), authority)
    });
    let as_ada = |authority: &Authority| login("ada").tls(Tls::trusting(&authority.file));
    with_options(as_ada(&first), &from.address(), async |it| it.map::<u8, u8>("m").set(&1, &2).await).unwrap();
    let (source, destination, identity) = (from.address(), to.address(), second.issue("ada", &[]));
    let copy = |trusted: &str| {
        let from =
            ["--from", &source, "--from-tls-ca", trusted, "--from-user", "ada", "--from-password-file", &password];
        let to =
            ["--to", &destination, "--to-tls-ca", &second.file, "--to-tls-cert", &identity, "--to-tls-key", &identity];
        lab.run(&[&["copy", "m"][..], &from, &to].concat())
    };
    copy(&second.file).fails_with("cannot reach the source");
    assert_eq!(copy(&first.file).success(), "m: copied 1 value, and verified 1\n");
}

#[test]
fn http_has_the_same_tls_and_roles() {
    let (lab, port) = (lab(), Port::reserve());
    let (authority, http) = (Authority::new(&lab, "first"), port.address());
    let people = lab.file("users", users(&lab, &[("ada", &["carts=admin"]), ("reader", &["read-only"])]));
    let identity = authority.issue("member", &["127.0.0.1"]);
    let _member = ready(&lab, &authority.flags(&identity, &["--users", &people, "--http", &http]));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let get = |path: &str, header: &str, user: Option<&str>| {
        let identity = user
            .map(|user| authority.issue(user, &[]))
            .map(|file| tls::read_identity(file.as_ref(), file.as_ref()).unwrap());
        let answer = runtime.block_on(async {
            let connector = tls::Connector::new(tls::read_roots(authority.file.as_ref())?, identity, None)?;
            let (mut socket, mut answer) = (connector.connect(&http, Tcp.dial(&http).await?).await?, String::new());
            socket
                .write_all(format!("GET {path} HTTP/1.1\r\nHost: x\r\nConnection: close\r\n{header}\r\n").as_bytes())
                .await?;
            socket.read_to_string(&mut answer).await?;
            io::Result::Ok(answer)
        });
        answer.unwrap().strip_prefix("HTTP/1.1 ").unwrap().to_owned()
    };
    // `ada:correct horse` and `ada:wrong`.
    let [right, wrong] =
        ["YWRhOmNvcnJlY3QgaG9yc2U=", "YWRhOndyb25n"].map(|it| format!("Authorization: Basic {it}\r\n"));
    wait_for("readiness", || Some(get("/health/ready", "", None)).filter(|it| it.starts_with("200")).ok_or("not yet"));
    for (path, header, user, code) in [
        ("/health/live", "", None, "200"),
        ("/metrics", "", None, "401"),
        ("/api/status", &wrong, None, "401"),
        ("/api/status", &right, None, "200"),
        ("/api/settings", &right, None, "403"),
        ("/api/settings", "", Some("reader"), "200"),
        ("/api/settings", "", Some("nobody"), "401"),
    ] {
        assert_eq!(&get(path, header, user)[..3], code, "{path} {header} {user:?}");
    }
    assert!(get("/metrics", &right, None).contains("\nfilbert_forbidden_requests_total 1\n"));
}
