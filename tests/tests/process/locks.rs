//! `filbert lock`.

use std::time::Duration;

use filbert_tests::process::Member;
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
