//! The real `psql`, against `--postgres`.

use std::process::{Command, Stdio};

use filbert_tests::process::{Authority, PASSWORD, Port, ready, users, with_client};

use crate::{add_people, lab};

/// Runs each command in one connection. Answers what it printed, or its complaint.
fn psql(url: &str, commands: &[&str]) -> Result<String, String> {
    let mut psql = Command::new("psql");
    psql.args(["-XAtw", "-v", "ON_ERROR_STOP=1", "-d", url]).args(commands.iter().flat_map(|it| ["-c", it]));
    let done = psql.stdin(Stdio::null()).output().expect("psql is installed");
    let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
    if done.status.success() { Ok(text(&done.stdout)) } else { Err(text(&done.stderr)) }
}

#[test]
fn psql_reads_and_writes_but_cannot_write_what_it_could_not_roll_back() {
    let (lab, port) = (lab(), Port::reserve());
    let member = ready(&lab, &["--postgres", &port.address()]);
    with_client(&member.address(), async |client| add_people(&client).await);
    let psql = |commands: &[&str]| psql(&format!("postgres://anyone@{}/any", port.address()), commands);

    let by_city = "SELECT city, COUNT(*), MAX(age) > 1 FROM people GROUP BY city ORDER BY 1";
    assert_eq!(psql(&[by_city]).unwrap(), "Bergen|200|t\nLima|200|t\nOslo|200|t");
    assert_eq!(psql(&["SELECT 'å;'\n;SELECT E'\\\\n'' OR ''a', E'a\\'b' -- done"]).unwrap(), "å;\n\\n' OR 'a|a'b");
    assert_eq!(psql(&["DELETE FROM people WHERE age > 0"]).unwrap(), "DELETE 588");
    assert!(psql(&["BEGIN", "DELETE FROM people"]).unwrap_err().contains("ERROR"));
    assert_eq!(psql(&["BEGIN", "SELECT COUNT(*) FROM people", "COMMIT"]).unwrap(), "BEGIN\n12\nCOMMIT");
    assert!(psql(&["SELECT * FROM nothing"]).unwrap_err().contains("Object 'nothing' not found"));
}

#[test]
fn psql_needs_the_members_tls_a_password_and_a_role() {
    let (lab, port) = (lab(), Port::reserve());
    let (authority, address) = (Authority::new(&lab, "first"), port.address());
    let identity = authority.issue("member", &["127.0.0.1"]);
    let people = lab.file("users", users(&lab, &[("guest", &["open=read-only"])]));
    let _member = ready(&lab, &authority.flags(&identity, &["--users", &people, "--postgres", &address]));
    let psql = |password: &str, mode: &str, query: &str| {
        let (password, root) = (password.replace(' ', "%20"), &authority.file);
        psql(&format!("postgres://guest:{password}@{address}/any?sslmode={mode}&sslrootcert={root}"), &[query])
    };

    assert_eq!(psql(PASSWORD, "verify-full", "SELECT 1 + 1").unwrap(), "2");
    assert!(psql(PASSWORD, "disable", "SELECT 1").unwrap_err().contains("requires TLS"));
    assert!(psql("guess", "verify-full", "SELECT 1").unwrap_err().contains("is wrong"));
    assert!(psql(PASSWORD, "verify-full", "SELECT * FROM payroll").unwrap_err().contains("needs the role"));
}
