//! A writer for each partition, so that one that is stuck delays no other.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use filbert::Client;
use filbert_protocol::PartitionId;
use filbert_tests::process::wait_until;
use parking_lot::Mutex;
use tokio::{runtime::Runtime, time::sleep};

pub(super) struct Probes(Arc<Mutex<Watch>>);

struct Watch {
    /// Only writes begun after this count.
    since: Instant,
    /// When each partition first acknowledged such a write.
    served: BTreeMap<PartitionId, Instant>,
}

impl Probes {
    /// They write for as long as the runtime lasts.
    pub(super) fn start(runtime: &Runtime, client: &Client, pause: Duration) -> Self {
        let watch = Arc::new(Mutex::new(Watch { since: Instant::now(), served: BTreeMap::new() }));
        for (partition, key) in key_for_each_partition() {
            let (map, watch) = (client.map::<String, u64>("probes"), watch.clone());
            runtime.spawn(async move {
                sleep(pause.mul_f64(fastrand::f64())).await;
                for count in 0_u64.. {
                    let began = Instant::now();
                    if map.set(&key, &count).await.is_ok() {
                        watch.lock().acknowledge(partition, began);
                    }
                    sleep(pause).await;
                }
            });
        }
        Self(watch)
    }

    /// The time from just before `fault` until every partition has taken a write begun after it.
    pub(super) fn time_recovery(&self, fault: impl FnOnce()) -> Duration {
        let struck = Instant::now();
        fault();
        *self.0.lock() = Watch { since: Instant::now(), served: BTreeMap::new() };
        wait_until("every partition to serve", || self.0.lock().served.len(), |&count| count == PartitionId::COUNT);
        self.0.lock().served.values().map(|&served| served - struck).max().unwrap_or_default()
    }
}

impl Watch {
    fn acknowledge(&mut self, partition: PartitionId, began: Instant) {
        if began >= self.since {
            self.served.entry(partition).or_insert_with(Instant::now);
        }
    }
}

fn key_for_each_partition() -> BTreeMap<PartitionId, String> {
    let mut keys = BTreeMap::new();
    for key in (0_u32..).map(|number| number.to_string()) {
        keys.entry(PartitionId::of_text(&key)).or_insert(key);
        if keys.len() == PartitionId::COUNT {
            break;
        }
    }
    keys
}
