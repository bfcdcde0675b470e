//! Members that start before they can find each other.

use std::{
    collections::BTreeSet,
    thread::sleep,
    time::{Duration, Instant},
};

use filbert_tests::process::{Cluster, Member};

use crate::lab;

/// Several leases, so a member that would give up and found a cluster alone has time to.
const EMPTY_FOR: Duration = Duration::from_secs(10);

#[test]
fn members_that_find_nobody_at_first_make_one_cluster() {
    let (mut cluster, proxies) = Cluster::behind_proxies(&lab());
    cluster.members.iter_mut().for_each(Member::start);
    let began = Instant::now();
    while began.elapsed() < EMPTY_FOR {
        sleep(Duration::from_secs(1));
        cluster.members.iter().for_each(|member| assert_eq!(member.status().cluster_id, None));
    }

    (0..3).for_each(|member| proxies.open(member));
    cluster.start_missing();
    let ids = BTreeSet::from_iter(cluster.members.iter().map(|member| member.status().cluster_id));
    assert!(ids.len() == 1 && !ids.contains(&None), "{ids:?}");
    cluster.members[0].run(&["map", "put", "m", "key", "shared"]).success();
    for member in &cluster.members {
        assert_eq!(member.run(&["map", "get", "m", "key"]).success(), "shared\n");
    }
}
