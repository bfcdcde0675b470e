use filbert_tests::process::Member;

use crate::lab;

#[test]
fn to_end_persistence_needs_consent_and_a_forgotten_pattern_is_still_listed() {
    let (lab, key) = (lab(), "structure.orders.persistence");
    let mut member = Member::new(&lab);
    member.flags = vec!["--set".into(), format!("{key}=sync")];
    member.start();
    member.wait_ready();
    member.run(&["map", "put", "carts", "ada", "3"]).success();
    member.terminate().success();
    member.flags.clear();
    member.start();
    member.wait_ready();
    assert_eq!(member.run(&["map", "size", "carts"]).success(), "1\n");
    let listed = member.run(&["config", "list"]).success();
    assert!(listed.lines().any(|line| line.split_whitespace().take(3).eq([key, "sync", "cluster"])), "{listed}");

    member.run(&["config", "set", key, "none"]).fails_with("pass --force");
    assert_eq!(member.run(&["config", "get", key]).success(), "sync (cluster)\n");
    member.run(&["config", "set", key, "none", "--force"]).success();
    assert!(member.run(&["config", "get", key]).success().starts_with("none"));
}

#[test]
fn a_commit_in_one_partition_is_on_disk_when_it_returns() {
    let lab = lab();
    let mut member = Member::alone(&lab);
    for round in 1..=3 {
        let client = async |client: filbert::Client| {
            client.transact(async |transaction| transaction.map::<u32, u32>("m").set(&round, &round).await).await?;
            Ok(())
        };
        crate::with_client(&member.address(), client);
        member.kill();
        member.start();
        member.wait_ready();
        assert_eq!(member.run(&["map", "size", "m"]).success(), format!("{round}\n"));
    }
}
