//! `filbert lock`.

use std::{
    fs::{self, File},
    io::Write,
    process::Command,
    time::Duration,
};

use filbert_tests::process::{Member, Process, wait_until};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use serde_json::{Value, json};

use crate::{lab, with_client, words};

#[test]
fn a_command_gets_a_rising_token_and_its_exit_code_is_passed_on() {
    let member = Member::alone(&lab());
    let under_lock = |script| member.run(&["lock", "job", "--", "sh", "-c", script]);
    let [first, second] = [(); 2].map(|()| under_lock("echo $FILBERT_FENCING_TOKEN").json::<u64>());
    assert!(first < second);
    assert_eq!(under_lock("exit 42").with_code(42).stderr, "");
    member.run(&words("lock job -- /no/such/program")).fails_with("cannot run /no/such/program");
    assert_eq!(member.run(&words("lock list --json")).success(), "[]\n");
}

#[test]
fn a_holder_keeps_others_out_and_is_stopped_once_its_lock_is_taken_away() {
    let member = Member::alone(&lab());
    let hold = || {
        let mut holder =
            member.spawn(&["lock", "job", "--", "sh", "-c", "echo token $FILBERT_FENCING_TOKEN; exec sleep 50"]);
        let token: u64 = holder.wait_for_line("token ")[6..].parse().unwrap();
        (holder, token)
    };
    let (holder, token) = hold();
    member.run(&words("lock job --wait 0s -- true")).with_code(7).fails_with("another holds the lock `job`");
    let listed: Value = member.run(&words("lock list --json")).json();
    assert_eq!(listed, json!([{ "kind": "lock", "name": "job", "key": null, "token": token }]));
    member.run(&words("lock release job")).with_code(7).fails_with("pass --force");
    member.run(&words("lock release job --token 1 --force")).with_code(3).fails_with("no such hold");
    member.run(&words("lock release job --force")).success();
    assert!(holder.finish().with_code(7).stderr.contains("was lost while the command ran"));

    let (mut holder, _) = hold();
    holder.terminate();
    assert_eq!(holder.finish().with_code(128 + 15).stderr, "");
    member.run(&words("lock job --wait 0s -- true")).success();
}

/// Starts a script whose work is done by a grandchild that ignores SIGTERM, and gives that one's process id.
fn hold_with_a_stubborn_worker(member: &Member, name: &str, until: &str) -> (Process, String) {
    let worker = format!(r#"trap "" TERM; echo worker $$; until [ -e {until} ]; do sleep 0.05; done"#);
    let mut holder = member.spawn(&["lock", name, "--", "sh", "-c", &format!("sh -c '{worker}'; echo done")]);
    let worker = holder.wait_for_line("worker ")[7..].into();
    (holder, worker)
}

/// A process that has ended may stay a zombie.
fn is_at_work(id: &str) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", id]).output().unwrap().stdout;
    state.trim_ascii().first().is_some_and(|&state| state != b'Z')
}

#[test]
fn the_lock_is_held_until_the_whole_process_group_has_ended() {
    let lab = lab();
    let (member, done) = (Member::alone(&lab), lab.path("done"));
    let (mut holder, worker) = hold_with_a_stubborn_worker(&member, "job", &done);
    holder.terminate();
    member.run(&words("lock job --wait 300ms -- true")).with_code(7).fails_with("another holds the lock");
    assert!(is_at_work(&worker));
    fs::write(&done, "").unwrap();
    assert_eq!(holder.finish().with_code(128 + 15).stderr, "");
    assert!(!is_at_work(&worker));

    let left_behind = member.run(&["lock", "job", "--", "sh", "-c", "(sleep 0.2; echo late) & exit 3"]);
    assert_eq!(left_behind.with_code(3).stdout, "late\n");
}

