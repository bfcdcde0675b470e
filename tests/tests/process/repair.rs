//! The operator's commands for members that will not return.

use filbert_tests::process::{Cluster, wait_until};
use serde_json::{Value, json};

use crate::lab;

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
