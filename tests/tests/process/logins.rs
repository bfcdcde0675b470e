//! Who gets in, without TLS.

use std::{fs, thread};

use filbert::{ErrorKind, Options, Status};
use filbert_tests::process::{Member, wait_for, wait_until};

use crate::{PASSWORD, lab, login, raw::Raw, ready, started, users, with_options};

const SECRETS: [&str; 2] = ["the first of two secrets", "the second of two secrets"];

fn status(member: &Member) -> Status {
    with_options(login("root"), &member.address(), async |client| client.status().await).unwrap()
}

#[test]
fn a_member_is_not_exposed_by_accident() {
    // The address is one for examples, which no machine has, so nothing is ever bound.
    let lab = lab();
    let serve = |flags: &[&str]| lab.run(&[&["serve", "--listen", "192.0.2.1:5701"], flags].concat());
    serve(&[]).fails_with("--insecure");
    serve(&["--insecure"]).fails_with("cannot listen on 192.0.2.1:5701");
    serve(&["--secret-file", &lab.file("secret", SECRETS[0])]).fails_with("cannot listen on 192.0.2.1:5701");
    serve(&["--secret-file", &lab.file("secret", "short")]).fails_with("at least 16 bytes");
    serve(&["--users", &lab.file("users", ""), "--join", "127.0.0.1:1"]).fails_with("lets no peer in");
    let people = lab.file("users", "");
    serve(&["--users", &people]).fails_with("passwords would cross the network to 192.0.2.1:5701 in the clear");
    serve(&["--users", &people, "--allow-cleartext-passwords"]).fails_with("cannot listen on 192.0.2.1:5701");
    let http = ["serve", "--listen", "127.0.0.1:0", "--http", "192.0.2.1:5700", "--users", &people];
    lab.run(&http).fails_with("passwords would cross the network to 192.0.2.1:5700 in the clear");
    serve(&["--tls-cert", "member.pem"]).fails_with("TLS needs all of");
}

#[test]
fn only_those_with_the_secret_join_and_it_can_be_changed_and_shows_nowhere() {
    let lab = lab();
    let (people, secret) = (lab.file("users", users(&lab, &[("root", &["admin"])])), lab.file("secret", SECRETS[0]));
    let mut first = ready(&lab, &["--secret-file", &secret, "--users", &people]);
    let join = |secret: &str| started(&lab, &["--secret-file", secret, "--users", &people, "--join", &first.address()]);
    let (mut second, mut other) = (join(&secret), join(&lab.file("other", SECRETS[1])));
    let mut stranger = started(&lab, &["--join", &first.address()]);
    second.wait_ready();
    other.process().wait_for_log("does not have this member's secret");
    stranger.process().wait_for_log("wants TLS, a secret or a member's certificate");
    assert_eq!(status(&first).members.len(), 2);

    let settings = with_options(login("root"), &first.address(), async |client| client.settings().list().await);
    let control = fs::read(format!("{}/control.redb", first.data_dir)).unwrap();
    let shown =
        format!("{settings:?} {:?} {} {}", status(&first), first.process().log(), String::from_utf8_lossy(&control));
    assert!([SECRETS[0], PASSWORD, "$argon2"].iter().all(|secret| !shown.contains(secret)));

    fs::write(&secret, SECRETS.map(|line| format!("{line}\n")).into_iter().rev().collect::<String>()).unwrap();
    other.wait_ready();
}

#[test]
fn a_login_needs_its_password_and_ends_when_its_user_is_changed() {
    let lab = lab();
    let root = users(&lab, &[("root", &["admin"])]);
    let people = lab.file("users", root.clone() + &users(&lab, &[("ada", &["read-write"])]));
    let mut member = ready(&lab, &["--users", &people]);
    for wrong in [Options::new(), Options::new().login("ada", "wrong"), login("nobody"), login("ada").cluster_name("x")]
    {
        assert_eq!(with_options(wrong, &member.address(), async |_| Ok(())).unwrap_err().kind(), ErrorKind::Denied);
    }
    member.run(&["status"]).with_code(5).fails_with("the user or the password is wrong");
    member.run(&["status", "--user", "ada"]).fails_with("needs a password");
    member
        .run(&["map", "put", "m", "k", "v", "--user", "ada", "--password-file", &lab.file("password", PASSWORD)])
        .success();
    assert_eq!(status(&member).clients.failed_logins, 5);

    let mut ada = Raw::log_in(&member.address(), Some("ada")).unwrap();
    fs::write(&people, "[ada").unwrap();
    wait_until("a warning", || status(&member).warnings, |all| all.iter().any(|it| it.contains("old credentials")));
    fs::write(&people, root).unwrap();
    assert!(ada.receive().is_none() && Raw::log_in(&member.address(), Some("ada")).is_err());
    assert!(!member.process().log().contains(PASSWORD));
}

#[test]
fn those_who_wait_for_a_refusal_hold_up_nobody() {
    let lab = lab();
    let people = lab.file("users", users(&lab, &[("root", &["admin"])]));
    let mut member = ready(&lab, &["--users", &people, "--set", "auth.failure-delay=10s"]);
    let address = member.address();
    thread::scope(|scope| {
        let guessers = Vec::from_iter((0..6).map(|_| scope.spawn(|| Raw::log_in(&address, Some("nobody")).is_err())));
        wait_for("the guesses", || (status(&member).clients.failed_logins == 6).then_some(()).ok_or("not all yet"));
        assert!(guessers.iter().any(|guesser| !guesser.is_finished()));
        member.kill();
    });
}

#[test]
fn neither_a_wrong_secret_nor_a_crowd_keeps_an_admin_from_acting() {
    let lab = lab();
    let root = users(&lab, &[("root", &["admin"])]);
    let people = lab.file("users", root.clone() + &users(&lab, &[("ada", &["read-write"])]));
    let secret = lab.file("secret", SECRETS[0]);
    let member = ready(&lab, &["--users", &people, "--secret-file", &secret, "--set", "connections.max=1"]);
    let mut ada = Raw::log_in(&member.address(), Some("ada")).unwrap();
    assert!(Raw::log_in(&member.address(), Some("ada")).is_err() && status(&member).clients.connected == 2);
    fs::write(&secret, "short").and_then(|()| fs::write(&people, root)).unwrap();
    assert!(ada.receive().is_none());
    let denying = lab.file("users", "[ada]\nroles = { 'catalog:secret' = 'none' }");
    lab.run(&["serve", "--listen", "127.0.0.1:0", "--users", &denying]).fails_with("would match nothing");
}