#[test]
#[cfg(target_os = "linux")]
fn work_that_has_made_a_group_of_its_own_is_signalled_and_waited_for() {
    let member = Member::alone(&lab());
    let script = "timeout 60 sh -c 'echo worker $$; exec sleep 60'; echo done";
    let mut holder = member.spawn(&["lock", "job", "--", "sh", "-c", script]);
    let worker = holder.wait_for_line("worker ")[7..].to_owned();
    holder.terminate();
    assert_eq!(holder.finish().with_code(128 + 15).stderr, "");
    assert!(!is_at_work(&worker));
}

#[test]
fn the_process_group_ends_if_filbert_is_killed_or_loses_the_lock() {
    let lab = lab();
    let (member, never) = (Member::alone(&lab), lab.path("never"));
    let (mut holder, worker) = hold_with_a_stubborn_worker(&member, "killed", &never);
    holder.kill();
    wait_until("the worker's end", || is_at_work(&worker), |is_at_work| !is_at_work);

    let (holder, worker) = hold_with_a_stubborn_worker(&member, "lost", &never);
    member.run(&words("lock release lost --force")).success();
    assert!(holder.finish().with_code(7).stderr.contains("was lost") && !is_at_work(&worker));
}

#[test]
#[cfg(target_os = "linux")]
fn a_command_has_the_terminal_and_gives_it_back() {
    let lab = lab();
    let (member, log) = (Member::alone(&lab), lab.file("log", ""));
    let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
    grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
    let flags = rustix::fs::OFlags::RDWR | rustix::fs::OFlags::NOCTTY | rustix::fs::OFlags::CLOEXEC;
    let terminal = rustix::fs::open(ptsname(&keyboard, []).unwrap(), flags, rustix::fs::Mode::empty()).unwrap();
    // The second command's output is no terminal, so it is lent this one only when it reads.
    let script = r#"
        trap 'echo interrupted >> $LOG' INT
        ask='echo asking >> $LOG; read word; echo "$word" >> $LOG'
        "$0" lock job -- sh -c "$ask"
        "$0" lock job -- sh -c "$ask" > /dev/null
        "$0" lock job -- sh -c 'echo asking >> $LOG; exec cat'
        echo "code $?" >> $LOG
        eval "$ask"
    "#;
    // Tests that run in the background inherit an ignored SIGINT, which a shell cannot trap.
    let mut session = Command::new("env");
    session.args(["--default-signal=INT", "setsid", "--ctty", "sh", "-c", script, env!("CARGO_BIN_EXE_filbert-node")]);
    session.env("FILBERT_CONNECT", member.address()).env("LOG", &log);
    let mut session = session.stdin(terminal.try_clone().unwrap()).stdout(terminal).spawn().unwrap();
    let (mut keyboard, logged) = (File::from(keyboard), || fs::read_to_string(&log).unwrap());
    // Ctrl-Z comes first, and Ctrl-C third.
    for (asked, keys) in ["\x1aone\n", "two\n", "\x03", "four\n"].into_iter().enumerate() {
        wait_until("a question", logged, |logged| logged.matches("asking").count() > asked);
        keyboard.write_all(keys.as_bytes()).unwrap();
    }
    assert!(session.wait().unwrap().success());
    assert_eq!(logged().replace("asking\n", ""), "one\ntwo\ninterrupted\ncode 130\nfour\n");
}

#[test]
fn fenced_locks_and_locked_keys_are_listed_and_released() {
    let member = Member::alone(&lab());
    with_client(&member.address(), async |client| {
        let (fenced, map) = (client.fenced_lock("report"), client.map::<i64, i64>("m"));
        let _guards =
            (fenced.lock().await?, map.lock_key(&7, Duration::from_secs(600), Duration::ZERO).await?.unwrap());
        let listed: Vec<Value> = member.run(&words("lock list --json")).json();
        let names = Vec::from_iter(listed.iter().map(|it| format!("{} {} {}", it["kind"], it["name"], it["key"])));
        assert_eq!(names, [r#""map" "m" 7"#, r#""fenced-lock" "report" null"#]);
        member.run(&words("lock release report --force")).success();
        member.run(&words("lock release m --key 7 --force")).success();
        assert_eq!(fenced.holder().await?, None);
        map.set(&7, &1).await
    });
}
