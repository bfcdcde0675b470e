use filbert_protocol::PartitionId;
use filbert_tests::process::{Cluster, wait_until};
use serde_json::Value;

use crate::{lab, with_client};

#[test]
fn top_shows_a_hot_partition_and_an_operator_moves_it() {
    let lab = lab();
    let cluster = Cluster::start_with(&lab, 3, &["load.min-rate=1"]);
    let (member, partition) = (&cluster.members[0], PartitionId::of_text("hot").index());
    let top = || {
        (0..5).for_each(|_| drop(member.run(&["map", "put", "m", "hot", "v"]).success()));
        member.run(&["top"]).success()
    };
    wait_until("the hot partition", top, |table| table.contains(&format!("\n{partition} ")));
    // One key is hotter than any gap that it could close.
    assert!(member.run(&["rebalance"]).success().starts_with("nothing to move"));

    let row = || with_client(&member.address(), async |client| client.partitions().await).remove(partition);
    let before = row();
    let ids = member.status().members.into_iter().map(|member| member.id);
    let outsider = ids.clone().find(|id| before.primary != Some(*id) && !before.backups.contains(id)).unwrap();
    let (number, to) = (partition.to_string(), outsider.to_string());
    let command = ["rebalance", "--partition", &number, "--to", &to];
    let planned: Value = member.run(&[&command[..], &["--dry-run", "--json"]].concat()).json();
    assert_eq!((&planned["moves"][0]["is_swap"], row()), (&false.into(), before.clone()));
    assert!(member.run(&command).success().starts_with("moving 1 partition\n"));
    wait_until("the move", row, |row| row.primary == Some(outsider) && row.backups == before.backups);
    assert_eq!(member.run(&["map", "get", "m", "hot"]).success(), "v\n");
    member.run(&["rebalance", "--partition", "271", "--to", &to]).fails_with("there is no partition 271");
    member.run(&["rebalance", "--partition", "1", "--to", "1"]).fails_with("is no live member");
}
