//! Each mistake gives one clear line and a non-zero exit, and damages nothing.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use filbert_tests::process::{Member, Port};

use crate::lab;

#[test]
fn a_bad_command_line_is_one_line() {
    let (lab, port) = (lab(), Port::reserve());
    let run = |args: &[&str]| lab.run(&[&["--connect", &port.address()], args].concat());
    run(&[]).fails_with("requires a subcommand");
    run(&["map"]).fails_with("requires a subcommand");
    run(&["statsu"]).fails_with("'status'");
    run(&["status", "--verbose"]).fails_with("unexpected argument '--verbose'");
    run(&["map", "put", "m"]).with_code(2).fails_with("<KEY>");
    run(&["member", "remove", "bob"]).fails_with("`bob` is not a member id");
    run(&["demo", "--records", "0"]).fails_with("--records");
    lab.run(&["status", "--connect", "no-port"]).fails_with("`no-port` is not an address");
    assert!(lab.run(&["--help"]).success().contains("Usage: filbert "));
}

#[test]
fn a_bad_flag_or_config_file_starts_nothing() {
    let (lab, port) = (lab(), Port::reserve());
    let (address, data_dir) = (port.address(), lab.path("data"));
    let serve = |flags: &[&str]| lab.run(&[&["serve", "--listen", &address, "--data-dir", &data_dir], flags].concat());
    serve(&["--http", "nowhere"]).fails_with("cannot serve HTTP on nowhere");
    serve(&["--set", "backups"]).fails_with("KEY=VALUE");
    serve(&["--set", "backups=9"]).fails_with("`backups` must be from 0 to 3");
    serve(&["--set", "ttl=18446744073709551615s 1000ms"]).fails_with("`ttl` must be");
    serve(&["--set", "structure.a.b.tll=2s"]).fails_with("did you mean `structure.a.b.ttl`?");
    serve(&["--set", "colour=red"]).fails_with("there is no setting `colour`");
    serve(&["--expect", "3"]).fails_with("`expect` needs a `join` list");
    serve(&["--join", "no-port"]).fails_with("`no-port` is not an address");
    serve(&["--config", &lab.path("absent.toml")]).fails_with("absent.toml: No such file");
    serve(&["--config", &lab.file("a.toml", "zone = 'a'\nlite = yes")]).fails_with("a.toml: line 2: ");
    serve(&["--config", &lab.file("b.toml", "[session]\nleese = '1s'")]).fails_with("no setting `session.leese`");
    assert!(!Path::new(&data_dir).exists());
}

#[test]
fn a_port_or_data_directory_in_use_is_left_to_its_owner() {
    let (lab, free_port) = (lab(), Port::reserve());
    let mut member = Member::alone(&lab);
    let (address, free_dir, id) = (member.address(), lab.path("data"), member.status().member);
    member.run(&["catalog", "put", "c", "a", "1"]).success();

    lab.run(&["serve", "--listen", &address, "--data-dir", &free_dir])
        .fails_with(&format!("cannot listen on {address}"));
    assert!(!Path::new(&free_dir).exists());
    let intruder = lab.run(&["serve", "--listen", &free_port.address(), "--data-dir", &member.data_dir]);
    intruder.fails_with("is in use by another member");

    member.kill();
    member.start();
    member.wait_ready();
    assert_eq!(member.status().member, id);
    assert_eq!(member.run(&["catalog", "get", "c", "a"]).success(), "1\n");
}

#[test]
fn an_unreachable_cluster_fails_within_seconds() {
    let mut member = Member::alone(&lab());
    member.run(&["status", "--cluster-name", "other"]).fails_with("cannot reach cluster `other`");
    let unreachable = format!("cannot reach cluster `dev` at {}", member.address());
    let fails_soon = |member: &Member| {
        let began = Instant::now();
        member.run(&["map", "size", "m"]).with_code(4).fails_with(&unreachable);
        assert!(began.elapsed() < Duration::from_secs(6), "it took {:?}", began.elapsed());
    };
    member.process().pause();
    fails_soon(&member);
    member.kill();
    fails_soon(&member);
}

#[test]
fn a_misspelt_variable_starts_nothing() {
    let lab = lab();
    let run = |args: &[&str], name: &str| lab.spawn_with(args, |command| _ = command.env(name, "x")).finish();
    let serve = ["serve", "--listen", "127.0.0.1:0"];
    run(&serve, "FILBERT_DATADIR").with_code(2).fails_with("did you mean `FILBERT_DATA_DIR`?");
    run(&serve, "FILBERT_CONFIG").fails_with("give the flag --config");
    run(&["completions", "bash"], "FILBERT_CONECT").fails_with("did you mean `FILBERT_CONNECT`?");
    run(&["completions", "bash"], "FILBERT_SERVICE_HOST").success();
}

#[test]
fn a_binary_without_sql_names_the_command_that_adds_it() {
    let (lab, install) = (lab(), "cargo install --locked --path node --features sql");
    Member::alone(&lab).run(&["sql", "SELECT 1"]).fails_with(install);
    lab.run(&["serve", "--listen", "127.0.0.1:0", "--postgres", "127.0.0.1:0"]).fails_with(install);
}
