//! The main job, with separate processes.

use std::collections::{BTreeMap, BTreeSet};

use filbert_tests::process::{Cluster, Member, wait_until};

use crate::{assert_same_lines, export_of, lab};

/// What the catalog should hold, and the ids that were changed on one member alone.
#[derive(Default)]
struct Expected {
    records: BTreeMap<String, String>,
    changed: BTreeSet<String>,
}

impl Expected {
    fn put(&mut self, member: &Member, id: &str, edition: usize) {
        assert_eq!(member.run(&["catalog", "put", "c", id, &record(id, edition)]).success(), "local\n");
        self.records.insert(id.into(), record(id, edition));
        self.changed.insert(id.into());
    }

    fn remove(&mut self, member: &Member, id: &str) {
        assert_eq!(member.run(&["catalog", "remove", "c", id]).success(), "local\n");
        self.records.remove(id);
        self.changed.insert(id.into());
    }

    /// Returns the JSON Lines that add these ids.
    fn add(&mut self, ids: impl Iterator<Item = String>) -> String {
        let line = |id: String| format!("{}\n", self.records.entry(id).or_insert_with_key(|id| record(id, 0)));
        ids.map(line).collect()
    }
}

fn record(id: &str, edition: usize) -> String {
    format!(r#"{{"id":"{id}","edition":{edition},"text":"{}"}}"#, id.repeat(20))
}

#[test]
fn members_that_each_wrote_alone_heal_only_what_differs() {
    let (lab, mut expected) = (lab(), Expected::default());
    let mut cluster = Cluster::start(&lab, 3);
    let file = lab.file("all.jsonl", expected.add((0..3000).map(|number| format!("old-{number}"))));
    assert_eq!(
        cluster.members[0].run(&["catalog", "import", "c", &file]).success(),
        "imported 3,000 records (shared)\n"
    );
    for member in &cluster.members {
        wait_until("a full copy", || member.catalog_status("c"), |status| status.records == 3000);
    }
    cluster.members.iter_mut().for_each(Member::kill);

    for (member, turn) in cluster.members.iter_mut().zip(1..) {
        member.start();
        let added = Vec::from_iter((0..100).map(|number| format!("new-{turn}-{number}")));
        let file = lab.file("more.jsonl", expected.add(added.iter().cloned()));
        assert_eq!(member.run(&["catalog", "import", "c", &file]).success(), "imported 100 records (local)\n");
        expected.changed.extend(added);
        for number in 0..5 {
            expected.put(member, &format!("old-{turn}0{number}"), turn);
            expected.remove(member, &format!("old-{turn}1{number}"));
        }
        // Each member changes these three. The last to do so must win, whether it puts or deletes.
        expected.put(member, "old-0", turn);
        let (kept, deleted) = if turn == 3 { ("old-1", "old-2") } else { ("old-2", "old-1") };
        expected.put(member, kept, turn);
        expected.remove(member, deleted);
        assert!(!member.status().connected && !member.catalog_status("c").converged);
        member.kill();
    }

    // The maps' partitions were lost with the crash, so the cluster need not become safe.
    cluster.members.iter_mut().for_each(Member::start);
    for member in &cluster.members {
        wait_until("all to rejoin", || member.status(), |status| status.connected && status.members.len() == 3);
    }
    cluster.wait_converged("c");
    for member in &cluster.members {
        assert_same_lines(&member.run(&["catalog", "export", "c"]).success(), &export_of(&expected.records));
    }
    let puts: u64 = cluster.members.iter().map(|member| member.catalog_status("c").heal_puts).sum();
    let ids = expected.changed.len() as u64;
    assert!((1..=ids).contains(&puts), "{puts} puts for {ids} missing or stale ids");
}
