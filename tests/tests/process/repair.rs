//! The operator's commands for members that will not return.

use filbert_tests::process::{Cluster, Member, wait_until};
use serde_json::{Value, json};

use crate::{lab, with_client};

#[test]
fn only_an_absent_member_can_be_removed() {
    let mut cluster = Cluster::start(&lab(), 3);
    let id = cluster.members[2].status().member.to_string();
    cluster.members[0].run(&["member", "remove", &id, "--force"]).fails_with("has a live session");

    cluster.members[2].kill();
    cluster.wait_safe();
    let member = &cluster.members[0];
    let list = member.run(&["member", "list"]).success();
    assert!(list.lines().any(|line| line.starts_with(&id) && line.contains("absent")), "{list}");
    assert_eq!(member.run(&["member", "remove", &id, "--force"]).success(), format!("removed member {id}\n"));
    wait_until("it to be forgotten", || member.status(), |status| status.absent.is_empty());
}

#[test]
fn the_last_survivor_recovers_the_cluster_and_accepts_the_loss() {
    let mut cluster = Cluster::start(&lab(), 3);
    cluster.members[0].run(&["cluster", "recover", "--force"]).fails_with("the cluster has a quorum");
    cluster.members[0].run(&["catalog", "put", "c", "a", "1"]).success();
    cluster.members[1..].iter_mut().for_each(|member| member.kill());
    let survivor = &cluster.members[0];
    wait_until("its lease to lapse", || survivor.status(), |status| !status.connected);

    assert_eq!(survivor.run(&["cluster", "recover", "--force"]).success(), "recovered the cluster\n");
    let alone = wait_until("the others to expire", || survivor.status(), |status| status.members.len() == 1);
    assert!(alone.partitions.lost > 0 && !alone.safe, "{alone:?}");
    let accepted: Value = survivor.run(&["cluster", "accept-loss", "--json", "--force"]).json();
    assert_eq!(accepted, json!({ "partitions": alone.partitions.lost }));
    cluster.wait_safe();
    assert_eq!(survivor.run(&["cluster", "accept-loss", "--force"]).success(), "accepted the loss of 0 partitions\n");
    assert_eq!(survivor.run(&["map", "size", "m"]).success(), "0\n");
    assert_eq!(survivor.run(&["catalog", "get", "c", "a"]).success(), "1\n");
}

#[test]
fn writes_that_were_given_up_are_set_aside_and_restore_only_into_an_empty_cluster() {
    let lab = lab();
    let size = |member: &Member| member.run(&["map", "size", "m"]).success().trim().parse::<u32>().unwrap();
    let mut cluster = Cluster::start_with(&lab, 3, &["backups=0", "persistence=sync"]);
    let entries = (0..300_u32).map(|key| (key, key));
    with_client(&cluster.members[0].address(), async |client| client.map::<u32, u32>("m").put_all(entries).await);
    cluster.members[2].kill();
    wait_until("its partitions to be lost", || cluster.members[0].status(), |status| status.partitions.lost > 0);
    cluster.members[0].run(&["cluster", "accept-loss", "--force"]).success();
    cluster.start_missing();

    let returned = &cluster.members[2];
    let warns = || returned.status().warnings.iter().any(|warning| warning.contains("set-aside-1.backup"));
    wait_until("the warning", warns, |&warns| warns);
    let file = format!("{}/set-aside-1.backup", returned.data_dir);
    let kept = size(returned);
    returned.run(&["restore", "--force", &file]).with_code(7).fails_with("restore it into an empty cluster");
    let spare = Member::alone(&lab);
    spare.run(&["restore", "--force", &file]).success();
    assert!(kept < 300);
    assert_eq!([size(returned), size(&spare)], [kept, 300 - kept]);

    std::fs::remove_file(file).unwrap();
    wait_until("the warning to end", warns, |&warns| !warns);
}
