//! `filbert remote`.

use filbert::RemoteStatus;
use filbert_tests::process::{Authority, Member, PASSWORD, wait_until};

use crate::{export_of, lab, ready, users, words};

fn remotes(member: &Member, flags: &[&str]) -> Vec<RemoteStatus> {
    member.run(&[&["remote", "list", "--json"], flags].concat()).json()
}

#[test]
fn a_laptop_gets_what_its_roles_allow_over_tls() {
    let lab = lab();
    let authority = Authority::new(&lab, "first");
    let identity = authority.issue("member", &["127.0.0.1"]);
    let people = lab.file("users", users(&lab, &[("root", &["admin"]), ("ada", &["c=read-only"])]));
    let archive = ready(&lab, &authority.flags(&identity, &["--users", &people, "--cluster-name", "archive"]));
    let password = lab.file("password", PASSWORD);
    let as_root =
        ["--tls-ca", &authority.file, "--cluster-name", "archive", "--user", "root", "--password-file", &password];
    for line in ["catalog put c a/1 1", "catalog put c b/2 2", "catalog put secret x 3"] {
        archive.run(&[&words(line)[..], &as_root].concat()).success();
    }

    let (laptop, address) = (Member::alone(&lab), archive.address());
    let add = |name, rest: &str| {
        let login = ["--remote-user", "ada", "--remote-password-file", &password, "--remote-cluster-name", "archive"];
        laptop.run(&[&["remote", "add", name, &address], &login[..], &words(rest)].concat())
    };
    let tls = format!("--remote-tls-ca {}", authority.file);
    for (rest, refusal) in [
        ("--catalog c --direction pull".into(), "speaks only TLS"),
        (format!("--catalog c {tls}"), "needs the role `read-write` for `c`"),
        (format!("--catalog secret --direction pull {tls}"), "needs the role `read-only` for `secret`"),
    ] {
        let added = add("wrong", &rest);
        assert!(added.status.success() && added.stderr.contains(refusal), "{added:?}");
        laptop.run(&words("remote remove wrong")).success();
        wait_until("the warning to go", || laptop.status().warnings, |all| all.iter().all(|it| !it.contains("wrong")));
    }
    add("archive", &format!("--catalog c --direction pull --prefix a/ {tls}")).success();
    add("archive", "--catalog other").fails_with("there is a remote `archive` already");
    wait_until("the remote to be in step", || remotes(&laptop, &[]), |all| all[0].in_step);
    assert_eq!(laptop.run(&words("catalog export c")).success(), export_of([("a/1", "1")]));
    assert_eq!(laptop.run(&words("catalog export secret")).success(), "");
    assert!(remotes(&archive, &as_root)[0].incoming);
    assert!(!laptop.run(&words("remote list --json")).success().contains(PASSWORD));
    assert_eq!(laptop.run(&words("catalog list --json")).json::<Vec<String>>(), ["c", "secret"]);
}

#[test]
fn mistakes_are_named() {
    let member = Member::alone(&lab());
    let own = member.run(&["remote", "add", "me", &member.address(), "--catalog", "c"]);
    assert!(own.stderr.contains("this very cluster"), "{own:?}");
    member.run(&words("remote add a/b 127.0.0.1:1 --catalog c")).fails_with("a remote's name has");
    member.run(&words("remote add far nowhere --catalog c")).fails_with("host:port");
    member.run(&words("remote remove far")).with_code(3).fails_with("there is no remote `far`");
}
