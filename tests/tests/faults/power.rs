//! Every member is killed at once, under load.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use filbert_tests::process::{Cluster, Member, wait_until};

use crate::{
    in_time,
    load::{Caller, Load},
    runtime, side_by_side,
};

const WRITERS: u64 = 16;

#[test]
fn no_acknowledged_sync_write_is_lost_when_all_are_killed() {
    side_by_side([1, 3], |lab, size| {
        // With so little slack, some kills come during a compaction.
        let mut cluster = Cluster::start_with(lab, size, &["persistence=sync", "journal.slack=64KiB"]);
        let runtime = runtime();
        let client = runtime.block_on(filbert::connect(&cluster.addresses())).unwrap();
        let load = Load::start(&runtime, std::slice::from_ref(&client));
        let (map, count) = (client.map::<u64, String>("each-once"), Arc::new(AtomicU64::new(0)));
        let writers = Vec::from_iter((0..WRITERS).map(|writer| {
            let (map, count) = (map.clone(), count.clone());
            Caller::spawn(&runtime, |stop| async move {
                let mut acknowledged = Vec::new();
                for key in (writer..).step_by(WRITERS as usize).take_while(|_| !stop.is_cancelled()) {
                    // The first is garbage for the compaction.
                    let _ = map.set(&key, &"-".repeat(2000)).await;
                    acknowledged.extend(map.set(&key, &key.to_string()).await.map(|()| key));
                    count.fetch_add(1, Relaxed);
                    tokio::time::sleep(Duration::from_millis(5)).await;
                }
                acknowledged
            })
        }));
        for _ in 0..2 {
            let enough = count.load(Relaxed) + 1000;
            wait_until("more writes", || count.load(Relaxed), |&count| count >= enough);
            cluster.members.iter_mut().for_each(|member| member.process().kill());
            cluster.members.iter_mut().map(Member::finish).for_each(drop);
            cluster.start_missing();
        }

        let keys = Vec::from_iter(writers.into_iter().flat_map(|writer| writer.stop(&runtime)));
        let values = in_time(&runtime, "the values", map.get_all(&keys)).unwrap();
        let lost = Vec::from_iter(keys.iter().zip(values).filter(|(key, value)| *value != Some(key.to_string())));
        assert!(keys.len() > 1900 && lost.is_empty(), "of {} writes, these are lost: {lost:?}", keys.len());
        load.finish(&client);
        assert!(cluster.members[0].status().partitions.restored > 271);
    });
}
